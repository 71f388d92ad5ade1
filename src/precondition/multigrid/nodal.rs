//! The hierarchy for several unknowns or modes per node: smoothed aggregation, on dense blocks
//! (Vaněk, Mandel and Brezina, 1996).

use std::array::from_fn;

use super::aggregate::Aggregates;
use super::coarsest::Coarsest;
use super::cycle::Multigrid;
use super::galerkin::{Block, add_product, galerkin};
use super::level::{Level, Map, Scales, Smoother};
use super::strength::Graph;
use super::{COARSEST, Finest};
use crate::runtime::simd::{lanes, vectorized};
use crate::runtime::{Buffer, List, ranks, threads};
use crate::sparse::{Accumulator, Blocked, Csr, CsrRef, NONE, Names, Survey, to_blocks};

/// An edge is strong if it has this share of the size of its row's largest.
const STRONG_SHARE: f32 = 0.1;
/// The weight that smooths the interpolation, over the largest eigenvalue.
const DAMPING: f64 = 1.8;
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
struct Grid<const B: usize, const K: usize> {
    a: Csr<'static, Block<B, B>>,
    modes: Buffer<Block<B, K>>,
    diagonal: Buffer<f64>,
    m: Buffer<f64>,
    noise: Buffer<f64>,
}

impl<const B: usize, const K: usize> Grid<B, K> {
    fn new(a: Csr<'static, Block<B, B>>, modes: Buffer<Block<B, K>>, noise: Buffer<f64>) -> Self {
        let blocks = a.view();
        let own = |i: usize| {
            blocks
                .columns_of(i)
                .iter()
                .position(|&j| j as usize == i)
                .map(|k| blocks.value[blocks.start[i] as usize + k])
        };
        let diagonal =
            blocks.map_rows(|i| own(i).map_or([0.0; B], |block| lanes(|b| block[b][b]))).flattened();
        // Shifts and turns have different units, so magnitudes are summed at unit diagonal.
        let scale = Buffer::map_of(&diagonal, |&d| if d > 0.0 { d.sqrt().recip() } else { 0.0 });
        let scale = &*blocks.extended(scale.as_chunks::<B>().0);
        let m = blocks.map_rows(|i| {
            let add = |sum: [f64; B], (j, block): (usize, Block<B, B>)| {
                lanes(|b| sum[b] + (0..B).map(|c| block[b][c].abs() * scale[j][c]).sum::<f64>())
            };
            let sum = blocks.row(i).fold([0.0; B], add);
            lanes::<_, B>(|b| sum[b] * diagonal[i * B + b].abs().sqrt())
        });
        Self { a, modes, diagonal, m: m.flattened(), noise }
    }

    fn scales(&self) -> Scales<'_> {
        Scales { diagonal: &self.diagonal, m: &self.m, noise: &self.noise }
    }

    fn factorized(&self) -> Coarsest {
        let (blocks, n) = (self.a.view(), self.m.len());
        let names = blocks.names().split(B);
        let a = Csr::from_rows((n, names.len()), blocks.entries() * B * B, <()>::default, |(), i, sink| {
            blocks
                .row(i / B)
                .for_each(|(j, block)| (0..B).for_each(|c| sink.push(j * B + c, block[i % B][c])));
        })
        .linked(&names);
        Coarsest::new(a.view(), &Survey::new(a.view()).excess, self.scales(), LEAST_PIVOT)
    }
}

fn build<const B: usize, const K: usize>(finest: Finest<'_>, size: usize) -> Multigrid {
    let mode = |i: usize, k: usize| match finest.modes.vectors.get(k) {
        Some(vector) => vector[i],
        None => f64::from(!finest.modes.are_given() && i % size == k),
    };
    let modes = Buffer::from_fn(finest.a.rows() / B, |node| from_fn(|b| from_fn(|k| mode(node * B + b, k))));
    let fine = Grid::<B, K>::new(to_blocks(finest.a), modes, Buffer::copy_of(&finest.survey.diagonal));
    let inverse = fine.scales().inverse();
    if ranks::total(inverse.len()) <= COARSEST {
        return Multigrid::from_levels(inverse, Vec::new(), fine.factorized());
    }
    // The last few aggregates are poor ones, so the coarsest level is as large as is cheap to factorise.
    let coarsest =
        ((8.0 * (ranks::total(finest.a.entries()) as f64).cbrt()) as usize).clamp(3 * COARSEST, 1800);
    let mut levels = Vec::new();
    let mut grid = coarsen(fine, &mut levels);
    while ranks::total(grid.m.len()) > coarsest {
        grid = coarsen(grid, &mut levels);
    }
    Multigrid::from_levels(inverse, levels, grid.factorized())
}

/// Adds the grid's level, and returns the next grid.
fn coarsen<const B: usize, const K: usize>(grid: Grid<B, K>, levels: &mut Vec<Level>) -> Grid<K, K> {
    let (a, inverse) = (grid.a.view(), grid.scales().inverse());
    let scaled =
        Blocked::new::<_, B, B>(a, |i, _, block| lanes(|b| lanes(|c| inverse[i * B + b] * block[b][c])));
    let mut smoother = Smoother::new(Map::Blocks(scaled), 2);
    let omega = DAMPING / smoother.tighten(&grid.m, &inverse);

    let aggregates = aggregate(grid.scales(), a, K);
    let (tentative, modes) = fit_modes(grid.scales(), &aggregates, &grid.modes);
    let mut names = tentative.view().names();
    let tentative = tentative.with_ghost_rows(a.halo, &mut names);
    let p = smooth(&inverse, a, &aggregates, &{ tentative }, omega).with_ghost_rows(a.halo, &mut names);
    let (rows, nodes) = (p.view(), a.rows());
    let r = rows.head(nodes).transposed();
    let coarse = galerkin(
        a,
        r.view(),
        #[inline(always)]
        |ap, row, ()| {
            ap.drain(
                #[inline(always)]
                |j, ap_j| {
                    row.add(
                        rows.row(j),
                        #[inline(always)]
                        |sum, p_j| add_product(sum, &ap_j, &p_j),
                    )
                },
            );
        },
    );
    // What follows reuses this memory.
    drop(grid.a);
    let prolong = Map::Blocks(Blocked::new(p.head(nodes).linked(&names).view(), |_, _, block| *block));
    let (coarse, r) = (coarse.gathered(&names, &names), r.gathered(&names, &Names::new(nodes)));
    let r = r.view();

    let [noise, m] = [&grid.noise, &grid.m].map(|own| r.extended(own.as_chunks::<B>().0));
    let noise = r.map_rows(|c| {
        let add = |sum: [f64; K], (i, block): (usize, Block<B, K>)| {
            lanes(|k| sum[k] + (0..B).map(|b| block[b][k].powi(2) * noise[i][b]).sum::<f64>())
        };
        r.row(c).fold([0.0; K], add)
    });
    let coarse = Grid::new(coarse, modes, noise.flattened());
    let below = coarse.scales().inverse();
    let restrict = Blocked::new::<_, K, B>(r, |c, i, block| {
        lanes(|k| lanes(|b| below[c * K + k] * block[b][k] * m[i][b]))
    });
    levels.push(Level { smoother, prolong, restrict: Map::Blocks(restrict) });
    coarse
}

/// Aggregates the nodes by the size of their blocks, relative to the diagonal.
fn aggregate<const B: usize>(scales: Scales<'_>, a: CsrRef<'_, Block<B, B>>, modes: usize) -> Aggregates {
    let inverse =
        Buffer::from_fn(scales.m.len(), |i| if scales.is_live(i) { scales.diagonal[i].recip() } else { 0.0 });
    let inverse = &*a.extended(inverse.as_chunks::<B>().0);
    let sizes = a.map_entries(|i, j, block| {
        let row_size =
            |b: usize| (0..B).map(|c| block[b][c] * inverse[i][b] * block[b][c] * inverse[j][c]).sum::<f64>();
        if i == j { 0.0 } else { -(0..B).map(row_size).sum::<f64>().sqrt() }
    });
    let graph = Graph::new(a.with_values(&sizes));
    let is_coupled = |i: usize| graph.a.row(i).any(|(_, size)| size < -1e-3);
    Aggregates::new(graph, &graph.thresholds(STRONG_SHARE, is_coupled), modes, false)
}

/// Factors each aggregate's rows of the modes as Q R, with Q orthonormal in the diagonal's inner
/// product. Q is the tentative interpolation, and R holds the coarse level's modes.
fn fit_modes<const B: usize, const K: usize>(
    scales: Scales<'_>,
    aggregates: &Aggregates,
    modes: &[Block<B, K>],
) -> (Csr<'static, Block<B, K>>, Buffer<Block<K, K>>) {
    let (count, names) = (aggregates.names.own, &aggregates.names);
    let members = aggregates.indicator().view().transposed().gathered(names, &Names::new(modes.len()));
    let members = members.view();
    let weight =
        Buffer::from_fn(scales.m.len(), |i| if scales.is_live(i) { scales.diagonal[i] } else { 0.0 });
    let (modes, weight) = (members.extended(modes), members.extended(weight.as_chunks::<B>().0));
    let mut q = members.map_entries(|_, node, _| modes[node]);
    let mut r = Buffer::<Block<K, K>>::zeros(count);
    let lengths =
        members.chunks().map(|chunk| (members.start[chunk.end] - members.start[chunk.start]) as usize);
    let outputs = threads::split(&mut q, lengths).zip(r.chunks_mut(members.chunk_len()));
    threads::for_each(members.chunks().zip(outputs), |(chunk, (mut q, r))| {
        let mut weights = List::new();
        for (c, r) in chunk.zip(r) {
            weights.clear();
            weights.extend(members.columns_of(c).iter().flat_map(|&node| weight[node as usize]));
            let q = q.split_off_mut(..weights.len() / B).unwrap_or_default();
            orthonormalize(q.as_flattened_mut(), &weights, r);
        }
    });
    (members.with_values(&q).transposed().gathered(&members.names(), &Names::new(count)), r)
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
    inverse: &[f64],
    a: CsrRef<'_, Block<B, B>>,
    aggregates: &Aggregates,
    tentative: &Csr<'_, Block<B, K>>,
    omega: f64,
) -> Csr<'static, Block<B, K>> {
    let t = tentative.view();
    let scratch = || Accumulator::<Block<B, K>>::new(t.columns);
    Csr::from_rows((a.rows(), t.columns), a.entries() * B * K, scratch, |row, i, sink| {
        if aggregates.of[i] == NONE {
            return;
        }
        let damping: [f64; B] = lanes(|b| -omega * inverse[i * B + b]);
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
