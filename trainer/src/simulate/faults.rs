//! What goes wrong, and whether an operator would care.

use super::dice::{Dice, deviation};
use super::{DAY, Draft, Readout};
use crate::labels::{Concern, Fault};

/// A shift matters once its squares, in standard deviations, add up to this: after 2 readings at 16, or 20 at 5.
const ENERGY_TO_MATTER: f64 = 500.0;
/// A shift under the first never matters, however long it lasts, and one over the second does in time.
const FAINT: f64 = 1.6;
const PLAIN: f64 = 2.3;
/// The longest that a sensor may take to see a fault.
const PATIENCE: usize = 320;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Step,
    Pulse,
    /// A reading or a few, far beyond the stream's largest bursts.
    Surge,
    /// A jolt that dies away.
    Jolt,
    Drift,
    Spread,
    Stuck,
    /// Its whole pattern is scaled, as when traffic is lost or a machine weakens.
    Gain,
    /// It reads one value far from its usual ones.
    Dead,
    /// Its pattern stops where it is: a ramp levels off, or a machine stays on.
    Halt,
    /// What is due on the timetable does not happen.
    Missed,
}

#[derive(Clone, Copy)]
struct Plan {
    kind: Kind,
    size: f64,
    length: usize,
}

/// What faults do to each reading.
struct Damage {
    shift: Vec<f64>,
    noise: Vec<f64>,
    /// Stretches that read one value: a given one, or else the one before.
    frozen: Vec<(std::ops::Range<usize>, Option<f64>)>,
}

/// The stream's readings, and its faults.
pub fn lay(dice: &mut Dice, draft: &mut Draft) -> (Vec<f64>, Vec<Fault>) {
    let length = draft.len();
    let mut damage = Damage { shift: vec![0.0; length], noise: vec![1.0; length], frozen: Vec::new() };
    let (mut faults, mut last) = (Vec::new(), None::<Plan>);
    // Some faults come back again and again, and are no less faults for that.
    let (flaps, is_healthy) = (dice.chance(0.15), dice.chance(0.1));
    let wait = if length < 400 && dice.chance(0.4) { 15.0 } else { (0.5 * length as f64).min(5000.0) };
    let mut start = 34 + dice.exponential(wait) as usize + if flaps { length / 5 } else { 0 };
    while start + 4 < length && !is_healthy {
        // A machine mostly fails while it runs.
        if dice.chance(0.6) {
            let running = draft.scheduled[start..length - 4].iter().take(3000).position(|&x| x > 0.0);
            start += running.map_or(0, |wait| wait + dice.below(40)).min(length - 5 - start);
        }
        let again = last.filter(|plan| plan.length < 200 && dice.chance(if flaps { 0.9 } else { 0.15 }));
        let plan = again.map(|plan| Plan { size: plan.size * dice.scale(0.85, 1.2), ..plan });
        let plan = plan.unwrap_or_else(|| plan_one(dice, draft, start, flaps));
        if let Some(fault) = apply(dice, draft, &mut damage, &mut start, plan) {
            start = fault.settled;
            faults.push(fault);
        }
        last = Some(plan);
        // The more of its life a stream spends in one fault, the more that is its habit.
        let is_soon = dice.chance(if flaps && faults.len() % 8 != 0 { 0.85 } else { 0.12 });
        let pause = if is_soon { 80.0 } else { (length as f64 / 5.0).clamp(600.0, 3000.0) };
        start += 8 + dice.exponential(pause) as usize + if flaps { plan.length.min(200) } else { 0 };
    }
    let mean = |i: usize| draft.pattern[i] + draft.wander[i] + damage.shift[i];
    let mut values: Vec<_> = (0..length).map(|i| draft.read(dice, mean(i), draft.noise[i] * damage.noise[i])).collect();
    for (readings, value) in damage.frozen {
        let value = value.unwrap_or(values[readings.start - 1]);
        values[readings].fill(value);
    }
    (values, faults)
}

/// How far the stream's unforeseeable part usually moves in `lag` readings, just before `start`.
fn restlessness(draft: &Draft, start: usize, lag: usize) -> f64 {
    let around = start.saturating_sub(300 + 4 * lag)..draft.len().min(start + 100 + lag);
    let lag = lag.min(around.len() / 2);
    let squares = around.clone().skip(lag).map(|i| (draft.wander[i] - draft.wander[i - lag]).powi(2));
    let wander = squares.sum::<f64>() / (around.len() - lag) as f64 / 2.0;
    let noise = match draft.readout {
        Readout::Counted { .. } => 1.0,
        Readout::Rounded { step } => deviation(&draft.noise[around]).powi(2) + step * step / 12.0,
        _ => deviation(&draft.noise[around]).powi(2),
    };
    (wander + noise).sqrt().max(1e-3)
}

fn plan_one(dice: &mut Dice, draft: &Draft, start: usize, flaps: bool) -> Plan {
    use Kind::*;
    let recent = start.saturating_sub(3000)..start;
    let swing = deviation(&draft.pattern[recent.clone()]).hypot(deviation(&draft.wander[recent]));
    let has_pattern = f64::from(draft.pattern[start] > 3.0 && draft.pattern[start] < 10.0 * swing);
    let has_timetable = f64::from(start as f64 * draft.gap > 4.0 * DAY && draft.scheduled.iter().any(|&x| x > 0.0));
    let moving = deviation(&draft.pattern[start.saturating_sub(300)..start]);
    let is_patterned = moving > 3.0 * restlessness(draft, start, 100);
    let past = &draft.wander[start.saturating_sub(3000)..start];
    let largest_jump = past.windows(2).map(|pair| (pair[1] - pair[0]).abs()).fold(0.0, f64::max);
    let has_bursts = start > 200 && largest_jump > 5.0 * restlessness(draft, start, 1);
    let lasting = if flaps { 0.1 } else { 1.0 };
    let kind = dice.pick(&[
        (Step, (0.36 + 0.3 * has_timetable) * lasting),
        (Pulse, if flaps { 1.0 } else { 0.3 }),
        (Surge, if draft.gap >= 60.0 && has_bursts { 0.6 } else { 0.0 }),
        (Jolt, 0.04),
        (Drift, if is_patterned { 0.25 } else { 0.1 } * lasting),
        (Spread, 0.08),
        (Stuck, 0.04 + 0.15 * has_pattern),
        (Dead, 0.04),
        (Gain, 0.45 * has_pattern),
        (Missed, 0.6 * has_timetable),
        (Halt, 0.9 * f64::from(start > 300 && has_timetable == 0.0 && is_patterned)),
    ]);
    let unit = restlessness(draft, start, dice.pick(&[(2, 0.6), (60, 0.4)]));
    // A faint change can be seen only in a stream that is otherwise steady.
    let faint = if kind == Step && swing == 0.0 && start > 200 { 0.8 + start.min(6000) as f64 / 2000.0 } else { 0.06 }
        * lasting;
    let (low, high) = dice.pick(&[
        ((0.35, 1.2), faint / 2.0),
        ((0.5, 2.0), faint / 2.0),
        ((2.0, 20.0), 0.35),
        ((3.0, 8.0), 0.15),
        ((20.0, 1000.0), 0.17 / lasting),
        ((500.0, 1e6), 0.02),
    ]);
    let mut size =
        if dice.chance(0.12) { dice.scale(1.0, 6.0) * swing.max(unit) } else { dice.scale(low, high) * unit };
    if kind == Drift && is_patterned {
        size = dice.scale(0.4, 3.0) * moving;
    }
    if let Readout::Rounded { step } = draft.readout {
        size = if unit < step / 2.0 { (size / step).ceil() * step } else { size };
    }
    if kind == Surge {
        return Plan { kind, size: largest_jump * dice.scale(2.5, 30.0), length: 1 + dice.below(4) };
    }
    let only_up = matches!(draft.readout, Readout::Floored { .. } | Readout::Counted { rate: ..30.0 });
    let length = if dice.chance(0.65) { dice.scale(2.0, 40.0) } else { dice.scale(40.0, 600.0) } as usize;
    // Anything brief and no larger would be one more of its bursts.
    if has_bursts && length < 12 && matches!(kind, Pulse | Jolt) {
        size = size.max(2.0 * largest_jump);
    }
    Plan { kind, size: if only_up { size } else { size * dice.sign() }, length }
}

/// `None` if it would not show. A missed run moves `start` on to when it is due.
fn apply(dice: &mut Dice, draft: &Draft, damage: &mut Damage, start: &mut usize, plan: Plan) -> Option<Fault> {
    let Plan { kind, size, mut length } = plan;
    let end = draft.len();
    if kind == Kind::Missed {
        let top = draft.scheduled.iter().copied().fold(0.0, f64::max);
        *start = (*start..end).find(|&i| draft.scheduled[i] > top / 20.0 && draft.scheduled[i - 1] <= top / 20.0)?;
        length = draft.scheduled[*start..].iter().take_while(|&&x| x > top / 100.0).count();
    }
    let start = *start;
    let rise = if dice.chance(0.3) { dice.scale(1.0, 30.0).min(length as f64 / 3.0).max(1.0) } else { 1.0 };
    let (roughness, factor) = (if dice.chance(0.25) { dice.between(0.0, 0.5) } else { 0.0 }, dice.scale(1.1, 3.0));
    let factor = dice.pick(&[(factor, 0.3), (1.0 / factor, 0.55), (0.0, 0.15)]);
    let (is_lasting, length) = match kind {
        Kind::Step => (true, rise as usize),
        Kind::Drift => (true, dice.scale(20.0, 1500.0) as usize),
        Kind::Spread | Kind::Stuck => (kind == Kind::Spread && dice.chance(0.5), 30 + 3 * length),
        Kind::Gain => (dice.chance(0.3), 3 * length),
        Kind::Halt => (true, 600),
        _ => (false, length),
    };
    let span = start..if is_lasting { end } else { end.min(start + length) };
    let mut shift = |of: &mut dyn FnMut(usize, f64) -> f64| {
        let added: Vec<_> = span.clone().map(|i| of(i, (i - start + 1) as f64)).collect();
        damage.shift[span.clone()].iter_mut().zip(&added).for_each(|(shift, added)| *shift += added);
        concern_for(draft, start, &added)
    };
    let is_noisy = draft.readout == Readout::Exact || matches!(draft.readout, Readout::Rounded { step: ..1.5 });
    let is_noisy = is_noisy && deviation(&draft.noise[start - 20..start]) > 0.3 * restlessness(draft, start, 1);
    let concern = match kind {
        Kind::Step => shift(&mut |_, k| size * (k / rise).min(1.0)),
        Kind::Pulse => shift(&mut |_, k| size * (k / rise).min(1.0) * (1.0 + roughness * dice.normal())),
        Kind::Surge => {
            shift(&mut |_, _| size * dice.between(0.5, 1.0));
            Concern::By(1)
        }
        Kind::Jolt => shift(&mut |_, k| 2.0 * size * (-4.0 * (k - 1.0) / length as f64).exp()),
        Kind::Drift => shift(&mut |_, k| 3.0 * size * (k / length as f64).min(1.0)),
        Kind::Gain => shift(&mut |i, k| (factor - 1.0) * draft.pattern[i] * (k / rise).min(1.0)),
        Kind::Halt => {
            shift(&mut |i, _| draft.pattern[start] - draft.pattern[i]);
            Concern::By(120)
        }
        Kind::Missed => shift(&mut |i, _| -draft.scheduled[i]),
        Kind::Spread if is_noisy => {
            let is_louder = damage.noise[start] < 1.0 || (damage.noise[start] < 3.0 && dice.chance(0.75));
            let factor = if is_louder { dice.scale(1.8, 10.0) } else { dice.scale(0.05, 0.45) };
            damage.noise[span.clone()].iter_mut().for_each(|noise| *noise *= factor);
            if factor > 2.5 { Concern::By((400.0 / (factor * factor)) as usize + 4) } else { Concern::Unknown }
        }
        Kind::Stuck
            if is_noisy || (draft.readout == Readout::Exact && draft.wander[start - 1] != draft.wander[start - 2]) =>
        {
            damage.frozen.push((span.clone(), None));
            Concern::By(16)
        }
        Kind::Spread | Kind::Stuck => return None,
        Kind::Dead => {
            let level = |i: usize| draft.pattern[i] + draft.wander[i] + damage.shift[i];
            let lowest = (start.saturating_sub(3000)..start).map(level).fold(f64::MAX, f64::min);
            damage.frozen.push((span.clone(), Some(lowest - 3.0 * restlessness(draft, start, 1) - size.abs())));
            Concern::By(4)
        }
    };
    // Errors that grow a hundredfold also vary more.
    if matches!(kind, Kind::Step | Kind::Pulse) && size.abs() > 20.0 && damage.noise[start] < 2.0 && dice.chance(0.3) {
        let factor = dice.scale(1.0, size.abs().sqrt().min(20.0));
        damage.noise[span.clone()].iter_mut().for_each(|noise| *noise *= factor);
    }
    let last = if is_lasting { start + PATIENCE.max(length) } else { span.end + 1 }.min(end - 1);
    // A pattern that has been scaled for good takes days to learn.
    let relearning = if kind == Kind::Gain && is_lasting { (4.0 * DAY / draft.gap).min(6000.0) as usize } else { 0 };
    let settled = if kind == Kind::Halt { end } else { start + length + relearning };
    // Recordings of services hold few of these, and many harmless things that look somewhat like them.
    let is_scheduled = draft.scheduled[start] > 0.0 && start as f64 * draft.gap > 8.0 * DAY;
    let is_machine = kind == Kind::Gain && !draft.wander.iter().any(|&x| x != 0.0);
    let stake =
        if is_scheduled || is_machine || matches!(kind, Kind::Stuck | Kind::Missed | Kind::Halt) { 5.0 } else { 1.0 };
    // A move to one of its own operating points cannot be told from a habit.
    let (now, reach) = (end.min(start + 3) - 1, 4.0 * restlessness(draft, start, 1));
    let level = draft.pattern[now] + damage.shift[now] - damage.shift[start - 1];
    let visits =
        || draft.pattern[start.saturating_sub(3000)..start].iter().filter(|x| (*x - level).abs() < reach).count();
    if draft.switches_freely && matches!(kind, Kind::Step | Kind::Pulse | Kind::Gain) && visits() > start.min(3000) / 30
    {
        return Some(Fault { start, last, settled, concern: Concern::Unknown, stake: 0.3, margin: 0.0 });
    }
    let is_clean = draft.wander[..start].iter().all(|&x| x == 0.0) && draft.readout == Readout::Exact;
    let margin = if is_clean || stake > 1.0 { 2.0 } else { 0.4 };
    // Few streams are steady for long enough to show a faint step, so each of those must teach more.
    let stake = if is_clean && kind == Kind::Step && concern == Concern::Never && start > 3000 { 5.0 } else { stake };
    // Where false alarms count for more, so must a plain fault, or it would be given up to avoid them.
    let stake = if matches!(concern, Concern::By(..=8)) { draft.blame[start].max(stake) } else { stake };
    Some(Fault { start, last, settled, concern, stake, margin })
}

fn concern_for(draft: &Draft, start: usize, shifts: &[f64]) -> Concern {
    let (mut energy, mut largest, mut unit) = (0.0, 0.0_f64, 0.0);
    for (elapsed, shift) in (1_usize..).zip(shifts).take(5 * PATIENCE) {
        if elapsed.is_power_of_two() {
            unit = restlessness(draft, start, elapsed.min(256));
        }
        let size = shift.abs() / unit;
        (energy, largest) = (energy + if size > PLAIN { size * size } else { 0.0 }, largest.max(size));
        if energy >= ENERGY_TO_MATTER {
            return Concern::By(elapsed.max(2));
        }
    }
    if largest < FAINT { Concern::Never } else { Concern::Unknown }
}
