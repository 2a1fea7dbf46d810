use serde::{Deserialize, Serialize};

/// The convention that a batch's sensor names follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Naming {
    /// `pump/flow`: the node is what stands before the last slash.
    #[default]
    Plain,
    /// `cpu,host=a/usage`: the series key with its tags sorted, then the field.
    Influx,
    /// `host:9100/node_cpu_seconds_total{cpu="0",job="node"}`: the instance, then the metric and its other labels.
    Prometheus,
}

/// What a name says about its sensor. Worked out once, when the name is first seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    /// The node that it watches if it is discovered.
    pub node: String,
    /// Sorted by key. `match` selects by these, and alarms pass them on.
    pub labels: Vec<(String, String)>,
    pub counter: bool,
}

impl Naming {
    pub fn describe(self, name: &str) -> Series {
        let node = name.rsplit_once('/').map_or(name, |(node, _)| node);
        Series { node: if node.is_empty() { name } else { node }.to_owned(), labels: Vec::new(), counter: false }
    }
}
