//! A fault that comes and goes, as a loose contact does, shows as lone misses that no average of them would.

use serde::{Deserialize, Serialize};

/// The samples that the count of lone misses remembers.
pub const MEMORY: u32 = 64;
/// The count must pass this many times the highest that it has come back from, which is at least 1.
const MARGIN: f32 = 3.0;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Flicker {
    count: f32,
    /// The highest count of this spell of misses, and of those before it.
    peak: f32,
    highest: f32,
}

impl Flicker {
    /// Takes a sample.
    #[inline]
    pub fn follow(&mut self, is_miss: bool) {
        self.count += f32::from(is_miss) - self.count / MEMORY as f32;
        self.peak = self.peak.max(self.count);
        if self.count < 0.5 {
            *self = Self { highest: self.highest.max(self.peak), ..Self::default() };
        }
    }

    /// The count, as a share of its bar.
    pub fn strain(&self) -> f64 {
        (self.count / (MARGIN * self.highest.max(1.0))).into()
    }

    /// Forgets this share of its record.
    pub fn fade(&mut self, share: f64) {
        self.highest *= 1.0 - share as f32;
    }

    /// Forgets the spell that is under way.
    pub fn clear(&mut self) {
        (self.count, self.peak) = (0.0, 0.0);
    }
}
