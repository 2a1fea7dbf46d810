//! Whichever instance a client talks to, it sees the same.

use reqwest::Method;
use serde_json::{Value, json};

use super::fleet::{Fleet, alarms, ask, events, get, instance, observe};
use super::nats::Nats;
use crate::mqtt;
use crate::peer::installed;
use crate::plant::{self, BROKEN, QUIET, noisy, pump};
use crate::server::{Server, Setup, eventually};

fn define(server: &Server, name: &str) {
    let (status, body) = ask(server, Method::PUT, &format!("/v1/networks/{name}"), plant::definition(name));
    assert!(matches!(status, 200 | 201), "{body}");
}

fn names(server: &Server) -> Vec<Value> {
    get(server, "/v1/networks")["networks"].as_array().unwrap().iter().map(|summary| summary["name"].clone()).collect()
}

#[test]
fn any_instance_takes_any_request() {
    let Some(nats) = Nats::start(1, "") else { return };
    let setup = Setup::new().config("[limits]\nnetworks = 3");
    let fleet = Fleet::start(&setup, &vec![nats.urls(); 3]);
    define(&fleet[0], "plant");
    define(&fleet[1], "plant.2");
    assert_eq!(ask(&fleet[2], Method::POST, "/write?db=lab", "room heat=20.5 1700000000000000000").0, 204);
    assert_eq!(ask(&fleet[0], Method::POST, "/write?db=fourth", "room heat=1").0, 400);
    fleet.settle(3);
    assert!(!setup.path("data").exists());
    for server in fleet.servers() {
        assert_eq!(names(server), ["lab", "plant", "plant.2"]);
        assert_eq!(ask(server, Method::GET, "/v1/networks/none", "").0, 404);
    }

    let [owner, near, far] = [0, 1, 2].map(|step| &fleet[(fleet.owner("plant") + step) % 3]);
    let (mut watcher, mut subscriber) =
        (far.socket("/v1/networks/plant/stream?posterior=true"), far.socket("/v1/events"));
    let mut sensor = near.socket("/v1/networks/plant/stream");
    (1..=50).for_each(|time| sensor.send(pump(time, QUIET)));
    (1..=50).for_each(|_| assert_eq!(sensor.next("ack")["accepted"], 1));
    while watcher.next("posterior")["accepted"] != 50 {}

    let ack = observe(near, "plant", pump(51, BROKEN));
    assert_eq!(json!(alarms(far, "state=open")), ack["alarms"]);
    assert_eq!(ask(far, Method::POST, "/v1/alarms/plant-1/close", "").1["outcome"], "closed");
    assert_eq!([subscriber.next("alarm"), subscriber.next("alarm")], events(owner)[..]);
    let cursor = events(near)[0]["cursor"].as_str().unwrap().to_owned();
    assert_eq!(owner.socket(&format!("/v1/events?after={cursor}")).next("alarm")["alarm"]["state"], "ended");
    assert_eq!(ask(far, Method::GET, "/v1/events?after=7", "").0, 410);
    assert_eq!(get(far, "/v1/alarms/plant-1/excerpt"), get(owner, "/v1/alarms/plant-1/excerpt"));

    observe(far, "plant", pump(52, BROKEN));
    assert_eq!(ask(near, Method::DELETE, "/v1/networks/plant", "").0, 204);
    assert_eq!((names(far), alarms(far, "state=open")), (vec![json!("lab"), json!("plant.2")], vec![]));
    fleet.settle(2);
    define(far, "plant");
    assert_eq!(observe(near, "plant", pump(1, BROKEN))["alarms"][0]["id"], "plant-3");
}

#[test]
fn requests_answers_commits_snapshots_and_events_may_outgrow_a_message() {
    let Some(nats) = Nats::start(1, "max_payload: 4096") else { return };
    let mut fleet = Fleet::start(&Setup::new(), &vec![nats.urls(); 2]);
    let ratio = |i| (format!("s{i}"), json!({"nodes": [format!("n{i}")], "log_likelihood_ratio": true}));
    let nodes: Value = (0..300).map(|i| (format!("n{i}"), json!({}))).collect();
    let network =
        json!({"name": "wide", "discover": true, "nodes": nodes, "sensors": (0..300).map(ratio).collect::<Value>()});
    assert_eq!(ask(&fleet[0], Method::PUT, "/v1/networks/wide", network).0, 201);
    fleet.settle(1);
    let (owner, other) = (fleet.owner("wide"), 1 - fleet.owner("wide"));
    let readings: Value = (0..300).map(|i| (format!("s{i}"), 2.0 * BROKEN)).collect();
    let ack = observe(&fleet[other], "wide", json!({"time": 1, "readings": readings}));
    assert_eq!((ack["alarms"].as_array().unwrap().len(), events(&fleet[other]).len()), (300, 300));
    observe(&fleet[other], "wide", noisy("pump/flow", 2..1000, 1000));

    // From the log, and then from a snapshot.
    let posterior = get(&fleet[other], "/v1/networks/wide/posterior");
    drop(fleet.remove(owner));
    assert_eq!(get(&fleet[other], "/v1/networks/wide/posterior"), posterior);
    assert!(fleet.remove(other).stop().success());
    assert!(nats.stream(0, "ONSET_SNAPSHOTS")["state"]["messages"].as_u64() > Some(2));
    let newcomer = instance(&Setup::new(), &nats.urls(), "newcomer").start();
    assert_eq!(get(&newcomer, "/v1/networks/wide/posterior"), posterior);
    assert_eq!(alarms(&newcomer, "state=open").len(), 300);
}

#[test]
fn old_events_expire_but_open_alarms_stay() {
    let Some(nats) = Nats::start(1, "") else { return };
    let setup = Setup::new().config("[limits]\nkeep_alarms = '1s'");
    let first = instance(&setup, &nats.urls(), "first").start();
    define(&first, "plant");
    let start = get(&first, "/v1/alarms")["cursor"].as_str().unwrap().to_owned();
    observe(&first, "plant", pump(1, BROKEN));
    ask(&first, Method::POST, "/v1/alarms/plant-1/close", "");
    let open = observe(&first, "plant", pump(2, BROKEN))["alarms"].take();
    let (head, purged) =
        (get(&first, "/v1/alarms")["cursor"].take(), || nats.stream(0, "ONSET_EVENTS")["state"].take());
    eventually("a purge", || Some(purged()).filter(|state| state["messages"] == 1 && state["first_seq"] != 1));
    assert!(first.stop().success());

    let second = instance(&setup, &nats.urls(), "second").start();
    assert_eq!(json!(alarms(&second, "")), open);
    assert_eq!(ask(&second, Method::GET, &format!("/v1/events?after={start}"), "").0, 410);
    // A takeover announces nothing again, although the copies are gone.
    let mut subscriber = second.socket(&format!("/v1/events?after={}", head.as_str().unwrap()));
    ask(&second, Method::POST, "/v1/alarms/plant-2/close", "");
    assert_eq!(subscriber.next("alarm")["alarm"]["state"], "ended");
}

#[test]
fn mqtt_is_read_by_the_owner_and_moves_with_the_network() {
    let Some(nats) = Nats::start(1, "").filter(|_| installed(&mqtt::PROGRAMS)) else { return };
    let mut broker = mqtt::broker("allow_anonymous true");
    broker.start();
    let mut fleet = Fleet::start(&mqtt::reading(&broker.url("mqtt"), ""), &vec![nats.urls(); 2]);
    fleet.settle(1);
    let reader = eventually("a subscription", || (0..2).find(|&i| fleet[i].log().contains("subscribed at")));
    let has_taken = |server: &Server, count: u64| {
        let accepted = || ask(server, Method::GET, "/v1/networks/home/posterior", "").1["accepted"].take();
        eventually("the readings", || (accepted() == count).then_some(()));
    };
    let reading = |time: u64| json!({"time": time, "readings": {"heat": 20}}).to_string();
    mqtt::publish(&broker, "-s -t z/room", &reading(1));
    has_taken(&fleet[1 - reader], 1);
    assert!(fleet.remove(reader).stop().success());
    mqtt::publish(&broker, "-s -t z/room", &reading(2));
    has_taken(&fleet[1 - reader], 2);
}
