//! Why a run stopped, and how it went.

use std::fmt;
use std::ops::ControlFlow;

use crate::options::Preconditioner;

/// Why a run stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// The stopping test holds on recomputed values.
    Converged,
    /// `max_iterations` was reached.
    IterationLimit,
    /// Rounding error keeps the result from reaching the tolerance.
    AccuracyLimit,
    /// The matrix is singular and the right-hand side is outside its range.
    Inconsistent,
    /// The matrix has a negative eigenvalue.
    MatrixNotPositiveDefinite,
    /// The preconditioner is not positive definite.
    PreconditionerNotPositiveDefinite,
    /// A callback gave NaN or infinity, or the answer overflows.
    NotFinite,
    /// The monitor asked to stop.
    Stopped,
    /// `max_evaluations` was reached.
    EvaluationLimit,
    /// `max_seconds` was reached.
    TimeLimit,
    /// The function or its derivative is NaN or infinite at the starting point.
    NotFiniteAtStart,
    /// The function does not fall where its derivative says that it should.
    WrongDerivative,
    /// The function seems to fall without limit.
    Unbounded,
    /// A fixed step made the iterates grow without limit.
    Diverged,
    /// The derivative vanishes, but the point is not known to be a minimum.
    Stationary,
}

impl Status {
    /// A short, stable name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Converged => "converged",
            Self::IterationLimit => "iteration limit",
            Self::AccuracyLimit => "accuracy limit",
            Self::Inconsistent => "inconsistent",
            Self::MatrixNotPositiveDefinite => "matrix not positive definite",
            Self::PreconditionerNotPositiveDefinite => "preconditioner not positive definite",
            Self::NotFinite => "not finite",
            Self::Stopped => "stopped",
            Self::EvaluationLimit => "evaluation limit",
            Self::TimeLimit => "time limit",
            Self::NotFiniteAtStart => "not finite at start",
            Self::WrongDerivative => "wrong derivative",
            Self::Unbounded => "unbounded",
            Self::Diverged => "diverged",
            Self::Stationary => "stationary, not a minimum",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// How a linear solve went. Its `Display` form is a one-line message.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// Why the solve stopped.
    pub status: Status,
    /// What lies behind a status other than converged; may be empty.
    pub cause: String,
    /// CG steps taken, over all preconditioners tried.
    pub iterations: usize,
    /// ‖b − Ax‖ / ‖b‖, recomputed from the returned x; zero when b is.
    pub residual: f64,
    /// The relative residual that CG tracked: at the start, then after each step.
    pub history: Vec<f64>,
    /// A lower estimate of the preconditioned operator's condition number; NaN if no step was taken.
    pub condition_estimate: f64,
    /// The built-in preconditioner in use at the end, or `None` for the caller's own.
    pub preconditioner: Option<Preconditioner>,
    /// Why that preconditioner was in use.
    pub reason: &'static str,
    /// Time spent checking the matrix and building preconditioners since the last report.
    pub setup_seconds: f64,
    /// Time spent in the rest of this call.
    pub solve_seconds: f64,
}

impl Report {
    /// Whether the stopping test holds on the recomputed residual.
    pub fn converged(&self) -> bool {
        self.status == Status::Converged
    }

    /// The preconditioner's name, `"user"` for the caller's own.
    pub fn preconditioner_name(&self) -> &'static str {
        self.preconditioner.map_or("user", Preconditioner::name)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { status, iterations, residual, cause, .. } = self;
        let plural = if *iterations == 1 { "" } else { "s" };
        write!(f, "{status} after {iterations} iteration{plural}, relative residual {residual:.2e}")?;
        if cause.is_empty() { Ok(()) } else { write!(f, ": {cause}") }
    }
}

/// The state of a run after one iteration.
#[non_exhaustive]
pub struct Progress<'a> {
    /// Iterations finished so far.
    pub iteration: usize,
    /// The relative residual that CG tracks; for an optimiser, the largest entry of the gradient.
    pub residual: f64,
    /// An optimiser's objective or cost; NaN in a linear solve.
    pub value: f64,
    pub(crate) write_x: &'a dyn Fn(&mut [f64]),
}

impl Progress<'_> {
    /// Copies the current iterate into `x`, which has one entry per unknown.
    pub fn write_x(&self, x: &mut [f64]) {
        (self.write_x)(x);
    }
}

/// Watches a run from the calling thread, and may stop it. Any closure of this shape is one.
pub trait Monitor {
    /// Called after each iteration; `Break` ends the run with [`Status::Stopped`].
    fn observe(&mut self, progress: &Progress<'_>) -> ControlFlow<()>;
}

impl<F: FnMut(&Progress<'_>) -> ControlFlow<()>> Monitor for F {
    fn observe(&mut self, progress: &Progress<'_>) -> ControlFlow<()> {
        self(progress)
    }
}
