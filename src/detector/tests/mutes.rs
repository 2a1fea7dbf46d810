//! A mute silences; it does not approve.

use super::*;

const WEEK: i64 = 7 * 86_400;

#[test]
fn what_is_still_changed_alarms_when_the_mute_ends_and_the_rollback_raises_nothing() {
    let mut net = Timeline::new("nodes.x = {}\ngroups.g.any = ['x']");
    net.noise(0..300, &[("x", 0.0), ("y", 0.0)]);
    net.mute(&["x", "y"], 300..500);
    net.noise(300..350, &[("x", 50.0), ("y", 50.0)]);
    net.noise(350..500, &[("x", 50.0), ("y", 0.0)]);
    assert_eq!((net.events.len(), net.sensor("x").status), (0, SensorState::Muted));
    net.wait(500..501);
    assert_eq!(net.story(), ["change x open", "group g open"]);
    assert_eq!((net.events[0].changed_at, net.events[0].raised_at), (at(300), at(500)));
    net.noise(501..700, &[("x", 0.0), ("y", 0.0)]);
    assert_eq!(net.story(), ["change x recovered", "group g recovered"]);
    let typo = Entry::Mute { nodes: vec!["z".into()], until: at(900), at: at(800) };
    assert!(matches!(net.detector.apply(&typo), Err(Error::NotFound(_))));
}

#[test]
fn readings_from_inside_a_mute_are_covered_when_they_arrive_after_it() {
    for (after, story) in [(0.0, &[][..]), (50.0, &["change x open"])] {
        let mut net = Timeline::new("silent_after = 'never'");
        net.spells("x", &[(0.0, 300)]);
        net.mute(&[], 300..400);
        net.wait(400..420);
        for second in 300..420 {
            let value = net.draw() + if second < 350 { 50.0 } else { after };
            net.post(420, &batch_of(Naming::Plain, &[(at(second).into(), &[("x", value)])]));
        }
        assert_eq!(net.story(), story);
    }
}

#[test]
fn mutes_add_up() {
    let mut net = Timeline::new("nodes = { a = {}, b = {}, c = {} }");
    let ends = |net: &Timeline| -> Vec<_> {
        net.detector.nodes(&Page::ALL).nodes.iter().map(|node| node.muted_until.map_or(0.0, Time::seconds)).collect()
    };
    net.mute(&["a"], 0..WEEK);
    net.mute(&[], 1..2);
    net.wait(2..3);
    assert_eq!(ends(&net), [WEEK as f64, 0.0, 0.0]);
    net.mute(&[], 10..1000);
    net.mute(&["b"], 11..12);
    net.mute(&["c"], 12..12);
    assert_eq!(ends(&net), [WEEK as f64, 1000.0, 0.0]);
    net.mute(&[], 20..20);
    assert_eq!(ends(&net), [0.0; 3]);
}

#[test]
fn a_muted_node_is_neither_silent_nor_retired() {
    let mut net = Timeline::new("");
    net.spells("x", &[(0.0, 100)]);
    net.mute(&["x"], 100..2 * WEEK);
    net.apply(Entry::Tick { now: at(2 * WEEK - 1) });
    assert_eq!((net.events.len(), net.sensor("x").status), (0, SensorState::Muted));
    net.wait(2 * WEEK..2 * WEEK + 61);
    assert_eq!(net.story(), ["silence x open"]);
}

#[test]
fn a_muted_sensor_raises_nothing_while_the_others_on_its_node_do() {
    let mut net = Timeline::new("");
    let levels = |flow, heat| [("pump/flow", flow), ("pump/heat", heat)];
    net.noise(0..300, &levels(0.0, 0.0));
    let mute = |sensor: &str| Entry::MuteSensors { sensors: vec![sensor.into()], until: at(900), at: at(300) };
    assert!(matches!(net.detector.apply(&mute("pump/flwo")), Err(Error::NotFound(_))));
    net.apply(mute("pump/flow"));
    net.noise(300..350, &levels(50.0, 0.0));
    net.noise(350..600, &[("pump/heat", 0.0)]);
    net.wait(600..601);
    assert_eq!((net.events.len(), net.sensor("pump/flow").status), (0, SensorState::Muted));
    net.noise(601..620, &[("pump/heat", 50.0)]);
    assert!(net.events.iter().any(|alarm| names(alarm).contains(&"pump/heat")));
    net.mute(&[], 620..620);
    assert!(net.open().iter().any(|alarm| names(alarm).contains(&"pump/flow")));
}

#[test]
fn a_scheduled_mute_comes_each_day_on_a_server_and_in_a_recording() {
    const DAY: i64 = 86_400;
    for is_server in [true, false] {
        let mut net = Timeline::new(&format!(
            "silent_after = 'never'\nrecovery_probability = 0.01\n{PAIR}\n[[mutes]]\nnodes = ['a']\nat = '02:00'\nfor = '1h'"
        ));
        let mut raises = |second: i64| {
            let mut send = |second, ratio| {
                let batch = batch_of(Naming::Plain, &[(at(second).into(), &[("a", ratio)])]);
                net.detector.observe(&batch, is_server.then_some(at(second)), false).0.events.len()
            };
            send(second, 20.0) + send(second + 1, -30.0) > 0
        };
        let seconds = [7000, 7200, 10_000, 10_800, DAY + 7300, DAY + 11_000];
        assert_eq!(seconds.map(&mut raises), [true, false, false, true, false, true], "{is_server}");
    }
}
