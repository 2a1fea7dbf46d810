//! The filter of a whole network: it routes each step to the connected components, which are independent.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::component::Component;
use super::prior::{Ageing, floored};
use super::{Error, FLOOR, FactorId, Graph, Inference, MAX_LOG_RATIO, NodeId, Prior};
use crate::observation::StepInference;

/// Components share the cores when a step has this much work, in states of a table: some 200 µs, against the tens that
/// waking the other threads costs.
const PARALLEL_WORK: usize = 1 << 18;

/// The posterior over which of a network's nodes have changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Filter {
    pub(super) nodes: Vec<Node>,
    pub(super) factors: Vec<Factor>,
    pub(super) components: Vec<Component>,
    /// Slots that removed lone nodes have left.
    vacant: Vec<NodeId>,
    #[serde(skip)]
    pub(super) moved: Vec<NodeId>,
    /// The components that the last step or re-arming touched.
    #[serde(skip)]
    pub(super) touched: Vec<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Node {
    prior: Prior,
    pub home: Home,
    /// The factor of the sensors that watch this node alone.
    pub own: Option<FactorId>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Home {
    /// It shares no sensor, so its whole filter is one number.
    Lone {
        odds: f64,
        #[serde(skip)]
        has_moved: bool,
    },
    Member(Place),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Factor {
    Own(NodeId),
    Shared(Place),
}

/// A component, and the number that a node or factor has in it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Place {
    pub component: u32,
    pub index: u32,
}

impl Home {
    const UNCHANGED: Self = Self::Lone { odds: FLOOR, has_moved: false };
}

impl Filter {
    /// Starts certain that nothing has changed. The exact tables may take `max_table_bytes` between them.
    pub fn new(graph: &Graph, inference: Inference, max_table_bytes: usize) -> Result<Self, Error> {
        graph.validate()?;
        let components = Component::all(graph, inference, max_table_bytes)?;
        let mut nodes: Vec<_> =
            graph.priors.iter().map(|&prior| Node { prior, home: Home::UNCHANGED, own: None }).collect();
        let mut factors: Vec<_> = graph.factors.iter().map(|set| Factor::Own(set[0])).collect();
        for (factor, set) in (0..).map(FactorId).zip(&graph.factors).filter(|(_, set)| set.len() == 1) {
            nodes[set[0].index()].own = Some(factor);
        }
        for (component, members) in (0..).zip(&components) {
            for (index, node) in (0..).zip(&members.nodes) {
                nodes[node.index()].home = Home::Member(Place { component, index });
            }
            for (index, factor) in (0..).zip(&members.factors) {
                factors[factor.index()] = Factor::Shared(Place { component, index });
            }
        }
        Ok(Self { nodes, factors, components, vacant: Vec::new(), moved: Vec::new(), touched: Vec::new() })
    }

    /// One observation: `Q ← q_θ(T(Q))`.
    ///
    /// `T` ages each node of `ages`, listed once, by its number of steps, which may be a fraction. If any of them is
    /// under the transition matrix, the matrix is applied once. `evidence` holds log-likelihood ratios, and those of one
    /// factor add up. `inference` picks `T` for the touched components that are solved exactly.
    pub fn step(&mut self, ages: &[(NodeId, f64)], evidence: &[(FactorId, f64)], inference: Option<StepInference>) {
        self.forget_moves();
        for &(node, steps) in ages {
            self.predict(node, self.nodes[node.index()].prior.over(steps));
        }
        for &(factor, log_ratio) in evidence.iter().filter(|(_, log_ratio)| !log_ratio.is_nan()) {
            self.condition_on(factor, log_ratio.clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO));
        }
        if !self.touched.is_empty() {
            self.finish(inference == Some(StepInference::MeanField));
        }
    }

    fn finish(&mut self, mean_field: bool) {
        let work = || self.touched.iter().map(|&index| self.components[index as usize].pending_work()).sum::<usize>();
        if self.touched.len() > 1 && work() > PARALLEL_WORK + self.components.len() {
            let pending = self.components.par_iter_mut().filter(|component| component.is_pending);
            pending.for_each(|component| component.finish(mean_field));
        }
        for &index in &self.touched {
            let component = &mut self.components[index as usize];
            if component.is_pending {
                component.finish(mean_field);
            }
            component.list_moved(&mut self.moved);
        }
    }

    #[inline]
    fn predict(&mut self, node: NodeId, ageing: Ageing) {
        match self.nodes[node.index()].home {
            Home::Lone { odds, has_moved } => self.move_lone(node, ageing.odds(odds), has_moved),
            Home::Member(place) => self.touch(place).age(place.index, ageing),
        }
    }

    #[inline]
    fn condition_on(&mut self, factor: FactorId, log_ratio: f64) {
        match self.factors[factor.index()] {
            Factor::Own(node) => match self.nodes[node.index()].home {
                Home::Lone { odds, has_moved } => self.move_lone(node, odds * log_ratio.exp(), has_moved),
                Home::Member(place) => self.touch(place).weigh_node(place.index, log_ratio),
            },
            Factor::Shared(place) => self.touch(place).weigh_factor(place.index, log_ratio),
        }
    }

    #[inline]
    fn move_lone(&mut self, node: NodeId, odds: f64, has_moved: bool) {
        self.nodes[node.index()].home = Home::Lone { odds: floored(odds), has_moved: true };
        if !has_moved {
            self.moved.push(node);
        }
    }

    #[inline]
    fn touch(&mut self, place: Place) -> &mut Component {
        let component = &mut self.components[place.component as usize];
        if !component.is_pending {
            self.touched.push(place.component);
            component.begin();
        }
        component
    }

    #[inline]
    fn forget_moves(&mut self) {
        for node in self.moved.drain(..) {
            if let Home::Lone { has_moved, .. } = &mut self.nodes[node.index()].home {
                *has_moved = false;
            }
        }
        self.touched.clear();
    }

    /// Makes `node` unchanged again, by moving its mass and not by conditioning: the other nodes keep their marginals.
    pub fn rearm(&mut self, node: NodeId) {
        self.forget_moves();
        match self.nodes[node.index()].home {
            Home::Lone { odds, .. } => self.move_lone(node, Ageing::REARM.odds(odds), false),
            Home::Member(place) => {
                self.touch(place).rearm(place.index);
                self.finish(false);
            }
        }
    }

    pub fn prior(&self, node: NodeId) -> Prior {
        self.nodes[node.index()].prior
    }

    /// Applies from the node's next ageing. The two probabilities must add up to less than 1.
    pub fn set_prior(&mut self, node: NodeId, prior: Prior) {
        debug_assert!(prior.is_valid());
        self.nodes[node.index()].prior = prior;
    }

    /// Adds a node that shares no sensor, and its factor. The ids of removed nodes are used again, the latest first.
    pub fn add_lone_node(&mut self, prior: Prior) -> (NodeId, FactorId) {
        let node = self.vacant.pop().unwrap_or_else(|| {
            self.nodes.push(Node { prior, home: Home::UNCHANGED, own: None });
            NodeId(self.nodes.len() as u32 - 1)
        });
        self.set_prior(node, prior);
        (node, self.add_own_factor(node))
    }

    /// The factor for sensors that watch `node` alone, which is added if there is none.
    pub fn add_own_factor(&mut self, node: NodeId) -> FactorId {
        *self.nodes[node.index()].own.get_or_insert_with(|| {
            self.factors.push(Factor::Own(node));
            FactorId(self.factors.len() as u32 - 1)
        })
    }

    /// Frees the ids of a node that shares no sensor and of its factor. Any other node is left alone.
    pub fn remove_lone_node(&mut self, node: NodeId) {
        if let Home::Lone { odds, .. } = &mut self.nodes[node.index()].home {
            *odds = FLOOR;
            self.vacant.push(node);
        }
    }
}
