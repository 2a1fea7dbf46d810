//! What a learned sensor's ratio is worth to its nodes, when it is not their only sensor.

use serde::{Deserialize, Serialize};

use super::names::Roster;
use super::parts::Node;
use crate::irf::{FLOOR, NodeId};
use crate::observation::Time;

/// Pooling looks at ordinary noise and at the rare events that sensors share, but not at alarms: ratios are cut to this.
const POOL_CLIP: f64 = 6.0;
/// Rounds that the pool averages over: long enough that one incident does not pass for shared noise.
const POOL_MEMORY: u32 = 2000;

/// A sensor's own posterior that it has changed while its nodes have not.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Alone {
    /// `y / (1 − y)`.
    odds: f64,
    /// The mean of its clipped ratios.
    centre: f64,
    count: u32,
    last_time: Time,
}

impl Default for Alone {
    fn default() -> Self {
        Self { odds: 0.0, centre: 0.0, count: 0, last_time: Time::MIN }
    }
}

impl Alone {
    pub fn odds(&self) -> f64 {
        self.odds
    }

    /// `P(sensor changed) = 1 − (1 − y) P(its nodes unchanged)`.
    #[inline]
    pub fn or(&self, nodes_changed: f64) -> f64 {
        (self.odds + nodes_changed) / (1.0 + self.odds)
    }

    pub fn rearm(&mut self) {
        self.odds = 0.0;
    }

    /// The ratio for the filter: `g / ((1 − y) f + y g)`, so that quiet sensors cannot outvote a loud one, and then
    /// divided by how many times over the node's sensors tell the same story.
    #[inline]
    pub fn hand_on(
        &mut self,
        log_ratio: f64,
        hazard: f64,
        time: Time,
        watched: &[NodeId],
        nodes: &mut Roster<NodeId, Node>,
    ) -> f64 {
        let aged = (self.odds + hazard) / (1.0 - hazard);
        self.odds = (aged * log_ratio.exp()).clamp(FLOOR, 1.0 / FLOOR);
        let shared = log_ratio + ((1.0 + aged) / (1.0 + self.odds)).ln();

        let clipped = log_ratio.clamp(-POOL_CLIP, POOL_CLIP);
        self.count = (self.count + 1).min(POOL_MEMORY);
        self.centre += (clipped - self.centre) / f64::from(self.count);
        let previous = std::mem::replace(&mut self.last_time, time);
        let pools = watched
            .iter()
            .map(|&node| nodes[node].pool.get_or_insert_default().add(clipped - self.centre, previous, time));
        shared / pools.fold(1.0, f64::max)
    }
}

/// Measures the noise that a node's sensors share, as `mean (Σw)² / mean Σw²` over rounds of readings.
///
/// A round ends when a sensor reports again, so its readings need not share an observation, or even a time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pool {
    round_start: Time,
    sum: f64,
    squares: f64,
    mean_squared_sum: f64,
    mean_squares: f64,
    rounds: u32,
    redundancy: f64,
}

impl Default for Pool {
    fn default() -> Self {
        let round_start = Time::MIN;
        Self {
            round_start,
            sum: 0.0,
            squares: 0.0,
            mean_squared_sum: 0.0,
            mean_squares: 0.0,
            rounds: 0,
            redundancy: 1.0,
        }
    }
}

impl Pool {
    /// Takes `w` from a sensor whose last reading was at `previous`, and returns the redundancy of earlier rounds.
    #[inline]
    fn add(&mut self, w: f64, previous: Time, time: Time) -> f64 {
        if previous >= self.round_start {
            self.rounds = (self.rounds + 1).min(POOL_MEMORY);
            self.mean_squared_sum += (self.sum * self.sum - self.mean_squared_sum) / f64::from(self.rounds);
            self.mean_squares += (self.squares - self.mean_squares) / f64::from(self.rounds);
            self.redundancy = self.mean_squared_sum / self.mean_squares.max(FLOOR);
            (self.round_start, self.sum, self.squares) = (time, 0.0, 0.0);
        }
        self.sum += w;
        self.squares += w * w;
        self.redundancy
    }
}
