//! Which alarms and incidents a receiver hears of. Its subscription has already chosen the networks.

use crate::config::Interest;
use crate::detector::{Alarm, Incident};

impl Interest {
    /// Whatever its severity.
    pub(super) fn covers(&self, alarm: &Alarm) -> bool {
        self.labels.iter().all(|(name, wanted)| alarm.labels.get(name).is_some_and(|value| wanted.contains(value)))
    }

    /// Once this holds of an incident it always does, so whoever hears of a start hears of the end.
    pub(super) fn wants(&self, incident: &Incident) -> bool {
        let has = |(name, wanted): (&String, &Vec<String>)| {
            incident.labels.get(name).is_some_and(|values| {
                values.len() >= Incident::MAX_LABEL_VALUES || wanted.iter().any(|value| values.contains(value))
            })
        };
        incident.severity >= self.min_severity && self.labels.iter().all(has)
    }
}
