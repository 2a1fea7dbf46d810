//! One time scale: the mean of the last few blocks of readings against the baseline of the blocks before them.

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
const SLOPE_DOUBT: f32 = 12.0;
/// For this many blocks after a change, a drift may be going on that the baseline is still too short to be sure of.
const UNSURE_BLOCKS: u64 = 64;
/// Meanwhile a window must also stand out from the slope as fitted, and counts for no more than this many times that.
const UNSURE_SLACK: f32 = 2.0;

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
    pub after_change: bool,
    /// As for [`Gauge::judge`].
    pub gain: f32,
    pub floor: f32,
}

impl Context {
    #[inline(always)]
    fn is_unsure(self) -> bool {
        self.after_change && self.count < UNSURE_BLOCKS
    }
}

/// The readings since a scale's last block: their sum and their count, both over the block's length.
#[derive(Clone, Copy, Default)]
pub struct Partial {
    pub sum: f32,
    pub share: f32,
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
        let [short, long] = self.contrasts(&line, context.length, Partial::default());
        let (least, most) = (short.at_most(long), short.at_least(long));
        self.surprise = self.gauge.judge(least, most, context.gain, context.floor);
        if context.is_unsure() {
            self.surprise = self.allow_for_drift(context);
        }
        self.gauge.note((short * short + long * long) / 2.0, least, most)
    }

    /// The surprise if the windows took in the block under way.
    pub fn peek(&self, partial: Partial, context: Context) -> f32 {
        if context.is_unsure() {
            return self.surprise;
        }
        let [short, long] = self.contrasts(&self.line(context.count), context.length, partial);
        self.gauge.judge(short.min(long), short.max(long), context.gain, context.floor)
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
    fn contrasts(&self, line: &Line, length: u32, partial: Partial) -> [f32; 2] {
        let [a, b, c, d, e, f] = self.blocks;
        let short = (a + b) + (c + d + partial.sum);
        let contrast = |sum: f32, window: usize| {
            let (share, age) = (1.0 / (window as f32 + partial.share), ((window - 1) as f32 - partial.share) / 2.0);
            (sum * share - line.at(age)) * (length as f32 / (share + line.noise)).sqrt()
        };
        [contrast(short, SHORT), contrast(short + (e + f), LONG)]
    }

    fn allow_for_drift(&self, context: Context) -> f32 {
        let line = self.baseline.line(context.count - LONG as u64, LONG as f32, 0.0);
        let [short, long] = self.contrasts(&line, context.length, Partial::default());
        let beyond = if self.surprise > 0.0 { short.max(long) } else { short.min(long) };
        self.surprise.between(0.0, UNSURE_SLACK * self.gauge.judge(beyond, beyond, context.gain, context.floor))
    }

    /// The origin has moved up by `by`.
    pub fn shift(&mut self, by: f32) {
        self.blocks = self.blocks.map(|block| block - by);
        self.baseline.mean -= by;
    }
}
