//! Sensors that stop reporting. All of it goes by uptime: the server's clock, less the time that it was down.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Key;
use crate::detector::parts::{Sensor, SensorId};
use crate::detector::{Detector, Kind, Movement, Outcome};
use crate::irf::NodeId;
use crate::network::Silence;
use crate::observation::Time;

/// Senders pause to retry and to flush, so no default is shorter.
const MIN_DEFAULT: Duration = Duration::from_secs(60);
/// Enough to date a silence through a string of restarts.
const OUTAGES_KEPT: usize = 32;

/// When a sensor was last heard from.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pulse {
    heard: Time,
    /// In seconds, between arrivals.
    longest_gap: f32,
    state: PulseState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum PulseState {
    /// Nothing has arrived, or its source has ended it.
    #[default]
    Unheard,
    /// Only a warm start has arrived, which promises no more.
    Recorded,
    Live,
    Silent,
}

impl Pulse {
    pub fn is_silent(&self) -> bool {
        self.state == PulseState::Silent
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Silences {
    /// The server's latest time.
    now: Option<Time>,
    downtime: Duration,
    /// The latest outages: the uptime at which each came, and its length.
    outages: VecDeque<(Time, Duration)>,
    /// In uptime. No sensor falls silent or retires before it, so most ticks have nothing to look at.
    next_look: Option<Time>,
    /// Silent sensors' alarms, unless someone has closed them.
    by_sensor: BTreeMap<SensorId, Key>,
    /// `None` stands for the whole network.
    by_node: BTreeMap<Option<NodeId>, Key>,
}

impl Silences {
    #[inline]
    pub fn uptime(&self, now: Time) -> Time {
        now.minus(self.downtime)
    }

    pub fn advance_to(&mut self, now: Time) {
        self.now = self.now.max(Some(now));
    }

    pub fn now(&self) -> Option<Time> {
        self.now
    }

    pub fn resume(&mut self, now: Time) {
        if let Some(then) = self.now {
            if self.outages.len() == OUTAGES_KEPT {
                self.outages.pop_front();
            }
            self.outages.push_back((self.uptime(then), now.since(then)));
            self.downtime += now.since(then);
        }
        self.advance_to(now);
    }

    /// What the server's clock said at that uptime.
    fn clock_time(&self, uptime: Time) -> Time {
        let later = self.outages.iter().filter(|&&(start, _)| start >= uptime).map(|&(_, length)| length);
        uptime.plus(self.downtime - later.sum::<Duration>())
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.next_look.is_some_and(|due| due <= self.uptime(now))
    }

    pub fn look_again(&mut self) {
        self.look_by(Time::MIN);
    }

    pub fn alarm_of(&self, id: SensorId) -> Option<Key> {
        self.by_sensor.get(&id).copied()
    }

    pub fn alarm_on(&self, node: Option<NodeId>) -> Option<Key> {
        self.by_node.get(&node).copied()
    }

    #[inline]
    fn look_by(&mut self, uptime: Time) {
        self.next_look = Some(self.next_look.map_or(uptime, |due| due.min(uptime)));
    }

    pub fn renumbered(
        self,
        sensor: impl Fn(SensorId) -> Option<SensorId>,
        node: impl Fn(NodeId) -> Option<NodeId>,
    ) -> Self {
        let place = |old: Option<NodeId>| old.map_or(Some(None), |old| node(old).map(Some));
        Self {
            next_look: self.now.map(|_| Time::MIN),
            by_sensor: self.by_sensor.into_iter().filter_map(|(id, key)| Some((sensor(id)?, key))).collect(),
            by_node: self.by_node.into_iter().filter_map(|(old, key)| Some((place(old)?, key))).collect(),
            ..self
        }
    }
}

impl Detector {
    #[inline]
    pub(in crate::detector) fn hear(&mut self, id: SensorId, now: Time, is_history: bool) {
        let uptime = self.silences.uptime(now);
        let pulse = &mut self.sensors[id].pulse;
        let gap = uptime.0.saturating_sub(pulse.heard.0) as f32 * 1e-9;
        // Its deadline only moves later, so the next look is still soon enough.
        if pulse.state == PulseState::Live && pulse.longest_gap > 0.0 {
            (pulse.heard, pulse.longest_gap) = (pulse.heard.max(uptime), pulse.longest_gap.max(gap));
        } else {
            self.hear_anew(id, now, gap, is_history);
        }
    }

    fn hear_anew(&mut self, id: SensorId, now: Time, gap: f32, is_history: bool) {
        let pulse = &mut self.sensors[id].pulse;
        let was = pulse.state;
        if matches!(was, PulseState::Live | PulseState::Silent) {
            pulse.longest_gap = pulse.longest_gap.max(gap);
        }
        pulse.heard = self.silences.uptime(now);
        pulse.state = if is_history && was != PulseState::Live { PulseState::Recorded } else { PulseState::Live };
        self.schedule(id);
        if was == PulseState::Silent {
            self.break_silence(id, Outcome::Recovered, now);
        }
    }

    /// Gives a sensor its whole allowance again, after maintenance.
    pub(in crate::detector) fn restart_silence(&mut self, id: SensorId, now: Time) {
        self.sensors[id].pulse.heard = self.silences.uptime(now);
        self.schedule(id);
    }

    pub(in crate::detector) fn stop_expecting(&mut self, id: SensorId, at: Time) {
        self.sensors[id].pulse.state = PulseState::Unheard;
        self.break_silence(id, Outcome::Closed, at);
    }

    /// Whether it has missed its usual pace, whatever its `silent_after`.
    pub(in crate::detector) fn has_gone_quiet(&self, id: SensorId, now: Time) -> bool {
        let sensor = &self.sensors[id];
        self.silences.uptime(now).since(sensor.pulse.heard) > usual_allowance(sensor).unwrap_or(MIN_DEFAULT)
    }

    /// How long it may be quiet, if it can fall silent now.
    fn allowance(&self, sensor: &Sensor) -> Option<Duration> {
        match self.profiles[sensor.profile].silent_after {
            _ if sensor.pulse.state != PulseState::Live || sensor.muted => None,
            Some(Silence::Never) => None,
            Some(Silence::After(span)) => Some(span.0),
            None => usual_allowance(sensor),
        }
    }

    /// How long it may be quiet before it retires, if it can. One that reports on change may be quiet for ever.
    fn lifetime(&self, sensor: &Sensor) -> Option<Duration> {
        let is_heard = sensor.pulse.state != PulseState::Unheard;
        (is_heard && sensor.discovered.is_some() && !self.profiles[sensor.profile].hold)
            .then_some(self.limits.retire_after)
    }

    fn schedule(&mut self, id: SensorId) {
        let sensor = &self.sensors[id];
        if let Some(wait) = self.allowance(sensor).into_iter().chain(self.lifetime(sensor)).min() {
            self.silences.look_by(sensor.pulse.heard.plus(wait));
        }
    }

    pub(in crate::detector) fn look_for_silence(&mut self, now: Time) {
        if !self.silences.is_due(now) {
            return;
        }
        let uptime = self.silences.uptime(now);
        let is_past = |limit: fn(&Self, &Sensor) -> Option<Duration>, id: SensorId| {
            limit(self, &self.sensors[id]).is_some_and(|limit| uptime.since(self.sensors[id].pulse.heard) >= limit)
        };
        let retired: BTreeSet<_> = self.sensors.ids().filter(|&id| is_past(Self::lifetime, id)).collect();
        let mut silent: Vec<_> =
            self.sensors.ids().filter(|&id| !retired.contains(&id) && is_past(Self::allowance, id)).collect();
        self.retire(&retired, now);

        let is_general = !silent.is_empty() && (self.silences.alarm_on(None).is_some() || self.most_are_quiet(uptime));
        // A sensor on several nodes joins the alarm of one of them, if their own sensors raise it.
        silent.sort_by_key(|&id| self.sensors[id].nodes.len());
        for id in silent {
            let nodes = &self.sensors[id].nodes;
            let node =
                nodes.iter().copied().find(|&node| self.silences.alarm_on(Some(node)).is_some()).unwrap_or(nodes[0]);
            self.fall_silent(id, Some(node).filter(|_| !is_general), now);
        }
        self.silences.next_look = None;
        self.sensors.ids().collect::<Vec<_>>().into_iter().for_each(|id| self.schedule(id));
    }

    /// Sensors that stop together reach their limits one by one, so this counts those that are half way there.
    fn most_are_quiet(&self, uptime: Time) -> bool {
        let (mut expected, mut quiet) = (0_usize, 0_usize);
        for node in self.nodes.ids() {
            let mut lateness = self.nodes[node].sensors.iter().map(|&id| &self.sensors[id]).filter_map(|sensor| {
                self.allowance(sensor).map(|allowance| uptime.since(sensor.pulse.heard) > allowance / 2)
            });
            if let Some(is_late) = lateness.next() {
                expected += 1;
                quiet += usize::from(is_late && lateness.all(|is_late| is_late));
            }
        }
        quiet > 1 && 2 * quiet > expected
    }

    /// Adds a sensor to the silence alarm of a node, or with `None` of the network.
    pub(in crate::detector) fn fall_silent(&mut self, id: SensorId, node: Option<NodeId>, now: Time) -> Key {
        let key = self.silences.alarm_on(node).unwrap_or_else(|| self.raise(Kind::Silence, now));
        self.silences.by_node.insert(node, key);
        self.silences.by_sensor.insert(id, key);
        self.enlist(key, id);
        let sensor = &mut self.sensors[id];
        sensor.pulse.state = PulseState::Silent;
        let (heard, before) = (self.silences.clock_time(sensor.pulse.heard), sensor.latest.reading().map(|(_, x)| x));
        let incident = &mut self.alarms[key];
        if incident.alarm.sensor_count == 0 {
            incident.node = node;
            incident.alarm.node = node.map(|node| self.nodes.name(node).to_owned());
            (incident.alarm.probability, incident.alarm.located_at) = (1.0, node.map(|_| now));
            incident.alarm.changed_at = heard.min(now);
        }
        self.list(key, Movement { name: self.sensors.name(id).to_owned(), before, ..Movement::default() });
        key
    }

    /// A node's alarm ends when all its sensors are back, and the network's when most are.
    fn break_silence(&mut self, id: SensorId, outcome: Outcome, now: Time) {
        let Some(key) = self.silences.by_sensor.remove(&id) else { return };
        let incident = &mut self.alarms[key];
        incident.sensors.remove(&id);
        if incident.node.is_none() {
            // The node may be retiring, and its id about to be used again.
            incident.nodes.remove(&self.sensors[id].nodes[0]);
        }
        let left = incident.sensors.len();
        if left == 0 {
            self.end_silence(key, outcome, now);
        } else if incident.node.is_none()
            && 2 * left < incident.alarm.sensor_count as usize
            && outcome == Outcome::Recovered
        {
            // The rest get their allowance again, and then alarms of their own.
            for id in incident.sensors.clone() {
                self.sensors[id].pulse.state = PulseState::Live;
                self.restart_silence(id, now);
            }
            self.end_silence(key, outcome, now);
        }
    }

    pub(super) fn end_silence(&mut self, key: Key, outcome: Outcome, at: Time) {
        let incident = &self.alarms[key];
        incident.sensors.iter().for_each(|id| _ = self.silences.by_sensor.remove(id));
        if self.silences.alarm_on(incident.node) == Some(key) {
            self.silences.by_node.remove(&incident.node);
        }
        self.end(key, outcome, at);
    }
}

/// Twice the longest gap. Until there has been one, nothing says how often the sensor should report.
fn usual_allowance(sensor: &Sensor) -> Option<Duration> {
    let gap = sensor.pulse.longest_gap.max(sensor.latest.gap_seconds());
    (gap > 0.0).then(|| Duration::from_secs_f32(2.0 * gap).max(MIN_DEFAULT))
}
