//! Has sensors turn a wave's readings into log-likelihood ratios, on every core if there are many.

use std::time::Duration;

use super::Detector;
use super::names::Id;
use super::observe::{MAX_STEPS, Moment};
use super::parts::{Learner, Memory, Sensor, SensorId};
use super::prefetch::LEAD;
use super::profile::{Model, Profiles};
use crate::irf::Filter;
use crate::observation::Time;
use crate::sensor::Weighed;

/// A learned sensor's prior chance of a change at one reading is kept clear of certainty.
const MAX_HAZARD: f64 = 0.5;
/// The fewest learned sensors that are worth a core: 100 µs or more, against the tens that waking it costs.
const JOBS_A_CORE: usize = 1024;
/// Fewer sensors than this fit in the cache of the core that has them, and moving their state costs what sharing gains.
pub const SENSORS_TO_SHARE: usize = 16_384;

/// An admitted reading, on its way to the filter.
#[derive(Clone, Copy)]
pub struct Reading {
    pub sensor: SensorId,
    pub moment: Moment,
    /// As it came until its sensor has weighed it, and then `None` if it came to nothing.
    pub weighed: Option<Weighed>,
    /// The steps of the network that it stands for.
    steps: f64,
    /// Whether its sensor can change alone. Asking again would fetch the sensor's state from the core that weighed it.
    pub may_be_alone: bool,
}

impl Reading {
    #[inline]
    pub fn new(sensor: SensorId, moment: Moment, value: f64) -> Self {
        Self { sensor, moment, weighed: Some(Weighed { value, log_ratio: None }), steps: 1.0, may_be_alone: false }
    }

    /// The chance of a change at this reading, given that at one step.
    #[inline]
    pub fn hazard(&self, change: f64) -> f64 {
        (self.steps * change).min(MAX_HAZARD)
    }
}

/// A learned sensor's work on one reading. It holds all that this needs, so that another core touches nothing else.
struct Job<'a> {
    learner: &'a mut Learner,
    time: Time,
    value: f64,
    hazard: f64,
}

impl Job<'_> {
    /// A reading's `weighed` and `may_be_alone`.
    #[inline]
    fn run(&mut self) -> (Option<Weighed>, bool) {
        (self.learner.watcher.observe(self.time, self.value, self.hazard), self.learner.alone.is_some())
    }
}

/// What sensors need to know of their network.
struct Setting<'a> {
    profiles: &'a Profiles,
    filter: &'a Filter,
    step: Option<Duration>,
}

impl Detector {
    #[inline]
    pub(super) fn weigh_wave(&mut self) {
        let setting = Setting { profiles: &self.profiles, filter: &self.filter, step: self.step };
        let (sensors, readings) = (self.sensors.items_mut(), &mut self.wave.readings[..]);
        let is_worth_sharing =
            readings.len() >= 2 * JOBS_A_CORE && sensors.len() >= SENSORS_TO_SHARE && rayon::current_num_threads() > 1;
        match is_worth_sharing.then(|| by_sensor(readings)).flatten() {
            Some(order) => setting.weigh_at_once(sensors, readings, &order),
            None => setting.weigh_in_turn(sensors, readings),
        }
    }
}

/// The readings' positions in the order of their sensors, unless a sensor has two.
fn by_sensor(readings: &[Reading]) -> Option<Vec<(SensorId, u32)>> {
    let mut order: Vec<_> = readings.iter().map(|reading| reading.sensor).zip(0..).collect();
    // This sort is quick on a few runs that are in order, which is how senders list their sensors.
    order.sort();
    order.is_sorted_by(|a, b| a.0 < b.0).then_some(order)
}

impl Setting<'_> {
    #[inline]
    fn weigh_in_turn(&self, sensors: &mut [Sensor], readings: &mut [Reading]) {
        for position in 0..readings.len() {
            let ahead = readings.get(position + LEAD).and_then(|ahead| sensors[ahead.sensor.slot()].learner());
            ahead.inspect(|learner| learner.prefetch());
            let reading = &mut readings[position];
            if let Some(mut job) = self.begin(&mut sensors[reading.sensor.slot()], reading) {
                (reading.weighed, reading.may_be_alone) = job.run();
            }
        }
    }

    fn weigh_at_once(&self, mut sensors: &mut [Sensor], readings: &mut [Reading], order: &[(SensorId, u32)]) {
        let (mut jobs, mut positions) = (Vec::with_capacity(order.len()), Vec::with_capacity(order.len()));
        let slots = sensors.len();
        for &(id, position) in order {
            let passed = slots - sensors.len();
            let sensor = sensors.split_off_mut(..=id.slot() - passed).and_then(<[_]>::last_mut);
            if let Some(job) = sensor.and_then(|sensor| self.begin(sensor, &mut readings[position as usize])) {
                jobs.push(job);
                positions.push(position as usize);
            }
        }
        for (position, outcome) in positions.into_iter().zip(run_on_every_core(&mut jobs)) {
            (readings[position].weighed, readings[position].may_be_alone) = outcome;
        }
    }

    /// Weighs a reading if that is quick, and otherwise returns the work.
    #[inline(always)]
    fn begin<'a>(&self, sensor: &'a mut Sensor, reading: &mut Reading) -> Option<Job<'a>> {
        let (Moment { time, is_timed }, value) = (reading.moment, reading.weighed?.value);
        let profile = || &self.profiles[sensor.profile];
        match &mut sensor.memory {
            Memory::Learned(learner) if sensor.muted => _ = reading.weighed.take_if(|_| learner.watcher.is_counter()),
            Memory::Learned(learner) => {
                let gap = f64::from(sensor.latest.gap_seconds());
                if let Some(step) = self.step.filter(|_| is_timed && gap > 0.0 && !profile().hold) {
                    reading.steps = (gap / step.as_secs_f64()).min(MAX_STEPS);
                }
                let change = sensor.nodes.iter().map(|&node| self.filter.prior(node).change).sum();
                return Some(Job { learner, time, value, hazard: reading.hazard(change) });
            }
            Memory::Known(dating) => {
                let log_ratio = match &profile().model {
                    Model::Known(known) if !sensor.muted => Some(known.log_ratio(value)),
                    _ => None,
                };
                log_ratio.inspect(|&ratio| dating.observe(time, value, ratio));
                reading.weighed = Some(Weighed { value, log_ratio });
            }
        }
        None
    }
}

/// This thread takes the first share, so that one fewer has to be woken.
fn run_on_every_core(jobs: &mut [Job]) -> impl Iterator<Item = (Option<Weighed>, bool)> + use<> {
    let run = |share: &mut [Job]| {
        let length = share.len();
        let run_one = |index: usize| {
            share.get(index + LEAD).inspect(|ahead| ahead.learner.prefetch());
            share[index].run()
        };
        (0..length).map(run_one).collect::<Vec<_>>()
    };
    let cores = (jobs.len() / JOBS_A_CORE).clamp(1, rayon::current_num_threads());
    let mut outcomes = vec![Vec::new(); cores];
    let mut shares = jobs.chunks_mut(jobs.len().div_ceil(cores).max(1)).zip(&mut outcomes);
    let own = shares.next();
    rayon::in_place_scope(|scope| {
        shares.for_each(|(share, outcomes)| scope.spawn(move |_| *outcomes = run(share)));
        own.into_iter().for_each(|(share, outcomes)| *outcomes = run(share));
    });
    outcomes.into_iter().flatten()
}
