//! What a learned sensor's ratio is worth to its nodes, when it is not their only sensor.

use serde::{Deserialize, Serialize};

use crate::detector::reading::Weight;
use crate::irf::FLOOR;
use crate::observation::Time;

/// Pooling looks at ordinary noise and at the rare events that sensors share, but not at alarms: ratios are cut to this.
const POOL_CLIP: f64 = 6.0;
/// Rounds that the pool averages over: long enough that one incident does not pass for shared noise.
const POOL_MEMORY: u32 = 2000;

/// What a sensor's own readings say of it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Own {
    /// `y / (1 − y)`, that it has changed whether or not its nodes have.
    pub odds: f64,
    /// The mean of its clipped ratios.
    centre: f64,
    count: u32,
    last_time: Time,
}

impl Own {
    /// A sensor with company hands on `g / ((1 − y) f + y g)`, so that quiet sensors cannot outvote a loud one.
    #[inline]
    pub fn weigh(&mut self, log_ratio: f64, hazard: f64, time: Time, has_company: bool) -> Weight {
        let aged = (self.odds + hazard) / (1.0 - hazard);
        self.odds = (aged * log_ratio.exp()).clamp(FLOOR, 1.0 / FLOOR);
        let odds = (self.odds as f32).min(f32::MAX);
        if !has_company {
            return Weight { log_ratio, odds, deviation: 0.0, previous: time };
        }
        let clipped = log_ratio.clamp(-POOL_CLIP, POOL_CLIP);
        self.count = (self.count + 1).min(POOL_MEMORY);
        self.centre += (clipped - self.centre) / f64::from(self.count);
        Weight {
            log_ratio: (self.odds * (1.0 + aged) / (aged * (1.0 + self.odds))).ln(),
            odds,
            deviation: (clipped - self.centre) as f32,
            previous: std::mem::replace(&mut self.last_time, time),
        }
    }
}

/// Measures the noise that a node's sensors share, as `mean (Σw)² / mean Σw²` over rounds of readings.
///
/// A round ends when a sensor reports again, so its readings need not share an observation, or even a time.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pool {
    round_start: Time,
    sum: f64,
    squares: f64,
    mean_squared_sum: f64,
    mean_squares: f64,
    rounds: u32,
    redundancy: f64,
}

impl Pool {
    /// Takes `w` from a sensor whose last reading was at `previous`, and returns the redundancy of earlier rounds.
    #[inline]
    pub fn add(&mut self, w: f64, previous: Time, time: Time) -> f64 {
        if previous >= self.round_start || self.rounds == 0 {
            self.rounds = (self.rounds + 1).min(POOL_MEMORY);
            self.mean_squared_sum += (self.sum * self.sum - self.mean_squared_sum) / f64::from(self.rounds);
            self.mean_squares += (self.squares - self.mean_squares) / f64::from(self.rounds);
            self.redundancy = self.mean_squared_sum / self.mean_squares.max(FLOOR);
            (self.round_start, self.sum, self.squares) = (time, 0.0, 0.0);
        }
        self.sum += w;
        self.squares += w * w;
        self.redundancy
    }
}
