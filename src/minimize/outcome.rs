//! How a minimisation ends.

use std::fmt;

use crate::error::Error;
use crate::report::Status;

/// How a minimisation went. Its `Display` form is a one-line message.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// Why the run stopped.
    pub status: Status,
    /// f at the returned point, with any L1 penalty. After a stochastic run, f on the last batch.
    pub value: f64,
    /// The largest entry of the gradient there, leaving out what a bound or the penalty absorbs.
    pub gradient_norm: f64,
    /// Steps taken.
    pub iterations: usize,
    /// Calls of the objective, those for differences included.
    pub evaluations: usize,
}

impl Report {
    /// Whether the stopping test holds.
    pub fn converged(&self) -> bool {
        self.status == Status::Converged
    }

    pub(super) fn checked(self) -> Result<Self, Failure> {
        if self.converged() { Ok(self) } else { Err(Failure::NotConverged(self)) }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { status, value, gradient_norm, iterations, .. } = self;
        let plural = if *iterations == 1 { "" } else { "s" };
        write!(
            f,
            "{status} after {iterations} iteration{plural}, f = {value:.6e}, gradient {gradient_norm:.2e}"
        )?;
        f.write_str(match status {
            Status::WrongDerivative => ": f rises where its gradient says that it falls; check the gradient",
            Status::AccuracyLimit => ": no step lowers f any further; it may be noisy or not smooth here",
            Status::NotFinite => ": f or a derivative is NaN or infinite just beyond this point",
            Status::NotFiniteAtStart => ": f or its gradient is NaN or infinite at the starting point",
            Status::Diverged => ": the step is too long",
            Status::Stationary => ": the Hessian has a negative eigenvalue; start from another point",
            _ => "",
        })
    }
}

/// Why a minimisation gave no checked answer.
#[derive(Debug)]
pub enum Failure {
    /// The run stopped short. `x` holds the best point seen.
    NotConverged(Report),
    /// Bad input, or no memory. If a callback failed, `x` holds the best point seen.
    Error(Error),
}

impl Failure {
    /// The report of a run that stopped short, for a caller that accepts one:
    /// `minimize(..).or_else(Failure::into_report)?`.
    pub fn into_report(self) -> Result<Report, Error> {
        match self {
            Self::NotConverged(report) => Ok(report),
            Self::Error(error) => Err(error),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotConverged(report) => report.fmt(f),
            Self::Error(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Failure {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::NotConverged(_) => None,
            Self::Error(error) => error.source(),
        }
    }
}

/// What an objective returns, as its error, to end the run with [`Status::Stopped`].
pub fn stop() -> Error {
    halt(Status::Stopped)
}

/// Carries a status out through code that knows only errors, such as the inner CG.
pub(crate) fn halt(status: Status) -> Error {
    Error::Callback(Box::new(Halt(status)))
}

/// The status that `error` carries, or else the error.
pub(super) fn status_of(error: Error) -> Result<Status, Error> {
    match error {
        Error::Callback(cause) => cause.downcast::<Halt>().map(|halt| halt.0).map_err(Error::Callback),
        other => Err(other),
    }
}

#[derive(Debug)]
struct Halt(Status);

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Halt {}
