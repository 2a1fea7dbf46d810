//! Watches for a jump, for readings that the envelope does not know, and for a shift of level or spread at every scale.
//!
//! Scale `k` works on blocks of `2^k` readings and runs only when one is complete, so a reading costs under three
//! scales on average however long the longest window is.

use std::f32::consts::FRAC_1_SQRT_2;

use serde::{Deserialize, Serialize};

use super::despike::Clean;
use super::envelope::Envelope;
use super::frame::Frame;
use super::gauge::{Belief, Gauge, Peaks, Prior};
use super::noise::Noise;
use super::quick::Quick;
use super::scale::{BLOCK_WORTH, Context, LONG, Partial, Scale};
use super::surprise::{Surprise, Witness};
use crate::observation::Time;

/// Level is watched in blocks of 1 to 32 readings, so in windows of up to 192. Spread, in blocks of 4 to 32.
pub const SCALES: usize = 6;
pub const FINEST_SPREAD: usize = 2;
pub const SPREAD_SCALES: usize = 4;
/// Readings before it judges any. With fewer, a random walk often passes for white noise.
pub const LEARNING: u64 = 28;
/// Readings into a regime before it judges any.
const REGIME_LEARNING: u64 = 8;
/// Bars in standard deviations, set so that together Gaussian noise passes them about once in a million readings.
/// Coarser scales test less often, so theirs fall. The tails of spread are longer than Gaussian.
const LEVEL_SIGMAS: f32 = 5.6;
const LEVEL_SIGMAS_FALL: f32 = 0.15;
const JUMP_SIGMAS: f32 = 6.0;
const SPREAD_SIGMAS: f32 = 5.8;
/// Noise seldom gets this near a bar.
const WORTH_A_PEEK: f32 = 0.75;
/// The samples that a finer scale is worth for a coarser one's variance. Single steps say little about wandering.
const FINER_WEIGHT: f32 = 5.0;
const STEPS_WEIGHT: f32 = 2.0;
/// The samples of confidence that a finer scale lends, halved at this block length: slow wandering shows only slowly.
const FINER_TRUST: f32 = 30.0;
const TRUST_HALVED_AT: f32 = 8.0;
/// Successive steps share a reading, so four are worth three samples.
const STEP_WORTH: f32 = 0.75;
/// Blocks that a scale takes to see the whole of a change and learn from it, and the readings that all take.
const ABSORBING_BLOCKS: u32 = 16;
const ABSORBING: u32 = ABSORBING_BLOCKS << (SCALES - 1);

/// How far each statistic had got when a regime ended.
pub type Excursion = [Peaks; SPREAD_SCALES + SCALES + 1];

/// Laid out as written, with what every reading touches first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct Scan {
    pub frame: Frame,
    /// Readings since learning began, and since the regime did.
    pub seen: u64,
    pub age: u64,
    /// Readings until the coarsest scale has learned a change that is a habit.
    absorbing: u32,
    /// The greatest now.
    pub surprise: Surprise,
    pub noise: Noise,
    last_step: f32,
    /// The newest level as it came. The scales get it steadied.
    pub unsteadied: f32,
    /// For a step over √2, which on white noise has one reading's variance.
    pub jump: Gauge,
    pub envelope: Envelope,
    /// The greatest surprise of all the scales coarser than each, so that a reading need not visit those.
    leaders: [Surprise; SCALES - 1],
    pub levels: [Scale; SCALES],
    pub spreads: [Scale; SPREAD_SCALES],
    /// When each scale's last blocks began, by their count modulo `LONG`.
    pub starts: [[Time; LONG]; SCALES],
}

impl Scan {
    #[inline(always)]
    pub fn push(&mut self, clean: &Clean) {
        if !self.frame.has_unit() {
            self.frame = Frame::new(clean.previous, clean.quantum);
        }
        if self.age.is_multiple_of(64) {
            self.recentre(clean.steady);
        }
        self.seen += 1;
        self.age += 1;
        self.absorbing = self.absorbing.saturating_sub(1);
        self.noise.push(clean, &self.frame, self.age, self.seen);
        let level = self.frame.inner(clean.steady - self.frame.origin);
        let last_unsteadied =
            std::mem::replace(&mut self.unsteadied, self.frame.inner(clean.value - self.frame.origin));
        // The first reading of a step was pulled in, and is given back as far as this one bears it out.
        let last_level = if self.age > 1 { last_unsteadied.between(self.levels[0].blocks[0], level) } else { level };
        self.levels[0].blocks[0] = last_level;
        let step = self.frame.inner(clean.value - clean.previous);

        let jump = self.watch_jump(step, clean);
        let switching = self.envelope.states.push(self.unsteadied, self.unsteadied - step, clean.time);
        let mut outside = self.envelope.push(level, last_level, self.noise.quantum, clean.time).max(switching);
        if self.is_absorbing(2) {
            self.envelope.settle();
            outside = Surprise::default();
        }
        let greatest = self.watch_scales(level, clean.time).max(outside).max(Surprise::new(jump, Witness::Jump));
        self.surprise = if self.seen > LEARNING && self.age > REGIME_LEARNING { greatest } else { Surprise::default() };
    }

    /// Judges a step as far as the readings on either side bear it out: `both` is the step to the next reading. On a
    /// stream that wanders, this is far keener than any comparison with a baseline. It must pass the last lone `spike`:
    /// where one reading is wild, two in a row now and then will be.
    #[inline(always)]
    fn watch_jump(&mut self, step: f32, clean: &Clean) -> f32 {
        let both = self.frame.inner(clean.next - clean.previous);
        let (step, both, floor) = (step * FRAC_1_SQRT_2, both * FRAC_1_SQRT_2, self.noise.jump_floor());
        let last_step = std::mem::replace(&mut self.last_step, step);
        let lasting = both.between(0.0, step).between(0.0, step + last_step);
        let least = self.floor(0, floor.at_least(self.frame.inner(clean.spike)));
        let share = self.jump.judge(lasting, lasting, self.noise.gain, least);
        if self.jump.note(step * step, step, step) {
            self.jump.learn(1, STEP_WORTH, self.lesson_floor(0, floor));
            self.jump.calibrate(Prior { white: f32::INFINITY, ..Prior::default() }, JUMP_SIGMAS);
        }
        share
    }

    /// Runs the scales whose blocks this reading completes, and returns the greatest surprise of all the scales.
    #[inline(always)]
    fn watch_scales(&mut self, level: f32, time: Time) -> Surprise {
        self.starts[0][slot(self.age)] = time;
        self.watch_level(0, level);
        let completed = (self.age.trailing_zeros() as usize + 1).min(SCALES);
        for k in 1..completed {
            let count = self.age >> k;
            self.starts[k][slot(count)] = self.starts[k - 1][slot(2 * count - 1)];
            self.watch_level(k, self.levels[k - 1].coarser_block());
            if k == FINEST_SPREAD {
                self.watch_spread(k, self.noise.root());
            } else if (FINEST_SPREAD..FINEST_SPREAD + SPREAD_SCALES).contains(&k) {
                self.watch_spread(k, self.spreads[k - 1 - FINEST_SPREAD].coarser_block());
            }
        }
        for k in (1..completed).rev() {
            let spread = self.spreads.get(k.wrapping_sub(FINEST_SPREAD)).map_or(0.0, |scale| scale.surprise);
            let coarser = self.leaders.get(k).copied().unwrap_or_default();
            self.leaders[k - 1] = coarser
                .max(Surprise::new(self.levels[k].surprise, Witness::Level(k)))
                .max(Surprise::new(spread, Witness::Spread(k)));
        }
        let coarser = if self.leaders[0].size() > WORTH_A_PEEK { self.peek(self.leaders[0]) } else { self.leaders[0] };
        coarser.max(Surprise::new(self.levels[0].surprise, Witness::Level(0)))
    }

    /// A coarse scale that is near its bar does not wait for its next block.
    #[cold]
    fn peek(&self, leader: Surprise) -> Surprise {
        let Witness::Level(k) = leader.witness() else { return leader };
        let mut partial = Partial::default();
        for finer in (0..k).filter(|finer| self.age >> finer & 1 == 1) {
            let share = 1.0 / (1 << (k - finer)) as f32;
            partial = Partial { sum: partial.sum + share * self.levels[finer].blocks[0], share: partial.share + share };
        }
        leader.max(Surprise::new(self.levels[k].peek(partial, self.level_context(k)), Witness::Level(k)))
    }

    #[inline(always)]
    fn level_context(&self, k: usize) -> Context {
        Context {
            count: self.age >> k,
            length: 1 << k,
            after_change: self.age < self.seen,
            gain: self.noise.gain,
            floor: self.floor(k, self.noise.level_floor()),
        }
    }

    #[inline(always)]
    fn watch_level(&mut self, k: usize, block: f32) {
        let (context, floor) = (self.level_context(k), self.noise.level_floor());
        if self.levels[k].push(block, context) {
            let (sigmas, floor) = (LEVEL_SIGMAS - LEVEL_SIGMAS_FALL * k as f32, self.lesson_floor(k, floor));
            // However still a stream has been, rounding to its last digit is noise, and so no sign of wandering.
            let variance = self.jump.belief.variance.at_least(self.noise.quantum.powi(2) / 12.0);
            teach(&mut self.levels[..=k], context, Belief { variance, ..self.jump.belief }, sigmas, floor);
        }
    }

    #[inline(always)]
    fn watch_spread(&mut self, k: usize, block: f32) {
        let floor = self.noise.spread_floor();
        let context = Context {
            count: self.age >> k,
            length: 1 << k,
            after_change: false,
            gain: 1.0,
            floor: self.floor(k, floor),
        };
        if self.spreads[k - FINEST_SPREAD].push(block, context) {
            // On Gaussian noise the long-run variance of the root is about a quarter of its squared mean.
            let white = Belief { variance: self.noise.usual_root.powi(2) / 4.0, ..self.jump.belief };
            let floor = self.lesson_floor(k, floor);
            teach(&mut self.spreads[..=k - FINEST_SPREAD], context, white, SPREAD_SIGMAS, floor);
        }
    }

    #[inline(always)]
    fn is_absorbing(&self, k: usize) -> bool {
        self.absorbing > 0 && (ABSORBING - self.absorbing) >> k < ABSORBING_BLOCKS
    }

    /// A scale that is absorbing a change finds nothing surprising…
    #[inline(always)]
    fn floor(&self, k: usize, floor: f32) -> f32 {
        if self.is_absorbing(k) { f32::INFINITY } else { floor }
    }

    /// …and, like one that knows nothing yet, believes all that it sees.
    fn lesson_floor(&self, k: usize, floor: f32) -> f32 {
        if self.seen <= LEARNING { f32::INFINITY } else { self.floor(k, floor) }
    }

    /// Moves the origin to `value` for a new regime, or if the readings have gone so far that rounding would show.
    fn recentre(&mut self, value: f64) {
        let by = self.frame.inner(value - self.frame.origin);
        if self.age == 0 || by.abs() > 1e3 * self.noise.quantum {
            self.frame.origin = value;
            self.levels.iter_mut().for_each(|scale| scale.shift(by));
            self.envelope.shift(by);
            self.unsteadied -= by;
        }
    }

    /// `None` until the regime has had as many.
    pub fn last_readings(&self) -> Option<[f64; LONG]> {
        (self.age >= LONG as u64).then(|| self.levels[0].blocks.map(|level| self.frame.reading(level)))
    }

    /// A new regime begins. What is known of the noise stays, and the change teaches it nothing.
    pub fn restart(&mut self) -> Excursion {
        let (level_floor, spread_floor) = (self.noise.level_floor(), self.noise.spread_floor());
        let floors = std::iter::repeat_n(spread_floor, SPREAD_SCALES).chain(std::iter::repeat(level_floor));
        let mut excursion = Excursion::default();
        for ((peaks, gauge), floor) in excursion.iter_mut().zip(self.gauges()).zip(floors) {
            *peaks = gauge.suspend(floor);
        }
        (self.age, self.absorbing) = (0, 0);
        self.calm();
        excursion
    }

    /// A change has turned out to be brief.
    pub fn reinstate(&mut self, excursion: Excursion) {
        self.gauges().zip(excursion).for_each(|(gauge, peaks)| gauge.reinstate(peaks));
    }

    /// Carries on through the change and learns all of it, so that its like is no news again.
    pub fn absorb(&mut self) {
        self.gauges().for_each(Gauge::hurry);
        self.absorbing = ABSORBING;
        self.calm();
    }

    fn gauges(&mut self) -> impl Iterator<Item = &mut Gauge> {
        self.spreads.iter_mut().chain(&mut self.levels).map(|scale| &mut scale.gauge).chain([&mut self.jump])
    }

    fn calm(&mut self) {
        self.levels.iter_mut().chain(&mut self.spreads).for_each(|scale| scale.surprise = 0.0);
        (self.leaders, self.surprise) = Default::default();
    }
}

/// Where a scale keeps the start of its `count`th block.
#[inline(always)]
pub fn slot(count: u64) -> usize {
    (count % LONG as u64) as usize
}

/// Ends a round for the last of `scales`. It leans on the one before it, or else on the variance of `white` noise.
#[inline(never)]
fn teach(scales: &mut [Scale], context: Context, white: Belief, sigmas: f32, floor: f32) {
    let Some((scale, finer)) = scales.split_last_mut() else { return };
    let (belief, weight) = finer.last().map_or((white, STEPS_WEIGHT), |finer| (finer.gauge.belief, FINER_WEIGHT));
    let length = context.length as f32;
    let finer = Belief { samples: belief.samples.at_most(FINER_TRUST / (1.0 + length / TRUST_HALVED_AT)), ..belief };
    scale.baseline.flush();
    scale.gauge.learn(context.length, BLOCK_WORTH, floor);
    scale.gauge.calibrate(Prior { finer, weight, white: white.variance }, sigmas);
}
