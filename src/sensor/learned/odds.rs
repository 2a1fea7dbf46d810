//! Turns surprise into log-likelihood ratios for the filter.

use serde::{Deserialize, Serialize};

use super::quick::Quick;

/// The log of the odds of a change, over its prior, for a statistic at its bar: what takes the default prior of 1e-4
/// to the default threshold of 0.99.
const AT_BAR: f32 = 13.8;
/// The greatest of a sensor's statistics is often this share of its bar, which is therefore no evidence.
const QUIET: f32 = 0.32;
/// The log odds, over the prior, of a quiet sensor.
const AT_REST: f32 = 1.0;
/// Beyond the bar, log odds grow in proportion to the surprise, for a young sensor knows little of its tails. They
/// grow faster by as much again for every `MATURING` readings, up to about the rate for Gaussian noise.
const MATURING: u32 = 300;
const MATURE: u32 = 450;
/// More surprise than this says nothing more, and it is enough for a million sensors and any threshold in use.
pub const CERTAIN: f32 = 4.0;

/// The sensor's own odds `R` of having changed, as `log(R/ρ)`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Odds {
    now: f32,
}

impl Default for Odds {
    fn default() -> Self {
        Self { now: AT_REST }
    }
}

impl Odds {
    /// `ℓ = log(R′ (1 − ρ) / (R + ρ))`, which takes a filter's odds from `R` to the `R′` that `surprise` stands for,
    /// after `seen` readings.
    #[inline(always)]
    pub fn update(&mut self, surprise: f32, seen: u64, hazard: f64) -> f64 {
        let aged = self.now + log_one_plus_exp_minus(self.now);
        self.now = if surprise < 1.0 {
            AT_REST + (surprise - QUIET).at_least(0.0) * ((AT_BAR - AT_REST) / (1.0 - QUIET))
        } else {
            let maturity = seen.min(MATURE.into()) as f32 / MATURING as f32;
            AT_BAR * (1.0 + (surprise.min(CERTAIN) - 1.0) * (1.0 + maturity))
        };
        f64::from(self.now - aged) - hazard
    }
}

/// `log(1 + e⁻ˣ)` to within 0.003 for `x ≥ 1`, at a tenth of the cost.
#[inline(always)]
fn log_one_plus_exp_minus(x: f32) -> f32 {
    let eighth = x / 8.0;
    1.0 / (0.5 + (1.0 + eighth * (1.0 + eighth / 2.0)).powi(8))
}
