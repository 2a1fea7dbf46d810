//! Sums over parts of a table.

use fearless_simd::{Level, f64x4, prelude::*};

use super::simd::with_simd;
use super::table::{LANE_BITS, Quad, next_clear};

/// Folds `table` in half for each bit, noting the sum where that bit is set. Returns the sum of it all.
#[inline(always)]
pub(super) fn marginals<S: Simd>(simd: S, table: &mut [Quad], changed: &mut [f64]) -> f64 {
    for bit in (0..table.len().ilog2() as usize).rev() {
        let (low, high) = table[..2 << bit].split_at_mut(1 << bit);
        let mut sum = f64x4::splat(simd, -0.0);
        for (low, high) in low.iter_mut().zip(high) {
            let high = f64x4::load_array(simd, *high);
            *low = (f64x4::load_array(simd, *low) + high).to_array();
            sum += high;
        }
        changed[LANE_BITS + bit] = sum.reduce_sum();
    }
    let [neither, first, second, both] = table[0];
    changed.iter_mut().zip([first + both, second + both]).for_each(|(changed, sum)| *changed = sum);
    (neither + first) + (second + both)
}

/// Adds to `changed` the sum of the vectors that have each of the three bits set. Returns the sum of all eight.
#[inline(always)]
pub(super) fn add_marginals<S: Simd>(x: [f64x4<S>; 8], changed: &mut [f64x4<S>; 3]) -> f64x4<S> {
    let pairs = [x[0] + x[1], x[2] + x[3], x[4] + x[5], x[6] + x[7]];
    let upper = pairs[2] + pairs[3];
    changed[0] += (x[1] + x[3]) + (x[5] + x[7]);
    changed[1] += pairs[1] + pairs[3];
    changed[2] += upper;
    (pairs[0] + pairs[1]) + upper
}

/// The sum over the states whose bits under `mask` are those of `set`.
pub(super) fn sum_where(level: Level, table: &[f64], mask: u32, set: u32) -> f64 {
    let (table, mask, set) = (table.as_chunks::<4>().0, mask as usize, set as usize);
    let lanes = with_simd!(level, simd => {
        let (mut sum, mut i) = (f64x4::splat(simd, 0.0), 0);
        while let Some(&quad) = table.get(i | set >> LANE_BITS) {
            sum += f64x4::load_array(simd, quad);
            i = next_clear(i, mask >> LANE_BITS);
        }
        sum.to_array()
    });
    (0..4).filter(|lane| lane & mask == set % 4).map(|lane| lanes[lane]).sum()
}
