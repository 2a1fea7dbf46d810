//! Alarms from sensors that learn. The shifts are large, so that these test the rules and not the sensor.

use super::*;

#[test]
fn an_alarm_outlasts_relearning_and_ends_when_the_old_normal_returns() {
    let mut net = Timeline::new("nodes.pump = {}\ngroups.line.any = ['pump']");
    net.noise(0..5, &[("pump/flow", 50.0)]);
    assert_eq!(net.sensor("pump/flow").status, SensorState::Learning);
    net.noise(5..300, &[("pump/flow", 50.0)]);
    net.noise(300..700, &[("pump/flow", 30.0)]);
    assert_eq!(net.story(), ["change pump open", "group line open"]);
    assert!(net.node("pump") < 0.01, "it has re-armed");
    assert_eq!(net.sensor("pump/flow").status, SensorState::Changed);

    net.noise(700..1000, &[("pump/flow", 50.0)]);
    assert_eq!(net.story(), ["change pump recovered", "group line recovered"]);
    assert_eq!((net.alarms()[0].changed_at, net.alarms()[0].recovered_at), (at(300), Some(at(700))));
}

#[test]
fn sensors_that_have_learned_a_fault_do_not_outvote_a_known_one() {
    let mut net = Timeline::new(
        "discover = true
        nodes.p = {}
        [sensors.known]
        nodes = ['p']
        before = { kind = 'gaussian', mean = 0, sd = 1 }
        after = { kind = 'gaussian', mean = 1, sd = 1 }",
    );
    let levels = |fault: f64| [("known", fault), ("p/a", 15.0 * fault), ("p/b", 15.0 * fault), ("p/c", 0.0)];
    net.noise(0..500, &levels(0.0));
    net.noise(500..3000, &levels(1.0));
    assert_eq!(net.story(), ["change p open"]);
    assert!(net.node("p") > 0.99);
    net.noise(3000..5000, &levels(0.0));
    assert_eq!(net.story()[0], "change p recovered");
    assert!(net.alarms()[1..].iter().all(|alarm| alarm.warned_at.is_none()), "{:?}", net.story());
}

#[test]
fn one_probe_changes_alone_and_all_of_them_are_the_node() {
    let probes = |levels: [f64; 4]| ["p/a", "p/b", "p/c", "p/d"].into_iter().zip(levels).collect::<Vec<_>>();
    let mut net = Timeline::new("");
    net.noise(0..300, &probes([0.0; 4]));
    net.noise(300..400, &probes([0.0, 15.0, 0.0, 0.0]));
    net.noise(400..700, &probes([0.0; 4]));
    net.noise(700..900, &probes([15.0; 4]));
    assert_eq!(net.story(), ["change ? recovered", "change p open"]);
    assert_eq!((names(&net.alarms()[0]), net.alarms()[1].sensor_count), (vec!["p/b"], 4));
}

#[test]
fn sensors_that_cross_together_are_one_alarm_if_any_links_them() {
    let mut net = Timeline::new(
        "nodes = { a = {}, b = {} }
        sensors = { a1.nodes = ['a'], a2.nodes = ['a'], b1.nodes = ['b'], b2.nodes = ['b'], ab.nodes = ['a', 'b'] }",
    );
    let levels = |fault| [("a1", fault), ("a2", 0.0), ("b1", fault), ("b2", 0.0), ("ab", fault)];
    net.noise(0..300, &levels(0.0));
    net.noise(300..400, &levels(50.0));
    assert_eq!((net.alarms().len(), names(&net.events[0])), (1, vec!["ab", "a1", "b1"]));
}

#[test]
fn a_sudden_change_that_begins_well_after_another_is_its_own_incident() {
    for (start, alarms) in [(310, 1), (335, 2)] {
        let probes = |a, b| [("p/a", a), ("p/b", b), ("p/c", 0.0), ("p/d", 0.0)];
        let mut net = Timeline::new("");
        net.noise(0..300, &probes(0.0, 0.0));
        net.noise(300..start, &probes(50.0, 0.0));
        net.noise(start..400, &probes(50.0, 50.0));
        assert_eq!(net.alarms().len(), alarms, "the second began at {start}");
    }
}

#[test]
fn probes_that_share_their_noise_count_once_even_in_separate_requests() {
    let mut net = Timeline::new("");
    for second in 0..3000 {
        let shared = net.draw();
        for name in ["p/a", "p/b", "p/c", "p/d", "p/e", "p/f"] {
            let own = net.draw() / 100.0;
            net.send(second, &[(name, shared + own)]);
        }
    }
    assert_eq!(net.events, []);
}

#[test]
fn a_limit_alarms_at_once_and_hovering_at_it_is_one_alarm() {
    let mut net = Timeline::new("nodes.n = {}\nsensors.t = { nodes = ['n'], limits = { max = 40 } }");
    for (second, value) in (0..).zip([38.0, 41.5, 39.0, 41.0, 39.0, 39.5, 38.0, 38.5, 45.0]) {
        net.send(second, &[("t", value)]);
    }
    assert_eq!(net.story(), ["change n recovered", "change n open"]);
    assert_eq!(net.events[0].summary, "n: t is 41.5, above its limit of 40 since time 1");
    assert_eq!((net.events[0].raised_at, net.events[1].recovered_at), (at(1), Some(at(4))));

    net.close("net-2", 9);
    net.repeat(10..20, &[("t", 45.0)]);
    assert_eq!(net.story()[1..], ["change n closed"]);
}

#[test]
fn a_counter_is_watched_by_its_rate_through_a_reset() {
    let mut net = Timeline::new("");
    net.naming = Naming::Prometheus;
    let mut total = 0.0;
    for second in 0..500 {
        total = if second == 200 { 0.0 } else { total + net.draw() + if second < 400 { 100.0 } else { 130.0 } };
        net.send(second, &[(r#"web:9100/requests_total{job="api"}"#, total)]);
    }
    assert_eq!(net.story(), ["change web:9100 open"]);
    let alarm = &net.events[0];
    assert!(alarm.sensors[0].rate && (alarm.sensors[0].before.unwrap() - 100.0).abs() < 3.0, "{alarm:?}");
    assert_eq!((alarm.changed_at, &*alarm.labels["instance"], &*alarm.labels["job"]), (at(400), "web:9100", "api"));
}

#[test]
fn a_change_inside_a_season_is_told_in_the_sensors_units() {
    let mut net = Timeline::new("[[rules]]\nsensors = '*'\nseason = '100s'");
    for second in 0..1200 {
        let level = if second % 100 < 40 { 300.0 } else { 100.0 } + if second >= 710 { 20.0 } else { 0.0 };
        net.noise(second..second + 1, &[("x", level)]);
    }
    assert_eq!(net.story(), ["change x open"]);
    assert!((net.events[0].sensors[0].before.unwrap() - 300.0).abs() < 5.0, "{:?}", net.events[0]);
}

#[test]
fn more_noise_is_called_that_even_if_its_first_readings_look_like_a_step() {
    let mut net = Timeline::new("");
    net.noise(0..500, &[("p/a", 0.0)]);
    net.noise(500..503, &[("p/a", 12.0)]);
    for second in 503..900 {
        let value = 10.0 * (2.4 * second as f64).sin();
        net.send(second, &[("p/a", value)]);
    }
    assert_eq!(net.story(), ["change p open"]);
    assert!(net.alarms()[0].sensors[0].is_of_spread(), "{:?}", net.alarms());
}

#[test]
fn a_sensor_that_hardly_moved_does_not_keep_a_warning_open() {
    let mut net = Timeline::new("");
    let levels = |errors, volts| [("p/errors", errors), ("p/volts", 1e6 + volts), ("p/other", 0.0)];
    net.noise(0..500, &levels(0.0, 0.0));
    net.noise(500..550, &levels(100.0, 30.0));
    net.noise(550..700, &levels(0.0, 30.0));
    let [warning, rest] = &net.alarms()[..] else { panic!("{:?}", net.story()) };
    assert_eq!((warning.recovered_at, warning.sensor_count), (Some(at(550)), 2));
    assert_eq!((names(rest), rest.warned_at, rest.ended_at, rest.changed_at), (vec!["p/volts"], None, None, at(500)));
}

#[test]
fn an_outage_is_an_incident_of_its_own_unless_it_comes_together_with_a_lesser_warning() {
    for (wait, incidents) in [(2, 1), (4, 2), (5, 2), (10, 2)] {
        let mut net = Timeline::new("");
        net.noise(0..600, &[("p/errors", 0.0)]);
        let mut second = 600;
        while second < 700 && net.events.iter().all(|alarm| alarm.warned_at.is_none()) {
            net.noise(second..second + 1, &[("p/errors", 20.0)]);
            second += 1;
        }
        net.noise(second..second + wait - 1, &[("p/errors", 20.0)]);
        net.noise(second + wait - 1..second + 30, &[("p/errors", 5000.0)]);
        let paged: std::collections::BTreeSet<_> = net.alarms().into_iter().map(|alarm| alarm.incident).collect();
        assert_eq!(paged.len(), incidents, "after {wait} readings: {:?}", net.story());
    }
}
