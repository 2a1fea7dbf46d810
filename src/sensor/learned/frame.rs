//! Takes units and offset out of readings.

use serde::{Deserialize, Serialize};

use super::despike::LARGEST;
use super::quick::Quick;

/// Sums of squares stay finite in an `f32` for values of up to this many units.
const FARTHEST: f64 = 1e15;

/// An origin near the readings and a unit near their noise, in which an `f32` is enough whatever their size.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Frame {
    pub origin: f64,
    /// One over the unit; zero until the readings have moved.
    per_unit: f64,
}

impl Frame {
    pub fn new(origin: f64, unit: f64) -> Self {
        Self { origin, per_unit: if unit > 0.0 { unit.recip().min(f64::MAX) } else { 0.0 } }
    }

    pub fn has_unit(&self) -> bool {
        self.per_unit > 0.0
    }

    /// A difference of readings, in units.
    #[inline]
    pub fn inner(&self, difference: f64) -> f32 {
        (difference * self.per_unit).between(-FARTHEST, FARTHEST) as f32
    }

    /// Undoes [`inner`](Self::inner).
    pub fn outer(&self, difference: f32) -> f64 {
        if self.has_unit() { (f64::from(difference) / self.per_unit).clamp(-4.0 * LARGEST, 4.0 * LARGEST) } else { 0.0 }
    }

    /// The reading that lies `level` units from the origin.
    pub fn reading(&self, level: f32) -> f64 {
        self.origin + self.outer(level)
    }
}
