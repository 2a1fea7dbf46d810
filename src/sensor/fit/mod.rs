//! What a sensor should read, going by other sensors.

mod explanation;
mod flicker;
mod moments;
mod record;
mod relation;

use std::time::Duration;

pub use self::explanation::{Expected, Explanation};
pub use self::flicker::MEMORY as FLICKER_MEMORY;
pub use self::moments::{INPUTS, Sample};
pub use self::relation::{Culprit, MOST_UNEXPLAINED, Relation};

/// A fit remembers this long, or this many samples if that is longer, so that it does not follow a slow fault.
const MEMORY: Duration = Duration::from_secs(30 * 86_400);
const LEAST_MEMORY: f64 = 4096.0;

/// In samples that are `pace` seconds apart.
#[inline]
fn memory(pace: f64) -> f64 {
    (MEMORY.as_secs_f64() / pace).max(LEAST_MEMORY)
}

/// One in a reading's last decimal place. Zero if it has too many places to have been rounded.
pub fn grain(reading: f64) -> f64 {
    let is_multiple =
        |grain: &f64| (reading / grain - (reading / grain).round()).abs() <= 1e-6 * (reading / grain).abs().min(1.0);
    [1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6].into_iter().find(is_multiple).unwrap_or(0.0)
}
