//! The random draws that the simulator is written in.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, Poisson, StandardNormal, StudentT};

pub struct Dice(Xoshiro256PlusPlus);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.0.random::<f64>() < probability
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.0.random::<f64>()
    }

    /// Every order of magnitude between the two is as likely.
    pub fn scale(&mut self, low: f64, high: f64) -> f64 {
        self.between(low.ln(), high.ln()).exp()
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.0.random_range(0..count)
    }

    /// Each choice comes with its weight.
    pub fn pick<T: Copy>(&mut self, choices: &[(T, f64)]) -> T {
        let mut left = self.between(0.0, choices.iter().map(|choice| choice.1).sum());
        let is_it = |choice: &&(T, f64)| {
            left -= choice.1;
            left < 0.0
        };
        choices.iter().find(is_it).unwrap_or(&choices[0]).0
    }

    pub fn sign(&mut self) -> f64 {
        if self.chance(0.5) { 1.0 } else { -1.0 }
    }

    pub fn normal(&mut self) -> f64 {
        self.0.sample(StandardNormal)
    }

    pub fn student(&mut self, freedom: f64) -> f64 {
        self.0.sample(StudentT::new(freedom).expect("the degrees of freedom are positive"))
    }

    pub fn exponential(&mut self, mean: f64) -> f64 {
        mean * self.0.sample::<f64, _>(Exp1)
    }

    pub fn poisson(&mut self, mean: f64) -> f64 {
        Poisson::new(mean).map_or(0.0, |poisson| self.0.sample(poisson))
    }

    /// Gaussian noise of unit variance that remembers about `memory` readings.
    pub fn wander(&mut self, length: usize, memory: f64) -> Vec<f64> {
        let mut values: Vec<_> = (0..length).map(|_| self.normal()).collect();
        correlate(&mut values, memory);
        values
    }
}

/// Makes independent values remember about `memory` readings, and keeps their variance.
pub fn correlate(values: &mut [f64], memory: f64) {
    let kept = (-1.0 / memory).exp();
    let fresh = (1.0 - kept * kept).sqrt();
    (1..values.len()).for_each(|i| values[i] = kept * values[i - 1] + fresh * values[i]);
}

/// Makes values follow with a lag, as a temperature does.
pub fn lag(values: &mut [f64], readings: f64) {
    let rate = 1.0 / readings.max(1.0);
    (1..values.len()).for_each(|i| values[i] = values[i - 1] + (values[i] - values[i - 1]) * rate);
}

pub fn deviation(values: &[f64]) -> f64 {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt()
}
