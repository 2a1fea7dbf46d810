//! Batches as text, for tests to compare.

use crate::observation::{Batch, When};

/// Each observation with readings as `seconds name=value …`.
pub fn shown(batch: &Batch) -> Vec<String> {
    let observations = batch.observations().filter(|(_, readings)| !readings.is_empty());
    observations
        .map(|(stamp, readings)| {
            let when = match stamp.when {
                When::At(time) => time.seconds().to_string(),
                When::Ago(age) => format!("{age:?} ago"),
                When::Now => "now".to_owned(),
            };
            readings.iter().fold(when, |line, r| format!("{line} {}={}", batch.name(r.name), r.value))
        })
        .collect()
}

/// Each rejection as `position sensor: reason`.
pub fn refused(batch: &Batch) -> Vec<String> {
    let rejected = batch.rejected.iter();
    rejected.map(|r| format!("{} {}: {}", r.observation, r.sensor.as_deref().unwrap_or("*"), r.reason)).collect()
}
