//! Grouping unknowns with their strong neighbours (Vaněk, Mandel and Brezina, 1996).

use std::hint::select_unpredictable;

use super::greedy::{rank_leaders, sweep};
use super::strength::Graph;
use crate::runtime::Buffer;
use crate::sparse::{Csr, NONE};

pub(super) struct Aggregates {
    /// Each row's aggregate, or `NONE` if it needs no coarse level.
    pub of: Buffer<u32>,
    pub count: usize,
}

impl Aggregates {
    pub(super) fn new(graph: Graph<'_>, thresholds: &[f32]) -> Self {
        let seeded = Self::seed(graph, thresholds);
        let nearest = |i: usize| {
            let candidates = graph.edges(i).map(|(j, weight)| (weight, seeded.of[j]));
            let better = |best: (f32, u32), next: (f32, u32)| {
                select_unpredictable((next.0 >= best.0) & (next.1 != NONE), next, best)
            };
            candidates.fold((thresholds[i], NONE), better).1
        };
        let of = graph.a.map_rows(|i| if seeded.of[i] == NONE { nearest(i) } else { seeded.of[i] });
        let mut aggregates = Self { of, count: seeded.count };
        aggregates.pair_the_rest(graph, thresholds);
        aggregates
    }

    /// A row whose strong neighbours are all free starts an aggregate with them. Only edges that are
    /// strong from both ends count, or a light vertex could glue two heavy clusters together.
    fn seed(graph: Graph<'_>, thresholds: &[f32]) -> Self {
        let mut seeds = Buffer::filled(thresholds.len(), NONE);
        sweep(graph.a, &mut seeds, |i, seed_of| {
            if *seed_of.at(i)? != NONE {
                return Some(());
            }
            let is_mutual = |j: usize, weight: f32| (weight >= thresholds[i]) & (weight >= thresholds[j]);
            let mut has_partner = false;
            for (j, weight) in graph.edges(i) {
                has_partner |= is_mutual(j, weight);
                if is_mutual(j, weight) & (*seed_of.at(j)? != NONE) {
                    return Some(());
                }
            }
            if has_partner {
                for (j, weight) in graph.edges(i) {
                    let seed = seed_of.at(j)?;
                    *seed = select_unpredictable(is_mutual(j, weight), i as u32, *seed);
                }
                *seed_of.at(i)? = i as u32;
            }
            Some(())
        });
        let (of, count) = rank_leaders(&seeds);
        Self { of, count }
    }

    /// Each row that is still free goes with its strongest neighbour.
    fn pair_the_rest(&mut self, graph: Graph<'_>, thresholds: &[f32]) {
        let of = &mut *self.of;
        for i in 0..of.len() {
            if of[i] == NONE && thresholds[i].is_finite() {
                let (j, _) =
                    graph.edges(i).fold((i, 0.0), |best, edge| if edge.1 > best.1 { edge } else { best });
                let j = if thresholds[j].is_finite() { j } else { i };
                if of[j] == NONE {
                    of[j] = self.count as u32;
                    self.count += 1;
                }
                of[i] = of[j];
            }
        }
    }

    /// Gives each row that was left out an aggregate of its own.
    pub(super) fn with_singletons(mut self) -> Self {
        for of in self.of.iter_mut().filter(|of| **of == NONE) {
            *of = self.count as u32;
            self.count += 1;
        }
        self
    }

    /// The aggregates of these aggregates.
    pub(super) fn then(&self, coarser: &Self) -> Self {
        let of = Buffer::map_of(&self.of, |&c| coarser.of.get(c as usize).copied().unwrap_or(NONE));
        Self { of, count: coarser.count }
    }

    /// Piecewise constant interpolation.
    pub(super) fn indicator(&self) -> Csr<'static> {
        Csr::from_rows((self.of.len(), self.count), self.of.len(), <()>::default, |(), i, sink| {
            sink.push_if(self.of[i] != NONE, self.of[i] as usize, 1.0);
        })
    }
}
