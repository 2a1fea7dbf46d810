//! Turns surprise into log-likelihood ratios for the filter.

use serde::{Deserialize, Serialize};

/// The log of the odds of a change, over its prior, for a statistic at its bar: what takes the default prior of 1e-4
/// to the default threshold of 0.99. Below the bar it goes with the square, as for Gaussian noise. Beyond, only in
/// proportion, since real tails are long.
const AT_BAR: f32 = 13.8;
/// The greatest of some twenty statistics is usually this share of its bar, which is therefore no evidence.
const QUIET: f32 = 0.4;
/// The log odds, over the prior, of a quiet sensor.
const AT_REST: f32 = 1.0;
/// More surprise than this says nothing more, and it is enough for a million sensors and any threshold in use.
pub const CERTAIN: f32 = 4.0;

/// The sensor's own odds `R` of having changed, as `log(R/ρ)`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Odds {
    now: f32,
    /// `log((R + ρ)/ρ)`, which is what the filter will make of it by ageing.
    aged: f32,
}

impl Default for Odds {
    fn default() -> Self {
        Self::new(AT_REST)
    }
}

impl Odds {
    fn new(now: f32) -> Self {
        Self { now, aged: now + libm::log1pf(libm::expf(-now)) }
    }

    /// `ℓ = log(R′ (1 − ρ) / (R + ρ))`, which takes a filter's odds from `R` to the `R′` that `surprise` stands for.
    #[inline]
    pub fn update(&mut self, surprise: f32, hazard: f64) -> f64 {
        let next = if surprise < 1.0 {
            AT_REST + (surprise * surprise - QUIET * QUIET).max(0.0) * ((AT_BAR - AT_REST) / (1.0 - QUIET * QUIET))
        } else {
            AT_BAR * surprise.min(CERTAIN)
        };
        let ratio = next - self.aged;
        if next != self.now {
            *self = Self::new(next);
        }
        f64::from(ratio) - hazard
    }
}
