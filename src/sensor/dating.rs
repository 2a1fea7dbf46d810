use serde::{Deserialize, Serialize};

use crate::observation::Time;

/// Evidence past this is certain. The cap keeps one wild reading from dating every later change.
const CERTAIN: f32 = 50.0;

/// Dates a known sensor's change and its recovery by Page's cumulative sums: each began with the first reading
/// after its sum was last zero, which is the most likely time.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Dating {
    changed_at: Time,
    recovered_at: Time,
    /// Of the readings since `changed_at`.
    mean: f64,
    count: u32,
    rise: f32,
    fall: f32,
}

impl Dating {
    #[inline]
    pub fn observe(&mut self, time: Time, x: f64, log_ratio: f64) {
        if self.rise == 0.0 {
            (self.changed_at, self.mean, self.count) = (time, 0.0, 0);
        }
        if self.fall == 0.0 {
            self.recovered_at = time;
        }
        self.count = self.count.saturating_add(1);
        let weight = 1.0 / f64::from(self.count);
        self.mean = self.mean * (1.0 - weight) + x * weight;
        self.rise = (self.rise + log_ratio as f32).clamp(0.0, CERTAIN);
        self.fall = (self.fall - log_ratio as f32).clamp(0.0, CERTAIN);
    }

    /// The log-likelihood ratio of the likeliest change. Zero if the readings show none.
    pub fn strength(&self) -> f64 {
        self.rise.into()
    }

    /// When the change began, and the mean since.
    pub fn change(&self) -> Option<(Time, f64)> {
        (self.count > 0).then_some((self.changed_at, self.mean))
    }

    /// When the readings came back, and the log-likelihood ratio of that.
    pub fn recovery(&self) -> Option<(Time, f32)> {
        (self.fall > 0.0).then_some((self.recovered_at, self.fall))
    }
}
