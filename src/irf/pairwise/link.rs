//! What ties a factor to one of its variables, and how the factor catches up with that variable's ageing.

use serde::{Deserialize, Serialize};

use crate::irf::prior::Ageing;

/// What a variable was before it aged, given what it is now: `P(before | now)`, indexed `[now][before]`.
///
/// Evidence that comes afterwards does not change this, so a factor can take it in whenever it is next used.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Hindsight(pub [[f64; 2]; 2]);

impl Hindsight {
    pub const NO_TIME: Self = Self([[1.0, 0.0], [0.0, 1.0]]);

    #[inline]
    pub fn of(ageing: Ageing, odds: f64) -> Self {
        Self::from_joint([[ageing.stay, odds * ageing.recover], [ageing.change, odds * ageing.remain]])
    }

    #[inline]
    pub fn from_joint(joint: [[f64; 2]; 2]) -> Self {
        Self(both(|now| {
            let sum = joint[now][0] + joint[now][1];
            if sum > 0.0 { both(|before| joint[now][before] / sum) } else { Self::NO_TIME.0[now] }
        }))
    }

    /// Without recovery one number says it all: the probability that a changed variable had changed already.
    #[inline]
    pub fn without_recovery(kept: f64) -> Self {
        Self([[1.0, 0.0], [1.0 - kept, kept]])
    }

    #[inline]
    pub fn recovers(self) -> bool {
        self.0[0][1] > 0.0
    }

    /// The probability that the variable had changed before, given its marginal now.
    #[inline]
    pub fn had_changed(self, now: [f64; 2]) -> f64 {
        now[0] * self.0[0][1] + now[1] * self.0[1][1]
    }

    /// How much the present still says about the past, from 0 to 1. It multiplies over ageings.
    #[inline]
    pub fn kept(self) -> f64 {
        (self.0[1][1] - self.0[0][1]).clamp(0.0, 1.0)
    }

    /// Turns a pair of rows indexed by the variable's old state into one indexed by its new state.
    #[inline]
    pub fn carry(self, rows: [[f64; 2]; 2]) -> [[f64; 2]; 2] {
        both(|now| both(|i| self.0[now][0] * rows[0][i] + self.0[now][1] * rows[1][i]))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Link {
    pub variable: u32,
    /// Whether the variable's list of live factors has this one.
    pub is_listed: bool,
    /// The variable's `memory` when the factor last caught up with it.
    pub memory: f64,
}

impl Link {
    pub fn to(variable: u32) -> Self {
        Self { variable, is_listed: false, memory: 1.0 }
    }

    /// The ageing that the factor has missed, given the variable's `memory` now.
    #[inline]
    pub fn catch_up(&mut self, memory: f64) -> Hindsight {
        Hindsight::without_recovery(memory / std::mem::replace(&mut self.memory, memory))
    }
}

/// A value for "unchanged" and one for "changed". Unlike `array::map` it is always inlined.
#[inline(always)]
pub(super) fn both<T>(value: impl Fn(usize) -> T) -> [T; 2] {
    [value(0), value(1)]
}

/// `[P(unchanged), P(changed)]`
#[inline]
pub(super) fn marginal(odds: f64) -> [f64; 2] {
    let unchanged = 1.0 / (1.0 + odds);
    [unchanged, odds * unchanged]
}
