//! An alert's labels, which are its identity to Alertmanager.

use crate::detector::{Alarm, Incident, Kind, Severity};
use crate::formats::prometheus::with_users;
use crate::network::Labels;

pub fn of_alarm(alarm: &Alarm, severity: Severity) -> Labels {
    let (alertname, kind) = match alarm.kind {
        Kind::Change => ("OnsetChange", "change"),
        Kind::Group => ("OnsetGroup", "group"),
        Kind::Silence => ("OnsetSilence", "silence"),
    };
    let own = [
        ("alertname", Some(alertname)),
        ("network", Some(&alarm.network)),
        ("kind", Some(kind)),
        ("alarm_id", Some(&alarm.id)),
        ("incident", alarm.incident.as_deref()),
        ("severity", Some(severity.name())),
        ("group", alarm.group.as_deref()),
    ];
    let own = own.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into())));
    with_users(own.collect(), &alarm.labels)
}

/// For an alert that stands for a whole incident.
pub fn of_incident(alertname: &str, incident: &Incident, users: &Labels) -> Labels {
    let severity = incident.severity.name();
    let own =
        [("alertname", alertname), ("network", &incident.network), ("incident", &incident.id), ("severity", severity)];
    with_users(own.map(|(name, value)| (name.into(), value.into())).into(), users)
}
