//! Which sensors a sensor tries to explain itself by. The work is bounded however many are near it.

use std::cmp::Reverse;

use super::trace::Trace;
use crate::detector::facts::SensorId;
use crate::detector::topology::{Id, Topology};
use crate::sensor::fit::INPUTS;

/// Of those that helped in the last trial, so that there is always room to try others.
pub const MOST_KEPT: usize = INPUTS - 2;
/// The neighbours that are compared with the sensor for each reading that a trial takes.
const COMPARED_PER_READING: usize = 2;

/// For the trial that follows `trials` others and takes so many `readings`. Half of the places that are free go to the
/// neighbours whose readings have moved most like the sensor's, and the rest to others in turn. With the best likeness.
pub fn choose(
    topology: &Topology,
    traces: &[Trace],
    id: SensorId,
    mut partners: Vec<SensorId>,
    (trials, readings): (usize, usize),
) -> (Vec<SensorId>, u32) {
    let (own, neighbours) = (&traces[id.slot()], topology.neighbours(id));
    let is_free = |partners: &[SensorId], other| may_join(topology, traces, id, other) && !partners.contains(&other);
    let compared = COMPARED_PER_READING * readings;
    let window = neighbours.window(trials * compared, compared).filter(|&other| other != id);
    let mut alike: Vec<_> = window.map(|other| (Reverse(own.likeness(&traces[other.slot()])), other)).collect();
    if alike.len() > 2 * INPUTS {
        alike.select_nth_unstable(2 * INPUTS);
        alike.truncate(2 * INPUTS);
    }
    alike.sort_unstable();
    alike.retain(|&(_, other)| is_free(&partners, other));
    partners.extend(alike.iter().map(|&(_, other)| other).take((INPUTS - partners.len()) / 2));
    for other in neighbours.window(trials * (INPUTS / 2), 4 * INPUTS) {
        if partners.len() < INPUTS && is_free(&partners, other) {
            partners.push(other);
        }
    }
    (partners, alike.first().map_or(0, |&(Reverse(likeness), _)| likeness))
}

/// Whether `other` reports in step with the sensor, and is in good order.
pub fn may_join(topology: &Topology, traces: &[Trace], id: SensorId, other: SensorId) -> bool {
    let ((time, _, pace), trace) = (traces[id.slot()].round(), &traces[other.slot()]);
    other != id
        && trace.near(time, pace).is_some()
        && !trace.is_away()
        && topology.sensors().contains(other)
        && topology.sensors()[other].may_relate
}
