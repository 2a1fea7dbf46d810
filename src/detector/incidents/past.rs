//! What makes an incident critical: being among the largest, widest or longest that its network has seen.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

const KEPT: usize = 100;
/// A network with fewer warnings behind it has too little to compare with.
const ENOUGH: usize = 10;
/// An incident must exceed this share of the past ones.
const SHARE: f64 = 0.95;
/// No incident on fewer nodes is critical for its width, and none that is shorter for its length.
const WIDE: u32 = 10;
const LONG: Duration = Duration::from_secs(3600);

/// The extent of one warning.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Extent {
    pub magnitude: f64,
    pub nodes: u32,
    /// `None` unless it recovered by itself.
    pub length: Option<Duration>,
}

/// The latest warnings that have ended, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Past(VecDeque<Extent>);

impl Past {
    pub fn add(&mut self, extent: Extent) {
        self.0.push_back(extent);
        if self.0.len() > KEPT {
            self.0.pop_front();
        }
    }

    pub fn is_exceeded_by(&self, magnitude: f64, nodes: u32) -> bool {
        let is_wide =
            nodes >= WIDE && self.bar(|past| Some(past.nodes.into())).is_none_or(|bar| f64::from(nodes) > bar);
        is_wide || self.bar(|past| Some(past.magnitude)).is_some_and(|bar| magnitude > bar)
    }

    /// How long an incident must last to be among the longest.
    pub fn long(&self) -> Option<Duration> {
        self.bar(|past| Some(past.length?.as_secs_f64())).map(|seconds| Duration::from_secs_f64(seconds).max(LONG))
    }

    fn bar(&self, measure: impl Fn(&Extent) -> Option<f64>) -> Option<f64> {
        let mut values: Vec<_> = self.0.iter().filter_map(measure).collect();
        let rank = (SHARE * values.len() as f64) as usize;
        (values.len() >= ENOUGH).then(|| *values.select_nth_unstable_by(rank, f64::total_cmp).1)
    }
}
