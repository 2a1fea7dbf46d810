//! One sensor as a linear function of others, trusted as far as that has held on readings that it was not fitted to.

use serde::{Deserialize, Serialize};

use super::flicker::Flicker;
use super::memory;
use super::moments::{INPUTS, Line, Moments, Sample};
use super::record::Record;

const SAMPLES_PER_FIT: u8 = 128;
/// An input is used if it explains these shares of the variance that the others leave, and of all of it.
const LEAST_GAIN: f64 = 0.05;
const LEAST_SHARE: f64 = 1e-4;
/// To tell who left, inputs that help only a little are worth hearing too.
const LEAST_WITNESS_GAIN: f64 = 0.01;
/// The share of its sensor's variance that a relation may leave unexplained.
pub const MOST_UNEXPLAINED: f64 = 0.1;
/// In the sensor's own standard deviations: the lowest bar however exact the relation, the highest that leaves it worth
/// trusting, and a gap so plain that the sensor's own model is the better judge of it.
const LOWEST_BAR: f64 = 0.05;
const HIGHEST_BAR: f64 = 0.7;
const PLAIN_GAP: f64 = 3.0;
/// A sample this many bars off the line would bend it for a long time, and is not learned from.
const WILD: f64 = 3.0;
/// The samples that `recent` averages.
const RECENT: f64 = 4.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Relation {
    /// From the last fit, if that explained enough.
    line: Option<Line>,
    /// For the record's measures, once the relation has earned them.
    bars: Option<[f64; 2]>,
    record: Record,
    flicker: Flicker,
    recent: Sample,
    since_fit: u8,
    /// The lowest and highest that each input has been.
    ranges: [[f32; 2]; INPUTS],
    moments: Moments,
}

/// The sensor that is out of line with the others.
#[derive(Clone, Copy, Debug)]
pub struct Culprit {
    /// In a sample.
    pub position: usize,
    /// The positions of those that explain it.
    pub is_input: [bool; INPUTS + 1],
    pub expected: f64,
    pub actual: f64,
}

impl Relation {
    #[inline]
    pub fn line(&self) -> Option<&Line> {
        self.line.as_ref()
    }

    /// Whether it has been fitted only once.
    pub fn is_new(&self) -> bool {
        self.moments.weight() <= f64::from(SAMPLES_PER_FIT)
    }

    /// Whether it can raise warnings, and rests on too many samples to be given up lightly.
    pub fn is_established(&self) -> bool {
        self.bars.is_some() && self.moments.weight() > 8.0 * f64::from(SAMPLES_PER_FIT)
    }

    /// Even if it does not explain enough.
    pub fn best_line(&self) -> Line {
        self.moments.fit(LEAST_GAIN, LEAST_SHARE)
    }

    /// What stands in for an input that is missing.
    pub fn usual(&self, input: usize) -> Option<f64> {
        (self.moments.weight() > 0.0).then(|| self.moments.mean()[input])
    }

    /// Judges a sample before anything is learned from it. Returns the strain: how far the sensor has lately been from
    /// the line, as a share of the bar. That is zero until the relation has earned a bar.
    #[inline]
    pub fn follow(&mut self, sample: &Sample) -> f64 {
        let Some(line) = &self.line else { return 0.0 };
        self.record.follow(sample[INPUTS] - line.at(sample));
        self.recent.iter_mut().zip(sample).for_each(|(recent, x)| *recent += (x - *recent) / RECENT);
        self.strain(0.0)
    }

    /// The strain that is left once rounding to these `grains` is allowed for, and that a line says little about what
    /// lies beyond all that it has seen.
    pub fn sure_strain(&self, sample: &Sample, grains: &Sample) -> f64 {
        self.strain(self.doubt(sample, grains))
    }

    /// Says whether the sample that it has just followed is a lone miss: wild, beyond doubt, and after a good one.
    #[inline]
    pub fn follow_flicker(&mut self, sample: &Sample, grains: impl FnOnce() -> Sample) -> bool {
        let ([now, before], bar) = (self.record.last_two().map(f64::abs), self.bars.map_or(f64::MAX, |[bar, _]| bar));
        let is_miss = now > WILD * bar && before <= bar && now > WILD * bar + self.doubt(sample, &grains());
        self.flicker.follow(is_miss);
        if is_miss {
            // The blame must go by this sample, as the others show nothing.
            self.recent = *sample;
        }
        is_miss
    }

    /// How often it has lately had lone misses, as a share of the bar for that.
    pub fn flicker(&self) -> f64 {
        self.flicker.strain()
    }

    fn doubt(&self, sample: &Sample, grains: &Sample) -> f64 {
        let doubt = |i: usize| {
            let [low, high] = self.ranges[i].map(f64::from);
            (low - sample[i]).max(sample[i] - high).max(0.0) + grains[i] / 2.0
        };
        let slopes = self.line.iter().flat_map(|line| line.slopes).enumerate();
        slopes.map(|(i, slope)| slope.abs() * doubt(i)).sum::<f64>() + grains[INPUTS] / 2.0
    }

    #[inline]
    fn strain(&self, doubt: f64) -> f64 {
        let [quick, slow] = self.record.measures();
        self.bars.map_or(0.0, |bars| (quick / (bars[0] + doubt)).max(slow / (bars[1] + doubt)))
    }

    /// Whether the sensor is so far off that no relation is needed to see it.
    pub fn is_plainly_off(&self) -> bool {
        self.record.measures().iter().any(|&gap| gap > PLAIN_GAP * self.moments.variance(INPUTS).sqrt())
    }

    /// A fault in one sensor puts it further from what the others explain, in its usual misses, than it puts any of them.
    pub fn culprit(&self, is_suspect: impl Fn(usize) -> bool) -> Culprit {
        let accuse = |position: usize| {
            let (moments, mut sample) = (self.moments.swapped(position), self.recent);
            sample.swap(position, INPUTS);
            let line = moments.fit(LEAST_WITNESS_GAIN, 0.0);
            let mut is_input = std::array::from_fn(|i| i < INPUTS && line.uses(i));
            is_input.swap(position, INPUTS);
            let (expected, actual) = (line.at(&sample), sample[INPUTS]);
            let variance = line.variance.max(1e-9 * moments.variance(INPUTS));
            ((actual - expected).powi(2) / variance, Culprit { position, is_input, expected, actual })
        };
        let suspects = (0..INPUTS).filter(|&i| self.line.is_some_and(|line| line.uses(i)) && is_suspect(i));
        suspects.map(accuse).fold(accuse(INPUTS), |worst, other| if other.0 > worst.0 { other } else { worst }).1
    }

    /// Takes the sample that it has just followed as ordinary. Says whether it has been fitted anew.
    #[inline]
    pub fn learn(&mut self, sample: &Sample, pace: f64) -> bool {
        let memory = memory(pace);
        if self.line.is_some() {
            self.record.learn(memory);
        }
        if self.bars.is_none_or(|[bar, _]| self.record.last_two()[0].abs() <= WILD * bar) {
            let is_first = self.moments.weight() == 0.0;
            for (range, x) in self.ranges.iter_mut().zip(sample.map(|x| x as f32)) {
                *range = if is_first { [x, x] } else { [range[0].min(x), range[1].max(x)] };
            }
            self.moments.add(sample, memory);
        }
        self.since_fit = (self.since_fit + 1) % SAMPLES_PER_FIT;
        if self.since_fit == 0 {
            self.refit(memory);
        }
        self.since_fit == 0
    }

    #[cold]
    fn refit(&mut self, memory: f64) {
        let variance = self.moments.variance(INPUTS);
        let explains = |left: f64| left < MOST_UNEXPLAINED * variance && variance.is_finite();
        self.line = Some(self.best_line()).filter(|line| explains(line.variance));
        self.record.fade(f64::from(SAMPLES_PER_FIT) / memory);
        self.flicker.fade(f64::from(SAMPLES_PER_FIT) / memory);
        let bars = self.record.bars().filter(|_| self.line.is_some() && explains(self.record.mean_square()));
        let bars = bars.map(|bars| bars.map(|bar| bar.max(LOWEST_BAR * variance.sqrt())));
        self.bars = bars.filter(|[quick, _]| *quick < HIGHEST_BAR * variance.sqrt());
    }

    /// What the latest samples showed was a fault, and says nothing of the relation.
    pub fn disregard(&mut self) {
        self.record.clear();
        self.flicker.clear();
    }
}
