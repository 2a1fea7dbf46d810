//! When alarms start and end. This file keeps the open ones, and publishes their events.

mod change;
mod group;
mod learned;
mod silence;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

pub use self::group::Groups;
pub use self::learned::Phase;
pub use self::silence::{Pulse, Silences};
use super::history::Draft;
use super::parts::SensorId;
use super::{Alarm, Detector, Error, Kind, Movement, Outcome, State, Suspect};
use crate::irf::{FactorId, NodeId};
use crate::network::Labels;
use crate::observation::Time;

/// Sensors, and suspects, that one alarm lists.
pub const MAX_LISTED: usize = 20;
/// After this many events, sensors join an alarm without one. Locating and ending always have theirs.
const MAX_JOIN_EVENTS: u32 = 6;

/// Names an incident inside the detector. Not all of them become alarms with ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key(NonZeroU64);

/// An open alarm, with the parts of the network that it involves.
#[derive(Serialize, Deserialize)]
pub struct Incident {
    /// Its id is empty until it is published.
    pub alarm: Alarm,
    /// It began in a warm start, and nobody will hear of it.
    pub is_quiet: bool,
    pub sensors: BTreeSet<SensorId>,
    /// The suspects.
    pub nodes: BTreeSet<NodeId>,
    /// Where it is located.
    pub node: Option<NodeId>,
    /// Those that it keeps from crossing again.
    pub factors: BTreeSet<FactorId>,
    /// How many of its sensors are learned, and so away from their old normal.
    pub away: u32,
    /// How many of those have yet to learn their new one.
    pub relearning: u32,
    /// When it last looked for any of those that have stopped reporting.
    roll_called_at: Time,
    /// The latest time at which one of its sensors came back.
    pub recovered_at: Option<Time>,
    pub draft: Option<Draft>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Alarms {
    pub open: BTreeMap<Key, Incident>,
    pub by_id: BTreeMap<String, Key>,
    /// The number in the newest id.
    pub so_far: u64,
    keys_used: u64,
    /// Those with news for their next event.
    pub changed: BTreeSet<Key>,
    /// Endings that a replay found and the log did not have.
    pub owed: Vec<Alarm>,
    /// Whether any open incident may be quiet.
    has_quiet: bool,
    /// Whether the entry being applied is a warm start.
    #[serde(skip)]
    pub is_warming: bool,
}

impl Alarms {
    pub fn after(so_far: u64) -> Self {
        Self { so_far, ..Self::default() }
    }

    #[inline]
    pub fn has_unpublished(&self) -> bool {
        !self.changed.is_empty() || !self.owed.is_empty()
    }
}

impl Index<Key> for Alarms {
    type Output = Incident;

    fn index(&self, key: Key) -> &Incident {
        &self.open[&key]
    }
}

impl IndexMut<Key> for Alarms {
    fn index_mut(&mut self, key: Key) -> &mut Incident {
        self.open.get_mut(&key).expect("keys are dropped when their incident ends")
    }
}

impl Detector {
    /// The published ones, oldest first.
    pub fn open_alarms(&self) -> impl Iterator<Item = &Alarm> {
        self.alarms.open.values().map(|incident| &incident.alarm).filter(|alarm| !alarm.id.is_empty())
    }

    pub(super) fn raise(&mut self, kind: Kind, time: Time) -> Key {
        let alarms = &mut self.alarms;
        let key = Key(NonZeroU64::MIN.saturating_add(alarms.keys_used));
        alarms.keys_used += 1;
        alarms.has_quiet |= alarms.is_warming;
        let incident = Incident {
            alarm: Alarm::new(&self.name, kind, time),
            is_quiet: alarms.is_warming,
            sensors: BTreeSet::new(),
            nodes: BTreeSet::new(),
            node: None,
            factors: BTreeSet::new(),
            away: 0,
            relearning: 0,
            roll_called_at: time,
            recovered_at: None,
            draft: (!alarms.is_warming).then(Draft::default),
        };
        alarms.open.insert(key, incident);
        alarms.changed.insert(key);
        key
    }

    /// Makes a sensor part of an alarm's lists and excerpt. Its band is the present one, so call this before relearning.
    fn enlist(&mut self, key: Key, id: SensorId) {
        if self.alarms[key].draft.as_ref().is_some_and(|draft| draft.has_room_for(self.sensors.name(id))) {
            let track = self.track(id, true);
            self.alarms[key].draft.get_or_insert_default().add(track);
        }
        let incident = &mut self.alarms[key];
        incident.sensors.insert(id);
        incident.nodes.extend(self.sensors[id].nodes.iter());
        if incident.alarm.revision < MAX_JOIN_EVENTS {
            self.alarms.changed.insert(key);
        }
    }

    fn list(&mut self, key: Key, movement: Movement) {
        let alarm = &mut self.alarms[key].alarm;
        if alarm.sensors.iter().all(|listed| listed.name != movement.name) {
            alarm.sensor_count += 1;
            if alarm.sensors.len() < MAX_LISTED {
                alarm.sensors.push(movement);
            }
        }
    }

    /// One event for each alarm that has news.
    #[inline]
    pub(super) fn publish(&mut self) {
        if self.alarms.has_unpublished() {
            self.receipt.events.append(&mut self.alarms.owed);
            std::mem::take(&mut self.alarms.changed).into_iter().for_each(|key| self.publish_news(key));
        }
    }

    fn publish_news(&mut self, key: Key) {
        if self.alarms[key].is_quiet {
            return;
        }
        let suspects = self.rank_suspects(&self.alarms[key]);
        if !suspects.is_empty() {
            self.alarms[key].alarm.suspects = suspects;
        }
        if self.alarms[key].alarm.id.is_empty() {
            self.alarms.so_far += 1;
            let (id, labels) = (format!("{}-{}", self.name, self.alarms.so_far), self.labels(&self.alarms[key]));
            self.alarms.by_id.insert(id.clone(), key);
            let alarm = &mut self.alarms[key].alarm;
            (alarm.id, alarm.labels) = (id, labels);
        }
        self.emit(key);
    }

    fn emit(&mut self, key: Key) {
        let alarm = &mut self.alarms[key].alarm;
        alarm.revision += 1;
        alarm.summary = alarm.describe();
        self.receipt.events.push(alarm.clone());
    }

    fn rank_suspects(&self, incident: &Incident) -> Vec<Suspect> {
        let probability = |node: NodeId| match incident.alarm.kind {
            Kind::Silence => 1.0,
            // A located node may have been re-armed since.
            _ if incident.node == Some(node) => self.filter.node(node).max(self.threshold),
            Kind::Group => self.standing(node),
            Kind::Change => self.filter.node(node),
        };
        let nodes = incident.nodes.iter().filter(|&&node| self.nodes.contains(node));
        let mut ranked: Vec<_> = nodes.map(|&node| (node, probability(node))).collect();
        let is_located = |node| incident.node == Some(node);
        ranked.sort_by(|a, b| is_located(b.0).cmp(&is_located(a.0)).then(b.1.total_cmp(&a.1)));
        let suspect = |&(node, probability)| Suspect { node: self.nodes.name(node).to_owned(), probability };
        ranked.iter().take(MAX_LISTED).map(suspect).collect()
    }

    /// Those of the located node, or that all suspects share, over those that all its sensors share.
    fn labels(&self, incident: &Incident) -> Labels {
        let of_node = |node: &NodeId| self.node_labels.get(node).cloned().unwrap_or_default();
        let mut labels = shared(incident.sensors.iter().map(|&id| self.sensor_labels(id)));
        labels.extend(incident.node.as_ref().map_or_else(|| shared(incident.nodes.iter().map(of_node)), of_node));
        labels
    }

    fn sensor_labels(&self, id: SensorId) -> Labels {
        match self.sensors[id].discovered {
            Some(series) => series.naming.describe(self.sensors.name(id)).labels.into_iter().collect(),
            None => self.profiles.match_of(id).cloned().unwrap_or_default(),
        }
    }

    pub(super) fn hand_over_excerpt(&mut self, key: Key) {
        let incident = &mut self.alarms[key];
        if let Some(draft) = incident.draft.take() {
            self.receipt.excerpts.push((incident.alarm.id.clone(), draft.excerpt));
        }
    }

    /// Publishes the last event of an incident whose sensors and nodes have let go of it.
    fn end(&mut self, key: Key, outcome: Outcome, time: Time) {
        if self.alarms.changed.remove(&key) {
            self.publish_news(key);
        }
        let incident = &mut self.alarms[key];
        if !incident.is_quiet {
            let alarm = &mut incident.alarm;
            let time = time.max(alarm.raised_at);
            (alarm.state, alarm.outcome, alarm.ended_at) = (State::Ended, Some(outcome), Some(time));
            if outcome == Outcome::Recovered {
                alarm.recovered_at =
                    Some(incident.recovered_at.unwrap_or(time).clamp(alarm.changed_at.min(time), time));
            }
            self.emit(key);
            self.hand_over_excerpt(key);
        }
        if let Some(incident) = self.alarms.open.remove(&key) {
            self.alarms.by_id.remove(&incident.alarm.id);
        }
    }

    pub(super) fn close_by_id(&mut self, id: &str, at: Time) -> Result<(), Error> {
        let key = self.alarms.by_id.get(id).ok_or_else(|| Error::NotFound(format!("there is no open alarm {id:?}")))?;
        self.close(*key, at);
        Ok(())
    }

    /// Ends an incident if it is still open. What is there now becomes normal.
    pub(super) fn close(&mut self, key: Key, at: Time) {
        match self.alarms.open.get(&key).map(|incident| incident.alarm.kind) {
            Some(Kind::Change) => self.close_change(key, at),
            Some(Kind::Group) => self.close_group(key, at),
            Some(Kind::Silence) => self.end_silence(key, Outcome::Closed, at),
            None => {}
        }
    }

    /// When live readings follow a warm start, whatever it left changed is taken as normal.
    #[inline]
    pub(super) fn set_warming(&mut self, is_warming: bool) {
        if !is_warming && std::mem::take(&mut self.alarms.has_quiet) {
            let quiet = self.alarms.open.iter().filter(|(_, incident)| incident.is_quiet);
            let keys: Vec<_> = quiet.map(|(&key, _)| key).collect();
            self.alarms.is_warming = true;
            keys.into_iter().for_each(|key| self.close(key, self.newest.unwrap_or_default()));
        }
        self.alarms.is_warming = is_warming;
    }
}

fn shared(mut sets: impl Iterator<Item = Labels>) -> Labels {
    let mut shared = sets.next().unwrap_or_default();
    while let Some(other) = sets.next().filter(|_| !shared.is_empty()) {
        shared.retain(|key, value| other.get(key) == Some(value));
    }
    shared
}
