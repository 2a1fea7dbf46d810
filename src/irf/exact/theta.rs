//! The likelihood `θ` as a table.

use std::f64::consts::LOG2_E;

use fearless_simd::{f64x4, prelude::*};

use super::table::{BLOCK_BITS, BLOCK_QUADS, LANE_BITS, LEAF_BITS, Quad, Quads, next_clear};
use crate::irf::MAX_EXACT_NODES;

const BLOCK_MASK: u32 = (1 << BLOCK_BITS) - 1;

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

    /// Writes the part of `θ` that is the same throughout a block, for each block.
    #[inline(always)]
    pub fn tabulate_high<S: Simd>(&self, simd: S, table: &mut [Quad]) {
        let sets = self.sets().filter(|(mask, _)| mask & BLOCK_MASK == 0);
        tabulate(simd, table, &self.own[BLOCK_BITS..], sets.map(|(mask, weight)| (mask >> BLOCK_BITS, weight)));
    }

    /// The sets that have bits both within a block and above it.
    #[inline(always)]
    fn across(&self) -> impl Iterator<Item = (u32, f64)> {
        self.sets().filter(|&(mask, _)| mask > BLOCK_MASK && mask & BLOCK_MASK != 0)
    }
}

/// The part of `θ` that varies within a block. A set that has a changed bit above the block weighs 1 throughout,
/// and any other is there a set of its low bits.
pub(super) struct BlockTheta<'a> {
    theta: Theta<'a>,
    /// From the bits and sets that lie within a block.
    inner: Quads<BLOCK_QUADS>,
    /// For each high bit, the weight of its edge to each low one.
    edges: [[f64; BLOCK_BITS]; MAX_EXACT_NODES - BLOCK_BITS],
    has_wide_sets: bool,
    /// The high bits that matter, and their state in `table`.
    border: u32,
    state: Option<u32>,
    table: Quads<BLOCK_QUADS>,
}

impl<'a> BlockTheta<'a> {
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, theta: Theta<'a>) -> Self {
        let (table, edges) = (Quads([[0.0; 4]; BLOCK_QUADS]), [[1.0; BLOCK_BITS]; MAX_EXACT_NODES - BLOCK_BITS]);
        let mut new = Self { theta, inner: table, edges, has_wide_sets: false, border: 0, state: None, table };
        tabulate(simd, &mut new.inner.0, theta.own, theta.sets().take_while(|&(mask, _)| mask <= BLOCK_MASK));
        for (mask, weight) in theta.across() {
            new.border |= mask & !BLOCK_MASK;
            match mask.count_ones() {
                2 => new.edges[mask.ilog2() as usize - BLOCK_BITS][mask.trailing_zeros() as usize] *= weight,
                _ => new.has_wide_sets = true,
            }
        }
        new
    }

    /// For the block that starts at `state`.
    #[inline(always)]
    pub fn of_block<S: Simd>(&mut self, simd: S, state: u32) -> &[Quad] {
        if self.state.replace(state & self.border) != Some(state & self.border) {
            self.tabulate(simd, state);
        }
        &self.table.0
    }

    #[inline(always)]
    fn tabulate<S: Simd>(&mut self, simd: S, state: u32) {
        let (mut own, mut unchanged) = ([1.0; BLOCK_BITS], (self.border & !state) >> BLOCK_BITS);
        while unchanged != 0 {
            own.iter_mut().zip(&self.edges[unchanged.trailing_zeros() as usize]).for_each(|(own, edge)| *own *= edge);
            unchanged &= unchanged - 1;
        }
        let (mut within_leaf, mut by_leaf) = ([[0.0; 4]; 8], [[0.0; 4]; 2]);
        tabulate(simd, &mut within_leaf, &own[..LEAF_BITS], std::iter::empty());
        tabulate(simd, &mut by_leaf, &own[LEAF_BITS..], std::iter::empty());
        let leaves = self.table.0.chunks_exact_mut(8).zip(self.inner.0.chunks_exact(8));
        for ((leaf, inner), &scale) in leaves.zip(by_leaf.as_flattened()) {
            for ((quad, &inner), &within) in leaf.iter_mut().zip(inner).zip(&within_leaf) {
                *quad = (f64x4::load_array(simd, inner) * f64x4::load_array(simd, within) * scale).to_array();
            }
        }
        if self.has_wide_sets {
            for (mask, weight) in self.theta.across().filter(|(mask, _)| mask.count_ones() > 2 && mask & state == 0) {
                weigh(simd, &mut self.table.0, mask & BLOCK_MASK, weight);
            }
        }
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
