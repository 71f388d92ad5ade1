//! The hierarchy for several unknowns or modes per node: smoothed aggregation, on dense blocks
//! (Vaněk, Mandel and Brezina, 1996).

use std::array::from_fn;
use std::sync::Arc;

use super::aggregate::Aggregates;
use super::cycle::Multigrid;
use super::galerkin::{Block, add_product, galerkin};
use super::level::{Coarse, Coarsest, Grid, Level, Smoother};
use super::strength::Graph;
use super::{COARSEST, Finest, knob};
use crate::runtime::simd::{lanes, vectorized};
use crate::runtime::{Buffer, threads};
use crate::sparse::{Accumulator, Csr, CsrRef, Layout, NONE, Sliced};

/// A coarsest pivot this small belongs to a rigid motion of a body that nothing holds.
const LEAST_PIVOT: f64 = 1e-11;

/// Runs the nearest compiled shape. Missing modes are zero, and their unknowns stay unused.
pub(super) fn hierarchy(finest: Finest<'_>, (size, modes): (usize, usize)) -> Multigrid {
    match (size, modes) {
        (2, 2) => build::<2, 2>(finest, size),
        (2, 3) => build::<2, 3>(finest, size),
        (3 | 6, ..=3) => build::<3, 3>(finest, size),
        (3, _) => build::<3, 6>(finest, size),
        (6, _) => build::<6, 6>(finest, size),
        _ => build::<1, 6>(finest, size),
    }
}

/// A level's matrix and modes, node by node.
struct Nodes<const B: usize, const K: usize> {
    a: Csr<'static, Block<B, B>>,
    modes: Buffer<Block<B, K>>,
}

fn build<const B: usize, const K: usize>(finest: Finest<'_>, size: usize) -> Multigrid {
    // Shifts and turns have different units, so magnitudes are summed at unit diagonal. Coarse
    // unknowns are normalised already.
    let (a, survey) = (finest.a, finest.survey);
    let scale = Buffer::map_of(&survey.diagonal, |&d| if d > 0.0 { d.sqrt().recip() } else { 1.0 });
    let m = a.map_rows(|i| a.row(i).map(|(j, value)| value.abs() * scale[j]).sum::<f64>() / scale[i]);
    let grid = Grid { a, survey, noise: &survey.diagonal, m: &m };
    if grid.a.rows() <= COARSEST {
        return Multigrid::from_levels(grid, Vec::new(), Coarsest::new(grid, LEAST_PIVOT));
    }
    let mode = |i: usize, k: usize| match finest.modes.vectors.get(k) {
        Some(vector) => vector[i],
        None => f64::from(!finest.modes.are_given() && i % size == k),
    };
    let modes = Buffer::from_fn(grid.a.rows() / B, |node| from_fn(|b| from_fn(|k| mode(node * B + b, k))));
    let nodes = Nodes::<B, K> { a: to_blocks(a), modes };
    let (level, mut coarse, mut nodes) = coarsen(grid, Some(finest.fast.layout()), nodes);
    let mut levels = vec![level];
    while coarse.grid().a.rows() > 3 * COARSEST {
        let level;
        (level, coarse, nodes) = coarsen(coarse.grid(), None, nodes);
        levels.push(level);
    }
    Multigrid::from_levels(grid, levels, Coarsest::new(coarse.grid(), LEAST_PIVOT))
}

/// Each large temporary is dropped as soon as it can be, so that the next reuses its memory.
fn coarsen<const B: usize, const K: usize>(
    grid: Grid<'_>,
    layout: Option<&Arc<Layout>>,
    Nodes { a, modes }: Nodes<B, K>,
) -> (Level, Coarse, Nodes<K, K>) {
    let mut smoother = Smoother::new(grid, layout, 2);
    let omega = knob("OMEGA", 0, "1.8") / smoother.tighten(grid);
    let aggregates = aggregate(grid, a.view());
    let (tentative, modes) = fit_modes(grid, &aggregates, &{ modes });
    let p = smooth(grid, a.view(), &aggregates, &{ tentative }, omega);
    let r = p.view().transposed();
    let a = galerkin({ a }.view(), r.view(), |j| p.view().row(j));
    let prolong = Sliced::new(to_scalars({ p }.view(), |block, b, k| block[b][k], (B, K)).view(), |_| 1.0);

    let r = to_scalars({ r }.view(), |block, k, b| block[b][k], (K, B));
    let r = r.view();
    let noise = r.map_rows(|c| r.row(c).map(|(i, weight)| weight * weight * grid.noise[i]).sum());
    let coarse = Coarse::new(to_scalars(a.view(), |block, i, j| block[i][j], (K, K)), noise);
    let restrict = coarse.grid().restriction(r, grid.m);
    (Level { smoother, prolong, restrict }, coarse, Nodes { a, modes })
}

/// Aggregates the nodes by the size of their blocks, relative to the diagonal.
fn aggregate<const B: usize>(grid: Grid<'_>, a: CsrRef<'_, Block<B, B>>) -> Aggregates {
    let inverse =
        Buffer::from_fn(
            grid.a.rows(),
            |i| if grid.is_live(i) { grid.survey.diagonal[i].recip() } else { 0.0 },
        );
    let inverse = inverse.as_chunks::<B>().0;
    let sizes = a.map_entries(|i, j, block| {
        let row_size =
            |b: usize| (0..B).map(|c| block[b][c] * inverse[i][b] * block[b][c] * inverse[j][c]).sum::<f64>();
        if i == j { 0.0 } else { -(0..B).map(row_size).sum::<f64>().sqrt() }
    });
    let graph = Graph::new(a.with_values(&sizes));
    let is_coupled = |i: usize| graph.a.row(i).any(|(_, size)| size < -1e-3);
    Aggregates::new(graph, &graph.thresholds(knob("NTHETA", 0, "0.1") as f32, is_coupled))
}

/// Factors each aggregate's rows of the modes as Q R, with Q orthonormal in the diagonal's inner
/// product. Q is the tentative interpolation, and R holds the coarse level's modes.
fn fit_modes<const B: usize, const K: usize>(
    grid: Grid<'_>,
    aggregates: &Aggregates,
    modes: &[Block<B, K>],
) -> (Csr<'static, Block<B, K>>, Buffer<Block<K, K>>) {
    let members = aggregates.indicator().view().transposed();
    let members = members.view();
    let mut q = members.map_entries(|_, node, _| modes[node]);
    let mut r = Buffer::<Block<K, K>>::zeros(aggregates.count);
    let lengths =
        members.chunks().map(|chunk| (members.start[chunk.end] - members.start[chunk.start]) as usize);
    let outputs = threads::split(&mut q, lengths).zip(r.chunks_mut(members.chunk_len()));
    threads::for_each(members.chunks().zip(outputs), |(chunk, (mut q, r))| {
        let mut weights = Vec::new();
        for (c, r) in chunk.zip(r) {
            let rows =
                members.columns_of(c).iter().flat_map(|&node| node as usize * B..(node as usize + 1) * B);
            weights.clear();
            weights.extend(rows.map(|i| if grid.is_live(i) { grid.survey.diagonal[i] } else { 0.0 }));
            let q = q.split_off_mut(..weights.len() / B).unwrap_or_default();
            orthonormalize(q.as_flattened_mut(), &weights, r);
        }
    });
    (members.with_values(&q).transposed(), r)
}

/// Modified Gram-Schmidt. A column that depends on the earlier ones becomes zero.
fn orthonormalize<const K: usize>(q: &mut [[f64; K]], weights: &[f64], r: &mut Block<K, K>) {
    let products = |q: &[[f64; K]], with: &dyn Fn(usize) -> usize| {
        q.iter()
            .zip(weights)
            .fold([0.0; K], |sum, (row, weight)| lanes(|k| sum[k] + weight * row[with(k)] * row[k]))
    };
    let squares = products(q, &|k| k);
    for k in 0..K {
        let overlap = products(q, &|_| k);
        let inverse = if overlap[k] > 1e-20 * squares[k] { overlap[k].sqrt().recip() } else { 0.0 };
        r[k] = lanes(|m| if m < k { 0.0 } else { overlap[m] * inverse });
        for row in q.iter_mut() {
            row[k] *= inverse;
            (k + 1..K).for_each(|m| row[m] -= r[k][m] * row[k]);
        }
    }
}

/// P = (I − ω M⁻¹A) T, with the smoother's diagonal M.
fn smooth<const B: usize, const K: usize>(
    grid: Grid<'_>,
    a: CsrRef<'_, Block<B, B>>,
    aggregates: &Aggregates,
    tentative: &Csr<'_, Block<B, K>>,
    omega: f64,
) -> Csr<'static, Block<B, K>> {
    let (t, scratch) = (tentative.view(), || Accumulator::<Block<B, K>>::new(aggregates.count));
    Csr::from_rows((a.rows(), aggregates.count), a.entries() * B * K, scratch, |row, i, sink| {
        if aggregates.of[i] == NONE {
            return;
        }
        let damping: [f64; B] = lanes(|b| -omega * grid.inverse(i * B + b));
        vectorized(
            #[inline(always)]
            || {
                for (j, a_ij) in a.row(i) {
                    let transposed =
                        lanes(|c| lanes(|b| damping[b] * a_ij[b][c] + f64::from(i == j && b == c)));
                    row.add(
                        t.row(j),
                        #[inline(always)]
                        |sum, t_j| add_product::<B, B, K>(sum, &transposed, &t_j),
                    );
                }
                row.drain(|c, block| sink.push(c, block));
            },
        );
    })
}

fn to_blocks<const B: usize>(a: CsrRef<'_>) -> Csr<'static, Block<B, B>> {
    let nodes = a.rows() / B;
    Csr::from_rows((nodes, nodes), a.entries(), <()>::default, |(), node, sink| {
        // A merge of the node's sorted rows.
        let mut spans: [_; B] = from_fn(|b| a.span(node * B + b));
        let next_node = |span: &std::ops::Range<usize>| {
            if span.is_empty() { NONE } else { a.index[span.start] / B as u32 }
        };
        while let Some(other) = spans.iter().map(next_node).min().filter(|&other| other != NONE) {
            let mut block = [[0.0; B]; B];
            for (span, row) in spans.iter_mut().zip(&mut block) {
                while next_node(span) == other {
                    row[a.index[span.start] as usize % B] = a.value[span.start];
                    span.start += 1;
                }
            }
            sink.push(other as usize, block);
        }
    })
}

/// The matrix with each block written out as `rows` by `columns` entries.
fn to_scalars<V: crate::sparse::Entry>(
    a: CsrRef<'_, V>,
    entry: impl Fn(&V, usize, usize) -> f64 + Sync,
    (rows, columns): (usize, usize),
) -> Csr<'static> {
    let len = |i: usize| a.span(i / rows).len() * columns;
    Csr::from_lengths((a.rows() * rows, a.columns * columns), len, |i, index, value| {
        let span = a.span(i / rows);
        let places = index.chunks_exact_mut(columns).zip(value.chunks_exact_mut(columns));
        for ((index, value), (&node, block)) in places.zip(a.index[span.clone()].iter().zip(&a.value[span])) {
            for c in 0..columns {
                (index[c], value[c]) = (node * columns as u32 + c as u32, entry(block, i % rows, c));
            }
        }
    })
}
