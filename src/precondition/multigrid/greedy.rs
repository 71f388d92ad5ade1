//! Greedy choices among neighbours, made in parallel.

use crate::runtime::{Buffer, threads};
use crate::sparse::{CsrRef, NONE, sample};

/// The states of some consecutive rows.
pub(super) struct Band<'a> {
    first: usize,
    states: &'a mut [u32],
}

impl Band<'_> {
    /// Row `i`'s state, if it is in the band.
    #[inline(always)]
    pub(super) fn at(&mut self, i: usize) -> Option<&mut u32> {
        self.states.get_mut(i.wrapping_sub(self.first))
    }
}

/// Visits the rows in order within bands, which run in parallel. A visit that needs a row outside
/// its band gives `None`, and is repeated at the end with all rows at hand.
pub(super) fn sweep(
    a: CsrRef<'_>,
    states: &mut [u32],
    visit: impl Fn(usize, &mut Band<'_>) -> Option<()> + Sync,
) {
    let reach_of = |i: usize| a.columns_of(i).iter().map(|&j| i.abs_diff(j as usize)).max().unwrap_or(0);
    let reach = sample(a.rows()).map(reach_of).max().unwrap_or(0).max(512);
    // Bands are wide enough that few rows are left over.
    let bands = 1 << (a.rows() / (16 * reach)).clamp(1, 64).ilog2();
    let len = a.rows().div_ceil(bands).max(1);
    let left_over =
        threads::map(threads::ranges(a.rows(), len).zip(states.chunks_mut(len)), |(rows, states)| {
            let mut band = Band { first: rows.start, states };
            rows.filter(|&i| visit(i, &mut band).is_none()).collect::<Vec<_>>()
        });
    let mut all = Band { first: 0, states };
    for i in left_over.into_iter().flatten() {
        visit(i, &mut all);
    }
}

/// Given each row's leader or `NONE`, gives each row its leader's rank instead, and counts the leaders.
pub(super) fn rank_leaders(leaders: &[u32]) -> (Buffer<u32>, usize) {
    let (mut ranks, mut count) = (Buffer::scratch(leaders.len()), 0);
    for ((i, &leader), rank) in (0..).zip(leaders).zip(ranks.iter_mut()) {
        *rank = count;
        count += u32::from(leader == i);
    }
    let last = leaders.len().saturating_sub(1);
    let rank_of = |&leader: &u32| {
        std::hint::select_unpredictable(leader == NONE, NONE, ranks[last.min(leader as usize)])
    };
    (Buffer::map_of(leaders, rank_of), count as usize)
}
