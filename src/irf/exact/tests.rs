//! The kernel against scalar arithmetic, at every SIMD level that this processor has.

use fearless_simd::{Level, Simd};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::kernel::{self, FLOOR_PER_CHANGE, Flow, Step, Theta};
use crate::irf::FLOOR;

fn levels() -> Vec<Level> {
    let best = Level::new();
    let mut levels = vec![Level::baseline(), best];
    #[cfg(target_arch = "x86_64")]
    levels.extend(best.as_sse4_2().map(Simd::level).into_iter().chain(best.as_avx2().map(Simd::level)));
    levels
}

fn scalar_step(table: &mut [f64], Step { flows, theta, total }: Step) {
    for (bit, flow) in flows.iter().enumerate() {
        for off in (0..table.len()).filter(|state| state >> bit & 1 == 0) {
            let (x0, x1) = (table[off], table[off | 1 << bit]);
            (table[off], table[off | 1 << bit]) = (x0 + flow.down * x1, x1 + flow.up * x0);
        }
    }
    let own = (0..).map(|bit| 1 << bit).zip(theta.own);
    let sets: Vec<_> = own.chain(theta.masks.iter().copied().zip(theta.weights)).collect();
    for (state, x) in (0u32..).zip(table) {
        *x = (*x / total).max(FLOOR * FLOOR_PER_CHANGE.powi(state.count_ones() as i32));
        sets.iter().filter(|(mask, _)| state & mask == 0).for_each(|(_, weight)| *x *= *weight);
    }
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found / expected - 1.0).abs() < 1e-11, "{found} against {expected}");
}

#[test]
fn every_level_agrees_with_scalar_arithmetic() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let sizes = (2..=15).flat_map(|bits| [(bits, false), (bits, true)]);
    for (bits, recovers) in sizes {
        // With flows this small, some states are left below the floor.
        let flow = |rng: &mut Xoshiro256PlusPlus| [0.0, 1e-90, rng.random()][rng.random_range(0..3)];
        let flows = (0..bits).map(|_| Flow { up: flow(&mut rng), down: if recovers { flow(&mut rng) } else { 0.0 } });
        let flows: Vec<_> = flows.collect();
        let masks = (0..2 * bits).map(|i| (0..2 + i % 3).fold(0, |mask, _| mask | 1u32 << rng.random_range(0..bits)));
        let mut masks: Vec<_> = masks.filter(|mask| mask.count_ones() > 1).collect();
        masks.sort_unstable();
        let weights: Vec<f64> = (0..bits + masks.len()).map(|_| rng.random_range(0.2..3.0)).collect();
        let before: Vec<f64> = (0..1 << bits).map(|_| 10f64.powf(rng.random_range(-250.0..3.0))).collect();
        let theta = Theta { own: &weights[..bits], masks: &masks, weights: &weights[bits..] };
        let step = Step { flows: &flows, theta, total: before.iter().sum() };

        let mut expected = before.clone();
        scalar_step(&mut expected, step);
        let sum_where = |mask: u32, set: u32| {
            (0..).zip(&expected).filter(|(state, _)| state & mask == set).map(|(_, x)| x).sum::<f64>()
        };
        for level in levels() {
            let (mut table, mut changed) = (before.clone(), vec![0.0; bits]);
            let total = kernel::step(level, &mut table, step, &mut kernel::scratch(bits), &mut changed);
            table.iter().zip(&expected).for_each(|(&found, &expected)| assert_close(found, expected));
            assert_close(total, sum_where(0, 0));
            (0..bits).for_each(|bit| assert_close(changed[bit], sum_where(1 << bit, 1 << bit)));
            for &mask in masks.iter().take(4) {
                let set = mask & rng.random::<u32>();
                assert_close(kernel::sum_where(level, &table, mask, set), sum_where(mask, set));
            }
        }
    }
}
