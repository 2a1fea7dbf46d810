//! The metrics whose names mislead: counters without a counter's suffix, and gauges with one.

use crate::formats::recent::Recent;
use crate::observation::{Batch, Naming};

#[derive(Default)]
pub(in crate::formats) struct Types(Recent<Type>);

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Misleading,
    /// Targets disagree, so the name decides.
    Disputed,
}

impl Types {
    /// Takes metrics, each with whether it is a counter or a gauge.
    pub fn learn(&mut self, network: &str, metrics: &[(&str, bool)]) {
        let misleads = |&&(metric, is_counter): &&(&str, bool)| is_counter != Naming::is_counter_metric(metric);
        for (metric, _) in metrics.iter().filter(misleads) {
            let hash = self.0.hash((network, metric));
            self.0.insert(hash, self.0.get(hash).unwrap_or(Type::Misleading));
        }
        for (metric, _) in metrics.iter().filter(|metric| !misleads(metric)) {
            let hash = self.0.hash((network, metric));
            self.0.get(hash).into_iter().for_each(|_| self.0.insert(hash, Type::Disputed));
        }
    }

    pub fn mark(&self, network: &str, batch: &mut Batch) {
        if !self.0.is_empty() {
            batch.mark_counters(|name| {
                let metric = metric_of(name);
                let known = self.0.get(self.0.hash((network, metric)))?;
                Some(Naming::is_counter_metric(metric) != (known == Type::Misleading))
            });
        }
    }
}

/// The metric in a sensor's name.
pub(in crate::formats) fn metric_of(name: &str) -> &str {
    let start = &name[..memchr::memchr(b'{', name.as_bytes()).unwrap_or(name.len())];
    &start[memchr::memrchr(b'/', start.as_bytes()).map_or(0, |slash| slash + 1)..]
}
