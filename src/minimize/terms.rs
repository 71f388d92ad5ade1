//! Mini-batch and stochastic gradient descent over a sum of terms.

use super::callback::{Problem, minimize};
use super::objective::Objective;
use super::outcome::{Failure, Report};
use crate::error::{Error, Result};
use crate::options::{Method, Options};
use crate::report::{Monitor, Status};
use crate::runtime::{self, Buffer};

/// An objective that is the mean of numbered terms.
///
/// Any closure `|x: &[f64], batch: &[usize], gradient: &mut [f64]| -> f64` is one.
pub trait Terms {
    /// Returns the mean of the terms in `batch`, and overwrites `gradient` with its gradient.
    fn evaluate(&mut self, x: &[f64], batch: &[usize], gradient: &mut [f64]) -> Result<f64>;
}

impl<F: FnMut(&[f64], &[usize], &mut [f64]) -> f64> Terms for F {
    fn evaluate(&mut self, x: &[f64], batch: &[usize], gradient: &mut [f64]) -> Result<f64> {
        Ok(self(x, batch, gradient))
    }
}

/// The terms as a stream of batches, shuffled anew for each pass.
struct Shuffled<'a> {
    terms: &'a mut dyn Terms,
    order: Buffer<usize>,
    random: fastrand::Rng,
    batch_size: usize,
    next: usize,
}

impl Objective for Shuffled<'_> {
    fn evaluate(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let count = self.order.len();
        if self.next == count {
            self.next = 0;
            if self.batch_size < count {
                self.random.shuffle(&mut self.order);
            }
        }
        let batch = &self.order[self.next..][..self.batch_size.min(count - self.next)];
        self.next += batch.len();
        self.terms.evaluate(x, batch, gradient)
    }
}

/// A mean of terms, with its bounds and monitor.
#[must_use]
pub struct Sum<'a> {
    terms: &'a mut dyn Terms,
    count: usize,
    bounds: [&'a [f64]; 2],
    monitor: Option<&'a mut dyn Monitor>,
}

impl<'a> Sum<'a> {
    /// The mean of the terms numbered `0..count`.
    pub fn new(count: usize, terms: &'a mut dyn Terms) -> Self {
        Self { terms, count, bounds: [&[], &[]], monitor: None }
    }

    /// As [`Problem::bounds`].
    pub fn bounds(self, lower: &'a [f64], upper: &'a [f64]) -> Self {
        Self { bounds: [lower, upper], ..self }
    }

    /// Shows each update to `monitor`.
    pub fn monitor(self, monitor: &'a mut dyn Monitor) -> Self {
        Self { monitor: Some(monitor), ..self }
    }
}

/// Gradient descent over `passes` passes of `batch_size` terms at a time, each term once per pass.
///
/// Batches cannot show convergence or tell the best point, so the run ends at its last iterate with
/// [`Status::IterationLimit`]. A batch that holds every term can, and ends as [`minimize`] does.
///
/// ```
/// use conjugo::Options;
/// use conjugo::minimize::{Failure, Sum, minimize_sum};
///
/// // The running mean of 1 to 10.
/// let mut term = |x: &[f64], batch: &[usize], g: &mut [f64]| {
///     g[0] = x[0] - (batch[0] + 1) as f64;
///     g[0] * g[0] / 2.0
/// };
/// let options = Options { batch_size: Some(1), passes: Some(1), step: Some(1.0), step_decay: 1.0, ..Options::default() };
/// let mut x = [0.0];
/// minimize_sum(Sum::new(10, &mut term), &mut x, &options).or_else(Failure::into_report)?;
/// assert!((x[0] - 5.5).abs() < 1e-12);
/// # Ok::<(), conjugo::Error>(())
/// ```
pub fn minimize_sum(sum: Sum<'_>, x: &mut [f64], options: &Options) -> Result<Report, Failure> {
    let Sum { terms, count, bounds, monitor } = sum;
    let batch_size = options.batch_size.unwrap_or(count);
    if count == 0 || batch_size == 0 {
        return Err(Error::Invalid("the number of terms and batch_size must be at least 1".into()).into());
    }
    options.check()?;
    if options.is_distributed() {
        return Err(Error::Invalid("a sum of terms cannot run across ranks".into()).into());
    }
    let stochastic = batch_size < count;
    let options =
        Options { method: options.method.or(Some(Method::GradientDescent)), stochastic, ..options.clone() };
    let passes = options.passes.unwrap_or(if stochastic { 10 } else { usize::MAX });
    let batches = passes.saturating_mul(count.div_ceil(batch_size));
    let passes_decide = options.max_evaluations.is_none_or(|most| batches <= most);
    let options = if passes_decide { Options { max_evaluations: Some(batches), ..options } } else { options };
    let order = runtime::run(options.threads, || Ok(Buffer::from_fn(count, |term| term)))?;
    let random = fastrand::Rng::with_seed(options.seed as u64);
    let mut stream = Shuffled { terms, order, random, batch_size, next: count };
    let mut problem = Problem::new(&mut stream).bounds(bounds[0], bounds[1]);
    if let Some(monitor) = monitor {
        problem = problem.monitor(monitor);
    }
    minimize(problem, x, &options).map_err(|failure| match failure {
        Failure::NotConverged(report) if passes_decide && report.status == Status::EvaluationLimit => {
            Failure::NotConverged(Report { status: Status::IterationLimit, ..report })
        }
        other => other,
    })
}
