//! The callback interface: the library owns the loop.

use super::budget::Budget;
use super::descent::Descent;
use super::metered::Metered;
use super::objective::Objective;
use super::outcome::{Failure, Report, status_of, stop};
use super::region::Bounds;
use super::setup::{require_len, set_up};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::report::{Monitor, Progress, Status};
use crate::runtime::ranks;
use crate::space::{Host, Space};

/// An objective, with its bounds and monitor. `&mut objective` converts into one.
#[must_use]
pub struct Problem<'a> {
    objective: &'a mut dyn Objective,
    bounds: Bounds<'a>,
    monitor: Option<&'a mut dyn Monitor>,
    gradient: Option<&'a mut [f64]>,
}

impl<'a> Problem<'a> {
    /// The problem of minimising `objective` over all x.
    pub fn new(objective: &'a mut dyn Objective) -> Self {
        Self { objective, bounds: [&[], &[]], monitor: None, gradient: None }
    }

    /// Keeps every evaluation within these bounds; a start outside them is moved onto them. Entries
    /// may be infinite, and an empty slice stands for no bounds on that side.
    pub fn bounds(self, lower: &'a [f64], upper: &'a [f64]) -> Self {
        Self { bounds: [lower, upper], ..self }
    }

    /// Shows each iteration to `monitor`.
    pub fn monitor(self, monitor: &'a mut dyn Monitor) -> Self {
        Self { monitor: Some(monitor), ..self }
    }

    /// Receives the gradient at the returned point, without the L1 penalty; NaN if it is not known.
    pub fn gradient(self, gradient: &'a mut [f64]) -> Self {
        Self { gradient: Some(gradient), ..self }
    }
}

impl<'a, F: Objective> From<&'a mut F> for Problem<'a> {
    fn from(objective: &'a mut F) -> Self {
        Self::new(objective)
    }
}

/// Minimises from `x`, and leaves the best point seen in it. Bad input leaves it as it was.
///
/// With a [`communicator`](Options::communicator), every vector is this rank's part, and the objective
/// returns this rank's share of f. The library adds the shares.
pub fn minimize<'a>(
    problem: impl Into<Problem<'a>>,
    x: &mut [f64],
    options: &Options,
) -> Result<Report, Failure> {
    options.run(|| run(problem.into(), x, options))?.checked()
}

fn run(problem: Problem<'_>, x: &mut [f64], options: &Options) -> Result<Report> {
    let (Problem { objective, bounds, monitor, gradient }, budget) = (problem, Budget::new(options));
    let n = x.len();
    gradient.as_ref().map_or(Ok(()), |gradient| require_len("the gradient", gradient, n))?;
    let mut descent = set_up(x, bounds, options, objective.has_preconditioner())?;
    let mut objective = Metered::new(objective, descent.request().0, bounds, (options, budget))?;

    let ending = descend(&mut descent, &mut objective, monitor);
    let ending = match objective.settle(ending).or_else(status_of) {
        Err(error) if !matches!(error, Error::Callback(_)) => return Err(error),
        ending => ending,
    };
    let status = *ending.as_ref().unwrap_or(&Status::Stopped);
    let (best, report) = descent.conclude(status, objective.budget.evaluations);
    Host::<1>::new(n).copy(best, x);
    if let Some(gradient) = gradient {
        descent.write_gradient(status, gradient);
    }
    ending.map(|_| report)
}

/// The loop that ask/tell leaves to its caller.
fn descend(
    descent: &mut Descent<Host>,
    objective: &mut Metered<'_>,
    mut monitor: Option<&mut dyn Monitor>,
) -> Result<Status> {
    let is_watched = ranks::any(monitor.is_some());
    loop {
        if let Some(status) = descent.plan(objective)? {
            return Ok(status);
        }
        let (x, gradient) = descent.request();
        let share = objective.evaluate(x, gradient).inspect_err(|_| {
            objective.unfinished.inspect(|&value| descent.tell_value_only(value));
        })?;
        if descent.tell(share) && is_watched {
            objective.call(|| monitor.as_deref_mut().map_or(Ok(()), |monitor| show(descent, monitor)))?;
        }
    }
}

fn show(descent: &Descent<Host>, monitor: &mut dyn Monitor) -> Result<()> {
    let ((x, level), iteration) = (descent.current(), descent.iterations());
    let write_x = &|out: &mut [f64]| out.copy_from_slice(x);
    let progress = Progress { iteration, residual: level.gradient, value: level.value, write_x };
    if monitor.observe(&progress).is_break() { Err(stop()) } else { Ok(()) }
}
