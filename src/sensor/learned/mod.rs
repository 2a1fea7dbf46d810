//! A sensor that learns what is normal from its own readings, in constant time and memory.
//!
//! A reading loses its lone spikes (`despike`) and its units (`frame`). Some twenty statistics (`scan`) then each
//! compare it with the past, and each has a bar learned from its own history (`gauge`). The one nearest its bar gives
//! the evidence (`odds`). Only when that matters does the sensor work out what changed and when (`account`), and
//! from then on it watches for the return (`recovery`).

mod account;
mod baseline;
mod despike;
mod envelope;
mod frame;
mod gauge;
mod odds;
mod quick;
mod recovery;
mod scale;
mod scan;
mod surprise;

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::account::Account;
use self::despike::{Clean, Despiker, UNUSED_READINGS};
use self::envelope::Envelope;
use self::odds::{CERTAIN, Odds};
use self::recovery::Recovery;
use self::scan::{LEARNING, Scan};
use crate::observation::Time;

/// Readings until it judges any.
const LEARNING_READINGS: u32 = UNUSED_READINGS + LEARNING as u32 + 1;
/// Readings after a change until the finest scales know the new normal.
const SETTLING: u64 = 16;
/// Surprise below this share of the bar is not worth explaining.
const WORTH_EXPLAINING: f32 = 0.7;
/// Each change is a strike, and strikes fade over `HABIT_MEMORY` readings. Past this many, changes are the stream's
/// habit: the last is still an alarm, but is learned in full.
const HABIT: f32 = 3.0;
const HABIT_MEMORY: f32 = 1000.0;
/// Changes closer together than this many readings count for less: they are one incident that flaps.
const INCIDENT: f32 = 90.0;
/// A change that comes back is more like a habit, and one that does so within `BRIEF` readings more still.
const RETURN_STRIKES: f32 = 0.3;
const BRIEF_STRIKES: f32 = 0.9;
const BRIEF: f32 = 16.0;
/// In its first readings a sensor starts again after a step of this many quanta, which is a placeholder giving way.
const FALSE_START: f32 = 100.0;
const FALSE_START_READINGS: u32 = 100;
/// It always starts again if the noise has grown or shrunk by this factor, as its frame no longer fits.
const OUTGROWN: f32 = 100000.0;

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

/// The sensor's departure from the normal that it knew.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Away {
    /// For the normal before the latest change, and for that before the first.
    recoveries: [Option<Recovery>; 2],
    /// The range that it knew, and the origin of that. `None` if the change was learned as a habit.
    home: Option<(Envelope, f64)>,
    /// An alarm knows of it. Otherwise the changes were not of the kind that is watched for.
    is_announced: bool,
    /// The first change too small to announce. Later ones may add to it.
    displaced: Option<Change>,
}

/// Turns readings into log-likelihood ratios, with no model given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct Learned {
    away: Option<Box<Away>>,
    returned: Option<Time>,
    watch: Watch,
    odds: Odds,
    /// All strikes as of the last, its weight, and the readings since.
    strikes: f32,
    strike: f32,
    since_strike: u32,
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
        self.since_strike = self.since_strike.saturating_add(1);
        if self.must_start_again(&clean) {
            self.scan = Scan::default();
            self.despiker.restart();
            self.despiker.forget_tail();
            self.away.iter_mut().for_each(|away| away.home = None);
            return 0.0;
        }
        self.scan.push(&clean);
        let mut surprise = self.scan.evidence();
        if self.away.is_some() && self.is_returning(&clean, surprise) {
            surprise = 0.0;
        }
        if self.watch != Watch::default() {
            surprise = self.wanted(surprise);
        }
        // While it relearns, it has nothing to say against the change.
        if self.is_announced() && !self.settled() && surprise < WORTH_EXPLAINING {
            return self.odds.update(0.0, 0, hazard).max(0.0);
        }
        self.odds.update(surprise, self.scan.seen, hazard)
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
        let mut account = self.account();
        if let Some(change) = self.drift() {
            (account.change, account.levels) = (change, [change.before, change.after]);
        }
        if let Some(away) = self.away.as_mut().filter(|away| !away.is_announced) {
            away.recoveries = [None; 2];
        }
        let away = self.leave(&account);
        (away.is_announced, away.displaced) = (true, None);
        (self.returned, self.odds) = Default::default();
        account.change
    }

    /// Since when the readings have been back at the old normal.
    pub fn returned(&self) -> Option<Time> {
        self.returned
    }

    /// Whether it has learned the normal that follows a change.
    pub fn settled(&self) -> bool {
        self.since_strike as u64 >= SETTLING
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

    fn account(&self) -> Account {
        self.scan.account(self.despiker.newest())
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

    /// Follows the way back, which would otherwise look like a new change.
    fn is_returning(&mut self, clean: &Clean, surprise: f32) -> bool {
        let account = (surprise > WORTH_EXPLAINING).then(|| self.account());
        let Some(away) = &mut self.away else { return false };
        let (mut is_returning, mut since, mut further) = (false, None, None);
        // The first normal comes last, and takes precedence.
        let first = away.recoveries[1];
        for (recovery, beyond) in away.recoveries.iter_mut().flatten().zip([first, None]) {
            recovery.push(clean.time, clean.value);
            let undoing = account.filter(|account| recovery.is_undone_by(account));
            is_returning |= undoing.is_some() || (account.is_some() && recovery.is_under_way());
            let undone = undoing.filter(|_| surprise > 1.0).map(|account| account.change.since);
            if let Some(time) = recovery.returned().or(undone) {
                (since, further) = (Some(time), beyond);
            }
        }
        since.inspect(|&since| self.come_back(since, further)).is_some() || is_returning
    }

    fn come_back(&mut self, since: Time, further: Option<Recovery>) {
        let Some(away) = self.away.take() else { return };
        self.returned = away.is_announced.then_some(since).or(self.returned);
        self.strikes += self.strike * RETURN_STRIKES;
        if (self.since_strike as f32) < BRIEF {
            self.strikes += self.strike * BRIEF_STRIKES;
            self.scan.reinstate();
        }
        match away.home {
            Some(_) if further.is_some() => {
                self.restart();
                self.scan.envelope = Envelope::default();
            }
            Some(home) => {
                self.restart();
                (self.scan.envelope, self.scan.frame.origin) = home;
            }
            None => self.scan.absorb(),
        }
        // Should it go on to the normal before that, there is no news in it.
        let home = away.home;
        self.away = further.map(|first| {
            Box::new(Away { recoveries: [Some(first), None], home, is_announced: false, displaced: None })
        });
    }

    /// Starts on a new regime, or, if changes have become a habit, learns this one.
    fn leave(&mut self, account: &Account) -> &mut Away {
        self.strike = (self.since_strike as f32 / INCIDENT).min(1.0);
        self.strikes = self.strikes * libm::expf(-(self.since_strike as f32) / HABIT_MEMORY) + self.strike;
        self.since_strike = 0;
        let mut home = None;
        if self.strikes > HABIT {
            self.scan.absorb();
        } else {
            home = Some((std::mem::take(&mut self.scan.envelope).before_change(), self.scan.frame.origin));
            self.restart();
        }
        let fresh = || Box::new(Away { recoveries: [None; 2], home, is_announced: false, displaced: None });
        let away = self.away.get_or_insert_with(fresh);
        away.recoveries = [Some(Recovery::new(account)), away.recoveries[1].or(away.recoveries[0])];
        away.home = home.map(|home| away.home.unwrap_or(home));
        away
    }

    fn restart(&mut self) {
        self.despiker.restart();
        self.scan.restart();
    }

    /// The surprise, if it is about a change of the wanted direction and size. Others are followed in silence.
    fn wanted(&mut self, surprise: f32) -> f32 {
        if self.drift().is_some() {
            return CERTAIN;
        }
        if surprise <= WORTH_EXPLAINING {
            let is_wanted = self.watch.min_change == 0.0 && self.watch.wants(self.scan.surprise.share().into());
            return if is_wanted { surprise } else { 0.0 };
        }
        let account = self.account();
        if self.watch.wants(account.change.after - account.change.before) {
            return surprise;
        }
        if surprise > 1.0 {
            let away = if self.is_announced() {
                self.restart();
                self.away.as_deref_mut()
            } else {
                Some(self.leave(&account))
            };
            if let Some(away) = away.filter(|_| account.change.kind != ChangeKind::Spread) {
                away.displaced.get_or_insert(account.change);
            }
        }
        0.0
    }

    /// A change that was too small, if the last few readings have all carried it past `min_change` since.
    fn drift(&self) -> Option<Change> {
        let first = self.away.as_ref()?.displaced.filter(|_| self.watch.min_change > 0.0)?;
        let readings = self.scan.last_readings()?;
        let has_passed = readings.iter().all(|reading| self.watch.wants(reading - first.before));
        has_passed.then(|| Change { after: readings.iter().sum::<f64>() / readings.len() as f64, ..first })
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
