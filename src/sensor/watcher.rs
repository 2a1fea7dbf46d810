//! A learned sensor with all that stands in front of it: counter, then limits, then season.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::counter::Counter;
use super::learned::{Change, ChangeKind, Learned, Watch};
use super::limits::{Breach, Guard, Range};
use super::season::{Season, Zone};
use crate::observation::Time;

/// The evidence of a reading beyond a limit: enough for any threshold, from any prior.
const BREACH_LOG_RATIO: f64 = 200.0;

/// The settings of a learned sensor. What it has learned holds only as long as they do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub watch: Watch,
    /// `None` leaves it to the series' name.
    pub counter: Option<bool>,
    pub limits: Option<Range>,
    pub season: Option<(Duration, Zone)>,
}

/// What a reading came to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weighed {
    /// What is watched: the reading, or a counter's rate.
    pub value: f64,
    /// `None` if there is nothing to compare it with.
    pub log_ratio: Option<f64>,
}

/// A change in the sensor's own units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Account {
    pub change: Change,
    /// The limit that it passed, if that is what gave it away.
    pub limit: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Front {
    counter: Option<Counter>,
    guard: Option<Guard>,
    season: Option<Season>,
    /// The alarm that took this sensor is for a limit, not for anything learned.
    alarmed_by_limit: bool,
}

/// Follows one learned sensor. The methods that alarms call mean what those of [`Learned`] do.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[repr(C)]
pub struct Watcher {
    front: Option<Box<Front>>,
    learned: Learned,
}

impl Watcher {
    pub fn new(recipe: &Recipe, named_like_counter: bool) -> Self {
        let front = Front {
            counter: recipe.counter.unwrap_or(named_like_counter).then(Counter::default),
            guard: recipe.limits.map(Guard::new),
            season: recipe.season.as_ref().map(|(period, zone)| Season::new(*period, zone)),
            alarmed_by_limit: false,
        };
        let needed = front.counter.is_some() || front.guard.is_some() || front.season.is_some();
        Self { front: needed.then(|| Box::new(front)), learned: Learned::new(recipe.watch) }
    }

    /// `None` if a counter has no rate yet.
    #[inline]
    pub fn observe(&mut self, time: Time, x: f64, hazard: f64) -> Option<Weighed> {
        let Some(front) = &mut self.front else {
            return Some(Weighed { value: x, log_ratio: Some(self.learned.observe(time, x, hazard)) });
        };
        let value = front.counter.as_mut().map_or(Some(x), |counter| counter.rate(time, x))?;
        if let Some(guard) = &mut front.guard {
            guard.observe(time, value);
            // Nothing is learned from a breach, so it never becomes normal.
            if guard.breach().is_some() {
                return Some(Weighed { value, log_ratio: (!front.alarmed_by_limit).then_some(BREACH_LOG_RATIO) });
            }
        }
        let residual = front.season.as_mut().map_or(Some(value), |season| season.residual(time, value));
        Some(Weighed { value, log_ratio: residual.map(|x| self.learned.observe(time, x, hazard)) })
    }

    pub fn is_counter(&self) -> bool {
        self.front.as_ref().is_some_and(|front| front.counter.is_some())
    }

    pub fn limits(&self) -> Option<Range> {
        self.guard().map(Guard::range)
    }

    pub fn progress(&self) -> Option<(u32, u32)> {
        self.season().and_then(Season::progress).or_else(|| self.learned.progress())
    }

    /// With a season, the band for the present point of the cycle.
    pub fn normal(&self) -> Option<(f64, f64)> {
        self.learned.normal().map(|(low, high)| (self.in_own_units(low), self.in_own_units(high)))
    }

    pub fn confirm(&mut self) -> Account {
        if let (Some(Breach { since, limit, value }), Some(front)) = (self.breach(), &mut self.front) {
            front.alarmed_by_limit = true;
            let before = self.normal().map_or(limit, |(low, high)| low.midpoint(high));
            return Account {
                change: Change { since, kind: ChangeKind::Level, before, after: value },
                limit: Some(limit),
            };
        }
        let mut change = self.learned.confirm();
        if change.kind != ChangeKind::Spread {
            (change.before, change.after) = (self.in_own_units(change.before), self.in_own_units(change.after));
        }
        Account { change, limit: None }
    }

    pub fn sudden_change(&self) -> Option<Time> {
        self.learned.sudden_change()
    }

    pub fn returned(&self) -> Option<Time> {
        match self.guard() {
            Some(guard) if self.alarmed_by_limit() => guard.breach().is_none().then(|| guard.inside_since()),
            _ => self.learned.returned(),
        }
    }

    /// A breach has no new normal. One that starts under another alarm cuts the relearning short, to raise its own.
    pub fn settled(&self) -> bool {
        !self.alarmed_by_limit() && (self.breach().is_some() || self.learned.settled())
    }

    /// After [`returned`](Self::returned): watch as before.
    pub fn recover(&mut self) {
        match &mut self.front {
            Some(front) if front.alarmed_by_limit => front.alarmed_by_limit = false,
            _ => self.learned.accept(),
        }
    }

    /// The present level is normal, but limits hold as before.
    pub fn restart(&mut self) {
        self.learned.accept();
    }

    /// The present level is normal, even beyond a limit.
    pub fn accept(&mut self) {
        if let Some(front) = &mut self.front {
            front.alarmed_by_limit = false;
            front.guard.iter_mut().for_each(Guard::waive);
        }
        self.learned.accept();
    }

    /// Starts learning afresh, but for the season's shape, which maintenance does not alter.
    pub fn relearn(&mut self, recipe: &Recipe) {
        let season = self.front.as_mut().and_then(|front| front.season.take());
        *self = Self::new(recipe, self.is_counter());
        if let Some(front) = &mut self.front {
            front.season = season;
        }
    }

    fn in_own_units(&self, level: f64) -> f64 {
        (level + self.season().map_or(0.0, Season::expected)).clamp(f64::MIN, f64::MAX)
    }

    fn season(&self) -> Option<&Season> {
        self.front.as_ref()?.season.as_ref()
    }

    fn guard(&self) -> Option<&Guard> {
        self.front.as_ref()?.guard.as_ref()
    }

    fn breach(&self) -> Option<Breach> {
        self.guard()?.breach()
    }

    fn alarmed_by_limit(&self) -> bool {
        self.front.as_ref().is_some_and(|front| front.alarmed_by_limit)
    }
}
