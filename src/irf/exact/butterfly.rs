//! `T` on a table: ageing a node is a butterfly over its bit of the index.

use fearless_simd::{f64x4, prelude::*};

use super::table::{PASS_BITS, Quad};
use crate::irf::FLOOR;

/// The floor is this much lower for each changed node, so that when states come back from it the simplest leads, and
/// the nodes that had nothing to do with it are not left at even odds.
pub(super) const FLOOR_PER_CHANGE: f64 = 1e-2;

/// One node's `T_j`, as `(x0, x1) ← (x0 + down · x1, x1 + up · x0)` and then a weight on `x0`, which joins `θ`.
/// Without recovery that leaves one multiply-add for each pair of states.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Flow {
    pub up: f64,
    pub down: f64,
    pub diagonal: f64,
}

impl Flow {
    pub const STILL: Self = Self { up: 0.0, down: 0.0, diagonal: 1.0 };
}

/// Writes the floor of a vector for each number of set bits in its index.
#[inline(always)]
pub(super) fn tabulate_floors<S: Simd>(simd: S, floors: &mut [Quad], total: f64) {
    let lanes = [1.0, FLOOR_PER_CHANGE, FLOOR_PER_CHANGE, FLOOR_PER_CHANGE * FLOOR_PER_CHANGE];
    let (lanes, mut floor) = (f64x4::load_array(simd, lanes) * total, FLOOR);
    for quad in floors {
        *quad = (lanes * floor).to_array();
        floor *= FLOOR_PER_CHANGE;
    }
}

/// What the first pass does besides: it floors each vector and ages the bits within it. That pass waits for memory, so
/// this is nearly free there.
#[derive(Clone, Copy)]
pub(super) struct Opening<'a> {
    pub lane_flows: [Flow; 2],
    /// By the number of set bits in a vector's row and column.
    pub floors: &'a [Quad],
}

impl Opening<'_> {
    #[inline(always)]
    pub fn apply<S: Simd, const N: usize>(&self, simd: S, x: &mut [f64x4<S>; N], column: usize) {
        let [first, second] = self.lane_flows;
        let first = f64x4::load_array(simd, [first.down, first.up, first.down, first.up]);
        let second = f64x4::load_array(simd, [second.down, second.down, second.up, second.up]);
        let floors = &self.floors[column.count_ones() as usize..][..=N.ilog2() as usize];
        for (row, x) in x.iter_mut().enumerate() {
            *x = x.max(f64x4::load_array(simd, floors[row.count_ones() as usize]));
            *x = x.slide_within_blocks::<1>(*x).mul_add(first, *x);
            *x = x.slide::<2>(*x).mul_add(second, *x);
        }
    }
}

/// The flows of the bits that index `N` vectors, ready in registers.
pub(super) struct Butterflies<S: Simd, const RECOVERS: bool, const N: usize>([[f64x4<S>; 2]; PASS_BITS]);

impl<S: Simd, const RECOVERS: bool, const N: usize> Butterflies<S, RECOVERS, N> {
    #[inline(always)]
    pub fn new(simd: S, flows: &[Flow]) -> Self {
        let mut splats = [[f64x4::splat(simd, 0.0); 2]; PASS_BITS];
        for (splats, flow) in splats.iter_mut().zip(&flows[..N.ilog2() as usize]) {
            *splats = [f64x4::splat(simd, flow.up), f64x4::splat(simd, flow.down)];
        }
        Self(splats)
    }

    #[inline(always)]
    pub fn apply(&self, x: &mut [f64x4<S>; N]) {
        for (bit, &[up, down]) in self.0[..N.ilog2() as usize].iter().enumerate() {
            for pair in 0..N / 2 {
                let off = (pair >> bit << (bit + 1)) | (pair & ((1 << bit) - 1));
                let (x0, x1) = (x[off], x[off | 1 << bit]);
                x[off | 1 << bit] = x0.mul_add(up, x1);
                if RECOVERS {
                    x[off] = x1.mul_add(down, x0);
                }
            }
        }
    }
}

/// One pass: ages the top bits of `span`, one for each flow.
#[inline(always)]
pub(super) fn age<S: Simd, const RECOVERS: bool>(simd: S, span: &mut [Quad], flows: &[Flow], opening: Option<Opening>) {
    match flows.len() {
        1 => age_rows::<S, RECOVERS, 2>(simd, rows(span), flows, opening),
        2 => age_rows::<S, RECOVERS, 4>(simd, rows(span), flows, opening),
        _ => age_rows::<S, RECOVERS, 8>(simd, rows(span), flows, opening),
    }
}

#[inline(always)]
pub(super) fn rows<const N: usize>(mut span: &mut [Quad]) -> [&mut [Quad]; N] {
    let len = span.len() / N;
    let mut rows: [&mut [Quad]; N] = std::array::from_fn(|_| Default::default());
    for row in &mut rows {
        (*row, span) = span.split_at_mut(len);
    }
    rows
}

#[inline(always)]
pub(super) fn age_rows<S: Simd, const RECOVERS: bool, const N: usize>(
    simd: S,
    mut rows: [&mut [Quad]; N],
    flows: &[Flow],
    opening: Option<Opening>,
) {
    let len = rows[0].len();
    assert!(rows.iter().all(|row| row.len() == len));
    let butterflies = Butterflies::<S, RECOVERS, N>::new(simd, flows);
    for column in 0..len {
        let mut x = [f64x4::splat(simd, 0.0); N];
        for (x, row) in x.iter_mut().zip(&rows) {
            *x = f64x4::load_array(simd, row[column]);
        }
        if let Some(opening) = &opening {
            opening.apply(simd, &mut x, column);
        }
        butterflies.apply(&mut x);
        for (x, row) in x.iter().zip(&mut rows) {
            row[column] = x.to_array();
        }
    }
}
