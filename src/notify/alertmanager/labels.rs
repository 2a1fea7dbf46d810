//! An alert's labels, which are its identity to Alertmanager.

use crate::detector::{Alarm, Incident, Kind, Severity};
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

/// A name that is taken gets `exported_` before it, as in Prometheus. Names that are valid as they are go first.
fn with_users(mut labels: Labels, users: &Labels) -> Labels {
    let mut users: Vec<_> = users.iter().filter(|(_, value)| !value.is_empty()).collect();
    users.sort_by_cached_key(|&(name, _)| valid_name(name) != *name);
    for (name, value) in users {
        let name = valid_name(name);
        let name = if labels.contains_key(&name) { format!("exported_{name}") } else { name };
        labels.entry(name).or_insert_with(|| value.clone());
    }
    labels
}

/// Every version of Alertmanager takes `[a-zA-Z_][a-zA-Z0-9_]*`.
fn valid_name(name: &str) -> String {
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    match name {
        "__name__" => "metric".into(),
        _ if plain.starts_with(|c: char| !c.is_ascii_digit()) => plain,
        _ => format!("_{plain}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(pairs: &[(&str, &str)]) -> Labels {
        pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
    }

    #[test]
    fn users_names_are_made_valid_and_displace_nothing() {
        let users =
            [("kind", "Pod"), ("__name__", "up"), ("a.b", "1"), ("a_b", "2"), ("5°", "3"), ("", "4"), ("e", "")];
        let expected = [
            ("kind", "change"),
            ("exported_kind", "Pod"),
            ("metric", "up"),
            ("exported_a_b", "1"),
            ("a_b", "2"),
            ("_5_", "3"),
            ("_", "4"),
        ];
        assert_eq!(with_users(labels(&[("kind", "change")]), &labels(&users)), labels(&expected));
    }
}
