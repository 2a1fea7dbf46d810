//! Clocks, and what becomes of each reading.

use super::*;
use crate::observation::{Origin, StepInference, When};

const ONE: &str = "change_probability = 0.01\nnodes.n = {}\nsensors.s = { nodes = ['n'], log_likelihood_ratio = true }";

fn after_steps(steps: f64) -> f64 {
    1.0 - 0.99_f64.powf(steps)
}

#[test]
fn each_new_time_is_a_step_and_a_node_keeps_its_own_clock() {
    let mut net = Timeline::new(PAIR);
    net.send(10, &[("a", 0.0)]);
    net.send(500, &[("a", 0.0)]);
    net.send(400, &[("ab", 0.0)]);
    assert_close(net.node("a"), 1.0 - 0.999 * 0.999);
    assert_close(net.node("b"), 0.001);
}

#[test]
fn with_a_step_gaps_count_in_fractions_and_up_to_a_hundred() {
    let mut net = Timeline::new(&format!("step = '2s'\n{ONE}"));
    for (second, steps) in [(0, 1.0), (1, 1.5), (7, 4.5), (10_000, 104.5)] {
        net.send(second, &[("s", 0.0)]);
        assert_close(net.node("n"), after_steps(steps));
    }
}

#[test]
fn each_untimed_observation_is_a_step() {
    let mut net = Timeline::new(&format!("step = '1h'\n{ONE}"));
    let untimed = (Stamp::default(), &[("s", 0.0)][..]);
    assert_eq!(net.post(5, &batch_of(Naming::Plain, &[untimed.clone(), untimed.clone(), untimed])).0.accepted, 3);
    assert_close(net.node("n"), after_steps(3.0));
}

#[test]
fn retrying_a_batch_changes_nothing_even_with_equal_times() {
    let mut net = Timeline::new(ONE);
    let readings = [(1, 0.5), (2, 0.1), (2, 0.2), (2, 0.3)].map(|(second, x)| (at(second), [("s", x)]));
    let observations: Vec<_> = readings.iter().map(|(time, readings)| ((*time).into(), &readings[..])).collect();
    let batch = batch_of(Naming::Plain, &observations);
    assert_eq!(net.post(3, &batch).0.accepted, 4);
    let before = net.detector.posterior(&Page::ALL, false);
    assert_eq!(net.post(4, &batch).0, Receipt { stale: 4, ..Receipt::default() });
    assert_eq!(net.detector.posterior(&Page::ALL, false), before);
    assert!(!net.sensor("s").stale);

    let notes: Vec<_> = (5..15).flat_map(|second| net.post(second, &batch).0.notes).collect();
    assert!(matches!(&notes[..], [note] if note.contains("\"s\" keep arriving stale")), "{notes:?}");
    assert!(net.sensor("s").stale);
    net.send(20, &[("s", 0.0)]);
    assert!(!net.sensor("s").stale);
}

#[test]
fn a_device_with_no_clock_uses_age_and_sequence() {
    let mut net = Timeline::new(ONE);
    let mut send = |second, source: &str, sequence| {
        let origin = Some(Box::new(Origin { source: source.to_owned(), sequence }));
        let stamp = Stamp { when: When::Ago(Duration::from_secs(3)), origin, inference: None };
        net.post(second, &batch_of(Naming::Plain, &[(stamp, &[("s", 0.0)])])).0.accepted
    };
    assert_eq!(
        [send(10, "x", 7), send(11, "x", 7), send(12, "x", 6), send(13, "y", 1), send(14, "x", 8)],
        [1, 0, 0, 1, 1]
    );
    assert_eq!(net.sensor("s").time, Some(at(11)));
}

#[test]
fn bad_readings_get_a_reason_and_the_good_ones_are_kept() {
    let mut net = Timeline::new(
        "inference = 'pairwise'
         nodes = { a = {}, b = {} }
         sensors.flow = { nodes = ['a', 'b'] }
         sensors.count = { nodes = ['a'], before = { kind = 'poisson', rate = 1 }, after = { kind = 'poisson', rate = 2 } }",
    );
    let exact = Stamp { inference: Some(StepInference::Exact), ..at(1000).into() };
    let batch = batch_of(
        Naming::Plain,
        &[
            (at(1000).into(), &[("flow", 1.0), ("flwo", 1.0), ("count", -3.0), ("count", f64::NAN)]),
            (at(1001).into(), &[("flow", f64::INFINITY), ("count", 2.0)]),
            (at(1_000_000).into(), &[("flow", 1.0)]),
            (exact, &[("flow", 2.0)]),
        ],
    );
    let (receipt, rejected) = net.post(1001, &batch);
    assert_eq!((receipt.accepted, receipt.missing), (2, 1));
    let expected = [
        (0, "did you mean `flow`?"),
        (0, "the value is -3, must be a whole number"),
        (1, "must be finite"),
        (2, "looks like milliseconds"),
        (3, "solved exactly"),
    ];
    assert_eq!(rejected.len(), expected.len());
    for (got, (observation, words)) in rejected.iter().zip(expected) {
        assert!(got.observation == observation && got.reason.contains(words), "{got:?}");
    }
}

#[test]
fn a_held_value_stands_at_each_step_even_when_nothing_arrives() {
    let mut net = Timeline::new(&format!("step = '1s'\n{}", ONE.replace("true }", "true, hold = true }")));
    net.send(0, &[("s", -1.0)]);
    net.send(50, &[("s", 1.0)]);
    assert!(net.node("n") < 0.05);
    net.wait(51..70);
    assert_eq!(net.story(), ["change n open"]);
    assert_eq!((net.events[0].changed_at, net.events[0].raised_at), (at(50), at(58)));
    assert_eq!(net.detector.summary().accepted, 2);
}

#[test]
fn without_a_step_a_held_value_stands_at_each_new_time() {
    let mut net = Timeline::new(&PAIR.replacen("true }", "true, hold = true }", 1));
    net.send(0, &[("a", 2.0)]);
    net.repeat(1..10, &[("b", -1.0)]);
    assert_eq!(net.story(), ["change a open"]);
}

#[test]
fn false_alarm_every_sets_the_prior() {
    let mut net = Timeline::new(&format!("step = '1s'\nfalse_alarm_every = '1e6'\n{}", PAIR.replace("change_", "#")));
    net.send(0, &[("a", 0.0)]);
    assert_close(net.node("a"), 1e-4 / 2.0);
}

#[test]
fn holds_outlast_an_edit() {
    let held = format!("step = '1s'\n{}", ONE.replace("true }", "true, hold = true }"));
    let mut net = Timeline::new(&held);
    net.send(0, &[("s", 1.0)]);
    net.edit(&format!("{held}\nnodes.other = {{}}"));
    net.wait(1..30);
    assert_eq!(net.story(), ["change n open"]);
}

#[test]
fn one_reading_from_the_future_blinds_nothing() {
    for name in ["x", "s"] {
        let mut net = Timeline::new(&format!("discover = true\n{ONE}"));
        net.spells(name, &[(-5.0, 300)]);
        net.post(300, &batch_of(Naming::Plain, &[(at(600).into(), &[(name, -5.0)])]));
        net.noise(300..320, &[(name, -5.0)]);
        net.noise(320..330, &[(name, 30.0)]);
        assert_eq!((net.open().len(), net.events[0].changed_at), (1, at(320)));
    }
}

#[test]
fn blocks_that_overtake_each_other_all_count_and_count_once() {
    let mut net = Timeline::new("");
    net.spells("x", &[(0.0, 100)]);
    let mut send = |block: i64| {
        let rows: Vec<_> = (100 + 5 * block..105 + 5 * block).map(|second| (second, [("x", net.draw())])).collect();
        let observations: Vec<_> = rows.iter().map(|(second, row)| (at(*second).into(), &row[..])).collect();
        net.post(200, &batch_of(Naming::Plain, &observations)).0.accepted
    };
    assert_eq!([3, 1, 7, 0, 5, 2, 6, 4].map(&mut send), [5; 8]);
    assert_eq!([0, 1, 2, 3, 4, 5, 6].map(&mut send), [0; 7]);
    assert!(net.detector.history(&[], None).unwrap()[0].time.is_sorted());
}

#[test]
fn a_backlog_of_untimed_totals_raises_nothing() {
    let mut net = Timeline::new("silent_after = 'never'\nrules = [{ sensors = '*', counter = true }]");
    let mut total = 0.0;
    for second in 0..900 {
        total += 100.0 + net.draw() + if second < 800 { 0.0 } else { 50.0 };
        let arrival = if (400..600).contains(&second) { Time(at(599).0 + second * 1_000_000) } else { at(second) };
        let batch = batch_of(Naming::Plain, &[(Stamp::default(), &[("x", total)])]);
        let entry = net.detector.resolve(&batch, Some(arrival), false).0;
        net.apply(entry);
    }
    assert_eq!(net.alarms().iter().map(|alarm| alarm.changed_at).collect::<Vec<_>>(), [at(800)]);
}
