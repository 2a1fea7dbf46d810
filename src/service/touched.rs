use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Nodes with their probabilities. A batch can touch thousands, so their names share one string. In JSON it is a map.
#[derive(Debug, Default)]
pub struct Touched {
    names: String,
    /// Where each name ends.
    nodes: Vec<(usize, f64)>,
}

impl Touched {
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        let mut start = 0;
        self.nodes
            .iter()
            .map(move |&(end, probability)| (&self.names[std::mem::replace(&mut start, end)..end], probability))
    }
}

impl<'a> FromIterator<(&'a str, f64)> for Touched {
    fn from_iter<I: IntoIterator<Item = (&'a str, f64)>>(nodes: I) -> Self {
        let mut touched = Self::default();
        for (name, probability) in nodes {
            touched.names.push_str(name);
            touched.nodes.push((touched.names.len(), probability));
        }
        touched
    }
}

impl Serialize for Touched {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Touched {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let nodes = IndexMap::<String, f64>::deserialize(deserializer)?;
        Ok(nodes.iter().map(|(name, &probability)| (name.as_str(), probability)).collect())
    }
}
