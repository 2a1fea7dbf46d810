mod streams;

use rand::RngExt;

use self::streams::*;
use super::*;

const RUNS: u64 = 20;

/// Nearly every run has exactly one alarm, which as a rule comes `within` so many readings of `AT` and is well dated.
fn found(name: &str, watch: Watch, within: i64, stream: Stream) -> Vec<Alarm> {
    let good = sole_alarms(watch, 0..RUNS, stream);
    assert!(good.len() as u64 >= RUNS - 3, "{name}: one alarm in only {} of {RUNS} runs", good.len());
    let delay = median(good.iter().map(|alarm| alarm.raised - AT));
    let off = median(good.iter().map(|alarm| (alarm.change.since.0 - AT).abs()));
    assert!(delay <= within && off <= (within / 3).max(1), "{name}: delay {delay}, dated {off} off");
    good
}

#[test]
fn normal_streams_are_quiet() {
    for (name, stream) in NORMAL {
        let alarms = alarms(Watch::default(), &readings(1, 50_000, stream));
        assert!(alarms.len() <= 1, "{name}: {alarms:?}");
    }
}

#[test]
fn what_keeps_happening_becomes_a_habit() {
    for (name, allowed, stream) in HABITS {
        let alarms = alarms(Watch::default(), &readings(1, 20_000, stream));
        assert!(alarms.iter().filter(|alarm| alarm.raised > HABITS_KNOWN).count() <= allowed, "{name}: {alarms:?}");
    }
}

#[test]
fn few_young_random_walks_alarm() {
    let alarmed = |&seed: &u64| !alarms(Watch::default(), &readings(seed, 400, |s| s.correlated(1.0))).is_empty();
    assert!((0..300).filter(alarmed).count() <= 4);
}

#[test]
fn changes_are_found_and_dated() {
    for (name, within, stream) in CHANGES {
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
fn a_cycle_that_creeps_out_of_its_range_is_one_standing_alarm() {
    let alarms = sole_alarms(Watch::default(), 0..RUNS, CREEPING_CYCLE);
    let is_right = |Alarm { change, returned, .. }: &&Alarm| {
        change.kind == ChangeKind::Slope && change.before.abs() < 2.0 && change.after > 5.0 && returned.is_none()
    };
    assert!(alarms.iter().filter(is_right).count() as u64 >= RUNS - 3, "{alarms:?}");
}

#[test]
fn an_alarm_stands_while_its_change_does() {
    let streams: [(&str, i64, Stream); 3] = [
        ("more noise", 25, |s| s.noise() * (1.0 + 2.0 * s.step())),
        ("a machine that weakens", 25, |s| 0.5 * s.noise() + (20.0 - 7.0 * s.step()) * s.duty(8..20)),
        ("a machine that stays off", 100, |s| s.noise() + 20.0 * s.duty(8..20) * (1.0 - s.step())),
    ];
    for (name, within, stream) in streams {
        let alarms = found(name, Watch::default(), within, stream);
        assert!(alarms.iter().filter(|alarm| alarm.returned.is_some()).count() <= 2, "{name}: {alarms:?}");
    }
}

#[test]
fn a_machine_returns_when_it_runs_as_before() {
    let streams: [Stream; 3] = [
        |s| 0.5 * s.noise() + (20.0 - 7.0 * s.during(AT..AT + 300)) * s.duty(3..5),
        |s| 0.5 * s.noise() + (20.0 - 7.0 * s.during(AT..AT + 300)) * s.duty(8..20),
        |s| s.noise() + 20.0 * s.duty(8..20).max(s.during(AT..AT + 300)),
    ];
    for stream in streams {
        let alarms = found("a spell", Watch::default(), 100, stream);
        let is_back = |alarm: &Alarm| alarm.returned.is_some_and(|at| (AT + 280..AT + 330).contains(&at));
        assert!(alarms.iter().all(is_back), "{alarms:?}");
    }
}

#[test]
fn an_excursion_from_a_cycle_does_not_stay_open() {
    let stream: Stream = |s| s.noise() + 10.0 * s.cycle(24.0) + 9.0 * s.during(AT..AT + 40);
    let alarms = found("an excursion", Watch::default(), 40, stream);
    assert!(alarms.iter().all(|alarm| alarm.returned.is_some()), "{alarms:?}");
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
fn a_constant_that_moves_is_found_at_any_age() {
    for at in i64::from(LEARNING_READINGS)..200 {
        let alarms = alarms(Watch::default(), &readings(1, at + 20, |s| 60.0 + 25.0 * s.during(at..i64::MAX)));
        assert!(matches!(&alarms[..], [alarm] if (alarm.change.since.0 - at).abs() <= 1), "at {at}: {alarms:?}");
    }
}

#[test]
fn wild_readings_do_not_blind_it() {
    let streams: [(&str, Stream); 6] = [
        ("the very first", |s| s.noise() + 4.0 * s.step() + 1e308 * s.during(0..1)),
        ("the first few", |s| s.noise() + 4.0 * s.step() - 1e308 * s.during(0..6)),
        ("a placeholder at first", |s| if s.index < 12 { -9999.0 } else { s.noise() + 4.0 * s.step() }),
        ("two while learning", |s| s.noise() + 4.0 * s.step() + 1e12 * s.during(14..16)),
        ("one later", |s| s.noise() + 4.0 * s.step() + 1e12 * s.during(AT - 100..AT - 99)),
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
        let alarms = alarms(Watch::default(), &readings(1, AT + 500, stream));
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
    let plain = readings(1, AT + 500, |s| s.noise() + 3.0 * s.step());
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
    assert!(size_of::<Learned>() <= 1984);
}
