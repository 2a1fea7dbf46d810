//! Turns a replay into weighted examples.
//!
//! A fault needs one alarm, not one at each of its readings. So for each of several deadlines, its weight goes to the
//! readings before that deadline that the network already scores highest, and the rest of the fault is left out. Of the
//! healthy readings, those that the network scores high are all kept, and the easy ones are thinned.

use std::ops::Range;

use onset::sensor::learned::{Inputs, Judge, PLAIN_CONCERN, Scores};

use crate::labels::{Concern, Fault, Labelled};
use crate::replay::{Answer, Replay, replay};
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
    /// The score that a fault should reach.
    pub margin: f32,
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

/// Readings in which a fault should be found, by their delay, and the share of its weight that they get.
fn deadlines(fault: &Fault, output: usize) -> Vec<(Range<usize>, f32)> {
    let by = |deadlines: &[(usize, f32)], stake: f32| {
        deadlines.iter().map(|&(delay, share)| (0..delay.saturating_add(1), share * stake)).collect::<Vec<_>>()
    };
    match (fault.concern, output) {
        (Concern::Labelled, _) => by(&[(12, 0.15), (60, 0.25), (usize::MAX, 0.6)], 1.0),
        (_, CHANGE) => {
            let (stake, early) = (fault.stake.sqrt(), [(2, 0.08), (4, 0.12), (8, 0.15), (16, 0.15), (32, 0.15)]);
            let mut deadlines = by(&[&early[..], &[(64, 0.12), (128, 0.2), (usize::MAX, 0.3)]].concat(), stake);
            // One that was missed at first must still be seen later, when only the slowest averages show it.
            deadlines.extend([(128..224, 0.15 * stake), (224..usize::MAX, 0.15 * stake)]);
            deadlines
        }
        (Concern::By(due), _) => {
            let mut deadlines = by(&[(due + 1, 0.25), (2 * due + 2, 0.3), (4 * due + 8, 0.3)], fault.stake);
            // If it has had no page by then, its lasting must bring one.
            deadlines.push((due.max(AFTERMATH)..due.max(AFTERMATH) + 2 * AFTERMATH, 0.6 * fault.stake));
            deadlines
        }
        _ => Vec::new(),
    }
}

/// The score that a fault should have reached after so many readings. A plain one that has lasted must clear the bar of
/// a larger and more restless network too.
fn margin(fault: &Fault, output: usize, readings: usize) -> f32 {
    match (fault.concern, output) {
        (Concern::By(due), CHANGE) => {
            (1.5 * (2.0 * readings as f32 / due as f32).log2()).clamp(0.0, 1.0 + 1.5 * fault.margin)
        }
        (Concern::By(due), _) if readings > 2 * due + 2 => fault.margin,
        _ => 0.0,
    }
}

/// The likeliest readings so far to show a fault by one deadline, likeliest first.
struct Witnesses {
    output: usize,
    delays: Range<usize>,
    share: f32,
    margin: f32,
    best: Vec<(f32, Inputs)>,
}

impl Witnesses {
    fn all_of(fault: &Fault) -> Vec<Self> {
        let of = |output| {
            deadlines(fault, output).into_iter().map(move |(delays, share)| Self {
                output,
                margin: margin(fault, output, delays.end),
                delays,
                share,
                best: Vec::new(),
            })
        };
        of(CHANGE).chain(of(CONCERN)).collect()
    }

    fn consider(&mut self, answer: &Answer, delay: usize, luck: f32) {
        let score = score(answer.scores, self.output) + luck;
        let place = self.best.partition_point(|(other, _)| *other >= score);
        if place < WITNESSES && score.is_finite() && self.delays.contains(&delay) {
            self.best.insert(place, (score, answer.inputs));
            self.best.truncate(WITNESSES);
        }
    }

    /// A reading that is already among the examples from `first` on gains weight.
    fn add_to(&self, examples: &mut Vec<Example>, first: usize, weight: f32) {
        let odds = |score: f32| ((score - self.best[0].0) / TEMPERATURE).exp();
        let total: f32 = self.best.iter().map(|(score, _)| odds(*score)).sum();
        for &(score, inputs) in &self.best {
            let weight = weight * self.share * odds(score) / total;
            match examples[first..].iter_mut().find(|it| it.inputs == inputs && it.margin == self.margin) {
                Some(example) => example.weight += weight,
                None => examples.push(Example { inputs, is_fault: true, weight, margin: self.margin }),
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
    let later = &replay.answers[replay.answers.partition_point(|answer| answer.row < fault.start)..];
    let paged =
        later.iter().take_while(|answer| answer.row <= fault.last).find(|answer| answer.scores.concern > PLAIN_CONCERN);
    let concern = match fault.concern {
        Concern::Never => (0, 0),
        // A second page for the same fault is a false one.
        _ if let (Some(Answer { row, .. }), Some(_)) = (paged, confirmed) => {
            (fault.last.min(row + AFTERMATH / 2), row + 2 * AFTERMATH)
        }
        _ if confirmed.is_none() => (fault.last, change.1.min(fault.last + 300).max(fault.settled)),
        _ => (fault.last, fault.last.max(fault.settled) + 2),
    };
    [change, concern]
}

pub fn collect(data: &Labelled, judge: Option<&Judge>, costs: Costs, dice: &mut Dice, examples: &mut Examples) {
    let sensors = data.columns.len() as f32;
    let mut witnesses: Vec<_> = data.faults.iter().map(Witnesses::all_of).collect();
    for column in &data.columns {
        // Other sensors make an alarm harder to raise by their number, and easier by moving too.
        let (alone, crowded, helped) = (f64::from(sensors.ln()), dice.exponential(5.0), -dice.between(0.0, 5.0));
        let margin = dice.pick(&[(alone, 0.5), (crowded, 0.3), (helped, 0.2)]);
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
                let luck = if judge.is_none() { dice.normal() as f32 } else { 0.0 };
                for witnesses in witnesses[index].iter_mut().filter(|it| row <= spans[index][it.output].0) {
                    witnesses.consider(answer, row - data.faults[index].start, luck);
                }
            }
            // A page is for all of a node's sensors, so each of many answers for less.
            blamed.push((answer, blame.map(|blame| blame / sensors.sqrt())));
        }
        for stretch in blamed.chunk_by(|a, b| a.0.row / STRETCH == b.0.row / STRETCH) {
            (0..2).for_each(|output| add_healthy(stretch, output, costs, dice, &mut examples[output]));
        }
    }
    for fault in witnesses {
        let first = examples.each_ref().map(Vec::len);
        fault.iter().for_each(|it| it.add_to(&mut examples[it.output], first[it.output], costs.weight));
    }
}

/// A stretch can raise only one false alarm, so its readings share one weight, as a fault's do.
fn add_healthy(
    stretch: &[(&Answer, [f32; 2])],
    output: usize,
    costs: Costs,
    dice: &mut Dice,
    examples: &mut Vec<Example>,
) {
    let blamed =
        stretch.iter().filter(|(answer, blame)| blame[output] > 0.0 && score(answer.scores, output).is_finite());
    let odds = |answer: &Answer| (score(answer.scores, output).clamp(-40.0, 40.0) / TEMPERATURE).exp();
    let total: f32 = blamed.clone().map(|(answer, _)| odds(answer)).sum();
    for (answer, blame) in blamed {
        let share = blame[output] * odds(answer) / total;
        let kept = (share.powf(0.7) * (0.7 * (score(answer.scores, output) + 3.5)).exp().clamp(0.03, 8.0)).min(1.0);
        if dice.chance(kept.into()) {
            let weight = costs.weight * costs.false_alarm[output] * share / kept;
            examples.push(Example { inputs: answer.inputs, is_fault: false, weight, margin: 0.0 });
        }
    }
}
