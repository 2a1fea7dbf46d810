//! Sensors that stop.

use super::*;

/// Every ten seconds, with the ticks between.
fn report(net: &mut Timeline, seconds: Range<i64>, sensors: &[&str]) {
    for second in seconds.step_by(10) {
        net.send(second, &sensors.iter().map(|&name| (name, 1.0)).collect::<Vec<_>>());
        net.wait(second..second + 10);
    }
}

#[test]
fn a_quiet_node_is_one_alarm_until_all_its_sensors_are_back() {
    let mut net = Timeline::new("");
    report(&mut net, 0..100, &["a/x", "a/y", "b/x", "c/x"]);
    report(&mut net, 100..300, &["b/x", "c/x"]);
    assert_eq!(net.story(), ["silence a open"]);
    assert_eq!(net.events[0].summary, "a: nothing from a/x, a/y since time 90");
    assert_eq!((net.events[0].raised_at, net.sensor("a/y").status), (at(150), SensorState::Silent));
    report(&mut net, 300..320, &["a/x", "b/x", "c/x"]);
    assert_eq!(net.story(), ["silence a open"]);
    report(&mut net, 320..330, &["a/y"]);
    assert_eq!(net.story(), ["silence a recovered"]);
}

#[test]
fn when_most_go_quiet_together_it_is_one_alarm_for_the_network() {
    let mut net = Timeline::new("silent_after = '30s'");
    for second in 0..100 {
        net.send(second, &[(["a", "b", "c", "d", "e"][second as usize % 5], 1.0)]);
    }
    net.wait(100..200);
    assert_eq!(net.story(), ["silence ? open"]);
    report(&mut net, 200..300, &["a", "b", "c", "d"]);
    assert_eq!(net.story(), ["silence ? recovered", "silence e open"]);
}

#[test]
fn the_servers_downtime_is_not_silence() {
    let mut net = Timeline::new("");
    report(&mut net, 0..50, &["a"]);
    net.apply(Entry::Resume { now: at(5000) });
    net.wait(5000..5055);
    assert_eq!(net.events, []);
    net.wait(5055..5100);
    assert_eq!((net.events[0].changed_at, net.events[0].raised_at), (at(40), at(5060)));
    assert!(!net.detector.needs_tick(at(100_000)), "an idle network logs nothing");
}

#[test]
fn a_slow_sensor_gets_twice_its_longest_gap() {
    let mut net = Timeline::new("");
    net.send(0, &[("a", 1.0)]);
    net.wait(0..600);
    net.send(600, &[("a", 1.0)]);
    net.wait(600..2000);
    assert_eq!(net.events.iter().map(|alarm| alarm.raised_at).collect::<Vec<_>>(), [at(1800)]);
}

#[test]
fn history_ended_series_and_never_are_not_silent() {
    let mut net = Timeline::new(
        "discover = true\nnodes.n = {}\nsensors.ended.nodes = ['n']\nsensors.never = { nodes = ['n'], silent_after = 'never' }",
    );
    net.history = true;
    report(&mut net, 0..50, &["recorded"]);
    net.history = false;
    report(&mut net, 50..100, &["ended", "never"]);
    let mut batch = Batch::default();
    let ended = batch.add_name("ended");
    batch.ended.push(ended);
    net.post(100, &batch);
    net.wait(100..1000);
    assert_eq!(net.events, []);
}
