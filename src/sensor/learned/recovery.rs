//! Watches for readings to return to a normal that they left.

use serde::{Deserialize, Serialize};

use super::account::Account;
use super::quick::flush;
use crate::observation::Time;

/// Evidence, in nats, that readings are back.
const BACK: f32 = 8.0;
/// With this much, a return may be under way.
const UNDER_WAY: f32 = 2.0;
/// No reading gives more than this, so a return takes several…
const MOST: f32 = 2.5;
/// …and only half of it while the new regime has had this many, since it may only be wider than it first looked.
const YOUNG: f32 = 4.0;
/// After a large change, the old normal is taken to be this share of it wide: things seldom come back exactly.
const NEAR: f32 = 0.1;
/// Readings that the new regime's mean and variance remember.
const MEMORY: f32 = 256.0;
/// A further change undoes this one if it leaves no more than this share of the distance.
const UNDONE: f32 = 0.4;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Gaussian {
    mean: f32,
    variance: f32,
    /// The mean of its readings' likelihood ratios, which is one if both are as Gaussian as they are taken to be.
    ratio: f32,
}

/// A cumulative sum of the evidence for the old normal against the regime since.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Recovery {
    /// The old normal, in whose standard deviations the rest is measured.
    level: f64,
    deviation: f64,
    redundancy: f32,
    unaffected: Option<[f64; 2]>,
    /// The new regime with every reading so far, and without those that may be the return.
    running: Gaussian,
    regime: Gaussian,
    count: f32,
    /// Its mean as it first looked.
    shift: f32,
    sum: f32,
    since: Time,
}

impl Recovery {
    pub fn new(account: &Account) -> Self {
        let ([level, after], deviation) = (account.levels, account.deviations[0].max(f64::MIN_POSITIVE));
        let variance = in_deviations(account.deviations[1], deviation).powi(2);
        let regime = Gaussian { mean: in_deviations(after - level, deviation), variance, ratio: 0.0 };
        // The readings that raised the alarm were picked for being extreme, so they count half.
        let (count, since) = ((account.age / 2.0).max(2.0), account.change.since);
        let Account { redundancy, unaffected, .. } = *account;
        Self {
            level,
            deviation,
            redundancy,
            unaffected,
            running: regime,
            regime,
            count,
            shift: regime.mean,
            sum: 0.0,
            since,
        }
    }

    pub fn push(&mut self, time: Time, value: f64) {
        if self.unaffected.is_some_and(|[low, high]| (low..=high).contains(&value)) {
            return;
        }
        let x = self.offset(value);
        let old = (NEAR * self.regime.mean).powi(2).max(1.0);
        let new = self.regime.variance + old / 100.0;
        let away = x * x / old;
        let ratio = (libm::logf(new / old) + (x - self.regime.mean).powi(2) / new - away) / 2.0;
        let most = MOST * self.count / (self.count + YOUNG);
        // Four deviations from the old normal is no sign of it, however far that is from the new regime.
        let evidence = (ratio / self.redundancy).min(most).min((16.0 - away) / 2.0);
        if self.sum == 0.0 {
            self.since = time;
        }
        // Ratios that average over one would add up to a return by chance, as they do on counts and skewed noise.
        self.sum = (self.sum + evidence - libm::logf(self.regime.ratio.max(1.0))).max(0.0);

        self.count = (self.count + 1.0).min(MEMORY);
        let Gaussian { mean, variance, ratio } = self.running;
        let variance = flush(variance + ((x - mean).powi(2) - variance) / self.count);
        let ratio = flush(ratio + (libm::expf(evidence) - ratio) / self.count);
        self.running = Gaussian { mean: flush(mean + (x - mean) / self.count), variance, ratio };
        if self.sum == 0.0 {
            self.regime = self.running;
        }
    }

    /// Since when the readings have been back.
    pub fn returned(&self) -> Option<Time> {
        (self.sum >= BACK).then_some(self.since)
    }

    /// When the latest run of readings began, if those since the change have all but averaged it away. On a stream
    /// that cycles or switches, no run need stand out from the new regime, which the old normal's swings have filled.
    pub fn faded(&self) -> Option<Time> {
        (self.running.mean.abs() < UNDONE * self.shift.abs()).then_some(self.since)
    }

    /// Whether the latest readings look like a return.
    pub fn is_under_way(&self) -> bool {
        self.sum > UNDER_WAY
    }

    /// Whether a further change leads back to the old level. This catches the return of a stream that wanders.
    pub fn is_undone_by(&self, account: &Account) -> bool {
        let [before, after] = account.levels.map(|level| self.offset(level));
        after.abs() < UNDONE * before.abs()
    }

    fn offset(&self, value: f64) -> f32 {
        in_deviations(value - self.level, self.deviation)
    }
}

fn in_deviations(difference: f64, deviation: f64) -> f32 {
    (difference / deviation).clamp(-1e15, 1e15) as f32
}
