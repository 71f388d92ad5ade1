//! The samples of a regression, dense or sparse, read a row at a time.
//!
//! Each pass multiplies by X and by Xᵀ while a row is in cache, so X is neither copied nor transposed.

use std::ops::Range;

use crate::runtime::simd::{self, vectorized};
use crate::runtime::{Buffer, threads};
use crate::sparse::{CsrRef, Matrix};

/// A matrix with a row for each sample and a column for each feature.
#[derive(Clone, Copy, Debug)]
pub enum Features<'a> {
    /// The number of columns, and the rows one after another.
    Dense(usize, &'a [f64]),
    /// Any sparse form. Compressed rows with 32-bit indices are not copied.
    Sparse(Matrix<'a>),
}

impl<'a> From<Matrix<'a>> for Features<'a> {
    fn from(matrix: Matrix<'a>) -> Self {
        Self::Sparse(matrix)
    }
}

/// Checked features. Every vector passed in has an entry for each column, at least.
pub(super) trait Rows: Sync + Copy {
    /// Rows and columns.
    fn shape(self) -> (usize, usize);

    fn entries(self) -> usize;

    /// The columns, in order, and values of row `i`.
    fn row(self, i: usize) -> impl Iterator<Item = (usize, f64)> + Clone;

    /// Row `i` times `w`.
    fn dot(self, i: usize, w: &[f64]) -> f64;

    /// Adds `a` times the first `count` entries of row `i` to `sum`.
    fn add_first(self, i: usize, count: usize, a: f64, sum: &mut [f64]);

    /// Adds `a` times row `i` to `sum`.
    #[inline(always)]
    fn add(self, i: usize, a: f64, sum: &mut [f64]) {
        self.add_first(i, usize::MAX, a, sum);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Dense<'a> {
    pub shape: (usize, usize),
    pub values: &'a [f64],
}

impl<'a> Dense<'a> {
    #[inline(always)]
    fn slice(self, i: usize) -> &'a [f64] {
        &self.values[i * self.shape.1..][..self.shape.1]
    }
}

impl Rows for Dense<'_> {
    fn shape(self) -> (usize, usize) {
        self.shape
    }

    fn entries(self) -> usize {
        self.values.len()
    }

    #[inline(always)]
    fn row(self, i: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.slice(i).iter().copied().enumerate()
    }

    #[inline(always)]
    fn dot(self, i: usize, w: &[f64]) -> f64 {
        simd::dot::<1>(self.slice(i), &w[..self.shape.1])[0]
    }

    #[inline(always)]
    fn add_first(self, i: usize, count: usize, a: f64, sum: &mut [f64]) {
        sum.iter_mut().zip(self.slice(i)).take(count).for_each(|(sum, x)| *sum += a * x);
    }
}

impl Rows for CsrRef<'_> {
    fn shape(self) -> (usize, usize) {
        (self.rows(), self.columns)
    }

    fn entries(self) -> usize {
        CsrRef::entries(self)
    }

    #[inline(always)]
    fn row(self, i: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        CsrRef::row(self, i)
    }

    #[inline(always)]
    fn dot(self, i: usize, w: &[f64]) -> f64 {
        assert!(w.len() >= self.columns);
        // SAFETY: a checked matrix names only its own columns.
        let term = |j: u32, x: f64| x * unsafe { w.get_unchecked(j as usize) };
        let ((j, j_rest), (x, x_rest)) =
            (self.columns_of(i).as_chunks::<4>(), self.value[self.span(i)].as_chunks::<4>());
        let mut sum = j_rest.iter().zip(x_rest).map(|(&j, &x)| term(j, x)).sum();
        for (j, x) in j.iter().zip(x) {
            sum += (term(j[0], x[0]) + term(j[1], x[1])) + (term(j[2], x[2]) + term(j[3], x[3]));
        }
        sum
    }

    #[inline(always)]
    fn add_first(self, i: usize, count: usize, a: f64, sum: &mut [f64]) {
        assert!(sum.len() >= self.columns);
        let (j, x) = (self.columns_of(i), &self.value[self.span(i)]);
        let len = count.min(j.len());
        let ((j, j_rest), (x, x_rest)) = (j[..len].as_chunks::<4>(), x[..len].as_chunks::<4>());
        // SAFETY: as above.
        let mut add = |j: u32, x: f64| *unsafe { sum.get_unchecked_mut(j as usize) } += a * x;
        j_rest.iter().zip(x_rest).for_each(|(&j, &x)| add(j, x));
        j.iter().zip(x).for_each(|(j, x)| (0..4).for_each(|k| add(j[k], x[k])));
    }
}

/// Parallel sums of one long vector over the rows.
pub(super) struct Gather {
    /// Rows in each chunk.
    len: usize,
    parts: Buffer<f64>,
}

impl Gather {
    /// Each chunk has its own sum, so there are few where that sum is long.
    pub(super) fn new(x: impl Rows) -> Self {
        let (rows, columns) = x.shape();
        let most_chunks = (x.entries() / (8 * columns + 1)).max(2);
        let len = threads::chunk_len(rows, x.entries()).max(rows.div_ceil(1 << most_chunks.ilog2()));
        Self { len, parts: Buffer::default() }
    }

    pub(super) fn with_chunks(rows: usize, chunks: usize) -> Self {
        Self { len: rows.div_ceil(chunks), parts: Buffer::default() }
    }

    /// Runs `kernel` on each chunk of rows, with its part of `per_row` and a zeroed sum. Adds up those
    /// sums in `total`, and returns the sum of its results. Mark it `#[inline(always)]`.
    pub(super) fn sum(
        &mut self,
        per_row: &mut [f64],
        total: &mut [f64],
        kernel: impl Fn(Range<usize>, &mut [f64], &mut [f64]) -> f64 + Sync,
    ) -> f64 {
        // The gap keeps two threads off one cache line.
        let (width, stride) = (total.len(), total.len() + 16);
        let chunks = threads::ranges(per_row.len(), self.len);
        let parts = self.parts.at_least(chunks.len() * stride);
        let tasks = chunks.zip(per_row.chunks_mut(self.len)).zip(parts.chunks_mut(stride));
        let [result] = threads::sum(tasks, |((rows, per_row), part)| {
            part.fill(0.0);
            [vectorized(
                #[inline(always)]
                || kernel(rows, per_row, &mut part[..width]),
            )]
        });
        threads::for_chunks(total, |range, total| {
            total.copy_from_slice(&parts[range.clone()]);
            for part in parts.chunks(stride).skip(1) {
                total.iter_mut().zip(&part[range.clone()]).for_each(|(total, part)| *total += part);
            }
        });
        result
    }
}
