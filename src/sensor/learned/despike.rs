//! Takes lone spikes out of a stream, and measures the sizes of step that tell a spike from noise.

use std::hint::select_unpredictable;

use serde::{Deserialize, Serialize};

use super::quick::{Quick, weight};
use crate::observation::Time;

/// A reading this many typical steps beyond both of its neighbours is a lone spike. Gaussian noise gets there too
/// seldom to lose any sensitivity. Spikes are taken for noise once about one reading in sixteen is one.
const SPIKE: f64 = 8.0;
/// A steadied reading is within this many quanta of the median of five, which Gaussian noise nearly always is.
const STEADY: f64 = 2.5;
/// The typical step is no more than this many quanta. The quantum resists wild steps, so one of them cannot then
/// switch despiking off for long.
const STEP_MOST: f64 = 100.0;
/// One move teaches the quantum no more than this many of itself. One under a quarter of it is mostly jitter, such as
/// timing adds to the rate of a counter, and teaches it this many.
const MOVE_MOST: f64 = 6.0;
const JITTER: f64 = 0.9;
/// Readings in the typical step, and moves in the quantum.
const STEP_MEMORY: u8 = 64;
const QUANTUM_MEMORY: u8 = 32;
/// The tail rises by this factor when a reading passes it, and fades over this many readings, as does the last spike.
/// So it settles where one reading in about 500 passes it.
const TAIL_RISE: f64 = 1.3;
const TAIL_MEMORY: u32 = 2000;
/// A reading this many quanta out is no part of the tail or the spread, so that frequent ones cannot blind the sensor.
const SENTINEL: f64 = 20.0;
/// Readings between two fadings.
const FADE_EVERY: u32 = 16;
/// The first readings yield nothing: one is held back, and two only vouch for the next.
pub const UNUSED_READINGS: u32 = 3;
/// Differences of readings, and small multiples of those, stay finite below this.
pub const LARGEST: f64 = f64::MAX / 65536.0;

/// Holds each reading back until the next shows whether it was a lone spike.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Despiker {
    /// The last readings let through, newest first.
    passed: [f64; 3],
    /// The reading held, and the raw step that led to it.
    held: f64,
    held_at: Time,
    raw_step: f64,
    typical_step: f64,
    quantum: f64,
    tail: f64,
    spike: f64,
    seen: u32,
    steps: u8,
    moves: u8,
}

/// A reading that is no lone spike.
pub struct Clean {
    pub time: Time,
    pub value: f64,
    /// The value, pulled in towards its neighbours: it takes three readings in five to carry this far.
    pub steady: f64,
    pub previous: f64,
    /// The reading after it, not yet checked.
    pub next: f64,
    /// The step that led to it, with a spike or a jump counting for no more than noise could.
    pub stride: f64,
    /// The usual size of a step that is not zero: the last digit, if the stream is quantised.
    pub quantum: f64,
    /// How far beyond both neighbours a rare but normal reading lies, and how far the last lone spike lay.
    pub tail: f64,
    pub spike: f64,
}

impl Despiker {
    /// The reading before this one, cleaned.
    #[inline(always)]
    pub fn push(&mut self, time: Time, reading: f64) -> Option<Clean> {
        let next = reading.between(-LARGEST, LARGEST);
        let ([previous, a, b], held, held_at, raw_step) = (self.passed, self.held, self.held_at, self.raw_step);
        (self.held, self.held_at, self.raw_step) = (next, time, (next - held).abs());
        self.seen = self.seen.saturating_add(1);

        let (low, high) = (previous.at_most(next), previous.at_least(next));
        let median = held.at_least(low).at_most(high);
        let (protrusion, limit) = ((held - median).abs(), SPIKE * self.typical_step);
        let is_spike = self.seen > 2 && protrusion > limit;
        let value = if is_spike { median } else { held };
        self.passed = [value, previous, a];
        if self.seen <= UNUSED_READINGS {
            self.passed = [value; 3];
            return None;
        }
        let moved = (value - previous).abs();
        self.learn_quantum(moved);
        self.learn_step(moved.at_least(raw_step.at_most(limit)));
        // The top of a jump is not lone.
        if (is_spike || protrusion > self.tail) && moved < limit {
            self.learn_tail(protrusion, is_spike);
        }
        if self.seen.is_multiple_of(FADE_EVERY) {
            self.fade();
        }

        let Self { quantum, tail, spike, .. } = *self;
        let median_of_five = value.between(a.at_most(b).at_least(low), a.at_least(b).at_most(high));
        let steady = value.at_least(median_of_five - STEADY * quantum).at_most(median_of_five + STEADY * quantum);
        let stride = if raw_step < SENTINEL * quantum { moved.at_least(raw_step) } else { moved };
        let stride = stride.at_most(SPIKE * self.typical_step);
        Some(Clean { time: held_at, value, steady, previous, next, stride, quantum, tail, spike })
    }

    #[inline(always)]
    fn learn_quantum(&mut self, moved: f64) {
        if moved == 0.0 {
            return;
        }
        let lesson = select_unpredictable(
            moved < self.quantum / 4.0,
            JITTER * self.quantum,
            moved.at_most(MOVE_MOST * self.quantum),
        );
        if self.moves == QUANTUM_MEMORY {
            return self.quantum += (lesson - self.quantum) / f64::from(QUANTUM_MEMORY);
        }
        self.moves += 1;
        self.quantum = match self.moves {
            1 => moved,
            2..4 => moved.at_most(self.quantum),
            moves => self.quantum + (lesson - self.quantum) / f64::from(moves),
        };
    }

    #[inline(always)]
    fn learn_step(&mut self, step: f64) {
        self.steps = (self.steps + 1).min(STEP_MEMORY);
        let weight = f64::from(weight(self.steps.into(), STEP_MEMORY.into()));
        self.typical_step = (self.typical_step + (step - self.typical_step) * weight).at_most(STEP_MOST * self.quantum);
    }

    #[cold]
    fn learn_tail(&mut self, protrusion: f64, is_spike: bool) {
        if protrusion < SENTINEL * self.quantum {
            let most = (TAIL_RISE * self.tail).at_least(2.0 * self.quantum);
            self.tail = protrusion.at_most(most).at_least(self.tail);
        }
        if is_spike {
            self.spike = protrusion;
        }
    }

    /// Sizes that are fading away stop at zero, short of the subnormal range, where arithmetic is slow.
    fn fade(&mut self) {
        let kept = 1.0 - f64::from(FADE_EVERY) / f64::from(TAIL_MEMORY);
        for (size, kept) in [(&mut self.tail, kept), (&mut self.spike, kept), (&mut self.typical_step, 1.0)] {
            *size = if *size < 1e-9 * self.quantum { 0.0 } else { *size * kept };
        }
    }

    /// The noise may have changed: learn it again quickly.
    pub fn restart(&mut self) {
        self.steps = self.steps.min(2);
    }

    /// The first readings were misleading.
    pub fn start_again(&mut self) {
        self.restart();
        (self.tail, self.spike, self.passed) = (0.0, 0.0, [self.passed[0]; 3]);
    }

    /// Whether it has moved often enough to know its usual step.
    pub fn is_restless(&self) -> bool {
        self.moves == QUANTUM_MEMORY
    }

    pub fn seen(&self) -> u32 {
        self.seen
    }

    pub fn newest(&self) -> Time {
        self.held_at
    }
}
