//! A history small enough to stay in cache.
//!
//! On so few entries, the ragged ends of loops and the adding up of lanes cost as much as the rest.
//! So each slot interleaves its s and y, and is padded with zeros to whole blocks.

use bytemuck::{Pod, Zeroable, cast_slice_mut};

use super::{History, NewPair, Scaled};
use crate::minimize::kernels::{Totals, heading_terms, totals};
use crate::runtime::Buffer;
use crate::runtime::simd::{LANES, lanes, vectorized};
use crate::space::Host;

/// sᵢ, yᵢ, sᵢ₊₁, yᵢ₊₁, and so on.
type Block = [f64; LANES];

/// A block that fills one cache line.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Aligned(Block);

pub(in crate::minimize) struct Cached {
    /// Blocks in each slot.
    blocks: usize,
    /// Two slots to work in, then the pairs.
    storage: Buffer<Aligned>,
}

impl Cached {
    pub(in crate::minimize) fn new(len: usize, slots: usize) -> Self {
        let blocks = (2 * len).div_ceil(LANES);
        Self { blocks, storage: Buffer::zeros(blocks * (slots + 2)) }
    }
}

#[inline(always)]
fn entries(slot: &mut [Block]) -> &mut [[f64; 2]] {
    slot.as_flattened_mut().as_chunks_mut().0
}

/// The sums of the even lanes and of the odd ones.
#[inline(always)]
fn add_pairs(sums: Block) -> [f64; 2] {
    // Hiding the array keeps the compiler from vectorising across two sums instead of along them.
    let half: [f64; 4] = std::hint::black_box(lanes(|l| sums[l] + sums[l + 4]));
    [half[0] + half[2], half[1] + half[3]]
}

impl History<Host> for Cached {
    fn project(
        &mut self,
        pair: Option<NewPair<'_, Host>>,
        (v, scale): Scaled<'_, Host>,
        products: &mut [[f64; 4]],
    ) {
        let (blocks, n) = (self.blocks, v.len());
        let (work, slots) = cast_slice_mut::<_, Block>(&mut self.storage).split_at_mut(2 * blocks);
        // v and the new y, each entry twice.
        let (vv, yy) = work.split_at_mut(blocks);
        vectorized(
            #[inline(always)]
            || {
                entries(vv).iter_mut().zip(v).for_each(|(out, v)| *out = [scale * v; 2]);
                if let Some(NewPair { slot, x, g, scales }) = pair {
                    let (slot, yy) = (&mut entries(&mut slots[slot * blocks..])[..n], &mut entries(yy)[..n]);
                    let (x, x0, g, g0) = (&x[0][..n], &x[1][..n], &g[0][..n], &g[1][..n]);
                    for i in 0..n {
                        let (s, y) = (scales[0] * (x[i] - x0[i]), scales[1] * (g[i] - g0[i]));
                        (slot[i], yy[i]) = ([s, y], [y, y]);
                    }
                }
                for (slot, products) in products.iter_mut().enumerate() {
                    let [mut by_v, mut by_y] = [[0.0; LANES]; 2];
                    for ((pair, v), y) in slots[slot * blocks..][..blocks].iter().zip(&*vv).zip(&*yy) {
                        by_v = lanes(|l| by_v[l] + pair[l] * v[l]);
                        by_y = lanes(|l| by_y[l] + pair[l] * y[l]);
                    }
                    let ([sv, yv], [sy, yy]) = (add_pairs(by_v), add_pairs(by_y));
                    *products = [sv, yv, sy, yy];
                }
            },
        );
    }

    fn combine(&mut self, a: f64, v: &[f64], weights: &[[f64; 2]], d: &mut [f64], g: &[f64]) -> Totals<2> {
        let blocks = self.blocks;
        let (work, slots) = cast_slice_mut::<_, Block>(&mut self.storage).split_at_mut(2 * blocks);
        let sums = &mut work[..blocks];
        vectorized(
            #[inline(always)]
            || {
                for (slot, weights) in weights.iter().enumerate() {
                    let weights: Block = lanes(|l| weights[l % 2]);
                    for (sum, pair) in sums.iter_mut().zip(&slots[slot * blocks..]) {
                        let before = if slot == 0 { [0.0; LANES] } else { *sum };
                        *sum = lanes(|l| before[l] + weights[l] * pair[l]);
                    }
                }
                for ((d, v), [by_s, by_y]) in d.iter_mut().zip(v).zip(&*entries(sums)) {
                    *d = a * v + (by_s + by_y);
                }
                // Weights that are not finite would leave their mark on the padding.
                entries(sums)[v.len()..].fill([0.0; 2]);
                totals([g], d, |[g], d| heading_terms(g, *d))
            },
        )
    }
}
