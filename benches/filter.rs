//! CPU time of one step of the filter, with its marginals read. `cargo bench --bench filter -- exact` runs the cases
//! whose names contain "exact". `filter_peers.py` times other libraries on the exact cases.

mod support;

use std::hint::black_box;
use std::time::Instant;

use onset::irf::{FactorId, Filter, Graph, Inference, NodeId, Prior};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::StandardNormal;
use support::cpu_seconds;

/// Each case is timed this often, and the best is shown.
const ROUNDS: usize = 15;
const THRESHOLD: f64 = 0.99;

/// Which sensors an observation has.
#[derive(Clone, Copy)]
enum Arrival {
    All,
    OneInTurn,
    OneAtRandom,
}

struct Case {
    name: String,
    nodes: u32,
    change: f64,
    /// The sets that sensors watch, besides each node alone.
    sets: fn(u32) -> Vec<Vec<u32>>,
    inference: Inference,
    arrival: Arrival,
    steps: usize,
}

fn ring(nodes: u32) -> Vec<Vec<u32>> {
    (1..nodes).map(|node| vec![node - 1, node]).chain([vec![0, nodes - 1]]).collect()
}

fn complete(nodes: u32) -> Vec<Vec<u32>> {
    (0..nodes).flat_map(|node| (0..node).map(move |other| vec![other, node])).collect()
}

fn grid(nodes: u32) -> Vec<Vec<u32>> {
    let side = nodes.isqrt();
    let across = (0..nodes).filter(|node| node % side > 0).map(|node| vec![node - 1, node]);
    across.chain((side..nodes).map(|node| vec![node - side, node])).collect()
}

fn hub(nodes: u32) -> Vec<Vec<u32>> {
    (1..nodes).map(|leaf| vec![0, leaf]).collect()
}

/// A meter on each branch of a pipe that splits in four, again and again.
fn pipes(nodes: u32) -> Vec<Vec<u32>> {
    let widths = (1..=nodes.ilog(4)).map(|depth| 4u32.pow(depth));
    widths.flat_map(|width| (0..nodes / width).map(move |i| (i * width..(i + 1) * width).collect())).collect()
}

fn cases() -> Vec<Case> {
    use {Arrival::*, Inference::*};
    let case = |name: &str, nodes, change, sets, inference, arrival, steps| {
        let name = format!("{name} {nodes}");
        Case { name, nodes, change, sets, inference, arrival, steps }
    };
    let mut cases = vec![case("lone", 100_000, 1e-9, (|_| Vec::new()) as fn(_) -> _, Auto, OneInTurn, 200_000)];
    for nodes in [2, 4, 8, 12, 14, 17, 20, 22, 24] {
        cases.push(case("exact ring", nodes, 1e-3, if nodes > 2 { ring } else { hub }, Exact, All, steps_for(nodes)));
    }
    cases.push(case("exact grid", 16, 1e-3, grid, Exact, All, 200));
    cases.push(case("exact complete", 14, 1e-3, complete, Exact, All, 300));
    for side in [32, 316, 1000] {
        cases.push(case("pairwise grid, one reading,", side * side, 1e-5, grid, Pairwise, OneAtRandom, 300_000));
    }
    cases.push(case("pairwise grid, all readings,", 316 * 316, 1e-5, grid, Pairwise, All, 1));
    cases.push(case("pairwise hub, rare changes,", 10_001, 1e-8, hub, Pairwise, OneAtRandom, 50_000));
    cases.push(case("pairwise hub, common changes,", 10_001, 1e-3, hub, Pairwise, OneAtRandom, 50_000));
    cases.push(case("pairwise pipes, all readings,", 1024, 1e-5, pipes, Pairwise, All, 50));
    cases
}

fn steps_for(nodes: u32) -> usize {
    ((1 << 24) >> nodes).min(20_000)
}

/// CPU and wall seconds a step.
fn time(case: &Case) -> (f64, f64) {
    let sets = (0..case.nodes).map(|node| vec![node]).chain((case.sets)(case.nodes));
    let graph = Graph {
        priors: vec![Prior { change: case.change, recovery: 0.0 }; case.nodes as usize],
        factors: sets.map(|set| set.into_iter().map(NodeId).collect()).collect(),
        transition: None,
    };
    let mut filter = Filter::new(&graph, case.inference, usize::MAX).expect("the graph is valid");
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let factors = graph.factors.len();
    let width = if matches!(case.arrival, Arrival::All) { factors } else { 1 };
    let evidence = (0..case.steps * width).map(|i| {
        let factor =
            if matches!(case.arrival, Arrival::OneAtRandom) { rng.random_range(0..factors) } else { i % factors };
        (FactorId(factor as u32), rng.sample::<f64, _>(StandardNormal) - 0.5)
    });
    let evidence: Vec<_> = evidence.collect();
    let everyone: Vec<_> = (0..case.nodes).map(NodeId).collect();
    let (mut ages, mut spans) = (Vec::new(), Vec::new());
    for (step, evidence) in evidence.chunks(width).enumerate() {
        let nodes = if width > 1 { &everyone } else { &graph.factors[evidence[0].0.index()] };
        if width == 1 || step == 0 {
            ages.extend(nodes.iter().map(|&node| (node, 1.0)));
        }
        spans.push(ages.len() - nodes.len()..ages.len());
    }

    let rounds = (0..ROUNDS).map(|_| {
        let (cpu, wall) = (cpu_seconds(), Instant::now());
        for (span, evidence) in spans.iter().zip(evidence.chunks(width)) {
            filter.step(&ages[span.clone()], evidence, None);
            black_box(filter.crossed(THRESHOLD));
        }
        (cpu_seconds() - cpu, wall.elapsed().as_secs_f64())
    });
    let (cpu, wall) = rounds.fold((f64::MAX, f64::MAX), |best, round| (best.0.min(round.0), best.1.min(round.1)));
    (cpu / case.steps as f64, wall / case.steps as f64)
}

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for case in cases().iter().filter(|case| wanted.is_empty() || wanted.iter().any(|word| case.name.contains(word))) {
        let (cpu, wall) = time(case);
        println!("{:40} {:12.3} µs of CPU a step, {:12.3} µs by the clock", case.name, cpu * 1e6, wall * 1e6);
    }
}
