//! Building matrices in parallel: row by row, or from entries in any order.

use std::ops::Range;

use super::csr::{Csr, CsrRef, Entry};
use crate::runtime::threads::{self, Scratch, chunk_len, ranges};
use crate::runtime::{Buffer, List, Scatter, out_of_memory};

/// Takes the entries of the rows being built.
pub(crate) struct RowSink<V> {
    index: List<u32>,
    value: List<V>,
    len: usize,
}

impl<V: Entry> RowSink<V> {
    #[inline(always)]
    pub(crate) fn push(&mut self, column: usize, value: V) {
        self.push_if(true, column, value);
    }

    /// Pushes the entry if it is `wanted`, without branching on that.
    #[inline(always)]
    pub(crate) fn push_if(&mut self, wanted: bool, column: usize, value: V) {
        let len = self.len;
        if len >= self.index.len() {
            self.grow();
        }
        self.value[len] = value;
        self.index[len] = column as u32;
        self.len = len + usize::from(wanted);
    }

    #[cold]
    fn grow(&mut self) {
        let room = 2 * self.len + 256;
        self.index.resize(room, 0);
        self.value.resize(room, V::zeroed());
    }
}

/// A source of (row, column, value) entries, in numbered groups.
///
/// # Safety
/// `visit` must emit the same entries whenever it is given the same groups.
pub(crate) unsafe trait Entries<V>: Sync {
    fn groups(&self) -> usize;
    fn visit(&self, groups: Range<usize>, emit: impl FnMut(usize, usize, V));
}

// SAFETY: the matrix is borrowed immutably.
unsafe impl<V: Entry> Entries<V> for CsrRef<'_, V> {
    fn groups(&self) -> usize {
        self.rows()
    }

    #[inline(always)]
    fn visit(&self, rows: Range<usize>, mut emit: impl FnMut(usize, usize, V)) {
        rows.for_each(|i| self.row(i).for_each(|(j, v)| emit(i, j, v)));
    }
}

struct Transposed<E>(E);

// SAFETY: as repeatable as the source.
unsafe impl<V, E: Entries<V>> Entries<V> for Transposed<E> {
    fn groups(&self) -> usize {
        self.0.groups()
    }

    #[inline(always)]
    fn visit(&self, groups: Range<usize>, mut emit: impl FnMut(usize, usize, V)) {
        self.0.visit(groups, |i, j, v| emit(j, i, v));
    }
}

/// A count of entries as a 32-bit offset. More would not fit in most machines anyway.
fn offset<V>(entries: usize) -> u32 {
    u32::try_from(entries).unwrap_or_else(|_| out_of_memory(entries.saturating_mul(4 + size_of::<V>())))
}

impl<V: Entry> Csr<'static, V> {
    /// The matrix whose row `i` is what `fill` puts in the sink. Each thread has its own `scratch`;
    /// `work` is roughly the number of entries that all the calls read.
    pub(crate) fn from_rows<S: Send>(
        (rows, columns): (usize, usize),
        work: usize,
        scratch: impl Fn() -> S + Sync,
        fill: impl Fn(&mut S, usize, &mut RowSink<V>) + Sync,
    ) -> Self {
        let len = chunk_len(rows, work);
        let scratch =
            Scratch::new(|| (scratch(), RowSink { index: List::new(), value: List::new(), len: 0 }));
        let mut start = Buffer::scratch(rows + 1);
        start[0] = 0;
        let pieces = threads::map(ranges(rows, len).zip(start[1..].chunks_mut(len)), |(rows, ends)| {
            scratch.with(|(scratch, sink)| {
                sink.len = 0;
                for (i, end) in rows.zip(ends) {
                    fill(scratch, i, sink);
                    *end = sink.len as u32;
                }
                (Buffer::copy_of(&sink.index[..sink.len]), Buffer::copy_of(&sink.value[..sink.len]))
            })
        });
        drop(scratch);

        let mut entries = 0;
        let mut placed = |piece: &(Buffer<u32>, _)| {
            entries += piece.0.len();
            offset::<V>(entries) - piece.0.len() as u32
        };
        let firsts: Vec<u32> = pieces.iter().map(&mut placed).collect();
        let (mut index, mut value) = (Buffer::scratch(entries), Buffer::scratch(entries));
        let lengths = || pieces.iter().map(|piece| piece.0.len());
        let places = threads::split(&mut index, lengths()).zip(threads::split(&mut value, lengths()));
        let tasks = pieces.iter().zip(places).zip(start[1..].chunks_mut(len).zip(firsts));
        threads::for_each(tasks, |((piece, (index, value)), (ends, first))| {
            index.copy_from_slice(&piece.0);
            value.copy_from_slice(&piece.1);
            ends.iter_mut().for_each(|end| *end += first);
        });
        Self::new(columns, start, index, value)
    }

    /// The matrix whose row `i` has `len(i)` entries, which `fill` writes in place.
    pub(crate) fn from_lengths(
        (rows, columns): (usize, usize),
        len: impl Fn(usize) -> usize,
        fill: impl Fn(usize, &mut [u32], &mut [V]) + Sync,
    ) -> Self {
        let (mut start, mut entries) = (Buffer::scratch(rows + 1), 0);
        start[0] = 0;
        for (i, end) in start[1..].iter_mut().enumerate() {
            entries += len(i);
            *end = offset::<V>(entries);
        }
        let (mut index, mut value) = (Buffer::scratch(entries), Buffer::scratch(entries));
        let chunks = ranges(rows, chunk_len(rows, entries));
        let lengths = || chunks.clone().map(|rows| (start[rows.end] - start[rows.start]) as usize);
        let places = threads::split(&mut index, lengths()).zip(threads::split(&mut value, lengths()));
        threads::for_each(chunks.clone().zip(places), |(rows, (index, value))| {
            let first = start[rows.start];
            for i in rows {
                let span = (start[i] - first) as usize..(start[i + 1] - first) as usize;
                fill(i, &mut index[span.clone()], &mut value[span]);
            }
        });
        Self::new(columns, start, index, value)
    }

    /// Groups entries by row. Within a row they keep their order, repeats included.
    pub(crate) fn from_entries(
        (rows, columns): (usize, usize),
        work: usize,
        source: &impl Entries<V>,
    ) -> Self {
        // Each part has a counter per row, so more parts than entries per row would not pay.
        let parts = threads::count().min(work / rows.max(1) + 1).min(work / 32_768 + 1);
        let parts = ranges(source.groups(), source.groups().div_ceil(parts).max(1));
        let mut cursors = threads::map(parts.clone(), |groups| {
            let mut counts = Buffer::<u32>::zeros(rows);
            let slots = &mut *counts;
            source.visit(groups, |i, _, _| slots[i] += 1);
            counts
        });

        let (mut start, mut entries) = (Buffer::scratch(rows + 1), 0);
        start[0] = 0;
        for (i, end) in start[1..].iter_mut().enumerate() {
            for cursor in &mut cursors {
                entries += std::mem::replace(&mut cursor[i], entries as u32) as usize;
            }
            *end = offset::<V>(entries);
        }

        let (mut index, mut value) = (Buffer::scratch(entries), Buffer::scratch(entries));
        let places = (Scatter::new(&mut index), Scatter::new(&mut value));
        threads::for_each(parts.zip(&mut cursors), |(groups, cursor)| {
            let cursor = &mut **cursor;
            source.visit(groups, |i, j, v| {
                let k = cursor[i] as usize;
                cursor[i] += 1;
                // SAFETY: this part's stretch of row `i` has room for just the entries it counted.
                unsafe {
                    places.0.write(k, j as u32);
                    places.1.write(k, v);
                }
            });
        });
        Self::new(columns, start, index, value)
    }
}

impl<V: Entry> CsrRef<'_, V> {
    /// The transpose, with sorted rows. Block entries are moved, not transposed.
    pub(crate) fn transposed(self) -> Csr<'static, V> {
        Csr::from_entries((self.columns, self.rows()), self.entries(), &Transposed(self))
    }
}

impl Csr<'static, ()> {
    /// This sorted pattern together with its transpose. A matrix may store a zero on one side only.
    pub(crate) fn with_symmetric_pattern(self) -> Self {
        let (a, transposed) = (self.view(), self.view().transposed());
        let t = transposed.view();
        if a.has_pattern_of(t) {
            return self;
        }
        Csr::from_rows((a.rows(), a.columns), 2 * a.entries(), List::<u32>::new, |row, i, sink| {
            row.clear();
            row.extend(a.columns_of(i).iter().chain(t.columns_of(i)).copied());
            row.sort();
            row.dedup();
            row.iter().for_each(|&j| sink.push(j as usize, ()));
        })
    }
}

impl Csr<'_> {
    /// Sorts each row and sums repeated entries, unless there is no need.
    pub(super) fn tidied(self) -> Self {
        let a = self.view();
        if a.is_sorted() {
            return self;
        }
        Csr::from_rows((a.rows(), a.columns), a.entries(), List::new, |row, i, sink| {
            row.clear();
            row.extend(a.row(i));
            row.sort_by_key(|entry| entry.0);
            for repeats in row.chunk_by(|a, b| a.0 == b.0) {
                sink.push(repeats[0].0, repeats.iter().map(|entry| entry.1).sum());
            }
        })
        .beside(a)
    }
}
