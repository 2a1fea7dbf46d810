//! Gradient boosting of the forest on weighted examples.
//!
//! Each split is the best of a few that are drawn at random, not the best of all, because the labelled faults are few
//! and would be learned by heart.

use onset::sensor::learned::{DEPTH, FEATURES, Forest, Inputs, Split, Tree};

use crate::examples::Example;
use crate::simulate::Dice;

const TREES: usize = 400;
/// The share of its Newton step that a tree takes.
const RATE: f32 = 0.1;
/// Holds back leaves with few examples. The faults of a source with a share of 1 weigh 1 in all.
const SHRINKAGE: f32 = 1.0 / 150.0;
/// The splits that are tried for each question, and about how many examples they are tried on.
const TRIES: usize = 48;
const SAMPLE: f32 = 4000.0;

/// The first and second derivatives of the log likelihood, summed over some examples.
#[derive(Clone, Copy, Default)]
struct Pull {
    slope: f32,
    curvature: f32,
}

impl Pull {
    fn of(example: &Example, weight: f32, score: f32) -> Self {
        let probability = 1.0 / (1.0 + (example.margin - score).exp());
        let slope = weight * (f32::from(example.is_fault) - probability);
        Self { slope, curvature: weight * probability * (1.0 - probability) }
    }

    fn add(&mut self, other: Self) {
        (self.slope, self.curvature) = (self.slope + other.slope, self.curvature + other.curvature);
    }

    fn size(self) -> f32 {
        self.slope.abs() + self.curvature
    }

    fn step(self) -> f32 {
        self.slope / (self.curvature + SHRINKAGE)
    }
}

/// Each source of examples comes with its share of the loss.
pub fn forest(sources: &[(&[Example], f32)], dice: &mut Dice) -> Forest {
    let mut rows = Vec::new();
    for (examples, share) in sources {
        let faults: f32 = examples.iter().filter(|example| example.is_fault).map(|example| example.weight).sum();
        rows.extend(examples.iter().map(|example| (example, example.weight * share / faults.max(1.0))));
    }
    let (mut scores, mut forest) = (vec![0.0; rows.len()], Forest::default());
    for _ in 0..TREES {
        let pull = |(&(example, weight), &score): (&(_, _), &f32)| Pull::of(example, weight, score);
        let pulls: Vec<_> = rows.iter().zip(&scores).map(pull).collect();
        let inputs = rows.iter().map(|(example, _)| &example.inputs);
        let mut tree = Tree { splits: splits(&sample(inputs.clone(), &pulls, dice), dice), ..Tree::default() };

        let leaves: Vec<_> = inputs.map(|inputs| tree.leaf(inputs)).collect();
        let mut sums = [Pull::default(); 1 << DEPTH];
        leaves.iter().zip(pulls).for_each(|(&leaf, pull)| sums[leaf].add(pull));
        tree.leaves = sums.map(|sum| (RATE * sum.step() / Tree::RESOLUTION).round() as i16);
        scores.iter_mut().zip(leaves).for_each(|(sum, leaf)| *sum += f32::from(tree.leaves[leaf]) * Tree::RESOLUTION);
        forest.trees.push(tree);
    }
    forest
}

/// Keeps the examples that pull hard, and lets a few of the others stand for all.
fn sample<'a>(inputs: impl Iterator<Item = &'a Inputs>, pulls: &[Pull], dice: &mut Dice) -> Vec<(&'a Inputs, Pull)> {
    let enough = pulls.iter().map(|pull| pull.size()).sum::<f32>() / SAMPLE;
    let keep = |(inputs, pull): (_, &Pull)| {
        let kept = (pull.size() / enough).min(1.0);
        dice.chance(kept.into()).then(|| (inputs, Pull { slope: pull.slope / kept, curvature: pull.curvature / kept }))
    };
    inputs.zip(pulls).filter_map(keep).collect()
}

fn splits(sample: &[(&Inputs, Pull)], dice: &mut Dice) -> [Split; DEPTH] {
    let mut leaves = vec![0; sample.len()];
    std::array::from_fn(|_| {
        let tries = (0..TRIES).map(|_| {
            let input = dice.below(FEATURES);
            let split = Split { input: input as u16, value: sample[dice.below(sample.len())].0[input] };
            let mut sums = [Pull::default(); 1 << DEPTH];
            sample
                .iter()
                .zip(&leaves)
                .for_each(|(&(inputs, pull), leaf)| sums[2 * leaf + split.side(inputs)].add(pull));
            (split, sums.iter().map(|sum| sum.slope * sum.step()).sum::<f32>())
        });
        let (best, _) = tries.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        leaves.iter_mut().zip(sample).for_each(|(leaf, (inputs, _))| *leaf = 2 * *leaf + best.side(inputs));
        best
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_learns_a_rule_of_two_inputs_among_noise() {
        let dice = &mut Dice::new(1);
        let example = |_| {
            let inputs: Inputs = std::array::from_fn(|_| dice.below(200) as i16 - 100);
            Example { inputs, is_fault: inputs[3] > 0 && inputs[300] < 20, weight: 1.0, margin: 0.0 }
        };
        let examples: Vec<_> = (0..600).map(example).collect();
        let forest = forest(&[(&examples[..400], 1.0)], dice);
        let right = examples[400..].iter().filter(|it| (forest.score(&it.inputs) > 0.0) == it.is_fault).count();
        assert!(right >= 180, "{right} of 200");
    }
}
