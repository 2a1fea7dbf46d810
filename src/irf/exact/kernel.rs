//! The exact step on a table of `2^d` states, in SIMD chosen at run time.
//!
//! Ageing one node is a butterfly over one bit of the index. The sweep takes three bits a pass, from the top and depth
//! first, so that the data is in cache for all but the first passes. The last pass ages the five lowest bits in
//! registers and also floors, weighs by `θ` and adds up the marginals.

use fearless_simd::{Level, dispatch, f64x4, prelude::*};

use super::table::Table;
use crate::irf::FLOOR;

/// Bits of the index that pick a lane of a vector. A table has at least these.
pub(super) const LANE_BITS: usize = 2;
/// Bits that one pass ages: eight vectors, which leaves registers for the coefficients.
const PASS_BITS: usize = 3;
/// Bits that the last pass ages.
const LEAF_BITS: usize = LANE_BITS + PASS_BITS;
/// `θ` is tabulated over these low bits, and the high bits only scale it unless a factor has nodes in both.
pub(in crate::irf) const BLOCK_BITS: usize = LEAF_BITS + PASS_BITS;
const BLOCK_MASK: u32 = (1 << BLOCK_BITS) - 1;

/// The floor is this much lower for each changed node, so that when states come back from it, the simplest leads and
/// the nodes that had nothing to do with it are not left at even odds.
pub(super) const FLOOR_PER_CHANGE: f64 = 1e-2;

type Quad = [f64; 4];

/// One node's `T_j` with its diagonal moved into `θ`: `(x0, x1) ← (x0 + down · x1, x1 + up · x0)`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Flow {
    pub up: f64,
    pub down: f64,
}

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
}

/// One step's inputs.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    /// One for each bit.
    pub flows: &'a [Flow],
    pub theta: Theta<'a>,
    /// What the table adds up to. Dividing by it is left to the next step, which saves a pass.
    pub total: f64,
}

/// Working space for a table of this many bits.
pub(super) fn scratch(bits: usize) -> Table {
    let high = if bits > BLOCK_BITS { 2 << (bits - BLOCK_BITS).max(LANE_BITS) } else { 0 };
    Table::zeros((2 << bits.min(BLOCK_BITS)) + high + 4 * (bits - LANE_BITS + 1))
}

/// `table ← max(T(table) / total, floor) ⊙ θ`. Returns its sum, and fills `changed` with the sum where each bit is set.
pub(super) fn step(level: Level, table: &mut [f64], step: Step, scratch: &mut [f64], changed: &mut [f64]) -> f64 {
    let (table, scratch) = (table.as_chunks_mut().0, scratch.as_chunks_mut().0);
    if step.flows.iter().any(|flow| flow.down != 0.0) {
        dispatch!(level, simd => sweep::<_, true>(simd, table, step, scratch, changed))
    } else {
        dispatch!(level, simd => sweep::<_, false>(simd, table, step, scratch, changed))
    }
}

#[inline(always)]
fn sweep<S: Simd, const RECOVERS: bool>(
    simd: S,
    table: &mut [Quad],
    step: Step,
    scratch: &mut [Quad],
    changed: &mut [f64],
) -> f64 {
    let bits = step.flows.len();
    let (scratch, floors) = scratch.split_at_mut(scratch.len() - (bits - LANE_BITS + 1));
    tabulate_floors(simd, floors, step.total);
    let block_len = table.len().min(1 << (BLOCK_BITS - LANE_BITS));
    let (theta, scratch) = scratch.split_at_mut(block_len);
    let (columns, scratch) = scratch.split_at_mut(block_len);
    columns.fill([0.0; 4]);
    if bits <= BLOCK_BITS {
        tabulate(simd, theta, step.theta.own, step.theta.sets());
        finish_block::<S, RECOVERS>(simd, table, step.flows, floors, 1.0 / step.total, theta, columns);
        return marginals(simd, columns, changed);
    }

    let (scales, totals) = scratch.split_at_mut(scratch.len() / 2);
    let high_sets = step.theta.sets().filter(|(mask, _)| mask & BLOCK_MASK == 0);
    tabulate(simd, scales, &step.theta.own[BLOCK_BITS..], high_sets.map(|(mask, weight)| (mask >> BLOCK_BITS, weight)));
    let border = step.theta.sets().filter(|(mask, _)| mask & BLOCK_MASK != 0).fold(0, |all, (mask, _)| all | mask);
    totals.fill([0.0; 4]);
    let mut tabulated = None;
    for block in 0..table.len() / block_len {
        let (state, rest) = (block << BLOCK_BITS, &mut table[block * block_len..]);
        for low in (BLOCK_BITS..bits).step_by(PASS_BITS).rev() {
            let high = bits.min(low + PASS_BITS);
            if state % (1 << high) == 0 {
                age::<S, RECOVERS>(simd, &mut rest[..1 << (high - LANE_BITS)], &step.flows[low..high]);
            }
        }
        if tabulated.replace(state as u32 & border) != Some(state as u32 & border) {
            tabulate_block(simd, theta, step.theta, state as u32);
        }
        let (scale, floors) = (scales.as_flattened()[block] / step.total, &floors[block.count_ones() as usize..]);
        totals.as_flattened_mut()[block] =
            finish_block::<S, RECOVERS>(simd, &mut rest[..block_len], step.flows, floors, scale, theta, columns);
    }
    let (low, high) = changed.split_at_mut(BLOCK_BITS);
    marginals(simd, totals, high);
    marginals(simd, columns, low)
}

/// Ages the top bits of `span`, one for each flow.
#[inline(always)]
fn age<S: Simd, const RECOVERS: bool>(simd: S, span: &mut [Quad], flows: &[Flow]) {
    if flows.iter().all(|flow| *flow == Flow::default()) {
        return;
    }
    match flows.len() {
        1 => age_rows::<S, RECOVERS, 2>(simd, rows(span), flows),
        2 => age_rows::<S, RECOVERS, 4>(simd, rows(span), flows),
        _ => age_rows::<S, RECOVERS, 8>(simd, rows(span), flows),
    }
}

#[inline(always)]
fn rows<const N: usize>(mut span: &mut [Quad]) -> [&mut [Quad]; N] {
    let len = span.len() / N;
    std::array::from_fn(|_| span.split_off_mut(..len).unwrap_or_default())
}

#[inline(always)]
fn age_rows<S: Simd, const RECOVERS: bool, const N: usize>(simd: S, rows: [&mut [Quad]; N], flows: &[Flow]) {
    let len = rows[0].len();
    assert!(rows.iter().all(|row| row.len() == len));
    let flows = splat_flows::<S, N>(simd, flows);
    for column in 0..len {
        let mut x = [f64x4::splat(simd, 0.0); N];
        for row in 0..N {
            x[row] = f64x4::load_array(simd, rows[row][column]);
        }
        butterflies::<S, RECOVERS, N>(&mut x, &flows);
        for row in 0..N {
            rows[row][column] = x[row].to_array();
        }
    }
}

/// `[up, down]` for each of the bits that index `N` vectors.
#[inline(always)]
fn splat_flows<S: Simd, const N: usize>(simd: S, flows: &[Flow]) -> [[f64x4<S>; 2]; PASS_BITS] {
    let mut splats = [[f64x4::splat(simd, 0.0); 2]; PASS_BITS];
    for bit in 0..N.ilog2() as usize {
        splats[bit] = [f64x4::splat(simd, flows[bit].up), f64x4::splat(simd, flows[bit].down)];
    }
    splats
}

#[inline(always)]
fn butterflies<S: Simd, const RECOVERS: bool, const N: usize>(
    x: &mut [f64x4<S>; N],
    flows: &[[f64x4<S>; 2]; PASS_BITS],
) {
    for (bit, &[up, down]) in flows[..N.ilog2() as usize].iter().enumerate() {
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

/// Ages a block's own bits, floors it, weighs it by `scale · theta` and adds it to `columns`. Returns its sum.
#[inline(always)]
fn finish_block<S: Simd, const RECOVERS: bool>(
    simd: S,
    block: &mut [Quad],
    flows: &[Flow],
    floors: &[Quad],
    scale: f64,
    theta: &[Quad],
    columns: &mut [Quad],
) -> f64 {
    match block.len() {
        1 => leaves::<S, RECOVERS, 1>(simd, block, flows, floors, scale, theta, columns),
        2 => leaves::<S, RECOVERS, 2>(simd, block, flows, floors, scale, theta, columns),
        4 => leaves::<S, RECOVERS, 4>(simd, block, flows, floors, scale, theta, columns),
        len => {
            age::<S, RECOVERS>(simd, block, &flows[LEAF_BITS..LANE_BITS + len.ilog2() as usize]);
            leaves::<S, RECOVERS, 8>(simd, block, flows, floors, scale, theta, columns)
        }
    }
}

#[inline(always)]
fn leaves<S: Simd, const RECOVERS: bool, const N: usize>(
    simd: S,
    block: &mut [Quad],
    flows: &[Flow],
    floors: &[Quad],
    scale: f64,
    theta: &[Quad],
    columns: &mut [Quad],
) -> f64 {
    let (first, second) = (flows[0], flows[1]);
    let first = f64x4::load_array(simd, [first.down, first.up, first.down, first.up]);
    let second = f64x4::load_array(simd, [second.down, second.down, second.up, second.up]);
    let flows = splat_flows::<S, N>(simd, &flows[LANE_BITS..]);
    let mut total = f64x4::splat(simd, 0.0);
    let leaves = block.as_chunks_mut::<N>().0.iter_mut().zip(theta.as_chunks::<N>().0);
    for (index, ((leaf, theta), columns)) in leaves.zip(columns.as_chunks_mut::<N>().0).enumerate() {
        let floors = &floors[index.count_ones() as usize..][..=N.ilog2() as usize];
        let mut x = [f64x4::splat(simd, 0.0); N];
        for i in 0..N {
            let quad = f64x4::load_array(simd, leaf[i]);
            let quad = quad.slide_within_blocks::<1>(quad).mul_add(first, quad);
            x[i] = quad.slide::<2>(quad).mul_add(second, quad);
        }
        butterflies::<S, RECOVERS, N>(&mut x, &flows);
        let mut sum = f64x4::splat(simd, -0.0);
        for i in 0..N {
            let floor = f64x4::load_array(simd, floors[i.count_ones() as usize]);
            let quad = x[i].max(floor) * (f64x4::load_array(simd, theta[i]) * scale);
            leaf[i] = quad.to_array();
            columns[i] = (quad + f64x4::load_array(simd, columns[i])).to_array();
            sum += quad;
        }
        total += sum;
    }
    total.reduce_sum()
}

/// Writes the floor of a vector for each number of set bits in its index.
#[inline(always)]
fn tabulate_floors<S: Simd>(simd: S, floors: &mut [Quad], total: f64) {
    let lanes = [1.0, FLOOR_PER_CHANGE, FLOOR_PER_CHANGE, FLOOR_PER_CHANGE * FLOOR_PER_CHANGE];
    let mut floor = f64x4::load_array(simd, lanes) * (FLOOR * total);
    for quad in floors {
        *quad = floor.to_array();
        floor *= FLOOR_PER_CHANGE;
    }
}

/// Writes the part of `θ` that varies within the block that starts at `state`.
#[inline(always)]
fn tabulate_block<S: Simd>(simd: S, table: &mut [Quad], theta: Theta, state: u32) {
    // A set with a changed high bit weighs 1 throughout. Any other is, in this block, a set of its low bits.
    let across = || theta.sets().filter(|&(mask, _)| mask > BLOCK_MASK && mask & state == 0);
    let across = || across().map(|(mask, weight)| (mask & BLOCK_MASK, weight));
    let mut own = [1.0; BLOCK_BITS];
    own.copy_from_slice(&theta.own[..BLOCK_BITS]);
    for (mask, weight) in across().filter(|(mask, _)| mask.is_power_of_two()) {
        own[mask.ilog2() as usize] *= weight;
    }
    tabulate(simd, table, &own, theta.sets().take_while(|&(mask, _)| mask <= BLOCK_MASK));
    for (mask, weight) in across().filter(|(mask, _)| mask.count_ones() > 1) {
        weigh(simd, table, mask, weight);
    }
}

/// Writes `θ` by doubling the table for each bit, and weighs each set as soon as its highest bit is there.
#[inline(always)]
fn tabulate<S: Simd>(simd: S, table: &mut [Quad], own: &[f64], sets: impl Iterator<Item = (u32, f64)>) {
    let (first, second) = (own[0], own.get(1).copied().unwrap_or(1.0));
    table[0] = [first * second, second, first, 1.0];
    let mut len = 1;
    for (mask, weight) in sets {
        while 4 * len <= mask as usize {
            len = double(simd, table, len, own);
        }
        weigh(simd, &mut table[..len], mask, weight);
    }
    while len < table.len() {
        len = double(simd, table, len, own);
    }
}

#[inline(always)]
fn double<S: Simd>(simd: S, table: &mut [Quad], len: usize, own: &[f64]) -> usize {
    let weight = own[LANE_BITS + len.trailing_zeros() as usize];
    let (unchanged, changed) = table.split_at_mut(len);
    for (unchanged, changed) in unchanged.iter_mut().zip(changed) {
        let quad = f64x4::load_array(simd, *unchanged);
        (*unchanged, *changed) = ((quad * weight).to_array(), quad.to_array());
    }
    2 * len
}

/// Multiplies the states in which no bit of `mask` is set.
#[inline(always)]
fn weigh<S: Simd>(simd: S, table: &mut [Quad], mask: u32, weight: f64) {
    let clear = f64x4::load_array(simd, CLEAR_LANES[mask as usize % 4]);
    let weights = clear.simd_gt(0.0).select(f64x4::splat(simd, weight), f64x4::splat(simd, 1.0));
    let mut i = 0;
    while let Some(quad) = table.get_mut(i) {
        *quad = (f64x4::load_array(simd, *quad) * weights).to_array();
        i = next_clear(i, mask as usize >> LANE_BITS);
    }
}

/// For each mask of the lane bits, 1 in the lanes that have none of them.
const CLEAR_LANES: [Quad; 4] = [[1.0; 4], [1.0, 0.0, 1.0, 0.0], [1.0, 1.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0]];

/// The next number after `i` that has no bit of `mask`.
#[inline(always)]
fn next_clear(i: usize, mask: usize) -> usize {
    ((i | mask) + 1) & !mask
}

/// Folds `table` in half for each bit, noting the sum where that bit is set. Returns the sum of it all.
#[inline(always)]
fn marginals<S: Simd>(simd: S, mut table: &mut [Quad], changed: &mut [f64]) -> f64 {
    while table.len() > 1 {
        let (low, high) = table.split_at_mut(table.len() / 2);
        let mut sum = f64x4::splat(simd, -0.0);
        for (low, high) in low.iter_mut().zip(high) {
            let high = f64x4::load_array(simd, *high);
            *low = (f64x4::load_array(simd, *low) + high).to_array();
            sum += high;
        }
        changed[LANE_BITS + low.len().trailing_zeros() as usize] = sum.reduce_sum();
        table = low;
    }
    let [neither, first, second, both] = table[0];
    changed.iter_mut().zip([first + both, second + both]).for_each(|(changed, sum)| *changed = sum);
    (neither + first) + (second + both)
}

/// The sum over the states whose bits under `mask` are those of `set`.
pub(super) fn sum_where(level: Level, table: &[f64], mask: u32, set: u32) -> f64 {
    let (table, mask) = (table.as_chunks::<4>().0, mask as usize);
    let offset = set as usize;
    let lanes = dispatch!(level, simd => {
        let (mut sum, mut i) = (f64x4::splat(simd, 0.0), 0);
        while let Some(&quad) = table.get(i | offset >> LANE_BITS) {
            sum += f64x4::load_array(simd, quad);
            i = next_clear(i, mask >> LANE_BITS);
        }
        sum.to_array()
    });
    (0..4).filter(|lane| lane & mask == offset % 4).map(|lane| lanes[lane]).sum()
}
