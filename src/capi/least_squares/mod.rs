//! Least squares with one function for all the residuals.

mod blocks;
mod foreign;

use std::ffi::{c_char, c_void};

use super::callback::{conjugo_monitor, returned, watcher};
use super::guard::{Failure, guard, guard_ranks};
use super::matrix::conjugo_matrix;
use super::options::{conjugo_options, options_or_default};
use super::pointer::{Reports, choice, fixed_text, input, object, output};
use super::status::conjugo_status;
use crate::error::require;
use crate::least_squares::{self, Fit, FitError, Loss, Problem, Residuals, Statistics};
use crate::runtime::copied;
use crate::{Error, Result, Status};

/// What replaces a squared residual. Each leaves the square at residuals of the size of its scale.
#[repr(C)]
pub enum conjugo_loss {
    CONJUGO_LOSS_SQUARED = 0,
    CONJUGO_LOSS_HUBER = 1,
    CONJUGO_LOSS_SOFT_L1 = 2,
    CONJUGO_LOSS_CAUCHY = 3,
}

fn loss_of(code: i32, scale: f64) -> Result<Loss> {
    let losses = [
        (conjugo_loss::CONJUGO_LOSS_SQUARED as i32, Loss::Squared),
        (conjugo_loss::CONJUGO_LOSS_HUBER as i32, Loss::Huber(scale)),
        (conjugo_loss::CONJUGO_LOSS_SOFT_L1 as i32, Loss::SoftL1(scale)),
        (conjugo_loss::CONJUGO_LOSS_CAUCHY as i32, Loss::Cauchy(scale)),
    ];
    choice("the loss", code, &losses)
}

/// Writes `count` numbers for the `n` parameters `x`: the residuals, or their Jacobian's entries.
/// NaN rejects the point. Returning anything but zero ends the fit.
pub type conjugo_residuals_fn = Option<
    unsafe extern "C" fn(user: *mut c_void, n: usize, x: *const f64, count: usize, out: *mut f64) -> i32,
>;

/// Writes J(x) v, or its transpose times v if `transposed` is not zero.
pub type conjugo_jacobian_product_fn = Option<
    unsafe extern "C" fn(
        user: *mut c_void,
        x: *const f64,
        transposed: i32,
        v: *const f64,
        out: *mut f64,
    ) -> i32,
>;

/// A least-squares problem. Set the first three fields, and leave zero whatever is not needed.
#[repr(C)]
pub struct conjugo_fit_problem {
    pub residual_count: usize,
    pub parameter_count: usize,
    pub residuals: conjugo_residuals_fn,
    /// Passed to every callback.
    pub user: *mut c_void,
    /// Writes the Jacobian row by row: all of it, or the pattern's entries, each row's in order of
    /// column. With neither this nor `product`, it is found by differences.
    pub jacobian: conjugo_residuals_fn,
    /// Where the Jacobian may be nonzero.
    pub pattern: *const conjugo_matrix,
    pub product: conjugo_jacobian_product_fn,
    /// Both or neither. They may be infinite.
    pub lower: *const f64,
    pub upper: *const f64,
    /// What each residual is multiplied by: 1 / sigma.
    pub weights: *const f64,
    /// A conjugo_loss.
    pub loss: i32,
    pub loss_scale: f64,
}

/// The uncertainty of k parameters. The caller gives the arrays; any may be NULL.
#[repr(C)]
pub struct conjugo_statistics {
    /// k by k: the inverse of J'J. Times `residual_variance`, it is the estimated covariance.
    pub unit_covariance: *mut f64,
    /// k of them; infinite for a parameter that the data do not determine.
    pub standard_errors: *mut f64,
    pub residual_variance: f64,
    pub degrees_of_freedom: usize,
    /// The Jacobian's rank if it is dense, or else -1.
    pub rank: isize,
}

unsafe fn write_statistics(from: &Statistics, to: *mut conjugo_statistics) -> Result<()> {
    object("statistics", to)?;
    let to = &mut *to;
    for (from, to) in
        [(&from.unit_covariance, to.unit_covariance), (&from.standard_errors, to.standard_errors)]
    {
        if !to.is_null() {
            output("an array of the statistics", to, from.len())?.copy_from_slice(from);
        }
    }
    (to.residual_variance, to.degrees_of_freedom) = (from.residual_variance, from.degrees_of_freedom);
    to.rank = from.rank.map_or(-1, usize::cast_signed);
    Ok(())
}

/// How a fit went. It is written unless the status is negative or a function's callback stopped it.
#[repr(C)]
pub struct conjugo_fit_report {
    /// Set this to sizeof(conjugo_fit_report) before the call.
    pub size: usize,
    pub status: conjugo_status,
    /// Half the sum of the squares, or of the losses.
    pub cost: f64,
    pub initial_cost: f64,
    /// The largest entry of the gradient, leaving out active bounds.
    pub gradient: f64,
    pub iterations: usize,
    pub evaluations: usize,
    pub jacobians: usize,
    pub inner_iterations: usize,
    pub seconds: f64,
    /// The outcome, in one line.
    pub message: [c_char; 320],
}

unsafe fn deliver(outcome: Result<Fit, FitError>, out: &Reports<conjugo_fit_report>) -> Result<Fit, Failure> {
    let fit = outcome.or_else(FitError::into_fit)?;
    let (&Fit { cost, gradient, iterations, evaluations, jacobians, inner_iterations, seconds, .. }, text) =
        (&fit, fit.to_string());
    let (size, status, message) = (size_of::<conjugo_fit_report>(), fit.status.into(), fixed_text(&text));
    let initial_cost = fit.history.first().copied().unwrap_or(f64::NAN);
    out.write(
        0,
        conjugo_fit_report {
            size,
            status,
            cost,
            initial_cost,
            gradient,
            iterations,
            evaluations,
            jacobians,
            inner_iterations,
            seconds,
            message,
        },
    );
    if fit.status == Status::Converged { Ok(fit) } else { Err(Failure(fit.status.into(), text)) }
}

struct Callback(conjugo_residuals_fn, *mut c_void);

impl Residuals for Callback {
    fn evaluate(&mut self, x: &[f64], out: &mut [f64]) -> Result<()> {
        let call = self.0.ok_or_else(|| Error::Invalid("the problem's residuals is null".into()))?;
        // SAFETY: the caller keeps the callback valid, and it is told both lengths.
        returned(unsafe { call(self.1, x.len(), x.as_ptr(), out.len(), out.as_mut_ptr()) })
    }
}

/// Moves `x` to the minimum of half the sum of squares; whatever the status, to the best point found.
/// `statistics` of all the parameters are written if the fit converges. The last four may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_least_squares(
    problem: *const conjugo_fit_problem,
    x: *mut f64,
    options: *const conjugo_options,
    monitor: *const conjugo_monitor,
    statistics: *mut conjugo_statistics,
    report: *mut conjugo_fit_report,
) -> conjugo_status {
    let options = options_or_default(options);
    guard_ranks(&options, || {
        let (given, report) = (object("problem", problem)?, Reports::new(report)?);
        let (mut problem, n) = (given.translated(!statistics.is_null())?, given.parameter_count);
        let outcome = problem.solve_watched(output("x", x, n)?, &options, &mut watcher(monitor, n));
        Ok(deliver(outcome, &report)?
            .statistics
            .map_or(Ok(()), |found| write_statistics(&found, statistics))?)
    })
}

impl conjugo_fit_problem {
    unsafe fn translated<'a>(&self, wants_statistics: bool) -> Result<Problem<'a>> {
        let (m, n, user) = (self.residual_count, self.parameter_count, self.user);
        let mut problem =
            Problem::new(m, Callback(self.residuals, user)).loss(loss_of(self.loss, self.loss_scale)?);
        if self.jacobian.is_some() {
            problem = problem.jacobian(Callback(self.jacobian, user));
        }
        if let Some(pattern) = self.pattern.as_ref() {
            problem = problem.pattern(pattern.view()?);
        }
        if let Some(call) = self.product {
            let product = |transposed| {
                move |x: &[f64], v: &[f64], out: &mut [f64]| {
                    returned(call(user, x.as_ptr(), transposed, v.as_ptr(), out.as_mut_ptr()))
                }
            };
            problem = problem.products(product(0), product(1));
        }
        require!(self.lower.is_null() == self.upper.is_null(), "give both lower and upper, or neither");
        if !self.lower.is_null() {
            problem = problem.bounds(input("lower", self.lower, n)?, input("upper", self.upper, n)?);
        }
        if !self.weights.is_null() {
            problem = problem.weights(input("weights", self.weights, m)?);
        }
        Ok(if wants_statistics { problem.statistics(None) } else { problem })
    }
}

/// Minimises |A x - b|^2 + |damping x|^2 for a sparse A of any shape, starting from `x`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_linear_least_squares(
    a: *const conjugo_matrix,
    b: *const f64,
    damping: f64,
    x: *mut f64,
    options: *const conjugo_options,
    report: *mut conjugo_fit_report,
) -> conjugo_status {
    guard(|| {
        let (a, report) = (object("a", a)?.view()?, Reports::new(report)?);
        let b = copied(input("b", b, a.shape().0)?)?;
        let outcome =
            least_squares::linear(a, &b, damping, output("x", x, a.shape().1)?, &options_or_default(options));
        deliver(outcome, &report).map(drop)
    })
}
