//! Which nodes depend on which. It may have cycles.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use hashbrown::HashMap;

/// A set of nodes that dependencies connect, in either direction.
pub type Part = u32;

#[derive(Default)]
pub struct Graph {
    /// Only nodes with a dependency or a dependant.
    nodes: BTreeMap<String, Links>,
    parts: OnceLock<HashMap<String, Part>>,
}

#[derive(Default)]
struct Links {
    /// Each with the number of declarations and series that say so.
    depends_on: BTreeMap<String, u32>,
    dependants: BTreeSet<String>,
}

impl Graph {
    /// Says whether the dependency is new.
    pub fn add(&mut self, node: &str, depends_on: &str) -> bool {
        let count = self.nodes.entry(node.into()).or_default().depends_on.entry(depends_on.into()).or_default();
        *count += 1;
        if *count > 1 {
            return false;
        }
        self.parts.take();
        self.nodes.entry(depends_on.into()).or_default().dependants.insert(node.into())
    }

    /// Undoes one `add`, and says whether the dependency is gone.
    pub fn remove(&mut self, node: &str, depends_on: &str) -> bool {
        let Some(count) = self.nodes.get_mut(node).and_then(|links| links.depends_on.get_mut(depends_on)) else {
            return false;
        };
        *count -= 1;
        if *count > 0 {
            return false;
        }
        self.parts.take();
        self.unlink(node, |links| links.depends_on.remove(depends_on).is_some());
        self.unlink(depends_on, |links| links.dependants.remove(node));
        true
    }

    fn unlink(&mut self, node: &str, remove: impl FnOnce(&mut Links) -> bool) {
        let is_bare = |links: &mut Links| remove(links) && links.depends_on.is_empty() && links.dependants.is_empty();
        if self.nodes.get_mut(node).is_some_and(is_bare) {
            self.nodes.remove(node);
        }
    }

    pub fn dependencies(&self, node: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.nodes.get(node).into_iter().flat_map(|links| links.depends_on.keys()).map(String::as_str)
    }

    pub fn dependants(&self, node: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.nodes.get(node).into_iter().flat_map(|links| &links.dependants).map(String::as_str)
    }

    pub fn neighbours(&self, node: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.dependencies(node).chain(self.dependants(node))
    }

    /// `None` for a node of which the graph says nothing.
    pub fn part(&self, node: &str) -> Option<Part> {
        self.parts.get_or_init(|| self.find_parts()).get(node).copied()
    }

    fn find_parts(&self) -> HashMap<String, Part> {
        let mut parts = HashMap::with_capacity(self.nodes.len());
        for (part, first) in (0..).zip(self.nodes.keys()) {
            let mut waiting = vec![first.as_str()];
            while let Some(node) = waiting.pop() {
                if !parts.contains_key(node) {
                    parts.insert(node.to_owned(), part);
                    waiting.extend(self.neighbours(node));
                }
            }
        }
        parts
    }
}
