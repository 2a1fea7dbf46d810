use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::network::Span;
use crate::{detector, service};

/// The `[limits]` table. `docs/guarantees.md` says what happens at each.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub networks: usize,
    /// In one network.
    pub sensors: usize,
    /// Of one network's exact tables.
    pub table_bytes: usize,
    /// Of a request, as sent and decompressed.
    pub body_bytes: usize,
    /// Of the bodies being received, and again of the readings that wait for their networks.
    pub queue_bytes: usize,
    pub connections: u32,
    /// For a request's headers to arrive, and again for its body. An idle connection is closed after this too.
    pub request_time: Span,
    /// How long a discovered sensor may be silent before it is forgotten.
    pub retire_after: Span,
    /// How long ended alarms and their events are kept.
    pub keep_alarms: Span,
}

impl Default for Limits {
    fn default() -> Self {
        let detector = detector::Limits::default();
        Self {
            networks: 10_000,
            sensors: detector.max_sensors,
            table_bytes: detector.max_table_bytes,
            // Above InfluxDB's 25 MB, and a hundred times what Telegraf or Prometheus sends by default.
            body_bytes: 32 << 20,
            // About a second of work.
            queue_bytes: 256 << 20,
            connections: 50_000,
            // Not a round number, so that it does not race with senders that post every 30 s.
            request_time: Span(Duration::from_secs(35)),
            retire_after: Span(detector.retire_after),
            keep_alarms: Span(Duration::from_hours(90 * 24)),
        }
    }
}

impl Limits {
    pub(super) fn validate(&self) -> Result<()> {
        for (key, value) in [
            ("networks", self.networks),
            ("sensors", self.sensors),
            ("body_bytes", self.body_bytes),
            ("queue_bytes", self.queue_bytes),
            ("connections", self.connections as usize),
        ] {
            ensure!(value > 0, "limits.{key} is 0, must be 1 or more");
        }
        ensure!(self.body_bytes <= 1 << 30, "limits.body_bytes is {}, must be 1 GiB at most", self.body_bytes);
        Ok(())
    }

    pub fn for_service(&self) -> service::Settings {
        service::Settings {
            max_networks: self.networks,
            queue_bytes: self.queue_bytes,
            keep_alarms: self.keep_alarms.0,
            limits: detector::Limits {
                max_sensors: self.sensors,
                max_table_bytes: self.table_bytes,
                retire_after: self.retire_after.0,
            },
        }
    }
}
