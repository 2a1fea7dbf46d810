//! Draws a network's changes and readings from the model, one step at a time.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};

use super::Rng;
use super::source::{Report, Source};
use crate::irf::{self, FactorId, Filter, MAX_AUTO_EXACT_NODES, NodeId};
use crate::network::{Definition, Layout};
use crate::observation::{Batch, NameId, Time};

/// A stream of observations in which every sensor reports, in constant memory.
///
/// ```
/// use onset::{irf::NodeId, network::Definition, observation::Time, theory::Simulator};
///
/// let network = Definition::from_toml("name = 'plant'\n[nodes.pump]\n[sensors.flow]\nnodes = ['pump']")?;
/// let mut simulator = Simulator::new(&network, 100.0, 1);
/// let mut batch = simulator.batch();
/// for second in 0..10 {
///     simulator.set_changed(NodeId(0), (3..7).contains(&second));
///     simulator.observe(&mut batch, Time(second * 1_000_000_000));
/// }
/// assert_eq!(batch.readings().iter().filter(|reading| reading.value > 50.0).count(), 4);
/// # Ok::<(), onset::network::Error>(())
/// ```
#[derive(Clone)]
pub struct Simulator {
    model: Arc<Model>,
    changed: Vec<bool>,
    /// What each counter has reached.
    totals: Vec<f64>,
    rng: Rng,
}

struct Model {
    layout: Layout,
    names: Vec<String>,
    sources: Vec<Source>,
    step_seconds: f64,
}

impl Simulator {
    /// Nothing has changed yet. Learned sensors and those that send ratios are unit noise that moves by `shift`.
    pub fn new(definition: &Definition, shift: f64, seed: u64) -> Self {
        let model = Model {
            layout: Layout::of(definition),
            names: definition.sensors.keys().cloned().collect(),
            sources: definition.sensors.values().map(|sensor| Source::new(sensor, shift)).collect(),
            step_seconds: definition.step().map_or(1.0, |step| step.as_secs_f64()),
        };
        let (changed, totals) = (vec![false; definition.nodes.len()], vec![0.0; definition.sensors.len()]);
        Self { model: Arc::new(model), changed, totals, rng: Rng::seed_from_u64(seed) }
    }

    /// A copy with a future of its own.
    pub fn fork(&mut self) -> Self {
        Self { rng: Rng::from_rng(&mut self.rng), ..self.clone() }
    }

    /// For each node, in the order of the definition.
    pub fn changed(&self) -> &[bool] {
        &self.changed
    }

    /// Changes a node, or lets it recover.
    pub fn set_changed(&mut self, node: NodeId, has_changed: bool) {
        self.changed[node.index()] = has_changed;
    }

    /// Lets the nodes change and recover for one step, as the prior or the transition matrix says.
    pub fn evolve(&mut self) {
        let graph = &self.model.layout.graph;
        let together = graph.transition.as_ref().map(|(nodes, matrix)| {
            let from: usize =
                nodes.iter().enumerate().map(|(bit, n)| usize::from(self.changed[n.index()]) << bit).sum();
            let mut left: f64 = self.rng.random();
            let to = matrix[from << nodes.len()..][..1 << nodes.len()].iter().position(|p| {
                left -= p;
                left < 0.0
            });
            (nodes, to.unwrap_or(from))
        });
        for (changed, prior) in self.changed.iter_mut().zip(&graph.priors) {
            *changed ^= self.rng.random_bool(if *changed { prior.recovery } else { prior.change });
        }
        if let Some((nodes, to)) = together {
            nodes.iter().enumerate().for_each(|(bit, node)| self.changed[node.index()] = to >> bit & 1 == 1);
        }
    }

    /// An empty batch for [`observe`](Self::observe) to fill.
    pub fn batch(&self) -> Batch {
        let mut batch = Batch::default();
        self.model.names.iter().for_each(|name| _ = batch.add_name(name));
        batch
    }

    /// Adds one observation to a [`batch`](Self::batch).
    pub fn observe(&mut self, batch: &mut Batch, time: Time) {
        for (sensor, value) in self.model.draw(&self.changed, &mut self.rng).enumerate() {
            let source = &self.model.sources[sensor];
            let reading = match source.report {
                Report::Value => value,
                Report::LogRatio => source.log_ratio(value),
                Report::Total => {
                    self.totals[sensor] += value.max(0.0) * self.model.step_seconds;
                    self.totals[sensor]
                }
            };
            batch.push(NameId(sensor as u32), reading);
        }
        batch.finish(time.into());
    }

    /// Draws one observation as the filter would be given it, if every distribution were known.
    pub fn evidence(&mut self) -> impl Iterator<Item = (FactorId, f64)> {
        let values = self.model.draw(&self.changed, &mut self.rng).zip(&self.model.sources);
        self.model.layout.factors.iter().copied().zip(values.map(|(value, source)| source.log_ratio(value)))
    }
}

impl Model {
    fn draw(&self, changed: &[bool], rng: &mut Rng) -> impl Iterator<Item = f64> {
        self.sources.iter().zip(&self.layout.factors).map(|(source, factor)| {
            let nodes = &self.layout.graph.factors[factor.index()];
            source.draw(nodes.iter().any(|node| changed[node.index()]), rng)
        })
    }
}

/// A simulator with a filter that watches it: the paper's experiment.
#[derive(Clone)]
pub struct Experiment {
    pub simulator: Simulator,
    pub filter: Filter,
    /// That of the last step.
    pub evidence: Vec<(FactorId, f64)>,
    /// A node that no sensor watches does not age.
    ages: Vec<(NodeId, f64)>,
}

impl Experiment {
    pub fn new(definition: &Definition, shift: f64, seed: u64) -> Result<Self, irf::Error> {
        let simulator = Simulator::new(definition, shift, seed);
        let graph = &simulator.model.layout.graph;
        let filter = Filter::new(graph, definition.inference(), usize::MAX)?;
        let mut watched = graph.factors.concat();
        watched.sort_unstable();
        watched.dedup();
        Ok(Self {
            simulator,
            filter,
            evidence: Vec::new(),
            ages: watched.into_iter().map(|node| (node, 1.0)).collect(),
        })
    }

    /// A copy with a future of its own.
    pub fn fork(&mut self) -> Self {
        Self { simulator: self.simulator.fork(), ..self.clone() }
    }

    /// `‖Q − e‖₁`, where `e` is certain that every node has changed. It adds up the other states, to stay accurate when
    /// it is tiny, so it is for small networks.
    pub fn distance_from_all_changed(&self) -> f64 {
        let nodes = self.simulator.changed.len();
        let states = self.filter.most_probable(1 << nodes.min(MAX_AUTO_EXACT_NODES));
        2.0 * states.iter().filter(|(changed, _)| changed.len() < nodes).map(|(_, p)| p).sum::<f64>()
    }

    pub(super) fn watches(&self, factor: FactorId, node: NodeId) -> bool {
        self.simulator.model.layout.graph.factors[factor.index()].binary_search(&node).is_ok()
    }

    /// Draws one observation and gives it to the filter.
    pub fn observe(&mut self) {
        self.evidence.clear();
        self.evidence.extend(self.simulator.evidence());
        self.filter.step(&self.ages, &self.evidence, None);
    }
}
