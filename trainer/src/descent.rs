//! Gradient descent in which each step of a hidden layer is made orthogonal, as in Jordan and others' Muon.
//!
//! The features are strongly correlated, so a plain gradient moves the weights in only a few directions, and the fine
//! differences between features that tell rare kinds of stream apart are hardly learned.

use candle_core::backprop::GradStore;
use candle_core::{Result, Tensor, Var};
use candle_nn::{AdamW, Optimizer, ParamsAdamW};

const WEIGHT_DECAY: f64 = 0.03;
const MOMENTUM: f64 = 0.95;
/// The root mean square of a step at a rate of 1, which is about that of Adam.
const STEP: f64 = 0.2;

pub struct Descent {
    /// Each with its momentum.
    matrices: Vec<(Var, Tensor)>,
    /// For all the other variables.
    adam: AdamW,
}

impl Descent {
    pub fn new(matrices: Vec<Var>, others: Vec<Var>) -> Result<Self> {
        let at_rest = |matrix: Var| matrix.zeros_like().map(|momentum| (matrix, momentum));
        let adam = AdamW::new(others, ParamsAdamW { weight_decay: WEIGHT_DECAY, beta2: 0.99, ..Default::default() })?;
        Ok(Self { matrices: matrices.into_iter().map(at_rest).collect::<Result<_>>()?, adam })
    }

    pub fn step(&mut self, gradients: &GradStore, rate: f64) -> Result<()> {
        for (matrix, momentum) in &mut self.matrices {
            let Some(gradient) = gradients.get(matrix) else { continue };
            *momentum = ((&*momentum * MOMENTUM)? + gradient)?.detach();
            let step = (orthogonal(momentum)? * (rate * STEP * (matrix.dim(0)? as f64).sqrt()))?;
            matrix.set(&((matrix.as_detached_tensor() * (1.0 - rate * WEIGHT_DECAY))? - step)?)?;
        }
        self.adam.set_learning_rate(rate);
        self.adam.step(gradients)
    }
}

/// A tall matrix with its singular values brought near to 1, by a Newton–Schulz iteration.
fn orthogonal(matrix: &Tensor) -> Result<Tensor> {
    let norm = f64::from(matrix.sqr()?.sum_all()?.to_scalar::<f32>()?).sqrt();
    let mut matrix = (matrix / (norm + 1e-20))?;
    for _ in 0..5 {
        let gram = matrix.t()?.matmul(&matrix)?;
        let polynomial = ((gram.matmul(&gram)? * 2.0315)? - (gram * 4.775)?)?;
        matrix = (matrix.matmul(&polynomial)? + (matrix * 3.4445)?)?;
    }
    Ok(matrix)
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;

    #[test]
    fn a_weak_direction_gets_about_as_long_a_step_as_a_strong_one() {
        let matrix = Tensor::new(&[[100.0_f32, 0.0], [0.0, -1.0], [0.0, 0.0]], &Device::Cpu).unwrap();
        let step = orthogonal(&matrix).unwrap().to_vec2::<f32>().unwrap();
        assert!([step[0][0], -step[1][1]].iter().all(|size| (0.6..1.3).contains(size)), "{step:?}");
    }
}
