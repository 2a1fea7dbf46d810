//! Roughly how much memory a detector holds, so that a server can bound all of its networks together.

use super::{Detector, Limits};
use crate::irf::Inference;
use crate::network::{Definition, Layout};

/// With its history.
const LEARNED_BYTES: usize = 4096;
/// A node, or a sensor that does not learn.
const SMALL_BYTES: usize = 400;

pub(super) fn of_sensor(name: &str, is_learned: bool) -> usize {
    name.len() + if is_learned { LEARNED_BYTES } else { SMALL_BYTES }
}

pub(super) fn of_node(name: &str) -> usize {
    name.len() + SMALL_BYTES
}

impl Detector {
    /// An estimate, for when every sensor's history has filled.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// What [`bytes`](Self::bytes) would be for a new detector, without making one.
    pub fn bytes_for(definition: &Definition, limits: Limits) -> usize {
        let sensors = definition.sensors.iter().map(|(name, sensor)| of_sensor(name, sensor.is_learned()));
        let parts: usize = sensors.chain(definition.nodes.keys().map(|name| of_node(name))).sum();
        // Other tables are of the order of their nodes' sensors.
        let has_large_tables = definition.inference() == Inference::Exact && definition.validate().is_ok();
        let tables = if has_large_tables { Layout::of(definition).graph.exact_bytes() } else { 0 };
        parts + tables.min(limits.max_table_bytes)
    }
}
