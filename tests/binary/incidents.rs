//! Incidents through the API and the command line, and what people say of them.

use std::ops::Range;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use reqwest::Method;
use serde_json::{Value, json};

use crate::plant::{self, BROKEN, pump};
use crate::server::{Server, Setup, answer, eventually, onset};

const SHOP: &str = "name = 'shop'\nsilent_after = 'never'\nnodes.db = {}\nnodes.api.depends_on = ['db']\nnodes.web.depends_on = ['api']";

/// NDJSON of three latencies of about 10, which are higher by `shifts`.
fn latencies(times: Range<u64>, shifts: [f64; 3]) -> String {
    let line = |time| {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(time);
        let reading = |(node, shift)| (format!("{node}/latency"), 10.0 + shift + rng.random::<f64>());
        let readings: Value = ["db", "api", "web"].into_iter().zip(shifts).map(reading).collect();
        format!("{}\n", json!({"time": time, "readings": readings}))
    };
    times.map(line).collect()
}

fn shop() -> Setup {
    Setup::new().file("--network", "shop.toml", SHOP)
}

fn incidents(server: &Server, query: &str) -> Vec<Value> {
    server.get(&format!("/v1/incidents?{query}"))["incidents"].as_array().unwrap().clone()
}

fn warnings(server: &Server) -> Vec<Value> {
    incidents(server, "").into_iter().filter(|incident| incident["severity"] != "info").collect()
}

#[test]
fn an_incident_survives_crashes_and_is_what_a_backtest_finds() {
    let parts = [
        latencies(0..300, [0.0; 3]) + &latencies(300..301, [20.0, 30.0, 40.0]),
        latencies(301..304, [20.0, 30.0, 40.0]),
        latencies(304..360, [20.0, 30.0, 40.0]),
        latencies(360..460, [0.0; 3]),
    ];
    let setup = shop();
    parts.iter().for_each(|part| drop(setup.start().observe("shop", part)));
    let server = setup.start();
    let [incident] = &warnings(&server)[..] else { panic!("{:?}", warnings(&server)) };
    assert_eq!([&incident["causes"][0]["node"], &incident["outcome"]], ["db", "recovered"]);
    let alarms = server.alarms(&format!("incident={}", incident["id"].as_str().unwrap()));
    assert_eq!((alarms.len(), &incident["alarm_count"]), (3, &json!(3)));

    std::fs::write(setup.path("shop.ndjson"), parts.concat()).unwrap();
    std::fs::write(setup.path("graph.csv"), "Depends on;Node\ndb;api\napi;web\napi;web\nweb;web\n").unwrap();
    std::fs::write(setup.path("known.csv"), "start,end\n300,360\n").unwrap();
    let flags = "detect shop.ndjson --graph graph.csv --show incidents --json --incidents known.csv";
    let output = onset().current_dir(setup.path("")).args(flags.split(' ')).output().unwrap();
    let lines = String::from_utf8(output.stdout).unwrap();
    let found =
        lines.lines().map(|line| line.parse::<Value>().unwrap()).find(|one| one["id"] == incident["id"]).unwrap();
    ["causes", "summary", "warned_at", "ended_at"]
        .iter()
        .for_each(|key| assert_eq!(found[key], incident[key], "{key}"));
    let score = String::from_utf8(output.stderr).unwrap();
    assert!(
        score.contains(", naming db\n") && score.contains("1 found, 0 missed; 0 false pages, 0 repeated"),
        "{score}"
    );
}

#[test]
fn the_columns_of_a_table_watch_the_nodes_that_they_are_named_after() {
    let row = |time: u32| {
        let value = |shift: f64| 10.0 + (f64::from(time) * shift).sin() + if time < 300 { 0.0 } else { shift };
        format!("{time},{},{},{}\n", value(61.0), value(40.0), value(52.0))
    };
    let setup = shop();
    let table = format!("time,web/latency,db,api/latency\n{}", (0..320).map(row).collect::<String>());
    std::fs::write(setup.path("shop.csv"), table).unwrap();
    let flags = "detect shop.csv --network shop.toml --show incidents";
    let output = onset().current_dir(setup.path("")).args(flags.split(' ')).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(printed.contains("3 alarms on 3 nodes, most likely from db,"), "{printed}");
}

#[test]
fn an_incident_is_announced_annotated_acknowledged_and_closed() {
    let server = Setup::new().start();
    plant::define(&server, "plant");
    let mut events = server.socket("/v1/events");
    let annotation = json!({"time": "1970-01-01T00:01:00Z", "nodes": ["pump"], "text": "New seal"});
    let (status, annotation) = server.post("/v1/networks/plant/annotations", annotation);
    assert_eq!((status, &annotation["time"]), (201, &json!(60)));
    assert_eq!(server.observe("plant", pump(100, BROKEN))["alarms"][0]["incident"], "plant-i1");
    let raised = events.next("incident")["incident"].clone();
    assert_eq!((&raised["annotations"][0], &raised["labels"]), (&annotation, &json!({"site": ["north"]})));
    assert_eq!(server.get("/v1/networks/plant/annotations")["annotations"][0], annotation);
    assert_eq!(server.metric(r#"onset_incidents_total{network="plant",severity="warning"}"#), Some(1.0));

    let (status, incident) = server.post("/v1/incidents/plant-i1/acknowledge", json!({"note": "On it"}));
    assert_eq!((status, &incident["acknowledged"]["note"], &incident["state"]), (200, &json!("On it"), &json!("open")));
    assert_eq!(incidents(&server, "state=open&network=plant"), [incident]);
    for _retry in 0..2 {
        assert_eq!(server.post("/v1/incidents/plant-i1/close", "").1["outcome"], "closed");
    }
    assert_eq!(server.alarms("state=open").len() + incidents(&server, "state=open").len(), 0);

    for (path, body, status) in [
        ("/v1/incidents/plant-i2/acknowledge", json!({}), 404),
        ("/v1/incidents/plant-1/expected", json!({}), 404),
        ("/v1/incidents/plant-i1/acknowledge", json!({"note": "x".repeat(1001)}), 400),
        ("/v1/networks/plant/annotations", json!({"text": " "}), 400),
        ("/v1/networks/plant/annotations", json!({"text": "x", "time": "noon"}), 400),
        ("/v1/networks/mill/annotations", json!({"text": "x"}), 404),
    ] {
        assert_eq!(server.post(path, body).0, status, "{path}");
    }

    server.observe("plant", pump(1000, BROKEN));
    assert_eq!(answer(server.request(Method::DELETE, "/v1/networks/plant")).0, 204);
    assert_eq!([incidents(&server, "").len(), incidents(&server, "state=open").len()], [2, 0]);
}

#[test]
fn what_was_expected_pages_no_more_until_it_is_larger_or_that_is_undone() {
    let setup = shop();
    let mut start = 0;
    // Gives the number of warnings so far.
    let mut job = |shift: f64| {
        let server = setup.start();
        let quiet = |times| latencies(times, [0.0; 3]);
        let busy = latencies(start + 300..start + 330, [shift, 0.0, 0.0]);
        server.observe("shop", quiet(start..start + 300) + &busy + &quiet(start + 330..start + 411));
        start += 411;
        (warnings(&server), server)
    };
    let (found, server) = job(20.0);
    let path = format!("/v1/incidents/{}/expected", found[0]["id"].as_str().unwrap());
    assert_eq!(server.post(&path, json!({"note": "The backup"})).0, 200);
    let expected = &server.get("/v1/networks/shop/expected")["expected"][0];
    assert_eq!([&expected["note"], &expected["sensors"][0]["name"]], ["The backup", "db/latency"]);
    drop(server);

    assert_eq!(job(25.0).0.len(), 1);
    let (found, server) = job(200.0);
    assert_eq!(found.len(), 2);
    for status in [204, 404] {
        assert_eq!(answer(server.request(Method::DELETE, &path)).0, status);
    }
    assert_eq!(server.get("/v1/networks/shop/expected")["expected"], json!([]));
}

#[test]
fn dependencies_are_learned_from_a_service_graph() {
    use crate::remote_write::{self, Sample, Series};
    let setup = Setup::new();
    let server = setup.start();
    let calls = [("user", "web", 40.0), ("web", "api", 30.0), ("api", "db", 20.0)].map(|(client, server, shift)| {
        let value = |step: i64| 10.0 + (1.7 * step as f64 * shift).sin() + if step < 300 { 0.0 } else { shift };
        let labels = [("__name__", "traces_service_graph_request_server_p90"), ("client", client), ("server", server)];
        Series {
            labels: labels.map(|(name, value)| (name, value.into())).into(),
            samples: (0..320)
                .map(|step| Sample { value: value(step), millis: 1_767_225_600_000 + 15_000 * step })
                .collect(),
        }
    });
    for step in 0..320 {
        let scrape = calls
            .iter()
            .map(|call| Series { labels: call.labels.clone(), samples: vec![Sample { ..call.samples[step] }] });
        let body = remote_write::body(onset::formats::remote_write::Version::V1, scrape);
        let request = server.request(Method::POST, "/api/v1/write").header("Content-Encoding", "snappy");
        assert_eq!(request.body(body).send().unwrap().status(), 204);
    }
    eventually("the cause", || warnings(&server).pop().filter(|incident| incident["causes"][0]["node"] == "db"));
    drop(server);
    let nodes = setup.start().get("/v1/networks/prometheus/nodes?search=web");
    assert_eq!(nodes["nodes"][0]["depends_on"], json!(["api"]));
}
