//! What one sensor reads, before and after a change.

use rand::RngExt;
use rand_distr::{Exp1, Poisson, StandardNormal, StudentT};

use super::Rng;
use crate::network::Sensor;
use crate::sensor::learned::Direction;
use crate::sensor::{Distribution, Known};

/// How far a sensor with no stated distributions is taken to move, in standard deviations: a fault that a person would
/// see in a chart.
pub const DEFAULT_SHIFT: f64 = 4.0;
/// Unit noise is kept this far from a sensor's limits, and a counter's rate from zero.
const CLEARANCE: f64 = 10.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Source {
    /// Before and after.
    distributions: [Distribution; 2],
    known: Known,
    pub report: Report,
}

/// What a sensor sends of the value drawn for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Report {
    Value,
    LogRatio,
    /// The value is a rate per second.
    Total,
}

impl Source {
    /// A sensor with no stated distributions is unit noise that moves by `shift`, the way that it watches.
    pub fn new(sensor: &Sensor, shift: f64) -> Self {
        let report = match sensor {
            Sensor { log_likelihood_ratio: true, .. } => Report::LogRatio,
            Sensor { counter: Some(true), .. } => Report::Total,
            _ => Report::Value,
        };
        let (before, after) = sensor.before.zip(sensor.after).unwrap_or_else(|| {
            let shift = if sensor.direction == Some(Direction::Down) { -shift.abs() } else { shift };
            let level = if report == Report::Total { CLEARANCE + shift.abs() } else { 0.0 };
            let limits = sensor.limits.unwrap_or_default();
            let (low, high) = (limits.min.unwrap_or(f64::MIN) + CLEARANCE, limits.max.unwrap_or(f64::MAX) - CLEARANCE);
            let mean = if low <= high { level.clamp(low, high) } else { low.midpoint(high) };
            (Distribution::Gaussian { mean, sd: 1.0 }, Distribution::Gaussian { mean: mean + shift, sd: 1.0 })
        });
        Self { distributions: [before, after], known: Known::new(before, after), report }
    }

    /// Always finite.
    pub fn draw(&self, has_changed: bool, rng: &mut Rng) -> f64 {
        let value = match self.distributions[usize::from(has_changed)] {
            Distribution::Gaussian { mean, sd } => mean + sd * rng.sample::<f64, _>(StandardNormal),
            Distribution::StudentT { mean, scale, dof } => {
                mean + scale * StudentT::new(dof).map_or(0.0, |t| rng.sample(t))
            }
            // A rate too large to sample is too large for its noise to show.
            Distribution::Poisson { rate } => Poisson::new(rate).map_or(rate, |poisson| rng.sample(poisson)),
            Distribution::Exponential { rate } => rng.sample::<f64, _>(Exp1) / rate,
            Distribution::Bernoulli { p } => f64::from(rng.random_bool(p)),
        };
        value.clamp(f64::MIN, f64::MAX)
    }

    pub fn log_ratio(&self, value: f64) -> f64 {
        self.known.log_ratio(value)
    }

    /// `KL(g‖f)`: the mean of the log-likelihood ratio after a change.
    pub fn divergence(&self) -> f64 {
        use Distribution::{Gaussian, StudentT};
        let divergence = match self.distributions {
            // The ratio is quadratic, so two points give its mean.
            [Gaussian { .. }, Gaussian { mean, sd }] => self.log_ratio(mean - sd).midpoint(self.log_ratio(mean + sd)),
            [_, Gaussian { mean, sd }] => mean_of(|z| self.log_ratio(mean + sd * z), |z| -z * z / 2.0),
            [_, StudentT { mean, scale, dof }] => {
                mean_of(|z| self.log_ratio(mean + scale * z), |z| -(dof + 1.0) / 2.0 * (z * z / dof).ln_1p())
            }
            // The ratio is linear.
            [_, after] => self.log_ratio(after.mean()),
        };
        divergence.max(0.0)
    }

    /// Whether the log-likelihood ratio has tails no heavier than a Gaussian's: it is bounded, or linear in a Gaussian.
    pub fn is_sub_gaussian(&self) -> bool {
        use Distribution::{Bernoulli, Gaussian, StudentT};
        match self.distributions {
            [Gaussian { sd: before, .. }, Gaussian { sd: after, .. }] => before == after,
            [StudentT { dof: before, .. }, StudentT { dof: after, .. }] => before == after,
            [before, _] => matches!(before, Bernoulli { .. }),
        }
    }
}

/// The mean of `value` under a density known up to a factor, by the trapezoid rule in `u = asinh z`, which reaches far
/// into heavy tails.
fn mean_of(value: impl Fn(f64) -> f64, log_density: impl Fn(f64) -> f64) -> f64 {
    let points = (-400..=400).map(|i| f64::from(i) / 16.0).map(|u| (u.sinh(), u.cosh() * log_density(u.sinh()).exp()));
    let (sum, mass) = points.fold((0.0, 0.0), |(sum, mass), (z, weight)| (sum + weight * value(z), mass + weight));
    sum / mass
}
