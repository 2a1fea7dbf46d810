//! How far a relation has strayed on readings that it was not fitted to, and so how far is too far.

use serde::{Deserialize, Serialize};

/// The misses that the slow measure averages.
const SLOW: f64 = 16.0;
/// Swings of the slow measure that a relation must have come back from. Two sensors that merely wander together have few.
const SWINGS_TO_EARN: u32 = 32;
/// The bar in furthest swings, for a long record. The shortest has twice this.
const MARGIN: f64 = 1.5;
/// The lowest bar of each measure, in root mean squares of the misses.
const DEVIATIONS: [f64; 2] = [4.0, 3.0];
/// A lone miss counts for this many root mean squares at most.
const CLIP: f64 = 4.0;
/// The furthest swings are remembered this many times as long as the samples.
const GRUDGE: f64 = 4.0;

/// A miss is a reading less what the relation expected.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    latest: [f64; 2],
    /// The least of three misses in a row, and a mean of many. One or two odd readings move neither.
    measures: [Measure; 2],
    mean_square: f64,
    count: f64,
    swings: u32,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Measure {
    now: f64,
    /// The furthest since it last passed zero. That counts only when it next does, so a drift never raises its own bar.
    swing: f64,
    furthest: f64,
}

impl Record {
    #[inline]
    pub fn follow(&mut self, miss: f64) {
        let [last, earlier] = self.latest;
        self.latest = [miss, last];
        let [quick, slow] = &mut self.measures;
        quick.now = miss.abs().min(last.abs()).min(earlier.abs()).copysign(miss);
        let median = miss.max(last.min(earlier)).min(last.max(earlier));
        slow.now += (median - slow.now) / SLOW;
    }

    /// Takes the latest miss as ordinary.
    #[inline]
    pub fn learn(&mut self, memory: f64) {
        self.count = (self.count + 1.0).min(memory);
        let [quick, slow] = self.measures();
        let tame = self.latest[0].abs().min(CLIP * (self.mean_square.sqrt() + quick + slow));
        self.mean_square += (tame * tame - self.mean_square) / self.count;
        self.swings = self.swings.saturating_add((self.measures[1].now * self.measures[1].swing < 0.0).into());
        for Measure { now, swing, furthest } in &mut self.measures {
            let has_turned = *now * *swing <= 0.0;
            *furthest = if has_turned { furthest.max(swing.abs()) } else { *furthest };
            *swing = if has_turned || now.abs() > swing.abs() { *now } else { *swing };
        }
    }

    /// For when this share of the samples has been forgotten.
    pub fn fade(&mut self, share: f64) {
        self.measures.iter_mut().for_each(|measure| measure.furthest *= 1.0 - share / GRUDGE);
    }

    /// Forgets the swings that are under way.
    pub fn clear(&mut self) {
        self.latest = [0.0; 2];
        self.measures.iter_mut().for_each(|measure| (measure.now, measure.swing) = (0.0, 0.0));
    }

    /// Misses, newest first.
    #[inline]
    pub fn last_two(&self) -> [f64; 2] {
        self.latest
    }

    pub fn mean_square(&self) -> f64 {
        self.mean_square
    }

    /// The sizes of the quick and the slow measure.
    #[inline]
    pub fn measures(&self) -> [f64; 2] {
        [self.measures[0].now.abs(), self.measures[1].now.abs()]
    }

    /// What each measure must pass. `None` while the record is too short to say.
    pub fn bars(&self) -> Option<[f64; 2]> {
        let margin = MARGIN * (1.0 + (f64::from(SWINGS_TO_EARN) / f64::from(self.swings)).sqrt());
        let bar = |i: usize| (margin * self.measures[i].furthest).max(DEVIATIONS[i] * self.mean_square.sqrt());
        (self.swings >= SWINGS_TO_EARN).then(|| [bar(0), bar(1)])
    }
}
