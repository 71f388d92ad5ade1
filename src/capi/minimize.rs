//! Minimisation.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use super::callback::{conjugo_monitor, watcher};
use super::guard::{Failure, claim, guard};
use super::matrix::conjugo_matrix;
use super::options::{conjugo_options, options_or_default};
use super::pointer::{Reports, input, object, output, with_pair};
use super::status::conjugo_status;
use crate::error::{Error, Result, require};
use crate::minimize::{self, Features, Hessian, Logistic, Minimizer, Objective, Problem, Report, Sum, Terms};
use crate::{Host, Space};

/// Writes f(x) into `value` and its gradient into `gradient`. NaN means that x is out of range.
pub type conjugo_evaluate_fn = Option<
    unsafe extern "C" fn(
        user: *mut c_void,
        n: usize,
        x: *const f64,
        value: *mut f64,
        gradient: *mut f64,
    ) -> i32,
>;

/// A Hessian in the caller's own arrays, which must last until the caller's next callback.
#[repr(C)]
pub struct conjugo_hessian {
    /// All n * n entries, or NULL.
    pub dense: *const f64,
    /// Used if `dense` is NULL. If its `rows` is zero too, `hessian_product` is called instead.
    pub sparse: conjugo_matrix,
}

/// Points `hessian`, which arrives zeroed, at the Hessian at x.
pub type conjugo_hessian_fn = Option<
    unsafe extern "C" fn(user: *mut c_void, n: usize, x: *const f64, hessian: *mut conjugo_hessian) -> i32,
>;

/// Writes into `image` what a linear map that depends on x makes of `v`.
pub type conjugo_apply_at_fn = Option<
    unsafe extern "C" fn(user: *mut c_void, n: usize, x: *const f64, v: *const f64, image: *mut f64) -> i32,
>;

/// Writes the mean of the `count` terms in `batch` into `value`, and its gradient into `gradient`.
pub type conjugo_batch_fn = Option<
    unsafe extern "C" fn(
        user: *mut c_void,
        n: usize,
        x: *const f64,
        count: usize,
        batch: *const usize,
        value: *mut f64,
        gradient: *mut f64,
    ) -> i32,
>;

/// A function to minimise. Only `unknowns` and `evaluate` are needed. A callback that returns other
/// than zero ends the run with CONJUGO_STOPPED and the best point so far.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct conjugo_objective {
    pub unknowns: usize,
    pub evaluate: conjugo_evaluate_fn,
    /// Passed to every callback.
    pub user: *mut c_void,
    /// If not zero, `evaluate` gets NULL for the gradient, which is found by differences.
    pub value_only: i32,
    /// Bounds on each unknown, which may be infinite. No evaluation lies outside them.
    pub lower: *const f64,
    pub upper: *const f64,
    /// For the methods newton and newton-cg.
    pub hessian: conjugo_hessian_fn,
    /// For newton-cg: the Hessian times v.
    pub hessian_product: conjugo_apply_at_fn,
    /// A positive definite approximation to the inverse Hessian, times v.
    pub precondition: conjugo_apply_at_fn,
    /// In place of `evaluate`, for gradient descent on the mean of `terms` terms, numbered from zero.
    pub evaluate_batch: conjugo_batch_fn,
    pub terms: usize,
}

/// How a minimisation went. It is written unless the call's status is negative.
#[repr(C)]
pub struct conjugo_minimum {
    /// Set this to sizeof(conjugo_minimum) before the call.
    pub size: usize,
    pub status: conjugo_status,
    /// f at the returned x, with any L1 penalty.
    pub value: f64,
    /// The largest entry of the projected gradient there.
    pub gradient_norm: f64,
    pub iterations: usize,
    pub evaluations: usize,
}

fn returned(code: i32) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(minimize::stop()) }
}

fn required<F>(name: &str, callback: Option<F>) -> Result<F> {
    callback.ok_or_else(|| Error::Invalid(format!("the objective's {name} is null")))
}

impl conjugo_objective {
    fn apply(&self, callback: conjugo_apply_at_fn, x: &[f64], v: &[f64], image: &mut [f64]) -> Result<()> {
        // SAFETY: the caller keeps the callback valid, and each vector has `n` entries.
        returned(unsafe {
            required("map", callback)?(self.user, x.len(), x.as_ptr(), v.as_ptr(), image.as_mut_ptr())
        })
    }
}

impl Objective for conjugo_objective {
    fn evaluate(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let (evaluate, mut value) = (required("evaluate", self.evaluate)?, f64::NAN);
        let gradient = if self.has_gradient() { gradient.as_mut_ptr() } else { null_mut() };
        // SAFETY: the caller keeps the callback valid, and each vector has `n` entries.
        returned(unsafe { evaluate(self.user, x.len(), x.as_ptr(), &mut value, gradient) })?;
        Ok(value)
    }

    fn has_gradient(&self) -> bool {
        self.value_only == 0
    }

    fn hessian(&mut self, x: &[f64]) -> Result<Hessian<'_>> {
        let otherwise = if self.hessian_product.is_some() { Hessian::Products } else { Hessian::Unknown };
        let Some(hessian) = self.hessian else { return Ok(otherwise) };
        // SAFETY: zero is valid for every field, and the caller keeps the arrays that it points to.
        unsafe {
            let mut given: conjugo_hessian = std::mem::zeroed();
            returned(hessian(self.user, x.len(), x.as_ptr(), &mut given))?;
            Ok(match (given.dense.is_null(), given.sparse.rows) {
                (false, _) => {
                    Hessian::Dense(input("the Hessian", given.dense, x.len().saturating_mul(x.len()))?)
                }
                (true, 0) => otherwise,
                (true, _) => Hessian::Sparse(given.sparse.view()?),
            })
        }
    }

    fn hessian_product(&mut self, x: &[f64], p: &[f64], product: &mut [f64]) -> Result<()> {
        self.apply(self.hessian_product, x, p, product)
    }

    fn has_preconditioner(&self) -> bool {
        self.precondition.is_some()
    }

    fn precondition(&mut self, x: &[f64], r: &[f64], z: &mut [f64]) -> Result<()> {
        self.apply(self.precondition, x, r, z)
    }
}

impl Terms for conjugo_objective {
    fn evaluate(&mut self, x: &[f64], batch: &[usize], gradient: &mut [f64]) -> Result<f64> {
        let (evaluate, mut value) = (required("evaluate_batch", self.evaluate_batch)?, f64::NAN);
        let (count, batch, gradient) = (batch.len(), batch.as_ptr(), gradient.as_mut_ptr());
        // SAFETY: the caller keeps the callback valid, and each array has the length given.
        returned(unsafe { evaluate(self.user, x.len(), x.as_ptr(), count, batch, &mut value, gradient) })?;
        Ok(value)
    }
}

/// An array that may be null.
unsafe fn optional<'a>(name: &str, start: *const f64, len: usize) -> Result<&'a [f64]> {
    input(name, start, if start.is_null() { 0 } else { len })
}

unsafe fn deliver(
    outcome: Result<Report, minimize::Failure>,
    out: &Reports<conjugo_minimum>,
) -> Result<(), Failure> {
    let report = outcome.or_else(minimize::Failure::into_report)?;
    let Report { value, gradient_norm, iterations, evaluations, .. } = report;
    let (size, status) = (size_of::<conjugo_minimum>(), report.status.into());
    out.write(0, conjugo_minimum { size, status, value, gradient_norm, iterations, evaluations });
    if report.converged() { Ok(()) } else { Err(Failure(status, report.to_string())) }
}

/// Minimises from `x`, and leaves the best point seen in it. The option "method" chooses how.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_minimize(
    objective: *const conjugo_objective,
    x: *mut f64,
    options: *const conjugo_options,
    monitor: *const conjugo_monitor,
    report: *mut conjugo_minimum,
) -> conjugo_status {
    guard(|| {
        let (mut objective, out) = (*object("objective", objective)?, Reports::new(report)?);
        let (n, options) = (objective.unknowns, options_or_default(options));
        let (lower, upper) = (optional("lower", objective.lower, n)?, optional("upper", objective.upper, n)?);
        // A bound may double as the start, and must not change under the run.
        let copy = |bound: &[f64]| {
            (bound.as_ptr().addr().abs_diff(x.addr()) < size_of_val(bound)).then(|| bound.to_vec())
        };
        let copies = (copy(lower), copy(upper));
        let (lower, upper) = (copies.0.as_deref().unwrap_or(lower), copies.1.as_deref().unwrap_or(upper));
        let (x, mut monitor) = (output("x", x, n)?, (!monitor.is_null()).then(|| watcher(monitor, n)));
        let outcome = if objective.evaluate_batch.is_some() {
            let sum = Sum::new(objective.terms, &mut objective).bounds(lower, upper);
            minimize::minimize_sum(
                if let Some(monitor) = &mut monitor { sum.monitor(monitor) } else { sum },
                x,
                &options,
            )
        } else {
            let problem = Problem::new(&mut objective).bounds(lower, upper);
            minimize::minimize(
                if let Some(monitor) = &mut monitor { problem.monitor(monitor) } else { problem },
                x,
                &options,
            )
        };
        deliver(outcome, &out)
    })
}

/// Copies `n` numbers; inside a callback, on the run's threads. For wrappers whose users need
/// arrays of their own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_copy(n: usize, from: *const f64, to: *mut f64) -> conjugo_status {
    guard(|| {
        Ok(with_pair(("from", from), ("to", to), n, |from, to| {
            Host::<1>::new(n).copy(from, to);
            Ok(())
        })?)
    })
}

/// Compares the gradient at `x` with differences. If they disagree the status is
/// CONJUGO_WRONG_DERIVATIVE, and conjugo_last_error() names the first wrong component. `wrong`, if
/// not NULL, gets 1 for each wrong component and 0 for each other.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_check_gradient(
    objective: *const conjugo_objective,
    x: *const f64,
    wrong: *mut u8,
) -> conjugo_status {
    guard(|| {
        let mut objective = *object("objective", objective)?;
        let n = objective.unknowns;
        let (lower, upper) = (optional("lower", objective.lower, n)?, optional("upper", objective.upper, n)?);
        let mismatches = minimize::check_gradient(&mut objective, input("x", x, n)?, lower, upper)?;
        if !wrong.is_null() {
            let wrong = output("wrong", wrong, n)?;
            wrong.fill(0);
            mismatches.iter().for_each(|mismatch| wrong[mismatch.index] = 1);
        }
        let Some(first) = mismatches.first() else { return Ok(()) };
        let message = format!("{first} ({} of {n} components differ)", mismatches.len());
        Err(Failure(conjugo_status::CONJUGO_WRONG_DERIVATIVE, message))
    })
}

/// A minimisation whose caller owns the loop, by any method but Newton's two.
pub struct conjugo_minimizer {
    unknowns: usize,
    minimizer: Mutex<Minimizer>,
}

/// Starts from `x`. Either bound may be NULL. After an error `*minimizer` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_minimizer_new(
    n: usize,
    x: *const f64,
    lower: *const f64,
    upper: *const f64,
    options: *const conjugo_options,
    minimizer: *mut *mut conjugo_minimizer,
) -> conjugo_status {
    guard(|| {
        let handle = &mut output("minimizer", minimizer, 1)?[0];
        *handle = null_mut();
        let (lower, upper) = (optional("lower", lower, n)?, optional("upper", upper, n)?);
        let minimizer =
            Minimizer::with_bounds(input("x", x, n)?, lower, upper, &options_or_default(options))?;
        *handle = Box::into_raw(Box::new(conjugo_minimizer { unknowns: n, minimizer: minimizer.into() }));
        Ok(())
    })
}

/// The point to evaluate next, valid until the next tell; NULL once the run has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_minimizer_ask(minimizer: *mut conjugo_minimizer) -> *const f64 {
    let mut point = null();
    guard(|| {
        point = claim(&object("minimizer", minimizer)?.minimizer)?.ask().map_or(null(), <[f64]>::as_ptr);
        Ok(())
    });
    point
}

/// Gives f and its gradient at the point asked for. NaN means that it is out of range.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_minimizer_tell(
    minimizer: *mut conjugo_minimizer,
    value: f64,
    gradient: *const f64,
) -> conjugo_status {
    guard(|| {
        let handle = object("minimizer", minimizer)?;
        Ok(claim(&handle.minimizer)?.tell(value, input("gradient", gradient, handle.unknowns)?)?)
    })
}

/// Writes the best point so far into `x`, and returns the run's status. Before the run has ended
/// that is CONJUGO_STOPPED, and the run can go on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_minimizer_result(
    minimizer: *mut conjugo_minimizer,
    x: *mut f64,
    report: *mut conjugo_minimum,
) -> conjugo_status {
    guard(|| {
        let (handle, out) = (object("minimizer", minimizer)?, Reports::new(report)?);
        deliver(claim(&handle.minimizer)?.finish(output("x", x, handle.unknowns)?), &out)
    })
}

/// Frees a minimizer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_minimizer_free(minimizer: *mut conjugo_minimizer) {
    if !minimizer.is_null() {
        drop(Box::from_raw(minimizer));
    }
}

/// The problem of minimising the summed logistic loss plus l2 |w|^2 / 2.
#[repr(C)]
pub struct conjugo_logistic {
    /// A row for each sample. If `dense` is given, only `rows` and `columns` are read.
    pub features: conjugo_matrix,
    /// The rows one after another, or NULL.
    pub dense: *const f64,
    /// One for each sample. They take two values, and the larger is positive.
    pub labels: *const f64,
    pub l2: f64,
    /// If not zero, there is an intercept, with no penalty.
    pub intercept: i32,
}

impl conjugo_logistic {
    unsafe fn features<'a>(&self) -> Result<Features<'a>> {
        if self.dense.is_null() {
            return Ok(self.features.view()?.into());
        }
        let conjugo_matrix { rows, columns, .. } = self.features;
        require!(rows.max(columns) <= crate::MAX_DIMENSION, "the features cannot be {rows} by {columns}");
        Ok(Features::Dense(columns, input("the features", self.dense, rows.saturating_mul(columns))?))
    }
}

/// Writes a weight for each feature, then any intercept, into `w`. It is read only for a warm start.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_logistic_regression(
    problem: *const conjugo_logistic,
    w: *mut f64,
    options: *const conjugo_options,
    monitor: *const conjugo_monitor,
    report: *mut conjugo_minimum,
) -> conjugo_status {
    guard(|| {
        let (problem, out) = (object("problem", problem)?, Reports::new(report)?);
        let model =
            Logistic::new(problem.features()?, input("labels", problem.labels, problem.features.rows)?);
        let n = problem.features.columns + usize::from(problem.intercept != 0);
        let model = model.l2(problem.l2).intercept(problem.intercept != 0);
        deliver(
            model.fit_watched(output("w", w, n)?, &options_or_default(options), &mut watcher(monitor, n)),
            &out,
        )
    })
}
