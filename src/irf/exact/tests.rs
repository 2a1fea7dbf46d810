//! The kernel against scalar arithmetic, with the best SIMD that this processor has and the least that any has.

use fearless_simd::{Level, f64x4, prelude::*};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::butterfly::{FLOOR_PER_CHANGE, Flow};
use super::kernel::{Step, Sums};
use super::simd::with_simd;
use super::{sums, theta};
use crate::irf::FLOOR;

fn scalar_step(table: &mut [f64], step: &Step, masks: &[u32]) {
    let total: f64 = table.iter().sum();
    for (state, x) in table.iter_mut().enumerate() {
        *x = (*x / total).max(FLOOR * FLOOR_PER_CHANGE.powi(state.count_ones() as i32));
    }
    for (bit, flow) in step.flows.iter().enumerate() {
        for off in (0..table.len()).filter(|state| state >> bit & 1 == 0) {
            let (x0, x1) = (table[off], table[off | 1 << bit]);
            (table[off], table[off | 1 << bit]) = ((x0 + flow.down * x1) * flow.diagonal, x1 + flow.up * x0);
        }
    }
    let sets = (0..step.flows.len()).map(|bit| 1 << bit).chain(masks.iter().copied());
    for (mask, weight) in sets.zip(step.log_ratios.iter().map(|log_ratio| (-log_ratio).exp())) {
        (0..).zip(&mut *table).filter(|(state, _)| state & mask == 0).for_each(|(_, x)| *x *= weight);
    }
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found / expected - 1.0).abs() < 1e-11, "{found} against {expected}");
}

#[test]
fn every_level_agrees_with_scalar_arithmetic() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let sizes = (2..=15).flat_map(|bits| [(bits, false), (bits, true)]).chain([(21, true)]);
    for (bits, recovers) in sizes {
        let masks = (0..2 * bits).map(|i| (0..2 + i % 3).fold(0, |mask, _| mask | 1u32 << rng.random_range(0..bits)));
        let mut masks: Vec<_> = masks.filter(|mask| mask.count_ones() > 1).collect();
        masks.sort_unstable();
        let mut step = Step::new(bits, masks.len());
        step.recovers = recovers;
        // With flows this small, some states are left at the floor.
        for flow in step.flows.iter_mut() {
            let [up, down] = [(); 2].map(|()| [0.0, 1e-90, rng.random()][rng.random_range(0..3)]);
            let moving = Flow { up, down: if recovers { down } else { 0.0 }, diagonal: 1.0 - up / 2.0 };
            *flow = if rng.random_bool(0.7) { moving } else { Flow::STILL };
        }
        step.log_ratios[..bits + masks.len()].fill_with(|| rng.random_range(-2.0..2.0));
        let before: Vec<f64> = (0..1 << bits).map(|_| 10f64.powi(rng.random_range(-250..3))).collect();

        let mut expected = before.clone();
        scalar_step(&mut expected, &step, &masks);
        let sum_where = |mask: u32, set: u32| {
            (0..).zip(&expected).filter(|(state, _)| state & mask == set).map(|(_, x)| x).sum::<f64>()
        };
        let marginals: Vec<_> = (0..bits).map(|bit| sum_where(1 << bit, 1 << bit)).collect();
        for level in [Level::baseline(), Level::new()] {
            let (mut table, mut total, mut changed) = (before.clone(), before.iter().sum(), vec![0.0; bits]);
            step.clone().take(level, &mut table, &masks, Sums { total: &mut total, changed: &mut changed });
            for (&found, &expected) in table.iter().zip(&expected).chain(changed.iter().zip(&marginals)) {
                assert_close(found, expected);
            }
            assert_close(total, sum_where(0, 0));
            for &mask in masks.iter().take(3) {
                let set = mask & rng.random::<u32>();
                assert_close(sums::sum_where(level, &table, mask, set), sum_where(mask, set));
            }
        }
    }
}

#[test]
fn exp_is_right_to_rounding() {
    for (level, i) in
        [Level::baseline(), Level::new()].into_iter().flat_map(|level| (-7000..=7000).map(move |i| (level, i)))
    {
        let x = f64::from(i) / 10.0;
        let found = with_simd!(level, simd => theta::exp(simd, f64x4::splat(simd, x))[0]);
        assert!((found / x.exp() - 1.0).abs() <= if i == 0 { 0.0 } else { 1e-15 }, "e^{x} is not {found}");
    }
}
