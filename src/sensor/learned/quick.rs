//! Arithmetic for the path of every reading, where no number is NaN.

/// `max`, `min` and `clamp` in one instruction each. The standard ones take five, to look after NaN.
pub trait Quick: PartialOrd + Sized {
    #[inline(always)]
    fn at_least(self, least: Self) -> Self {
        if self > least { self } else { least }
    }

    #[inline(always)]
    fn at_most(self, most: Self) -> Self {
        if self < most { self } else { most }
    }

    /// The ends may come in either order.
    #[inline(always)]
    fn between(self, a: Self, b: Self) -> Self
    where
        Self: Copy,
    {
        self.at_least(a.at_most(b)).at_most(a.at_least(b))
    }
}

impl Quick for f32 {}
impl Quick for f64 {}

/// Zero in place of a number that is fading towards the subnormal range, where arithmetic is slow.
#[inline(always)]
pub fn flush(x: f32) -> f32 {
    if x.abs() < 1e-18 { 0.0 } else { x }
}

/// The weight of the newest of `count` values in a mean that remembers `memory` of them.
#[inline(always)]
pub fn weight(count: u64, memory: u32) -> f32 {
    if count < memory.into() { 1.0 / count as u32 as f32 } else { 1.0 / memory as f32 }
}
