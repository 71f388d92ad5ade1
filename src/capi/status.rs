//! One code for each reason to stop, and for each kind of error.

use std::ffi::{CString, c_char};
use std::sync::LazyLock;

use crate::{Error, Status};

/// How a call ended: zero for success, positive if a run stopped short, negative for an error.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum conjugo_status {
    /// The call succeeded. For a run, the stopping test holds on recomputed values.
    CONJUGO_OK = 0,
    /// The option max_iterations was reached.
    CONJUGO_ITERATION_LIMIT = 1,
    /// Rounding error keeps the result from reaching the tolerance.
    CONJUGO_ACCURACY_LIMIT = 2,
    /// The matrix is singular and the right-hand side is outside its range.
    CONJUGO_INCONSISTENT = 3,
    /// The matrix has a negative eigenvalue.
    CONJUGO_MATRIX_NOT_POSITIVE_DEFINITE = 4,
    /// The preconditioner is not positive definite.
    CONJUGO_PRECONDITIONER_NOT_POSITIVE_DEFINITE = 5,
    /// A callback gave NaN or infinity, or the answer overflows.
    CONJUGO_NOT_FINITE = 6,
    /// The caller asked to stop.
    CONJUGO_STOPPED = 7,
    /// The option max_evaluations was reached.
    CONJUGO_EVALUATION_LIMIT = 8,
    /// The option max_seconds was reached.
    CONJUGO_TIME_LIMIT = 9,
    /// The function or its derivative is NaN or infinite at the starting point.
    CONJUGO_NOT_FINITE_AT_START = 10,
    /// The function does not fall where its derivative says that it should.
    CONJUGO_WRONG_DERIVATIVE = 11,
    /// The function seems to fall without limit.
    CONJUGO_UNBOUNDED = 12,
    /// A fixed step made the iterates grow without limit.
    CONJUGO_DIVERGED = 13,
    /// The derivative vanishes, but the point is not known to be a minimum.
    CONJUGO_STATIONARY = 14,
    /// The input cannot be used.
    CONJUGO_ERROR_INVALID = -1,
    /// An allocation was refused, or a factorisation would not fit in memory.
    CONJUGO_ERROR_OUT_OF_MEMORY = -2,
    /// An operator or a preconditioner returned other than zero.
    CONJUGO_ERROR_CALLBACK = -3,
    /// The handle is in use by another call.
    CONJUGO_ERROR_BUSY = -4,
    /// A fault in the library. The handle, if any, can only be freed.
    CONJUGO_ERROR_INTERNAL = -5,
}
use conjugo_status::*;

macro_rules! statuses {
    ($($status:ident => $code:ident,)+) => {
        impl From<Status> for conjugo_status {
            fn from(status: Status) -> Self {
                match status { $(Status::$status => $code,)+ }
            }
        }
        const RUN_STATUSES: &[Status] = &[$(Status::$status),+];
    };
}

statuses! {
    Converged => CONJUGO_OK,
    IterationLimit => CONJUGO_ITERATION_LIMIT,
    AccuracyLimit => CONJUGO_ACCURACY_LIMIT,
    Inconsistent => CONJUGO_INCONSISTENT,
    MatrixNotPositiveDefinite => CONJUGO_MATRIX_NOT_POSITIVE_DEFINITE,
    PreconditionerNotPositiveDefinite => CONJUGO_PRECONDITIONER_NOT_POSITIVE_DEFINITE,
    NotFinite => CONJUGO_NOT_FINITE,
    Stopped => CONJUGO_STOPPED,
    EvaluationLimit => CONJUGO_EVALUATION_LIMIT,
    TimeLimit => CONJUGO_TIME_LIMIT,
    NotFiniteAtStart => CONJUGO_NOT_FINITE_AT_START,
    WrongDerivative => CONJUGO_WRONG_DERIVATIVE,
    Unbounded => CONJUGO_UNBOUNDED,
    Diverged => CONJUGO_DIVERGED,
    Stationary => CONJUGO_STATIONARY,
}

impl From<&Error> for conjugo_status {
    fn from(error: &Error) -> Self {
        match error {
            Error::Invalid(_) => CONJUGO_ERROR_INVALID,
            Error::OutOfMemory { .. } => CONJUGO_ERROR_OUT_OF_MEMORY,
            Error::Callback(_) => CONJUGO_ERROR_CALLBACK,
            Error::NotConverged(report) => report.status.into(),
            Error::NotAllConverged(reports) => {
                reports.iter().find(|r| !r.converged()).map_or(CONJUGO_ERROR_INTERNAL, |r| r.status.into())
            }
        }
    }
}

/// A short, stable name for a status, such as "iteration limit". It is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn conjugo_status_name(status: i32) -> *const c_char {
    static NAMES: LazyLock<Vec<(conjugo_status, CString)>> = LazyLock::new(|| {
        let errors = [
            (CONJUGO_ERROR_INVALID, "invalid input"),
            (CONJUGO_ERROR_OUT_OF_MEMORY, "out of memory"),
            (CONJUGO_ERROR_CALLBACK, "callback failed"),
            (CONJUGO_ERROR_BUSY, "busy"),
            (CONJUGO_ERROR_INTERNAL, "internal error"),
        ];
        let all = RUN_STATUSES.iter().map(|&status| (status.into(), status.name())).chain(errors);
        all.map(|(code, name)| (code, CString::new(name).unwrap_or_default())).collect()
    });
    NAMES.iter().find(|(code, _)| *code as i32 == status).map_or(c"unknown", |(_, name)| name).as_ptr()
}
