//! Watches for a jump, for leaving the known range, and for a shift of level or spread at every time scale.
//!
//! Scale `k` works on blocks of `2^k` readings and runs only when one is complete, so a reading costs three scales on
//! average however long the longest window is.

use serde::{Deserialize, Serialize};

use super::despike::Clean;
use super::envelope::Envelope;
use super::frame::{Frame, flush};
use super::gauge::{Belief, Gauge, Prior, Round};
use super::scale::{Context, LONG, Scale};
use crate::observation::Time;

/// Level is watched in blocks of 1 to 64 readings, so in windows of up to 384. Spread, in blocks of 2 to 32.
pub const SCALES: usize = 7;
pub const SPREAD_SCALES: usize = 5;
/// Readings before it judges any. With fewer, a random walk often passes for white noise.
pub const LEARNING: u64 = 28;
/// Readings into a regime before it judges any.
const REGIME_LEARNING: u64 = 8;
/// Bars in standard deviations, set so that together Gaussian noise passes them about once in a million readings.
/// Coarser scales test less often, so theirs are lower by `SIGMAS_FALL` each, for the first three.
const LEVEL_SIGMAS: f32 = 5.5;
const SIGMAS_FALL: f32 = 0.18;
const JUMP_SIGMAS: f32 = 5.5;
const SPREAD_SIGMAS: f32 = 5.3;
/// The least bars, in quanta and root quanta: a constant that moves by its last digit must stay there six readings.
const LEVEL_FLOOR: f32 = 2.1;
const SPREAD_FLOOR: f32 = 2.5;
/// The least bar in tails, which two rare readings in a row would just reach, and its fall with each doubling of the
/// window that dilutes them.
const TAIL_FLOOR: f32 = 1.5;
const TAIL_FALL: f32 = 0.8;
/// The samples that a finer scale is worth for a coarser one's variance. Single steps say little about wandering.
const FINER_WEIGHT: f32 = 4.0;
const STEPS_WEIGHT: f32 = 1.0;
/// The samples of confidence that a finer scale lends, halved at this block length: slow wandering shows only slowly.
const FINER_TRUST: f32 = 27.0;
const TRUST_HALVED_AT: f32 = 10.0;
/// Readings in the recent noise and in the usual noise.
const RECENT: f32 = 128.0;
const USUAL: f32 = 10000.0;
/// Noise this many times the usual begins to raise the bars, which end this far above it, as it is only an estimate.
const LOUD: f32 = 1.4;
const LOUD_MARGIN: f32 = 1.15;
/// Bars are doubled this many readings into a regime, whose noise is not known yet.
const FRESH: f32 = 4.0;
/// Blocks that a scale takes to see the whole of a change and learn from it.
const ABSORBING_BLOCKS: u32 = 14;

/// One of the statistics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Witness {
    #[default]
    Jump,
    Envelope,
    Level(u8),
    Spread(u8),
}

/// How far a statistic has got towards its bar: ±1 is there.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Surprise {
    pub share: f32,
    pub witness: Witness,
}

impl Surprise {
    #[inline]
    fn or(self, share: f32, witness: Witness) -> Self {
        if share.abs() > self.share.abs() { Self { share, witness } } else { self }
    }
}

/// Laid out as written, with what every reading touches first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct Scan {
    pub frame: Frame,
    /// Readings since learning began, and since the regime did.
    pub seen: u64,
    pub age: u64,
    /// Readings since a change that is being learned as a habit.
    absorbing: Option<u32>,
    /// The greatest now.
    pub surprise: Surprise,
    pub quantum: f32,
    /// The last two roots of strides, and their usual mean. The root is what spread is judged by: its tails are short.
    roots: [f32; 2],
    pub usual_root: f32,
    /// The mean squared stride.
    recent_power: f32,
    usual_power: f32,
    jump: Gauge,
    /// Of a step over √2, which on white noise has one reading's variance.
    pub steps: Belief,
    pub envelope: Envelope,
    /// The greatest surprise at each scale or any coarser one, so that a reading need not visit those.
    leaders: [Surprise; SCALES],
    pub levels: [Scale; SCALES],
    pub spreads: [Scale; SPREAD_SCALES],
    /// When each scale's last blocks began, by their count modulo `LONG`.
    pub starts: [[Time; LONG]; SCALES],
}

impl Scan {
    #[inline]
    pub fn push(&mut self, clean: &Clean) {
        if !self.frame.has_unit() {
            self.frame = Frame::new(clean.previous, clean.quantum);
        }
        if self.age.is_multiple_of(64) {
            self.recentre(clean.value);
        }
        self.seen += 1;
        self.age += 1;
        self.absorbing = self.absorbing.map(|age| age + 1).filter(|&age| age < ABSORBING_BLOCKS << SCALES);
        self.quantum = self.frame.inner(clean.quantum).max(1e-9);
        let (level, step) =
            (self.frame.inner(clean.value - self.frame.origin), self.frame.inner(clean.value - clean.previous));
        let tail_floor = TAIL_FLOOR * self.frame.inner(clean.tail);
        let gain = self.follow_noise(self.frame.inner(clean.stride));

        let jump = self.watch_jump(step, self.frame.inner(clean.next - clean.previous), gain, tail_floor);
        let outside = self.envelope.push(level, level - step, self.quantum);
        let outside = if self.is_absorbing(2) { 0.0 } else { outside };
        let greatest = self
            .watch_scales(level, clean.time, gain, tail_floor)
            .or(outside, Witness::Envelope)
            .or(jump, Witness::Jump);
        self.surprise = if self.seen > LEARNING && self.age > REGIME_LEARNING { greatest } else { Surprise::default() };
    }

    /// Returns the factor by which the noise of this regime raises the bars.
    #[inline]
    fn follow_noise(&mut self, stride: f32) -> f32 {
        // Two readings late, so that the step into a change is not taken for noise.
        let root = self.roots[1];
        self.roots = [stride.sqrt(), self.roots[0]];
        let per_age = 1.0 / self.age as f32;
        if self.age > 2 {
            let (power, recent) = (root.powi(4), 1.0 / ((self.age - 2) as f32).min(RECENT));
            let usual = 1.0 / ((self.seen - 2) as f32).min(USUAL);
            self.recent_power = flush(self.recent_power + (power - self.recent_power) * recent);
            self.usual_power = flush(self.usual_power + (power - self.usual_power) * usual);
            self.usual_root = flush(self.usual_root + (root - self.usual_root) * usual);
        }
        let usual = self.usual_power + 0.1 * self.quantum * self.quantum;
        let mut gain = 1.0;
        if self.recent_power > LOUD * LOUD * usual {
            let louder = (self.recent_power / usual).sqrt();
            gain = (1.0 + 3.0 * (louder - LOUD)).min(LOUD_MARGIN * louder);
        }
        gain * (1.0 + FRESH * per_age)
    }

    /// Judges a step as far as the next reading, `both` steps on, bears it out. On a stream that wanders, this is
    /// far keener than any comparison with a baseline.
    #[inline]
    fn watch_jump(&mut self, step: f32, both: f32, gain: f32, tail_floor: f32) -> f32 {
        use std::f32::consts::FRAC_1_SQRT_2;
        let (lasting, floor) = (both.clamp(step.min(0.0), step.max(0.0)), LEVEL_FLOOR * self.quantum);
        let share = self.jump.judge(lasting * FRAC_1_SQRT_2, gain, self.floor(0, floor.max(tail_floor)));
        self.jump.note(step * FRAC_1_SQRT_2);
        if self.age.is_multiple_of(4) {
            // Successive steps share a reading, so four are worth three.
            self.jump.learn(&Round { values: 4.0, samples: 3.0, readings: 4 }, self.lesson_floor(0, floor));
            let prior = Prior { white: f32::INFINITY, ..Prior::default() };
            self.steps = Belief { growth: 1.0, ..self.jump.calibrate(prior, JUMP_SIGMAS) };
        }
        share
    }

    /// Runs the scales whose blocks this reading completes, and returns the greatest surprise of all the scales.
    #[inline]
    fn watch_scales(&mut self, level: f32, time: Time, gain: f32, mut tail_floor: f32) -> Surprise {
        let completed = (self.age.trailing_zeros() as usize + 1).min(SCALES);
        let (mut level, mut root, mut start) = (level, (self.roots[0] + self.roots[1]) / 2.0, time);
        let pair = |scale: &Scale| (scale.blocks[0] + scale.blocks[1]) / 2.0;
        for k in 0..completed {
            let count = self.age >> k;
            self.starts[k][(count % LONG as u64) as usize] = start;
            start = self.starts[k][((count - 1) % LONG as u64) as usize];
            let context = self.level_context(k, gain, tail_floor);
            self.levels[k].push(level, &context);
            (level, tail_floor) = (pair(&self.levels[k]), tail_floor * TAIL_FALL);
            if (1..=SPREAD_SCALES).contains(&k) {
                let context = self.spread_context(k, context);
                self.spreads[k - 1].push(root, &context);
                root = pair(&self.spreads[k - 1]);
            }
        }
        let mut leader = self.leaders.get(completed).copied().unwrap_or_default();
        for k in (0..completed).rev() {
            leader = leader.or(self.levels[k].surprise, Witness::Level(k as u8));
            if (1..=SPREAD_SCALES).contains(&k) {
                leader = leader.or(self.spreads[k - 1].surprise, Witness::Spread(k as u8));
            }
            self.leaders[k] = leader;
        }
        leader
    }

    #[inline]
    fn level_context(&self, k: usize, gain: f32, tail_floor: f32) -> Context {
        let floor = LEVEL_FLOOR * self.quantum;
        Context {
            count: self.age >> k,
            length: 1 << k,
            after_change: self.age < self.seen,
            sigmas: LEVEL_SIGMAS - SIGMAS_FALL * k.min(3) as f32,
            gain,
            floor: self.floor(k, floor.max(tail_floor)),
            lesson_floor: self.lesson_floor(k, floor),
            prior: prior(self.steps, &self.levels[..k], k),
        }
    }

    #[inline]
    fn spread_context(&self, k: usize, level: Context) -> Context {
        // On Gaussian noise the long-run variance of the root is about a quarter of its squared mean.
        let gaussian = Belief { variance: self.usual_root * self.usual_root / 4.0, ..self.steps };
        let root_quantum = self.quantum.sqrt();
        Context {
            after_change: false,
            sigmas: SPREAD_SIGMAS,
            gain: (self.spreads[k - 1].baseline.mean / (self.usual_root + 0.3 * root_quantum) * SPREAD_GAIN).max(1.0),
            floor: self.floor(k, SPREAD_FLOOR * root_quantum),
            lesson_floor: self.lesson_floor(k, SPREAD_FLOOR * root_quantum),
            prior: prior(gaussian, &self.spreads[..k - 1], k),
            ..level
        }
    }

    #[inline]
    fn is_absorbing(&self, k: usize) -> bool {
        self.absorbing.is_some_and(|age| age >> k < ABSORBING_BLOCKS)
    }

    /// A scale that is absorbing a change finds nothing surprising…
    #[inline]
    fn floor(&self, k: usize, floor: f32) -> f32 {
        if self.is_absorbing(k) { f32::INFINITY } else { floor }
    }

    /// …and, like one that knows nothing yet, believes all that it sees.
    #[inline]
    fn lesson_floor(&self, k: usize, floor: f32) -> f32 {
        if self.seen <= LEARNING { f32::INFINITY } else { self.floor(k, floor) }
    }

    /// Moves the origin to `value` for a new regime, or if the readings have gone so far that rounding would show.
    fn recentre(&mut self, value: f64) {
        let by = self.frame.inner(value - self.frame.origin);
        if self.age == 0 || by.abs() > 1e3 * self.quantum {
            self.frame.origin = value;
            self.levels.iter_mut().for_each(|scale| scale.shift(by));
            self.envelope.shift(by);
        }
    }

    /// `None` until the regime has had as many.
    pub fn last_readings(&self) -> Option<[f64; LONG]> {
        (self.age >= LONG as u64).then(|| self.levels[0].blocks.map(|level| self.frame.reading(level)))
    }

    /// A new regime begins. What is known of the noise stays, and the change teaches it next to nothing.
    pub fn restart(&mut self) {
        self.levels.iter_mut().chain(&mut self.spreads).for_each(Scale::restart);
        self.jump.discard();
        (self.age, self.absorbing, self.leaders, self.surprise) = Default::default();
    }

    /// Carries on through the change and learns all of it, so that its like is no news again.
    pub fn absorb(&mut self) {
        self.levels.iter_mut().chain(&mut self.spreads).for_each(|scale| scale.surprise = 0.0);
        (self.absorbing, self.leaders, self.surprise) = (Some(0), Default::default(), Default::default());
    }
}
const SPREAD_GAIN: f32 = 1.2;

/// What scale `k` expects, from the `finer` scales or else from the variance of `white` noise.
#[inline]
fn prior(white: Belief, finer: &[Scale], k: usize) -> Prior {
    let (belief, weight) = finer.last().map_or((white, STEPS_WEIGHT), |scale| (scale.belief, FINER_WEIGHT));
    let trust = FINER_TRUST / (1.0 + (1 << k) as f32 / TRUST_HALVED_AT);
    Prior { finer: Belief { samples: belief.samples.min(trust), ..belief }, weight, white: white.variance }
}
