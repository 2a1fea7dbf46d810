//! The bands that Prometheus scrapes.

use onset::formats::protobuf;
use onset::observation::{Batch, Naming, Time};
use reqwest::Method;

use crate::server::{Server, Setup};

const HEAT: &str = r#"h:1/heat{a.b="\"",sensor="x"}"#;

/// A gauge near 60, and a total that grows by about 5 a second.
fn send(server: &Server, seconds: std::ops::Range<i32>, rise: f64, knows_counter: bool) {
    let mut batch = Batch::new(Naming::Prometheus);
    let names = [HEAT, "h:1/faults"].map(|name| batch.add_name(name));
    batch.mark_counters(|name| (knows_counter && name != HEAT).then_some(true));
    for second in seconds {
        let noise = f64::from(second * second % 97) / 970.0;
        batch.push(names[0], 60.0 + noise + rise);
        batch.push(names[1], 5.0 * f64::from(second) + noise);
        batch.finish_at(Time(i64::from(second) * 1_000_000_000));
    }
    let request =
        server.request(Method::POST, "/v1/networks/n/observations").header("Content-Type", "application/x-protobuf");
    assert_eq!(request.body(protobuf::encode(&batch)).send().unwrap().status(), 200);
}

fn scrape(server: &Server, query: &str) -> String {
    server.request(Method::GET, &format!("/v1/networks/n/bands?{query}")).send().unwrap().text().unwrap()
}

fn value(text: &str, metric: &str) -> f64 {
    let line = text.lines().find(|line| line.starts_with(&format!("onset_band_{metric}{{"))).expect(metric);
    line.rsplit_once(' ').unwrap().1.parse().unwrap()
}

#[test]
fn bands_have_their_sensors_labels_and_keep_the_old_normal_under_an_alarm() {
    let server = Setup::new().start();
    send(&server, 0..300, 0.0, true);
    let text = scrape(&server, "sensors=*heat*");
    let labels = r#"{a_b="\"",exported_sensor="x",instance="h:1",metric="heat",network="n",sensor="h:1/heat{a.b=\"\\\"\",sensor=\"x\"}"}"#;
    assert!(text.contains(labels) && !text.contains("faults"), "{text}");
    assert!(value(&text, "low") < 60.05 && value(&text, "high") > 60.05 && value(&text, "score") < 0.5, "{text}");

    send(&server, 300..400, 9.0, true);
    let text = scrape(&server, "limit=1");
    assert_eq!(
        ["value", "expected", "score", "omitted_sensors"].map(|metric| value(&text, metric).round()),
        [69.0, 60.0, 1.0, 1.0]
    );
}

#[test]
fn a_sensor_that_turns_out_to_be_a_counter_starts_afresh() {
    let server = Setup::new().start();
    send(&server, 0..20, 0.0, false);
    assert_eq!(value(&scrape(&server, "sensors=*faults"), "value").round(), 95.0);
    send(&server, 20..200, 0.0, true);
    // A server that has just restarted does not know the type until it is sent again.
    send(&server, 200..300, 0.0, false);
    let text = scrape(&server, "sensors=*faults");
    assert_eq!(["value", "expected"].map(|metric| value(&text, metric).round()), [5.0, 5.0]);
    assert!(server.alarms("").is_empty());
}
