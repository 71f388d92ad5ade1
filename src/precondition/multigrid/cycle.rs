//! The V-cycle, in single precision.

use std::mem::swap;
use std::ops::Range;

use super::coarsest::Coarsest;
use super::level::{Level, Map, Smoother};
use crate::error::Result;
use crate::operator::Operator;
use crate::runtime::simd::{self, lanes, vectorized};
use crate::runtime::{Buffer, ranks, threads};
use crate::space::Host;

pub(crate) struct Multigrid {
    levels: Vec<Level>,
    coarsest: Coarsest,
    /// Right-hand side, solution and a spare vector for each level, the coarsest included.
    vectors: Vec<[Buffer<f32>; 3]>,
    /// The finest level's M⁻¹.
    inverse: Buffer<f64>,
    /// The levels were built for V A V, with this diagonal V.
    pub(super) mode: Option<Buffer<f64>>,
    /// What each column was last multiplied by, to bring it into single precision's range.
    gains: Vec<f64>,
    /// Whether a careful set-up would have come out differently.
    pub took_short_cut: bool,
}

impl Multigrid {
    pub(super) fn from_levels(inverse: Buffer<f64>, levels: Vec<Level>, coarsest: Coarsest) -> Self {
        let vectors = (0..=levels.len()).map(|_| Default::default()).collect();
        Self { levels, coarsest, vectors, inverse, mode: None, gains: Vec::new(), took_short_cut: false }
    }

    /// Says that the next residual need not resemble the last in size. Ranks agree on a scale only then,
    /// which spares every other cycle a reduction.
    pub(crate) fn for_new_residuals(&mut self) -> &mut Self {
        self.gains.clear();
        self
    }

    /// Matrix entries that one cycle reads.
    pub(crate) fn entries_per_cycle(&self) -> usize {
        let in_level = |l: &Level| {
            2 * l.smoother.weights.len() * l.smoother.a.work() + l.prolong.work() + l.restrict.work()
        };
        self.levels.iter().map(in_level).sum::<usize>() + 2 * self.coarsest.factor.entries()
    }

    /// Sets the finest right-hand side to M⁻¹r times `gain`, and returns its largest entry.
    fn load<const K: usize>(&mut self, space: &Host<K>, r: &[f64], gain: [f64; K]) -> [f64; K] {
        let chunks = space.chunks().zip(self.vectors[0][0].at_least(r.len()).chunks_mut(space.chunk_len()));
        let load_chunk = |(range, b): (Range<usize>, &mut [f32])| {
            let (mut scaled, mut largest) = ([0.0; simd::TILE], [0.0; K]);
            vectorized(
                #[inline(always)]
                || {
                    for (first, b) in range.step_by(simd::TILE).zip(b.chunks_mut(simd::TILE)) {
                        let scaled = &mut scaled[..b.len()];
                        scaled.copy_from_slice(&r[first..][..b.len()]);
                        scale_rows(scaled, &self.inverse[first / K..], gain);
                        if let Some(mode) = &self.mode {
                            scale_rows(scaled, &mode[first / K..], [1.0; K]);
                        }
                        largest = simd::larger(largest, simd::largest(scaled));
                        b.iter_mut().zip(scaled).for_each(|(b, scaled)| *b = *scaled as f32);
                    }
                },
            );
            largest
        };
        threads::fold(chunks, [0.0; K], load_chunk, simd::larger)
    }

    /// Sets z to the finest solution over `gain`, and returns rᵀz.
    fn store<const K: usize>(&self, space: &Host<K>, r: &[f64], z: &mut [f64], gain: [f64; K]) -> [f64; K] {
        let (x, loss) = (&self.vectors[0][1], gain.map(f64::recip));
        threads::sum(space.chunks().zip(z.chunks_mut(space.chunk_len())), |(range, z)| {
            let mut rho = [0.0; K];
            vectorized(
                #[inline(always)]
                || {
                    for (first, z) in range.step_by(simd::TILE).zip(z.chunks_mut(simd::TILE)) {
                        for (z, x) in z.as_chunks_mut::<K>().0.iter_mut().zip(x[first..].as_chunks::<K>().0) {
                            *z = lanes(|k| f64::from(x[k]) * loss[k]);
                        }
                        if let Some(mode) = &self.mode {
                            scale_rows(z, &mode[first / K..], [1.0; K]);
                        }
                        simd::accumulate(&mut rho, simd::dot(&r[first..][..z.len()], z));
                    }
                },
            );
            rho
        })
    }
}

#[inline(always)]
fn scale_rows<const K: usize>(v: &mut [f64], rows: &[f64], columns: [f64; K]) {
    v.as_chunks_mut::<K>()
        .0
        .iter_mut()
        .zip(rows)
        .for_each(|(v, row)| *v = lanes(|k| v[k] * columns[k] * row));
}

impl<const K: usize> Operator<Host<K>, K> for Multigrid {
    fn apply(&mut self, r: &[f64], z: &mut [f64]) -> Result<()> {
        self.apply_dot(&Host::<K>::new(r.len() / K), r, z).map(drop)
    }

    fn apply_dot(&mut self, space: &Host<K>, r: &[f64], z: &mut [f64]) -> Result<[f64; K]> {
        let agreed = <[f64; K]>::try_from(&*self.gains).ok().filter(|_| ranks::count() > 1);
        let gain = agreed.unwrap_or_else(|| ranks::max(self.load(space, r, [1.0; K])).map(simd::normalizer));
        if agreed.is_some() || gain != [1.0; K] {
            self.load(space, r, gain);
        }
        self.gains.clear();
        self.gains.extend(gain);
        cycle::<K>(&self.levels, &mut self.coarsest, &mut self.vectors);
        Ok(self.store(space, r, z, gain))
    }

    fn is_fixed(&self) -> bool {
        true
    }
}

/// Approximates the first level's solution from its right-hand side.
fn cycle<const K: usize>(levels: &[Level], coarsest: &mut Coarsest, vectors: &mut [[Buffer<f32>; 3]]) {
    let Some(([b, x, spare], below)) = vectors.split_first_mut() else { return };
    let Some((Level { smoother: Smoother { a, weights }, prolong, restrict }, coarser)) =
        levels.split_first()
    else {
        return coarsest.solve::<K>(b, x.at_least(coarsest.rows() * K));
    };
    let (len, coarse_len) = (a.rows() * K, restrict.rows() * K);
    let (b, mut x, mut spare) = (&b[..len], x.at_least(len), spare.at_least(len));

    // The first step from zero gives ω b, so it is folded into the next product. After it, `x` and
    // `spare` change places an odd number of times; starting them swapped leaves the result in `x`.
    swap(&mut x, &mut spare);
    let mut unwritten = Some(weights[0]);
    for &omega in &weights[1..] {
        let (current, c) = unwritten.take().map_or((&*x, 1.0), |first| (b, first));
        combine::<K>(a, [c, omega, -omega * c], current, b, spare);
        swap(&mut x, &mut spare);
    }
    let (current, c) = unwritten.map_or((&*x, 1.0), |first| (b, first));
    combine::<K>(a, [0.0, 1.0, -c], current, b, spare);

    restrict.product(spare, below[0][0].at_least(coarse_len), |_, residual, b| {
        b.copy_from_slice(residual);
        [0.0; K]
    });
    cycle::<K>(coarser, coarsest, below);
    prolong.product(
        &below[0][1][..coarse_len],
        x,
        #[inline(always)]
        |range, correction, x| {
            match unwritten {
                Some(first) => {
                    x.iter_mut().zip(correction).zip(&b[range]).for_each(|((x, e), b)| *x = first * b + e)
                }
                None => x.iter_mut().zip(correction).for_each(|(x, e)| *x += e),
            }
            [0.0; K]
        },
    );

    for &omega in weights {
        combine::<K>(a, [1.0, omega, -omega], x, b, spare);
        swap(&mut x, &mut spare);
    }
}

/// y ← p x + q b + s A x.
fn combine<const K: usize>(a: &Map, [p, q, s]: [f32; 3], x: &[f32], b: &[f32], y: &mut [f32]) {
    a.product(
        x,
        y,
        #[inline(always)]
        |range, ax, y| {
            for (((y, x), b), ax) in y.iter_mut().zip(&x[range.clone()]).zip(&b[range]).zip(ax) {
                *y = p * x + (q * b + s * ax);
            }
            [0.0; K]
        },
    );
}
