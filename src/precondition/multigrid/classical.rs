//! Coarse points, and interpolation from those within two steps.
//!
//! The weights are those of "extended+i" interpolation, in the matrix-product form of Li, Sjögreen
//! and Yang (2021).

use std::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};

use super::LEAST_PER_RANK;
use super::galerkin::galerkin;
use super::greedy::{rank_leaders, sweep};
use super::strength::Graph;
use crate::runtime::simd::lanes;
use crate::runtime::threads::{self, Scratch};
use crate::runtime::{Buffer, List};
use crate::sparse::{Accumulator, Csr, CsrRef, NONE, Names, Survey};

/// The most coarse points that one unknown interpolates from.
const WIDTH: usize = 4;
/// A weight below this share of its row's largest is dropped.
const LEAST_SHARE: f32 = 0.2;

pub(super) struct Interpolation {
    /// One for each column of the matrix.
    rows: Buffer<Row>,
    /// The coarse points.
    pub names: Names,
}

/// A row of P: its weights in falling order, then zeros.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Row {
    columns: [u32; WIDTH],
    weights: [f32; WIDTH],
}

impl Interpolation {
    pub(super) fn new(graph: Graph<'_>, thresholds: &[f32], survey: &Survey) -> Self {
        let (a, (mut point, count)) = (graph.a, coarse_points(graph, thresholds));
        let mut names = Names::new(count);
        names.settle(count, LEAST_PER_RANK, &mut point);
        a.halo.inspect(|halo| halo.share_places(&mut point, &mut names));
        let direct = a.map_rows(|i| match point[i] {
            NONE => {
                let is_used = |j: usize, weight| (weight >= thresholds[i]) & (point[j] != NONE);
                let edges =
                    graph.edges(i).map(|(j, w)| (point[j], select_unpredictable(is_used(j, w), w, 0.0)));
                edges.fold(Largest::default(), Largest::with).row(0.0)
            }
            // A coarse point is tied to itself by an edge that is, in effect, rigid.
            own => Largest::default().with((own, 1e9 * thresholds[i])).row(0.0),
        });

        let mut direct = a.widened(direct);
        a.halo.inspect(|halo| halo.share_holding(&mut direct, &mut names, Row::used_columns));

        let count = names.len();
        let scratch = Scratch::new(|| (Accumulator::<f64>::new(count), Terms::default(), List::new()));
        let interpolate = |(sums, terms, strong): &mut (Accumulator<f64>, Terms, List<_>), i: usize| {
            if point[i] != NONE {
                return direct[i].scaled_to(1.0);
            }
            let mut to_ground = -graph.weight(survey.excess[i].max(0.0));
            for &(k, weight) in strong_edges(graph, i, thresholds[i], strong) {
                let (via, onward) = (&direct[k as usize], direct[k as usize].total());
                if onward == 0.0 && thresholds[k as usize].is_infinite() {
                    to_ground += weight;
                }
                // The edge to k is in series with k's edges to coarse points.
                terms.push(via, f64::from(weight / (weight + onward)));
            }
            sums.add(terms.drain(), |sum, term| *sum += term);
            let mut largest = Largest::default();
            sums.drain(|c, weight| largest = largest.with((c as u32, weight as f32)));
            largest.row(LEAST_SHARE).scaled_to((1.0 + to_ground / graph.weight(survey.diagonal[i])).max(0.01))
        };
        let mut rows = Buffer::scratch(a.columns);
        threads::for_each(a.chunks().zip(rows.chunks_mut(a.chunk_len())), |(range, rows)| {
            scratch.with(|scratch| range.zip(rows).for_each(|(i, row)| *row = interpolate(scratch, i)));
        });
        a.halo.inspect(|halo| halo.share_holding(&mut rows, &mut names, Row::used_columns));
        Self { rows, names }
    }

    /// PᵀAP, given Pᵀ.
    pub(super) fn galerkin(&self, a: CsrRef<'_>, r: CsrRef<'_>) -> Csr<'static> {
        let coarse = galerkin::<1, 1, Terms>(
            a.cast(),
            r.cast(),
            #[inline(always)]
            |ap, row, terms| {
                ap.drain(
                    #[inline(always)]
                    |j, [[factor]]| terms.push(&self.rows[j], factor),
                );
                row.add(terms.drain(), |[[sum]], term| *sum += term);
            },
        );
        coarse.cast()
    }

    pub(super) fn to_csr(&self, rows: usize) -> Csr<'static> {
        Csr::from_rows((rows, self.names.len()), rows * WIDTH, <()>::default, |(), i, sink| {
            let Row { columns, weights } = self.rows[i];
            (0..WIDTH).for_each(|k| sink.push_if(weights[k] > 0.0, columns[k] as usize, weights[k].into()));
        })
    }
}

/// A greedy independent set: each row's number on the coarse level or `NONE`, and their count.
fn coarse_points(graph: Graph<'_>, thresholds: &[f32]) -> (Buffer<u32>, usize) {
    const UNDECIDED: u32 = NONE - 1;
    let mut points =
        Buffer::map_of(thresholds, |threshold| if threshold.is_finite() { UNDECIDED } else { NONE });
    // A ghost counts as having no neighbours, since only its owner can choose it.
    let (own, starts) = (graph.a.rows(), graph.a.start);
    sweep(graph.a, &mut points, [UNDECIDED, NONE], |i, point| {
        while *point.at(i)? == UNDECIDED {
            // A much busier neighbour goes first. That keeps hubs, and eliminates leaves exactly.
            let mut chosen = (i, graph.a.span(i).len() * 13 / 10);
            for (j, weight) in graph.edges(i) {
                let degree = (starts[own.min(j + 1)] - starts[own.min(j)]) as usize;
                let is_better =
                    (weight >= thresholds[i]) & (*point.at(j)? == UNDECIDED) & (degree > chosen.1);
                chosen = select_unpredictable(is_better, (j, degree), chosen);
            }
            let mut is_needed = false;
            for (j, weight) in graph.edges(chosen.0) {
                let follows = weight >= thresholds[j];
                is_needed |= follows;
                if let Some(point) = point.at(j) {
                    *point = select_unpredictable(follows & (*point == UNDECIDED), NONE, *point);
                }
            }
            *point.at(chosen.0)? = if is_needed { chosen.0 as u32 } else { NONE };
        }
        Some(())
    });
    rank_leaders(&points, own)
}

/// Row `i`'s strong edges, picked out without a branch.
#[inline(always)]
fn strong_edges<'l>(
    graph: Graph<'_>,
    i: usize,
    threshold: f32,
    list: &'l mut List<(u32, f32)>,
) -> &'l [(u32, f32)] {
    let (edges, mut len) = (graph.edges(i), 0);
    let room = list.len().max(edges.len());
    list.resize(room, (0, 0.0));
    for (j, weight) in edges {
        list[len] = (j as u32, weight);
        len += usize::from(weight >= threshold);
    }
    &list[..len]
}

/// Multiples of rows of P, waiting to be summed. Each row is copied whole and the end moves on by its
/// length, so that no branch depends on that length.
#[derive(Default)]
struct Terms {
    columns: List<u32>,
    values: List<f64>,
    len: usize,
}

impl Terms {
    #[inline(always)]
    fn push(&mut self, row: &Row, factor: f64) {
        let place = self.len..self.len + WIDTH;
        if place.end > self.columns.len() {
            self.columns.resize(2 * place.end, 0);
            self.values.resize(2 * place.end, 0.0);
        }
        self.len += row.weights.iter().filter(|&&weight| weight > 0.0).count();
        self.columns[place.clone()].copy_from_slice(&row.columns);
        self.values[place].copy_from_slice(&lanes::<_, WIDTH>(|k| factor * f64::from(row.weights[k])));
    }

    #[inline(always)]
    fn drain(&mut self) -> impl ExactSizeIterator<Item = (usize, f64)> {
        let len = std::mem::take(&mut self.len);
        self.columns[..len].iter().zip(&self.values[..len]).map(|(&c, &value)| (c as usize, value))
    }
}

impl Row {
    fn used_columns(&mut self) -> &mut [u32] {
        &mut self.columns[..self.weights.iter().filter(|&&weight| weight > 0.0).count()]
    }

    #[inline(always)]
    fn total(&self) -> f32 {
        self.weights.iter().sum()
    }

    /// The weights are rounded to multiples of 2⁻²³, so that they add up exactly and a Laplacian
    /// stays singular on every level.
    #[inline(always)]
    fn scaled_to(mut self, total: f32) -> Self {
        if self.weights[0] > 0.0 {
            let sum = self.total();
            self.weights = lanes(|k| (self.weights[k] / sum * total + 1.0) - 1.0);
            self.weights[0] = total - self.weights[1..].iter().sum::<f32>();
        }
        self
    }
}

/// The largest weights seen, in order. Each shares a word with its column, and sorts as that word.
#[derive(Clone, Copy, Default)]
struct Largest([u64; WIDTH]);

impl Largest {
    #[inline(always)]
    fn with(mut self, (column, weight): (u32, f32)) -> Self {
        let mut word = u64::from(weight.to_bits()) << 32 | u64::from(column);
        for kept in &mut self.0 {
            (*kept, word) = (word.max(*kept), word.min(*kept));
        }
        self
    }

    #[inline(always)]
    fn row(self, least_share: f32) -> Row {
        let weights: [f32; WIDTH] = lanes(|k| f32::from_bits((self.0[k] >> 32) as u32));
        let is_kept = |k: usize| weights[k] > weights[0] * least_share;
        Row {
            columns: lanes(|k| self.0[k] as u32),
            weights: lanes(|k| select_unpredictable(is_kept(k), weights[k], 0.0)),
        }
    }
}
