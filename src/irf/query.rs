//! Questions put to a filter.

use std::collections::BTreeMap;

use super::component::Solver;
use super::filter::{Factor, Home};
use super::prior::{any_bounds, log_probability, probability};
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

    /// One node that stands for all those connected to `node`.
    #[inline]
    pub fn first_connected(&self, node: NodeId) -> NodeId {
        match self.nodes[node.index()].home {
            Home::Lone { .. } => node,
            Home::Member(place) => self.components[place.component as usize].nodes[0],
        }
    }

    /// The probability that `node` has changed.
    #[inline]
    pub fn node(&self, node: NodeId) -> f64 {
        match self.nodes[node.index()].home {
            Home::Lone { odds, .. } => probability(odds),
            Home::Member(place) => self.components[place.component as usize].node(place.index),
        }
    }

    /// The odds that `node` has changed, which stay accurate where the probability rounds to 1. In an exact component
    /// this sums the table.
    pub fn odds(&self, node: NodeId) -> f64 {
        match self.nodes[node.index()].home {
            Home::Lone { odds, .. } => odds,
            Home::Member(place) => self.components[place.component as usize].odds(place.index),
        }
    }

    /// The probability that any node of `factor` has changed. In an exact component this sums part of the table.
    #[inline]
    pub fn factor(&self, factor: FactorId) -> f64 {
        match self.factors[factor.index()] {
            Factor::Lone(node) => self.node(node),
            Factor::Member(place) => self.components[place.component as usize].slot(place.index),
        }
    }

    /// The moved nodes and factors whose probability is at least `threshold`. In a pairwise component the moved factors
    /// are those that the step updated, which need not be all of a hub's.
    #[inline]
    pub fn crossed(&self, threshold: f64) -> Crossed {
        // A probability is less than its odds.
        let is_high =
            |node: &NodeId| matches!(self.nodes[node.index()].home, Home::Lone { odds, .. } if odds >= threshold);
        let may_reach = |&component: &u32| self.components[component as usize].may_reach(threshold);
        if self.moved[..self.lone_moved].iter().any(is_high) || self.touched.iter().any(may_reach) {
            return self.list_crossed(threshold);
        }
        Crossed::default()
    }

    fn list_crossed(&self, threshold: f64) -> Crossed {
        let nodes: Vec<_> = self.moved.iter().copied().filter(|&node| self.node(node) >= threshold).collect();
        let own = nodes.iter().filter_map(|node| self.nodes[node.index()].own);
        let components = self.touched.iter().map(|&component| &self.components[component as usize]);
        let shared = components.filter(|component| component.may_reach(threshold)).flat_map(|c| c.crossed(threshold));
        Crossed { factors: own.chain(shared).collect(), nodes }
    }

    /// The probability that any of `nodes` has changed.
    pub fn any(&self, nodes: &[NodeId]) -> f64 {
        let (least, most) = any_bounds(nodes.iter().map(|&node| self.node(node)));
        if least == most {
            return least;
        }
        (-self.log_joint(nodes.iter().map(|&node| (node, false))).exp_m1()).clamp(least, most)
    }

    /// The probability that all of `nodes` have changed.
    pub fn all(&self, nodes: &[NodeId]) -> f64 {
        let most = nodes.iter().map(|&node| self.node(node)).fold(1.0, f64::min);
        let least = 1.0 - nodes.iter().map(|&node| 1.0 - self.node(node)).sum::<f64>();
        self.log_joint(nodes.iter().map(|&node| (node, true))).exp().max(least).min(most)
    }

    /// `log P(each node has changed or not, as given)`
    pub(super) fn log_joint(&self, state: impl IntoIterator<Item = (NodeId, bool)>) -> f64 {
        let mut state: Vec<_> = state.into_iter().collect();
        state.sort_unstable();
        state.dedup();
        let (mut lone, mut parts) = (0.0, BTreeMap::<_, Vec<_>>::new());
        for (node, changed) in state {
            match self.nodes[node.index()].home {
                Home::Lone { odds, .. } => lone += log_probability(odds, changed),
                Home::Member(place) => parts.entry(place.component).or_default().push((place.index, changed)),
            }
        }
        lone + parts.iter().map(|(&component, part)| self.components[component as usize].log_joint(part)).sum::<f64>()
    }

    /// Whether the node's component is solved exactly, so that a step may pick its own `T`.
    pub fn is_exact(&self, node: NodeId) -> bool {
        matches!(self.nodes[node.index()].home, Home::Lone { .. }) || self.in_table(node)
    }

    /// Whether no two nodes share a sensor or a transition matrix.
    pub fn has_only_lone_nodes(&self) -> bool {
        self.components.is_empty()
    }

    pub(super) fn in_table(&self, node: NodeId) -> bool {
        let Home::Member(place) = self.nodes[node.index()].home else { return false };
        matches!(self.components[place.component as usize].solver, Solver::Exact(_))
    }
}
