//! The messages of `proto/onset/v1/onset.proto`.

#![allow(clippy::large_enum_variant, reason = "generated")]

include!(concat!(env!("OUT_DIR"), "/onset.v1.rs"));

use crate::detector::{self, Kind, Outcome, Severity, State, view};
use crate::observation::{Rejection as Refused, Time};
use crate::sensor::learned::ChangeKind;

impl From<Refused> for Rejection {
    fn from(Refused { observation, sensor, reason }: Refused) -> Self {
        Self { observation: observation as u64, sensor, reason }
    }
}

impl From<&detector::Alarm> for Alarm {
    fn from(from: &detector::Alarm) -> Self {
        let kind = match from.kind {
            Kind::Change => alarm::Kind::Change,
            Kind::Group => alarm::Kind::Group,
            Kind::Silence => alarm::Kind::Silence,
        };
        let state = if from.state == State::Open { alarm::State::Open } else { alarm::State::Ended };
        let outcome = match from.outcome {
            None => alarm::Outcome::Unspecified,
            Some(Outcome::Recovered) => alarm::Outcome::Recovered,
            Some(Outcome::Closed) => alarm::Outcome::Closed,
            Some(Outcome::Superseded) => alarm::Outcome::Superseded,
            Some(Outcome::Accepted) => alarm::Outcome::Accepted,
        };
        let severity = match from.severity {
            Severity::Info => alarm::Severity::Info,
            Severity::Warning => alarm::Severity::Warning,
            Severity::Critical => alarm::Severity::Critical,
        };
        let from = from.clone();
        Self {
            id: from.id,
            network: from.network,
            kind: kind.into(),
            state: state.into(),
            probability: from.probability,
            changed_at: from.changed_at.seconds(),
            raised_at: from.raised_at.seconds(),
            node: from.node,
            located_at: from.located_at.map(Time::seconds),
            suspects: from.suspects.into_iter().map(|s| Suspect { node: s.node, probability: s.probability }).collect(),
            sensors: from.sensors.into_iter().map(Into::into).collect(),
            ended_at: from.ended_at.map(Time::seconds),
            outcome: outcome.into(),
            recovered_at: from.recovered_at.map(Time::seconds),
            group: from.group,
            summary: from.summary,
            labels: from.labels.into_iter().collect(),
            revision: from.revision,
            sensor_count: from.sensor_count,
            severity: severity.into(),
            warned_at: from.warned_at.map(Time::seconds),
        }
    }
}

impl From<detector::Movement> for Movement {
    fn from(detector::Movement { name, change, before, after, rate, limit }: detector::Movement) -> Self {
        let change = match change {
            None => movement::Change::Unspecified,
            Some(ChangeKind::Level) => movement::Change::Level,
            Some(ChangeKind::Spread) => movement::Change::Spread,
            Some(ChangeKind::Slope) => movement::Change::Slope,
            Some(ChangeKind::Stuck) => movement::Change::Stuck,
        };
        Self { name, before, after, change: change.into(), rate, limit }
    }
}

impl From<view::Posterior> for Posterior {
    fn from(from: view::Posterior) -> Self {
        Self {
            time: from.time.map(Time::seconds),
            accepted: from.accepted,
            nodes: from.nodes.into_iter().collect(),
            sensors: from.sensors.into_iter().collect(),
            groups: from.groups.into_iter().collect(),
            next: from.next.map(|offset| offset as u64),
        }
    }
}
