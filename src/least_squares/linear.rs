//! Sparse linear least squares.

use super::problem::ONE_PROCESS;
use super::{Fit, FitError, Problem};
use crate::error::{Error, require, require_finite};
use crate::options::Options;
use crate::runtime::{ranks, threads};
use crate::sparse::{Csr, Matrix};

/// Minimises ‖Ax − b‖² + ‖damping · x‖² for a sparse A of any shape, starting from `x`.
pub fn linear<'a>(
    a: impl Into<Matrix<'a>>,
    b: &[f64],
    damping: f64,
    x: &mut [f64],
    options: &Options,
) -> Result<Fit, FitError> {
    let given: Matrix<'_> = a.into();
    let (m, n) = given.shape();
    options
        .run(|| {
            require!(ranks::count() == 1, "{ONE_PROCESS}");
            require!(
                damping >= 0.0 && damping.is_finite(),
                "damping must be finite and not negative: {damping}"
            );
            require_finite("b", b, m)?;
            require_finite("x", x, n)?;
            let a = given.to_csr()?;
            let a = a.view();
            if let Some((i, j, value)) = a.find(|_, _, value| !value.is_finite()) {
                return Err(Error::Invalid(format!("entry ({i}, {j}) of the matrix, from zero, is {value}")));
            }
            // The damping is a multiple of the identity below A.
            let rows = if damping > 0.0 { m + n } else { m };
            let len = |i| if i < m { a.span(i).len() } else { 1 };
            let stacked = (damping > 0.0).then(|| {
                Csr::from_lengths((rows, n), len, |i, index, value| {
                    if i < m {
                        index.copy_from_slice(a.columns_of(i));
                        value.copy_from_slice(&a.value[a.span(i)]);
                    } else {
                        (index[0], value[0]) = ((i - m) as u32, damping);
                    }
                })
            });
            let (a, b) = (stacked.as_ref().map_or(a, Csr::view), |i: usize| b.get(i).copied().unwrap_or(0.0));
            let residuals = |x: &[f64], r: &mut [f64]| {
                threads::for_chunks(r, |rows, r| {
                    rows.zip(r).for_each(|(i, r)| *r = a.row(i).map(|(j, v)| v * x[j]).sum::<f64>() - b(i));
                });
            };
            let options = Options { ftol: options.ftol.or(Some(options.rtol.powi(2))), ..options.clone() };
            Problem::new(rows, residuals)
                .linear()
                .pattern(Matrix::csr((rows, n), a.start, a.index, a.value))
                .jacobian(|_: &[f64], values: &mut [f64]| values.copy_from_slice(a.value))
                .run(x, &options, None)
        })?
        .checked()
}
