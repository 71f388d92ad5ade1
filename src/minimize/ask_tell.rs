//! The ask/tell interface: the caller owns the loop.

use super::budget::Budget;
use super::callback::set_up;
use super::descent::Descent;
use super::objective::Objective;
use super::outcome::{Failure, Report};
use crate::error::{Error, Result, require};
use crate::options::{Method, Options};
use crate::report::Status;
use crate::runtime;
use crate::space::{Host, Space};

/// A minimisation that asks for values and gradients. It visits the same points as
/// [`minimize`](super::minimize), by any method but Newton's two.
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
        options.check()?;
        require!(
            !matches!(options.method, Some(Method::Newton | Method::NewtonCg)),
            "Newton's methods need the callback interface, not ask/tell"
        );
        let descent = runtime::run(options.threads, || set_up(x, [lower, upper], options, false))?;
        let budget = Budget::new(options);
        Ok(Self { descent, status: budget.exhausted(), budget, threads: options.threads })
    }

    /// The point to evaluate next, or `None` once the run has ended.
    pub fn ask(&mut self) -> Option<&[f64]> {
        self.status.is_none().then(|| self.descent.request().0)
    }

    /// Gives f and its gradient at the point asked for. NaN means that it is out of range.
    pub fn tell(&mut self, value: f64, gradient: &[f64]) -> Result<()> {
        require!(self.status.is_none(), "the run has ended, so no point was asked for");
        let (given, n) = (gradient.len(), self.descent.request().0.len());
        require!(given == n, "the gradient has {given} entries, but {n} are needed");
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
        if x.len() != best.len() {
            return Err(
                Error::Invalid(format!("x has {} entries, but {} are needed", x.len(), best.len())).into()
            );
        }
        x.copy_from_slice(best);
        report.checked()
    }
}
