//! What is known of a change's mattering that the judge cannot see, or has too few examples of.

use super::Learned;
use super::channel::Against;
use super::episode::Episode;
use super::lanes::{TINY, rough_log2};

/// A move of less than this share of the level matters less.
const SLIGHT: f32 = 0.005;
/// Readings after which a change has lasted.
const LASTING: u32 = 30;
/// The concern for one that is then plain.
const PLAIN: f32 = 3.0;

impl Learned {
    /// The judge's `concern`, raised for a plain change that lasts, and lowered for a tiny one.
    #[inline]
    pub(super) fn reconsidered(&self, concern: f32) -> f32 {
        let weighed = self.episode.as_deref().filter(|episode| episode.is_being_weighed());
        let concern = weighed.map_or(concern, |episode| concern.max(self.for_lasting(episode)));
        if concern.is_finite() { concern - self.for_slightness() } else { concern }
    }

    /// It is above zero from twice as far as the stream used to stray.
    fn for_lasting(&self, episode: &Episode) -> f32 {
        let [now, lately] = [2, 4].map(|lane| episode.distance(&self.stream, lane));
        if self.is_frozen(8.0) {
            PLAIN
        } else if episode.has_settled && episode.readings >= LASTING && now * lately > 0.0 {
            PLAIN * (rough_log2(now.abs().min(lately.abs()) / episode.reach + TINY) - 1.0).min(1.0)
        } else {
            f32::NEG_INFINITY
        }
    }

    /// The features are free of any offset, so the judge does not know 230.0 to 230.2 volts from 0 to 0.2 errors.
    fn for_slightness(&self) -> f32 {
        let stream = &self.stream;
        let [near, far] = [Against::Baseline, Against::LongRun].map(|against| stream.level.contrast(against).abs());
        let from_normal = self.episode.as_ref().map_or(0.0, |episode| episode.distance(stream, 2).abs());
        let moved = stream.frame.outer_length(near.fast_max(far).to_array().into_iter().fold(from_normal, f32::max));
        let share = (moved / stream.now.value.abs().max(f64::MIN_POSITIVE)).min(1.0) as f32;
        if self.is_frozen(1.0) { 0.0 } else { 4.0 * rough_log2(SLIGHT / share.max(TINY)).max(0.0) }
    }

    fn is_frozen(&self, times: f32) -> bool {
        self.stream.repeats.is_frozen(self.stream.now.inner as f32, times)
    }
}
