//! Tells new readings from repeats, so that a sender can retry safely, and lets in those that are a little late.

use std::time::Duration;

use crate::detector::facts::{Arrivals, Latest, SensorId};
use crate::detector::reading::Timing;
use crate::observation::{Origin, Time};

/// Values remembered for readings that share their sensor's newest time, in all. Past it, a retry may count twice.
const MAX_TIES: usize = 1_000_000;
/// Sources whose sequence is remembered. Past it, the half that have been quiet longest are forgotten.
const MAX_SOURCES: usize = 200_000;
/// A sender may retry a few times. This many batches in a row with only stale readings mean that its clock is wrong.
const STALE_BATCHES_TO_REPORT: u8 = 5;
/// A gap of this many times a sensor's pace has a reading missing from it.
const HOLE: f32 = 1.5;
/// One for each of a sender's parallel queues.
const MAX_HOLES: usize = 16;
/// An older reading says little about the present.
const MAX_LATENESS: Duration = Duration::from_secs(2 * 3600);
const READINGS_PER_MARK: u8 = 8;

#[inline]
pub fn seconds(from: Time, to: Time) -> f32 {
    to.0.saturating_sub(from.0) as f32 * 1e-9
}

impl Latest {
    pub fn keeps_arriving_stale(&self) -> bool {
        self.stale.0 >= STALE_BATCHES_TO_REPORT
    }

    /// Whether the sensor has had no more than about twenty readings since `time`.
    pub fn is_recent(&self, time: Time) -> bool {
        time >= self.marks[0]
    }

    #[inline]
    pub(super) fn count_reading(&mut self, time: Time) {
        match self.count {
            0 => self.marks = [time; 3],
            READINGS_PER_MARK => (self.marks, self.count) = ([self.marks[1], self.marks[2], time], 0),
            _ => {}
        }
        self.count += 1;
    }

    #[inline]
    fn pass(&mut self, from: Time, to: Time) {
        let gap = seconds(from, to);
        if self.pace == 0.0 {
            self.pace = gap;
        } else if gap > HOLE * self.pace {
            self.holes.drain(..(self.holes.len() + 1).saturating_sub(MAX_HOLES));
            self.holes.push((from, to));
        }
        self.pace += (gap.min(2.0 * self.pace) - self.pace) / 8.0;
    }

    /// Whether a reading was missing at `time`. It no longer is.
    fn fill(&mut self, time: Time) -> bool {
        let Some(index) = self.holes.iter().position(|&(from, to)| from < time && time < to) else { return false };
        let (from, to) = self.holes[index];
        let rest = [(from, time), (time, to)].into_iter().filter(|&(from, to)| seconds(from, to) > HOLE * self.pace);
        self.holes.splice(index..=index, rest);
        self.holes.drain(..self.holes.len().saturating_sub(MAX_HOLES));
        true
    }
}

impl Arrivals {
    /// A time for an untimed observation, later than the last one's. In a file it is a second after the newest.
    pub(super) fn time_for_untimed(&mut self, arrival: Option<Time>) -> Time {
        let after = |time: Option<Time>, gap| time.map(|time| time.plus(gap));
        let time = match arrival {
            Some(now) => after(self.last_untimed, Duration::from_nanos(1)).map_or(now, |next| next.max(now)),
            None => after(self.newest, Duration::from_secs(1)).unwrap_or_default(),
        };
        *self.last_untimed.insert(time)
    }

    /// Whether this is the first sight of the sequence number, which it remembers.
    pub(super) fn admit_origin(&mut self, Origin { source, sequence }: &Origin) -> bool {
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

    /// `None` if the reading is stale. An untimed one never is.
    #[inline]
    pub(super) fn admit(
        &mut self,
        id: SensorId,
        latest: &mut Latest,
        (time, value): (Time, f64),
        timing: Timing,
    ) -> Option<Timing> {
        match latest.reading {
            Some((newest, _)) if timing == Timing::Timed && time < newest => {
                return (newest.since(time) <= MAX_LATENESS && latest.fill(time)).then_some(Timing::Late);
            }
            Some((newest, last)) if timing == Timing::Timed && time == newest => self.tie(id, latest, last, value)?,
            Some((newest, _)) => {
                self.forget_ties(id, latest);
                if timing == Timing::Timed {
                    latest.pass(newest, time);
                }
            }
            None => {}
        }
        latest.reading = Some((time, value));
        Some(timing)
    }

    /// `None` if the sensor has had this value at its newest time.
    #[cold]
    fn tie(&mut self, id: SensorId, latest: &mut Latest, last: f64, value: f64) -> Option<()> {
        // Adding zero makes -0 and 0 the same.
        let key = |value: f64| (id, (value + 0.0).to_bits());
        (value != last && !self.ties.contains(&key(value))).then(|| {
            latest.has_ties |= self.ties.len() < MAX_TIES && self.ties.insert(key(last));
        })
    }

    /// Counts a stale reading, and says whether it is the one that makes its sensor worth a report.
    pub(super) fn count_stale(&self, latest: &mut Latest) -> bool {
        let (batches, last) = latest.stale;
        if batches > 0 && last == self.batch {
            return false;
        }
        latest.stale = (batches.saturating_add(1), self.batch);
        latest.stale.0 == STALE_BATCHES_TO_REPORT
    }

    #[inline]
    pub(super) fn forget_ties(&mut self, id: SensorId, latest: &mut Latest) {
        if std::mem::take(&mut latest.has_ties) {
            self.ties.extract_if((id, 0)..=(id, u64::MAX), |_| true).for_each(drop);
        }
    }
}
