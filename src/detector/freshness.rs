//! Tells new readings from repeats and stragglers, so that a sender can retry safely.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::parts::SensorId;
use crate::observation::{Origin, Time};

/// Values remembered for readings that share their sensor's newest time, in all. Past it, a retry may count twice.
const MAX_TIES: usize = 1_000_000;
/// Sources whose sequence is remembered. Past it, the half that have been quiet longest are forgotten.
const MAX_SOURCES: usize = 200_000;
/// A sender may retry a few times. This many batches in a row with only stale readings mean that its clock is wrong.
const STALE_BATCHES_TO_REPORT: u8 = 5;

/// A sensor's newest reading.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Latest {
    time: Time,
    value: f64,
    /// Seconds between its last two times.
    gap: f32,
    exists: bool,
    /// Other readings had the same time, and their values are in [`Freshness::ties`].
    has_ties: bool,
    stale_batches: u8,
    /// The low bits of the number of the last such batch.
    stale_batch: u8,
}

impl Default for Latest {
    fn default() -> Self {
        Self { time: Time::MIN, value: 0.0, gap: 0.0, exists: false, has_ties: false, stale_batches: 0, stale_batch: 0 }
    }
}

impl Latest {
    #[inline]
    pub fn reading(&self) -> Option<(Time, f64)> {
        self.exists.then_some((self.time, self.value))
    }

    #[inline]
    pub fn gap_seconds(&self) -> f32 {
        self.gap
    }

    pub fn keeps_arriving_stale(&self) -> bool {
        self.stale_batches >= STALE_BATCHES_TO_REPORT
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Freshness {
    ties: BTreeSet<(SensorId, u64)>,
    /// Each source's highest sequence, and the count of sequenced observations when it came.
    sources: BTreeMap<String, (u64, u64)>,
    sequenced: u64,
    batch: u8,
    last_untimed: Option<Time>,
}

impl Freshness {
    pub fn begin_batch(&mut self) {
        self.batch = self.batch.wrapping_add(1);
    }

    /// A time for an untimed observation, later than the last one's. In a file it is a second after the `newest`.
    pub fn time_for_untimed(&mut self, arrival: Option<Time>, newest: Option<Time>) -> Time {
        let after = |time: Option<Time>, gap| time.map(|time| time.plus(gap));
        let time = match arrival {
            Some(now) => after(self.last_untimed, Duration::from_nanos(1)).map_or(now, |next| next.max(now)),
            None => after(newest, Duration::from_secs(1)).unwrap_or_default(),
        };
        *self.last_untimed.insert(time)
    }

    /// Whether this is the first sight of the sequence number, which it remembers.
    pub fn admit_origin(&mut self, Origin { source, sequence }: &Origin) -> bool {
        let seen = (*sequence, self.sequenced);
        match self.sources.get_mut(source) {
            Some(known) if known.0 >= *sequence => return false,
            Some(known) => *known = seen,
            None => drop(self.sources.insert(source.clone(), seen)),
        }
        self.sequenced += 1;
        if self.sources.len() > MAX_SOURCES {
            let mut ages: Vec<_> = self.sources.values().map(|&(_, when)| when).collect();
            let median = *ages.select_nth_unstable(MAX_SOURCES / 2).1;
            self.sources.retain(|_, &mut (_, when)| when >= median);
        }
        true
    }

    /// Whether the reading is new, in which case it becomes the latest. An untimed one always is.
    #[inline]
    pub fn admit(&mut self, id: SensorId, latest: &mut Latest, (time, value): (Time, f64), is_timed: bool) -> bool {
        if time > latest.time || !latest.exists {
            self.forget(id, latest);
            latest.gap = if latest.exists { time.0.abs_diff(latest.time.0) as f32 * 1e-9 } else { 0.0 };
            latest.time = time;
        } else if is_timed && !self.admit_tie(id, latest, time, value) {
            return false;
        }
        (latest.value, latest.exists, latest.stale_batches) = (value, true, 0);
        true
    }

    #[cold]
    fn admit_tie(&mut self, id: SensorId, latest: &mut Latest, time: Time, value: f64) -> bool {
        // Adding zero makes -0 and 0 the same.
        let key = |value: f64| (id, (value + 0.0).to_bits());
        if time < latest.time || value == latest.value || self.ties.contains(&key(value)) {
            return false;
        }
        if self.ties.len() < MAX_TIES {
            self.ties.insert(key(latest.value));
            latest.has_ties = true;
        }
        true
    }

    /// Counts a stale reading, and says whether it is the one that makes its sensor worth a report.
    pub fn count_stale(&self, latest: &mut Latest) -> bool {
        if latest.stale_batches > 0 && latest.stale_batch == self.batch {
            return false;
        }
        (latest.stale_batches, latest.stale_batch) = (latest.stale_batches.saturating_add(1), self.batch);
        latest.stale_batches == STALE_BATCHES_TO_REPORT
    }

    #[inline]
    pub fn forget(&mut self, id: SensorId, latest: &mut Latest) {
        if std::mem::take(&mut latest.has_ties) {
            self.ties.extract_if((id, 0)..=(id, u64::MAX), |_| true).for_each(drop);
        }
    }

    pub fn renumbered(mut self, new_id: impl Fn(SensorId) -> Option<SensorId>) -> Self {
        self.ties = self.ties.iter().filter_map(|&(id, value)| Some((new_id(id)?, value))).collect();
        self
    }
}
