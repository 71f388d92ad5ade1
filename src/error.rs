//! What can go wrong.

use std::fmt;

use crate::report::Report;

/// The result of any call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call gave no checked answer.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The input cannot be used. The text names the cause; the caller's data is unchanged.
    Invalid(String),
    /// An allocation was refused, or a factorisation would not fit in memory.
    OutOfMemory {
        /// The size that was needed.
        bytes: usize,
    },
    /// One of the caller's own functions failed, with this error.
    Callback(Box<dyn std::error::Error + Send + Sync>),
    /// A linear solve stopped short. `x` holds the best answer so far.
    NotConverged(Box<Report>),
    /// At least one of several right-hand sides stopped short. There is a report for each.
    NotAllConverged(Vec<Report>),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(cause) => f.write_str(cause),
            Self::OutOfMemory { bytes } => {
                write!(f, "out of memory: {:.0} MB more were needed", (*bytes as f64 / 1e6).ceil())
            }
            Self::Callback(cause) => write!(f, "a callback failed: {cause}"),
            Self::NotConverged(report) => report.fmt(f),
            Self::NotAllConverged(reports) => match reports.iter().position(|r| !r.converged()) {
                Some(k) => write!(f, "right-hand side {k}: {}", reports[k]),
                None => f.write_str("a right-hand side did not converge"),
            },
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Callback(cause) => Some(cause.as_ref()),
            _ => None,
        }
    }
}

/// Returns [`Error::Invalid`] with a formatted cause unless the condition holds. NaN fails it.
macro_rules! require {
    ($condition:expr, $($cause:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::Invalid(format!($($cause)+)));
        }
    };
}
pub(crate) use require;

/// Refuses `values` unless it has `len` entries, all finite.
pub(crate) fn require_finite(name: &str, values: &[f64], len: usize) -> Result<()> {
    require!(values.len() == len, "{name} has {} entries, but {len} are needed", values.len());
    // The fold has no early exit, so it vectorises.
    if !values.iter().fold(true, |finite, v| finite & v.is_finite()) {
        for (i, v) in values.iter().enumerate() {
            require!(v.is_finite(), "{name}[{i}] is {v}");
        }
    }
    Ok(())
}
