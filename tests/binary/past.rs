//! Backtests and warm starts from the real Prometheus.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde_json::{Value, json};

use crate::files::{Folder, finish};
use crate::peer::{Peer, installed};
use crate::receiver::Receiver;
use crate::server::{Setup, client, eventually};

const STEP_MILLIS: i64 = 250;
const PAST_STEPS: i64 = 4000;
const METRICS: [&str; 2] = ["boiler_celsius", "boiler_burns_total"];

fn step_now() -> i64 {
    jiff::Timestamp::now().as_millisecond() / STEP_MILLIS
}

/// A steady temperature and a steady counter, each with noise.
fn values(step: i64) -> [f64; 2] {
    let [a, b] = Xoshiro256PlusPlus::seed_from_u64(step as u64).random::<[f64; 2]>();
    [60.0 + a, 100.0 * step as f64 + 10.0 * b]
}

/// Not yet started. It holds the boiler's past, and refuses a query for more than a tenth of it.
fn prometheus(instance: &str, rise: impl Fn(i64) -> f64) -> Peer {
    let flags = ["--config.file=config.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:{port}"];
    let peer = Peer::new("prometheus", &[&flags[..], &["--query.max-samples=800"]].concat());
    let (first, mut text) = (step_now() - PAST_STEPS, String::new());
    for (column, metric) in METRICS.iter().enumerate() {
        for step in first..first + PAST_STEPS {
            let value = values(step)[column] + if column == 0 { rise(step - first) } else { 0.0 };
            let seconds = (step * STEP_MILLIS) as f64 / 1e3;
            text += &format!("{metric}{{instance=\"{instance}\",job=\"house\"}} {value} {seconds}\n");
        }
    }
    peer.write("past.txt", &(text + "# EOF\n"));
    peer.write("config.yml", "global: { external_labels: { site: north, prometheus_replica: a } }");
    let mut backfill = Command::new("promtool");
    backfill.args(["tsdb", "create-blocks-from", "openmetrics", "past.txt", "data"]).current_dir(peer.path(""));
    assert!(backfill.output().unwrap().status.success());
    peer
}

fn start(prometheus: &mut Peer) {
    prometheus.start();
    let ready = || client().build().unwrap().get(prometheus.url("http") + "/-/ready").send().ok();
    eventually("Prometheus", || ready().filter(|answer| answer.status().is_success()));
}

#[test]
fn a_backtest_reads_every_sample_within_the_servers_limits() {
    if !installed(&["prometheus", "promtool"]) {
        return;
    }
    let mut prometheus = prometheus("attic:9100", |step| if step < 3000 { 0.0 } else { 8.0 });
    start(&mut prometheus);
    let run = |words: &str| Folder::with(&[]).run(&format!("{words} --prometheus {}", prometheus.url("http")));
    let observations = run(r#"convert --query {job="house"} --since 3h"#).lines();
    assert_eq!(observations.len() as i64, PAST_STEPS);
    assert!(observations.iter().all(|one| one["readings"].as_object().unwrap().len() == METRICS.len()));

    let alarms = run(r#"detect --json --query {job="house"} --since 3h"#).lines();
    let moved: Vec<&Value> = alarms.iter().map(|alarm| &alarm["sensors"][0]["name"]).collect();
    assert_eq!(moved, [r#"attic:9100/boiler_celsius{job="house",site="north"}"#]);
    assert!(run("detect --query nothing --since 1h").notes.contains("has no samples of nothing"));
    assert!(run("detect --query sum(boiler_celsius) --since 1h").notes.contains("--query must be a selector"));
}

#[test]
fn the_token_is_sent_and_a_refusal_names_it() {
    let guard = Receiver::start(401);
    let mut command =
        Folder::with(&[]).command(&format!("convert --prometheus {} --query up --since 1h", guard.address));
    command.current_dir(".").env("PROMETHEUS_TOKEN", "s3cret");
    assert!(finish(command, "").notes.contains("401 Unauthorized (the token comes from PROMETHEUS_TOKEN)"));
    assert_eq!(guard.wait_for(1, 401)[0].headers["authorization"], "Bearer s3cret");
}

#[test]
fn remote_write_carries_on_from_a_warm_start() {
    if !installed(&["prometheus", "promtool"]) {
        return;
    }
    let (exporter, server) = (Receiver::start(200), Setup::new().start());
    let mut prometheus = prometheus(&exporter.address.to_string(), |_| 0.0);
    start(&mut prometheus);
    let past = format!(r#"--prometheus {} --query {{job="house"}} --since 1h"#, prometheus.url("http"));
    let sent = Folder::with(&[]).run(&format!("send --history --name house --to {} {past}", server.url));
    assert!(sent.succeeded, "{}", sent.notes);
    let sensors = || {
        let all = server.get("/v1/networks/house")["sensors"].as_array().unwrap().clone();
        all.iter()
            .map(|sensor| json!([sensor["name"], sensor["nodes"], sensor["rate"], sensor["status"]]))
            .collect::<Vec<_>>()
    };
    let warm = sensors();
    assert!(warm.len() == METRICS.len() && warm.iter().all(|sensor| sensor[3] == "watching"), "{warm:?}");

    prometheus.kill();
    let config = json!({
        "global": {"scrape_interval": "100ms", "external_labels": {"site": "north", "prometheus_replica": "a"}},
        "scrape_configs": [{"job_name": "house", "static_configs": [{"targets": [exporter.address]}]}],
        "remote_write": [{
            "url": format!("{}/api/v1/write?network=house", server.url),
            "write_relabel_configs": [{"source_labels": ["__name__"], "regex": "boiler_.*", "action": "keep"}],
            "queue_config": {"batch_send_deadline": "100ms"},
        }],
    });
    prometheus.write("config.yml", &config.to_string());
    prometheus.start();
    // The samples carry their own times, so that a slow scrape does not move the counter's rate.
    let export = |rise: f64| {
        let step = step_now();
        let ([celsius, burns], millis) = (values(step), step * STEP_MILLIS);
        exporter.answer(200, &format!("{} {} {millis}\n{} {burns} {millis}\n", METRICS[0], celsius + rise, METRICS[1]));
        sleep(Duration::from_millis(30));
    };
    eventually("live readings", || {
        export(0.0);
        (server.get("/v1/networks/house")["accepted"].as_i64().unwrap() > 2 * (PAST_STEPS + 24)).then_some(())
    });
    assert_eq!((sensors(), server.alarms("")), (warm, Vec::new()));
    let alarm = eventually("an alarm", || {
        export(8.0);
        server.alarms("").pop()
    });
    assert!(alarm["summary"].as_str().unwrap().contains("boiler_celsius"), "{alarm}");
}
