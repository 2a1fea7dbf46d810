//! The iteration in its general form: any finite set of states, any `T`, any likelihood.

use serde::{Deserialize, Serialize};

use super::Error;

/// How far a row of a matrix may be from adding up to 1: people write a third as 0.333333.
const ROW_TOLERANCE: f64 = 1e-5;

/// A `T`: any map from distributions to distributions. It need not be linear, nor the same at each step.
pub trait Transition {
    /// Replaces `q` by `T(q)`.
    fn apply(&self, q: &mut [f64]);
}

impl<F: Fn(&mut [f64])> Transition for F {
    fn apply(&self, q: &mut [f64]) {
        self(q);
    }
}

/// The `T` of a hidden Markov model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Matrix {
    entries: Vec<f64>,
}

impl Matrix {
    /// Takes `states × states` entries, row by row: the row is "from" and the column "to".
    pub fn new(states: usize, mut entries: Vec<f64>) -> Result<Self, Error> {
        let expected = states.saturating_mul(states).max(1);
        if entries.len() != expected || states == 0 {
            return Err(Error::Length { what: "the matrix", found: entries.len(), expected });
        }
        for (row, entries) in entries.chunks_mut(states).enumerate() {
            let sum: f64 = entries.iter().sum();
            if !(entries.iter().all(|&p| p >= 0.0) && (sum - 1.0).abs() <= ROW_TOLERANCE) {
                return Err(Error::MatrixRow { row });
            }
            entries.iter_mut().for_each(|p| *p /= sum);
        }
        Ok(Self { entries })
    }
}

impl Transition for Matrix {
    /// # Panics
    /// If `q` does not have one entry for each row.
    fn apply(&self, q: &mut [f64]) {
        assert_eq!(q.len() * q.len(), self.entries.len(), "the matrix is for another number of states");
        let before = q.to_vec();
        q.fill(0.0);
        for (row, from) in self.entries.chunks(before.len()).zip(before) {
            q.iter_mut().zip(row).for_each(|(to, p)| *to += from * p);
        }
    }
}

/// A distribution `Q` over states `0..n`. Unlike [`Filter`](super::Filter) it has no floor: what is ruled out stays so.
///
/// ```
/// use onset::irf::{Matrix, Posterior};
///
/// let wear = Matrix::new(2, vec![0.9, 0.1, 0.0, 1.0])?;
/// let mut q = Posterior::new(vec![1.0, 0.0])?;
/// q.predict(&wear).condition_on(&[1.0, 9.0])?;
/// assert!((q.probabilities()[1] - 0.5).abs() < 1e-15);
/// # Ok::<(), onset::irf::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Posterior {
    q: Vec<f64>,
}

impl Posterior {
    /// Starts in proportion to `weights`.
    pub fn new(weights: Vec<f64>) -> Result<Self, Error> {
        let mut uniform = Self { q: vec![1.0; weights.len()] };
        uniform.condition_on(&weights)?;
        Ok(uniform)
    }

    /// `Q ← T(Q)`
    pub fn predict(&mut self, transition: &impl Transition) -> &mut Self {
        transition.apply(&mut self.q);
        self
    }

    /// `Q ← Q ⊙ θ / <Q, θ>`. Returns `log <Q, θ>`, which adds up over steps to the log-likelihood of the data.
    /// An error leaves `Q` as it was.
    pub fn condition_on(&mut self, theta: &[f64]) -> Result<f64, Error> {
        if theta.len() != self.q.len() {
            return Err(Error::Length { what: "θ", found: theta.len(), expected: self.q.len() });
        }
        // The scale of θ means nothing, so it must not be what overflows or underflows.
        let scale = theta.iter().copied().fold(0.0, f64::max);
        let total: f64 = self.q.iter().zip(theta).map(|(q, weight)| q * (weight / scale)).sum();
        if !(total > 0.0 && total.is_finite() && theta.iter().all(|&weight| weight >= 0.0)) {
            return Err(Error::Weights);
        }
        self.q.iter_mut().zip(theta).for_each(|(q, weight)| *q = *q * (weight / scale) / total);
        Ok(total.ln() + scale.ln())
    }

    pub fn probabilities(&self) -> &[f64] {
        &self.q
    }
}
