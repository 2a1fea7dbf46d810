//! Turns surprise into log-likelihood ratios for the filter.

use serde::{Deserialize, Serialize};

use super::quick::Quick;

/// The log of the odds of a change, over its prior, for a statistic at its bar: what takes the default prior of 1e-4
/// to the default threshold of 0.99.
const AT_BAR: f32 = 13.8;
/// The greatest of a sensor's statistics is often this share of its bar, which is therefore no evidence.
const QUIET: f32 = 0.31;
/// The log odds, over the prior, of a quiet sensor.
const AT_REST: f32 = 1.0;
/// Beyond the bar, log odds grow in proportion to the surprise, for a young sensor knows little of its tails. They
/// grow faster by as much again for every `MATURING` readings, up to about the rate for Gaussian noise.
const MATURING: u32 = 200;
const MATURE: u32 = 450;
/// However large, a sudden change is worth no more than this, which is enough at once for a network of about 100
/// sensors. Among thousands, one or another does something that it has never done before every few readings.
pub const CREDIBLE: f32 = 18.5;
/// Beyond this many readings, the chance of that is taken to fall with the square of the sensor's age.
const EXPERIENCED: f32 = 300.0;
/// A change that has lasted this many readings is worth one more, and it grows with the square from there. A sensor
/// that has hardly ever moved has not shown how far it moves when it does, so for it lasting says less.
const LASTING: f32 = 4.5;
const LASTING_IF_STILL: f32 = 20.0;
const MOST_FOR_LASTING: f32 = 40.0;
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
    /// `ℓ = log(R′ (1 − ρ) / (R + ρ))`, which takes a filter's odds from `R` to `R′`, for `log(R′/ρ) = next`.
    #[inline(always)]
    pub fn update(&mut self, next: f32, hazard: f64) -> f64 {
        let aged = self.now + log_one_plus_exp_minus(self.now);
        self.now = next;
        f64::from(next - aged) - hazard
    }
}

/// The `log(R/ρ)` that a surprise stands for, after `seen` readings.
#[inline(always)]
pub fn log_odds(surprise: f32, seen: u64) -> f32 {
    if surprise < 1.0 {
        return AT_REST + (surprise - QUIET).at_least(0.0) * ((AT_BAR - AT_REST) / (1.0 - QUIET));
    }
    let maturity = seen.min(MATURE.into()) as f32 / MATURING as f32;
    AT_BAR * (1.0 + (surprise.min(CERTAIN) - 1.0) * (1.0 + maturity))
}

/// The most `log(R/ρ)` that `seen` readings can vouch for in a change that has `lasted` so many.
pub fn credible(seen: u64, lasted: u32, is_restless: bool) -> f32 {
    let experience = 2.0 * libm::logf(seen as f32 / EXPERIENCED).max(0.0);
    CREDIBLE
        + experience
        + (lasted as f32 / if is_restless { LASTING } else { LASTING_IF_STILL }).powi(2).min(MOST_FOR_LASTING)
}

/// Whether `log(R/ρ)` is enough for the default threshold of 0.99.
pub fn would_alarm(log_odds: f32, hazard: f64) -> bool {
    f64::from(libm::expf(log_odds)) * hazard >= 99.0
}

/// `log(1 + e⁻ˣ)` to within 0.003 for `x ≥ 1`, at a tenth of the cost.
#[inline(always)]
fn log_one_plus_exp_minus(x: f32) -> f32 {
    let eighth = x / 8.0;
    1.0 / (0.5 + (1.0 + eighth * (1.0 + eighth / 2.0)).powi(8))
}
