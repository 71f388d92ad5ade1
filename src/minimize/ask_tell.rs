//! The ask/tell interface: the caller owns the loop.

use std::sync::Arc;

use super::budget::Budget;
use super::descent::Descent;
use super::objective::Objective;
use super::outcome::{Failure, Report};
use super::setup::{require_len, set_up};
use crate::error::{Error, Result, require};
use crate::options::{Method, Options};
use crate::report::Status;
use crate::runtime::{self, Communicator, ranks};
use crate::space::{Host, Space};

/// A minimisation that asks for values and gradients. It visits the same points as
/// [`minimize`](super::minimize), by any method but Newton's two. Across ranks, all of them call
/// [`new`](Self::new) and [`tell`](Self::tell) together, each with its share of f.
///
/// ```
/// use conjugo::{Options, minimize::Minimizer};
///
/// let mut minimizer = Minimizer::new(&[-20.0], &Options::default())?;
/// while let Some(&[x]) = minimizer.ask() {
///     minimizer.tell((x - 3.0) * (x - 3.0), &[2.0 * (x - 3.0)])?;
/// }
/// let mut x = [0.0];
/// minimizer.finish(&mut x)?;
/// assert!((x[0] - 3.0).abs() < 1e-9);
/// # Ok::<(), conjugo::minimize::Failure>(())
/// ```
pub struct Minimizer {
    descent: Descent<Host>,
    budget: Budget,
    threads: usize,
    communicator: Option<Arc<dyn Communicator>>,
    status: Option<Status>,
}

/// Stands in for the objective, which these methods never call themselves.
struct Absent;

impl Objective for Absent {
    fn evaluate(&mut self, _: &[f64], _: &mut [f64]) -> Result<f64> {
        Err(Error::Invalid("this method needs the callback interface".into()))
    }
}

impl Minimizer {
    /// Starts from `x`.
    pub fn new(x: &[f64], options: &Options) -> Result<Self> {
        Self::with_bounds(x, &[], &[], options)
    }

    /// Starts from `x`, with bounds as for [`Problem::bounds`](super::Problem::bounds).
    pub fn with_bounds(x: &[f64], lower: &[f64], upper: &[f64], options: &Options) -> Result<Self> {
        options.run(|| {
            require!(
                !matches!(options.method, Some(Method::Newton | Method::NewtonCg)),
                "Newton's methods need the callback interface, not ask/tell"
            );
            let (descent, budget) = (set_up(x, [lower, upper], options, false)?, Budget::new(options));
            let (threads, communicator) = (options.threads, options.communicator.clone());
            Ok(Self { descent, status: budget.exhausted(), budget, threads, communicator })
        })
    }

    /// The point to evaluate next, or `None` once the run has ended.
    pub fn ask(&mut self) -> Option<&[f64]> {
        self.status.is_none().then(|| self.descent.request().0)
    }

    /// Gives f and its gradient at the point asked for. NaN means that it is out of range.
    pub fn tell(&mut self, value: f64, gradient: &[f64]) -> Result<()> {
        ranks::together(self.communicator.clone().as_ref(), || self.take(value, gradient))
    }

    fn take(&mut self, value: f64, gradient: &[f64]) -> Result<()> {
        require!(self.status.is_none(), "the run has ended, so no point was asked for");
        let n = self.descent.request().0.len();
        require_len("the gradient", gradient, n)?;
        // No rank moves on unless all can, so a refused call may be made again.
        ranks::any(false);
        // If memory runs out below, the run is over.
        self.status = Some(Status::Stopped);
        self.status = runtime::run(self.threads, || {
            Host::<1>::new(n).copy(gradient, self.descent.request().1);
            self.budget.evaluations += 1;
            self.descent.tell(value);
            Ok(self.descent.plan(&mut Absent)?.or_else(|| self.budget.exhausted()))
        })?;
        Ok(())
    }

    /// Writes the best point so far into `x`. Before the run has ended, the status is
    /// [`Status::Stopped`], and the run can go on.
    pub fn finish(&self, x: &mut [f64]) -> Result<Report, Failure> {
        let (best, report) =
            self.descent.conclude(self.status.unwrap_or(Status::Stopped), self.budget.evaluations);
        require_len("x", x, best.len())?;
        x.copy_from_slice(best);
        report.checked()
    }

    /// Writes the gradient at the point that [`finish`](Self::finish) gives; NaN if it is not known.
    pub fn gradient(&self, gradient: &mut [f64]) -> Result<()> {
        require_len("the gradient", gradient, self.descent.current().0.len())?;
        self.descent.write_gradient(self.status.unwrap_or(Status::Stopped), gradient);
        Ok(())
    }
}
