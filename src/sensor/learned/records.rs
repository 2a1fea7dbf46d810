//! The largest excursions that a contrast has made, upwards and downwards.

use serde::{Deserialize, Serialize};
use wide::{i16x8, i32x8};

use super::lanes::{BASELINE, Lanes, WINDOWS};

/// With this many, a few past faults leave the lower ranks to ordinary behaviour.
pub const RANKS: usize = 8;

/// The records on one side of zero, for each lane.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Records {
    /// The peak of the excursion under way. It counts only once that is over, so a change never competes with itself.
    peak: Lanes,
    /// Readings since that excursion began.
    lasted: Lanes,
    /// Largest first, as the upper halves of `f32`s, which sort as integers do.
    ranks: [i16x8; RANKS],
}

impl Records {
    #[inline(always)]
    pub fn watch(&mut self, contrast: Lanes) {
        self.peak = self.peak.fast_max(contrast);
    }

    /// Ranks the excursions that have receded, or that have outlasted their baseline, `readings` after the last call.
    pub fn review(&mut self, contrast: Lanes, readings: f32) {
        self.lasted += readings;
        let has_outlasted = self.lasted.simd_gt(Lanes::from_array(WINDOWS) * (2.0 * BASELINE));
        self.rank(contrast.simd_lt(self.peak * 0.5) | has_outlasted);
    }

    pub fn end_all(&mut self) {
        self.rank(Lanes::ZERO.simd_eq(Lanes::ZERO));
    }

    fn rank(&mut self, is_over: Lanes) {
        let bits: i32x8 = (self.peak & is_over).to_bits().cast_signed();
        let mut entrant = i16x8::from_i32x8_saturate(bits >> 16);
        for rank in &mut self.ranks {
            (*rank, entrant) = (entrant.max(*rank), entrant.min(*rank));
        }
        (self.peak, self.lasted) = (self.peak & !is_over, self.lasted & !is_over);
    }

    /// Shrinks every record by `steps` of about half a percent. It takes 128 to halve them.
    pub fn fade(&mut self, steps: i16) {
        self.ranks.iter_mut().for_each(|rank| *rank = (*rank - i16x8::splat(steps)).max(i16x8::splat(0)));
    }

    /// Rank 0 is the largest. It is zero until there have been that many.
    #[inline(always)]
    pub fn at(&self, rank: usize) -> Lanes {
        let bits: i32x8 = i32x8::from_i16x8(self.ranks[rank]) << 16;
        Lanes::from_bits(bits.cast_unsigned())
    }
}
