//! A checked matrix, in the forms that set-up and iteration need.

use std::sync::{Arc, OnceLock};

use super::fixed::Fixed;
use crate::error::{Result, require};
use crate::runtime::simd::normalizer;
use crate::runtime::{Buffer, ranks};
use crate::space::Host;
use crate::sparse::{Csr, FastMatrix, Layout, Matrix, Naming, Profile, Survey, laplacian, require_symmetric};

/// A matrix with fewer entries stays in cache, so single precision would gain little.
const ROUND_FROM: usize = 1_000_000;

pub(super) struct Assembled<'a> {
    /// The caller's matrix times `scale`, with the fixed unknowns uncoupled.
    pub csr: Csr<'a>,
    pub fast: FastMatrix,
    /// Whether `fast` has rounded the values, so that CG on it can gain only a few digits at a time.
    pub is_rounded: bool,
    pub profile: Profile,
    /// Three vectors that only set-up needs, so they may be dropped and found again.
    pub survey: OnceLock<Survey>,
    /// The entries that uncoupling took out, also times `scale`.
    pub coupling: Option<Csr<'static>>,
    /// A power of two that keeps squares and products in range; almost always one.
    pub scale: f64,
    pub naming: Naming,
    pub is_laplacian: bool,
    pub unequal_edges: usize,
    /// Whether the pattern is that of the matrix which this one replaced.
    pub same_pattern: bool,
}

impl<'a> Assembled<'a> {
    pub(super) fn new(
        matrix: Matrix<'a>,
        is_laplacian: bool,
        fixed: &Fixed,
        previous: Option<&Assembled<'_>>,
    ) -> Result<Self> {
        let (mut csr, unequal_edges) =
            if is_laplacian { laplacian(matrix)? } else { (matrix.to_square_csr()?, 0) };
        let (naming, mut coupling) = (matrix.naming(), None);
        let mut survey = Survey::new(csr.view());
        let largest = Host::<1>::new(csr.view().rows()).largest(&survey.magnitude)[0];
        if !largest.is_finite() {
            naming.require_finite(csr.view())?;
        }
        require!(largest.is_finite(), "the entries of a row add up to more than the largest number");

        let scale = normalizer(ranks::max([largest])[0]);
        if scale != 1.0 {
            let values = Buffer::map_of(csr.view().value, |value| value * scale);
            csr = csr.with_values(values);
        }
        if fixed.exist {
            let [free, rest] = fixed.split(csr.view());
            (csr, coupling) = (free, Some(rest));
        }
        if scale != 1.0 || fixed.exist {
            survey = Survey::new(csr.view());
        }

        let twin = previous.filter(|previous| !ranks::any(!previous.csr.view().has_pattern_of(csr.view())));
        let layout =
            twin.map_or_else(|| Arc::new(Layout::new(csr.view())), |twin| twin.fast.layout().clone());
        let (profile, is_large) =
            (Profile::new(csr.view(), &survey), ranks::any(csr.view().entries() >= ROUND_FROM));
        let is_exact = !ranks::any(!FastMatrix::is_exact_in_single(csr.view().value));
        let is_rounded = is_large
            && !is_exact
            && profile.looks_well_conditioned()
            && previous.is_none_or(|a| a.is_rounded);
        let fast = FastMatrix::new(csr.view(), layout, is_exact || is_rounded);
        if !is_laplacian {
            require_symmetric(csr.view(), &fast, &survey.diagonal, naming, scale)?;
        }
        Ok(Self {
            csr,
            fast,
            is_rounded,
            profile,
            survey: survey.into(),
            coupling,
            scale,
            naming,
            is_laplacian,
            unequal_edges,
            same_pattern: twin.is_some(),
        })
    }

    pub(super) fn into_owned(self) -> Assembled<'static> {
        Assembled { csr: self.csr.into_owned(), ..self }
    }

    pub(super) fn survey(&self) -> &Survey {
        self.survey.get_or_init(|| Survey::new(self.csr.view()))
    }

    /// y ← A x, with the values as given.
    pub(super) fn multiply<const K: usize>(&self, x: &[f64], y: &mut [f64]) {
        if self.is_rounded {
            self.csr.view().multiply::<K>(x, y);
        } else {
            self.fast.apply_dot::<K>(x, y);
        }
    }

    pub(super) fn stop_rounding(&mut self) {
        if self.is_rounded {
            self.fast = FastMatrix::new(self.csr.view(), self.fast.layout().clone(), false);
            self.is_rounded = false;
        }
    }

    /// Proof from the diagonal alone that the matrix is not positive semidefinite.
    pub(super) fn flaw(&self) -> Option<String> {
        let Survey { diagonal, magnitude, .. } = self.survey();
        let i = diagonal.iter().zip(magnitude.iter()).position(|(&d, &size)| d <= 0.0 && size > 0.0);
        let entry = |i: usize| self.naming.entry(self.csr.view(), i, i);
        ranks::first(i.map(|i| format!("diagonal entry {} is {:?}", entry(i), diagonal[i] / self.scale)))
    }
}
