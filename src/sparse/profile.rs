//! The character of a symmetric matrix, from a sample of its rows.

use super::csr::CsrRef;
use super::survey::Survey;
use crate::runtime::List;
use crate::runtime::ranks;

const SAMPLES: usize = 128;

#[derive(Clone, Copy)]
pub(crate) struct Profile {
    /// Positive off-diagonal entries over negative ones, by scaled size; at most one.
    pub positive_share: f64,
    /// The share of rows that sum to nearly zero, as those of a diffusion problem do.
    pub balanced_share: f64,
    /// The share of rows whose sum is clearly negative.
    pub negative_share: f64,
    /// About how many steps it takes to cross the matrix's graph, at least.
    pub diameter: usize,
    /// Unknowns per node, if they are numbered node by node.
    pub block_size: usize,
}

impl Profile {
    pub(crate) fn new(a: CsrRef<'_>, survey: &Survey) -> Self {
        let (d, own) = (&*a.extended(&survey.diagonal), a.rows());
        let rows: List<usize> = sample(own).filter(|&i| d[i] > 0.0).collect();
        let (mut positive, mut negative, mut reach) = (0.0, f64::MIN_POSITIVE, 1);
        for &i in &rows {
            for (j, value) in a.row(i).filter(|&(j, _)| j != i && d[j] > 0.0).take(256) {
                let size = value.abs() / (d[i] * d[j]).sqrt();
                *if value > 0.0 { &mut positive } else { &mut negative } += size;
                reach = reach.max(a.global(i).abs_diff(a.global(j)));
            }
        }
        let count =
            |test: fn(f64) -> bool| rows.iter().filter(|&&i| test(survey.excess[i] / d[i])).count() as f64;
        let counts = [count(|excess| excess.abs() < 1e-3), count(|excess| excess < -0.02), rows.len() as f64];
        let [positive, negative] = ranks::sum([positive, negative]);
        let [balanced, sunk, sampled] = ranks::sum(counts);
        Self {
            positive_share: (positive / negative).min(1.0),
            balanced_share: balanced / sampled.max(1.0),
            negative_share: sunk / sampled.max(1.0),
            diameter: ranks::total(own) / ranks::fold(reach, usize::max),
            block_size: [6, 3, 2].into_iter().find(|&size| has_blocks(a, size)).unwrap_or(1),
        }
    }

    /// Whether the rows have clearly positive sums, as when a mass matrix is part of the matrix.
    pub(crate) fn looks_well_conditioned(&self) -> bool {
        self.balanced_share < 0.1 && self.negative_share < 0.05
    }
}

/// Numbers below `n`, spread by the golden ratio so that they fall in step with no grid.
pub(crate) fn sample(n: usize) -> impl Iterator<Item = usize> {
    (0..SAMPLES.min(n.div_ceil(8)))
        .map(move |k| (((k as f64 + 0.5) * 0.618_033_988_749_895).fract() * n as f64) as usize)
}

/// Whether the rows of a node name the same nodes, in blocks that are mostly full.
fn has_blocks(a: CsrRef<'_>, size: usize) -> bool {
    if ranks::any(!a.rows().is_multiple_of(size))
        || ranks::total(a.entries()) < 2 * size * ranks::total(a.rows())
    {
        return false;
    }
    let (mut entries, mut row_blocks, mut blocks, mut nodes) = (0, 0, 0, Vec::new());
    for node in sample(a.rows() / size).take(24) {
        nodes.clear();
        for i in node * size..(node + 1) * size {
            entries += a.span(i).len();
            let node_of = |&j: &u32| a.global(j as usize) / size;
            nodes.extend(
                a.columns_of(i).chunk_by(|j, k| node_of(j) == node_of(k)).map(|run| node_of(&run[0])),
            );
        }
        row_blocks += nodes.len();
        nodes.sort_unstable();
        nodes.dedup();
        blocks += nodes.len();
    }
    let [entries, row_blocks, blocks] = [entries, row_blocks, blocks].map(ranks::total);
    10 * row_blocks >= 9 * size * blocks && 10 * entries >= 7 * size * size * blocks
}
