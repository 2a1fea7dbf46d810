//! A machine that switches on and off has a wide range and large habitual steps, which hide two of its commonest
//! faults: running at a level between its two states, and no longer switching.

use serde::{Deserialize, Serialize};

use super::quick::{Quick, flush};
use super::range::Range;
use super::surprise::{Surprise, Witness};
use crate::observation::Time;

/// Nothing is judged before this many switches, and the margins are then twice what they will be.
const FEW_SWITCHES: f32 = 16.0;
/// Spells over which a state is forgotten. Its longest spell lasts eight times as long, as it stands for a rare event.
const SPELL_MEMORY: f32 = 200.0;
/// Each state must have this share of the time, or it is a burst, and what lies between them must have less.
const LEAST_SHARE: f32 = 0.1;
/// Two readings this share of the range apart are a switch under way.
const NEAR: f32 = 0.1;
/// To be news, two readings lie this share of the range beyond their state, and half as far again as it reaches.
const DEPTH: f32 = 0.05;
/// A spell must pass the longest by this many times what that passes the mean by. If switches come at random, about
/// one spell in 30,000 does, and a regular machine is held to its rhythm.
const OVERSTAY: f32 = 1.5;
/// A reading this share of the range from its state has switched.
const SWITCHED: f32 = 0.6;
/// When the range has grown by this factor, the states are other ones.
const OUTGROWN: f32 = 1.5;
/// A stream that has switched this often, much of it by way of the middle, is not followed until its range grows.
const NO_MACHINE_AFTER: f32 = 50.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Verdict {
    Undecided,
    Machine,
    #[default]
    NoMachine,
}

/// A spell in one state, or the sum of many.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Spells {
    readings: f32,
    /// Those in the middle half of the range.
    between: f32,
    longest: f32,
    /// The farthest from its end of the range that two successive readings have been.
    reach: f32,
}

/// The two ends of a range.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct States {
    verdict: Verdict,
    is_high: bool,
    switches: f32,
    range: Range,
    first_width: f32,
    /// It is learned when it ends, so that it cannot raise its own bar.
    spell: Spells,
    states: [Spells; 2],
    pub switched_at: Time,
}

impl States {
    /// Follows the `known` range, or starts afresh if it is no longer the one that the states are the ends of.
    pub fn fit(&mut self, known: Range) {
        if known.width() > OUTGROWN * self.first_width {
            *self = Self { first_width: known.width(), verdict: Verdict::Undecided, ..Self::default() };
        } else if self.verdict != Verdict::NoMachine {
            self.states[0].reach += (self.range.low - known.low).max(0.0);
            self.states[1].reach += (known.high - self.range.high).max(0.0);
        }
        self.range = known;
    }

    /// Takes two successive readings, the newer first.
    #[inline(always)]
    pub fn push(&mut self, a: f32, b: f32, time: Time) -> Surprise {
        if self.verdict == Verdict::NoMachine { Surprise::default() } else { self.follow(a, b, time) }
    }

    fn follow(&mut self, a: f32, b: f32, time: Time) -> Surprise {
        let inward = |x: f32| if self.is_high { self.range.high - x } else { x - self.range.low };
        let (newer, older, width) = (inward(a), inward(b), self.range.width());
        self.spell.readings += 1.0;
        if newer > SWITCHED * width {
            self.switch(time);
            return Surprise::default();
        }
        self.spell.between += f32::from(newer > 0.25 * width);
        let reach = if (newer - older).abs() < NEAR * width { newer.at_most(older) } else { 0.0 };
        self.spell.reach = self.spell.reach.at_least(reach);
        if self.verdict != Verdict::Machine {
            return Surprise::default();
        }

        let (here, there) = (self.states[usize::from(self.is_high)], self.states[usize::from(!self.is_high)]);
        let trust = self.switches / (self.switches + FEW_SWITCHES) * if self.is_high { 1.0 } else { -1.0 };
        let depth = (reach - here.reach).at_most(width - reach - there.reach).at_least(0.0);
        let beyond_usual = here.longest - here.readings / (self.switches / 2.0);
        let margin = (OVERSTAY * beyond_usual).at_least(here.longest / 4.0 + 1.0);
        let overstay = (self.spell.readings - here.longest).at_least(0.0) / margin;
        Surprise::new(-trust * depth / (DEPTH * width + here.reach / 2.0), Witness::Between)
            .max(Surprise::new(trust * overstay, Witness::Overstay))
    }

    fn switch(&mut self, time: Time) {
        let (spell, state) = (std::mem::take(&mut self.spell), &mut self.states[usize::from(self.is_high)]);
        let kept = 1.0 - 1.0 / SPELL_MEMORY;
        *state = Spells {
            readings: kept * state.readings + spell.readings,
            between: flush(kept * state.between) + spell.between,
            longest: ((1.0 - 0.125 / SPELL_MEMORY) * state.longest).max(spell.readings),
            reach: flush(kept * state.reach).max(spell.reach),
        };
        self.switches += 1.0 - self.switches / (2.0 * SPELL_MEMORY);
        (self.is_high, self.switched_at) = (!self.is_high, time);

        let [low, high] = self.states;
        let (least, between) = (LEAST_SHARE * (low.readings + high.readings), low.between + high.between);
        // A few readings can miss the middle by chance.
        let has_two_states = low.readings.min(high.readings) > least && between + FEW_SWITCHES < least;
        self.verdict = match self.switches {
            switches if switches >= FEW_SWITCHES && has_two_states => Verdict::Machine,
            switches if switches >= NO_MACHINE_AFTER && between > 2.0 * least => Verdict::NoMachine,
            _ => Verdict::Undecided,
        };
    }

    /// Readings since the last switch.
    pub fn spell(&self) -> f32 {
        self.spell.readings
    }

    /// The middle of the state that is nearer to `level`, and the standard deviation about it.
    pub fn nearer(&self, level: f32) -> (f32, f32) {
        let is_high = level > self.range.middle();
        let half = self.states[usize::from(is_high)].reach / 2.0;
        let middle = if is_high { self.range.high - half } else { self.range.low + half };
        (middle, (half / 2.0).max(self.range.width() / 100.0))
    }

    /// The levels that count as the state which is farther from `level`.
    pub fn farther(&self, level: f32) -> Range {
        let (is_high, near) = (level < self.range.middle(), NEAR * self.range.width());
        let reach = self.states[usize::from(is_high)].reach + near;
        let Range { low, high } = self.range;
        if is_high {
            Range { low: high - reach, high: high + near }
        } else {
            Range { low: low - near, high: low + reach }
        }
    }

    /// The mean level over both states, and the standard deviation about it.
    pub fn mixture(&self) -> (f32, f32) {
        let [low, high] = [self.range.low, self.range.high].map(|end| self.nearer(end).0);
        let share = self.states[1].readings / (self.states[0].readings + self.states[1].readings);
        (low + share * (high - low), (share * (1.0 - share)).sqrt() * (high - low))
    }

    /// The origin has moved up by `by`.
    pub fn shift(&mut self, by: f32) {
        self.range.shift(by);
    }

    /// Carries on `since` the end of a change, without the spell that belongs to that.
    pub fn resumed(self, since: Time) -> Self {
        Self { spell: Spells::default(), switched_at: since, ..self }
    }
}
