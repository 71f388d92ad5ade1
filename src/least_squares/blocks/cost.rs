//! The caller's function for one residual block.

use std::any::Any;
use std::ops::{Index, Range};

use super::Parameter;
use crate::error::Result;

/// A few residuals that depend on a few parameter blocks. Several threads evaluate costs at once.
pub trait Cost: Send + Sync + 'static {
    /// The number of residuals.
    fn residuals(&self) -> usize;

    /// The size that each parameter block must have.
    fn sizes(&self) -> &[usize];

    /// Writes the residuals, and every entry of the Jacobians that are wanted. A NaN residual
    /// rejects the point; an error ends the fit.
    fn evaluate(
        &self,
        x: &Parameters<'_>,
        residuals: &mut [f64],
        jacobians: &mut Jacobians<'_>,
    ) -> Result<()>;
}

/// The values of a cost's parameter blocks: `x[k]` is the slice of the `k`th.
pub struct Parameters<'a> {
    pub(super) values: &'a [f64],
    pub(super) blocks: &'a [Parameter],
    pub(super) ids: &'a [u32],
}

impl Index<usize> for Parameters<'_> {
    type Output = [f64];

    #[inline(always)]
    fn index(&self, k: usize) -> &[f64] {
        &self.values[self.blocks[self.ids[k] as usize].span()]
    }
}

/// Where a cost writes its derivatives.
pub struct Jacobians<'a> {
    pub(super) values: &'a mut [f64],
    pub(super) spans: &'a [Range<usize>],
}

impl Jacobians<'_> {
    /// Whether any is wanted.
    #[inline(always)]
    pub fn wanted(&self) -> bool {
        !self.spans.is_empty()
    }

    /// The derivatives by the `k`th block, one row per residual, if they are wanted.
    #[inline(always)]
    pub fn get(&mut self, k: usize) -> Option<&mut [f64]> {
        self.spans.get(k).filter(|span| !span.is_empty()).map(|span| &mut self.values[span.clone()])
    }

    /// Fills `pointers` with each block's place, or null, for a cost written in C.
    #[inline(always)]
    pub(crate) fn pointers(&mut self, pointers: &mut [*mut f64]) -> *mut *mut f64 {
        let start = self.values.as_mut_ptr();
        for (pointer, span) in pointers.iter_mut().zip(self.spans) {
            *pointer = if span.is_empty() { std::ptr::null_mut() } else { start.wrapping_add(span.start) };
        }
        pointers.as_mut_ptr()
    }
}

/// The costs of one type, side by side.
pub(super) trait Family: Any + Send + Sync {
    fn evaluate(
        &self,
        member: u32,
        x: &Parameters<'_>,
        r: &mut [f64],
        jacobians: &mut Jacobians<'_>,
    ) -> Result<()>;
    fn remove(&mut self, member: u32);
}

pub(super) struct Members<C> {
    pub costs: Vec<Option<C>>,
    pub vacant: Vec<u32>,
}

impl<C: Cost> Family for Members<C> {
    fn evaluate(
        &self,
        member: u32,
        x: &Parameters<'_>,
        r: &mut [f64],
        jacobians: &mut Jacobians<'_>,
    ) -> Result<()> {
        let Some(cost) = &self.costs[member as usize] else { return Ok(()) };
        crate::runtime::simd::vectorized(
            #[inline(always)]
            || cost.evaluate(x, r, jacobians),
        )
    }

    fn remove(&mut self, member: u32) {
        self.costs[member as usize] = None;
        self.vacant.push(member);
    }
}
