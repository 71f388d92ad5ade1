//! Greedy choices among neighbours, made in parallel.

use crate::runtime::{Buffer, List, threads};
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
///
/// Ghosts are outside every band, and ranks take turns at the visits that need them. Ranks tell each
/// other only whether a state is still `free`: one that another rank has changed becomes `taken`.
pub(super) fn sweep(
    a: CsrRef<'_>,
    states: &mut [u32],
    [free, taken]: [u32; 2],
    visit: impl Fn(usize, &mut Band<'_>) -> Option<()> + Sync,
) {
    let reach_of = |i: usize| {
        a.columns_of(i)
            .iter()
            .filter(|&&j| (j as usize) < a.rows())
            .map(|&j| i.abs_diff(j as usize))
            .max()
            .unwrap_or(0)
    };
    let reach = sample(a.rows()).map(reach_of).max().unwrap_or(0).max(512);
    // Bands are wide enough that few rows are left over.
    let bands = 1 << (a.rows() / (16 * reach)).clamp(1, 64).ilog2();
    let len = a.rows().div_ceil(bands).max(1);
    let left_over = threads::map(
        threads::ranges(a.rows(), len).zip(states[..a.rows()].chunks_mut(len)),
        |(rows, states)| {
            let mut band = Band { first: rows.start, states };
            rows.filter(|&i| visit(i, &mut band).is_none()).collect::<List<_>>()
        },
    );
    let finish = |states: &mut [u32]| {
        let mut all = Band { first: 0, states };
        left_over.iter().flatten().for_each(|&i| _ = visit(i, &mut all));
    };
    let Some(halo) = a.halo else { return finish(states) };
    for is_own_turn in halo.rounds() {
        halo.share(states);
        states[a.rows()..].iter_mut().filter(|state| **state != free).for_each(|state| *state = taken);
        if is_own_turn {
            finish(states);
        }
        halo.give_back(states, |own, theirs| if own == free && theirs != free { taken } else { own });
    }
}

/// Given each row's leader, gives each row its leader's rank instead, and counts the leaders. A row
/// whose leader is not one of the first `own` rows gets `NONE`.
pub(super) fn rank_leaders(leaders: &[u32], own: usize) -> (Buffer<u32>, usize) {
    let len = threads::chunk_len(own, own);
    let leads = |i: usize| u32::from(leaders[i] as usize == i);
    let mut firsts = threads::map(threads::ranges(own, len), |rows| rows.map(leads).sum::<u32>());
    let count = firsts.iter_mut().fold(0, |count, first| count + std::mem::replace(first, count));
    let mut ranks = Buffer::scratch(own + 1);
    ranks[own] = NONE;
    let chunks = threads::ranges(own, len).zip(ranks.chunks_mut(len)).zip(firsts);
    threads::for_each(chunks, |((rows, ranks), mut next)| {
        rows.zip(ranks).for_each(|(i, rank)| (*rank, next) = (next, next + leads(i)));
    });
    (Buffer::map_of(leaders, |&leader| ranks[own.min(leader as usize)]), count as usize)
}
