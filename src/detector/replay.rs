//! Rebuilding from the log. Its events are facts, even if another version or CPU would now decide otherwise.

use indexmap::IndexMap;

use super::alarms::Key;
use super::{Alarm, Detector, Entry, Kind, State};

impl Detector {
    /// Applies one commit's entries, and makes the alarms agree with the events that were recorded with them.
    ///
    /// Nothing is announced. What this run finds and the record lacks goes out with the next live entry, unless a
    /// later commit turns out to have recorded it.
    pub fn replay(&mut self, entries: &[Entry], recorded: &[Alarm]) {
        let so_far = self.alarms.so_far;
        let receipts: Vec<_> = entries.iter().filter_map(|entry| self.apply(entry).ok()).collect();
        let found: Vec<_> = receipts.into_iter().flat_map(|receipt| receipt.events).collect();
        let agrees = found.len() == recorded.len() && found.iter().zip(recorded).all(|(a, b)| is_same_event(a, b));
        if !agrees {
            self.retract(&found, so_far);
        }
        for alarm in latest(recorded).into_values() {
            self.restore(alarm, agrees);
        }
    }

    /// Takes back the ids given out since there were `so_far`, and owes the endings of older alarms.
    fn retract(&mut self, found: &[Alarm], so_far: u64) {
        for alarm in latest(found).into_values() {
            let is_new = number(&alarm.id) > so_far;
            match self.alarms.by_id.get(&alarm.id).copied() {
                Some(key) => {
                    self.alarms.changed.insert(key);
                    if is_new {
                        self.alarms.by_id.remove(&alarm.id);
                        let alarm = &mut self.alarms[key].alarm;
                        (alarm.id, alarm.revision) = (String::new(), 0);
                    }
                }
                None if is_new => {}
                None => self.alarms.owed.push(alarm.clone()),
            }
        }
        self.alarms.so_far = so_far;
    }

    fn restore(&mut self, recorded: &Alarm, agrees: bool) {
        self.alarms.so_far = self.alarms.so_far.max(number(&recorded.id));
        if let Some(index) = self.alarms.owed.iter().position(|owed| owed.id == recorded.id) {
            if recorded.state == State::Ended {
                self.alarms.owed.remove(index);
            }
            return;
        }
        let known = self.alarms.by_id.get(&recorded.id).copied();
        if agrees {
            // Sensors may have joined since its last event, so the lists here are the fuller.
            if let Some(key) = known {
                let alarm = &mut self.alarms[key].alarm;
                (alarm.changed_at, alarm.labels) = (recorded.changed_at, recorded.labels.clone());
            }
            return;
        }
        let similar = known.or_else(|| self.unpublished_like(recorded));
        match (recorded.state, similar) {
            (State::Ended, Some(key)) => self.end_as_recorded(key, recorded),
            (State::Ended, None) => {}
            (State::Open, Some(key)) => self.open_as_recorded(key, recorded),
            (State::Open, None) => match self.reconstruct(recorded) {
                Some(key) => self.open_as_recorded(key, recorded),
                None => self.alarms.owed.push(recorded.closed()),
            },
        }
    }

    fn end_as_recorded(&mut self, key: Key, recorded: &Alarm) {
        self.alarms[key].is_quiet = true;
        self.close(key, recorded.ended_at.unwrap_or(recorded.raised_at));
        // Closing it may have ended a group's alarm as well.
        let endings = std::mem::take(&mut self.receipt).events.into_iter().filter(|alarm| alarm.state == State::Ended);
        self.alarms.owed.extend(endings);
    }

    fn open_as_recorded(&mut self, key: Key, recorded: &Alarm) {
        let node = recorded.node.as_ref().and_then(|name| self.nodes.find(name));
        if let (Kind::Change, None, Some(node)) = (recorded.kind, self.alarms[key].node, node)
            && !self.nodes[node].latched
        {
            self.locate(key, node, recorded.located_at.unwrap_or(recorded.raised_at));
        }
        self.alarms.owed.append(&mut std::mem::take(&mut self.receipt).events);
        self.alarms.by_id.insert(recorded.id.clone(), key);
        let alarm = &mut self.alarms[key].alarm;
        let found = std::mem::replace(alarm, recorded.clone());
        if recorded.node.is_none() && found.node.is_some() {
            (alarm.node, alarm.located_at) = (found.node, found.located_at);
        } else {
            self.alarms.changed.remove(&key);
        }
    }

    /// An incident with no id yet that is about the same group, node or sensors.
    fn unpublished_like(&self, recorded: &Alarm) -> Option<Key> {
        let sensors = recorded.sensors.iter().filter_map(|sensor| self.sensors.find(&sensor.name));
        let node = recorded.node.as_ref().and_then(|name| self.nodes.find(name));
        let candidates: Vec<_> = match recorded.kind {
            Kind::Change => node
                .map(|node| self.nodes[node].located)
                .into_iter()
                .chain(sensors.map(|id| self.sensors[id].alarm))
                .collect(),
            Kind::Silence => sensors.map(|id| self.silences.alarm_of(id)).collect(),
            Kind::Group => self.group_named(recorded).map(|index| self.groups.all[index].alarm).into_iter().collect(),
        };
        candidates.into_iter().flatten().find(|&key| self.alarms[key].alarm.id.is_empty() && !self.alarms[key].is_quiet)
    }

    /// Raises an alarm that this run did not, if what it is about is there to have one.
    fn reconstruct(&mut self, recorded: &Alarm) -> Option<Key> {
        let sensors: Vec<_> = recorded.sensors.iter().filter_map(|sensor| self.sensors.find(&sensor.name)).collect();
        let (node, time) = (recorded.node.as_ref().and_then(|name| self.nodes.find(name)), recorded.raised_at);
        match recorded.kind {
            Kind::Change if sensors.is_empty() && node.is_none() => None,
            Kind::Change => {
                let key = self.raise(Kind::Change, time);
                for id in sensors {
                    self.latch(key, self.sensors[id].factor);
                    self.join(key, id, true, time);
                }
                Some(key)
            }
            Kind::Silence if self.silences.alarm_on(node).is_some() => None,
            Kind::Silence => {
                let unclaimed: Vec<_> =
                    sensors.into_iter().filter(|&id| self.silences.alarm_of(id).is_none()).collect();
                unclaimed.into_iter().fold(None, |_, id| Some(self.fall_silent(id, node, time)))
            }
            Kind::Group => {
                let index = self.group_named(recorded).filter(|&index| self.groups.all[index].alarm.is_none())?;
                Some(self.raise_group(index, time))
            }
        }
    }

    fn group_named(&self, alarm: &Alarm) -> Option<usize> {
        self.groups.all.iter().position(|group| Some(&group.name) == alarm.group.as_ref())
    }
}

impl Alarm {
    fn closed(&self) -> Self {
        let (outcome, ended_at) = (Some(super::Outcome::Closed), Some(self.raised_at));
        Self { state: State::Ended, revision: self.revision + 1, outcome, ended_at, ..self.clone() }
    }
}

/// The last event of each alarm, in the order of their first.
fn latest(events: &[Alarm]) -> IndexMap<&str, &Alarm> {
    events.iter().map(|alarm| (alarm.id.as_str(), alarm)).collect()
}

fn number(id: &str) -> u64 {
    id.rsplit('-').next().and_then(|digits| digits.parse().ok()).unwrap_or(0)
}

/// Probabilities may differ by rounding, and recorded times by their trip through JSON.
fn is_same_event(a: &Alarm, b: &Alarm) -> bool {
    fn facts(alarm: &Alarm) -> impl PartialEq {
        let first_sensor = alarm.sensors.first().map(|sensor| &sensor.name);
        (&alarm.id, alarm.kind, alarm.revision, alarm.outcome, &alarm.node, &alarm.group, first_sensor)
    }
    facts(a) == facts(b) && (a.raised_at.seconds() - b.raised_at.seconds()).abs() < 1e-5
}
