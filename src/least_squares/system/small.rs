//! Arithmetic on blocks of a few numbers.

use crate::runtime::simd::lanes;

#[inline(always)]
pub(super) fn dot(x: &[f64], y: &[f64]) -> f64 {
    let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<4>(), y[..x.len()].as_chunks::<4>());
    let mut sums = [-0.0; 4];
    for (x, y) in x.iter().zip(y) {
        sums = lanes(|l| sums[l] + x[l] * y[l]);
    }
    x_rest.iter().zip(y_rest).fold((sums[0] + sums[2]) + (sums[1] + sums[3]), |sum, (x, y)| sum + x * y)
}

/// y += Σ weight(r) · (row r of a).
#[inline(always)]
pub(super) fn add_rows(y: &mut [f64], a: &[f64], rows: usize, weight: impl Fn(usize) -> f64) {
    for r in 0..rows {
        let (w, row) = (weight(r), &a[r * y.len()..][..y.len()]);
        for (y, a) in y.iter_mut().zip(row) {
            *y += w * a;
        }
    }
}

/// As [`add_rows`], for known sizes, with `y` read and written once.
#[inline(always)]
pub(super) fn add_once<const N: usize, const R: usize>(y: &mut [f64], a: &[f64], weights: [f64; R]) {
    let (y, mut sum) = (&mut y[..N], [-0.0; N]);
    add_rows(&mut sum, a, R, |i| weights[i]);
    let sum: [f64; N] = lanes(|j| y[j] + sum[j]);
    y.copy_from_slice(&sum);
}

/// Replaces a small symmetric positive definite matrix by its inverse, by Gauss-Jordan sweeps. A
/// pivot that is lost to rounding is replaced by its diagonal entry.
#[inline(always)]
pub(super) fn invert(a: &mut [f64], n: usize, spare: &mut [f64]) {
    let (a, (diagonal, row)) = (&mut a[..n * n], spare[..2 * n].split_at_mut(n));
    for k in 0..n {
        diagonal[k] = a[k * n + k];
    }
    for k in 0..n {
        let inverse =
            if a[k * n + k] > 1e-15 * diagonal[k] { a[k * n + k] } else { diagonal[k].abs() }.recip();
        a[k * n + k] = 1.0;
        for j in 0..n {
            row[j] = a[k * n + j] * inverse;
        }
        for i in 0..n {
            let factor = std::mem::take(&mut a[i * n + k]);
            for j in 0..n {
                a[i * n + j] = if i == k { row[j] } else { a[i * n + j] - factor * row[j] };
            }
        }
    }
}
