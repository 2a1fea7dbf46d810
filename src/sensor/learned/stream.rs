//! All that a sensor remembers of its readings. It decides nothing: `features` reads it out for the judge.

use serde::{Deserialize, Serialize};

use super::Settings;
use super::backdrop::Backdrop;
use super::channel::{Against, Channel, MEMORY, Sizes};
use super::extent::{Kinks, Range, Repeats, Sample};
use super::lanes::{Bounded, Lanes, Rates, TINY, WINDOWS, median, rough_log2};
use super::loudness::Loudness;
use super::recent::{Block, Recent};
use super::season::Seasons;
use crate::observation::Time;

/// Readings between two reviews of what is usual.
pub const REVIEW: u32 = 16;
/// The network is asked only when some contrast is this many times its usual size. For Gaussian noise that is three
/// standard deviations.
const GATE: f32 = 3.75;
/// The share of a raised gate that is left after each reading.
const GATE_KEPT: f32 = 0.96;
/// Two weeks, in which each day of the week is seen and confirmed.
const CYCLES_TO_LEARN: u32 = 14;
/// Values are kept within this many units of the first, so that no product of two overflows.
const BOUND: f64 = 1e15;

/// Takes away a sensor's offset and units.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Frame {
    pub origin: f64,
    /// Zero until two readings have differed.
    pub unit: f64,
}

impl Frame {
    #[inline(always)]
    pub fn inner(&self, value: f64) -> f64 {
        self.inner_length(value - self.origin)
    }

    #[inline(always)]
    pub fn inner_length(&self, length: f64) -> f64 {
        if self.unit == 0.0 { 0.0 } else { (length / self.unit).clamp(-BOUND, BOUND) }
    }

    #[inline(always)]
    pub fn outer_length(&self, length: f32) -> f64 {
        (f64::from(length) * self.unit).clamp(f64::MIN, f64::MAX)
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Reading {
    pub time: Time,
    /// In the sensor's own units, and in the stream's less what a declared season expects.
    pub value: f64,
    pub inner: f64,
    pub declared: Option<f32>,
}

/// What a stream had learned of its noise, kept while a fault makes it noisier.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Noise {
    size: f32,
    count: u32,
    channels: Vec<Sizes>,
}

/// Laid out as written, so that what every reading touches comes first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct Stream {
    pub has_begun: bool,
    /// Its user has declared its season. That is trusted, so it is taken out before anything else sees a reading.
    pub is_declared: bool,
    pub frame: Frame,
    /// The newest reading waits for the next, which shows whether it is a lone spike.
    pub waiting: Reading,
    /// The one before that, without its spike. It is the newest value of the channels.
    pub now: Reading,
    pub spike: f32,
    /// The share of readings that are lone spikes.
    pub spike_share: f32,
    pub age: u32,
    /// The readings that the averages rest on, since they last began.
    pub count: u32,
    /// Those of them that came since then, or just before. Earlier readings belong to another change.
    pub unbroken: u32,
    /// The readings that `noise` rests on.
    pub noise_count: u32,
    /// The mean size of a step between readings, and the smallest.
    pub noise: f32,
    pub quantum: f32,
    /// The logarithm of the newest step.
    pub log_step: f32,
    /// What the season expects now, apart from the level. `None` until it has seen a cycle.
    pub seasonal: Option<f32>,
    /// In nanoseconds.
    pub usual_gap: f32,
    pub repeats: Repeats,
    pub kinks: Kinks,
    pub loudness: Loudness,
    /// What that added to the newest step.
    pub louder: f32,
    /// The highest and lowest recent scores of the residual, fading quickly and slowly.
    pub unrest: [f32; 4],
    /// The lowest and highest of all readings.
    pub bounds: [f64; 2],
    pub sample: Sample,
    /// The score at which each lane is unusual. It is [`GATE`], unless as much has just been found harmless.
    pub gate: Lanes,
    pub level: Channel,
    /// Of the logarithms of the steps, less what the level explains.
    pub spread: Channel,
    pub backdrop: Backdrop,
    pub range: Range,
    pub seasons: Option<Seasons>,
    /// Of the readings less the season, once it has learned one.
    pub residual: Option<Box<Channel>>,
    pub recent: Recent,
}

impl Stream {
    /// The part that every reading touches.
    pub const HOT_BYTES: usize = std::mem::offset_of!(Self, range) + 2 * size_of::<Lanes>();

    /// Says whether anything is unusual enough to ask the network about.
    #[inline]
    pub fn push(&mut self, settings: &Settings, time: Time, value: f64) -> bool {
        if self.frame.unit == 0.0 {
            self.frame.unit = (value - self.frame.origin).abs().at_most(f64::MAX);
        }
        let mut newest = Reading { time, value, inner: self.frame.inner(value), declared: None };
        if self.is_declared {
            (newest.inner, newest.declared) = self.take_out_declared(newest, settings);
        }
        let (inner, reading) = (newest.inner, std::mem::replace(&mut self.waiting, newest));
        let (previous, raw_step) = (self.now, (inner - reading.inner).abs() as f32);
        let last_spike = self.spike;
        self.despike(reading);
        (self.age, self.count) = (self.age.saturating_add(1), self.count.saturating_add(1));
        (self.noise_count, self.unbroken) = (self.noise_count.saturating_add(1), self.unbroken.saturating_add(1));
        let rate = 1.0 / (self.noise_count as f32 + REVIEW as f32).at_most(MEMORY / 4.0);
        let step = (self.now.inner - previous.inner) as f32;
        if raw_step > 0.0 && (raw_step < self.quantum || self.quantum == 0.0) {
            self.quantum = raw_step;
        }
        self.noise += (step.abs().at_most(5.0 * self.noise.at_least(self.quantum)) + TINY - self.noise) * rate;
        self.spike_share += (f32::from(self.spike.abs() > 2.0 * self.scale()) + TINY - self.spike_share) * rate;
        self.repeats.push(previous.inner as f32, self.now.value == previous.value, rate);

        self.backdrop.push(reading.inner as f32, step + self.spike - last_spike, self.age);
        self.kinks.push((reading.inner - previous.inner) as f32, rate, self.quantum);
        let is_jolted = self.kinks.latest[1].abs() > 2.0 * GATE * self.kinks.usual.at_least(self.quantum);
        let is_unusual = self.compare(settings, step) || is_jolted;
        let (seasonal, level) = (self.seasonal.unwrap_or(0.0), self.now.inner as f32);
        self.recent.push(Block { start: reading.time, value: self.now.value, seasonal, step: step.abs() });
        self.range.watch(self.levels());
        self.sample.offer(level, self.age);
        self.bounds = [self.bounds[0].at_most(value), self.bounds[1].at_least(value)];
        if self.age.is_multiple_of(REVIEW) {
            self.review();
        }
        let run = self.repeats.run;
        is_unusual || (run.is_multiple_of(4) && (4..256).contains(&run) && run as f32 > self.repeats.record_at(level))
    }

    /// Gives the reading's `inner` and `declared`.
    fn take_out_declared(&mut self, mut reading: Reading, settings: &Settings) -> (f64, Option<f32>) {
        let Some(seasons) = &mut self.seasons else { return (reading.inner, None) };
        let seen = (reading.inner - self.now.inner) as f32 - self.level.slow().as_array()[1];
        reading.declared = seasons.expect(reading.time, &settings.zone, seen).or(self.waiting.declared);
        seasons.learn(
            reading.inner as f32,
            self.frame.inner_length(reading.value - self.waiting.value).abs() as f32,
            0.0,
        );
        reading.inner -= f64::from(reading.declared.unwrap_or(0.0));
        if reading.declared.is_some() && self.waiting.declared.is_none() {
            self.start_again_at(reading);
        }
        (reading.inner, reading.declared)
    }

    /// A reading far beyond both of its neighbours is pulled in to the nearer of them.
    #[inline(always)]
    fn despike(&mut self, reading: Reading) {
        let (before, after, slack) = (self.now, self.waiting, f64::from(2.0 * self.scale()));
        let (low, high) = (before.inner.at_most(after.inner) - slack, before.inner.at_least(after.inner) + slack);
        let inner = reading.inner.at_least(low).at_most(high);
        self.spike = (reading.inner - inner) as f32;
        let value = if self.spike == 0.0 {
            reading.value
        } else {
            let nearer = if (before.inner > after.inner) == (self.spike > 0.0) { before } else { after };
            let season = reading.declared.unwrap_or(0.0) - nearer.declared.unwrap_or(0.0);
            (nearer.value + self.frame.outer_length((inner - nearer.inner) as f32 + season)).clamp(f64::MIN, f64::MAX)
        };
        self.now = Reading { value, inner, ..reading };
    }

    #[inline(always)]
    fn compare(&mut self, settings: &Settings, step: f32) -> bool {
        let (rates, floor) = (Rates::after(self.count), self.floor());
        self.gate = (self.gate * GATE_KEPT).fast_max(Lanes::splat(GATE));
        let gate = self.gate;
        let mut excess = self.level.push(step, self.spike, rates, floor, gate);

        let log_step = rough_log2(step.abs() + 0.3 * self.scale() + TINY);
        // A stream that has never moved has had no steps to compare.
        let louder = self.loudness.at(self.now.inner as f32);
        let rise = log_step - self.log_step - (louder - std::mem::replace(&mut self.louder, louder));
        let rise = if self.log_step < rough_log2(2.0 * TINY) { 0.0 } else { rise };
        let slow_lanes = Lanes::from_array([0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0]);
        excess = excess.fast_max(self.spread.push(rise, 0.0, rates, Self::floor_of(1.0), gate) * slow_lanes);
        self.log_step = log_step;

        if self.is_declared {
            self.seasonal = self.now.declared;
        } else if let Some(seasons) = &mut self.seasons {
            let cycles = seasons.cycles;
            let known = self.seasonal.zip(self.residual.as_mut());
            let seen = known.as_ref().map_or(0.0, |(last, residual)| last + step - residual.slow().as_array()[1]);
            match (seasons.expect(self.now.time, &settings.zone, seen), known) {
                (expected, Some((last, residual))) => {
                    let expected = expected.unwrap_or(last);
                    let due = if seasons.is_seam(expected - last) { 0.0 } else { expected - last };
                    excess = excess.fast_max(residual.push(step - due, self.spike, rates, floor, gate));
                    self.seasonal = Some(expected);
                }
                // A steady ramp is no cycle, though a day of it makes a shape.
                (expected, None) if expected.is_none() || self.level.is_ramping(floor) => {}
                (expected, None) => (self.seasonal, self.residual) = (expected, Some(Box::new(self.level.clone()))),
            }
            // What a season got wrong while it was being learned says little of the stream.
            if seasons.cycles > cycles && cycles < CYCLES_TO_LEARN {
                self.residual.iter_mut().for_each(|residual| residual.discount());
            }
            let residual = self.residual.as_deref().unwrap_or(&self.level);
            let size = |channel: &Channel, lane: usize| channel.contrast(Against::Baseline).as_array()[lane].abs();
            seasons.learn(self.now.inner as f32, size(&self.level, 0), size(residual, 3));
        }
        let residual = self.residual();
        let score = residual.contrast(Against::Baseline).as_array()[2]
            / (residual.size(Against::Baseline, floor).as_array()[2]);
        let [a, b, c, d] = self.unrest;
        let fade = |peak: f32, kept: f32, score: f32| (peak * kept + TINY).at_least(score.at_most(1e3));
        self.unrest = [fade(a, 0.9, -score), fade(b, 0.9, score), fade(c, 0.99, -score), fade(d, 0.99, score)];
        excess.simd_gt(Lanes::ZERO).any()
    }

    /// What it is doing now is harmless, so for a few readings only `margin` times as much is unusual.
    #[inline]
    pub fn raise_gate(&mut self, margin: f32) {
        let floor = self.floor();
        let level = self.level.largest_score(floor).fast_max(self.residual().largest_score(floor));
        self.gate = (level.fast_max(self.spread.largest_score(Self::floor_of(1.0))) * margin)
            .fast_min(Lanes::splat(8.0 * GATE));
    }

    fn review(&mut self) {
        let (count, fades) = (self.count, self.age.is_multiple_of(REVIEW * REVIEW));
        for channel in self.channels() {
            channel.review(REVIEW as f32, count);
            if fades {
                channel.fade_records();
            }
        }
        self.range.review(self.levels(), self.age);
        self.repeats.fade(REVIEW as f32);
        // A switch to another level is no part of the noise at either.
        let step = self.above(self.recent.reading(1));
        if step.abs() < 6.0 * self.scale() {
            let (between, log_step) = (self.now.inner as f32 + step / 2.0, rough_log2(step.abs() / self.scale() + 0.3));
            self.loudness.learn(between, log_step, self.range.bounds(3), self.age / REVIEW);
        }
        self.quantum =
            (self.quantum * (1.0 + REVIEW as f32 / MEMORY * f32::from(self.repeats.run == 0))).min(BOUND as f32);
        self.usual_gap += (self.gap().min(2.0 * self.usual_gap + 1.0) - self.usual_gap) / REVIEW as f32;
    }

    fn channels(&mut self) -> impl Iterator<Item = &mut Channel> {
        [&mut self.level, &mut self.spread].into_iter().chain(self.residual.as_deref_mut())
    }

    /// Forgets the level that it had. The new one lies `level` above the newest value, and rests on `count` readings.
    pub fn restart(&mut self, level: f32, count: u32) {
        self.level.restart(level);
        self.residual.iter_mut().for_each(|residual| residual.restart(level));
        self.spread.restart(self.spread.fast().as_array()[3]);
        (self.count, self.unbroken) = (count, count.min(REVIEW / 2));
        (0..2).for_each(|_| self.range.end_block(self.levels()));
    }

    /// Leaves any jump among the last steps out of the noise's baseline, or the stream would next seem to have become steadier.
    pub fn forget_jumps(&mut self) {
        const STEPS: usize = 16;
        let steps = (0..STEPS).map(|ago| self.recent.reading(ago).step).filter(|&step| step < 8.0 * self.scale());
        let logs: Vec<_> = steps.map(|step| rough_log2(step + 0.3 * self.scale() + TINY)).collect();
        if (STEPS / 2..STEPS).contains(&logs.len()) {
            self.spread.restart(logs.iter().sum::<f32>() / logs.len() as f32 - self.log_step);
        }
    }

    /// Whether the last few readings lie several times further out than it takes to be unusual.
    pub fn is_far_out(&self) -> bool {
        self.residual().score(Against::Baseline, self.floor()).as_array()[3].abs() > 3.0 * GATE
    }

    /// Whether it has moved far, and twice as far as it ever has apart from its season, and is staying there.
    pub fn is_unprecedented(&self) -> bool {
        let channel = self.residual();
        let bar = (2.0 * channel.record(0)).fast_max(channel.size(Against::Baseline, self.floor()) * (5.0 * GATE));
        let (moved, bar) = (channel.contrast(Against::Baseline).abs().to_array(), bar.to_array());
        // The slower average comes this close to the faster after ten readings, by when a return has been recognised.
        let is_staying = moved[4] > 0.65 * moved[3] && channel.slow().as_array()[3].abs() > moved[3] / 2.0;
        // A seeded stream starts at half this age with no records, and must first have had time to set some.
        self.age > 512 && is_staying && moved[3] > bar[3]
    }

    /// Whether the last readings are far noisier than it is used to.
    pub fn is_noisier(&self) -> bool {
        median((0..12).map(|ago| self.recent.reading(ago).step)).is_some_and(|step| step > 1.6 * self.scale())
    }

    /// Sets out to learn a new noise quickly, and returns the old.
    pub fn relearn_noise(&mut self) -> Noise {
        let count = std::mem::replace(&mut self.noise_count, REVIEW);
        Noise {
            size: self.noise,
            count,
            channels: self.channels().map(|channel| channel.unlearn(REVIEW as f32)).collect(),
        }
    }

    pub fn recall_noise(&mut self, noise: Noise) {
        (self.noise, self.noise_count) = (noise.size, noise.count);
        self.channels().zip(noise.channels).for_each(|(channel, sizes)| channel.recall(sizes));
    }

    /// Restarts at the level of the last few readings.
    pub fn restart_here(&mut self) {
        const READINGS: usize = 8;
        let seasonal = self.seasonal.unwrap_or(0.0);
        let above = |block: &Block| self.above(block);
        let recent = (0..READINGS).map(|ago| self.recent.reading(ago));
        let mean = |of: &dyn Fn(&Block) -> f32| recent.clone().map(of).sum::<f32>() / READINGS as f32;
        let (level, residual) = (mean(&above), mean(&|block| above(block) + seasonal - block.seasonal));
        // It may still be on the move.
        let is_steady =
            mean(&|block| (above(block) - level).abs()) < 2.0 * mean(&|block| block.step).min(2.0 * self.scale());
        if is_steady {
            self.restart(level, READINGS as u32);
            self.residual.iter_mut().for_each(|channel| channel.restart(residual));
        } else {
            self.restart(0.0, 1);
        }
    }

    /// Whether its readings have become too large, or too fine, for it to tell them apart.
    pub fn is_out_of_bounds(&self) -> bool {
        let steps = (0..8).map(|ago| (self.recent.reading(ago).value - self.recent.reading(ago + 1).value).abs());
        let (least, largest) =
            steps.fold((f64::MAX, 0.0), |(least, largest), step| (step.min(least), step.max(largest)));
        let resolution = self.frame.outer_length(self.scale().max(self.now.inner.abs() as f32 / 1e7)) / 1e7;
        self.now.inner.abs() >= BOUND || (least > 0.0 && largest < resolution)
    }

    /// Whether the season explains enough to be part of what is called normal.
    pub fn is_seasonal(&self) -> bool {
        let unexplained = |channel: &Channel| channel.size(Against::LongRun, self.floor()).as_array()[2];
        self.seasonal.is_some() && (self.is_declared || unexplained(self.residual()) < 0.8 * unexplained(&self.level))
    }

    #[inline(always)]
    pub fn residual(&self) -> &Channel {
        self.residual.as_deref().unwrap_or(&self.level)
    }

    /// How far a recent reading lay above the newest, as the level's channel saw them.
    #[inline(always)]
    pub fn above(&self, reading: &Block) -> f32 {
        let season = self.now.declared.map_or(0.0, |declared| declared - reading.seasonal);
        self.frame.inner_length(reading.value - self.now.value) as f32 + season
    }

    /// The fast averages, in the stream's units.
    #[inline(always)]
    pub fn levels(&self) -> Lanes {
        self.level.fast() + self.now.inner as f32
    }

    /// The size of the noise, which is never taken to be much finer than the last digit.
    #[inline(always)]
    pub fn scale(&self) -> f32 {
        self.noise.at_least(self.quantum / 2.0).at_least(TINY)
    }

    /// The least that a contrast of the level is taken to vary: half of what independent noise would give.
    #[inline(always)]
    pub fn floor(&self) -> Lanes {
        Self::floor_of(self.scale())
    }

    #[inline(always)]
    pub fn floor_of(scale: f32) -> Lanes {
        0.2 / Lanes::from_array(WINDOWS).sqrt() * scale
    }

    /// Between the last two readings, in nanoseconds.
    #[inline(always)]
    pub fn gap(&self) -> f32 {
        self.waiting.time.0.saturating_sub(self.now.time.0).max(0) as f32
    }
}
