//! The covariances of all the sensors in a small network, from which each one's best partners can be read.
//!
//! Trials of a few neighbours at a time seldom find inputs that help only together, and never those on distant nodes.

use serde::{Deserialize, Serialize};

use super::trace::Trace;
use crate::observation::Time;
use crate::sensor::fit::INPUTS;

/// Its memory and time grow with the square of the sensors.
pub const MOST_SENSORS: usize = 64;
/// It takes every one of its first rounds, and then one in so many.
const FIRST_SAMPLES: f64 = 512.0;
const STRIDE: f64 = 8.0;
/// The samples that it needs, and that it remembers.
const LEAST_SAMPLES: f64 = 128.0;
const MEMORY: f64 = 2048.0;
/// A sensor with less than this share of its variance left is a blend of those already chosen.
const COLLINEAR: f64 = 1e-9;

/// Sensors go by their slots.
#[derive(Clone, Serialize, Deserialize)]
pub struct Survey {
    sampled_at: Time,
    samples: f64,
    means: Vec<f64>,
    /// Row by row.
    covariances: Vec<f64>,
}

impl Survey {
    pub fn new(sensors: usize) -> Self {
        let (means, covariances) = (vec![f64::NAN; sensors], vec![0.0; sensors * sensors]);
        Self { sampled_at: Time::MIN, samples: 0.0, means, covariances }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.means[..]) + size_of_val(&self.covariances[..])
    }

    /// Takes the round of one sensor, if a sample is due.
    #[inline]
    pub fn offer(&mut self, traces: &[Trace], (time, _, pace): (Time, f64, f64)) {
        let stride = if self.samples < FIRST_SAMPLES { 1.0 } else { STRIDE };
        if time.0.saturating_sub(self.sampled_at.0) as f64 * 1e-9 > (stride - 0.5) * pace {
            self.sample(traces, time, pace);
        }
    }

    fn sample(&mut self, traces: &[Trace], time: Time, pace: f64) {
        (self.sampled_at, self.samples) = (time, (self.samples + 1.0).min(MEMORY));
        let (share, mut gaps) = (1.0 / self.samples, [0.0; MOST_SENSORS]);
        for ((mean, gap), trace) in self.means.iter_mut().zip(&mut gaps).zip(traces) {
            // One with no reading, or whose square would overflow, counts as being at its mean.
            if let Some(value) = trace.near(time, pace).filter(|value| !trace.is_away() && value.abs() < 1e150) {
                *mean = if mean.is_nan() { value } else { *mean };
                *gap = value - *mean;
                *mean += share * *gap;
            }
        }
        for (row, gap) in self.covariances.chunks_exact_mut(self.means.len()).zip(gaps) {
            row.iter_mut().zip(gaps).for_each(|(it, other)| *it = (1.0 - share) * (*it + share * gap * other));
        }
    }

    /// The `candidates` that best explain the `sensor`, each the most telling beside those before it, with the share of
    /// its variance that they leave. `None` until it has had enough samples.
    pub fn best(&self, sensor: usize, candidates: &[usize]) -> Option<(Vec<usize>, f64)> {
        let count = self.means.len();
        let variance = |it: usize| self.covariances[it * count + it];
        let row = |it: usize| self.covariances[it * count..][..count].to_vec();
        if self.samples < LEAST_SAMPLES || variance(sensor) <= 0.0 {
            return None;
        }
        // A Cholesky factorisation, which keeps what is left of each variance and of each covariance with the sensor.
        let (mut left, mut shared): (Vec<_>, _) = ((0..count).map(variance).collect(), row(sensor));
        let (mut chosen, mut factors) = (Vec::new(), Vec::<Vec<f64>>::new());
        while chosen.len() < INPUTS {
            let free = candidates.iter().filter(|&&it| left[it] > COLLINEAR * variance(it));
            let gains = free.map(|&it| (it, shared[it] / left[it] * shared[it]));
            let Some((best, _)) = gains.min_by(|a, b| b.1.total_cmp(&a.1)) else { break };
            let mut factor = row(best);
            for earlier in &factors {
                factor.iter_mut().zip(earlier).for_each(|(it, other)| *it -= other * earlier[best]);
            }
            let size = left[best].sqrt();
            factor.iter_mut().for_each(|it| *it /= size);
            for it in 0..count {
                left[it] -= factor[it] * factor[it];
                shared[it] -= factor[it] * factor[sensor];
            }
            chosen.push(best);
            factors.push(factor);
        }
        Some((chosen, left[sensor].max(0.0) / variance(sensor)))
    }
}
