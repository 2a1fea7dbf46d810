//! What the detector keeps for each sensor, node and factor.

use std::ops::Deref;

use serde::{Deserialize, Serialize};

use super::alarms::{Key, Phase, Pulse};
use super::evidence::{Alone, Pool};
use super::freshness::Latest;
use super::history::History;
use super::names::Id;
use super::profile::{Model, Profile, ProfileId};
use crate::irf::{FactorId, NodeId};
use crate::observation::Naming;
use crate::sensor::{Dating, Watcher};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SensorId(pub u32);

impl Id for SensorId {
    fn new(index: usize) -> Self {
        Self(index as u32)
    }

    #[inline]
    fn slot(self) -> usize {
        self.0 as usize
    }
}

#[derive(Serialize, Deserialize)]
pub struct Sensor {
    pub profile: ProfileId,
    pub factor: FactorId,
    pub nodes: NodeSet,
    /// `None` if it is declared.
    pub discovered: Option<Discovered>,
    pub memory: Memory,
    pub latest: Latest,
    pub pulse: Pulse,
    pub history: Option<Box<History>>,
    /// The open change alarm that it belongs to.
    pub alarm: Option<Key>,
    pub muted: bool,
}

/// What, with its name, describes a discovered sensor's series.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Discovered {
    pub naming: Naming,
    pub counter: bool,
}

/// What a sensor remembers of its readings.
#[derive(Serialize, Deserialize)]
pub enum Memory {
    Known(Dating),
    Learned(Box<Learner>),
}

/// Laid out as written, so that what every reading touches lies together at the start.
#[derive(Serialize, Deserialize)]
#[repr(C)]
pub struct Learner {
    pub phase: Phase,
    /// `None` for a node's only sensor, which cannot change without it.
    pub alone: Option<Alone>,
    pub watcher: Watcher,
}

impl Sensor {
    pub fn new(
        (id, profile): (ProfileId, &Profile),
        factor: FactorId,
        nodes: NodeSet,
        named_like_counter: bool,
    ) -> Self {
        let memory = match &profile.model {
            Model::Known(_) => Memory::Known(Dating::default()),
            Model::Learned(recipe) => {
                let watcher = Watcher::new(recipe, named_like_counter);
                Memory::Learned(Box::new(Learner { phase: Phase::Watching, alone: None, watcher }))
            }
        };
        Self {
            profile: id,
            factor,
            nodes,
            discovered: None,
            memory,
            latest: Latest::default(),
            pulse: Pulse::default(),
            history: None,
            alarm: None,
            muted: false,
        }
    }

    #[inline]
    pub fn learner(&self) -> Option<&Learner> {
        if let Memory::Learned(learner) = &self.memory { Some(learner) } else { None }
    }

    #[inline]
    pub fn learner_mut(&mut self) -> Option<&mut Learner> {
        if let Memory::Learned(learner) = &mut self.memory { Some(learner) } else { None }
    }

    #[inline]
    pub fn alone(&self) -> Option<&Alone> {
        self.learner()?.alone.as_ref()
    }

    /// With the nodes that it watches.
    #[inline]
    pub fn alone_mut(&mut self) -> Option<(&mut Alone, &[NodeId])> {
        let Memory::Learned(learner) = &mut self.memory else { return None };
        Some((learner.alone.as_mut()?, &self.nodes))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Node {
    pub sensors: Vec<SensorId>,
    /// How many of them are not learned.
    pub known_sensors: u32,
    pub discovered: bool,
    pub pool: Option<Box<Pool>>,
    /// The newest change alarm with a sensor on this node. It may have ended.
    pub suspected: Option<Key>,
    /// The newest open alarm located here.
    pub located: Option<Key>,
    /// It has crossed the threshold, and cannot again until it is re-armed.
    pub latched: bool,
}

impl Node {
    pub fn has_only_learned_sensors(&self) -> bool {
        self.known_sensors == 0 && !self.sensors.is_empty()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Factor {
    pub nodes: NodeSet,
    /// The alarm that accounts for its being over the threshold.
    pub latched: Option<Key>,
}

/// The nodes that a sensor watches. Nearly all watch one or two, which need no allocation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum NodeSet {
    One([NodeId; 1]),
    Two([NodeId; 2]),
    Many(Box<[NodeId]>),
}

impl From<&[NodeId]> for NodeSet {
    fn from(nodes: &[NodeId]) -> Self {
        match *nodes {
            [a] => Self::One([a]),
            [a, b] => Self::Two([a, b]),
            _ => Self::Many(nodes.into()),
        }
    }
}

impl Deref for NodeSet {
    type Target = [NodeId];

    #[inline]
    fn deref(&self) -> &[NodeId] {
        match self {
            Self::One(nodes) => nodes,
            Self::Two(nodes) => nodes,
            Self::Many(nodes) => nodes,
        }
    }
}
