//! A factor of either shape, as belief propagation sees it.

use serde::{Deserialize, Serialize};

use super::edge::Edge;
use super::helpers::Set;
use super::link::{Hindsight, Link};
use super::wide::Wide;

/// A factor whose weight is this close to 1 says nothing, and is left out until its next reading.
const INERT_WEIGHT: f64 = 1e-6;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Coupling {
    pub shape: Shape,
    /// Whether it ties its variables together at all.
    pub is_live: bool,
    /// Whether the last step updated it.
    pub is_updated: bool,
    #[serde(skip)]
    pub is_queued: bool,
    /// Evidence for its next update.
    #[serde(skip)]
    pub log_ratio: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Shape {
    Edge(Edge),
    Wide(Box<Wide>),
}

impl Coupling {
    pub fn new(set: &Set) -> Self {
        let shape = match (&set.variables[..], set.helper) {
            (&[first, second], None) => Shape::Edge(Edge::new([first, second])),
            (variables, helper) => Shape::Wide(Box::new(Wide::new(variables, helper))),
        };
        Self { shape, is_live: false, is_updated: false, is_queued: false, log_ratio: 0.0 }
    }

    #[inline]
    pub fn links(&self) -> &[Link] {
        match &self.shape {
            Shape::Edge(edge) => &edge.links,
            Shape::Wide(wide) => &wide.links,
        }
    }

    #[inline]
    pub fn links_mut(&mut self) -> &mut [Link] {
        match &mut self.shape {
            Shape::Edge(edge) => &mut edge.links,
            Shape::Wide(wide) => &mut wide.links,
        }
    }

    #[inline]
    pub fn helper(&self) -> Option<u32> {
        match &self.shape {
            Shape::Edge(_) => None,
            Shape::Wide(wide) => wide.helper,
        }
    }

    #[inline]
    pub fn age(&mut self, slot: usize, hindsight: Hindsight) {
        match &mut self.shape {
            Shape::Edge(edge) => edge.age(slot, hindsight),
            Shape::Wide(wide) => wide.age(slot, hindsight),
        }
    }

    /// The variable in a slot of a wide factor, and the odds that the last update gave it.
    #[inline]
    pub fn answer(&self, slot: usize) -> Option<(u32, f64)> {
        let Shape::Wide(wide) = &self.shape else { return None };
        Some((wide.links.get(slot)?.variable, wide.members[slot].odds))
    }

    #[inline]
    pub fn is_inert(&self) -> bool {
        match &self.shape {
            Shape::Edge(edge) => (edge.weight() - 1.0).abs() < INERT_WEIGHT,
            Shape::Wide(wide) => (wide.weight - 1.0).abs() < INERT_WEIGHT && wide.helper.is_none(),
        }
    }

    /// Makes its variables independent.
    pub fn forget(&mut self) {
        self.is_live = false;
        match &mut self.shape {
            Shape::Edge(edge) => edge.forget(),
            Shape::Wide(wide) => wide.forget(),
        }
    }
}
