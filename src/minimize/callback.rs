//! The callback interface: the library owns the loop.

use super::budget::{Budget, Metered};
use super::descent::Descent;
use super::differences::Differences;
use super::direction;
use super::objective::Objective;
use super::outcome::{Failure, Report, status_of};
use super::region::{Bounds, Edges};
use crate::error::{Error, Result, require, require_finite};
use crate::options::Options;
use crate::report::{Monitor, Progress, Status};
use crate::runtime::{self, Buffer};
use crate::space::Host;

/// An objective, with its bounds and monitor. `&mut objective` converts into one.
#[must_use]
pub struct Problem<'a> {
    objective: &'a mut dyn Objective,
    bounds: Bounds<'a>,
    monitor: Option<&'a mut dyn Monitor>,
}

impl<'a> Problem<'a> {
    /// The problem of minimising `objective` over all x.
    pub fn new(objective: &'a mut dyn Objective) -> Self {
        Self { objective, bounds: [&[], &[]], monitor: None }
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
}

impl<'a, F: Objective> From<&'a mut F> for Problem<'a> {
    fn from(objective: &'a mut F) -> Self {
        Self::new(objective)
    }
}

/// Minimises from `x`, and leaves the best point seen in it. Bad input leaves it as it was.
pub fn minimize<'a>(
    problem: impl Into<Problem<'a>>,
    x: &mut [f64],
    options: &Options,
) -> Result<Report, Failure> {
    run(problem.into(), x, options)?.checked()
}

fn run(problem: Problem<'_>, x: &mut [f64], options: &Options) -> Result<Report> {
    options.check()?;
    let Problem { objective, bounds, monitor } = problem;
    require!(!options.stochastic || objective.has_gradient(), "a stream of batches must give its gradients");
    runtime::run(options.threads, || {
        let budget = Budget::new(options);
        let mut descent = set_up(x, bounds, options, objective.has_preconditioner())?;
        let differences = (!objective.has_gradient()).then(|| Differences::new(descent.request().0));
        let mut objective = Metered { objective, budget, differences, bounds, unfinished: None };
        let ending = match descend(&mut descent, &mut objective, monitor).or_else(status_of) {
            Err(error) if !matches!(error, Error::Callback(_)) => return Err(error),
            ending => ending,
        };
        let status = *ending.as_ref().unwrap_or(&Status::Stopped);
        let (best, report) = descent.conclude(status, objective.budget.evaluations);
        runtime::threads::for_chunks(x, |range, x| x.copy_from_slice(&best[range]));
        ending.map(|_| report)
    })
}

/// The loop that ask/tell leaves to its caller.
fn descend(
    descent: &mut Descent<Host>,
    objective: &mut Metered<'_>,
    mut monitor: Option<&mut dyn Monitor>,
) -> Result<Status> {
    loop {
        if let Some(status) = descent.plan(objective)? {
            return Ok(status);
        }
        let (x, gradient) = descent.request();
        let value = objective.evaluate(x, gradient).inspect_err(|_| {
            objective.unfinished.inspect(|&value| descent.tell_value_only(value));
        })?;
        if descent.tell(value)
            && let Some(monitor) = &mut monitor
        {
            let ((x, level), iteration) = (descent.current(), descent.iterations());
            let write_x = &|out: &mut [f64]| out.copy_from_slice(x);
            if monitor
                .observe(&Progress { iteration, residual: level.gradient, value: level.value, write_x })
                .is_break()
            {
                return Ok(Status::Stopped);
            }
        }
    }
}

/// Checks the start, the bounds and the options, and makes the descent that they describe.
pub(super) fn set_up(
    x: &[f64],
    bounds: Bounds<'_>,
    options: &Options,
    is_preconditioned: bool,
) -> Result<Descent<Host>> {
    require!(!x.is_empty(), "there are no unknowns");
    require_finite("the starting x", x, x.len())?;
    let rule = direction::choose(options, x.len(), is_preconditioned)?;
    let mut start = Buffer::copy_of(x);
    let edges = Edges::new(bounds, options, &mut start)?;
    Ok(Descent::new(Host::new(x.len()), start, rule, edges.map(|edges| Box::new(edges) as _), options))
}
