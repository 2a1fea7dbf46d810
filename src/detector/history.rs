//! Readings and probabilities kept for charts, in bounded memory.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Detector;
use super::parts::{Memory, NodeSet, Sensor, SensorId};
use crate::cache::{prefetch, prefetch_bytes};
use crate::irf::Filter;
use crate::observation::Time;
use crate::sensor::Range;

/// A network's first sensors get a long history, about 13 KB each, so that a small network has one throughout.
const LONG_HISTORIES: u32 = 1000;
const LONG_RECENT: usize = 256;
const BUCKETS: usize = 256;
/// Past this, a server drops the oldest buckets instead of merging them.
const LONG_SPAN: Duration = Duration::from_secs(7 * 86_400);
/// What fits in a learned sensor's 4 KiB, and shows a change with some of what came before it.
const SHORT_RECENT: usize = 24;
/// Readings of one sensor after the alarm that complete an excerpt.
const EXCERPT_AFTER: usize = 120;
const EXCERPT_SENSORS: usize = 6;
/// The error allowed in a charted probability, which saves summing a table at each reading.
const CHART_TOLERANCE: f64 = 0.01;

/// Packed into 20 bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[repr(C, packed(4))]
struct Point {
    #[serde(with = "postcard::fixint::le")]
    time: i64,
    value: f64,
    probability: f32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Bucket {
    start: Time,
    min: f64,
    max: f64,
    probability: f32,
    count: u32,
}

impl Bucket {
    #[inline]
    fn merge(&mut self, later: Self) {
        (self.min, self.max) = (self.min.min(later.min), self.max.max(later.max));
        self.probability = self.probability.max(later.probability);
        self.count = self.count.saturating_add(later.count);
    }
}

impl From<Point> for Bucket {
    #[inline]
    fn from(Point { time, value, probability }: Point) -> Self {
        Self { start: Time(time), min: value, max: value, probability, count: 1 }
    }
}

/// One sensor's latest readings and, if it is a long history, the extremes of runs of readings from further back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct History {
    recent: VecDeque<Point>,
    older: Option<Box<Older>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Older {
    /// Being filled. It lies here so that a reading does not have to reach into `full`.
    open: Option<Bucket>,
    full: Vec<Bucket>,
    readings_per_bucket: u32,
}

impl History {
    fn new(is_long: bool) -> Box<Self> {
        let older = is_long.then(|| Box::new(Older { open: None, full: Vec::new(), readings_per_bucket: 2 }));
        Box::new(Self { recent: VecDeque::with_capacity(if is_long { 0 } else { SHORT_RECENT }), older })
    }

    #[inline]
    fn push(&mut self, point: Point, span: Duration) {
        if self.recent.len() == if self.older.is_some() { LONG_RECENT } else { SHORT_RECENT } {
            self.recent.pop_front();
        }
        self.recent.push_back(point);
        // Taking the new reading and not the one dropped saves a cache miss.
        if let Some(older) = &mut self.older {
            older.push(point.into(), span);
        }
    }

    /// Asks for the memory that the next point will go to.
    #[inline]
    pub fn prefetch_next(&self) {
        self.recent.back().into_iter().for_each(|last| prefetch_bytes(std::ptr::from_ref(last).wrapping_add(2), 1));
        self.older.iter().for_each(|older| prefetch(&**older));
    }

    fn buckets(&self) -> impl Iterator<Item = Bucket> {
        let older = self.older.iter().flat_map(|older| older.full.iter().chain(&older.open));
        let first_recent = self.recent.front().map(|point| Time(point.time));
        older
            .copied()
            .take_while(move |bucket| Some(bucket.start) < first_recent)
            .chain(self.recent.iter().map(|&point| point.into()))
    }
}

impl Older {
    #[inline]
    fn push(&mut self, reading: Bucket, span: Duration) {
        let Some(open) = &mut self.open else { return self.open = Some(reading) };
        open.merge(reading);
        if open.count >= self.readings_per_bucket {
            self.close_bucket(span);
        }
    }

    fn close_bucket(&mut self, span: Duration) {
        self.full.extend(self.open.take());
        if self.full.len() < BUCKETS {
            return;
        }
        if self.full[BUCKETS - 1].start.since(self.full[0].start) > span {
            return drop(self.full.drain(..BUCKETS / 8));
        }
        let merged = |&[mut first, second]: &[Bucket; 2]| {
            first.merge(second);
            first
        };
        self.full = self.full.as_chunks().0.iter().map(merged).collect();
        self.readings_per_bucket = self.readings_per_bucket.saturating_mul(2);
    }
}

/// One sensor's chart, in columns of equal length, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub struct Track {
    pub sensor: String,
    /// The values are a counter's rate per second.
    pub rate: bool,
    /// The lowest and highest of most normal readings: now, or in an excerpt, before the change.
    pub normal: Option<[f64; 2]>,
    pub limits: Option<Range>,
    #[cfg_attr(feature = "cli", schema(value_type = Vec<f64>))]
    pub time: Vec<Time>,
    /// Equal to `max` for one reading. Older points stand for all the readings until the next point.
    pub min: Vec<f64>,
    pub max: Vec<f64>,
    /// That the sensor has changed: the highest over the point's readings.
    pub probability: Vec<f32>,
}

impl Track {
    fn push(&mut self, bucket: Bucket) {
        self.time.push(bucket.start);
        self.min.push(bucket.min);
        self.max.push(bucket.max);
        self.probability.push(bucket.probability);
    }
}

/// The readings around an alarm, for its first few sensors.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub struct Excerpt {
    pub tracks: Vec<Track>,
}

/// An excerpt that is still filling.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Draft {
    pub excerpt: Excerpt,
    /// For each track, the readings added since it began.
    added: Vec<usize>,
}

impl Draft {
    pub fn has_room_for(&self, sensor: &str) -> bool {
        self.added.len() < EXCERPT_SENSORS && self.excerpt.tracks.iter().all(|track| track.sensor != sensor)
    }

    pub fn add(&mut self, track: Track) {
        self.excerpt.tracks.push(track);
        self.added.push(0);
    }

    /// Says whether the excerpt is now complete.
    fn extend(&mut self, sensor: &str, point: Point) -> bool {
        let Some(index) = self.excerpt.tracks.iter().position(|track| track.sensor == sensor) else { return false };
        self.excerpt.tracks[index].push(point.into());
        self.added[index] += 1;
        self.added[index] >= EXCERPT_AFTER
    }
}

impl Detector {
    /// Keeps the step's readings. Beyond the first sensors, those that do not learn are too many to keep any for.
    #[inline]
    pub(super) fn record_history(&mut self, time: Time) {
        // A recording has no clock, and its report charts all of it.
        let span = if self.silences.now().is_some() { LONG_SPAN } else { Duration::MAX };
        for index in 0..self.scratch.taken.len() {
            let (id, value) = self.scratch.taken[index];
            let sensor = &mut self.sensors[id];
            let is_long = id.0 < LONG_HISTORIES;
            if !is_long && sensor.alarm.is_none() && matches!(sensor.memory, Memory::Known(_)) {
                continue;
            }
            let point = Point { time: time.0, value, probability: charted_probability(&self.filter, sensor) as f32 };
            sensor.history.get_or_insert_with(|| History::new(is_long)).push(point, span);
            if let Some(key) = sensor.alarm
                && self.alarms[key].draft.as_mut().is_some_and(|draft| draft.extend(self.sensors.name(id), point))
            {
                self.hand_over_excerpt(key);
            }
        }
    }

    /// All that is kept, or with `recent_only` the readings that are kept singly.
    pub(super) fn track(&self, id: SensorId, recent_only: bool) -> Track {
        let sensor = &self.sensors[id];
        let watcher = sensor.learner().map(|learner| &learner.watcher);
        let mut track = Track {
            sensor: self.sensors.name(id).to_owned(),
            rate: watcher.is_some_and(|watcher| watcher.is_counter()),
            normal: self.normal_band(id),
            limits: watcher.and_then(|watcher| watcher.limits()),
            ..Track::default()
        };
        match &sensor.history {
            Some(history) if recent_only => history.recent.iter().for_each(|&point| track.push(point.into())),
            Some(history) => history.buckets().for_each(|bucket| track.push(bucket)),
            None => {}
        }
        track
    }
}

#[inline]
fn charted_probability(filter: &Filter, sensor: &Sensor) -> f64 {
    let nodes = if let NodeSet::One([node]) = sensor.nodes {
        filter.node(node)
    } else {
        let marginals = sensor.nodes.iter().map(|&node| filter.node(node));
        let (least, sum) = marginals.fold((0.0, 0.0), |(least, sum), p| (p.max(least), sum + p));
        if sum.min(1.0) - least <= CHART_TOLERANCE { least } else { filter.factor(sensor.factor) }
    };
    sensor.alone().map_or(nodes, |alone| alone.or(nodes))
}
