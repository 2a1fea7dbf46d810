//! How large one statistic gets as a habit, and so how large it must get to be news.
//!
//! The bar is the highest of three: a number of standard deviations, which is right for Gaussian noise; a margin over
//! the record, for streams that burst or switch; and a floor from the stream's quantum and tail.

use serde::{Deserialize, Serialize};

use super::quick::{Quick, flush};

/// A round lasts a block for every few samples that the gauge has, within these bounds. A young gauge must learn fast.
/// An old one can wait until a gradual change has shown its full size, and learning seldom is cheaper.
const SAMPLES_A_BLOCK: f32 = 4.0;
const SHORTEST_ROUND: f32 = 4.0;
const LONGEST_ROUND: f32 = 18.0;
/// The bar stands this far above the record.
const MARGIN: f32 = 1.3;
/// One round teaches a record no more than this many bars, so that an outburst cannot blind the gauge…
const RECORD_LESSON: f32 = 1.8;
/// …and the variance no more than this share of the squared bar.
const VARIANCE_LESSON: f32 = 0.4;
/// Readings over which the variance and the records fade. Records stand for rare events, so they last longer.
const VARIANCE_MEMORY: f32 = 10_000.0;
const RECORD_MEMORY: f32 = 60_000.0;
/// A statistic of a stream that cycles never gets as far out as a Gaussian one. If after this many samples its record
/// is still near this many standard deviations, its bar comes down to this margin over the record.
const BOUNDED_SAMPLES: f32 = 100.0;
const BOUNDED_SIGMAS: f32 = 1.65;
const BOUNDED_MARGIN: f32 = 1.6;
/// A stream whose variance still grows by more than this from scale to scale is wandering, and has no bounds.
const BOUNDED_GROWTH: f32 = 2.0;
/// It takes a sensor with this much experience, from about 4,700 readings, to tell.
const SEASONED: f32 = 3000.0;
/// When a whole era stays this many times below the record, the record was a start-up or a habit that has ended.
const STALE: f32 = 5.0;
/// An era is the later half of the gauge's life, up to this many readings, and at least this many blocks.
const ERA_READINGS: u32 = 4096;
const ERA_BLOCKS: u32 = 64;
/// Variance up to this many times that of the finer scale, or of single steps, is taken for chance and not wandering.
const GROWTH_BY_CHANCE: f32 = 1.4;
const WANDER_BY_CHANCE: f32 = 3.0;
/// The same for the scatter of a baseline's blocks, which shows wandering sooner and is less noisy.
const SCATTER_BY_CHANCE: f32 = 1.5;
/// A random walk's variance grows by this factor from one scale to the next.
const GROWTH_MOST: f32 = 4.0;
/// Wandering streams have calm spells that pass for their whole nature, so their bar is doubled at this many samples.
const WANDER_CAUTION: f32 = 11.0;

/// Values of the statistic that have not been learned from yet.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Tally {
    blocks: f32,
    squares: f32,
    /// The largest fall and the largest rise.
    peaks: [f32; 2],
}

/// What is known of a statistic's variance. Each scale hands its own to the next coarser one, which has fewer samples.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Belief {
    pub variance: f32,
    /// The factor by which it grew from the finer scale.
    pub growth: f32,
    pub samples: f32,
}

/// What a gauge expects before it has samples of its own.
#[derive(Clone, Copy, Default)]
pub struct Prior {
    pub finer: Belief,
    /// How many samples the finer scale's variance is worth.
    pub weight: f32,
    /// The variance if the stream did not wander at all, and the variance that its recent blocks suggest.
    pub white: f32,
    pub scatter: f32,
    /// The samples of single steps that the sensor has: about three for every four readings.
    pub experience: f32,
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
    /// The bar that the variance sets.
    gaussian: f32,
    records: [f32; 2],
    /// How far the last change had got, until it shows whether it lasts.
    suspended: [f32; 2],
    /// Blocks learned in this era and in all before it, and this era's largest value.
    era_blocks: u16,
    earlier_blocks: u16,
    era_peak: f32,
    pub belief: Belief,
}

impl Gauge {
    /// `value` as a signed share of its bar, when the noise is `gain` times the usual.
    #[inline(always)]
    pub fn judge(&self, value: f32, gain: f32, floor: f32) -> f32 {
        value / (gain * self.bars[usize::from(value > 0.0)].at_least(floor))
    }

    /// How much of the bar on one side is owed to a record and not to the variance, from 0 to 1.
    pub fn habit(&self, is_rise: bool) -> f32 {
        (1.0 - self.gaussian / self.bars[usize::from(is_rise)]).at_least(0.0)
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
        let square = (tally.squares / tally.blocks).at_most(VARIANCE_LESSON * self.gaussian.at_least(floor).powi(2));
        self.samples = self.samples * (1.0 - readings * (1.0 / VARIANCE_MEMORY)) + samples;
        self.variance = flush(self.variance + (square - self.variance) * samples / self.samples);
        self.round =
            if floor.is_finite() { (self.samples * (1.0 / SAMPLES_A_BLOCK)).at_most(LONGEST_ROUND) } else { 0.0 };

        self.era_blocks += tally.blocks as u16;
        self.era_peak = self.era_peak.at_least(tally.peaks[0].at_least(tally.peaks[1]));
        let longest = (ERA_READINGS >> length.ilog2()).max(ERA_BLOCKS);
        if u32::from(self.era_blocks) >= u32::from(self.earlier_blocks).min(longest) {
            self.end_era();
        }
    }

    fn limited(&self, peaks: [f32; 2], floor: f32) -> [f32; 2] {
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
        let (expected, share) =
            (prior.finer.variance * prior.finer.growth, prior.weight / (self.samples + prior.weight + TINY));
        let variance = self.variance + (expected - self.variance) * share;
        let growth = (variance / (prior.finer.variance + TINY) - (GROWTH_BY_CHANCE - 1.0)).between(1.0, GROWTH_MOST);
        self.belief = Belief { variance, growth, samples: self.samples + prior.finer.samples };

        // Student's t has the Gaussian's tail at t² = z² (eᵘ − 1)/u, where u = z²/ν. This is the start of that series.
        let u = sigmas * sigmas / self.belief.samples.at_least(0.1);
        let student = 1.0 + u / 2.0 * (1.0 + u * (1.0 / 3.0) * (1.0 + u / 4.0));
        let seen = (variance * (1.0 / WANDER_BY_CHANCE)).at_least(prior.scatter * (1.0 / SCATTER_BY_CHANCE));
        let wander = (1.0 - prior.white / (seen + TINY)).at_least(0.0);
        let caution = 1.0 + WANDER_CAUTION * wander / (self.samples + 1.0);
        self.gaussian = (sigmas * caution * (variance * student).sqrt()).at_most(1e18);
        if prior.experience > SEASONED && self.samples > BOUNDED_SAMPLES && growth < BOUNDED_GROWTH {
            let record = self.records[0].at_least(self.records[1]);
            let margin = (record / (BOUNDED_SIGMAS * variance.sqrt() + TINY)).at_least(BOUNDED_MARGIN);
            self.gaussian = self.gaussian.at_most(margin * record);
        }
        self.set_bars();
    }

    fn set_bars(&mut self) {
        self.bars = self.records.map(|record| self.gaussian.at_least(MARGIN * record));
    }

    /// Sets aside what it has not learned from yet, which belongs to a change.
    pub fn suspend(&mut self, floor: f32) {
        self.suspended = self.limited([0, 1].map(|side| self.tally.peaks[side].max(self.waiting.peaks[side])), floor);
        (self.tally, self.waiting) = Default::default();
    }

    /// The change did not last, so it counts for the records like any other excursion.
    pub fn reinstate(&mut self) {
        self.records = [0, 1].map(|side| self.records[side].max(self.suspended[side]));
        self.set_bars();
    }

    /// Cuts this round short. Rounds stay short for as long as it believes all that it sees.
    pub fn hurry(&mut self) {
        self.round = 0.0;
    }
}
