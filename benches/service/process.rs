//! What another process has used, as Linux reports it.

use std::fs::read_to_string;

/// The kernel counts in hundredths of a second on every architecture that onset runs on.
const TICKS: f64 = 100.0;

pub fn cpu_seconds(process: u32) -> f64 {
    stat(&process.to_string(), 11)
}

/// Of the children of this process that have been waited for.
pub fn children_cpu_seconds() -> f64 {
    stat("self", 13)
}

/// User and system time, from this field after the command's name.
fn stat(process: &str, first: usize) -> f64 {
    let line = read_to_string(format!("/proc/{process}/stat")).unwrap();
    let fields = line.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(first).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS
}

pub fn resident_bytes(process: u32) -> f64 {
    let status = read_to_string(format!("/proc/{process}/status")).unwrap();
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim_end_matches("kB").trim().parse().ok());
    1024.0 * kibibytes.unwrap_or(f64::NAN)
}
