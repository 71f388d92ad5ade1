//! SIMD chosen at run time.
//!
//! Kernels are written once, on small arrays, and compiled twice: for the baseline (SSE2 or NEON)
//! and for AVX2. Both do the same operations in the same order, so they give the same bits.
//! AVX-512 is left out on purpose: there the compiler turns indexed loads into gather
//! instructions, which take twice as long on AMD processors.

use std::ops::{Add, AddAssign, Mul, Sub};

use bytemuck::Pod;

/// Elements that a kernel handles at once.
pub(crate) const LANES: usize = 8;

/// The variable lets a machine with AVX2 check the baseline too.
#[cfg(target_arch = "x86_64")]
static AVX2: std::sync::LazyLock<Option<pulp::x86::V3>> = std::sync::LazyLock::new(|| {
    pulp::x86::V3::try_new().filter(|_| std::env::var_os("CONJUGO_NO_AVX2").is_none())
});

/// Runs `kernel` with the best instructions at hand. It, and all that it calls, must be
/// `#[inline(always)]`, or that part is compiled for the baseline only.
#[inline(always)]
pub(crate) fn vectorized<T>(kernel: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = *AVX2 {
        return avx2.vectorize(kernel);
    }
    kernel()
}

/// `f32` or `f64`.
pub(crate) trait Real:
    Pod + Send + Sync + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + AddAssign
{
    const ZERO: Self;
    fn from_f64(value: f64) -> Self;
}

impl Real for f32 {
    const ZERO: Self = 0.0;
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    const ZERO: Self = 0.0;
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }
}

/// `std::array::from_fn`, but certain to be inlined into a vectorized kernel.
#[inline(always)]
pub(crate) fn lanes<T: Pod, const N: usize>(mut f: impl FnMut(usize) -> T) -> [T; N] {
    let mut array = [T::zeroed(); N];
    for (l, element) in array.iter_mut().enumerate() {
        *element = f(l);
    }
    array
}

/// Adds up the lanes of each of `K` interleaved columns.
#[inline(always)]
pub(crate) fn by_column<const K: usize>(sums: [f64; LANES]) -> [f64; K] {
    const { assert!(LANES.is_multiple_of(K)) };
    lanes(|k| sums[k..].iter().step_by(K).sum())
}

/// The inner product of each of `K` interleaved columns.
#[inline(always)]
pub(crate) fn dot<const K: usize>(x: &[f64], y: &[f64]) -> [f64; K] {
    let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<LANES>(), y.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (x, y) in x.iter().zip(y) {
        sums = lanes(|l| sums[l] + x[l] * y[l]);
    }
    // Indexing `sums` by a variable would keep it out of registers in the loop above.
    let rest: [f64; LANES] = lanes(|l| x_rest.get(l).zip(y_rest.get(l)).map_or(0.0, |(x, y)| x * y));
    by_column(lanes(|l| sums[l] + rest[l]))
}

/// The larger of two magnitudes in each column. They order as their bits do, with NaN on top.
#[inline(always)]
pub(crate) fn larger<const K: usize>(a: [f64; K], b: [f64; K]) -> [f64; K] {
    lanes(|k| f64::from_bits(a[k].to_bits().max(b[k].to_bits())))
}

/// The largest magnitude in each of `K` interleaved columns; NaN if there is one.
#[inline(always)]
pub(crate) fn largest<const K: usize>(x: &[f64]) -> [f64; K] {
    let mut most = [0; K];
    for x in x.as_chunks::<K>().0 {
        most = lanes(|k| (x[k].to_bits().cast_signed() & i64::MAX).max(most[k]));
    }
    lanes(|k| f64::from_bits(most[k].cast_unsigned()))
}

/// One, unless `size` is so far from one that its square or its single-precision value is at risk;
/// then a power of two near its reciprocal, by which multiplying is exact.
pub(crate) fn normalizer(size: f64) -> f64 {
    let is_safe = size == 0.0 || (1e-20..1e20).contains(&size) || !size.is_finite();
    if is_safe { 1.0 } else { (-size.log2().round()).clamp(-1022.0, 1022.0).exp2() }
}

/// Σ weights[i] · rows[i].
#[inline(always)]
pub(crate) fn weighted_sum<const K: usize>(weights: &[f64], rows: &[[f64; K]]) -> [f64; K] {
    if K == 1 && weights.len() >= LANES {
        return dot(weights, rows.as_flattened());
    }
    weights.iter().zip(rows).fold([0.0; K], |sum, (weight, row)| lanes(|k| sum[k] + weight * row[k]))
}

/// Asks for the memory at `address` to be brought into the cache. Any address is harmless.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// A run of entries that stays in the first-level cache, so that a kernel can pass over it several
/// times for the price of one pass over memory.
pub(crate) const TILE: usize = 256;

/// `0..len` in tiles.
#[inline(always)]
pub(crate) fn tiles(len: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    super::threads::ranges(len, TILE)
}

/// `total += term`, column by column.
#[inline(always)]
pub(crate) fn accumulate<const K: usize>(total: &mut [f64; K], term: [f64; K]) {
    *total = lanes(|k| total[k] + term[k]);
}
