//! A sensor that learns what is normal from its own readings.

use serde::{Deserialize, Serialize};

use crate::observation::Time;

const LEARNING: u32 = 24;
const CLIP: f64 = 4.0;

/// Which way a change must go to count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    Up,
    Down,
    #[default]
    Both,
}

/// The changes that a user cares about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub direction: Direction,
    /// In the sensor's own units.
    pub min_change: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    #[default]
    Level,
    Spread,
    Slope,
    Stuck,
}

/// What moved, from what to what, and since when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub since: Time,
    pub kind: ChangeKind,
    pub before: f64,
    pub after: f64,
}

/// Turns readings into log-likelihood ratios, with no model given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Learned {
    watch: Watch,
    count: u32,
    mean: f64,
    variance: f64,
    /// Cumulative sums for a rise and a fall, and when each left zero.
    sums: [(f64, Time); 2],
    latest: f64,
    odds: f64,
    old: Option<(f64, f64)>,
    back: (u32, Time),
}

impl Learned {
    pub fn new(watch: Watch) -> Self {
        Self { watch, ..Self::default() }
    }

    /// The log-likelihood ratio of `x`, for a prior chance `hazard` of a change at each reading.
    pub fn observe(&mut self, time: Time, x: f64, hazard: f64) -> f64 {
        let x = x.clamp(-1e100, 1e100);
        self.latest = x;
        if let Some((low, high)) = self.old {
            let run = if (low..=high).contains(&x) { self.back.0.saturating_add(1) } else { 0 };
            self.back = (run, if run == 1 { time } else { self.back.1 });
        }
        self.count = self.count.saturating_add(1);
        let sd = self.variance.sqrt().max(1e-100);
        let mut error = x - self.mean;
        if self.settled() {
            let z = (error / sd).clamp(-CLIP, CLIP);
            error = z * sd;
            for (sum, z) in self.sums.iter_mut().zip([z, -z]) {
                *sum = ((sum.0 + z - 1.0).max(0.0), if sum.0 > 0.0 { sum.1 } else { time });
            }
        }
        let weight = 1.0 / f64::from(self.count.min(500));
        self.mean += weight * error;
        self.variance = (1.0 - weight) * (self.variance + weight * error * error);

        let up = if self.watch.direction == Direction::Down { 0.0 } else { self.sums[0].0 };
        let down = if self.watch.direction == Direction::Up { 0.0 } else { self.sums[1].0 };
        let odds = hazard * (1.5 * up.max(down)).min(60.0).exp();
        let ratio = odds * (1.0 - hazard) / (self.odds + hazard);
        self.odds = odds;
        ratio.ln()
    }

    /// While it is learning: readings seen, and readings needed.
    pub fn progress(&self) -> Option<(u32, u32)> {
        (!self.settled()).then_some((self.count, LEARNING))
    }

    /// The band that holds most normal readings.
    pub fn normal(&self) -> Option<(f64, f64)> {
        let half = 3.0 * self.variance.sqrt();
        self.settled().then_some((self.mean - half, self.mean + half))
    }

    /// The best account of a change, were there one now.
    pub fn change(&self) -> Change {
        let since = self.sums[usize::from(self.sums[1].0 > self.sums[0].0)].1;
        Change { since, kind: ChangeKind::Level, before: self.mean, after: self.latest }
    }

    /// An alarm took the change: learn the new level, and watch for the old one to return.
    pub fn confirm(&mut self) -> Change {
        let change = self.change();
        *self = Self { old: self.normal(), ..Self::new(self.watch) };
        change
    }

    /// Since when the readings have been back at the old normal.
    pub fn returned(&self) -> Option<Time> {
        (self.old.is_some() && self.back.0 >= 12).then_some(self.back.1)
    }

    /// Whether it knows a normal to compare readings with.
    pub fn settled(&self) -> bool {
        self.count >= LEARNING
    }

    /// The present level is normal.
    pub fn accept(&mut self) {
        *self = Self::new(self.watch);
    }
}
