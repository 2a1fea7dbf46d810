//! Services made of pods: their sums, and their coming and going.

use rand::RngExt;

use super::*;

const SHOP: &str = "rules = [{ match = { job = 'shop' }, node = '{service}' }]";
const BOUNDS: [(&str, f64); 3] = [("0.1", 50.0), ("1", 100.0), ("+Inf", 100.0)];

fn shop() -> Timeline {
    Timeline { naming: Naming::Prometheus, ..Timeline::new(SHOP) }
}

fn series(pod: &str, metric: &str, label: &str) -> String {
    format!(r#"{pod}/{metric}{{{label}job="shop",service="cart"}}"#)
}

/// A pod that has had so many scrapes, each with 100 requests of which `failing` failed.
fn scrape_of(pod: &str, scrapes: i64, failing: f64) -> Vec<(String, f64)> {
    let buckets = BOUNDS.map(|(bound, count)| ("wait_seconds_bucket", format!(r#"le="{bound}","#), count));
    let requests = [("200", 100.0 - failing), ("500", failing)];
    let requests = requests.map(|(code, count)| ("requests_total", format!(r#"code="{code}","#), count));
    let totals = buckets.into_iter().chain(requests);
    let totals = totals.map(|(metric, label, count)| (series(pod, metric, &label), count * scrapes as f64));
    totals.chain([(series(pod, "queue", ""), 3.0), (series(pod, "up", ""), 1.0)]).collect()
}

fn batch(second: i64, readings: &[(String, f64)]) -> Batch {
    let readings: Vec<_> = readings.iter().map(|(name, value)| (&**name, *value)).collect();
    batch_of(Naming::Prometheus, &[(at(second).into(), &readings)])
}

fn figure(name: &str) -> String {
    series("cart", name, "")
}

impl Timeline {
    /// Each pod is scraped every ten seconds, at its own offset.
    fn scrape(&mut self, scrapes: Range<i64>, pods: &[(&str, f64)]) {
        for scrape in scrapes {
            for (offset, &(pod, failing)) in (0..).zip(pods) {
                let second = 10 * scrape + 3 * offset;
                assert_eq!(self.post(second, &batch(second, &scrape_of(pod, scrape, failing))).1, []);
            }
            self.wait(10 * scrape + 9..10 * scrape + 10);
        }
    }

    fn mark_stale(&mut self, second: i64, pod: &str) {
        let mut batch = Batch::new(Naming::Prometheus);
        batch.ended = scrape_of(pod, 0, 0.0).iter().map(|(name, _)| (batch.add_name(name), at(second))).collect();
        self.post(second, &batch);
    }

    /// The rate, the share of errors, the median and the 99th percentile.
    fn figures(&self) -> [f64; 4] {
        ["requests_total:rate", "requests_total:error_share", "wait_seconds:p50", "wait_seconds:p99"]
            .map(|name| (self.sensor(&figure(name)).value.unwrap_or(f64::NAN) * 1e6).round() / 1e6)
    }
}

#[test]
fn a_nodes_pods_are_summed_and_only_the_sums_are_watched() {
    let mut net = shop();
    net.scrape(1..5, &[("a", 1.0), ("b", 2.0), ("c", 6.0)]);
    assert_eq!(net.figures(), [30.0, 0.03, 0.1, 0.982]);
    let (sum, part) =
        (net.sensor(&figure("wait_seconds:p99")), net.sensor(&series("a", "requests_total", r#"code="500","#)));
    assert_eq!((sum.nodes, sum.status, part.status), (vec!["cart".into()], SensorState::Learning, SensorState::Idle));
    assert!(net.detector.status(&Page::ALL).sensors.iter().all(|sensor| !sensor.name.contains("_bucket")));
}

#[test]
fn scrapes_may_be_split_among_queues_that_lag_and_retry() {
    for seed in 0..20 {
        let (mut net, mut queues) = (shop(), [const { Vec::new() }; 3]);
        net.rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        net.scrape(1..3, &[("a", 1.0), ("b", 3.0)]);
        let queue_of: Vec<_> = (0..14).map(|_| net.rng.random_range(0..3)).collect();
        for scrape in 3..40 {
            let pods = [("a", 1.0, 0), ("b", 3.0, 3)].into_iter();
            let readings = pods.flat_map(|(pod, failing, offset)| {
                scrape_of(pod, scrape, failing).into_iter().map(move |reading| batch(10 * scrape + offset, &[reading]))
            });
            readings.zip(&queue_of).for_each(|(batch, &queue): (_, &usize)| queues[queue].push(batch));
            // Each queue sends at least every third scrape.
            let due = (0..3).filter(|queue| (scrape + queue) % 3 == 0 || net.rng.random_bool(0.3)).collect::<Vec<_>>();
            for batch in due.into_iter().flat_map(|queue| std::mem::take(&mut queues[queue as usize])) {
                (0..2).for_each(|_| drop(net.post(10 * scrape + 5, &batch)));
                // A round may go ahead without one pod, but never with part of one.
                let figures @ [rate, errors, median, tail] = net.figures();
                let is_right = [rate, median, tail] == [20.0, 0.1, 0.982] && (0.01..=0.03).contains(&errors);
                assert!(scrape < 10 || is_right, "{seed} {scrape} {figures:?}");
            }
        }
    }
}

#[test]
fn a_rollout_is_quiet_with_or_without_stale_markers_and_its_old_pods_are_forgotten() {
    for has_markers in [true, false] {
        let mut net = shop();
        net.scrape(1..150, &[("a", 1.0), ("b", 1.0)]);
        let bytes = net.detector.bytes();
        for (old, scrapes, pods) in [("a", 150..153, ["c", "b"]), ("b", 153..600, ["c", "d"])] {
            if has_markers {
                net.mark_stale(10 * scrapes.start - 1, old);
            }
            net.scrape(scrapes, &pods.map(|pod| (pod, 1.0)));
        }
        assert_eq!((net.story(), net.figures()), (vec![], [20.0, 0.01, 0.1, 0.982]));
        // The covariances have grown with the most sensors that there were at once, but by less than one sensor takes.
        assert!(net.detector.bytes() <= bytes + 3000, "{} from {bytes}", net.detector.bytes());
    }
}

#[test]
fn pods_that_fail_from_birth_are_found() {
    let mut net = shop();
    net.scrape(1..200, &[("a", 1.0), ("b", 1.0)]);
    net.mark_stale(1999, "b");
    net.scrape(200..210, &[("a", 1.0), ("c", 41.0)]);
    let alarm = &net.open()[0];
    assert_eq!(names(alarm), [figure("requests_total:error_share")]);
    assert_close(alarm.sensors[0].after.unwrap(), 0.21);
}

#[test]
fn a_service_is_silent_from_when_all_its_pods_have_gone_until_another_comes() {
    for has_markers in [true, false] {
        let mut net = shop();
        net.scrape(1..20, &[("a", 1.0), ("b", 1.0)]);
        ["a", "b"].into_iter().filter(|_| has_markers).for_each(|pod| net.mark_stale(200, pod));
        net.wait(200..400);
        assert_eq!(net.story(), ["silence cart open"]);
        net.scrape(40..60, &[("c", 1.0)]);
        assert_eq!(net.story(), ["silence cart recovered"]);
    }
}

#[test]
fn a_removed_target_that_is_a_node_by_itself_takes_its_sums_along() {
    let mut net = Timeline { naming: Naming::Prometheus, ..Timeline::new("") };
    net.scrape(1..20, &[("a", 1.0)]);
    assert_eq!(net.sensor("a/requests_total:rate").value, Some(10.0));
    net.mark_stale(200, "a");
    net.wait(200..400);
    assert_eq!((net.story(), net.detector.summary().sensor_count), (vec![], 0));
}

#[test]
fn a_snapshot_in_the_middle_of_a_round_loses_nothing() {
    let [mut net, mut twin] = [shop(), shop()];
    for scrape in 1..6 {
        for (offset, pod) in [(0, "a"), (3, "b")] {
            for reading in scrape_of(pod, scrape, 2.0) {
                let batch = batch(10 * scrape + offset, &[reading]);
                twin.detector = restored(&twin.detector);
                assert_eq!(net.post(10 * scrape + 5, &batch), twin.post(10 * scrape + 5, &batch));
            }
        }
    }
    assert_eq!((snapshot(&twin.detector), twin.figures()), (snapshot(&net.detector), [20.0, 0.02, 0.1, 0.982]));
}

#[test]
fn a_rule_for_one_status_leaves_the_sum_whole_and_an_edit_sums_anew() {
    let mut net = Timeline { naming: Naming::Prometheus, ..Timeline::new("") };
    net.scrape(1..5, &[("a", 1.0), ("b", 3.0)]);
    net.edit(&SHOP.replace("[{", "[{ match = { code = '500' }, limits = { max = 9 } }, {"));
    net.scrape(5..10, &[("a", 1.0), ("b", 3.0)]);
    assert_eq!(net.figures(), [20.0, 0.02, 0.1, 0.982]);
    assert_eq!(net.sensor(&series("a", "requests_total", r#"code="500","#)).status, SensorState::Learning);
    assert!(net.detector.status(&Page::ALL).sensors.iter().all(|sensor| sensor.name != "a/requests_total:rate"));
}

#[test]
fn a_limit_is_for_a_sum_only_if_its_rule_names_the_figure() {
    let mut net = shop();
    let rules =
        "{ sensors = '*:p99*', limits = { max = 0.5 } }, { sensors = '*/requests_total*', limits = { min = 0.05 } }";
    net.edit(&format!("rules = [{rules}]"));
    net.scrape(1..5, &[("a", 1.0)]);
    assert_eq!(net.open().iter().flat_map(names).collect::<Vec<_>>(), ["a/wait_seconds:p99"]);
}

#[test]
fn histograms_stop_being_taken_when_there_is_no_room() {
    let mut net = shop();
    net.apply(Entry::Limit(Limits { max_sensors: 10, ..Limits::default() }));
    let buckets: Vec<_> = (0..100).map(|pod| (series(&pod.to_string(), "wait_bucket", r#"le="+Inf","#), 0.0)).collect();
    let rejected = net.post(1, &batch(1, &buckets)).1;
    assert!(rejected.len() > 50 && rejected[0].reason.starts_with("there is no room to sum it"), "{rejected:?}");
    assert!((10_000..50_000).contains(&net.detector.bytes()), "{}", net.detector.bytes());
}
