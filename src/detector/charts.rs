//! Readings and probabilities kept for charts, in bounded memory: each sensor's history, and each alarm's excerpt.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use hashbrown::HashMap;

use super::alarm::{Alarm, Kind, State};
use super::facts::{self, Bucket, Draft, History, Older, Point, SensorId};
use super::reading::Reading;
use super::topology::size::LONG_HISTORIES;
use super::topology::{Id, Remap, Topology, put};
use super::track::{Excerpt, Track};
use crate::cache::{prefetch, prefetch_bytes};
use crate::observation::Time;

const LONG_RECENT: usize = 256;
const BUCKETS: usize = 256;
/// Past this, a server drops the oldest buckets instead of merging them.
const LONG_SPAN: Duration = Duration::from_secs(7 * 86_400);
/// Enough to show a change with some of what came before it.
const SHORT_RECENT: usize = 24;
/// Readings of one sensor after the alarm that complete an excerpt.
const EXCERPT_AFTER: usize = 120;
const EXCERPT_SENSORS: usize = 6;
/// In a storm, further alarms get no excerpt while this many are filling.
const MAX_DRAFTS: usize = 1000;

#[derive(Default)]
pub struct Charts {
    histories: Vec<Option<Box<History>>>,
    keeps_long: bool,
    drafts: BTreeMap<String, Draft>,
    /// The drafts that each sensor's readings go to, with its track in each.
    feeds: HashMap<SensorId, Vec<(String, usize)>>,
    complete: Vec<(String, Excerpt)>,
}

impl Charts {
    pub fn load(topology: &Topology, network: &mut facts::Network, sensors: &mut [facts::Sensor]) -> Self {
        let mut histories: Vec<_> = sensors.iter_mut().map(|sensor| sensor.history.take()).collect();
        histories.resize(topology.sensors().slots(), None);
        let mut this = Self { histories, drafts: std::mem::take(&mut network.drafts), ..Self::default() };
        this.keeps_long = topology.limits().long_histories;
        this.find_feeds(topology);
        this
    }

    pub fn keep_long_histories(&mut self, keeps_long: bool) {
        self.keeps_long = keeps_long;
        for (slot, history) in self.histories.iter_mut().enumerate() {
            let is_long = keeps_long && slot < LONG_HISTORIES;
            if let Some(history) = history.as_mut().filter(|history| history.older.is_some() != is_long) {
                let old = std::mem::replace(history, History::new(is_long));
                old.recent.into_iter().for_each(|point| history.push(point, LONG_SPAN));
            }
        }
    }

    pub fn save(&self, network: &mut facts::Network) {
        network.drafts = self.drafts.clone();
    }

    pub fn save_sensor(&self, id: SensorId, sensor: &mut facts::Sensor) {
        sensor.history.clone_from(&self.histories[id.slot()]);
    }

    pub fn remap(&mut self, remap: &Remap, old: &Topology, new: &Topology) {
        let is_same = |was, id| old.sensors()[was].is_rate == new.sensors()[id].is_rate;
        for was in old.sensors().ids().filter(|&was| !remap.sensor(was).is_some_and(|id| is_same(was, id))) {
            self.histories[was.slot()] = None;
        }
        remap.by_sensor(&mut self.histories);
        self.find_feeds(new);
    }

    fn find_feeds(&mut self, topology: &Topology) {
        self.feeds.clear();
        for (alarm, draft) in &self.drafts {
            for (index, track) in draft.excerpt.tracks.iter().enumerate() {
                if let Some(id) = topology.sensors().find(&track.sensor) {
                    self.feeds.entry(id).or_default().push((alarm.clone(), index));
                }
            }
        }
    }

    /// Starts afresh on a slot, whose sensor has just been discovered or retired.
    pub fn clear(&mut self, id: SensorId) {
        put(&mut self.histories, id.slot(), None);
        self.feeds.remove(&id);
    }

    /// Of the excerpts. A sensor's own size allows for its history.
    pub fn bytes(&self) -> usize {
        self.feeds.len() * (LONG_RECENT + EXCERPT_AFTER) * size_of::<Bucket>()
    }

    /// Beyond the first sensors, those that do not learn are too many to keep any history for.
    #[inline]
    pub fn wants(&self, id: SensorId, is_learned: bool) -> bool {
        is_learned || id.slot() < LONG_HISTORIES || self.feeds.contains_key(&id)
    }

    /// A recording, which is not `live`, is charted from its start.
    #[inline]
    pub fn record(&mut self, reading: &Reading, probability: f64, is_live: bool) {
        let (id, point) = (reading.sensor, Point(reading.time.0, reading.value, probability as f32));
        let history = self.histories[id.slot()]
            .get_or_insert_with(|| History::new(self.keeps_long && id.slot() < LONG_HISTORIES));
        history.push(point, if is_live { LONG_SPAN } else { Duration::MAX });
        if !self.feeds.is_empty() {
            self.feed(id, point);
        }
    }

    fn feed(&mut self, id: SensorId, point: Point) {
        let mut full = Vec::new();
        for (alarm, index) in self.feeds.get(&id).into_iter().flatten() {
            let Some(draft) = self.drafts.get_mut(alarm) else { continue };
            draft.excerpt.tracks[*index].insert(point.into());
            draft.added[*index] += 1;
            full.extend((draft.added[*index] >= EXCERPT_AFTER).then(|| alarm.clone()));
        }
        full.into_iter().for_each(|alarm| self.hand_over(alarm));
    }

    /// Follows an alarm's event. `blank` gives a sensor's track with no readings in it.
    pub fn follow(&mut self, topology: &Topology, alarm: &Alarm, blank: impl Fn(SensorId) -> Track) {
        if alarm.is_new() && self.drafts.len() < MAX_DRAFTS {
            self.drafts.insert(alarm.id.clone(), Draft::default());
        }
        let Some(Draft { excerpt, added }) = self.drafts.get_mut(&alarm.id) else { return };
        for id in alarm.sensors.iter().filter_map(|sensor| topology.sensors().find(&sensor.name)) {
            let name = topology.sensors().name(id);
            if added.len() < EXCERPT_SENSORS && excerpt.tracks.iter().all(|track| track.sensor != name) {
                let mut track = blank(id);
                let recent = self.histories[id.slot()].iter().flat_map(|history| &history.recent);
                recent.for_each(|&point| track.insert(point.into()));
                self.feeds.entry(id).or_default().push((alarm.id.clone(), added.len()));
                excerpt.tracks.push(track);
                added.push(0);
            }
        }
        if alarm.state == State::Ended || alarm.kind == Kind::Silence {
            self.hand_over(alarm.id.clone());
        }
    }

    pub fn hand_over(&mut self, alarm: String) {
        let Some(draft) = self.drafts.remove(&alarm) else { return };
        self.feeds.retain(|_, feeds| {
            feeds.retain(|(other, _)| *other != alarm);
            !feeds.is_empty()
        });
        self.complete.push((alarm, draft.excerpt));
    }

    /// The excerpts that have been completed since the last call, by their alarm's id.
    pub fn take_complete(&mut self) -> Vec<(String, Excerpt)> {
        std::mem::take(&mut self.complete)
    }

    pub fn newest(&self, id: SensorId) -> Option<f64> {
        self.histories[id.slot()].as_ref()?.recent.back().map(|&Point(_, value, _)| value)
    }

    pub fn draft(&self, alarm: &str) -> Option<&Excerpt> {
        self.drafts.get(alarm).map(|draft| &draft.excerpt)
    }

    /// The readings that are kept singly, in the order in which they came.
    pub fn recent(&self, id: SensorId) -> impl Iterator<Item = (Time, f64)> {
        let recent = self.histories[id.slot()].iter().flat_map(|history| &history.recent);
        recent.map(|&Point(time, value, _)| (Time(time), value))
    }

    /// Adds all that is kept of a sensor to its track.
    pub fn fill(&self, id: SensorId, mut track: Track) -> Track {
        let Some(history) = &self.histories[id.slot()] else { return track };
        let older = history.older.iter().flat_map(|older| older.full.iter().chain(&older.open));
        let first_recent = history.recent.front().map(|point| Time(point.0));
        older.take_while(|bucket| Some(bucket.0) < first_recent).for_each(|&bucket| track.insert(bucket));
        history.recent.iter().for_each(|&point| track.insert(point.into()));
        track
    }

    /// Asks for the histories of two readings that are to come: a far one's, and what a near one's points to.
    #[inline]
    pub fn prefetch(&self, far: Option<&Reading>, near: Option<&Reading>) {
        let history = |reading: Option<&Reading>| self.histories[reading?.sensor.slot()].as_deref();
        history(far).inspect(|&history| prefetch(history));
        let Some(History { recent, older }) = history(near) else { return };
        recent.back().into_iter().for_each(|last| prefetch_bytes(std::ptr::from_ref(last).wrapping_add(2), 1));
        older.iter().for_each(|older| prefetch(&**older));
    }
}

impl Track {
    /// In the order of time, which a late reading is not.
    fn insert(&mut self, Bucket(start, min, max, probability, _): Bucket) {
        let index = self.time.partition_point(|&time| time <= start);
        self.time.insert(index, start);
        self.min.insert(index, min);
        self.max.insert(index, max);
        self.probability.insert(index, probability);
    }
}

impl Bucket {
    #[inline]
    fn merged(self, Self(_, min, max, probability, count): Self) -> Self {
        Self(self.0, self.1.min(min), self.2.max(max), self.3.max(probability), self.4.saturating_add(count))
    }
}

impl From<Point> for Bucket {
    #[inline]
    fn from(Point(time, value, probability): Point) -> Self {
        Self(Time(time), value, value, probability, 1)
    }
}

impl History {
    fn new(is_long: bool) -> Box<Self> {
        let older = is_long.then(|| Box::new(Older { readings_per_bucket: 2, ..Older::default() }));
        Box::new(Self { recent: VecDeque::with_capacity(if is_long { 0 } else { SHORT_RECENT }), older })
    }

    #[inline]
    fn push(&mut self, point: Point, span: Duration) {
        if self.recent.len() >= if self.older.is_some() { LONG_RECENT } else { SHORT_RECENT } {
            self.recent.pop_front();
        }
        self.recent.push_back(point);
        // Taking the new reading and not the one dropped saves a cache miss.
        let Some(older) = &mut self.older else { return };
        let open = older.open.insert(older.open.map_or(point.into(), |open| open.merged(point.into())));
        if open.4 >= older.readings_per_bucket {
            older.close_bucket(span);
        }
    }
}

impl Older {
    fn close_bucket(&mut self, span: Duration) {
        self.full.extend(self.open.take());
        if self.full.len() < BUCKETS {
            return;
        }
        if self.full[BUCKETS - 1].0.since(self.full[0].0) > span {
            return drop(self.full.drain(..BUCKETS / 8));
        }
        self.full = self.full.as_chunks().0.iter().map(|&[first, second]| first.merged(second)).collect();
        self.readings_per_bucket = self.readings_per_bucket.saturating_mul(2);
    }
}
