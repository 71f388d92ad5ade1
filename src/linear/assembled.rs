//! A checked matrix, in the forms that set-up and iteration need.

use super::fixed::Fixed;
use crate::error::{Result, require};
use crate::runtime::Buffer;
use crate::runtime::simd::normalizer;
use crate::space::Host;
use crate::sparse::{Csr, Matrix, Naming, Sliced, Survey, laplacian, require_symmetric};

pub(super) struct Assembled<'a> {
    /// The caller's matrix times `scale`, with the fixed unknowns uncoupled.
    pub csr: Csr<'a>,
    pub sliced: Sliced,
    pub survey: Survey,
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

        let scale = normalizer(largest);
        if scale != 1.0 {
            let values = Buffer::map_of(csr.view().value, |value| value * scale);
            csr = csr.with_values(values);
        }
        if !fixed.is_empty() {
            let [free, rest] = fixed.split(csr.view());
            (csr, coupling) = (free, Some(rest));
        }
        if scale != 1.0 || !fixed.is_empty() {
            survey = Survey::new(csr.view());
        }

        let twin = previous.filter(|previous| previous.csr.view().has_pattern_of(csr.view()));
        let sliced = Sliced::scaled(csr.view(), twin.map(|twin| &twin.sliced), |_| 1.0);
        if !is_laplacian {
            require_symmetric(csr.view(), &sliced, &survey.diagonal, naming, scale)?;
        }
        Ok(Self {
            csr,
            sliced,
            survey,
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

    /// Proof from the diagonal alone that the matrix is not positive semidefinite.
    pub(super) fn flaw(&self) -> Option<String> {
        let Survey { diagonal, magnitude, .. } = &self.survey;
        let i = diagonal.iter().zip(magnitude.iter()).position(|(&d, &size)| d <= 0.0 && size > 0.0)?;
        Some(format!("diagonal entry {} is {:?}", self.naming.entry(i, i), diagonal[i] / self.scale))
    }
}
