//! `onset plan` and `onset simulate`.

use std::process::Output;

use serde_json::Value;
use tempfile::TempDir;

use crate::server::onset;

const STAR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/star.toml");

fn run(command: &str, arguments: &[&str]) -> Output {
    onset().args([command, "--network", STAR]).args(arguments).output().unwrap()
}

fn printed(command: &str, arguments: &[&str]) -> String {
    let output = run(command, arguments);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn plan_describes_the_star() {
    let plan: Value =
        serde_json::from_str(&printed("plan", &["--json", "--runs", "500", "--threshold", "0.9999999"])).unwrap();
    for (pointer, expected, tolerance) in [
        ("/lipschitz/mean-field", 3.6, 1e-12),
        ("/nodes/hub/delay", 22.6, 1.5),
        ("/nodes/hub/false_alarm_probability", 5e-8, 5e-8),
        ("/groups/a-or-hub/delay_slope", 0.585, 1e-3),
    ] {
        let found = plan.pointer(pointer).and_then(Value::as_f64).unwrap();
        assert!((found - expected).abs() < tolerance, "{pointer} is {found}");
    }
    let text = printed("plan", &["--runs", "50", "--inference", "mean-field"]);
    assert!(text.contains("It does not apply: the bound on L for mean-field is above 1"), "{text}");
}

#[test]
fn detect_finds_what_simulate_plants() {
    let folder = TempDir::new().unwrap();
    let [data, truth] = ["data.ndjson", "truth.csv"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    let arguments = ["--steps", "200", "--seed", "5", "--change", "c@100", "--change", "a@20..22", "--truth", &truth];
    let observations = printed("simulate", &arguments);
    assert_eq!(observations.lines().count(), 200);
    assert_eq!(observations, printed("simulate", &arguments));
    assert_eq!(std::fs::read_to_string(&truth).unwrap(), "start,end,node\n20,21,a\n100,199,c\n");

    std::fs::write(&data, observations).unwrap();
    let alarms = printed("detect", &[&data, "--json", "--threshold", "0.9999999"]);
    let alarms = alarms.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let nodes: Vec<_> = alarms.filter(|alarm| alarm["kind"] == "change").map(|alarm| alarm["node"].clone()).collect();
    assert_eq!(nodes, ["c"]);
    printed("detect", &[&data, "--incidents", &truth]);
}

#[test]
fn a_bad_change_is_explained() {
    for (change, cause) in [("hubb@3", "hub"), ("hub", "NODE@STEP"), ("hub@1000", "past the end"), ("a@5..5", "after")]
    {
        let output = run("simulate", &["--change", change]);
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && output.stdout.is_empty() && error.contains(cause), "{error}");
    }
}
