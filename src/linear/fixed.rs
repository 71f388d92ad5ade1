//! Unknowns held at given values (Dirichlet conditions).

use crate::error::{Result, require, require_finite};
use crate::runtime::{Buffer, List, ranks};
use crate::sparse::{Csr, CsrRef};

#[derive(Default)]
pub(super) struct Fixed {
    /// As given, so repeats are possible: corners often lie on two boundaries.
    pub unknowns: Buffer<usize>,
    pub values: Buffer<f64>,
    /// Whether there are any, on any rank.
    pub exist: bool,
}

impl Fixed {
    pub(super) fn new(n: usize, unknowns: &[usize], values: &[f64], base: usize) -> Result<Self> {
        require_finite("the list of fixed values", values, unknowns.len())?;
        let mut pairs: List<_> = unknowns.iter().copied().zip(values).collect();
        pairs.sort_unstable_by_key(|&(i, value)| (i, value.to_bits()));
        if let Some(&(last, _)) = pairs.last() {
            let shown = last.wrapping_add(base).cast_signed();
            require!(last < n, "fixed unknown {shown} is outside the {n} unknowns counted from {base}");
        }
        for (&(i, a), &(j, b)) in pairs.iter().zip(pairs.iter().skip(1)) {
            let agree = (a - b).abs() <= 1e-12 * a.abs();
            require!(i != j || agree, "unknown {} is fixed at both {a} and {b}", i + base);
        }
        Ok(Self {
            unknowns: Buffer::copy_of(unknowns),
            values: Buffer::copy_of(values),
            exist: ranks::any(!unknowns.is_empty()),
        })
    }

    /// Zeroes the fixed entries of `K` interleaved columns.
    pub(super) fn clear<const K: usize>(&self, v: &mut [f64]) {
        self.unknowns.iter().for_each(|&i| v[i * K..][..K].fill(0.0));
    }

    pub(super) fn write(&self, x: &mut [f64]) {
        self.unknowns.iter().zip(self.values.iter()).for_each(|(&i, &value)| x[i] = value);
    }

    /// Splits `a` into the matrix to solve with, where a fixed unknown keeps only its diagonal
    /// entry, and the rest.
    pub(super) fn split(&self, a: CsrRef<'_>) -> [Csr<'static>; 2] {
        let mut is_fixed = Buffer::<u8>::zeros(a.rows());
        self.unknowns.iter().for_each(|&i| is_fixed[i] = 1);
        let is_fixed = a.extend(is_fixed);
        [false, true].map(|rest| {
            Csr::from_rows((a.rows(), a.columns), a.entries(), <()>::default, |(), i, sink| {
                let kept = a.row(i).filter(|&(j, _)| rest == (i != j && is_fixed[i] | is_fixed[j] == 1));
                kept.for_each(|(j, value)| sink.push(j, value));
            })
            .beside(a)
        })
    }
}
