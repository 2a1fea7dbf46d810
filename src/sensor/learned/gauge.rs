//! How large one statistic gets as a habit, and so how large it must get to be news.
//!
//! The bar is the highest of three: a number of standard deviations, which is right for Gaussian noise; a margin over
//! the record, for streams that burst or switch; and a floor from the stream's quantum and tail.

use serde::{Deserialize, Serialize};

use super::frame::flush;

/// The bar stands this far above the record.
const MARGIN: f32 = 1.3;
/// One round teaches a record no more than this many bars, so that an outburst cannot blind the gauge…
const RECORD_LESSON: f32 = 1.5;
/// …and the variance no more than this share of the squared bar.
const VARIANCE_LESSON: f32 = 0.4;
/// Readings over which the variance and the records fade. Records stand for rare events, so they last longer.
const VARIANCE_MEMORY: f32 = 10000.0;
const RECORD_MEMORY: f32 = 60000.0;
/// When a whole era stays this many times below the record, the record was a start-up or a habit that has ended.
const STALE: f32 = 5.0;
/// An era is the later half of the gauge's life, up to this many readings, and at least this many rounds.
const ERA_READINGS: u32 = 2048;
const ERA_ROUNDS: u32 = 16;
/// Variance up to this many times that of the finer scale, or of single steps, is taken for chance and not wandering.
const GROWTH_BY_CHANCE: f32 = 1.3;
const WANDER_BY_CHANCE: f32 = 3.0;
/// A random walk's variance grows by this factor from one scale to the next.
const GROWTH_MOST: f32 = 4.0;
/// Wandering streams have calm spells that pass for their whole nature, so their bar is doubled at this many samples.
const WANDER_CAUTION: f32 = 8.0;

/// Values of the statistic that have not been learned from yet.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Tally {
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
    /// The variance if the stream did not wander at all.
    pub white: f32,
}

/// One round of learning.
pub struct Round {
    /// Values noted in it, how many independent samples they are worth, and the readings that they span.
    pub values: f32,
    pub samples: f32,
    pub readings: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Gauge {
    /// This round's values and the last round's. Learning a round late keeps a change from raising its own bar.
    tally: Tally,
    waiting: Option<Tally>,
    variance: f32,
    samples: f32,
    /// The bar that the variance sets.
    gaussian: f32,
    records: [f32; 2],
    rounds: u32,
    era_peak: f32,
}

impl Gauge {
    /// `value` as a signed share of its bar, when the noise is `gain` times the usual.
    #[inline]
    pub fn judge(&self, value: f32, gain: f32, floor: f32) -> f32 {
        value / self.bar(usize::from(value > 0.0), gain, floor)
    }

    #[inline]
    fn bar(&self, side: usize, gain: f32, floor: f32) -> f32 {
        (self.gaussian * gain).max(MARGIN * self.records[side]).max(floor)
    }

    #[inline]
    pub fn note(&mut self, value: f32) {
        self.tally.squares += value * value;
        self.note_peak(value);
    }

    /// Notes a value for the records only.
    #[inline]
    pub fn note_peak(&mut self, value: f32) {
        self.tally.peaks = [self.tally.peaks[0].max(-value), self.tally.peaks[1].max(value)];
    }

    /// Ends a round. With an infinite `floor` it believes whatever it has seen.
    #[inline]
    pub fn learn(&mut self, round: &Round, floor: f32) {
        let Some(tally) = self.waiting.replace(std::mem::take(&mut self.tally)) else { return };
        let readings = round.readings as f32;
        for side in 0..2 {
            let peak = tally.peaks[side].min(RECORD_LESSON * self.bar(side, 1.0, floor));
            self.records[side] = flush(peak.max(self.records[side] * (1.0 - readings * (1.0 / RECORD_MEMORY))));
        }
        let square = (tally.squares / round.values).min(VARIANCE_LESSON * self.gaussian.max(floor).powi(2));
        self.samples = self.samples * (1.0 - readings * (1.0 / VARIANCE_MEMORY)) + round.samples;
        self.variance = flush(self.variance + (square - self.variance) * round.samples / self.samples);

        self.rounds = self.rounds.wrapping_add(1);
        self.era_peak = self.era_peak.max(tally.peaks[0]).max(tally.peaks[1]);
        let era = (ERA_READINGS >> round.readings.ilog2()).max(ERA_ROUNDS);
        if self.rounds & (era - 1) == 0 || (self.rounds < era && self.rounds.is_power_of_two()) {
            self.end_era();
        }
    }

    fn end_era(&mut self) {
        let peak = std::mem::take(&mut self.era_peak);
        if self.rounds >= ERA_ROUNDS && STALE * peak < self.records[0].max(self.records[1]) {
            (self.variance, self.records) = (self.variance.min(peak * peak / 4.0), [peak; 2]);
            self.samples /= 2.0;
        }
    }

    /// Sets the bar where a statistic of known variance would be `sigmas` standard deviations out.
    #[inline]
    pub fn calibrate(&mut self, prior: Prior, sigmas: f32) -> Belief {
        const TINY: f32 = 1e-30;
        let expected = prior.finer.variance * prior.finer.growth;
        let variance =
            self.variance + (expected - self.variance) * (prior.weight / (self.samples + prior.weight + TINY));
        let growth = (variance / (prior.finer.variance + TINY) - (GROWTH_BY_CHANCE - 1.0)).clamp(1.0, GROWTH_MOST);
        let samples = self.samples + prior.finer.samples;

        // Student's t has the Gaussian's tail at t² = z² (eᵘ − 1)/u, where u = z²/ν. This is the start of that series.
        let u = sigmas * sigmas / samples.max(0.1);
        let student = 1.0 + u / 2.0 * (1.0 + u * (1.0 / 3.0) * (1.0 + u / 4.0));
        let wander = (1.0 - WANDER_BY_CHANCE * prior.white / (variance + TINY)).max(0.0);
        let caution = 1.0 + WANDER_CAUTION * wander / (self.samples + 1.0);
        self.gaussian = (sigmas * caution * variance.sqrt() * student.sqrt()).min(1e18);
        Belief { variance, growth, samples }
    }

    /// Drops what it has not learned from yet, which belongs to a change. Getting as far as the bar is a record,
    /// though: an alarm that only just happened does not happen again.
    pub fn discard(&mut self) {
        for side in 0..2 {
            self.records[side] = self.records[side].max(self.tally.peaks[side].min(self.bar(side, 1.0, 0.0)));
        }
        (self.tally, self.waiting) = (Tally::default(), None);
    }
}
