use std::fs::read_to_string;
use std::path::{Path, PathBuf};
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
    /// Of all networks' sensors, nodes and tables together.
    pub memory_bytes: usize,
    /// Of a request, as sent and decompressed.
    pub body_bytes: usize,
    /// Each of: bodies being received, WebSocket buffers, readings that wait for their networks, and unread answers.
    pub queue_bytes: usize,
    pub connections: u32,
    /// For a request's headers to arrive, and again for its body. An idle connection is closed after this too.
    pub request_time: Span,
    /// How much work a restart may have to do again. A snapshot is written whenever there would be more.
    pub replay_time: Span,
    /// How long a discovered sensor may be silent before it is forgotten.
    pub retire_after: Span,
    /// How long ended alarms and their events are kept.
    pub keep_alarms: Span,
}

impl Default for Limits {
    fn default() -> Self {
        let (detector, memory) = (detector::Limits::default(), memory_allowed());
        Self {
            networks: 10_000,
            sensors: detector.max_sensors,
            table_bytes: detector.max_table_bytes,
            // The rest is for requests, and for a snapshot while it is read.
            memory_bytes: memory / 2,
            // Above InfluxDB's 25 MB, and a hundred times what Telegraf or Prometheus sends by default.
            body_bytes: 32 << 20,
            // About a second of work.
            queue_bytes: (memory / 16).min(256 << 20),
            connections: 50_000,
            // Not a round number, so that it does not race with senders that post every 30 s.
            request_time: Span(Duration::from_secs(35)),
            replay_time: Span(Duration::from_secs(4)),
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
            ("memory_bytes", self.memory_bytes),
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
            memory_bytes: self.memory_bytes,
            replay_time: self.replay_time.0,
            keep_alarms: self.keep_alarms.0,
            limits: detector::Limits {
                max_sensors: self.sensors,
                max_table_bytes: self.table_bytes,
                retire_after: self.retire_after.0,
                long_histories: true,
            },
        }
    }
}

/// The machine's memory, or the limit of the container or service that this process runs in.
fn memory_allowed() -> usize {
    let number_in = |path: PathBuf| read_to_string(path).ok()?.trim().parse().ok();
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let root = Path::new("/sys/fs/cgroup");
    let files = Path::new(group).ancestors().map(|group| root.join(group).join("memory.max"));
    let limits = files.chain([root.join("memory/memory.limit_in_bytes")]).filter_map(number_in);
    limits.fold(machine_memory(), u64::min).try_into().unwrap_or(usize::MAX)
}

/// Asked of the kernel, since a sandbox may hide `/proc/meminfo`.
#[cfg(target_os = "linux")]
fn machine_memory() -> u64 {
    let system = rustix::system::sysinfo();
    #[allow(clippy::useless_conversion, reason = "it has 32 bits on some machines")]
    u64::from(system.totalram).saturating_mul(system.mem_unit.into())
}

/// Assumed, for a system that does not say.
#[cfg(not(target_os = "linux"))]
fn machine_memory() -> u64 {
    8 << 30
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    #[test]
    fn the_kernel_gives_the_machines_memory() {
        let listed = std::fs::read_to_string("/proc/meminfo").unwrap();
        let kib: u64 = listed.split_whitespace().nth(1).unwrap().parse().unwrap();
        // In a container the file may show only the container's share.
        assert!((kib << 10..1 << 50).contains(&super::machine_memory()));
    }
}
