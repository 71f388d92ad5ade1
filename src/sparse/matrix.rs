//! A sparse matrix as the caller holds it, and the checks that turn it into [`Csr`].

use std::ops::Range;

use super::assemble::Entries;
use super::csr::{Csr, CsrRef, Held};
use super::indices::{Index, Indices};
use super::naming::Naming;
use crate::error::{Error, Result, require};
use crate::runtime::{Buffer, ranks};

/// The most rows or columns that a matrix may have.
pub const MAX_DIMENSION: usize = i32::MAX as usize;
/// The most entries that a matrix may have, counting both triangles.
pub const MAX_ENTRIES: usize = u32::MAX as usize;

/// Which entries of a symmetric matrix are given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stored {
    /// All of them.
    #[default]
    Full,
    /// The diagonal and the entries below it. An entry above it is an error.
    Lower,
    /// The diagonal and the entries above it. An entry below it is an error.
    Upper,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Csr,
    Csc,
    Triplets,
}

/// A view of the caller's sparse matrix. The arrays are checked when it is used, and never changed.
///
/// Entries may come in any order, and repeated ones are summed. References to `sprs` and `faer`
/// matrices convert with `into`.
///
/// In a distributed run each rank gives a band of consecutive rows, in order of rank: its rows are
/// counted within the band, and its columns over the whole matrix.
///
/// ```
/// use conjugo::{Matrix, Stored};
///
/// // [ 2 -1]
/// // [-1  2], twice.
/// let csr = Matrix::csr((2, 2), &[0, 2, 4], &[0, 1, 0, 1], &[2.0, -1.0, -1.0, 2.0]);
/// let fortran = Matrix::triplets((2, 2), &[1, 2, 2], &[1, 1, 2], &[2.0, -1.0, 2.0])
///     .one_based()
///     .stored(Stored::Lower);
/// assert_eq!(csr.shape(), fortran.shape());
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    shape: (usize, usize),
    format: Format,
    /// The starts of the rows or columns, or the triplets' rows.
    outer: Indices<'a>,
    inner: Indices<'a>,
    /// For faer's uncompressed form: how much of each row or column is in use.
    used: Option<Indices<'a>>,
    values: &'a [f64],
    base: u32,
    stored: Stored,
}

impl<'a> Matrix<'a> {
    /// Compressed sparse rows: row `i` is `row_start[i]..row_start[i + 1]` of `column` and `value`.
    pub fn csr<P: Index, I: Index>(
        shape: (usize, usize),
        row_start: &'a [P],
        column: &'a [I],
        value: &'a [f64],
    ) -> Self {
        let (outer, inner) = (Indices::new(row_start), Indices::new(column));
        Self {
            shape,
            format: Format::Csr,
            outer,
            inner,
            used: None,
            values: value,
            base: 0,
            stored: Stored::Full,
        }
    }

    /// Compressed sparse columns.
    pub fn csc<P: Index, I: Index>(
        shape: (usize, usize),
        column_start: &'a [P],
        row: &'a [I],
        value: &'a [f64],
    ) -> Self {
        Self { format: Format::Csc, ..Self::csr(shape, column_start, row, value) }
    }

    /// One row, column and value for each entry.
    pub fn triplets<I: Index>(
        shape: (usize, usize),
        row: &'a [I],
        column: &'a [I],
        value: &'a [f64],
    ) -> Self {
        Self { format: Format::Triplets, ..Self::csr(shape, row, column, value) }
    }

    /// Counts indices and starts from one, as Fortran does. Messages then do too.
    pub fn one_based(self) -> Self {
        Self { base: 1, ..self }
    }

    /// Says which entries of a symmetric matrix are given.
    pub fn stored(self, stored: Stored) -> Self {
        Self { stored, ..self }
    }

    /// Rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        self.shape
    }

    pub(super) fn with_used<I: Index>(self, used: Option<&'a [I]>) -> Self {
        Self { used: used.map(Indices::new), ..self }
    }

    /// How messages name the entries of [`Self::to_square_csr`]'s result.
    pub(crate) fn naming(&self) -> Naming {
        Naming { base: self.base as usize, transposed: self.format == Format::Csc }
    }

    /// A square matrix with its rows in the caller's order of columns, and both triangles; its transpose, if given by columns.
    /// Values are not looked at. Tidy 32-bit input is borrowed, not copied.
    pub(crate) fn to_square_csr(self) -> Result<Csr<'a>> {
        let (rows, columns) = self.shape;
        let given = if ranks::count() > 1 {
            ranks::require_same("the stored triangle", Some(self.stored as usize))?;
            self.to_spread_csr()?
        } else {
            require!(rows == columns, "the matrix must be square, but it is {rows} by {columns}");
            self.to_outer_csr()?
        };
        if self.stored == Stored::Full {
            return Ok(given);
        }
        let given = given.squared_off();
        let (a, naming) = (given.view(), self.naming());
        let keeps_lower = (self.stored == Stored::Lower) != naming.transposed;
        if let Some((i, j, _)) =
            a.find(|i, j, v| i != j && (a.global(j) < a.global(i)) != keeps_lower && v != 0.0)
        {
            let (entry, triangle) = (naming.entry(a, i, j), format!("{:?}", self.stored).to_lowercase());
            return Err(Error::Invalid(format!("entry {entry} is outside the {triangle} triangle")));
        }
        require!(2 * a.entries() <= MAX_ENTRIES, "a matrix may have at most {MAX_ENTRIES} entries");
        Ok(Csr::from_entries((a.rows(), a.columns), 2 * a.entries(), &Mirrored(a)).tidied().own_rows(a))
    }

    /// Any matrix, with sorted rows. Values are not looked at.
    pub(crate) fn to_csr(self) -> Result<Csr<'a>> {
        if self.stored != Stored::Full {
            return self.to_square_csr();
        }
        let given = self.to_outer_csr()?;
        Ok(if self.format == Format::Csc { given.view().transposed() } else { given })
    }

    /// How many entries are in use, and each one's column counted from zero, unchecked.
    pub(super) fn global_columns(self) -> Result<(usize, impl Fn(usize) -> u64 + Sync)> {
        require!(
            self.format != Format::Csc && self.used.is_none(),
            "a rank's part of a matrix must be compressed rows or triplets"
        );
        let rows = self.shape.0;
        let count = if self.format == Format::Csr {
            self.starts(("row", rows))?[rows] as usize
        } else {
            self.inner.len()
        };
        Ok((count, move |k: usize| match self.inner {
            Indices::Narrow(columns) => u64::from(columns[k]).wrapping_sub(self.base.into()),
            Indices::Wide(columns) => columns[k].wrapping_sub(self.base.into()),
        }))
    }

    pub(super) fn out_of_range(&self, k: usize, (name, count): (&str, usize)) -> String {
        let indices = if self.format == Format::Triplets && name == "row" { self.outer } else { self.inner };
        let (entry, index, base) = (k + self.base as usize, indices.shown(k), self.base);
        format!("entry {entry} has {name} {index}, but there are {count} {name}s, counted from {base}")
    }

    /// The given entries in sorted rows; in sorted columns, if given by columns.
    fn to_outer_csr(self) -> Result<Csr<'a>> {
        self.to_renumbered_csr(self.shape.1, None)
    }

    /// The same, with `renumbered`, if given, in place of the inner indices.
    pub(super) fn to_renumbered_csr(
        self,
        columns: usize,
        renumbered: Option<Buffer<u32>>,
    ) -> Result<Csr<'a>> {
        let rows = self.shape.0;
        require!(
            rows.max(columns) <= MAX_DIMENSION,
            "a matrix may have at most {MAX_DIMENSION} rows and columns"
        );
        let (outer, inner) = match self.format {
            Format::Csc => (("column", columns), ("row", rows)),
            _ => (("row", rows), ("column", columns)),
        };
        let inner_indices =
            |len| renumbered.map_or_else(|| self.indices(self.inner, len, inner), |own| Ok(Held::Owned(own)));
        if self.format == Format::Triplets {
            let (i, j, v) = (self.outer.len(), self.inner.len(), self.values.len());
            require!(i == v && j == v, "the triplets have {i} rows, {j} columns and {v} values");
            require!(v <= MAX_ENTRIES, "a matrix may have at most {MAX_ENTRIES} entries");
            let triplets = Triplets(&self.indices(self.outer, v, outer)?, &inner_indices(v)?, self.values);
            return Ok(Csr::from_entries((rows, columns), v, &triplets).tidied());
        }
        let start = self.starts(outer)?;
        if let Some(used) = self.used {
            return Ok(self.compacted(&start, used, inner.1).tidied());
        }
        let entries = start[outer.1] as usize;
        let index = inner_indices(entries)?;
        let value = Held::Borrowed(&self.values[..entries]);
        Ok(Csr { columns: inner.1, start, index, value, halo: None }.tidied())
    }

    fn indices(
        &self,
        indices: Indices<'a>,
        len: usize,
        (name, count): (&str, usize),
    ) -> Result<Held<'a, u32>> {
        let checked = indices.checked(len, self.base, (count as u32).checked_sub(1));
        checked.map_err(|k| Error::Invalid(self.out_of_range(k, (name, count))))
    }

    fn starts(&self, (name, count): (&str, usize)) -> Result<Held<'a, u32>> {
        let (given, base) = (self.outer.len(), self.base as usize);
        require!(given == count + 1, "{count} {name}s need {} starts, but there are {given}", count + 1);
        let room = self.inner.len().min(self.values.len());
        let shown = |k: usize| format!("{name} start {} is {}", k + base, self.outer.shown(k));
        let start = self.outer.checked(given, self.base, Some(room.min(MAX_ENTRIES - 1) as u32));
        let start = start.map_err(|k| {
            Error::Invalid(format!("{}, outside the {room} entries counted from {base}", shown(k)))
        })?;
        require!(start[0] == 0 || self.used.is_some(), "{}, but must be {base}", shown(0));
        if !start.is_sorted() {
            let k = start.windows(2).position(|pair| pair[0] > pair[1]).unwrap_or_default();
            return Err(Error::Invalid(format!(
                "{} and {}, but starts must not decrease",
                shown(k),
                shown(k + 1)
            )));
        }
        Ok(start)
    }

    /// Drops the gaps of a faer matrix, whose indices faer has checked.
    fn compacted(&self, start: &[u32], used: Indices<'_>, columns: usize) -> Csr<'static> {
        Csr::from_rows((used.len(), columns), self.values.len(), <()>::default, |(), i, sink| {
            for k in (start[i] as usize..).take(used.shown(i) as usize) {
                sink.push(self.inner.shown(k) as usize, self.values[k]);
            }
        })
    }
}

struct Triplets<'a>(&'a [u32], &'a [u32], &'a [f64]);

// SAFETY: the arrays are borrowed immutably.
unsafe impl Entries<f64> for Triplets<'_> {
    fn groups(&self) -> usize {
        self.2.len()
    }

    #[inline(always)]
    fn visit(&self, entries: Range<usize>, mut emit: impl FnMut(usize, usize, f64)) {
        entries.for_each(|k| emit(self.0[k] as usize, self.1[k] as usize, self.2[k]));
    }
}

/// Each entry of a triangle, and its mirror image.
struct Mirrored<'a>(CsrRef<'a>);

// SAFETY: the matrix is borrowed immutably.
unsafe impl Entries<f64> for Mirrored<'_> {
    fn groups(&self) -> usize {
        self.0.rows()
    }

    #[inline(always)]
    fn visit(&self, rows: Range<usize>, mut emit: impl FnMut(usize, usize, f64)) {
        self.0.visit(rows, |i, j, v| {
            emit(i, j, v);
            if i != j {
                emit(j, i, v);
            }
        });
    }
}
