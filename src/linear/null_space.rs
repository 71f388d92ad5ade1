//! The known null space of a semidefinite system, and projection away from it.

use std::array::from_fn;

use crate::runtime::simd::{self, lanes};
use crate::runtime::{Buffer, ranks, threads};
use crate::space::Host;
use crate::sparse::Floating;

/// An orthonormal basis: a constant vector for each floating component, then the caller's vectors.
#[derive(Default)]
pub(super) struct NullSpace {
    pub floating: Floating,
    /// The rows, on all ranks, of each component that has some here.
    component_sizes: Buffer<f64>,
    /// Components on all ranks.
    components: usize,
    vectors: Vec<Buffer<f64>>,
    /// Scratch: each basis vector's coefficient in each column.
    coefficients: Buffer<f64>,
}

impl NullSpace {
    pub(super) fn of_components(floating: Floating) -> Self {
        let mut sizes =
            Buffer::<[f64; 1]>::zeros(floating.runs.iter().map(|run| run.1 as usize + 1).max().unwrap_or(0));
        floating.runs.iter().for_each(|(rows, c)| sizes[*c as usize][0] += rows.len() as f64);
        let components = ranks::total(sum_over_ranks(&floating, &mut sizes));
        Self { floating, component_sizes: sizes.flattened(), components, ..Self::default() }
    }

    pub(super) fn dimension(&self) -> usize {
        self.components + self.vectors.len()
    }

    /// Adds a vector of unit length, unless the basis spans it already.
    pub(super) fn extend(&mut self, mut v: Buffer<f64>) {
        // Twice is enough for orthogonality to rounding.
        self.remove::<1>(&mut v);
        self.remove::<1>(&mut v);
        let length = Host::new(v.len()).length(&v);
        if length > 1e-8 {
            v.iter_mut().for_each(|v| *v /= length);
            self.vectors.push(v);
        }
    }

    /// Removes the null part of each of `K` interleaved columns.
    pub(super) fn remove<const K: usize>(&mut self, v: &mut [f64]) {
        self.measure::<K>(v);
        self.remove_measured::<K>(v, [true; K]);
    }

    /// The norm of each column's null part.
    pub(super) fn measure<const K: usize>(&mut self, v: &[f64]) -> [f64; K] {
        if self.dimension() == 0 {
            return [0.0; K];
        }
        let coefficients = self.coefficients.at_least((self.component_sizes.len() + self.vectors.len()) * K);
        let (means, amounts) = coefficients.as_chunks_mut::<K>().0.split_at_mut(self.component_sizes.len());
        let mut squares = [0.0; K];
        means.fill([0.0; K]);
        for (rows, c) in &self.floating.runs {
            let run = &v[rows.start as usize * K..rows.end as usize * K];
            simd::accumulate(&mut means[*c as usize], column_sums(run));
        }
        let own = sum_over_ranks(&self.floating, means);
        for (c, (mean, size)) in means.iter_mut().zip(self.component_sizes.iter()).enumerate() {
            *mean = mean.map(|sum| sum / size);
            simd::accumulate(&mut squares, mean.map(|mean| if c < own { mean * mean * size } else { 0.0 }));
        }
        for (amount, basis) in amounts.iter_mut().zip(&self.vectors) {
            *amount = threads::sum(Host::<K>::new(basis.len()).chunks(), |range| {
                let rows = v[range.clone()].as_chunks::<K>().0.iter().zip(&basis[range.start / K..]);
                rows.fold([0.0; K], |sum, (v, basis)| lanes(|k| sum[k] + basis * v[k]))
            });
        }
        ranks::sum_each(amounts.as_flattened_mut());
        let mut squares = ranks::sum(squares);
        amounts
            .iter()
            .for_each(|amount| simd::accumulate(&mut squares, amount.map(|amount| amount * amount)));
        squares.map(f64::sqrt)
    }

    /// Removes from the `chosen` columns what [`Self::measure`] has just found in them.
    pub(super) fn remove_measured<const K: usize>(&self, v: &mut [f64], chosen: [bool; K]) {
        if !chosen.contains(&true) {
            return;
        }
        let coefficient = |c: usize| -> [f64; K] {
            from_fn(|k| if chosen[k] { self.coefficients[c * K + k] } else { 0.0 })
        };
        let v = v.as_chunks_mut::<K>().0;
        for (rows, c) in &self.floating.runs {
            let mean = coefficient(*c as usize);
            v[rows.start as usize..rows.end as usize].iter_mut().for_each(|v| *v = lanes(|k| v[k] - mean[k]));
        }
        for (c, basis) in (self.component_sizes.len()..).zip(&self.vectors) {
            let amount = coefficient(c);
            threads::for_chunks(v, |rows, v| {
                v.iter_mut()
                    .zip(&basis[rows])
                    .for_each(|(v, basis)| *v = lanes(|k| v[k] - amount[k] * basis));
            });
        }
    }
}

/// Makes each component's sum whole. Returns how many components are this rank's own; they come first.
fn sum_over_ranks<const K: usize>(floating: &Floating, sums: &mut [[f64; K]]) -> usize {
    let Some(halo) = &floating.halo else { return sums.len() };
    halo.give_back(sums, |a, b| lanes(|k| a[k] + b[k]));
    halo.share(sums);
    halo.names.own
}

fn column_sums<const K: usize>(v: &[f64]) -> [f64; K] {
    let (whole, rest) = v.as_chunks::<{ simd::LANES }>();
    let sums = simd::by_column(whole.iter().fold([0.0; simd::LANES], |sums, v| lanes(|l| sums[l] + v[l])));
    rest.as_chunks::<K>().0.iter().fold(sums, |sums, v| lanes(|k| sums[k] + v[k]))
}
