//! Dense matrices by columns, and their decompositions.
//!
//! faer decomposes all but the narrowest. On those its set-up takes longer than the residuals of a
//! small curve fit do, and two short textbook loops are several times faster.

use faer::diag::DiagMut;
use faer::linalg::qr::no_pivoting::factor as qr;
use faer::linalg::svd::{self, ComputeSvdVectors::Thin};
use faer::{MatMut, MatRef, Par};

use crate::error::{Result, require};
use crate::runtime::List;
use crate::runtime::simd::{self, vectorized};
use crate::runtime::with_stack;

/// The most columns of a narrow matrix.
const NARROW: usize = 8;

#[inline(always)]
pub(super) fn dot(x: &[f64], y: &[f64]) -> f64 {
    if x.len() <= NARROW { x.iter().zip(y).map(|(x, y)| x * y).sum() } else { simd::dot::<1>(x, y)[0] }
}

/// y ← y + a x.
#[inline(always)]
fn add(a: f64, x: &[f64], y: &mut [f64]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += a * x);
}

/// Leaves R in the upper triangle.
fn reflect(a: MatMut<'_, f64>) {
    let (m, n) = a.shape();
    let block = qr::recommended_block_size::<f64>(m, n);
    let needed = qr::qr_in_place_scratch::<f64>(m, n, block, Par::Seq, Default::default());
    let mut factors = List::filled(block * m.min(n), 0.0);
    let factors = MatMut::from_column_major_slice_mut(&mut factors, block, m.min(n));
    with_stack(needed, |stack| qr::qr_in_place(a, factors, Par::Seq, stack, Default::default()));
}

/// A matrix with at least one row.
pub(super) struct Columns {
    rows: usize,
    pub values: List<f64>,
}

impl Columns {
    pub(super) fn from_fn(rows: usize, columns: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let mut values = List::new();
        values.reserve(rows * columns);
        (0..columns).for_each(|j| values.extend((0..rows).map(|i| entry(i, j))));
        Self { rows, values }
    }

    fn view(&mut self) -> MatMut<'_, f64> {
        let columns = self.iter().len();
        MatMut::from_column_major_slice_mut(&mut self.values, self.rows, columns)
    }

    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    pub(super) fn column(&self, j: usize) -> &[f64] {
        &self.values[j * self.rows..][..self.rows]
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &[f64]> {
        self.values.chunks_exact(self.rows)
    }

    /// The first columns, each times its entry of `x`, added up.
    pub(super) fn times(&self, x: &[f64]) -> Vec<f64> {
        let mut y = vec![0.0; self.rows];
        self.iter().zip(x).for_each(|(column, &x)| add(x, column, &mut y));
        y
    }

    /// [R Qᵀr] from [J r], where J = QR has `m` rows. Spoils its argument.
    pub(super) fn triangular(both: &mut [f64], m: usize) -> Self {
        let n = both.len() / m - 1;
        if n > 3 * NARROW {
            reflect(MatMut::from_column_major_slice_mut(both, m, n + 1));
            return Self::from_fn(m.min(n), n + 1, |i, j| if i <= j { both[j * m + i] } else { 0.0 });
        }
        // With r as a last column, modified Gram-Schmidt is as stable as reflections (Björck, 1967).
        let mut top = Self::from_fn(n, n + 1, |_, _| 0.0);
        vectorized(
            #[inline(always)]
            || {
                for i in 0..n {
                    let (a, later) = both[i * m..].split_at_mut(m);
                    let square = dot(a, a);
                    if square < f64::MIN_POSITIVE {
                        continue;
                    }
                    top.values[i * n + i] = square.sqrt();
                    for (j, b) in (i + 1..).zip(later.chunks_exact_mut(m)) {
                        let overlap = dot(a, b);
                        top.values[j * n + i] = overlap / square.sqrt();
                        add(-overlap / square, a, b);
                    }
                }
            },
        );
        top
    }

    /// UΣ and V of the thin singular value decomposition, in any order of columns.
    pub(super) fn singular(mut self) -> Result<[Self; 2]> {
        const TOO_WIDE: &str = "the Jacobian's entries span too wide a range to decompose";
        let (m, n, size) = (self.rows, self.iter().len(), dot(&self.values, &self.values));
        require!(size.is_finite(), "{TOO_WIDE}");
        if n > NARROW {
            let [mut u, mut s, mut v] = [m, 1, n].map(|rows| Self::from_fn(rows, m.min(n), |_, _| 0.0));
            let (a, sizes) =
                (MatRef::from_column_major_slice(&self.values, m, n), DiagMut::from_slice_mut(&mut s.values));
            let needed = svd::svd_scratch::<f64>(m, n, Thin, Thin, Par::Seq, Default::default());
            let outcome = with_stack(needed, |stack| {
                svd::svd(a, sizes, Some(u.view()), Some(v.view()), Par::Seq, stack, Default::default())
            });
            require!(outcome.is_ok(), "{TOO_WIDE}");
            return Ok([Self::from_fn(m, m.min(n), |i, k| u.column(k)[i] * s.values[k]), v]);
        }
        // Rotates pairs of columns until all are orthogonal (Hestenes, 1958).
        let mut v = Self::from_fn(n, n, |i, j| f64::from(i == j));
        for _ in 0..30 {
            let mut is_orthogonal = true;
            for (j, k) in (0..n).flat_map(|j| (j + 1..n).map(move |k| (j, k))) {
                let (a, b) = (self.column(j), self.column(k));
                let (aa, bb, ab) = (dot(a, a), dot(b, b), dot(a, b));
                if aa.min(bb) > 1e-36 * size && (ab / aa) * (ab / bb) > 1e-30 {
                    let cotangent = (bb - aa) / (2.0 * ab);
                    let tangent = cotangent.signum() / (cotangent.abs() + (1.0 + cotangent.powi(2)).sqrt());
                    let cosine = (1.0 + tangent * tangent).sqrt().recip();
                    self.rotate((j, k), cosine, cosine * tangent);
                    v.rotate((j, k), cosine, cosine * tangent);
                    is_orthogonal = false;
                }
            }
            if is_orthogonal {
                break;
            }
        }
        Ok([self, v])
    }

    fn rotate(&mut self, (j, k): (usize, usize), cosine: f64, sine: f64) {
        let (before, after) = self.values.split_at_mut(k * self.rows);
        for (a, b) in before[j * self.rows..].iter_mut().zip(&mut after[..self.rows]) {
            (*a, *b) = (cosine * *a - sine * *b, sine * *a + cosine * *b);
        }
    }
}
