//! A single-precision matrix of small dense blocks, in a [`Layout`] of its block rows.
//!
//! One index serves a whole block, and each entry of x is fetched once for all of a block's rows.

use std::ops::Range;

use super::csr::{CsrRef, Entry};
use super::layout::{Layout, Window, spans};
use super::sliced::{Sums, add_step};
use crate::runtime::Buffer;
use crate::runtime::simd::{LANES, Real, lanes, vectorized};

pub(crate) struct Blocked {
    layout: Layout,
    /// Each step holds a block for each lane, by columns.
    values: Buffer<[f32; LANES]>,
    height: usize,
    width: usize,
}

impl Blocked {
    /// Block (i, j) is `block(i, j, entry)`. Its height `R` is 1, 2, 3 or 6.
    pub(crate) fn new<V: Entry, const R: usize, const C: usize>(
        a: CsrRef<'_, V>,
        block: impl Fn(usize, usize, &V) -> [[f64; C]; R] + Sync,
    ) -> Self {
        const { assert!(matches!(R, 1 | 2 | 3 | 6)) };
        let layout = Layout::of_blocks(a, R * C);
        let mut values = Buffer::scratch(layout.steps() * R * C);
        let steps = values.as_chunks_mut::<R>().0.as_chunks_mut::<C>().0;
        layout.fill(
            steps,
            |window| window.first_step,
            |slice| slice.steps as usize,
            |first_row, _, slice, steps| {
                steps.fill([[[0.0; LANES]; R]; C]);
                for (l, [start, len]) in spans(a, first_row, slice).into_iter().enumerate() {
                    for (k, step) in (start as usize..).zip(&mut steps[..len as usize]) {
                        let block =
                            block(first_row + slice.rows[l] as usize, a.index[k] as usize, &a.value[k]);
                        (0..R).for_each(|r| (0..C).for_each(|c| step[c][r][l] = block[r][c] as f32));
                    }
                }
            },
        );
        Self { layout, values, height: R, width: C }
    }

    pub(crate) fn rows(&self) -> usize {
        self.layout.rows * self.height
    }

    /// Entries that a product reads, padding included.
    pub(crate) fn entries(&self) -> usize {
        self.values.len() * LANES
    }

    /// See [`super::Sliced::product`].
    pub(crate) fn product<const K: usize, T: Real + From<f32>, U: Send>(
        &self,
        x: &[T],
        y: &mut [U],
        finish: impl Fn(Range<usize>, &[T], &mut [U]) -> [f64; K] + Sync,
    ) -> [f64; K] {
        let kernel = match self.height {
            1 => Self::window_product::<T, K, 1>,
            2 => Self::window_product::<T, K, 2>,
            3 => Self::window_product::<T, K, 3>,
            _ => Self::window_product::<T, K, 6>,
        };
        self.layout.by_windows(
            (self.height, self.width),
            (x, y),
            |window, x, products| kernel(self, window, x, products),
            finish,
        )
    }

    #[inline(never)]
    fn window_product<T: Real + From<f32>, const K: usize, const R: usize>(
        &self,
        window: &Window,
        x: &[[T; K]],
        products: &mut [[T; K]],
    ) {
        assert!(window.end_column * self.width <= x.len());
        vectorized(
            #[inline(always)]
            || {
                let (width, products) = (self.width, products.as_chunks_mut::<R>().0);
                let mut blocks =
                    self.values.as_chunks::<R>().0[window.first_step * width..].chunks_exact(width);
                let mut columns = self.layout.words[window.first_word..].as_chunks::<LANES>().0.iter();
                for slice in window.slices() {
                    let mut sums: [Sums<T, K>; R] = [[[T::ZERO; K]; LANES]; R];
                    for (columns, block) in columns.by_ref().take(slice.steps as usize).zip(blocks.by_ref()) {
                        let first: [usize; LANES] = lanes(|l| columns[l] as usize * width);
                        for (c, values) in block.iter().enumerate() {
                            // SAFETY: `x` has every block column that the window names.
                            let x = |l: usize| unsafe { *x.get_unchecked(first[l] + c) };
                            for r in 0..R {
                                add_step(&mut sums[r], &values[r], x);
                            }
                        }
                    }
                    // Seeing the transposed stores below, the compiler would vectorise across rows.
                    let sums = std::hint::black_box(sums);
                    for l in 0..LANES {
                        products[slice.rows[l] as usize] = lanes(|r| sums[r][l]);
                    }
                }
            },
        );
    }
}
