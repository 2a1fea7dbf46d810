//! A small network whose alarms come exactly when a test wants them.

use serde_json::{Value, json};

use crate::server::Server;

/// Each reading is its own log-likelihood ratio: these settle a node's state at once.
pub const QUIET: f64 = -1.0;
pub const BROKEN: f64 = 30.0;

pub fn definition(name: &str) -> Value {
    json!({
        "name": name,
        "change_probability": 0.001,
        "silent_after": "never",
        "nodes": {"pump": {"labels": {"site": "north"}}, "valve": {}},
        "sensors": {
            "vibration": {"nodes": ["pump"], "log_likelihood_ratio": true},
            "position": {"nodes": ["valve"], "log_likelihood_ratio": true},
            "flow": {"nodes": ["pump", "valve"], "log_likelihood_ratio": true},
        },
    })
}

pub fn define(server: &Server, name: &str) {
    let (status, body) = server.put(&format!("/v1/networks/{name}"), &definition(name));
    assert_eq!(status, 201, "{body}");
}

/// An observation of the pump's own sensor.
pub fn pump(time: u64, ratio: f64) -> Value {
    json!({"time": time, "readings": {"vibration": ratio}})
}

/// NDJSON from a learned sensor: noise of spread 0.3 that rises by 5 from `shift_at` on.
pub fn noisy(sensor: &str, times: std::ops::Range<u64>, shift_at: u64) -> String {
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
    let line = |time| {
        let value = Xoshiro256PlusPlus::seed_from_u64(time).random::<f64>() + if time < shift_at { 0.0 } else { 5.0 };
        format!("{}\n", json!({"time": time, "readings": {sensor: value}}))
    };
    times.map(line).collect()
}
