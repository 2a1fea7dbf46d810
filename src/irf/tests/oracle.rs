//! The model done the slow and obvious way, on the full table.

use super::*;

pub struct Oracle<'a> {
    graph: &'a Graph,
    inference: Inference,
    pub q: Vec<f64>,
}

pub fn mask(nodes: &[NodeId]) -> usize {
    nodes.iter().map(|node| 1 << node.0).sum()
}

impl<'a> Oracle<'a> {
    /// Its pairwise projection is right for factors that form a tree.
    pub fn new(graph: &'a Graph, inference: Inference) -> Self {
        let mut q = vec![0.0; 1 << graph.priors.len()];
        q[0] = 1.0;
        Self { graph, inference, q }
    }

    pub fn observe(&mut self, observation: &Observation) {
        for &(node, steps) in &observation.ages {
            let Prior { change, recovery } = self.graph.priors[node.index()];
            let mixed = -(steps * (-change - recovery).ln_1p()).exp_m1() / (change + recovery);
            self.flip(node, change * mixed, recovery * mixed);
        }
        if self.inference != Inference::Exact {
            self.project(self.inference == Inference::Pairwise);
        }
        for &(factor, log_ratio) in &observation.evidence {
            let mask = mask(&self.graph.factors[factor.index()]);
            self.q.iter_mut().enumerate().filter(|(z, _)| z & mask != 0).for_each(|(_, q)| *q *= log_ratio.exp());
        }
        let total: f64 = self.q.iter().sum();
        self.q.iter_mut().for_each(|q| *q /= total);
    }

    pub fn flip(&mut self, node: NodeId, change: f64, recover: f64) {
        let (before, bit) = (self.q.clone(), 1 << node.0);
        for (z, q) in self.q.iter_mut().enumerate() {
            let (leave, arrive) = if z & bit == 0 { (change, recover) } else { (recover, change) };
            *q = before[z] * (1.0 - leave) + before[z ^ bit] * arrive;
        }
    }

    /// For each state, the probability that the nodes of `mask` are as they are in it.
    fn marginal(&self, mask: usize) -> Vec<f64> {
        let mut sums = vec![0.0; self.q.len()];
        self.q.iter().enumerate().for_each(|(z, q)| sums[z & mask] += q);
        (0..self.q.len()).map(|z| sums[z & mask]).collect()
    }

    pub fn project(&mut self, keep_factors: bool) {
        let nodes: Vec<_> = (0..self.graph.priors.len()).map(|node| self.marginal(1 << node)).collect();
        let mut q: Vec<f64> = (0..self.q.len()).map(|z| nodes.iter().map(|node| node[z]).product()).collect();
        for set in self.graph.factors.iter().filter(|set| keep_factors && set.len() > 1) {
            for (z, joint) in self.marginal(mask(set)).into_iter().enumerate() {
                q[z] *= joint / set.iter().map(|node| nodes[node.index()][z]).product::<f64>().max(1e-300);
            }
        }
        self.q = q;
    }

    pub fn probability(&self, event: impl Fn(usize) -> bool) -> f64 {
        self.q.iter().enumerate().filter(|(z, _)| event(*z)).map(|(_, q)| q).sum()
    }

    pub fn probabilities(&self) -> Vec<f64> {
        self.graph.factors.iter().map(|set| mask(set)).map(|mask| self.probability(|z| z & mask != 0)).collect()
    }
}

/// Runs both, and compares every factor's probability after every observation.
#[track_caller]
pub fn compare(graph: &Graph, ours: Inference, theirs: Inference, observations: &[Observation], tolerance: f64) {
    let (mut filter, mut oracle) = (filter(graph, ours), Oracle::new(graph, theirs));
    for observation in observations {
        observation.feed(&mut filter);
        oracle.observe(observation);
        assert_within(&probabilities(&filter, graph), &oracle.probabilities(), tolerance);
    }
}
