//! Costs and manifolds that are written in C.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use crate::capi::callback::returned;
use crate::capi::pointer::input;
use crate::error::{Error, Result, require};
use crate::least_squares::{Cost, Jacobians, Manifold, Parameters};

/// The shape of Ceres' CostFunction::Evaluate, and its return value: true for success, and false to
/// reject the point. `jacobians`, or any entry of it, may be NULL; each is by rows.
pub type conjugo_cost_fn = Option<
    unsafe extern "C" fn(
        user: *mut c_void,
        parameters: *const *const f64,
        residuals: *mut f64,
        jacobians: *mut *mut f64,
    ) -> bool,
>;

/// A kind of residual block. It is copied.
#[repr(C)]
pub struct conjugo_cost {
    pub evaluate: conjugo_cost_fn,
    pub residual_count: usize,
    pub block_count: usize,
    /// The size of each parameter block.
    pub block_sizes: *const usize,
}

pub(super) struct Kind {
    evaluate: conjugo_cost_fn,
    residuals: usize,
    sizes: Vec<usize>,
}

impl conjugo_cost {
    pub(super) unsafe fn copied(&self) -> Result<Arc<Kind>> {
        let &Self { evaluate, residual_count: residuals, block_count, block_sizes } = self;
        require!(evaluate.is_some() && block_count > 0, "a cost needs its evaluate and a parameter block");
        Ok(Arc::new(Kind {
            evaluate,
            residuals,
            sizes: input("block_sizes", block_sizes, block_count)?.to_vec(),
        }))
    }
}

pub(super) struct Foreign(pub Arc<Kind>, pub *mut c_void);

// SAFETY: it leaves the calling thread only if the caller declared its callbacks thread safe.
unsafe impl Send for Foreign {}
// SAFETY: as above.
unsafe impl Sync for Foreign {}

impl Cost for Foreign {
    fn residuals(&self) -> usize {
        self.0.residuals
    }

    fn sizes(&self) -> &[usize] {
        &self.0.sizes
    }

    fn evaluate(&self, x: &Parameters<'_>, r: &mut [f64], jacobians: &mut Jacobians<'_>) -> Result<()> {
        let (count, mut few, mut many) =
            (self.0.sizes.len(), ([null(); 4], [null_mut(); 4]), (Vec::new(), Vec::new()));
        let (inputs, outputs) = if count <= 4 {
            (&mut few.0[..count], &mut few.1[..count])
        } else {
            many.0.resize(count, null());
            many.1.resize(count, null_mut());
            (&mut many.0[..], &mut many.1[..])
        };
        inputs.iter_mut().enumerate().for_each(|(k, input)| *input = x[k].as_ptr());
        let outputs = if jacobians.wanted() { jacobians.pointers(outputs) } else { null_mut() };
        let (inputs, out) = (inputs.as_ptr(), r.as_mut_ptr());
        // SAFETY: the caller keeps the callback valid, and the arrays have the sizes that it declared.
        if !self.0.evaluate.is_some_and(|call| unsafe { call(self.1, inputs, out, outputs) }) {
            r.fill(f64::NAN);
        }
        Ok(())
    }
}

/// Writes x moved by `delta`; or, if `delta` is NULL, the derivative of that at zero, by rows.
pub type conjugo_plus_fn =
    Option<unsafe extern "C" fn(user: *mut c_void, x: *const f64, delta: *const f64, out: *mut f64) -> i32>;

pub(super) struct ForeignManifold(pub (usize, usize), pub conjugo_plus_fn, pub *mut c_void);

// SAFETY: as for `Foreign`.
unsafe impl Send for ForeignManifold {}
// SAFETY: as for `Foreign`.
unsafe impl Sync for ForeignManifold {}

impl ForeignManifold {
    fn call(&self, x: &[f64], delta: *const f64, out: &mut [f64]) -> Result<()> {
        let plus = self.1.ok_or_else(|| Error::Invalid("the manifold's plus is null".into()))?;
        // SAFETY: the caller keeps the callback valid, and the arrays have the sizes that it declared.
        returned(unsafe { plus(self.2, x.as_ptr(), delta, out.as_mut_ptr()) })
    }
}

impl Manifold for ForeignManifold {
    fn sizes(&self) -> (usize, usize) {
        self.0
    }

    fn plus(&self, x: &[f64], delta: &[f64], out: &mut [f64]) -> Result<()> {
        self.call(x, delta.as_ptr(), out)
    }

    fn plus_jacobian(&self, x: &[f64], out: &mut [f64]) -> Result<()> {
        self.call(x, null(), out)
    }
}
