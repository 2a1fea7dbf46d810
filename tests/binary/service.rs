//! The server as its clients see it.

use std::io::{BufRead, BufReader};

use onset::formats::proto::{self, observation::When, server_message};
use prost::Message as _;
use reqwest::Method;
use serde_json::{Value, json};
use tungstenite::Message;

use crate::plant::{self, BROKEN, QUIET, noisy, pump};
use crate::server::{Server, Setup, answer};

const OBSERVATIONS: &str = "/v1/networks/plant/observations";

fn with_plant() -> Server {
    let server = Setup::new().start();
    plant::define(&server, "plant");
    server
}

fn mentions(body: &Value, words: &str) -> bool {
    body["error"].as_str().is_some_and(|error| error.contains(words))
}

#[test]
fn a_change_shows_in_the_ack_the_queries_and_the_metrics() {
    let server = with_plant();
    let ack = server.observe("plant", pump(1, 0.0));
    assert_eq!((&ack["accepted"], &ack["alarms"]), (&json!(1), &json!([])));
    assert!((ack["nodes"]["pump"].as_f64().unwrap() - 0.001).abs() < 1e-12);

    let ack = server.observe("plant", pump(2, BROKEN));
    assert_eq!((&ack["alarms"][0]["node"], &ack["alarms"][0]["raised_at"]), (&json!("pump"), &json!(2)));
    assert_eq!(json!(server.alarms("network=plant&state=open")), ack["alarms"]);
    assert!(server.alarms("state=ended").is_empty());
    let posterior = server.get("/v1/networks/plant/posterior?joint=true");
    assert_eq!((&posterior["accepted"], &posterior["joint"][0]["changed"]), (&json!(2), &json!(["pump"])));

    assert_eq!(server.metric(r#"onset_readings_total{network="plant",outcome="accepted"}"#), Some(2.0));
    assert_eq!(server.metric(r#"onset_alarms_total{kind="change",network="plant"}"#), Some(1.0));
    assert_eq!(server.metric(r#"onset_alarms_open{network="plant"}"#), Some(1.0));
    assert!(server.metric(r#"onset_posterior_probability{network="plant",node="pump"}"#) > Some(0.99));
}

#[test]
fn good_readings_are_kept_beside_bad_ones() {
    let server = with_plant();
    let (status, ack) =
        server.post(OBSERVATIONS, json!({"time": 1, "readings": {"flow": 0, "flwo": 1, "position": null}}));
    assert_eq!((status, &ack["accepted"], &ack["missing"]), (400, &json!(1), &json!(1)));
    assert!(mentions(&ack, "flwo"), "{ack}");

    let (status, body) = server.post(OBSERVATIONS, format!("{}\n{{\"time\": ", pump(2, QUIET)));
    assert!(status == 400 && mentions(&body, "line 2"), "{body}");
    assert_eq!(server.get("/v1/networks/plant/posterior")["accepted"], 1);
}

#[test]
fn every_error_is_json() {
    let server = with_plant();
    for (method, path, expected) in [
        (Method::GET, "/v1/nothing", 404),
        (Method::GET, "/v1/networks/other", 404),
        (Method::GET, "/v1/networks/%FF", 400),
        (Method::GET, "/v1/alarms?state=opne", 400),
        (Method::GET, "/v1/alarms/plant-9", 404),
        (Method::GET, "/v1/events?after=999", 410),
        (Method::GET, "/v1/networks/plant/stream", 400),
        (Method::POST, "/v1/alarms/plant-9/close", 404),
        (Method::POST, "/v1/networks/a%20b/observations", 400),
        (Method::POST, "/write", 400),
        (Method::PUT, "/v1/networks/plant", 400),
        (Method::PATCH, "/v1/networks/plant", 405),
    ] {
        let (status, body) = answer(server.request(method, path));
        assert!(status == expected && mentions(&body, " "), "{path}: {status} {body}");
    }
    assert_eq!(server.get("/v1/networks")["networks"].as_array().unwrap().len(), 1);
}

#[test]
fn closing_rearms_and_ids_are_never_reused() {
    let server = with_plant();
    server.observe("plant", pump(1, BROKEN));
    for _ in 0..2 {
        let (status, alarm) = server.post("/v1/alarms/plant-1/close", "");
        assert_eq!((status, &alarm["outcome"]), (200, &json!("closed")));
    }
    assert_eq!(server.observe("plant", pump(2, QUIET))["alarms"], json!([]));
    assert_eq!(server.observe("plant", pump(3, BROKEN))["alarms"][0]["id"], "plant-2");

    assert_eq!(answer(server.request(Method::DELETE, "/v1/networks/plant")).0, 204);
    assert!(server.alarms("state=open").is_empty());
    assert_eq!(server.metric(r#"onset_alarms_open{network="plant"}"#), None);
    plant::define(&server, "plant");
    assert_eq!(server.observe("plant", pump(1, BROKEN))["alarms"][0]["id"], "plant-3");
}

#[test]
fn a_network_with_an_open_group_alarm_can_be_deleted_and_an_empty_list_mutes_nothing() {
    let (server, mut network) = (Setup::new().start(), plant::definition("plant"));
    network["groups"] = json!({"line": {"any": ["pump", "valve"]}});
    assert_eq!(server.put("/v1/networks/plant", &network).0, 201);
    assert_eq!(server.post("/v1/networks/plant/mute", json!({"nodes": [], "for": "1h"})).0, 400);
    server.observe("plant", pump(1, BROKEN));
    assert_eq!(server.alarms("state=open").len(), 2);
    assert_eq!(answer(server.request(Method::DELETE, "/v1/networks/plant")).0, 204);
    assert_eq!(server.alarms("state=open").len(), 0);
}

#[test]
fn a_muted_node_raises_nothing() {
    let server = with_plant();
    assert_eq!(server.post("/v1/networks/plant/mute", json!({"nodes": ["pump"], "for": "30m"})).0, 200);
    assert_eq!(server.observe("plant", json!({"readings": {"vibration": BROKEN}}))["alarms"], json!([]));
    assert_eq!(server.observe("plant", json!({"readings": {"position": 2.0 * BROKEN}}))["alarms"][0]["node"], "valve");
}

#[test]
fn alarms_are_paged() {
    let server = with_plant();
    for n in 1..=5 {
        server.observe("plant", pump(n, BROKEN));
        server.post(&format!("/v1/alarms/plant-{n}/close"), "");
    }
    let first = server.get("/v1/alarms?limit=3");
    let second = server.get(&format!("/v1/alarms?limit=3&page={}", first["next"].as_str().unwrap()));
    let ids: Vec<_> =
        [&first, &second].iter().flat_map(|page| page["alarms"].as_array().unwrap()).map(|a| &a["id"]).collect();
    assert_eq!(ids, ["plant-5", "plant-4", "plant-3", "plant-2", "plant-1"]);
    assert_eq!(second["next"], Value::Null);
}

#[test]
fn a_websocket_gets_acks_in_order_then_alarms_and_posteriors() {
    let server = with_plant();
    let mut watcher = server.socket("/v1/networks/plant/stream?posterior=true");
    let mut sensor = server.socket("/v1/networks/plant/stream");
    (1..=300).for_each(|time| sensor.send(pump(time, QUIET)));
    sensor.send("not json");
    sensor.send(pump(300, QUIET));
    sensor.send(pump(301, BROKEN));
    (1..=300).for_each(|_| assert_eq!(sensor.next("ack")["accepted"], 1));
    assert!(mentions(&sensor.next("ack"), "line 1"));
    assert_eq!(sensor.next("ack")["stale"], 1);
    assert_eq!(sensor.next("ack")["alarms"][0]["node"], "pump");

    let (mut alarmed, mut accepted) = (false, 0);
    while !alarmed || accepted < 301 {
        let message: Value = serde_json::from_slice(&watcher.0.read().unwrap().into_data()).unwrap();
        alarmed |= message["alarm"]["id"] == "plant-1";
        accepted = message["accepted"].as_u64().unwrap_or(accepted);
    }
}

#[test]
fn events_resume_after_a_cursor_across_a_restart() {
    let setup = Setup::new();
    let server = setup.start();
    plant::define(&server, "plant");
    plant::define(&server, "other");
    let mut subscriber = server.socket("/v1/events?network=plant");
    server.observe("plant", pump(1, BROKEN));
    let raised = subscriber.next("alarm");
    server.observe("other", pump(1, BROKEN));
    server.post("/v1/alarms/plant-1/close", "");
    drop(server);

    let server = setup.start();
    let cursor = raised["cursor"].as_str().unwrap();
    let ended = server.socket(&format!("/v1/events?network=plant&after={cursor}")).next("alarm");
    assert_eq!((&ended["alarm"]["id"], &ended["alarm"]["state"]), (&json!("plant-1"), &json!("ended")));

    let first_sent = |request: reqwest::blocking::RequestBuilder| -> Value {
        let mut lines = BufReader::new(request.send().unwrap()).lines();
        lines.find_map(|line| serde_json::from_str(line.unwrap().strip_prefix("data:")?).ok()).unwrap()
    };
    let events = || server.request(Method::GET, "/v1/events?network=plant&after=start");
    assert_eq!(first_sent(events()), raised);
    assert_eq!(first_sent(events().header("Last-Event-ID", cursor))["incident"]["id"], raised["alarm"]["incident"]);
}

#[test]
fn a_restart_keeps_what_was_learned_and_alarms_nobody_twice() {
    for graceful in [false, true] {
        let setup = Setup::new();
        let restart = |server: Server| {
            if graceful {
                assert!(server.stop().success());
            } else {
                drop(server);
            }
            setup.start()
        };
        let server = setup.start();
        server.observe("plant", noisy("pump/flow", 0..500, 500));
        let server = restart(server);
        assert_eq!(server.observe("plant", noisy("pump/flow", 490..510, 500))["stale"], 10);
        let (alarms, posterior) = (server.alarms(""), server.get("/v1/networks/plant/posterior"));
        assert_eq!((alarms.len(), &alarms[0]["changed_at"]), (1, &json!(500)));

        let server = restart(server);
        assert_eq!(server.get("/v1/networks/plant/posterior"), posterior);
        server.observe("plant", noisy("pump/flow", 510..600, 500));
        assert_eq!(server.alarms("").len(), 1);
    }
}

#[test]
fn networks_come_from_files_and_an_edit_keeps_their_state() {
    let server = Setup::new().file("--network", "plant.json", &plant::definition("plant").to_string()).start();
    server.observe("plant", pump(1, BROKEN));
    let mut edited = plant::definition("plant");
    edited["nodes"]["tank"] = json!({});
    assert_eq!(server.put("/v1/networks/plant", &edited).0, 200);
    assert!(server.get("/v1/networks/plant/posterior")["nodes"]["pump"].as_f64() > Some(0.99));
    assert_eq!(server.alarms("state=open").len(), 1);

    let toml = server.request(Method::PUT, "/v1/networks/small").header("Content-Type", "application/toml");
    assert_eq!(answer(toml.body("name = 'small'")).0, 201);
    assert!(mentions(&server.put("/v1/networks/other", &edited).1, "plant"));
}

#[test]
fn line_protocol_discovers_its_network() {
    let server = Setup::new().start();
    assert_eq!(server.post("/write?db=lab&precision=s", "room,floor=2 heat=20.5,open=t 1700000000").0, 204);
    assert_eq!(server.post("/api/v2/write?org=x&bucket=lab&precision=ms", "room,floor=2 heat=21 1700000001000").0, 204);
    let posterior = server.get("/v1/networks/lab/posterior");
    assert_eq!((&posterior["accepted"], &posterior["time"]), (&json!(3), &json!(1_700_000_001)));
    assert!(posterior["sensors"]["room,floor=2/heat"].is_number());
}

#[test]
fn protobuf_is_answered_in_protobuf() {
    let server = with_plant();
    let observation = |time, ratio| {
        let readings = [("vibration".to_owned(), ratio)].into_iter().collect();
        proto::Observation { when: Some(When::Time(time)), readings, ..Default::default() }.encode_to_vec()
    };
    let post = server.request(Method::POST, OBSERVATIONS).header("Content-Type", "application/x-protobuf");
    let ack = proto::Ack::decode(post.body(observation(1.0, QUIET)).send().unwrap().bytes().unwrap()).unwrap();
    assert_eq!((ack.accepted, ack.error), (1, None));
    assert_eq!(ack.nodes["pump"], server.get("/v1/networks/plant/posterior")["nodes"]["pump"]);

    let mut socket = server.socket("/v1/networks/plant/stream?format=protobuf");
    socket.0.send(Message::binary(observation(2.0, BROKEN))).unwrap();
    let mut next = || proto::ServerMessage::decode(socket.0.read().unwrap().into_data()).unwrap().message.unwrap();
    use server_message::Message::{Ack, Alarm, Incident};
    let mut messages = [next(), next(), next()];
    messages.sort_by_key(|message| !matches!(message, Ack(_)));
    let [Ack(ack), Alarm(event), Incident(raised)] = messages else { panic!("{messages:?}") };
    let incident = raised.incident.unwrap();
    assert_eq!((&*incident.id, &*incident.causes[0].node), (ack.alarms[0].incident(), "pump"));
    assert_eq!((ack.alarms[0].node(), ack.alarms[0].raised_at), ("pump", 2.0));
    assert_eq!(event.alarm.as_ref(), ack.alarms.first());
}

#[test]
fn blank_names_are_left_out_and_a_blank_body_is_explained() {
    let server = Setup::new().start();
    // An escaped name goes through the router, and a plain one past it.
    for network in ["lab", "l%61b"] {
        assert_eq!(server.observe(network, r#"{"readings": {"pump/flow": 1}}"#)["accepted"], 1);
    }
    assert_eq!(server.get("/v1/networks/lab/history?sensor=&node=")["sensors"][0]["sensor"], "pump/flow");
    assert_eq!(server.get("/v1/networks/lab/neighbourhood?node=")["nodes"][0]["name"], "pump");
    let (status, answer) = server.post("/v1/networks/lab/unmute", "");
    assert_eq!((status, &answer["error"]), (400, &json!("the body is empty, must be a JSON object")));
}
