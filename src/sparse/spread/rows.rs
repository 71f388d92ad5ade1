//! Moving rows of a matrix between ranks, as the products of multigrid's set-up need.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut, pod_collect_to_vec};

use super::halo::{Halo, Line};
use super::names::{Name, Names};
use crate::runtime::{Buffer, ranks, threads};
use crate::sparse::csr::{Csr, CsrRef, Entry, Held, NONE};

/// Rows from other ranks: each entry's row here, its column and its value, in order of row.
struct Arrivals<V>(Vec<(u32, u32, V)>);

impl<V: Entry> Arrivals<V> {
    /// Sends the rows of `a` that `out` lists, and receives those that `expected` lists.
    fn exchange(a: CsrRef<'_, V>, columns: &mut Names, out: &[Line], expected: &[Line]) -> Self {
        for Line { rank, places } in out {
            let (mut pattern, mut values) = (Vec::<Name>::new(), Vec::new());
            for &i in places {
                pattern.push(a.span(i as usize).len() as u64);
                pattern.extend(a.columns_of(i as usize).iter().map(|&j| columns.name_of(j)));
                values.extend_from_slice(cast_slice(&a.value[a.span(i as usize)]));
            }
            ranks::send(*rank, cast_slice(&pattern).to_vec());
            ranks::send(*rank, values);
        }
        let mut entries = Vec::new();
        for Line { rank, places } in expected {
            let mut pattern = pod_collect_to_vec::<u8, Name>(&ranks::receive(*rank)).into_iter();
            let mut values = pod_collect_to_vec::<u8, V>(&ranks::receive(*rank)).into_iter();
            for &i in places {
                let len = pattern.next().unwrap_or_default() as usize;
                let row = pattern.by_ref().take(len).zip(&mut values);
                entries.extend(row.map(|(name, value)| (i, columns.place_of(name), value)));
            }
        }
        entries.sort_by_key(|entry| entry.0);
        Self(entries)
    }

    /// Takes in the rows of `a` that have arrivals, and sums entries that share a place.
    fn merged_with(self, a: CsrRef<'_, V>) -> Self {
        let (mut merged, mut row) = (Vec::<(u32, u32, V)>::new(), Vec::new());
        for arrivals in self.0.chunk_by(|p, q| p.0 == q.0) {
            let i = arrivals[0].0;
            row.clear();
            row.extend(
                a.row(i as usize).map(|(j, value)| (i, j as u32, value)).chain(arrivals.iter().copied()),
            );
            row.sort_by_key(|entry| entry.1);
            for same in row.chunk_by_mut(|p, q| p.1 == q.1) {
                let [first, rest @ ..] = same else { continue };
                let sum = cast_slice_mut::<V, f64>(std::slice::from_mut(&mut first.2));
                for (_, _, term) in rest {
                    sum.iter_mut().zip(cast_slice::<V, f64>(&[*term])).for_each(|(sum, term)| *sum += term);
                }
                merged.push(*first);
            }
        }
        Self(merged)
    }

    /// A matrix of these rows, and of `a`'s wherever none arrived.
    fn placed_in(self, a: CsrRef<'_, V>, (rows, columns): (usize, usize)) -> Csr<'static, V> {
        let mut starts = Buffer::<u32>::zeros(rows + 1);
        self.0.iter().for_each(|entry| starts[entry.0 as usize + 1] += 1);
        (0..rows).for_each(|i| starts[i + 1] += starts[i]);
        let arrived = |i: usize| &self.0[starts[i] as usize..starts[i + 1] as usize];
        let is_kept = |i: usize| arrived(i).is_empty() && i < a.rows();
        let len = |i: usize| if is_kept(i) { a.span(i).len() } else { arrived(i).len() };
        Csr::from_lengths((rows, columns), len, |i, index, value| {
            if is_kept(i) {
                a.row(i).enumerate().for_each(|(k, (j, v))| (index[k], value[k]) = (j as u32, v));
            } else {
                arrived(i).iter().enumerate().for_each(|(k, &(_, j, v))| (index[k], value[k]) = (j, v));
            }
        })
    }
}

impl<V: Entry> Csr<'static, V> {
    /// Given a matrix with a row for each of `rows`, adds the ghosts' rows to their owners'.
    pub(crate) fn gathered(self, rows: &Names, columns: &Names) -> Self {
        if ranks::count() == 1 {
            return self;
        }
        let (a, halo, mut columns) = (self.view(), Halo::new(rows.clone()), columns.clone());
        let arrivals = Arrivals::exchange(a, &mut columns, &halo.borrowed, &halo.lent).merged_with(a);
        arrivals.placed_in(a, (rows.own, columns.len())).linked(&columns)
    }

    /// The first `rows` rows.
    pub(crate) fn head(self, rows: usize) -> Self {
        if rows == self.view().rows() { self } else { Csr::borrowing(self.view().head(rows)).into_owned() }
    }

    /// Appends a row for each ghost of `halo`: the one that its owner has.
    pub(crate) fn with_ghost_rows(self, halo: Option<&Arc<Halo>>, columns: &mut Names) -> Self {
        let Some(halo) = halo else { return self };
        let arrivals = Arrivals::exchange(self.view(), columns, &halo.lent, &halo.borrowed);
        arrivals.placed_in(self.view(), (halo.names.len(), columns.len()))
    }

    /// Gives the matrix a halo for the ghosts of `columns` that it names, and numbers those in order
    /// of name.
    pub(crate) fn linked(self, columns: &Names) -> Self {
        if ranks::count() == 1 {
            return self;
        }
        let own = columns.own as u32;
        let mut index = self.index.into_buffer();
        let chunk_len = threads::chunk_len(index.len(), index.len());
        let uses = |chunk: &[u32]| chunk.iter().filter(|&&j| j >= own).map(|&j| j - own).collect::<Vec<_>>();
        let mut renumbered = vec![NONE; columns.ghosts.len()];
        threads::map(index.chunks(chunk_len), uses)
            .into_iter()
            .flatten()
            .for_each(|g| renumbered[g as usize] = 0);
        let mut used: Vec<usize> = (0..renumbered.len()).filter(|&g| renumbered[g] != NONE).collect();
        used.sort_by_key(|&g| columns.ghosts[g]);
        (own..).zip(&used).for_each(|(place, &g)| renumbered[g] = place);
        threads::for_chunks(&mut index, |_, chunk| {
            chunk.iter_mut().filter(|j| **j >= own).for_each(|j| *j = renumbered[(*j - own) as usize]);
        });
        let names = Names::with_ghosts(columns.own, used.iter().map(|&g| columns.ghosts[g]));
        Self { columns: names.len(), index: Held::Owned(index), halo: Some(Halo::new(names).into()), ..self }
    }
}

impl<'a, V: Entry> CsrRef<'a, V> {
    /// The numbering of the columns.
    pub(crate) fn names(self) -> Names {
        self.halo.map_or_else(|| Names::new(self.columns), |halo| halo.names.clone())
    }

    /// A column's number among those of all ranks; a row's too, if the whole matrix is square.
    pub(crate) fn global(self, j: usize) -> usize {
        self.halo.map_or(j, |halo| halo.global(j))
    }

    /// The rows that lower ranks own, if the whole matrix is square.
    pub(crate) fn first_row(self) -> usize {
        if self.rows() == 0 { 0 } else { self.global(0) }
    }

    /// A value for every column, given one for each own column.
    pub(crate) fn extended<'v, T: Entry>(self, own: &'v [T]) -> Held<'v, T> {
        let Some(halo) = self.halo else { return Held::Borrowed(own) };
        let mut all = self.with_room(own);
        halo.share(&mut all);
        Held::Owned(all)
    }

    /// Adds room for the ghosts' values, without asking for them.
    pub(crate) fn widened<T: Entry>(self, own: Buffer<T>) -> Buffer<T> {
        if own.len() < self.columns { self.with_room(&own) } else { own }
    }

    fn with_room<T: Entry>(self, own: &[T]) -> Buffer<T> {
        let mut all = Buffer::scratch(self.columns);
        threads::for_chunks(&mut all[..own.len()], |range, chunk| chunk.copy_from_slice(&own[range]));
        all
    }

    /// The same, for values that are not needed again.
    pub(crate) fn extend<T: Entry>(self, own: Buffer<T>) -> Buffer<T> {
        if self.halo.is_some() { self.extended(&own).into_buffer() } else { own }
    }

    /// The whole of a square matrix on the first rank, and nothing on the others. The halo lends that
    /// rank every other's unknowns, in the order of its rows.
    pub(crate) fn centralized(self) -> (Csr<'static, V>, Halo) {
        let (sizes, is_first) = (ranks::gather(&[self.rows() as u32]), ranks::own() == 0);
        let others = sizes.iter().enumerate().skip(1).filter(|_| is_first);
        let ghosts = others.flat_map(|(rank, &size)| (0..size).map(move |i| super::names::name(rank, i)));
        let (halo, mut columns) = (Halo::new(Names::with_ghosts(self.rows(), ghosts)), self.names());
        let arrivals = Arrivals::exchange(self, &mut columns, &halo.lent, &halo.borrowed);
        let size = if is_first { halo.names.len() } else { 0 };
        let (all, mut order) = (arrivals.placed_in(self, (size, size)), halo.names.clone());
        let index = all.index.iter().map(|&j| order.place_of(columns.name_of(j))).collect::<Vec<_>>();
        (Csr { index: Held::Owned(Buffer::copy_of(&index)), ..all }, halo)
    }
}

impl Csr<'_> {
    /// A square matrix with sorted rows, in which each ghost's row has its entries in own columns. Its
    /// transpose then has the same own rows as the whole matrix's transpose.
    pub(crate) fn squared_off(self) -> Self {
        let Some(halo) = &self.halo else { return self };
        let (a, mut names) = (self.view(), halo.names.clone());
        // The entries that cross to other ranks, in the rows of their columns' owners.
        let crossing = Csr::from_rows((a.rows(), a.columns), a.entries(), <()>::default, |(), i, sink| {
            a.row(i).for_each(|(j, value)| sink.push_if(j >= a.rows(), j, value));
        });
        let Arrivals(inward) =
            Arrivals::exchange(crossing.view().transposed().view(), &mut names, &halo.borrowed, &halo.lent);
        let mut ghost_rows: Vec<_> = inward.into_iter().map(|(j, i, value)| (i, j, value)).collect();
        ghost_rows.sort_by_key(|entry| entry.0);
        let square = Arrivals(ghost_rows).placed_in(a, (names.len(), names.len())).tidied();
        Self { halo: Some(Halo::new(names).into()), ..square }
    }
}

impl Csr<'static> {
    /// Undoes [`Csr::squared_off`], for a matrix that was made from `square`.
    pub(crate) fn own_rows(self, square: CsrRef<'_>) -> Self {
        let Some(halo) = square.halo else { return self };
        self.head(halo.names.own).linked(&halo.names).tidied()
    }
}
