//! The matrix-free linear operator.

use crate::error::Result;
use crate::space::{Host, Space};

/// A linear map: a matrix, a preconditioner, a Hessian or a Schur complement.
///
/// Any closure `|x: &[f64], y: &mut [f64]|` that writes the image of `x` into `y` is one.
/// Implement the trait when the map can fail.
pub trait Operator<S: Space<K> = Host, const K: usize = 1> {
    /// y ← A x. `y` arrives holding arbitrary values.
    fn apply(&mut self, x: &S::Vector, y: &mut S::Vector) -> Result<()>;

    /// y ← A x, for square A. Returns this process's part of xᵀy.
    fn apply_dot(&mut self, space: &S, x: &S::Vector, y: &mut S::Vector) -> Result<[f64; K]> {
        self.apply(x, y)?;
        Ok(space.dot(x, y))
    }

    /// Whether this is known to be the same symmetric linear map on every call. A preconditioner
    /// that is not, such as an inner iteration, costs CG one more inner product per step.
    fn is_fixed(&self) -> bool {
        false
    }
}

impl<F: FnMut(&[f64], &mut [f64])> Operator for F {
    fn apply(&mut self, x: &[f64], y: &mut [f64]) -> Result<()> {
        self(x, y);
        Ok(())
    }
}
