//! How long after a change its alarm comes, by simulation.

use std::time::Duration;

use super::source::Source;
use super::tally::Tally;
use super::{Experiment, Simulator};
use crate::detector::{Alarm, Detector, Limits};
use crate::irf::{self, Filter, Inference, MAX_AUTO_EXACT_NODES, NodeId};
use crate::network::{Definition, Group, Layout};
use crate::observation::Time;

/// Changes at least this likely in a step are drawn from the prior, neighbours' included. A rarer one is planted in a
/// quiet network: waiting would take too long, and in real life the last fault has been repaired by then.
const COMMON_CHANGE: f64 = 1e-3;
/// Long enough for a common change to come, in all but one run in 500 million.
const MAX_WAIT: usize = 20_000;
/// Quiet steps before the first planted change, in which the filter settles and learned sensors learn.
const WARM_UP: usize = 200;
const LEARNED_WARM_UP: usize = 1000;
/// Quiet steps between the states that runs start from.
const SPACING: usize = 8;
/// A run gives up after this many times the delay that the sensors' divergence suggests, within these bounds.
const PATIENCE: f64 = 50.0;
const HORIZON: std::ops::RangeInclusive<f64> = 1000.0..=100_000.0;
/// Rough costs in nanoseconds: of a state of a table, and of a reading, a pairwise one and a learned one.
const COSTS: [f64; 4] = [1.0, 40.0, 250.0, 500.0];
const GROUP: &str = "group";

/// What an alarm is awaited for: the first few nodes of a network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Target {
    Node,
    Any(usize),
    All(usize),
}

/// One target in one network, to be run many times.
pub(super) struct Trial {
    network: Definition,
    target: Target,
    nodes: Vec<NodeId>,
    shift: f64,
    /// The chance in a step that the target changes.
    chance: f64,
    /// A rough guess at the delay.
    guess: f64,
    pub is_learned: bool,
}

impl Trial {
    pub fn new(mut network: Definition, target: Target, shift: f64) -> Self {
        let count = if let Target::Any(count) | Target::All(count) = target { count } else { 1 };
        let names: Vec<_> = network.nodes.keys().take(count).cloned().collect();
        let (nodes, layout) = (network.node_ids(&names), Layout::of(&network));
        match target {
            Target::Node => None,
            Target::Any(_) => network.groups.insert(GROUP.into(), Group { any: names, ..Group::default() }),
            Target::All(_) => network.groups.insert(GROUP.into(), Group { all: names, ..Group::default() }),
        };
        let chances = nodes.iter().map(|node| match &layout.graph.transition {
            Some((together, matrix)) if together.contains(node) => 1.0 - matrix[0],
            _ => layout.graph.priors[node.index()].change,
        });
        let chance = if target == Target::All(count) { chances.fold(1.0, f64::min) } else { chances.sum() };
        let on_first = network.sensors.values().zip(&layout.factors);
        let on_first = on_first.filter(|(_, factor)| layout.graph.factors[factor.index()].contains(&NodeId(0)));
        let divergence: f64 = on_first.map(|(sensor, _)| Source::new(sensor, shift).divergence()).sum();
        let guess = 1.0 - (chance.clamp(irf::FLOOR, 1.0) * (1.0 - network.threshold())).ln() / (chance + divergence);
        let is_learned = network.sensors.values().any(|sensor| sensor.is_learned());
        Self { network, target, nodes, shift, chance, guess: guess.min(*HORIZON.end()), is_learned }
    }

    pub fn is_planted(&self) -> bool {
        self.is_learned || self.chance < COMMON_CHANGE
    }

    fn horizon(&self) -> usize {
        let by_the_prior_alone = if self.is_planted() { 0.0 } else { MAX_WAIT as f64 };
        (PATIENCE * self.guess).max(by_the_prior_alone).clamp(*HORIZON.start(), *HORIZON.end()) as usize
    }

    /// Roughly the CPU seconds that one run takes, in a batch of this many.
    pub fn cost(&self, batch: u64) -> f64 {
        let [state, reading, pairwise, learned] = COSTS;
        let (nodes, sensors) = (self.network.nodes.len(), self.network.sensors.len() as f64);
        let table = match self.network.inference() {
            Inference::Exact => 2f64.powi(nodes.min(irf::MAX_EXACT_NODES) as i32) * state,
            Inference::Auto if nodes <= MAX_AUTO_EXACT_NODES => 2f64.powi(nodes as i32) * state,
            _ => sensors * pairwise,
        };
        let step = table + (1.0 + sensors) * if self.is_learned { learned } else { reading };
        let steps = match (self.is_learned, self.is_planted()) {
            (true, _) => LEARNED_WARM_UP as f64 / batch as f64 + LEARNED_WARM_UP as f64 / 10.0,
            (_, true) => WARM_UP as f64 / batch as f64 + SPACING as f64,
            _ => 1.0 / self.chance,
        };
        (steps + 2.0 * self.guess) * step * 1e-9
    }

    /// One batch of runs.
    pub fn run(&self, runs: u64, seed: u64) -> Result<Tally, String> {
        let mut tally = Tally::default();
        if self.is_learned {
            let mut quiet = Watched::new(self, seed)?;
            quiet.settle(LEARNED_WARM_UP);
            while tally.runs < runs && !tally.is_hopeless() {
                quiet.settle(SPACING);
                self.run_detector(quiet.fork()?, seed + tally.runs, &mut tally);
            }
        } else {
            let mut start = Experiment::new(&self.network, self.shift, seed).map_err(|error| error.to_string())?;
            while tally.runs < runs && !tally.is_hopeless() {
                if self.is_planted() {
                    (0..if tally.runs == 0 { WARM_UP } else { SPACING }).for_each(|_| start.observe());
                }
                self.run_filter(start.fork(), seed + tally.runs, &mut tally);
            }
        }
        Ok(tally)
    }

    /// For "any", the nodes take turns.
    fn plant(&self, simulator: &mut Simulator, turn: u64) {
        let turn = (turn % self.nodes.len() as u64) as usize;
        let planted = if let Target::Any(_) = self.target { &self.nodes[turn..=turn] } else { &self.nodes };
        planted.iter().for_each(|&node| simulator.set_changed(node, true));
    }

    fn has_changed(&self, simulator: &Simulator) -> bool {
        let changed = &simulator.changed()[..self.nodes.len()];
        if let Target::All(_) = self.target { !changed.contains(&false) } else { changed.contains(&true) }
    }

    fn probability(&self, filter: &Filter) -> f64 {
        match self.target {
            Target::Node => filter.node(NodeId(0)),
            Target::Any(_) => filter.any(&self.nodes),
            Target::All(_) => filter.all(&self.nodes),
        }
    }

    /// Until the target's first crossing, or until it recovers unnoticed.
    fn run_filter(&self, mut experiment: Experiment, turn: u64, tally: &mut Tally) {
        let (threshold, horizon) = (self.network.threshold(), self.horizon());
        let (mut changed_at, mut is_raised) = (None, self.target != Target::Node);
        if self.is_planted() {
            self.plant(&mut experiment.simulator, turn);
        }
        tally.runs += 1;
        for step in 0.. {
            if !self.is_planted() {
                experiment.simulator.evolve();
            }
            match (changed_at, self.has_changed(&experiment.simulator)) {
                (None, true) => changed_at = Some(step),
                (None, false) if step < MAX_WAIT => {}
                (Some(at), true) if step - at < horizon => {}
                _ => return,
            }
            experiment.observe();
            let (filter, delay) = (&experiment.filter, changed_at.map(|at| step - at));
            if !is_raised && filter.crossed(threshold).factors.iter().any(|&f| experiment.watches(f, NodeId(0))) {
                is_raised = true;
                delay.into_iter().for_each(|delay| tally.raised.add(delay));
            }
            let probability = self.probability(filter);
            if probability >= threshold {
                // An exact posterior is the chance that this very alarm is right. A planted change allows nothing else.
                let is_calibrated = self.is_planted() || self.nodes.iter().all(|&node| filter.is_exact(node));
                tally.false_alarms += if is_calibrated { 1.0 - probability } else { f64::from(delay.is_none()) };
                return match delay {
                    Some(delay) => tally.located.add(delay),
                    None => tally.early += 1,
                };
            }
        }
    }

    /// Learned sensors' ratios mean what the detector makes of them, so these runs go through it.
    fn run_detector(&self, mut watched: Watched, turn: u64, tally: &mut Tally) {
        self.plant(&mut watched.simulator, turn);
        tally.runs += 1;
        let (changed_at, mut is_raised) = (watched.steps, self.target != Target::Node);
        let delay = |time: Time| (time.seconds() as usize).saturating_sub(changed_at);
        while watched.steps - changed_at < self.horizon() {
            for alarm in watched.observe(SPACING, false) {
                if !std::mem::replace(&mut is_raised, true) {
                    tally.raised.add(delay(alarm.raised_at));
                }
                let located_at = match self.target {
                    Target::Node => {
                        alarm.located_at.filter(|_| alarm.node.as_ref() == self.network.nodes.keys().next())
                    }
                    _ => alarm.group.map(|_| alarm.raised_at),
                };
                if let Some(time) = located_at {
                    return tally.located.add(delay(time));
                }
            }
        }
    }
}

/// A simulator with a detector that watches it. A step is a second.
struct Watched {
    simulator: Simulator,
    detector: Detector,
    steps: usize,
}

impl Watched {
    fn new(trial: &Trial, seed: u64) -> Result<Self, String> {
        let detector = Detector::new(trial.network.clone(), Limits::default(), 0).map_err(|error| error.to_string())?;
        Ok(Self { simulator: Simulator::new(&trial.network, trial.shift, seed), detector, steps: 0 })
    }

    fn fork(&mut self) -> Result<Self, String> {
        let mut snapshot = Vec::new();
        self.detector.save(&mut snapshot).map_err(|error| error.to_string())?;
        let copy = Detector::load(&snapshot);
        Ok(Self { simulator: self.simulator.fork(), detector: copy.map_err(|e| e.to_string())?, steps: self.steps })
    }

    fn settle(&mut self, steps: usize) {
        (0..steps.div_ceil(SPACING)).for_each(|_| _ = self.observe(SPACING, true));
    }

    fn observe(&mut self, steps: usize, is_history: bool) -> Vec<Alarm> {
        let mut batch = self.simulator.batch();
        for _ in 0..steps {
            self.simulator.observe(&mut batch, Time::default().plus(Duration::from_secs(self.steps as u64)));
            self.steps += 1;
        }
        self.detector.observe(&batch, None, is_history).0.events
    }
}
