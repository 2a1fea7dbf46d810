//! Which of an incident's events deserve a message, and when to follow one up. Time is passed in.

use std::collections::BTreeMap;
use std::time::Duration;

use indexmap::IndexMap;
use tokio::time::Instant;

use super::message::Occasion;
use crate::config::Interest;
use crate::detector::{Incident, News, State};

/// A new likeliest cause is told once, and no sooner than this after the last message.
const CORRECT_AFTER: Duration = Duration::from_secs(120);

pub struct Outbox<'a> {
    interest: &'a Interest,
    remind_every: Option<Duration>,
    /// The open incidents that the receiver knows of, or is about to.
    known: BTreeMap<String, Known>,
    /// By the incident's id, and whether it is the end.
    waiting: IndexMap<(String, bool), (Occasion, Incident)>,
}

struct Known {
    latest: Incident,
    /// Events up to this revision date from before a restart, and may or may not have been sent.
    resumed_at: u32,
    told_at: Instant,
    told_cause: Option<String>,
    is_corrected: bool,
}

impl<'a> Outbox<'a> {
    pub fn new(interest: &'a Interest, remind_every: Option<Duration>) -> Self {
        Self { interest, remind_every, known: BTreeMap::new(), waiting: IndexMap::new() }
    }

    /// Takes an incident that was open at the start. Its events that are still unsent will follow.
    pub fn resume(&mut self, incident: Incident, now: Instant) {
        if self.interest.wants(&incident) {
            self.known
                .insert(incident.id.clone(), Known { resumed_at: incident.revision, ..Known::new(incident, now) });
        }
    }

    pub fn take(&mut self, incident: &Incident, now: Instant) {
        if !self.interest.wants(incident) {
            return;
        }
        let id = || incident.id.clone();
        if incident.state == State::Ended {
            self.known.remove(&incident.id);
            self.waiting.insert((id(), true), (Occasion::Ended, incident.clone()));
            return;
        }
        let occasion = match self.known.get(&incident.id) {
            None => Some(Occasion::Raised),
            Some(known) if incident.revision <= known.resumed_at => self.occasion_by_news(incident),
            Some(known) => (incident.severity > known.latest.severity).then_some(Occasion::Escalated),
        };
        let known = self.known.entry(id()).or_insert_with(|| Known::new(incident.clone(), now));
        if incident.revision > known.latest.revision {
            known.latest.clone_from(incident);
        }
        let earlier = self.waiting.get(&(id(), false)).map(|&(occasion, _)| occasion);
        if let Some(occasion) = earlier.or(occasion) {
            self.waiting.insert((id(), false), (occasion, known.latest.clone()));
        }
    }

    fn occasion_by_news(&self, incident: &Incident) -> Option<Occasion> {
        match incident.news {
            News::Escalated if incident.severity > self.interest.min_severity => Some(Occasion::Escalated),
            News::Raised | News::Escalated => Some(Occasion::Raised),
            News::Spread if !self.interest.labels.is_empty() => Some(Occasion::Raised),
            _ => None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.known.values().filter_map(|known| Some(known.follow_up(self.remind_every)?.0)).min()
    }

    /// The messages to send now, in order.
    pub fn due(&mut self, now: Instant) -> Vec<(Occasion, Incident)> {
        for (id, known) in &self.known {
            if let Some((_, occasion)) = known.follow_up(self.remind_every).filter(|&(at, _)| at <= now) {
                self.waiting.entry((id.clone(), false)).or_insert_with(|| (occasion, known.latest.clone()));
            }
        }
        for (occasion, incident) in self.waiting.values() {
            if let Some(known) = self.known.get_mut(&incident.id) {
                (known.told_at, known.told_cause) = (now, cause_of(incident).cloned());
                known.is_corrected |= *occasion == Occasion::Corrected;
            }
        }
        std::mem::take(&mut self.waiting).into_values().collect()
    }
}

impl Known {
    fn new(latest: Incident, now: Instant) -> Self {
        Self { told_cause: cause_of(&latest).cloned(), latest, resumed_at: 0, told_at: now, is_corrected: false }
    }

    fn follow_up(&self, remind_every: Option<Duration>) -> Option<(Instant, Occasion)> {
        if !self.is_corrected && cause_of(&self.latest) != self.told_cause.as_ref() {
            return Some((self.told_at + CORRECT_AFTER, Occasion::Corrected));
        }
        let every = remind_every.filter(|_| self.latest.acknowledged.is_none())?;
        Some((self.told_at + every, Occasion::Reminder))
    }
}

fn cause_of(incident: &Incident) -> Option<&String> {
    incident.causes.first().map(|cause| &cause.node)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::detector::{Cause, Remark, Severity};
    use crate::observation::Time;

    const HOUR: Duration = Duration::from_secs(3600);

    fn interest(labels: &[(&str, &str)]) -> Interest {
        let labels = labels.iter().map(|&(name, value)| (name.into(), vec![value.into()])).collect();
        Interest { networks: None, labels, min_severity: Severity::Warning }
    }

    fn event(revision: u32, news: News, severity: Severity, cause: &str) -> Incident {
        let causes = vec![Cause { node: cause.into(), probability: 0.5, reason: String::new() }];
        let state = if news == News::Ended { State::Ended } else { State::Open };
        Incident { revision, news, severity, causes, state, ..Incident::new("n", 1, Time(0)) }
    }

    fn round(outbox: &mut Outbox, events: &[Incident], now: Instant) -> Vec<(Occasion, u32)> {
        events.iter().for_each(|incident| outbox.take(incident, now));
        outbox.due(now).into_iter().map(|(occasion, incident)| (occasion, incident.revision)).collect()
    }

    #[test]
    fn an_incident_is_told_once_and_followed_up_until_it_is_acknowledged() {
        use {News::*, Severity::*};
        let (interest, start) = (interest(&[]), Instant::now());
        let mut outbox = Outbox::new(&interest, Some(HOUR));
        let acknowledged = Some(Remark { at: Time(0), note: None });
        for (minute, events, expected) in [
            (0, vec![event(1, Raised, Info, "web")], None),
            (
                1,
                vec![event(2, Escalated, Warning, "web"), event(3, Spread, Warning, "api")],
                Some((Occasion::Raised, 3)),
            ),
            (2, vec![event(4, Updated, Warning, "db")], None),
            (3, vec![], Some((Occasion::Corrected, 4))),
            (9, vec![event(5, Updated, Warning, "disk")], None),
            (10, vec![event(6, Escalated, Critical, "disk")], Some((Occasion::Escalated, 6))),
            (70, vec![], Some((Occasion::Reminder, 6))),
            (80, vec![Incident { acknowledged, ..event(7, Acknowledged, Critical, "disk") }], None),
            (900, vec![], None),
            (901, vec![event(8, Ended, Critical, "disk")], Some((Occasion::Ended, 8))),
        ] {
            assert_eq!(round(&mut outbox, &events, start + minute * HOUR / 60), Vec::from_iter(expected), "{minute}");
        }
        assert_eq!(outbox.next_due(), None);
    }

    #[test]
    fn a_restart_repeats_nothing_and_loses_nothing() {
        let events = [event(1, News::Raised, Severity::Warning, "db"), event(2, News::Spread, Severity::Warning, "db")];
        let (interest, now) = (interest(&[]), Instant::now());
        for (sent, expected) in [(0, vec![(Occasion::Raised, 2)]), (1, vec![]), (2, vec![])] {
            let mut outbox = Outbox::new(&interest, None);
            outbox.resume(events[1].clone(), now);
            assert_eq!(round(&mut outbox, &events[sent..], now), expected);
        }
    }

    #[test]
    fn a_team_hears_when_the_fault_reaches_it() {
        let (interest, now) = (interest(&[("team", "web")]), Instant::now());
        let mut outbox = Outbox::new(&interest, None);
        let on = |revision, teams: &[&str]| Incident {
            labels: [("team".into(), teams.iter().map(|&team| team.into()).collect())].into(),
            ..event(revision, News::Spread, Severity::Warning, "db")
        };
        assert_eq!(round(&mut outbox, &[on(1, &["data"])], now), []);
        assert_eq!(round(&mut outbox, &[on(2, &["data", "web"])], now), [(Occasion::Raised, 2)]);
    }
}
