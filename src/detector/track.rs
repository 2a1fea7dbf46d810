//! Charts as users see them.

use serde::{Deserialize, Serialize};

use crate::observation::Time;
use crate::sensor::Range;

/// One sensor's chart, in columns of equal length, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub struct Track {
    pub sensor: String,
    /// The values are a counter's rate per second.
    pub rate: bool,
    /// The lowest and highest of most normal readings: now, or under an alarm, before the change.
    pub normal: Option<[f64; 2]>,
    pub limits: Option<Range>,
    #[cfg_attr(feature = "cli", schema(value_type = Vec<f64>))]
    pub time: Vec<Time>,
    /// Equal to `max` for one reading. Older points stand for all the readings until the next point.
    pub min: Vec<f64>,
    pub max: Vec<f64>,
    /// That the sensor has changed: the highest over the point's readings.
    pub probability: Vec<f32>,
}

/// The readings around an alarm, for its first few sensors.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(utoipa::ToSchema))]
pub struct Excerpt {
    pub tracks: Vec<Track>,
}
