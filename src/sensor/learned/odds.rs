//! Turns the judge's scores into log-likelihood ratios for the filter.

use serde::{Deserialize, Serialize};

/// The log of the odds of a change, over its prior, at a score of 0: what takes the default prior of 1e-4 to the default
/// threshold of 0.99. Gaussian noise gets there about once in that many readings, e^13.8 being a million.
const AT_THRESHOLD: f32 = 13.8;
/// What a unit of score adds to them. Gaussian noise reaches one more about `e` to this power times less often.
const NATS_PER_SCORE: f32 = 1.25;
/// Those log odds for a sensor that sees nothing unusual.
const AT_REST: f32 = 1.0;
/// What a reading's wait makes of those: `ln(1 + e)`.
const AGED_AT_REST: f32 = 1.313_261_6;
/// The prior of one sensor in a few hundred. Plain changes clear it on their scores alone.
const LARGE_NETWORK: f64 = 3e-7;
/// Enough for ten million sensors and any threshold in use.
const CERTAIN: f32 = 60.0;

/// The sensor's own odds `R` of having changed, as `log(R/ρ)`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Odds {
    now: f32,
    /// What a high score has earned by lasting. Among thousands of sensors, one is always briefly beyond belief.
    persistence: f32,
    /// The same for its concern.
    insistence: f32,
    /// Readings in a row that have scored high and lain far out.
    lasted: f32,
}

impl Default for Odds {
    fn default() -> Self {
        Self { now: AT_REST, persistence: 0.0, insistence: 0.0, lasted: 0.0 }
    }
}

impl Odds {
    /// `ℓ = log(R′ (1 − ρ) / (R + ρ))`, which takes a filter's odds from `R` to the `R′` that `score` stands for.
    /// A score that is short of the threshold counts only as far as `trust`, from 0 to 1.
    #[inline(always)]
    pub fn update(&mut self, score: f32, trust: f32, is_gross: bool, hazard: f64) -> f64 {
        let at_rest = self.is_at_rest();
        if at_rest && score == f32::NEG_INFINITY {
            (self.lasted, self.persistence) = (0.0, 0.0);
            return f64::from(AT_REST - AGED_AT_REST) - hazard;
        }
        let aged = if at_rest { AGED_AT_REST } else { self.now + libm::log1pf(libm::expf(-self.now)) };
        self.lasted = if is_gross { self.lasted + 1.0 } else { 0.0 };
        self.persistence = earned(self.persistence, score - 1.0);
        self.now = (AT_THRESHOLD + NATS_PER_SCORE * score + self.persistence + self.for_lasting(hazard))
            .clamp(AT_REST, CERTAIN);
        self.now = if score < 0.0 { AT_REST + (self.now - AT_REST) * trust } else { self.now };
        f64::from(self.now - aged) - hazard
    }

    /// The networks' scores stop rising at about 3 in a young sensor, which the prior of one sensor in 100,000 would
    /// outweigh for ever. So a gross change earns back, by lasting, what the size of a large network has cost it.
    #[inline(always)]
    fn for_lasting(&self, hazard: f64) -> f32 {
        if self.lasted <= 2.0 {
            return 0.0;
        }
        let cost = libm::log(LARGE_NETWORK / hazard).max(0.0) as f32;
        (3.0 * (self.lasted - 2.0)).min(cost + cost.min(4.0))
    }

    /// The concern, grown by how long it has been high, so that a plain fault that lasts clears any bar.
    #[inline(always)]
    pub fn concern(&mut self, concern: f32) -> f32 {
        self.insistence = earned(self.insistence, concern / 2.0 - 1.0);
        concern + self.insistence
    }

    #[inline(always)]
    pub fn is_at_rest(&self) -> bool {
        self.now == AT_REST
    }
}

/// A fading sum of what lies above zero. A reading well below zero ends it.
#[inline(always)]
fn earned(so_far: f32, excess: f32) -> f32 {
    if excess > -1.0 { 0.75 * so_far + excess.max(0.0) + super::lanes::TINY } else { 0.0 }
}
