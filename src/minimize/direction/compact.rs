//! The small matrices of L-BFGS's compact form, indexed by the history's slots.
//!
//! R, the upper triangle of SᵀY in order of age, is kept as its inverse. A new pair adds a column to
//! that, and the oldest takes its row away, so no step has to wait for a substitution.

use super::panels::{Block, Panels};
use crate::runtime::List;
use crate::runtime::simd::LANES;

pub(super) struct Compact {
    memory: usize,
    /// Three vectors, then R⁻¹, R⁻ᵀ and YᵀY.
    storage: List<Block>,
    /// Each pair's sᵀy, times its true ‖s‖ / ‖y‖ over the stored one.
    diagonal: Vec<f64>,
}

#[inline(always)]
fn parts(storage: &mut [Block], n: usize) -> ([&mut [Block]; 3], [Panels<'_>; 3]) {
    let (width, mut rest) = (n.div_ceil(LANES), storage);
    let mut take = |len: usize| rest.split_off_mut(..len).expect("the storage holds every part");
    let vectors = [take(width), take(width), take(width)];
    let mut matrix = || Panels { n, blocks: take(n * width) };
    (vectors, [matrix(), matrix(), matrix()])
}

impl Compact {
    pub(super) fn new(memory: usize) -> Self {
        let storage = List::filled(3 * memory.div_ceil(LANES) * (memory + 1), [0.0; LANES]);
        Self { memory, storage, diagonal: vec![0.0; memory] }
    }

    pub(super) fn clear(&mut self) {
        self.storage.fill([0.0; LANES]);
    }

    /// Puts the newest pair in slot `j`, given each slot's [_, _, sᵀyⱼ, yᵀyⱼ].
    #[inline(always)]
    pub(super) fn insert(&mut self, j: usize, products: &[[f64; 4]], ratio: f64) {
        let ([column, ..], [mut inverse, mut transposed, mut yy]) = parts(&mut self.storage, self.memory);
        let sy = products[j][2];
        transposed.combine_rows(products.iter().map(|products| products[2]), column);
        let (column, pivot) = (column.as_flattened(), sy.recip());
        for (i, (products, entry)) in products.iter().zip(column).enumerate() {
            // The pair that held this slot was the oldest, so only its own row depended on it.
            (*inverse.at(j, i), *transposed.at(i, j)) = (0.0, 0.0);
            let entry = if i == j { pivot } else { -pivot * entry };
            (*inverse.at(i, j), *transposed.at(j, i)) = (entry, entry);
            (*yy.at(i, j), *yy.at(j, i)) = (products[3], products[3]);
        }
        self.diagonal[j] = ratio * sy;
    }

    /// a ← R⁻¹Sᵀv.
    #[inline(always)]
    pub(super) fn backward(&mut self, sv: impl Iterator<Item = f64> + Clone) -> &[f64] {
        let ([a, ..], [_, transposed, _]) = parts(&mut self.storage, self.memory);
        transposed.combine_rows(sv, a);
        a.as_flattened()
    }

    /// Returns a, and b = R⁻ᵀ(D a − Yᵀr), where Yᵀr = `yr` − γ YᵀY a.
    #[inline(always)]
    pub(super) fn forward(
        &mut self,
        yr: impl ExactSizeIterator<Item = f64> + Clone,
        gamma: f64,
    ) -> [&[f64]; 2] {
        let ([a, yya, b], [inverse, _, yy]) = parts(&mut self.storage, self.memory);
        let a = &a.as_flattened()[..yr.len()];
        yy.combine_rows(a.iter().copied(), yya);
        let terms = a.iter().zip(&self.diagonal).zip(yya.as_flattened()).zip(yr);
        inverse.combine_rows(terms.map(|(((a, d), yya), yr)| d * a - yr + gamma * yya), b);
        [a, b.as_flattened()]
    }
}
