//! Where sensors stand against what is expected of them, for drawing over their series elsewhere.

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::detector::Detector;
use crate::detector::facts::SensorId;
use crate::network::Labels;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Band {
    /// The newest of what is watched: its reading, or a counter's rate.
    pub value: Option<f64>,
    /// The lowest and highest of most normal readings. Under an alarm, from before the change.
    pub normal: Option<[f64; 2]>,
    /// The probability that it has changed, which is 1 under an open alarm.
    pub score: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabelledBand {
    pub sensor: String,
    pub labels: Labels,
    pub band: Band,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bands {
    pub bands: Vec<LabelledBand>,
    /// How many more sensors were chosen than the limit allows.
    pub omitted: usize,
}

impl Detector {
    /// `None` if there is no such sensor.
    pub fn band(&self, sensor: &str) -> Option<Band> {
        self.topology.sensors().find(sensor).map(|id| self.band_of(id))
    }

    /// Of the first sensors whose names fit any of the patterns, or of any if there is none.
    pub fn bands(&self, patterns: &[String], limit: usize) -> Bands {
        let (sensors, patterns): (_, Vec<_>) =
            (self.topology.sensors(), patterns.iter().map(|p| WildMatch::new(p)).collect());
        let mut chosen =
            sensors.ids().filter(|&id| patterns.is_empty() || patterns.iter().any(|p| p.matches(sensors.name(id))));
        let labelled = |id| {
            let mut labels = self.topology.sensor_labels(id);
            if labels.is_empty() {
                labels = self.topology.node_labels(sensors[id].nodes[0]);
            }
            LabelledBand { sensor: sensors.name(id).to_owned(), labels, band: self.band_of(id) }
        };
        Bands { bands: chosen.by_ref().take(limit).map(labelled).collect(), omitted: chosen.count() }
    }

    fn band_of(&self, id: SensorId) -> Band {
        let [change, _] = self.alarms.on_sensor(id);
        let value = match self.topology.sensors()[id].is_rate {
            _ if self.intake.is_silent(id) => None,
            true => self.charts.newest(id),
            false => self.intake.latest(id).reading.map(|(_, value)| value),
        };
        let score = if change.is_some() { 1.0 } else { self.sensor_probability(id) };
        Band { value, normal: self.view().normal(&self.alarms, id), score }
    }
}
