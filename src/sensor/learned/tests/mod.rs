#[allow(dead_code, reason = "the benchmark uses the rest")]
mod streams;

use std::time::Duration;

use rand::RngExt;

use self::streams::{AT, CHANGES, HABITS, HABITS_KNOWN, HAZARD, NORMAL, SECOND, Source, median, readings, sole_alarms};
use super::*;

const MINUTE: i64 = 60 * SECOND;
const RUNS: u64 = 40;

fn alarms(readings: &[f64]) -> Vec<streams::Alarm> {
    streams::alarms(&Settings::default(), SECOND, readings)
}

/// The days on which a stream with a reading every five minutes, from a Thursday on, had a warning.
fn warnings(days: i64, stream: impl Fn(&mut Source, f64) -> f64) -> Vec<f64> {
    let values = readings(1, 288 * days, |source| stream(source, source.index as f64 / 288.0));
    let alarms = streams::alarms(&Settings::default(), 5 * MINUTE, &values);
    alarms.iter().filter_map(|alarm| Some(alarm.warned? as f64 / 288.0)).collect()
}

fn fed(settings: &Settings, gap: i64, readings: &[f64]) -> Learned {
    let mut sensor = Learned::new();
    (0..).zip(readings).for_each(|(index, &x)| _ = sensor.observe(settings, Time(index * gap), x, HAZARD));
    sensor
}

#[test]
fn normal_streams_are_quiet() {
    for (name, stream) in NORMAL {
        let raised = alarms(&readings(1, 30_000, stream));
        assert!(raised.iter().filter(|alarm| alarm.raised > 1000).count() <= 1, "{name}: {raised:?}");
    }
}

#[test]
fn what_keeps_happening_becomes_a_habit() {
    for (name, allowed, stream) in HABITS {
        let mut raised = alarms(&readings(2, HABITS_KNOWN + 20_000, stream));
        raised.retain(|alarm| alarm.raised >= HABITS_KNOWN);
        assert!(raised.len() <= allowed, "{name}: {raised:?}");
    }
}

#[test]
fn changes_are_found_in_time() {
    for (name, limit, stream) in CHANGES {
        let found = sole_alarms(&Settings::default(), 0..RUNS, stream);
        let delay = median(found.iter().map(|alarm| alarm.raised - AT));
        assert!(4 * found.len() as u64 >= 3 * RUNS && delay <= limit, "{name}: {} runs, delay {delay}", found.len());
    }
}

#[test]
fn an_alarm_says_what_changed() {
    let first = |stream| sole_alarms(&Settings::default(), 0..3, stream).remove(0).change;
    let step = first(|s| 50.0 + s.noise() - 20.0 * s.step());
    assert_eq!((step.kind, step.since.0), (ChangeKind::Level, AT));
    assert!((step.before - 50.0).abs() < 1.0 && (step.after - 30.0).abs() < 3.0, "{step:?}");
    let stuck = first(|s| if s.index < AT { s.noise() } else { 0.25 });
    assert_eq!((stuck.kind, stuck.after), (ChangeKind::Stuck, 0.25));
    let steadier = first(|s| s.noise() * (1.0 - 0.9 * s.step()));
    assert!(steadier.kind == ChangeKind::Spread && steadier.after < steadier.before / 3.0, "{steadier:?}");
}

#[test]
fn a_faint_change_is_no_concern_and_a_plain_one_is() {
    let warned =
        |stream| sole_alarms(&Settings::default(), 0..RUNS, stream).iter().filter(|it| it.warned.is_some()).count();
    assert!(warned(|s| s.noise() + 0.8 * s.step()) <= 2);
    assert!(warned(|s| s.noise() + 8.0 * s.step()) >= RUNS as usize - 3);
}

#[test]
fn a_constant_that_moves_for_good_is_a_concern_at_any_age() {
    for (gap, age) in [(SECOND / 20, 33), (15 * SECOND, 60), (MINUTE, 100), (SECOND, 5000)] {
        let values = readings(1, age + 40, |s| 60.0 + 25.0 * s.during(age..age + 40));
        let raised = streams::alarms(&Settings::default(), gap, &values);
        assert!(matches!(&raised[..], [alarm] if alarm.warned.is_some()), "after {age}: {raised:?}");
    }
}

#[test]
fn every_repeat_of_a_fault_is_a_warning_and_returns() {
    let starts = [2000, 2100, 2190, 2300, 2400, 5000];
    let fault = |s: &Source| starts.iter().map(|&start| s.during(start..start + 30)).sum::<f64>();
    let raised = alarms(&readings(3, 5200, |s| s.noise() + 200.0 * fault(s)));
    let got: Vec<_> = raised.iter().map(|it| (it.change.since.0, it.returned, it.warned.is_some())).collect();
    assert_eq!(got, starts.map(|start| (start, Some(start + 30), true)));
}

#[test]
fn a_fault_on_the_first_day_is_not_expected_on_the_next() {
    for (seed, (size, length)) in (0..).zip([(100.0, 5), (100.0, 20), (-10.0, 16), (30.0, 90)]) {
        let values = readings(seed, 4500, |s| s.noise() + size * s.during(1000..1000 + length));
        let raised = streams::alarms(&Settings::default(), MINUTE, &values);
        assert!(raised.iter().all(|alarm| alarm.raised < 2400), "{size} for {length}: {raised:?}");
    }
}

#[test]
fn a_switch_that_stuck_returns_once_it_switches_again() {
    for seed in 0..5 {
        let raised = alarms(&readings(seed, 6000, |s| s.duty(3..12) * (1.0 - s.during(4000..4100))));
        let alarm = raised.iter().find(|alarm| (4000..4100).contains(&alarm.raised));
        assert!(alarm.and_then(|alarm| alarm.returned).is_some_and(|at| (4090..4200).contains(&at)), "{raised:?}");
    }
}

#[test]
fn a_step_after_a_few_large_wiggles_is_dated_as_a_step() {
    let mut values = readings(1, 1992, Source::noise);
    values.extend([0.0, -0.8, 0.0, -2.9, 0.4, -1.3, 1.9, -0.1, 5.0, 4.6]);
    let (change, _) = fed(&Settings::default(), SECOND, &values).suspect().unwrap();
    assert_eq!((change.kind, change.since), (ChangeKind::Level, Time(2000 * SECOND)));
}

#[test]
fn coming_part_of_the_way_back_is_no_return() {
    let raised =
        alarms(&readings(4, 3000, |s| s.noise() + 12.0 * s.during(1000..2500) + 1000.0 * s.during(1000..1100)));
    assert_eq!(raised.iter().map(|alarm| alarm.returned).collect::<Vec<_>>(), [Some(2500)]);
}

#[test]
fn a_brief_fault_returns_though_the_stream_has_wandered_on() {
    let raised = alarms(&readings(5, 6000, |s| 30.0 * s.cycle(700.0) + s.noise() + 300.0 * s.during(5000..5008)));
    let last = raised.last().unwrap();
    assert_eq!((last.change.since.0, last.returned), (5000, Some(5008)), "{raised:?}");
}

#[test]
fn the_way_back_from_an_excursion_leaves_the_normal_where_it_was() {
    let values = readings(6, 1012, |s| s.noise() + 50.0 * s.during(980..1010));
    let mut sensor = fed(&Settings::default(), SECOND, &values[..1000]);
    sensor.accept();
    (1000..1012).for_each(|index| {
        _ = sensor.observe(&Settings::default(), Time(index * SECOND), values[index as usize], HAZARD)
    });
    let (change, normal) = sensor.suspect().unwrap();
    assert!(
        change.after < change.before - 20.0 && normal.band()[0] < 0.0 && normal.band()[1] < 10.0,
        "{change:?} {normal:?}"
    );
}

#[test]
fn a_leap_is_quoted_from_its_first_reading() {
    let values = readings(1, 501, |s| 7.0 + 2.0 * s.during(500..501));
    let (change, _) = fed(&Settings::default(), MINUTE, &values).suspect().unwrap();
    assert_eq!((change.since, change.before.round(), change.after), (Time(500 * MINUTE), 7.0, 9.0));
}

#[test]
fn a_leap_is_quoted_though_the_stream_has_wandered_a_fair_part_as_far() {
    let values = readings(1, 3001, |s| 10.0 * s.correlated(0.995) + 200.0 * s.during(3000..3001));
    let (change, _) = fed(&Settings::default(), MINUTE, &values).suspect().unwrap();
    assert_eq!((change.since, change.after), (Time(3000 * MINUTE), values[3000]));
}

#[test]
fn a_day_that_ends_far_from_where_it_began_makes_no_alarm_at_midnight() {
    for seed in 0..4 {
        let mut values = readings(seed, 175_000, Source::noise);
        (1..values.len()).for_each(|index| values[index] += values[index - 1]);
        let raised = alarms(&values);
        assert!(raised.iter().all(|alarm| alarm.raised < 172_000), "{raised:?}");
    }
}

#[test]
fn a_step_that_is_tiny_beside_the_level_is_no_concern() {
    let warned = |stream| {
        sole_alarms(&Settings::default(), 0..5, stream).iter().map(|it| it.warned.is_some()).collect::<Vec<_>>()
    };
    assert_eq!(warned(|s| 5e11 - 4096.0 * s.step()), [false; 5]);
    assert_eq!(warned(|s| 5e11 - 1e11 * s.step()), [true; 5]);
}

#[test]
fn a_fault_in_a_machine_outlasts_the_night() {
    let is_on = |day: f64| f64::from((0.25..0.75).contains(&day.fract()));
    let values = readings(7, 288 * 22, |s| {
        let day = s.index as f64 / 288.0;
        s.noise() + is_on(day) * if day > 20.5 { 115.0 } else { 100.0 }
    });
    let raised = streams::alarms(&Settings::default(), 5 * MINUTE, &values);
    let late: Vec<_> = raised.iter().filter(|alarm| alarm.raised > 288 * 10).collect();
    assert!(matches!(late[..], [only] if only.warned.is_some() && only.returned.is_none()), "{late:?}");
}

#[test]
fn shifts_and_weekends_are_learned_and_a_missed_shift_is_not() {
    let is_on = |day: f64| day % 7.0 < 5.0 && (0.26..0.7).contains(&day.fract()) && day.floor() != 30.0;
    let mut days = warnings(36, |s, day| s.noise() + 40.0 * f64::from(is_on(day)));
    days.retain(|&day| day > 14.0);
    assert!(matches!(days[..], [day] if (30.25..30.32).contains(&day)), "{days:?}");
}

#[test]
fn a_dip_at_night_counts_though_the_day_swings_far_more() {
    let dip = |day: f64| 25.0 * f64::from((20.75..20.8).contains(&day));
    let mut days = warnings(24, |s, day| 100.0 * s.cycle(288.0) + s.noise() - dip(day));
    days.retain(|&day| day > 3.0);
    assert!(matches!(days[..], [day] if (20.75..20.78).contains(&day)), "{days:?}");
}

#[test]
fn the_end_of_a_first_weekend_leaves_no_alarm_open_to_hide_an_outage() {
    for seed in 0..3 {
        let values = readings(seed, 1440 * 18, |s| {
            let day = s.index as f64 / 1440.0;
            let share = if day % 7.0 >= 5.0 || (16.25..16.35).contains(&day) { 0.6 } else { 1.0 };
            (500.0 + 400.0 * s.cycle(1440.0)) * share + 3.0 * s.noise()
        });
        let raised = streams::alarms(&Settings::default(), MINUTE, &values);
        assert!(raised.iter().any(|it| it.change.since.0 == 23_400 && it.warned.is_some()), "{raised:?}");
    }
}

#[test]
fn a_season_never_absorbs_a_lasting_shift() {
    let values = readings(5, 288 * 40, |s| 30.0 * s.cycle(288.0) + s.noise() + 25.0 * s.step());
    let raised = streams::alarms(&Settings::default(), 5 * MINUTE, &values);
    assert_eq!(raised.last().map(|alarm| (alarm.change.since.0, alarm.returned)), Some((AT, None)));
}

#[test]
fn a_day_follows_local_clocks_into_summer_time() {
    let zone = Zone::named(Some("Europe/Paris")).unwrap();
    let (settings, mut sensor) = (Settings { zone: zone.clone(), ..Settings::default() }, Learned::new());
    // Forty days from the start of March 2026.
    for (hour, noise) in (20_513 * 24..).zip(readings(6, 40 * 24, Source::noise)) {
        let time = Time(hour * 60 * MINUTE);
        let load = if (8..18).contains(&(zone.local(time) / (60 * MINUTE) % 24)) { 100.0 } else { 20.0 };
        let verdict = sensor.observe(&settings, time, load + noise, HAZARD);
        assert!(hour < 20_523 * 24 || verdict.concern < 0.0, "{time}: {verdict:?}");
    }
}

#[test]
fn a_declared_season_waits_for_a_cycle_and_none_is_learned_when_off() {
    let values = readings(7, 2000, |s| s.noise() + 30.0 * f64::from(s.index % 200 < 80));
    let declared = Settings { season: Season::Every(Duration::from_secs(200)), ..Settings::default() };
    assert!(matches!(fed(&declared, SECOND, &values[..150]).progress(), Some((140..=150, 200))));
    let [low, high] = fed(&declared, SECOND, &values[..1850]).band().unwrap();
    assert!(low > 24.0 && high < 36.0, "{low} to {high}");
    assert_eq!(streams::alarms(&declared, SECOND, &values), []);

    let daily = readings(7, 3000, |s| s.noise() + 30.0 * s.cycle(288.0));
    let has_cycle =
        |season| fed(&Settings { season, ..Settings::default() }, 5 * MINUTE, &daily).seed().unwrap().cycle.is_some();
    assert_eq!([Season::Auto, Season::Off].map(has_cycle), [true, false]);
}

#[test]
fn a_seeded_sensor_judges_at_once_and_knows_its_season() {
    let (settings, gap) = (Settings::default(), 5 * MINUTE);
    let values = readings(8, 3400, |s| s.noise() + 40.0 * f64::from(s.index % 288 < 100) + 20.0 * s.during(3300..3400));
    let seed = fed(&settings, gap, &values[..3000]).seed().unwrap();
    let recent: Vec<_> = (2976..3000).map(|index| (Time(index * gap), values[index as usize])).collect();
    let mut sensor = Learned::seeded(&settings, &seed, &recent);
    assert_eq!(sensor.progress(), None);
    let mut odds = 0.0;
    let first = (3000..3400).find(|&index| {
        let verdict = sensor.observe(&settings, Time(index * gap), values[index as usize], HAZARD);
        odds = (odds + HAZARD) * verdict.log_ratio.exp();
        odds > streams::THRESHOLD_ODDS
    });
    assert!(matches!(first, Some(3300..3320)), "{first:?}");
}

#[test]
fn a_gross_change_in_a_young_sensor_alarms_among_a_million() {
    let hazard = HAZARD / 1e6;
    for seed in 0..20 {
        let (mut sensor, mut odds) = (Learned::new(), 0.0);
        let raised = (0..).zip(readings(seed, 150, |s| s.noise() + 40.0 * s.during(120..150))).find(|&(index, x)| {
            let verdict = sensor.observe(&Settings::default(), Time(index * MINUTE), x, hazard);
            odds = (odds + hazard) * verdict.log_ratio.exp();
            odds > streams::THRESHOLD_ODDS
        });
        assert!(matches!(raised, Some((121..135, _))), "seed {seed}: {raised:?}");
    }
}

#[test]
fn only_wanted_changes_alarm() {
    let raised = |direction, min_change, stream: streams::Stream| {
        let settings = Settings { watch: Watch { direction, min_change, is_floor: false }, ..Settings::default() };
        streams::alarms(&settings, SECOND, &readings(9, AT + 1500, stream))
            .iter()
            .map(|it| it.raised)
            .collect::<Vec<_>>()
    };
    assert_eq!(raised(Direction::Up, 0.0, |s| s.noise() - 10.0 * s.during(1000..2000)), [0; 0]);
    assert!(matches!(raised(Direction::Down, 0.0, |s| s.noise() - 10.0 * s.step())[..], [4000..4004]));
    assert_eq!(raised(Direction::Both, 20.0, |s| s.noise() + 10.0 * s.step()), [0; 0]);
    assert!(matches!(raised(Direction::Both, 20.0, |s| s.noise() + 0.02 * s.ramp())[..], [4850..5100]));
}

#[test]
fn units_and_offset_make_no_difference() {
    let values = readings(10, AT + 100, |s| s.noise() + 3.0 * s.step());
    let raised =
        |scale: f64, offset: f64| alarms(&values.iter().map(|x| x * scale + offset).collect::<Vec<_>>())[0].raised;
    assert_eq!([raised(1e-200, 0.0), raised(1e200, 0.0), raised(1.0, 1e9)], [raised(1.0, 0.0); 3]);
}

#[test]
fn no_finite_readings_make_a_number_that_is_not() {
    const WILD: [f64; 8] = [0.0, 1.0, -1.0, 5e-324, 1e-300, 1e300, f64::MAX, f64::MIN];
    for seed in 0..60 {
        let values = readings(seed, 700, |s| {
            s.state = if s.rng.random_bool(0.5 / (1 + seed) as f64) { WILD[s.rng.random_range(0..8)] } else { s.state };
            if s.rng.random_bool(0.5) { s.state } else { s.state * s.rng.random_range(0.9..1.0) }
        });
        let season = [Season::Auto, Season::Every(Duration::from_secs(9000))][seed as usize % 2];
        let settings = Settings { season, ..Settings::default() };
        let (low, high) = values.iter().fold((f64::MAX, f64::MIN), |(low, high), &x| (low.min(x), high.max(x)));
        for Change { kind, before, after, .. } in
            streams::alarms(&settings, 30 * MINUTE, &values).iter().map(|it| it.change)
        {
            assert!(
                kind == ChangeKind::Spread || [before, after].iter().all(|x| (low..=high).contains(x)),
                "seed {seed}"
            );
        }
        assert!(fed(&settings, 30 * MINUTE, &values).band().into_iter().flatten().all(f64::is_finite), "seed {seed}");
    }
}

#[test]
fn a_wild_spell_leaves_it_able_to_see() {
    let raised = alarms(&readings(11, AT + 100, |s| s.noise() + 1e30 * s.during(1000..1100) + 6.0 * s.step()));
    assert_eq!(raised[0].change.since.0, 1000);
    assert!(matches!(raised[..], [_, ref last] if (AT..AT + 8).contains(&last.raised)), "{raised:?}");
}

#[test]
fn a_snapshot_changes_nothing_and_is_small() {
    let (settings, values) = (Settings::default(), readings(12, 30_000, |s| s.noise() + 9.0 * s.cycle(1440.0)));
    let mut sensor = fed(&settings, MINUTE, &values[..25_000]);
    let bytes = postcard::to_stdvec(&sensor).unwrap();
    assert!(bytes.len() < 8192, "{} bytes", bytes.len());
    let mut copy: Learned = postcard::from_bytes(&bytes).unwrap();
    for (index, &x) in (25_000..).zip(&values[25_000..]) {
        let [a, b] = [&mut sensor, &mut copy].map(|it| it.observe(&settings, Time(index * MINUTE), x, HAZARD));
        assert_eq!(a, b);
    }
}
