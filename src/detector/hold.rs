//! Sensors that report only on change: their last value stands at each step.
//!
//! Without a `step`, each new time in the network is one. With it, steps also fill the gaps between observations,
//! and on a server they go on by its clock.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Detector;
use super::observe::Moment;
use super::parts::SensorId;
use super::weigh::Reading;
use crate::observation::Time;

/// Steps filled in one gap. By then the value has been judged, and more of it would tell nothing.
const MAX_FILLED_STEPS: u32 = 1000;
/// The server's clock fills steps this far behind, to leave time for readings that are on their way.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default, Serialize, Deserialize)]
pub struct Holds {
    pub sensors: BTreeSet<SensorId>,
    /// The time of the last step at which the values stood.
    clock: Option<Time>,
    /// The time of the newest live reading, and the server's uptime when it came.
    anchor: Option<(Time, Time)>,
}

impl Holds {
    #[inline]
    pub fn is_unused(&self) -> bool {
        self.sensors.is_empty() && self.clock.is_none()
    }

    pub fn is_due(&self, uptime: Time, step: Option<Duration>) -> bool {
        let next = self.clock.zip(step).map(|(clock, step)| clock.plus(step));
        !self.sensors.is_empty() && next.zip(self.reading_time(uptime)).is_some_and(|(next, now)| next < now)
    }

    /// What the senders' clocks must say by now.
    fn reading_time(&self, uptime: Time) -> Option<Time> {
        self.anchor.map(|(time, then)| time.plus(uptime.since(then)).minus(GRACE))
    }
}

impl Detector {
    /// Runs the whole steps that end before `time`.
    #[inline]
    pub(super) fn repeat_held_before(&mut self, time: Time) {
        let (Some(step), Some(clock)) = (self.step, self.holds.clock) else { return };
        let due = (1..=MAX_FILLED_STEPS).map(|count| clock.plus(step.saturating_mul(count)));
        for time in due.take_while(|&due| due < time) {
            self.repeat_held(Moment { time, is_timed: true });
            self.plan_step(time, None);
            self.finish_wave();
        }
    }

    /// Adds the held values to an observation's step, if that is a new one.
    #[inline]
    pub(super) fn repeat_held_at(&mut self, moment: Moment, arrival: Option<Time>) {
        if self.holds.sensors.is_empty() || self.wave.readings.is_empty() {
            return;
        }
        if self.newest == Some(moment.time) {
            self.holds.anchor =
                arrival.filter(|_| !self.alarms.is_warming).map(|now| (moment.time, self.silences.uptime(now)));
        }
        let step = self.step.unwrap_or(Duration::from_nanos(1));
        if self.holds.clock.is_none_or(|clock| moment.time >= clock.plus(step)) {
            self.repeat_held(moment);
        }
    }

    pub(super) fn repeat_held_until(&mut self, now: Time) {
        if let Some(time) = self.holds.reading_time(self.silences.uptime(now)) {
            self.repeat_held_before(time);
        }
    }

    fn repeat_held(&mut self, moment: Moment) {
        self.holds.clock = Some(moment.time);
        let held = std::mem::take(&mut self.holds.sensors);
        for &id in &held {
            if let Some((_, value)) = self.sensors[id].latest.reading().filter(|&(time, _)| time < moment.time) {
                self.wave.readings.push(Reading::new(id, moment, value));
            }
        }
        self.holds.sensors = held;
    }
}
