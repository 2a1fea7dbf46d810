//! Runs the product's sensor over a stream with a network in training, and takes it through its alarms as a detector
//! would, so that the network is trained on the states that its own decisions lead to.

use onset::observation::Time;
use onset::sensor::learned::{Inputs, Judge, Learned, Normal, Scores, Settings, Standing};

/// The default prior, and the log odds over it at which the default threshold is reached.
const HAZARD: f64 = 1e-4;
const THRESHOLD: f64 = 13.8;
/// An alarm that never mattered is accepted after this many seconds.
const ACCEPTED_AFTER: f64 = 86_400.0;

/// A reading that the network was asked about.
pub struct Answer {
    pub row: usize,
    pub inputs: Inputs,
    pub scores: Scores,
}

#[derive(Default)]
pub struct Replay {
    pub answers: Vec<Answer>,
    /// The rows at which an alarm took a change.
    pub confirmed: Vec<usize>,
}

/// With no network, nothing is ever confirmed. `margin` raises the threshold, as being one of many sensors does.
pub fn replay(times: &[f64], values: &[f64], judge: Option<&Judge>, margin: f64) -> Replay {
    let (mut sensor, settings, mut replay) = (Learned::new(), Settings::default(), Replay::default());
    let (mut log_odds, mut left, mut has_mattered) = (0.0_f64, None::<(Normal, usize)>, false);
    for (row, (&seconds, &value)) in times.iter().zip(values).enumerate().filter(|(_, (_, value))| value.is_finite()) {
        let time = Time::from_seconds(seconds).unwrap_or_default();
        let verdict = sensor.observe_with(&settings, time, value, HAZARD, |question| {
            let scores = judge.map_or(Scores { change: -6.0, concern: -6.0 }, |judge| judge.scores(question));
            replay.answers.push(Answer { row, inputs: question.inputs, scores });
            scores
        });
        // Near enough to the filter's log(1 + odds) for a threshold this high.
        log_odds = if verdict.log_ratio < 0.0 && log_odds < 2.0 { 1.0 } else { log_odds + verdict.log_ratio };
        has_mattered |= verdict.concern > 0.0;

        let standing = left.as_mut().map(|(normal, _)| normal.follow(&sensor));
        if let Some((normal, _)) = left.take_if(|_| matches!(standing, Some(Standing::Back { .. }))) {
            sensor.resume(&normal);
            log_odds = 1.0;
        } else if log_odds >= THRESHOLD + margin {
            let Some((_, normal)) = sensor.suspect() else { continue };
            sensor.confirm();
            has_mattered = (has_mattered && left.is_some()) || verdict.concern > 0.0;
            left.get_or_insert((normal, row));
            replay.confirmed.push(row);
            log_odds = 1.0;
        } else if left
            .take_if(|(_, first)| !has_mattered && seconds - times[*first] > ACCEPTED_AFTER && row > *first + 100)
            .is_some()
        {
            sensor.accept();
        }
    }
    replay
}
