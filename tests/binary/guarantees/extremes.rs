//! Readings and times at the edges of what numbers can hold.

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Map, Value, json};

use super::{seed, size};
use crate::server::{Server, Setup};

const VALUES: [f64; 14] =
    [0.0, -0.0, 1.0, 5e-324, 1e-308, 1e-160, 745.0, 9007199254740992.0, 1e19, 3.5e38, 1e155, 1e300, 9e307, f64::MAX];
const SENSORS: [&str; 13] =
    ["plain", "edge", "wide", "daily", "total", "bounded", "held", "ratio", "normal", "heavy", "count", "wait", "flag"];

fn network(name: &str, inference: &str, random: &mut Xoshiro256PlusPlus) -> Value {
    let known = |nodes, before, after| json!({"nodes": nodes, "before": before, "after": after});
    let scale = *[1e-300, 1.0, 1e300].choose(random).unwrap();
    let step = *["1ns", "1s", "1d", "200y"].choose(random).unwrap();
    let heavy = |mean| json!({"kind": "student-t", "mean": mean, "scale": scale, "dof": 0.5});
    json!({
        "name": name, "inference": inference, "discover": true, "silent_after": "never",
        "step": step,
        "change_probability": ([1e-300, 1e-4, 0.49].choose(random)),
        "recovery_probability": ([0.0, 1e-300, 0.49].choose(random)),
        "nodes": {"a": {}, "b": {}, "c": {}},
        "groups": {"any": {"any": ["a", "b"]}, "all": {"all": ["b", "c"]}},
        "sensors": {
            "plain": {"nodes": ["a"]},
            "edge": {"nodes": ["a", "b"], "direction": "up", "min_change": scale},
            "wide": {"nodes": ["a", "b", "c"]},
            "daily": {"nodes": ["b"], "season": "1d"},
            "total": {"nodes": ["b"], "counter": true},
            "bounded": {"nodes": ["c"], "limits": {"min": -scale, "max": scale}},
            // With a short step, filling the gaps would take most of the test's time.
            "held": {"nodes": ["c"], "hold": !step.ends_with('s')},
            "ratio": {"nodes": ["b", "c"], "log_likelihood_ratio": true},
            "normal": known(["a"], json!({"kind": "gaussian", "mean": 0, "sd": scale}), json!({"kind": "gaussian", "mean": 1, "sd": 2})),
            "heavy": known(["b"], heavy(0), heavy(1)),
            "count": known(["c"], json!({"kind": "poisson", "rate": scale}), json!({"kind": "poisson", "rate": 2})),
            "wait": known(["c"], json!({"kind": "exponential", "rate": 2}), json!({"kind": "exponential", "rate": scale})),
            "flag": known(["a"], json!({"kind": "bernoulli", "p": 1e-300}), json!({"kind": "bernoulli", "p": 0.5})),
        },
    })
}

/// A stretch in which each sensor keeps to one size of value, so that it learns one before it meets the next.
fn stretch(time: &mut f64, random: &mut Xoshiro256PlusPlus) -> String {
    let sensors = SENSORS.iter().chain(&["found/x"]);
    let regimes: Vec<_> =
        sensors.map(|name| (name, *VALUES.choose(random).unwrap(), random.random_range(..4_u8))).collect();
    let gap = *[0.0, 1e-5, 1.0, 3600.0, 1e6].choose(random).unwrap();
    let observation = |_| {
        *time += gap;
        let readings = regimes.iter().map(|&(name, size, kind)| {
            let value = match kind {
                0 => size,
                1 => size * random.random::<f64>(),
                2 => size * (2.0 * random.random::<f64>() - 1.0),
                _ => *VALUES.choose(random).unwrap() * if random.random() { 1.0 } else { -1.0 },
            };
            (name.to_string(), json!(value))
        });
        format!("{}\n", json!({"time": *time, "readings": readings.collect::<Map<_, _>>()}))
    };
    (0..80).map(observation).collect()
}

/// JSON shows NaN as null.
fn assert_probabilities(view: &Value, is_probability: bool, place: &str) {
    match view {
        Value::Object(fields) => {
            for (key, field) in fields {
                let lists_them = matches!(&**key, "nodes" | "sensors" | "groups") && field.is_object();
                assert_probabilities(
                    field,
                    is_probability || lists_them || key == "probability",
                    &format!("{place} {key}"),
                );
            }
        }
        Value::Array(items) if !is_probability => {
            items.iter().for_each(|item| assert_probabilities(item, false, place))
        }
        // A chart's points, which pair them with times.
        Value::Array(points) => assert!(!json!(points).to_string().contains("null"), "{place}"),
        _ => assert!(!is_probability || view.as_f64().is_some_and(|p| (0.0..=1.0).contains(&p)), "{place} is {view}"),
    }
}

fn look_at(server: &Server, name: &str) -> Value {
    for view in ["", "/nodes", "/history", "/neighbourhood", "/posterior?joint=true"] {
        assert_probabilities(&server.get(&format!("/v1/networks/{name}{view}")), false, &format!("{name}{view}"));
    }
    assert_probabilities(&json!(server.alarms(&format!("network={name}"))), false, name);
    server.get(&format!("/v1/networks/{name}"))["accepted"].take()
}

#[test]
fn no_reading_makes_a_probability_nan_or_stops_the_server() {
    let (setup, mut random) = (Setup::new(), Xoshiro256PlusPlus::seed_from_u64(seed()));
    let server = setup.start();
    let mut seen = Vec::new();
    for (number, inference) in ["exact", "mean-field", "pairwise"].iter().cycle().take(size(6, 300)).enumerate() {
        let name = format!("{inference}{number}");
        let (status, body) = server.put(&format!("/v1/networks/{name}"), &network(&name, inference, &mut random));
        assert_eq!(status, 201, "{body}");
        let mut time = *[-9.2e9, 0.0].choose(&mut random).unwrap();
        for _ in 0..10 {
            let (status, ack) =
                server.post(&format!("/v1/networks/{name}/observations"), stretch(&mut time, &mut random));
            assert!(matches!(status, 200 | 400) && ack["accepted"].is_u64(), "{name}: {status} {ack}");
            assert_probabilities(&ack, false, &name);
        }
        for last in
            [r#"{"age": 9e9, "readings": {"plain": 1e999}}"#, r#"{"time": 1e300}"#, r#"{"readings": {"held": 1}}"#]
        {
            assert!(matches!(server.post(&format!("/v1/networks/{name}/observations"), last).0, 200 | 400), "{last}");
        }
        seen.push((look_at(&server, &name), name));
    }
    assert!(!server.get("/metrics").as_str().unwrap().contains("NaN"));
    assert!(!server.log().contains("panicked") && !server.alarms("").is_empty());

    // What they led to can be read back from the log, and from a snapshot.
    drop(server);
    for _ in 0..2 {
        let server = setup.start();
        seen.iter().for_each(|(accepted, name)| assert_eq!(&look_at(&server, name), accepted, "{name}"));
        assert!(!server.log().contains("damaged") && server.stop().success());
    }
}
