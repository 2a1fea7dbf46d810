//! Alarms held against incidents that are known to have happened.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::tz::TimeZone;

use crate::cli::text::{counted, moment, span};
use crate::detector::Alarm;
use crate::network::Printable;
use crate::observation::Time;

pub struct Score<'a> {
    /// Each incident that could have been seen, with the first alarm for it.
    incidents: Vec<(&'a RangeInclusive<Time>, Option<&'a Alarm>)>,
    unwatched: usize,
    false_alarms: Vec<&'a Alarm>,
    zone: &'a TimeZone,
}

impl<'a> Score<'a> {
    /// `incidents` are in the order of their starts, and `watched` is when alarms could be raised.
    pub fn new(
        incidents: &'a [RangeInclusive<Time>],
        alarms: &[&'a Alarm],
        watched: (Time, Time),
        zone: &'a TimeZone,
    ) -> Self {
        let mut alarms = alarms.to_vec();
        alarms.sort_by_key(|alarm| alarm.raised_at);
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
            is_true[first..end].fill(true);
            scored.push((incident, alarms[first..end].first().copied()));
        }
        let false_alarms =
            alarms.into_iter().zip(is_true).filter_map(|(alarm, is_true)| (!is_true).then_some(alarm)).collect();
        Self { unwatched: incidents.len() - scored.len(), incidents: scored, false_alarms, zone }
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
            writeln!(f, "found   {period}  by {} after {}", Printable(&alarm.id), span(delay))?;
            delays.push(delay);
        }
        for alarm in &self.false_alarms {
            writeln!(f, "false   {}  {}", at(&alarm.raised_at), Printable(&alarm.id))?;
        }
        let (all, found, wrong) = (self.incidents.len(), delays.len(), self.false_alarms.len() as u64);
        write!(
            f,
            "{}: {found} found, {} missed; {}",
            counted(all as u64, "incident"),
            all - found,
            counted(wrong, "false alarm")
        )?;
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
