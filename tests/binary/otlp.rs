//! OTLP's answers. `tests/otlp.py` sends metrics with the real SDK.

use reqwest::Method;
use serde_json::json;

use crate::server::{Setup, answer};
use crate::telegraf::values;

#[test]
fn rejected_points_are_counted_in_a_success_and_refusals_are_statuses() {
    let network = "name = 'shop'\nnodes.a = {}\nsensors.queue = { nodes = ['a'], match = { __name__ = 'queue.size', service = 'mail' } }";
    let server = Setup::new().env("ONSET_TOKEN", "t").file("--network", "n.toml", network).start();
    let post = |content_type: &str| {
        server.request(Method::POST, "/v1/metrics?network=shop").header("Content-Type", content_type)
    };
    let time = "1767225600000000000";
    let export = json!({"resourceMetrics": [{
        "resource": {"attributes": [{"key": "service.name", "value": {"stringValue": "mail"}}]},
        "scopeMetrics": [{"metrics": [
            {"name": "queue.size", "gauge": {"dataPoints": [{"timeUnixNano": time, "asInt": "7"}]}},
            {"name": "wait", "histogram": {"aggregationTemporality": 2, "dataPoints": [{"timeUnixNano": time, "count": "1", "sum": 2}]}},
        ]}],
    }]});
    let (status, body) = answer(post("application/json").bearer_auth("t").body(export.to_string()));
    assert_eq!((status, &body["partialSuccess"]["rejectedDataPoints"]), (200, &json!("1")));
    assert!(body["partialSuccess"]["errorMessage"].as_str().unwrap().contains("wait_count"), "{body}");
    assert_eq!(answer(post("application/json").bearer_auth("t").body("{}")), (200, json!({})));
    assert_eq!(answer(post("text/plain").bearer_auth("t")).0, 415);
    let (status, body) = answer(post("application/json").bearer_auth("t").body("[]"));
    assert!(status == 400 && body["message"].as_str().unwrap().contains("expected an object"), "{body}");

    let refused = post("application/x-protobuf").send().unwrap();
    assert_eq!(
        (refused.status().as_u16(), refused.headers()["content-type"].as_bytes()),
        (401, &b"application/x-protobuf"[..])
    );
    assert!(refused.text().unwrap().contains("needs a token"));

    let mut server = server;
    server.token = Some("t".into());
    assert_eq!(values(&server, "shop"), json!({"queue": 7.0}));
}
