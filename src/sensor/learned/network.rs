//! A small neural network, in integers.

use fearless_simd::prelude::*;
use fearless_simd::{Level, i16x32, i32x16};
use serde::{Deserialize, Serialize};

use super::judge::Inputs;

/// Units in the two hidden layers.
pub const HIDDEN: [usize; 2] = [64, 32];
/// Fractional bits of an activation and of a weight.
pub const ACTIVATION_BITS: i32 = 8;
const WEIGHT_BITS: i32 = 12;

/// It reads as many of the first inputs as it has weights for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Network {
    layers: [Layer; 3],
    #[serde(skip, default = "Level::new")]
    level: Level,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Layer {
    /// For each pair of inputs: both weights of the first output, both of the second, and so on.
    weights: Vec<i16>,
    biases: Vec<i32>,
}

impl Layer {
    /// From one row of weights, and one bias, for each output.
    pub fn new(rows: &[Vec<f32>], biases: &[f32]) -> Self {
        let pairs =
            (0..rows[0].len()).step_by(2).flat_map(|first| rows.iter().flat_map(move |row| &row[first..first + 2]));
        let fixed = |x: &f32, bits: i32| (x * (1 << bits) as f32).round();
        Self {
            weights: pairs.map(|weight| fixed(weight, WEIGHT_BITS) as i16).collect(),
            biases: biases.iter().map(|bias| fixed(bias, WEIGHT_BITS + ACTIVATION_BITS) as i32).collect(),
        }
    }

    /// A hidden layer, whose `OUTPUTS` fill `VECTORS` of sixteen.
    #[inline(always)]
    fn apply<S: Simd, const VECTORS: usize, const OUTPUTS: usize>(&self, simd: S, inputs: &[i16]) -> [i16; OUTPUTS] {
        let mut sums = [i32x16::splat(simd, 0); VECTORS];
        let rows = self.weights.as_chunks::<32>().0.as_chunks::<VECTORS>().0;
        for (&[a, b], row) in inputs.as_chunks().0.iter().zip(rows) {
            let pair: i16x32<S> = i32x16::splat(simd, i32::from(a.cast_unsigned()) | i32::from(b) << 16).bitcast();
            for index in 0..VECTORS {
                sums[index] += pair.pairwise_dot_product(i16x32::from_slice(simd, &row[index]));
            }
        }
        let mut outputs = [0; OUTPUTS];
        for ((outputs, sums), biases) in
            outputs.as_chunks_mut().0.iter_mut().zip(sums).zip(self.biases.as_chunks::<16>().0)
        {
            let rectified =
                ((sums + i32x16::from_slice(simd, biases)) >> WEIGHT_BITS as u32).max(0).min(i32::from(i16::MAX));
            *outputs = <[i32; 16]>::from(rectified).map(|output| output as i16);
        }
        outputs
    }
}

impl Network {
    /// The last layer has one output.
    pub fn new(layers: [Layer; 3]) -> Self {
        Self { layers, level: Level::new() }
    }

    pub fn score(&self, inputs: &Inputs) -> f32 {
        let [first, second, last] = &self.layers;
        let hidden = fearless_simd::dispatch!(self.level, simd => {
            let hidden = first.apply::<_, { HIDDEN[0] / 16 }, { HIDDEN[0] }>(simd, inputs);
            second.apply::<_, { HIDDEN[1] / 16 }, { HIDDEN[1] }>(simd, &hidden)
        });
        let products = hidden.iter().zip(&last.weights).map(|(&x, &weight)| i64::from(x) * i64::from(weight));
        (products.sum::<i64>() + i64::from(last.biases[0])) as f32 / (1 << (WEIGHT_BITS + ACTIVATION_BITS)) as f32
    }
}
