//! Three instances under load, while things break.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::fleet::{Fleet, is_ready};
use super::load::{Load, NETWORKS, Plant, name};
use super::nats::Nats;
use super::wire::Wire;
use crate::server::eventually;

#[test]
fn owners_are_killed_paused_and_cut_off() {
    let Some(nats) = Nats::start(1, "") else { return };
    let (plant, wires) = (Plant::new(), [(); 3].map(|()| Wire::to(nats.nodes[0].port)));
    let mut fleet = Fleet::start(&plant.setup, &wires.each_ref().map(Wire::url));
    let load = Load::start(&fleet.urls);
    fleet.settle(NETWORKS);
    load.advance();

    let notifies = |i: &usize| fleet[*i].log().contains("sending notifications to");
    let notifier = eventually("a notifier", || (0..3).find(notifies));
    drop(fleet.remove(notifier));
    load.advance();
    fleet.fill();
    fleet.settle(NETWORKS);

    let paused = &fleet[fleet.owner(&name(0))];
    paused.signal("STOP");
    load.advance();
    // This waits in the socket, and is the first thing that the instance sees.
    let (acked, mut question) = (load.acked(0), TcpStream::connect(paused.address()).unwrap());
    write!(question, "GET /v1/networks/{}/posterior HTTP/1.0\r\n\r\n", name(0)).unwrap();
    paused.signal("CONT");
    let mut answer = String::new();
    question.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    let fresh = serde_json::from_str::<serde_json::Value>(body).unwrap()["accepted"].as_u64() >= Some(acked);
    assert!(fresh || head.contains(" 503 "), "{acked} were acknowledged, but: {answer}");
    eventually("the news", || paused.log().contains("the lease was lost").then_some(()));
    fleet.settle(NETWORKS);

    let isolated = fleet.owner(&name(0));
    wires[isolated].cut();
    load.advance();
    assert!(!is_ready(&fleet[isolated]));
    wires[isolated].mend();
    fleet.settle(NETWORKS);
    plant.check(&fleet, load);
}

#[test]
fn a_nats_node_dies_and_then_an_owner() {
    let Some(mut nats) = Nats::start(3, "") else { return };
    let plant = Plant::new();
    let mut fleet = Fleet::start(&plant.setup, &vec![nats.urls(); 3]);
    let replicas: Vec<_> = nats.streams(0).iter().map(|stream| stream["config"]["num_replicas"].clone()).collect();
    assert_eq!(replicas, [3; 6]);
    let load = Load::start(&fleet.urls);
    load.advance();

    let leader = nats.leader_of("ONSET_LOG");
    nats.nodes[leader].kill();
    load.advance();
    drop(fleet.remove(fleet.owner(&name(0))));
    load.advance();
    nats.nodes[leader].start();
    fleet.settle(NETWORKS);
    plant.check(&fleet, load);
}

#[test]
fn a_rolling_restart_hands_networks_over() {
    let Some(mut nats) = Nats::start(1, "") else { return };
    let plant = Plant::new();
    let mut fleet = Fleet::start(&plant.setup, &vec![nats.urls(); 3]);
    let load = Load::start(&fleet.urls);
    for turn in 0..3 {
        load.advance();
        assert!(fleet.remove(turn).stop().success());
        fleet.fill();
        fleet.settle(NETWORKS);
    }
    // Each hand-over wrote a snapshot and trimmed the log. All of that must outlast a restart of everything.
    (0..3).for_each(|turn| assert!(fleet.remove(turn).stop().success()));
    nats.nodes[0].kill();
    nats.nodes[0].start();
    fleet.fill();
    load.advance();
    plant.check(&fleet, load);
}
