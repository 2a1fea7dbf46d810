//! The likelihood `θ` as a table.

use std::f64::consts::LOG2_E;

use fearless_simd::{f64x4, prelude::*};

use super::table::{LANE_BITS, Quad, next_clear};

/// `θ`, scaled to 1 where every node has changed: the product of the weights of the sets in which none has.
#[derive(Clone, Copy)]
pub(super) struct Theta<'a> {
    /// The weight of each bit alone.
    pub own: &'a [f64],
    /// Sets of two or more bits, in rising order.
    pub masks: &'a [u32],
    pub weights: &'a [f64],
}

impl Theta<'_> {
    #[inline(always)]
    fn sets(&self) -> impl Iterator<Item = (u32, f64)> {
        self.masks.iter().copied().zip(self.weights.iter().copied()).filter(|&(_, weight)| weight != 1.0)
    }

    #[inline(always)]
    pub fn tabulate<S: Simd>(&self, simd: S, table: &mut [Quad]) {
        tabulate(simd, table, self.own, self.sets());
    }

    /// Writes the part of `θ` that does not depend on the `LOW` lowest bits, indexed by the others.
    #[inline(always)]
    pub fn tabulate_high<S: Simd, const LOW: usize>(&self, simd: S, table: &mut [Quad]) {
        let sets = self.sets().filter(|(mask, _)| mask % (1 << LOW) == 0);
        tabulate(simd, table, &self.own[LOW..], sets.map(|(mask, weight)| (mask >> LOW, weight)));
    }

    /// Writes the rest of `θ`, indexed by the `LOW` lowest bits, where the others are those of `state`.
    #[inline(always)]
    pub fn tabulate_low<S: Simd, const LOW: usize>(&self, simd: S, table: &mut [Quad], state: u32) {
        // A set with a changed high bit weighs 1 throughout. Any other is here a set of its low bits.
        let across = || self.sets().filter(|&(mask, _)| mask >> LOW != 0 && mask & state == 0);
        let across = || across().map(|(mask, weight)| (mask % (1 << LOW), weight));
        let mut own = [1.0; LOW];
        own.copy_from_slice(&self.own[..LOW]);
        for (mask, weight) in across().filter(|(mask, _)| mask.is_power_of_two()) {
            own[mask.ilog2() as usize] *= weight;
        }
        tabulate(simd, table, &own, self.sets().take_while(|&(mask, _)| mask >> LOW == 0));
        for (mask, weight) in across().filter(|(mask, _)| mask.count_ones() > 1) {
            weigh(simd, table, mask, weight);
        }
    }

    /// The bits that `tabulate_low` depends on.
    #[inline(always)]
    pub fn border<const LOW: usize>(&self) -> u32 {
        self.sets().filter(|(mask, _)| mask % (1 << LOW) != 0).fold(0, |border, (mask, _)| border | mask)
    }
}

/// Doubles the table for each bit, and weighs each set as soon as its highest bit is there.
#[inline(always)]
fn tabulate<S: Simd>(simd: S, table: &mut [Quad], own: &[f64], mut sets: impl Iterator<Item = (u32, f64)>) {
    table[0] = (lanes(simd, 1, own[0]) * lanes(simd, 2, own.get(1).copied().unwrap_or(1.0))).to_array();
    let mut next = sets.next();
    for bit in 0..=table.len().ilog2() as usize {
        if bit > 0 {
            let (unchanged, changed) = table[..1 << bit].split_at_mut(1 << bit >> 1);
            let weight = own[LANE_BITS + bit - 1];
            for (unchanged, changed) in unchanged.iter_mut().zip(changed) {
                let quad = f64x4::load_array(simd, *unchanged);
                (*unchanged, *changed) = ((quad * weight).to_array(), quad.to_array());
            }
        }
        while let Some((mask, weight)) = next.filter(|(mask, _)| mask >> (LANE_BITS + bit) == 0) {
            weigh(simd, &mut table[..1 << bit], mask, weight);
            next = sets.next();
        }
    }
}

/// Multiplies the states in which no bit of `mask` is set.
#[inline(always)]
fn weigh<S: Simd>(simd: S, table: &mut [Quad], mask: u32, weight: f64) {
    let (weights, mut i) = (lanes(simd, mask, weight), 0);
    while let Some(quad) = table.get_mut(i) {
        *quad = (f64x4::load_array(simd, *quad) * weights).to_array();
        i = next_clear(i, mask as usize >> LANE_BITS);
    }
}

/// `weight` in the lanes that have no bit of `mask`, and 1 in the others.
#[inline(always)]
fn lanes<S: Simd>(simd: S, mask: u32, weight: f64) -> f64x4<S> {
    const CLEAR: [Quad; 4] = [[1.0; 4], [1.0, 0.0, 1.0, 0.0], [1.0, 1.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0]];
    let clear = f64x4::load_array(simd, CLEAR[mask as usize % 4]);
    clear.mul_add(weight, f64x4::splat(simd, 1.0) - clear)
}

/// `e^x` for `|x| ≤ 700`, as `2^k e^r` with `|r| ≤ ln 2 / 2`, where 14 terms of the series are exact to rounding.
#[inline(always)]
pub(super) fn exp<S: Simd>(simd: S, x: f64x4<S>) -> f64x4<S> {
    /// Adding this rounds to a whole number, and leaves that number's exponent field in the low bits.
    const ROUNDER: f64 = (3u64 << 51) as f64 + 1023.0;
    /// `ln 2` in two parts. The first is short enough for its multiples to be exact.
    const LN_2: [f64; 2] = [0.693_145_751_953_125, 1.428_606_820_309_417_3e-6];
    const SERIES: [f64; 14] = {
        let (mut terms, mut n) = ([1.0; 14], 1);
        while n < terms.len() {
            terms[n] = terms[n - 1] / n as f64;
            n += 1;
        }
        terms
    };
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let k = rounded - ROUNDER;
    let r = k.mul_add(-LN_2[1], k.mul_add(-LN_2[0], x));
    // In pairs, which halves the chain of operations that wait for each other.
    let (square, mut sum) = (r * r, f64x4::splat(simd, 0.0));
    for &[even, odd] in SERIES.as_chunks().0.iter().rev() {
        sum = sum.mul_add(square, r.mul_add(odd, even));
    }
    sum * f64x4::from_bits(rounded.to_bits() << 52)
}
