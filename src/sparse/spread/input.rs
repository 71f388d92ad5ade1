//! A rank's rows as the caller gives them, with columns counted over all ranks.

use super::halo::Halo;
use super::names::{Names, name};
use crate::error::{Error, Result, require};
use crate::runtime::threads::{self, chunk_len, ranges};
use crate::runtime::{Buffer, ranks};
use crate::sparse::csr::{Csr, Held};
use crate::sparse::matrix::{MAX_DIMENSION, Matrix};

impl<'a> Matrix<'a> {
    /// This rank's rows of a square matrix, with their halo. Each row lists the ghosts of lower ranks, then
    /// own columns, then the other ghosts. That is the caller's order, so tidy values are not copied.
    pub(in crate::sparse) fn to_spread_csr(self) -> Result<Csr<'a>> {
        let (rows, columns) = self.shape();
        require!(rows <= MAX_DIMENSION, "a rank may have at most {MAX_DIMENSION} rows, not {rows}");
        let mut firsts = vec![0];
        for size in ranks::gather(&[rows as u64]) {
            firsts.push(firsts[firsts.len() - 1] + size);
        }
        let (first, total) = (firsts[ranks::own()], firsts[ranks::count()]);
        require!(
            columns as u64 == total,
            "the matrix must be square, but the ranks have {total} rows in all and this part has {columns} columns"
        );

        let (count, column) = self.global_columns()?;
        let is_foreign = |j: u64| j.wrapping_sub(first) >= rows as u64;
        let foreign = |entries: std::ops::Range<usize>| {
            entries.map(&column).filter(|&j| is_foreign(j)).collect::<Vec<_>>()
        };
        let mut ghosts = threads::map(ranges(count, chunk_len(count, count)), foreign).concat();
        ghosts.sort_unstable();
        ghosts.dedup();
        if ghosts.last().is_some_and(|&j| j >= total) {
            let k = (0..count).find(|&k| column(k) >= total).unwrap_or_default();
            return Err(Error::Invalid(self.out_of_range(k, ("column", columns))));
        }

        let lower = ghosts.partition_point(|&j| j < first);
        let in_order = Buffer::from_fn(count, |k| match column(k) {
            j if is_foreign(j) => ghosts.partition_point(|&g| g < j) + if j < first { 0 } else { rows },
            j => lower + (j - first) as usize,
        } as u32);
        let tidy = self.to_renumbered_csr(rows + ghosts.len(), Some(in_order))?;
        let (mut index, own, lower) = (tidy.index.into_buffer(), rows as u32, lower as u32);
        let place = |j: u32| {
            if j < lower {
                j + own
            } else if j < lower + own {
                j - lower
            } else {
                j
            }
        };
        if lower > 0 {
            threads::for_chunks(&mut index, |_, chunk| chunk.iter_mut().for_each(|j| *j = place(*j)));
        }

        let name_of = |&j: &u64| {
            let rank = firsts.partition_point(|&first| first <= j) - 1;
            name(rank, (j - firsts[rank]) as u32)
        };
        let names = Names::with_ghosts(rows, ghosts.iter().map(name_of));
        Ok(Csr { index: Held::Owned(index), halo: Some(Halo::new(names).into()), ..tidy })
    }
}
