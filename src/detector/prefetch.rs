//! Asks for a sensor's memory a few readings before its turn. Sensors report in rounds, so in all but small networks
//! a sensor has left the cache by the time that it reports again, and waiting for it would take longer than the work.

use super::names::Id;
use super::parts::{Learner, SensorId};
use super::weigh::Reading;
use super::{Detector, Resolved};
use crate::cache::{prefetch, prefetch_bytes};

/// Readings between asking for something and using it, perhaps to ask for what it points to.
pub const LEAD: usize = 4;
/// The part of a learned sensor that most readings touch.
const HOT_BYTES: usize = 896;
/// With no more sensors than this, all but their learned state stays in one core's cache.
const CACHED_SENSORS: usize = 4096;

impl Learner {
    #[inline]
    pub fn prefetch(&self) {
        prefetch_bytes(self, HOT_BYTES);
    }
}

/// Runs ahead of the readings being admitted, in a large network whose nodes are connected. Its waves are short, and
/// each reading leads through several tables in turn.
pub struct Scout {
    /// The sensors of the readings, the last first.
    coming: Vec<SensorId>,
}

impl Scout {
    pub fn new(detector: &Detector, resolved: &Resolved) -> Self {
        let slots = detector.sensors.slots();
        if slots <= CACHED_SENSORS || detector.filter.has_only_lone_nodes() {
            return Self { coming: Vec::new() };
        }
        Self { coming: resolved.slots().rev().map(|slot| SensorId::new(slot.min(slots - 1))).collect() }
    }

    /// Call it once for each reading.
    #[inline]
    pub fn advance(&mut self, detector: &Detector) {
        self.coming.pop();
        let [.., far, _, _, _, middle, _, _, _, near, _, _, _] = self.coming[..] else { return };
        let Detector { sensors, filter, clocks, .. } = detector;
        prefetch(&sensors[far]);
        let (middle, near) = (&sensors[middle], &sensors[near]);
        middle.learner().inspect(|learner| learner.prefetch());
        middle.nodes.iter().for_each(|node| prefetch(&clocks[node.slot()]));
        filter.prefetch_places(&middle.nodes, middle.factor);
        filter.prefetch_states(near.nodes.iter().copied(), near.factor);
    }
}

impl Detector {
    /// Call it once for each reading of a wave, with those that are still to come.
    #[inline]
    pub(super) fn prefetch_histories(&self, coming: &[Reading]) {
        let history = |ahead: usize| self.sensors[coming.get(ahead)?.sensor].history.as_deref();
        history(2 * LEAD).inspect(|&history| prefetch(history));
        history(LEAD).inspect(|history| history.prefetch_next());
    }
}
