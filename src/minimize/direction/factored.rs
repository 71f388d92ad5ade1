//! Newton's equation with the Hessian as a matrix.
//!
//! One that is not positive definite has τ times its own diagonal added until it is, which keeps
//! the direction independent of each unknown's units. Held unknowns lose their couplings.

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt;
use faer::{MatMut, MatRef, Par};

use crate::error::{Error, Result};
use crate::linear::Solver;
use crate::options::Options;
use crate::runtime::{Buffer, with_stack};
use crate::sparse::{Csr, CsrRef, Matrix};

/// The values of τ to try. The second mends a Hessian that is only singular.
fn shifts() -> impl Iterator<Item = f64> {
    [0.0, 1e-10].into_iter().chain((0..20).map(|k| 2e-3 * 4f64.powi(k)))
}

/// What τ multiplies: the size of a row's diagonal entry, or failing that of the row or matrix.
fn stiffness(diagonal: f64, row: impl Iterator<Item = f64>, fallback: f64) -> f64 {
    let largest = row.fold(0.0, |largest: f64, entry| largest.max(entry.abs()));
    if diagonal > 0.0 {
        diagonal
    } else if largest > 0.0 {
        largest
    } else {
        fallback
    }
}

/// A dense Cholesky factor.
#[derive(Default)]
pub(crate) struct DenseFactor(Buffer<f64>);

impl DenseFactor {
    /// Factorises the `n` by `n` matrix `h`, of which the rows are read up to the diagonal. Returns
    /// τ, or None if none will do.
    pub(crate) fn factorize(&mut self, h: &[f64], n: usize, is_free: impl Fn(usize) -> bool) -> Option<f64> {
        let largest = h.iter().fold(0.0, |largest: f64, entry| largest.max(entry.abs()));
        let needed = llt::factor::cholesky_in_place_scratch::<f64>(n, Par::Seq, Default::default());
        let factor = self.0.at_least(n * n);
        shifts().find(|&tau| {
            for (i, row) in h.chunks_exact(n).enumerate() {
                for j in 0..i {
                    factor[j * n + i] = if is_free(i) && is_free(j) { row[j] } else { 0.0 };
                }
                let shifted = row[i] + tau * stiffness(row[i], row.iter().copied(), largest);
                factor[i * n + i] = if is_free(i) { shifted } else { 1.0 };
            }
            let matrix = MatMut::from_column_major_slice_mut(factor, n, n);
            with_stack(needed, |stack| {
                llt::factor::cholesky_in_place(
                    matrix,
                    Default::default(),
                    Par::Seq,
                    stack,
                    Default::default(),
                )
                .is_ok()
            })
        })
    }

    /// x ← H⁻¹x.
    pub(crate) fn solve(&self, x: &mut [f64]) {
        let n = x.len();
        let (factor, x) = (
            MatRef::from_column_major_slice(&self.0[..n * n], n, n),
            MatMut::from_column_major_slice_mut(x, n, 1),
        );
        llt::solve::solve_in_place(factor, x, Par::Seq, MemStack::new(&mut []));
    }
}

/// The linear solver, which keeps its preconditioner from one Hessian to the next while that pays.
pub(super) struct SparseSolver {
    options: Options,
    solver: Option<Solver<'static>>,
}

impl SparseSolver {
    pub(super) fn new(options: Options) -> Self {
        Self { options, solver: None }
    }

    /// Solves H d = v to `rtol`. `free` is one for each free unknown. Returns τ, or None if none will do.
    pub(super) fn solve(
        &mut self,
        h: Matrix<'_>,
        free: Option<&[f64]>,
        rtol: f64,
        v: &[f64],
        d: &mut [f64],
    ) -> Result<Option<f64>> {
        if free.is_none() && self.attempt(h, rtol, v, d)? {
            return Ok(Some(0.0));
        }
        let given = h.to_square_csr()?;
        for tau in shifts().skip(usize::from(free.is_none())) {
            let shifted = modified(given.view(), tau, |i| free.is_none_or(|free| free[i] != 0.0));
            let a = shifted.view();
            if self.attempt(Matrix::csr(h.shape(), a.start, a.index, a.value), rtol, v, d)? {
                return Ok(Some(tau));
            }
        }
        Ok(None)
    }

    fn attempt(&mut self, h: Matrix<'_>, rtol: f64, v: &[f64], d: &mut [f64]) -> Result<bool> {
        let solver = match &mut self.solver {
            Some(solver) => solver.update(h).map(|()| solver),
            empty => Solver::new(h, &self.options).map(|solver| empty.insert(solver)),
        };
        let solver = solver.map_err(|error| match error {
            Error::Invalid(cause) => Error::Invalid(format!("in the Hessian, {cause}")),
            other => other,
        })?;
        solver.options_mut().rtol = rtol;
        match solver.solve(v, d) {
            Ok(_) => Ok(true),
            Err(Error::NotConverged(report)) => {
                Ok(report.status == crate::Status::AccuracyLimit && report.residual < 0.5)
            }
            Err(error) => Err(error),
        }
    }
}

fn modified(h: CsrRef<'_>, tau: f64, is_free: impl Fn(usize) -> bool + Sync) -> Csr<'static> {
    let largest = h.value.iter().fold(0.0, |largest: f64, entry| largest.max(entry.abs()));
    Csr::from_rows((h.rows(), h.columns), h.entries(), <()>::default, |(), i, sink| {
        let diagonal = h.get(i, i).unwrap_or(0.0);
        let stiffness = stiffness(diagonal, h.row(i).map(|entry| entry.1), largest);
        // Zeros are stored, so that the pattern and its analysis outlast a change of held unknowns.
        let coupling = |j: usize, value: f64| if is_free(i) && is_free(j) { value } else { 0.0 };
        h.row(i).filter(|&(j, _)| j < i).for_each(|(j, value)| sink.push(j, coupling(j, value)));
        sink.push(i, if is_free(i) { diagonal + tau * stiffness } else { stiffness });
        h.row(i).filter(|&(j, _)| j > i).for_each(|(j, value)| sink.push(j, coupling(j, value)));
    })
}
