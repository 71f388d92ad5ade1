//! Minimisation.

mod ask_tell;
mod logistic;
mod objective;

use std::borrow::Cow;
use std::ptr::null_mut;

use self::objective::conjugo_objective;
use super::callback::{conjugo_monitor, watcher};
use super::guard::{Failure, guard, guard_ranks};
use super::options::{conjugo_options, options_or_default};
use super::pointer::{Reports, input, object, output, with_pair};
use super::status::conjugo_status;
use crate::error::{Error, Result};
use crate::minimize::{self, Problem, Report, Sum};
use crate::runtime::copied;
use crate::{Host, Space};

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

/// An array that may be null.
unsafe fn optional<'a>(name: &str, start: *const f64, len: usize) -> Result<&'a [f64]> {
    input(name, start, if start.is_null() { 0 } else { len })
}

fn overlap(a: *const f64, b: *const f64, len: usize) -> bool {
    a.addr().abs_diff(b.addr()) / size_of::<f64>() < len
}

/// A bound may double as the start `x`, and is then copied so that it does not change under the run.
unsafe fn bound<'a>(name: &str, start: *const f64, len: usize, x: *const f64) -> Result<Cow<'a, [f64]>> {
    let given = optional(name, start, len)?;
    Ok(if overlap(start, x, given.len()) { copied(given)?.into() } else { given.into() })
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
    conjugo_minimize_with_gradient(objective, x, null_mut(), options, monitor, report)
}

/// As conjugo_minimize. `gradient`, if not NULL, gets the gradient at the returned x, without the L1
/// penalty; NaN if it is not known. It must not overlap the other arrays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_minimize_with_gradient(
    objective: *const conjugo_objective,
    x: *mut f64,
    gradient: *mut f64,
    options: *const conjugo_options,
    monitor: *const conjugo_monitor,
    report: *mut conjugo_minimum,
) -> conjugo_status {
    let options = options_or_default(options);
    guard_ranks(&options, || {
        let (mut objective, out) = (*object("objective", objective)?, Reports::new(report)?);
        let n = objective.unknowns;
        let (lower, upper) = (bound("lower", objective.lower, n, x)?, bound("upper", objective.upper, n, x)?);
        if !gradient.is_null() && overlap(gradient, x, n) {
            return Err(Error::Invalid("the gradient overlaps x".into()).into());
        }
        let gradient = (!gradient.is_null()).then(|| output("gradient", gradient, n)).transpose()?;
        let (x, mut monitor) = (output("x", x, n)?, (!monitor.is_null()).then(|| watcher(monitor, n)));
        if objective.evaluate_batch.is_some() {
            gradient.into_iter().for_each(|gradient| gradient.fill(f64::NAN));
            let mut sum = Sum::new(objective.terms, &mut objective).bounds(&lower, &upper);
            if let Some(monitor) = &mut monitor {
                sum = sum.monitor(monitor);
            }
            return deliver(minimize::minimize_sum(sum, x, &options), &out);
        }
        let mut problem = Problem::new(&mut objective).bounds(&lower, &upper);
        if let Some(monitor) = &mut monitor {
            problem = problem.monitor(monitor);
        }
        if let Some(gradient) = gradient {
            problem = problem.gradient(gradient);
        }
        deliver(minimize::minimize(problem, x, &options), &out)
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
