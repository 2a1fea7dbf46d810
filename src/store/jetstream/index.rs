//! Each alarm's newest state. Every instance folds the stream of events into its own copy, in memory.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::detector::{Alarm, State};
use crate::observation::Time;
use crate::store::{AlarmPage, AlarmQuery, Event};

#[derive(Default)]
pub struct Index {
    /// The last sequence that has been folded in.
    pub through: u64,
    /// By the cursor of their first event.
    alarms: BTreeMap<u64, Known>,
    open: BTreeSet<u64>,
    ids: HashMap<String, u64>,
    /// When each record of events was written.
    written: VecDeque<(u64, Time)>,
}

struct Known {
    network: Box<str>,
    revision: u32,
    changed: Time,
    /// All that a new instance needs of it lies at or after this sequence.
    anchor: u64,
    /// The sequence of a copy that an event overtook. It must not be left as the last word.
    overtaken: u64,
    /// As postcard, which is a third of the size.
    alarm: Box<[u8]>,
}

/// An alarm, written again because its first event is about to be purged.
#[derive(Clone, Serialize, Deserialize)]
pub struct Kept {
    pub raised: u64,
    pub changed: Time,
    pub anchor: u64,
    pub alarm: Alarm,
}

impl Known {
    fn alarm(&self) -> Alarm {
        postcard::from_bytes(&self.alarm).expect("it was encoded here")
    }
}

impl Index {
    pub fn note(&mut self, Event { cursor, alarm }: &Event, sequence: u64, at: Time) {
        if self.written.back().is_none_or(|&(last, _)| last < sequence) {
            self.written.push_back((sequence, at));
        }
        let (raised, anchor) = self.take(&alarm.id).map_or((*cursor, sequence), |(raised, old)| (raised, old.anchor));
        self.insert(raised, alarm, at, anchor);
    }

    pub fn keep(&mut self, Kept { raised, changed, anchor, alarm }: Kept, sequence: u64) {
        match self.take(&alarm.id) {
            Some((_, newer)) if newer.revision > alarm.revision => {
                self.insert(raised, &newer.alarm(), newer.changed, anchor).overtaken = sequence;
            }
            _ => drop(self.insert(raised, &alarm, changed, anchor)),
        }
    }

    pub fn has(&self, id: &str) -> bool {
        self.ids.contains_key(id)
    }

    pub fn alarm(&self, id: &str) -> Option<Alarm> {
        Some(self.alarms[self.ids.get(id)?].alarm())
    }

    pub fn page(&self, query: &AlarmQuery) -> AlarmPage {
        let earlier = ..query.before.unwrap_or(u64::MAX);
        let cursors: Box<dyn DoubleEndedIterator<Item = &u64>> = match query.state {
            Some(State::Open) => Box::new(self.open.range(earlier)),
            _ => Box::new(self.alarms.range(earlier).map(|(raised, _)| raised)),
        };
        let wanted = |raised: &&u64| {
            let of_network = |names: &Vec<String>| names.iter().any(|name| **name == *self.alarms[raised].network);
            (query.state != Some(State::Ended) || !self.open.contains(raised))
                && query.networks.as_ref().is_none_or(of_network)
        };
        let mut found = cursors.rev().filter(wanted);
        let page: Vec<u64> = found.by_ref().take(query.limit).copied().collect();
        let next = found.next().and(page.last().copied());
        AlarmPage { alarms: page.iter().map(|raised| self.alarms[raised].alarm()).collect(), next }
    }

    /// Forgets the alarms that ended before a time. Gives the sequence through which the stream is older than that,
    /// and the alarms that a purge of it would lose.
    pub fn expire(&mut self, before: Time) -> (u64, Vec<Kept>) {
        let through = self.written.iter().take_while(|(_, at)| *at < before).last().map_or(0, |&(last, _)| last);
        self.alarms
            .retain(|raised, known| known.changed >= before || known.overtaken > through || self.open.contains(raised));
        self.ids.retain(|_, raised| self.alarms.contains_key(raised));
        let at_risk = self.alarms.iter().filter(|(_, known)| known.anchor <= through);
        let anchor = self.through + 1;
        let kept =
            at_risk.map(|(&raised, known)| Kept { raised, changed: known.changed, anchor, alarm: known.alarm() });
        (through, kept.collect())
    }

    pub fn forget_through(&mut self, sequence: u64) {
        self.written.drain(..self.written.partition_point(|&(written, _)| written <= sequence));
    }

    fn take(&mut self, id: &str) -> Option<(u64, Known)> {
        let raised = self.ids.remove(id)?;
        self.open.remove(&raised);
        self.alarms.remove_entry(&raised)
    }

    fn insert(&mut self, raised: u64, alarm: &Alarm, changed: Time, anchor: u64) -> &mut Known {
        self.ids.insert(alarm.id.clone(), raised);
        if alarm.state == State::Open {
            self.open.insert(raised);
        }
        let (network, revision) = (alarm.network.as_str().into(), alarm.revision);
        let alarm = postcard::to_stdvec(alarm).expect("alarms are plain data").into();
        let known = Known { network, revision, changed, anchor, overtaken: 0, alarm };
        self.alarms.entry(raised).insert_entry(known).into_mut()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(cursor: u64, id: &str, revision: u32, state: &str) -> Event {
        let alarm = serde_json::json!({
            "id": id, "network": &id[..1], "kind": "change", "state": state, "revision": revision, "summary": "",
            "probability": 1, "changed_at": 0, "raised_at": 0, "suspects": [], "sensors": [], "sensor_count": 0,
            "labels": {},
        });
        Event { cursor, alarm: serde_json::from_value(alarm).unwrap() }
    }

    /// The nth event has the cursor, the sequence and the time n.
    fn index(events: &[(&str, u32, &str)]) -> Index {
        let mut index = Index::default();
        for (n, &(id, revision, state)) in (1..).zip(events) {
            index.note(&event(n, id, revision, state), n, Time(n as i64));
            index.through = n;
        }
        index
    }

    fn listed(index: &Index, query: AlarmQuery) -> (String, Option<u64>) {
        let AlarmPage { alarms, next } = index.page(&query);
        (alarms.iter().map(|alarm| alarm.id.as_str()).collect::<Vec<_>>().join(" "), next)
    }

    #[test]
    fn pages_are_filtered_and_newest_first() {
        let index = index(&[("a-1", 1, "open"), ("b-1", 1, "open"), ("a-2", 1, "open"), ("a-1", 2, "ended")]);
        let all = AlarmQuery { limit: 2, ..AlarmQuery::default() };
        for (query, ids, next) in [
            (all.clone(), "a-2 b-1", Some(2)),
            (AlarmQuery { before: Some(2), ..all.clone() }, "a-1", None),
            (AlarmQuery { state: Some(State::Open), ..all.clone() }, "a-2 b-1", None),
            (AlarmQuery { state: Some(State::Ended), ..all.clone() }, "a-1", None),
            (AlarmQuery { networks: Some(vec!["a".into()]), ..all.clone() }, "a-2 a-1", None),
        ] {
            assert_eq!(listed(&index, query), (ids.into(), next));
        }
    }

    #[test]
    fn expiry_keeps_open_alarms_and_those_that_ended_lately() {
        let events =
            [("a-1", 1, "open"), ("a-2", 1, "open"), ("a-3", 1, "open"), ("a-2", 2, "ended"), ("a-3", 2, "ended")];
        let mut index = index(&events);
        let (through, kept) = index.expire(Time(5));
        assert_eq!((through, kept.iter().map(|kept| kept.raised).collect()), (4, vec![1, 3]));
        assert!(!index.has("a-2"));

        let mut newcomer = Index::default();
        newcomer.note(&event(5, "a-3", 2, "ended"), 5, Time(5));
        kept.into_iter().for_each(|kept| newcomer.keep(kept, 6));
        let first = AlarmQuery { limit: 1, ..AlarmQuery::default() };
        assert_eq!(listed(&newcomer, first.clone()), listed(&index, first));
    }

    #[test]
    fn a_copy_that_an_ending_overtook_is_written_again() {
        let mut index = index(&[("a-1", 1, "open")]);
        let (_, mut kept) = index.expire(Time(2));
        index.note(&event(2, "a-1", 2, "ended"), 2, Time(2));
        index.keep(kept.remove(0), 3);
        let (through, kept) = index.expire(Time(3));
        assert_eq!((through, kept[0].alarm.state), (2, State::Ended));
    }
}
