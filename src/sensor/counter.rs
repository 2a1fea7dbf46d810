use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::observation::Time;

/// Untimed readings that arrive together are nanoseconds apart, which says nothing of their rate.
const MIN_INTERVAL: Duration = Duration::from_micros(1);

/// Turns a running total into its rate per second.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counter {
    /// The reading that the next rate is measured from.
    base: Option<(Time, f64)>,
    /// For untimed readings: when the last one came, and the usual seconds between them.
    arrived: Option<Time>,
    pace: f32,
}

impl Counter {
    pub fn after(reading: Option<(Time, f64)>) -> Self {
        Self { base: reading, ..Self::default() }
    }

    /// `None` at first, and after a reset: how much was counted before it is unknown, and a guess would be a dip.
    pub fn rate(&mut self, time: Time, total: f64, is_timed: bool) -> Option<f64> {
        let is_too_soon = self.base.is_some_and(|(then, _)| time.0.abs_diff(then.0) < MIN_INTERVAL.as_nanos() as u64);
        if is_too_soon || !(is_timed || self.is_on_time(time)) {
            return None;
        }
        // A late reading's total is the lower by as much as its time is the earlier.
        let (then, before) = self.base.replace((time, total))?;
        let rate = (total - before) / (time.0.saturating_sub(then.0) as f64 / 1e9);
        Some(rate.abs()).filter(|_| rate >= 0.0 && rate.is_finite())
    }

    /// An untimed reading that comes far from the usual pace was held up, or is part of a backlog, so its arrival says
    /// nothing of when it was read. The next rate then spans the whole delay.
    fn is_on_time(&mut self, time: Time) -> bool {
        let Some(last) = self.arrived.replace(time) else { return true };
        let gap = time.since(last).as_secs_f32();
        if self.pace == 0.0 {
            self.pace = gap;
            return true;
        }
        // Each gap counts by its length, so that a burst leaves the pace as it is.
        let share = gap / self.pace;
        self.pace += (gap.min(4.0 * self.pace) - self.pace) * share.min(1.0) / 8.0;
        (0.5..2.0).contains(&share)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_is_per_second_and_skips_a_reset() {
        let mut counter = Counter::default();
        let rates = [(0, 100.0), (10, 150.0), (10, 151.0), (30, 250.0), (20, 200.0), (40, 20.0), (50, 70.0)]
            .map(|(second, total)| counter.rate(Time(second * 1_000_000_000), total, true));
        assert_eq!(rates, [None, Some(5.0), None, Some(5.0), Some(5.0), None, Some(5.0)]);
    }
}
