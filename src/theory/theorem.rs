//! The convergence theorem: once every node has changed, `‖Q_n − e‖₁` falls as `(L exp(−I*))^n`.

use rayon::prelude::*;
use serde::Serialize;

use super::Simulator;
use super::source::{DEFAULT_SHIFT, Source};
use crate::irf::{FactorId, Filter, Graph, Inference, NodeId};
use crate::network::Definition;

/// `θ*` is found by trying every state of a component up to this size, and bounded for a larger one.
const MAX_ENUMERATED_NODES: usize = 14;
/// `I*` is a mean over draws: enough for an error of 0.01 on a small network, and under a second on a large one.
const DRAWS: std::ops::RangeInclusive<usize> = 32..=100_000;
const WORK_FOR_DRAWS: usize = 1 << 28;
/// Drawing a reading costs about as much as this many additions.
const WORK_PER_READING: usize = 50;
const BATCHES: usize = 16;

/// The ℓ1 Lipschitz constant of each `T`. They are upper bounds, and `exact` is attained unless nodes recover.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Lipschitz {
    pub exact: f64,
    /// `None` under a transition matrix, which is always solved exactly.
    pub mean_field: Option<f64>,
}

impl Lipschitz {
    /// For `T_j` it is `1 − ρ_j − r_j`: one less the overlap of its rows. Overlaps multiply under `⊗`, and mean-field's
    /// projection adds the constants up.
    pub fn of(graph: &Graph) -> Self {
        let (together, matrix) = graph.transition.as_ref().map_or((&[][..], &[1.0][..]), |(n, m)| (&n[..], &m[..]));
        let rows = || matrix.chunks(1 << together.len());
        let overlap = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a.min(*b)).sum::<f64>();
        let least_overlap = rows().flat_map(|a| rows().map(move |b| overlap(a, b))).fold(1.0, f64::min);
        let apart = (0..).map(NodeId).zip(&graph.priors).filter(|(node, _)| !together.contains(node));
        let overlaps = apart.map(|(_, prior)| prior.change + prior.recovery);
        Self {
            exact: 1.0 - least_overlap * overlaps.clone().product::<f64>(),
            mean_field: graph.transition.is_none().then(|| overlaps.map(|overlap| 1.0 - overlap).sum()),
        }
    }
}

/// The states other than `e`, in which every node has changed, as rival explanations of one observation.
pub struct Rivals<'a> {
    graph: &'a Graph,
    /// The size of each component that is enumerated.
    sizes: Vec<usize>,
    /// For each node of those, the component and its bit.
    places: Vec<Option<(usize, usize)>>,
    /// Whether `log_theta_star` is exact, and not an upper bound.
    pub is_exact: bool,
}

impl<'a> Rivals<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let (small, large): (Vec<_>, Vec<_>) =
            graph.components().into_iter().partition(|component| component.nodes.len() <= MAX_ENUMERATED_NODES);
        let mut places = vec![None; graph.priors.len()];
        for (component, members) in small.iter().enumerate() {
            members.nodes.iter().enumerate().for_each(|(bit, node)| places[node.index()] = Some((component, bit)));
        }
        let sizes = small.iter().map(|component| component.nodes.len()).collect();
        Self { graph, sizes, places, is_exact: large.is_empty() }
    }

    /// `log θ*`, the log-likelihood of the best rival over that of `e`. A rival is a set of unchanged nodes, and it
    /// gains `−ℓ` from each sensor that watches only those.
    pub fn log_theta_star(&self, evidence: impl IntoIterator<Item = (FactorId, f64)>) -> f64 {
        let mut tables: Vec<_> = self.sizes.iter().map(|size| vec![0.0; 1 << size]).collect();
        let mut gains = vec![0.0; self.places.len()];
        for (factor, log_ratio) in evidence {
            let nodes = &self.graph.factors[factor.index()];
            if let Some((component, _)) = self.places[nodes[0].index()] {
                let bits = nodes.iter().filter_map(|node| self.places[node.index()]);
                tables[component][bits.map(|(_, bit)| 1 << bit).sum::<usize>()] -= log_ratio;
            } else if nodes.len() == 1 || log_ratio < 0.0 {
                // Sharing a gain out and dropping a loss can only help a rival.
                nodes.iter().for_each(|node| gains[node.index()] -= log_ratio / nodes.len() as f64);
            }
        }
        let alone = gains.iter().zip(&self.places).filter(|(_, place)| place.is_none()).map(|(&gain, _)| gain);
        let parts = tables.iter_mut().map(|table| best_subset(table)).chain(alone);
        let (sum, best) = parts.fold((0.0, f64::MIN), |(sum, best), gain| (sum + gain.max(0.0), best.max(gain)));
        if best > 0.0 { sum } else { best }
    }

    fn work(&self) -> usize {
        self.sizes.iter().map(|size| size << size).sum::<usize>() + WORK_PER_READING * self.graph.factors.len()
    }
}

/// The largest sum of `gains` over the subsets of a set, among the sets that are not empty.
fn best_subset(gains: &mut [f64]) -> f64 {
    for bit in 0..gains.len().ilog2() {
        for pair in gains.chunks_mut(2 << bit) {
            let (without, with) = pair.split_at_mut(1 << bit);
            with.iter_mut().zip(without).for_each(|(with, without)| *with += *without);
        }
    }
    gains[1..].iter().copied().fold(f64::MIN, f64::max)
}

/// The theorem's constants for one network, and whether it applies.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Theorem {
    pub lipschitz: Lipschitz,
    /// `I* = −E log θ*`. `None` unless every sensor's distributions are known.
    pub information: Option<f64>,
    /// Whether a component was too large to enumerate, so that the best `I*` may be higher.
    pub information_is_lower_bound: bool,
    #[serde(rename = "theorem_applies")]
    pub applies: bool,
    /// `L exp(−I*)`, if it applies.
    #[serde(rename = "convergence_rate")]
    pub rate: Option<f64>,
    /// Each of its conditions that fails.
    #[serde(rename = "theorem_obstacles")]
    pub obstacles: Vec<&'static str>,
}

impl Theorem {
    /// `filter` tells how the network's components are solved.
    pub fn of(definition: &Definition, graph: &Graph, filter: &Filter) -> Self {
        let (lipschitz, rivals) = (Lipschitz::of(graph), Rivals::new(graph));
        let is_known = definition.sensors.values().all(|sensor| sensor.before.is_some());
        let information = is_known.then(|| information(definition, &rivals));
        let is_exact = (0..graph.priors.len() as u32).all(|node| filter.is_exact(NodeId(node)));
        let is_mean_field = !is_exact && definition.inference() == Inference::MeanField;
        let constant = if is_exact { Some(lipschitz.exact) } else { lipschitz.mean_field.filter(|_| is_mean_field) };
        let leaves_e = graph.transition.as_ref().is_some_and(|(_, matrix)| matrix.last() != Some(&1.0));
        let is_light =
            || definition.sensors.values().all(|sensor| Source::new(sensor, DEFAULT_SHIFT).is_sub_gaussian());
        let is_weak = information.is_some_and(|information| information <= 0.0);
        let conditions = [
            (!is_known, "it needs `before` and `after` for every sensor"),
            (
                leaves_e || graph.priors.iter().any(|p| p.recovery > 0.0),
                "nodes can recover, so there is no final state",
            ),
            (constant.is_none(), "no Lipschitz constant is known for pairwise inference here"),
            (constant.is_some_and(|constant| constant > 1.0), "the bound on L for mean-field is above 1"),
            (is_weak && rivals.is_exact, "I* is not above 0"),
            (is_weak && !rivals.is_exact, "the bound on I* is not above 0"),
            (is_known && !is_light(), "some log-likelihood ratios have tails heavier than a Gaussian's"),
        ];
        let obstacles: Vec<_> = conditions.into_iter().filter(|(fails, _)| *fails).map(|(_, why)| why).collect();
        let applies = obstacles.is_empty();
        let rate = constant.zip(information).filter(|_| applies).map(|(l, information)| l * (-information).exp());
        Self {
            lipschitz,
            information,
            information_is_lower_bound: is_known && !rivals.is_exact,
            applies,
            rate,
            obstacles,
        }
    }
}

fn information(definition: &Definition, rivals: &Rivals) -> f64 {
    let mut simulator = Simulator::new(definition, DEFAULT_SHIFT, 0);
    (0..definition.nodes.len() as u32).for_each(|node| simulator.set_changed(NodeId(node), true));
    let each = (WORK_FOR_DRAWS / rivals.work().max(1)).clamp(*DRAWS.start(), *DRAWS.end()) / BATCHES;
    let batches: Vec<_> = (0..BATCHES).map(|_| simulator.fork()).collect();
    let sums =
        batches.into_par_iter().map(|mut batch| (0..each).map(|_| rivals.log_theta_star(batch.evidence())).sum());
    -sums.collect::<Vec<f64>>().iter().sum::<f64>() / (each * BATCHES) as f64
}
