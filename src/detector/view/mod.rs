//! What the detector knows, in the shapes that the HTTP API and the dashboard show.

mod page;
mod posterior;
mod status;

pub use page::Page;
pub use posterior::{JointState, Posterior, Summary};
pub use status::{Neighbourhood, NodeStatus, Nodes, Progress, SensorState, SensorStatus, Sensors};

use super::parts::SensorId;
use super::{Detector, Error, Excerpt, Track};
use crate::irf::NodeId;
use crate::network::suggestion;

/// Charts in one answer.
const MAX_TRACKS: usize = 50;

impl Detector {
    /// Charts of the named sensors, then of those on `node`; with neither, of any. Of many, the most suspect.
    pub fn history(&self, sensors: &[String], node: Option<&str>) -> Result<Vec<Track>, Error> {
        let find = |name: &String| {
            self.sensors.find(name).ok_or_else(|| Error::NotFound(format!("there is no sensor {name:?}")))
        };
        let mut ids = sensors.iter().map(find).collect::<Result<Vec<_>, _>>()?;
        let others = match node {
            Some(name) => self.nodes[self.node_named(name)?].sensors.clone(),
            None if ids.is_empty() => self.sensors.ids().collect(),
            None => Vec::new(),
        };
        let others = others.into_iter().filter(|id| !ids.iter().take(MAX_TRACKS).any(|named| named == id));
        ids.extend(page::most_suspect(others, MAX_TRACKS, |id| self.sensor_suspicion(id)));
        Ok(ids.into_iter().take(MAX_TRACKS).map(|id| self.track(id, false)).collect())
    }

    /// An open alarm's excerpt while it is still filling. After that it has been handed over in a receipt.
    pub fn excerpt(&self, alarm: &str) -> Option<Excerpt> {
        Some(self.alarms[*self.alarms.by_id.get(alarm)?].draft.as_ref()?.excerpt.clone())
    }

    /// Each name must be a node's.
    pub(super) fn nodes_named(&self, names: &[String]) -> Result<Vec<NodeId>, Error> {
        names.iter().map(|name| self.node_named(name)).collect()
    }

    fn node_named(&self, name: &str) -> Result<NodeId, Error> {
        self.nodes.find(name).ok_or_else(|| {
            let hint = suggestion(name, self.nodes.ids().map(|node| self.nodes.name(node)));
            Error::NotFound(format!("there is no node {name:?}{hint}"))
        })
    }

    fn sensor_probability(&self, id: SensorId) -> f64 {
        let sensor = &self.sensors[id];
        let nodes = self.filter.factor(sensor.factor);
        sensor.alone().map_or(nodes, |alone| alone.or(nodes))
    }

    /// For ranking: whatever is under an alarm comes first.
    fn sensor_suspicion(&self, id: SensorId) -> f64 {
        let sensor = &self.sensors[id];
        rank(self.sensor_probability(id), sensor.alarm.is_some()) + f64::from(sensor.pulse.is_silent())
    }

    fn node_suspicion(&self, node: NodeId) -> f64 {
        rank(self.filter.node(node), self.nodes[node].located.is_some()) + f64::from(self.alarm_on(node).is_some())
    }
}

/// The quiet tie with each other, and so do those under an alarm, or a live list would reshuffle with every reading.
fn rank(probability: f64, is_alarmed: bool) -> f64 {
    const NOTICEABLE: f64 = 0.05;
    match probability {
        _ if is_alarmed => 3.0,
        ..NOTICEABLE => 0.0,
        _ => probability,
    }
}
