//! A sparse Jacobian, as a block system whose blocks are single numbers.

use super::function::{Backend, Function};
use super::inner::Normal;
use super::local::Subproblem;
use super::model::Step;
use super::statistics::{Inverse, selected_inverse};
use super::system::{Layout, System};
use crate::error::Result;
use crate::sparse::CsrRef;

pub(super) struct Sparse(System);

impl Sparse {
    pub(super) fn new(pattern: CsrRef<'_>) -> Self {
        Self(System::new(Layout::scalar(pattern)))
    }
}

impl Backend for Sparse {
    fn linearize(
        &mut self,
        f: &mut Function<'_, '_>,
        gradient: &mut [f64],
        squares: &mut [f64],
    ) -> Result<()> {
        f.sparse_jacobian(&mut self.0.values)?;
        self.0.linearize(f.residuals(), gradient, squares);
        Ok(())
    }

    fn solve(
        &mut self,
        _: &mut Function<'_, '_>,
        problem: &Subproblem<'_>,
        step: &mut [f64],
    ) -> Result<Step> {
        self.0.step(problem, step)
    }

    fn decrease(&mut self, _: &mut Function<'_, '_>, gradient: &[f64], step: &[f64]) -> Result<f64> {
        self.0.decrease(gradient, step)
    }

    fn inverse(&mut self, _: &mut Function<'_, '_>, squares: &[f64], chosen: &[usize]) -> Result<Inverse> {
        self.0.forgo_multigrid();
        selected_inverse(&mut self.0, squares, chosen)
    }
}
