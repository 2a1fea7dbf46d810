//! A component solved exactly: the probability of every joint state. Bit `j` of a state is its node `j`.

use fearless_simd::Level;
use serde::{Deserialize, Serialize};

use super::kernel::{self, Flow, LANE_BITS, Step, Theta};
use super::prior::{Ageing, floored};
use super::table::Table;
use super::{FLOOR, MAX_LOG_RATIO, Matrix, Transition};

/// The most evidence, in nats, that one sweep takes. Two sweeps' worth, or one and the floor, must fit in an `f64`.
const MAX_SWEEP_NATS: f64 = 330.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Exact {
    /// `Q`, up to a factor.
    table: Table,
    total: f64,
    /// The part of `total` in which each node has changed.
    changed: Vec<f64>,
    /// The factors of two or more nodes, in rising order.
    masks: Vec<u32>,
    matrix: Option<Matrix>,
    #[serde(skip)]
    pending: Pending,
}

/// The step being put together. Weights are those of each node and then each factor.
#[derive(Clone, Debug, Default)]
struct Pending {
    flows: Vec<Flow>,
    /// The diagonal of each node's `T_j`, as a weight on "unchanged".
    diagonal: Vec<f64>,
    log_ratios: Vec<f64>,
    matrix_is_due: bool,
    weights: Vec<f64>,
    scratch: Table,
}

impl Exact {
    pub fn table_bytes(nodes: usize) -> usize {
        size_of::<f64>() << nodes
    }

    /// Certain that nothing has changed.
    pub fn new(nodes: usize, masks: Vec<u32>, matrix: Option<Matrix>) -> Self {
        let bits = nodes.max(LANE_BITS);
        let mut table = Table::zeros(1 << bits);
        table[0] = 1.0;
        Self { table, total: 1.0, changed: vec![0.0; bits], masks, matrix, pending: Pending::default() }
    }

    fn bits(&self) -> usize {
        self.changed.len()
    }

    /// Makes ready for `age` and `weigh`.
    #[inline]
    pub fn begin(&mut self) {
        if self.pending.flows.is_empty() {
            let (bits, sets) = (self.bits(), self.bits() + self.masks.len());
            self.pending = Pending {
                flows: vec![Flow::default(); bits],
                diagonal: vec![1.0; bits],
                log_ratios: vec![0.0; sets],
                matrix_is_due: false,
                weights: vec![1.0; sets],
                scratch: kernel::scratch(bits),
            };
        }
    }

    /// Adds a node's `T_j` to the step. Under a matrix, any node's ageing is one step of the matrix.
    #[inline]
    pub fn age(&mut self, node: usize, ageing: Ageing) {
        if self.matrix.is_some() {
            self.pending.matrix_is_due = true;
        } else {
            let per_remain = 1.0 / ageing.remain;
            let down = if ageing.recover == 0.0 { 0.0 } else { ageing.recover / ageing.stay };
            self.pending.flows[node] = Flow { up: ageing.change * per_remain, down };
            self.pending.diagonal[node] = ageing.stay * per_remain;
        }
    }

    #[inline]
    pub fn weigh_node(&mut self, node: usize, log_ratio: f64) {
        self.pending.log_ratios[node] += log_ratio;
    }

    #[inline]
    pub fn weigh_factor(&mut self, factor: usize, log_ratio: f64) {
        self.weigh_node(self.bits() + factor, log_ratio);
    }

    /// Takes the step. With `mean_field`, its `T` also forgets how the nodes depend on each other.
    pub fn finish(&mut self, nodes: usize, mean_field: bool) {
        if let (true, Some(matrix)) = (std::mem::take(&mut self.pending.matrix_is_due), &self.matrix) {
            matrix.apply(&mut self.table[..1 << nodes]);
        }
        if mean_field {
            // Ageing a node does not change the others' marginals, so it can come after the projection.
            let odds: Vec<f64> = (0..nodes).map(|node| self.odds(node)).collect();
            self.set_independent(&odds);
        }
        let Pending { log_ratios, diagonal, weights, .. } = &mut self.pending;
        let mut nats = 0.0;
        for log_ratio in log_ratios.iter_mut() {
            *log_ratio = log_ratio.clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO);
            nats += log_ratio.abs();
        }
        if nats > MAX_SWEEP_NATS - 1.0 * diagonal.len() as f64 || diagonal.iter().any(|d| !(0.4..2.5).contains(d)) {
            return self.finish_in_parts();
        }
        for (weight, log_ratio) in weights.iter_mut().zip(log_ratios) {
            *weight = if *log_ratio == 0.0 { 1.0 } else { (-std::mem::take(log_ratio)).exp() };
        }
        weights.iter_mut().zip(diagonal).for_each(|(weight, diagonal)| *weight *= std::mem::replace(diagonal, 1.0));
        self.sweep();
    }

    /// Applies a `θ` too wide for an `f64` as `q_θ = (q_θ^(1/n))^n`. A state that meets the floor on the way would end
    /// below it, because its log-probability is concave in the power.
    #[cold]
    fn finish_in_parts(&mut self) {
        let Pending { log_ratios, diagonal, weights, .. } = &mut self.pending;
        for (log_ratio, diagonal) in log_ratios.iter_mut().zip(diagonal) {
            *log_ratio -= std::mem::replace(diagonal, 1.0).ln();
        }
        let parts = (log_ratios.iter().map(|log_ratio| log_ratio.abs()).sum::<f64>() / MAX_SWEEP_NATS).floor() + 1.0;
        for (weight, log_ratio) in weights.iter_mut().zip(log_ratios) {
            *weight = (-std::mem::take(log_ratio) / parts).exp();
        }
        (0..parts as usize).for_each(|_| self.sweep());
    }

    fn sweep(&mut self) {
        let Pending { flows, weights, scratch, .. } = &mut self.pending;
        let (own, weights) = weights.split_at(flows.len());
        let step = Step { flows, theta: Theta { own, masks: &self.masks, weights }, total: self.total };
        self.total = kernel::step(Level::new(), &mut self.table, step, scratch, &mut self.changed);
        flows.fill(Flow::default());
    }

    /// Moves the mass of every state in which `node` has changed to the state in which it has not.
    pub fn rearm(&mut self, node: usize) {
        for pair in self.table.chunks_mut(2 << node) {
            let (unchanged, changed) = pair.split_at_mut(1 << node);
            unchanged.iter_mut().zip(changed).for_each(|(unchanged, changed)| *unchanged += std::mem::take(changed));
        }
        self.changed[node] = 0.0;
    }

    /// Replaces `Q` by one in which the nodes are independent. The marginals are stale until the next sweep.
    fn set_independent(&mut self, odds: &[f64]) {
        self.table.fill(0.0);
        (self.table[0], self.total) = (1.0, 1.0);
        for (node, odds) in odds.iter().enumerate() {
            let (unchanged, changed) = self.table.split_at_mut(1 << node);
            let stay = 1.0 / (1.0 + odds);
            for (unchanged, changed) in unchanged.iter_mut().zip(changed) {
                (*unchanged, *changed) = ((*unchanged * stay).max(FLOOR), (*unchanged * stay * odds).max(FLOOR));
            }
        }
    }

    /// Replaces `Q` by the given probability of each state.
    pub fn set(&mut self, probability: impl Fn(usize) -> f64) {
        self.table.iter_mut().enumerate().for_each(|(state, p)| *p = probability(state));
        self.total = self.table.iter().sum();
        self.begin();
        self.finish(0, false);
    }

    /// The probability of each state.
    pub fn states(&self) -> impl Iterator<Item = f64> {
        self.table.iter().map(|weight| weight / self.total)
    }

    #[inline]
    pub fn node(&self, node: usize) -> f64 {
        (self.changed[node] / self.total).min(1.0)
    }

    /// Accurate at both ends, unlike `p / (1 − p)`.
    pub fn odds(&self, node: usize) -> f64 {
        let sum = |set| kernel::sum_where(Level::new(), &self.table, 1 << node, set);
        floored(sum(true) / sum(false))
    }

    pub fn masks(&self) -> &[u32] {
        &self.masks
    }

    /// The least and the most that `any(mask)` can be, from the marginals alone.
    #[inline]
    pub fn any_bounds(&self, mask: u32) -> (f64, f64) {
        let (most, sum) = bits(mask)
            .fold((0.0f64, 0.0), |(most, sum), node| (most.max(self.changed[node]), sum + self.changed[node]));
        ((most / self.total).min(1.0), (sum / self.total).min(1.0))
    }

    /// The probability that any node of `mask` has changed.
    pub fn any(&self, mask: u32) -> f64 {
        let (least, most) = self.any_bounds(mask);
        if least == most {
            return least;
        }
        (1.0 - kernel::sum_where(Level::new(), &self.table, mask, false) / self.total).clamp(least, most)
    }

    /// The probability that every node of `mask` has changed.
    pub fn all(&self, mask: u32) -> f64 {
        (kernel::sum_where(Level::new(), &self.table, mask, true) / self.total).min(1.0)
    }
}

/// The positions of the bits that are set.
pub(super) fn bits(mask: u32) -> impl Iterator<Item = usize> {
    let rest = std::iter::successors(Some(mask), |mask| Some(mask & mask.wrapping_sub(1)));
    rest.take_while(|&mask| mask != 0).map(|mask| mask.trailing_zeros() as usize)
}
