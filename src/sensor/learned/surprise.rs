//! Which statistic is nearest its bar, and how near.

use serde::{Deserialize, Serialize};

/// One of the statistics. A scale is named by the log of its block length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Witness {
    Jump,
    /// Of the envelope.
    Outside,
    Creep,
    /// Of a machine's states.
    Between,
    Overstay,
    Level(usize),
    Spread(usize),
}

/// The size of a share, with its last bits given over to its sign and its witness. The greater of two surprises is
/// then the greater integer, and picking it takes no branch, which on noise could not be predicted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Surprise(u32);

const WITNESS_BITS: u32 = 0b1_1111;
const SIGN_BIT: u32 = 0b10_0000;

impl Surprise {
    /// `share` is how far the statistic has got towards its bar: ±1 is there.
    #[inline(always)]
    pub fn new(share: f32, witness: Witness) -> Self {
        let code = match witness {
            Witness::Jump => 0,
            Witness::Outside => 1,
            Witness::Creep => 2,
            Witness::Between => 3,
            Witness::Overstay => 4,
            Witness::Level(k) => 8 + k as u32,
            Witness::Spread(k) => 16 + k as u32,
        };
        Self(
            share.abs().to_bits() & !(SIGN_BIT | WITNESS_BITS)
                | (u32::from(share.is_sign_negative()) * SIGN_BIT)
                | code,
        )
    }

    #[inline(always)]
    pub fn size(self) -> f32 {
        f32::from_bits(self.0 & !(SIGN_BIT | WITNESS_BITS))
    }

    pub fn share(self) -> f32 {
        if self.0 & SIGN_BIT == 0 { self.size() } else { -self.size() }
    }

    pub fn witness(self) -> Witness {
        match (self.0 & WITNESS_BITS) as usize {
            0 => Witness::Jump,
            1 => Witness::Outside,
            2 => Witness::Creep,
            3 => Witness::Between,
            4..8 => Witness::Overstay,
            code @ 8..16 => Witness::Level(code - 8),
            code @ 16.. => Witness::Spread(code - 16),
        }
    }
}
