//! Boosted decision trees. Each asks the same few questions on every path, so it needs no branches.

use serde::{Deserialize, Serialize};

use super::judge::Inputs;

/// The questions that a tree asks.
pub const DEPTH: usize = 5;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Forest {
    pub trees: Vec<Tree>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tree {
    pub splits: [Split; DEPTH],
    /// Log odds, as multiples of [`RESOLUTION`](Self::RESOLUTION). The first answer is the highest bit of the index.
    pub leaves: [i16; 1 << DEPTH],
}

/// Is this input above this value?
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Split {
    pub input: u16,
    pub value: i16,
}

impl Forest {
    /// In log odds.
    pub fn score(&self, inputs: &Inputs) -> f32 {
        let sum: i32 = self.trees.iter().map(|tree| i32::from(tree.leaves[tree.leaf(inputs)])).sum();
        sum as f32 * Tree::RESOLUTION
    }
}

impl Tree {
    pub const RESOLUTION: f32 = 1.0 / 4096.0;

    #[inline(always)]
    pub fn leaf(&self, inputs: &Inputs) -> usize {
        self.splits.iter().fold(0, |leaf, split| 2 * leaf + split.side(inputs))
    }
}

impl Split {
    /// 1 for yes.
    #[inline(always)]
    pub fn side(self, inputs: &Inputs) -> usize {
        usize::from(inputs[usize::from(self.input)] > self.value)
    }
}
