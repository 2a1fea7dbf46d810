//! The trained models, and the two scores that they give a reading. Their arithmetic is in integers, so every processor
//! reaches the same decisions.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use wide::i16x8;

use super::features::{FEATURES, Features};
use super::forest::Forest;
use super::network::{ACTIVATION_BITS, Network};

/// Below this score from one model, the next is not asked.
const WORTH_ASKING: f32 = -6.0;
/// The most that the forest can take from the network's concern. It doubts whatever the recordings hold little of, such
/// as a job that fails to run.
const MOST_DOUBT: f32 = 1.5;

static BUILT_IN: LazyLock<Judge> =
    LazyLock::new(|| Judge::from_bytes(include_bytes!("weights.bin")).expect("the trainer wrote these weights"));

/// The features, as multiples of [`Question::RESOLUTION`].
pub type Inputs = [i16; FEATURES];

/// Log odds, each shifted so that 0 is where a lone sensor on default settings acts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scores {
    /// That the stream has just changed.
    pub change: f32,
    /// That an operator would want to be told.
    pub concern: f32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Judge {
    pub change: Network,
    /// The concern is the mean of these two. The network is the better at the simulator's many kinds of habit and
    /// fault, and the forest at telling, from few examples, what operators label.
    pub concern: Network,
    pub forest: Option<Forest>,
}

impl Judge {
    pub fn built_in() -> &'static Self {
        &BUILT_IN
    }

    pub fn from_bytes(bytes: &[u8]) -> postcard::Result<Self> {
        postcard::from_bytes(bytes)
    }

    pub fn to_bytes(&self) -> postcard::Result<Vec<u8>> {
        postcard::to_stdvec(self)
    }

    pub fn scores(&self, question: &Question) -> Scores {
        let change = self.change.score(&question.inputs);
        let is_asked = change > WORTH_ASKING || question.is_under_alarm;
        Scores { change, concern: if is_asked { self.concern(&question.inputs) } else { f32::NEG_INFINITY } }
    }

    fn concern(&self, inputs: &Inputs) -> f32 {
        let score = self.concern.score(inputs);
        let forest = self.forest.as_ref().filter(|_| score > WORTH_ASKING);
        forest.map_or(score, |forest| score.midpoint(forest.score(inputs)).max(score - MOST_DOUBT))
    }
}

/// A reading that is put to the [`Judge`].
pub struct Question {
    pub inputs: Inputs,
    /// Its sensor has just changed, and that may yet come to matter by lasting.
    pub is_under_alarm: bool,
}

impl Question {
    pub const RESOLUTION: f32 = 1.0 / (1 << ACTIVATION_BITS) as f32;

    pub(super) fn new(features: &Features, is_under_alarm: bool) -> Self {
        let mut inputs = [0; FEATURES];
        for (inputs, lanes) in inputs.as_chunks_mut().0.iter_mut().zip(&features.0) {
            *inputs = i16x8::from_i32x8_saturate((*lanes * (1.0 / Self::RESOLUTION)).fast_round_int()).to_array();
        }
        Self { inputs, is_under_alarm }
    }
}
