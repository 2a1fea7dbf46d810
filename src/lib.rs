//! Change-point detection for sensor networks.

pub mod irf;
pub mod observation;

#[cfg(feature = "cli")]
pub mod cli;
