//! How large one statistic gets as a habit, and so how large it must get to be news.
//!
//! The bar is the highest of three: a number of standard deviations, which is right for Gaussian noise; a margin over
//! the record, for streams that burst or switch; and a floor from the stream's quantum and tail.

use std::hint::select_unpredictable;

use serde::{Deserialize, Serialize};

use super::quick::{Quick, flush};

/// A round lasts a block for every few samples that the gauge has, as a young gauge must learn fast. From the usual
/// length, which lets a gradual change show its full size, it grows only slowly, as learning seldom is cheaper.
const SAMPLES_A_BLOCK: f32 = 4.0;
const SHORTEST_ROUND: f32 = 2.0;
const USUAL_ROUND: f32 = 16.0;
const SAMPLES_A_FURTHER_BLOCK: f32 = 32.0;
/// The bar stands this far above the record.
const MARGIN: f32 = 1.3;
/// One round teaches a record no more than this many bars, so that an outburst cannot blind the gauge…
const RECORD_LESSON: f32 = 1.8;
/// …and the variance no more than this share of the squared bar, so that a slow change cannot hide in it.
const VARIANCE_LESSON: f32 = 0.1;
/// Readings over which the variance and the records fade. Records stand for rare events, so they last longer.
const VARIANCE_MEMORY: f32 = 10_000.0;
const RECORD_MEMORY: f32 = 100_000.0;
/// When a whole era stays this many times below the record, the record was a start-up or a habit that has ended.
const STALE: f32 = 5.0;
/// An era is the later half of the gauge's life, up to this many readings, and at least this many blocks.
const ERA_READINGS: u32 = 4096;
const ERA_BLOCKS: u32 = 64;
/// Variance up to this many times that of single steps is taken for chance and not wandering.
const WANDER_BY_CHANCE: f32 = 2.25;
/// Wandering streams have calm spells that pass for their whole nature, so their bar is doubled at this many samples.
/// It stops coming down at the second number, as their statistics have longer tails than Gaussian ones.
const WANDER_CAUTION: f32 = 16.0;
const WANDER_SAMPLES: f32 = 200.0;

/// The largest fall and the largest rise.
pub type Peaks = [f32; 2];

/// Values of the statistic that have not been learned from yet.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Tally {
    blocks: f32,
    squares: f32,
    peaks: Peaks,
}

/// What is known of a statistic's variance. Each scale hands its own to the next coarser one, which has fewer samples.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Belief {
    pub variance: f32,
    pub samples: f32,
}

/// What a gauge expects before it has samples of its own.
#[derive(Clone, Copy, Default)]
pub struct Prior {
    pub finer: Belief,
    /// How many samples the finer scale's variance is worth.
    pub weight: f32,
    /// The variance if the stream did not wander at all.
    pub white: f32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct Gauge {
    /// For a fall and for a rise.
    bars: [f32; 2],
    /// This round's values and the last round's. Learning a round late keeps a change from raising its own bar.
    tally: Tally,
    round: f32,
    waiting: Tally,
    variance: f32,
    samples: f32,
    records: Peaks,
    /// Blocks learned in this era and in all before it, and this era's largest value.
    era_blocks: u16,
    earlier_blocks: u16,
    era_peak: f32,
    pub belief: Belief,
}

impl Gauge {
    /// The farther of the `least` and the `most` value, as a signed share of its bar, when the noise is `gain` times
    /// the usual.
    #[inline(always)]
    pub fn judge(&self, least: f32, most: f32, gain: f32, floor: f32) -> f32 {
        // The values come at the end of a long chain of arithmetic, which the divisions need not wait for.
        let [per_fall, per_rise] = self.bars.map(|bar| 1.0 / (gain * bar.at_least(floor)).at_least(f32::MIN_POSITIVE));
        let (fall, rise) = (least * per_fall, most * per_rise);
        select_unpredictable(rise > -fall, rise, fall)
    }

    /// Notes one block's values, by their mean square and their extremes. True if that ends a round.
    #[inline(always)]
    pub fn note(&mut self, square: f32, least: f32, most: f32) -> bool {
        let Tally { blocks, squares, peaks: [fall, rise] } = self.tally;
        let peaks = [fall.at_least(-least), rise.at_least(most)];
        self.tally = Tally { blocks: blocks + 1.0, squares: squares + square, peaks };
        blocks + 1.0 >= self.round.at_least(SHORTEST_ROUND)
    }

    /// Ends a round of blocks that are each `length` readings long and `worth` that many independent samples. With
    /// an infinite `floor` it believes whatever it has seen.
    pub fn learn(&mut self, length: u32, worth: f32, floor: f32) {
        let tally = std::mem::replace(&mut self.waiting, std::mem::take(&mut self.tally));
        if tally.blocks == 0.0 {
            return;
        }
        let (readings, samples) = (tally.blocks * length as f32, tally.blocks * worth);
        let peaks = self.limited(tally.peaks, floor);
        let kept = 1.0 - readings * (1.0 / RECORD_MEMORY);
        self.records = [0, 1].map(|side| flush(peaks[side].at_least(self.records[side] * kept)));
        let square = (tally.squares / tally.blocks)
            .at_most(VARIANCE_LESSON * self.bars[0].at_most(self.bars[1]).at_least(floor).powi(2));
        self.samples = self.samples * (1.0 - readings * (1.0 / VARIANCE_MEMORY)) + samples;
        self.variance = flush(self.variance + (square - self.variance) * samples / self.samples);
        let longest = (self.samples / SAMPLES_A_FURTHER_BLOCK).at_least(USUAL_ROUND);
        self.round = if floor.is_finite() { (self.samples / SAMPLES_A_BLOCK).at_most(longest) } else { 0.0 };

        self.era_blocks += tally.blocks as u16;
        self.era_peak = self.era_peak.at_least(tally.peaks[0].at_least(tally.peaks[1]));
        let longest = (ERA_READINGS >> length.ilog2()).max(ERA_BLOCKS);
        if u32::from(self.era_blocks) >= u32::from(self.earlier_blocks).min(longest) {
            self.end_era();
        }
    }

    fn limited(&self, peaks: Peaks, floor: f32) -> Peaks {
        [0, 1].map(|side| peaks[side].at_most(RECORD_LESSON * self.bars[side].at_least(floor)))
    }

    fn end_era(&mut self) {
        let peak = std::mem::take(&mut self.era_peak);
        self.earlier_blocks = self.earlier_blocks.saturating_add(std::mem::take(&mut self.era_blocks));
        if u32::from(self.earlier_blocks) >= ERA_BLOCKS && STALE * peak < self.records[0].max(self.records[1]) {
            (self.variance, self.records) = (self.variance.min(peak * peak / 4.0), [peak; 2]);
            self.samples /= 2.0;
        }
    }

    /// Sets the bars, with the Gaussian one where a known variance would put `sigmas` standard deviations.
    pub fn calibrate(&mut self, prior: Prior, sigmas: f32) {
        const TINY: f32 = 1e-30;
        let share = prior.weight / (self.samples + prior.weight + TINY);
        let variance = self.variance + (prior.finer.variance - self.variance) * share;
        self.belief = Belief { variance, samples: self.samples + prior.finer.samples };

        // Student's t has the Gaussian's tail at t² = z² (eᵘ − 1)/u, where u = z²/ν. This is the start of that series.
        let u = sigmas * sigmas / self.belief.samples.at_least(0.1);
        let student = 1.0 + u / 2.0 * (1.0 + u * (1.0 / 3.0) * (1.0 + u / 4.0));
        let wander = (1.0 - WANDER_BY_CHANCE * prior.white / (variance + TINY)).at_least(0.0);
        let caution = 1.0 + WANDER_CAUTION * wander / (self.samples.at_most(WANDER_SAMPLES) + 1.0);
        self.bars = [(sigmas * caution * (variance * student).sqrt()).at_most(1e18); 2];
        self.respect_records();
    }

    fn respect_records(&mut self) {
        self.bars = [0, 1].map(|side| self.bars[side].at_least(MARGIN * self.records[side]));
    }

    /// Drops what it has not learned from yet, which belongs to a change, and says how far that had got.
    pub fn suspend(&mut self, floor: f32) -> Peaks {
        let (tally, waiting) = (std::mem::take(&mut self.tally), std::mem::take(&mut self.waiting));
        self.limited([0, 1].map(|side| tally.peaks[side].max(waiting.peaks[side])), floor)
    }

    /// The change did not last, so it counts for the records like any other excursion.
    pub fn reinstate(&mut self, peaks: Peaks) {
        self.records = [0, 1].map(|side| self.records[side].max(peaks[side]));
        self.respect_records();
    }

    /// Cuts this round short. Rounds stay short for as long as it believes all that it sees.
    pub fn hurry(&mut self) {
        self.round = 0.0;
    }
}
