//! Change-point detection for sensor networks.

pub mod observation;
