//! The preconditioner in use.

use super::system::Masked;
use crate::operator::Operator;
use crate::options::Preconditioner;
use crate::precondition::{Cholesky, Diagonal, Identity, IncompleteCholesky, Multigrid};
use crate::space::Host;

pub(super) enum Method<'a> {
    Own(Masked<'a>),
    None(Identity),
    Jacobi(Diagonal),
    Incomplete(Box<IncompleteCholesky>),
    Cholesky(Box<Cholesky>),
    Multigrid(Box<Multigrid>),
}

impl<'a> Method<'a> {
    /// The operator for one pass of CG, or for one use.
    pub(super) fn operator<const K: usize>(&mut self) -> &mut (dyn Operator<Host<K>, K> + 'a) {
        match self {
            Self::Own(m) => m,
            Self::None(m) => m,
            Self::Jacobi(m) => m,
            Self::Incomplete(m) => &mut **m,
            Self::Cholesky(m) => &mut **m,
            Self::Multigrid(m) => m.for_new_residuals(),
        }
    }

    pub(super) fn kind(&self) -> Option<Preconditioner> {
        match self {
            Self::Own(_) => None,
            Self::None(_) => Some(Preconditioner::None),
            Self::Jacobi(_) => Some(Preconditioner::Jacobi),
            Self::Incomplete(_) => Some(Preconditioner::IncompleteCholesky),
            Self::Cholesky(_) => Some(Preconditioner::Cholesky),
            Self::Multigrid(_) => Some(Preconditioner::Multigrid),
        }
    }

    /// The work of one application, as entries of a threaded product.
    pub(super) fn work(&self) -> usize {
        match self {
            Self::Own(_) | Self::None(_) | Self::Jacobi(_) => 0,
            Self::Incomplete(m) => 10 * m.entries(),
            Self::Cholesky(m) => 6 * m.entries(),
            Self::Multigrid(m) => m.entries_per_cycle(),
        }
    }
}
