//! One node's `T_j`, and its powers.

use serde::{Deserialize, Serialize};

use super::FLOOR;

/// What a node may do in one step. The two probabilities add up to less than 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prior {
    /// `ρ`, the probability that an unchanged node changes.
    pub change: f64,
    /// `r`, the probability that a changed node recovers.
    pub recovery: f64,
}

impl Prior {
    pub(super) fn is_valid(self) -> bool {
        self.change >= 0.0 && self.recovery >= 0.0 && self.change + self.recovery < 1.0
    }

    /// `T_j^k`, for any `k ≥ 0`: with `m = 1 − (1 − ρ − r)^k`, it changes with probability `m ρ / (ρ + r)`.
    #[inline]
    pub(super) fn over(self, steps: f64) -> Ageing {
        let Self { change, recovery } = self;
        if steps == 1.0 {
            return Ageing { stay: 1.0 - change, change, recover: recovery, remain: 1.0 - recovery };
        }
        self.over_any(steps)
    }

    fn over_any(self, steps: f64) -> Ageing {
        let Self { change, recovery } = self;
        let rate = (change + recovery).max(f64::MIN_POSITIVE);
        let log_unmixed = steps * (-rate).ln_1p();
        let mixed = -log_unmixed.exp_m1();
        let unmixed = if mixed < 0.5 { 1.0 - mixed } else { log_unmixed.exp().max(FLOOR) };
        let (change, recover) = (mixed * change / rate, mixed * recovery / rate);
        Ageing { stay: unmixed + recover, change, recover, remain: unmixed + change }
    }
}

/// A 2×2 transition matrix. All four entries are kept because `1 − x` would lose a small one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Ageing {
    /// Unchanged to unchanged.
    pub stay: f64,
    /// Unchanged to changed.
    pub change: f64,
    /// Changed to unchanged.
    pub recover: f64,
    /// Changed to changed.
    pub remain: f64,
}

impl Ageing {
    /// Re-arming is a `T` too: it moves all of a node's mass to "unchanged".
    pub const REARM: Self = Self { stay: 1.0, change: 0.0, recover: 1.0, remain: FLOOR };

    /// The odds of having changed, after this transition.
    #[inline]
    pub fn odds(self, odds: f64) -> f64 {
        (self.change + odds * self.remain) / (self.stay + odds * self.recover)
    }
}

/// Keeps both of a node's states at or above the floor.
#[inline]
pub(super) fn floored(odds: f64) -> f64 {
    odds.clamp(FLOOR, 1.0 / FLOOR)
}

#[inline]
pub(super) fn probability(odds: f64) -> f64 {
    odds / (1.0 + odds)
}

/// The least and the most that "any of them" can be, for events with these probabilities.
#[inline]
pub(super) fn any_bounds(probabilities: impl Iterator<Item = f64>) -> (f64, f64) {
    let (largest, sum) = probabilities.fold((0.0f64, 0.0), |(largest, sum), p| (largest.max(p), sum + p));
    (largest, sum.min(1.0))
}

/// `log P(changed)` or `log P(unchanged)`, accurate at both ends.
pub(super) fn log_probability(odds: f64, changed: bool) -> f64 {
    -(if changed { odds.recip() } else { odds }).ln_1p()
}
