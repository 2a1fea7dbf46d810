//! Maintenance. A muted node's sensors are judged as ever, and its alarms wait for the mute to end.

use std::time::Duration;

use crate::detector::facts::{Mute, Mutes};
use crate::irf::NodeId;
use crate::observation::Time;

/// How long a mute that is over still covers readings that were made during it.
const KEPT: Duration = Duration::from_secs(86_400);

impl Mute {
    fn covers(&self, time: Time) -> bool {
        !self.is_over || (self.from..self.until).contains(&time)
    }

    /// Mutes add up, so a short one leaves a long one as it is. An `until` that is not after `at` ends it.
    fn with(old: Option<Self>, until: Time, at: Time) -> Option<Self> {
        match old.filter(|mute| !mute.is_over) {
            Some(mute) if until <= at => Some(Self { until: at, ..mute }),
            Some(mute) => Some(Self { until: until.max(mute.until), ..mute }),
            None if until <= at => old,
            None => Some(Self { from: at, until, is_over: false }),
        }
    }
}

impl Mutes {
    fn of(&self, node: NodeId) -> Option<Mute> {
        self.nodes.get(&node).copied().or(self.network)
    }

    /// When the node's mute ends, if it has one now.
    pub fn until(&self, node: NodeId) -> Option<Time> {
        self.of(node).filter(|mute| !mute.is_over).map(|mute| mute.until)
    }

    /// Whether the node is muted now, or was at `time`.
    pub fn covers(&self, node: NodeId, time: Time) -> bool {
        self.of(node).is_some_and(|mute| mute.covers(time))
    }

    /// The same for a mute of this one sensor.
    pub fn covers_sensor(&self, name: &str, time: Time) -> bool {
        self.sensors.get(name).is_some_and(|mute| mute.covers(time))
    }

    /// No nodes means the whole network.
    pub(super) fn set(&mut self, nodes: &[NodeId], until: Time, at: Time) {
        let own = self.nodes.keys().filter(|_| nodes.is_empty());
        for node in own.chain(nodes).copied().collect::<Vec<_>>() {
            self.nodes.extend(Mute::with(self.of(node), until, at).map(|mute| (node, mute)));
        }
        if nodes.is_empty() {
            self.network = Mute::with(self.network, until, at);
            if until <= at {
                self.set_sensors(&Vec::from_iter(self.sensors.keys().cloned()), until, at);
            }
        }
    }

    pub(super) fn set_sensors(&mut self, names: &[String], until: Time, at: Time) {
        for name in names {
            let mute = Mute::with(self.sensors.get(name).copied(), until, at);
            self.sensors.extend(mute.map(|mute| (name.clone(), mute)));
        }
    }

    pub(super) fn next_end(&self) -> Option<Time> {
        self.nodes
            .values()
            .chain(self.sensors.values())
            .chain(&self.network)
            .filter(|mute| !mute.is_over)
            .map(|mute| mute.until)
            .min()
    }

    /// Ends those that have run out, and returns the nodes and the sensors that had one.
    pub(super) fn expire(&mut self, now: Time, all: impl Iterator<Item = NodeId>) -> (Vec<NodeId>, Vec<String>) {
        let is_due = |mute: &Mute| !mute.is_over && mute.until <= now;
        let ended = all.filter(|&node| self.of(node).as_ref().is_some_and(is_due)).collect();
        let sensors = self.sensors.iter().filter(|(_, mute)| is_due(mute)).map(|(name, _)| name.clone()).collect();
        self.sensors.retain(|_, mute| !mute.is_over || now.since(mute.until) < KEPT);
        self.nodes
            .values_mut()
            .chain(self.sensors.values_mut())
            .chain(&mut self.network)
            .for_each(|mute| mute.is_over |= is_due(mute));
        if self.network.is_none_or(|mute| mute.is_over) {
            self.nodes.retain(|_, mute| now.since(mute.until) < KEPT);
        }
        (ended, sensors)
    }
}
