//! The life of change and group alarms.

use super::*;

#[test]
fn one_incident_is_raised_then_located_then_recovers() {
    let mut net = Timeline::new(PAIR);
    net.repeat(0..10, &[("a", -1.0), ("b", -1.0), ("ab", -1.0)]);
    net.repeat(10..14, &[("ab", 3.0)]);
    assert_eq!(net.story(), ["change ? open"]);
    let raised = net.events[0].clone();
    assert_eq!((raised.changed_at, raised.raised_at, raised.is_new()), (at(10), at(13), true));
    assert_eq!(raised.suspects.len(), 2);
    assert_eq!(raised.labels, Labels::from([("site".into(), "north".into()), ("part".into(), "a".into())]));

    net.repeat(14..20, &[("a", 2.0), ("b", -1.0), ("ab", 3.0)]);
    net.repeat(20..60, &[("a", -2.0), ("b", -1.0), ("ab", -3.0)]);
    assert_eq!(net.story(), ["change a recovered"]);
    assert_eq!(net.events.len(), 3);
    let ended = &net.events[2];
    assert_eq!((ended.located_at, ended.recovered_at), (Some(at(15)), Some(at(20))));
    assert_eq!((names(ended), &*ended.suspects[0].node, &ended.labels), (vec!["ab", "a"], "a", &raised.labels));
    assert_eq!(serde_json::from_str::<Alarm>(&serde_json::to_string(ended).unwrap()).unwrap(), *ended);
}

#[test]
fn a_second_node_gets_its_own_alarm() {
    let mut net = Timeline::new(PAIR);
    net.repeat(0..5, &[("a", 4.0), ("ab", 4.0)]);
    net.repeat(5..10, &[("a", 4.0), ("b", 4.0), ("ab", 4.0)]);
    assert_eq!(net.story(), ["change a open", "change b open"]);
    net.repeat(10..60, &[("a", 4.0), ("b", -4.0), ("ab", 4.0)]);
    assert_eq!(net.story(), ["change a open", "change b recovered"]);
}

#[test]
fn closing_rearms_and_ids_are_not_reused() {
    let mut net = Timeline::new(PAIR);
    net.repeat(0..5, &[("a", 4.0)]);
    net.close("net-1", 6);
    assert!(net.node("a") < 1e-9);
    assert!(matches!(net.detector.apply(&Entry::Close { alarm: "net-1".into(), at: at(7) }), Err(Error::NotFound(_))));
    net.repeat(10..15, &[("a", 4.0)]);
    assert_eq!(net.story(), ["change a closed", "change a open"]);
    assert_eq!((&*net.alarms()[1].id, net.alarms()[1].changed_at), ("net-2", at(10)));
}

#[test]
fn a_known_sensor_says_what_moved() {
    let mut net = Timeline::new(
        "nodes.pump = {}
         [sensors.flow]
         nodes = ['pump']
         before = { kind = 'gaussian', mean = 12.1, sd = 1 }
         after = { kind = 'gaussian', mean = 9, sd = 1 }",
    );
    net.repeat(1_767_225_500..1_767_225_590, &[("flow", 12.0)]);
    net.repeat(1_767_225_590..1_767_225_800, &[("flow", 9.4)]);
    assert_eq!(net.events[0].summary, "pump: flow fell from 12.1 to 9.4 since 2025-12-31T23:59:50Z");
    let [(id, excerpt)] = &net.excerpts[..] else { panic!("{:?}", net.excerpts) };
    let track = &excerpt.tracks[0];
    assert_eq!((&**id, track.min[0], track.max.last(), track.normal), ("net-1", 12.0, Some(&9.4), Some([9.1, 15.1])));
    assert!(track.probability[0] < 0.01 && track.probability.last() > Some(&0.99));
}

#[test]
fn groups_follow_any_or_all_of_their_nodes() {
    let mut net = Timeline::new(&format!("{PAIR}\ngroups.either.any = ['a', 'b']\ngroups.both.all = ['a', 'b']"));
    net.repeat(0..5, &[("a", 4.0)]);
    assert_eq!(net.story(), ["change a open", "group either open"]);
    net.repeat(5..10, &[("b", 4.0)]);
    net.repeat(10..20, &[("a", -4.0)]);
    assert_eq!(net.story(), ["change a recovered", "group either open", "change b open", "group both recovered"]);
    net.close("net-2", 20);
    assert_eq!(net.story()[1..3], ["group either closed", "change b closed"]);
}

#[test]
fn an_alarm_on_a_hub_has_bounded_lists_and_events() {
    let sensors: Vec<_> = (0..200).map(|i| format!("s{i}")).collect();
    let declared = sensors.iter().map(|s| {
        format!("nodes.{s} = {{}}\nsensors.{s} = {{ nodes = ['hub', '{s}'], log_likelihood_ratio = true }}\n")
    });
    let mut net = Timeline::new(&format!("nodes.hub = {{}}\n{}", declared.collect::<String>()));
    for second in 0..3 {
        net.send(second, &sensors.iter().map(|name| (name.as_str(), 1.0)).collect::<Vec<_>>());
    }
    assert_eq!(net.story(), ["change hub open"]);
    let alarm = &net.events[0];
    assert_eq!((net.events.len(), alarm.sensors.len(), alarm.suspects.len(), alarm.sensor_count), (1, 20, 20, 200));
    assert!(alarm.summary.contains("and 197 more sensors"), "{}", alarm.summary);
}

#[test]
fn a_warm_start_raises_nothing() {
    let mut net = Timeline::new(PAIR);
    net.history = true;
    net.repeat(0..10, &[("a", 4.0)]);
    net.history = false;
    assert_eq!(net.detector.open_alarms().count(), 0);
    net.repeat(10..20, &[("a", -1.0)]);
    assert_eq!(net.events, []);
    net.repeat(20..25, &[("a", 4.0)]);
    assert_eq!((net.story(), &*net.events[0].id), (vec!["change a open".to_owned()], "net-1"));
}
