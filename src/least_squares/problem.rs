//! Problems with one function for all the residuals.

use super::dense::Dense;
use super::function::{Backend, Function, FunctionModel};
use super::local::Bounds;
use super::products::Products;
use super::sparse::Sparse;
use super::{Fit, FitError, Loss, Statistics, driver};
use crate::error::{Result, require, require_finite};
use crate::options::Options;
use crate::report::{Monitor, Status};
use crate::runtime::ranks;
use crate::sparse::{MAX_DIMENSION, Matrix};

pub(super) const ONE_PROCESS: &str =
    "with a communicator, least squares needs residuals and the Jacobian's products, and gives no statistics";

/// Writes the residuals at x, or the entries of their Jacobian. Any closure
/// `|x: &[f64], out: &mut [f64]|` is one; implement the trait when it can fail.
pub trait Residuals {
    /// `out` arrives holding arbitrary values. NaN rejects the point; an error ends the fit.
    fn evaluate(&mut self, x: &[f64], out: &mut [f64]) -> Result<()>;
}

impl<F: FnMut(&[f64], &mut [f64])> Residuals for F {
    fn evaluate(&mut self, x: &[f64], out: &mut [f64]) -> Result<()> {
        self(x, out);
        Ok(())
    }
}

/// Takes x and v, and writes J(x) v or J(x)ᵀ v.
pub(super) type Product<'a> = Box<dyn FnMut(&[f64], &[f64], &mut [f64]) -> Result<()> + 'a>;

/// Residuals as a function of all the parameters. With no Jacobian given, a dense one is found by
/// differences. Every callback runs on the calling thread.
///
/// With [`Options::communicator`] each rank has its own part of the parameters and of the residuals,
/// either of which may be empty, and the Jacobian must be given by its [`Problem::products`].
#[must_use]
pub struct Problem<'a> {
    pub(super) count: usize,
    pub(super) residuals: Box<dyn Residuals + 'a>,
    pub(super) jacobian: Option<Box<dyn Residuals + 'a>>,
    pub(super) products: Option<[Product<'a>; 2]>,
    pub(super) pattern: Option<Matrix<'a>>,
    pub(super) bounds: Option<Bounds<'a>>,
    pub(super) weights: Option<&'a [f64]>,
    pub(super) loss: Loss,
    pub(super) is_linear: bool,
    statistics: Option<Option<&'a [usize]>>,
}

impl<'a> Problem<'a> {
    /// A problem with `count` residuals.
    pub fn new(count: usize, residuals: impl Residuals + 'a) -> Self {
        let (residuals, loss) = (Box::new(residuals), Loss::Squared);
        let (jacobian, products, pattern, bounds, weights, is_linear, statistics) = Default::default();
        Self { count, residuals, jacobian, products, pattern, bounds, weights, loss, is_linear, statistics }
    }

    /// Writes the Jacobian row by row: all of it, or the entries of its [`Problem::pattern`], each
    /// row's in order of column.
    pub fn jacobian(self, jacobian: impl Residuals + 'a) -> Self {
        Self { jacobian: Some(Box::new(jacobian)), ..self }
    }

    /// Where the Jacobian may be nonzero. The matrix's values are not read. With no
    /// [`Problem::jacobian`], columns that share no row are differenced together.
    pub fn pattern(self, pattern: impl Into<Matrix<'a>>) -> Self {
        Self { pattern: Some(pattern.into()), ..self }
    }

    /// The Jacobian as its products: given x and v, `forward` writes J(x) v and `transposed` J(x)ᵀ v.
    pub fn products(
        self,
        forward: impl FnMut(&[f64], &[f64], &mut [f64]) -> Result<()> + 'a,
        transposed: impl FnMut(&[f64], &[f64], &mut [f64]) -> Result<()> + 'a,
    ) -> Self {
        Self { products: Some([Box::new(forward), Box::new(transposed)]), ..self }
    }

    /// Bounds, which may be infinite or equal. No callback sees a point outside them.
    pub fn bounds(self, lower: &'a [f64], upper: &'a [f64]) -> Self {
        Self { bounds: Some(Bounds { lower, upper }), ..self }
    }

    /// Multiplies each residual by its weight, 1/σ, before the loss.
    pub fn weights(self, weights: &'a [f64]) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// The loss of each residual.
    pub fn loss(self, loss: Loss) -> Self {
        Self { loss, ..self }
    }

    /// Asks for [`Fit::statistics`] of the `chosen` parameters, or of all. In a large problem each
    /// costs one linear solve.
    pub fn statistics(self, chosen: Option<&'a [usize]>) -> Self {
        Self { statistics: Some(chosen), ..self }
    }

    /// Promises that the Jacobian is constant.
    pub(super) fn linear(self) -> Self {
        Self { is_linear: true, ..self }
    }

    /// Moves `x` to the minimum, or as near as it gets.
    pub fn solve(&mut self, x: &mut [f64], options: &Options) -> Result<Fit, FitError> {
        self.run(x, options, None)?.checked()
    }

    /// As [`Problem::solve`], showing each iteration to `monitor`.
    pub fn solve_watched(
        &mut self,
        x: &mut [f64],
        options: &Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Fit, FitError> {
        self.run(x, options, Some(monitor))?.checked()
    }

    fn check(&self, x: &[f64]) -> Result<()> {
        let (m, n) = (self.count, x.len());
        require!(
            ranks::count() == 1 || self.products.is_some() && self.statistics.is_none(),
            "{ONE_PROCESS}"
        );
        let (all_m, all_n) = (ranks::total(m), ranks::total(n));
        require!(all_m > 0 && all_n > 0, "a fit needs residuals and parameters, but has {all_m} and {all_n}");
        require!(m.max(n) <= MAX_DIMENSION, "a fit may have at most {MAX_DIMENSION} residuals or parameters");
        require_finite("x", x, n)?;
        self.bounds.map_or(Ok(()), |bounds| bounds.check(x))?;
        self.weights.map_or(Ok(()), |weights| require_finite("weights", weights, m))?;
        let has_matrix = self.jacobian.is_some() || self.pattern.is_some();
        require!(self.products.is_none() || !has_matrix, "give the Jacobian or its products, not both");
        if let Some((rows, columns)) = self.pattern.map(|pattern| pattern.shape()) {
            require!(
                (rows, columns) == (m, n),
                "the Jacobian is {rows} by {columns}, but must be {m} by {n}"
            );
        }
        for &j in self.statistics.flatten().unwrap_or_default() {
            require!(j < n, "statistics were asked of parameter {j}, but there are {n}");
        }
        self.loss.check()
    }

    pub(super) fn run(
        &mut self,
        x: &mut [f64],
        options: &Options,
        monitor: Option<&mut dyn Monitor>,
    ) -> Result<Fit> {
        options.run(|| {
            self.check(x)?;
            let (m, n, wanted) = (self.count, x.len(), self.statistics);
            let function = Function::new(self, x)?;
            // So few columns are solved best by QR, however they are given.
            let is_small = n <= 16 && m <= 100_000 && ranks::count() == 1;
            let backend: Box<dyn Backend> = match &function.pattern {
                Some(pattern) if !is_small => Box::new(Sparse::new(pattern.view())),
                None if !is_small && function.problem.products.is_some() => Box::new(Products::new(m, n)),
                _ => Box::new(Dense::new(m, n, options.fit_method)?),
            };
            let mut model = FunctionModel::new(function, backend);
            let mut fit = driver::minimize(&mut model, options, monitor)?;
            if let Some(chosen) = wanted.filter(|_| fit.status == Status::Converged) {
                let chosen = chosen.map_or_else(|| (0..n).collect(), <[usize]>::to_vec);
                fit.statistics = Some(model.statistics(&chosen, &mut fit, options)?);
            }
            Ok(fit)
        })
    }
}

/// Fits `model(t, p)` to `y`, moving `p` from its starting guess to the answer.
pub fn curve_fit<T>(
    model: impl Fn(&T, &[f64]) -> f64,
    t: &[T],
    y: &[f64],
    p: &mut [f64],
    options: &Options,
) -> Result<Statistics, FitError> {
    require_finite("y", y, t.len())?;
    let residuals = |p: &[f64], r: &mut [f64]| {
        r.iter_mut().zip(t).zip(y).for_each(|((r, t), y)| *r = model(t, p) - y);
    };
    let fit = Problem::new(y.len(), residuals).statistics(None).solve(p, options)?;
    Ok(fit.statistics.expect("a converged fit has the statistics that were asked for"))
}
