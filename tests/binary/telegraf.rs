//! Line protocol, sent the way Telegraf's two outputs send it.

use std::io::{Cursor, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use reqwest::Method;
use reqwest::blocking::{Body, RequestBuilder};
use serde_json::{Value, json};

use crate::server::{Server, Setup, answer};

const LINES: &str = r#"cpu,cpu=cpu-total,host=a usage_idle=98.5,usage_user=1 1767225600000000000
system,host=a load1=0.2,n_cpus=4i 1767225600000000000
system,host=a uptime=86400u 1767225600000000000
system,host=a uptime_format="1 day,  0:00" 1767225600000000000
disk,host=a,path=/mnt/My\ Disk healthy=true 1767225600000000000
"#;

/// Gzipped, and in chunks because its length is not given.
fn write(server: &Server, path: &str, lines: &str) -> RequestBuilder {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(lines.as_bytes()).unwrap();
    let request = server.request(Method::POST, path).body(Body::new(Cursor::new(gzip.finish().unwrap())));
    request.header("Content-Encoding", "gzip").header("Content-Type", "text/plain; charset=utf-8")
}

/// Each sensor's newest reading.
pub fn values(server: &Server, network: &str) -> Value {
    let (_, status) = answer(server.request(Method::GET, &format!("/v1/networks/{network}")));
    let sensors = status["sensors"].as_array().into_iter().flatten();
    sensors.map(|sensor| (sensor["name"].as_str().unwrap(), sensor["value"].clone())).collect()
}

#[test]
fn both_outputs_write_with_their_own_kind_of_credentials() {
    let mut server = Setup::new().env("ONSET_TOKEN", "t0ken").start();
    let v1 = |request: RequestBuilder| answer(request.basic_auth("telegraf", Some("t0ken")));
    let v2 = |request: RequestBuilder| answer(request.header("Authorization", "Token t0ken"));
    let create = server.request(Method::POST, "/query").body("q=CREATE+DATABASE+%22one%22");
    assert_eq!(v1(create), (200, json!({"results": [{"statement_id": 0}]})));
    assert_eq!(v1(write(&server, "/write?db=one&rp=autogen&consistency=any", LINES)).0, 204);
    assert_eq!(v2(write(&server, "/api/v2/write?bucket=two&org=", LINES)).0, 204);
    // A retry, and the empty write with which clients test their settings.
    assert_eq!(v2(write(&server, "/api/v2/write?bucket=two&org=", LINES)).0, 204);
    assert_eq!(v1(write(&server, "/write?db=one", "")).0, 204);

    let (status, body) = v2(write(&server, "/api/v2/write?bucket=two", "cpu usage=oops"));
    assert_eq!((status, &body["code"], &body["message"]), (400, &json!("invalid"), &body["error"]));
    assert!(body["message"].as_str().unwrap().contains("line 1"), "{body}");

    server.token = Some("t0ken".into());
    let expected = json!({
        "cpu,cpu=cpu-total,host=a/usage_idle": 98.5, "cpu,cpu=cpu-total,host=a/usage_user": 1.0,
        "system,host=a/load1": 0.2, "system,host=a/n_cpus": 4.0, "system,host=a/uptime": 86400.0,
        r"disk,host=a,path=/mnt/My\ Disk/healthy": 1.0,
    });
    assert_eq!([values(&server, "one"), values(&server, "two")], [expected.clone(), expected]);
    assert_eq!(server.get("/v1/networks/two")["accepted"], 6);
}

#[test]
fn match_feeds_declared_sensors_and_rules_shape_the_rest() {
    let network = r#"
        name = "hosts"
        discover = true
        nodes.machine = {}
        sensors.idle = { nodes = ["machine"], match = { measurement = "cpu", field = "usage_idle", host = "a" } }
        rules = [
            { match = { field = "load1" }, limits = { max = 8 } },
            { sensors = "*", ignore = true },
        ]"#;
    let server = Setup::new().file("--network", "hosts.toml", network).start();
    assert_eq!(answer(write(&server, "/write?db=hosts", LINES)).0, 204);
    assert_eq!(values(&server, "hosts"), json!({"idle": 98.5, "system,host=a/load1": 0.2}));

    assert_eq!(answer(write(&server, "/write?db=hosts&precision=s", "system,host=a load1=9 1767225610")).0, 204);
    assert_eq!(server.alarms("")[0]["labels"], json!({"measurement": "system", "field": "load1", "host": "a"}));
}

#[test]
fn health_refusals_and_version_three_are_as_influxdb_has_them() {
    let mut server = Setup::new().env("ONSET_TOKEN", "t0ken").start();
    assert_eq!(server.get("/health")["status"], "pass");
    assert!(server.get("/ping?verbose=true")["version"].is_string());
    let ping = server.request(Method::HEAD, "/ping").send().unwrap();
    assert!(ping.status() == 204 && ping.headers().contains_key("X-Influxdb-Version"));
    let (status, body) = answer(write(&server, "/api/v2/write?bucket=b", LINES));
    assert_eq!((status, &body["code"], &body["message"]), (401, &json!("unauthorized"), &body["error"]));

    server.token = Some("t0ken".into());
    assert_eq!(answer(write(&server, "/api/v3/write_lp?db=b", "m a=1 1767225600")).0, 204);
    assert_eq!(server.get("/v1/networks/b/posterior")["time"], 1_767_225_600);
    let partly_bad = "m a=2 1767225601000\nm a=oops";
    for (flags, kept) in [("&accept_partial=false", 1.0), ("&precision=millisecond", 2.0)] {
        assert_eq!(answer(write(&server, &format!("/api/v3/write_lp?db=b{flags}"), partly_bad)).0, 400);
        assert_eq!(values(&server, "b"), json!({"m/a": kept}));
    }
}
