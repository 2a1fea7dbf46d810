//! The iteration `Q ← q_θ(T(Q))` on a model of your own: a bearing that wears faster while its machine is under load.
//!
//!     cargo run --example hidden_markov

use onset::irf::{Error, Posterior, Transition};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::StandardNormal;

const STATES: [&str; 3] = ["good", "worn", "failing"];
/// The mean vibration in each state. Its noise has a standard deviation of 1.
const VIBRATION: [f64; 3] = [2.0, 3.0, 5.0];

/// A `T` that differs from hour to hour: each state passes to the next with this probability.
struct Wear(f64);

impl Wear {
    fn at(hour: u32) -> Self {
        let is_day_shift = (6..18).contains(&(hour % 24));
        Self(if is_day_shift { 0.08 } else { 0.001 })
    }
}

impl Transition for Wear {
    fn apply(&self, q: &mut [f64]) {
        for state in (1..q.len()).rev() {
            let worn = self.0 * q[state - 1];
            (q[state - 1], q[state]) = (q[state - 1] - worn, q[state] + worn);
        }
    }
}

fn main() -> Result<(), Error> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let (mut state, mut posterior) = (0, Posterior::new(vec![1.0, 0.0, 0.0])?);
    println!("hour  truth    vibration  P(good)  P(worn)  P(failing)");
    for hour in 0..72 {
        let wear = Wear::at(hour);
        state = (state + usize::from(rng.random_bool(wear.0))).min(STATES.len() - 1);
        let reading = VIBRATION[state] + rng.sample::<f64, _>(StandardNormal);

        // θ is any non-negative vector: the likelihood of the reading in each state, up to a common factor.
        let theta = VIBRATION.map(|mean| (-(reading - mean).powi(2) / 2.0).exp());
        posterior.predict(&wear).condition_on(&theta)?;

        if hour % 3 == 0 {
            let q = posterior.probabilities();
            println!("{hour:4}  {:7}  {reading:9.2}  {:7.3}  {:7.3}  {:10.3}", STATES[state], q[0], q[1], q[2]);
        }
    }
    Ok(())
}
