//! The built-in preconditioners. Each is an [`crate::Operator`] for any number of columns.

mod cholesky;
mod diagonal;
mod incomplete;
mod multigrid;

pub(crate) use cholesky::{Cholesky, Grounding, Ordering, Symbolic};
pub(crate) use diagonal::{Diagonal, Identity};
pub(crate) use incomplete::IncompleteCholesky;
pub(crate) use multigrid::{Finest, Modes, Multigrid};
