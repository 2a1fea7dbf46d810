//! Carries a posterior over to the filter of an edited network.

use std::collections::BTreeMap;

use super::component::Solver;
use super::filter::Home;
use super::{FLOOR, Filter, NodeId};

impl Filter {
    /// Takes over what `old` knows of the nodes that `old_id` finds in it. Call it on a new filter.
    ///
    /// Every node keeps its marginal. Nodes that were and are in one exact component keep their joint distribution,
    /// and the factors of a pairwise component keep their probabilities.
    pub fn inherit(&mut self, old: &Filter, old_id: impl Fn(NodeId) -> Option<NodeId>) {
        for (node, slot) in (0..).map(NodeId).zip(&mut self.nodes) {
            if let (Home::Lone { odds, .. }, Some(was)) = (&mut slot.home, old_id(node)) {
                *odds = old.odds(was);
            }
        }
        for component in &mut self.components {
            let were: Vec<_> = component.nodes.iter().map(|&node| old_id(node)).collect();
            match &mut component.solver {
                Solver::Exact(exact) => exact.set_product(&old.independent_parts(&were)),
                Solver::Pairwise(pairwise) => pairwise.restore(
                    |node| were[node as usize].map_or(FLOOR, |was| old.odds(was)),
                    |nodes| old.any(&nodes.iter().filter_map(|&node| were[node as usize]).collect::<Vec<_>>()),
                ),
            }
        }
    }

    /// The distribution of some nodes, in independent parts: each is a list of positions in `nodes`, and their table.
    fn independent_parts(&self, nodes: &[Option<NodeId>]) -> Vec<(Vec<usize>, Vec<f64>)> {
        let (mut parts, mut together) = (Vec::new(), BTreeMap::<_, (Vec<_>, Vec<_>)>::new());
        for (position, node) in nodes.iter().enumerate() {
            match node.map(|node| (node, self.nodes[node.index()].home)) {
                Some((node, Home::Member(place))) if self.is_exact(node) => {
                    let (positions, bits) = together.entry(place.component).or_default();
                    positions.push(position);
                    bits.push(place.index as usize);
                }
                _ => {
                    let odds = node.map_or(0.0, |node| self.odds(node));
                    parts.push((vec![position], vec![1.0 / (1.0 + odds), odds / (1.0 + odds)]));
                }
            }
        }
        for (component, (positions, bits)) in together {
            if let Solver::Exact(exact) = &self.components[component as usize].solver {
                parts.push((positions, exact.marginal(&bits)));
            }
        }
        parts
    }
}
