//! When the mutes that a definition schedules begin.

use jiff::tz::TimeZone;

use crate::network::{Definition, Schedule};
use crate::observation::Time;

#[derive(Default)]
pub struct Calendar {
    schedules: Vec<Schedule>,
    zone: Option<TimeZone>,
    /// No mute begins before this.
    next_start: Option<Time>,
}

impl Calendar {
    pub fn new(definition: &Definition) -> Self {
        let zone = definition.timezone.as_deref().and_then(|name| TimeZone::get(name).ok());
        Self { schedules: definition.mutes.clone(), zone, next_start: definition.mutes.first().map(|_| Time::MIN) }
    }

    #[inline]
    pub fn is_due(&self, now: Time) -> bool {
        self.next_start.is_some_and(|start| start <= now)
    }

    /// The mutes that cover `now` and have begun since `seen`, each with its start and its end.
    pub fn begun(&mut self, seen: Option<Time>, now: Time) -> Vec<(&Schedule, Time, Time)> {
        let (zone, mut begun) = (self.zone.clone().unwrap_or(TimeZone::UTC), Vec::new());
        self.next_start = None;
        for schedule in &self.schedules {
            let mut next = schedule.next(now, &zone);
            // Mutes of one schedule may overlap.
            while let Some((start, end)) = next.filter(|&(start, _)| start <= now) {
                begun.extend((Some(start) > seen).then_some((schedule, start, end)));
                next = schedule.next(end, &zone);
            }
            self.next_start = self.next_start.into_iter().chain(next.map(|(start, _)| start)).min();
        }
        begun
    }
}
