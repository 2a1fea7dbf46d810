//! How a table of states is laid out and stored.

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize, Serializer};

/// Bits of a state that pick a lane of a vector. A table has at least these.
pub(super) const LANE_BITS: usize = 2;
/// Bits that one pass ages: eight vectors, which leaves registers for the coefficients.
pub(super) const PASS_BITS: usize = 3;
/// Bits that the last pass has in registers.
pub(super) const LEAF_BITS: usize = LANE_BITS + PASS_BITS;
/// `θ` is tabulated over these low bits, and the high bits only scale it unless a factor has nodes in both.
pub(in crate::irf) const BLOCK_BITS: usize = LEAF_BITS + PASS_BITS;
pub(super) const BLOCK_QUADS: usize = 1 << (BLOCK_BITS - LANE_BITS);

/// One vector's worth of states.
pub(super) type Quad = [f64; 1 << LANE_BITS];

/// Vectors on the stack, aligned as a [`Table`] is.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Quads<const N: usize>(pub [Quad; N]);

/// The next number after `i` that has no bit of `mask`.
#[inline(always)]
pub(super) fn next_clear(i: usize, mask: usize) -> usize {
    ((i | mask) + 1) & !mask
}

const CACHE_LINE: usize = 64;
const SLACK: usize = CACHE_LINE / size_of::<f64>() - 1;

/// Numbers that start on a cache line, so that no vector load straddles two.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "Vec<f64>")]
pub(super) struct Table {
    cells: Vec<f64>,
    start: usize,
}

impl Table {
    pub fn zeros(len: usize) -> Self {
        let mut cells = vec![0.0; len + SLACK];
        let start = cells.as_ptr().align_offset(CACHE_LINE).min(SLACK);
        cells.truncate(start + len);
        Self { cells, start }
    }

    fn copy_of(values: &[f64]) -> Self {
        let mut table = Self::zeros(values.len());
        table.copy_from_slice(values);
        table
    }
}

impl Deref for Table {
    type Target = [f64];

    #[inline]
    fn deref(&self) -> &[f64] {
        &self.cells[self.start..]
    }
}

impl DerefMut for Table {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.cells[self.start..]
    }
}

impl Clone for Table {
    fn clone(&self) -> Self {
        Self::copy_of(self)
    }
}

impl From<Vec<f64>> for Table {
    fn from(values: Vec<f64>) -> Self {
        Self::copy_of(&values)
    }
}

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.deref().serialize(serializer)
    }
}
