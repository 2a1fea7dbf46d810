//! Change alarms: raised, joined, located and ended. `learned.rs` adds the rules for sensors that learn.
//!
//! A node or factor that crosses the threshold is latched to an alarm, so that it raises nothing more until it is
//! re-armed or falls below `α`. An alarm ends when it holds no latch and none of its learned sensors is away.

use std::cmp::Reverse;
use std::time::Duration;

use super::Key;
use super::learned::MAX_READINGS_TO_RELEARN;
use crate::detector::parts::{Memory, SensorId};
use crate::detector::profile::Model;
use crate::detector::{Detector, Kind, Movement, Outcome};
use crate::irf::{Crossed, FactorId, NodeId};
use crate::observation::Time;
use crate::sensor::learned::ChangeKind;

/// A sensor that crosses within this many of its own readings of an alarm beside it is part of the same incident.
const READINGS_TO_JOIN: f32 = 20.0;

impl Detector {
    /// Applies the alarm rules to the step that has just been taken.
    #[inline]
    pub(in crate::detector) fn judge(&mut self, time: Time) {
        let crossed = self.filter.crossed(self.threshold);
        let is_notable = |&(id, _): &(SensorId, f64)| self.sensors[id].alarm.is_some() || self.may_cross_alone(id);
        let is_eventful = !crossed.nodes.is_empty()
            || !crossed.factors.is_empty()
            || self.scratch.taken.iter().any(is_notable)
            || (!self.alarms.open.is_empty() && self.filter.moved().iter().any(|&node| self.nodes[node].latched));
        self.groups.stir(self.filter.moved());
        if is_eventful {
            self.review_changes(&crossed, time);
        }
        self.review_groups(Outcome::Recovered, time);
        self.publish();
    }

    /// Endings come first: a return to the old normal also looks like a change from the new one.
    fn review_changes(&mut self, crossed: &Crossed, time: Time) {
        let taken = std::mem::take(&mut self.scratch.taken);
        let has_fallen = |&node: &NodeId| self.nodes[node].latched && self.filter.node(node) < 1.0 - self.threshold;
        let fallen = self.filter.moved().iter().copied().filter(has_fallen).filter_map(|node| self.nodes[node].located);
        for key in fallen.collect::<Vec<_>>() {
            self.unlatch(key);
            self.end_if_spent(key, Outcome::Recovered, time);
        }
        for &(id, _) in &taken {
            self.follow_learned(id, time);
            self.unlatch_factor_if_fallen(self.sensors[id].factor, time);
        }
        crossed.nodes.iter().for_each(|&node| self.cross_node(node, time));
        crossed.factors.iter().for_each(|&factor| self.cross_factor(factor, time));
        // Sensors that watch several nodes go first, so that those on each of the nodes find an alarm to join.
        let mut alone: Vec<_> = taken.iter().map(|&(id, _)| id).filter(|&id| self.may_cross_alone(id)).collect();
        alone.sort_by_key(|&id| Reverse(self.sensors[id].nodes.len()));
        alone.into_iter().for_each(|id| self.cross_alone(id, time));
        self.scratch.taken = taken;
    }

    /// Locates the alarm on the node's sensors, or gives the node its own.
    fn cross_node(&mut self, node: NodeId, time: Time) {
        let probability = self.filter.node(node);
        if self.nodes[node].latched || probability < self.threshold || self.is_muted(node) {
            return;
        }
        let sensors = self.nodes[node].sensors.clone();
        let unlocated = sensors.iter().filter_map(|&id| {
            // An alarm whose sensors have re-armed long ago is another incident.
            let is_unfolding = |key| !self.alarms[key].factors.is_empty() || self.is_recent(key, id, time);
            self.sensors[id].alarm.filter(|&key| self.alarms[key].node.is_none() && is_unfolding(key))
        });
        let key = match unlocated.min() {
            Some(key) => key,
            // Its sensors are still relearning from an alarm elsewhere, which explains them.
            None if !sensors.is_empty() && !sensors.iter().any(|&id| self.can_join(id)) => return self.rearm(node),
            None => self.raise(Kind::Change, time),
        };
        self.locate(key, node, time);
        self.note_probability(key, probability);
    }

    pub(in crate::detector) fn locate(&mut self, key: Key, node: NodeId, time: Time) {
        let incident = &mut self.alarms[key];
        incident.node = Some(node);
        incident.nodes.insert(node);
        (incident.alarm.node, incident.alarm.located_at) = (Some(self.nodes.name(node).to_owned()), Some(time));
        self.alarms.changed.insert(key);
        (self.nodes[node].located, self.nodes[node].latched) = (Some(key), true);
        self.groups.stir(&[node]);
        let sensors = self.nodes[node].sensors.clone();
        sensors.iter().for_each(|&id| self.latch(key, self.sensors[id].factor));
        self.join_those_that_moved(key, sensors, time);
    }

    fn cross_factor(&mut self, factor: FactorId, time: Time) {
        if self.factors[factor.index()].latched.is_some() {
            return;
        }
        let (probability, nodes) = (self.filter.factor(factor), &self.factors[factor.index()].nodes);
        if probability < self.threshold || nodes.iter().any(|&node| self.is_muted(node)) {
            return;
        }
        let fewest = nodes.iter().map(|&node| &self.nodes[node].sensors).min_by_key(|sensors| sensors.len());
        let on_factor = fewest.into_iter().flatten().copied().filter(|&id| self.sensors[id].factor == factor);
        let sensors: Vec<_> = on_factor.filter(|&id| self.can_join(id)).collect();
        let Some(&first) = sensors.first() else { return };
        let key = self.alarm_for(first, probability, time);
        self.latch(key, factor);
        self.join_those_that_moved(key, sensors, time);
    }

    /// The alarm that a crossing sensor joins: that of a changed node of its own, a fresh one beside it, or a new one.
    pub(super) fn alarm_for(&mut self, id: SensorId, probability: f64, time: Time) -> Key {
        let nodes = || self.sensors[id].nodes.iter().map(|&node| &self.nodes[node]);
        let explained = nodes().filter(|node| node.latched).filter_map(|node| node.located);
        let beside = nodes().filter_map(|node| node.suspected).filter(|key| self.alarms.open.contains_key(key));
        let fresh = beside.filter(|&key| self.is_recent(key, id, time));
        let fresh = fresh.filter(|&key| !self.began_later(id, key));
        explained.chain(fresh).next().unwrap_or_else(|| {
            let key = self.raise(Kind::Change, time);
            self.note_probability(key, probability);
            key
        })
    }

    /// Whether a sensor that crosses now is part of this incident.
    fn is_recent(&self, key: Key, id: SensorId, time: Time) -> bool {
        let incident = &self.alarms[key];
        let readings = if incident.relearning > 0 { MAX_READINGS_TO_RELEARN } else { READINGS_TO_JOIN };
        time.since(incident.alarm.raised_at) <= self.time_for(id, readings)
    }

    /// How long a sensor takes to give this many readings, at its present pace.
    pub(super) fn time_for(&self, id: SensorId, readings: f32) -> Duration {
        let sensor = &self.sensors[id];
        let held = self.step.filter(|_| self.profiles[sensor.profile].hold);
        Duration::from_secs_f32(readings * held.map_or(sensor.latest.gap_seconds(), |step| step.as_secs_f32()))
    }

    fn note_probability(&mut self, key: Key, probability: f64) {
        let alarm = &mut self.alarms[key].alarm;
        alarm.probability = alarm.probability.max(probability);
    }

    pub(in crate::detector) fn latch(&mut self, key: Key, factor: FactorId) {
        if let Some(previous) = self.factors[factor.index()].latched.replace(key) {
            self.alarms[previous].factors.remove(&factor);
        }
        self.alarms[key].factors.insert(factor);
    }

    /// Of sensors whose nodes have crossed, those with evidence of their own join, strongest first. One always does.
    fn join_those_that_moved(&mut self, key: Key, mut sensors: Vec<SensorId>, time: Time) {
        sensors.retain(|&id| self.can_join(id));
        let mut ranked: Vec<_> = sensors.into_iter().map(|id| (id, self.strength(id))).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (id, strength) in ranked {
            // A known sensor always belongs, so that the alarm can be found from any node of a latched factor.
            let has_moved = strength > 0.0 || self.alarms[key].alarm.sensor_count == 0;
            if has_moved || self.sensors[id].learner().is_none() {
                self.join(key, id, has_moved, time);
            }
        }
    }

    /// The log of the evidence from a sensor's own readings, above zero if they count as having moved.
    fn strength(&self, id: SensorId) -> f64 {
        match &self.sensors[id].memory {
            Memory::Known(dating) => dating.strength(),
            Memory::Learned(learner) => learner.strength(self.priors.alone),
        }
    }

    /// The first sensor that has moved dates the alarm.
    pub(in crate::detector) fn join(&mut self, key: Key, id: SensorId, has_moved: bool, time: Time) {
        let previous = self.sensors[id].alarm;
        if previous == Some(key) && self.sensors[id].learner().is_none() {
            return;
        }
        self.leave(id);
        self.enlist(key, id);
        self.sensors[id].alarm = Some(key);
        self.sensors[id].nodes.iter().for_each(|&node| self.nodes[node].suspected = Some(key));
        let (since, movement) = self.confirm_learned(key, id).unwrap_or_else(|| self.known_movement(id, time));
        if has_moved {
            let alarm = &mut self.alarms[key].alarm;
            if alarm.sensor_count == 0 {
                alarm.changed_at = since.min(alarm.raised_at);
            }
            self.list(key, movement);
        }
        if let Some(previous) = previous.filter(|&previous| previous != key) {
            self.end_if_spent(previous, Outcome::Superseded, time);
        }
    }

    fn known_movement(&self, id: SensorId, time: Time) -> (Time, Movement) {
        let (sensor, name) = (&self.sensors[id], self.sensors.name(id).to_owned());
        let (Memory::Known(dating), Model::Known(known)) = (&sensor.memory, &self.profiles[sensor.profile].model)
        else {
            return (time, Movement { name, ..Movement::default() });
        };
        let (since, mean) = dating.change().unzip();
        let (before, after) = known.mean().zip(mean).unzip();
        let change = before.map(|_| ChangeKind::Level);
        (since.unwrap_or(time), Movement { name, change, before, after, ..Movement::default() })
    }

    /// Takes a sensor out of its alarm, which still lists it.
    pub(super) fn leave(&mut self, id: SensorId) -> Option<Key> {
        let key = self.sensors[id].alarm.take()?;
        self.alarms[key].sensors.remove(&id);
        self.release_learned(key, id);
        Some(key)
    }

    /// Takes a sensor that is going, or starting afresh, out of its alarm, and closes that if it was the last.
    pub(in crate::detector) fn withdraw(&mut self, id: SensorId, at: Time) {
        let was_relearning = self.sensors[id].alarm.is_some_and(|key| self.alarms[key].relearning > 0);
        let Some(key) = self.leave(id) else { return };
        if self.alarms[key].sensors.is_empty() {
            return self.close(key, at);
        }
        if was_relearning {
            self.rearm_if_relearned(key);
        }
        self.end_if_spent(key, Outcome::Closed, at);
    }

    fn unlatch_factor_if_fallen(&mut self, id: FactorId, time: Time) {
        let (factor, alpha) = (&self.factors[id.index()], 1.0 - self.threshold);
        // The nodes' marginals are cheap, and usually settle it.
        if let Some(key) = factor.latched
            && factor.nodes.iter().all(|&node| self.filter.node(node) < alpha)
            && self.filter.factor(id) < alpha
        {
            self.unlatch_factor(key, id);
            self.end_if_spent(key, Outcome::Recovered, time);
        }
    }

    pub(super) fn unlatch_factor(&mut self, key: Key, factor: FactorId) {
        self.factors[factor.index()].latched = None;
        self.alarms[key].factors.remove(&factor);
    }

    /// Lets go of the incident's node and all its factors.
    pub(super) fn unlatch(&mut self, key: Key) {
        if let Some(node) = self.node_held_by(key) {
            self.nodes[node].latched = false;
        }
        for factor in std::mem::take(&mut self.alarms[key].factors) {
            self.factors[factor.index()].latched = None;
        }
    }

    pub(super) fn node_held_by(&self, key: Key) -> Option<NodeId> {
        self.alarms[key].node.filter(|&node| self.nodes[node].latched && self.nodes[node].located == Some(key))
    }

    pub(super) fn rearm(&mut self, node: NodeId) {
        self.filter.rearm(node);
        self.groups.stir(&[node]);
    }

    pub(in crate::detector) fn end_if_spent(&mut self, key: Key, outcome: Outcome, time: Time) {
        let incident = &self.alarms[key];
        if incident.away == 0 && incident.factors.is_empty() && self.node_held_by(key).is_none() {
            self.end_change(key, outcome, time);
        }
    }

    fn end_change(&mut self, key: Key, outcome: Outcome, time: Time) {
        let since = self.known_recovery(key);
        let incident = &mut self.alarms[key];
        incident.recovered_at = incident.recovered_at.max(since);
        for id in incident.sensors.clone() {
            self.leave(id);
        }
        if let Some(node) = self.alarms[key].node.filter(|&node| self.nodes[node].located == Some(key)) {
            self.nodes[node].located = None;
        }
        self.groups.stir(&self.alarms[key].nodes);
        self.end(key, outcome, time);
    }

    /// By the known sensor that shows it most clearly. One that was back before the change began never moved.
    fn known_recovery(&self, key: Key) -> Option<Time> {
        let incident = &self.alarms[key];
        let recoveries = incident.sensors.iter().filter_map(|&id| match &self.sensors[id].memory {
            Memory::Known(dating) => dating.recovery().filter(|&(since, _)| since > incident.alarm.changed_at),
            Memory::Learned(_) => None,
        });
        recoveries.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(since, _)| since)
    }

    pub(super) fn close_change(&mut self, key: Key, at: Time) {
        let incident = &self.alarms[key];
        let nodes: Vec<_> = incident.node.map_or_else(|| incident.nodes.iter().copied().collect(), |node| vec![node]);
        for id in incident.sensors.clone() {
            match &mut self.sensors[id].memory {
                Memory::Known(dating) => *dating = Default::default(),
                Memory::Learned(learner) => learner.accept(),
            }
        }
        self.accept_bystanders(key);
        self.unlatch(key);
        self.end_change(key, Outcome::Closed, at);
        self.rearm_unlatched(&nodes);
        self.review_groups(Outcome::Closed, at);
    }

    /// Closes the alarms that are located on these nodes, and re-arms them all.
    pub(in crate::detector) fn close_nodes(&mut self, nodes: &[NodeId], at: Time) {
        for &node in nodes {
            if let Some(key) = self.nodes[node].located {
                self.close(key, at);
            }
        }
        self.rearm_unlatched(nodes);
        self.review_groups(Outcome::Closed, at);
    }

    fn rearm_unlatched(&mut self, nodes: &[NodeId]) {
        for &node in nodes {
            if self.nodes.contains(node) && !self.nodes[node].latched {
                self.rearm(node);
            }
        }
    }
}
