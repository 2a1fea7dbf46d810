//! One sensor's past in bounded memory: its latest readings singly, and all of them merged into runs.
//!
//! When the runs fill their room, neighbours are merged. On a server a run's length then grows with the square root of
//! its age, so that the last day keeps over a third of the week's detail. A recording is merged evenly.

mod packed;

use serde::{Deserialize, Serialize};

use self::packed::{Origin, PackedPoint, PackedRun, Records, seconds, union};
pub use self::packed::{Point, Run};
use crate::cache::prefetch_bytes;
use crate::observation::Time;

/// In seconds. A server drops older runs instead of merging newer ones.
const WEEK: f64 = 7.0 * 86_400.0;
const LEAST_READINGS: f32 = 4.0;
/// A run's patience is counted in about milliseconds.
const PATIENCE_SHIFT: u32 = 20;
/// Two hours, so that a slow sensor's day keeps its shape.
const LIVE_PATIENCE: u32 = 7_200_000;

/// How much a history holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    pub singles: usize,
    pub runs: usize,
}

impl Size {
    /// With the history's own fields, under 2 KiB.
    pub const COMPACT: Self = Self { singles: 37, runs: 57 };
    pub const LONG: Self = Self { singles: 256, runs: 400 };
    /// As fine as a chart on a wide screen.
    pub const REPORT: Self = Self { singles: 2048, runs: 1024 };

    pub const fn bytes(self) -> usize {
        size_of::<History>() + self.singles * size_of::<PackedPoint>() + self.runs * size_of::<PackedRun>()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// A ring, whose oldest is at `oldest`.
    singles: Records<17>,
    oldest: u16,
    runs: Records<20>,
    origin: Origin,
    /// The readings that a run takes. It grows as the history does.
    quota: f32,
    // The run that is being filled.
    first: Time,
    min: f64,
    max: f64,
    sum: f64,
    probability: u8,
    /// What was expected when it began, or NaN.
    band: [f64; 2],
    /// The readings that it still takes.
    room: u32,
    /// A reading later than this after its first begins the next run, so that a gap stays a gap.
    patience: u32,
}

impl History {
    /// From runs, and the readings that follow them.
    pub fn of(runs: impl IntoIterator<Item = Run>, singles: impl IntoIterator<Item = Point>) -> Self {
        let mut history = Self::default();
        runs.into_iter().for_each(|run| history.keep(run, Size::LONG, true));
        singles.into_iter().for_each(|point| history.push(point, Size::LONG, true, || None));
        history
    }

    /// `band` is asked for what is expected now, once a run.
    #[inline]
    pub fn push(&mut self, point: Point, size: Size, is_live: bool, band: impl FnOnce() -> Option<[f64; 2]>) {
        if self.room == 0 || point.time.0.wrapping_sub(self.first.0) >> PATIENCE_SHIFT > self.patience.into() {
            self.begin_run(point.time, size, is_live, band());
        }
        let packed = point.pack();
        (self.min, self.max) = (self.min.min(point.value), self.max.max(point.value));
        (self.sum, self.room) = (self.sum + point.value, self.room - 1);
        self.probability = self.probability.max(packed[16]);
        if self.singles.0.len() < size.singles {
            return self.singles.push(packed, size.singles);
        }
        self.singles.0[usize::from(self.oldest)] = packed;
        self.oldest = if usize::from(self.oldest) + 1 == size.singles { 0 } else { self.oldest + 1 };
    }

    #[cold]
    fn begin_run(&mut self, time: Time, size: Size, is_live: bool, band: Option<[f64; 2]>) {
        let (mut first, mut patience) = (time, u32::MAX);
        if let Some(run) = self.open_run() {
            self.keep(Run { band: union(run.band, band), ..run }, size, is_live);
            first = time.max(run.last);
            let took = first.0.saturating_sub(run.first.0) >> PATIENCE_SHIFT;
            patience = u32::try_from(3 * (took + 1)).unwrap_or(u32::MAX);
        }
        // A run that is still open must lie among the singles, or a fault would show before it happened.
        let (growth, most) = if is_live { (4.0, (size.singles / 2).min(32) as f32) } else { (1.0, 1e9) };
        self.quota = (self.quota * (1.0 + growth / size.runs as f32)).clamp(LEAST_READINGS, most);
        (self.first, self.room, self.band) = (first, self.quota as u32, band.unwrap_or([f64::NAN; 2]));
        self.patience = if is_live { patience.min(LIVE_PATIENCE) } else { patience };
        (self.min, self.max, self.sum, self.probability) = (f64::MAX, f64::MIN, 0.0, 0);
    }

    fn keep(&mut self, run: Run, size: Size, is_live: bool) {
        if self.runs.0.is_empty() {
            // Seven digits would not show the movements of a value that is this far from zero.
            let is_remote = run.min < run.max && run.max - run.min < 1e-4 * run.min.abs();
            self.origin = Origin { time: run.first, value: if is_remote { run.min } else { 0.0 } };
        }
        if self.runs.0.len() >= size.runs {
            self.make_room(seconds(self.origin.time, run.last), is_live);
        }
        self.runs.push(run.pack(self.origin), size.runs);
    }

    /// Frees at least an eighth of the runs' room. `now` is in seconds from the origin.
    fn make_room(&mut self, now: f64, is_live: bool) {
        let (runs, origin) = (&mut self.runs.0, &mut self.origin);
        let expired = runs.iter().take_while(|run| is_live && now - Run::span(run)[1] > WEEK).count();
        // The newest of those stays, so that what is kept reaches back a whole week.
        let dropped = runs.drain(..expired.saturating_sub(1)).len();
        if dropped < runs.len() / 7 {
            let place = |seconds: f64| if is_live { -(now - seconds).max(0.0).sqrt() } else { seconds };
            let width = |pair: &[PackedRun]| place(Run::span(&pair[1])[1]) - place(Run::span(&pair[0])[0]);
            let widths: Vec<_> = runs.windows(2).map(|pair| width(pair) as f32).collect();
            let widest = *widths.clone().select_nth_unstable_by(widths.len() * 2 / 5, f32::total_cmp).1;
            let (mut from, mut to) = (0, 0);
            while from < runs.len() {
                let merges = widths.get(from).is_some_and(|&width| width <= widest);
                let unpack = |index: usize| Run::unpack(&runs[index], *origin);
                runs[to] = if merges { unpack(from).merged(unpack(from + 1)).pack(*origin) } else { runs[from] };
                (from, to) = (from + 1 + usize::from(merges), to + 1);
            }
            runs.truncate(to);
        }
        if dropped > 0 {
            let (first, seconds) = (Run::unpack(&runs[0], *origin).first, Run::span(&runs[0])[0]);
            runs.iter_mut().for_each(|run| Run::shift(run, seconds));
            origin.time = first;
        }
    }

    pub fn resize(&mut self, size: Size) {
        if self.singles.0.len() != size.singles {
            self.singles.0.rotate_left(std::mem::take(&mut self.oldest).into());
            self.singles.0.drain(..self.singles.0.len().saturating_sub(size.singles));
            self.singles.0.shrink_to(size.singles);
        }
        while self.runs.0.len() > size.runs {
            self.make_room(seconds(self.origin.time, self.first), true);
        }
        self.runs.0.shrink_to(size.runs);
    }

    /// In the order in which they came.
    pub fn singles(&self) -> impl DoubleEndedIterator<Item = Point> + ExactSizeIterator {
        let ring = &self.singles.0;
        (0..ring.len()).map(move |index| Point::unpack(&ring[(usize::from(self.oldest) + index) % ring.len()]))
    }

    /// Oldest first. They hold the singles too.
    pub fn runs(&self) -> impl Iterator<Item = Run> {
        self.runs.0.iter().map(|run| Run::unpack(run, self.origin)).chain(self.open_run())
    }

    /// What was expected when the newest run began.
    pub fn band(&self) -> Option<[f64; 2]> {
        Some(self.band).filter(|[low, _]| !low.is_nan())
    }

    fn open_run(&self) -> Option<Run> {
        let (last, count) = (self.singles().next_back()?.time.max(self.first), self.quota as u32 - self.room);
        let (mean, probability) = (self.sum / f64::from(count), f32::from(self.probability) / 255.0);
        let Self { first, min, max, .. } = *self;
        Some(Run { first, last, min, max, mean: mean.max(min).min(max), probability, band: self.band() })
    }

    /// Asks for the memory that the next reading will be written to.
    #[inline]
    pub fn prefetch(&self, size: Size) {
        let next = if self.singles.0.len() < size.singles { self.singles.0.len() } else { self.oldest.into() };
        prefetch_bytes(self.singles.0.as_ptr().wrapping_add(next), size_of::<PackedPoint>());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 86_400;
    const START: i64 = 1_767_225_600;

    fn at(second: i64) -> Time {
        Time((START + second) * 1_000_000_000)
    }

    /// Its band is the value, give or take one.
    fn history(size: Size, is_live: bool, seconds: impl Iterator<Item = i64>, value: impl Fn(i64) -> f64) -> History {
        let mut history = History::default();
        for second in seconds {
            let point = Point { time: at(second), value: value(second), probability: 0.0 };
            history.push(point, size, is_live, || Some([point.value - 1.0, point.value + 1.0]));
        }
        history
    }

    fn hours(run: &Run) -> f64 {
        seconds(run.first, run.last) / 3600.0
    }

    #[test]
    fn two_kibibytes_hold_a_week_at_any_pace() {
        assert!(Size::COMPACT.bytes() <= 2048);
        for pace in [2, 15, 300, 3600, DAY] {
            let end = 40 * DAY.min(pace * 10_000);
            let history = history(Size::COMPACT, true, (0..=end).step_by(pace as usize), |second| second as f64);
            assert!(history.singles.0.capacity() <= Size::COMPACT.singles);
            assert!(history.runs.0.capacity() <= Size::COMPACT.runs);
            let runs: Vec<_> = history.runs().collect();
            assert!(runs[0].first <= at(end - 7 * DAY) && runs.is_sorted_by_key(|run| run.first), "every {pace} s");
            let longest = |since| runs.iter().filter(|run| run.first >= at(since)).map(hours).fold(0.0, f64::max);
            assert!(longest(end - 7 * DAY) < 12.0 && longest(end - DAY) < 4.5, "every {pace} s: {runs:#?}");
            assert_eq!(history.singles().next_back().unwrap().value, end as f64);
        }
    }

    #[test]
    fn the_band_moves_through_the_day() {
        let daily = |second| 100.0 + 50.0 * (second as f64 / DAY as f64 * std::f64::consts::TAU).sin();
        let history = history(Size::COMPACT, true, (0..10 * DAY).step_by(15), daily);
        for run in history.runs().filter(|run| run.first > at(9 * DAY) && run.last < at(10 * DAY - 600)) {
            let [low, high] = run.band.unwrap();
            assert!((low - run.min + 1.0).abs() < 0.2 && (high - run.max - 1.0).abs() < 0.2, "{run:?}");
            assert!(high - low < 45.0 && (run.min..=run.max).contains(&run.mean), "{run:?}");
        }
    }

    #[test]
    fn a_recording_is_merged_evenly_from_its_start() {
        let history = history(Size::REPORT, false, (0..100 * DAY).step_by(60), |_| 1.0);
        let mut lengths: Vec<_> = history.runs().map(|run| hours(&run)).collect();
        lengths.pop();
        lengths.sort_by(f64::total_cmp);
        assert!(lengths.len() > 600 && lengths[lengths.len() - 1] < 2.5 * lengths[0], "{lengths:?}");
        assert_eq!(history.runs().next().unwrap().first, at(0));
    }

    #[test]
    fn no_run_spans_an_outage() {
        let seconds = (0..20_000).step_by(15).chain((30_000..40_000).step_by(15));
        let history = history(Size::COMPACT, true, seconds, |_| 1.0);
        assert!(history.runs().all(|run| run.last < at(20_100) || run.first > at(29_900)));
    }

    #[test]
    fn small_movements_of_a_large_value_and_huge_values_survive() {
        let remote = history(Size::COMPACT, true, 0..5000, |second| 8e12 + (second % 3) as f64);
        assert!(remote.runs().take(20).all(|run| (run.min, run.max) == (8e12, 8e12 + 2.0)));
        let huge = history(Size::COMPACT, true, 0..5000, |second| if second % 2 == 0 { f64::MAX } else { f64::MIN });
        assert!(huge.runs().all(|run| [run.min, run.mean, run.max].iter().all(|value| value.is_finite())));
    }

    #[test]
    fn a_long_history_shrinks_without_losing_its_span_or_extremes() {
        let mut history = history(Size::LONG, true, 0..20_000, |second| if second == 777 { -99.0 } else { 1.0 });
        history.resize(Size::COMPACT);
        assert_eq!(
            history.singles().map(|point| point.time).collect::<Vec<_>>(),
            Vec::from_iter((19_963..20_000).map(at))
        );
        assert_eq!(history.runs().filter(|run| run.min == -99.0).count(), 1);
        assert!(history.runs().count() <= 65 && history.runs().next().unwrap().first == at(0));
    }
}
