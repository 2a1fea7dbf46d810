//! Picks the instruction set at run time.

/// Runs `$work` compiled for the best vectors that `$level` has. The kernels use 256 bits at most, so on x86-64 two
/// copies of them do as well as the four that `fearless_simd::dispatch!` would build.
#[cfg(target_arch = "x86_64")]
macro_rules! with_simd {
    ($level:expr, $simd:ident => $work:expr) => {
        match ($level.as_avx2(), $level.as_sse2()) {
            (Some($simd), _) => fearless_simd::Simd::vectorize(
                $simd,
                #[inline(always)]
                || $work,
            ),
            (None, Some($simd)) => fearless_simd::Simd::vectorize(
                $simd,
                #[inline(always)]
                || $work,
            ),
            (None, None) => unreachable!("every x86-64 processor has SSE2"),
        }
    };
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) use fearless_simd::dispatch as with_simd;
#[cfg(target_arch = "x86_64")]
pub(super) use with_simd;
