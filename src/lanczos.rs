//! Extreme eigenvalues of the preconditioned operator, read off CG's coefficients.

use crate::cg::Step;
use crate::runtime::simd::{LANES, lanes, vectorized};

/// The Lanczos matrix T = L D Lᵀ that a CG run builds: dₖ = 1/αₖ and lₖ² = βₖ₊₁.
#[derive(Default)]
pub(crate) struct Lanczos {
    /// (dₖ, lₖ₋₁²). A restart has β = 0, and so begins a new diagonal block.
    factors: Vec<(f64, f64)>,
}

impl Lanczos {
    pub(crate) fn push(&mut self, step: &Step) {
        self.factors.push((1.0 / step.alpha, step.beta.max(0.0)));
    }

    pub(crate) fn clear(&mut self) {
        self.factors.clear();
    }

    /// The largest Ritz value over the smallest, or NaN before the first step.
    pub(crate) fn condition(&self) -> f64 {
        let Some(last) = self.factors.len().checked_sub(1) else { return f64::NAN };
        let [least, most] = if last == 0 { [1.0; 2] } else { self.eigenvalues([0, last]) };
        most / least
    }

    pub(crate) fn largest(&self) -> f64 {
        self.eigenvalues([self.factors.len().saturating_sub(1)])[0]
    }

    /// The eigenvalues with so many smaller ones, to three digits, by multisection of their logarithms.
    /// Each count waits on its own divisions, so the searches overlap.
    fn eigenvalues<const N: usize>(&self, ranks: [usize; N]) -> [f64; N] {
        let (mut previous, mut trace) = (0.0, 0.0);
        for &(d, l2) in &self.factors {
            trace += d + l2 * previous;
            previous = d;
        }
        let (mut low, mut ratio) = ([trace * 1e-24; N], 1e24_f64);
        while ratio > 1.001 {
            ratio = ratio.sqrt().sqrt().sqrt();
            let shifts = low.map(|low| {
                let mut shift = low / ratio;
                lanes(|_| {
                    shift *= ratio;
                    shift
                })
            });
            let below = vectorized(
                #[inline(always)]
                || self.count_below(shifts),
            );
            let last_below = |k: usize| (0..LANES).rfind(|&l| below[k][l] <= ranks[k] as f64);
            low = lanes(|k| last_below(k).map_or(low[k], |l| shifts[k][l]));
        }
        low.map(|low| low * ratio.sqrt())
    }

    /// Sturm counts by the stationary qd transform, which keeps small eigenvalues accurate.
    #[inline(always)]
    fn count_below<const N: usize>(&self, shifts: [[f64; LANES]; N]) -> [[f64; LANES]; N] {
        let (mut counts, mut carry) = ([[0.0; LANES]; N], [[0.0; LANES]; N]);
        for &(d, l2) in &self.factors {
            for k in 0..N {
                let s: [f64; LANES] = lanes(|l| l2 * carry[k][l] - shifts[k][l]);
                counts[k] = lanes(|l| counts[k][l] + f64::from(d + s[l] < 0.0));
                carry[k] = lanes(|l| d * s[l] / (d + s[l]));
            }
        }
        counts
    }
}
