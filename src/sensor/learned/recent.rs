//! The last few hundred readings, the older ones merged, from which a change is dated and described.

use serde::{Deserialize, Serialize};

use crate::observation::Time;

const BLOCKS: usize = 16;
/// The readings in a block of each tier.
const LENGTHS: [u32; 3] = [1, 4, 32];

/// Means over consecutive readings.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Block {
    pub start: Time,
    /// In the sensor's own units.
    pub value: f64,
    /// What the season expected, and the size of the steps between readings, in the stream's units.
    pub seasonal: f32,
    pub step: f32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct Recent {
    count: u64,
    tiers: [[Block; BLOCKS]; 3],
}

impl Recent {
    #[inline(always)]
    pub fn push(&mut self, reading: Block) {
        self.tiers[0][self.count as usize % BLOCKS] = reading;
        self.count += 1;
        if self.count.is_multiple_of(LENGTHS[1].into()) {
            self.merge(1);
            if self.count.is_multiple_of(LENGTHS[2].into()) {
                self.merge(2);
            }
        }
    }

    #[inline(always)]
    fn merge(&mut self, tier: usize) {
        let parts = (LENGTHS[tier] / LENGTHS[tier - 1]) as usize;
        let first = (self.count / u64::from(LENGTHS[tier - 1])) as usize - parts;
        let blocks = &self.tiers[tier - 1][first % BLOCKS..][..parts];
        let (mut merged, share) = (Block { start: blocks[0].start, ..Block::default() }, 1.0 / parts as f32);
        for block in blocks {
            merged.value += block.value * f64::from(share);
            merged.seasonal += block.seasonal * share;
            merged.step += block.step * share;
        }
        self.tiers[tier][(first / parts) % BLOCKS] = merged;
    }

    /// One of the last sixteen readings. The newest is 0.
    #[inline(always)]
    pub fn reading(&self, ago: usize) -> &Block {
        &self.tiers[0][(self.count as usize).wrapping_sub(1 + ago) % BLOCKS]
    }

    /// About the last `readings`, as finely as they are kept, newest first, each block with its length.
    pub fn blocks(&self, readings: u32) -> Vec<(Block, u32)> {
        let (mut blocks, mut end) = (Vec::with_capacity(3 * BLOCKS), self.count);
        let first = self.count.saturating_sub(readings.into());
        for (tier, length) in LENGTHS.into_iter().map(u64::from).enumerate() {
            let oldest = (self.count / length).saturating_sub(BLOCKS as u64) * length;
            let stop = LENGTHS.get(tier + 1).map_or(oldest, |&next| oldest.next_multiple_of(next.into()));
            while end >= stop.max(first) + length && end.is_multiple_of(length) {
                end -= length;
                blocks.push((self.tiers[tier][(end / length) as usize % BLOCKS], length as u32));
            }
        }
        blocks
    }
}
