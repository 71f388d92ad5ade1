//! The matrix that products use: values in a [`Layout`], and the kernel that walks them.

use std::ops::Range;
use std::sync::Arc;

use super::csr::CsrRef;
use super::layout::{Kind, Layout, WINDOW, Window, interleave, spans};
use crate::runtime::Buffer;
use crate::runtime::simd::{self, LANES, Real, lanes, vectorized};

pub(crate) struct Sliced<V = f64> {
    layout: Arc<Layout>,
    values: Buffer<[V; LANES]>,
}

impl<V: Real> Sliced<V> {
    /// `a` with row `i` multiplied by `row_scale(i)`.
    pub(crate) fn new(a: CsrRef<'_>, row_scale: impl Fn(usize) -> f64 + Sync) -> Self {
        Self::with_layout(a, Arc::new(Layout::new(a)), row_scale)
    }

    /// The same, in a `layout` that was made from `a`'s pattern.
    pub(crate) fn with_layout(
        a: CsrRef<'_>,
        layout: Arc<Layout>,
        row_scale: impl Fn(usize) -> f64 + Sync,
    ) -> Self {
        let mut values = Buffer::scratch(layout.steps());
        let first = |window: &Window| window.first_step;
        layout.fill(
            &mut values,
            first,
            |slice| slice.steps as usize,
            |first_row, _, slice, steps| {
                let scales: [f64; LANES] =
                    lanes(|l| row_scale((first_row + slice.rows[l] as usize).min(a.rows() - 1)));
                let convert = |l: usize, value: f64| V::from_f64(value * scales[l]);
                interleave(a.value, spans(a, first_row, slice), slice, steps, V::ZERO, convert);
            },
        );
        Self { layout, values }
    }

    pub(crate) fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    /// Entries that a product reads, padding included.
    pub(crate) fn entries(&self) -> usize {
        self.values.len() * LANES
    }

    /// Bytes that a product reads from the matrix.
    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&*self.values) + size_of_val(&*self.layout.words) + size_of_val(&*self.layout.windows)
    }

    /// y ← A x.
    pub(crate) fn apply<const K: usize>(&self, x: &[V], y: &mut [V]) {
        self.product(x, y, |_, ax, y| {
            y.copy_from_slice(ax);
            [0.0; K]
        });
    }

    /// Forms A x for `K` interleaved columns, a window at a time. `finish` gets each window's range
    /// in `y`, its part of A x while that is in cache, and its part of `y`; its results are summed.
    /// Mark it `#[inline(always)]`.
    pub(crate) fn product<const K: usize, T: Real + From<V>, U: Send>(
        &self,
        x: &[T],
        y: &mut [U],
        finish: impl Fn(Range<usize>, &[T], &mut [U]) -> [f64; K] + Sync,
    ) -> [f64; K] {
        self.layout.by_windows(
            (1, 1),
            (x, y),
            |window, x, products| self.window_product(window, x, products),
            finish,
        )
    }

    /// Kept out of line, so that all the uses of [`Self::product`] share one copy.
    #[inline(never)]
    fn window_product<T: Real + From<V>, const K: usize>(
        &self,
        window: &Window,
        x: &[[T; K]],
        products: &mut [[T; K]],
    ) {
        assert!(window.end_column <= x.len());
        vectorized(
            #[inline(always)]
            || {
                let (x, near, products) = (x, &x[window.least_column..], products);
                let (mut values, mut words) =
                    (&self.values[window.first_step..], &self.layout.words[window.first_word..]);
                for slice in window.slices() {
                    let values = values.split_off(..slice.steps as usize).unwrap_or_default();
                    let words = words.split_off(..slice.words()).unwrap_or_default();
                    // SAFETY: `x` has every column that the window names.
                    let sums = unsafe {
                        match slice.kind() {
                            Kind::Run => {
                                products[slice.rows[0] as usize..][..LANES]
                                    .copy_from_slice(&run_sums(values, words, x));
                                continue;
                            }
                            Kind::Near => lane_sums::<V, T, u16, K>(values, words, near),
                            Kind::Far => lane_sums::<V, T, u32, K>(values, words, x),
                            Kind::Across => across_sums(values, words, x),
                        }
                    };
                    for l in 0..LANES {
                        products[slice.rows[l] as usize] = sums[l];
                    }
                }
            },
        );
    }
}

pub(super) type Sums<T, const K: usize> = [[T; K]; LANES];

#[inline(always)]
pub(super) fn add_step<V: Real, T: Real + From<V>, const K: usize>(
    sums: &mut Sums<T, K>,
    values: &[V; LANES],
    x: impl Fn(usize) -> [T; K],
) {
    // Short rows keep the processor from looking far enough ahead by itself.
    simd::prefetch(values.as_ptr().wrapping_byte_add(2048));
    // Unrolled by hand: with several columns the compiler keeps the loop, and the sums in memory.
    macro_rules! add_lanes {
        ($($l:literal)+) => {$(
            let (value, row) = (T::from(values[$l]), x($l));
            sums[$l] = lanes(|k| sums[$l][k] + value * row[k]);
        )+};
    }
    add_lanes!(0 1 2 3 4 5 6 7);
}

/// In a banded matrix, the next window needs the columns that lie one window further on.
#[inline(always)]
fn prefetch_ahead<X>(x: &[X], column: usize) {
    simd::prefetch(x.as_ptr().wrapping_add(column + WINDOW));
}

/// # Safety
/// Each word, plus seven, must be an index of `x`.
#[inline(always)]
unsafe fn run_sums<V: Real, T: Real + From<V>, const K: usize>(
    values: &[[V; LANES]],
    words: &[u32],
    x: &[[T; K]],
) -> Sums<T, K> {
    let mut sums = [[T::ZERO; K]; LANES];
    for (values, &first) in values.iter().zip(words) {
        (0..LANES)
            .step_by((64 / size_of::<[T; K]>()).max(1))
            .for_each(|l| prefetch_ahead(x, first as usize + l));
        // SAFETY: the caller's promise.
        add_step(&mut sums, values, |l| unsafe { *x.get_unchecked(first as usize + l) });
    }
    sums
}

/// # Safety
/// The words, read as `I`s, must be indices of `x`.
#[inline(always)]
unsafe fn lane_sums<V: Real, T: Real + From<V>, I: bytemuck::Pod + Into<u32>, const K: usize>(
    values: &[[V; LANES]],
    words: &[u32],
    x: &[[T; K]],
) -> Sums<T, K> {
    let mut sums = [[T::ZERO; K]; LANES];
    for (values, columns) in values.iter().zip(bytemuck::cast_slice::<u32, I>(words).as_chunks::<LANES>().0) {
        simd::prefetch(columns.as_ptr().wrapping_byte_add(1024));
        if K > 2 {
            [0, LANES / 2].into_iter().for_each(|l| prefetch_ahead(x, columns[l].into() as usize));
        }
        // SAFETY: the caller's promise.
        add_step(&mut sums, values, |l| unsafe { *x.get_unchecked(columns[l].into() as usize) });
    }
    sums
}

/// # Safety
/// The words after the first eight must be indices of `x`.
#[inline(always)]
unsafe fn across_sums<V: Real, T: Real + From<V>, const K: usize>(
    mut values: &[[V; LANES]],
    words: &[u32],
    x: &[[T; K]],
) -> Sums<T, K> {
    let (steps, mut words) = words.split_at(LANES);
    let mut sums = [[T::ZERO; K]; LANES];
    for (sum, &steps) in sums.iter_mut().zip(steps) {
        let values = values.split_off(..steps as usize).unwrap_or_default();
        let words = words.split_off(..steps as usize * LANES).unwrap_or_default();
        // SAFETY: the caller's promise.
        for part in unsafe { lane_sums::<V, T, u32, K>(values, words, x) } {
            *sum = lanes(|k| sum[k] + part[k]);
        }
    }
    sums
}
