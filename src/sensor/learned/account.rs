//! Explains a surprise: which kind of change fits the recent blocks best, and when it began.

use super::scale::{LONG, READY};
use super::scan::{FINEST_SPREAD, SPREAD_SCALES, Scan, slot};
use super::surprise::Witness;
use super::{Change, ChangeKind};
use crate::observation::Time;

/// A change is looked for over this many times the window that saw it.
const REACH: f32 = 2.5;
/// A ramp or a change of spread cannot be told from a step in fewer readings.
const LEAST_SHAPE: f32 = 8.0;
/// A ramp must explain this many variances more than a step does.
const RAMP_COST: f32 = 3.0;
/// The level has moved if its shift is this many variances, in the new noise. Then that is the news, and not the spread.
const LEVEL_MOVED: f32 = 14.0;

/// A range that has crept is back only once readings have looked so for longer than the low half of most cycles.
const CREEP_REDUNDANCY: f32 = 32.0;

/// A change, and the regimes before and after it, in the readings' own units.
#[derive(Clone, Copy, Debug)]
pub struct Account {
    pub change: Change,
    pub levels: [f64; 2],
    pub deviations: [f64; 2],
    /// Readings since it began.
    pub age: f32,
    /// How many readings it takes to say as much as one independent reading would.
    pub redundancy: f32,
    /// Readings in this range say nothing about it: they are a machine's other state.
    pub unaffected: Option<[f64; 2]>,
}

/// Successive readings. Stretches get longer with age, as the scales keep them.
#[derive(Clone, Copy)]
struct Stretch {
    /// Readings since it began, and in it.
    age: f32,
    length: f32,
    mean: f32,
    start: Time,
}

/// A departure from a baseline.
#[derive(Clone, Copy)]
struct Fit {
    /// The sum of squares that it explains.
    explained: f32,
    age: f32,
    start: Time,
    /// How far from the baseline it has got.
    size: f32,
}

#[derive(Clone, Copy, PartialEq)]
enum Feature {
    Level,
    Spread,
}

impl Scan {
    /// The best account of the greatest surprise, dated `now` if the regime has no past yet.
    pub fn account(&self, now: Time) -> Account {
        let (k, reach) = match self.surprise.witness() {
            Witness::Jump => (0, 1.0),
            Witness::Between | Witness::Overstay => return self.account_of_states(),
            Witness::Creep => return self.account_of_creep(),
            Witness::Outside => (2, REACH * (f32::from(self.envelope.outside) + 1.0)),
            Witness::Level(k) | Witness::Spread(k) => (k, REACH * (LONG << k) as f32),
        };
        let (k, is_jump) = (self.ready_scale(k), self.surprise.witness() == Witness::Jump);
        let line = self.baseline(k);
        // A stream that wanders jumps from where it was, which may be far from any baseline.
        let previous = self.levels[0].blocks[1];
        let has_wandered = is_jump && (previous - line(1.5)).powi(2) > 16.0 * self.jump.belief.variance;
        let level = |age| if has_wandered || self.age <= READY { previous } else { line(age) };
        let mut residuals = self.residuals(Feature::Level, level, reach);
        // A jump is seen before its first reading has been borne out, so the scales hold less than all of it.
        if let Some(newest) = residuals.first_mut().filter(|_| is_jump) {
            newest.mean = self.unsteadied - level(0.5);
        }
        let (step, ramp) = (fit(&residuals, now, |_| 1.0), fit(&residuals, now, |since| since));

        let (deviation, long_run) = self.scatter(k);
        let is_ramp = ramp.age >= LEAST_SHAPE && ramp.explained > step.explained + RAMP_COST * long_run;
        let (moved, kind) = if is_ramp { (ramp, ChangeKind::Slope) } else { (step, ChangeKind::Level) };
        let (before, after) = (self.frame.reading(level(0.0)), self.frame.reading(level(0.0) + moved.size));
        let shifted = Account {
            change: Change { since: moved.start, kind, before, after },
            levels: [before, after],
            deviations: [self.frame.outer(deviation); 2],
            age: moved.age,
            redundancy: (long_run / (deviation * deviation)).max(1.0),
            unaffected: None,
        };

        let (spread, ratio, spread_evidence) = self.spread_change(k, reach, step.size, now);
        let level_evidence = moved.explained / long_run.max(self.scatter(0).0.min(deviation).powi(2) * ratio * ratio);
        let saw_spread = matches!(self.surprise.witness(), Witness::Spread(_));
        let still = self.stretches(Feature::Spread).take_while(|stretch| stretch.mean == 0.0).last();
        if let Some(still) = still.filter(|still| saw_spread && still.age >= spread.age / 2.0 && spread.size < 0.0) {
            let after = self.frame.reading(self.levels[0].blocks[0]);
            let change = Change { since: still.start, kind: ChangeKind::Stuck, before, after };
            Account {
                change,
                levels: [before, after],
                deviations: [shifted.deviations[0], 0.0],
                age: still.age,
                ..shifted
            }
        } else if level_evidence < LEVEL_MOVED
            && (saw_spread || (spread.age >= LEAST_SHAPE && spread_evidence > level_evidence))
        {
            let deviations = [shifted.deviations[0], self.frame.outer(deviation * ratio)];
            let change =
                Change { since: spread.start, kind: ChangeKind::Spread, before: deviations[0], after: deviations[1] };
            Account { change, levels: [before; 2], deviations, age: spread.age, ..shifted }
        } else {
            shifted
        }
    }

    /// A machine that switches is compared with its states, and not with a baseline that lies between them.
    fn account_of_states(&self) -> Account {
        let (states, after) = (&self.envelope.states, self.unsteadied);
        let (nearer, stray) = states.nearer(after);
        let ((before, deviation), since, age, other) = match self.surprise.witness() {
            Witness::Overstay => (states.mixture(), states.switched_at, states.spell(), None),
            _ => ((nearer, stray), self.starts[0][slot(self.age - 1)], 2.0, Some(states.farther(after))),
        };
        let [before, after] = [before, after].map(|level| self.frame.reading(level));
        Account {
            change: Change { since, kind: ChangeKind::Level, before, after },
            levels: [before, after],
            deviations: [deviation, stray].map(|deviation| self.frame.outer(deviation)),
            age,
            redundancy: 1.0,
            unaffected: other.map(|other| [other.low, other.high].map(|level| self.frame.reading(level))),
        }
    }

    /// The readings may be anywhere in their range, so it is the range that is compared.
    fn account_of_creep(&self) -> Account {
        let (settled, known) = (self.envelope.settled, self.envelope.known);
        let shift = if self.surprise.share() > 0.0 { known.high - settled.high } else { known.low - settled.low };
        let [before, after] = [0.0, shift].map(|shift| self.frame.reading(settled.middle() + shift));
        Account {
            change: Change { since: self.envelope.crossed_at, kind: ChangeKind::Slope, before, after },
            levels: [before, after],
            deviations: [self.frame.outer(settled.width() / 3.0); 2],
            age: CREEP_REDUNDANCY * CREEP_REDUNDANCY,
            redundancy: CREEP_REDUNDANCY,
            unaffected: None,
        }
    }

    /// The level that is expected now, and the standard deviation of readings about it.
    pub fn normal(&self) -> (f64, f64) {
        let k = self.ready_scale(2);
        let level = if self.age <= READY { self.levels[0].blocks[0] } else { self.baseline(k)(0.0) };
        (self.frame.reading(level), self.frame.outer(self.scatter(k).0))
    }

    /// The coarsest scale up to `k` that has a baseline, or else the finest.
    fn ready_scale(&self, k: usize) -> usize {
        (0..=k).rfind(|&k| self.age >> k > READY).unwrap_or(0)
    }

    /// The standard deviation of readings about a scale's baseline, and their long-run variance at that scale.
    fn scatter(&self, k: usize) -> (f32, f32) {
        let least = (0.4 * self.noise.quantum).powi(2).max(1e-20);
        let (white, long_run) = (self.jump.belief.variance.max(least), self.levels[k].gauge.belief.variance + least);
        ((white + (long_run - white).max(0.0) / (LONG << k) as f32).sqrt(), long_run)
    }

    /// The best change of spread, the factor by which it multiplies the noise, and its size in variances.
    fn spread_change(&self, k: usize, reach: f32, step: f32, now: Time) -> (Fit, f32, f32) {
        let k = k.clamp(FINEST_SPREAD, FINEST_SPREAD + SPREAD_SCALES - 1);
        let scale = &self.spreads[k - FINEST_SPREAD];
        let least = 0.5 * self.noise.quantum.sqrt().max(1e-9);
        let root = if self.age >> k > READY { scale.baseline.mean } else { self.noise.usual_root };
        let spread = fit(&self.residuals(Feature::Spread, |_| root, reach), now, |_| 1.0);
        // A step in the level is itself one long stride.
        let excess = (spread.size - step.abs().sqrt() / spread.age).max(spread.size.min(0.0));
        let variance = scale.gauge.belief.variance.max(root.max(least).powi(2) / 4.0);
        (spread, ((root + excess).max(0.0) / root.max(least)).min(1e6).powi(2), excess * excess * spread.age / variance)
    }

    /// A scale's baseline as a function of age in readings.
    fn baseline(&self, k: usize) -> impl Fn(f32) -> f32 {
        let (line, length) = (self.levels[k].line(self.age >> k), (1 << k) as f32);
        let newest = (self.age % (1 << k)) as f32 + length / 2.0;
        move |age| line.at((age - newest) / length)
    }

    fn residuals(&self, feature: Feature, baseline: impl Fn(f32) -> f32, reach: f32) -> Vec<Stretch> {
        let residual =
            |stretch: Stretch| Stretch { mean: stretch.mean - baseline(stretch.age - stretch.length / 2.0), ..stretch };
        self.stretches(feature).take_while(|stretch| stretch.age <= reach).map(residual).collect()
    }

    /// The regime's recent past, newest first, each part from the finest scale that still holds it.
    fn stretches(&self, feature: Feature) -> impl Iterator<Item = Stretch> {
        let (scales, finest) =
            if feature == Feature::Level { (&self.levels[..], 0) } else { (&self.spreads[..], FINEST_SPREAD) };
        let mut covered = self.age;
        let blocks = scales
            .iter()
            .zip(finest..)
            .flat_map(|(scale, k)| scale.blocks.iter().zip(0..).map(move |block| (k, block)));
        blocks.filter_map(move |(k, (&mean, back)): (usize, (&f32, u64))| {
            let count = (self.age >> k).checked_sub(back)?;
            let first = count.checked_sub(1)? << k;
            let length = covered.checked_sub(first).filter(|&length| length > 0)?;
            covered = first;
            let start = self.starts[k][slot(count)];
            Some(Stretch { age: (self.age - first) as f32, length: length as f32, mean, start })
        })
    }
}

/// The least-squares start and size of a departure whose `shape` is a function of the readings since it began.
fn fit(residuals: &[Stretch], now: Time, shape: impl Fn(f32) -> f32) -> Fit {
    let fits = residuals.iter().enumerate().map(|(i, first)| {
        let (mut product, mut norm) = (0.0, 0.0);
        for stretch in &residuals[..=i] {
            let x = shape(first.age - stretch.age + stretch.length / 2.0);
            product += stretch.length * x * stretch.mean;
            norm += stretch.length * x * x;
        }
        let size = product / norm;
        Fit { explained: product * size, age: first.age, start: first.start, size: size * shape(first.age - 0.5) }
    });
    let best = fits.reduce(|best, fit| if fit.explained > best.explained { fit } else { best });
    best.unwrap_or(Fit { explained: 0.0, age: 1.0, start: now, size: 0.0 })
}
