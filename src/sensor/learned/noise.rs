//! How noisy a stream is, lately and as a habit, and the least that this allows any bar to be.

use serde::{Deserialize, Serialize};

use super::despike::Clean;
use super::frame::Frame;
use super::quick::{Quick, flush, weight};

/// Readings in the recent noise and in the usual noise.
const RECENT: u32 = 200;
const USUAL: u32 = 10_000;
/// Noise this many times the usual begins to raise the bars. They end a margin above it, as it is only an estimate.
const LOUD: f32 = 1.35;
const LOUD_MARGIN: f32 = 1.15;
/// Less is enough once a new regime has had half of `RECENT`: its noise is likely to differ, and is known by then.
const LOUD_AFTER_CHANGE: f32 = 1.1;
/// Bars are doubled this many readings into a regime, whose noise is not known yet.
const FRESH: f32 = 3.75;
/// Bars are higher by this much for each reading that a sensor is short of this age: in its first few dozen readings
/// a random walk can pass for white noise.
const NEWBORN: u64 = 40;
const NEWBORN_CAUTION: f32 = 0.05;
/// The least bar for level, in quanta: a constant that moves by its last digit must stay there for six readings.
const LEVEL_FLOOR: f32 = 2.1;
/// The least bar for spread, in root quanta, for a stream that seldom moves and so is far from Gaussian.
const SPREAD_FLOOR: f32 = 2.8;
/// The least bar for two readings, which two from the tail would seldom reach, is this many tails less this many
/// quanta. For Gaussian noise that is below the bar which its variance sets.
const TAIL_FLOOR: f32 = 2.4;
const TAIL_LESS: f32 = 2.9;

/// All in the units of the scan's frame.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Noise {
    pub quantum: f32,
    pub tail_floor: f32,
    /// The factor by which this regime's noise raises the bars.
    pub gain: f32,
    /// Spread is judged by the roots of strides, whose tails are short. These are the last four, by age modulo four.
    roots: [f32; 4],
    pub usual_root: f32,
    /// The mean squared stride.
    recent_power: f32,
    usual_power: f32,
}

impl Noise {
    /// `clean` is the `age`th reading of its regime, and the `seen`th in all.
    #[inline(always)]
    pub fn push(&mut self, clean: &Clean, frame: &Frame, age: u64, seen: u64) {
        self.quantum = frame.inner(clean.quantum).at_least(1e-9);
        self.tail_floor = TAIL_FLOOR * frame.inner(clean.tail) - TAIL_LESS * self.quantum;
        // Two readings late, so that the step into a change is not taken for noise.
        let root = self.roots[(age as usize + 2) % 4];
        self.roots[age as usize % 4] = frame.inner(clean.stride).sqrt();
        if age > 2 {
            let (power, recent, usual) = (root.powi(4), weight(age - 2, RECENT), weight(seen - 2, USUAL));
            self.recent_power = flush(self.recent_power + (power - self.recent_power) * recent);
            self.usual_power = flush(self.usual_power + (power - self.usual_power) * usual);
            self.usual_root = flush(self.usual_root + (root - self.usual_root) * usual);
        }

        self.gain = 1.0 + FRESH * weight(age, USUAL);
        if seen < NEWBORN {
            self.gain *= 1.0 + NEWBORN_CAUTION * (NEWBORN - seen) as f32;
        }
        let usual = self.usual_power + 0.1 * self.quantum * self.quantum;
        let loud = if age < seen && age > u64::from(RECENT / 2) { LOUD_AFTER_CHANGE } else { LOUD };
        if self.recent_power > loud * loud * usual {
            let louder = (self.recent_power / usual).sqrt();
            self.gain *= (1.0 + 3.0 * (louder - loud)).min(LOUD_MARGIN * louder);
        }
    }

    /// The mean root of the last four strides.
    #[inline(always)]
    pub fn root(&self) -> f32 {
        self.roots.iter().sum::<f32>() / 4.0
    }

    #[inline(always)]
    pub fn level_floor(&self) -> f32 {
        LEVEL_FLOOR * self.quantum
    }

    #[inline(always)]
    pub fn spread_floor(&self) -> f32 {
        SPREAD_FLOOR * (self.quantum.sqrt() - self.usual_root / 2.0).at_least(1e-6)
    }
}
