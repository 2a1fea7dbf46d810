//! Relations that nobody declared: sensors that predict each other are watched for one of them leaving.
//!
//! A sensor tries a few neighbours at a time, and keeps those that explain it. Its [`Watcher`] follows that relation
//! through the others' [`Trace`]s, one reading behind, so that it does not matter who reports first. In a small
//! network, a [`Survey`] of all the sensors also proposes partners.

mod partners;
mod survey;
mod trace;
mod watcher;

use serde::{Deserialize, Serialize};

use self::survey::Survey;
use self::trace::Trace;
pub use self::watcher::Watcher;
use self::watcher::{Departure, Turn};
use crate::detector::alarm::Movement;
use crate::detector::facts::SensorId;
use crate::detector::topology::{Id, Remap, Topology};
use crate::irf::NodeId;
use crate::observation::Time;
use crate::sensor::fit::{Culprit, INPUTS, MOST_UNEXPLAINED};
use crate::sensor::learned::ChangeKind;

/// A sensor's first trials take every reading, and each later one half as many, down to one in 16.
/// So a sensor with no relation costs little, and slow relations are found too.
const MOST_HALVINGS: u16 = 4;
const SAMPLES_PER_TRIAL: u32 = 128;
/// A sensor with many neighbours goes on trying them for this many trials, even if the first explained it.
const MOST_TRIALS_TO_IMPROVE: u16 = 4;
/// Other partners are worth a fresh start if they leave this many times less variance, down to a share that is as good as none.
const WORTH_A_CHANGE: f64 = 2.0;
const EXACT: f64 = 1e-3;
/// The readings that fill a trace.
const FIRST_READINGS: u32 = 64;
/// Beyond a network's first sensors, a trial gets its memory only if a neighbour has moved this much alike.
const ALWAYS_TRIED: usize = 1000;
const LIKENESS_TO_TRY: u32 = 18;
/// Brief departures are remembered for about this many rounds, and those within this many are one.
const UNREST_MEMORY: f64 = 10_000.0;
const UNREST_MOMENT: f64 = 100.0;
/// What a change in a sensor's own readings counts for beside a brief departure.
const UNREST_OF_CHANGE: f32 = 0.125;

/// What the sensors' relations share.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Relations {
    /// By sensor.
    traces: Vec<Trace>,
    /// By node.
    unrest: Vec<Unrest>,
    survey: Option<Survey>,
}

/// A fading count of brief departures, and of its sensors' own changes. Where those are common, it takes more to report
/// a departure.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Unrest {
    count: f32,
    /// The last moment, and what that counted for.
    at: Time,
    latest: f32,
}

/// A sensor has left a relation, by enough to tell somebody.
pub struct Report {
    pub sensor: SensorId,
    pub since: Time,
    pub movement: Movement,
}

impl Unrest {
    /// One moment counts as the worst thing in it.
    fn add(&mut self, weight: f32, round: (Time, f64, f64)) {
        if self.count == 0.0 || self.rounds_until(round) > UNREST_MOMENT {
            *self = Self { count: self.count_at(round) as f32, at: round.0, latest: 0.0 };
        }
        self.count += (weight - self.latest).max(0.0);
        self.latest = self.latest.max(weight);
    }

    fn rounds_until(self, (time, _, pace): (Time, f64, f64)) -> f64 {
        time.since(self.at).as_secs_f64() / pace.max(1e-9)
    }

    fn count_at(self, round: (Time, f64, f64)) -> f64 {
        f64::from(self.count) * libm::exp(-self.rounds_until(round) / UNREST_MEMORY)
    }
}

impl Relations {
    pub fn make_room(&mut self, topology: &Topology) {
        if self.traces.len() != topology.sensors().slots() {
            self.survey = None;
        }
        self.traces.resize(topology.sensors().slots(), Trace::default());
        self.unrest.resize(topology.nodes().slots(), Unrest::default());
    }

    pub fn remap(&mut self, remap: &Remap) {
        remap.by_sensor(&mut self.traces);
        remap.by_node(&mut self.unrest);
        self.survey = None;
    }

    /// Beyond what every sensor and node has.
    pub fn extra_bytes(&self) -> usize {
        self.survey.as_ref().map_or(0, Survey::bytes)
    }

    pub fn forget(&mut self, nodes: &[NodeId]) {
        nodes.iter().for_each(|node| self.unrest[node.slot()] = Unrest::default());
    }

    /// What has been learned about the sensor no longer holds.
    pub fn renew(&mut self, id: SensorId) {
        self.traces[id.slot()].renew();
    }

    /// An alarm has taken a change in the sensor's own readings.
    pub fn note_change(&mut self, topology: &Topology, id: SensorId) {
        let trace = &self.traces[id.slot()];
        if trace.count > 1 && !trace.is_away() {
            self.unrest[topology.sensors()[id].nodes[0].slot()].add(UNREST_OF_CHANGE, trace.round());
        }
    }

    /// Whether an alarm has been told that the sensor has left a relation, and it is not back.
    pub fn breaks_relation(&self, id: SensorId) -> bool {
        self.traces[id.slot()].is_reported()
    }

    /// Takes a reading. If that makes a round due for the sensor's relation, or for a search for one, says so.
    #[inline]
    pub fn trace(&mut self, id: SensorId, time: Time, value: f64, watcher: Option<&Watcher>) -> bool {
        self.traces[id.slot()].push(time, value);
        let trace = &self.traces[id.slot()];
        if self.traces.len() <= survey::MOST_SENSORS && trace.count > 2 {
            self.survey.get_or_insert_with(|| Survey::new(self.traces.len())).offer(&self.traces, trace.round());
        }
        match watcher {
            Some(watcher) => watcher.relation.line().is_some() || trace.count & (stride(watcher.trials) - 1) == 0,
            // It looks again each time that its readings have doubled, and then at the pace of the slowest trials.
            None => {
                let is_due =
                    trace.count.is_power_of_two() || trace.count.is_multiple_of(SAMPLES_PER_TRIAL << MOST_HALVINGS);
                is_due && trace.count >= FIRST_READINGS
            }
        }
    }

    #[inline]
    pub fn follow(&mut self, topology: &Topology, id: SensorId, slot: &mut Option<Box<Watcher>>) -> Option<Report> {
        let Some(watcher) = slot else {
            *slot = self.start_trial(topology, id, None);
            return None;
        };
        let (node, round) = (|| topology.sensors()[id].nodes[0].slot(), self.traces[id.slot()].round());
        match watcher.follow(&mut self.traces, id, || 1.0 + self.unrest[node()].count_at(round)) {
            Turn::Nothing => {}
            Turn::Fitted if let Some(better) = self.better_watcher(topology, id, watcher) => *watcher = better,
            Turn::Fitted if watcher.relation.line().is_some() && !has_more_to_try(topology, id, watcher) => {}
            Turn::Fitted | Turn::Lost => *slot = self.start_trial(topology, id, Some(watcher)),
            Turn::Left => {
                let (sensor, _) = accuse(topology, id, watcher);
                watcher.departure = Some(Departure::of(sensor));
                self.traces[sensor.slot()].stay_away(false);
            }
            Turn::Flickered => {
                watcher.departure = Some(Departure::intermittent(accuse(topology, id, watcher).0));
                return self.report(topology, id, watcher);
            }
            Turn::Serious => return self.report(topology, id, watcher),
            Turn::Rejoined { unrest } => self.unrest[node()].add(unrest, round),
        }
        None
    }

    #[cold]
    fn start_trial(&self, topology: &Topology, id: SensorId, last: Option<&Watcher>) -> Option<Box<Watcher>> {
        let own = &self.traces[id.slot()];
        let (trials, readings) = match last {
            Some(last) => (last.trials.saturating_add(1), SAMPLES_PER_TRIAL * stride(last.trials)),
            None => {
                ((own.count / FIRST_READINGS).max(1).ilog2() as u16, own.count.min(SAMPLES_PER_TRIAL << MOST_HALVINGS))
            }
        };
        let is_there = |&(id, generation): &(SensorId, u8)| self.traces[id.slot()].generation == generation;
        let helpers = last.into_iter().flat_map(|last| {
            let line = last.relation.best_line();
            last.partners.iter().enumerate().filter(move |&(position, it)| line.uses(position) && is_there(it))
        });
        let kept = helpers.map(|(_, &(id, _))| id).take(partners::MOST_KEPT).collect();
        let turn = if last.is_some() { trials.into() } else { (own.count / readings.max(1)) as usize - 1 };
        let (partners, likeness) = partners::choose(topology, &self.traces, id, kept, (turn, readings as usize));
        let was_explained = last.is_some_and(|last| last.relation.line().is_some());
        let is_promising = id.slot() < ALWAYS_TRIED || likeness >= LIKENESS_TO_TRY || was_explained;
        (is_promising && !partners.is_empty()).then(|| self.watcher(id, partners, trials))
    }

    /// With the survey's partners, if those would explain far more. A relation that can raise warnings is given up for
    /// them only while it is young, as the new one must be proved afresh.
    #[cold]
    fn better_watcher(&self, topology: &Topology, id: SensorId, last: &Watcher) -> Option<Box<Watcher>> {
        let survey = self.survey.as_ref().filter(|_| !last.relation.is_established())?;
        let free =
            (0..self.traces.len()).filter(|&it| partners::may_join(topology, &self.traces, id, SensorId::new(it)));
        let (best, left) = survey.best(id.slot(), &free.collect::<Vec<_>>())?;
        let present: Vec<_> = last.partners.iter().map(|(id, _)| id.slot()).collect();
        let (_, left_now) = survey.best(id.slot(), &present)?;
        let is_better = left < MOST_UNEXPLAINED && left.max(EXACT) * WORTH_A_CHANGE < left_now;
        is_better.then(|| self.watcher(id, best.into_iter().map(SensorId::new).collect(), MOST_TRIALS_TO_IMPROVE - 1))
    }

    fn watcher(&self, id: SensorId, partners: Vec<SensorId>, trials: u16) -> Box<Watcher> {
        let partners = partners.into_iter().map(|id| (id, self.traces[id.slot()].generation)).collect();
        Box::new(Watcher::new(partners, self.traces[id.slot()].generation, trials))
    }

    #[cold]
    fn report(&mut self, topology: &Topology, id: SensorId, watcher: &mut Watcher) -> Option<Report> {
        let (sensor, Culprit { is_input, expected, actual, .. }) = accuse(topology, id, watcher);
        if !topology.profile(sensor).cares_about(expected, actual) {
            return None;
        }
        let departure = watcher.departure.as_mut()?;
        self.traces[std::mem::replace(&mut departure.sensor, sensor).slot()].come_back();
        departure.is_reported = true;
        self.traces[sensor.slot()].stay_away(true);
        let mut inputs: Vec<_> =
            (0..=INPUTS).filter(|&it| is_input[it]).filter_map(|it| watcher.sensor_at(id, it)).collect();
        inputs.sort_unstable();
        let movement = Movement {
            name: topology.sensors().name(sensor).to_owned(),
            change: Some(ChangeKind::Level),
            before: Some(expected),
            after: Some(actual),
            rate: topology.sensors()[sensor].is_rate,
            inputs: inputs.into_iter().map(|id| topology.sensors().name(id).to_owned()).collect(),
            ..Movement::default()
        };
        Some(Report { sensor, since: watcher.calm_at, movement })
    }
}

/// One in how many readings the trial after so many takes.
#[inline]
fn stride(trials: u16) -> u32 {
    1 << trials.saturating_sub(MOST_TRIALS_TO_IMPROVE - 1).min(MOST_HALVINGS)
}

#[cold]
fn has_more_to_try(topology: &Topology, id: SensorId, watcher: &Watcher) -> bool {
    let tried = INPUTS + usize::from(watcher.trials) * (INPUTS / 2);
    watcher.trials + 1 < MOST_TRIALS_TO_IMPROVE
        && watcher.relation.is_new()
        && topology.neighbours(id).count() > tried + 1
}

#[cold]
fn accuse(topology: &Topology, id: SensorId, watcher: &Watcher) -> (SensorId, Culprit) {
    let culprit =
        watcher.relation.culprit(|it| watcher.sensor_at(id, it).is_some_and(|id| topology.seeks_relation(id)));
    (watcher.sensor_at(id, culprit.position).unwrap_or(id), culprit)
}
