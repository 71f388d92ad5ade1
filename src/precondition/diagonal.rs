//! No preconditioner, and Jacobi's.

use std::sync::Arc;

use crate::error::Result;
use crate::operator::Operator;
use crate::runtime::simd::{self, lanes, vectorized};
use crate::runtime::{Buffer, threads};
use crate::space::{Host, Space};

/// Has `map` write z from r, a tile at a time given its first entry, and returns rᵀz from the same pass.
fn map_and_dot<const K: usize>(
    space: &Host<K>,
    r: &[f64],
    z: &mut [f64],
    map: impl Fn(usize, &[f64], &mut [f64]) + Sync,
) -> [f64; K] {
    threads::sum(space.chunks().zip(z.chunks_mut(space.chunk_len())), |(range, z)| {
        let (first, r, mut rho) = (range.start, &r[range], [0.0; K]);
        vectorized(
            #[inline(always)]
            || {
                for tile in simd::tiles(r.len()) {
                    let (r, z) = (&r[tile.clone()], &mut z[tile.clone()]);
                    map(first + tile.start, r, z);
                    simd::accumulate(&mut rho, simd::dot(r, z));
                }
            },
        );
        rho
    })
}

pub(crate) struct Identity;

impl<const K: usize> Operator<Host<K>, K> for Identity {
    fn apply(&mut self, r: &[f64], z: &mut [f64]) -> Result<()> {
        Host::<K>::new(r.len() / K).copy(r, z);
        Ok(())
    }

    fn apply_dot(&mut self, space: &Host<K>, r: &[f64], z: &mut [f64]) -> Result<[f64; K]> {
        Ok(map_and_dot(
            space,
            r,
            z,
            #[inline(always)]
            |_, r, z| z.copy_from_slice(r),
        ))
    }

    fn is_fixed(&self) -> bool {
        true
    }
}

/// D⁻¹, with zero where D is zero. Clones share their storage.
#[derive(Clone)]
pub(crate) struct Diagonal(Arc<Buffer<f64>>);

impl Diagonal {
    pub(crate) fn inverse_of(diagonal: &[f64]) -> Self {
        Self(Arc::new(Buffer::map_of(diagonal, |&d| if d >= f64::MIN_POSITIVE { 1.0 / d } else { 0.0 })))
    }

    /// z ← D⁻¹r for the entries from `first` on.
    #[inline(always)]
    fn scale<const K: usize>(&self, first: usize, r: &[f64], z: &mut [f64]) {
        let rows = r.as_chunks::<K>().0.iter().zip(z.as_chunks_mut::<K>().0);
        for ((r, z), inverse) in rows.zip(&self.0[first / K..]) {
            *z = lanes(|k| inverse * r[k]);
        }
    }

    /// This rank's part of ‖D⁻¹r‖² for each column.
    pub(crate) fn scaled_squares<const K: usize>(&self, space: &Host<K>, r: &[f64]) -> [f64; K] {
        threads::sum(space.chunks(), |range| {
            let (mut z, mut squares) = ([0.0; simd::TILE], [0.0; K]);
            vectorized(
                #[inline(always)]
                || {
                    for (first, r) in range.clone().step_by(simd::TILE).zip(r[range].chunks(simd::TILE)) {
                        let z = &mut z[..r.len()];
                        self.scale::<K>(first, r, z);
                        simd::accumulate(&mut squares, simd::dot(z, z));
                    }
                },
            );
            squares
        })
    }
}

impl<const K: usize> Operator<Host<K>, K> for Diagonal {
    fn apply(&mut self, r: &[f64], z: &mut [f64]) -> Result<()> {
        self.apply_dot(&Host::<K>::new(self.0.len()), r, z).map(drop)
    }

    fn apply_dot(&mut self, space: &Host<K>, r: &[f64], z: &mut [f64]) -> Result<[f64; K]> {
        Ok(map_and_dot(
            space,
            r,
            z,
            #[inline(always)]
            |first, r, z| self.scale::<K>(first, r, z),
        ))
    }

    fn is_fixed(&self) -> bool {
        true
    }
}
