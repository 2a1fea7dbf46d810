//! The path of a reading: freshness, its sensor's ratio, the clocks, one step of the filter, then the alarms.

use super::entry::{Header, Record};
use super::names::Id;
use super::parts::{Memory, NodeSet, SensorId};
use super::prefetch::scout;
use super::profile::Model;
use super::{Detector, Resolved};
use crate::irf::{FactorId, NodeId};
use crate::observation::{StepInference, Time};
use crate::sensor::Weighed;

/// A long gap counts as this many steps at most, so that an outage does not bring an alarm near.
const MAX_STEPS: f64 = 100.0;
/// A learned sensor's prior chance of a change at one reading is kept clear of certainty.
const MAX_HAZARD: f64 = 0.5;
/// A batch that is stale throughout must not flood the log.
const MAX_NOTES: usize = 10;
/// Few enough readings that their sensors stay in the fastest cache for the whole of a shared step.
const MAX_SHARED_STEP: usize = 32;

/// Buffers for one step, kept so that a reading allocates nothing.
#[derive(Default)]
pub struct Step {
    ages: Vec<(NodeId, f64)>,
    evidence: Vec<(FactorId, f64)>,
    /// The sensors that have a reading in it, and the value that each watches.
    pub taken: Vec<(SensorId, f64)>,
    /// The nodes that the entry has touched so far, each once.
    pub touched: Vec<NodeId>,
    is_touched: Vec<bool>,
}

impl Step {
    pub fn forget_touched(&mut self) {
        self.touched.drain(..).for_each(|node| self.is_touched[node.index()] = false);
    }

    #[inline]
    fn touch(&mut self, node: NodeId) {
        if self.is_touched.len() <= node.index() {
            self.is_touched.resize(node.index() + 1, false);
        }
        if !std::mem::replace(&mut self.is_touched[node.index()], true) {
            self.touched.push(node);
        }
    }
}

/// When a step happens.
#[derive(Clone, Copy)]
pub struct Moment {
    pub time: Time,
    /// An untimed observation is one step, whatever the network's `step`.
    pub is_timed: bool,
}

impl Detector {
    pub(super) fn apply_observations(&mut self, resolved: &Resolved) {
        self.receipt.missing += resolved.missing;
        if resolved.is_empty() {
            return;
        }
        if let Some(now) = resolved.arrival {
            self.advance_to(now);
        }
        self.set_warming(resolved.history);
        self.freshness.begin_batch();

        let first_new = self.sensors.slots();
        let mut new = vec![None; resolved.new.len()];
        let (mut unstepped, mut scout) = (None, scout(resolved));
        for (header, readings) in resolved.observations() {
            let is_solitary = self.is_solitary(header, readings.clone(), first_new);
            let shares_step = is_solitary && header.time == unstepped && self.scratch.taken.len() < MAX_SHARED_STEP;
            if let Some(time) = unstepped.take_if(|_| !shares_step) {
                self.step(time, None);
            }

            let Some(moment) = self.begin_observation(header, resolved.arrival) else {
                self.receipt.stale += readings.len() as u64;
                let known = readings.filter_map(|record| SensorId::in_slot(record.reading().0, first_new, &new));
                known.for_each(|id| self.note_stale(id));
                continue;
            };
            for (slot, value) in readings.map(|record| record.reading()) {
                scout.advance(self);
                // Discovery waits for the first reading, so that priors do not depend on how batches are cut.
                let id = SensorId::in_slot(slot, first_new, &new).unwrap_or_else(|| {
                    let index = slot - first_new;
                    *new[index].insert(self.discover(&resolved.new[index], resolved.naming))
                });
                self.take(id, moment, value, resolved);
            }
            if is_solitary {
                unstepped = header.time;
            } else {
                self.repeat_held_at(moment, resolved.arrival);
                self.step(moment.time, header.inference);
            }
        }
        if let Some(time) = unstepped {
            self.step(time, None);
        }
        if !resolved.ended.is_empty() {
            let ended = resolved.ended.iter().filter_map(|&slot| SensorId::in_slot(slot as usize, first_new, &new));
            self.end_series(ended.collect(), resolved.arrival.or(self.newest).unwrap_or_default());
        }
        self.alarms.is_warming = false;
    }

    /// Whether an observation is one new reading of a node that nothing else bears on. Such observations commute, so
    /// those with the same time can share a step, in which the processor overlaps their work.
    #[inline]
    fn is_solitary<'a>(
        &self,
        header: Header,
        mut readings: impl Iterator<Item = Record<'a>>,
        first_new: usize,
    ) -> bool {
        let (Some(time), Some(record), None) = (header.time, readings.next(), readings.next()) else { return false };
        let slot = record.reading().0;
        if slot >= first_new || header.inference.is_some() {
            return false;
        }
        let sensor = &self.sensors[SensorId::new(slot)];
        matches!(sensor.nodes, NodeSet::One([node]) if self.nodes[node].sensors.len() == 1)
            && sensor.latest.reading().is_none_or(|(newest, _)| newest < time)
            && self.holds.is_unused()
            && self.groups.all.is_empty()
            && self.matrix_nodes.is_empty()
    }

    /// `None` if its sequence number has been seen.
    #[inline]
    fn begin_observation(&mut self, header: Header, arrival: Option<Time>) -> Option<Moment> {
        if header.origin.is_some_and(|origin| !self.freshness.admit_origin(origin)) {
            return None;
        }
        let time = header.time.unwrap_or_else(|| self.freshness.time_for_untimed(arrival, self.newest));
        self.repeat_held_before(time);
        Some(Moment { time, is_timed: header.time.is_some() })
    }

    #[inline]
    fn take(&mut self, id: SensorId, moment: Moment, value: f64, resolved: &Resolved) {
        let latest = &mut self.sensors[id].latest;
        if !self.freshness.admit(id, latest, (moment.time, value), moment.is_timed) {
            self.receipt.stale += 1;
            return self.note_stale(id);
        }
        self.receipt.accepted += 1;
        self.accepted += 1;
        self.newest = self.newest.max(Some(moment.time));
        if let Some(now) = resolved.arrival {
            self.hear(id, now, resolved.history);
        }
        self.weigh(id, moment, value);
    }

    #[cold]
    fn note_stale(&mut self, id: SensorId) {
        let latest = &mut self.sensors[id].latest;
        if self.freshness.count_stale(latest)
            && self.receipt.notes.len() < MAX_NOTES
            && let Some((newest, _)) = latest.reading()
        {
            let name = self.sensors.name(id);
            let advice = "check the sender's clock and sequence, and send a backlog oldest first";
            self.receipt
                .notes
                .push(format!("readings of {name:?} keep arriving stale (its newest is {newest}): {advice}"));
        }
    }

    /// Adds a reading's evidence to the step, and ages the nodes that it bears on.
    #[inline]
    pub(super) fn weigh(&mut self, id: SensorId, moment: Moment, x: f64) {
        let Self { sensors, filter, scratch, .. } = self;
        let sensor = &mut sensors[id];
        sensor.nodes.iter().for_each(|&node| scratch.touch(node));
        let weighed = match &mut sensor.memory {
            Memory::Learned(learner) if sensor.muted => {
                (!learner.watcher.is_counter()).then_some(Weighed { value: x, log_ratio: None })
            }
            Memory::Learned(learner) => {
                let steps = match self.step {
                    Some(step) if moment.is_timed && !self.profiles[sensor.profile].hold => {
                        let gap = f64::from(sensor.latest.gap_seconds()) / step.as_secs_f64();
                        if gap > 0.0 { gap.min(MAX_STEPS) } else { 1.0 }
                    }
                    _ => 1.0,
                };
                let change: f64 = sensor.nodes.iter().map(|&node| filter.prior(node).change).sum();
                let mut weighed = learner.watcher.observe(moment.time, x, (steps * change).min(MAX_HAZARD));
                if let (Some(alone), Some(Weighed { log_ratio: Some(ratio), .. })) = (&mut learner.alone, &mut weighed)
                {
                    let hazard = (steps * self.priors.alone).min(MAX_HAZARD);
                    *ratio = alone.hand_on(*ratio, hazard, moment.time, &sensor.nodes, &mut self.nodes);
                }
                weighed
            }
            Memory::Known(dating) => {
                let log_ratio = match &self.profiles[sensor.profile].model {
                    Model::Known(known) if !sensor.muted => Some(known.log_ratio(x)),
                    _ => None,
                };
                log_ratio.inspect(|&ratio| dating.observe(moment.time, x, ratio));
                Some(Weighed { value: x, log_ratio })
            }
        };
        let Some(Weighed { value, log_ratio }) = weighed else { return };
        scratch.taken.push((id, value));
        if let Some(log_ratio) = log_ratio {
            scratch.evidence.push((sensor.factor, log_ratio));
            self.age_nodes_of(id, moment);
        }
    }

    #[inline]
    fn age_nodes_of(&mut self, id: SensorId, Moment { time, is_timed }: Moment) {
        for &node in self.sensors[id].nodes.iter() {
            let clock = self.clocks[node.slot()];
            if time <= clock {
                continue;
            }
            let steps = match self.step {
                Some(step) if is_timed && clock > Time::MIN => time.since(clock).div_duration_f64(step).min(MAX_STEPS),
                _ => 1.0,
            };
            self.scratch.ages.push((node, steps));
            self.clocks[node.slot()] = time;
            if self.matrix_nodes.contains(&node) {
                self.matrix_nodes.iter().for_each(|node| self.clocks[node.slot()] = time);
            }
        }
    }

    /// `Q ← q_θ(T(Q))` for the readings weighed since the last step, and all that follows from it.
    #[inline]
    pub(super) fn step(&mut self, time: Time, inference: Option<StepInference>) {
        if self.scratch.taken.is_empty() {
            return;
        }
        self.filter.step(&self.scratch.ages, &self.scratch.evidence, inference);
        self.record_history(time);
        self.judge(time);
        self.scratch.ages.clear();
        self.scratch.evidence.clear();
        self.scratch.taken.clear();
    }
}
