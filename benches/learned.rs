//! CPU time for one reading of a learned sensor: `cargo bench --bench learned`. `learned_peers.py` times river's ADWIN.

mod support;

use std::hint::black_box;

use onset::observation::Time;
use onset::sensor::learned::{Learned, Settings};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::{Distribution, StandardNormal};

use self::support::cpu_seconds;

const READINGS: usize = 20_000_000;
const HAZARD: f64 = 1e-4;

/// Nanoseconds a reading, when `count` sensors take turns at `values`.
fn time(count: usize, values: &[f64]) -> f64 {
    let (mut sensors, settings) = (vec![Learned::new(); count], Settings::default());
    let mut values = values.iter().cycle();
    let start = cpu_seconds();
    for round in 0..READINGS / count {
        for (sensor, &value) in sensors.iter_mut().zip(&mut values) {
            black_box(sensor.observe(&settings, Time(round as i64), value, HAZARD));
        }
    }
    (cpu_seconds() - start) * 1e9 / READINGS as f64
}

fn main() {
    // A prime number of values, so that no sensor meets the same ones twice.
    let noise: Vec<f64> = StandardNormal.sample_iter(Xoshiro256PlusPlus::seed_from_u64(1)).take(1_000_003).collect();
    println!("{} bytes a sensor", size_of::<Learned>());
    for (name, values) in [("noise", &noise[..]), ("a constant", &[5.0; 1000][..])] {
        for count in [1, 1000, 100_000] {
            println!("{name:>10}, {count:>6} sensors: {:5.1} ns a reading", time(count, values));
        }
    }
}
