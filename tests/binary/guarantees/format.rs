//! A store of each format that has been released, which every later version must open whole.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use onset::store::FORMAT;
use reqwest::Method;
use serde_json::{Value, json};

use super::disk::run;
use crate::plant::{self, BROKEN, pump};
use crate::server::{Server, Setup, answer, eventually};
use crate::upgrade::{CONFIG, assert_holds};

const WORKS: &str = r#"
name = "works"
silent_after = "never"
timezone = "UTC"
discover = true
nodes = { a = { labels = { site = "north" } }, b = { recovery_probability = 0.01 }, c = {}, d = {}, e = {}, f = {} }
groups = { line = { any = ["a", "b"] } }
rules = [{ sensors = "found/*", direction = "up" }]
[sensors]
level = { nodes = ["a"] }
between = { nodes = ["a", "b"], min_change = 0.5, limits = { max = 100 } }
daily = { nodes = ["c"], season = "1d" }
total = { nodes = ["c"], counter = true }
held = { nodes = ["d"], hold = true }
lost = { nodes = ["e"], silent_after = "1s" }
ratio = { nodes = ["f"], log_likelihood_ratio = true }
normal = { nodes = ["f"], before = { kind = "gaussian", mean = 0, sd = 1 }, after = { kind = "student-t", mean = 9, scale = 1, dof = 3 } }
count = { nodes = ["f"], before = { kind = "poisson", rate = 1 }, after = { kind = "poisson", rate = 9 } }
wait = { nodes = ["f"], before = { kind = "exponential", rate = 1 }, after = { kind = "exponential", rate = 0.1 } }
flag = { nodes = ["f"], before = { kind = "bernoulli", p = 0.1 }, after = { kind = "bernoulli", p = 0.9 } }
"#;

fn kept(format: u32, extension: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/stores/format-{format}/kinds.{extension}"))
}

#[test]
fn every_released_format_opens_whole() {
    for format in 1..FORMAT {
        let expected: Value = fs::read_to_string(kept(format, "json")).unwrap().parse().unwrap();
        // The second time it must start from the older snapshots, and so read more of the log.
        for statement in ["", "DELETE FROM snapshots WHERE key IN (SELECT max(key) FROM snapshots GROUP BY key >> 40)"]
        {
            let setup = Setup::new().config(CONFIG);
            fs::create_dir(setup.path("data")).unwrap();
            let mut store = GzDecoder::new(File::open(kept(format, "db.gz")).unwrap());
            io::copy(&mut store, &mut File::create(setup.path("data/onset.db")).unwrap()).unwrap();
            setup.database().execute_batch(statement).unwrap();

            let server = setup.start();
            assert!(!server.log().contains("damaged"));
            for (path, view) in expected.as_object().unwrap() {
                // Learned sensors have new models.
                let unless = match path.as_str() {
                    "/v1/networks/works" => &["normal", "learning", "probability"][..],
                    "/v1/networks/works/posterior" => &["a", "b", "c", "d", "e", "found", "groups", "sensors"],
                    _ => &[],
                };
                assert_holds(&server.get(path), view, unless, path);
            }
            assert_eq!(server.observe("works", works(399..401))["stale"], 11);
            assert_eq!(server.post("/v1/alarms/pairwise-1/close", "").1["outcome"], "closed");
        }
    }
}

fn works(times: std::ops::Range<u64>) -> String {
    let observation = |time: u64| {
        let noise = |sensor: u64| ((time * 11 + sensor) as f64 * 12.9898).sin() * 43758.5453 % 1.0;
        let shift = if time >= 250 { 20.0 } else { 0.0 };
        let readings = json!({
            "level": noise(0) + shift, "between": noise(1) + shift, "daily": noise(2), "total": 10 * time,
            "held": 1, "ratio": -1, "normal": noise(3), "count": time % 2, "wait": noise(4).abs(), "flag": 0,
            "found/x": noise(5),
        });
        format!("{}\n", json!({"time": 1_700_000_000 + 60 * time, "readings": readings}))
    };
    times.map(observation).collect()
}

fn define_works(server: &Server, more: &str) {
    let put = server.request(Method::PUT, "/v1/networks/works").header("Content-Type", "application/toml");
    let (status, body) = answer(put.body(format!("{WORKS}{more}")));
    assert!(status < 300, "{body}");
}

/// Run it once for each new format: `cargo test --test binary write_a_store -- --ignored`.
#[test]
#[ignore = "writes into the source tree"]
fn write_a_store_of_this_format() {
    let solvers = ["exact", "mean-field", "pairwise", "matrix"];
    let setup = Setup::new().config(CONFIG);
    let server = setup.start();
    define_works(&server, "");
    server.observe("works", works(0..200));
    for name in solvers {
        let mut network = plant::definition(name);
        match name {
            "matrix" => {
                let rows =
                    [[0.97, 0.01, 0.01, 0.01], [0.0, 0.99, 0.0, 0.01], [0.0, 0.0, 0.99, 0.01], [0.0, 0.0, 0.0, 1.0]];
                network["transition"] = json!({"nodes": ["pump", "valve"], "matrix": rows});
            }
            _ => network["inference"] = json!(name),
        }
        assert_eq!(server.put(&format!("/v1/networks/{name}"), &network).0, 201);
        server.observe(name, pump(1, BROKEN));
    }
    assert!(server.stop().success());

    // Open alarms of each kind, a mute and a numbered source, for the newer snapshots to hold.
    let server = setup.start();
    server.observe("works", works(200..300));
    server.observe("works", json!({"source": "device", "sequence": 7, "readings": {"lost": 1}}));
    eventually("silence", || server.alarms("network=works").into_iter().find(|alarm| alarm["kind"] == "silence"));
    assert_eq!(server.post("/v1/networks/exact/mute", json!({"nodes": ["valve"], "for": "200y"})).0, 200);
    for name in solvers {
        server.observe(name, pump(2, 1.0));
    }
    assert!(server.stop().success());

    // A tail with the remaining kinds of entry: new limits, an edit, a closing, and a name that is used again.
    fs::write(setup.path("onset.toml"), format!("{CONFIG}\nsensors = 5000")).unwrap();
    let server = setup.start();
    define_works(&server, "added = { nodes = ['d'] }");
    server.observe("works", works(300..400));
    assert_eq!(server.post("/v1/alarms/exact-1/close", "").0, 200);
    plant::define(&server, "again");
    server.observe("again", pump(1, BROKEN));
    assert_eq!(answer(server.request(Method::DELETE, "/v1/networks/again")).0, 204);
    plant::define(&server, "again");
    assert_eq!(server.observe("again", pump(1, BROKEN))["alarms"][0]["id"], "again-2");

    let views = ["works", "again"]
        .into_iter()
        .chain(solvers)
        .flat_map(|name| ["", "/definition", "/posterior"].map(|view| format!("/v1/networks/{name}{view}")));
    let paths = views.chain(["/v1/alarms", "/v1/alarms/exact-1/excerpt"].map(String::from));
    let expected: Value = paths.map(|path| (path.clone(), server.get(&path))).collect();
    run("backup", &setup.path("backup"), &setup).unwrap();
    fs::create_dir_all(kept(FORMAT, "json").parent().unwrap()).unwrap();
    fs::write(kept(FORMAT, "json"), format!("{expected}\n")).unwrap();
    let mut packed = GzEncoder::new(File::open(setup.path("backup")).unwrap(), Compression::best());
    io::copy(&mut packed, &mut File::create(kept(FORMAT, "db.gz")).unwrap()).unwrap();
}
