//! The largest excursions that a contrast has made, downwards and upwards.

use serde::{Deserialize, Serialize};
use wide::{i16x8, i32x8};

use super::lanes::{BASELINE, Lanes, WINDOWS, narrow, widen};

/// With this many, a few past faults leave the lower ranks to ordinary behaviour.
pub const RANKS: usize = 8;

/// Each field has the downward side first, with its sign turned.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct Records {
    /// The peak of the excursion under way. It counts only once that is over, so a change never competes with itself.
    peaks: [Lanes; 2],
    /// Readings since that excursion began.
    lasted: [i16x8; 2],
    /// Largest first, and [`narrow`].
    ranks: [[i16x8; RANKS]; 2],
}

impl Records {
    #[inline(always)]
    pub fn watch(&mut self, contrast: Lanes) {
        self.peaks = [self.peaks[0].fast_max(-contrast), self.peaks[1].fast_max(contrast)];
    }

    /// Ranks the excursions that have receded, or that have outlasted their baseline, `readings` after the last call.
    pub fn review(&mut self, contrast: Lanes, readings: f32) {
        for (side, contrast) in [-contrast, contrast].into_iter().enumerate() {
            let lasted = i32x8::from_i16x8(self.lasted[side]).round_float() + readings;
            let has_outlasted = lasted.simd_gt(Lanes::from_array(WINDOWS) * (2.0 * BASELINE));
            let is_over = contrast.simd_lt(self.peaks[side] * 0.5) | has_outlasted;
            self.lasted[side] = i16x8::from_i32x8_saturate((lasted & !is_over).fast_round_int());
            self.rank(side, is_over);
        }
    }

    pub fn end_all(&mut self) {
        self.lasted = Default::default();
        (0..2).for_each(|side| self.rank(side, Lanes::ZERO.simd_eq(Lanes::ZERO)));
    }

    fn rank(&mut self, side: usize, is_over: Lanes) {
        let mut entrant = narrow(self.peaks[side] & is_over);
        for rank in &mut self.ranks[side] {
            (*rank, entrant) = (entrant.max(*rank), entrant.min(*rank));
        }
        self.peaks[side] &= !is_over;
    }

    /// Shrinks every record by `steps` of about half a percent. It takes 128 to halve them.
    pub fn fade(&mut self, steps: i16) {
        for rank in self.ranks.as_flattened_mut() {
            *rank = (*rank - i16x8::splat(steps)).max(i16x8::splat(0));
        }
    }

    /// Rank 0 is the largest. It is zero until there have been that many.
    #[inline(always)]
    pub fn at(&self, is_up: bool, rank: usize) -> Lanes {
        widen(self.ranks[usize::from(is_up)][rank])
    }
}
