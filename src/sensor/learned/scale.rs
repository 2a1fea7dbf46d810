//! One time scale: the mean of the last few blocks of readings against the baseline of the blocks before them.

use std::hint::select_unpredictable;

use serde::{Deserialize, Serialize};

use super::baseline::{Baseline, Line};
use super::gauge::Gauge;
use super::quick::Quick;

/// The windows that a scale tests, in blocks. As blocks double from scale to scale, lengths go 4, 6, 8, 12, 16, …
const SHORT: usize = 4;
pub const LONG: usize = 6;
/// A scale has a baseline after this many blocks, and compares from the next on.
pub const READY: u64 = LONG as u64 + 3;
/// The independent samples that a block is worth, as windows overlap.
pub const BLOCK_WORTH: f32 = 0.3;
/// The t² that a slope must pass to be followed. White noise seldom gets there.
const SLOPE_DOUBT: f32 = 9.0;
/// For this many blocks after a change, a drift may be going on that the baseline is still too short to be sure of.
const UNSURE_BLOCKS: u64 = 64;
/// Meanwhile a window must also stand out from the slope as fitted, and counts for no more than this many times that.
const UNSURE_SLACK: f32 = 2.3;
/// A window of two counts for no more than this many times its nearer reading, so that it takes both.
const PAIR_SLACK: f32 = 1.4;
/// A reading this many times as far out as any near it is alone.
const LONE: f32 = 2.5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct Scale {
    /// Block means, newest first.
    pub blocks: [f32; LONG],
    pub baseline: Baseline,
    /// How far the farthest window is from the baseline, as a signed share of its bar.
    pub surprise: f32,
    pub gauge: Gauge,
}

/// What a scale is told with each block.
#[derive(Clone, Copy)]
pub struct Context {
    /// Blocks since the regime began, this one included, and the readings in each.
    pub count: u64,
    pub length: u32,
    pub is_finest: bool,
    pub after_change: bool,
    /// As for [`Gauge::judge`].
    pub gain: f32,
    pub floor: f32,
}

impl Scale {
    /// True if its gauge is due to learn, or is about to judge for the first time and needs bars.
    #[inline(always)]
    pub fn push(&mut self, block: f32, context: Context) -> bool {
        let [a, b, c, d, e, leaving] = self.blocks;
        self.blocks = [block, a, b, c, d, e];
        let Some(older) = context.count.checked_sub(LONG as u64 + 1) else { return false };
        self.baseline.push(leaving, older);
        if context.count <= READY {
            return context.count == READY;
        }
        let line = self.line(context.count);
        let [short, long] = self.contrasts(&line, context.length);
        let (mut least, mut most) = (short.at_most(long), short.at_least(long));
        if context.is_finest {
            let pair = self.pair(&line, context.length);
            (least, most) = (least.at_most(pair), most.at_least(pair));
        }
        let mut farthest = select_unpredictable(most > -least, most, least);
        if context.after_change && context.count < UNSURE_BLOCKS {
            farthest = self.allow_for_drift(farthest, context);
        }
        self.surprise = self.gauge.judge(farthest, context.gain, context.floor);
        if context.length == 1 && self.surprise.abs() > 0.9 && self.rests_on_one_reading(&line) {
            self.surprise /= 2.0;
        }
        self.gauge.note((short * short + long * long) / 2.0, least, most)
    }

    /// The mean of the last two blocks, which is the next coarser scale's block.
    #[inline(always)]
    pub fn coarser_block(&self) -> f32 {
        (self.blocks[0] + self.blocks[1]) / 2.0
    }

    /// The baseline at the newest block, when the regime has lasted `count` blocks.
    #[inline(always)]
    pub fn line(&self, count: u64) -> Line {
        self.baseline.line(count.saturating_sub(LONG as u64), LONG as f32, SLOPE_DOUBT)
    }

    /// Each window's mean less the baseline, scaled so that on white noise it has one reading's variance.
    #[inline(always)]
    fn contrasts(&self, line: &Line, length: u32) -> [f32; 2] {
        let [a, b, c, d, e, f] = self.blocks;
        let short = (a + b) + (c + d);
        let contrast = |sum: f32, window: usize| {
            let share = 1.0 / window as f32;
            (sum * share - line.at((window - 1) as f32 / 2.0)) * (length as f32 / (share + line.noise)).sqrt()
        };
        [contrast(short, SHORT), contrast(short + (e + f), LONG)]
    }

    /// The finest scale has no finer one to test its last two readings.
    #[inline(always)]
    fn pair(&self, line: &Line, length: u32) -> f32 {
        let (a, b) = (self.blocks[0] - line.at(0.0), self.blocks[1] - line.at(1.0));
        let (least, most) = (PAIR_SLACK * a.at_least(b).at_most(0.0), PAIR_SLACK * a.at_most(b).at_least(0.0));
        ((a + b) / 2.0).at_least(least).at_most(most) * (length as f32 / (0.5 + line.noise)).sqrt()
    }

    /// A spike can be too small to be taken out and still carry a short window past its bar.
    fn rests_on_one_reading(&self, line: &Line) -> bool {
        let mut offsets: [f32; LONG] =
            std::array::from_fn(|age| (self.blocks[age] - line.at(age as f32)) * self.surprise.signum());
        offsets.sort_unstable_by(f32::total_cmp);
        offsets[LONG - 1] > LONE * offsets[LONG - 2]
    }

    fn allow_for_drift(&self, contrast: f32, context: Context) -> f32 {
        let (line, sign) = (self.baseline.line(context.count - LONG as u64, LONG as f32, 0.0), contrast.signum());
        let [short, long] = self.contrasts(&line, context.length);
        sign * contrast.abs().min(UNSURE_SLACK * (sign * short).max(sign * long).max(0.0))
    }

    /// The origin has moved up by `by`.
    pub fn shift(&mut self, by: f32) {
        self.blocks = self.blocks.map(|block| block - by);
        self.baseline.mean -= by;
    }
}
