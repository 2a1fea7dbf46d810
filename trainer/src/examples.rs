//! Turns a replay into weighted examples.
//!
//! A fault needs one alarm, not one at each of its readings. So for each of several deadlines, its weight goes to the
//! readings before that deadline that the network already scores highest, and the rest of the fault is left out. Of the
//! healthy readings, those that the network scores high are all kept, and the easy ones are thinned.

use onset::sensor::learned::{Judge, Scores};

use crate::labels::{Concern, Fault, Labelled};
use crate::replay::{Inputs, Answer, Replay, replay};
use crate::simulate::Dice;

/// The network's outputs.
pub const CHANGE: usize = 0;
pub const CONCERN: usize = 1;
/// The readings that share a deadline's weight.
const WITNESSES: usize = 4;
/// Shares go by the odds to the power of one over this, so that the best reading does not take all.
const TEMPERATURE: f32 = 2.0;
/// Healthy readings are judged this many at a time.
const STRETCH: usize = 96;
/// Readings after a change in which the sensor's averages still show it.
const AFTERMATH: usize = 24;
const UNCONFIRMED_AFTERMATH: usize = 3000;

pub struct Example {
    pub inputs: Inputs,
    pub is_fault: bool,
    pub weight: f32,
}

/// For each of the two networks.
pub type Examples = [Vec<Example>; 2];

/// What one false alarm costs, for each output, where a missed fault costs 1.
#[derive(Clone, Copy)]
pub struct Costs {
    pub false_alarm: [f32; 2],
    /// Everything is multiplied by this.
    pub weight: f32,
}

fn score(scores: Scores, output: usize) -> f32 {
    if output == CHANGE { scores.change } else { scores.concern }
}

/// Delays by which a fault should have been found, each with its share of the fault's weight.
fn deadlines(fault: &Fault, output: usize) -> Vec<(usize, f32)> {
    match (fault.concern, output) {
        (Concern::Labelled, _) => vec![(12, 0.15), (60, 0.25), (usize::MAX, 0.6)],
        (_, CHANGE) => [(2, 0.08), (4, 0.12), (8, 0.15), (16, 0.15), (32, 0.15), (64, 0.12), (128, 0.2), (200, 0.2), (usize::MAX, 0.2)].into(),
        (Concern::By(due), _) => vec![(due + 1, 0.3), (2 * due + 2, 0.3), (4 * due + 8, 0.4)],
        _ => Vec::new(),
    }
}

/// The likeliest readings so far to show a fault, for each output and deadline.
struct Witnesses {
    deadlines: Vec<(usize, usize, f32, Vec<(f32, Inputs)>)>,
}

impl Witnesses {
    fn new(fault: &Fault) -> Self {
        let of = |output| deadlines(fault, output).into_iter().map(move |(delay, share)| (output, delay, share, Vec::new()));
        Self { deadlines: of(CHANGE).chain(of(CONCERN)).collect() }
    }

    fn consider(&mut self, answer: &Answer, delay: usize, outputs: [bool; 2], luck: f32) {
        for (output, _, _, best) in self.deadlines.iter_mut().filter(|entry| outputs[entry.0] && delay <= entry.1) {
            let score = score(answer.scores, *output) + luck;
            let place = best.partition_point(|(other, _)| *other >= score);
            if place < WITNESSES && score.is_finite() {
                best.insert(place, (score, answer.inputs));
                best.truncate(WITNESSES);
            }
        }
    }

    fn add_to(self, examples: &mut Examples, weight: f32) {
        let first = examples.each_ref().map(Vec::len);
        for (output, _, share, best) in self.deadlines {
            let odds = |score: f32| ((score - best[0].0) / TEMPERATURE).exp();
            let total: f32 = best.iter().map(|(score, _)| odds(*score)).sum();
            for &(score, inputs) in &best {
                let weight = weight * share * odds(score) / total;
                match examples[output][first[output]..].iter_mut().find(|example| example.inputs == inputs) {
                    Some(example) => example.weight += weight,
                    None => examples[output].push(Example { inputs, is_fault: true, weight }),
                }
            }
        }
    }
}

/// For each output, the rows of a fault at which an alarm would be right, and those at which none would be wrong.
fn spans(fault: &Fault, replay: &Replay) -> [(usize, usize); 2] {
    let confirmed = replay.confirmed.iter().copied().find(|&row| row >= fault.start).filter(|&row| row <= fault.last);
    if fault.concern == Concern::Labelled {
        return [(fault.last, fault.last + AFTERMATH / 2); 2];
    }
    // Once the averages have begun again, the change is no longer there to be seen.
    let seen_until = confirmed.map_or(fault.last, |row| fault.last.min(row + AFTERMATH / 2));
    let aftermath = confirmed.map_or(UNCONFIRMED_AFTERMATH.min(8 * (fault.last - fault.start)), |_| AFTERMATH);
    let change = (seen_until, fault.settled.max(seen_until) + aftermath);
    let concern = match fault.concern {
        Concern::Never => (0, 0),
        _ if confirmed.is_none() => (fault.last, change.1.min(fault.last + 300).max(fault.settled)),
        _ => (fault.last, fault.last.max(fault.settled) + 2),
    };
    [change, concern]
}

pub fn collect(data: &Labelled, judge: Option<&Judge>, costs: Costs, dice: &mut Dice, examples: &mut Examples) {
    let sensors = data.columns.len() as f32;
    let mut witnesses: Vec<_> = data.faults.iter().map(Witnesses::new).collect();
    for column in &data.columns {
        let margin = if dice.chance(0.6) { f64::from(sensors.ln()) } else { dice.exponential(5.0) };
        let replay = replay(&data.times, column, judge, margin);
        let spans: Vec<_> = data.faults.iter().map(|fault| spans(fault, &replay)).collect();
        let mut blamed = Vec::with_capacity(replay.answers.len());
        for answer in &replay.answers {
            let row = answer.row;
            let mut blame = [data.blame[row]; 2];
            let begun = data.faults.partition_point(|fault| fault.start <= row);
            for spans in &spans[begun.saturating_sub(3)..begun] {
                (0..2).filter(|&output| row <= spans[output].1).for_each(|output| blame[output] = 0.0);
            }
            if let Some(index) = begun.checked_sub(1).filter(|&index| data.blame[data.faults[index].start] > 0.0) {
                let outputs = spans[index].map(|(right_until, _)| row <= right_until);
                let luck = if judge.is_none() { dice.normal() as f32 } else { 0.0 };
                witnesses[index].consider(answer, row - data.faults[index].start, outputs, luck);
            }
            // A page is for all of a node's sensors, so each of many answers for less.
            blamed.push((answer, blame.map(|blame| blame / sensors.sqrt())));
        }
        for stretch in blamed.chunk_by(|a, b| a.0.row / STRETCH == b.0.row / STRETCH) {
            (0..2).for_each(|output| add_healthy(stretch, output, costs, dice, &mut examples[output]));
        }
    }
    witnesses.into_iter().for_each(|witnesses| witnesses.add_to(examples, costs.weight));
}

/// A stretch can raise only one false alarm, so its readings share one weight, as a fault's do.
fn add_healthy(stretch: &[(&Answer, [f32; 2])], output: usize, costs: Costs, dice: &mut Dice, examples: &mut Vec<Example>) {
    let blamed = stretch.iter().filter(|(answer, blame)| blame[output] > 0.0 && score(answer.scores, output).is_finite());
    let odds = |answer: &Answer| (score(answer.scores, output).clamp(-40.0, 40.0) / TEMPERATURE).exp();
    let total: f32 = blamed.clone().map(|(answer, _)| odds(answer)).sum();
    for (answer, blame) in blamed {
        let share = blame[output] * odds(answer) / total;
        let kept = (share.powf(0.7) * (0.7 * (score(answer.scores, output) + 3.5)).exp().clamp(0.03, 8.0)).min(1.0);
        if dice.chance(kept.into()) {
            let weight = costs.weight * costs.false_alarm[output] * share / kept;
            examples.push(Example { inputs: answer.inputs, is_fault: false, weight });
        }
    }
}
