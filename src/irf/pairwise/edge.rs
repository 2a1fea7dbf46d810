//! A factor of two variables, which keeps their whole joint marginal.

use serde::{Deserialize, Serialize};

use super::link::{Hindsight, Link, both, marginal};
use crate::irf::{FLOOR, prior::floored};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Edge {
    pub links: [Link; 2],
    /// `μ(x, y) / (μ(x) μ(y))`. Times the ends' present marginals, it gives their joint with whatever they have heard
    /// since: one update of belief propagation, with no messages to store.
    lift: [[f64; 2]; 2],
}

impl Edge {
    pub fn new(ends: [u32; 2]) -> Self {
        Self { links: ends.map(Link::to), lift: [[1.0; 2]; 2] }
    }

    pub fn forget(&mut self) {
        self.lift = [[1.0; 2]; 2];
    }

    #[inline]
    pub fn age(&mut self, end: usize, hindsight: Hindsight) {
        let transposed = |[[a, b], [c, d]]: [[f64; 2]; 2]| [[a, c], [b, d]];
        self.lift = match end {
            0 => hindsight.carry(self.lift),
            _ => transposed(hindsight.carry(transposed(self.lift))),
        };
    }

    /// The weight on "neither has changed" that the edge amounts to: 1 if the ends are independent.
    #[inline]
    pub fn weight(&self) -> f64 {
        self.lift[0][0] * self.lift[1][1] / (self.lift[0][1] * self.lift[1][0])
    }

    /// Takes in the ends' odds and a new weight on "neither has changed". Returns the ends' new odds.
    #[inline]
    pub fn update(&mut self, odds: [f64; 2], weight: f64) -> [f64; 2] {
        if weight != 1.0 {
            let so_far = self.weight();
            self.lift[0][0] *= floored(so_far * weight) / so_far;
        }
        let (lift, x, y) = (self.lift, marginal(odds[0]), marginal(odds[1]));
        let to_x = both(|i| lift[i][0] * y[0] + lift[i][1] * y[1]);
        let to_y = both(|j| lift[0][j] * x[0] + lift[1][j] * x[1]);
        let total = x[0] * to_x[0] + x[1] * to_x[1];
        let (per_x, per_y) = (both(|i| 1.0 / to_x[i]), both(|j| total / to_y[j]));
        self.lift = both(|i| both(|j| lift[i][j] * per_x[i] * per_y[j]));
        [odds[0] * (to_x[1] * per_x[0]), odds[1] * (to_y[1] / to_y[0])]
    }

    /// The ends' joint marginal, `[first][second]`.
    pub fn joint(&self, odds: [f64; 2]) -> [[f64; 2]; 2] {
        let (x, y) = (marginal(odds[0]), marginal(odds[1]));
        let joint = both(|i| both(|j| self.lift[i][j] * x[i] * y[j]));
        let total: f64 = joint.as_flattened().iter().sum();
        joint.map(|row| row.map(|p| p / total))
    }

    /// Makes the ends as dependent as it takes for `any` to be the probability that one has changed.
    pub fn restore(&mut self, odds: [f64; 2], any: f64) {
        let (x, y) = (marginal(odds[0]), marginal(odds[1]));
        let joint = [[1.0 - any, any - x[1]], [any - y[1], x[1] + y[1] - any]];
        self.lift = both(|i| both(|j| (joint[i][j] / (x[i] * y[j])).max(FLOOR.sqrt())));
    }
}
