//! Linear solves, in one call or through a handle.

use std::ptr::{null, null_mut};
use std::sync::Mutex;

use super::callback::{conjugo_monitor, watcher};
use super::guard::{Failure, claim, guard, guard_ranks};
use super::matrix::conjugo_matrix;
use super::options::{conjugo_options, options_or, options_or_default};
use super::pointer::{Reports, input, object, output, with_pair};
use super::problem::conjugo_problem;
use super::report::{conjugo_description, conjugo_report, deliver};
use super::status::conjugo_status::{self, CONJUGO_ERROR_BUSY};
use crate::runtime::ranks;
use crate::{Error, Matrix, Options, Report, Result, Solver};

/// Solves A x = b for an n by n matrix in compressed rows, with both triangles, counted from zero.
/// `x` is read only if the option warm_start is set. In a distributed run, `n` counts this rank's rows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_solve_csr_i32(
    n: i32,
    row_start: *const i32,
    column: *const i32,
    value: *const f64,
    b: *const f64,
    x: *mut f64,
    options: *const conjugo_options,
    report: *mut conjugo_report,
) -> conjugo_status {
    let options = options_or_default(options);
    guard_ranks(&options, || {
        let out = Reports::new(report)?;
        let n = usize::try_from(n).map_err(|_| Error::Invalid(format!("n cannot be {n}")))?;
        let row_start = input("row_start", row_start, n + 1)?;
        // The check of the starts names a negative one.
        let entries = usize::try_from(row_start[n]).unwrap_or(0);
        let a = Matrix::csr(
            (n, ranks::total(n)),
            row_start,
            input("column", column, entries)?,
            input("value", value, entries)?,
        );
        let outcome = Solver::once(a.into(), &options, |solver| solve(solver, 1, b, x, null()));
        deliver(outcome, &out)
    })
}

/// Solves A x = b once, for `count` right-hand sides stored one after another, with a report for each.
/// The status is that of the first to fall short. `x` may be `b`, and is read only if the option
/// warm_start is set. With several, the monitor sees the one that has taken the most steps in its group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_solve(
    problem: *const conjugo_problem,
    count: usize,
    b: *const f64,
    x: *mut f64,
    options: *const conjugo_options,
    monitor: *const conjugo_monitor,
    reports: *mut conjugo_report,
) -> conjugo_status {
    let options = options_or_default(options);
    guard_ranks(&options, || {
        let (problem, out) = (object("problem", problem)?, Reports::new(reports)?);
        let fixed = problem.fixed()?;
        let outcome =
            Solver::once(problem.view(&fixed)?, &options, |solver| solve(solver, count, b, x, monitor));
        deliver(outcome, &out)
    })
}

unsafe fn solve(
    solver: &mut Solver<'_>,
    count: usize,
    b: *const f64,
    x: *mut f64,
    monitor: *const conjugo_monitor,
) -> Result<Vec<Report>> {
    let n = solver.describe().unknowns;
    let monitor = &mut watcher(monitor, n);
    ranks::require_same("the number of right-hand sides", Some(count))?;
    with_pair(("b", b), ("x", x), n.saturating_mul(count), |b, x| match count {
        1 => Ok(vec![solver.solve_watched(b, x, monitor)?]),
        _ => solver.solve_many_watched(count, b, x, monitor),
    })
}

/// A system that has been set up, for any number of solves.
pub struct conjugo_solver {
    solver: Mutex<Solver<'static>>,
    options: Options,
    fixed_count: usize,
}

/// Runs an entry point that needs the solver to itself.
unsafe fn with_solver(
    handle: *const conjugo_solver,
    body: impl FnOnce(&mut Solver<'static>, &conjugo_solver) -> Result<(), Failure>,
) -> conjugo_status {
    let local = Options::default();
    guard_ranks(handle.as_ref().map_or(&local, |handle| &handle.options), || {
        let handle = object("solver", handle)?;
        let mut solver = claim(&handle.solver)?;
        solver.options_mut().clone_from(&handle.options);
        body(&mut solver, handle)
    })
}

/// Checks a problem and builds its preconditioner. The solver keeps its own copy of the arrays and
/// the options. After an error `*solver` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_solver_new(
    problem: *const conjugo_problem,
    options: *const conjugo_options,
    solver: *mut *mut conjugo_solver,
) -> conjugo_status {
    let options = options_or_default(options);
    guard_ranks(&options, || {
        let out = &mut output("solver", solver, 1)?[0];
        *out = null_mut();
        let (problem, options) = (object("problem", problem)?, options.clone());
        let solver = Mutex::new(Solver::new(problem.view(&problem.fixed()?)?, &options)?);
        *out = Box::into_raw(Box::new(conjugo_solver { solver, options, fixed_count: problem.fixed_count }));
        Ok(())
    })
}

/// Frees a solver, unless it is busy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_solver_free(solver: *mut conjugo_solver) -> conjugo_status {
    guard(|| {
        let Some(handle) = solver.as_ref() else { return Ok(()) };
        if let Err(busy @ Failure(CONJUGO_ERROR_BUSY, _)) = claim(&handle.solver) {
            return Err(busy);
        }
        drop(Box::from_raw(solver));
        Ok(())
    })
}

/// Solves as conjugo_solve does, reusing the set-up. NULL options stand for those of the set-up;
/// others replace them for this call, except for preconditioner, block_size and the communicator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_solver_solve(
    solver: *mut conjugo_solver,
    count: usize,
    b: *const f64,
    x: *mut f64,
    options: *const conjugo_options,
    monitor: *const conjugo_monitor,
    reports: *mut conjugo_report,
) -> conjugo_status {
    with_solver(solver, |solver, handle| {
        let out = Reports::new(reports)?;
        *solver.options_mut() = options_or(options, &handle.options);
        deliver(solve(solver, count, b, x, monitor), &out)
    })
}

/// Takes a new matrix of the same size; new weights, for a Laplacian. With the same pattern the
/// analysis is reused. After an error the solver still holds the old matrix.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_solver_update(
    solver: *mut conjugo_solver,
    matrix: *const conjugo_matrix,
) -> conjugo_status {
    with_solver(solver, |solver, _| Ok(solver.update(object("matrix", matrix)?.view()?)?))
}

/// Gives the fixed unknowns new values, in their original order. The set-up is kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_solver_set_fixed_values(
    solver: *mut conjugo_solver,
    values: *const f64,
) -> conjugo_status {
    with_solver(solver, |solver, handle| {
        Ok(solver.set_fixed_values(input("values", values, handle.fixed_count)?)?)
    })
}

/// Writes A x into `y`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_solver_multiply(
    solver: *mut conjugo_solver,
    x: *const f64,
    y: *mut f64,
) -> conjugo_status {
    with_solver(solver, |solver, _| {
        Ok(with_pair(("x", x), ("y", y), solver.describe().unknowns, |x, y| solver.multiply(x, y))?)
    })
}

/// Applies the preconditioner alone to `r`, for use in another Krylov method. From the first call
/// until the next update, a built-in one is a fixed symmetric operator.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_solver_precondition(
    solver: *mut conjugo_solver,
    r: *const f64,
    z: *mut f64,
) -> conjugo_status {
    with_solver(solver, |solver, _| {
        Ok(with_pair(("r", r), ("z", z), solver.describe().unknowns, |r, z| solver.precondition(r, z))?)
    })
}

/// Tells what set-up found out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_solver_describe(
    solver: *mut conjugo_solver,
    description: *mut conjugo_description,
) -> conjugo_status {
    guard(|| {
        Reports::new(description)?.write(0, claim(&object("solver", solver)?.solver)?.describe().into());
        Ok(())
    })
}
