//! The range of everything seen. On a stream that cycles or switches, leaving it says more than any one step does.

use serde::{Deserialize, Serialize};

use super::quick::Quick;
use super::range::Range;
use super::states::States;
use super::surprise::{Surprise, Witness};
use crate::observation::Time;

/// Readings in a round. The range learns a round late, so that a change cannot widen it.
const ROUND: u32 = 16;
/// Readings in an era: enough for most cycles to come round.
const ERA: u32 = 256;
const ERA_MEMORY: u32 = 16;
/// To be news, readings must leave the range by this share of its width, and by all of it again while it is this
/// many readings old, or has been crossed this many times. A ramp or a random walk hardly ever crosses its range.
const WIDTH_MARGIN: f32 = 0.03;
const YOUNG_AGE: f32 = 300.0;
const YOUNG_CROSSINGS: f32 = 1.5;
/// The width counts as this many usual steps more than it is, which is about what noise alone spans.
const NOISE_STEPS: f32 = 6.0;
/// After this many crossings the stream is known to keep to its range, so an edge that creeps out is news too.
const STATIONARY: u16 = 24;
/// An edge that is never visited moves in by the range's width in this many readings.
const RANGE_MEMORY: f32 = 400_000.0;

/// A value counts as seen once two successive readings have reached it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct Envelope {
    current: Range,
    pub known: Range,
    age: u32,
    /// How many readings in a row have been outside.
    pub outside: u16,
    /// Trips from one end of the range to the other.
    crossings: u16,
    /// How far the range has crept since the last trip.
    creep: Surprise,
    pub states: States,
    /// The range before the last trip, and its time.
    pub settled: Range,
    pub crossed_at: Time,
    waiting: Range,
    era: Range,
    last_era_width: f32,
    /// How far short of each edge an era usually falls: little for a hard bound, such as a full tank, and much for a
    /// long tail. A new record may lie as far beyond.
    gaps: [f32; 2],
}

impl Envelope {
    /// Takes two successive levels. `step` is a usual one.
    #[inline(always)]
    pub fn push(&mut self, a: f32, b: f32, step: f32, time: Time) -> Surprise {
        let reached = Range { low: a.at_least(b), high: a.at_most(b) };
        self.current = self.current.with(reached);
        self.age = self.age.wrapping_add(1);
        if self.age.is_multiple_of(ROUND) {
            self.end_round(step, time);
        }
        if self.age < 4 * ROUND || (reached.high <= self.known.high && reached.low >= self.known.low) {
            self.outside = 0;
            return self.creep;
        }
        self.outside = self.outside.saturating_add(1);
        self.creep.max(Surprise::new(self.beyond(self.known, reached, step), Witness::Outside))
    }

    /// How far `outer` passes an edge of `inner`, as a signed share of the margin. That is more than a usual step, so
    /// that the next digit is no news.
    fn beyond(&self, inner: Range, outer: Range, step: f32) -> f32 {
        let share = WIDTH_MARGIN + YOUNG_AGE / self.age as f32 + YOUNG_CROSSINGS / (f32::from(self.crossings) + 1.0);
        let margin = |gap: f32| (share * (inner.width() + NOISE_STEPS * step) + gap).at_least((1.0 + share) * step);
        let fall = (inner.low - outer.low).at_least(0.0) / margin(self.gaps[0]);
        let rise = (outer.high - inner.high).at_least(0.0) / margin(self.gaps[1]);
        if rise > fall { rise } else { -fall }
    }

    #[inline(never)]
    fn end_round(&mut self, step: f32, time: Time) {
        let round = std::mem::replace(&mut self.waiting, std::mem::take(&mut self.current));
        let fade = self.known.width() * (ROUND as f32 / RANGE_MEMORY);
        let before = Range { low: self.known.low + fade, high: self.known.high - fade };
        self.known = before.with(round);
        self.states.fit(self.known);

        let (known, quarter) = (self.known, self.known.width() / 4.0);
        let rising = self.crossings.is_multiple_of(2);
        let has_crossed = if rising { round.high > known.high - quarter } else { round.low < known.low + quarter };
        if has_crossed {
            // Its parity says which way the next trip goes, so it steps back instead of saturating.
            self.crossings = self.crossings.checked_add(1).unwrap_or(u16::MAX - 1);
            (self.settled, self.crossed_at, self.creep) = (before, time, Surprise::default());
        } else if self.crossings >= STATIONARY {
            self.creep = Surprise::new(self.beyond(self.settled, known, step), Witness::Creep);
        }

        self.era = self.era.with(round);
        if self.age.is_multiple_of(ERA) && self.era.low.is_finite() {
            let (era, eras) = (std::mem::take(&mut self.era), (self.age / ERA).clamp(1, ERA_MEMORY) as f32);
            self.last_era_width = era.width();
            for (gap, short) in self.gaps.iter_mut().zip([era.low - known.low, known.high - era.high]) {
                *gap += (short.max(0.0) - *gap) / eras;
            }
        }
    }

    /// Whether the stream kept to this range, and the last era of a `later` one spanned about as much as an era did.
    pub fn is_as_wide_as(&self, later: &Self) -> bool {
        let usual = self.known.width() - self.gaps[0] - self.gaps[1];
        self.crossings >= STATIONARY && (later.last_era_width - usual).abs() < usual / 4.0
    }

    /// The origin has moved up by `by`.
    pub fn shift(&mut self, by: f32) {
        for range in [&mut self.current, &mut self.waiting, &mut self.era, &mut self.known, &mut self.settled] {
            range.shift(by);
        }
        self.states.shift(by);
    }

    /// Takes the range as it is now for the one that the stream keeps to.
    pub fn settle(&mut self) {
        (self.settled, self.creep) = (self.known, Surprise::default());
    }

    /// Carries on `since` the end of a change, without what it has not learned from yet, which belongs to that.
    pub fn resumed(mut self, since: Time) -> Self {
        self.settle();
        Self { current: Range::default(), waiting: Range::default(), states: self.states.resumed(since), ..self }
    }
}
