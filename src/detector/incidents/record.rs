//! One open incident: its alarms, the nodes that it has looked at, and until when it takes more alarms.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::arrival::{Arrival, DEFAULT_PACE, FOLLOW, LEAD, SETTLING, TOGETHER};
use super::evidence::{Evidence, Readings, Window};
use super::graph::Graph;
use super::members::Members;
use crate::detector::{Alarm, AlarmBrief, Incident, Kind, Movement, News, Outcome, Severity};
use crate::observation::Time;

/// Along a graph it may spread for this long, however quickly its sensors are read.
const SPREADING: Duration = Duration::from_secs(60);
/// One look measures at most this many nodes that have no alarm.
const MAX_BYSTANDERS: usize = 1000;
const SENSORS_A_NODE: u32 = 10;
const BRIEFS_A_NODE: usize = 3;
const MAX_LABELS: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenIncident {
    /// As of its last event, but for its counts and labels.
    pub incident: Incident,
    pub alarms: Members,
    /// Of all the alarms that it has had.
    pub sensor_count: u32,
    /// A snapshot shares them, as a storm has very many.
    pub nodes: BTreeMap<String, Arc<Suspect>>,
    /// One of its nodes that is in the graph, which ties it to that part.
    pub anchor: Option<String>,
    /// The time between the readings of the sensor that raised it, or that made it a warning.
    pub pace: Duration,
    /// This time and the next five are by the incidents' own clock.
    pub opened_at: Time,
    /// When its first burst of alarms had its latest.
    pub burst_at: Time,
    /// When it last reached a further node.
    pub spread_at: Time,
    /// When it last had news of any alarm that matters.
    pub active_at: Time,
    /// When it was last ranked, and how many alarms it had then.
    pub looked_at: Time,
    pub looked_count: u32,
    /// Until then some of its nodes are measured at each reading.
    pub follows_until: Time,
    /// When its latest alarm was raised, by the readings' clock.
    pub last_raised_at: Time,
    /// The largest of its nodes'.
    pub magnitude: f64,
    /// It has had a warning from a learned sensor, which may come and go.
    pub may_flicker: bool,
    /// That of its last alarm to end, of those that matter.
    pub ending: Option<Ending>,
    /// What its next event will be about.
    pub news: Option<News>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    pub at: Time,
    pub recovered_at: Option<Time>,
}

/// A node that has an alarm in the incident, or that has been looked at because a neighbour has.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Suspect {
    /// The largest that has been measured. `None` if no sensor watches it.
    pub evidence: Option<Evidence>,
    /// What its alarms alone report, as the readings do not show every kind of change.
    pub reported: Option<Report>,
    pub briefs: Vec<AlarmBrief>,
    /// Which readings to measure, and until when by the incidents' clock.
    followed: Option<(Window, Time)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub size: f64,
    pub since: Time,
    pub kind: Kind,
    pub movement: Option<Movement>,
}

impl Suspect {
    pub fn size(&self) -> Option<f64> {
        let (measured, reported) = (self.evidence.as_ref(), self.reported.as_ref());
        measured.map(|evidence| evidence.size).into_iter().chain(reported.map(|report| report.size)).reduce(f64::max)
    }

    /// The sensor that moved most, if the readings say more than the alarms.
    pub fn measured(&self) -> Option<&(Time, Movement)> {
        self.evidence.as_ref().filter(|evidence| Some(evidence.size) == self.size())?.largest.as_ref()
    }

    pub fn since(&self) -> Option<Time> {
        self.measured().map(|&(since, _)| since).or(self.reported.as_ref().map(|report| report.since))
    }
}

impl OpenIncident {
    pub fn new(incident: Incident, now: Time) -> Self {
        Self {
            alarms: Members::default(),
            sensor_count: 0,
            nodes: BTreeMap::new(),
            anchor: None,
            pace: DEFAULT_PACE,
            opened_at: now,
            burst_at: now,
            spread_at: now,
            active_at: now,
            looked_at: now,
            looked_count: 0,
            follows_until: now,
            last_raised_at: incident.raised_at,
            magnitude: 0.0,
            may_flicker: false,
            ending: None,
            news: None,
            incident,
        }
    }

    pub fn note(&mut self, news: News) {
        self.news = self.news.max(Some(news));
    }

    pub fn is_warning(&self) -> bool {
        self.incident.severity >= Severity::Warning
    }

    /// Whether any alarm belongs with its first ones, if it comes now from a sensor with this pace.
    pub fn is_in_burst(&self, pace: Duration, now: Time) -> bool {
        now.since(self.burst_at) <= pace.mul_f64(TOGETHER) && now <= self.settles_at(pace)
    }

    /// Whether it may still reach further nodes.
    pub fn is_spreading(&self, pace: Duration, now: Time) -> bool {
        now.since(self.spread_at)
            <= pace.mul_f64(SETTLING).max(self.anchor.as_ref().map_or(Duration::ZERO, |_| SPREADING))
    }

    /// After this, an alarm from a sensor with this pace is no flicker of it.
    pub fn settles_at(&self, pace: Duration) -> Time {
        self.active_at.plus(pace.mul_f64(SETTLING))
    }

    pub fn has_alarm_on(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|suspect| suspect.reported.is_some())
    }

    pub fn escalate(&mut self, severity: Severity, time: Time) {
        if severity > self.incident.severity {
            self.incident.severity = severity;
            self.incident.warned_at.get_or_insert(time);
            self.note(News::Escalated);
        }
    }

    pub fn count(&mut self, alarm: &Alarm) {
        let counted = self.alarms.insert(alarm);
        self.incident.alarm_count += u32::from(counted.is_none());
        self.sensor_count += alarm.sensor_count.saturating_sub(counted.unwrap_or(0));
    }

    /// Whether it has no alarm left that matters. Small changes do not keep a warning open, but for the one that began
    /// it, which has no other number for an incident of its own.
    pub fn is_spent(&self) -> bool {
        let first = || format!("{}-{}", self.incident.network, super::number_in(&self.incident.id));
        self.alarms.is_empty() || (self.is_warning() && !self.alarms.has_warning() && !self.alarms.contains(&first()))
    }

    /// Brings what it says of an alarm up to date.
    pub fn update_alarm(&mut self, alarm: &Alarm) {
        for node in alarm.node.iter().chain(alarm.suspects.iter().map(|suspect| &suspect.node)) {
            let Some(Suspect { briefs, reported, .. }) = self.nodes.get_mut(node).map(Arc::make_mut) else { continue };
            briefs.iter_mut().filter(|it| it.id == alarm.id).for_each(|it| it.summary.clone_from(&alarm.summary));
            if let Some(told) = reported.as_mut().and_then(|report| report.movement.as_mut())
                && let Some(movement) = alarm.sensors.iter().find(|it| it.name == told.name)
            {
                told.clone_from(movement);
            }
        }
        if self.incident.alarm_count == 1 && self.incident.summary != alarm.summary {
            self.looked_count = 0;
            self.note(News::Updated);
        }
    }

    /// In nodes. Many sensors on few nodes are wide too, as when no definition says what each one watches.
    pub fn width(&self) -> u32 {
        self.incident.node_count.max(self.sensor_count / SENSORS_A_NODE)
    }

    /// Takes an alarm in, or takes the news of one that it has.
    pub fn admit(&mut self, arrival: &Arrival, graph: &Graph, now: Time) {
        let alarm = arrival.alarm;
        self.count(alarm);
        self.ending.take_if(|_| alarm.severity >= self.incident.severity.min(Severity::Warning));

        self.may_flicker |= arrival.is_learned && alarm.severity >= Severity::Warning;
        self.note(News::Updated);

        // Small changes neither date a warning nor keep it taking alarms.
        let is_first = alarm.severity >= Severity::Warning && !self.is_warning() || self.nodes.is_empty();
        if is_first || alarm.severity >= self.incident.severity.min(Severity::Warning) {
            let is_further = arrival.nodes.iter().any(|(node, _)| !self.has_alarm_on(node));
            if is_first {
                self.pace = arrival.pace;
            }
            if is_first || self.is_in_burst(arrival.pace, now) {
                self.burst_at = now;
            }
            // A restless network always has another small change, which must not keep one incident going for ever.
            if alarm.severity > Severity::Info {
                self.active_at = now;
                self.spread_at = if is_first || is_further { now } else { self.spread_at };
            }
            let began = if is_first { alarm.changed_at } else { self.incident.changed_at.min(alarm.changed_at) };
            self.incident.changed_at = began.min(self.incident.raised_at);
            self.last_raised_at = self.last_raised_at.max(alarm.raised_at);
        }
        self.escalate(alarm.severity, alarm.warned_at.unwrap_or(alarm.raised_at));
        self.add_labels(alarm);
        self.suspect(arrival, graph, now);
    }

    fn add_labels(&mut self, alarm: &Alarm) {
        for (name, value) in &alarm.labels {
            let labels = &mut self.incident.labels;
            if labels.len() < MAX_LABELS || labels.contains_key(name) {
                let values = labels.entry(name.clone()).or_default();
                if values.len() < Incident::MAX_LABEL_VALUES && values.insert(value.clone()) {
                    self.note(News::Spread);
                }
            }
        }
    }

    /// Makes suspects of an alarm's nodes, and follows their readings for a while.
    pub fn suspect(&mut self, arrival: &Arrival, graph: &Graph, now: Time) {
        let Arrival { alarm, mut window, .. } = *arrival;
        if self.is_warning() && alarm.severity == Severity::Info {
            // What a small change did before the fault began says nothing of its cause.
            window.from = window.from.max(self.incident.changed_at.minus(arrival.pace.mul_f64(LEAD)));
        }
        let until = now.plus(arrival.pace.mul_f64(FOLLOW));
        self.follows_until = self.follows_until.max(until);
        for &(node, share) in &arrival.nodes {
            if self.anchor.is_none() && graph.part(node).is_some() {
                self.anchor = Some(node.into());
            }
            let suspect = Arc::make_mut(self.nodes.entry(node.into()).or_default());
            self.incident.node_count += u32::from(suspect.reported.is_none());
            let size = share * arrival.reported_size();
            if suspect.reported.as_ref().is_none_or(|report| report.size < size) {
                let movement = alarm.sensors.first().cloned();
                suspect.reported = Some(Report { size, since: alarm.changed_at, kind: alarm.kind, movement });
            }
            let earlier = suspect.followed.map(|(earlier, _)| earlier).filter(|earlier| earlier.from < window.from);
            suspect.followed = Some((earlier.unwrap_or(window), until));

            let brief = AlarmBrief { id: alarm.id.clone(), summary: alarm.summary.clone() };
            suspect.briefs.retain(|old| old.id != alarm.id);
            suspect.briefs.reserve_exact(1);
            suspect.briefs.insert(if alarm.severity > Severity::Info { 0 } else { suspect.briefs.len() }, brief);
            suspect.briefs.truncate(BRIEFS_A_NODE);
        }
    }

    /// Lets go of an alarm that belongs to another fault after all.
    pub fn give_up(&mut self, alarm: &str, time: Time) {
        self.incident.alarm_count -= u32::from(self.incident.alarm_count > 1);
        self.release(alarm, Ending { outcome: Outcome::Superseded, at: time, recovered_at: None });
    }

    pub fn release(&mut self, alarm: &str, ending: Ending) {
        let severity = self.alarms.remove(alarm);
        if self.ending.is_none() || severity >= Some(self.incident.severity.min(Severity::Warning)) {
            self.ending = Some(ending);
        }
        self.note(News::Updated);
    }

    /// Measures the nodes that it follows, and goes on from each changed one to its neighbours.
    pub fn measure(&mut self, graph: &Graph, readings: &dyn Readings, now: Time) {
        let mut waiting = Vec::new();
        for (node, suspect) in &mut self.nodes {
            let Some((window, until)) = suspect.followed else { continue };
            waiting.push((node.clone(), window));
            if until <= now {
                Arc::make_mut(suspect).followed = None;
            }
        }
        let mut seen: BTreeSet<_> = waiting.iter().map(|(node, _)| node.clone()).collect();
        let most = seen.len() + MAX_BYSTANDERS;
        // A jump that is too late to come together with its alarms may be another fault, which its size would hide.
        let is_own = self.follows_until.since(now) >= self.pace.mul_f64(FOLLOW - TOGETHER);
        while let Some((node, window)) = waiting.pop() {
            let evidence = Evidence::of(&node, window, readings);
            let suspect = self.nodes.entry(node.clone()).or_default();
            let size = |evidence: &Option<Evidence>| evidence.as_ref().map(|evidence| evidence.size);
            let leads_on = size(&evidence) != Some(0.0) || suspect.reported.is_some();
            if suspect.reported.is_some() && (is_own || suspect.evidence.is_none()) {
                self.magnitude = self.magnitude.max(evidence.as_ref().map_or(0.0, |evidence| evidence.magnitude));
            }
            if size(&evidence) > size(&suspect.evidence) {
                Arc::make_mut(suspect).evidence = evidence;
            }
            for next in graph.neighbours(&node).filter(|_| leads_on) {
                if seen.len() < most && !seen.contains(next) {
                    seen.insert(next.to_owned());
                    waiting.push((next.to_owned(), window));
                }
            }
        }
    }
}
