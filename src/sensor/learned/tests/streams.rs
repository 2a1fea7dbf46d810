//! Seeded streams of the kinds that break detectors, and one sensor under the default prior and threshold to run them
//! through. The tests hold it to limits on them, and `benches/accuracy.rs` measures it.

use std::f64::consts::TAU;
use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Poisson, StandardNormal, StudentT};

use super::{Change, Learned, Normal, Settings, Standing, Time};

pub const HAZARD: f64 = 1e-4;
pub const THRESHOLD_ODDS: f64 = 99.0;
pub const SECOND: i64 = 1_000_000_000;
/// The reading at which streams change.
pub const AT: i64 = 4000;
/// The reading by which a stream's habits must have been learned.
pub const HABITS_KNOWN: i64 = 3000;

pub const NORMAL: [(&str, Stream); 17] = [
    ("white noise", |s| s.noise()),
    ("correlated noise", |s| s.correlated(0.9)),
    ("a random walk", |s| s.correlated(1.0)),
    ("heavy tails", |s| s.heavy()),
    ("skewed noise", |s| s.noise().exp()),
    ("a constant", |_| 1.0),
    ("a flickering last digit", |s| 2.0 + s.chance(0.02)),
    ("a quantised reading that wanders", |s| (s.correlated(0.99) / 4.0).round()),
    ("rare counts", |s| s.count(0.05)),
    ("lone spikes", |s| s.noise() + 50.0 * f64::from(s.index % 997 == 500)),
    ("smaller spikes", |s| s.noise() + 6.5 * f64::from(s.index % 997 == 500)),
    ("sentinels", |s| s.with_sentinels(0.004)),
    ("a steady ramp", |s| s.noise() + 0.05 * s.index as f64),
    ("a clock", |s| 1.7e9 + 0.1 * s.index as f64),
    ("a daily cycle", |s| s.noise() + 10.0 * s.cycle(288.0)),
    ("a short cycle", |s| s.noise() + 30.0 * s.cycle(24.0)),
    ("counts with a daily cycle", |s| s.count(12.0 + 11.0 * s.cycle(288.0))),
];

/// With the alarms in 20,000 readings that the tests allow once the habit is known.
pub const HABITS: [(&str, usize, Stream); 6] = [
    ("a machine that switches", 1, |s| s.noise() + 20.0 * s.duty(30..90)),
    ("one that is noisier when on", 1, |s| s.duty(100..300) * (8.0 + s.noise()) + 0.3 * s.noise()),
    ("a pump's on and off", 1, |s| s.duty(5..60)),
    ("a sawtooth", 1, |s| (s.index % 200) as f64 + s.noise()),
    ("a tank", 1, |s| s.tank(4.0)),
    ("bursts of random size", 6, |s| s.noise() + 50.0 * s.bursts()),
];

/// With the median delay that the tests allow.
pub const CHANGES: [(&str, i64, Stream); 21] = [
    ("a rise of 0.5", 200, |s| s.noise() + 0.5 * s.step()),
    ("a rise of 1", 45, |s| s.noise() + s.step()),
    ("a fall of 3", 6, |s| s.noise() - 3.0 * s.step()),
    ("8 in correlated noise", 10, |s| s.correlated(0.8) + 8.0 * s.step()),
    ("15 in a random walk", 6, |s| s.correlated(1.0) + 15.0 * s.step()),
    ("4 in heavy tails", 25, |s| s.heavy() + 4.0 * s.step()),
    ("4 among sentinels", 8, |s| s.with_sentinels(0.002) + 4.0 * s.step()),
    ("5 on a ramp", 12, |s| s.noise() + 0.05 * s.index as f64 - 5.0 * s.step()),
    ("12 on a cycle", 6, |s| s.noise() + 10.0 * s.cycle(288.0) + 12.0 * s.step()),
    ("three times the noise", 25, |s| s.noise() * (1.0 + 2.0 * s.step())),
    ("a quarter of the noise", 80, |s| s.noise() * (1.0 - 0.75 * s.step())),
    ("stuck", 25, |s| s.noise() * (1.0 - s.step())),
    ("a drift of 0.05", 60, |s| s.noise() + 0.05 * s.ramp()),
    ("a drift of 0.005", 250, |s| s.noise() + 0.005 * s.ramp()),
    ("a ramp that stops", 60, |s| s.noise() + 0.1 * (s.index as f64 - s.ramp())),
    ("three times the counts", 15, |s| s.count(2.0 + 4.0 * s.step())),
    ("a last digit", 20, |s| (0.4 * s.noise() + s.step()).round()),
    ("another constant", 8, |s| 5.0 + 2.0 * s.step()),
    ("beyond a fast cycle", 6, |s| s.noise() + if s.index < AT { 20.0 * s.cycle(12.0) } else { 45.0 }),
    ("a machine that weakens", 100, |s| 0.5 * s.noise() + (20.0 - 7.0 * s.step()) * s.duty(8..20)),
    ("a machine that stays on", 300, |s| s.noise() + 20.0 * s.duty(30..90).max(s.step())),
];

/// It is dated from when it left its range, which is long after it began.
pub const CREEPING_CYCLE: Stream = |s| s.noise() + 10.0 * s.cycle(288.0) + 0.02 * s.ramp();

/// What a stream is made from.
pub struct Source {
    pub rng: Xoshiro256PlusPlus,
    pub index: i64,
    pub state: f64,
    pub is_on: bool,
    pub next_switch: i64,
}

impl Source {
    pub fn noise(&mut self) -> f64 {
        StandardNormal.sample(&mut self.rng)
    }

    pub fn correlated(&mut self, correlation: f64) -> f64 {
        self.state = correlation * self.state + self.noise();
        self.state
    }

    fn chance(&mut self, probability: f64) -> f64 {
        self.rng.random_bool(probability).into()
    }

    fn count(&mut self, rate: f64) -> f64 {
        Poisson::new(rate).unwrap().sample(&mut self.rng)
    }

    fn heavy(&mut self) -> f64 {
        StudentT::new(3.0).unwrap().sample(&mut self.rng)
    }

    /// Noise in which this share of the readings say that there is none.
    fn with_sentinels(&mut self, share: f64) -> f64 {
        if self.rng.random_bool(share) { -9999.0 } else { self.noise() }
    }

    /// A tank that fills to `full` and then empties.
    fn tank(&mut self, full: f64) -> f64 {
        self.state += self.rng.random_range(0.0..0.4) * if self.is_on { 1.0 } else { -1.0 };
        self.is_on = if self.is_on { self.state < full } else { self.state < 0.0 };
        self.state
    }

    /// Bursts of 1 to 9 readings, about a hundred apart, of log-normal size.
    fn bursts(&mut self) -> f64 {
        if self.rng.random_bool(0.01) {
            (self.next_switch, self.state) = (self.index + self.rng.random_range(1..10), (self.noise() / 2.0).exp());
        }
        self.state * self.during(0..self.next_switch) * self.rng.random_range(0.5..1.5)
    }

    /// 0 and 1 in turn, each for a spell drawn from `spells`.
    pub fn duty(&mut self, spells: Range<i64>) -> f64 {
        if self.index >= self.next_switch {
            (self.is_on, self.next_switch) = (!self.is_on, self.index + self.rng.random_range(spells));
        }
        self.is_on.into()
    }

    pub fn cycle(&self, period: f64) -> f64 {
        (self.index as f64 * TAU / period).sin()
    }

    pub fn during(&self, readings: Range<i64>) -> f64 {
        readings.contains(&self.index).into()
    }

    /// 1 from `AT` on.
    pub fn step(&self) -> f64 {
        self.during(AT..i64::MAX)
    }

    /// Readings since `AT`.
    pub fn ramp(&self) -> f64 {
        (self.index + 1 - AT).max(0) as f64
    }
}

pub type Stream = fn(&mut Source) -> f64;

#[derive(Debug, PartialEq)]
pub struct Alarm {
    pub raised: i64,
    pub change: Change,
    /// When its concern first passed 0.
    pub warned: Option<i64>,
    pub returned: Option<i64>,
}

pub fn readings(seed: u64, length: i64, stream: impl Fn(&mut Source) -> f64) -> Vec<f64> {
    let rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut source = Source { rng, index: 0, state: 0.0, is_on: true, next_switch: 0 };
    let next = |index| {
        source.index = index;
        stream(&mut source)
    };
    (0..length).map(next).collect()
}

/// Runs a one-node filter on readings that are `gap` nanoseconds apart. As in the detector, an alarm takes every
/// further change until its first normal is back. Its times are the numbers of readings.
pub fn alarms(settings: &Settings, gap: i64, readings: &[f64]) -> Vec<Alarm> {
    let (mut sensor, mut odds, mut alarms, mut left) = (Learned::new(), 0.0, Vec::<Alarm>::new(), None::<Normal>);
    for (index, &x) in (0..).zip(readings) {
        let verdict = sensor.observe(settings, Time(index * gap), x, HAZARD);
        assert!(verdict.log_ratio.is_finite() && !verdict.concern.is_nan(), "reading {index} gave {verdict:?}");
        odds = (odds + HAZARD) / (1.0 - HAZARD) * verdict.log_ratio.exp();
        let standing = left.as_mut().map(|normal| normal.follow(&sensor));
        if let (Some(Standing::Back { since }), Some(alarm)) = (standing, alarms.last_mut()) {
            (alarm.returned, odds) = (Some(since.0 / gap), 0.0);
            left.take().inspect(|normal| sensor.resume(normal));
        } else if odds >= THRESHOLD_ODDS
            && let Some((mut change, normal)) = sensor.suspect()
        {
            change.since.0 /= gap;
            assert!(change.before.is_finite() && change.after.is_finite() && change.since.0 <= index, "{change:?}");
            alarms.extend(left.is_none().then_some(Alarm { raised: index, change, warned: None, returned: None }));
            left.get_or_insert(normal);
            sensor.confirm();
            odds = 0.0;
        }
        if let Some(alarm) = alarms.last_mut().filter(|_| verdict.concern > 0.0 && left.is_some()) {
            alarm.warned.get_or_insert(index);
        }
    }
    alarms
}

pub fn median(values: impl Iterator<Item = i64>) -> i64 {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values.get(values.len() / 2).copied().unwrap_or(i64::MAX)
}

/// The alarm of each run that has exactly one, and after the change, once its habits are known.
pub fn sole_alarms(settings: &Settings, seeds: Range<u64>, stream: Stream) -> Vec<Alarm> {
    let sole = |seed| {
        let mut alarms = alarms(settings, SECOND, &readings(seed, AT + 1000, stream));
        alarms.retain(|alarm| alarm.raised >= HABITS_KNOWN);
        alarms.pop().filter(|alarm| alarms.is_empty() && alarm.raised >= AT)
    };
    seeds.filter_map(sole).collect()
}
