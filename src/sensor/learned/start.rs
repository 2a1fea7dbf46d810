//! How a stream begins: from a sensor's first readings, or from what an earlier model knew of it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::backdrop::Backdrop;
use super::channel::Channel;
use super::extent::{Kinks, Range};
use super::lanes::{Lanes, TINY, WINDOWS, median, rough_log2};
use super::recent::Block;
use super::season::{BINS, DAY, Seasons};
use super::stream::{Frame, REVIEW, Reading, Stream};
use super::{Season, Settings};
use crate::observation::Time;

/// Enough of what a sensor has learned to start another from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seed {
    /// Net of the cycle.
    pub level: f64,
    /// A standard deviation.
    pub spread: f64,
    pub cycle: Option<Cycle>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cycle {
    pub period: Duration,
    /// What to add to the level in equal bins of the local time, modulo the period. NaN where it is unknown.
    pub values: Vec<f32>,
}

impl Stream {
    /// From a sensor's first readings, of which there must be at least two.
    pub fn new(settings: &Settings, first: &[(Time, f64)]) -> Self {
        let steps: Vec<_> = first.windows(2).map(|pair| (pair[1].1 - pair[0].1).abs().min(f64::MAX)).collect();
        let unit = median(steps.iter().copied().filter(|&step| step > 0.0)).unwrap_or(0.0);
        let frame = Frame { origin: median(first.iter().map(|&(_, value)| value)).unwrap_or(0.0), unit };
        let noise = steps.iter().map(|&step| frame.inner_length(step).min(5.0)).sum::<f64>() / steps.len() as f64;
        // Placeholders that a device sends while it starts are no part of its normal.
        let is_placeholder = |&&(_, value): &&(Time, f64)| frame.inner(value).abs() > 2.0 * first.len() as f64;
        let first = &first[first.iter().take_while(is_placeholder).count().min(first.len() - 2)..];

        let mut this = Self::starting_at(frame, first[0], noise as f32);
        (this.level, this.spread) = (Channel::new(this.scale()), Channel::new(1.0));
        this.learn_pace(settings, first);
        first[1..].iter().for_each(|&(time, value)| _ = this.push(settings, time, value));
        this
    }

    /// As if it had long been what `seed` describes, until the `recent` readings, from which it takes its pace.
    pub fn seeded(settings: &Settings, seed: &Seed, recent: &[(Time, f64)]) -> Self {
        const AGE: u32 = 256;
        let frame = Frame { origin: seed.level, unit: seed.spread };
        let (time, value) = recent.last().copied().unwrap_or((Time::MIN, seed.level));
        let mut this = Self::starting_at(frame, (time, value), f32::from(seed.spread > 0.0));
        (this.level, this.spread) = (Channel::of_noise(this.noise, AGE as f32), Channel::of_noise(1.0, AGE as f32));
        let reach = 3.0 * this.noise / Lanes::from_array(WINDOWS).sqrt();
        this.backdrop = Backdrop::new(0.0, this.noise);
        (this.range, this.age, this.noise_count) = (Range::new(-reach, reach), AGE, AGE);
        this.learn_pace(settings, recent);
        let mut blocks: Vec<_> =
            recent.iter().map(|&(start, value)| Block { start, value, seasonal: 0.0, step: this.noise }).collect();
        if let (Some(seasons), Some(cycle)) = (&mut this.seasons, &seed.cycle)
            && cycle.period.as_nanos() == seasons.period() as u128
            && !cycle.values.is_empty()
        {
            let values = cycle.values.iter().map(|&value| frame.inner_length(value.into()) as f32);
            *seasons = Seasons::from_shape(seasons.period(), values);
            for block in &mut blocks {
                this.seasonal = seasons.expect(block.start, &settings.zone, 0.0).or(this.seasonal);
                block.seasonal = this.seasonal.unwrap_or(0.0);
            }
            this.residual = (this.seasonal.is_some() && !this.is_declared).then(|| Box::new(this.level.clone()));
            if let Some(declared) = this.seasonal.filter(|_| this.is_declared) {
                this.now =
                    Reading { inner: this.now.inner - f64::from(declared), declared: Some(declared), ..this.now };
                this.waiting = this.now;
            }
        }
        for (block, age) in blocks.iter().cycle().take(AGE as usize / 2).zip(0..) {
            this.sample.offer(this.now.inner as f32 + this.above(block), age);
        }
        for &block in &blocks {
            this.recent.push(block);
            this.bounds = [this.bounds[0].min(block.value), this.bounds[1].max(block.value)];
        }
        // Its level may have moved on since the seed, as it has under an open alarm.
        if blocks.len() >= REVIEW as usize / 2 {
            this.restart_here()
        } else {
            this.restart(0.0, 1)
        }
        this
    }

    /// Keeps only its season and its units. What it learned of its first cycle was mostly the cycle.
    pub fn start_again_at(&mut self, reading: Reading) {
        let Self { is_declared, usual_gap, quantum, bounds, .. } = *self;
        let fresh = Self::starting_at(self.frame, (reading.time, reading.value), self.noise.min(1.5));
        let (level, spread, at) = (Channel::new(fresh.scale()), Channel::new(1.0), Lanes::splat(reading.inner as f32));
        let (seasons, range) = (self.seasons.take(), Range::new(at, at));
        *self = Self { is_declared, usual_gap, quantum, bounds, level, spread, seasons, range, ..fresh };
        (self.waiting, self.now, self.backdrop) = (reading, reading, Backdrop::new(reading.inner as f32, 0.0));
    }

    fn starting_at(frame: Frame, (time, value): (Time, f64), noise: f32) -> Self {
        let first = Reading { time, value, inner: frame.inner(value), declared: None };
        let quantum = f32::from(frame.unit > 0.0);
        let mut this = Self {
            has_begun: true,
            frame,
            waiting: first,
            now: first,
            noise,
            quantum,
            bounds: [value; 2],
            backdrop: Backdrop::new(first.inner as f32, 0.0),
            ..Self::default()
        };
        (this.log_step, this.kinks) = (rough_log2(this.scale() + TINY), Kinks::new(noise));
        this
    }

    fn learn_pace(&mut self, settings: &Settings, readings: &[(Time, f64)]) {
        let gaps = readings.windows(2).map(|pair| pair[1].0.since(pair[0].0).as_nanos() as f64);
        let gap = median(gaps.filter(|&gap| gap > 0.0)).unwrap_or(1.0);
        (self.usual_gap, self.is_declared) = (gap as f32, matches!(settings.season, Season::Every(_)));
        let cycle = match settings.season {
            Season::Auto => Some((DAY, BINS)),
            Season::Every(period) => Some((i64::try_from(period.as_nanos()).unwrap_or(i64::MAX).max(1), 10 * BINS)),
            Season::Off => None,
        };
        self.seasons =
            cycle.map(|(period, bins)| Seasons::new(period, bins, gap as i64, self.now.time, &settings.zone));
    }
}
