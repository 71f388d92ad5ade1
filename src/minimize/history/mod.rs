//! The steps and gradient changes that L-BFGS remembers, and its two sweeps over them.

mod cached;
mod streamed;

pub(super) use self::cached::Cached;
pub(super) use self::streamed::Streamed;
use super::kernels::Totals;
use crate::space::Space;

/// A vector, and a factor that brings its largest entry near one.
pub(super) type Scaled<'a, S> = (&'a <S as Space>::Vector, f64);

/// A pair to store: s = scale (x − x₀) and y = scale (g − g₀).
pub(super) struct NewPair<'a, S: Space> {
    /// The slot to overwrite, or the next unused one.
    pub slot: usize,
    pub x: [&'a S::Vector; 2],
    pub g: [&'a S::Vector; 2],
    pub scales: [f64; 2],
}

/// Pairs (s, y) in numbered slots. Both methods use as many slots as their table has rows, and
/// give this rank's part of each sum.
pub(super) trait History<S: Space> {
    /// Stores `pair`, and finds each slot's [sᵀv, yᵀv, sᵀy', yᵀy'], where y' is the new y.
    fn project(&mut self, pair: Option<NewPair<'_, S>>, v: Scaled<'_, S>, products: &mut [[f64; 4]]);

    /// d ← a v + Σ (weight₀ s + weight₁ y), with the terms of its heading against g.
    fn combine(
        &mut self,
        a: f64,
        v: &S::Vector,
        weights: &[[f64; 2]],
        d: &mut S::Vector,
        g: &S::Vector,
    ) -> Totals<2>;
}
