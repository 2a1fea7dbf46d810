//! What a sensor does from the time that it leaves its normal until it returns or the new one is accepted.

use serde::{Deserialize, Serialize};

use super::account::Account;
use super::despike::Clean;
use super::envelope::Envelope;
use super::odds::{CERTAIN, CREDIBLE, credible, would_alarm};
use super::recovery::Recovery;
use super::scan::Excursion;
use super::{Change, ChangeKind, Learned};
use crate::observation::Time;

/// Surprise below this share of the bar is not worth explaining.
const WORTH_EXPLAINING: f32 = 0.7;
/// A change that no alarm has taken after this many readings is normal.
const PROBATION: u32 = 96;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Away {
    /// For the normal before the latest change, and for that before the first if it was not the latest.
    recoveries: [Option<Recovery>; 2],
    /// The range that it knew, and the origin of that. `None` if the change was learned as a habit.
    pub home: Option<(Envelope, f64)>,
    /// How far the latest change had got when it was taken.
    excursion: Excursion,
    /// An alarm knows of it.
    pub is_announced: bool,
    /// The first change too small to announce. Later ones may add to it.
    displaced: Option<Change>,
    /// The latest change, if it was too sudden to be credible and no alarm has taken it yet, and the readings that
    /// have borne it out.
    probation: Option<(Change, u32)>,
}

impl Learned {
    /// When a sudden change began, if it is waiting for an alarm to take it.
    pub fn sudden_change(&self) -> Option<Time> {
        self.away.as_ref()?.probation.map(|(change, _)| change.since)
    }

    /// Hands the latest change to an alarm.
    pub(super) fn announce(&mut self) -> Change {
        let on_probation = self.away.as_mut().and_then(|away| away.probation.take());
        let change = on_probation.map_or_else(|| self.take_change(), |(change, _)| change);
        self.away.iter_mut().for_each(|away| away.is_announced = true);
        change
    }

    /// Leaves the old normal, for a change that is wanted.
    fn take_change(&mut self) -> Change {
        let mut account = self.account();
        if let Some(change) = self.drift() {
            (account.change, account.levels) = (change, [change.before, change.after]);
        }
        if let Some(away) = self.away.as_mut().filter(|away| !away.is_announced) {
            away.recoveries = [None; 2];
        }
        self.leave(&account).displaced = None;
        account.change
    }

    /// Starts on a new regime, or, if changes have become a habit, learns this one.
    fn leave(&mut self, account: &Account) -> &mut Away {
        let (mut home, mut excursion) = (None, Excursion::default());
        if self.habit.strike() {
            self.scan.absorb();
        } else {
            home = Some((std::mem::take(&mut self.scan.envelope), self.scan.frame.origin));
            excursion = self.restart();
        }
        let away = self.away.get_or_insert_default();
        away.excursion = excursion;
        away.recoveries = [Some(Recovery::new(account)), away.recoveries[1].or(away.recoveries[0])];
        away.home = home.map(|home| away.home.unwrap_or(home));
        away
    }

    /// Limits the odds to what is credible. A change that would otherwise alarm is followed, and gains as it lasts.
    pub(super) fn limit_to_credible(&mut self, log_odds: f32, hazard: f64) -> f32 {
        let (seen, is_restless) = (self.scan.seen, self.despiker.is_restless());
        if let Some(away) = self.away.as_deref_mut()
            && let Some((_, lasted)) = &mut away.probation
        {
            *lasted += u32::from(!away.recoveries[0].is_some_and(|recovery| recovery.is_under_way()));
            if self.habit.elapsed < PROBATION {
                return credible(seen, *lasted, is_restless);
            }
            away.probation = None;
        }
        if log_odds <= CREDIBLE {
            return log_odds;
        }
        let credible = credible(seen, 0, is_restless);
        if log_odds > credible && would_alarm(log_odds, hazard) {
            let change = self.take_change();
            self.away.iter_mut().for_each(|away| away.probation = Some((change, 0)));
        }
        log_odds.min(credible)
    }

    /// Follows the way back, which would otherwise look like a new change.
    pub(super) fn is_returning(&mut self, clean: &Clean, surprise: f32) -> bool {
        let account = (surprise > WORTH_EXPLAINING).then(|| self.account());
        let Some(away) = &mut self.away else { return false };
        let swings_as_before = away.home.as_ref().is_some_and(|(home, _)| home.is_as_wide_as(&self.scan.envelope));
        let (mut is_returning, mut since, mut further) = (false, None, None);
        // The first normal comes last, and takes precedence.
        let first = away.recoveries[1];
        for (recovery, beyond) in away.recoveries.iter_mut().flatten().zip([first, None]) {
            recovery.push(clean.time, clean.value);
            let undoing = account.filter(|account| recovery.is_undone_by(account));
            is_returning |= undoing.is_some() || (account.is_some() && recovery.is_under_way());
            let undone = undoing.filter(|_| surprise > 1.0).map(|account| account.change.since);
            if let Some(time) = recovery.returned().or(undone).or(recovery.faded().filter(|_| swings_as_before)) {
                (since, further) = (Some(time), beyond);
            }
        }
        since.inspect(|&since| self.come_back(since, further)).is_some() || is_returning
    }

    /// `further` watches for the normal before the one that it is back at, if there is one.
    fn come_back(&mut self, since: Time, further: Option<Recovery>) {
        let Some(away) = self.away.take() else { return };
        // If it is only back from a change that no alarm took, any alarm before that still stands.
        let still_stands = away.is_announced && away.probation.is_some() && further.is_some();
        if away.is_announced && !still_stands {
            self.returned = Some(since);
        }
        if self.habit.come_back() {
            self.scan.reinstate(away.excursion);
        }
        match away.home {
            Some(home) => {
                self.restart();
                (self.scan.envelope, self.scan.frame.origin) =
                    if further.is_some() { (Envelope::default(), home.1) } else { (home.0.resumed(since), home.1) };
            }
            None => self.scan.absorb(),
        }
        let recoveries = [further, None];
        self.away = further
            .map(|_| Box::new(Away { recoveries, home: away.home, is_announced: still_stands, ..Away::default() }));
    }

    /// The surprise, if it is about a change of the wanted direction and size. Others are followed in silence.
    pub(super) fn wanted(&mut self, surprise: f32) -> f32 {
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

    fn account(&self) -> Account {
        self.scan.account(self.despiker.newest())
    }
}
