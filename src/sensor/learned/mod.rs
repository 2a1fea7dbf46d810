//! A sensor that learns what is normal from its own readings, in constant time and memory.
//!
//! A reading loses its lone spikes (`despike`) and its units (`frame`). Two dozen statistics (`scan`) then each
//! compare it with the past: windows at every time scale (`scale`), each with a bar learned from its own history
//! (`gauge`), the range of all that has been seen (`envelope`), and a machine's on and off (`states`). The one nearest
//! its bar gives the evidence (`odds`). Only when that matters does the sensor work out what changed and when
//! (`account`), and from then on (`departure`) it watches for the return (`recovery`) and counts how often this
//! happens (`habit`).

mod account;
mod baseline;
mod departure;
mod despike;
mod envelope;
mod frame;
mod gauge;
mod habit;
mod noise;
mod odds;
mod quick;
mod range;
mod recovery;
mod scale;
mod scan;
mod states;
mod surprise;

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::departure::Away;
use self::despike::{Clean, Despiker, UNUSED_READINGS};
use self::habit::Habit;
use self::odds::{CREDIBLE, Odds, log_odds};
use self::scan::{Excursion, LEARNING, Scan};
use crate::observation::Time;

/// Readings until it judges any.
const LEARNING_READINGS: u32 = UNUSED_READINGS + LEARNING as u32 + 1;
/// Readings after a change until the finest scales know the new normal.
const SETTLING: u32 = 16;
/// In its first readings a sensor starts again after a step of this many quanta, which is a placeholder giving way.
const FALSE_START: f32 = 50.0;
const FALSE_START_READINGS: u32 = 100;
/// It always starts again if the noise has grown or shrunk by this factor, as its frame no longer fits.
const OUTGROWN: f32 = 1e5;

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

/// What moved, from what to what, and since when. For a spread these are standard deviations, and otherwise levels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub since: Time,
    pub kind: ChangeKind,
    pub before: f64,
    pub after: f64,
}

/// Turns readings into log-likelihood ratios, with no model given. Laid out as written, so that what every reading
/// touches comes first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct Learned {
    away: Option<Box<Away>>,
    returned: Option<Time>,
    watch: Watch,
    odds: Odds,
    habit: Habit,
    despiker: Despiker,
    scan: Scan,
}

impl Learned {
    pub fn new(watch: Watch) -> Self {
        Self { watch, ..Self::default() }
    }

    /// The log-likelihood ratio of a finite reading `x`, for a prior chance `hazard` of a change at each reading.
    pub fn observe(&mut self, time: Time, x: f64, hazard: f64) -> f64 {
        let Some(clean) = self.despiker.push(time, x) else { return 0.0 };
        self.habit.tick();
        if self.must_start_again(&clean) {
            self.scan = Scan::default();
            self.despiker.start_again();
            self.away.iter_mut().for_each(|away| away.home = None);
            return 0.0;
        }
        self.scan.push(&clean);
        let mut surprise = self.scan.surprise.size();
        if self.away.is_some() && self.is_returning(&clean, surprise) {
            surprise = 0.0;
        }
        if self.watch != Watch::default() {
            surprise = self.wanted(surprise);
        }
        let mut log_odds = log_odds(surprise, self.scan.seen);
        if log_odds > CREDIBLE || self.away.is_some() {
            log_odds = self.limit_to_credible(log_odds, hazard);
        }
        let ratio = self.odds.update(log_odds, hazard);
        // A sensor at rest argues a little against a change. One that is still relearning has no such argument.
        if self.is_announced() && !self.settled() && ratio > -0.5 { ratio.max(0.0) } else { ratio }
    }

    /// While it is learning: readings seen, and readings needed.
    pub fn progress(&self) -> Option<(u32, u32)> {
        let seen = self.scan.seen as u32 + self.despiker.seen().min(UNUSED_READINGS);
        (self.scan.seen <= LEARNING).then_some((seen, LEARNING_READINGS))
    }

    /// The band that should hold nearly all readings now: three standard deviations either way.
    pub fn normal(&self) -> Option<(f64, f64)> {
        let (level, deviation) = self.progress().is_none().then(|| self.scan.normal())?;
        Some((level - 3.0 * deviation, level + 3.0 * deviation))
    }

    /// An alarm has taken the change: says what it was, learns the new normal, and watches for the old one to return.
    pub fn confirm(&mut self) -> Change {
        let change = self.announce();
        (self.returned, self.odds) = Default::default();
        change
    }

    /// Since when the readings have been back at the old normal.
    pub fn returned(&self) -> Option<Time> {
        self.returned
    }

    /// Whether it has learned the normal that follows a change.
    pub fn settled(&self) -> bool {
        self.habit.elapsed >= SETTLING
    }

    /// The present level is normal.
    pub fn accept(&mut self) {
        // After a return it has made a new start already.
        if self.returned.take().is_none() {
            self.scan.restart();
            self.away = None;
        }
        self.odds = Odds::default();
    }

    #[inline]
    fn is_announced(&self) -> bool {
        self.away.as_ref().is_some_and(|away| away.is_announced)
    }

    #[inline]
    fn must_start_again(&self, clean: &Clean) -> bool {
        let is_starting = self.scan.seen <= LEARNING && self.despiker.seen() < FALSE_START_READINGS;
        if !self.scan.frame.has_unit() || !(is_starting || self.scan.seen.is_multiple_of(64)) {
            return false;
        }
        let (quantum, limit) = (self.scan.frame.inner(clean.quantum), if is_starting { FALSE_START } else { OUTGROWN });
        let has_leapt = (clean.value - clean.previous).abs() > f64::from(FALSE_START) * clean.quantum;
        quantum < 1.0 / limit || quantum > OUTGROWN || (is_starting && has_leapt)
    }

    fn restart(&mut self) -> Excursion {
        self.despiker.restart();
        self.scan.restart()
    }
}

impl Watch {
    fn wants(&self, shift: f64) -> bool {
        let size = match self.direction {
            Direction::Up => shift,
            Direction::Down => -shift,
            Direction::Both => shift.abs(),
        };
        size >= self.min_change
    }
}
