//! What one pass over a square matrix can tell about it.

use super::csr::CsrRef;
use crate::runtime::{Buffer, threads};

pub(crate) struct Survey {
    pub diagonal: Buffer<f64>,
    /// Each row's sum, set to zero where it is only rounding error.
    pub excess: Buffer<f64>,
    /// Each row's sum of magnitudes.
    pub magnitude: Buffer<f64>,
}

impl Survey {
    pub(crate) fn new(a: CsrRef<'_>) -> Self {
        let [mut diagonal, mut excess, mut magnitude] = std::array::from_fn(|_| Buffer::scratch(a.rows()));
        let len = a.chunk_len();
        let outputs = diagonal.chunks_mut(len).zip(excess.chunks_mut(len)).zip(magnitude.chunks_mut(len));
        threads::for_each(a.chunks().zip(outputs), |(rows, ((diagonal, excess), magnitude))| {
            for (k, i) in rows.enumerate() {
                let (mut own, mut sum, mut size) = (0, 0.0, 0.0);
                for (j, value) in a.row(i) {
                    // A mask, because the diagonal's place in a row cannot be predicted.
                    own |= value.to_bits() & u64::from(i == j).wrapping_neg();
                    sum += value;
                    size += value.abs();
                }
                // Wide enough for values that were written with fifteen digits.
                let rounding = size * (1e-14 + a.span(i).len() as f64 * 1e-17);
                diagonal[k] = f64::from_bits(own);
                excess[k] = if sum.abs() <= rounding { 0.0 } else { sum };
                magnitude[k] = size;
            }
        });
        Self { diagonal, excess, magnitude }
    }
}
