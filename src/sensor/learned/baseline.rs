//! A fading mean of blocks, which follows a slope when there clearly is one.

use serde::{Deserialize, Serialize};

use super::quick::{Quick, flush};

/// Blocks that it remembers: enough that its own noise adds little to that of a window of four.
const MEMORY: usize = 32;

/// What depends only on how many blocks it has seen.
#[derive(Clone, Copy)]
struct Weights {
    /// Of the newest block, and that times its lead over the mean of the others.
    gain: f32,
    leverage: f32,
    /// The mean age of the blocks, and one over the variance of their ages.
    lag: f32,
    per_span: f32,
    /// The sum of the squared weights, which is the variance of the mean in blocks' variances.
    noise: f32,
}

/// Long enough to converge in an `f32`: a steep ramp magnifies any error in the lag.
static WEIGHTS: [Weights; 16 * MEMORY] = {
    let mut table = [Weights { gain: 1.0, leverage: 0.0, lag: 0.0, per_span: 0.0, noise: 1.0 }; 16 * MEMORY];
    let (mut blocks, mut span) = (2, 0.0);
    while blocks < table.len() {
        let Weights { lag, noise, .. } = table[blocks - 1];
        let gain = 1.0 / if blocks < MEMORY { blocks } else { MEMORY } as f32;
        let keep = 1.0 - gain;
        span = keep * (span + gain * (lag + 1.0) * (lag + 1.0));
        let (leverage, noise) = (gain * (lag + 1.0), keep * keep * noise + gain * gain);
        table[blocks] = Weights { gain, leverage, lag: keep * (lag + 1.0), per_span: 1.0 / span, noise };
        blocks += 1;
    }
    table
};

#[inline(always)]
fn weights(blocks: u64) -> &'static Weights {
    &WEIGHTS[blocks.min(WEIGHTS.len() as u64 - 1) as usize]
}

/// A weighted least-squares fit of blocks against time. Its owner counts the blocks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Baseline {
    pub mean: f32,
    variance: f32,
    covariance: f32,
}

/// A baseline carried forward to the present.
#[derive(Clone, Copy)]
pub struct Line {
    now: f32,
    /// Its rise a block.
    slope: f32,
    /// Its variance, in blocks' variances.
    pub noise: f32,
}

impl Line {
    /// Its value `age` blocks ago.
    #[inline(always)]
    pub fn at(&self, age: f32) -> f32 {
        self.now - self.slope * age
    }
}

impl Baseline {
    /// Adds a block after `older` others. With none, it starts afresh.
    #[inline(always)]
    pub fn push(&mut self, block: f32, older: u64) {
        if older == 0 {
            *self = Self { mean: block, ..Self::default() };
            return;
        }
        let (&Weights { gain, leverage, .. }, offset) = (weights(older + 1), block - self.mean);
        self.mean += gain * offset;
        self.variance = (1.0 - gain) * (self.variance + gain * offset * offset);
        self.covariance = (1.0 - gain) * (self.covariance + leverage * offset);
    }

    /// Due every hundred blocks or so: see [`flush`].
    pub fn flush(&mut self) {
        [self.mean, self.variance, self.covariance] = [self.mean, self.variance, self.covariance].map(flush);
    }

    /// The fit to `blocks` blocks, `ahead` blocks on. Its slope counts only as far as the slope's t² exceeds `doubt`.
    #[inline(always)]
    pub fn line(&self, blocks: u64, ahead: f32, doubt: f32) -> Line {
        let weights = weights(blocks);
        let (fitted, slope_noise) = (self.covariance * weights.per_span, weights.noise * weights.per_span);
        let by_chance = doubt * slope_noise * (self.variance - fitted * self.covariance).at_least(0.0);
        if fitted * fitted <= by_chance {
            return Line { now: self.mean, slope: 0.0, noise: weights.noise };
        }
        let trust = 1.0 - by_chance / (fitted * fitted);
        let (slope, lead) = (trust * fitted, weights.lag + ahead);
        Line { now: self.mean + slope * lead, slope, noise: weights.noise + trust * slope_noise * lead * lead }
    }
}
