//! What healthy streams do.

use std::f64::consts::TAU;

use super::dice::{Dice, correlate, deviation, lag};
use super::{DAY, Draft, Readout, is_near_a_fault};
use crate::labels::Fault;

#[derive(Clone, Copy, PartialEq)]
enum Family {
    /// Noise about a level, where a small change can be seen.
    Steady,
    /// A setting, a flag or a count that hardly ever moves.
    Still,
    /// Nothing most of the time, and now and then something of any size: errors, queues, writes to a disk.
    Sparse,
    /// Anything that wanders, ramps, swings or bursts.
    Restless,
    /// It switches between operating points when it likes.
    Machine,
    /// It follows the clock.
    Daily,
}

pub fn draw(dice: &mut Dice) -> Draft {
    use Family::*;
    let family =
        dice.pick(&[(Steady, 0.38), (Still, 0.04), (Sparse, 0.06), (Restless, 0.37), (Machine, 0.1), (Daily, 0.2)]);
    let mut draft = blank(dice, family);
    noise(dice, &mut draft, family);
    match family {
        Steady => {}
        Still => still(dice, &mut draft),
        Sparse => sparse(dice, &mut draft),
        Restless => restless(dice, &mut draft),
        Machine => machine(dice, &mut draft),
        Daily => daily(dice, &mut draft),
    }
    if matches!(family, Machine | Daily) {
        noise_follows_pattern(dice, &mut draft);
    }
    if !matches!(family, Still | Sparse) {
        readout(dice, &mut draft);
    }
    draft
}

fn blank(dice: &mut Dice, family: Family) -> Draft {
    let (gap, length) = if family == Family::Daily {
        let gap = dice.pick(&[(15.0, 0.02), (60.0, 0.25), (300.0, 0.3), (900.0, 0.28), (3600.0, 0.26), (DAY, 0.04)]);
        let days = if dice.chance(0.75) { dice.scale(8.0, 45.0) } else { dice.between(1.0, 8.0) };
        (gap, if gap == DAY { 20.0 * days } else { (days * DAY / gap).min(100_000.0) })
    } else if family == Family::Restless && dice.chance(0.02) {
        // From its second day on, a sensor expects yesterday's wandering to come again.
        let gap = dice.pick(&[(1.0, 0.5), (5.0, 0.5)]);
        (gap, dice.between(1.3, 3.3) * DAY / gap)
    } else {
        let gap = dice.pick(&[(1.0, 0.42), (15.0, 0.08), (60.0, 0.22), (300.0, 0.1), (3600.0, 0.13), (DAY, 0.05)]);
        // Faint changes show only against a long past.
        let long = if family == Family::Steady { 0.3 } else { 0.08 };
        let (low, high) = dice.pick(&[((20.0, 1200.0), 0.58), ((1200.0, 7000.0), 0.35), ((7000.0, 25_000.0), long)]);
        (gap, dice.scale(low, high) * if matches!(family, Family::Machine | Family::Sparse) { 3.0 } else { 1.0 })
    };
    let (length, first) = (length as usize + 40, (dice.between(0.0, 7.0 * DAY) / gap).floor());
    let zeros = vec![0.0; length];
    Draft {
        gap,
        times: (0..length).map(|i| (first + i as f64) * gap).collect(),
        pattern: zeros.clone(),
        scheduled: zeros.clone(),
        wander: zeros.clone(),
        noise: zeros,
        blame: vec![1.0; length],
        readout: Readout::Exact,
        switches_freely: false,
    }
}

fn add(column: &mut [f64], part: &[f64], size: f64) {
    column.iter_mut().zip(part).for_each(|(sum, part)| *sum += size * part);
}

fn noise(dice: &mut Dice, draft: &mut Draft, family: Family) {
    let (tails, freedom, skew) = (dice.between(0.0, 1.0), dice.scale(2.5, 10.0), dice.between(0.3, 1.1));
    draft.noise.fill_with(|| match tails {
        ..0.6 => dice.normal(),
        ..0.64 => dice.between(-1.7, 1.7),
        ..0.83 => dice.student(freedom),
        _ => ((skew * dice.normal()).exp() - (skew * skew / 2.0).exp()) / skew,
    });
    match dice.between(0.0, 1.0) {
        ..0.3 => correlate(&mut draft.noise, dice.scale(0.7, 20.0)),
        // A moving average, as a rate over a window is.
        ..0.36 => {
            let width = 2 + dice.below(8);
            let sums: Vec<_> =
                draft.noise.windows(width).map(|w| w.iter().sum::<f64>() / (width as f64).sqrt()).collect();
            draft.noise[..sums.len()].copy_from_slice(&sums);
        }
        // What one reading counts late, the next counts twice.
        ..0.39 => (1..draft.len()).for_each(|i| draft.noise[i - 1] = 0.7 * (draft.noise[i - 1] - draft.noise[i])),
        _ => {}
    }
    if family != Family::Steady && dice.chance(0.3) {
        let (swing, memory) = (dice.between(0.05, 0.5), dice.scale(10.0, 1000.0));
        let moods = dice.wander(draft.len(), memory);
        draft.noise.iter_mut().zip(moods).for_each(|(noise, mood)| *noise *= (swing * mood).exp());
    }
}

fn still(dice: &mut Dice, draft: &mut Draft) {
    let flicker = if dice.chance(0.5) { dice.scale(2e-4, 0.1) } else { 0.0 };
    draft.noise.fill_with(|| f64::from(dice.chance(flicker)));
    draft.readout = Readout::Rounded { step: 1.0 };
    // A battery's percentage, or a disk's, moves on by one now and then.
    if dice.chance(0.3) {
        let spacing = dice.scale(3.0, 300.0);
        draft.pattern.iter_mut().zip(0..).for_each(|(x, i)| *x = (f64::from(i) / spacing).floor());
        draft.excuse(0..(3.5 * spacing) as usize, 0.0);
    }
}

fn sparse(dice: &mut Dice, draft: &mut Draft) {
    let (rate, variety, length) = (dice.scale(0.002, 0.2), dice.between(0.3, 1.8), dice.scale(0.2, 3.0));
    let (quiet, mut seen) = (if dice.chance(0.6) { 0.0 } else { dice.scale(1e-3, 0.1) }, 0);
    let (moods, unevenness) = (dice.wander(draft.len(), 500.0), dice.between(0.0, 1.2));
    draft.noise.iter_mut().for_each(|noise| *noise *= quiet);
    for (start, mood) in moods.into_iter().enumerate() {
        if dice.chance((rate * (unevenness * mood).exp()).min(0.3)) {
            let (size, end) =
                ((variety * dice.normal()).exp(), draft.len().min(start + 1 + dice.exponential(length) as usize));
            draft.wander[start..end].iter_mut().for_each(|x| *x += size * (0.3 * dice.normal()).exp());
            seen += 1;
            draft.excuse(start..end + 8, ((seen - 4) as f32 / 16.0).clamp(0.0, 1.0));
        }
    }
}

fn restless(dice: &mut Dice, draft: &mut Draft) {
    let habit = dice.pick(&[
        (wander as fn(&mut Dice, &mut Draft), 0.4),
        (walk, 0.28),
        (ramp, 0.16),
        (trend, 0.12),
        (swing, 0.2),
        (bursts, 0.22),
    ]);
    habit(dice, draft);
    for (habit, probability) in
        [(wander as fn(&mut Dice, &mut Draft), 0.25), (ramp, 0.05), (swing, 0.05), (bursts, 0.12)]
    {
        if dice.chance(probability) {
            habit(dice, draft);
        }
    }
}

fn wander(dice: &mut Dice, draft: &mut Draft) {
    let (memory, freedom) = (dice.scale(10.0, 3000.0), if dice.chance(0.35) { dice.scale(2.5, 12.0) } else { 100.0 });
    let mut path: Vec<_> = (0..draft.len()).map(|_| dice.student(freedom)).collect();
    correlate(&mut path, memory);
    let mut size = dice.scale(0.15, 1.5) * memory.cbrt();
    if dice.chance(0.4) {
        (0..1 + dice.below(2)).for_each(|_| lag(&mut path, dice.scale(2.0, memory / 2.0)));
        size *= dice.scale(1.0, 40.0);
    }
    add(&mut draft.wander, &path, size);
    // Until it has been seen to wander at this pace, it looks like a drift.
    draft.excuse(0..memory as usize, 0.3);
}

fn walk(dice: &mut Dice, draft: &mut Draft) {
    let size = dice.scale(0.3, 10.0);
    if dice.chance(0.5) {
        draft.noise.fill(0.0);
    }
    // It is so common that its false alarms count for more.
    draft.blame.iter_mut().for_each(|blame| *blame *= 9.0);
    let mut position = 0.0;
    for wander in &mut draft.wander {
        position += size * dice.normal();
        *wander += position;
    }
}

/// A steady rise, or a start-up that levels off.
fn ramp(dice: &mut Dice, draft: &mut Draft) {
    let (slope, settling) = (dice.scale(0.01, 10.0), if dice.chance(0.3) { dice.scale(30.0, 2000.0) } else { 1e9 });
    draft
        .pattern
        .iter_mut()
        .zip(0..)
        .for_each(|(x, i)| *x += slope * settling * (1.0 - (-f64::from(i) / settling).exp()));
    draft.excuse(0..(12.0 / slope) as usize, 0.2);
}

/// A rise or fall whose pace itself wanders, as growth and temperatures do.
fn trend(dice: &mut Dice, draft: &mut Draft) {
    let (usual, swing, memory) = (dice.scale(0.02, 100.0), dice.scale(0.1, 3.0), dice.scale(10.0, 500.0));
    let (mut paces, growth) = (dice.wander(draft.len(), memory), dice.between(0.0, 2.0) / draft.len() as f64);
    lag(&mut paces, dice.scale(1.0, memory / 2.0));
    let mut position = 0.0;
    for (i, pace) in paces.into_iter().enumerate() {
        position += usual * (1.0 + swing * pace) * (growth * i as f64).exp();
        draft.wander[i] += position;
    }
    draft.excuse(0..(3.0 / usual) as usize, 0.3);
}

/// A cycle that keeps to no clock: a sine, a sawtooth, a tank that fills and drains, or a pulse.
fn swing(dice: &mut Dice, draft: &mut Draft) {
    let (period, size, duty, shape) =
        (dice.scale(4.0, 600.0), dice.scale(1.0, 60.0), dice.between(0.1, 0.9), dice.below(4));
    let (unsteadiness, mut phase) =
        (if dice.chance(0.5) { dice.between(0.0, 0.4) } else { 0.0 }, dice.between(0.0, 1.0));
    let paces = dice.wander(draft.len(), period);
    for (x, pace) in draft.pattern.iter_mut().zip(paces) {
        phase = (phase + (unsteadiness * pace).exp() / period).fract();
        let shapes = [
            0.5 + 0.5 * (TAU * phase).sin(),
            phase,
            (phase / duty).min((1.0 - phase) / (1.0 - duty)),
            f64::from(phase < duty),
        ];
        *x += size * shapes[shape];
    }
    draft.excuse(0..(1.3 * period) as usize, 0.0);
    draft.excuse(0..(2.5 * period) as usize, 0.2);
}

fn bursts(dice: &mut Dice, draft: &mut Draft) {
    let (rate, size, variety, length) = (
        dice.scale(0.005, 0.07),
        dice.scale(2.0, 40.0).powf(dice.pick(&[(1.0, 0.7), (1.4, 0.3)])),
        dice.between(0.1, 0.8),
        dice.scale(0.5, 8.0),
    );
    let roughness = dice.between(0.0, 0.7);
    let (is_two_sided, fades, mut seen) = (dice.chance(0.25), dice.chance(0.5), 0);
    for start in 0..draft.len() {
        if !dice.chance(rate) {
            continue;
        }
        let length = 1 + dice.exponential(length) as usize;
        let size = size * (variety * dice.normal()).exp() * if is_two_sided { dice.sign() } else { 1.0 };
        for (i, x) in draft.wander[start..].iter_mut().take(length).enumerate() {
            *x += size
                * if fades {
                    (-2.0 * i as f64 / length as f64).exp()
                } else {
                    dice.between(1.0 - roughness, 1.0 + roughness)
                };
        }
        seen += 1;
        draft.excuse(start..start + 2 * length + 8, ((seen - 3) as f32 / 12.0).clamp(0.0, 1.0));
    }
}

/// Spells at one of a few operating points, each with the reading at which it begins.
fn spells(dice: &mut Dice, length: usize, points: &[f64], usual: f64) -> Vec<(usize, usize)> {
    let (variety, in_turn) = (dice.between(0.0, 0.9), dice.chance(0.5));
    let dwell: Vec<_> = points.iter().map(|_| usual * dice.scale(0.5, 2.0)).collect();
    let (mut spells, mut start, mut point) = (Vec::new(), 0, 0);
    while start < length {
        spells.push((start, point));
        start += (dwell[point] * dice.between(1.0 - variety, 1.0 + variety)).max(2.0) as usize;
        point = if in_turn { (point + 1) % points.len() } else { dice.below(points.len()) };
    }
    spells
}

fn operating_points(dice: &mut Dice, draft: &mut Draft, lowest: f64) -> Vec<f64> {
    let mut points = vec![lowest, 1.0];
    points.extend((0..dice.pick(&[(0, 0.55), (1, 0.25), (2, 0.2)])).map(|_| dice.between(0.15, 0.9)));
    let usual = dice.scale(5.0, 200.0);
    draft.switches_freely = true;
    let (mut levels, mut visits) = (vec![0.0; draft.len()], vec![0; points.len()]);
    let spells = spells(dice, draft.len(), &points, usual);
    for (index, &(start, point)) in spells.iter().enumerate() {
        let end = spells.get(index + 1).map_or(draft.len(), |next| next.0);
        levels[start..end].fill(points[point]);
        visits[point] += 1;
        draft.excuse(start..end + 10, ((visits[point] - 3) as f32 / 4.0).clamp(0.0, 1.0));
    }
    levels
}

fn machine(dice: &mut Dice, draft: &mut Draft) {
    let mut levels = operating_points(dice, draft, 0.0);
    if dice.chance(0.3) {
        lag(&mut levels, dice.scale(1.5, 40.0));
    }
    add(&mut draft.pattern, &levels, dice.scale(6.0, 300.0));
    if dice.chance(0.2) {
        wander(dice, draft);
    }
}

fn daily(dice: &mut Dice, draft: &mut Draft) {
    // The week may begin on any day, and the day at any hour, as the stream's time zone is not known.
    let offset = (dice.below(7 * 24) * 3600) as f64;
    let days: Vec<_> = draft.times.iter().map(|time| (time + offset) / DAY).collect();
    let kind = dice.pick(&[
        (traffic as fn(&mut Dice, &mut Draft, &[f64]), 0.33),
        (shifts, 0.38),
        (sunlight, 0.11),
        (job, 0.2),
    ]);
    if draft.gap == DAY {
        traffic(dice, draft, &days);
        return draft.excuse(0..35, 0.1);
    }
    kind(dice, draft, &days);
    if dice.chance(0.15) {
        job(dice, draft, &days);
    }
    for (habit, probability) in [(wander as fn(&mut Dice, &mut Draft), 0.25), (bursts, 0.15)] {
        if dice.chance(probability) {
            habit(dice, draft);
        }
    }
    let a_day = (DAY / draft.gap) as usize;
    draft.excuse(0..a_day + a_day / 10, 0.03);
    draft.excuse(0..2 * a_day, 0.2);
    // Once a week has been seen, whatever it gets wrong of a timetable it would get wrong every day.
    if draft.scheduled.iter().any(|&x| x > 0.0) {
        draft.blame.iter_mut().skip(8 * a_day).for_each(|blame| *blame *= 3.0);
    }
}

/// Whether each reading falls on a day off. The first of those, and the days after them, look like a fault.
fn weekends(dice: &mut Dice, draft: &mut Draft, days: &[f64]) -> Vec<bool> {
    let working_days = dice.pick(&[(5.0, 0.85), (6.0, 0.15)]);
    let is_off: Vec<_> = days.iter().map(|day| day % 7.0 >= working_days).collect();
    let a_day = (DAY / draft.gap) as usize;

    let began_on_one = is_off[..draft.len().min(2 * a_day)].contains(&true);
    for i in 0..draft.len().min(8 * a_day + a_day / 4) {
        if is_off[i] || is_off[i.saturating_sub(a_day / 8)] || (began_on_one && i < 5 * a_day) {
            draft.blame[i] = 0.0;
        }
    }
    is_off
}

fn traffic(dice: &mut Dice, draft: &mut Draft, days: &[f64]) {
    let a_day = DAY / draft.gap;
    let harmonics = dice.pick(&[(1, 0.25), (3, 0.35), (8, 0.4)]);
    let waves: Vec<_> =
        (1..=harmonics).map(f64::from).map(|h| (h, dice.normal() / h.powf(1.3), dice.between(0.0, 1.0))).collect();
    let curve = |day: f64| waves.iter().map(|(h, size, phase)| size * (TAU * (h * day + phase)).cos()).sum::<f64>();
    let table: Vec<_> = (0..=1440).map(|minute| curve(f64::from(minute) / 1440.0)).collect();
    let (low, high) = table.iter().fold((f64::MAX, f64::MIN), |(low, high), &x| (low.min(x), high.max(x)));
    let (size, night, lateness) = (dice.scale(2.0, 200.0), dice.scale(0.02, 0.6), dice.scale(1e-4, 0.015));
    let (swing, memory) = (dice.scale(0.005, 0.15), a_day * dice.scale(0.05, 2.0));
    let (moods, delays) = (dice.wander(draft.len(), memory), dice.wander(draft.len(), a_day));
    let is_off = if dice.chance(0.55) { weekends(dice, draft, days) } else { vec![false; draft.len()] };
    let (weekend, mut delays) = (dice.between(0.15, 0.9), delays);
    let mut share: Vec<_> = is_off.iter().map(|&is_off| if is_off { weekend } else { 1.0 }).collect();
    lag(&mut share, if dice.chance(0.5) { (a_day / 12.0).max(1.0) } else { 1.0 });
    lag(&mut delays, (a_day / 8.0).max(1.0));
    for i in 0..draft.len() {
        let minute = (days[i] + lateness * delays[i]).rem_euclid(1.0) * 1440.0;
        let (index, part) = ((minute as usize).min(1439), minute.fract());
        let x = table[index] * (1.0 - part) + table[index + 1] * part;
        let usual = size * share[i] * (night + (x - low) / (high - low));
        draft.pattern[i] += usual;
        draft.wander[i] += usual * (swing * moods[i]).exp_m1();
    }
}

/// A machine that runs in working hours.
fn shifts(dice: &mut Dice, draft: &mut Draft, days: &[f64]) {
    let round = if dice.chance(0.6) { 24.0 } else { 1440.0 };
    let (start, length) =
        ((dice.between(0.1, 0.35) * round).round() / round, (dice.between(0.25, 0.65) * round).round() / round);
    let is_off = if dice.chance(0.6) { weekends(dice, draft, days) } else { vec![false; draft.len()] };
    let slip = if dice.chance(0.4) { dice.scale(1e-3, 0.01) } else { 0.0 };
    // Even a strict timetable is out by a reading or two on the odd day.
    let lapse = |dice: &mut Dice| if dice.chance(0.08) { 1.5 * draft.gap.min(120.0) / DAY } else { 0.0 };
    let slips: Vec<_> = (0..=days[draft.len() - 1] as usize).map(|_| slip.max(lapse(dice)) * dice.normal()).collect();
    let is_on =
        |i: usize| !is_off[i] && (start..start + length).contains(&(days[i].fract() + slips[days[i] as usize] + 1e-9));
    let mut levels: Vec<_> = (0..draft.len()).map(|i| f64::from(is_on(i))).collect();
    if dice.chance(0.4) {
        let lowest = dice.between(0.2, 0.7);
        levels.iter_mut().zip(operating_points(dice, draft, lowest)).for_each(|(level, point)| *level *= point);
    }
    if dice.chance(0.5) {
        lag(&mut levels, dice.scale(120.0, 7200.0) / draft.gap);
    }
    let size = dice.scale(5.0, 300.0);
    add(&mut draft.pattern, &levels, size);
    add(&mut draft.scheduled, &levels, size);
}

fn sunlight(dice: &mut Dice, draft: &mut Draft, days: &[f64]) {
    let (size, cloudiness, memory) =
        (dice.scale(20.0, 300.0), dice.between(0.05, 0.35), dice.scale(1800.0, 40_000.0) / draft.gap);
    let (clouds, is_exact) = (dice.wander(draft.len(), memory), dice.chance(0.6));
    for i in 0..draft.len() {
        let sun = size * (-(TAU * days[i]).cos()).max(0.0);
        draft.pattern[i] += 0.8 * sun;
        draft.wander[i] += sun * ((0.8 + cloudiness * clouds[i]).clamp(0.1, 1.0) - 0.8);
        draft.noise[i] *= f64::from(sun > 0.0 && !is_exact);
    }
}

/// It runs every day, or more often, on a timer that may slip.
fn job(dice: &mut Dice, draft: &mut Draft, days: &[f64]) {
    let period = dice.pick(&[(DAY, 0.7), (DAY / 4.0, 0.12), (3600.0, 0.18)]).max(6.0 * draft.gap);
    let length = dice.scale(draft.gap, (period / 5.0).min(2.5 * 3600.0));
    let (size, variety) = (dice.scale(5.0, 150.0), dice.between(0.0, 0.2));
    let slip = if dice.chance(0.4) { dice.scale(30.0, 600.0).min(period / 20.0) } else { 0.0 };
    let round = dice.pick(&[(60.0, 0.5), (1800.0, 0.5)]);
    let mut due = (dice.between(0.0, period) / round).floor() * round - (days[0] * DAY).round() % period;
    for run in 0.. {
        let start = ((due + slip * dice.normal()) / draft.gap).ceil();
        due += period;
        if start >= draft.len() as f64 {
            break;
        } else if start >= 0.0 {
            let readings = (length * (variety * dice.normal()).exp() / draft.gap).round().max(1.0) as usize;
            let (start, size) = (start as usize, size * (variety * dice.normal()).exp());
            for i in start..draft.len().min(start + readings) {
                draft.pattern[i] += size;
                draft.scheduled[i] += size;
            }
            draft.excuse(start..start + 2 * readings + 10, ((run - 2) as f32 / 2.0).clamp(0.0, 1.0));
        }
    }
}

/// Busy hours are noisier, and a machine that is off may read exactly zero.
fn noise_follows_pattern(dice: &mut Dice, draft: &mut Draft) {
    if dice.chance(0.6) {
        let (power, rest) = (dice.between(0.4, 1.0), if dice.chance(0.4) { 0.0 } else { dice.scale(0.02, 0.5) });
        let top = draft.pattern.iter().copied().fold(1e-9, f64::max);
        draft.noise.iter_mut().zip(&draft.pattern).for_each(|(noise, x)| *noise *= (x / top + rest).powf(power));
    }
}

fn readout(dice: &mut Dice, draft: &mut Draft) {
    let level = draft.pattern[0] + draft.wander[0];
    draft.readout = match dice.between(0.0, 1.0) {
        ..0.13 => Readout::Rounded { step: dice.scale(0.3, 5.0) },
        // Counts cannot follow a stream far below zero.
        ..0.22 if deviation(&draft.wander) < 3.0 => Readout::Counted { rate: dice.scale(0.02, 200.0) },
        ..0.25 => Readout::Floored { floor: level + dice.between(-1.0, 1.5) },
        _ => Readout::Exact,
    };
}

/// Wild single readings, and stretches with none.
pub fn glitches(dice: &mut Dice, draft: &mut Draft, values: &mut [f64], faults: &[Fault]) {
    // A reading of a second is a sample, but one of minutes sums up a long time, so one wild value may be real trouble.
    let is_fast = draft.gap < 60.0;
    if dice.chance(if is_fast { 0.35 } else { 0.08 }) {
        let (rate, sentinel) = (dice.scale(if is_fast { 2e-4 } else { 2e-3 }, 6e-3), dice.chance(0.3));
        let (largest, mut seen) = (dice.pick(&[(100.0, 0.5), (1e4, 0.25), (1e13, 0.25)]), 0);
        let mut i = 0;
        while let Some(next) = Some(i + 3 + dice.exponential(1.0 / rate) as usize).filter(|&next| next < values.len()) {
            (i, seen) = (next, seen + 1);
            values[i] = if sentinel { -largest } else { values[i] + dice.sign() * dice.scale(6.0, largest) };
            draft.excuse(i..i + 4, if is_fast || seen > 5 { 1.0 } else { 0.0 });
        }
    }
    if dice.chance(0.15) {
        for _ in 0..1 + dice.below(3) {
            let start = dice.below(values.len());
            let end = values.len().min(start + dice.scale(2.0, 300.0) as usize);
            if !is_near_a_fault(faults, start, end) {
                values[start..end].fill(f64::NAN);
            }
        }
    }
    // It is updated less often than it is read, so it repeats itself in between.
    if dice.chance(0.03) {
        let (usual, mut left) = (dice.scale(0.5, 8.0), 0);
        for i in 1..values.len() {
            let is_held = left > 0 && !is_near_a_fault(faults, i, i);
            (values[i], left) =
                if is_held { (values[i - 1], left - 1) } else { (values[i], dice.exponential(usual) as usize) };
        }
    }
    if dice.chance(0.03) {
        values.iter_mut().filter(|_| dice.chance(0.3)).for_each(|value| *value = f64::NAN);
    }
}
