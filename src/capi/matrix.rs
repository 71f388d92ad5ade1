//! A view of the caller's sparse matrix.

use std::ffi::c_void;

use super::pointer::{choice, input};
use crate::error::{Result, require};
use crate::runtime::ranks;
use crate::{Index, MAX_DIMENSION, Matrix, Stored};

/// How a matrix's entries are laid out.
#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
pub enum conjugo_format {
    /// Compressed rows: `outer` has rows + 1 starts, and `inner` has columns.
    CONJUGO_CSR = 0,
    /// Compressed columns: `outer` has columns + 1 starts, and `inner` has rows.
    CONJUGO_CSC = 1,
    /// `outer` has each entry's row, and `inner` its column. Both have the same type.
    CONJUGO_TRIPLETS = 2,
}

/// The type of an array of indices, signed or not.
#[repr(C)]
pub enum conjugo_index {
    CONJUGO_INT32 = 0,
    CONJUGO_INT64 = 1,
}

/// Which entries of a symmetric matrix are given. An entry outside a declared triangle is an error.
#[repr(C)]
pub enum conjugo_stored {
    CONJUGO_FULL = 0,
    CONJUGO_LOWER = 1,
    CONJUGO_UPPER = 2,
}

use conjugo_format::*;
use conjugo_index::*;
use conjugo_stored::*;

/// A view of a sparse matrix. Entries may come in any order, and repeated ones are summed.
/// The defaults are compressed rows, 32-bit indices counted from zero, and both triangles.
/// In a distributed run it is this rank's band of rows, with columns counted over the whole matrix.
#[repr(C)]
pub struct conjugo_matrix {
    pub rows: usize,
    pub columns: usize,
    /// The length of `inner` and of `value`.
    pub entries: usize,
    pub outer: *const c_void,
    pub inner: *const c_void,
    pub value: *const f64,
    /// A conjugo_format.
    pub format: i32,
    /// A conjugo_index.
    pub outer_type: i32,
    /// A conjugo_index.
    pub inner_type: i32,
    /// What indices and starts count from: 0 or 1.
    pub base: i32,
    /// A conjugo_stored.
    pub stored: i32,
}

impl conjugo_matrix {
    /// The arrays must stay valid for `'a`.
    pub(super) unsafe fn view<'a>(&self) -> Result<Matrix<'a>> {
        let (rows, columns) = (self.rows.cast_signed(), self.columns.cast_signed());
        require!(
            self.rows <= MAX_DIMENSION
                && (self.columns <= MAX_DIMENSION
                    || (ranks::count() > 1 && columns >= 0 && self.format != CONJUGO_CSC as i32)),
            "the matrix is {rows} by {columns}, but each size must be from 0 to {MAX_DIMENSION}"
        );
        let widths = [(CONJUGO_INT32 as i32, 32), (CONJUGO_INT64 as i32, 64)];
        let outer = choice("the matrix's outer_type", self.outer_type, &widths)?;
        let matrix = match (outer, choice("the matrix's inner_type", self.inner_type, &widths)?) {
            (32, 32) => self.typed::<i32, i32>()?,
            (32, _) => self.typed::<i32, i64>()?,
            (_, 32) => self.typed::<i64, i32>()?,
            _ => self.typed::<i64, i64>()?,
        };
        let parts = [
            (CONJUGO_FULL as i32, Stored::Full),
            (CONJUGO_LOWER as i32, Stored::Lower),
            (CONJUGO_UPPER as i32, Stored::Upper),
        ];
        let matrix = matrix.stored(choice("the matrix's stored", self.stored, &parts)?);
        choice("the matrix's base", self.base, &[(0, matrix), (1, matrix.one_based())])
    }

    unsafe fn typed<'a, P: Index, I: Index>(&self) -> Result<Matrix<'a>> {
        let shape = (self.rows, self.columns);
        let starts = |count: usize| input("the matrix's array of starts", self.outer.cast::<P>(), count + 1);
        let indices =
            |array: *const c_void| input("the matrix's array of indices", array.cast::<I>(), self.entries);
        let (inner, value) =
            (indices(self.inner)?, input("the matrix's array of values", self.value, self.entries)?);
        let formats = [CONJUGO_CSR, CONJUGO_CSC, CONJUGO_TRIPLETS].map(|format| (format as i32, format));
        Ok(match choice("the matrix's format", self.format, &formats)? {
            CONJUGO_CSR => Matrix::csr(shape, starts(self.rows)?, inner, value),
            CONJUGO_CSC => Matrix::csc(shape, starts(self.columns)?, inner, value),
            CONJUGO_TRIPLETS => {
                require!(self.outer_type == self.inner_type, "triplets' rows and columns must have one type");
                Matrix::triplets(shape, indices(self.outer)?, inner, value)
            }
        })
    }
}
