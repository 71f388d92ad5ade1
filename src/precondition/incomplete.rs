//! Incomplete Cholesky with no fill, shifted until it exists (Manteuffel, 1980).

use crate::error::Result;
use crate::operator::Operator;
use crate::runtime::Buffer;
use crate::runtime::simd::lanes;
use crate::space::Host;
use crate::sparse::{Csr, CsrRef};

/// A pivot below this share of its diagonal entry would make the factor unstable.
const LEAST_PIVOT: f64 = 1e-8;

/// (I + L) D (I + L)ᵀ.
pub(crate) struct IncompleteCholesky {
    pattern: Csr<'static>,
    lower: Buffer<f64>,
    inverse_pivots: Buffer<f64>,
}

impl IncompleteCholesky {
    /// `a` is sorted and finite, and its diagonal is not negative.
    pub(crate) fn new(a: CsrRef<'_>, diagonal: &[f64]) -> Self {
        let n = a.rows();
        let pattern = Csr::from_rows((n, n), a.entries(), <()>::default, |(), i, sink| {
            a.lower(i).for_each(|(j, value)| sink.push(j, value));
        });
        let lower = Buffer::scratch(pattern.view().entries());
        let mut factor = Self { pattern, lower, inverse_pivots: Buffer::scratch(n) };
        // A shift of n makes any semidefinite matrix diagonally dominant, and then the factor exists.
        let mut shift = 0.0;
        while !factor.factorize(diagonal, shift) {
            if shift > n as f64 {
                factor.lower.fill(0.0);
                factor.inverse_pivots = Buffer::map_of(diagonal, |&d| if d > 0.0 { 1.0 / d } else { 0.0 });
                break;
            }
            shift = (4.0 * shift).max(1e-3);
        }
        factor
    }

    /// Entries of L.
    pub(crate) fn entries(&self) -> usize {
        self.lower.len()
    }

    /// Factorises A + shift · diag(A), and says whether every pivot was safely positive.
    fn factorize(&mut self, diagonal: &[f64], shift: f64) -> bool {
        let a = self.pattern.view();
        // Row i of L D, spread out.
        let mut row = Buffer::<f64>::zeros(a.rows());
        for (i, &own) in diagonal.iter().enumerate() {
            let mut pivot = own * (1.0 + shift);
            for (k, (j, value)) in a.span(i).zip(a.row(i)) {
                let overlap: f64 = a.with_values(&self.lower).row(j).map(|(m, l)| l * row[m]).sum();
                row[j] = value - overlap;
                self.lower[k] = row[j] * self.inverse_pivots[j];
                pivot -= self.lower[k] * row[j];
            }
            a.columns_of(i).iter().for_each(|&j| row[j as usize] = 0.0);
            self.inverse_pivots[i] = match own {
                0.0 => 0.0,
                d if pivot > LEAST_PIVOT * d => 1.0 / pivot,
                _ => return false,
            };
        }
        true
    }
}

impl<const K: usize> Operator<Host<K>, K> for IncompleteCholesky {
    fn apply(&mut self, r: &[f64], z: &mut [f64]) -> Result<()> {
        let l = self.pattern.view().with_values(&self.lower);
        let (r, z) = (r.as_chunks::<K>().0, z.as_chunks_mut::<K>().0);
        for i in 0..l.rows() {
            z[i] = l.row(i).fold(r[i], |sum, (j, l)| lanes(|k| sum[k] - l * z[j][k]));
        }
        for (z, inverse) in z.iter_mut().zip(self.inverse_pivots.iter()) {
            *z = z.map(|z| z * inverse);
        }
        for i in (0..l.rows()).rev() {
            let solved = z[i];
            l.row(i).for_each(|(j, l)| z[j] = lanes(|k| z[j][k] - l * solved[k]));
        }
        Ok(())
    }

    fn is_fixed(&self) -> bool {
        true
    }
}
