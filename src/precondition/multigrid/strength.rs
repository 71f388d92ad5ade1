//! Which neighbours an unknown's smooth error follows (Ruge and Stüben, 1987).

use crate::runtime::{Buffer, List, ranks};
use crate::sparse::{CsrRef, sample};

/// The connections of a matrix, as positive single-precision weights where its entries are negative.
#[derive(Clone, Copy)]
pub(super) struct Graph<'a> {
    pub a: CsrRef<'a>,
    /// Takes a typical entry to about one, so that single precision has the range.
    unit: f64,
}

impl<'a> Graph<'a> {
    pub(super) fn new(a: CsrRef<'a>) -> Self {
        let weights = sample(a.rows()).map(|i| a.row(i).fold(0.0, |most, (_, value)| f64::max(most, -value)));
        let own = median(weights.filter(|&weight| weight > 0.0).collect());
        Self { a, unit: median(ranks::gather(own.as_slice()).into_iter().collect()).map_or(1.0, f64::recip) }
    }

    #[inline(always)]
    pub(super) fn weight(self, value: f64) -> f32 {
        (-value * self.unit) as f32
    }

    /// Row `i`'s neighbours and weights. Its own entry is among them, with a negative weight.
    #[inline(always)]
    pub(super) fn edges(self, i: usize) -> impl ExactSizeIterator<Item = (usize, f32)> + Clone + 'a {
        self.a.row(i).map(move |(j, value)| (j, self.weight(value)))
    }

    /// The least weight that is strong in each row: `share` of the largest. It is infinite in rows
    /// that need no coarse level. Ghosts have theirs too.
    pub(super) fn thresholds(
        self,
        share: f32,
        needs_coarse_level: impl Fn(usize) -> bool + Sync,
    ) -> Buffer<f32> {
        let own = self.a.map_rows(|i| {
            let (mut most, mut opposed) = (0.0, 0.0);
            for (j, weight) in self.edges(i) {
                let against = std::hint::select_unpredictable(j == i, 0.0, -weight);
                most = if weight > most { weight } else { most };
                opposed = if against > opposed { against } else { opposed };
            }
            // On stretched elements, negative entries no larger than the positive ones cancel with them.
            let threshold = (1.1 * opposed).min(0.55 * most).max(share * most);
            if (1e-28..1e28).contains(&threshold) && needs_coarse_level(i) {
                threshold
            } else {
                f32::INFINITY
            }
        });
        self.a.extend(own)
    }

    /// The mean number of strong neighbours, from a sample.
    pub(super) fn strong_degree(self, thresholds: &[f32]) -> f64 {
        let degree = |i: usize| self.edges(i).filter(|edge| edge.1 >= thresholds[i]).take(16).count();
        let rows = || sample(self.a.rows());
        ranks::total(rows().map(degree).sum()) as f64 / ranks::total(rows().count()) as f64
    }
}

fn median(mut values: List<f64>) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
