//! The normal that a sensor has left, and the test for whether it is back.

use serde::{Deserialize, Serialize};

use super::Learned;
use super::change::{ChangeKind, Finding};
use super::channel::Against;
use super::lanes::{LANES, WINDOWS};
use super::stream::Stream;
use crate::observation::Time;

/// The evidence, in nats, that readings are back from a brief change. No reading gives more than one, so a return takes
/// this many.
const BACK: f64 = 9.0;
/// Readings that the mean and variance of the changed regime remember.
const MEMORY: f64 = 256.0;
/// The standard deviation of a Gaussian whose mean absolute value is 1.
pub const DEVIATION_PER_SIZE: f32 = 1.25;

/// Where a sensor stands with a normal that it has left.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Away,
    /// The last readings look like the old normal, but it is too early to say.
    Returning,
    Back {
        since: Time,
    },
}

/// Readings as they have been since the change, in standard deviations from the old level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Regime {
    mean: f64,
    variance: f64,
    count: f64,
}

impl Regime {
    fn add(&mut self, x: f64) {
        self.count = (self.count + 1.0).min(MEMORY);
        let (off, rate) = (x - self.mean, 1.0 / self.count);
        self.mean += off * rate;
        self.variance = (1.0 - rate) * (self.variance + rate * off * off);
    }
}

/// What a sensor read before a change, with a cumulative sum of the evidence that it reads so again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Normal {
    /// Net of the season if `is_seasonal`, which then expected `seasonal` on top.
    level: f64,
    is_seasonal: bool,
    seasonal: f64,
    /// The standard deviation.
    spread: f64,
    /// How many times that the stream usually strays within each lane's window.
    wander: [f32; LANES],
    /// How many readings say as much as one independent one would.
    redundancy: f64,
    /// The readings that `level` rests on.
    support: u32,
    kind: ChangeKind,

    readings: u32,
    regime: Regime,
    /// The readings that may be the return, their evidence, and the time of the first.
    candidate: Regime,
    evidence: f64,
    since: Time,
    /// The mean likelihood ratio of the readings that were no return. It is at most 1 if the regime is Gaussian.
    mean_ratio: f64,
}

impl Normal {
    /// If it `is_seasonal`, its `level` is net of the sensor's season.
    pub fn new(level: f64, spread: f64, is_seasonal: bool) -> Self {
        let spread = spread.max(level.abs() * f64::EPSILON).max(f64::MIN_POSITIVE);
        Self { level, spread, is_seasonal, wander: [1.0; LANES], redundancy: 1.0, support: 16, ..Self::default() }
    }

    pub(super) fn before(finding: &Finding, stream: &Stream) -> Self {
        let channel = if finding.is_seasonal { stream.residual() } else { &stream.level };
        let sizes = channel.size(Against::Baseline, stream.floor()).to_array();
        let spread = stream.frame.outer_length(sizes[1] * DEVIATION_PER_SIZE);
        let wander = std::array::from_fn(|lane| sizes[1..=lane.max(1)].iter().fold(0.0, |a, &b| b.max(a)) / sizes[1]);
        let mut this = Self {
            seasonal: finding.seasonal,
            wander,
            redundancy: f64::from((sizes[3] / sizes[1]).powi(2) * 2.0 * WINDOWS[3]).clamp(1.0, BACK),
            support: finding.support,
            kind: finding.change.kind,
            readings: finding.readings,
            ..Self::new(finding.level, spread, finding.is_seasonal)
        };
        let variance = this
            .in_deviations(finding.deviation)
            .powi(2)
            .max(f64::from(this.kind != ChangeKind::Stuck && finding.readings < 8));
        // The readings that raised the alarm were picked for being extreme, so they count half.
        let count = (f64::from(finding.readings) / 2.0).clamp(2.0, MEMORY);
        this.regime = Regime { mean: this.in_deviations(finding.shift), variance, count };
        this
    }

    /// The lowest and highest of nearly all readings, just before the change.
    pub fn band(&self) -> [f64; 2] {
        [-3.0, 3.0].map(|deviations| (self.level + self.seasonal + deviations * self.spread).clamp(f64::MIN, f64::MAX))
    }

    /// Takes the sensor's newest reading into account. Call it after each one.
    pub fn follow(&mut self, sensor: &Learned) -> Standing {
        let stream = &sensor.stream;
        if sensor.progress().is_some() {
            return Standing::Away;
        }
        self.readings = self.readings.saturating_add(1);
        let x = self.in_deviations(self.distance(stream));
        if self.regime.count == 0.0 {
            self.regime = Regime { mean: x, variance: 1.0, count: 2.0 };
        }
        let old = self.tolerance().powi(2);
        let evidence =
            if self.kind == ChangeKind::Stuck && stream.repeats.run >= 3 { -BACK } else { self.weigh(x, old) };
        self.regime.add(x);
        if self.evidence == 0.0 {
            (self.since, self.candidate) = (stream.now.time, Regime::default());
        }
        self.candidate.add(x);
        // Ratios that average over 1 would add up to a return by chance, as they do on counts and skewed noise.
        self.evidence = (self.evidence + evidence - libm::log(self.mean_ratio.max(1.0))).max(0.0);
        if self.evidence == 0.0 {
            let ratios = libm::exp(evidence) + (self.candidate.count - 1.0) * libm::exp(1.0) / 2.0;
            let weight = (self.candidate.count / self.regime.count).min(1.0);
            self.mean_ratio += (ratios / self.candidate.count - self.mean_ratio) * weight / 2.0;
        }

        // A long change has had more chances to look like a return.
        let enough = BACK + libm::log((f64::from(self.readings) / BACK).clamp(1.0, MEMORY));
        if self.evidence >= enough && self.candidate.mean.powi(2) > 4.0 * old {
            // It has come nearer, and stopped short.
            (self.regime, self.evidence) = (self.candidate, 0.0);
        }
        if self.evidence >= enough || self.has_faded(old) {
            Standing::Back { since: self.since }
        } else if self.evidence >= 0.5 {
            Standing::Returning
        } else {
            Standing::Away
        }
    }

    /// The log-likelihood ratio of the old normal, whose variance is `old`, against the regime since.
    fn weigh(&self, x: f64, old: f64) -> f64 {
        let (new, away) = (self.regime.variance * (1.0 + 1.0 / self.regime.count) + old / 100.0, x * x / old);
        let ratio = (libm::log(new / old) + (x - self.regime.mean).powi(2) / new - away) / 2.0;
        // Four deviations from the old normal is no sign of it, however far that is from the new regime.
        (ratio / self.redundancy).min(1.0).min((16.0 - away) / 2.0).max(-BACK)
    }

    /// Whether the readings since the change, taken together, have become just like those before it.
    fn has_faded(&self, old: f64) -> bool {
        let Regime { mean, variance, count } = self.regime;
        // The old level is itself only an estimate, and a poor one if it rests on few readings.
        let slack = 0.03 + 8.0 / f64::from(self.support.max(8)) * count / MEMORY;
        let is_as_noisy = match self.kind {
            ChangeKind::Level | ChangeKind::Slope => variance < 4.0 * old,
            ChangeKind::Spread => (0.5..1.5 * old).contains(&variance),
            ChangeKind::Stuck => false,
        };
        is_as_noisy && count >= 4.0 * BACK && mean * mean < slack * old
    }

    /// How far from this normal, in standard deviations, readings are taken to vary once they are back.
    fn tolerance(&self) -> f64 {
        // A gauge that moves by a million times its noise seldom comes back to the same last digit.
        let inexact = (self.regime.mean.abs() / 100.0).min(self.in_deviations(self.level.abs()) / 400.0);
        f64::from(self.wander(self.readings)).max(inexact)
    }

    /// How many standard deviations the stream usually strays in so many readings.
    fn wander(&self, readings: u32) -> f32 {
        self.wander[WINDOWS.iter().rposition(|&window| window <= readings as f32 / 2.0).unwrap_or(0)].max(1.0)
    }

    /// Of the stream's newest value from this normal, in the sensor's units.
    pub(super) fn distance(&self, stream: &Stream) -> f64 {
        let seasonal = stream.seasonal.filter(|_| self.is_seasonal).unwrap_or(0.0);
        (stream.now.value - self.level).clamp(f64::MIN, f64::MAX) - stream.frame.outer_length(seasonal)
    }

    /// Starts the stream's averages again at this level, or where it is if that is plainly elsewhere.
    pub(super) fn restore(&self, stream: &mut Stream) {
        let distance = self.distance(stream);
        if self.candidate.mean.powi(2) * self.candidate.count < 9.0 && self.in_deviations(distance).abs() < 4.0 {
            stream.restart(-stream.frame.inner_length(distance) as f32, self.support.max(1));
        } else {
            stream.restart_here();
        }
    }

    pub(super) fn is_seasonal(&self) -> bool {
        self.is_seasonal
    }

    pub(super) fn spread(&self) -> f64 {
        self.spread
    }

    fn in_deviations(&self, length: f64) -> f64 {
        (length / self.spread).clamp(-1e15, 1e15)
    }
}
