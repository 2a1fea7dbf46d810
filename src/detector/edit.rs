//! A new definition for a running network. Unchanged parts keep what they have learned, and their open alarms.

use std::mem::{swap, take};

use super::alarms::{Key, Phase};
use super::names::Id;
use super::parts::SensorId;
use super::profile::Fate;
use super::{Detector, Error, Kind};
use crate::irf::NodeId;
use crate::network::Definition;

/// The new ids of what an edit has kept, by their old ids.
struct Kept {
    nodes: Vec<Option<NodeId>>,
    sensors: Vec<Option<SensorId>>,
}

impl Kept {
    fn node(&self, old: NodeId) -> Option<NodeId> {
        self.nodes[old.slot()]
    }

    fn sensor(&self, old: SensorId) -> Option<SensorId> {
        self.sensors[old.slot()]
    }
}

impl Detector {
    pub(super) fn edit(&mut self, definition: &Definition) -> Result<(), Error> {
        if definition.name != self.name {
            return Err(Error::Invalid(format!("name: is {:?}, must be {:?}", definition.name, self.name)));
        }
        let mut new = Self::build(definition, self.limits, 0)?;
        if new.definition == self.definition {
            return Ok(());
        }
        new.rediscover(self);
        let kept = Kept {
            nodes: (0..self.nodes.slots()).map(|old| new.nodes.find(self.nodes.name(NodeId::new(old)))).collect(),
            sensors: (0..self.sensors.slots()).map(|old| new.same_sensor(self, SensorId::new(old))).collect(),
        };
        self.let_go(&new, &kept);
        new.take_over(self, &kept);
        *self = new;
        Ok(())
    }

    /// Tries the sensors that `old` has discovered against the new rules.
    fn rediscover(&mut self, old: &Self) {
        for id in old.sensors.ids() {
            let (name, sensor) = (old.sensors.name(id), &old.sensors[id]);
            let Some(discovered) = sensor.discovered.filter(|_| self.sensors.find(name).is_none()) else { continue };
            let series = discovered.naming.describe(name);
            if let Fate::Discovered(profile) = self.profiles.fate(name, &series) {
                let was_moved = old.profiles[sensor.profile].node.is_some();
                let node = if was_moved { &series.node } else { old.nodes.name(sensor.nodes[0]) };
                self.add_discovered(name, node, profile, discovered);
            }
        }
    }

    /// The sensor here that has the name and the model of one in `old`.
    fn same_sensor(&self, old: &Self, was: SensorId) -> Option<SensorId> {
        let id = self.sensors.find(old.sensors.name(was))?;
        let (now, then) = (&self.sensors[id], &old.sensors[was]);
        let [is_rate, was_rate] =
            [now, then].map(|sensor| sensor.learner().map(|learner| learner.watcher.is_counter()));
        (self.profiles[now.profile].model == old.profiles[then.profile].model && is_rate == was_rate).then_some(id)
    }

    /// Closes the alarms, and parts of alarms, that cannot be carried over.
    fn let_go(&mut self, new: &Self, kept: &Kept) {
        let at = self.silences.now().or(self.newest).unwrap_or_default();
        let renumbered = |nodes: &[NodeId]| {
            let mut nodes: Vec<_> = nodes.iter().map(|&node| kept.node(node)).collect();
            nodes.sort_unstable();
            nodes
        };
        let is_same = |old: &[NodeId], new: &[NodeId]| {
            let mut new: Vec<_> = new.iter().copied().map(Some).collect();
            new.sort_unstable();
            renumbered(old) == new
        };
        for index in 0..self.groups.all.len() {
            let group = &self.groups.all[index];
            let Some(key) = group.alarm else { continue };
            let successor = new.groups.all.iter().find(|other| other.name == group.name);
            if !successor.is_some_and(|other| other.needs_all == group.needs_all && is_same(&group.nodes, &other.nodes))
            {
                // Once it is no group's alarm, closing it leaves its nodes alone.
                self.groups.all[index].alarm = None;
                self.close(key, at);
            }
        }
        let is_homeless = |node: Option<NodeId>| node.is_some_and(|node| kept.node(node).is_none());
        let homeless = self.alarms.open.iter().filter(|(_, incident)| is_homeless(incident.node));
        homeless.map(|(&key, _)| key).collect::<Vec<_>>().into_iter().for_each(|key| self.close(key, at));

        for id in self.sensors.ids().collect::<Vec<_>>() {
            let sensor = &mut self.sensors[id];
            let is_under_alarm = sensor.alarm.is_some() || sensor.pulse.is_silent();
            if is_under_alarm && !kept.sensor(id).is_some_and(|now| is_same(&sensor.nodes, &new.sensors[now].nodes)) {
                sensor
                    .learner_mut()
                    .filter(|learner| learner.phase != Phase::Watching)
                    .into_iter()
                    .for_each(|learner| learner.accept());
                self.withdraw(id, at);
                self.stop_expecting(id, at);
            }
        }
    }

    fn take_over(&mut self, old: &mut Self, kept: &Kept) {
        self.filter.inherit(&old.filter, |node| old.nodes.find(self.nodes.name(node)));
        for (was, id) in (0..).map(NodeId).zip(&kept.nodes).filter_map(|(was, id)| Some((was, (*id)?))) {
            let (node, then) = (&mut self.nodes[id], &mut old.nodes[was]);
            (node.suspected, node.located, node.latched) = (then.suspected, then.located, then.latched);
            node.pool = then.pool.take();
            self.clocks[id.slot()] = old.clocks[was.slot()];
        }
        (self.newest, self.accepted) = (old.newest, old.accepted);
        self.freshness = take(&mut old.freshness).renumbered(|id| kept.sensor(id));
        self.mutes = take(&mut old.mutes).renumbered(|node| kept.node(node));
        self.silences = take(&mut old.silences).renumbered(|id| kept.sensor(id), |node| kept.node(node));
        swap(&mut self.receipt, &mut old.receipt);
        swap(&mut self.alarms, &mut old.alarms);
        self.take_over_sensors(old, kept);
        self.take_over_incidents(old, kept);
    }

    fn take_over_sensors(&mut self, old: &mut Self, kept: &Kept) {
        for (was, id) in (0..).map(SensorId).zip(&kept.sensors).filter_map(|(was, id)| Some((was, (*id)?))) {
            let (sensor, then) = (&mut self.sensors[id], &mut old.sensors[was]);
            let fresh_alone = sensor.alone().copied();
            swap(&mut sensor.memory, &mut then.memory);
            if let Some(learner) = sensor.learner_mut() {
                learner.alone = fresh_alone.map(|fresh| learner.alone.unwrap_or(fresh));
            }
            (sensor.latest, sensor.pulse, sensor.alarm) = (then.latest, then.pulse, then.alarm);
            sensor.history = then.history.take();
        }
        for id in self.sensors.ids().collect::<Vec<_>>() {
            self.sensors[id].muted = self.sensors[id].nodes.iter().any(|&node| self.is_muted(node));
        }
    }

    fn take_over_incidents(&mut self, old: &Self, kept: &Kept) {
        let at = self.silences.now().or(self.newest).unwrap_or_default();
        let keys: Vec<Key> = self.alarms.open.keys().copied().collect();
        for &key in &keys {
            let incident = &mut self.alarms[key];
            let latched = take(&mut incident.factors);
            let held = incident.sensors.iter().filter(|&&was| latched.contains(&old.sensors[was].factor));
            incident.factors = held.filter_map(|&was| Some(self.sensors[kept.sensor(was)?].factor)).collect();
            incident.factors.iter().for_each(|factor| self.factors[factor.index()].latched = Some(key));
            incident.sensors = incident.sensors.iter().filter_map(|&was| kept.sensor(was)).collect();
            incident.nodes = incident.nodes.iter().filter_map(|&was| kept.node(was)).collect();
            incident.node = incident.node.and_then(|was| kept.node(was));
            if let Some(group) =
                self.groups.all.iter_mut().find(|group| incident.alarm.group.as_ref() == Some(&group.name))
            {
                group.alarm = Some(key);
            }
        }
        for key in keys {
            if self.alarms[key].alarm.kind == Kind::Change {
                self.end_if_spent(key, super::Outcome::Closed, at);
            }
        }
    }
}
