//! One level as the cycle needs it.
//!
//! Every equation is divided by M, a sum of its row's magnitudes. Then each stored number is about
//! one in size, so single precision has the range, and the eigenvalues of M⁻¹A lie in [0, 1].
//! Rounding these matrices is harmless, because only the coarsest is ever inverted.

use std::f64::consts::PI;
use std::ops::Range;

use crate::cg::{Cg, Rule, Step};
use crate::lanczos::Lanczos;
use crate::precondition::Diagonal;
use crate::runtime::Buffer;
use crate::runtime::simd::Real;
use crate::space::{Host, Space};
use crate::sparse::{Blocked, Sliced, scrambled};

/// The sizes of a level's rows.
#[derive(Clone, Copy)]
pub(super) struct Scales<'a> {
    pub diagonal: &'a [f64],
    /// The smoother's diagonal M: any with M − A positive semidefinite.
    pub m: &'a [f64],
    /// The size of the fine entries that were summed into each row, which sets its rounding error.
    pub noise: &'a [f64],
}

pub(super) fn is_significant(value: f64, noise: f64) -> bool {
    value > 1e-13 * noise && value >= f64::MIN_POSITIVE
}

impl Scales<'_> {
    /// False for an unknown that stands for a null vector, such as a whole floating component.
    #[inline(always)]
    pub(super) fn is_live(self, i: usize) -> bool {
        is_significant(self.diagonal[i], self.noise[i])
    }

    /// M⁻¹, with zero for the unknowns that are not live.
    pub(super) fn inverse(self) -> Buffer<f64> {
        Buffer::from_fn(self.m.len(), |i| if self.is_live(i) { self.m[i].recip() } else { 0.0 })
    }
}

#[expect(clippy::large_enum_variant, reason = "there are three on each level")]
pub(super) enum Map {
    Scalars(Sliced<f32>),
    Blocks(Blocked),
}

impl Map {
    pub(super) fn rows(&self) -> usize {
        match self {
            Self::Scalars(a) => a.layout().rows(),
            Self::Blocks(a) => a.rows(),
        }
    }

    /// The work of a product, in scalar entries.
    pub(super) fn work(&self) -> usize {
        match self {
            Self::Scalars(a) => a.entries(),
            Self::Blocks(a) => a.entries() / 2,
        }
    }

    /// See [`Sliced::product`].
    pub(super) fn product<const K: usize, T: Real + From<f32>>(
        &self,
        x: &[T],
        y: &mut [T],
        finish: impl Fn(Range<usize>, &[T], &mut [T]) -> [f64; K] + Sync,
    ) {
        match self {
            Self::Scalars(a) => a.product(x, y, finish),
            Self::Blocks(a) => a.product(x, y, finish),
        };
    }
}

/// Jacobi steps x ← x + ω M⁻¹(b − Ax) whose weights make a Chebyshev polynomial. It needs no order
/// of rows and no inner product, so it is the same on any number of threads.
pub(super) struct Smoother {
    /// M⁻¹A.
    pub a: Map,
    pub weights: Vec<f32>,
}

impl Smoother {
    pub(super) fn new(a: Map, degree: usize) -> Self {
        // The polynomial is small on [low, 1]. A higher degree can afford to reach lower.
        let low = 0.28 / degree as f64;
        let root = |k: usize| (1.0 + low + (1.0 - low) * (PI * (k as f64 + 0.5) / degree as f64).cos()) / 2.0;
        Self { a, weights: (0..degree).map(|k| root(k).recip() as f32).collect() }
    }

    /// Fits the weights to the largest eigenvalue of M⁻¹A, and returns that. It takes a few steps of
    /// CG, which pay only where entries of both signs keep that eigenvalue well below one.
    pub(super) fn tighten(&mut self, m: &[f64], inverse: &[f64]) -> f64 {
        struct Steps(Lanczos, usize);
        impl Rule<Host> for Steps {
            fn finished(&mut self, _: &Host, [step]: [Option<Step>; 1], _: &[f64], _: &[f64]) -> [bool; 1] {
                step.iter().for_each(|step| self.0.push(step));
                self.1 -= 1;
                [self.1 == 0]
            }
        }
        let space = Host::new(m.len());
        let mut a = |x: &[f64], y: &mut [f64]| {
            self.a.product(x, y, |rows, ax, y| {
                y.iter_mut().zip(ax).zip(&m[rows]).for_each(|((y, ax), m)| *y = m * ax);
                [0.0]
            });
        };
        let start = Buffer::from_fn(m.len(), |i| scrambled(i)[0] * m[i] * inverse[i].sqrt());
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
    pub prolong: Map,
    /// Takes this level's scaled residual to the next one's.
    pub restrict: Map,
}
