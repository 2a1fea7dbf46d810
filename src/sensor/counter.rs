use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::observation::Time;

/// Untimed readings that arrive together are nanoseconds apart, which says nothing of their rate.
const MIN_INTERVAL: Duration = Duration::from_micros(1);

/// Turns a running total into its rate per second.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counter {
    last: Option<(Time, f64)>,
}

impl Counter {
    /// `None` at first, and after a reset: how much was counted before it is unknown, and a guess would be a dip.
    pub fn rate(&mut self, time: Time, total: f64) -> Option<f64> {
        if self.last.is_some_and(|(then, _)| time.since(then) < MIN_INTERVAL) {
            return None;
        }
        let (then, before) = self.last.replace((time, total))?;
        Some((total - before) / time.since(then).as_secs_f64()).filter(|rate| *rate >= 0.0 && rate.is_finite())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_is_per_second_and_skips_a_reset() {
        let mut counter = Counter::default();
        let rates = [(0, 100.0), (10, 150.0), (10, 151.0), (30, 250.0), (40, 20.0), (50, 70.0)]
            .map(|(second, total)| counter.rate(Time(second * 1_000_000_000), total));
        assert_eq!(rates, [None, Some(5.0), None, Some(5.0), None, Some(5.0)]);
    }
}
