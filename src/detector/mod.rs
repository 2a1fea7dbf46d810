//! Observations in, alarms out: one network's sensors, filter, clocks and alarms.
//!
//! A [`Detector`] is a deterministic fold over [`Entry`]s. It reads no clock and does no I/O, so a backtest, the live
//! server and a restart all run the same code and raise the same alarms.
//!
//! ```
//! use onset::detector::{Detector, Limits};
//! use onset::network::Definition;
//! use onset::observation::{Batch, Time};
//!
//! let mut detector = Detector::new(Definition::named("plant"), Limits::default(), 0)?;
//! let mut batch = Batch::default();
//! let flow = batch.add_name("pump/flow");
//! for second in 0..300 {
//!     batch.push(flow, if second < 200 { 12.0 } else { 9.0 } + (second as f64).sin() / 10.0);
//!     batch.finish(Time(second * 1_000_000_000).into());
//! }
//! let (receipt, _rejected) = detector.observe(&batch, None, false);
//! assert_eq!(receipt.events[0].node.as_deref(), Some("pump"));
//! # Ok::<(), onset::detector::Error>(())
//! ```

mod alarm;
mod alarms;
mod build;
mod discovery;
mod edit;
mod entry;
mod evidence;
mod freshness;
mod history;
mod hold;
mod incident;
mod mute;
mod names;
mod observe;
mod parts;
mod prefetch;
mod profile;
mod replay;
mod resolve;
mod size;
pub mod view;
mod weigh;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::alarm::{Alarm, Kind, Movement, Outcome, Severity, State, Suspect};
use self::alarms::{Alarms, Groups, Silences};
pub use self::entry::{Entry, Receipt, Resolved};
use self::freshness::Freshness;
pub use self::history::{Excerpt, Track};
use self::hold::Holds;
pub use self::incident::{AlarmBrief, Annotation, Cause, Incident, News, Remark};
use self::mute::Mutes;
use self::names::Roster;
use self::observe::{Step, Wave};
use self::parts::{Factor, Node, Sensor, SensorId};
use self::profile::Profiles;
use self::resolve::Aliases;
pub use self::resolve::Rejections;
use crate::irf::{Filter, NodeId};
use crate::network::{Budget, Definition, Labels, Stated};
use crate::observation::{Batch, Rejection, Time};

/// Bounds on one network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Learned sensors, which take up to 4 KiB each. The others are far smaller, so there may be more of them.
    pub max_sensors: usize,
    pub max_table_bytes: usize,
    /// How long a discovered sensor may be silent before it is forgotten.
    pub retire_after: Duration,
}

impl Default for Limits {
    /// 4 GiB of sensors, a few of the largest exact tables, and a week, which outlasts a long weekend's outage.
    fn default() -> Self {
        Self { max_sensors: 1_000_000, max_table_bytes: 1 << 30, retire_after: Duration::from_secs(7 * 86_400) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    /// No such open alarm, node or sensor.
    #[error("{0}")]
    NotFound(String),
    /// Beyond one of the [`Limits`].
    #[error("{0}")]
    Limit(String),
}

/// All that is known about one network.
#[derive(Serialize, Deserialize)]
pub struct Detector {
    name: String,
    /// As JSON, which is a fraction of the size of a large [`Definition`].
    definition: String,
    limits: Limits,
    bytes: usize,
    threshold: f64,
    step: Option<Duration>,
    profiles: Profiles,

    sensors: Roster<SensorId, Sensor>,
    nodes: Roster<NodeId, Node>,
    /// The ids of retired sensors, to be used again.
    vacant_sensors: Vec<SensorId>,
    factors: Vec<Factor>,
    node_labels: BTreeMap<NodeId, Labels>,
    filter: Filter,
    priors: Priors,

    /// For each node, the newest time of any reading that touched it.
    clocks: Vec<Time>,
    /// Nodes under a transition matrix, which share one clock.
    matrix_nodes: Vec<NodeId>,
    newest: Option<Time>,
    accepted: u64,
    freshness: Freshness,
    holds: Holds,
    mutes: Mutes,

    alarms: Alarms,
    groups: Groups,
    silences: Silences,

    #[serde(skip)]
    aliases: Aliases,
    #[serde(skip)]
    wave: Wave,
    #[serde(skip)]
    scratch: Step,
    /// For the entry being applied.
    #[serde(skip)]
    receipt: Receipt,
}

/// The default `ρ`, which falls as sensors are discovered.
#[derive(Serialize, Deserialize)]
struct Priors {
    budget: Budget,
    stated: BTreeMap<NodeId, Stated>,
    /// `N`: the nodes, and the sensors that can change alone.
    changeable: usize,
    /// The `N` that the present priors were worked out for.
    shared_among: usize,
    /// `ρ` for a sensor changing alone.
    alone: f64,
}

impl Detector {
    /// Resolves a batch and applies it, for callers that keep no log.
    pub fn observe(&mut self, batch: &Batch, arrival: Option<Time>, history: bool) -> (Receipt, Vec<Rejection>) {
        let (resolved, rejected) = self.resolve_batch(batch, arrival, history, usize::MAX, &mut |_| true);
        self.begin_entry();
        self.apply_observations(&resolved);
        (self.end_entry(), rejected.listed)
    }

    /// An `Err` changes nothing.
    pub fn apply(&mut self, entry: &Entry) -> Result<Receipt, Error> {
        self.begin_entry();
        match entry {
            Entry::Define(definition) => self.edit(definition)?,
            Entry::Limit(limits) => self.set_limits(*limits),
            Entry::Observe(resolved) => self.apply_observations(resolved),
            Entry::Close { alarm, at } => self.close_by_id(alarm, *at)?,
            Entry::Mute { nodes, until, at } => self.mute(nodes, *until, *at)?,
            Entry::Tick { now } => self.tick(*now),
            Entry::Resume { now } => self.silences.resume(*now),
            Entry::Renumber { after } => self.alarms.so_far = self.alarms.so_far.max(*after),
        }
        Ok(self.end_entry())
    }

    /// Whether a [`Tick`](Entry::Tick) at `now` has anything to do.
    pub fn needs_tick(&self, now: Time) -> bool {
        self.silences.is_due(now)
            || self.mutes.is_due(now)
            || self.holds.is_due(self.silences.uptime(now), self.step)
            || self.alarms.has_unpublished()
    }

    /// Whether no reading can set off more work than its own sensor's.
    pub fn readings_are_light(&self) -> bool {
        self.filter.has_only_lone_nodes() && self.holds.is_unused()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn definition(&self) -> Definition {
        serde_json::from_str(&self.definition).expect("a definition reads its own JSON")
    }

    /// What [`Definition::to_json`] gave.
    pub fn definition_json(&self) -> &str {
        &self.definition
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The number in the newest alarm's id.
    pub fn alarms_so_far(&self) -> u64 {
        self.alarms.so_far
    }

    fn begin_entry(&mut self) {
        self.scratch.forget_touched();
    }

    fn end_entry(&mut self) -> Receipt {
        self.publish();
        std::mem::take(&mut self.receipt)
    }

    fn set_limits(&mut self, limits: Limits) {
        self.limits = limits;
        self.silences.look_again();
    }

    fn tick(&mut self, now: Time) {
        self.advance_to(now);
        self.repeat_held_until(now);
        self.look_for_silence(now);
    }

    /// Moves the server's clock on.
    fn advance_to(&mut self, now: Time) {
        self.silences.advance_to(now);
        self.end_mutes(now);
    }
}
