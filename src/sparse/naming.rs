//! Entries as messages name them.

use super::csr::CsrRef;
use crate::error::{Error, Result};

/// How the caller would name a row or an entry.
#[derive(Clone, Copy, Default)]
pub(crate) struct Naming {
    pub base: usize,
    pub(super) transposed: bool,
}

impl Naming {
    pub(crate) fn entry(self, a: CsrRef<'_>, i: usize, j: usize) -> String {
        let (i, j) = (a.global(i), a.global(j));
        let (i, j) = if self.transposed { (j, i) } else { (i, j) };
        format!("({}, {})", i + self.base, j + self.base)
    }

    /// Refuses a matrix that holds NaN or infinity.
    pub(crate) fn require_finite(self, a: CsrRef<'_>) -> Result<()> {
        match a.find(|_, _, v| !v.is_finite()) {
            Some((i, j, v)) => {
                Err(Error::Invalid(format!("entry {} of the matrix is {v}", self.entry(a, i, j))))
            }
            None => Ok(()),
        }
    }
}
