//! The fused vector passes that the minimisers need beyond those of [`Space`].

use std::ops::Range;

use super::history::{Cached, History, Streamed};
use crate::runtime::simd::{self, lanes, vectorized};
use crate::runtime::{Buffer, ranks, threads};
use crate::space::{Host, Space};
use crate::sparse::scrambled;

/// Up to this many unknowns the L-BFGS history stays in cache, so single precision would save little.
const DOUBLE_HISTORY: usize = 2048;

/// What a pass learns about the direction d that it writes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Heading {
    /// gᵀd.
    pub slope: f64,
    /// ‖d‖∞.
    pub size: f64,
    /// dᵀd.
    pub squares: f64,
}

/// This rank's place among the unknowns.
#[derive(Clone, Copy)]
pub(super) struct Share {
    /// The number of its first unknown.
    pub first: usize,
    pub len: usize,
    /// The unknowns of all ranks.
    pub total: usize,
}

impl Share {
    pub(super) fn of(len: usize) -> Self {
        if ranks::count() == 1 {
            return Self { first: 0, len, total: len };
        }
        let lens = ranks::gather(&[len]);
        Self { first: lens[..ranks::own()].iter().sum(), len, total: lens.iter().sum() }
    }
}

/// A space that the minimisers can work in. Each result is reduced over the ranks, except from the
/// methods named `own`.
pub(super) trait Kernels: Space + Sized + 'static {
    /// A new vector with arbitrary values, whose memory is not touched.
    fn scratch(&self) -> Self::Owned;

    /// Fills `x` with fixed values that follow no pattern.
    fn scramble(&self, share: Share, x: &mut Self::Vector);

    /// x ← a x.
    fn scale(&self, a: f64, x: &mut Self::Vector);

    /// xᵀy.
    fn inner(&self, x: &Self::Vector, y: &Self::Vector) -> f64 {
        self.reduce([self.dot(x, y)])[0][0]
    }

    /// ‖x‖∞; NaN if there is one.
    fn norm(&self, x: &Self::Vector) -> f64;

    /// trial ← x + step d. Returns ‖trial − x‖∞.
    fn own_step(&self, x: &Self::Vector, step: f64, d: &Self::Vector, trial: &mut Self::Vector) -> f64;

    /// gᵀd and ‖g‖∞. The first is not finite if some entry of g is not.
    fn own_slope(&self, g: &Self::Vector, d: &Self::Vector) -> (f64, f64);

    /// The least step along d that changes an entry of x.
    fn resolution(&self, x: &Self::Vector, d: &Self::Vector) -> f64;

    /// d ← a z + b d, measured against g. If b is zero, d is not read.
    fn turn(&self, a: f64, z: &Self::Vector, b: f64, d: &mut Self::Vector, g: &Self::Vector) -> Heading;

    /// dᵢ ← −vᵢ / max(vᵢ², gᵢ²): a direction that does not depend on any unknown's units.
    fn equilibrate(&self, v: &Self::Vector, g: &Self::Vector, d: &mut Self::Vector) -> Heading;

    /// gᵀz, yᵀz and yᵀ(z − z₀), where y = g − g₀. Each argument is the new vector and the old one.
    fn changes(&self, g: [&Self::Vector; 2], z: [&Self::Vector; 2]) -> [f64; 3];

    /// Σ |gᵢ| max(|xᵢ − x₀ᵢ|, min(|xᵢ|, fall / |g₀ᵢ|)). Each argument is the new vector and the old one.
    fn leverage(&self, g: [&Self::Vector; 2], x: [&Self::Vector; 2], fall: f64) -> f64;

    /// An empty store for L-BFGS.
    fn history(&self, share: Share, slots: usize) -> Box<dyn History<Self> + Send>;
}

/// `N` sums and the largest of some magnitudes.
pub(super) type Totals<const N: usize> = ([f64; N], f64);

/// Entries that a pass handles at once: one AVX2 register, as a pass keeps several totals.
const WIDTH: usize = 4;

#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if b > a { b } else { a }
}

#[inline(always)]
pub(super) fn merge<const N: usize>(a: Totals<N>, b: Totals<N>) -> Totals<N> {
    (lanes(|k| a.0[k] + b.0[k]), larger(a.1, b.1))
}

/// Two sums and two largest magnitudes over all ranks, in one reduction.
#[inline(always)]
pub(super) fn over_ranks(sums: [f64; 2], sizes: [f64; 2]) -> ([f64; 2], [f64; 2]) {
    if ranks::count() == 1 {
        return (sums, sizes);
    }
    ranks::fold([sums, sizes], |a, b| [lanes(|k| a[0][k] + b[0][k]), simd::larger(a[1], b[1])]).into()
}

/// Merges every rank's totals.
#[inline(always)]
pub(super) fn whole((sums, most): Totals<2>) -> Totals<2> {
    let (sums, [most, _]) = over_ranks(sums, [most, 0.0]);
    (sums, most)
}

/// Adds up `term` of each entry of the `inputs` and of `out`, which it may change. NaN reaches the
/// sums, but not the largest.
#[inline(always)]
pub(super) fn totals<const I: usize, const N: usize, T: Copy>(
    inputs: [&[f64]; I],
    out: &mut [T],
    term: impl Fn([f64; I], &mut T) -> Totals<N>,
) -> Totals<N> {
    let (blocks, rest) = out.as_chunks_mut::<WIDTH>();
    let whole = blocks.len() * WIDTH;
    let mut total = ([0.0; N], 0.0);
    if whole > 0 {
        let mut sources: [&[[f64; WIDTH]]; I] = [&[]; I];
        for (source, input) in sources.iter_mut().zip(inputs) {
            *source = &input.as_chunks().0[..blocks.len()];
        }
        let (mut sums, mut most) = ([[0.0; WIDTH]; N], [0.0; WIDTH]);
        for (b, block) in blocks.iter_mut().enumerate() {
            let (given, mut written): ([[f64; WIDTH]; I], _) = (lanes(|k| sources[k][b]), *block);
            for l in 0..WIDTH {
                let (terms, size) = term(lanes(|k| given[k][l]), &mut written[l]);
                (0..N).for_each(|k| sums[k][l] += terms[k]);
                most[l] = larger(most[l], size);
            }
            *block = written;
        }
        total = (lanes(|k| sums[k].iter().sum()), most.into_iter().fold(0.0, larger));
    }
    for (i, out) in (whole..).zip(rest) {
        total = merge(total, term(lanes(|k| inputs[k][i]), out));
    }
    total
}

/// [`totals`] over whole vectors, in parallel. Mark `term` `#[inline(always)]`.
#[inline(always)]
pub(super) fn pass<const I: usize, const N: usize, T: Copy + Send>(
    inputs: [&[f64]; I],
    out: &mut [T],
    term: impl Fn([f64; I], &mut T) -> Totals<N> + Sync + Copy,
) -> Totals<N> {
    // A call into vectorised code would cost more than so few entries do.
    if out.len() < 2 * WIDTH {
        return totals(inputs, out, term);
    }
    sweep(out, |range, out| {
        vectorized(
            #[inline(always)]
            || totals(inputs.map(|input| &input[range.clone()]), out, term),
        )
    })
}

/// Adds up `kernel` of each chunk of `out`, in parallel.
#[inline(always)]
pub(super) fn sweep<const N: usize, T: Send>(
    out: &mut [T],
    kernel: impl Fn(Range<usize>, &mut [T]) -> Totals<N> + Sync,
) -> Totals<N> {
    let len = threads::chunk_len(out.len(), out.len());
    if len >= out.len() {
        return kernel(0..out.len(), out);
    }
    let chunks = threads::ranges(out.len(), len).zip(out.chunks_mut(len));
    threads::fold(chunks, ([0.0; N], 0.0), |(range, out)| kernel(range, out), merge)
}

/// A [`pass`] that writes nothing.
#[inline(always)]
pub(super) fn scan<const I: usize, const N: usize>(
    inputs: [&[f64]; I],
    term: impl Fn([f64; I]) -> Totals<N> + Sync + Copy,
) -> Totals<N> {
    pass(
        inputs,
        &mut vec![(); inputs[0].len()],
        #[inline(always)]
        move |entries, ()| term(entries),
    )
}

/// The terms of a [`Heading`].
#[inline(always)]
pub(super) fn heading_terms(g: f64, d: f64) -> Totals<2> {
    ([g * d, d * d], d.abs())
}

impl From<Totals<2>> for Heading {
    fn from(([slope, squares], size): Totals<2>) -> Self {
        Self { slope, size, squares }
    }
}

impl Kernels for Host {
    fn scratch(&self) -> Buffer<f64> {
        Buffer::scratch(self.chunks().last().map_or(0, |chunk| chunk.end))
    }

    fn scramble(&self, share: Share, x: &mut [f64]) {
        threads::for_chunks(x, |range, x| range.zip(x).for_each(|(i, x)| *x = scrambled(share.first + i)[0]));
    }

    fn scale(&self, a: f64, x: &mut [f64]) {
        threads::for_chunks(x, |_, x| x.iter_mut().for_each(|x| *x *= a));
    }

    fn norm(&self, x: &[f64]) -> f64 {
        ranks::max(if x.len() < simd::TILE { simd::largest(x) } else { self.largest(x) })[0]
    }

    #[inline]
    fn own_step(&self, x: &[f64], step: f64, d: &[f64], trial: &mut [f64]) -> f64 {
        let term = move |[x, d]: [f64; 2], trial: &mut f64| {
            *trial = x + step * d;
            ([], (*trial - x).abs())
        };
        pass([x, d], trial, term).1
    }

    #[inline]
    fn own_slope(&self, g: &[f64], d: &[f64]) -> (f64, f64) {
        let ([slope], norm) = scan([g, d], |[g, d]| ([g * d], g.abs()));
        (slope, norm)
    }

    fn resolution(&self, x: &[f64], d: &[f64]) -> f64 {
        0.5 * f64::EPSILON / ranks::max([scan([x, d], |[x, d]| ([], (d / x).abs())).1])[0]
    }

    fn turn(&self, a: f64, z: &[f64], b: f64, d: &mut [f64], g: &[f64]) -> Heading {
        let term = move |[z, g]: [f64; 2], d: &mut f64| {
            *d = a * z + if b == 0.0 { 0.0 } else { b * *d };
            heading_terms(g, *d)
        };
        whole(pass([z, g], d, term)).into()
    }

    fn equilibrate(&self, v: &[f64], g: &[f64], d: &mut [f64]) -> Heading {
        let term = |[v, g]: [f64; 2], d: &mut f64| {
            let size = v.abs().max(g.abs()).max(f64::MIN_POSITIVE / f64::EPSILON);
            *d = -v / size / size;
            heading_terms(v, *d)
        };
        whole(pass([v, g], d, term)).into()
    }

    fn changes(&self, [g, g0]: [&[f64]; 2], [z, z0]: [&[f64]; 2]) -> [f64; 3] {
        ranks::sum(scan([g, g0, z, z0], |[g, g0, z, z0]| ([g * z, (g - g0) * z, (g - g0) * (z - z0)], 0.0)).0)
    }

    fn leverage(&self, [g, g0]: [&[f64]; 2], [x, x0]: [&[f64]; 2], fall: f64) -> f64 {
        let term = move |[g, g0, x, x0]: [f64; 4]| {
            ([g.abs() * (x - x0).abs().max(x.abs().min(fall / g0.abs()))], 0.0)
        };
        ranks::sum(scan([g, g0, x, x0], term).0)[0]
    }

    fn history(&self, share: Share, slots: usize) -> Box<dyn History<Self> + Send> {
        if share.total <= DOUBLE_HISTORY {
            Box::new(Cached::new(share.len, slots))
        } else {
            Box::new(Streamed::default())
        }
    }
}
