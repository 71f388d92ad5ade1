//! The function to minimise.

use crate::error::{Error, Result};
use crate::space::{Host, Space};
use crate::sparse::Matrix;

/// A smooth function. Every method is called on the caller's thread.
///
/// Any closure `|x: &[f64], gradient: &mut [f64]| -> f64` is one, and [`ValueOnly`] wraps a closure
/// with no gradient. Implement the trait to fail, to [`stop`](super::stop), or to give a Hessian or
/// a preconditioner.
pub trait Objective<S: Space = Host> {
    /// Returns f(x), and overwrites all of `gradient`. NaN or infinity means that x is out of range.
    /// Across ranks, it returns this rank's share of f, and writes its part of the whole gradient.
    fn evaluate(&mut self, x: &S::Vector, gradient: &mut S::Vector) -> Result<f64>;

    /// Whether `evaluate` writes the gradient. If not, it is found by differences, and
    /// `evaluate` must not touch that argument.
    fn has_gradient(&self) -> bool {
        true
    }

    /// The Hessian at `x`, for Newton's methods.
    fn hessian(&mut self, _x: &S::Vector) -> Result<Hessian<'_>> {
        Ok(Hessian::Unknown)
    }

    /// Overwrites `product` with H(x) p. Called after `hessian(x)` has said [`Hessian::Products`].
    fn hessian_product(&mut self, _x: &S::Vector, _p: &S::Vector, _product: &mut S::Vector) -> Result<()> {
        Err(Error::Invalid("the objective promises Hessian products, but has no hessian_product".into()))
    }

    /// Whether to call `precondition`.
    fn has_preconditioner(&self) -> bool {
        false
    }

    /// z ← M⁻¹r, where M is positive definite and resembles a multiple of the Hessian at `x`.
    fn precondition(&mut self, _x: &S::Vector, _r: &S::Vector, _z: &mut S::Vector) -> Result<()> {
        Err(Error::Invalid("the objective promises a preconditioner, but has no precondition".into()))
    }

    /// Whether f is known to be convex. Newton's methods then skip their closing test for a saddle.
    fn is_convex(&self) -> bool {
        false
    }
}

/// The form in which an [`Objective`] gives its second derivatives.
#[derive(Clone, Copy, Debug)]
pub enum Hessian<'a> {
    /// Not at all. Newton-CG then takes differences of gradients.
    Unknown,
    /// Through [`Objective::hessian_product`].
    Products,
    /// All n² entries.
    Dense(&'a [f64]),
    /// A symmetric matrix, whose pattern may change from call to call.
    Sparse(Matrix<'a>),
}

impl<F: FnMut(&[f64], &mut [f64]) -> f64> Objective for F {
    fn evaluate(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        Ok(self(x, gradient))
    }
}

/// A closure `|x: &[f64]| -> f64`, whose gradient is to be found by differences.
pub struct ValueOnly<F>(pub F);

impl<F: FnMut(&[f64]) -> f64> Objective for ValueOnly<F> {
    fn evaluate(&mut self, x: &[f64], _: &mut [f64]) -> Result<f64> {
        Ok(self.0(x))
    }

    fn has_gradient(&self) -> bool {
        false
    }
}
