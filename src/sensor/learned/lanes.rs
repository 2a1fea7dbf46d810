//! The sensor's arithmetic: eight time scales side by side in one SIMD value, and quick logarithms.

use wide::{f32x8, i16x8, i32x8};

pub type Lanes = f32x8;

pub const LANES: usize = 8;
/// The readings that each lane's fast average remembers. The first lane is the reading itself, before lone spikes
/// are taken out.
pub const WINDOWS: [f32; LANES] = [1.0, 1.0, 2.5, 6.0, 15.0, 36.0, 90.0, 240.0];
/// A lane's baseline remembers this many times as much as its fast average.
pub const BASELINE: f32 = 8.0;
/// Added where a value could decay to a subnormal number, which some processors handle very slowly.
pub const TINY: f32 = 1e-20;

/// The weight that each average gives to the newest reading.
#[derive(Clone, Copy)]
pub struct Rates {
    pub fast: Lanes,
    pub slow: Lanes,
}

impl Rates {
    /// An average that has had fewer readings than it could remember is their plain mean.
    #[inline(always)]
    pub fn after(readings: u32) -> Self {
        let (fast, least) = (Lanes::ONE / Lanes::from_array(WINDOWS), Lanes::splat(1.0 / readings as f32));
        Self { fast: fast.fast_max(least), slow: (fast * (1.0 / BASELINE)).fast_max(least) }
    }
}

/// `max` and `min` for numbers that are never NaN. Each is one instruction, where those are five.
pub trait Bounded: PartialOrd + Sized {
    #[inline(always)]
    fn at_least(self, least: Self) -> Self {
        if self > least { self } else { least }
    }

    #[inline(always)]
    fn at_most(self, most: Self) -> Self {
        if self < most { self } else { most }
    }
}

impl Bounded for f32 {}
impl Bounded for f64 {}

/// To within 0.09, from the bits of a positive number. It is the same on every processor, which `ln` is not.
#[inline(always)]
pub fn log2(x: Lanes) -> Lanes {
    let bits: i32x8 = x.to_bits().cast_signed();
    (bits - i32x8::splat(1f32.to_bits() as i32)).round_float() * (1.0 / (1 << 23) as f32)
}

/// [`log2`] of one number.
#[inline(always)]
pub fn rough_log2(x: f32) -> f32 {
    (x.to_bits() as i32 - 1f32.to_bits() as i32) as f32 * (1.0 / (1 << 23) as f32)
}

/// Leaves small numbers as they are and takes the logarithm of large ones, keeping the sign.
#[inline(always)]
pub fn squash(x: Lanes) -> Lanes {
    log2(x.abs().fast_min(Lanes::splat(1023.0)) + 1.0).copysign(x)
}

/// The upper halves of numbers that are not negative. They sort as integers do, and 128 less is half as much.
#[inline(always)]
pub fn narrow(x: Lanes) -> i16x8 {
    let bits: i32x8 = x.to_bits().cast_signed();
    i16x8::from_i32x8_saturate(bits >> 16)
}

#[inline(always)]
pub fn widen(halves: i16x8) -> Lanes {
    let bits: i32x8 = i32x8::from_i16x8(halves) << 16;
    Lanes::from_bits(bits.cast_unsigned())
}

/// The lower of two in the middle.
pub fn median<T: Copy + Into<f64>>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut values: Vec<_> = values.collect();
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, |&a, &b| a.into().total_cmp(&b.into())).1)
}
