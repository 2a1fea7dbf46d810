//! The alarm rules that are particular to learned sensors: changing alone, relearning, re-arming and returning.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Key;
use crate::detector::parts::{Learner, SensorId};
use crate::detector::{Detector, Movement, Outcome};
use crate::irf::{FactorId, NodeId};
use crate::observation::Time;

/// A sensor has moved with its node if its own readings have raised its odds this far above its prior.
const ODDS_GAIN_TO_MOVE: f64 = 300.0;
/// Sudden changes that begin more than this many readings apart are separate incidents.
const READINGS_APART: f32 = 15.0;
/// Below these odds a sensor's own evidence adds too little to that of its nodes to be worth a look.
const ODDS_TO_CROSS_ALONE: f64 = 1.0;
/// An incident waits this many of one sensor's readings for another to relearn, which may have stopped reporting.
pub(super) const MAX_READINGS_TO_RELEARN: f32 = 200.0;

/// Where a learned sensor stands with its alarm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// It has no alarm.
    Watching,
    /// It has changed, and is learning its new normal.
    Relearning,
    /// It watches its new normal for another change, and for the old one to return.
    Settled,
}

impl Learner {
    /// Above zero if it counts as having moved. A node's only sensor always does.
    pub(super) fn strength(&self, prior: f64) -> f64 {
        self.alone.map_or(f64::MAX, |alone| (alone.odds() / prior / ODDS_GAIN_TO_MOVE).ln())
    }

    pub(in crate::detector) fn rearm(&mut self) {
        self.alone.iter_mut().for_each(|alone| alone.rearm());
    }

    /// The present level is normal.
    pub(in crate::detector) fn accept(&mut self) {
        self.watcher.accept();
        self.rearm();
    }
}

impl Detector {
    pub(super) fn can_join(&self, id: SensorId) -> bool {
        let sensor = &self.sensors[id];
        !sensor.muted && sensor.learner().is_none_or(|learner| learner.phase != Phase::Relearning)
    }

    /// Whether a sensor's change clearly began after an alarm's, so that it is another incident.
    pub(super) fn began_later(&self, id: SensorId, key: Key) -> bool {
        let (sensor, alarm) = (&self.sensors[id], &self.alarms[key].alarm);
        let since = sensor.learner().and_then(|learner| learner.watcher.sudden_change());
        since.is_some_and(|since| {
            sensor.alarm != Some(key)
                && since > alarm.raised_at
                && since.since(alarm.changed_at) > self.time_for(id, READINGS_APART)
        })
    }

    /// Whether a factor is held by an alarm whose learned sensors have settled away from their old normal. They are
    /// then at rest because they have learned the change, which is no argument against it.
    #[inline]
    pub(in crate::detector) fn is_vouched_for(&self, factor: FactorId) -> bool {
        let has_settled = |key| self.alarms[key].away > 0 && self.alarms[key].relearning == 0;
        !self.alarms.open.is_empty() && self.factors[factor.index()].latched.is_some_and(has_settled)
    }

    #[inline]
    pub(super) fn may_cross_alone(&self, id: SensorId) -> bool {
        self.sensors[id].alone().is_some_and(|alone| alone.odds() >= ODDS_TO_CROSS_ALONE)
    }

    /// For a sensor that [`may_cross_alone`](Self::may_cross_alone).
    pub(super) fn cross_alone(&mut self, id: SensorId, time: Time) {
        let sensor = &self.sensors[id];
        let Some(alone) = sensor.alone().filter(|_| self.can_join(id)) else { return };
        let probability = alone.or(self.filter.factor(sensor.factor));
        if probability >= self.threshold {
            let key = self.alarm_for(id, probability, time);
            self.join(key, id, true, time);
        }
    }

    /// If a sensor that has just joined is a learned one, starts it relearning and says how it moved.
    pub(super) fn confirm_learned(&mut self, key: Key, id: SensorId) -> Option<(Time, Movement)> {
        let name = self.sensors.name(id).to_owned();
        let learner = self.sensors[id].learner_mut()?;
        let (account, rate) = (learner.watcher.confirm(), learner.watcher.is_counter());
        learner.phase = Phase::Relearning;
        let incident = &mut self.alarms[key];
        incident.away += 1;
        incident.relearning += 1;
        let (change, limit) = (account.change, account.limit);
        let finite = |x: f64| Some(x).filter(|x| x.is_finite());
        let (before, after) = (finite(change.before), finite(change.after));
        Some((change.since, Movement { name, change: Some(change.kind), before, after, rate, limit }))
    }

    /// Undoes [`confirm_learned`](Self::confirm_learned)'s counting, for a sensor that leaves its alarm.
    pub(super) fn release_learned(&mut self, key: Key, id: SensorId) {
        if let Some(learner) = self.sensors[id].learner_mut() {
            let incident = &mut self.alarms[key];
            incident.away -= 1;
            incident.relearning -=
                u32::from(std::mem::replace(&mut learner.phase, Phase::Watching) == Phase::Relearning);
        }
    }

    /// After a reading under an alarm: has the sensor come back, or learned its new normal?
    pub(super) fn follow_learned(&mut self, id: SensorId, time: Time) {
        let sensor = &mut self.sensors[id];
        let (Some(key), Some(learner)) = (sensor.alarm, sensor.learner_mut()) else { return };
        let incident = &mut self.alarms[key];
        let was_relearning = incident.relearning > 0;
        if let Some(since) = learner.watcher.returned() {
            learner.watcher.recover();
            learner.rearm();
            incident.recovered_at = incident.recovered_at.max(Some(since));
            self.leave(id);
            // The way back was evidence of a change too.
            self.rearm_learned_nodes(self.sensors[id].nodes.to_vec());
        } else if learner.phase == Phase::Relearning && learner.watcher.settled() {
            self.settle(key, id);
        } else if learner.phase == Phase::Settled && was_relearning {
            self.stop_waiting_for_absentees(key, self.time_for(id, MAX_READINGS_TO_RELEARN), time);
        } else {
            return;
        }
        if was_relearning {
            self.rearm_if_relearned(key);
        }
        self.end_if_spent(key, Outcome::Recovered, time);
    }

    fn stop_waiting_for_absentees(&mut self, key: Key, patience: Duration, time: Time) {
        let incident = &mut self.alarms[key];
        if time.since(incident.roll_called_at) <= patience {
            return;
        }
        incident.roll_called_at = time;
        for id in incident.sensors.clone() {
            if self.sensors[id].latest.reading().is_none_or(|(last, _)| time.since(last) > patience) {
                self.settle(key, id);
            }
        }
    }

    fn settle(&mut self, key: Key, id: SensorId) {
        if let Some(learner) = self.sensors[id].learner_mut().filter(|learner| learner.phase == Phase::Relearning) {
            learner.phase = Phase::Settled;
            learner.rearm();
            self.alarms[key].relearning -= 1;
        }
    }

    /// Nodes with only learned sensors re-arm by themselves once none of the alarm's sensors is relearning.
    pub(in crate::detector) fn rearm_if_relearned(&mut self, key: Key) {
        let incident = &self.alarms[key];
        if incident.relearning > 0 {
            return;
        }
        let nodes = incident.nodes.clone();
        if self.node_held_by(key).is_some_and(|node| self.nodes[node].has_only_learned_sensors()) {
            self.accept_bystanders(key);
            self.unlatch(key);
        }
        self.rearm_learned_nodes(nodes);
        for factor in self.alarms[key].factors.clone() {
            let nodes = &self.factors[factor.index()].nodes;
            if nodes.iter().all(|&node| self.nodes[node].has_only_learned_sensors() && !self.nodes[node].latched) {
                self.unlatch_factor(key, factor);
            }
        }
    }

    fn rearm_learned_nodes(&mut self, nodes: impl IntoIterator<Item = NodeId>) {
        for node in nodes {
            if self.nodes[node].has_only_learned_sensors() && !self.nodes[node].latched {
                self.rearm(node);
            }
        }
    }

    /// Sensors on a changed node that never joined its alarm may have moved a little. Left as they are, each would
    /// raise its own alarm in time.
    pub(super) fn accept_bystanders(&mut self, key: Key) {
        let Some(node) = self.node_held_by(key) else { return };
        for &id in &self.nodes[node].sensors {
            let sensor = &mut self.sensors[id];
            if let (None, Some(learner)) = (sensor.alarm, sensor.learner_mut()) {
                learner.watcher.restart();
                learner.rearm();
            }
        }
    }
}
