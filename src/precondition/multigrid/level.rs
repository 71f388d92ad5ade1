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
use crate::sparse::{Csr, CsrRef, Layout, Sliced, Survey, anchors, floating_components, scrambled};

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
    fn is_significant(value: f64, noise: f64) -> bool {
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

    /// Takes the scaled residual of the level above, whose diagonal is `m`, to this level's.
    pub(super) fn restriction(self, r: CsrRef<'_>, m: &[f64]) -> Sliced<f32> {
        let weights = r.map_entries(|_, i, weight| weight * m[i]);
        Sliced::new(r.with_values(&weights), |c| self.inverse(c))
    }
}

/// The storage behind a coarse [`Grid`].
pub(super) struct Coarse {
    a: Csr<'static>,
    survey: Survey,
    noise: Buffer<f64>,
}

impl Coarse {
    pub(super) fn new(a: Csr<'static>, noise: Buffer<f64>) -> Self {
        let mut survey = Survey::new(a.view());
        for (sum, &noise) in survey.excess.iter_mut().zip(noise.iter()) {
            *sum = if Grid::is_significant(sum.abs(), noise) { *sum } else { 0.0 };
        }
        Self { a, survey, noise }
    }

    pub(super) fn grid(&self) -> Grid<'_> {
        Grid { a: self.a.view(), survey: &self.survey, noise: &self.noise, m: &self.survey.magnitude }
    }
}

/// Jacobi steps x ← x + ω M⁻¹(b − Ax) whose weights make a Chebyshev polynomial. It needs no order
/// of rows and no inner product, so it is the same on any number of threads.
pub(super) struct Smoother {
    /// M⁻¹A.
    pub a: Sliced<f32>,
    pub weights: Vec<f32>,
}

impl Smoother {
    /// `layout`, if there is one already, was made from the grid's pattern.
    pub(super) fn new(grid: Grid<'_>, layout: Option<&Arc<Layout>>, degree: usize) -> Self {
        let layout = layout.cloned().unwrap_or_else(|| Arc::new(Layout::new(grid.a)));
        // The polynomial is small on [low, 1]. A higher degree can afford to reach lower.
        let low = knob("LOW", degree - 1, "0.3,0.15,0.08");
        let root = |k: usize| (1.0 + low + (1.0 - low) * (PI * (k as f64 + 0.5) / degree as f64).cos()) / 2.0;
        let weights = (0..degree).map(|k| root(k).recip() as f32).collect();
        Self { a: Sliced::with_layout(grid.a, layout, |i| grid.inverse(i)), weights }
    }

    /// Fits the weights to the largest eigenvalue of M⁻¹A, and returns that. It takes a few steps of
    /// CG, which pay only where entries of both signs keep that eigenvalue well below one.
    pub(super) fn tighten(&mut self, grid: Grid<'_>) -> f64 {
        struct Steps(Lanczos, usize);
        impl Rule<Host> for Steps {
            fn finished(&mut self, _: &Host, [step]: [Option<Step>; 1], _: &[f64], _: &[f64]) -> [bool; 1] {
                step.iter().for_each(|step| self.0.push(step));
                self.1 -= 1;
                [self.1 == 0]
            }
        }
        let (space, m) = (Host::new(grid.m.len()), grid.m);
        let mut a = |x: &[f64], y: &mut [f64]| {
            self.a.product(x, y, |rows, ax, y| {
                y.iter_mut().zip(ax).zip(&m[rows]).for_each(|((y, ax), m)| *y = m * ax);
                [0.0]
            });
        };
        let start = Buffer::from_fn(m.len(), |i| scrambled(i)[0] * m[i] * grid.inverse(i).sqrt());
        let (mut cg, mut steps) =
            (Cg::from_vectors([start, space.zeros(), space.zeros()]), Steps(Lanczos::default(), 10));
        let outcome =
            cg.iterate(&space, &mut a, &mut Diagonal::inverse_of(m), &mut space.zeros(), [true], &mut steps);
        // The estimate comes from below.
        let radius = if outcome.is_ok() && steps.1 == 0 { (1.05 * steps.0.largest()).min(1.0) } else { 1.0 };
        self.weights.iter_mut().for_each(|weight| *weight /= radius as f32);
        radius
    }
}

pub(super) struct Level {
    pub smoother: Smoother,
    pub prolong: Sliced<f32>,
    pub restrict: Sliced<f32>,
}

pub(super) struct Coarsest {
    pub factor: Cholesky,
    pub inverse: Buffer<f64>,
}

impl Coarsest {
    /// A null pivot must be caught, or it would magnify single precision's rounding error.
    pub(super) fn new(grid: Grid<'_>, least_pivot: f64) -> Self {
        let sorted = grid.a.transposed();
        let unknowns = &anchors(&floating_components(sorted.view(), &grid.survey.excess), grid.noise);
        let symbolic = Arc::new(Symbolic::new(&Ordering::new(sorted.view())));
        let factor = Cholesky::new(
            sorted.view(),
            symbolic,
            &Grounding { stiffness: grid.noise, unknowns, least_pivot },
        );
        Self { factor, inverse: Buffer::from_fn(grid.a.rows(), |i| grid.inverse(i)) }
    }
}
