//! Remote write in and alerts out, with the real Prometheus and Alertmanager.

use onset::formats::remote_write::Version;
use reqwest::Method;
use serde_json::{Value, json};

use crate::peer::{Peer, installed};
use crate::plant::{self, BROKEN, pump};
use crate::receiver::Receiver;
use crate::remote_write::{self, Sample, Series};
use crate::server::{Server, Setup, client, eventually};
use crate::telegraf::values;

const ALERTMANAGER: &str = "prometheus-alertmanager";

/// Not yet started. It passes each alert on to `pager` at once.
fn alertmanager(pager: &Receiver) -> Peer {
    let flags = ["--config.file=config.yml", "--storage.path=.", "--web.listen-address=127.0.0.1:{port}"];
    let peer = Peer::new(ALERTMANAGER, &[&flags[..], &["--cluster.listen-address="]].concat());
    let config = json!({
        "route": {"receiver": "pager", "group_by": ["alarm_id"], "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "pager", "webhook_configs": [{"url": pager.url()}]}],
    });
    peer.write("config.yml", &config.to_string());
    peer
}

fn notifying(alertmanager: &Peer) -> Setup {
    Setup::new().config(&format!("[[notify]]\nalertmanager = ['{}']\nmin_firing = '3s'", alertmanager.url("http")))
}

/// The first alert that the pager hears is `firing`, or `resolved`.
fn paged(pager: &Receiver, status: &str) -> Value {
    let alerts = || pager.wait_for(1, 200).into_iter().map(|request| request.json()["alerts"][0].clone());
    eventually(status, || alerts().find(|alert| alert["status"] == status))
}

#[test]
fn a_metric_shifts_and_its_alert_fires_and_resolves() {
    if !installed(&["prometheus", ALERTMANAGER]) {
        return;
    }
    let (exporter, pager) = (Receiver::start(200), Receiver::start(200));
    let export =
        |level: f64| exporter.answer(200, &format!("boiler_celsius{{room=\"attic\"}} {level}\nburns_total 7\n"));
    export(60.0);
    let mut alertmanager = alertmanager(&pager);
    alertmanager.start();
    // How long a scrape takes depends on what else the machine is doing.
    let network =
        "name = 'house'\nrules = [{ sensors = '*/scrape_*', ignore = true }, { sensors = '*/up{*', ignore = true }]";
    let mut server = notifying(&alertmanager).file("--network", "house.toml", network).env("ONSET_TOKEN", "t").start();
    server.token = Some("t".into());

    let flags = ["--config.file=config.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:{port}"];
    let mut prometheus = Peer::new("prometheus", &flags);
    let config = json!({
        "global": {"scrape_interval": "50ms"},
        "scrape_configs": [{"job_name": "house", "static_configs": [{"targets": [exporter.address]}]}],
        "remote_write": [{
            "url": format!("{}/api/v1/write?network=house", server.url),
            "authorization": {"credentials": "t"},
            "queue_config": {"batch_send_deadline": "100ms"},
        }],
    });
    prometheus.write("config.yml", &config.to_string());
    prometheus.start();

    let sensors = |search: &str| server.get(&format!("/v1/networks/house?search={search}"))["sensors"].clone();
    eventually("learning", || (sensors("boiler")[0]["status"] == "watching").then_some(()));
    assert_eq!(sensors("burns")[0]["rate"], true);
    export(85.0);
    let alert = paged(&pager, "firing");
    let expected = json!({
        "alertname": "OnsetChange", "network": "house", "kind": "change", "alarm_id": "house-1",
        "incident": "house-i1", "severity": "warning",
        "instance": exporter.address, "job": "house", "metric": "boiler_celsius", "room": "attic",
    });
    assert_eq!(alert["labels"], expected);
    assert_eq!(alert["generatorURL"], format!("{}/#/alarms/house-1", server.url));

    export(60.0);
    assert_eq!(paged(&pager, "resolved")["annotations"]["outcome"], "recovered");

    assert_eq!(server.metric(r#"onset_refused_total{reason="invalid"}"#), Some(0.0));
}

#[test]
fn an_alarm_that_came_and_went_during_an_outage_still_pages() {
    if !installed(&[ALERTMANAGER]) {
        return;
    }
    let pager = Receiver::start(200);
    let mut alertmanager = alertmanager(&pager);
    let mut network = plant::definition("plant");
    network["nodes"]["pump"]["labels"] = json!({"k8s.io/name": "\"<é>\"\n", "kind": "Pod"});
    let setup = notifying(&alertmanager).file("--network", "plant.json", &network.to_string());
    let server = setup.start();
    server.observe("plant", pump(1, BROKEN));
    assert_eq!(server.post("/v1/alarms/plant-1/close", "").0, 200);
    drop(server);

    alertmanager.start();
    let groups = || client().build().unwrap().get(alertmanager.url("http") + "/api/v2/alerts/groups").send().ok();
    eventually("Alertmanager", || groups().filter(|response| response.status().is_success()));
    let _server = setup.start();
    let labels = &paged(&pager, "firing")["labels"];
    assert_eq!([&labels["k8s_io_name"], &labels["exported_kind"]], ["\"<é>\"\n", "Pod"]);
    assert_eq!(paged(&pager, "resolved")["labels"], *labels);
}

/// It takes six minutes: `cargo test --test binary default_timings -- --ignored`.
#[test]
#[ignore = "it waits for Alertmanager's default group_interval"]
fn short_alarms_page_on_alertmanagers_default_timings() {
    assert!(installed(&[ALERTMANAGER]));
    let pager = Receiver::start(200);
    let mut alertmanager = alertmanager(&pager);
    let receivers = json!([{"name": "pager", "webhook_configs": [{"url": pager.url()}]}]);
    alertmanager.write("config.yml", &json!({"route": {"receiver": "pager"}, "receivers": receivers}).to_string());
    alertmanager.start();
    let setup = Setup::new().config(&format!("[[notify]]\nalertmanager = '{}'", alertmanager.url("http")));
    let server = setup.file("--network", "plant.json", &plant::definition("plant").to_string()).start();

    // The first waits for `group_wait`. The second comes just after a notification, and waits for `group_interval`.
    for (time, id, seconds) in [(1, "plant-1", 35), (100, "plant-2", 305)] {
        server.observe("plant", pump(time, BROKEN));
        assert_eq!(server.post(&format!("/v1/alarms/{id}/close"), "").0, 200);
        std::thread::sleep(std::time::Duration::from_secs(seconds));
        let alerts =
            pager.wait_for(1, 200).into_iter().flat_map(|page| page.json()["alerts"].as_array().unwrap().clone());
        assert!(
            alerts.into_iter().any(|alert| alert["labels"]["alarm_id"] == id && alert["status"] == "firing"),
            "{id}"
        );
    }
}

/// Sends each metric so many samples in version 2.0, which the Prometheus of a stable distribution does not send yet.
/// Gives the status and how many were written.
fn write(server: &Server, message: &str, metrics: &[(&str, i64)]) -> (u16, Option<u64>) {
    let series = |&(name, count): &(&str, i64)| Series {
        labels: vec![("__name__", name.into())],
        samples: (0..count).map(|i| Sample { value: 1.5, millis: 1_767_225_600_000 + i }).collect(),
    };
    let request = server.request(Method::POST, "/api/v1/write").header("Content-Encoding", "snappy");
    let request = request.header("Content-Type", format!("application/x-protobuf;proto={message}"));
    let response = request.body(remote_write::body(Version::V2, metrics.iter().map(series))).send().unwrap();
    let written = response.headers().get("X-Prometheus-Remote-Write-Samples-Written");
    (response.status().as_u16(), written.map(|count| count.to_str().unwrap().parse().unwrap()))
}

#[test]
fn version_two_is_told_how_many_samples_were_written() {
    const V2: &str = "io.prometheus.write.v2.Request";
    let network = "name = 'prometheus'\nnodes.a = {}\nsensors.load = { nodes = ['a'], match = { __name__ = 'load1' } }";
    let server = Setup::new().file("--network", "n.toml", network).start();
    assert_eq!(write(&server, V2, &[("load1", 3), ("latency_bucket", 2)]), (204, Some(5)));
    assert_eq!(values(&server, "prometheus"), json!({"load": 1.5}));
    assert_eq!(write(&server, V2, &[("load1", 4), ("undeclared", 2500)]), (400, Some(4)));
    assert_eq!(write(&server, "io.prometheus.write.v3.Request", &[]), (415, None));
}
