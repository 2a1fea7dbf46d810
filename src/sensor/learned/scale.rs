//! One time scale: the mean of the last few blocks of readings against the baseline of the blocks before them.

use serde::{Deserialize, Serialize};

use super::baseline::{Baseline, Line};
use super::gauge::{Belief, Gauge, Prior, Round};

/// The windows that a scale tests, in blocks. As blocks double from scale to scale, lengths go 4, 6, 8, 12, 16, …
const SHORT: usize = 4;
pub const LONG: usize = 6;
/// A scale compares once its baseline has four blocks.
pub const READY: u64 = LONG as u64 + 4;
/// Blocks in a round of learning, and the independent samples that their overlapping windows are worth.
const ROUND: u64 = 4;
const ROUND_SAMPLES: f32 = 1.2;
/// The t² that a slope must pass to be followed. White noise seldom gets there.
const SLOPE_DOUBT: f32 = 6.0;
/// For this many blocks after a change, a drift may be going on that the baseline is still too short to be sure of.
const UNSURE_BLOCKS: u64 = 64;
/// Meanwhile a window must also stand out, by about as much, from the slope as fitted.
const UNSURE_SLACK: f32 = 1.2;
/// A window of two counts for no more than this many times its nearer reading, so that it takes both.
const PAIR_SLACK: f32 = 1.4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scale {
    /// Block means, newest first.
    pub blocks: [f32; LONG],
    pub baseline: Baseline,
    gauge: Gauge,
    pub belief: Belief,
    /// How far the farthest window is from the baseline, as a signed share of its bar.
    pub surprise: f32,
}

/// What a scale is told with each block.
#[derive(Clone, Copy)]
pub struct Context {
    /// Blocks since the regime began, this one included, and the readings in each.
    pub count: u64,
    pub length: u32,
    pub after_change: bool,
    /// For the gauge: see its methods.
    pub sigmas: f32,
    pub gain: f32,
    pub floor: f32,
    pub lesson_floor: f32,
    pub prior: Prior,
}

impl Scale {
    #[inline(always)]
    pub fn push(&mut self, block: f32, context: &Context) {
        let leaving = self.blocks[LONG - 1];
        self.blocks.copy_within(..LONG - 1, 1);
        self.blocks[0] = block;
        let Some(older) = context.count.checked_sub(LONG as u64 + 1) else { return };
        self.baseline.push(leaving, older);
        let Some(compared) = context.count.checked_sub(READY) else { return };
        if compared == 0 {
            self.belief = self.gauge.calibrate(context.prior, context.sigmas);
        }

        let line = self.line(context.count);
        let (short, long) = (self.contrast(&line, SHORT, context.length), self.contrast(&line, LONG, context.length));
        self.gauge.note(short);
        self.gauge.note(long);
        let mut farthest = farther(short, long);
        if context.length == 1 {
            let pair = self.pair(&line);
            self.gauge.note_peak(pair);
            farthest = farther(farthest, pair);
        }
        if context.after_change && context.count < UNSURE_BLOCKS {
            farthest = self.allow_for_drift(farthest, context);
        }
        self.surprise = self.gauge.judge(farthest, context.gain, context.floor);

        if (compared + 1).is_multiple_of(ROUND) {
            let readings = ROUND as u32 * context.length;
            self.gauge
                .learn(&Round { values: 2.0 * ROUND as f32, samples: ROUND_SAMPLES, readings }, context.lesson_floor);
            self.belief = self.gauge.calibrate(context.prior, context.sigmas);
        }
    }

    /// The baseline at the newest block, when the regime has lasted `count` blocks.
    #[inline]
    pub fn line(&self, count: u64) -> Line {
        self.baseline.line(count.saturating_sub(LONG as u64), LONG as f32, SLOPE_DOUBT)
    }

    /// A window's mean less the baseline, scaled so that on white noise it has one reading's variance at every scale.
    #[inline]
    fn contrast(&self, line: &Line, window: usize, length: u32) -> f32 {
        let share = 1.0 / window as f32;
        let offset = self.blocks[..window].iter().sum::<f32>() * share - line.at((window - 1) as f32 / 2.0);
        offset * (length as f32 / (share + line.noise)).sqrt()
    }

    /// The finest scale has no finer one to test its last two readings.
    #[inline]
    fn pair(&self, line: &Line) -> f32 {
        let (a, b) = (self.blocks[0] - line.at(0.0), self.blocks[1] - line.at(1.0));
        let offset = ((a + b) / 2.0).clamp(PAIR_SLACK * a.max(b).min(0.0), PAIR_SLACK * a.min(b).max(0.0));
        offset / (0.5 + line.noise).sqrt()
    }

    fn allow_for_drift(&self, contrast: f32, context: &Context) -> f32 {
        let (line, sign) = (self.baseline.line(context.count - LONG as u64, LONG as f32, 0.0), contrast.signum());
        let [short, long] = [SHORT, LONG].map(|window| sign * self.contrast(&line, window, context.length));
        sign * contrast.abs().min(UNSURE_SLACK * short.max(long).max(0.0))
    }

    /// The origin has moved up by `by`.
    pub fn shift(&mut self, by: f32) {
        self.blocks = self.blocks.map(|block| block - by);
        self.baseline.mean -= by;
    }

    /// A new regime begins. What is known of the noise stays.
    pub fn restart(&mut self) {
        self.surprise = 0.0;
        self.gauge.discard();
    }
}

#[inline]
fn farther(a: f32, b: f32) -> f32 {
    if b.abs() > a.abs() { b } else { a }
}
