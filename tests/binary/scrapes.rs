//! A fault seen through the real Prometheus, with a failed scrape in the middle of it.

use std::sync::atomic::{AtomicU64, Ordering};

use axum::Router;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::peer::{Peer, installed};
use crate::server::Setup;

static SCRAPES: AtomicU64 = AtomicU64::new(0);

/// The metric fails in three steps, and the exporter freezes for one scrape between the last two.
async fn export() -> String {
    let scrape = SCRAPES.fetch_add(1, Ordering::Relaxed);
    let level = match scrape {
        120..150 => 80.0,
        150..180 => 100.0,
        180 => return std::future::pending().await,
        181..210 => 130.0,
        _ => 60.0,
    };
    format!("boiler_celsius {}\n", level + Xoshiro256PlusPlus::seed_from_u64(scrape).random::<f64>())
}

#[test]
fn one_alarm_stays_open_through_steps_and_a_frozen_exporter() {
    if !installed(&["prometheus"]) {
        return;
    }
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let exporter = listener.local_addr().unwrap().to_string();
    runtime.spawn(axum::serve(listener, Router::new().fallback(export)).into_future());

    // How long a scrape takes, and whether it is in time, depend on what else the machine is doing.
    let network =
        "name = 'house'\nrules = [{ sensors = '*/scrape_*', ignore = true }, { sensors = '*/up{*', min_change = 10 }]";
    let server = Setup::new().file("--network", "house.toml", network).start();
    let mut events = server.socket("/v1/events");
    let flags = ["--config.file=config.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:{port}"];
    let mut prometheus = Peer::new("prometheus", &flags);
    let config = json!({
        "global": {"scrape_interval": "50ms"},
        "scrape_configs": [{"job_name": "house", "static_configs": [{"targets": [exporter]}]}],
        "remote_write": [{
            "url": format!("{}/api/v1/write?network=house", server.url),
            "queue_config": {"batch_send_deadline": "20ms"},
        }],
    });
    prometheus.write("config.yml", &config.to_string());
    prometheus.start();

    let mut highest = 0.0_f64;
    let ending = loop {
        let alarm = events.next("alarm")["alarm"].clone();
        println!(
            "{} {} {} {}: {}",
            alarm["id"], alarm["revision"], alarm["severity"], alarm["state"], alarm["summary"]
        );
        assert_eq!(alarm["id"], "house-1");
        if alarm["state"] == "ended" {
            break alarm;
        }
        highest = highest.max(alarm["sensors"][0]["after"].as_f64().unwrap());
    };
    assert!(ending["outcome"] == "recovered" && highest > 110.0 && SCRAPES.load(Ordering::Relaxed) > 210, "{ending}");
    let up = server.get("/v1/networks/house/history");
    let was_down = |track: &serde_json::Value| track["min"].as_array().unwrap().contains(&json!(0.0));
    assert!(up["sensors"].as_array().unwrap().iter().any(was_down), "no scrape failed");
}
