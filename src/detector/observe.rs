//! The path of a reading: it is admitted, its sensor weighs it, the filter takes a step, and the alarms are judged.
//!
//! Observations go through in waves. Those in one wave bear on different components, so no alarm that one of them
//! raises can reach the sensors of another, and all their sensors can work at once. The filter's steps then follow in
//! order, so the results are those of taking one observation at a time.

use super::entry::{Header, Record};
use super::names::Id;
use super::parts::SensorId;
use super::prefetch::{LEAD, Scout};
use super::weigh::Reading;
use super::{Detector, Resolved};
use crate::irf::{FactorId, NodeId};
use crate::observation::{StepInference, Time};
use crate::sensor::Weighed;

/// A long gap counts as this many steps at most, so that an outage does not bring an alarm near.
pub const MAX_STEPS: f64 = 100.0;
/// A batch that is stale throughout must not flood the log.
const MAX_NOTES: usize = 10;
/// Enough readings to share among cores, and few enough that what they touch is still in cache for their steps.
const MAX_WAVE: usize = 8192;

/// Buffers for one wave, kept so that a reading allocates nothing.
#[derive(Default)]
pub struct Wave {
    pub readings: Vec<Reading>,
    steps: Vec<Planned>,
    /// For each component, by its first node, the number of the last observation that bore on it.
    claims: Vec<u64>,
    /// The numbers of the newest observation, and of the last one before this wave.
    newest: u64,
    before: u64,
}

/// A step of the filter that waits for its readings to be weighed.
struct Planned {
    /// Where its readings end in the wave.
    end: usize,
    time: Time,
    inference: Option<StepInference>,
}

/// Buffers for one step, likewise.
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
        self.wave.before = self.wave.newest;

        let first_new = self.sensors.slots();
        let mut new = vec![None; resolved.new.len()];
        let mut scout = Scout::new(self, resolved);
        for (header, readings) in resolved.observations() {
            (0..readings.len()).for_each(|_| scout.advance(self));
            let is_routine = self.make_way(readings.clone(), first_new);
            let Some(moment) = self.begin_observation(header, resolved.arrival) else {
                self.receipt.stale += readings.len() as u64;
                let known = readings.filter_map(|record| SensorId::in_slot(record.reading().0, first_new, &new));
                known.for_each(|id| self.note_stale(id));
                continue;
            };
            for (slot, value) in readings.map(|record| record.reading()) {
                // Discovery waits for the first reading, so that priors do not depend on how batches are cut.
                let id = SensorId::in_slot(slot, first_new, &new).unwrap_or_else(|| {
                    let index = slot - first_new;
                    *new[index].insert(self.discover(&resolved.new[index], resolved.naming))
                });
                self.admit(id, moment, value, resolved);
            }
            self.repeat_held_at(moment, resolved.arrival);
            self.plan_step(moment.time, header.inference);
            if !is_routine {
                self.finish_wave();
            }
        }
        self.finish_wave();
        if !resolved.ended.is_empty() {
            let ended = resolved.ended.iter().filter_map(|&slot| SensorId::in_slot(slot as usize, first_new, &new));
            self.end_series(ended.collect(), resolved.arrival.or(self.newest).unwrap_or_default());
        }
        self.alarms.is_warming = false;
    }

    /// Finishes the wave unless the next observation can be part of it. False if that must be a wave by itself, as it
    /// may do more than bring readings: discover a sensor, end a silence or repeat held values.
    #[inline]
    fn make_way<'a>(&mut self, readings: impl Iterator<Item = Record<'a>>, first_new: usize) -> bool {
        let wave = &mut self.wave;
        let (mut is_routine, mut clashes) = (self.holds.is_unused(), wave.readings.len() >= MAX_WAVE);
        wave.newest += 1;
        wave.claims.resize(self.nodes.slots(), 0);
        for slot in readings.map(|record| record.reading().0) {
            let Some(sensor) = (slot < first_new).then(|| &self.sensors[SensorId::new(slot)]) else {
                is_routine = false;
                break;
            };
            let claim = &mut wave.claims[self.filter.first_connected(sensor.nodes[0]).index()];
            clashes |= (wave.before + 1..wave.newest).contains(&std::mem::replace(claim, wave.newest));
            is_routine &= !sensor.pulse.is_silent();
        }
        if clashes || !is_routine {
            wave.before = wave.newest - 1;
            self.finish_wave();
        }
        is_routine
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
    fn admit(&mut self, id: SensorId, moment: Moment, value: f64, resolved: &Resolved) {
        let sensor = &mut self.sensors[id];
        if !self.freshness.admit(id, &mut sensor.latest, (moment.time, value), moment.is_timed) {
            self.receipt.stale += 1;
            return self.note_stale(id);
        }
        if self.wave.readings.len() < LEAD {
            sensor.learner().inspect(|learner| learner.prefetch());
        }
        self.receipt.accepted += 1;
        self.accepted += 1;
        self.newest = self.newest.max(Some(moment.time));
        if let Some(now) = resolved.arrival {
            self.hear(id, now, resolved.history);
        }
        self.wave.readings.push(Reading::new(id, moment, value));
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

    /// Makes one step of the readings admitted since the last.
    #[inline]
    pub(super) fn plan_step(&mut self, time: Time, inference: Option<StepInference>) {
        self.wave.steps.push(Planned { end: self.wave.readings.len(), time, inference });
    }

    pub(super) fn finish_wave(&mut self) {
        self.weigh_wave();
        let mut start = 0;
        for index in 0..self.wave.steps.len() {
            let Planned { end, time, inference } = self.wave.steps[index];
            for position in std::mem::replace(&mut start, end)..end {
                self.prefetch_histories(&self.wave.readings[position..]);
                self.add_to_step(self.wave.readings[position]);
            }
            self.step(time, inference);
        }
        self.wave.steps.clear();
        self.wave.readings.clear();
    }

    /// Adds a reading's evidence to the step, and ages the nodes that it bears on.
    #[inline]
    fn add_to_step(&mut self, reading: Reading) {
        let (id, sensor) = (reading.sensor, &mut self.sensors[reading.sensor]);
        sensor.nodes.iter().for_each(|&node| self.scratch.touch(node));
        let Some(Weighed { value, log_ratio }) = reading.weighed else { return };
        self.scratch.taken.push((id, value));
        let Some(mut log_ratio) = log_ratio else { return };
        if reading.may_be_alone
            && let Some((alone, watched)) = sensor.alone_mut()
        {
            let hazard = reading.hazard(self.priors.alone);
            log_ratio = alone.hand_on(log_ratio, hazard, reading.moment.time, watched, &mut self.nodes);
        }
        let (factor, is_learned) = (sensor.factor, sensor.learner().is_some());
        if is_learned && self.is_vouched_for(factor) {
            log_ratio = 0.0;
        }
        self.scratch.evidence.push((factor, log_ratio));
        self.age_nodes_of(id, reading.moment);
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

    /// `Q ← q_θ(T(Q))` for the readings added since the last step, and all that follows from it.
    #[inline]
    fn step(&mut self, time: Time, inference: Option<StepInference>) {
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
