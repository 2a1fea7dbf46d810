//! The exact step on a table of `2^d` states, in SIMD chosen at run time.
//!
//! The sweep ages three bits a pass, from the top and depth first, so that all but the first passes find their data in
//! cache. The last pass also weighs by `θ` and adds up the marginals.

use fearless_simd::{Level, f64x4, prelude::*};
use rayon::prelude::*;

use super::butterfly::{Butterflies, Flow, Opening, age, age_rows, rows, tabulate_floors};
use super::simd::with_simd;
use super::sums::{add_marginals, marginals};
use super::table::{BLOCK_BITS, BLOCK_QUADS, LANE_BITS, LEAF_BITS, PASS_BITS, Quad, Quads, Table};
use super::theta::{BlockTheta, Theta, exp};
use crate::irf::MAX_EXACT_NODES;

/// Tables of this many bits take milliseconds and have outgrown one core's cache, so threads cost little.
const PARALLEL_BITS: usize = 21;
/// Columns of the first pass that a thread takes at a time.
const PARALLEL_COLUMNS: usize = 1 << 12;

/// One step's inputs. Taking the step clears them.
#[derive(Clone, Debug, Default)]
pub(super) struct Step {
    /// One for each bit.
    pub flows: Vec<Flow>,
    /// Whether any flow goes down.
    pub recovers: bool,
    /// One for each bit and then each set, none beyond ±700.
    pub log_ratios: Table,
    weights: Table,
    /// For each block, the scale of its `θ` and then its sum.
    blocks: Table,
}

/// The sums of a table.
pub(super) struct Sums<'a> {
    /// What the table adds up to. Dividing by it is left to the next step, which saves a pass.
    pub total: &'a mut f64,
    /// The sum where each bit is set.
    pub changed: &'a mut [f64],
}

/// What every pass of a sweep reads.
#[derive(Clone, Copy)]
struct Sweep<'a> {
    flows: &'a [Flow],
    theta: Theta<'a>,
    total: f64,
}

impl Step {
    pub fn new(bits: usize, sets: usize) -> Self {
        let weights = Table::zeros((bits + sets).next_multiple_of(4));
        let blocks = Table::zeros(if bits > BLOCK_BITS { (1 << (bits - BLOCK_BITS)).max(4) } else { 0 });
        Self { flows: vec![Flow::STILL; bits], recovers: false, log_ratios: weights.clone(), weights, blocks }
    }

    /// `table ← θ ⊙ T(max(table / total, floor))`, where `masks` are the sets of two or more bits, in rising order.
    #[inline]
    pub fn take(&mut self, level: Level, table: &mut [f64], masks: &[u32], sums: Sums) {
        let table = table.as_chunks_mut().0;
        // A table of one block gets code for its own size: there, loops cost more than even recovery's arithmetic.
        match (table.len(), std::mem::take(&mut self.recovers)) {
            (1, _) => with_simd!(level, simd => self.take_block::<_, 1, 1>(simd, table, masks, sums)),
            (2, _) => with_simd!(level, simd => self.take_block::<_, 2, 2>(simd, table, masks, sums)),
            (4, _) => with_simd!(level, simd => self.take_block::<_, 4, 4>(simd, table, masks, sums)),
            (8, _) => with_simd!(level, simd => self.take_block::<_, 8, 8>(simd, table, masks, sums)),
            (16, _) => with_simd!(level, simd => self.take_block::<_, 16, 8>(simd, table, masks, sums)),
            (32, _) => with_simd!(level, simd => self.take_block::<_, 32, 8>(simd, table, masks, sums)),
            (64, _) => with_simd!(level, simd => self.take_block::<_, 64, 8>(simd, table, masks, sums)),
            (_, true) => self.take_blocks::<true>(level, table, masks, sums),
            (_, false) => self.take_blocks::<false>(level, table, masks, sums),
        }
    }

    /// Turns the log-likelihood ratios into weights, and clears them.
    #[inline(always)]
    fn exponentiate<S: Simd>(&mut self, simd: S, bits: usize) {
        for (weights, log_ratios) in self.weights.as_chunks_mut().0.iter_mut().zip(self.log_ratios.as_chunks_mut().0) {
            *weights = exp(simd, -f64x4::load_array(simd, std::mem::take(log_ratios))).to_array();
        }
        for (weight, flow) in self.weights[..bits].iter_mut().zip(&self.flows[..bits]) {
            *weight *= flow.diagonal;
        }
    }

    #[inline(always)]
    fn take_block<S: Simd, const QUADS: usize, const LEAF: usize>(
        &mut self,
        simd: S,
        table: &mut [Quad],
        masks: &[u32],
        sums: Sums,
    ) {
        let bits = LANE_BITS + QUADS.ilog2() as usize;
        let (table, mut theta, mut floors) = (&mut table[..QUADS], Quads([[0.0; 4]; QUADS]), [[0.0; 4]; BLOCK_BITS]);
        self.exponentiate(simd, bits);
        let (flows, (own, weights)) = (&mut self.flows[..bits], self.weights.split_at(bits));
        tabulate_floors(simd, &mut floors[..=bits - LANE_BITS], *sums.total);
        let mut opening = Some(Opening { lane_flows: [flows[0], flows[1]], floors: &floors });
        if QUADS > LEAF {
            age::<S, true>(simd, table, &flows[LEAF_BITS..], opening.take());
        }
        Theta { own, masks, weights }.tabulate(simd, &mut theta.0);
        let (butterflies, scale) = (Butterflies::<S, true, LEAF>::new(simd, &flows[LANE_BITS..]), 1.0 / *sums.total);
        for (leaf, theta) in table.as_chunks_mut().0.iter_mut().zip(theta.0.as_chunks_mut().0) {
            let x = finish_leaf(simd, leaf, opening, &butterflies, theta, scale);
            // θ is no longer needed, and folding needs a copy.
            for (copy, x) in theta.iter_mut().zip(x) {
                *copy = x.to_array();
            }
        }
        *sums.total = marginals(simd, &mut theta.0, &mut sums.changed[..bits]);
        flows.fill(Flow::STILL);
    }

    fn take_blocks<const RECOVERS: bool>(&mut self, level: Level, table: &mut [Quad], masks: &[u32], sums: Sums) {
        let (bits, mut floors) = (self.flows.len(), Quads([[0.0; 4]; MAX_EXACT_NODES]));
        with_simd!(level, simd => self.exponentiate(simd, bits));
        let (own, weights) = self.weights.split_at(bits);
        let sweep = Sweep { flows: &self.flows, theta: Theta { own, masks, weights }, total: *sums.total };
        with_simd!(level, simd => {
            tabulate_floors(simd, &mut floors.0[..=bits - LANE_BITS], sweep.total);
            sweep.theta.tabulate_high(simd, self.blocks.as_chunks_mut().0);
        });
        let opening = Opening { lane_flows: [self.flows[0], self.flows[1]], floors: &floors.0 };
        let (blocks, padding) = self.blocks.split_at_mut(table.len() / BLOCK_QUADS);
        padding.fill(0.0);
        let low = if bits < PARALLEL_BITS {
            let top = &sweep.flows[bits.saturating_sub(PASS_BITS).max(BLOCK_BITS)..];
            with_simd!(level, simd => age::<_, RECOVERS>(simd, table, top, Some(opening)));
            with_simd!(level, simd => sweep.descend::<_, RECOVERS>(simd, table, bits - top.len(), 0, blocks))
        } else {
            sweep.in_parallel::<RECOVERS>(level, table, opening, blocks)
        };
        sums.changed[..BLOCK_BITS].copy_from_slice(&low);
        let high = &mut sums.changed[BLOCK_BITS..];
        *sums.total = with_simd!(level, simd => marginals(simd, self.blocks.as_chunks_mut().0, high));
        self.flows.fill(Flow::STILL);
    }
}

impl Sweep<'_> {
    /// The first pass in strips, and then each of its rows. Neither is cut by the number of threads, so the sums are
    /// rounded the same way with any.
    fn in_parallel<const RECOVERS: bool>(
        self,
        level: Level,
        table: &mut [Quad],
        opening: Opening,
        blocks: &mut [f64],
    ) -> [f64; BLOCK_BITS] {
        const ROWS: usize = 1 << PASS_BITS;
        let bits = self.flows.len() - PASS_BITS;
        let mut rest = rows::<ROWS>(table).map(|row| row.chunks_mut(PARALLEL_COLUMNS));
        let strips = (0..rest[0].len()).map(|_| rest.each_mut().map(|row| row.next().unwrap_or_default()));
        strips.collect::<Vec<_>>().into_par_iter().enumerate().for_each(|(index, strip)| {
            let opening = Opening { floors: &opening.floors[index.count_ones() as usize..], ..opening };
            with_simd!(level, simd => age_rows::<_, RECOVERS, ROWS>(simd, strip, &self.flows[bits..], Some(opening)));
        });
        let parts = table.par_chunks_mut(table.len() / ROWS).zip(blocks.par_chunks_mut(blocks.len() / ROWS));
        let sums = parts.enumerate().map(|(row, (table, blocks))| {
            with_simd!(level, simd => self.descend::<_, RECOVERS>(simd, table, bits, row << bits, blocks))
        });
        let sums: Vec<_> = sums.collect();
        std::array::from_fn(|bit| sums.iter().map(|sums| sums[bit]).sum())
    }

    /// Every pass but the first, over the part of the table that starts at state `start` and has `bits` left to age.
    /// Replaces each block's scale by its sum, and returns the sum where each of the blocks' own bits is set.
    #[inline(always)]
    fn descend<S: Simd, const RECOVERS: bool>(
        self,
        simd: S,
        table: &mut [Quad],
        bits: usize,
        start: usize,
        blocks: &mut [f64],
    ) -> [f64; BLOCK_BITS] {
        let (mut theta, per_total) = (BlockTheta::new(simd, self.theta), 1.0 / self.total);
        let (mut by_leaf, mut within_leaves) = ([[0.0; 4]; 1 << PASS_BITS], [f64x4::splat(simd, 0.0); PASS_BITS]);
        let moving = self.flows.iter().rev().fold(0, |bits, flow| bits << 1 | u32::from(*flow != Flow::STILL));
        let is_still = |bits: std::ops::Range<usize>| (moving % (1 << bits.end)) >> bits.start == 0;
        for (index, sum) in blocks.iter_mut().enumerate() {
            let (state, rest) = (start + (index << BLOCK_BITS), &mut table[index * BLOCK_QUADS..]);
            let mut high = bits;
            while high > BLOCK_BITS {
                let low = (high - PASS_BITS).max(BLOCK_BITS);
                if state % (1 << high) == 0 && !is_still(low..high) {
                    age::<S, RECOVERS>(simd, &mut rest[..1 << (high - LANE_BITS)], &self.flows[low..high], None);
                }
                high = low;
            }
            let block = &mut rest[..BLOCK_QUADS];
            if !is_still(LEAF_BITS..BLOCK_BITS) {
                age::<S, RECOVERS>(simd, block, &self.flows[LEAF_BITS..BLOCK_BITS], None);
            }
            let butterflies = Butterflies::<S, RECOVERS, 8>::new(simd, &self.flows[LANE_BITS..]);
            let (scale, mut total) = (*sum * per_total, f64x4::splat(simd, 0.0));
            let leaves = block.as_chunks_mut().0.iter_mut().zip(theta.of_block(simd, state as u32).as_chunks().0);
            for ((leaf, theta), by_leaf) in leaves.zip(&mut by_leaf) {
                let sum = add_marginals(finish_leaf(simd, leaf, None, &butterflies, theta, scale), &mut within_leaves);
                *by_leaf = (sum + f64x4::load_array(simd, *by_leaf)).to_array();
                total += sum;
            }
            *sum = total.reduce_sum();
        }
        let mut changed = [0.0; BLOCK_BITS];
        marginals(simd, &mut by_leaf, &mut changed);
        changed.copy_within(LANE_BITS..LEAF_BITS, LEAF_BITS);
        for (changed, sum) in changed[LANE_BITS..].iter_mut().zip(within_leaves) {
            *changed = sum.reduce_sum();
        }
        changed
    }
}

/// The last pass over `N` vectors: ages their bits and weighs them by `scale · theta`. Returns them too.
#[inline(always)]
fn finish_leaf<S: Simd, const RECOVERS: bool, const N: usize>(
    simd: S,
    leaf: &mut [Quad; N],
    opening: Option<Opening>,
    butterflies: &Butterflies<S, RECOVERS, N>,
    theta: &[Quad; N],
    scale: f64,
) -> [f64x4<S>; N] {
    let mut x = [f64x4::splat(simd, 0.0); N];
    for (x, quad) in x.iter_mut().zip(&*leaf) {
        *x = f64x4::load_array(simd, *quad);
    }
    if let Some(opening) = opening {
        opening.apply(simd, &mut x, 0);
    }
    butterflies.apply(&mut x);
    for ((x, quad), theta) in x.iter_mut().zip(leaf).zip(theta) {
        *x *= f64x4::load_array(simd, *theta) * scale;
        *quad = x.to_array();
    }
    x
}
