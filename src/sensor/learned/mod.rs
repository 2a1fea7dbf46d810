//! A sensor that learns what is normal from its own readings, in constant time and memory.
//!
//! Plain signal processing keeps a picture of the `stream`: averages at eight time scales (`channel`) with their past
//! peaks (`records`), where it has been (`extent`), how its chart looks (`backdrop`), and what it does at this time of
//! day and week (`season`). When anything is unusual, `features` reads that picture out, and a trained `judge` says
//! whether the stream has changed and whether an operator would care (see also `concern`). `odds` turns that into
//! evidence for the filter.
//!
//! Once an alarm takes a change, the sensor works out what moved and when (`change`), learns the new level (`episode`),
//! and hands over the `normal` that it left. The package in `trainer/` makes the judge's weights.

mod backdrop;
mod change;
mod channel;
mod concern;
mod episode;
mod extent;
mod features;
mod forest;
mod judge;
mod lanes;
mod loudness;
mod network;
mod normal;
mod odds;
mod recent;
mod records;
mod ring;
mod season;
mod settings;
mod start;
mod stream;
mod watch;
mod zone;

#[cfg(test)]
mod tests;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::change::Finding;
pub use self::change::{Change, ChangeKind};
use self::channel::Against;
use self::episode::Episode;
use self::features::Features;
pub use self::features::{FEATURES, NETWORK_FEATURES};
pub use self::forest::{DEPTH, Forest, Split, Tree};
pub use self::judge::{Inputs, Judge, Question, Scores};
pub use self::network::{HIDDEN, Layer, Network};
use self::normal::DEVIATION_PER_SIZE;
pub use self::normal::{Normal, Standing};
use self::odds::Odds;
pub use self::settings::{Direction, Season, Settings, Watch};
pub use self::start::{Cycle, Seed};
use self::stream::Stream;
pub use self::zone::Zone;
use crate::cache::prefetch_bytes;
use crate::observation::Time;

/// Of a [`Learned`]'s stored form. One of another version is rebuilt from its [`Seed`].
pub const VERSION: u32 = 4;
/// Readings until it judges any.
const LEARNING: usize = 32;
/// The score of a change that needs no network to see.
const OBVIOUS: f32 = 20.0;
/// That of one which is enough for an alarm among a few dozen sensors.
const PLAIN_CHANGE: f32 = 4.0;
/// A concern above this has been heard, even from one of several sensors, so its change need be weighed no longer.
pub const PLAIN_CONCERN: f32 = 2.5;
/// How far a change's mattering can make up for its being in doubt.
const BENEFIT_OF_DOUBT: f32 = 3.0;
/// A score below this is too low to add up to anything with those of other sensors.
const HARMLESS: f32 = -6.0;

const NOTHING: Scores = Scores { change: f32::NEG_INFINITY, concern: f32::NEG_INFINITY };

/// What a reading came to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub log_ratio: f64,
    /// The log odds that an operator would want to be told now. Above 0, one who has only this sensor would.
    pub concern: f32,
}

/// Turns readings into log-likelihood ratios, with no model given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct Learned {
    /// Its readings, until there are enough to begin the stream.
    first: Vec<(Time, f64)>,
    episode: Option<Box<Episode>>,
    odds: Odds,
    stream: Stream,
}

impl Learned {
    pub fn new() -> Self {
        Self::default()
    }

    /// One that judges at once. `recent` are its latest readings, oldest first.
    pub fn seeded(settings: &Settings, seed: &Seed, recent: &[(Time, f64)]) -> Self {
        Self { stream: Stream::seeded(settings, seed, recent), ..Self::default() }
    }

    /// `None` while it is learning.
    pub fn seed(&self) -> Option<Seed> {
        let (stream, (level, spread)) = (&self.stream, self.expectation()?);
        let seasonal = stream.seasonal.filter(|_| stream.is_seasonal());
        let cycle = stream.seasons.as_ref().filter(|_| seasonal.is_some()).map(|seasons| Cycle {
            period: Duration::from_nanos(seasons.period() as u64),
            values: seasons.shape().map(|value| stream.frame.outer_length(value) as f32).collect(),
        });
        Some(Seed { level: level - stream.frame.outer_length(seasonal.unwrap_or(0.0)), spread, cycle })
    }

    /// Weighs a finite reading `x`, for a prior chance `hazard` of a change at each reading.
    #[inline]
    pub fn observe(&mut self, settings: &Settings, time: Time, x: f64, hazard: f64) -> Verdict {
        self.observe_with(settings, time, x, hazard, |question| Judge::built_in().scores(question))
    }

    /// As [`observe`](Self::observe), with another `judge` in place of the built-in one. This is how it is trained.
    #[inline]
    pub fn observe_with(
        &mut self,
        settings: &Settings,
        time: Time,
        x: f64,
        hazard: f64,
        judge: impl FnOnce(&Question) -> Scores,
    ) -> Verdict {
        let is_unusual = self.learn(settings, time, x);
        if self.is_learning() {
            return Verdict { log_ratio: 0.0, concern: NOTHING.concern };
        }
        let (is_settling, mut scores) = (!self.is_settled(), self.scores(is_unusual, judge));
        if settings.watch != Watch::default() {
            scores = self.wanted(settings.watch, scores);
        }
        if let Some(episode) = self.episode.as_mut().filter(|episode| !episode.is_unwanted) {
            episode.has_mattered |= scores.concern > PLAIN_CONCERN;
        }
        // Sensors that begin together would all voice their first doubts at once, which would add up to an alarm.
        let trust = ((self.stream.age as f32 - LEARNING as f32) / (2 * LEARNING) as f32).clamp(0.0, 1.0);
        let log_ratio = self.odds.update(scores.change, trust, scores.change > 0.0 && self.stream.is_far_out(), hazard);
        // A sensor at rest argues a little against a change. One that has just changed has no such argument.
        let log_ratio = if is_settling && log_ratio > -1.0 { log_ratio.max(0.0) } else { log_ratio };
        Verdict { log_ratio, concern: self.odds.concern(scores.concern) }
    }

    #[inline(always)]
    fn scores(&mut self, is_unusual: bool, judge: impl FnOnce(&Question) -> Scores) -> Scores {
        let episode = self.episode.as_deref();
        let is_weighed = episode.is_some_and(Episode::is_being_weighed);
        let Scores { change, concern } = match is_unusual || (is_weighed && self.stream.age.is_multiple_of(4)) {
            true => judge(&Question::new(&Features::of(&self.stream, episode), is_weighed)),
            false => NOTHING,
        };
        // In a state that its training seldom met, the network must still not miss what anyone can see.
        let change = if is_unusual && self.stream.is_unprecedented() { change.max(PLAIN_CHANGE) } else { change };
        if is_unusual && change < HARMLESS && !is_weighed {
            self.stream.raise_gate((1.0 + (HARMLESS - change) / 4.0).min(3.0));
        }
        let change = match episode {
            // The averages still show the last change, so the network cannot tell a further one from it.
            Some(episode) if episode.is_settling() && episode.has_stepped_further(&self.stream) => OBVIOUS,
            Some(episode) if episode.is_settling() => NOTHING.change,
            Some(episode) if is_weighed || episode.is_unwanted => change,
            // What matters is a change too, unless it is the one that is known already.
            _ => change.max(concern.min(change + BENEFIT_OF_DOUBT)),
        };
        Scores { change, concern: self.reconsidered(concern) }
    }

    /// Says whether the stream is doing anything unusual.
    #[inline(always)]
    fn learn(&mut self, settings: &Settings, time: Time, x: f64) -> bool {
        if !self.stream.has_begun {
            self.first.push((time, x));
            if self.first.len() == LEARNING {
                self.stream = Stream::new(settings, &std::mem::take(&mut self.first));
            }
            return false;
        }
        let is_unusual = self.stream.push(settings, time, x);
        if let Some(episode) = &mut self.episode
            && episode.advance()
        {
            if self.stream.is_noisier() {
                episode.old_noise.get_or_insert(self.stream.relearn_noise());
            }
            self.restart();
        }
        if self.stream.age.is_multiple_of(256) && self.stream.is_out_of_bounds() {
            *self = Self::default();
        }
        is_unusual
    }

    /// Asks the processor for the memory that the next reading will touch.
    #[inline]
    pub fn prefetch(&self) {
        prefetch_bytes(self, std::mem::offset_of!(Self, stream) + Stream::HOT_BYTES);
    }

    /// While it is learning: how much it has seen, and how much it needs.
    pub fn progress(&self) -> Option<(u32, u32)> {
        let cycle =
            || self.stream.seasons.as_ref().filter(|_| self.stream.is_declared).map(|seasons| seasons.progress());
        self.is_learning().then(|| cycle().unwrap_or((self.first.len() as u32, LEARNING as u32)))
    }

    /// The band that should hold nearly all readings now: three standard deviations either way.
    pub fn band(&self) -> Option<[f64; 2]> {
        let (level, spread) = self.expectation()?;
        Some([-3.0, 3.0].map(|deviations| (level + deviations * spread).clamp(f64::MIN, f64::MAX)))
    }

    /// When the change that it now suspects began.
    pub fn since(&self) -> Option<Time> {
        (!self.odds.is_at_rest()).then(|| Finding::of(&self.stream).change.since)
    }

    /// The change that it now suspects, and what was normal before it. `None` while it is learning.
    pub fn suspect(&self) -> Option<(Change, Normal)> {
        let finding = (!self.is_learning()).then(|| Finding::of(&self.stream))?;
        Some(self.accumulated(&finding).unwrap_or_else(|| (finding.change, Normal::before(&finding, &self.stream))))
    }

    /// An alarm has taken the change that it suspects, so it drops the evidence and learns the new level.
    pub fn confirm(&mut self) {
        self.odds = Odds::default();
        if !self.is_learning() {
            let finding = Finding::of(&self.stream);
            let carries_on = self.accumulated(&finding).is_some();
            self.episode.take_if(|episode| episode.is_unwanted && !carries_on);
            self.begin_episode(&finding).is_unwanted = false;
        }
    }

    /// Whether it has learned the level that follows its last change.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.episode.as_ref().is_none_or(|episode| !episode.is_settling())
    }

    /// The present level is normal.
    pub fn accept(&mut self) {
        if !self.is_settled() || !self.odds.is_at_rest() {
            self.restart();
        }
        (self.episode, self.odds) = Default::default();
    }

    /// It is back at this normal, and the way back was no change.
    pub fn resume(&mut self, normal: &Normal) {
        if let Some(noise) = self.episode.take().and_then(|episode| episode.old_noise) {
            self.stream.recall_noise(noise);
        }
        if self.stream.has_begun {
            normal.restore(&mut self.stream);
        }
        (self.episode, self.odds) = Default::default();
    }

    #[inline]
    fn is_learning(&self) -> bool {
        let stream = &self.stream;
        !stream.has_begun || (stream.is_declared && (stream.seasonal.is_none() || stream.age < LEARNING as u32))
    }

    fn begin_episode(&mut self, finding: &Finding) -> &mut Episode {
        let stream = &self.stream;
        let episode = self
            .episode
            .get_or_insert_with(|| Box::new(Episode::new(Normal::before(finding, stream), finding, stream)));
        episode.note(finding, stream);
        episode
    }

    fn restart(&mut self) {
        if self.stream.is_out_of_bounds() {
            *self = Self::default();
        } else {
            self.stream.restart_here();
        }
    }

    /// The level that it expects now, and the standard deviation around that.
    fn expectation(&self) -> Option<(f64, f64)> {
        let stream = Some(&self.stream).filter(|_| !self.is_learning())?;
        let channel = if stream.is_seasonal() { stream.residual() } else { &stream.level };
        let [near, far] = [Against::Baseline, Against::LongRun].map(|against| channel.size(against, stream.floor()));
        // A steady stream is best judged by its long baseline, and one that wanders by a short one.
        let (lane, size) = if far.as_array()[1] < 1.2 * near.as_array()[1] { (5, far) } else { (1, near) };
        let level = stream.now.value + stream.frame.outer_length(channel.slow().as_array()[lane]);
        Some((level.clamp(f64::MIN, f64::MAX), stream.frame.outer_length(size.as_array()[1] * DEVIATION_PER_SIZE)))
    }
}
