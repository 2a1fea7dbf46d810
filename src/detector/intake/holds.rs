//! Sensors that report only on change: their last value stands at each step.
//!
//! Without a `step`, each new time in the network is one. With it, steps also fill the gaps between observations,
//! and on a server they go on by its clock.

use std::time::Duration;

use super::Intake;
use crate::detector::reading::{Reading, Timing};
use crate::detector::topology::{Id, Topology};
use crate::observation::Time;

/// Steps filled in one gap. By then the value has been judged, and more of it would tell nothing.
const MAX_FILLED_STEPS: u32 = 1000;
/// The server's clock fills steps this far behind, to leave time for readings that are on their way.
const GRACE: Duration = Duration::from_secs(1);

impl Intake {
    #[inline]
    pub fn has_holds(&self) -> bool {
        !self.held.is_empty()
    }

    /// What the senders' clocks must say when the server's says `now`.
    pub fn held_until(&self, now: Time) -> Option<Time> {
        self.holds.anchor.map(|(time, then)| time.plus(self.clock.uptime(now).since(then)).minus(GRACE))
    }

    /// The whole steps that end before `time`.
    pub fn held_steps(&self, topology: &Topology, time: Time) -> impl Iterator<Item = Time> + use<> {
        let start = self.holds.clock.zip(topology.step()).filter(|_| self.has_holds()).into_iter();
        let steps =
            |(clock, step): (Time, Duration)| (1..=MAX_FILLED_STEPS).map(move |n| clock.plus(step.saturating_mul(n)));
        start.flat_map(steps).take_while(move |&due| due < time)
    }

    /// Whether an observation that has just been admitted makes a new step. `now` is `None` unless it is live.
    pub fn starts_held_step(&mut self, topology: &Topology, time: Time, now: Option<Time>) -> bool {
        if self.arrivals.newest == Some(time) {
            self.holds.anchor = now.map(|now| (time, self.clock.uptime(now)));
        }
        let step = topology.step().unwrap_or(Duration::from_nanos(1));
        self.holds.clock.is_none_or(|clock| time >= clock.plus(step))
    }

    pub fn repeat_held(&mut self, time: Time, timing: Timing, readings: &mut Vec<Reading>) {
        self.holds.clock = Some(time);
        for &id in &self.held {
            let latest = &mut self.sensors[id.slot()].latest;
            if let Some((_, value)) = latest.reading.filter(|&(then, _)| then < time) {
                latest.count_reading(time);
                readings.push(Reading::new(id, time, timing, value));
            }
        }
    }
}
