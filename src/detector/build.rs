//! From a definition to a detector that has seen nothing.

use super::alarms::{Alarms, Groups};
use super::evidence::Alone;
use super::names::Roster;
use super::parts::{Factor, Node, Sensor, SensorId};
use super::profile::Profiles;
use super::{Detector, Error, Limits, Priors};
use crate::irf::{self, Filter, NodeId};
use crate::network::{Definition, Layout, Stated};
use crate::observation::{Naming, Time};
use crate::sensor::Zone;

/// A node, or a sensor that does not learn, takes under a tenth of a learned sensor's memory.
const SMALL_PARTS_PER_SENSOR: usize = 10;

impl Detector {
    /// Alarms are numbered from `alarms_so_far + 1`, so that a network made again reuses no id.
    pub fn new(definition: Definition, limits: Limits, alarms_so_far: u64) -> Result<Self, Error> {
        Self::build(&definition, limits, alarms_so_far)
    }

    pub(super) fn build(definition: &Definition, limits: Limits, alarms_so_far: u64) -> Result<Self, Error> {
        definition.validate().map_err(|error| Error::Invalid(error.to_string()))?;
        check_size(definition, limits)?;
        let zone = Zone::named(definition.timezone.as_deref()).map_err(Error::Invalid)?;
        let layout = Layout::of(definition);
        let filter =
            Filter::new(&layout.graph, definition.inference(), limits.max_table_bytes).map_err(
                |error| match error {
                    irf::Error::TableBytes { .. } => Error::Limit(error.to_string()),
                    _ => Error::Invalid(error.to_string()),
                },
            )?;
        let (profiles, declared) = Profiles::new(definition, &zone);
        let nodes = || (0..).map(NodeId).zip(definition.nodes.values());
        let stated = nodes().map(|(id, node)| (id, node.into())).filter(|(_, stated)| *stated != Stated::default());
        let labels = nodes().filter(|(_, node)| !node.labels.is_empty()).map(|(id, node)| (id, node.labels.clone()));
        let budget = definition.budget();

        let mut detector = Self {
            name: definition.name.clone(),
            definition: definition.to_json().into_boxed_str().into_string(),
            limits,
            bytes: Self::bytes_for(definition, limits),
            threshold: definition.threshold(),
            step: definition.step(),
            profiles,
            sensors: Roster::with_capacity(definition.sensors.len()),
            nodes: Roster::with_capacity(definition.nodes.len()),
            factors: layout.graph.factors.iter().map(|set| Factor { nodes: set[..].into(), latched: None }).collect(),
            node_labels: labels.collect(),
            filter,
            priors: Priors {
                budget,
                stated: stated.collect(),
                changeable: definition.nodes.len(),
                shared_among: layout.changeable,
                alone: budget.prior(Stated::default(), layout.changeable).change,
            },
            clocks: vec![Time::MIN; definition.nodes.len()],
            matrix_nodes: layout.graph.transition.map_or_else(Vec::new, |(nodes, _)| nodes),
            newest: None,
            accepted: 0,
            vacant_sensors: Vec::new(),
            freshness: Default::default(),
            holds: Default::default(),
            mutes: Default::default(),
            alarms: Alarms::after(alarms_so_far),
            groups: Groups::new(definition),
            silences: Default::default(),
            aliases: Default::default(),
            wave: Default::default(),
            scratch: Default::default(),
            receipt: Default::default(),
        };
        for (id, name) in (0..).map(NodeId).zip(definition.nodes.keys()) {
            detector.nodes.insert(id, name, Node::default());
        }
        for (((name, settings), profile), factor) in definition.sensors.iter().zip(declared).zip(layout.factors) {
            let counter = settings.matching.get("__name__").is_some_and(|metric| Naming::is_counter_metric(metric));
            let nodes = detector.factors[factor.index()].nodes.clone();
            detector.add_sensor(name, Sensor::new((profile, &detector.profiles[profile]), factor, nodes, counter));
        }
        Ok(detector)
    }

    pub(super) fn add_sensor(&mut self, name: &str, sensor: Sensor) -> SensorId {
        let id = self.vacant_sensors.pop().unwrap_or(SensorId(self.sensors.slots() as u32));
        let (nodes, is_known) = (sensor.nodes.clone(), sensor.learner().is_none());
        if self.profiles[sensor.profile].hold {
            self.holds.sensors.insert(id);
        }
        self.sensors.insert(id, name, sensor);
        for &node in nodes.iter() {
            let node = &mut self.nodes[node];
            // Most nodes only ever have one.
            node.sensors.reserve_exact(node.sensors.is_empty().into());
            node.sensors.push(id);
            node.known_sensors += u32::from(is_known);
            if let [first, _] = node.sensors[..] {
                self.review_company(first);
            }
        }
        self.review_company(id);
        id
    }

    /// A learned sensor can change alone unless it is the only sensor on one of its nodes.
    pub(super) fn review_company(&mut self, id: SensorId) {
        let sensor = &mut self.sensors[id];
        if sensor.learner().is_none() {
            return;
        }
        let has_company = sensor.nodes.iter().all(|&node| self.nodes[node].sensors.len() > 1);
        if let Some(learner) = sensor.learner_mut().filter(|learner| learner.alone.is_some() != has_company) {
            learner.alone = has_company.then(Alone::default);
            self.priors.changeable = self.priors.changeable.saturating_add_signed(if has_company { 1 } else { -1 });
        }
    }
}

fn check_size(definition: &Definition, limits: Limits) -> Result<(), Error> {
    let learned = definition.sensors.values().filter(|sensor| sensor.is_learned()).count();
    let small = limits.max_sensors.saturating_mul(SMALL_PARTS_PER_SENSOR);
    let sizes = [
        ("learned sensors", learned, limits.max_sensors),
        ("sensors", definition.sensors.len(), small),
        ("nodes", definition.nodes.len(), small),
    ];
    match sizes.into_iter().find(|(_, count, limit)| count > limit) {
        Some((what, count, limit)) => {
            Err(Error::Limit(format!("the network has {count} {what}, and the limit is {limit}")))
        }
        None => Ok(()),
    }
}
