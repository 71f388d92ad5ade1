//! The last level, which is factorised. In a distributed run the first rank holds all of it.

use std::sync::Arc;

use super::level::Scales;
use crate::precondition::{Cholesky, Grounding, Ordering, Symbolic};
use crate::runtime::simd::lanes;
use crate::runtime::{Buffer, ranks};
use crate::sparse::{CsrRef, Floating, Halo};

pub(super) struct Coarsest {
    pub factor: Cholesky,
    inverse: Buffer<f64>,
    halo: Option<Halo>,
    /// The right-hand side, and then the solution.
    vector: Buffer<f64>,
}

impl Coarsest {
    /// Every null pivot must be caught, or it would magnify single precision's rounding error.
    pub(super) fn new(a: CsrRef<'_>, excess: &[f64], scales: Scales<'_>, least_pivot: f64) -> Self {
        let (whole, halo) = a.halo.map(|_| a.centralized()).unzip();
        let sorted = whole.as_ref().map_or(a, |whole| whole.view()).transposed();
        let [excess, noise] = [excess, scales.noise].map(|own| {
            let mut all = own.to_vec();
            if let Some(halo) = &halo {
                all.resize(halo.names.len(), 0.0);
                halo.share(&mut all);
            }
            all.truncate(sorted.view().rows());
            all
        });
        let factor = ranks::alone(|| {
            let unknowns = &Floating::new(sorted.view(), &excess).anchors(&noise);
            let symbolic = Arc::new(Symbolic::new(&Ordering::new(sorted.view())));
            Cholesky::new(sorted.view(), symbolic, &Grounding { stiffness: &noise, unknowns, least_pivot })
        });
        Self { factor, inverse: scales.inverse(), halo, vector: Buffer::default() }
    }

    pub(super) fn rows(&self) -> usize {
        self.inverse.len()
    }

    /// x ← A⁻¹ M b.
    pub(super) fn solve<const K: usize>(&mut self, b: &[f32], x: &mut [f32]) {
        let len = self.halo.as_ref().map_or(self.inverse.len(), |halo| halo.names.len());
        let v = self.vector.at_least(len * K).as_chunks_mut::<K>().0;
        for ((v, b), &inverse) in v.iter_mut().zip(b.as_chunks::<K>().0).zip(self.inverse.iter()) {
            *v = lanes(|k| if inverse > 0.0 { f64::from(b[k]) / inverse } else { 0.0 });
        }
        self.halo.iter().for_each(|halo| halo.share(v));
        let cells = std::cell::Cell::from_mut(v).as_slice_of_cells();
        self.factor.solve::<K>(|i| cells[i].get(), |i, solved| cells[i].set(solved));
        self.halo.iter().for_each(|halo| halo.give_back(v, |_, solved| solved));
        x.iter_mut().zip(v.as_flattened()).for_each(|(x, &v)| *x = v as f32);
    }
}
