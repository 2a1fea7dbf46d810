//! The normal that a sensor has left, and the test for whether it is back.

use serde::{Deserialize, Serialize};

use super::Learned;
use super::change::{ChangeKind, Finding};
use super::channel::Against;
use super::episode::SETTLING;
use super::lanes::{LANES, WINDOWS};
use super::stream::Stream;
use crate::observation::Time;

/// The evidence, in nats, that readings are back from a brief change. A reading gives at most one, or three after a very
/// large change.
const BACK: f64 = 9.0;
/// Standard deviations beyond which a single reading tells a change from the noise.
const GROSS: f64 = 6.0;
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
    /// Its timetable has brought back the state in which it had changed, so the same change may show again.
    Restarted,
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
    /// The level of most days before the change, likewise, and the time from which to hold `level` against it.
    usual: Option<(f64, Time)>,
    /// The standard deviation.
    spread: f64,
    /// From here on, lengths are in those. How far the stream usually strays within each lane's window.
    wander: [f32; LANES],
    /// How many readings say as much as one independent one would.
    redundancy: f64,
    /// The readings that `level` rests on.
    support: u32,
    kind: ChangeKind,
    /// How far from its level the stream went in ordinary times, by wandering or in bursts.
    habit: f64,

    /// The furthest that it has been from the level since, with its sign, and the furthest on the other side.
    peak: f64,
    opposite_peak: f64,
    /// What the season expected at the last reading that could show the change, and whether that is past.
    last_seasonal: Option<f64>,
    is_paused: bool,
    /// The value that it now keeps reading, if it used to vary.
    frozen_at: Option<f64>,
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
            usual: stream.seasons.as_ref().filter(|it| finding.is_seasonal && it.cycles >= 3).map(|seasons| {
                let a_cycle_on = Time(stream.now.time.0.saturating_add(seasons.period()));
                (stream.frame.origin + stream.frame.outer_length(seasons.level()), a_cycle_on)
            }),
            wander,
            redundancy: f64::from((sizes[3] / sizes[1]).powi(2) * 2.0 * WINDOWS[3]).clamp(1.0, BACK),
            support: finding.support,
            kind: finding.change.kind,
            readings: finding.readings,
            ..Self::new(finding.level, spread, finding.is_seasonal)
        };
        let stray = channel.size(Against::LongRun, stream.floor()).as_array()[2] * DEVIATION_PER_SIZE;
        let burst = channel.ordinary_burst().as_array()[2];
        this.habit = f64::from((2.0 * stray).max(burst) / (sizes[1] * DEVIATION_PER_SIZE));
        this.peak = this.in_deviations(finding.shift);
        if let Some(level) = finding.level_regained(stream) {
            (this.level, this.peak, this.kind) = (level, this.in_deviations(finding.level - level), ChangeKind::Level);
        }
        let variance = this
            .in_deviations(finding.deviation)
            .powi(2)
            .max(f64::from(this.kind != ChangeKind::Stuck && finding.readings < 8));
        // The readings that raised the alarm were picked for being extreme, so they count half.
        let count = (f64::from(finding.readings) / 2.0).clamp(2.0, MEMORY);
        this.regime = Regime { mean: this.peak, variance, count };
        this
    }

    /// The lowest and highest of nearly all readings, just before the change.
    pub fn band(&self) -> [f64; 2] {
        self.band_at(self.seasonal)
    }

    /// The same, at the time of day of the last reading that it has followed.
    pub fn band_now(&self) -> [f64; 2] {
        self.band_at(self.last_seasonal.unwrap_or(self.seasonal))
    }

    fn band_at(&self, seasonal: f64) -> [f64; 2] {
        [-3.0, 3.0].map(|deviations| (self.level + seasonal + deviations * self.spread).clamp(f64::MIN, f64::MAX))
    }

    /// What the change has turned out to be, with its `before` and `after`, if that is no step or drift.
    pub fn outcome(&self) -> Option<(ChangeKind, [f64; 2])> {
        let frozen = self.frozen_at.map(|value| (ChangeKind::Stuck, [self.level + self.seasonal, value]));
        frozen.or_else(|| Some((ChangeKind::Spread, self.noises()?)))
    }

    /// The standard deviations before the change and since, if it is more noise about the same level.
    fn noises(&self) -> Option<[f64; 2]> {
        let Regime { mean, variance, count } = self.regime;
        let is_noise = variance > 3.0 * self.tolerance().powi(2) && 4.0 * mean * mean < variance;
        // A burst and its end would also vary much, but not on both sides.
        let is_even = 2.0 * self.opposite_peak.abs() > self.peak.abs() && self.peak.powi(2) < 16.0 * variance;
        (is_noise && is_even && count >= BACK).then(|| [self.spread, self.spread * variance.sqrt()])
    }

    /// Takes the sensor's newest reading into account. Call it after each one.
    pub fn follow(&mut self, sensor: &Learned) -> Standing {
        let stream = &sensor.stream;
        if sensor.progress().is_some() {
            return Standing::Away;
        }
        if let Some(standing) = self.follow_timetable(stream) {
            return standing;
        }
        self.reconsider_level(stream);
        self.readings = self.readings.saturating_add(1);
        let x = self.in_deviations(self.distance(stream));
        if self.regime.count == 0.0 {
            self.regime = Regime { mean: x, variance: 1.0, count: 2.0 };
        }
        let old = self.tolerance().powi(2);
        if x.abs() - 4.0 > self.peak.abs() {
            self.opposite_peak = if x * self.peak < 0.0 { self.peak } else { self.opposite_peak };
            self.peak = x;
        } else if x * self.peak < 0.0 && x.abs() > self.opposite_peak.abs() {
            self.opposite_peak = x;
        }
        let is_frozen = x != 0.0 && stream.repeats.is_frozen(stream.now.inner as f32, 2.0);
        self.frozen_at = is_frozen.then_some(stream.now.value);
        let is_undone = self.is_undone(x) && self.noises().is_none();
        let evidence = match self.kind {
            ChangeKind::Stuck if self.is_still_stuck(stream) => -BACK,
            _ if is_frozen => -BACK,
            _ if is_undone => libm::log(self.peak.abs() / 3.0).clamp(1.0, BACK / 3.0),
            _ if self.is_gross() => self.weigh(x, old).max(-BACK / 3.0),
            _ => self.weigh(x, old),
        };
        self.regime.add(x);
        if self.evidence == 0.0 {
            (self.since, self.candidate) = (stream.now.time, Regime::default());
        }
        self.candidate.add(x);
        // Ratios that average over 1 would add up to a return by chance, as they do on counts and skewed noise.
        let chance = libm::log(self.mean_ratio.max(1.0));
        self.evidence = (self.evidence + evidence - chance).max(0.0);
        if self.evidence == 0.0 {
            let ratios = libm::exp(evidence) + (self.candidate.count - 1.0) * libm::exp(1.0) / 2.0;
            let weight = (self.candidate.count / self.regime.count).min(1.0);
            self.mean_ratio += (ratios / self.candidate.count - self.mean_ratio) * weight / 2.0;
        }

        // A long change has had more chances to look like a return.
        let enough = BACK + libm::log((f64::from(self.readings) / BACK).clamp(1.0, MEMORY));
        if self.evidence >= enough && self.candidate.mean.powi(2) > 4.0 * old && !self.is_undone(self.candidate.mean) {
            // It has come nearer, and stopped short.
            (self.regime, self.evidence) = (self.candidate, 0.0);
        }
        if self.evidence >= enough || (self.has_faded(old) && !is_frozen) {
            Standing::Back { since: self.since }
        } else if self.evidence >= 0.5 {
            Standing::Returning
        } else {
            Standing::Away
        }
    }

    /// What came just before the change may itself have been unusual, as a first weekend is. If the stream has since
    /// gone back to where it was on most days, that is its normal.
    fn reconsider_level(&mut self, stream: &Stream) {
        let Some((usual, _)) = self.usual.filter(|&(_, from)| stream.now.time >= from) else { return };
        let distance = self.distance(stream) + stream.frame.outer_length(stream.residual().fast().as_array()[5]);
        if 4.0 * (distance + self.level - usual).abs() < distance.abs() && self.in_deviations(distance).abs() > GROSS {
            self.peak = self.in_deviations(self.level - usual);
            (self.level, self.usual, self.regime.mean) = (usual, None, self.peak);
        }
    }

    /// A machine that stops for the night reads as it should, and has not been repaired for that.
    fn follow_timetable(&mut self, stream: &Stream) -> Option<Standing> {
        let now = stream.frame.outer_length(stream.seasonal.filter(|_| self.is_seasonal)?);
        let switch = self.in_deviations(now - self.last_seasonal.unwrap_or(now)).abs();
        let is_shifted = self.kind != ChangeKind::Spread && self.regime.mean.powi(2) > self.regime.variance;
        let (may_pause, was_paused) = (is_shifted && self.readings >= SETTLING && self.evidence < 2.0, self.is_paused);
        self.is_paused = may_pause && switch > 2.0 * self.regime.mean.abs().max(BACK);
        if self.is_paused {
            return Some(Standing::Away);
        }
        self.last_seasonal = Some(now);
        was_paused.then_some(Standing::Restarted)
    }

    /// A coarse stream, such as a pump's on and off, repeats itself in good health too, so only the same run counts.
    fn is_still_stuck(&self, stream: &Stream) -> bool {
        let is_coarse = stream.frame.outer_length(stream.quantum) >= self.spread;
        stream.repeats.run >= if is_coarse { self.readings.saturating_sub(self.readings / 4).max(3) } else { 3 }
    }

    /// Whether the change, or the stream's own wandering, is so far beyond the noise that one reading can tell.
    fn is_gross(&self) -> bool {
        self.peak.abs().max(self.habit) > GROSS
    }

    /// Whether a reading has come most of the way back, to somewhere that the stream goes in ordinary times.
    fn is_undone(&self, x: f64) -> bool {
        self.is_gross()
            && x * self.peak.signum() < self.peak.abs() / 3.0
            && x.abs() < self.habit.max(2.0 * self.tolerance())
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
        let inexact = (self.peak.abs() / 40.0).min(self.in_deviations(self.level.abs()) / 40.0);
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
        stream.forget_jumps();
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
