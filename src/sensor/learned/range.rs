//! The lowest and the highest of some levels.

use serde::{Deserialize, Serialize};

use super::quick::Quick;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Range {
    pub low: f32,
    pub high: f32,
}

impl Default for Range {
    /// Empty.
    fn default() -> Self {
        Self { low: f32::INFINITY, high: f32::NEG_INFINITY }
    }
}

impl Range {
    #[inline(always)]
    pub fn with(self, other: Self) -> Self {
        Self { low: self.low.at_most(other.low), high: self.high.at_least(other.high) }
    }

    #[inline(always)]
    pub fn width(self) -> f32 {
        (self.high - self.low).at_least(0.0)
    }

    pub fn middle(self) -> f32 {
        self.low.midpoint(self.high)
    }

    /// The origin has moved up by `by`.
    pub fn shift(&mut self, by: f32) {
        (self.low, self.high) = (self.low - by, self.high - by);
    }
}
