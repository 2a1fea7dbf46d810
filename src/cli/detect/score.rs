//! Alarms or pages held against incidents that are known to have happened.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::tz::TimeZone;

use crate::cli::text::{counted, moment, span};
use crate::detector::{Alarm, Incident};
use crate::network::Printable;
use crate::observation::Time;

pub struct Score<'a> {
    /// Each incident that could have been seen, with the first alarm for it.
    incidents: Vec<(&'a RangeInclusive<Time>, Option<Call<'a>>)>,
    unwatched: usize,
    false_alarms: Vec<Call<'a>>,
    /// How many more pages the found ones had than one each. `None` for alarms, of which a fault has many.
    repeats: Option<usize>,
    zone: &'a TimeZone,
}

/// An alarm, or a page for an incident.
#[derive(Clone, Copy)]
struct Call<'a> {
    id: &'a str,
    changed_at: Time,
    raised_at: Time,
    cause: Option<&'a str>,
}

impl<'a> Score<'a> {
    /// The `known` incidents are in the order of their starts, and `watched` is when alarms could be raised.
    pub fn of_alarms(
        known: &'a [RangeInclusive<Time>],
        alarms: impl Iterator<Item = &'a Alarm>,
        watched: (Time, Time),
        zone: &'a TimeZone,
    ) -> Self {
        let call = |&Alarm { ref id, changed_at, raised_at, .. }| Call { id, changed_at, raised_at, cause: None };
        Self { repeats: None, ..Self::new(known, alarms.map(call).collect(), watched, zone) }
    }

    /// An incident counts from when it would have paged somebody, and not at all while it is `info`.
    pub fn of_incidents(
        known: &'a [RangeInclusive<Time>],
        found: impl Iterator<Item = &'a Incident>,
        watched: (Time, Time),
        zone: &'a TimeZone,
    ) -> Self {
        let page = |incident: &'a Incident| {
            let cause = incident.causes.first().map(|cause| &*cause.node);
            Some(Call { id: &incident.id, changed_at: incident.changed_at, raised_at: incident.warned_at?, cause })
        };
        Self::new(known, found.filter_map(page).collect(), watched, zone)
    }

    fn new(
        incidents: &'a [RangeInclusive<Time>],
        mut alarms: Vec<Call<'a>>,
        watched: (Time, Time),
        zone: &'a TimeZone,
    ) -> Self {
        alarms.sort_by_key(|alarm| alarm.raised_at);
        let mut repeats = 0;
        let raised: Vec<Time> = alarms.iter().map(|alarm| alarm.raised_at).collect();
        let (mut is_true, mut scored) = (vec![false; alarms.len()], Vec::new());
        for (i, incident) in incidents.iter().enumerate() {
            if *incident.end() < watched.0 || *incident.start() > watched.1 {
                continue;
            }
            let first = raised.partition_point(|time| time < incident.start());
            let mut end = raised.partition_point(|time| time <= incident.end());
            // The next alarm counts too if it dates the change to the incident, or if the incident has no end.
            let is_late = alarms.get(end).is_some_and(|alarm| match incident.start() == incident.end() {
                true => end == first && incidents.get(i + 1).is_none_or(|next| alarm.raised_at < *next.start()),
                false => incident.contains(&alarm.changed_at),
            });
            end += usize::from(is_late);
            repeats += is_true[first..end].iter().skip(1).filter(|&&is_counted| !is_counted).count();
            is_true[first..end].fill(true);
            scored.push((incident, alarms[first..end].first().copied()));
        }
        let false_alarms =
            alarms.into_iter().zip(is_true).filter_map(|(alarm, is_true)| (!is_true).then_some(alarm)).collect();
        Self {
            unwatched: incidents.len() - scored.len(),
            incidents: scored,
            false_alarms,
            repeats: Some(repeats),
            zone,
        }
    }
}

impl Display for Score<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = |time: &Time| moment(*time, self.zone);
        let mut delays: Vec<Duration> = Vec::new();
        for (incident, alarm) in &self.incidents {
            let period = format!("{} to {}", at(incident.start()), at(incident.end()));
            let Some(alarm) = alarm else {
                writeln!(f, "missed  {period}")?;
                continue;
            };
            let delay = alarm.raised_at.since(*incident.start());
            let cause = alarm.cause.map(|node| format!(", naming {}", Printable(node))).unwrap_or_default();
            writeln!(f, "found   {period}  by {} after {}{cause}", Printable(alarm.id), span(delay))?;
            delays.push(delay);
        }
        for alarm in &self.false_alarms {
            writeln!(f, "false   {}  {}", at(&alarm.raised_at), Printable(alarm.id))?;
        }
        let (all, found, wrong) = (self.incidents.len(), delays.len(), self.false_alarms.len() as u64);
        write!(
            f,
            "{}: {found} found, {} missed; {}",
            counted(all as u64, "incident"),
            all - found,
            counted(wrong, if self.repeats.is_some() { "false page" } else { "false alarm" })
        )?;
        if let Some(repeats) = self.repeats {
            write!(f, ", {}", counted(repeats as u64, "repeated page"))?;
        }
        delays.sort();
        if found > 0 {
            write!(f, "; median delay {}", span((delays[(found - 1) / 2] + delays[found / 2]) / 2))?;
        }
        match self.unwatched {
            0 => writeln!(f, "."),
            count => writeln!(f, ". Left out: {} outside the time watched.", counted(count as u64, "incident")),
        }
    }
}
