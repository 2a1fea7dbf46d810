//! Takes lone spikes out of a stream, and measures the sizes of step that tell a spike from noise.

use std::hint::select_unpredictable;

use serde::{Deserialize, Serialize};

use super::quick::{Quick, weight};
use crate::observation::Time;

/// A reading this many typical steps beyond both of its neighbours is a lone spike. Gaussian noise gets there too
/// seldom to lose any sensitivity. Spikes are taken for noise once about one reading in thirteen is one.
const SPIKE: f32 = 6.5;
/// A stride is no more than this many typical steps.
const STRIDE: f32 = 5.6;
/// The typical step is no more than this many quanta. The quantum resists wild steps, so one of them cannot then
/// switch despiking off for long.
const STEP_MOST: f32 = 100.0;
/// Readings in the typical step, and moves in the quantum.
const STEP_MEMORY: u8 = 64;
const QUANTUM_MEMORY: u8 = 32;
/// The tail rises by this share when a reading passes it and fades at every other, and so settles where one reading
/// in about 500 does. Two such readings in a row are then about as rare as a false alarm may be.
const TAIL_RISE: f32 = 0.2;
const TAIL_MEMORY: f32 = 3000.0;
/// Until about this many readings, the tail may double at a time.
const TAIL_YOUTH: f32 = 100.0;
/// The tail stays within this many spike limits, so that frequent sentinels cannot blind the sensor.
const TAIL_MOST: f32 = 4.0;
/// The first readings yield nothing: one is held back, and two only vouch for the next.
pub const UNUSED_READINGS: u32 = 3;
/// Differences of readings, and small multiples of those, stay finite below this.
pub const LARGEST: f64 = f64::MAX / 65536.0;

/// Holds each reading back until the next shows whether it was a lone spike.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Despiker {
    /// The last reading let through, the one held, and the raw step that led to that.
    passed: f64,
    held: f64,
    held_at: Time,
    raw_step: f64,
    typical_step: f64,
    quantum: f64,
    tail: f64,
    seen: u32,
    steps: u8,
    moves: u8,
}

/// A reading that is no lone spike.
pub struct Clean {
    pub time: Time,
    pub value: f64,
    pub previous: f64,
    /// The reading after it, not yet checked.
    pub next: f64,
    /// The step that led to it, with a spike or a jump counting for no more than noise could.
    pub stride: f64,
    /// The usual size of a step that is not zero: the last digit, if the stream is quantised.
    pub quantum: f64,
    /// How far beyond both neighbours a rare but normal reading lies.
    pub tail: f64,
}

impl Despiker {
    /// The reading before this one, cleaned.
    #[inline]
    pub fn push(&mut self, time: Time, reading: f64) -> Option<Clean> {
        let next = reading.between(-LARGEST, LARGEST);
        let (previous, held, held_at, raw_step) = (self.passed, self.held, self.held_at, self.raw_step);
        (self.held, self.held_at, self.raw_step) = (next, time, (next - held).abs());
        self.seen = self.seen.saturating_add(1);

        let median = held.between(previous, next);
        let (protrusion, limit) = ((held - median).abs(), f64::from(SPIKE) * self.typical_step);
        let value = if self.seen > 2 && protrusion > limit { median } else { held };
        self.passed = value;
        if self.seen <= UNUSED_READINGS {
            return None;
        }
        let moved = (value - previous).abs();
        self.learn_quantum(moved);
        self.learn_tail(protrusion, limit);
        self.steps = (self.steps + 1).min(STEP_MEMORY);
        self.typical_step += (moved.at_least(raw_step.at_most(limit)) - self.typical_step)
            * f64::from(weight(self.steps.into(), STEP_MEMORY.into()));
        self.typical_step = self.typical_step.at_most(f64::from(STEP_MOST) * self.quantum);
        if self.typical_step < 1e-9 * self.quantum {
            self.typical_step = 0.0;
        }
        let stride = moved.at_least(raw_step).at_most(f64::from(STRIDE) * self.typical_step);
        Some(Clean { time: held_at, value, previous, next, stride, quantum: self.quantum, tail: self.tail })
    }

    #[inline]
    fn learn_quantum(&mut self, moved: f64) {
        if moved == 0.0 {
            return;
        }
        self.moves = (self.moves + 1).min(QUANTUM_MEMORY);
        // A move far below the quantum is mostly jitter, such as timing adds to the rate of a counter.
        let lesson =
            select_unpredictable(moved < self.quantum / 4.0, 0.75 * self.quantum, moved.at_most(8.0 * self.quantum));
        self.quantum = match self.moves {
            1 => moved,
            2..4 => moved.at_most(self.quantum),
            moves => self.quantum + (lesson - self.quantum) * f64::from(weight(moves.into(), QUANTUM_MEMORY.into())),
        };
    }

    #[inline]
    fn learn_tail(&mut self, protrusion: f64, limit: f64) {
        if protrusion > self.tail {
            let rise = f64::from(1.0 + TAIL_RISE + (TAIL_YOUTH / self.seen as f32).at_most(1.0));
            let most = (self.tail * rise).at_least(2.0 * self.typical_step).at_most(f64::from(TAIL_MOST) * limit);
            self.tail = protrusion.at_most(most).at_least(self.tail);
        } else if self.tail > 1e-9 * self.quantum {
            self.tail *= f64::from(1.0 - 1.0 / TAIL_MEMORY);
        }
    }

    /// The noise may have changed: learn it again quickly.
    pub fn restart(&mut self) {
        self.steps = self.steps.min(2);
    }

    /// The first readings were misleading.
    pub fn start_again(&mut self) {
        self.restart();
        self.tail = 0.0;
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
