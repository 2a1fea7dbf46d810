//! Each sensor's model, which turns its readings into evidence.

mod explained;
mod pool;
mod relations;
mod weigh;

use serde::{Deserialize, Serialize};

use self::explained::Explained;
use self::pool::{Own, Pool};
pub use self::relations::Report;
use self::relations::{Relations, Watcher};
pub use self::weigh::LEAD;
#[cfg(test)]
pub use self::weigh::SENSORS_TO_SHARE;
use super::alarm::Movement;
use super::cow::CowVec;
use super::facts::{self, SensorId};
use super::reading::{Finding, Reading, Timing, Weight};
use super::topology::{self, Id, Remap, Topology};
use crate::irf::NodeId;
use crate::observation::Time;
use crate::sensor::fit::Expected;
use crate::sensor::learned::{self, ChangeKind, Learned, Normal};
use crate::sensor::{Angle, Counter, Dating};

/// Of the stored shape and meaning of a [`Model`] and a pool. Raise the first half whenever this module's part changes.
pub const VERSION: u32 = 4 << 16 | learned::VERSION;

/// A sensor has moved with its node if its own readings have raised its odds this far above its prior.
const ODDS_GAIN_TO_MOVE: f64 = 300.0;

#[derive(Default)]
pub struct Models {
    sensors: CowVec<Model>,
    shared: Shared,
    /// Of the parts that only some models have.
    extra_bytes: usize,
}

/// What several sensors' models use.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Shared {
    /// By node.
    pools: Vec<Option<Box<Pool>>>,
    relations: Relations,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Model {
    Known(Dating),
    Learned(Box<Learner>),
    Unwatched(Option<Box<Counter>>),
}

/// Laid out as written, so that what every reading touches lies together at the start.
#[derive(Clone, Serialize, Deserialize)]
#[repr(C)]
pub struct Learner {
    own: Own,
    concern: f32,
    counter: Option<Box<Counter>>,
    angle: Option<Box<Angle>>,
    explained: Option<Box<Explained>>,
    watcher: Option<Box<Watcher>>,
    learned: Learned,
}

// With room to align it, a larger one would be rounded up from 4,096 bytes to 5,120.
const _: () = assert!(size_of::<Learner>() <= 4064);

impl Default for Model {
    fn default() -> Self {
        Self::Known(Dating::default())
    }
}

impl Model {
    pub fn seed(&self) -> Option<learned::Seed> {
        if let Self::Learned(learner) = self { learner.learned.seed() } else { None }
    }

    fn fits(&self, sensor: &topology::Sensor) -> bool {
        match self {
            Self::Known(_) => sensor.is_known(),
            Self::Learned(learner) => sensor.is_learned && learner.counter.is_some() == sensor.is_rate,
            Self::Unwatched(counter) => !sensor.is_watched && counter.is_some() == sensor.is_rate,
        }
    }

    /// It starts from whatever the facts say of the sensor.
    fn new(topology: &Topology, id: SensorId, facts: &facts::Sensor) -> Self {
        let profile = topology.profile(id);
        let counter = topology.sensors()[id].is_rate.then(|| Box::new(Counter::after(facts.latest.reading)));
        let settings = match &profile.model {
            topology::Model::Known(_) => return Self::default(),
            topology::Model::Unwatched => return Self::Unwatched(counter),
            topology::Model::Learned(settings) => settings,
        };
        let explained = topology.is_explained(id).then(Box::default);
        let learns_what_is_charted = profile.when.is_none() && profile.wraps_at.is_none() && explained.is_none();
        let points = facts.history.iter().filter(|_| learns_what_is_charted).flat_map(|history| history.singles());
        let recent: Vec<_> = points.map(|point| (point.time, point.value)).collect();
        let learned = match &facts.seed {
            Some(seed) => Learned::seeded(settings, seed, &recent),
            None => recent.iter().fold(Learned::new(), |mut learned, &(time, value)| {
                learned.observe(settings, time, value, f64::EPSILON);
                learned
            }),
        };
        let angle = profile.wraps_at.and(facts.seed.as_ref()).map(|seed| Box::new(Angle::at(seed.level)));
        Self::Learned(Box::new(Learner {
            own: Own::default(),
            concern: f32::MIN,
            counter,
            angle,
            explained,
            watcher: None,
            learned,
        }))
    }

    fn extra_bytes(&self) -> usize {
        let Self::Learned(learner) = self else { return 0 };
        usize::from(learner.explained.is_some()) * Explained::BYTES
            + usize::from(learner.watcher.is_some()) * Watcher::BYTES
    }
}

impl Learner {
    fn drop_evidence(&mut self) {
        (self.own.odds, self.concern) = (0.0, f32::MIN);
    }
}

impl Models {
    /// Those that are not `stored` are rebuilt.
    pub fn load(topology: &Topology, sensors: &[facts::Sensor], stored: Option<(Vec<Model>, Shared)>) -> Self {
        let (mut models, shared) = stored.unwrap_or_default();
        let blank = facts::Sensor::default();
        let rebuild = |slot| match SensorId::new(slot) {
            id if topology.sensors().contains(id) => Model::new(topology, id, sensors.get(slot).unwrap_or(&blank)),
            _ => Model::default(),
        };
        // Presets may have changed since they were stored.
        for id in topology.sensors().ids().take_while(|id| id.slot() < sensors.len()) {
            if let Some(model) = models.get_mut(id.slot()).filter(|model| !model.fits(&topology.sensors()[id])) {
                *model = rebuild(id.slot());
            }
        }
        models.extend((models.len()..topology.sensors().slots()).map(rebuild));
        let extra_bytes = models.iter().map(Model::extra_bytes).sum();
        let mut this = Self { sensors: models.into(), shared, extra_bytes };
        this.make_room(topology);
        this
    }

    fn make_room(&mut self, topology: &Topology) {
        self.shared.pools.resize_with(topology.nodes().slots(), || None);
        self.shared.relations.make_room(topology);
    }

    pub fn save(&self) -> (&[Model], &Shared) {
        (&self.sensors, &self.shared)
    }

    /// Beyond what the topology allows for each sensor.
    pub fn bytes(&self) -> usize {
        self.extra_bytes + self.shared.relations.extra_bytes()
    }

    pub fn sensors_mut(&mut self) -> &mut CowVec<Model> {
        &mut self.sensors
    }

    /// Whether what a sensor has learned still holds after an edit.
    pub fn survives(&self, old: &Topology, was: SensorId, new: &Topology, id: SensorId) -> bool {
        use topology::Model::{Known, Learned, Unwatched};
        let (then, now) = (old.profile(was), new.profile(id));
        match (&then.model, &now.model) {
            _ if !then.measures_as(now) || old.sensors()[was].is_rate != new.sensors()[id].is_rate => false,
            (Unwatched, Unwatched) => true,
            (Known(then), Known(now)) => then == now,
            (Learned(then), Learned(now)) => {
                let has_cycle =
                    || self.learned(was).and_then(learned::Learned::seed).is_some_and(|it| it.cycle.is_some());
                then.season == now.season && (then.zone == now.zone || !has_cycle())
            }
            _ => false,
        }
    }

    pub fn remap(&mut self, remap: &Remap, old: &Topology, new: &Topology) {
        let survives =
            |id| old.sensors().find(new.sensors().name(id)).is_some_and(|was| self.survives(old, was, new, id));
        let fresh: Vec<_> = new.sensors().ids().filter(|&id| !survives(id)).collect();
        remap.by_sensor(self.sensors.all_mut());
        remap.by_node(&mut self.shared.pools);
        self.shared.relations.remap(remap);
        for (id, model) in (0..).map(SensorId).zip(self.sensors.all_mut()) {
            if let Model::Learned(learner) = model {
                learner.watcher =
                    learner.watcher.take().filter(|_| new.seeks_relation(id)).and_then(|it| it.remap(remap));
            }
        }
        self.extra_bytes = self.sensors.iter().map(Model::extra_bytes).sum();
        fresh.into_iter().for_each(|id| self.add(new, id));
    }

    pub fn add(&mut self, topology: &Topology, id: SensorId) {
        self.make_room(topology);
        self.replace(id, Model::new(topology, id, &facts::Sensor::default()));
    }

    pub fn forget<'a>(&mut self, sensors: impl IntoIterator<Item = &'a SensorId>, nodes: &[NodeId]) {
        sensors.into_iter().for_each(|&id| self.replace(id, Model::default()));
        nodes.iter().for_each(|node| self.shared.pools[node.slot()] = None);
        self.shared.relations.forget(nodes);
    }

    fn replace(&mut self, id: SensorId, model: Model) {
        self.extra_bytes =
            self.extra_bytes + model.extra_bytes() - self.sensors.get(id.slot()).map_or(0, Model::extra_bytes);
        self.sensors.put(id.slot(), model);
        self.shared.relations.renew(id);
    }

    /// Gives an explained sensor the inputs for its next reading.
    pub fn explain(&mut self, id: SensorId, inputs: impl FnOnce() -> Vec<f64>) {
        if let Model::Learned(learner) = &mut self.sensors[id.slot()]
            && let Some(explained) = &mut learner.explained
        {
            explained.inputs = inputs();
        }
    }

    /// What its inputs made of an explained sensor's last reading.
    pub fn expected(&self, id: SensorId) -> Option<Expected> {
        self.learner(id)?.explained.as_ref()?.expected()
    }

    /// Takes a weighed reading of a sensor that may be part of a relation.
    #[inline]
    pub fn relate(&mut self, topology: &Topology, reading: &Reading) -> Option<Report> {
        let (id, relations) = (reading.sensor, &mut self.shared.relations);
        let watcher = match (&mut self.sensors[id.slot()], reading.finding) {
            _ if reading.timing == Timing::Late => return None,
            (Model::Learned(learner), Finding::Learned(_)) => &mut learner.watcher,
            (Model::Unwatched(_), Finding::Unjudged) => &mut None,
            _ => return None,
        };
        if !relations.trace(id, reading.time, reading.value, watcher.as_deref()) || !topology.seeks_relation(id) {
            return None;
        }
        let had_watcher = watcher.is_some();
        let report = relations.follow(topology, id, watcher);
        self.extra_bytes = self.extra_bytes + usize::from(watcher.is_some()) * Watcher::BYTES
            - usize::from(had_watcher) * Watcher::BYTES;
        report
    }

    /// Whether the sensor has been reported for leaving a relation, found or declared, and is not known to be back.
    pub fn breaks_relation(&self, id: SensorId) -> bool {
        self.shared.relations.breaks_relation(id)
            || self.learner(id).and_then(|it| it.explained.as_ref()).is_some_and(|it| it.breaks_relation())
    }

    /// A learned sensor's ratio for the filter, divided by how many times over its nodes' sensors tell the same story.
    #[inline]
    pub fn pool(&mut self, sensor: &topology::Sensor, reading: &Reading, weight: Weight) -> f64 {
        if !sensor.can_change_alone {
            return weight.log_ratio;
        }
        let add = |node: &NodeId| self.shared.pools[node.slot()].get_or_insert_default().add(weight, reading.time);
        weight.log_ratio / sensor.nodes.iter().map(add).fold(1.0, f64::max)
    }

    #[inline]
    fn learner(&self, id: SensorId) -> Option<&Learner> {
        if let Model::Learned(learner) = &self.sensors[id.slot()] { Some(learner) } else { None }
    }

    pub fn learned(&self, id: SensorId) -> Option<&Learned> {
        self.learner(id).map(|learner| &learner.learned)
    }

    pub fn dating(&self, id: SensorId) -> Option<&Dating> {
        if let Model::Known(dating) = &self.sensors[id.slot()] { Some(dating) } else { None }
    }

    pub fn own_odds(&self, id: SensorId) -> f64 {
        self.learner(id).map_or(0.0, |learner| learner.own.odds)
    }

    pub fn concern(&self, id: SensorId) -> Option<f32> {
        self.learner(id).map(|learner| learner.concern)
    }

    /// The log of the evidence from a sensor's own readings, above zero if they count as having moved.
    pub fn strength(&self, topology: &Topology, id: SensorId) -> f64 {
        let enough = (topology.alone_prior() * ODDS_GAIN_TO_MOVE).min(1.0);
        self.dating(id).map_or_else(|| (self.own_odds(id) / enough).ln(), Dating::strength)
    }

    /// The lowest and highest of most normal readings.
    pub fn band(&self, topology: &Topology, id: SensorId) -> Option<[f64; 2]> {
        match &topology.profile(id).model {
            topology::Model::Known(known) => known.band().map(Into::into),
            _ => self.in_own_units(id, self.learned(id)?.band()?),
        }
    }

    /// An explained sensor's learned band is in deviations from what is expected.
    pub fn in_own_units(&self, id: SensorId, band: [f64; 2]) -> Option<[f64; 2]> {
        match self.learner(id).and_then(|learner| learner.explained.as_ref()) {
            Some(explained) => explained.expected().map(|expected| band.map(|end| expected.at(end))),
            None => Some(band),
        }
    }

    /// When the sensor's change began, how it moved, and if it has learned one, its normal from before.
    pub fn change(&self, topology: &Topology, id: SensorId) -> (Option<Time>, Movement, Option<Normal>) {
        let (name, rate) = (topology.sensors().name(id).to_owned(), topology.sensors()[id].is_rate);
        let movement = Movement { name, rate, ..Movement::default() };
        match (&self.sensors[id.slot()], &topology.profile(id).model) {
            (Model::Learned(learner), _) if let Some((change, normal)) = learner.learned.suspect() => {
                let [before, after] = [change.before, change.after].map(|x| Some(x).filter(|x| x.is_finite()));
                (Some(change.since), Movement { change: Some(change.kind), before, after, ..movement }, Some(normal))
            }
            (Model::Known(dating), topology::Model::Known(known)) => {
                let (since, mean) = dating.change().unzip();
                let (before, after) = known.mean().zip(mean).unzip();
                (since, Movement { change: before.map(|_| ChangeKind::Level), before, after, ..movement }, None)
            }
            _ => (None, movement, None),
        }
    }

    /// An alarm has taken the change, so the sensor learns its new level.
    pub fn confirm(&mut self, topology: &Topology, id: SensorId) {
        self.shared.relations.note_change(topology, id);
        if let Model::Learned(learner) = &mut self.sensors[id.slot()] {
            if let Some(explained) = &mut learner.explained {
                explained.confirm(learner.learned.suspect().map_or(0.0, |(change, _)| change.after));
            }
            learner.learned.confirm();
            learner.own.odds = 0.0;
        }
    }

    /// Drops the evidence, and takes the present level as normal, or else goes back to `normal`.
    pub fn restart(&mut self, id: SensorId, normal: Option<&Normal>) {
        if normal.is_none() && self.breaks_relation(id) {
            self.shared.relations.renew(id);
        }
        match &mut self.sensors[id.slot()] {
            Model::Known(dating) => *dating = Dating::default(),
            Model::Unwatched(_) => {}
            Model::Learned(learner) => {
                match normal {
                    Some(normal) => learner.learned.resume(normal),
                    None => learner.learned.accept(),
                }
                if let Some(explained) = &mut learner.explained {
                    if normal.is_some() {
                        explained.resume();
                    } else if explained.accept() {
                        (**explained, learner.learned) = (Explained::default(), Learned::new());
                    }
                }
                learner.drop_evidence();
            }
        }
    }

    #[inline]
    pub fn prefetch(&self, id: SensorId) {
        self.learner(id).inspect(|learner| learner.prefetch());
    }
}
