//! Vectors with their inner product.

use std::array::from_fn;
use std::ops::{DerefMut, Range};

use crate::error::{Result, require, require_finite};
use crate::runtime::simd::{self, lanes, vectorized};
use crate::runtime::threads::{self, chunk_len, ranges};
use crate::runtime::{self, Buffer, MAX_THREADS, ranks};

/// Where vectors live. The algorithms never index a vector; they ask its space.
///
/// A vector may hold `K` independent columns, which then share each pass over a matrix. Scalars
/// come one per column. Methods return this process's part of a sum, and [`Space::reduce`] makes
/// sums whole, so that several can travel together.
pub trait Space<const K: usize = 1> {
    /// A borrowed vector.
    type Vector: ?Sized;
    /// A vector with its storage.
    type Owned: DerefMut<Target = Self::Vector>;

    /// A new zero vector.
    fn zeros(&self) -> Self::Owned;

    /// y ← x.
    fn copy(&self, x: &Self::Vector, y: &mut Self::Vector);

    /// y ← a x + b y.
    fn axpby(&self, a: [f64; K], x: &Self::Vector, b: [f64; K], y: &mut Self::Vector);

    /// This process's part of xᵀy.
    fn dot(&self, x: &Self::Vector, y: &Self::Vector) -> [f64; K];

    /// x ← x + α p and r ← r − α q. Returns this process's part of rᵀr.
    fn advance(
        &self,
        alpha: [f64; K],
        (p, x): (&Self::Vector, &mut Self::Vector),
        (q, r): (&Self::Vector, &mut Self::Vector),
    ) -> [f64; K] {
        self.axpby(alpha, p, [1.0; K], x);
        self.axpby(alpha.map(|alpha| -alpha), q, [1.0; K], r);
        self.dot(r, r)
    }

    /// Whether other processes hold parts of the vectors. A space that says so must also [`reduce`](Space::reduce).
    fn is_distributed(&self) -> bool {
        false
    }

    /// Adds partial sums over all processes.
    fn reduce<const N: usize>(&self, partial: [[f64; K]; N]) -> [[f64; K]; N] {
        partial
    }
}

/// Vectors in main memory, as slices with their `K` columns interleaved. In a distributed run each
/// rank holds a part.
#[derive(Clone, Copy, Debug)]
pub struct Host<const K: usize = 1> {
    len: usize,
}

impl Host {
    /// Runs `work` with `threads` threads (zero for the default) behind every `Host` operation.
    /// The solvers do this themselves; outside them and this call, the operations are serial.
    pub fn with_threads<T>(threads: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
        require!(threads <= MAX_THREADS, "threads must be at most {MAX_THREADS}");
        runtime::run(threads, work)
    }

    /// ‖x‖, over all ranks.
    pub(crate) fn length(&self, x: &[f64]) -> f64 {
        ranks::sum(self.dot(x, x))[0].sqrt()
    }
}

impl<const K: usize> Host<K> {
    /// The space whose columns have `rows` entries.
    pub fn new(rows: usize) -> Self {
        Self { len: rows * K }
    }

    /// Entries in each parallel chunk of a vector.
    pub(crate) fn chunk_len(&self) -> usize {
        chunk_len(self.len, self.len)
    }

    /// The parallel chunks of a vector.
    pub(crate) fn chunks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<K> {
        ranges(self.len, self.chunk_len())
    }

    /// The largest magnitude in this rank's part of each column; NaN if there is one.
    pub(crate) fn largest(&self, x: &[f64]) -> [f64; K] {
        let in_chunk = |range: Range<usize>| {
            vectorized(
                #[inline(always)]
                || simd::largest(&x[range]),
            )
        };
        threads::fold(self.chunks(), [0.0; K], in_chunk, simd::larger)
    }
}

/// Checks the caller's `values`, and cuts them into vectors of `n` entries. Every rank gets as many.
pub(crate) fn split_vectors<'v>(
    name: &str,
    values: &'v [f64],
    n: usize,
) -> Result<impl Iterator<Item = &'v [f64]> + use<'v>> {
    require!(
        values.len().is_multiple_of(n),
        "{name} has {} entries, which is no multiple of {n}",
        values.len()
    );
    require_finite(name, values, values.len())?;
    let count =
        ranks::require_same(&format!("the number of vectors in {name}"), values.len().checked_div(n))?;
    Ok((0..count).map(move |k| &values[k * n..][..n]))
}

#[inline(always)]
fn axpby<const K: usize>(a: [f64; K], x: &[f64], b: [f64; K], y: &mut [f64]) {
    for (x, y) in x.as_chunks::<K>().0.iter().zip(y.as_chunks_mut::<K>().0) {
        *y = lanes(|k| a[k] * x[k] + b[k] * y[k]);
    }
}

impl<const K: usize> Space<K> for Host<K> {
    type Vector = [f64];
    type Owned = Buffer<f64>;

    fn zeros(&self) -> Buffer<f64> {
        Buffer::zeros(self.len)
    }

    fn copy(&self, x: &[f64], y: &mut [f64]) {
        threads::for_chunks(y, |range, y| y.copy_from_slice(&x[range]));
    }

    fn axpby(&self, a: [f64; K], x: &[f64], b: [f64; K], y: &mut [f64]) {
        threads::for_chunks(y, |range, y| {
            vectorized(
                #[inline(always)]
                || axpby(a, &x[range], b, y),
            );
        });
    }

    fn dot(&self, x: &[f64], y: &[f64]) -> [f64; K] {
        threads::sum(self.chunks(), |range| {
            vectorized(
                #[inline(always)]
                || simd::dot(&x[range.clone()], &y[range]),
            )
        })
    }

    #[inline]
    fn is_distributed(&self) -> bool {
        ranks::count() > 1
    }

    #[inline]
    fn reduce<const N: usize>(&self, partial: [[f64; K]; N]) -> [[f64; K]; N] {
        ranks::fold(partial, |a, b| from_fn(|n| from_fn(|k| a[n][k] + b[n][k])))
    }

    /// Reads four vectors and writes two, once.
    fn advance(
        &self,
        alpha: [f64; K],
        (p, x): (&[f64], &mut [f64]),
        (q, r): (&[f64], &mut [f64]),
    ) -> [f64; K] {
        let (len, minus_alpha) = (self.chunk_len(), alpha.map(|alpha| -alpha));
        threads::sum(self.chunks().zip(x.chunks_mut(len)).zip(r.chunks_mut(len)), |((range, x), r)| {
            let (p, q) = (&p[range.clone()], &q[range]);
            vectorized(
                #[inline(always)]
                || {
                    let mut squares = [0.0; K];
                    for tile in simd::tiles(p.len()) {
                        let r = &mut r[tile.clone()];
                        axpby(alpha, &p[tile.clone()], [1.0; K], &mut x[tile.clone()]);
                        axpby(minus_alpha, &q[tile], [1.0; K], r);
                        simd::accumulate(&mut squares, simd::dot(r, r));
                    }
                    squares
                },
            )
        })
    }
}
