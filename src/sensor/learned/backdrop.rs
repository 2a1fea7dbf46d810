//! What someone who looks at a chart would hold a move against: the other moves in view, and the height of the chart.
//!
//! Unlike a channel, it counts spikes and faults in full, and never starts again.

use serde::{Deserialize, Serialize};
use wide::i16x8;

use super::channel::MEMORY;
use super::lanes::{Bounded, Lanes, Rates, TINY, narrow, widen};

/// Readings in a block. One counts only when the next has ended, so a move is compared with what came before it.
const BLOCK: u32 = 8;
/// The largest move is kept four times over, and shrinks by an eighth of an octave once in so many blocks. So it
/// halves in 64, 256, 1,024 and 4,096 readings.
const SPANS: [u32; 4] = [1, 4, 16, 64];

/// A pair has the downward side first, with its sign turned. What every reading touches comes first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct Backdrop {
    /// Averages of the readings as they came, less the newest.
    fast: Lanes,
    slow: Lanes,
    /// The largest moves in this block.
    peaks: [Lanes; 2],
    mean: f32,
    block: Block,
    last_block: Block,
    variance: f32,
    /// The lowest and highest readings, slowly forgotten.
    bounds: [f32; 2],
    last_peaks: [i16x8; 2],
    largest: [[i16x8; SPANS.len()]; 2],
}

/// Its readings, less the mean.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Block {
    sum: f32,
    squares: f32,
    bounds: [f32; 2],
}

impl Backdrop {
    /// As if it had long read `level`, with noise of this standard deviation.
    pub fn new(level: f32, deviation: f32) -> Self {
        let bounds = [level - 3.0 * deviation, level + 3.0 * deviation];
        Self { mean: level, variance: deviation * deviation, bounds, ..Self::default() }
    }

    /// Takes a `value` that lies `step` above the last.
    #[inline(always)]
    pub fn push(&mut self, value: f32, step: f32, age: u32) {
        let (rates, step) = (Rates::after(age), Lanes::splat(step + TINY));
        self.fast = (self.fast - step) * (1.0 - rates.fast);
        self.slow = (self.slow - step) * (1.0 - rates.slow);
        self.peaks = [self.peaks[0].fast_max(-self.moves()), self.peaks[1].fast_max(self.moves())];
        let (Block { sum, squares, bounds: [low, high] }, off) = (self.block, value - self.mean);
        self.block =
            Block { sum: sum + off, squares: squares + off * off, bounds: [low.at_most(off), high.at_least(off)] };
        if age.is_multiple_of(BLOCK) {
            self.end_block(age / BLOCK);
        }
    }

    fn end_block(&mut self, count: u32) {
        let peaks = std::mem::replace(&mut self.last_peaks, std::mem::take(&mut self.peaks).map(narrow));
        for (largest, peak) in self.largest.iter_mut().zip(peaks) {
            for (largest, span) in largest.iter_mut().zip(SPANS) {
                *largest = (*largest - i16x8::splat(16 * i16::from(count.is_multiple_of(span)))).max(peak);
            }
        }
        let block = std::mem::replace(&mut self.last_block, std::mem::take(&mut self.block));
        let [low, high] = self.bounds.map(|end| end + (self.mean - end) * (BLOCK as f32 / 4.0 / MEMORY));
        self.bounds = [low.at_most(self.mean + block.bounds[0]), high.at_least(self.mean + block.bounds[1])];
        let rate = 1.0 / (count as f32 * BLOCK as f32).at_most(MEMORY);
        self.variance += (block.squares - BLOCK as f32 * self.variance) * rate + TINY;
        self.mean += block.sum * rate;
    }

    /// Each fast average against its baseline.
    #[inline(always)]
    pub fn moves(&self) -> Lanes {
        self.fast - self.slow
    }

    /// The largest earlier moves one way, from the most recent past to the longest.
    #[inline(always)]
    pub fn largest(&self, is_up: bool) -> [Lanes; SPANS.len()] {
        self.largest[usize::from(is_up)].map(widen)
    }

    #[inline(always)]
    pub fn deviation(&self) -> f32 {
        self.variance.sqrt()
    }

    #[inline(always)]
    pub fn height(&self) -> f32 {
        self.bounds[1] - self.bounds[0]
    }
}
