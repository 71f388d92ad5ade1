//! A matrix for double-precision vectors, stored as narrowly as its use allows.

use std::ops::Range;
use std::sync::Arc;

use super::csr::CsrRef;
use super::layout::Layout;
use super::sliced::Sliced;
use crate::runtime::simd::{self, vectorized};
use crate::runtime::threads::{self, chunk_len};

/// A product is limited by memory, and single-precision values make it two fifths smaller.
pub(crate) enum FastMatrix {
    Double(Sliced<f64>),
    Single(Sliced<f32>),
}

impl FastMatrix {
    /// `layout` was made from `a`'s pattern.
    pub(crate) fn new(a: CsrRef<'_>, layout: Arc<Layout>, single: bool) -> Self {
        if single {
            Self::Single(Sliced::with_layout(a, layout, |_| 1.0))
        } else {
            Self::Double(Sliced::with_layout(a, layout, |_| 1.0))
        }
    }

    /// Whether single precision holds every value exactly, as it does for many stencils and graphs.
    pub(crate) fn is_exact_in_single(values: &[f64]) -> bool {
        let is_exact = |values: &[f64]| {
            vectorized(
                #[inline(always)]
                || values.iter().fold(true, |all, &value| all & (f64::from(value as f32) == value)),
            )
        };
        let chunks = values.chunks(chunk_len(values.len(), values.len()));
        threads::fold(chunks, true, |chunk| chunk.chunks(1024).all(is_exact), |a, b| a && b)
    }

    pub(crate) fn layout(&self) -> &Arc<Layout> {
        match self {
            Self::Double(a) => a.layout(),
            Self::Single(a) => a.layout(),
        }
    }

    /// Bytes that a product reads from the matrix.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Double(a) => a.bytes(),
            Self::Single(a) => a.bytes(),
        }
    }

    /// See [`Sliced::product`].
    pub(crate) fn product<const K: usize, U: Send>(
        &self,
        x: &[f64],
        y: &mut [U],
        finish: impl Fn(Range<usize>, &[f64], &mut [U]) -> [f64; K] + Sync,
    ) -> [f64; K] {
        match self {
            Self::Double(a) => a.product(x, y, finish),
            Self::Single(a) => a.product(x, y, finish),
        }
    }

    /// y ← A x, for square A. Returns xᵀy.
    pub(crate) fn apply_dot<const K: usize>(&self, x: &[f64], y: &mut [f64]) -> [f64; K] {
        self.product(
            x,
            y,
            #[inline(always)]
            |range, ax, y| {
                y.copy_from_slice(ax);
                simd::dot(&x[range], ax)
            },
        )
    }
}
