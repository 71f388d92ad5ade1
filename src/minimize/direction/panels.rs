//! A small square matrix, in panels one block wide, so that a product needs no sum across lanes.

use crate::runtime::simd::{LANES, lanes};

pub(super) type Block = [f64; LANES];

/// Entry (i, j) lies in lane j % LANES of block i of panel j / LANES. The padding stays zero.
pub(super) struct Panels<'a> {
    pub n: usize,
    pub blocks: &'a mut [Block],
}

impl Panels<'_> {
    #[inline(always)]
    pub(super) fn at(&mut self, i: usize, j: usize) -> &mut f64 {
        &mut self.blocks[j / LANES * self.n + i][j % LANES]
    }

    /// y ← Σ xᵢ (row i), over as many rows as x has.
    #[inline(always)]
    pub(super) fn combine_rows(&self, x: impl Iterator<Item = f64> + Clone, y: &mut [Block]) {
        for (p, y) in y.iter_mut().enumerate() {
            let mut sum = [0.0; LANES];
            for (row, x) in self.blocks[p * self.n..].iter().zip(x.clone()) {
                sum = lanes(|l| sum[l] + row[l] * x);
            }
            *y = sum;
        }
    }
}
