//! Large sparse symmetric positive (semi)definite systems, solved by preconditioned conjugate
//! gradients. The library chooses the preconditioner itself, and checks every answer.
//!
//! ```
//! use conjugo::{Matrix, Options};
//!
//! let (row_start, column) = ([0, 2, 5, 7], [0, 1, 0, 1, 2, 1, 2]);
//! let value = [2.0, -1.0, -1.0, 2.0, -1.0, -1.0, 2.0];
//! let a = Matrix::csr((3, 3), &row_start, &column, &value);
//!
//! let mut x = [0.0; 3];
//! let report = conjugo::solve(a, &[1.0, 0.0, 1.0], &mut x, &Options::default())?;
//! assert!(report.residual <= 1e-8 && (x[1] - 1.0).abs() < 1e-7);
//! # Ok::<(), conjugo::Error>(())
//! ```
//!
//! A solve that falls short is an [`Error`], so `?` never lets an unchecked answer through.
//! [`Problem`] adds fixed unknowns, null spaces and matrix-free operators; [`Solver`] keeps the
//! set-up between solves.

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

// Each layer uses only those above it.
mod error;
mod runtime;

mod options;
mod report;

mod operator;
mod space;

mod cg;
mod lanczos;
mod sparse;

mod precondition;

mod linear;

pub mod least_squares;
pub mod minimize;

#[cfg(feature = "files")]
pub mod files;

mod capi;

pub use error::{Error, Result};
pub use linear::{Description, Problem, Solver, solve};
pub use operator::Operator;
pub use options::*;
pub use report::{Monitor, Progress, Report, Status};
pub use runtime::Communicator;
pub use space::{Host, Space};
pub use sparse::{Index, MAX_DIMENSION, MAX_ENTRIES, Matrix, Stored};
