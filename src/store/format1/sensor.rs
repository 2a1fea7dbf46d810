//! A learned sensor, and what a new model needs of it. Fields that begin with `_` are there only to be read past.

use std::time::Duration;

use serde::Deserialize;

use crate::observation::Time;
use crate::sensor::learned::{Cycle, Normal, Seed};

/// Readings before it judged any.
const LEARNING: u64 = 28;
/// Blocks that a scale held apart from its baseline, and blocks before it had a baseline.
const WINDOW: u64 = 6;
const READY: u64 = 9;
/// Blocks that a baseline remembered, and those after which its weights no longer changed.
const MEMORY: u64 = 32;
const SETTLED: u64 = 511;
/// The t² that a slope had to pass to be followed.
const SLOPE_DOUBT: f32 = 12.0;

#[derive(Deserialize)]
#[serde(from = "Learner")]
pub struct Lessons {
    pub seed: Option<Seed>,
    /// From before the first change that an alarm took.
    pub normal: Option<Normal>,
    /// Its alarm is for passing a limit.
    pub is_beyond_limit: bool,
    /// It is beyond a limit, and somebody has closed the alarm for that.
    pub is_limit_waived: bool,
}

impl From<Learner> for Lessons {
    fn from(Learner { front, away, scan, .. }: Learner) -> Self {
        let (mean, cycle) = front.as_ref().and_then(|front| front.season.as_ref()?.cycle()).unzip();
        let own_units = |(level, spread): (f64, f64)| (level + mean.unwrap_or(0.0), spread);
        let [latest, first] =
            away.as_ref().map_or([None; 2], |away| away.normals.map(|old| old.map(|old| (old.0, old.1))));
        // A change that no alarm has taken yet must be found again.
        let pending = latest.filter(|_| away.as_ref().is_some_and(|away| away.probation.is_some()));
        let present = pending.or_else(|| scan.normal()).map(own_units);
        let before = first.or(latest).filter(|_| away.is_some_and(|away| away.is_announced)).map(own_units);
        Self {
            seed: present.map(|(level, spread)| Seed { level, spread, cycle }),
            normal: before.or(present).map(|(level, spread)| Normal::new(level, spread, mean.is_some())),
            is_beyond_limit: front.as_ref().is_some_and(|front| front.alarmed_by_limit),
            is_limit_waived: front.is_some_and(|front| front.guard.is_some_and(|guard| guard.waived)),
        }
    }
}

#[derive(Deserialize)]
struct Learner {
    _phase: u32,
    _alone: Option<(f64, f64, u32, Time)>,
    front: Option<Front>,
    away: Option<Away>,
    _returned: Option<Time>,
    _watch: (u32, f64),
    _odds_and_habit: ([f32; 3], u32),
    _despiker: ([f64; 4], Time, [f64; 5], u32, [u8; 2]),
    scan: Scan,
}

#[derive(Deserialize)]
struct Front {
    _counter: Option<Option<(Time, f64)>>,
    guard: Option<Guard>,
    season: Option<Season>,
    alarmed_by_limit: bool,
}

#[derive(Deserialize)]
struct Guard {
    _limits: [Option<f64>; 2],
    _breach: Option<(Time, f64, f64)>,
    waived: bool,
    _inside: (u8, Time),
}

#[derive(Deserialize)]
struct Season {
    nanoseconds: i64,
    _zone: Option<String>,
    _first: Vec<(i64, f64)>,
    /// Each begins with its means in the latest cycles.
    bins: Vec<(Vec<f64>, f64, u32)>,
    _rest: (i64, f64, Option<f64>, u32),
}

impl Season {
    /// What was taken from the readings: its mean, and its shape about that.
    fn cycle(&self) -> Option<(f64, Cycle)> {
        let usual: Vec<_> = self.bins.iter().map(|(past, ..)| median(past.clone())).collect();
        let count = usual.iter().flatten().count();
        let mean = usual.iter().flatten().map(|value| value / count as f64).sum::<f64>();
        let values = usual.iter().map(|value| value.map_or(f32::NAN, |value| (value - mean) as f32)).collect();
        (count > 0).then(|| (mean, Cycle { period: Duration::from_nanos(self.nanoseconds as u64), values }))
    }
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

type Change = (Time, u32, f64, f64);
/// It begins with a level and a standard deviation.
type Recovery = (f64, f64, f32, Option<[f64; 2]>, [f32; 9], Time);
type Envelope = ([f32; 4], u32, [u16; 2], u32, (u32, bool, [f32; 16], Time), [f32; 2], Time, [f32; 7]);

#[derive(Deserialize)]
struct Away {
    /// From before the latest change, and from before the first if that was another.
    normals: [Option<Recovery>; 2],
    _home: Option<(Envelope, f64)>,
    _excursion: [f32; 22],
    is_announced: bool,
    _displaced: Option<Change>,
    probation: Option<(Change, u32)>,
}

/// Its `f32`s are readings less `origin`, times `per_unit`.
#[derive(Deserialize)]
struct Scan {
    origin: f64,
    per_unit: f64,
    seen: u64,
    /// Readings since the last change.
    age: u64,
    _absorbing_and_surprise: [u32; 2],
    quantum: f32,
    _noise_and_steps: [f32; 11],
    jump: Gauge,
    _envelope: Envelope,
    _leaders: [u32; 5],
    /// Scale `k` has blocks of `2^k` readings.
    levels: [Scale; 6],
    _spreads: [Scale; 4],
    _starts: [[Time; 6]; 6],
}

#[derive(Deserialize)]
struct Scale {
    /// Newest first.
    blocks: [f32; WINDOW as usize],
    /// Of the older blocks, with fading weights. The covariance is with time.
    mean: f32,
    variance: f32,
    covariance: f32,
    _surprise: f32,
    gauge: Gauge,
}

#[derive(Deserialize)]
struct Gauge {
    _bars: ([f32; 15], [u16; 2], f32),
    variance: f32,
    _samples: f32,
}

impl Scan {
    /// The level and the standard deviation that it expected next.
    fn normal(&self) -> Option<(f64, f64)> {
        let k = (0..=2).rfind(|k| self.age >> k > READY).unwrap_or(0);
        let (scale, length) = (&self.levels[k], (1 << k) as f32);
        let ahead = WINDOW as f32 + (self.age % (1 << k)) as f32 / length + 0.5;
        let level = if self.age > READY { scale.line((self.age >> k) - WINDOW, ahead) } else { scale.blocks[0] };
        let least = (0.4 * self.quantum).powi(2).max(1e-20);
        let (white, long_run) = (self.jump.variance.max(least), scale.gauge.variance + least);
        let spread = (white + (long_run - white).max(0.0) / (WINDOW as f32 * length)).sqrt();
        let own_units = |x: f32| if self.per_unit > 0.0 { f64::from(x) / self.per_unit } else { 0.0 };
        (self.seen > LEARNING).then(|| (self.origin + own_units(level), own_units(spread)))
    }
}

impl Scale {
    /// The least-squares line through `count` blocks, `ahead` blocks on. It slopes only as far as that is significant.
    fn line(&self, count: u64, ahead: f32) -> f32 {
        // The mean and the variance of the blocks' ages, and the sum of their squared weights.
        let (mut lag, mut span, mut noise) = (0.0, 0.0, 1.0);
        for blocks in 2..=count.min(SETTLED) {
            let gain = 1.0 / blocks.min(MEMORY) as f32;
            let keep = 1.0 - gain;
            span = keep * (span + gain * (lag + 1.0) * (lag + 1.0));
            (lag, noise) = (keep * (lag + 1.0), keep * keep * noise + gain * gain);
        }
        let slope = self.covariance / span;
        let by_chance = SLOPE_DOUBT * noise / span * (self.variance - slope * self.covariance).max(0.0);
        self.mean + if slope * slope > by_chance { (slope - by_chance / slope) * (lag + ahead) } else { 0.0 }
    }
}
