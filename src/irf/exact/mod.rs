//! A component solved exactly: the probability of every joint state. Bit `j` of a state is its node `j`.

mod kernel;
mod table;
#[cfg(test)]
mod tests;

use fearless_simd::Level;
use serde::{Deserialize, Serialize};

pub(super) use self::kernel::BLOCK_BITS;
use self::kernel::{Flow, LANE_BITS, Step, Theta};
use self::table::Table;
use super::likeliest::keep_best;
use super::prior::{Ageing, any_bounds, floored};
use super::{MAX_LOG_RATIO, Matrix, Transition};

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
    pub fn bytes(nodes: usize) -> usize {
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
            self.fill_with_product(&(0..nodes).map(|node| (vec![node], self.marginal(&[node]))).collect::<Vec<_>>());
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
    }

    /// Replaces `Q` by a product of independent parts: lists of nodes, which cover them all, each with its table.
    pub fn set_product(&mut self, parts: &[(Vec<usize>, Vec<f64>)]) {
        self.fill_with_product(parts);
        self.begin();
        self.sweep();
    }

    fn fill_with_product(&mut self, parts: &[(Vec<usize>, Vec<f64>)]) {
        self.table.fill(0.0);
        (self.table[0], self.total) = (1.0, 1.0);
        let mut filled = 0;
        for (nodes, table) in parts {
            // State 0 of the part goes last, because it overwrites what the others are made from.
            for (state, p) in states_of(nodes).into_iter().zip(table).rev() {
                submasks(filled).for_each(|earlier| self.table[earlier | state] = self.table[earlier] * p);
            }
            filled |= nodes.iter().map(|node| 1 << node).sum::<usize>();
        }
    }

    /// The joint distribution of some nodes: bit `i` of its index is `nodes[i]`.
    pub fn marginal(&self, nodes: &[usize]) -> Vec<f64> {
        let mask = nodes.iter().map(|node| 1 << node).sum();
        states_of(nodes).into_iter().map(|state| self.joint(mask, state as u32)).collect()
    }

    /// The `count` most probable states, and their probabilities.
    pub fn likeliest(&self, nodes: usize, count: usize) -> Vec<(usize, f64)> {
        let (mut best, mut bar) = (Vec::new(), -1.0);
        for (state, &weight) in self.table[..1 << nodes].iter().enumerate() {
            if weight / self.total > bar {
                best.push((state, weight / self.total));
            }
            if best.len() / 2 > count {
                keep_best(&mut best, count, |&(_, p)| p);
                bar = best.last().map_or(1.0, |&(_, p)| p);
            }
        }
        keep_best(&mut best, count, |&(_, p)| p);
        best
    }

    #[inline]
    pub fn node(&self, node: usize) -> f64 {
        (self.changed[node] / self.total).min(1.0)
    }

    /// Accurate at both ends, unlike `p / (1 − p)`.
    pub fn odds(&self, node: usize) -> f64 {
        floored(self.node(node) / self.joint(1 << node, 0))
    }

    /// The sum of the marginals, which no set's probability exceeds.
    #[inline]
    pub fn expected_changes(&self) -> f64 {
        self.changed.iter().sum::<f64>() / self.total
    }

    #[inline]
    pub fn mask(&self, factor: usize) -> u32 {
        self.masks[factor]
    }

    /// The least and the most that `any(mask)` can be, from the marginals alone.
    #[inline]
    pub fn any_bounds(&self, mask: u32) -> (f64, f64) {
        let rest = std::iter::successors(Some(mask), |mask| Some(mask & mask.wrapping_sub(1)));
        any_bounds(rest.take_while(|&mask| mask != 0).map(|mask| self.node(mask.trailing_zeros() as usize)))
    }

    /// The probability that any node of `mask` has changed.
    pub fn any(&self, mask: u32) -> f64 {
        let (least, most) = self.any_bounds(mask);
        if least == most { least } else { (1.0 - self.joint(mask, 0)).clamp(least, most) }
    }

    /// The probability that, of the nodes in `mask`, just those in `changed` have changed.
    pub fn joint(&self, mask: u32, changed: u32) -> f64 {
        (kernel::sum_where(Level::new(), &self.table, mask, changed) / self.total).min(1.0)
    }
}

/// Each state of some nodes, as a state of them all: bit `i` of the index goes to bit `nodes[i]`.
fn states_of(nodes: &[usize]) -> Vec<usize> {
    let mut states = vec![0];
    for (i, node) in nodes.iter().enumerate() {
        states.extend_from_within(..);
        states[1 << i..].iter_mut().for_each(|state| *state |= 1 << node);
    }
    states
}

fn submasks(mask: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(mask), move |&submask| submask.checked_sub(1).map(|lower| lower & mask))
}
