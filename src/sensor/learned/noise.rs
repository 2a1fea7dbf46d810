//! How noisy a stream is, lately and as a habit, and the least that this allows any bar to be.

use serde::{Deserialize, Serialize};

use super::despike::Clean;
use super::frame::Frame;
use super::quick::{Quick, flush, weight};
use super::scan::FINEST_SPREAD;

/// Readings in a block, which is what the finest scale of spread takes. Noise changes slowly, so it is reviewed once a
/// block.
const BLOCK: u64 = 1 << FINEST_SPREAD;
/// Blocks in the recent noise and in the usual noise.
const RECENT: u32 = 50;
const USUAL: u32 = 2500;
/// Bars are doubled at this age, and fall fast from there: at first a random walk can pass for white noise.
const NEWBORN: f32 = 32.0;
/// The least bar for level, in quanta: a constant that moves by its last digit must stay there for six readings.
const LEVEL_FLOOR: f32 = 2.1;
/// And in tails, so that three large readings that meet by chance are no news. For Gaussian noise this is below the
/// bar that its variance sets.
const TAIL_FLOOR: f32 = 1.3;
/// The least bar for spread, in root quanta, for a stream that seldom moves and so is far from Gaussian.
const SPREAD_FLOOR: f32 = 3.0;

/// All in the units of the scan's frame.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Noise {
    pub quantum: f32,
    tail_floor: f32,
    /// The factor by which this regime's noise raises the bars.
    pub gain: f32,
    /// Spread is judged by the roots of strides, whose tails are short. These are the block's.
    roots: [f32; BLOCK as usize],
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
        let slot = ((age - 1) % BLOCK) as usize;
        // A block is learned as the next begins, so that the step into a change is not taken for noise.
        if slot == 0 && age > 1 {
            self.tail_floor = TAIL_FLOOR * frame.inner(clean.tail);
            self.review(age, seen);
        }
        self.roots[slot] = frame.inner(clean.stride).sqrt();
    }

    #[inline(always)]
    fn review(&mut self, age: u64, seen: u64) {
        let power = self.roots.map(|root| root.powi(4)).iter().sum::<f32>() / BLOCK as f32;
        let (recent, usual) = (weight(age / BLOCK, RECENT), weight(seen / BLOCK, USUAL));
        self.recent_power = flush(self.recent_power + (power - self.recent_power) * recent);
        self.usual_power = flush(self.usual_power + (power - self.usual_power) * usual);
        self.usual_root = flush(self.usual_root + (self.root() - self.usual_root) * usual);

        // A stream that has hardly moved is no random walk.
        let restless = (self.usual_power / self.quantum.powi(2)).at_most(1.0);
        self.gain = 1.0 + restless * (NEWBORN * usual / BLOCK as f32).powi(8);
        // The bars were learned before the change, perhaps on less noise.
        if age < seen {
            let usual_power = self.usual_power + 0.1 * self.quantum * self.quantum;
            self.gain *= (self.recent_power / usual_power).sqrt().at_least(1.0);
        }
    }

    /// The mean root of the last block's strides.
    #[inline(always)]
    pub fn root(&self) -> f32 {
        self.roots.iter().sum::<f32>() / BLOCK as f32
    }

    /// For a step.
    #[inline(always)]
    pub fn jump_floor(&self) -> f32 {
        LEVEL_FLOOR * self.quantum
    }

    #[inline(always)]
    pub fn level_floor(&self) -> f32 {
        self.jump_floor().at_least(self.tail_floor)
    }

    #[inline(always)]
    pub fn spread_floor(&self) -> f32 {
        SPREAD_FLOOR * (self.quantum.sqrt() - self.usual_root / 2.0).at_least(1e-6)
    }
}
