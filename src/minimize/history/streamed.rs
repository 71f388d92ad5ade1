//! A history too large for the cache, kept in single precision. Each vector is first scaled to size
//! one, and sums pass to double precision after each tile.

use std::ops::Range;

use super::{History, NewPair};
use crate::minimize::kernels::{Totals, heading_terms, merge, sweep, totals};
use crate::runtime::simd::{LANES, lanes, prefetch, vectorized};
use crate::runtime::{Buffer, threads};
use crate::space::Host;

/// Entries of each vector that are worked on together, in the first-level cache.
const TILE: usize = 2048;
/// Stored entries in a cache line.
const LINE: usize = 16;
/// Smaller entries are stored as zero, since their products would be subnormal, and slow.
const NEGLIGIBLE: f64 = 1e-18;

#[derive(Default)]
pub(in crate::minimize) struct Streamed {
    slots: Vec<[Buffer<f32>; 2]>,
    /// Each chunk's part of the products.
    parts: Vec<[f64; 4]>,
}

/// A scaled entry as stored.
#[inline(always)]
fn stored(value: f64) -> f32 {
    (if value.abs() < NEGLIGIBLE { 0.0 } else { value }) as f32
}

#[inline(always)]
fn store_difference([new, old]: [&[f64]; 2], tile: Range<usize>, scale: f64, out: &mut [f32]) {
    for ((out, new), old) in out.iter_mut().zip(&new[tile.clone()]).zip(&old[tile]) {
        *out = stored(scale * (new - old));
    }
}

/// A tile is too short for the processor to pick up its stream, so each is fetched during the last.
#[inline(always)]
fn prefetch_next_tile([s, y]: [&[f32]; 2]) {
    prefetch(s.as_ptr().wrapping_add(TILE));
    prefetch(y.as_ptr().wrapping_add(TILE));
}

/// sums ← sums + b s + c y.
#[inline(always)]
fn add_pair([b, c]: [f32; 2], [s, y]: [&[f32]; 2], sums: &mut [f32]) {
    let (len, (sums, rest)) = (sums.len(), sums.as_chunks_mut::<LINE>());
    let ((s, s_rest), (y, y_rest)) = (s[..len].as_chunks::<LINE>(), y[..len].as_chunks::<LINE>());
    for ((sums, s), y) in sums.iter_mut().zip(s).zip(y) {
        prefetch_next_tile([s, y]);
        *sums = lanes(|l| sums[l] + (b * s[l] + c * y[l]));
    }
    rest.iter_mut().zip(s_rest).zip(y_rest).for_each(|((sum, s), y)| *sum += b * s + c * y);
}

/// Adds [sᵀv, yᵀv, sᵀw, yᵀw] to `products`.
#[inline(always)]
fn add_products([s, y]: [&[f32]; 2], [v, w]: [&[f32]; 2], products: &mut [f64; 4]) {
    let len = v.len();
    let ((s, s_rest), (y, y_rest)) = (s[..len].as_chunks::<LINE>(), y[..len].as_chunks::<LINE>());
    let ((v, v_rest), (w, w_rest)) = (v.as_chunks::<LINE>(), w[..len].as_chunks::<LINE>());
    let [mut sv, mut sw, mut yv, mut yw] = [[0.0f32; LINE]; 4];
    for (((s, y), v), w) in s.iter().zip(y).zip(v).zip(w) {
        prefetch_next_tile([s, y]);
        sv = lanes(|l| sv[l] + s[l] * v[l]);
        sw = lanes(|l| sw[l] + s[l] * w[l]);
        yv = lanes(|l| yv[l] + y[l] * v[l]);
        yw = lanes(|l| yw[l] + y[l] * w[l]);
    }
    let mut total = [add_lanes(&sv), add_lanes(&yv), add_lanes(&sw), add_lanes(&yw)];
    for (((&s, &y), &v), &w) in s_rest.iter().zip(y_rest).zip(v_rest).zip(w_rest) {
        total = lanes(|k| total[k] + f64::from([s * v, y * v, s * w, y * w][k]));
    }
    *products = lanes(|k| products[k] + total[k]);
}

/// Hiding the array keeps the compiler from vectorising across the four sums instead of along them.
#[inline(always)]
fn add_lanes(sums: &[f32; LINE]) -> f64 {
    let sums = std::hint::black_box(*sums);
    let sums: [f32; LANES] = lanes(|l| sums[l] + sums[l + LANES]);
    let half: [f64; 4] = lanes(|l| f64::from(sums[l]) + f64::from(sums[l + 4]));
    (half[0] + half[2]) + (half[1] + half[3])
}

impl History<Host> for Streamed {
    /// Reads the history and four vectors once, and writes one pair.
    fn project(
        &mut self,
        pair: Option<NewPair<'_, Host>>,
        (v, scale): (&[f64], f64),
        products: &mut [[f64; 4]],
    ) {
        let (n, count) = (v.len(), products.len());
        let mut new = [Buffer::default(), Buffer::default()];
        if let Some(pair) = &pair {
            if pair.slot == self.slots.len() {
                self.slots.push([Buffer::scratch(n), Buffer::scratch(n)]);
            }
            std::mem::swap(&mut new, &mut self.slots[pair.slot]);
        }
        let slots = &self.slots;
        let in_chunk = |chunk: Range<usize>, s: &mut [f32], y: &mut [f32], products: &mut [[f64; 4]]| {
            products.fill([0.0; 4]);
            let mut scaled = [0.0f32; TILE];
            vectorized(
                #[inline(always)]
                || {
                    for start in chunk.clone().step_by(TILE) {
                        let tile = start..chunk.end.min(start + TILE);
                        let scaled = &mut scaled[..tile.len()];
                        scaled.iter_mut().zip(&v[tile.clone()]).for_each(|(out, v)| *out = stored(scale * v));
                        let mut newest = [&*scaled; 2];
                        if let Some(pair) = &pair {
                            let local = start - chunk.start..tile.end - chunk.start;
                            store_difference(pair.x, tile.clone(), pair.scales[0], &mut s[local.clone()]);
                            store_difference(pair.g, tile.clone(), pair.scales[1], &mut y[local.clone()]);
                            newest = [&s[local.clone()], &y[local]];
                        }
                        for ([s, y], products) in slots.iter().zip(&mut *products) {
                            let slot = if s.is_empty() { newest } else { [&s[start..], &y[start..]] };
                            add_products(slot, [scaled, newest[1]], products);
                        }
                    }
                },
            );
        };
        let (len, [s, y]) = (threads::chunk_len(n, n), &mut new);
        if len >= n {
            in_chunk(0..n, s, y, products);
        } else {
            let chunks = threads::ranges(n, len);
            self.parts.resize(chunks.len() * count, [0.0; 4]);
            let lengths = || chunks.clone().map(|chunk| if pair.is_some() { chunk.len() } else { 0 });
            let pieces = threads::split(s, lengths()).zip(threads::split(y, lengths()));
            let tasks = chunks.clone().zip(pieces).zip(self.parts.chunks_mut(count));
            threads::for_each(tasks, |((chunk, (s, y)), part)| in_chunk(chunk, s, y, part));
            for (slot, total) in products.iter_mut().enumerate() {
                *total = lanes(|k| self.parts[slot..].iter().step_by(count).map(|part| part[k]).sum());
            }
        }
        if let Some(pair) = pair {
            self.slots[pair.slot] = new;
        }
    }

    /// Reads the history and one vector once, and writes one.
    fn combine(&mut self, a: f64, v: &[f64], weights: &[[f64; 2]], d: &mut [f64], g: &[f64]) -> Totals<2> {
        let size = weights.as_flattened().iter().fold(f64::MIN_POSITIVE, |size, w| w.abs().max(size));
        let shrink = size.recip();
        let in_chunk = |chunk: Range<usize>, d: &mut [f64]| {
            vectorized(
                #[inline(always)]
                || {
                    let mut total = ([0.0; 2], 0.0);
                    for (start, d) in chunk.step_by(TILE).zip(d.chunks_mut(TILE)) {
                        let mut sums = [0.0f32; TILE];
                        let sums = &mut sums[..d.len()];
                        for ([s, y], weights) in self.slots.iter().zip(weights) {
                            add_pair(
                                lanes(|k| stored(weights[k] * shrink)),
                                [&s[start..], &y[start..]],
                                sums,
                            );
                        }
                        for ((d, &sum), v) in d.iter_mut().zip(&*sums).zip(&v[start..]) {
                            *d = a * v + size * f64::from(sum);
                        }
                        let inputs = [&g[start..], &*d];
                        total = merge(
                            total,
                            totals(inputs, &mut [(); TILE][..d.len()], |[g, d], ()| heading_terms(g, d)),
                        );
                    }
                    total
                },
            )
        };
        sweep(d, in_chunk)
    }
}
