//! Extreme eigenvalues of the preconditioned operator, read off CG's coefficients.

use crate::cg::Step;
use crate::runtime::simd::{LANES, lanes};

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
        if self.factors.is_empty() { f64::NAN } else { self.largest() / self.eigenvalue(0) }
    }

    pub(crate) fn largest(&self) -> f64 {
        self.eigenvalue(self.factors.len().saturating_sub(1))
    }

    /// The eigenvalue with `rank` smaller ones, to three digits, by multisection of its logarithm.
    fn eigenvalue(&self, rank: usize) -> f64 {
        let (mut previous, mut trace) = (0.0, 0.0);
        for &(d, l2) in &self.factors {
            trace += d + l2 * previous;
            previous = d;
        }
        let (mut low, mut ratio) = (trace * 1e-24, 1e24_f64);
        while ratio > 1.001 {
            ratio = ratio.sqrt().sqrt().sqrt();
            let mut shift = low / ratio;
            let shifts = lanes(|_| {
                shift *= ratio;
                shift
            });
            let below = self.count_below(shifts);
            low = (0..LANES).rfind(|&l| below[l] <= rank as f64).map_or(low, |l| shifts[l]);
        }
        low * ratio.sqrt()
    }

    /// Sturm counts by the stationary qd transform, which keeps small eigenvalues accurate.
    fn count_below(&self, shifts: [f64; LANES]) -> [f64; LANES] {
        let (mut counts, mut carry) = ([0.0; LANES], [0.0; LANES]);
        for &(d, l2) in &self.factors {
            let s: [f64; LANES] = lanes(|l| l2 * carry[l] - shifts[l]);
            counts = lanes(|l| counts[l] + f64::from(d + s[l] < 0.0));
            carry = lanes(|l| d * s[l] / (d + s[l]));
        }
        counts
    }
}
