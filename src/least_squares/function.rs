//! A [`Problem`] at its current point. Weights and the loss are folded into the residuals, so that
//! the back ends see plain least squares.

use super::difference::Differences;
use super::driver::{Habits, Model, Step};
use super::local::{Bounds, Subproblem};
use super::{Fit, Loss, Problem, Statistics};
use crate::error::Result;
use crate::runtime::{Buffer, threads};
use crate::space::{Host, Space};
use crate::sparse::Csr;

/// A form of the Jacobian, with its way to solve for a step.
pub(super) trait Backend {
    fn is_dense(&self) -> bool {
        false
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

pub(super) type Inverse = ((Vec<f64>, Vec<bool>), Option<usize>);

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
        let differences = is_differenced.then(|| Differences::new(x, pattern.as_ref().map(Csr::view)));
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

    /// Writes the Jacobian by rows: the pattern's entries, or else all of them.
    pub(super) fn jacobian(&mut self, values: &mut [f64]) -> Result<()> {
        let (n, pattern) = (self.x.len(), self.pattern.as_ref().map(Csr::view));
        let Problem { residuals, jacobian, products, bounds, .. } = &mut *self.problem;
        if let Some(differences) = &mut self.differences {
            differences.jacobian(&mut **residuals, (self.x, &self.raw), *bounds, values)?;
        } else if let Some(jacobian) = jacobian {
            jacobian.evaluate(self.x, values)?;
        } else if let Some([forward, _]) = products {
            for j in 0..n {
                forward(self.x, &Buffer::from_fn(n, |i| f64::from(i == j)), &mut self.trial_raw)?;
                values[j..].iter_mut().step_by(n).zip(self.trial_raw.iter()).for_each(|(v, d)| *v = *d);
            }
        }
        for (i, factor) in self.row_factors().unwrap_or_default().iter().enumerate() {
            let row = pattern.map_or(i * n..(i + 1) * n, |pattern| pattern.span(i));
            values[row].iter_mut().for_each(|value| *value *= factor);
        }
        Ok(())
    }
}

/// Residual `i` with its weight and loss, and the derivative of that by `r`.
fn fold(weights: Option<&[f64]>, loss: Loss, i: usize, r: f64) -> (f64, f64) {
    let weight = weights.map_or(1.0, |weights| weights[i]);
    let (root, slope) = loss.root(weight * r);
    (root, weight * slope)
}

pub(super) struct FunctionModel<'p, 'a> {
    pub function: Function<'p, 'a>,
    pub backend: Box<dyn Backend>,
}

impl FunctionModel<'_, '_> {
    pub(super) fn statistics(&mut self, chosen: &[usize], fit: &mut Fit) -> Result<Statistics> {
        let n = self.function.x.len();
        let (mut gradient, mut squares) = (Buffer::scratch(n), Buffer::scratch(n));
        self.sharpen(false);
        (fit.evaluations, fit.jacobians) = (fit.evaluations + self.habits().probes, fit.jacobians + 1);
        self.linearize(&mut gradient, &mut squares)?;
        let ((inverse, undetermined), rank) = self.backend.inverse(&mut self.function, &squares, chosen)?;
        let Problem { weights, count, .. } = *self.function.problem;
        let used = weights.map_or(count, |weights| weights.iter().filter(|&&w| w != 0.0).count());
        Ok(Statistics::new(inverse, undetermined, rank, (fit.cost, used.saturating_sub(rank.unwrap_or(n)))))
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
        let differences = self.function.differences.as_ref();
        Habits {
            is_dense: self.backend.is_dense(),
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
        if !Host::<1>::new(x.len()).largest(trial_x)[0].is_finite() {
            return Ok(f64::NAN);
        }
        problem.residuals.evaluate(trial_x, r)?;
        let (space, r) = (Host::<1>::new(r.len()), &**r);
        let [squares] = match folded {
            None => space.dot(r, r),
            Some(_) => threads::sum(space.chunks(), |rows| {
                [rows.map(|i| fold(weights, loss, i, r[i]).0.powi(2)).sum()]
            }),
        };
        Ok(0.5 * squares)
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
        let norm = Host::<1>::new(self.function.raw.len());
        let r = self.function.residuals();
        let norm = self.function.differences.as_ref().map_or(0.0, |_| norm.dot(r, r)[0].sqrt());
        if let Some(differences) = &mut self.function.differences {
            differences.adapt(self.function.x, squares, norm);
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
