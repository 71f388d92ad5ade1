//! Compressed sparse rows with 32-bit indices from zero: the form that all set-up code reads.

use std::ops::{Deref, Range};
use std::sync::Arc;

use bytemuck::Pod;

use super::spread::Halo;
use crate::runtime::Buffer;
use crate::runtime::simd::{lanes, prefetch};
use crate::runtime::threads::{self, chunk_len, ranges};

/// The index that stands for none.
pub(crate) const NONE: u32 = u32::MAX;

/// What a matrix can hold: a number or a small block.
pub(crate) trait Entry: Pod + Send + Sync {}
impl<V: Pod + Send + Sync> Entry for V {}

/// The caller's array where it will do, or else our own.
pub(crate) enum Held<'a, T> {
    Borrowed(&'a [T]),
    Owned(Buffer<T>),
}

impl<T> Deref for Held<'_, T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        match self {
            Self::Borrowed(slice) => slice,
            Self::Owned(buffer) => buffer,
        }
    }
}

impl<T: Entry> Held<'_, T> {
    pub(super) fn into_buffer(self) -> Buffer<T> {
        match self {
            Self::Borrowed(slice) => Buffer::copy_of(slice),
            Self::Owned(buffer) => buffer,
        }
    }
}

/// A matrix with its storage. Read it through [`Csr::view`].
pub(crate) struct Csr<'a, V = f64> {
    pub(super) columns: usize,
    pub(super) start: Held<'a, u32>,
    pub(super) index: Held<'a, u32>,
    pub(super) value: Held<'a, V>,
    pub(super) halo: Option<Arc<Halo>>,
}

impl<V: Entry> Csr<'_, V> {
    pub(crate) fn new(columns: usize, start: Buffer<u32>, index: Buffer<u32>, value: Buffer<V>) -> Self {
        let (start, index, value) = (Held::Owned(start), Held::Owned(index), Held::Owned(value));
        Self { columns, start, index, value, halo: None }
    }

    pub(crate) fn view(&self) -> CsrRef<'_, V> {
        CsrRef {
            halo: self.halo.as_ref(),
            ..CsrRef::new(self.columns, &self.start, &self.index, &self.value)
        }
    }

    /// The same pattern with other values.
    pub(crate) fn with_values(self, value: Buffer<V>) -> Self {
        assert_eq!(value.len(), self.value.len());
        Self { value: Held::Owned(value), ..self }
    }

    pub(crate) fn into_owned(self) -> Csr<'static, V> {
        let own = Csr::new(
            self.columns,
            self.start.into_buffer(),
            self.index.into_buffer(),
            self.value.into_buffer(),
        );
        Csr { halo: self.halo, ..own }
    }

    /// This matrix with the halo of one whose columns it shares.
    pub(crate) fn beside<W>(self, other: CsrRef<'_, W>) -> Self {
        Self { halo: other.halo.cloned(), ..self }
    }
}

impl<'a, V: Entry> Csr<'a, V> {
    pub(super) fn borrowing(a: CsrRef<'a, V>) -> Self {
        let (start, index, value) =
            (Held::Borrowed(a.start), Held::Borrowed(a.index), Held::Borrowed(a.value));
        Self { columns: a.columns, start, index, value, halo: a.halo.cloned() }
    }
}

impl Csr<'static, [[f64; 1]; 1]> {
    /// The same matrix, with numbers for its blocks of one.
    pub(crate) fn cast(self) -> Csr<'static> {
        let value = match self.value {
            Held::Borrowed(blocks) => Held::Borrowed(bytemuck::cast_slice(blocks)),
            Held::Owned(blocks) => Held::Owned(blocks.flattened().flattened()),
        };
        Csr { columns: self.columns, start: self.start, index: self.index, value, halo: self.halo }
    }
}

/// A borrowed matrix. No row names a column twice; only matrices from callers are sorted, and a
/// rank's part of one may begin a row with ghosts.
#[derive(Clone, Copy)]
pub(crate) struct CsrRef<'a, V = f64> {
    pub columns: usize,
    pub start: &'a [u32],
    pub index: &'a [u32],
    pub value: &'a [V],
    /// In a distributed run, which columns are other ranks'.
    pub halo: Option<&'a Arc<Halo>>,
}

impl<'a, V: Entry> CsrRef<'a, V> {
    pub(crate) fn new(columns: usize, start: &'a [u32], index: &'a [u32], value: &'a [V]) -> Self {
        Self { columns, start, index, value, halo: None }
    }

    /// The first `rows` rows.
    pub(crate) fn head(self, rows: usize) -> Self {
        let entries = self.start[rows] as usize;
        Self {
            start: &self.start[..=rows],
            index: &self.index[..entries],
            value: &self.value[..entries],
            ..self
        }
    }

    #[inline(always)]
    pub(crate) fn rows(self) -> usize {
        self.start.len() - 1
    }

    pub(crate) fn entries(self) -> usize {
        self.index.len()
    }

    /// Where row `i` lies in `index` and `value`.
    #[inline(always)]
    pub(crate) fn span(self, i: usize) -> Range<usize> {
        self.start[i] as usize..self.start[i + 1] as usize
    }

    /// The columns and values of row `i`.
    #[inline(always)]
    pub(crate) fn row(self, i: usize) -> impl ExactSizeIterator<Item = (usize, V)> + Clone + 'a {
        let span = self.span(i);
        self.index[span.clone()].iter().zip(&self.value[span]).map(|(&j, &v)| (j as usize, v))
    }

    #[inline(always)]
    pub(crate) fn columns_of(self, i: usize) -> &'a [u32] {
        &self.index[self.span(i)]
    }

    /// The entries left of the diagonal in a caller's matrix, ghosts aside.
    #[inline(always)]
    pub(crate) fn lower(self, i: usize) -> impl Iterator<Item = (usize, V)> + 'a {
        self.row(i).skip_while(move |entry| entry.0 >= self.rows()).take_while(move |entry| entry.0 < i)
    }

    /// Entry (i, j) of a sorted matrix.
    pub(crate) fn get(self, i: usize, j: usize) -> Option<V> {
        let k = self.columns_of(i).binary_search(&(j as u32)).ok()?;
        Some(self.value[self.start[i] as usize + k])
    }

    /// Rows in each parallel chunk.
    pub(crate) fn chunk_len(self) -> usize {
        chunk_len(self.rows(), self.entries())
    }

    /// The parallel chunks of rows.
    pub(crate) fn chunks(self) -> impl ExactSizeIterator<Item = Range<usize>> {
        ranges(self.rows(), self.chunk_len())
    }

    /// `f` of each row number, found in parallel.
    pub(crate) fn map_rows<T: Entry>(self, f: impl Fn(usize) -> T + Sync) -> Buffer<T> {
        let mut results = Buffer::scratch(self.rows());
        threads::for_each(self.chunks().zip(results.chunks_mut(self.chunk_len())), |(rows, results)| {
            rows.zip(results).for_each(|(i, result)| *result = f(i));
        });
        results
    }

    /// `f` of each entry's row, column and value, in storage order.
    pub(crate) fn map_entries<T: Entry>(self, f: impl Fn(usize, usize, V) -> T + Sync) -> Buffer<T> {
        let mut results = Buffer::scratch(self.entries());
        let lengths = self.chunks().map(|rows| (self.start[rows.end] - self.start[rows.start]) as usize);
        threads::for_each(self.chunks().zip(threads::split(&mut results, lengths)), |(rows, mut results)| {
            for i in rows {
                let row = results.split_off_mut(..self.span(i).len()).unwrap_or_default();
                self.row(i).zip(row).for_each(|((j, v), result)| *result = f(i, j, v));
            }
        });
        results
    }

    /// Asks for row `i` to be brought into the cache, if there is such a row.
    #[inline(always)]
    pub(crate) fn prefetch(self, i: usize) {
        if let Some(&start) = self.start.get(i) {
            let value = self.value.as_ptr().wrapping_add(start as usize);
            prefetch(self.index.as_ptr().wrapping_add(start as usize));
            prefetch(value);
            prefetch(value.wrapping_byte_add(64));
        }
    }

    /// The first entry, in storage order, that passes `test`.
    pub(crate) fn find(self, test: impl Fn(usize, usize, V) -> bool + Sync) -> Option<(usize, usize, V)> {
        let in_row = |i| self.row(i).find(|&(j, v)| test(i, j, v)).map(|(j, v)| (i, j, v));
        threads::fold(self.chunks(), None, |mut rows| rows.find_map(in_row), Option::or)
    }

    /// The same pattern with other values.
    pub(crate) fn with_values<W: Entry>(self, value: &'a [W]) -> CsrRef<'a, W> {
        assert_eq!(value.len(), self.entries());
        CsrRef { halo: self.halo, ..CsrRef::new(self.columns, self.start, self.index, value) }
    }

    /// The same bytes as another type of entry.
    pub(crate) fn cast<W: Entry>(self) -> CsrRef<'a, W> {
        self.with_values(bytemuck::cast_slice(self.value))
    }

    pub(crate) fn has_pattern_of<W: Entry>(self, other: CsrRef<'_, W>) -> bool {
        let same = |part: Range<usize>| self.index[part.clone()] == other.index[part];
        let parts = ranges(self.entries(), chunk_len(self.entries(), self.entries()));
        self.halo.zip(other.halo).is_none_or(|(a, b)| a.is_like(b))
            && self.start == other.start
            && threads::fold(parts, true, same, |a, b| a && b)
    }

    /// Whether the columns of every row strictly increase.
    pub(super) fn is_sorted(self) -> bool {
        // Counting falls over a whole chunk vectorises; they must all be at the starts of rows.
        let sorted = |rows: Range<usize>| {
            let first = self.start[rows.start] as usize;
            let index = &self.index[first..self.start[rows.end] as usize];
            let falls: u32 = index.iter().zip(index.iter().skip(1)).map(|(a, b)| u32::from(a >= b)).sum();
            let starts = rows.map(|i| self.span(i)).filter(|span| span.start > first && !span.is_empty());
            falls as usize
                == starts.filter(|span| self.index[span.start - 1] >= self.index[span.start]).count()
        };
        threads::fold(self.chunks(), true, sorted, |a, b| a && b)
    }
}

impl CsrRef<'_> {
    /// y ← A x for `K` interleaved columns. For a product or two, this spares building a layout.
    pub(crate) fn multiply<const K: usize>(self, x: &[f64], y: &mut [f64]) {
        let x = self.extended(x.as_chunks::<K>().0);
        let (x, y) = (&*x, y.as_chunks_mut::<K>().0);
        threads::for_each(self.chunks().zip(y.chunks_mut(self.chunk_len())), |(rows, y)| {
            for (i, y) in rows.zip(y) {
                *y = self.row(i).fold([0.0; K], |sum, (j, value)| lanes(|k| sum[k] + value * x[j][k]));
            }
        });
    }
}
