//! CPU time of a reading in the detector, as a server spends it: resolved, encoded for the log and applied.
//! The learned sensors' own share is timed alone on the same readings.

mod support;

use std::hint::black_box;
use std::time::Instant;

use onset::detector::{Detector, Limits};
use onset::network::Definition;
use onset::observation::{Batch, Naming, Time};
use onset::sensor::learned::{Learned, Settings};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::StandardNormal;
use support::cpu_seconds;

const BATCH: usize = 5000;
/// Readings of each sensor before timing starts, so that it has finished learning.
const WARM_UP_ROUNDS: usize = 40;
const TIMED_READINGS: usize = 3_000_000;

/// Line protocol from `series` discovered series with `fields` sensors each, a line an observation.
fn time(series: usize, fields: usize) {
    let sensors = series * fields;
    let names: Vec<_> = (0..sensors).map(|i| format!("reading,sensor=s{}/value{}", i / fields, i % fields)).collect();
    let mut detector = Detector::new(Definition::named("bench"), Limits::default(), 0).expect("it is valid");
    let (mut alone, settings) = (vec![Learned::new(); sensors], Settings::default());
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let time_of = |reading: usize| Time((reading / sensors) as i64 * 1_000_000_000);

    let warm_up = WARM_UP_ROUNDS * sensors;
    let mut spent = [0.0; 4];
    for first in (0..warm_up + TIMED_READINGS).step_by(BATCH) {
        let mut batch = Batch::new(Naming::Influx);
        for reading in first..first + BATCH {
            let name = batch.add_name(&names[reading % sensors]);
            batch.push(name, 20.0 + rng.sample::<f64, _>(StandardNormal));
            if (reading + 1) % fields == 0 {
                batch.finish(time_of(reading).into());
            }
        }
        let start = cpu_seconds();
        let (entry, _) = detector.resolve(&batch, Some(time_of(first + BATCH)), false);
        black_box(postcard::to_stdvec(&entry).expect("an entry is plain data"));
        let (resolved, clock) = (cpu_seconds(), Instant::now());
        black_box(detector.apply(&entry).expect("observations always apply"));
        let (applied, waited) = (cpu_seconds(), clock.elapsed().as_secs_f64());
        for (reading, taken) in (first..).zip(batch.readings()) {
            black_box(alone[reading % sensors].observe(
                &settings,
                time_of(reading),
                taken.value,
                1e-4 / sensors as f64,
            ));
        }
        if first >= warm_up {
            let parts = [resolved - start, applied - resolved, waited, cpu_seconds() - applied];
            spent.iter_mut().zip(parts).for_each(|(total, part)| *total += part);
        }
    }
    let [resolve, apply, waited, learned] = spent.map(|seconds| seconds * 1e9 / TIMED_READINGS as f64);
    println!(
        "{series:7} nodes of {fields:2} sensors: resolve and encode {resolve:3.0} ns, apply {apply:3.0} ns \
         ({waited:3.0} by the clock), of which the learned sensor {learned:3.0} ns"
    );
}

fn main() {
    for (series, fields) in [(1, 1), (1000, 1), (10_000, 1), (100_000, 1), (100, 10), (10_000, 10)] {
        time(series, fields);
    }
}
