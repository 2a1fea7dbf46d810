//! A new definition for a running network.

use super::*;

#[test]
fn unchanged_parts_keep_their_alarms_whatever_their_new_positions() {
    let mut net = Timeline::new(&format!("{PAIR}\ngroups.g.any = ['b']"));
    net.repeat(0..5, &[("a", 4.0), ("b", 4.0)]);
    net.edit(
        "change_probability = 1e-3
         nodes = { c = {}, d = {}, b = {} }
         sensors.c = { nodes = ['c'] }
         sensors.b = { nodes = ['b'], log_likelihood_ratio = true }
         groups = { f.any = ['c'], g.any = ['b'] }",
    );
    net.repeat(5..6, &[("b", 4.0)]);
    assert_eq!(net.story(), ["change a closed", "change b open", "group g open"]);
    net.repeat(6..20, &[("b", -4.0)]);
    assert_eq!(net.story(), ["change a closed", "change b recovered", "group g recovered"]);
}

#[test]
fn discovered_sensors_keep_what_they_learned_unless_a_new_rule_alters_them() {
    let levels = [("x", 0.0), ("y", 0.0), ("z", 0.0)];
    let mut net = Timeline::new("");
    net.noise(0..300, &levels);
    net.noise(300..400, &[("x", 30.0)]);
    net.edit("rules = [{ sensors = 'y', counter = true }, { sensors = 'z', ignore = true }]");
    let states: Vec<_> = net.detector.status(&Page::ALL).sensors.iter().map(|sensor| sensor.status).collect();
    assert_eq!(states, [SensorState::Changed, SensorState::Learning]);
    net.noise(400..500, &[("x", 0.0)]);
    assert_eq!(net.story(), ["change x recovered"]);
}

#[test]
fn a_refused_edit_changes_nothing() {
    let mut net = Timeline::new(PAIR);
    net.apply(Entry::Limit(Limits { max_sensors: 1, ..Limits::default() }));
    let before = snapshot(&net.detector);
    let too_many = definition("nodes.n = {}\nsensors = { x.nodes = ['n'], y.nodes = ['n'] }");
    assert!(matches!(net.detector.apply(&Entry::Define(Box::new(too_many))), Err(Error::Limit(_))));
    assert_eq!(snapshot(&net.detector), before);
}
