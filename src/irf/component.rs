//! One connected component, whichever way it is solved. Its nodes and factors are numbered from 0.

use serde::{Deserialize, Serialize};

use super::exact::Exact;
use super::graph::Connected;
use super::kernel::BLOCK_BITS;
use super::{FactorId, Graph, Matrix, NodeId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Component {
    pub nodes: Vec<NodeId>,
    /// Those of two or more nodes.
    pub factors: Vec<FactorId>,
    pub solver: Exact,
    /// Whether the step being put together touches it.
    #[serde(skip)]
    pub is_pending: bool,
}

impl Component {
    pub fn exact(graph: &Graph, Connected { mut nodes, mut factors }: Connected, matrix: Option<Matrix>) -> Self {
        // The kernel tabulates θ anew whenever a high bit that shares a factor with a low one flips: put those on top.
        if let Some((low, high)) = nodes.split_at_mut_checked(BLOCK_BITS) {
            let sets = || factors.iter().map(|factor| &graph.factors[factor.index()]);
            high.sort_by_cached_key(|node| sets().any(|set| set.contains(node) && low.iter().any(|n| set.contains(n))));
        }
        let mask = |factor: &FactorId| {
            let set = &graph.factors[factor.index()];
            nodes.iter().enumerate().map(|(bit, node)| u32::from(set.contains(node)) << bit).sum::<u32>()
        };
        factors.sort_by_cached_key(mask);
        let solver = Exact::new(nodes.len(), factors.iter().map(mask).collect(), matrix);
        Self { nodes, factors, solver, is_pending: false }
    }
}
