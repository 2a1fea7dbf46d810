//! What a stream usually does at this time of day and of week, and how much it has surprised at this time before.
//!
//! A cycle is cut into bins. A bin expects the median of its last five cycles, so one fault leaves no echo and weekends
//! are outvoted. Each hour of the week then adds what it has differed by in the last two weeks. Both leave out the
//! stream's general level, so a lasting shift is never absorbed and taken for a recovery.

use serde::{Deserialize, Serialize};

use super::Zone;
use super::lanes::{Bounded, median, rough_log2};
use super::ring::Ring;
use crate::observation::Time;

pub const DAY: i64 = 86_400_000_000_000;
const CYCLES: usize = 5;
/// Ten minutes of a day. A declared season may have ten times as many.
pub const BINS: i64 = 144;

/// A value to three digits in two bytes: the logarithm of one more than its size, in 1,024ths of an octave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Short(i16);

impl Short {
    /// It sorts last.
    const UNKNOWN: Self = Self(i16::MAX);

    fn of(value: f32) -> Self {
        let steps =
            (((value.abs() + 1.0).to_bits() - 1f32.to_bits() + (1 << 12)) >> 13).min(i16::MAX as u32 - 1) as i16;
        Self(if value < 0.0 { -steps } else { steps })
    }

    fn value(self) -> Option<f32> {
        let size = f32::from_bits((u32::from(self.0.unsigned_abs()) << 13) + 1f32.to_bits()) - 1.0;
        (self != Self::UNKNOWN).then(|| size.copysign(self.0.into()))
    }
}

/// The size of a surprise in one byte: its logarithm in quarter octaves, or 0 if none has been seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Surprise(u8);

impl Surprise {
    fn of(size: f32) -> Self {
        Self((4.0 * rough_log2(size) + 96.0).max(1.0) as u8)
    }

    #[inline(always)]
    pub fn log2(self) -> Option<f32> {
        (self.0 > 0).then(|| (f32::from(self.0) - 96.0) / 4.0)
    }

    /// Moves towards `other` by one part in `parts`.
    fn towards(self, other: Self, parts: i16) -> Self {
        if self.0 == 0 {
            other
        } else {
            Self((i16::from(self.0) + (i16::from(other.0) - i16::from(self.0)) / parts) as u8)
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Bin {
    /// Its means less the level, newest first.
    past: [Short; CYCLES],
    /// The largest jump in it in the last cycle, and in most cycles.
    last_jump: Surprise,
    usual_jump: Surprise,
    /// The largest departure from what was expected, in most cycles.
    usual_miss: Surprise,
    /// Its newest mean is from the cycle under way, whose level is not yet known.
    is_fresh: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Hour {
    /// By how much it exceeded its bins, in the last two weeks.
    past: [Short; 2],
    jump: Surprise,
    miss: Surprise,
}

/// What has come in a bin or an hour.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Tally {
    index: i64,
    sum: f64,
    count: u32,
    jump: f32,
    miss: f32,
    /// It fell on a day of the week that is known to be quiet.
    is_day_off: bool,
}

impl Tally {
    fn mean(&self) -> f32 {
        (self.sum / f64::from(self.count)) as f32
    }
}

/// What has yet to be stored.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Pending {
    hour: Tally,
    /// These are stored one late, so that their neighbours are compared with the past only.
    last_bin: Tally,
    last_hour: Tally,
}

/// What a bin expects.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Expected {
    at_end: f32,
    /// In a nanosecond.
    slope: f32,
    /// Where a switch falls inside the bin, or an excursion may not come again, anything this far either way is as good.
    slack: f32,
    /// Where one falls on its start or its end, what lies on the other side, as a timer may slip. Else NaN.
    beyond: [f32; 2],
    /// How far it may slip, in nanoseconds.
    slip: f32,
}

/// What is remembered of this time, give or take a bin.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Memory {
    pub cycles: u8,
    pub weeks: u8,
    pub last_jump: Surprise,
    pub usual_jump: Surprise,
    pub usual_miss: Surprise,
    pub weekly_jump: Surprise,
    pub weekly_miss: Surprise,
}

/// The part that every reading touches comes first.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[repr(C)]
pub struct Seasons {
    bin_end: Time,
    expected: Option<Expected>,
    bin: Tally,
    pub memory: Memory,

    period: i64,
    count: i64,
    /// Added to local times, so that readings that come once a bin fall in its middle.
    shift: i64,
    is_interpolated: bool,
    pending: Box<Pending>,
    /// The index of the bin that begins the next cycle.
    cycle_end: i64,
    /// Of the last cycles, newest first, and their median.
    levels: [f32; CYCLES],
    level: f32,
    /// The median error of an hour's correction, below which a correction is mostly noise.
    weekly_error: f32,
    /// Cycles that it has seen to their end.
    pub cycles: u32,
    /// The least that any bin expects.
    floor: f32,
    bins: Ring<Bin>,
    hours: Ring<Hour>,
}

impl Seasons {
    /// For readings that come about `gap` nanoseconds apart, one of them at `time`.
    pub fn new(period: i64, most_bins: i64, gap: i64, time: Time, zone: &Zone) -> Self {
        let readings = (period as f64 / gap.max(1) as f64).round() as i64;
        let count = readings.clamp(1, most_bins);
        let mut this = Self::with_bins(period, count);
        this.is_interpolated = readings > count;
        let local = this.local(time, zone);
        this.shift = if this.is_interpolated { 0 } else { this.width() / 2 - local.rem_euclid(this.width()) };
        this
    }

    /// From what [`shape`](Self::shape) gave, in the stream's units.
    pub fn from_shape(period: i64, values: impl ExactSizeIterator<Item = f32>) -> Self {
        let mut this = Self::with_bins(period, values.len() as i64);
        let known = |value: f32| if value.is_finite() { Short::of(value) } else { Short::UNKNOWN };
        // Three of five, so that no one cycle overrules it.
        let past = |value| std::array::from_fn(|age| if age < 3 { known(value) } else { Short::UNKNOWN });
        this.bins = Ring::new(values.map(|value| Bin { past: past(value), ..Bin::EMPTY }).collect());
        this
    }

    fn with_bins(period: i64, count: i64) -> Self {
        Self {
            bin_end: Time::MIN,
            expected: None,
            bin: Tally::default(),
            memory: Memory::default(),
            period,
            count: count.clamp(1, period),
            shift: 0,
            is_interpolated: false,
            pending: Box::default(),
            cycle_end: i64::MIN,
            levels: [f32::NAN; CYCLES],
            level: 0.0,
            weekly_error: 0.0,
            floor: 0.0,
            cycles: 0,
            bins: Ring::new(Vec::new()),
            hours: Ring::new(Vec::new()),
        }
    }

    /// What is expected at `time`, apart from the stream's level, of a reading that is `seen` above that level.
    #[inline(always)]
    pub fn expect(&mut self, time: Time, zone: &Zone, seen: f32) -> Option<f32> {
        if time >= self.bin_end {
            self.enter_bin(time, zone);
        }
        let left = self.bin_end.0.saturating_sub(time.0).min(self.period) as f32;
        self.expected.map(|Expected { at_end, slope, slack, beyond: [before, after], slip }| {
            let middle = at_end - slope * left;
            let other = if left > 3.0 * slip {
                before
            } else if left < slip {
                after
            } else {
                f32::NAN
            };
            seen.at_least((middle - slack).min(other)).at_most((middle + slack).max(other))
        })
    }

    /// Whether this step in what is expected is far more than the stream has ever jumped at this time. Then it is only
    /// where the ends of a cycle fail to meet, as they do when the stream has drifted.
    #[inline(always)]
    pub fn is_seam(&self, step: f32) -> bool {
        let seen = self.memory.last_jump.max(self.memory.usual_jump).max(self.memory.weekly_jump);
        seen.log2().is_some_and(|seen| rough_log2(step.abs()) > seen + 1.5)
    }

    /// `jump` is how far the reading lay from those before it, and `miss` how far from what was expected.
    #[inline(always)]
    pub fn learn(&mut self, value: f32, jump: f32, miss: f32) {
        let bin = &mut self.bin;
        (bin.sum, bin.count) = (bin.sum + f64::from(value), bin.count.saturating_add(1));
        (bin.jump, bin.miss) = (bin.jump.at_least(jump), bin.miss.at_least(miss));
    }

    /// The stream's level in most of the last few cycles.
    pub fn level(&self) -> f32 {
        self.level
    }

    pub fn period(&self) -> i64 {
        self.period
    }

    /// What each bin expects, or NaN.
    pub fn shape(&self) -> impl Iterator<Item = f32> {
        (0..self.count).map(|index| self.bin_at(index).usual().unwrap_or(f32::NAN))
    }

    /// Bins that have had a reading, and bins in all.
    pub fn progress(&self) -> (u32, u32) {
        (self.bins.places().iter().filter(|bin| bin.past[0] != Short::UNKNOWN).count() as u32, self.count as u32)
    }

    /// Only cycles of whole days follow the clocks when they change.
    fn local(&self, time: Time, zone: &Zone) -> i64 {
        (if self.period % DAY == 0 { zone.local(time) } else { time.0 }).saturating_add(self.shift)
    }

    fn width(&self) -> i64 {
        self.period / self.count
    }

    fn hours_a_cycle(&self) -> i64 {
        self.count.min(24)
    }

    fn hour_of(&self, bin: i64) -> i64 {
        let hours = self.hours_a_cycle();
        bin.div_euclid(self.count) * hours + bin.rem_euclid(self.count) * hours / self.count
    }

    fn bin_at(&self, index: i64) -> &Bin {
        self.bins.get(index, self.count).unwrap_or(&Bin::EMPTY)
    }

    fn hour_at(&self, index: i64) -> &Hour {
        self.hours.get(index, 7 * self.hours_a_cycle()).unwrap_or(&Hour::EMPTY)
    }

    #[cold]
    fn enter_bin(&mut self, time: Time, zone: &Zone) {
        let (local, count, period) =
            (i128::from(self.local(time, zone)), i128::from(self.count), i128::from(self.period));
        let index = (local * count).div_euclid(period);
        let end = ((index + 1) * period + count - 1).div_euclid(count);
        self.bin_end = Time(time.0.saturating_add((end - local) as i64));
        let index = (index as i64).clamp(i64::MIN / 2, i64::MAX / 2);
        self.leave_bin(index);

        let around = [index - 1, index, index + 1];
        let (bins, hours) =
            (around.map(|index| *self.bin_at(index)), around.map(|index| *self.hour_at(self.hour_of(index))));
        self.memory = Memory {
            cycles: bins[1].known() as u8,
            weeks: hours[1].past.iter().filter(|&&past| past != Short::UNKNOWN).count() as u8,
            last_jump: bins.iter().map(|bin| bin.last_jump).fold(Surprise(0), Ord::max),
            usual_jump: bins.iter().map(|bin| bin.usual_jump).fold(Surprise(0), Ord::max),
            usual_miss: bins.iter().map(|bin| bin.usual_miss).fold(Surprise(0), Ord::max),
            weekly_jump: hours.iter().map(|hour| hour.jump).fold(Surprise(0), Ord::max),
            weekly_miss: hours.iter().map(|hour| hour.miss).fold(Surprise(0), Ord::max),
        };
        let (gain, offset) = self.weekday(index);
        self.bin.is_day_off = gain < 0.8;
        self.expected = bins[1].usual().map(|usual| {
            let [before, after] = [0, 2].map(|side| bins[side].usual().unwrap_or(usual));
            let rise = if self.is_interpolated { gentler(usual - before, after - usual) } else { 0.0 };
            let swing = (after - before).abs();
            let is_switch = rise.abs() > swing / 16.0 && bins[1].usual_jump > Surprise::of(swing / 2.0);
            let between = |ends: &[f32]| {
                let [low, high] = [f32::min, f32::max].map(|pick| ends.iter().copied().fold(ends[0], pick));
                (low.midpoint(high), 0.0, (high - low) / 2.0)
            };
            let (middle, rise, slack) = match self.around_lone_excursion(index, usual) {
                Some(around) => between(&[before, usual, after, around]),
                None if is_switch => between(&[before, after]),
                None => (usual, rise, 0.0),
            };
            let (at_end, slope) = (gain * (middle + rise / 2.0) + offset, gain * rise / self.width() as f32);
            let beyond = [(before, bins[1]), (after, bins[2])].map(|(other, later)| {
                let step = (other - usual).abs();
                let is_sharp = step > 8.0 * rise.abs() && later.usual_jump > Surprise::of(step / 2.0);
                if self.is_interpolated && is_sharp { gain * other + offset } else { f32::NAN }
            });
            Expected { at_end, slope, slack: gain * slack, beyond, slip: self.width() as f32 / 4.0 }
        });
    }

    /// What the bins around this one expect, if it stands out from them and has done so in only one cycle. That may have
    /// been a fault, so it need not come again.
    fn around_lone_excursion(&self, index: i64, usual: f32) -> Option<f32> {
        let bin = Some(self.bin_at(index)).filter(|bin| bin.known() <= 2)?;
        let others = [-2, -1, 1, 2].map(|steps| self.bin_at(index + steps * (self.count / 16).max(1)));
        let [a, b, c, d] = others.map(|other| other.usual().map_or(Short::UNKNOWN, Short::of));
        let around = middle([a, b, c, d, Short::of(usual)])?;
        let noise = others.iter().map(|other| other.last_jump).filter(|jump| jump.0 > 0).min()?;
        let shows = |past: &&Short| past.value().is_some_and(|value| (value - usual).abs() < (value - around).abs());
        (bin.past.iter().filter(shows).count() == 1 && Surprise::of((usual - around).abs() / 2.0) > noise)
            .then_some(around)
    }

    /// What this day of the week makes of a bin's expectation `x`: `gain × x + offset`. A quiet day mostly scales the
    /// pattern down towards its floor.
    fn weekday(&self, bin: i64) -> (f32, f32) {
        let hour = self.hour_of(bin);
        let excess = self.hour_at(hour).usual();
        let clarity = excess / (2.0 * self.weekly_error + f32::MIN_POSITIVE);
        if clarity.abs() < 0.5 {
            return (1.0, 0.0);
        }
        let excess = excess - excess / (1.0 + clarity * clarity);
        let reach = self.count / self.hours_a_cycle() + 1;
        let bins = (bin - reach..=bin + reach).filter(|&bin| self.hour_of(bin) == hour);
        let (sum, count) =
            bins.filter_map(|bin| self.bin_at(bin).usual()).fold((0.0, 0.0), |(sum, n), x| (sum + x, n + 1.0));
        let mean = if count > 0.0 { sum / count } else { self.floor };
        let gain = 1.0 + (excess / (mean - self.floor).max(excess.abs())).min(0.0);
        (gain, excess + (1.0 - gain) * mean)
    }

    fn leave_bin(&mut self, next: i64) {
        let bin = std::mem::replace(&mut self.bin, Tally { index: next, ..Tally::default() });
        if bin.count == 0 {
            (self.cycle_end, self.pending.hour.index) = (next + self.count, self.hour_of(next));
            return;
        }
        let usual = self.bin_at(bin.index).usual();
        let hour = &mut self.pending.hour;
        if let Some(usual) = usual {
            (hour.sum, hour.count) = (hour.sum + f64::from(bin.mean() - usual), hour.count + 1);
        }
        (hour.jump, hour.miss) = (hour.jump.max(bin.jump), hour.miss.max(bin.miss));
        let ended = std::mem::replace(&mut self.pending.last_bin, bin);
        self.store_bin(ended);
        let index = self.hour_of(next);
        if index != self.pending.hour.index && self.period == DAY {
            let hour = std::mem::replace(&mut self.pending.hour, Tally { index, ..Tally::default() });
            let ended = std::mem::replace(&mut self.pending.last_hour, hour);
            self.store_hour(ended);
        }
    }

    fn store_bin(&mut self, tally: Tally) {
        // Days off are left out, or a weekend and one holiday would outvote the working days.
        if tally.count == 0 || tally.is_day_off {
            return;
        }
        if tally.index >= self.cycle_end {
            self.cycle_end += ((tally.index - self.cycle_end) / self.count + 1) * self.count;
            self.end_cycle();
        }

        let level = self.level;
        let bin = self.bins.get_or_insert(tally.index, self.count, Bin::EMPTY);
        if !std::mem::replace(&mut bin.is_fresh, true) {
            bin.past.rotate_right(1);
        }
        bin.past[0] = Short::of(tally.mean() - level);
        let jump = Surprise::of(tally.jump);
        if bin.last_jump.0 > 0 {
            // It is forgotten slowly, so that a switch is still expected after a weekend or a missed run.
            bin.usual_jump =
                bin.usual_jump.towards(jump.min(bin.last_jump), 2).max(Surprise(bin.usual_jump.0.saturating_sub(1)));
            bin.usual_miss = bin.usual_miss.towards(Surprise::of(tally.miss), 3);
        }
        bin.last_jump = jump;
    }

    fn store_hour(&mut self, tally: Tally) {
        if tally.jump == 0.0 && tally.count == 0 && self.hours.places().is_empty() {
            return;
        }
        let week = 7 * self.hours_a_cycle();

        let level = self.level;
        let hour = self.hours.get_or_insert(tally.index, week, Hour::EMPTY);
        (hour.jump, hour.miss) = (Surprise::of(tally.jump), Surprise::of(tally.miss));
        if tally.count > 0 {
            let excess = tally.mean() - level;
            let error = (excess - hour.usual()).abs();
            hour.past = [Short::of(excess), hour.past[0]];
            let nudge = if error > self.weekly_error { 1.05 } else { 1.0 / 1.05 };
            self.weekly_error = if self.weekly_error > 0.0 { (self.weekly_error * nudge).max(1e-6) } else { error };
        }
    }

    /// Takes out of the cycle that has ended whatever it had in common against those before.
    fn end_cycle(&mut self) {
        let fresh = self.bins.places().iter().filter(|bin| bin.is_fresh);
        let mut offsets: Vec<_> = fresh.filter_map(|bin| Some(bin.past[0].value()? - bin.usual_before()?)).collect();
        offsets.sort_unstable_by(f32::total_cmp);
        let [low, offset, high] = [1, 2, 3].map(|quarter| offsets.get(offsets.len() * quarter / 4).map_or(0.0, |&x| x));
        // A day off lowers only the working hours, which is no change of level.
        let shared = 4.0 * gentler(low, high).abs();
        let offset = offset.clamp(-shared, shared);
        for bin in self.bins.places_mut().iter_mut().filter(|bin| bin.is_fresh) {
            (bin.past[0], bin.is_fresh) = (Short::of(bin.past[0].value().unwrap_or(0.0) - offset), false);
        }
        let level = self.level + offset;
        self.levels.rotate_right(1);
        (self.levels[0], self.cycles) = (level, self.cycles.saturating_add(1));
        self.level = median(self.levels.into_iter().filter(|level| !level.is_nan())).unwrap_or(0.0);
        self.floor = self.shape().fold(f32::MAX, f32::min);
    }
}

impl Bin {
    const EMPTY: Self = Self {
        past: [Short::UNKNOWN; CYCLES],
        last_jump: Surprise(0),
        usual_jump: Surprise(0),
        usual_miss: Surprise(0),
        is_fresh: false,
    };

    fn known(&self) -> usize {
        self.past.iter().filter(|&&past| past != Short::UNKNOWN).count()
    }

    fn usual(&self) -> Option<f32> {
        middle(self.past)
    }

    /// Without its newest mean.
    fn usual_before(&self) -> Option<f32> {
        let [_, a, b, c, d] = self.past;
        middle([Short::UNKNOWN, a, b, c, d])
    }
}

impl Hour {
    const EMPTY: Self = Self { past: [Short::UNKNOWN; 2], jump: Surprise(0), miss: Surprise(0) };

    /// What both weeks agree on.
    fn usual(&self) -> f32 {
        let [last, before] = self.past.map(Short::value);
        last.map_or(0.0, |last| gentler(last, before.unwrap_or(last)))
    }
}

/// The one nearer to zero, or zero if they differ in sign. As a slope it keeps a sharp edge from leaking into the
/// bins beside it.
fn gentler(a: f32, b: f32) -> f32 {
    a.min(b).max(0.0) + a.max(b).min(0.0)
}

/// The median of those that are known. Of two in the middle it is the one that came first, so that a fault in the
/// second cycle leaves no echo.
#[inline]
fn middle(past: [Short; CYCLES]) -> Option<f32> {
    let mut sorted = past;
    // A sorting network, which has no branches to mispredict.
    for (a, b) in [(0, 3), (1, 4), (0, 2), (1, 3), (0, 1), (2, 4), (1, 2), (3, 4), (2, 3)] {
        (sorted[a], sorted[b]) = (sorted[a].min(sorted[b]), sorted[a].max(sorted[b]));
    }
    let known = sorted.iter().filter(|&&value| value != Short::UNKNOWN).count();
    match [sorted[known.checked_sub(1)? / 2], sorted[known / 2]] {
        [low, high] if low == high => low.value(),
        candidates => past.iter().rev().find(|value| candidates.contains(value))?.value(),
    }
}
