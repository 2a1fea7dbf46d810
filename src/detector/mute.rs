//! Maintenance. A muted node's sensors give no evidence, and learn their normal afresh afterwards.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::parts::SensorId;
use super::profile::Model;
use super::{Detector, Error};
use crate::irf::NodeId;
use crate::observation::Time;

#[derive(Default, Serialize, Deserialize)]
pub struct Mutes {
    /// This covers nodes that are discovered meanwhile, too.
    network: Option<Time>,
    nodes: BTreeMap<NodeId, Time>,
    /// No mute ends before this.
    next_end: Option<Time>,
}

impl Mutes {
    #[inline]
    pub fn is_due(&self, now: Time) -> bool {
        self.next_end.is_some_and(|end| end <= now)
    }

    pub fn until(&self, node: NodeId) -> Option<Time> {
        self.nodes.get(&node).copied().max(self.network)
    }

    pub fn forget(&mut self, node: NodeId) {
        self.nodes.remove(&node);
    }

    pub fn renumbered(self, new_id: impl Fn(NodeId) -> Option<NodeId>) -> Self {
        Self {
            nodes: self.nodes.into_iter().filter_map(|(node, until)| Some((new_id(node)?, until))).collect(),
            ..self
        }
    }

    fn find_next_end(&mut self) {
        self.next_end = self.nodes.values().copied().chain(self.network).min();
    }
}

impl Detector {
    pub(super) fn is_muted(&self, node: NodeId) -> bool {
        self.mutes.until(node).is_some()
    }

    pub(super) fn mute(&mut self, names: &[String], until: Time, at: Time) -> Result<(), Error> {
        let mut nodes = self.nodes_named(names)?;
        if until <= at {
            nodes.retain(|node| self.mutes.nodes.contains_key(node));
        }
        if names.is_empty() {
            self.mutes.network = Some(until).filter(|_| until > at || self.mutes.network.is_some());
            self.mutes.nodes.values_mut().for_each(|end| *end = until);
        }
        self.mutes.nodes.extend(nodes.iter().map(|&node| (node, until)));
        self.mutes.find_next_end();
        let muted = if names.is_empty() && until > at { self.sensors.ids().collect() } else { self.sensors_on(&nodes) };
        muted.into_iter().for_each(|id| self.sensors[id].muted = true);
        self.advance_to(at);
        Ok(())
    }

    /// What is there after maintenance is normal, so alarms from before it are closed.
    #[inline]
    pub(super) fn end_mutes(&mut self, now: Time) {
        if !self.mutes.is_due(now) {
            return;
        }
        let mut nodes: Vec<_> = self.mutes.nodes.extract_if(.., |_, end| *end <= now).map(|(node, _)| node).collect();
        if self.mutes.network.take_if(|end| *end <= now).is_some() {
            nodes = self.nodes.ids().collect();
        }
        self.mutes.find_next_end();
        nodes.retain(|&node| !self.is_muted(node));
        for id in self.sensors_on(&nodes) {
            if !self.sensors[id].nodes.iter().any(|&node| self.is_muted(node)) {
                self.unmute(id, now);
            }
        }
        self.close_nodes(&nodes, now);
    }

    fn unmute(&mut self, id: SensorId, now: Time) {
        self.withdraw(id, now);
        self.restart_silence(id, now);
        let sensor = &mut self.sensors[id];
        sensor.muted = false;
        if let (Model::Learned(recipe), Some(learner)) = (&self.profiles[sensor.profile].model, sensor.learner_mut()) {
            learner.watcher.relearn(recipe);
            learner.rearm();
        }
    }

    pub(super) fn sensors_on(&self, nodes: &[NodeId]) -> BTreeSet<SensorId> {
        nodes.iter().flat_map(|&node| &self.nodes[node].sensors).copied().collect()
    }
}
