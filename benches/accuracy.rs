//! False alarms and delays of a learned sensor on generated streams: `cargo bench --bench accuracy`.

// The tests use the rest.
#[allow(dead_code)]
#[path = "../src/sensor/learned/tests/streams.rs"]
mod streams;

use std::ops::Range;

use onset::observation::Time;
use onset::sensor::learned::{Change, Learned, Normal, Settings, Standing};

use self::streams::{
    AT, CHANGES, CREEPING_CYCLE, HABITS, HABITS_KNOWN, NORMAL, SECOND, Stream, alarms, median, readings, sole_alarms,
};

/// Not those of the tests.
const SEEDS: Range<u64> = 1000..1200;
const QUIET_RUNS: usize = 40;
const QUIET_READINGS: i64 = 100_000;

fn false_alarms(name: &str, from: i64, stream: Stream) {
    let runs = SEEDS.take(QUIET_RUNS).map(|seed| readings(seed, from + QUIET_READINGS, stream));
    let raised: Vec<_> =
        runs.flat_map(|run| alarms(&Settings::default(), SECOND, &run)).filter(|alarm| alarm.raised >= from).collect();
    let counts = [raised.len(), raised.iter().filter(|alarm| alarm.warned.is_some()).count()];
    let [all, warnings] = counts.map(|count| count as f64 / QUIET_RUNS as f64);
    println!("{name:>34}: {all:4.1} alarms and {warnings:4.1} warnings in {QUIET_READINGS} readings");
}

fn main() {
    NORMAL.into_iter().for_each(|(name, stream)| false_alarms(name, 0, stream));
    HABITS.into_iter().for_each(|(name, _, stream)| false_alarms(name, HABITS_KNOWN, stream));
    let changes = CHANGES.into_iter().map(|(name, _, stream)| (name, stream));
    for (name, stream) in changes.chain([("a cycle that drifts by 0.02", CREEPING_CYCLE)]) {
        let found = sole_alarms(&Settings::default(), SEEDS, stream);
        let delay = median(found.iter().map(|alarm| alarm.raised - AT));
        let delay = if found.is_empty() { "none".to_owned() } else { delay.to_string() };
        println!("{name:>34}: one alarm in {:3}% of runs, median delay {delay}", 100 * found.len() / SEEDS.count());
    }

    let percent = |holds: &dyn Fn(u64) -> bool| (1000..6000).filter(|&seed| holds(seed)).count() as f64 / 50.0;
    let walk = |seed| alarms(&Settings::default(), SECOND, &readings(seed, 800, |s| s.correlated(1.0)));
    println!("{:.1}% of random walks alarm in their first 800 readings", percent(&|seed| !walk(seed).is_empty()));
    let early =
        |seed| alarms(&Settings::default(), SECOND, &readings(seed, 300, |s| s.noise() + 5.0 * s.during(40..300)));
    let is_found = |seed| matches!(&early(seed)[..], [alarm] if alarm.raised >= 40);
    println!("{:.1}% of runs have one alarm for a rise of 5 after 40 readings", percent(&is_found));
}
