//! Seeded streams of the kinds that break detectors, against one sensor under the default prior and threshold.

use std::f64::consts::TAU;
use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Poisson, StandardNormal, StudentT};

use super::*;

const HAZARD: f64 = 1e-4;
const THRESHOLD_ODDS: f64 = 99.0;
/// The reading at which most streams change.
const AT: i64 = 1500;
const RUNS: u64 = 20;

/// What a stream is made from.
struct Source {
    rng: Xoshiro256PlusPlus,
    index: i64,
    state: f64,
    is_on: bool,
    next_switch: i64,
}

impl Source {
    fn noise(&mut self) -> f64 {
        StandardNormal.sample(&mut self.rng)
    }

    fn correlated(&mut self, correlation: f64) -> f64 {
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

    /// 0 and 1 in turn, each for a spell drawn from `spells`.
    fn duty(&mut self, spells: Range<i64>) -> f64 {
        if self.index >= self.next_switch {
            (self.is_on, self.next_switch) = (!self.is_on, self.index + self.rng.random_range(spells));
        }
        self.is_on.into()
    }

    fn cycle(&self, period: f64) -> f64 {
        (self.index as f64 * TAU / period).sin()
    }

    fn during(&self, readings: Range<i64>) -> f64 {
        readings.contains(&self.index).into()
    }

    /// 1 from `AT` on.
    fn step(&self) -> f64 {
        self.during(AT..i64::MAX)
    }

    /// Readings since `AT`.
    fn ramp(&self) -> f64 {
        (self.index + 1 - AT).max(0) as f64
    }
}

type Stream = fn(&mut Source) -> f64;

#[derive(Debug, PartialEq)]
struct Alarm {
    raised: i64,
    change: Change,
    returned: Option<i64>,
}

fn readings(seed: u64, length: i64, stream: impl Fn(&mut Source) -> f64) -> Vec<f64> {
    let rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut source = Source { rng, index: 0, state: 0.0, is_on: true, next_switch: 0 };
    let next = |index| {
        source.index = index;
        stream(&mut source)
    };
    (0..length).map(next).collect()
}

/// Runs a one-node filter. As in the detector, a crossing soon after an open alarm joins it.
fn alarms(watch: Watch, readings: &[f64]) -> Vec<Alarm> {
    let (mut sensor, mut odds, mut alarms) = (Learned::new(watch), 0.0, Vec::<Alarm>::new());
    for (index, &x) in (0..).zip(readings) {
        let ratio = sensor.observe(Time(index), x, HAZARD);
        assert!(ratio.is_finite(), "the ratio at reading {index} is {ratio}");
        odds = (odds + HAZARD) / (1.0 - HAZARD) * ratio.exp();
        if let (Some(since), Some(alarm)) = (sensor.returned(), alarms.last_mut()) {
            (alarm.returned, odds) = (Some(since.0), 0.0);
            sensor.accept();
        } else if odds >= THRESHOLD_ODDS {
            let joins = alarms.last().is_some_and(|alarm| alarm.returned.is_none() && index <= alarm.raised + 20);
            let change = sensor.confirm();
            assert!(change.before.is_finite() && change.after.is_finite() && change.since.0 <= index, "{change:?}");
            alarms.extend((!joins).then_some(Alarm { raised: index, change, returned: None }));
            odds = 0.0;
        }
    }
    alarms
}

fn median(values: impl Iterator<Item = i64>) -> i64 {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values[values.len() / 2]
}

/// Nearly every run has exactly one alarm, which as a rule comes `within` so many readings of `AT` and is well dated.
fn found(name: &str, watch: Watch, within: i64, stream: Stream) -> Vec<Alarm> {
    let runs = (0..RUNS).map(|seed| alarms(watch, &readings(seed, AT + 800, stream)));
    let good: Vec<_> = runs.filter(|run| run.len() == 1 && run[0].raised >= AT).flatten().collect();
    assert!(good.len() as u64 >= RUNS - 3, "{name}: one alarm in only {} of {RUNS} runs", good.len());
    let delay = median(good.iter().map(|alarm| alarm.raised - AT));
    let off = median(good.iter().map(|alarm| (alarm.change.since.0 - AT).abs()));
    assert!(delay <= within && off <= (within / 3).max(1), "{name}: delay {delay}, dated {off} off");
    good
}

#[test]
fn normal_streams_are_quiet() {
    let streams: [(&str, Stream); 16] = [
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
        ("sentinels", |s| if s.index % 211 == 100 { -9999.0 } else { 20.0 + s.noise() }),
        ("a steady ramp", |s| s.noise() + 0.05 * s.index as f64),
        ("a clock", |s| 1.7e9 + 0.1 * s.index as f64),
        ("a daily cycle", |s| s.noise() + 10.0 * s.cycle(288.0)),
        ("a short cycle", |s| s.noise() + 30.0 * s.cycle(24.0)),
    ];
    for (name, stream) in streams {
        let alarms = alarms(Watch::default(), &readings(1, 50_000, stream));
        assert!(alarms.len() <= 1, "{name}: {alarms:?}");
    }
}

#[test]
fn what_keeps_happening_becomes_a_habit() {
    let streams: [(&str, Stream); 4] = [
        ("a machine that switches", |s| s.noise() + 20.0 * s.duty(30..90)),
        ("one that is noisier when on", |s| s.duty(100..300) * (8.0 + s.noise()) + 0.3 * s.noise()),
        ("a pump's on and off", |s| s.duty(5..60)),
        ("a sawtooth", |s| (s.index % 200) as f64 + s.noise()),
    ];
    for (name, stream) in streams {
        let alarms = alarms(Watch::default(), &readings(1, 20_000, stream));
        assert!(alarms.iter().filter(|alarm| alarm.raised > 3000).count() <= 1, "{name}: {alarms:?}");
    }
}

#[test]
fn few_young_random_walks_alarm() {
    let alarmed = |&seed: &u64| !alarms(Watch::default(), &readings(seed, 400, |s| s.correlated(1.0))).is_empty();
    assert!((0..300).filter(alarmed).count() <= 6);
}

#[test]
fn changes_are_found_and_dated() {
    let streams: [(&str, i64, Stream); 15] = [
        ("a tiny rise", 120, |s| s.noise() + 0.7 * s.step()),
        ("a small rise", 45, |s| s.noise() + s.step()),
        ("a large fall", 6, |s| s.noise() - 3.0 * s.step()),
        ("in correlated noise", 6, |s| s.correlated(0.8) + 8.0 * s.step()),
        ("in a random walk", 6, |s| s.correlated(1.0) + 15.0 * s.step()),
        ("in heavy tails", 25, |s| s.heavy() + 4.0 * s.step()),
        ("on a ramp", 8, |s| s.noise() + 0.05 * s.index as f64 - 5.0 * s.step()),
        ("on a cycle", 6, |s| s.noise() + 10.0 * s.cycle(288.0) + 12.0 * s.step()),
        ("more spread", 25, |s| s.noise() * (1.0 + 2.0 * s.step())),
        ("a drift", 60, |s| s.noise() + 0.05 * s.ramp()),
        ("a ramp that stops", 60, |s| s.noise() + 0.1 * (s.index as f64 - s.ramp())),
        ("more counts", 15, |s| s.count(2.0 + 4.0 * s.step())),
        ("a last digit", 20, |s| (0.4 * s.noise() + s.step()).round()),
        ("another constant", 8, |s| 5.0 + 2.0 * s.step()),
        ("beyond a fast cycle", 6, |s| s.noise() + if s.index < AT { 20.0 * s.cycle(12.0) } else { 45.0 }),
    ];
    for (name, within, stream) in streams {
        found(name, Watch::default(), within, stream);
    }
}

#[test]
fn an_alarm_says_what_changed() {
    let cases: [(ChangeKind, f64, f64, Stream); 4] = [
        (ChangeKind::Level, 10.0, 20.0, |s| 10.0 + s.noise() + 10.0 * s.step()),
        (ChangeKind::Spread, 8.0, 2.0, |s| s.noise() * (8.0 - 6.0 * s.step())),
        (ChangeKind::Stuck, 10.0, 10.0, |s| 10.0 + s.noise() * (1.0 - s.step())),
        (ChangeKind::Slope, 10.0, 12.5, |s| 10.0 + s.noise() + 0.1 * s.ramp()),
    ];
    for (kind, before, after, stream) in cases {
        let is_right = |Alarm { change, .. }: &&Alarm| {
            change.kind == kind && (change.before - before).abs() < 1.0 && (change.after - after).abs() < 1.5
        };
        let alarms = found("a change", Watch::default(), 90, stream);
        assert!(alarms.iter().filter(is_right).count() >= 6, "{kind:?}: {alarms:?}");
    }
}

#[test]
fn a_change_soon_after_learning_is_found() {
    let is_found = |&seed: &u64| {
        let alarms = alarms(Watch::default(), &readings(seed, 100, |s| s.noise() + 5.0 * s.during(40..100)));
        matches!(alarms[..], [Alarm { raised: 40..48, .. }])
    };
    assert!((0..100).filter(is_found).count() >= 88);
}

#[test]
fn wild_readings_do_not_blind_it() {
    let streams: [(&str, Stream); 6] = [
        ("the very first", |s| s.noise() + 4.0 * s.step() + 1e308 * s.during(0..1)),
        ("the first few", |s| s.noise() + 4.0 * s.step() - 1e308 * s.during(0..6)),
        ("a placeholder at first", |s| if s.index < 12 { -9999.0 } else { s.noise() + 4.0 * s.step() }),
        ("two while learning", |s| s.noise() + 4.0 * s.step() + 1e12 * s.during(14..16)),
        ("one later", |s| s.noise() + 4.0 * s.step() + 1e12 * s.during(1400..1401)),
        ("a start-up transient", |s| s.noise() + 4.0 * s.step() + 300.0 * (-s.index as f64 / 6.0).exp()),
    ];
    for (name, stream) in streams {
        found(name, Watch::default(), 8, stream);
    }
}

#[test]
fn a_wild_spell_is_an_alarm_that_leaves_no_mark() {
    for wild in [-9999.0, 1e30, f64::MAX] {
        let stream = |s: &mut Source| if (500..505).contains(&s.index) { wild } else { s.noise() + 4.0 * s.step() };
        let alarms = alarms(Watch::default(), &readings(1, 2000, stream));
        let times: Vec<_> = alarms.iter().map(|alarm| (alarm.change.since.0, alarm.returned)).collect();
        assert_eq!(times, [(500, Some(505)), (AT, None)], "{wild}");
    }
}

#[test]
fn no_finite_readings_make_a_number_that_is_not() {
    const VALUES: [f64; 9] = [0.0, 5e-324, -1e-300, 1e-20, 1.0, -3.0, 1e20, f64::MAX, f64::MIN];
    for seed in 0..200 {
        let stream = |s: &mut Source| {
            if s.index >= s.next_switch {
                s.next_switch = s.index + (1 << s.rng.random_range(0..9));
                (s.state, s.is_on) = (VALUES[s.rng.random_range(0..VALUES.len())], s.rng.random());
            }
            if s.is_on { s.state * s.rng.random_range(-1.0..1.0) } else { s.state }
        };
        let watch = Watch { direction: Direction::Both, min_change: (seed % 2) as f64 };
        assert!(alarms(watch, &readings(seed, 2000, stream)).len() < 500);
    }
}

#[test]
fn units_and_offset_make_no_difference() {
    let plain = readings(1, 2000, |s| s.noise() + 3.0 * s.step());
    let raised = |unit: f64, offset: f64| {
        let readings: Vec<_> = plain.iter().map(|x| x * unit + offset).collect();
        alarms(Watch::default(), &readings).iter().map(|alarm| alarm.raised).collect::<Vec<_>>()
    };
    assert_eq!(raised(1.0, 0.0).len(), 1);
    for (unit, offset) in [(1e-9, 0.0), (1e12, 0.0), (-1.0, 1e9), (1e-290, 0.0), (1e290, 0.0)] {
        assert_eq!(raised(unit, offset), raised(1.0, 0.0), "unit {unit}, offset {offset}");
    }
}

#[test]
fn every_repeat_of_a_fault_alarms_and_returns() {
    let stream = |s: &mut Source| s.correlated(0.3) + 8.0 * f64::from(s.index % 1500 >= 1300);
    let alarms = alarms(Watch::default(), &readings(1, 30_100, stream));
    let times: Vec<_> = alarms.iter().map(|alarm| (alarm.change.since.0, alarm.returned)).collect();
    assert_eq!(times, (1..=20).map(|k| (1500 * k - 200, Some(1500 * k))).collect::<Vec<_>>());
}

#[test]
fn the_way_back_from_two_steps_is_no_news() {
    for last_to_end in [1300, 1500] {
        let stream = |s: &mut Source| s.noise() + 10.0 * s.during(500..last_to_end) + 10.0 * s.during(900..1300);
        let alarms = alarms(Watch::default(), &readings(1, 2000, stream));
        let times: Vec<_> = alarms.iter().map(|alarm| (alarm.change.since.0, alarm.returned)).collect();
        assert_eq!(times, [(500, None), (900, Some(1300))]);
    }
}

#[test]
fn among_thousands_a_young_sensor_alarms_only_on_what_lasts() {
    let crossing = |length: i64| {
        let (mut sensor, mut log_odds, hazard) = (Learned::default(), f64::MIN, HAZARD / 2000.0);
        let crosses = |(index, x): &(i64, f64)| {
            log_odds = (log_odds.exp() + hazard).ln() + sensor.observe(Time(*index), *x, hazard);
            log_odds >= THRESHOLD_ODDS.ln()
        };
        let found = (0..).zip(readings(1, 300, |s| s.noise() + 100.0 * s.during(100..100 + length))).find(crosses);
        found.map(|(index, _)| (index, sensor.confirm().since.0))
    };
    assert_eq!(crossing(4), None);
    assert!(matches!(crossing(30), Some((105..115, 100))), "{:?}", crossing(30));
}

#[test]
fn only_wanted_changes_alarm() {
    let up = Watch { direction: Direction::Up, min_change: 0.0 };
    found("a rise after a fall", up, 6, |s| s.noise() - 4.0 * s.during(700..i64::MAX) + 12.0 * s.step());
    found("a rise after a dip", up, 6, |s| s.noise() - 6.0 * s.during(700..900) + 4.0 * s.step());
    let large = Watch { direction: Direction::Both, min_change: 10.0 };
    found("a large step after a small", large, 6, |s| s.noise() + 3.0 * s.during(700..i64::MAX) + 20.0 * s.step());
    let drifts = found("a drift", large, 600, |s| s.noise() + 0.02 * s.ramp());
    assert!(drifts.iter().all(|alarm| alarm.raised > AT + 450), "{drifts:?}");
}

#[test]
fn it_reports_its_progress_and_then_its_normal() {
    let mut sensor = Learned::new(Watch::default());
    assert_eq!((sensor.progress(), sensor.normal()), (Some((0, LEARNING_READINGS)), None));
    for (index, x) in (0..).zip(readings(1, 1000, |s| 50.0 + 2.0 * s.noise())) {
        assert_eq!(sensor.progress(), (index < LEARNING_READINGS).then_some((index, LEARNING_READINGS)));
        sensor.observe(Time(index.into()), x, HAZARD);
    }
    let (low, high) = sensor.normal().unwrap();
    assert!((low - 44.0).abs() < 1.0 && (high - 56.0).abs() < 1.0, "{low} to {high}");
}

#[test]
fn a_snapshot_changes_nothing_and_is_small() {
    let (mut sensor, mut restored) = (Learned::default(), Learned::default());
    for (index, x) in (0..).zip(readings(1, 1000, |s| s.noise() + 6.0 * s.during(400..600))) {
        assert_eq!(sensor.observe(Time(index), x, HAZARD), restored.observe(Time(index), x, HAZARD));
        if index == 404 {
            assert_eq!(sensor.confirm(), restored.confirm());
        }
        restored = postcard::from_bytes(&postcard::to_stdvec(&restored).unwrap()).unwrap();
    }
    assert_eq!((sensor.returned(), restored.returned()), (Some(Time(600)), Some(Time(600))));
    assert!(size_of::<Learned>() <= 2300);
}
