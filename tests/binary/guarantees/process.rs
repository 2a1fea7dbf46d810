//! What a server uses, as the kernel counts it, and caps on that.

use std::fs;
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::server::{Server, Setup};

pub const MIB: u64 = 1 << 20;

impl Server {
    pub fn memory(&self) -> u64 {
        self.status_bytes("VmRSS:")
    }

    pub fn peak_memory(&self) -> u64 {
        self.status_bytes("VmHWM:")
    }

    pub fn cpu_time(&self) -> Duration {
        const TICK: Duration = Duration::from_millis(10);
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        let user_and_system = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
        TICK * user_and_system.map(|ticks| ticks.parse::<u32>().unwrap()).sum::<u32>()
    }

    /// `None` lifts the cap.
    pub fn cap(&self, resource: Resource, current: Option<u64>) {
        let maximum = rustix::process::getrlimit(resource).maximum;
        prlimit(Some(Pid::from_child(&self.child)), resource, Rlimit { current: current.or(maximum), maximum })
            .unwrap();
    }

    fn status_bytes(&self, key: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kibibytes = status.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()).unwrap();
        kibibytes.parse::<u64>().unwrap() << 10
    }
}

impl Setup {
    pub fn disk_use(&self) -> u64 {
        fs::read_dir(self.path("data")).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
    }

    /// The store of a server that is not running.
    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("data/onset.db")).unwrap()
    }
}
