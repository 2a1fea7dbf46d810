//! Prometheus's stale markers, which mean what the target's `up` says.

use super::*;

const LOAD: &str = r#"db:9100/load{job="node"}"#;
const UP: &str = r#"db:9100/up{job="node"}"#;

/// A target that has been scraped each second until `load` has a fault.
fn faulty() -> Timeline {
    let mut net = Timeline { naming: Naming::Prometheus, ..Timeline::new("") };
    for second in 0..350 {
        let load = net.draw() + if second < 300 { 10.0 } else { 60.0 };
        net.send(second, &[(LOAD, load), (UP, 1.0)]);
    }
    net
}

fn mark(net: &mut Timeline, second: i64, name: &str, marked_at: i64) {
    let mut batch = Batch::new(Naming::Prometheus);
    batch.ended = vec![(batch.add_name(name), at(marked_at))];
    net.post(second, &batch);
}

fn scrape(net: &mut Timeline, seconds: Range<i64>, readings: &[(&str, f64)]) {
    for second in seconds.step_by(10) {
        net.send(second, readings);
        net.wait(second..second + 10);
    }
}

fn silences(net: &Timeline) -> Vec<String> {
    net.story().into_iter().filter(|alarm| alarm.starts_with("silence")).collect()
}

#[test]
fn a_failed_scrape_or_an_old_marker_loses_nothing() {
    let mut net = faulty();
    mark(&mut net, 350, LOAD, 350);
    net.send(350, &[(UP, 0.0)]);
    mark(&mut net, 351, UP, 20);
    for second in 351..500 {
        let load = net.draw() + if second < 450 { 60.0 } else { 10.0 };
        net.send(second, &[(LOAD, load), (UP, 1.0)]);
    }
    assert_eq!((net.story(), net.alarms()[0].recovered_at), (vec!["change ? recovered".to_owned()], Some(at(450))));
}

#[test]
fn a_dead_target_is_silent_until_it_answers_even_without_the_series() {
    let mut net = faulty();
    mark(&mut net, 350, LOAD, 350);
    scrape(&mut net, 350..600, &[(UP, 0.0)]);
    assert_eq!(silences(&net), ["silence db:9100 open"]);
    scrape(&mut net, 600..700, &[(UP, 1.0)]);
    assert_eq!(silences(&net), ["silence db:9100 recovered"]);
}

#[test]
fn a_series_that_ends_while_its_target_answers_is_forgotten_in_an_hour() {
    let mut net = faulty();
    mark(&mut net, 350, LOAD, 350);
    scrape(&mut net, 350..3900, &[(UP, 1.0)]);
    assert_eq!(net.detector.summary().sensor_count, 2);
    scrape(&mut net, 3900..4000, &[(UP, 1.0)]);
    assert_eq!((net.story(), net.detector.summary().sensor_count), (vec!["change ? closed".to_owned()], 1));
}

#[test]
fn a_removed_target_goes_at_once_and_leaves_other_jobs_alone() {
    let mut net = faulty();
    net.send(349, &[(r#"db:9100/load{job="other"}"#, 1.0)]);
    mark(&mut net, 350, UP, 350);
    assert_eq!((net.story(), net.detector.summary().sensor_count), (vec!["change ? closed".to_owned()], 1));
}

#[test]
fn a_summary_that_turns_nan_is_not_silent() {
    let mut net = faulty();
    scrape(&mut net, 350..1000, &[(LOAD, f64::NAN), (UP, 1.0)]);
    assert_eq!(silences(&net), [""; 0]);
}
