//! Sensors and nodes that come and go.

use std::collections::BTreeSet;

use super::entry::NewSeries;
use super::names::put;
use super::parts::{Discovered, Factor, Memory, Node, NodeSet, Sensor, SensorId};
use super::profile::{Fate, ProfileId};
use super::{Detector, Stated, size};
use crate::irf::NodeId;
use crate::observation::{Naming, Time};

/// Priors are worked out again when `N` has moved by this fraction, so that discovery takes amortised constant time.
const PRIOR_SLACK: f64 = 0.125;

impl Detector {
    #[cold]
    pub(super) fn discover(&mut self, series: &NewSeries, naming: Naming) -> SensorId {
        let Fate::Discovered(profile) = self.profiles.fate(&series.name, &naming.describe(&series.name)) else {
            unreachable!("{:?} was resolved against another definition", series.name);
        };
        let id =
            self.add_discovered(&series.name, &series.node, profile, Discovered { naming, counter: series.counter });
        self.sensors[id].muted = self.is_muted(self.sensors[id].nodes[0]);
        id
    }

    pub(super) fn add_discovered(
        &mut self,
        name: &str,
        node: &str,
        profile: ProfileId,
        series: Discovered,
    ) -> SensorId {
        let node = self.profiles[profile].node.or_else(|| self.nodes.find(node)).unwrap_or_else(|| self.add_node(node));
        let (factor, nodes) = (self.filter.add_own_factor(node), NodeSet::One([node]));
        if factor.index() == self.factors.len() {
            self.factors.push(Factor { nodes: nodes.clone(), latched: None });
        }
        let sensor = Sensor::new((profile, &self.profiles[profile]), factor, nodes, series.counter);
        self.bytes += size::of_sensor(name, sensor.learner().is_some());
        let id = self.add_sensor(name, Sensor { discovered: Some(series), ..sensor });
        self.review_priors();
        id
    }

    fn add_node(&mut self, name: &str) -> NodeId {
        let (node, factor) =
            self.filter.add_lone_node(self.priors.budget.prior(Stated::default(), self.priors.shared_among));
        self.nodes.insert(node, name, Node { discovered: true, ..Node::default() });
        put(&mut self.clocks, node.index(), Time::MIN);
        put(&mut self.factors, factor.index(), Factor { nodes: NodeSet::One([node]), latched: None });
        self.priors.changeable += 1;
        self.bytes += size::of_node(name);
        node
    }

    fn review_priors(&mut self) {
        let priors = &mut self.priors;
        if priors.changeable.abs_diff(priors.shared_among) as f64 <= PRIOR_SLACK * priors.shared_among as f64 {
            return;
        }
        priors.shared_among = priors.changeable;
        priors.alone = priors.budget.prior(Stated::default(), priors.changeable).change;
        for node in self.nodes.ids() {
            let stated = priors.stated.get(&node).copied().unwrap_or_default();
            self.filter.set_prior(node, priors.budget.prior(stated, priors.changeable));
        }
    }

    /// Their source says that these series have ended. A declared sensor stays, but is no longer expected.
    pub(super) fn end_series(&mut self, mut ended: BTreeSet<SensorId>, at: Time) {
        ended.iter().for_each(|&id| self.stop_expecting(id, at));
        ended.retain(|&id| self.sensors[id].discovered.is_some());
        self.retire(&ended, at);
    }

    /// Forgets discovered sensors, and discovered nodes that are left with none. Their slots will be used again.
    pub(super) fn retire(&mut self, retired: &BTreeSet<SensorId>, at: Time) {
        let mut nodes = BTreeSet::new();
        for &id in retired {
            self.stop_expecting(id, at);
            self.withdraw(id, at);
            self.holds.sensors.remove(&id);
            self.bytes -= size::of_sensor(self.sensors.name(id), self.sensors[id].learner().is_some());
            let sensor = &mut self.sensors[id];
            nodes.insert(sensor.nodes[0]);
            self.nodes[sensor.nodes[0]].known_sensors -= u32::from(sensor.learner().is_none());
            self.priors.changeable -= usize::from(sensor.alone().is_some());
            self.freshness.forget(id, &mut sensor.latest);
            (sensor.memory, sensor.history) = (Memory::Known(Default::default()), None);
            self.sensors.remove(id);
            self.vacant_sensors.push(id);
        }
        for node in nodes {
            self.nodes[node].sensors.retain(|id| !retired.contains(id));
            match self.nodes[node].sensors[..] {
                [] if self.nodes[node].discovered => self.remove_node(node, at),
                [only] => self.review_company(only),
                _ => {}
            }
        }
        self.review_priors();
    }

    fn remove_node(&mut self, node: NodeId, at: Time) {
        if let Some(key) = self.nodes[node].located {
            self.close(key, at);
        }
        self.mutes.forget(node);
        self.filter.remove_lone_node(node);
        self.bytes -= size::of_node(self.nodes.name(node));
        self.nodes.remove(node);
        self.priors.changeable -= 1;
    }
}
