//! Names to integers, and every reason to refuse a reading. What passes here cannot fail to apply.

use std::time::Duration;

use hashbrown::HashMap;

use super::entry::{Header, NewSeries};
use super::names::Id;
use super::parts::SensorId;
use super::profile::{Fate, ProfileId};
use super::{Detector, Entry, Resolved, size};
use crate::network::{check_name, suggestion};
use crate::observation::{Batch, NameId, Reading, Rejection, Stamp, Time, When};

/// Clocks drift, but a time further ahead would make every honest reading until then stale.
const MAX_AHEAD: Duration = Duration::from_secs(600);
/// Looking for a similar name takes a pass over the sensors, so only a batch's first few unknown names get one.
const MAX_SUGGESTIONS: usize = 2;
/// Larger networks get no suggestions.
const MAX_SENSORS_TO_SUGGEST: usize = 1000;

/// What has been worked out about series that are no sensor's name. It only saves work, so it is not stored.
#[derive(Default)]
pub struct Aliases {
    /// `None` for a series that is ignored.
    sensors: HashMap<Box<str>, Option<SensorId>>,
    /// The series that feeds each matched sensor.
    feeds: HashMap<SensorId, Box<str>>,
    /// By the batch's name ids.
    targets: Vec<Target>,
}

/// Where a name's readings go.
#[derive(Clone, Copy)]
enum Target {
    Unseen,
    Sensor(SensorId),
    New {
        slot: u32,
        profile: ProfileId,
    },
    Ignored,
    /// An index into [`Resolver::refusals`].
    Refused(u32),
}

/// What a batch lost.
pub struct Rejections {
    /// By observation.
    pub listed: Vec<Rejection>,
    /// Those too that are not listed.
    pub count: usize,
}

struct Resolver<'a> {
    detector: &'a mut Detector,
    batch: &'a Batch,
    targets: Vec<Target>,
    new: HashMap<&'a str, Target>,
    refusals: Vec<String>,
    resolved: Resolved,
    rejected: Rejections,
    max_listed: usize,
    afford: &'a mut dyn FnMut(usize) -> bool,
}

impl Detector {
    /// Makes the entry for a batch, which must be the next one applied, and lists all that the batch lost.
    ///
    /// `arrival` is the server's time, and `None` for a file. `history` is a warm start, which raises nothing.
    pub fn resolve(&mut self, batch: &Batch, arrival: Option<Time>, history: bool) -> (Entry, Vec<Rejection>) {
        let (entry, rejected) = self.resolve_within(batch, arrival, history, usize::MAX, |_| true);
        (entry, rejected.listed)
    }

    /// As [`resolve`](Self::resolve), in bounded memory: it lists only the first rejections, and asks whether the
    /// caller can `afford` the bytes of each sensor that it discovers.
    pub fn resolve_within(
        &mut self,
        batch: &Batch,
        arrival: Option<Time>,
        history: bool,
        max_listed: usize,
        mut afford: impl FnMut(usize) -> bool,
    ) -> (Entry, Rejections) {
        let (resolved, rejected) = self.resolve_batch(batch, arrival, history, max_listed, &mut afford);
        (Entry::Observe(resolved), rejected)
    }

    pub(super) fn resolve_batch(
        &mut self,
        batch: &Batch,
        arrival: Option<Time>,
        history: bool,
        max_listed: usize,
        afford: &mut dyn FnMut(usize) -> bool,
    ) -> (Resolved, Rejections) {
        let mut resolved = Resolved::default();
        (resolved.arrival, resolved.history, resolved.naming) = (arrival, history, batch.naming);
        resolved.reserve(batch.readings().len());
        let mut targets = std::mem::take(&mut self.aliases.targets);
        targets.clear();
        targets.extend(batch.names().map(|name| self.sensors.find_next(name).map_or(Target::Unseen, Target::Sensor)));

        let (new, refusals, rejected) = (HashMap::new(), Vec::new(), Rejections { listed: Vec::new(), count: 0 });
        let mut resolver =
            Resolver { detector: self, batch, targets, new, refusals, resolved, rejected, max_listed, afford };
        resolver.observations();
        resolver.endings();
        let Resolver { detector, targets, resolved, mut rejected, .. } = resolver;
        detector.aliases.targets = targets;
        rejected.count += batch.rejected.len();
        rejected.listed.splice(..0, batch.rejected.iter().take(max_listed).cloned());
        rejected.listed.sort_by_key(|rejection| rejection.observation);
        rejected.listed.truncate(max_listed);
        (resolved, rejected)
    }
}

impl Resolver<'_> {
    fn observations(&mut self) {
        let mut previous = None;
        for (observation, (stamp, readings)) in self.batch.observations().enumerate() {
            let time = time_of(stamp, self.resolved.arrival);
            let mut started = false;
            for reading in readings {
                match (self.slot_for(stamp, reading, &time), &time) {
                    (Ok(Some(slot)), &Ok(time)) => {
                        if !std::mem::replace(&mut started, true) {
                            let header = Header { time, inference: stamp.inference, origin: stamp.origin.as_deref() };
                            self.resolved.push_header(header, std::mem::replace(&mut previous, time));
                        }
                        self.resolved.push_reading(slot, reading.value);
                    }
                    (Ok(_), _) => {}
                    (Err(reason), _) => {
                        self.rejected.count += 1;
                        if self.rejected.count <= self.max_listed {
                            let sensor = Some(format!("{:.300}", self.batch.name(reading.name)));
                            self.rejected.listed.push(Rejection { observation, sensor, reason });
                        }
                    }
                }
            }
            if started {
                self.resolved.end_observation();
            }
        }
    }

    /// `None` for a reading that is missing or ignored.
    #[inline]
    fn slot_for(
        &mut self,
        stamp: &Stamp,
        &Reading { name, value }: &Reading,
        time: &Result<Option<Time>, String>,
    ) -> Result<Option<u32>, String> {
        let target = match self.targets[name.0 as usize] {
            // The common case, kept short.
            Target::Sensor(id)
                if value.is_finite()
                    && time.is_ok()
                    && stamp.inference.is_none()
                    && !self.detector.profiles.can_object =>
            {
                return Ok(Some(id.0));
            }
            Target::Unseen => self.meet(name),
            target => target,
        };
        self.check(target, stamp, value, time)
    }

    fn check(
        &mut self,
        target: Target,
        stamp: &Stamp,
        value: f64,
        time: &Result<Option<Time>, String>,
    ) -> Result<Option<u32>, String> {
        let Detector { sensors, profiles, filter, .. } = &*self.detector;
        let (slot, profile, node) = match target {
            Target::Sensor(id) => (id.0, sensors[id].profile, Some(sensors[id].nodes[0])),
            Target::New { slot, profile } => (slot, profile, profiles[profile].node),
            Target::Refused(reason) => return Err(self.refusals[reason as usize].clone()),
            Target::Ignored | Target::Unseen => return Ok(None),
        };
        if value.is_nan() {
            self.resolved.missing += 1;
            return Ok(None);
        }
        time.as_ref().map_err(String::clone)?;
        if let Some(rule) = if value.is_finite() { profiles[profile].objection(value) } else { Some("finite") } {
            return Err(format!("the value is {value}, must be {rule}"));
        }
        if stamp.inference.is_some() && node.is_some_and(|node| !filter.is_exact(node)) {
            return Err(
                "`inference` can be chosen only for nodes that are solved exactly, and this sensor's are not".into()
            );
        }
        Ok(Some(slot))
    }

    /// Works out a name that no sensor has.
    #[cold]
    fn meet(&mut self, id: NameId) -> Target {
        let name = self.batch.name(id);
        let target = match (self.detector.aliases.sensors.get(name), self.new.get(name)) {
            (Some(sensor), _) => sensor.map_or(Target::Ignored, Target::Sensor),
            (_, Some(&target)) => target,
            _ => {
                let target = self.admit(id).unwrap_or_else(|reason| {
                    // Past the first few, which may have hints, a million refused names have one reason.
                    if self.refusals.len() < MAX_SUGGESTIONS || self.refusals.last() != Some(&reason) {
                        self.refusals.push(reason);
                    }
                    Target::Refused(self.refusals.len() as u32 - 1)
                });
                self.new.insert(name, target);
                target
            }
        };
        self.targets[id.0 as usize] = target;
        target
    }

    fn admit(&mut self, id: NameId) -> Result<Target, String> {
        let (name, detector) = (self.batch.name(id), &mut *self.detector);
        check_name(name)?;
        let series = self.batch.describe(id);
        let max_sensors = detector.limits.max_sensors;
        match detector.profiles.fate(name, &series) {
            Fate::Matches(sensor) => {
                self.feed(sensor, name)?;
                self.detector.aliases.remember(name, Some(sensor), max_sensors);
                Ok(Target::Sensor(sensor))
            }
            Fate::Ignored => {
                detector.aliases.remember(name, None, max_sensors);
                Ok(Target::Ignored)
            }
            Fate::Discovered(_) if detector.sensors.len() + self.resolved.new.len() >= max_sensors => {
                Err(format!("the network has reached its limit of {max_sensors} sensors"))
            }
            Fate::Discovered(profile) => {
                check_name(&series.node).map_err(|cause| format!("its node: {cause}"))?;
                if !(self.afford)(size::of_sensor(name, true) + size::of_node(&series.node)) {
                    return Err("the server has reached its limit of memory for sensors, limits.memory_bytes".into());
                }
                let slot = (detector.sensors.slots() + self.resolved.new.len()) as u32;
                self.resolved.new.push(NewSeries { name: name.to_owned(), node: series.node, counter: series.counter });
                Ok(Target::New { slot, profile })
            }
            Fate::Unknown => {
                let sensors = &detector.sensors;
                let is_cheap = self.refusals.len() < MAX_SUGGESTIONS && sensors.len() <= MAX_SENSORS_TO_SUGGEST;
                let hint = suggestion(name, sensors.ids().take_while(|_| is_cheap).map(|id| sensors.name(id)));
                Err(format!("unknown sensor (declare it, or set discover = true){hint}"))
            }
        }
    }

    /// Two series taking turns would read as one that jumps, so another takes over only once the first has gone.
    fn feed(&mut self, sensor: SensorId, name: &str) -> Result<(), String> {
        let detector = &mut *self.detector;
        if let Some(other) = detector.aliases.feeds.get(&sensor).filter(|&other| **other != *name) {
            let is_in_batch = self.new.contains_key(&**other);
            if is_in_batch || !self.resolved.arrival.is_some_and(|now| detector.has_gone_quiet(sensor, now)) {
                let sensor = detector.sensors.name(sensor);
                return Err(format!(
                    "it matches sensor `{sensor}`, as does `{other}`: add labels to that sensor's `match`"
                ));
            }
            detector.aliases.sensors.remove(other);
        }
        detector.aliases.feeds.insert(sensor, name.into());
        Ok(())
    }

    fn endings(&mut self) {
        for &id in &self.batch.ended {
            let name = self.batch.name(id);
            let aliases = &mut self.detector.aliases;
            let slot = match (self.targets[id.0 as usize], self.new.get(name)) {
                (Target::Sensor(sensor), _) => Some(sensor.0),
                (_, Some(&Target::New { slot, .. })) => Some(slot),
                _ => aliases.sensors.get(name).copied().flatten().map(|sensor| sensor.0),
            };
            if let Some(Some(sensor)) = aliases.sensors.remove(name) {
                aliases.feeds.remove(&sensor);
            }
            self.resolved.ended.extend(slot);
        }
    }
}

impl Aliases {
    fn remember(&mut self, name: &str, sensor: Option<SensorId>, bound: usize) {
        if self.sensors.len() >= bound {
            self.sensors.clear();
        }
        self.sensors.insert(name.into(), sensor);
    }
}

/// `None` for an untimed observation.
#[inline]
fn time_of(stamp: &Stamp, arrival: Option<Time>) -> Result<Option<Time>, String> {
    match (stamp.when, arrival) {
        (When::At(time), Some(now)) if time > now.plus(MAX_AHEAD) => Err(too_far_ahead(time, now)),
        (When::At(time), _) => Ok(Some(time)),
        (When::Ago(age), Some(now)) => Ok(Some(now.minus(age))),
        (When::Ago(_) | When::Now, _) => Ok(None),
    }
}

#[cold]
fn too_far_ahead(time: Time, now: Time) -> String {
    let minutes = MAX_AHEAD.as_secs() / 60;
    let is_thousandfold = (0.5..2.0).contains(&(time.seconds() / now.seconds() / 1000.0));
    let hint =
        if is_thousandfold { "it looks like milliseconds, not seconds" } else { "check the sender's clock and zone" };
    format!("the time {time} is over {minutes} minutes ahead of the server's clock, {now}: {hint}")
}

impl SensorId {
    /// The sensor in a slot of a [`Resolved`], given the sensors discovered from it so far.
    #[inline]
    pub(super) fn in_slot(slot: usize, first_new: usize, new: &[Option<Self>]) -> Option<Self> {
        slot.checked_sub(first_new).map_or(Some(Self::new(slot)), |index| new[index])
    }
}
