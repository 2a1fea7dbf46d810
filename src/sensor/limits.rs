use serde::{Deserialize, Serialize};

use crate::observation::Time;

/// Readings in a row back inside that end a breach, so that a value hovering at its limit is one alarm.
const READINGS_TO_CLEAR: u8 = 3;

/// Hard limits on a sensor's readings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `min`, `max` or both")]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub struct Range {
    pub min: Option<f64>,
    pub max: Option<f64>,
}

impl Range {
    pub fn check(self) -> Result<(), String> {
        if let Some(limit) = self.min.into_iter().chain(self.max).find(|limit| !limit.is_finite()) {
            return Err(format!("holds {limit}, must hold finite numbers"));
        }
        match (self.min, self.max) {
            (None, None) => Err("must have `min`, `max` or both".to_owned()),
            (Some(min), Some(max)) if min > max => Err(format!("min is {min}, must not be above max, which is {max}")),
            _ => Ok(()),
        }
    }

    /// The limit that `x` is beyond.
    fn passed_by(self, x: f64) -> Option<f64> {
        self.min.filter(|&min| x < min).or(self.max.filter(|&max| x > max))
    }
}

/// A stretch of readings beyond a limit.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Breach {
    pub since: Time,
    pub limit: f64,
    /// The latest reading beyond it.
    pub value: f64,
}

/// Follows a sensor in and out of its limits.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Guard {
    range: Range,
    breach: Option<Breach>,
    /// Someone has closed the breach's alarm, so it counts no more.
    waived: bool,
    inside_for: u8,
    inside_since: Time,
}

impl Guard {
    pub fn new(range: Range) -> Self {
        Self { range, breach: None, waived: false, inside_for: 0, inside_since: Time::MIN }
    }

    pub fn observe(&mut self, time: Time, value: f64) {
        if let Some(limit) = self.range.passed_by(value) {
            self.breach = Some(Breach { since: self.breach.map_or(time, |breach| breach.since), limit, value });
            self.inside_for = 0;
        } else if self.breach.is_some() {
            if self.inside_for == 0 {
                self.inside_since = time;
            }
            self.inside_for += 1;
            if self.inside_for == READINGS_TO_CLEAR {
                (self.breach, self.waived) = (None, false);
            }
        }
    }

    pub fn breach(&self) -> Option<Breach> {
        self.breach.filter(|_| !self.waived)
    }

    /// When the last breach ended.
    pub fn inside_since(&self) -> Time {
        self.inside_since
    }

    pub fn waive(&mut self) {
        self.waived = self.breach.is_some();
    }

    pub fn range(&self) -> Range {
        self.range
    }
}
