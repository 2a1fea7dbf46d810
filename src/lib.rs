//! Change-point detection for sensor networks.

pub mod irf;
pub mod observation;

#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "formats")]
pub mod formats;
