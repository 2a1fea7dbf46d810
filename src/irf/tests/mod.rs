//! Tests of the whole filter, and what they share.

mod approximations;
mod editing;
mod exactness;
mod extremes;
mod oracle;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus as Rng};
use rand_distr::StandardNormal;

use super::*;

const APPROXIMATIONS: [Inference; 2] = [Inference::Pairwise, Inference::MeanField];
const SOLVERS: [Inference; 3] = [Inference::Exact, Inference::Pairwise, Inference::MeanField];

fn rng(seed: u64) -> Rng {
    Rng::seed_from_u64(seed)
}

fn ids(nodes: &[u32]) -> Vec<NodeId> {
    nodes.iter().copied().map(NodeId).collect()
}

/// Factor `j` is node `j`'s own, and the sets follow.
fn graph(nodes: u32, change: f64, sets: &[Vec<u32>]) -> Graph {
    let own = (0..nodes).map(|node| vec![NodeId(node)]);
    let priors = vec![Prior { change, recovery: 0.0 }; nodes as usize];
    Graph { priors, factors: own.chain(sets.iter().map(|set| ids(set))).collect(), transition: None }
}

fn tree(nodes: u32, rng: &mut Rng) -> Vec<Vec<u32>> {
    (1..nodes).map(|node| vec![rng.random_range(0..node), node]).collect()
}

/// A tree, with a few more sets that make loops and overlaps.
fn tangle(nodes: u32, rng: &mut Rng) -> Vec<Vec<u32>> {
    let mut sets = tree(nodes, rng);
    sets.extend((0..4).map(|_| (0..nodes).filter(|_| rng.random_bool(0.4)).collect::<Vec<_>>()));
    sets.retain(|set| set.len() > 1);
    sets.sort();
    sets.dedup();
    sets
}

fn filter(graph: &Graph, inference: Inference) -> Filter {
    Filter::new(graph, inference, usize::MAX).unwrap()
}

#[derive(Clone, Debug)]
struct Observation {
    ages: Vec<(NodeId, f64)>,
    evidence: Vec<(FactorId, f64)>,
}

impl Observation {
    /// Ages the nodes that the evidence is about by one step.
    fn of(graph: &Graph, evidence: &[(u32, f64)]) -> Self {
        let mut nodes: Vec<_> = evidence.iter().flat_map(|&(factor, _)| &graph.factors[factor as usize]).collect();
        nodes.sort();
        nodes.dedup();
        let ages = nodes.into_iter().map(|&node| (node, 1.0)).collect();
        Self { ages, evidence: evidence.iter().map(|&(factor, log_ratio)| (FactorId(factor), log_ratio)).collect() }
    }

    fn feed(&self, filter: &mut Filter) {
        filter.step(&self.ages, &self.evidence, None);
    }
}

/// Unit noise that moves by `shift`, from a `share` of the sensors at each step. Most nodes change along the way.
fn stream(graph: &Graph, steps: usize, share: f64, shift: f64, rng: &mut Rng) -> Vec<Observation> {
    let changes: Vec<_> = graph.priors.iter().map(|_| rng.random_range(0..steps * 3 / 2)).collect();
    let mut observations = Vec::new();
    for step in 0..steps {
        let mut evidence = Vec::new();
        for (factor, set) in (0..).zip(&graph.factors) {
            let has_changed = set.iter().any(|node| changes[node.index()] <= step);
            let x = rng.sample::<f64, _>(StandardNormal) + if has_changed { shift } else { 0.0 };
            evidence.extend(rng.random_bool(share).then_some((factor, shift * (x - shift / 2.0))));
        }
        observations.push(Observation::of(graph, &evidence));
    }
    observations.retain(|observation| !observation.evidence.is_empty());
    observations
}

/// Of each factor, the nodes' own among them.
fn probabilities(filter: &Filter, graph: &Graph) -> Vec<f64> {
    (0..graph.factors.len() as u32).map(|factor| filter.factor(FactorId(factor))).collect()
}

#[track_caller]
fn assert_within(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (i, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "entry {i} is {found}, not {expected}");
    }
}
