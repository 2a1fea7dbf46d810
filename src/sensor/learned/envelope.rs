//! The range of everything seen. On a stream that cycles or switches, leaving it says more than any one step does.

use serde::{Deserialize, Serialize};

use super::quick::Quick;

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
/// They must also leave it by a little more than a usual step, so that the next digit is no news, and than the gap.
const STEP_MARGIN: f32 = 1.06;
const GAP_MARGIN: f32 = 1.1;
/// An edge that is never visited moves in by the range's width in this many readings.
const RANGE_MEMORY: f32 = 400_000.0;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Range {
    low: f32,
    high: f32,
}

impl Default for Range {
    fn default() -> Self {
        Self { low: f32::INFINITY, high: f32::NEG_INFINITY }
    }
}

impl Range {
    fn with(self, other: Self) -> Self {
        Self { low: self.low.at_most(other.low), high: self.high.at_least(other.high) }
    }

    fn width(self) -> f32 {
        (self.high - self.low).max(0.0)
    }
}

/// A value counts as seen once two successive readings have reached it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Envelope {
    current: Range,
    known: Range,
    age: u32,
    /// How many readings in a row have been outside.
    pub outside: u16,
    /// Trips from one end of the range to the other.
    crossings: u16,
    waiting: Range,
    era: Range,
    /// How far short of each edge an era usually falls: little for a hard bound, such as a full tank, and much for a
    /// long tail. A new record may lie as far beyond.
    gaps: [f32; 2],
}

impl Envelope {
    /// How far two successive readings both lie outside, as a signed share of the margin. `step` is a usual one.
    #[inline]
    pub fn push(&mut self, a: f32, b: f32, step: f32) -> f32 {
        let reached = Range { low: a.at_least(b), high: a.at_most(b) };
        self.current = self.current.with(reached);
        self.age = self.age.wrapping_add(1);
        if self.age.is_multiple_of(ROUND) {
            self.end_round();
        }
        let (above, below) = (reached.high - self.known.high, reached.low - self.known.low);
        if self.age < 4 * ROUND || (above <= 0.0 && below >= 0.0) {
            self.outside = 0;
            return 0.0;
        }
        self.outside = self.outside.saturating_add(1);
        let (excess, gap) = if above > 0.0 { (above, self.gaps[1]) } else { (below, self.gaps[0]) };
        let share = WIDTH_MARGIN + YOUNG_AGE / self.age as f32 + YOUNG_CROSSINGS / (f32::from(self.crossings) + 1.0);
        excess / (share * self.known.width() + GAP_MARGIN * gap + STEP_MARGIN * step)
    }

    fn end_round(&mut self) {
        let round = std::mem::replace(&mut self.waiting, std::mem::take(&mut self.current));
        let fade = self.known.width() * (ROUND as f32 / RANGE_MEMORY);
        self.known = Range { low: self.known.low + fade, high: self.known.high - fade }.with(round);
        let (known, quarter) = (self.known, self.known.width() / 4.0);
        let rising = self.crossings.is_multiple_of(2);
        let has_crossed = if rising { round.high > known.high - quarter } else { round.low < known.low + quarter };
        self.crossings = self.crossings.saturating_add(has_crossed.into());

        self.era = self.era.with(round);
        if self.age.is_multiple_of(ERA) && self.era.low.is_finite() {
            let (era, eras) = (std::mem::take(&mut self.era), (self.age / ERA).clamp(1, ERA_MEMORY) as f32);
            for (gap, short) in self.gaps.iter_mut().zip([era.low - known.low, known.high - era.high]) {
                *gap += (short.max(0.0) - *gap) / eras;
            }
        }
    }

    /// The origin has moved up by `by`.
    pub fn shift(&mut self, by: f32) {
        for range in [&mut self.current, &mut self.waiting, &mut self.era, &mut self.known] {
            *range = Range { low: range.low - by, high: range.high - by };
        }
    }

    /// Without what it has not learned from yet, which belongs to a change.
    pub fn before_change(self) -> Self {
        Self { current: Range::default(), waiting: Range::default(), ..self }
    }
}
