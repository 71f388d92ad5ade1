//! Views of `sprs` and `faer` matrices.

use std::ops::Deref;

use faer::sparse::{SparseColMat, SparseColMatRef, SparseRowMat, SparseRowMatRef};
use sprs::{CsMatBase, SpIndex, TriMatI};

use super::indices::Index;
use super::matrix::Matrix;

/// A view that `slice_outer` made must be copied with `to_owned` first: its starts are offset.
impl<'a, I, P, Starts, Indices, Values> From<&'a CsMatBase<f64, I, Starts, Indices, Values, P>> for Matrix<'a>
where
    I: Index + SpIndex,
    P: Index + SpIndex,
    Starts: Deref<Target = [P]>,
    Indices: Deref<Target = [I]>,
    Values: Deref<Target = [f64]>,
{
    fn from(a: &'a CsMatBase<f64, I, Starts, Indices, Values, P>) -> Self {
        let view = if a.is_csr() { Self::csr } else { Self::csc };
        view(a.shape(), a.indptr().into_raw_storage(), a.indices(), a.data())
    }
}

impl<'a, I: Index + SpIndex> From<&'a TriMatI<f64, I>> for Matrix<'a> {
    fn from(a: &'a TriMatI<f64, I>) -> Self {
        Self::triplets(a.shape(), a.row_inds(), a.col_inds(), a.data())
    }
}

impl<'a, I: Index + faer::Index> From<SparseColMatRef<'a, I, f64>> for Matrix<'a> {
    fn from(a: SparseColMatRef<'a, I, f64>) -> Self {
        let (pattern, values) = a.parts();
        Self::csc(pattern.shape(), pattern.col_ptr(), pattern.row_idx(), values).with_used(pattern.col_nnz())
    }
}

impl<'a, I: Index + faer::Index> From<SparseRowMatRef<'a, I, f64>> for Matrix<'a> {
    fn from(a: SparseRowMatRef<'a, I, f64>) -> Self {
        let (pattern, values) = a.parts();
        Self::csr(pattern.shape(), pattern.row_ptr(), pattern.col_idx(), values).with_used(pattern.row_nnz())
    }
}

impl<'a, I: Index + faer::Index> From<&'a SparseColMat<I, f64>> for Matrix<'a> {
    fn from(a: &'a SparseColMat<I, f64>) -> Self {
        a.as_ref().into()
    }
}

impl<'a, I: Index + faer::Index> From<&'a SparseRowMat<I, f64>> for Matrix<'a> {
    fn from(a: &'a SparseRowMat<I, f64>) -> Self {
        a.as_ref().into()
    }
}
