//! The trained network. Its arithmetic is in integers, so every processor reaches the same decisions.

use std::sync::LazyLock;

use wide::{i16x8, i32x4};

use super::features::{FEATURES, Features};

/// Units in the two hidden layers.
pub const HIDDEN: [usize; 2] = [64, 32];
/// Fractional bits of an activation and of a weight.
const ACTIVATION_BITS: i32 = 8;
const WEIGHT_BITS: i32 = 12;

static BUILT_IN: LazyLock<Network> =
    LazyLock::new(|| Network::from_bytes(include_bytes!("weights.bin")).expect("the trainer wrote these weights"));

/// Log odds, each shifted so that 0 is where a lone sensor on default settings acts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scores {
    /// That the stream has just changed.
    pub change: f32,
    /// That an operator would want to be told.
    pub concern: f32,
}

#[derive(Clone)]
pub struct Network {
    layers: [Layer; 3],
}

/// Its outputs come in fours.
#[derive(Clone)]
pub struct Layer {
    /// For each pair of inputs and each four outputs: both weights of the first output, both of the second, and so on.
    weights: Vec<i16x8>,
    biases: Vec<i32x4>,
}

impl Layer {
    /// From one row of weights, and one bias, for each output.
    pub fn new(rows: &[Vec<f32>], biases: &[f32]) -> Self {
        let (pairs, fours) = (rows[0].len() / 2, rows.len().div_ceil(4));
        let weight = |output: usize, input: usize| {
            rows.get(output).map_or(0, |row| (row[input] * (1 << WEIGHT_BITS) as f32).round() as i16)
        };
        let block = |index: usize| {
            i16x8::from_array(std::array::from_fn(|i| weight(index % fours * 4 + i / 2, index / fours * 2 + i % 2)))
        };
        let bias = |output: usize| {
            biases.get(output).map_or(0, |bias| (bias * (1 << (WEIGHT_BITS + ACTIVATION_BITS)) as f32).round() as i32)
        };
        let biases = (0..fours).map(|four| i32x4::from_array(std::array::from_fn(|i| bias(4 * four + i))));
        Self { weights: (0..pairs * fours).map(block).collect(), biases: biases.collect() }
    }

    /// Works on `BLOCK` fours of outputs at a time, which is as many as there are registers for.
    #[inline(always)]
    fn apply<const OUTPUTS: usize, const BLOCK: usize>(&self, inputs: &[i16]) -> [i32; OUTPUTS] {
        let mut outputs = [0; OUTPUTS];
        for first in (0..OUTPUTS / 4).step_by(BLOCK) {
            let mut sums: [i32x4; BLOCK] = std::array::from_fn(|index| self.biases[first + index]);
            for (&[a, b], row) in inputs.as_chunks().0.iter().zip(self.weights.chunks_exact(OUTPUTS / 4)) {
                let pair: i16x8 = wide::bytemuck::cast(i32x4::splat(wide::bytemuck::cast([a, b])));
                for index in 0..BLOCK {
                    sums[index] += pair.dot(row[first + index]);
                }
            }
            for (index, sum) in sums.into_iter().enumerate() {
                outputs[4 * (first + index)..][..4].copy_from_slice(sum.as_array());
            }
        }
        outputs
    }
}

impl Network {
    /// The last layer's outputs are the two [`Scores`].
    pub fn new(layers: [Layer; 3]) -> Self {
        Self { layers }
    }

    pub fn built_in() -> &'static Self {
        &BUILT_IN
    }

    /// `None` unless they are what [`to_bytes`](Self::to_bytes) gave for a network of this shape.
    pub fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        let mut layer = |inputs: usize, outputs: usize| {
            let weights = bytes.split_off(..2 * inputs * outputs)?.as_chunks().0.as_chunks().0.iter();
            let biases = bytes.split_off(..4 * outputs)?.as_chunks().0.as_chunks().0.iter();
            Some(Layer {
                weights: weights.map(|eight| i16x8::from_array(eight.map(i16::from_le_bytes))).collect(),
                biases: biases.map(|four| i32x4::from_array(four.map(i32::from_le_bytes))).collect(),
            })
        };
        let layers = [layer(FEATURES, HIDDEN[0])?, layer(HIDDEN[0], HIDDEN[1])?, layer(HIDDEN[1], 4)?];
        bytes.is_empty().then_some(Self { layers })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for layer in &self.layers {
            bytes.extend(layer.weights.iter().flat_map(|eight| eight.to_array()).flat_map(i16::to_le_bytes));
            bytes.extend(layer.biases.iter().flat_map(|four| four.to_array()).flat_map(i32::to_le_bytes));
        }
        bytes
    }

    pub fn judge(&self, features: &Features) -> Scores {
        self.judge_fixed(&features.to_fixed())
    }

    pub fn judge_fixed(&self, inputs: &[i16; FEATURES]) -> Scores {
        let rectified = |sum: i32| (sum >> WEIGHT_BITS).clamp(0, i16::MAX.into()) as i16;
        let hidden = self.layers[0].apply::<{ HIDDEN[0] }, 8>(inputs).map(rectified);
        let hidden = self.layers[1].apply::<{ HIDDEN[1] }, 8>(&hidden).map(rectified);
        let outputs = self.layers[2].apply::<4, 1>(&hidden);
        let [change, concern, ..] = outputs.map(|sum| sum as f32 / (1 << (WEIGHT_BITS + ACTIVATION_BITS)) as f32);
        Scores { change, concern }
    }
}

impl Features {
    /// One of what [`to_fixed`](Self::to_fixed) gives is this much.
    pub const RESOLUTION: f32 = 1.0 / (1 << ACTIVATION_BITS) as f32;

    /// As the network takes them.
    pub fn to_fixed(&self) -> [i16; FEATURES] {
        let mut fixed = [0; FEATURES];
        for (fixed, lanes) in fixed.as_chunks_mut().0.iter_mut().zip(&self.0) {
            *fixed = i16x8::from_i32x8_saturate((*lanes * (1.0 / Self::RESOLUTION)).fast_round_int()).to_array();
        }
        fixed
    }
}
