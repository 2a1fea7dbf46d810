//! The one stream of events, whose order gives every instance the same cursors.
//!
//! An owner copies a commit's events there by compare-and-set, and each copy says how far it has got. So whoever
//! carries on after a crash, however much later, repeats none and leaves none out.

use std::sync::{Arc, MutexGuard};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::Streams;
use super::index::{Index, Kept};
use super::log::taken_over;
use super::stream::{Key, LANES, Payload, Stored, from_postcard};
use crate::observation::Time;
use crate::store::record::from_json;
use crate::store::{Commit, Error, Event, Result, Store, Subject, Unsealed, format1, now};

/// Events in one record, at most. Each record has this many cursors, and its last event takes the last of them.
pub const PAGE: usize = 256;
pub const NUDGE: &str = "events";
const ALARMS: &str = "alarms";
const EXCERPTS: &str = "excerpt";
/// The records read for one answer to a subscriber that is behind.
const RECORDS_A_READ: u64 = 64;

#[derive(Serialize, Deserialize)]
pub enum Record<S = Subject> {
    Events {
        /// The sequence of their commit in the log, and how many of its events have now been copied.
        copied: (u64, usize),
        at: Time,
        events: Vec<S>,
    },
    /// Alarms and incidents that outlast their first event. They are no news.
    Kept(Vec<Kept<S>>),
    Excerpt(String),
}

impl Payload for Record {
    fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("events are plain data")
    }

    fn decode(Unsealed { format, bytes }: Unsealed) -> Result<Self> {
        match format {
            format1::FORMAT => from_postcard(bytes).map(Record::<format1::Alarm>::convert),
            _ => from_json(bytes),
        }
    }
}

impl<S: Into<Subject>> Record<S> {
    fn convert(self) -> Record {
        let convert =
            |Kept::<S> { raised, changed, anchor, subject }| Kept { raised, changed, anchor, subject: subject.into() };
        match self {
            Self::Events { copied, at, events } => {
                Record::Events { copied, at, events: events.into_iter().map(S::into).collect() }
            }
            Self::Kept(kept) => Record::Kept(kept.into_iter().map(convert).collect()),
            Self::Excerpt(json) => Record::Excerpt(json),
        }
    }
}

/// No network has this name.
pub fn of_no_network() -> Key {
    Key::new(ALARMS, ".")
}

impl Streams {
    pub async fn announce(&self, network: &str, sequence: u64, commit: Commit) -> Result<()> {
        let key = Key::new(ALARMS, network);
        let (mut last, mut done) = match self.events.last(&key).await? {
            Some(Stored { sequence: last, record: Record::Events { copied: (newest, done), .. }, .. }) => {
                if newest > sequence {
                    return Err(taken_over());
                }
                (last, if newest == sequence { done } else { 0 })
            }
            _ => (0, 0),
        };
        for page in commit.events[done..].chunks(PAGE) {
            done += page.len();
            let record = Record::Events { copied: (sequence, done), at: now(), events: page.into() };
            last = self.events.put_after(&key, last, &record).await?.ok_or_else(taken_over)?;
            self.nats.nudge(NUDGE).await;
        }
        let writes = stream::iter(commit.excerpts).map(|(id, json)| self.put_excerpt(id, json));
        writes.buffer_unordered(LANES).try_collect().await
    }

    pub async fn put_excerpt(&self, id: String, json: String) -> Result<()> {
        self.events.put(&Key::new(EXCERPTS, &id), &Record::Excerpt(json)).await.map(drop)
    }

    pub async fn excerpt(&self, id: &str) -> Result<Option<String>> {
        Ok(match self.events.last(&Key::new(EXCERPTS, id)).await? {
            Some(Stored { record: Record::Excerpt(json), .. }) => Some(json),
            _ => None,
        })
    }

    /// Brings the index up to every event that has been acknowledged anywhere, and tells subscribers.
    pub async fn catch_up(&self) -> Result<()> {
        let (origin, after) = (self.origin()?, self.index().through);
        let absorb = |Stored { sequence, record, .. }| {
            let mut index = self.index();
            // Another reader may have got here first.
            if sequence <= index.through {
                return;
            }
            index.through = sequence;
            match record {
                Record::Events { at, events, .. } => {
                    for event in origin.number(sequence, events) {
                        index.note(&event, sequence, at);
                        let _ = self.live.send(Arc::new(event));
                    }
                }
                Record::Kept(kept) => kept.into_iter().for_each(|kept| index.keep(kept, sequence)),
                Record::Excerpt(_) => {}
            }
        };
        self.events.read(Some(&Key::any(ALARMS)), after, absorb).await
    }

    pub async fn head(&self) -> Result<u64> {
        self.catch_up().await?;
        Ok(self.origin()?.cursor(self.index().through))
    }

    pub async fn events_after(&self, cursor: Option<u64>) -> Result<Vec<Event>> {
        let (head, origin) = (self.head().await?, self.origin()?);
        let oldest = async || Ok::<_, Error>(origin.cursor(self.events.span().await?.purged));
        let cursor = match cursor {
            Some(cursor) => cursor,
            None => oldest().await?,
        };
        let (mut after, mut events) = (origin.sequence(cursor), Vec::new());
        while events.is_empty() && after < origin.sequence(head) && cursor >= origin.cursor(0) {
            let through = origin.sequence(head).min(after + RECORDS_A_READ);
            for Stored { sequence, record, .. } in
                self.events.scan(Some(&Key::any(ALARMS)), after, through, LANES).await?
            {
                if let Record::Events { events: page, .. } = record {
                    events.extend(origin.number(sequence, page).filter(|event| event.cursor > cursor));
                }
            }
            after = through;
            // Asked after the reading, so that a purge meanwhile leaves no unseen hole.
            if cursor < oldest().await? {
                return Err(Error::Expired);
            }
        }
        if (origin.cursor(0)..=head).contains(&cursor) { Ok(events) } else { Err(Error::Expired) }
    }

    /// Writes alarms and incidents as no news, with the excerpts that a store has of them.
    pub async fn keep(&self, kept: &[Kept], from: &dyn Store) -> Result<()> {
        for page in kept.chunks(PAGE) {
            for alarm in page.iter().filter_map(|kept| kept.subject.alarm()) {
                if let Some(json) = from.excerpt(&alarm.id).await? {
                    self.put_excerpt(alarm.id.clone(), json).await?;
                }
            }
            self.events.put(&of_no_network(), &Record::Kept(page.into())).await?;
        }
        Ok(())
    }

    pub fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().expect("nothing panics with it held")
    }
}
