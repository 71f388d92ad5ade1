//! Grouping unknowns with their strong neighbours (Vaněk, Mandel and Brezina, 1996).

use std::hint::select_unpredictable;

use super::LEAST_PER_RANK;
use super::greedy::{Band, rank_leaders, sweep};
use super::strength::Graph;
use crate::runtime::{Buffer, List, ranks, threads};
use crate::sparse::{Csr, Halo, NONE, Names};

/// The seed of a row that another rank has claimed.
const ELSEWHERE: u32 = NONE - 1;

pub(super) struct Aggregates {
    /// Each column's aggregate, or `NONE` if it needs no coarse level.
    pub of: Buffer<u32>,
    /// The aggregates, which may span ranks.
    pub names: Names,
    rows: usize,
}

impl Aggregates {
    /// Each aggregate will have `size` unknowns. With `keep_all`, a row that needs no coarse level is an aggregate of its own.
    pub(super) fn new(graph: Graph<'_>, thresholds: &[f32], size: usize, keep_all: bool) -> Self {
        let (a, rows, seeds) = (graph.a, graph.a.rows(), seed(graph, thresholds));
        let (mut seeded, mut count) = rank_leaders(&seeds, rows);
        // Until this rank's aggregates are all counted, the others' are numbered well after them.
        let mut names = Names::new(rows);
        if let Some(halo) = a.halo {
            let mut led =
                Buffer::from_fn(a.columns, |i| if seeds[i] as usize == i { seeded[i] } else { NONE });
            halo.share_places(&mut led, &mut names);
            let claimed = (0..rows).filter(|&i| seeds[i] == ELSEWHERE);
            claimed.for_each(|i| seeded[i] = nearest(graph, i, 0.0, &led));
            halo.share_places(&mut seeded, &mut names);
        }
        let of =
            a.map_rows(
                |i| if seeded[i] == NONE { nearest(graph, i, thresholds[i], &seeded) } else { seeded[i] },
            );
        let mut of = a.widened(of);
        a.halo.inspect(|halo| halo.share_places(&mut of, &mut names));
        pair_the_rest(graph, thresholds, &mut of, &mut count);
        for of in of[..rows].iter_mut().filter(|of| keep_all && **of == NONE) {
            (*of, count) = (count as u32, count + 1);
        }
        names.settle(count, LEAST_PER_RANK / size, &mut of[..rows]);
        a.halo.inspect(|halo| halo.share_places(&mut of, &mut names));
        Self { of, names, rows }
    }

    /// The aggregates of these aggregates.
    pub(super) fn then(&self, coarser: &Self) -> Self {
        let mut names = coarser.names.clone();
        let mut onward = Buffer::from_fn(self.names.len(), |c| coarser.of.get(c).copied().unwrap_or(NONE));
        if ranks::count() > 1 {
            Halo::new(self.names.clone()).share_places(&mut onward, &mut names);
        }
        let of = Buffer::map_of(&self.of, |&c| onward.get(c as usize).copied().unwrap_or(NONE));
        Self { of, names, rows: self.rows }
    }

    /// Piecewise constant interpolation.
    pub(super) fn indicator(&self) -> Csr<'static> {
        Csr::from_rows((self.rows, self.names.len()), self.rows, <()>::default, |(), i, sink| {
            sink.push_if(self.of[i] != NONE, self.of[i] as usize, 1.0);
        })
    }
}

/// A row whose strong neighbours are all free starts an aggregate with them. Only edges that are
/// strong from both ends count, or a light vertex could glue two heavy clusters together.
fn seed(graph: Graph<'_>, thresholds: &[f32]) -> Buffer<u32> {
    let (a, mut seeds) = (graph.a, Buffer::filled(thresholds.len(), NONE));
    let is_mutual = |i: usize, j: usize, weight: f32| (weight >= thresholds[i]) & (weight >= thresholds[j]);
    let try_seed = |i: usize, seed_of: &mut Band<'_>, tolerated: usize| {
        let (mut partners, mut taken) = (0, 0);
        for (j, weight) in graph.edges(i) {
            partners += usize::from(is_mutual(i, j, weight));
            taken += usize::from(is_mutual(i, j, weight) & (*seed_of.at(j)? != NONE));
            if taken > tolerated {
                return Some(());
            }
        }
        if partners > 0 {
            for (j, weight) in graph.edges(i) {
                let seed = seed_of.at(j)?;
                *seed = select_unpredictable(is_mutual(i, j, weight) & (*seed == NONE), i as u32, *seed);
            }
            *seed_of.at(i)? = i as u32;
        }
        Some(())
    };
    sweep(a, &mut seeds, [NONE, ELSEWHERE], |i, seed_of| {
        if *seed_of.at(i)? == NONE { try_seed(i, seed_of, 0) } else { Some(()) }
    });
    if a.halo.is_some() {
        // Where two ranks' aggregates meet they leave wide gaps, which would swell their neighbours.
        sweep(a, &mut seeds, [NONE, ELSEWHERE], |i, seed_of| {
            if *seed_of.at(i)? != NONE || a.columns_of(i).iter().all(|&j| (j as usize) < a.rows()) {
                return Some(());
            }
            try_seed(
                i,
                seed_of,
                graph.edges(i).filter(|&(j, weight)| is_mutual(i, j, weight)).count() * 3 / 10,
            )
        });
    }
    seeds
}

/// The aggregate of row `i`'s strongest neighbour that has one, if that edge reaches `threshold`.
#[inline(always)]
fn nearest(graph: Graph<'_>, i: usize, threshold: f32, aggregate: &[u32]) -> u32 {
    let better = |best: (f32, u32), next: (f32, u32)| {
        select_unpredictable((next.0 >= best.0) & (next.1 != NONE), next, best)
    };
    graph.edges(i).map(|(j, weight)| (weight, aggregate[j])).fold((threshold, NONE), better).1
}

/// Each row that is still free goes with its strongest neighbour.
fn pair_the_rest(graph: Graph<'_>, thresholds: &[f32], of: &mut [u32], count: &mut usize) {
    let (rows, is_free) = (graph.a.rows(), |of: &[u32], i: usize| of[i] == NONE && thresholds[i].is_finite());
    let free = threads::map(graph.a.chunks(), |rows| rows.filter(|&i| is_free(of, i)).collect::<List<_>>());
    for i in free.into_iter().flatten() {
        if is_free(of, i) {
            let (j, _) =
                graph.edges(i).fold((i, 0.0), |best, edge| if edge.1 > best.1 { edge } else { best });
            let j = if thresholds[j].is_finite() && (j < rows || of[j] != NONE) { j } else { i };
            if of[j] == NONE {
                (of[j], *count) = (*count as u32, *count + 1);
            }
            of[i] = of[j];
        }
    }
}
