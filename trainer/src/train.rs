//! Rounds of replaying streams with the models so far, and fitting them to the examples that this gives.

use std::time::Instant;

use anyhow::{Context, Result};
use onset::sensor::learned::Judge;

use crate::boost;
use crate::examples::{CHANGE, CONCERN, Costs, Examples, collect};
use crate::fit::{Model, Schedule, Source};
use crate::labels::Concern;
use crate::recordings::{Recording, Set};
use crate::simulate::{self, Dice};

/// Rounds whose examples are kept, simulated and recorded. Replaying costs more than fitting.
const ROUNDS_KEPT: [usize; 2] = [6, 4];
/// Examples in a step of gradient descent.
const BATCH: usize = 384;

/// How a network is fitted.
struct Recipe {
    /// The weight of the recordings, where the simulator's is 1, and their part in each batch.
    recorded: (f32, usize),
    /// The steps are this many times [`Effort::steps`].
    length: f32,
    rate: f64,
    noise: f32,
    is_orthogonal: bool,
}

/// Operators leave most changes unlabelled, so the simulator has to say what a change is.
const FOR_CHANGE: Recipe = Recipe { recorded: (0.08, 64), length: 3.0, rate: 4.5e-3, noise: 0.01, is_orthogonal: true };
/// The labelled faults are too few to learn from nothing, so the network for concern starts each round as a copy of one
/// that finds changes. That is a coarser one, because a copy of the finest does worse on recordings that it has not seen.
const FOR_START: Recipe = Recipe { rate: 3e-3, is_orthogonal: false, ..FOR_CHANGE };
const FOR_CONCERN: Recipe = Recipe { recorded: (1.0, 128), length: 1.8, rate: 1.5e-3, noise: 0.14, ..FOR_START };

/// The weight of the simulator in the forest's loss, where that of the recordings is 1.
const SIMULATED_IN_FOREST: f32 = 0.1;
/// After the first round, the forest has a say in which readings stand for each fault.
const FOREST_ROUNDS: usize = 2;

#[derive(clap::Args)]
pub struct Effort {
    /// Decides the simulated streams and every other draw
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// Rounds of replaying and fitting
    #[arg(long, default_value_t = 9)]
    pub rounds: u64,
    /// Simulated streams in each round
    #[arg(long, default_value_t = 12_000)]
    pub streams: u64,
    /// Steps of gradient descent in a round, which each network scales
    #[arg(long, default_value_t = 6000)]
    pub steps: usize,
}

pub fn train(sets: &[Set], effort: &Effort) -> Result<Judge> {
    let dice = &mut Dice::new(effort.seed);
    let mut judge = networks(sets, effort, dice)?;
    // The forest is there to learn from operators' labels, so without any the networks judge alone.
    if !sets.is_empty() {
        let simulation = simulated(&Effort { streams: effort.streams / 2, ..*effort }, effort.rounds, Some(&judge));
        let mut recordings = Vec::new();
        for _ in 0..FOREST_ROUNDS {
            recordings.append(&mut recorded(sets, &judge, dice)[CONCERN]);
            judge.forest =
                Some(boost::forest(&[(&recordings, 1.0), (&simulation[CONCERN], SIMULATED_IN_FOREST)], dice));
        }
    }
    Ok(judge)
}

fn networks(sets: &[Set], effort: &Effort, dice: &mut Dice) -> Result<Judge> {
    let started = Instant::now();
    let (mut change, mut start, mut judge) = (Model::new(dice)?, Model::new(dice)?, None);
    let (mut simulations, mut recordings) = (Vec::new(), Vec::new());
    for round in 0..effort.rounds {
        // The first rounds' examples were picked almost blindly.
        let is_early = round < 2;
        for (examples, kept) in [&mut simulations, &mut recordings].into_iter().zip(ROUNDS_KEPT) {
            examples.drain(..examples.len().saturating_sub(if round <= 2 { 0 } else { kept - 1 }));
        }
        simulations.push(simulated(effort, round, judge.as_ref()));
        recordings.extend(judge.as_ref().map(|judge| recorded(sets, judge, dice)));

        let steps = effort.steps as f32
            * if is_early {
                0.3
            } else if round + 1 == effort.rounds {
                2.0
            } else {
                1.0
            };
        let mut fit = |model: &mut Model, output: usize, recipe: Recipe| {
            let (share, batch) = recipe.recorded;
            let sources =
                [(&simulations, 1.0, BATCH - batch), (&recordings, share, batch)].map(|(rounds, share, batch)| {
                    Source {
                        examples: rounds.iter().flat_map(|examples: &Examples| &examples[output]).collect(),
                        batch,
                        share,
                    }
                });
            let Recipe { length, rate, noise, is_orthogonal, .. } = recipe;
            model.fit(&sources, Schedule { steps: (steps * length) as usize, rate, noise, is_orthogonal }, dice)
        };
        let change_loss = fit(&mut change, CHANGE, FOR_CHANGE)?;
        fit(&mut start, CHANGE, FOR_START)?;
        let mut concern = start.copy()?;
        let concern_loss = fit(&mut concern, CONCERN, FOR_CONCERN)?;
        judge = Some(Judge { change: change.network()?, concern: concern.network()?, forest: None });
        eprintln!(
            "round {} of {}: losses {change_loss:.3} and {concern_loss:.3}, {:.0?}",
            round + 1,
            effort.rounds,
            started.elapsed()
        );
    }
    judge.context("there must be at least one round")
}

fn simulated(effort: &Effort, round: u64, judge: Option<&Judge>) -> Examples {
    let (costs, mut examples) = (Costs { false_alarm: [4.7, 4.0], weight: 1.0 }, Examples::default());
    let streams = if round < 2 { effort.streams / 4 } else { effort.streams };
    for seed in (0..streams).map(|index| (effort.seed << 40).wrapping_add((round << 32) + index)) {
        collect(&simulate::stream(seed), judge, costs, &mut Dice::new(!seed), &mut examples);
    }
    examples
}

fn recorded(sets: &[Set], judge: &Judge, dice: &mut Dice) -> Examples {
    let mut examples = Examples::default();
    for set in sets {
        let faults = set.recordings.iter().flat_map(|recording| &recording.data.faults);
        // A set with many faults counts for more, but not in proportion.
        let weight = (250.0 / faults.filter(|fault| fault.concern == Concern::Labelled).count().max(1) as f32).sqrt();
        for Recording { data, .. } in &set.recordings {
            let rows = data.times.len();
            let variants = (300_000 / (rows * data.columns.len()).max(1)).clamp(1, 4);
            let costs = Costs { false_alarm: [0.5, 2.0], weight: weight / variants as f32 };
            let is_all_labelled = data.blame.first().is_some_and(|&blame| blame > 0.0);
            for _ in 0..variants {
                let first = dice.below(rows / if is_all_labelled { 4 } else { 2 } + 1);
                let variant = data.variant(first, is_all_labelled && dice.chance(0.3));
                collect(&variant, Some(judge), costs, dice, &mut examples);
            }
        }
    }
    examples
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seed_alone_decides_the_weights() {
        let weights =
            |seed| train(&[], &Effort { seed, rounds: 2, streams: 12, steps: 5 }).unwrap().to_bytes().unwrap();
        let first = weights(1);
        assert!(first == weights(1) && first != weights(2));
        assert!(Judge::from_bytes(&first).unwrap().to_bytes().unwrap() == first);
    }
}
