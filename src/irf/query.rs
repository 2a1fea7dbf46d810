//! Questions put to a filter.

use std::collections::BTreeMap;

use super::exact::bits;
use super::filter::{Factor, Home};
use super::prior::probability;
use super::{FactorId, Filter, NodeId};

/// What the last step has moved and left at or above a threshold, whether or not it was there before.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Crossed {
    pub nodes: Vec<NodeId>,
    pub factors: Vec<FactorId>,
}

impl Filter {
    /// The nodes whose marginal the last step or re-arming may have changed, each once.
    #[inline]
    pub fn moved(&self) -> &[NodeId] {
        &self.moved
    }

    /// The probability that `node` has changed.
    #[inline]
    pub fn node(&self, node: NodeId) -> f64 {
        match self.nodes[node.index()].home {
            Home::Lone { odds, .. } => probability(odds),
            Home::Member(place) => self.components[place.component as usize].solver.node(place.index as usize),
        }
    }

    pub(super) fn odds(&self, node: NodeId) -> f64 {
        match self.nodes[node.index()].home {
            Home::Lone { odds, .. } => odds,
            Home::Member(place) => self.components[place.component as usize].solver.odds(place.index as usize),
        }
    }

    /// The probability that any node of `factor` has changed. In an exact component this sums part of the table.
    #[inline]
    pub fn factor(&self, factor: FactorId) -> f64 {
        match self.factors[factor.index()] {
            Factor::Own(node) => self.node(node),
            Factor::Shared(place) => {
                let solver = &self.components[place.component as usize].solver;
                solver.any(solver.masks()[place.index as usize])
            }
        }
    }

    /// The moved nodes and factors whose probability is at least `threshold`.
    #[inline]
    pub fn crossed(&self, threshold: f64) -> Crossed {
        let mut crossed = Crossed::default();
        for &node in self.moved.iter().filter(|&&node| self.node(node) >= threshold) {
            crossed.nodes.push(node);
            crossed.factors.extend(self.nodes[node.index()].own);
        }
        for component in self.touched.iter().map(|&component| &self.components[component as usize]) {
            for (&factor, &mask) in component.factors.iter().zip(component.solver.masks()) {
                let (least, most) = component.solver.any_bounds(mask);
                if least >= threshold || (most >= threshold && component.solver.any(mask) >= threshold) {
                    crossed.factors.push(factor);
                }
            }
        }
        crossed
    }

    /// The probability that any of `nodes` has changed.
    pub fn any(&self, nodes: &[NodeId]) -> f64 {
        let (lone, masks) = self.split(nodes);
        let parts = masks.into_iter().map(|(component, mask)| self.components[component as usize].solver.any(mask));
        parts.chain(lone).fold(0.0, |any, p| any + (1.0 - any) * p)
    }

    /// The probability that all of `nodes` have changed.
    pub fn all(&self, nodes: &[NodeId]) -> f64 {
        let (lone, masks) = self.split(nodes);
        let parts = masks.into_iter().map(|(component, mask)| self.components[component as usize].solver.all(mask));
        parts.chain(lone).product()
    }

    fn split(&self, nodes: &[NodeId]) -> (Vec<f64>, BTreeMap<u32, u32>) {
        let (mut lone, mut masks) = (Vec::new(), BTreeMap::new());
        for node in nodes {
            match self.nodes[node.index()].home {
                Home::Lone { odds, .. } => lone.push(probability(odds)),
                Home::Member(place) => *masks.entry(place.component).or_default() |= 1 << place.index,
            }
        }
        (lone, masks)
    }

    /// The `count` most probable joint states, likeliest first: the nodes that have changed in each, and its probability.
    pub fn most_probable(&self, count: usize) -> Vec<(Vec<NodeId>, f64)> {
        let lone = (0..).map(NodeId).zip(&self.nodes).filter_map(|(id, node)| match node.home {
            Home::Lone { odds, .. } => Some(vec![(vec![], 1.0 / (1.0 + odds)), (vec![id], probability(odds))]),
            Home::Member(_) => None,
        });
        let joint = self.components.iter().map(|component| {
            let nodes = |state| bits(state).map(|bit| component.nodes[bit]).collect::<Vec<_>>();
            (0..1 << component.nodes.len()).map(nodes).zip(component.solver.states()).collect()
        });
        lone.chain(joint).fold(vec![(Vec::new(), 1.0)], |best, part| {
            let pairs = best.iter().flat_map(|(a, p)| part.iter().map(move |(b, q)| ([&a[..], b].concat(), p * q)));
            let mut best: Vec<_> = pairs.collect();
            best.sort_by(|a, b| b.1.total_cmp(&a.1));
            best.truncate(count);
            best
        })
    }

    /// Whether the node's component is solved exactly, so that a step may pick its own `T`.
    pub fn is_exact(&self, _node: NodeId) -> bool {
        true
    }
}
