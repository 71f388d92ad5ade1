//! The caller's function and its derivatives.

use std::ffi::c_void;
use std::ptr::null_mut;

use crate::capi::matrix::conjugo_matrix;
use crate::capi::pointer::input;
use crate::error::{Error, Result};
use crate::minimize::{self, Hessian, Objective, Terms};

/// Writes f(x) into `value` and its gradient into `gradient`. NaN means that x is out of range.
/// Across ranks, `value` is this rank's share of f, and the vectors are its parts.
pub type conjugo_evaluate_fn = Option<
    unsafe extern "C" fn(
        user: *mut c_void,
        n: usize,
        x: *const f64,
        value: *mut f64,
        gradient: *mut f64,
    ) -> i32,
>;

/// A Hessian in the caller's own arrays, which must last until the caller's next callback.
#[repr(C)]
pub struct conjugo_hessian {
    /// All n * n entries, or NULL.
    pub dense: *const f64,
    /// Used if `dense` is NULL. If its `rows` is zero too, `hessian_product` is called instead.
    pub sparse: conjugo_matrix,
}

/// Points `hessian`, which arrives zeroed, at the Hessian at x.
pub type conjugo_hessian_fn = Option<
    unsafe extern "C" fn(user: *mut c_void, n: usize, x: *const f64, hessian: *mut conjugo_hessian) -> i32,
>;

/// Writes into `image` what a linear map that depends on x makes of `v`.
pub type conjugo_apply_at_fn = Option<
    unsafe extern "C" fn(user: *mut c_void, n: usize, x: *const f64, v: *const f64, image: *mut f64) -> i32,
>;

/// Writes the mean of the `count` terms in `batch` into `value`, and its gradient into `gradient`.
pub type conjugo_batch_fn = Option<
    unsafe extern "C" fn(
        user: *mut c_void,
        n: usize,
        x: *const f64,
        count: usize,
        batch: *const usize,
        value: *mut f64,
        gradient: *mut f64,
    ) -> i32,
>;

/// A function to minimise. Only `unknowns` and `evaluate` are needed. A callback that returns other
/// than zero ends the run with CONJUGO_STOPPED and the best point so far.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct conjugo_objective {
    pub unknowns: usize,
    pub evaluate: conjugo_evaluate_fn,
    /// Passed to every callback.
    pub user: *mut c_void,
    /// If not zero, `evaluate` gets NULL for the gradient, which is found by differences.
    pub value_only: i32,
    /// Bounds on each unknown, which may be infinite. No evaluation lies outside them.
    pub lower: *const f64,
    pub upper: *const f64,
    /// For the methods newton and newton-cg.
    pub hessian: conjugo_hessian_fn,
    /// For newton-cg: the Hessian times v.
    pub hessian_product: conjugo_apply_at_fn,
    /// A positive definite approximation to the inverse Hessian, times v.
    pub precondition: conjugo_apply_at_fn,
    /// In place of `evaluate`, for gradient descent on the mean of `terms` terms, numbered from zero.
    pub evaluate_batch: conjugo_batch_fn,
    pub terms: usize,
}

fn returned(code: i32) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(minimize::stop()) }
}

fn required<F>(name: &str, callback: Option<F>) -> Result<F> {
    callback.ok_or_else(|| Error::Invalid(format!("the objective's {name} is null")))
}

impl conjugo_objective {
    fn apply(&self, callback: conjugo_apply_at_fn, x: &[f64], v: &[f64], image: &mut [f64]) -> Result<()> {
        // SAFETY: the caller keeps the callback valid, and each vector has `n` entries.
        returned(unsafe {
            required("map", callback)?(self.user, x.len(), x.as_ptr(), v.as_ptr(), image.as_mut_ptr())
        })
    }
}

impl Objective for conjugo_objective {
    fn evaluate(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let (evaluate, mut value) = (required("evaluate", self.evaluate)?, f64::NAN);
        let gradient = if self.has_gradient() { gradient.as_mut_ptr() } else { null_mut() };
        // SAFETY: the caller keeps the callback valid, and each vector has `n` entries.
        returned(unsafe { evaluate(self.user, x.len(), x.as_ptr(), &mut value, gradient) })?;
        Ok(value)
    }

    fn has_gradient(&self) -> bool {
        self.value_only == 0
    }

    fn hessian(&mut self, x: &[f64]) -> Result<Hessian<'_>> {
        let otherwise = if self.hessian_product.is_some() { Hessian::Products } else { Hessian::Unknown };
        let Some(hessian) = self.hessian else { return Ok(otherwise) };
        // SAFETY: zero is valid for every field, and the caller keeps the arrays that it points to.
        unsafe {
            let mut given: conjugo_hessian = std::mem::zeroed();
            returned(hessian(self.user, x.len(), x.as_ptr(), &mut given))?;
            Ok(match (given.dense.is_null(), given.sparse.rows) {
                (false, _) => {
                    Hessian::Dense(input("the Hessian", given.dense, x.len().saturating_mul(x.len()))?)
                }
                (true, 0) => otherwise,
                (true, _) => Hessian::Sparse(given.sparse.view()?),
            })
        }
    }

    fn hessian_product(&mut self, x: &[f64], p: &[f64], product: &mut [f64]) -> Result<()> {
        self.apply(self.hessian_product, x, p, product)
    }

    fn has_preconditioner(&self) -> bool {
        self.precondition.is_some()
    }

    fn precondition(&mut self, x: &[f64], r: &[f64], z: &mut [f64]) -> Result<()> {
        self.apply(self.precondition, x, r, z)
    }
}

impl Terms for conjugo_objective {
    fn evaluate(&mut self, x: &[f64], batch: &[usize], gradient: &mut [f64]) -> Result<f64> {
        let (evaluate, mut value) = (required("evaluate_batch", self.evaluate_batch)?, f64::NAN);
        let (count, batch, gradient) = (batch.len(), batch.as_ptr(), gradient.as_mut_ptr());
        // SAFETY: the caller keeps the callback valid, and each array has the length given.
        returned(unsafe { evaluate(self.user, x.len(), x.as_ptr(), count, batch, &mut value, gradient) })?;
        Ok(value)
    }
}
