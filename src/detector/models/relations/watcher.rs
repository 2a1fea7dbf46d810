//! One sensor's relation through its life: on trial, trusted, left, and rejoined.

use serde::{Deserialize, Serialize};

use super::trace::Trace;
use crate::detector::facts::SensorId;
use crate::detector::topology::{Id, Remap};
use crate::observation::Time;
use crate::sensor::fit::{FLICKER_MEMORY, INPUTS, Relation, Sample};

/// A strain below this is calm, and one above 1 is a departure.
const CALM: f64 = 0.5;
/// A departure is serious at this strain, or after this many rounds, where relations have not been restless.
const SERIOUS_STRAIN: f64 = 1.5;
const SERIOUS_ROUNDS: f64 = 192.0;
/// One that ends after fewer rounds than this was probably no fault.
const BRIEF_ROUNDS: u32 = 24;
/// A departure ends after calm that is half as long as it was, within these bounds.
const ROUNDS_TO_REJOIN: [u32; 2] = [16, 512];
/// Rounds without a partner's reading, or in a departure that nobody is told of, after which it starts again.
const ROUNDS_TO_MISS: u32 = 128;
const ROUNDS_TO_GIVE_UP: u32 = 2048;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Watcher {
    /// Each with its generation.
    pub partners: Vec<(SensorId, u8)>,
    /// The sensor's own.
    generation: u8,
    pub trials: u16,
    missed: u32,
    /// The last time at which it was calm.
    pub calm_at: Time,
    pub departure: Option<Departure>,
    pub relation: Relation,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Departure {
    /// The sensor that left.
    pub sensor: SensorId,
    pub is_reported: bool,
    /// It shows only in lone readings.
    is_intermittent: bool,
    rounds: u32,
    strained: u32,
    calm: u32,
    peak: f32,
}

/// What a round calls for.
pub enum Turn {
    Nothing,
    /// The relation has been fitted anew.
    Fitted,
    /// It no longer holds, or cannot be followed.
    Lost,
    Left,
    /// Lone misses have become so common that they are a serious departure.
    Flickered,
    /// A departure that has not been reported is serious.
    Serious,
    /// With how much that counts against the node's relations, from 0 to 1.
    Rejoined {
        unrest: f32,
    },
}

impl Departure {
    pub fn of(sensor: SensorId) -> Self {
        Self { sensor, is_reported: false, is_intermittent: false, rounds: 0, strained: 1, calm: 0, peak: 1.0 }
    }

    pub fn intermittent(sensor: SensorId) -> Self {
        Self { is_intermittent: true, ..Self::of(sensor) }
    }
}

impl Watcher {
    pub const BYTES: usize = size_of::<Self>() + INPUTS * size_of::<(SensorId, u8)>();

    pub fn new(partners: Vec<(SensorId, u8)>, generation: u8, trials: u16) -> Self {
        Self { partners, generation, trials, ..Self::default() }
    }

    /// `None` if an edit has removed a partner.
    pub fn remap(mut self: Box<Self>, remap: &Remap) -> Option<Box<Self>> {
        let departed = self.departure.as_mut().map(|departure| &mut departure.sensor);
        for id in self.partners.iter_mut().map(|(id, _)| id).chain(departed) {
            *id = remap.sensor(*id)?;
        }
        Some(self)
    }

    /// Takes the sensor's last round. `caution` is 1 where relations have not been restless, and more where they have.
    #[inline]
    pub fn follow(&mut self, traces: &mut [Trace], id: SensorId, caution: impl Fn() -> f64) -> Turn {
        let own = &traces[id.slot()];
        let (time, value, pace) = own.round();
        let (mut sample, mut is_whole, mut is_disturbed) = ([0.0; INPUTS + 1], true, own.is_away());
        let mut is_reported = own.is_reported();
        let mut is_outdated = own.generation != self.generation;
        sample[INPUTS] = value;
        for (position, &(partner, generation)) in self.partners.iter().enumerate() {
            let (trace, is_used) = (&traces[partner.slot()], self.relation.line().is_some_and(|it| it.uses(position)));
            let is_same = trace.generation == generation;
            match trace
                .near(time, pace)
                .filter(|_| is_same)
                .or_else(|| self.relation.usual(position).filter(|_| !is_used))
            {
                Some(value) => sample[position] = value,
                None => is_whole = false,
            }
            is_outdated |= is_used && !is_same;
            is_disturbed |= is_used && trace.is_away();
            is_reported |= is_used && trace.is_reported();
        }
        self.missed = if is_whole { 0 } else { self.missed + 1 };
        if is_outdated || self.missed > ROUNDS_TO_MISS {
            return Turn::Lost;
        }
        if !is_whole {
            return Turn::Nothing;
        }
        let strain = self.relation.follow(&sample);
        let partners = &self.partners;
        let is_miss = self.relation.follow_flicker(&sample, || grains(traces, id, partners));
        self.departure.take_if(|departure| is_reported && !departure.is_reported);
        if let Some(departure) = &mut self.departure {
            departure.calm = if is_miss && departure.is_intermittent { 0 } else { departure.calm };
            return self.follow_departure(traces, id, &sample, strain, caution());
        }
        if strain < CALM && self.relation.flicker() < CALM {
            self.calm_at = time;
        }
        if is_reported {
            // Another relation has said who left.
            self.relation.disregard();
            Turn::Nothing
        } else if strain > 1.0 && self.relation.sure_strain(&sample, &grains(traces, id, &self.partners)) > 1.0 {
            Turn::Left
        } else if is_miss && self.relation.flicker() > caution() {
            Turn::Flickered
        } else if !is_disturbed && self.relation.learn(&sample, pace) {
            Turn::Fitted
        } else {
            Turn::Nothing
        }
    }

    /// By its position in a sample.
    pub fn sensor_at(&self, own: SensorId, position: usize) -> Option<SensorId> {
        if position == INPUTS { Some(own) } else { self.partners.get(position).map(|&(id, _)| id) }
    }

    #[cold]
    fn follow_departure(
        &mut self,
        traces: &mut [Trace],
        id: SensorId,
        sample: &Sample,
        strain: f64,
        caution: f64,
    ) -> Turn {
        let sure = self.relation.sure_strain(sample, &grains(traces, id, &self.partners));
        let Some(departure) = &mut self.departure else { return Turn::Nothing };
        departure.rounds = departure.rounds.saturating_add(1);
        departure.peak = departure.peak.max(sure as f32);
        departure.strained = departure.strained.saturating_add((sure > 1.0).into());
        // Doubt is no proof that a sensor which people have been told of is back.
        let is_calm = if departure.is_reported { strain.min(2.0 * sure) } else { sure } < CALM;
        departure.calm = if is_calm { departure.calm + 1 } else { 0 };
        let trace = &mut traces[departure.sensor.slot()];
        let least = if departure.is_intermittent { 2 * FLICKER_MEMORY } else { ROUNDS_TO_REJOIN[0] };
        if departure.calm >= (departure.strained / 2).clamp(least, ROUNDS_TO_REJOIN[1]) {
            // One that barely passed the bar says little about one that goes far beyond it.
            let weight = ((departure.peak - 1.0) / (SERIOUS_STRAIN as f32 - 1.0)).min(1.0);
            let unrest = if departure.strained < BRIEF_ROUNDS { weight } else { 0.0 };
            trace.come_back();
            self.departure = None;
            self.relation.disregard();
            return Turn::Rejoined { unrest };
        }
        trace.stay_away(departure.is_reported);
        let is_serious =
            sure > SERIOUS_STRAIN * caution || (sure > 1.0 && f64::from(departure.strained) > SERIOUS_ROUNDS * caution);
        match () {
            () if departure.is_reported => Turn::Nothing,
            () if departure.rounds > ROUNDS_TO_GIVE_UP => Turn::Lost,
            () if is_serious && !self.relation.is_plainly_off() => Turn::Serious,
            () => Turn::Nothing,
        }
    }
}

/// The rounding of each part of a sample.
#[cold]
fn grains(traces: &[Trace], own: SensorId, partners: &[(SensorId, u8)]) -> Sample {
    let mut grains = [0.0; INPUTS + 1];
    grains.iter_mut().zip(partners).for_each(|(grain, (id, _))| *grain = traces[id.slot()].grain());
    grains[INPUTS] = traces[own.slot()].grain();
    grains
}
