//! Connected components on which the constant vector is null.

use std::ops::Range;

use super::csr::{CsrRef, NONE};
use super::spread::{Halo, join_pieces};
use crate::runtime::{Buffer, List, ranks, threads};

/// The components whose rows all have zero excess.
#[derive(Default)]
pub(crate) struct Floating {
    /// Consecutive rows of one component, with its number.
    pub runs: List<(Range<u32>, u32)>,
    /// In a distributed run, one rank owns each component, and it is a ghost on the others.
    pub halo: Option<Halo>,
}

impl Floating {
    pub(crate) fn new(a: CsrRef<'_>, excess: &[f64]) -> Self {
        let mut runs = floating_pieces(a, excess);
        let halo = (a.halo.is_some() && ranks::any(!runs.is_empty())).then(|| join_pieces(a, &mut runs));
        Self { runs, halo }
    }

    /// The row of greatest `weight` in each component, which is the best one to tie down.
    pub(crate) fn anchors(&self, weight: &[f64]) -> List<u32> {
        let mut anchors = List::new();
        for (rows, component) in &self.runs {
            let len = anchors.len().max(*component as usize + 1);
            anchors.resize(len, rows.start);
            let anchor = &mut anchors[*component as usize];
            *anchor = rows
                .clone()
                .fold(*anchor, |best, i| if weight[i as usize] > weight[best as usize] { i } else { best });
        }
        anchors
    }
}

/// The floating components among this rank's own unknowns, numbered from zero in order of first row.
fn floating_pieces(a: CsrRef<'_>, excess: &[f64]) -> List<(Range<u32>, u32)> {
    if !excess.contains(&0.0) {
        return List::new();
    }
    // Set 0 is the ground, which holds every row with an excess; row i is element i + 1. Joining each
    // row to its first neighbour settles most matrices without reading the other entries.
    let mut sets = Sets(Buffer::scratch(a.rows() + 1));
    let first = a.map_rows(|i| match a.row(i).find(|entry| entry.1 != 0.0) {
        _ if excess[i] != 0.0 => 0,
        Some((j, _)) => i.min(j) as u32 + 1,
        None => i as u32 + 1,
    });
    sets.0[0] = 0;
    sets.0[1..].copy_from_slice(&first);
    sets.flatten();
    if sets.0[1..].iter().any(|&set| set != sets.0[1]) {
        for (p, q) in threads::map(a.chunks(), |rows| crossings(a, rows, &sets.0[1..])).into_iter().flatten()
        {
            sets.join(p, q);
        }
        sets.flatten();
    }

    let (mut runs, mut start, mut count) = (List::new(), 0, 0);
    let mut number = first;
    for run in sets.0[1..].chunk_by(|p, q| p == q) {
        let (rows, leader) = (start..start + run.len() as u32, run[0].wrapping_sub(1));
        start = rows.end;
        if leader == rows.start {
            number[leader as usize] = count;
            count += 1;
        }
        if leader != NONE {
            runs.push((rows, number[leader as usize]));
        }
    }
    runs
}

/// The pairs of different sets that entries of `rows` connect, with many repeats left out.
fn crossings(a: CsrRef<'_>, rows: Range<usize>, set: &[u32]) -> List<(u32, u32)> {
    let mut pairs = List::new();
    for i in rows {
        for (j, value) in a.lower(i) {
            if set[j] != set[i] && value != 0.0 && pairs.last() != Some(&(set[i], set[j])) {
                pairs.push((set[i], set[j]));
            }
        }
    }
    pairs
}

/// Disjoint sets, in which no element's parent comes after it.
struct Sets(Buffer<u32>);

impl Sets {
    fn leader(&mut self, mut element: u32) -> u32 {
        while self.0[element as usize] != element {
            let grandparent = self.0[self.0[element as usize] as usize];
            self.0[element as usize] = grandparent;
            element = grandparent;
        }
        element
    }

    fn join(&mut self, p: u32, q: u32) {
        let (p, q) = (self.leader(p), self.leader(q));
        self.0[p.max(q) as usize] = p.min(q);
    }

    /// Points every element straight at its leader.
    fn flatten(&mut self) {
        let parent = &mut *self.0;
        for element in 0..parent.len() {
            parent[element] = parent[parent[element] as usize];
        }
    }
}
