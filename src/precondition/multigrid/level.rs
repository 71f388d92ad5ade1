//! One level as the cycle needs it.
//!
//! Every equation is divided by M, a sum of its row's magnitudes. Then each stored number is
//! about one in size, so single precision has the range, and the eigenvalues of M⁻¹A lie in [0, 1].
//! Rounding these matrices is harmless, because only the coarsest is ever inverted.

use std::f64::consts::PI;
use std::sync::Arc;

use super::knob;
use crate::cg::{Cg, Rule, Step};
use crate::lanczos::Lanczos;
use crate::precondition::{Cholesky, Diagonal, Grounding, Ordering, Symbolic};
use crate::runtime::Buffer;
use crate::space::{Host, Space};
use crate::sparse::{Csr, CsrRef, Layout, Sliced, Survey, scrambled};

/// A level's matrix during set-up.
#[derive(Clone, Copy)]
pub(super) struct Grid<'a> {
    pub a: CsrRef<'a>,
    pub survey: &'a Survey,
    /// The size of the fine entries that were summed into each row, which sets its rounding error.
    pub noise: &'a [f64],
    /// The smoother's diagonal M: any with M − A positive semidefinite.
    pub m: &'a [f64],
}

impl Grid<'_> {
    pub(super) fn is_significant(value: f64, noise: f64) -> bool {
        value > 1e-13 * noise && value >= f64::MIN_POSITIVE
    }

    /// False for an unknown that stands for a null vector, such as a whole floating component.
    #[inline(always)]
    pub(super) fn is_live(self, i: usize) -> bool {
        Self::is_significant(self.survey.diagonal[i], self.noise[i])
    }

    /// Entry `i` of M⁻¹.
    #[inline(always)]
    pub(super) fn inverse(self, i: usize) -> f64 {
        if self.is_live(i) { self.m[i].recip() } else { 0.0 }
    }

    /// M⁻¹A, and M⁻¹.
    pub(super) fn smoothing_matrix(self, layout: Option<&Arc<Layout>>) -> (Sliced<f32>, Buffer<f64>) {
        let inverse = Buffer::from_fn(self.a.rows(), |i| self.inverse(i));
        let layout = layout.cloned().unwrap_or_else(|| Arc::new(Layout::new(self.a)));
        (Sliced::with_layout(self.a, layout, |i| inverse[i]), inverse)
    }

    /// The largest eigenvalue of M⁻¹A, from a few steps of CG.
    pub(super) fn spectral_radius(self, (scaled, inverse): &(Sliced<f32>, Buffer<f64>)) -> f64 {
        struct Steps(Lanczos, usize);
        impl Rule<Host> for Steps {
            fn finished(&mut self, _: &Host, [step]: [Option<Step>; 1], _: &[f64], _: &[f64]) -> [bool; 1] {
                step.iter().for_each(|step| self.0.push(step));
                self.1 -= 1;
                [self.1 == 0]
            }
        }
        let (n, m) = (self.a.rows(), self.m);
        let space = Host::new(n);
        let mut a = |x: &[f64], y: &mut [f64]| {
            scaled.product(x, y, |rows, ax, y| {
                y.iter_mut().zip(ax).zip(&m[rows]).for_each(|((y, ax), m)| *y = m * ax);
                [0.0]
            });
        };
        let (mut cg, mut steps) = (Cg::new(&space), Steps(Lanczos::default(), 10));
        cg.r = Buffer::from_fn(n, |i| scrambled(i)[0] * m[i] * inverse[i].sqrt());
        let outcome =
            cg.iterate(&space, &mut a, &mut Diagonal::inverse_of(m), &mut space.zeros(), [true], &mut steps);
        let radius = steps.0.largest();
        if outcome.is_ok() && steps.1 == 0 && radius < 1.0 { radius } else { 1.0 }
    }
}

/// Jacobi steps x ← x + ω M⁻¹(b − Ax) whose weights make a Chebyshev polynomial. It needs no order
/// of rows and no inner product, so it is the same on any number of threads.
pub(super) struct Smoother {
    pub weights: Vec<f32>,
}

impl Smoother {
    /// Damps the upper part of a spectrum that ends at `radius`.
    pub(super) fn new(degree: usize, radius: f64) -> Self {
        let low = knob("LOW", degree - 1, "0.3,0.15,0.08");
        let root = |k: usize| (1.0 + low + (1.0 - low) * (PI * (k as f64 + 0.5) / degree as f64).cos()) / 2.0;
        Self { weights: (0..degree).map(|k| (radius * root(k)).recip() as f32).collect() }
    }
}

pub(super) struct Level {
    /// M⁻¹A.
    pub a: Sliced<f32>,
    pub inverse: Buffer<f64>,
    pub smoother: Smoother,
    pub prolong: Sliced<f32>,
    /// Takes this level's scaled residual to the next one's.
    pub restrict: Sliced<f32>,
}

impl Level {
    /// `r` is the transpose of `p`; the coarse correction is multiplied by `boost`.
    pub(super) fn new(
        (grid, (a, inverse)): (Grid<'_>, (Sliced<f32>, Buffer<f64>)),
        smoother: Smoother,
        (p, r): (Csr<'_>, CsrRef<'_>),
        below: Grid<'_>,
        boost: f64,
    ) -> Self {
        let prolong = Sliced::new(p.view(), |_| boost);
        drop(p);
        let weights = r.map_entries(|_, i, weight| weight * grid.m[i]);
        let restrict = Sliced::new(r.with_values(&weights), |c| below.inverse(c));
        Self { a, inverse, smoother, prolong, restrict }
    }
}

pub(super) struct Coarsest {
    pub factor: Cholesky,
    pub inverse: Buffer<f64>,
}

impl Coarsest {
    /// `grid.a` has sorted rows.
    pub(super) fn new(grid: Grid<'_>, anchors: &[u32], least_pivot: f64) -> Self {
        let symbolic = Arc::new(Symbolic::new(&Ordering::new(grid.a)));
        let factor = Cholesky::new(
            grid.a,
            symbolic,
            &Grounding { stiffness: grid.noise, unknowns: anchors, least_pivot },
        );
        Self { factor, inverse: Buffer::from_fn(grid.a.rows(), |i| grid.inverse(i)) }
    }
}
