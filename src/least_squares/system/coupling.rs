//! The entries of the Schur complement Fᵀ(I − E V⁻¹ Eᵀ)F, block by block.

use super::kernels::{Blocks, Cell, Jacobian};
use super::layout::{Part, TALLEST_TERM, WIDEST_POINT};
use super::small::{add_rows, dot};
use crate::runtime::simd::lanes;

impl<'a, const R: usize, const K: usize, const E: usize> Jacobian<'a, R, K, E> {
    /// E V⁻¹ for one term.
    #[inline(always)]
    pub(super) fn lever(
        self,
        term: Blocks<'a>,
        inverses: &[f64],
        z: &mut [f64; TALLEST_TERM * WIDEST_POINT],
    ) {
        let (e, Some(point)) = (self.point_size(), term.point) else { return };
        let inverse = &inverses[point * e * e..][..e * e];
        for i in 0..term.rows {
            let z = &mut z[i * e..][..e];
            z.fill(-0.0);
            add_rows(z, inverse, e, |k| term.e[i * e + k]);
        }
    }

    /// Adds `Faᵀ (δ − Ea V⁻¹ Ebᵀ) Fb` to a block whose rows are `stride` apart: what cells of two terms
    /// of one point, or of the `same` term, give to the Schur complement. `z` is a's lever.
    #[inline(always)]
    pub(super) fn couple(
        self,
        (a, left, z): (Blocks<'a>, Cell<'a>, &[f64]),
        (b, right): (Blocks<'a>, Cell<'a>),
        same: bool,
        block: &mut [f64],
        stride: usize,
    ) {
        let e = self.point_size();
        let weight = |i: usize, k: usize| f64::from(same && i == k) - dot(&z[i * e..][..e], &b.e[k * e..]);
        if K > 0 {
            let rows: [[f64; K]; R] = lanes(
                #[inline(always)]
                |i| {
                    if a.point.is_none() {
                        return lanes(|j| right.f[i * K + j]);
                    }
                    let mut row = [-0.0; K];
                    add_rows(
                        &mut row,
                        right.f,
                        R,
                        #[inline(always)]
                        |k| weight(i, k),
                    );
                    row
                },
            );
            for c in 0..K {
                let target = &mut block[c * stride..][..K];
                let mut sum: [f64; K] = lanes(|j| target[j]);
                add_rows(&mut sum, rows.as_flattened(), R, |i| left.f[i * K + c]);
                target.copy_from_slice(&sum);
            }
            return;
        }
        for c in 0..left.size {
            let through = |k: usize| match a.point {
                None => left.f[k * left.size + c],
                Some(_) => (0..a.rows).map(|i| left.f[i * left.size + c] * weight(i, k)).sum(),
            };
            add_rows(&mut block[c * stride..][..right.size], right.f, b.rows, through);
        }
    }

    /// Adds each cell's own share of the Schur complement to its node's block, which is at `starts`.
    #[inline(always)]
    pub(super) fn diagonal(self, part: &Part, inverses: &[f64], starts: &[usize], blocks: &mut [f64]) {
        let mut z = [0.0; TALLEST_TERM * WIDEST_POINT];
        for t in part.terms.clone() {
            let term = self.term(t);
            self.lever(term, inverses, &mut z);
            self.cells(
                term,
                #[inline(always)]
                |cell| {
                    let block = &mut blocks[starts[cell.node]..][..cell.size * cell.size];
                    self.couple((term, cell, &z), (term, cell), true, block, cell.size);
                },
            );
        }
    }
}
