//! The network in floating point, and gradient descent on weighted examples.

use anyhow::Result;
use candle_core::{Device, Tensor, Var};
use onset::sensor::learned::{HIDDEN, Layer, NETWORK_FEATURES, Network, Question};

use crate::descent::Descent;
use crate::examples::Example;
use crate::simulate::Dice;

/// Examples from one source, and their part in each batch.
pub struct Source<'a> {
    pub examples: Vec<&'a Example>,
    pub batch: usize,
    /// Of the loss.
    pub share: f32,
}

#[derive(Clone, Copy)]
pub struct Schedule {
    pub steps: usize,
    /// The learning rate rises briefly to this, and then falls to nothing.
    pub rate: f64,
    /// The standard deviation of what is added to each feature, which keeps a few examples from being learned by heart.
    pub noise: f32,
    /// Whether the hidden layers take the steps of [`Descent`], and not those of Adam.
    pub is_orthogonal: bool,
}

pub struct Model {
    /// Each layer's weights, with a row for each input, and its biases.
    layers: Vec<(Var, Var)>,
}

impl Model {
    pub fn new(dice: &mut Dice) -> Result<Self> {
        let layer = |sizes: &[usize]| {
            let weights = (0..sizes[0] * sizes[1]).map(|_| dice.normal() as f32 / (sizes[0] as f32).sqrt()).collect();
            let biases = vec![0.0_f32; sizes[1]];
            Ok((
                Var::from_vec(weights, (sizes[0], sizes[1]), &Device::Cpu)?,
                Var::from_vec(biases, (1, sizes[1]), &Device::Cpu)?,
            ))
        };
        Ok(Self { layers: [NETWORK_FEATURES, HIDDEN[0], HIDDEN[1], 1].windows(2).map(layer).collect::<Result<_>>()? })
    }

    pub fn copy(&self) -> Result<Self> {
        let copy = |variable: &Var| Var::from_tensor(&variable.as_detached_tensor().copy()?);
        let layers = self.layers.iter().map(|(weights, biases)| Ok((copy(weights)?, copy(biases)?)));
        Ok(Self { layers: layers.collect::<Result<_>>()? })
    }

    fn scores(&self, inputs: &Tensor, ones: &Tensor) -> Result<Tensor> {
        let mut values = inputs.clone();
        for (index, (weights, biases)) in self.layers.iter().enumerate() {
            // A product with a column of ones is several times quicker than broadcasting, forwards and backwards.
            values = (if index > 0 { values.relu()? } else { values }.matmul(weights)? + ones.matmul(biases)?)?;
        }
        Ok(values)
    }

    /// Returns the loss of the last steps.
    pub fn fit(&mut self, sources: &[Source], schedule: Schedule, dice: &mut Dice) -> Result<f32> {
        let Schedule { steps, rate, noise, is_orthogonal } = schedule;
        let (mut matrices, mut others): (Vec<_>, Vec<_>) = self.layers.iter().cloned().unzip();
        others.extend(matrices.drain(if is_orthogonal { HIDDEN.len() } else { 0 }..));
        let mut descent = Descent::new(matrices, others)?;
        let network = self.network()?;
        let draws: Vec<_> = sources
            .iter()
            .filter(|source| !source.examples.is_empty())
            .map(|source| Draw::new(source, &network))
            .collect();
        anyhow::ensure!(!draws.is_empty(), "there are no examples: simulate more streams");
        let noise: Vec<_> = (0..1 << 16).map(|_| noise * dice.normal() as f32).collect();
        let rows: usize = draws.iter().map(|draw| draw.source.batch).sum();
        let (ones, mut mean_loss) = (Tensor::ones((rows, 1), candle_core::DType::F32, &Device::Cpu)?, 0.0);
        for step in 0..steps {
            let progress = (step as f64 + 0.5) / steps as f64;
            let mut batch = Batch { inputs: Vec::with_capacity(rows * NETWORK_FEATURES), ..Batch::default() };
            draws.iter().for_each(|draw| draw.add_to(&mut batch, &noise, dice));
            let tensor = |values: Vec<f32>| Tensor::from_vec(values, (rows, ()), &Device::Cpu);
            let scores = self.scores(&tensor(batch.inputs)?, &ones)?;
            let loss = (softplus(&((scores * tensor(batch.signs)?)? + tensor(batch.margins)?)?)?
                * tensor(batch.weights)?)?
            .sum_all()?;
            descent.step(&loss.backward()?, rate * (progress * 20.0).min(1.0 - progress))?;
            mean_loss += (loss.to_scalar::<f32>()? - mean_loss) / (step + 1).min(500) as f32;
        }
        Ok(mean_loss)
    }

    /// As the product runs it.
    pub fn network(&self) -> Result<Network> {
        let layer = |index: usize| -> Result<Layer> {
            let (weights, biases) = &self.layers[index];
            Ok(Layer::new(&weights.t()?.to_vec2()?, &biases.flatten_all()?.to_vec1()?))
        };
        Ok(Network::new([layer(0)?, layer(1)?, layer(2)?]))
    }
}

fn sign(example: &Example) -> f32 {
    if example.is_fault { -1.0 } else { 1.0 }
}

fn softplus(x: &Tensor) -> candle_core::Result<Tensor> {
    x.relu()? + (x.abs()?.neg()?.exp()? + 1.0)?.log()?
}

#[derive(Default)]
struct Batch {
    inputs: Vec<f32>,
    /// −1 for a fault.
    signs: Vec<f32>,
    margins: Vec<f32>,
    weights: Vec<f32>,
}

/// Draws most often the examples that the network gets wrong, and weighs them so that its loss is that of one fault, on average.
struct Draw<'a> {
    source: &'a Source<'a>,
    cumulative: Vec<f64>,
    weight: f32,
}

impl<'a> Draw<'a> {
    fn new(source: &'a Source<'a>, network: &Network) -> Self {
        let mut total = 0.0;
        let running = source.examples.iter().map(|example| {
            let error = 1.0 / (1.0 + (-sign(example) * network.score(&example.inputs) - example.margin).exp());
            total += f64::from(example.weight * (error + if example.is_fault { 0.02 } else { 3e-4 }).powf(0.7));
            total
        });
        let cumulative = running.collect();
        let faults: f32 = source.examples.iter().filter(|example| example.is_fault).map(|example| example.weight).sum();
        Self { source, cumulative, weight: source.share * total as f32 / faults.max(1.0) / source.batch as f32 }
    }

    fn add_to(&self, batch: &mut Batch, noise: &[f32], dice: &mut Dice) {
        for _ in 0..self.source.batch {
            let point = dice.between(0.0, self.cumulative[self.cumulative.len() - 1]);
            let index = self.cumulative.partition_point(|&sum| sum < point);
            let importance = self.cumulative[index] - index.checked_sub(1).map_or(0.0, |index| self.cumulative[index]);
            let example = self.source.examples[index];
            let noise = &noise[dice.below(noise.len() - NETWORK_FEATURES)..];
            let noisy = |(&input, noise): (&i16, &f32)| f32::from(input) * Question::RESOLUTION + noise;
            batch.inputs.extend(example.inputs[..NETWORK_FEATURES].iter().zip(noise).map(noisy));
            batch.signs.push(sign(example));
            batch.margins.push(example.margin);
            batch.weights.push(example.weight * self.weight / importance as f32);
        }
    }
}
