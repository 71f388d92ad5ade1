//! A [`Problem`] at its current point. Weights and the loss are folded into the residuals, so that
//! the back ends see plain least squares.

use faer::{MatMut, MatRef};

use super::difference::Differences;
use super::local::{Bounds, Subproblem};
use super::model::{Habits, Model, Step};
use super::statistics::Inverse;
use super::{Fit, Loss, Problem, Statistics};
use crate::error::Result;
use crate::options::Options;
use crate::runtime::{Buffer, ranks, simd, threads};
use crate::space::{Host, Space};
use crate::sparse::Csr;

/// A form of the Jacobian, with its way to solve for a step.
pub(super) trait Backend {
    /// The condition number of the last step's scaled Jacobian. Only a dense one knows it.
    fn condition(&self) -> Option<f64> {
        None
    }
    fn linearize(
        &mut self,
        f: &mut Function<'_, '_>,
        gradient: &mut [f64],
        squares: &mut [f64],
    ) -> Result<()>;
    fn solve(&mut self, f: &mut Function<'_, '_>, problem: &Subproblem<'_>, step: &mut [f64])
    -> Result<Step>;
    fn decrease(&mut self, f: &mut Function<'_, '_>, gradient: &[f64], step: &[f64]) -> Result<f64>;
    /// The chosen part of (JᵀJ)⁻¹, which of those parameters are undetermined, and the rank.
    fn inverse(&mut self, f: &mut Function<'_, '_>, squares: &[f64], chosen: &[usize]) -> Result<Inverse>;
}

pub(super) struct Function<'p, 'a> {
    pub problem: &'p mut Problem<'a>,
    pub pattern: Option<Csr<'a>>,
    pub x: &'p mut [f64],
    /// The caller's residuals at x.
    raw: Buffer<f64>,
    trial_x: Buffer<f64>,
    trial_raw: Buffer<f64>,
    /// The folded residuals and their derivatives by the caller's, unless they are the same.
    folded: Option<[Buffer<f64>; 2]>,
    differences: Option<Differences>,
}

impl<'p, 'a> Function<'p, 'a> {
    pub(super) fn new(problem: &'p mut Problem<'a>, x: &'p mut [f64]) -> Result<Self> {
        let pattern = problem.pattern.map(|pattern| pattern.to_csr()).transpose()?;
        let is_differenced = problem.jacobian.is_none() && problem.products.is_none();
        let differences =
            is_differenced.then(|| Differences::new(x, problem.count, pattern.as_ref().map(Csr::view)));
        let vectors = || [(); 2].map(|()| Buffer::scratch(problem.count));
        let folded = (problem.weights.is_some() || problem.loss != Loss::Squared).then(vectors);
        let ([raw, trial_raw], trial_x) = (vectors(), Buffer::scratch(x.len()));
        Ok(Self { problem, pattern, x, raw, trial_x, trial_raw, folded, differences })
    }

    pub(super) fn residuals(&self) -> &[f64] {
        self.folded.as_ref().map_or(&self.raw, |[r, _]| r)
    }

    /// What each row of the caller's Jacobian is multiplied by.
    pub(super) fn row_factors(&self) -> Option<&[f64]> {
        self.folded.as_ref().map(|[_, factors]| &**factors)
    }

    /// The relative error of the Jacobian.
    pub(super) fn jacobian_error(&self) -> f64 {
        self.differences.as_ref().map_or(f64::EPSILON, Differences::error)
    }

    /// Writes the entries of the Jacobian's pattern.
    pub(super) fn sparse_jacobian(&mut self, values: &mut [f64]) -> Result<()> {
        self.evaluate_jacobian(values)?;
        if let (Some(pattern), Some(factors)) = (&self.pattern, self.row_factors()) {
            for (i, factor) in factors.iter().enumerate() {
                values[pattern.view().span(i)].iter_mut().for_each(|value| *value *= factor);
            }
        }
        Ok(())
    }

    /// Writes the whole Jacobian by columns, however it is given.
    pub(super) fn dense_jacobian(&mut self, columns: &mut [f64]) -> Result<()> {
        let (m, n) = (self.raw.len(), self.x.len());
        if let Some([forward, _]) = &mut self.problem.products {
            for (j, column) in columns.chunks_exact_mut(m).enumerate() {
                forward(self.x, &Buffer::from_fn(n, |i| f64::from(i == j)), column)?;
            }
        } else if let Some(entries) = self.pattern.as_ref().map(|pattern| pattern.view().entries()) {
            let mut values = Buffer::scratch(entries);
            self.evaluate_jacobian(&mut values)?;
            columns.fill(0.0);
            for a in self.pattern.iter().map(|pattern| pattern.view().with_values(&values)) {
                (0..m).for_each(|i| a.row(i).for_each(|(j, value)| columns[j * m + i] = value));
            }
        } else if self.problem.jacobian.is_some() {
            let mut rows = Buffer::scratch(m * n);
            self.evaluate_jacobian(&mut rows)?;
            let mut to = MatMut::from_column_major_slice_mut(columns, m, n);
            for tile in simd::tiles(m) {
                to.as_mut()
                    .get_mut(tile.clone(), ..)
                    .copy_from(MatRef::from_row_major_slice(&rows, m, n).get(tile, ..));
            }
        } else {
            self.evaluate_jacobian(columns)?;
        }
        if let Some(factors) = self.row_factors() {
            for column in columns.chunks_exact_mut(m) {
                column.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
            }
        }
        Ok(())
    }

    /// Writes the unweighted Jacobian in the order that its source has.
    fn evaluate_jacobian(&mut self, values: &mut [f64]) -> Result<()> {
        let Problem { residuals, jacobian, bounds, .. } = &mut *self.problem;
        match &mut self.differences {
            Some(differences) => differences.jacobian(&mut **residuals, (self.x, &self.raw), *bounds, values),
            None => jacobian.as_mut().map_or(Ok(()), |jacobian| jacobian.evaluate(self.x, values)),
        }
    }
}

/// Residual `i` with its weight and loss, and the derivative of that by `r`.
fn fold(weights: Option<&[f64]>, loss: Loss, i: usize, r: f64) -> (f64, f64) {
    let weight = weights.map_or(1.0, |weights| weights[i]);
    let (root, slope) = loss.root(weight * r);
    (root, weight * slope)
}

pub(super) struct FunctionModel<'p, 'a> {
    function: Function<'p, 'a>,
    backend: Box<dyn Backend>,
    /// The squared norms of a dense Jacobian's columns, at the last linearisation.
    squares: Vec<f64>,
    is_wide: bool,
}

impl<'p, 'a> FunctionModel<'p, 'a> {
    pub(super) fn new(function: Function<'p, 'a>, backend: Box<dyn Backend>) -> Self {
        let is_wide = ranks::total(function.problem.count) < ranks::total(function.x.len());
        Self { function, backend, squares: Vec::new(), is_wide }
    }

    /// The statistics of a fit that has converged.
    pub(super) fn statistics(
        &mut self,
        chosen: &[usize],
        fit: &mut Fit,
        options: &Options,
    ) -> Result<Statistics> {
        let (n, mut squares) = (self.function.x.len(), Buffer::copy_of(&self.squares));
        // The last Jacobian is at most one step old. Under tolerances so small that step was negligible,
        // unless it made the fit exact.
        let is_fresh =
            fit.cost > 0.0 && [options.ftol, options.xtol].iter().flatten().all(|&share| share <= 1e-8);
        if squares.is_empty() || !is_fresh {
            self.sharpen(false);
            (fit.evaluations, fit.jacobians) = (fit.evaluations + self.habits().probes, fit.jacobians + 1);
            squares = Buffer::scratch(n);
            self.linearize(&mut Buffer::scratch(n), &mut squares)?;
        }
        let inverse = self.backend.inverse(&mut self.function, &squares, chosen)?;
        let Problem { weights, count, .. } = *self.function.problem;
        let used = weights.map_or(count, |weights| weights.iter().filter(|&&w| w != 0.0).count());
        Ok(Statistics::new(inverse, fit.cost, (used, n)))
    }
}

impl Model for FunctionModel<'_, '_> {
    fn position(&self) -> &[f64] {
        self.function.x
    }

    fn bounds(&self) -> Option<Bounds<'_>> {
        self.function.problem.bounds
    }

    fn habits(&self) -> Habits {
        let (differences, condition) = (self.function.differences.as_ref(), self.backend.condition());
        Habits {
            is_dense: condition.is_some(),
            is_iterative: condition.is_none(),
            is_linear: self.function.problem.is_linear,
            is_wide: self.is_wide,
            is_blurred: condition.is_some_and(|condition| condition * self.function.jacobian_error() > 2e-5),
            first_damping: 1e-4,
            probes: differences.map_or(0, Differences::probes),
            jacobian_error: self.function.jacobian_error(),
            precision: differences.map_or(f64::EPSILON, Differences::precision),
        }
    }

    fn cost(&mut self, step: Option<&[f64]>) -> Result<f64> {
        let Function { problem, x, trial_x, trial_raw: r, folded, .. } = &mut self.function;
        let (x, Problem { bounds, weights, loss, .. }) = (&**x, &**problem);
        let (bounds, weights, loss) = (*bounds, *weights, *loss);
        threads::for_chunks(trial_x, |range, trial| match (step, bounds) {
            (None, _) => trial.copy_from_slice(&x[range]),
            (Some(p), None) => range.zip(trial).for_each(|(j, trial)| *trial = x[j] + p[j]),
            (Some(p), Some(bounds)) => range.zip(trial).for_each(|(j, t)| *t = bounds.moved(j, x[j], p[j])),
        });
        if !ranks::max(Host::<1>::new(x.len()).largest(trial_x))[0].is_finite() {
            return Ok(f64::NAN);
        }
        ranks::before_callback();
        problem.residuals.evaluate(trial_x, r)?;
        let (space, r) = (Host::<1>::new(r.len()), &**r);
        let squares = match folded {
            None => space.dot(r, r),
            Some(_) => threads::sum(space.chunks(), |rows| {
                [rows.map(|i| fold(weights, loss, i, r[i]).0.powi(2)).sum()]
            }),
        };
        Ok(0.5 * ranks::sum(squares)[0])
    }

    fn accept(&mut self) {
        let Function { problem, x, raw, trial_x, trial_raw, folded, .. } = &mut self.function;
        Host::<1>::new(x.len()).copy(trial_x, x);
        std::mem::swap(raw, trial_raw);
        if let Some([r, factors]) = folded {
            for (i, &raw) in raw.iter().enumerate() {
                (r[i], factors[i]) = fold(problem.weights, problem.loss, i, raw);
            }
        }
    }

    fn linearize(&mut self, gradient: &mut [f64], squares: &mut [f64]) -> Result<()> {
        self.backend.linearize(&mut self.function, gradient, squares)?;
        if self.backend.condition().is_some() {
            (*squares).clone_into(&mut self.squares);
        }
        let Function { x, raw, folded, differences, .. } = &mut self.function;
        if let Some(differences) = differences {
            let r = folded.as_ref().map_or(&*raw, |[r, _]| r);
            differences.adapt(x, squares, Host::<1>::new(r.len()).dot(r, r)[0].sqrt());
        }
        Ok(())
    }

    fn solve(&mut self, problem: &Subproblem<'_>, step: &mut [f64]) -> Result<Step> {
        self.backend.solve(&mut self.function, problem, step)
    }

    fn decrease(&mut self, gradient: &[f64], step: &[f64]) -> Result<f64> {
        self.backend.decrease(&mut self.function, gradient, step)
    }

    fn sharpen(&mut self, stuck: bool) -> bool {
        self.function.differences.as_mut().is_some_and(|differences| differences.sharpen(stuck))
    }
}
