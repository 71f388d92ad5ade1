//! The coarse operator PᵀAP; in a distributed run, the terms from this rank's rows of A.

use crate::runtime::simd::vectorized;
use crate::sparse::{Accumulator, Csr, CsrRef, Entry};

pub(super) type Block<const R: usize, const C: usize> = [[f64; C]; R];

/// sum += xᵀy.
#[inline(always)]
pub(super) fn add_product<const B: usize, const M: usize, const N: usize>(
    sum: &mut Block<M, N>,
    x: &Block<B, M>,
    y: &Block<B, N>,
) {
    for m in 0..M {
        for b in 0..B {
            for n in 0..N {
                sum[m][n] += x[b][m] * y[b][n];
            }
        }
    }
}

/// PᵀAP, given P's `columns`. A column of AP is formed and used at once, so AP, which is larger than
/// A, is never stored. `times_p` drains that column and adds its transpose times P to a row; it may
/// use its last argument as scratch, and must be `#[inline(always)]`.
pub(super) fn galerkin<const B: usize, const K: usize, S: Default + Send>(
    a: CsrRef<'_, Block<B, B>>,
    columns: CsrRef<'_, Block<B, K>>,
    times_p: impl Fn(&mut Accumulator<Block<B, K>>, &mut Accumulator<Block<K, K>>, &mut S) + Sync,
) -> Csr<'static, Block<K, K>> {
    let count = columns.rows();
    let scratch = || (Accumulator::<Block<B, K>>::new(a.columns), Accumulator::new(count), S::default());
    Csr::from_rows((count, count), a.entries() * B * K * 8, scratch, |(ap, row, scratch), c, sink| {
        vectorized(
            #[inline(always)]
            || {
                for (k, (i, p_ic)) in columns.span(c).zip(columns.row(c)) {
                    prefetch_ahead(a, columns.index, k);
                    ap.add(
                        a.row(i),
                        #[inline(always)]
                        |sum, a_ij| add_product(sum, &a_ij, &p_ic),
                    );
                }
                times_p(ap, row, scratch);
                row.drain(|d, sum| sink.push(d, sum));
            },
        );
    })
}

/// PᵀAP, where row `i` of P has a one in column `aggregate[i]` unless that is `NONE`.
pub(super) fn summed(a: CsrRef<'_>, members: CsrRef<'_, impl Entry>, aggregate: &[u32]) -> Csr<'static> {
    let count = members.rows();
    Csr::from_rows(
        (count, count),
        2 * a.entries(),
        || Accumulator::<f64>::new(count + 1),
        |row, c, sink| {
            for (k, &i) in members.span(c).zip(members.columns_of(c)) {
                prefetch_ahead(a, members.index, k);
                let terms = a.row(i as usize).map(|(j, value)| ((aggregate[j] as usize).min(count), value));
                row.add(terms, |sum, value| *sum += value);
            }
            row.drain(|d, sum| sink.push_if(d < count, d, sum));
        },
    )
}

/// The rows of A are wanted in the order of `rows`, which no hardware can foresee.
#[inline(always)]
fn prefetch_ahead(a: CsrRef<'_, impl Entry>, rows: &[u32], now: usize) {
    if let Some(&later) = rows.get(now + 6) {
        a.prefetch(later as usize);
    }
}
