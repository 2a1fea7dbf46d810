//! An alarm, or a whole incident, in Alertmanager's terms.

use std::time::Duration;

use serde_json::{Value, json};

use super::labels;
use crate::detector::{Alarm, Incident, Severity};
use crate::network::Labels;
use crate::notify::Links;
use crate::observation::Time;

/// An end is dated this far back, so that it is past even to an Alertmanager whose clock is a little behind.
const CLOCK_SKEW: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq)]
pub struct Alert {
    pub labels: Labels,
    annotations: Value,
    starts_at: Time,
    url: String,
}

impl Alert {
    pub fn of_alarm(alarm: &Alarm, severity: Severity, incident: Option<&Incident>, links: &Links) -> Self {
        let suspects = alarm.suspects.iter().map(|suspect| format!("{} ({:.3})", suspect.node, suspect.probability));
        let own = [
            ("summary", json!(alarm.summary)),
            ("probability", json!(format!("{:.4}", alarm.probability))),
            ("changed_at", json!(alarm.changed_at.to_string())),
            ("suspects", json!(suspects.collect::<Vec<_>>().join(", "))),
            ("node", json!(alarm.node)),
            ("outcome", json!(alarm.outcome)),
        ];
        Self {
            labels: labels::of_alarm(alarm, severity),
            annotations: annotations(own, incident),
            starts_at: alarm.raised_at,
            url: links.alarm(&alarm.id),
        }
    }

    pub fn of_incident(alertname: &str, incident: &Incident, users: &Labels, links: &Links) -> Self {
        let own = [("summary", json!(incident.summary)), ("changed_at", json!(incident.changed_at.to_string()))];
        Self {
            labels: labels::of_incident(alertname, incident, users),
            annotations: annotations(own, Some(incident)),
            starts_at: incident.raised_at,
            url: links.incident(incident),
        }
    }

    /// Of its alarm, or else its incident.
    pub fn id(&self) -> &str {
        self.labels.get("alarm_id").unwrap_or_else(|| &self.labels["incident"])
    }

    /// With no time `left`, it is resolved.
    pub fn to_json(&self, now: Time, left: Duration) -> Value {
        let ends_at = if left.is_zero() { now.minus(CLOCK_SKEW) } else { now.plus(left) };
        json!({
            "labels": self.labels,
            "annotations": self.annotations,
            // A sensor's clock may be ahead, and an alert must not end before it starts.
            "startsAt": self.starts_at.min(now).min(ends_at).to_string(),
            "endsAt": ends_at.to_string(),
            "generatorURL": self.url,
        })
    }
}

/// The incident's are the same on all its alerts, so that a template finds them among the common ones.
fn annotations(own: impl IntoIterator<Item = (&'static str, Value)>, incident: Option<&Incident>) -> Value {
    let cause = incident.and_then(|incident| incident.causes.first());
    let common = [
        ("incident_summary", json!(incident.map(|incident| &incident.summary))),
        ("cause", json!(cause.map(|cause| &cause.node))),
        ("cause_reason", json!(cause.map(|cause| &cause.reason))),
    ];
    own.into_iter().chain(common).filter(|(_, value)| !value.is_null()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_go_by_the_wall_clock() {
        let at = |seconds| Time::from_seconds(seconds).unwrap();
        let alert = Alert::of_incident("A", &Incident::new("n", 1, at(1000.0)), &Labels::new(), &Links(String::new()));
        let times = |now, left| {
            let sent = alert.to_json(at(now), Duration::from_secs(left));
            ["startsAt", "endsAt"].map(|key| sent[key].as_str().unwrap()[11..].to_owned())
        };
        assert_eq!(times(3600.0, 240), ["00:16:40Z", "01:04:00Z"]);
        assert_eq!(times(60.0, 240), ["00:01:00Z", "00:05:00Z"]);
        assert_eq!(times(60.0, 0), ["00:00:57Z", "00:00:57Z"]);
    }
}
