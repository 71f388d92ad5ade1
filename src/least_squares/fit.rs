//! How a fit went.

use std::fmt;

use super::Statistics;
use crate::error::Error;
use crate::report::Status;

/// How a fit went. Its `Display` form is a one-line message.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit {
    /// Why it stopped.
    pub status: Status,
    /// What lies behind a status other than converged; may be empty.
    pub cause: &'static str,
    /// Half the sum of the squares, or of the losses, at the returned parameters.
    pub cost: f64,
    /// The largest entry of the gradient at the last linearisation, leaving out active bounds.
    pub gradient: f64,
    /// Steps taken.
    pub iterations: usize,
    /// Evaluations of the residuals, those for differences included.
    pub evaluations: usize,
    /// Linearisations.
    pub jacobians: usize,
    /// CG steps, over all iterations.
    pub inner_iterations: usize,
    /// The cost at the start, then after each step.
    pub history: Vec<f64>,
    /// The time that it took.
    pub seconds: f64,
    /// Present if [`super::Problem::statistics`] asked for it and the fit converged.
    pub statistics: Option<Statistics>,
}

impl Fit {
    pub(super) fn unstarted() -> Self {
        let (iterations, evaluations, jacobians, inner_iterations, history, seconds) = Default::default();
        let (status, cause, cost, gradient, statistics) = (Status::Converged, "", f64::NAN, f64::NAN, None);
        Self {
            status,
            cause,
            cost,
            gradient,
            iterations,
            evaluations,
            jacobians,
            inner_iterations,
            history,
            seconds,
            statistics,
        }
    }

    pub(super) fn checked(self) -> Result<Self, FitError> {
        if self.status == Status::Converged { Ok(self) } else { Err(FitError::NotConverged(Box::new(self))) }
    }
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { status, iterations, cost, cause, .. } = self;
        let plural = if *iterations == 1 { "" } else { "s" };
        write!(f, "{status} after {iterations} iteration{plural}, cost {cost:.6e}")?;
        if cause.is_empty() { Ok(()) } else { write!(f, ": {cause}") }
    }
}

/// Why a fit gave no checked answer. Either way, the parameters are the best found so far.
#[derive(Debug)]
pub enum FitError {
    /// It stopped short.
    NotConverged(Box<Fit>),
    /// The input was refused, memory ran out, or a callback failed.
    Failed(Error),
}

impl FitError {
    /// The report of a fit that stopped short, for callers who will read its status.
    pub fn into_fit(self) -> Result<Fit, Error> {
        match self {
            Self::NotConverged(fit) => Ok(*fit),
            Self::Failed(error) => Err(error),
        }
    }
}

impl From<Error> for FitError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl fmt::Display for FitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotConverged(fit) => fit.fmt(f),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for FitError {}
