//! An alarm, in JSON or postcard.

use serde::{Deserialize, Serialize};

use crate::detector::{Kind, Outcome, State};
use crate::network::Labels;
use crate::observation::Time;
use crate::store::Subject;

#[derive(Serialize, Deserialize)]
pub struct Alarm {
    id: String,
    network: String,
    kind: Kind,
    state: State,
    revision: u32,
    summary: String,
    probability: f64,
    changed_at: Time,
    raised_at: Time,
    node: Option<String>,
    located_at: Option<Time>,
    group: Option<String>,
    suspects: Vec<Suspect>,
    sensors: Vec<Movement>,
    sensor_count: u32,
    labels: Labels,
    ended_at: Option<Time>,
    outcome: Option<Outcome>,
    recovered_at: Option<Time>,
}

#[derive(Serialize, Deserialize)]
struct Suspect {
    node: String,
    probability: f64,
}

#[derive(Serialize, Deserialize)]
struct Movement {
    name: String,
    change: Option<ChangeKind>,
    before: Option<f64>,
    after: Option<f64>,
    rate: bool,
    limit: Option<f64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ChangeKind {
    Level,
    Spread,
    Slope,
    Stuck,
}

/// Every alarm was notified when it was raised, which makes it a warning from then.
impl From<Alarm> for Subject {
    fn from(old: Alarm) -> Self {
        let mut alarm = serde_json::json!(old);
        (alarm["severity"], alarm["warned_at"]) = ("warning".into(), alarm["raised_at"].clone());
        Self::Alarm(serde_json::from_value(alarm).expect("alarms have only gained fields"))
    }
}
