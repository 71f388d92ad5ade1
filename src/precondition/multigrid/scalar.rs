//! The hierarchy for one unknown per node.
//!
//! Plain aggregation is the cheapest way to shrink a matrix, but its error grows with each level
//! and it cannot follow a rotated anisotropy. So it takes the first and dearest step where that is
//! safe, and any step after the matrix has begun to fill in. Classical interpolation does the rest.

use std::sync::Arc;

use super::aggregate::Aggregates;
use super::classical::Interpolation;
use super::coarsest::Coarsest;
use super::cycle::Multigrid;
use super::galerkin::summed;
use super::level::{Level, Map, Scales, Smoother, is_significant};
use super::modes::scalar_mode;
use super::strength::Graph;
use super::{COARSEST, Finest};
use crate::runtime::{Buffer, ranks, threads};
use crate::sparse::{Csr, CsrRef, Layout, Names, Profile, Sliced, Survey};

/// An edge is strong if it has this share of the weight of its row's heaviest.
const STRONG_SHARE: f32 = 0.25;
/// A piecewise constant function has too much energy, so its correction comes out too small.
const OVERCORRECTION: f64 = 1.5;

/// One step of coarsening.
struct Step {
    prolong: Sliced<f32>,
    /// The transpose of the interpolation.
    r: Csr<'static>,
    coarse: Csr<'static>,
}

impl Step {
    /// Given this rank's rows of P, their transpose and the numbering of their columns.
    fn new(p: Csr<'static>, r: Csr<'static>, names: &Names, boost: f64, coarse: Csr<'static>) -> Self {
        let r = r.gathered(names, &Names::new(p.view().rows()));
        Self { prolong: Sliced::new(p.linked(names).view(), |_| boost), r, coarse }
    }
}

/// A level's matrix during set-up.
#[derive(Clone, Copy)]
struct Grid<'a> {
    a: CsrRef<'a>,
    survey: &'a Survey,
    scales: Scales<'a>,
}

impl<'a> Grid<'a> {
    fn new(a: CsrRef<'a>, survey: &'a Survey, noise: &'a [f64]) -> Self {
        Self { a, survey, scales: Scales { diagonal: &survey.diagonal, m: &survey.magnitude, noise } }
    }

    /// A row that its diagonal dominates needs only smoothing.
    fn needs_coarse_level(self, i: usize) -> bool {
        self.scales.is_live(i) && self.survey.excess[i] < 0.8 * self.survey.diagonal[i]
    }
}

/// The storage behind a coarse [`Grid`].
struct Coarse {
    a: Csr<'static>,
    survey: Survey,
    noise: Buffer<f64>,
}

impl Coarse {
    fn new(a: Csr<'static>, r: CsrRef<'_>, above: Scales<'_>) -> Self {
        let above = &*r.extended(above.noise);
        let noise = r.map_rows(|c| r.row(c).map(|(i, weight)| weight * above[i]).sum::<f64>());
        let mut survey = Survey::new(a.view());
        threads::for_chunks(&mut survey.excess, |rows, sums| {
            for (sum, &noise) in sums.iter_mut().zip(&noise[rows]) {
                *sum = if is_significant(sum.abs(), noise) { *sum } else { 0.0 };
            }
        });
        Self { a, survey, noise }
    }

    fn grid(&self) -> Grid<'_> {
        Grid::new(self.a.view(), &self.survey, &self.noise)
    }
}

pub(super) fn hierarchy(finest: Finest<'_>, careful: bool) -> Multigrid {
    // In terms of x / mode, the constant is the mode.
    let mode = scalar_mode(finest);
    let values = mode
        .as_ref()
        .map(|v| finest.a.extended(v))
        .map(|v| finest.a.map_entries(|i, j, value| v[i] * value * v[j]));
    let a = values.as_ref().map_or(finest.a, |values| finest.a.with_values(values));
    let rescaled = values.as_ref().map(|_| Survey::new(a));
    let survey = rescaled.as_ref().unwrap_or(finest.survey);
    let fine = Grid::new(a, survey, &survey.magnitude);

    let (mut levels, mut coarse) = (Vec::new(), None::<Coarse>);
    let (mut took_short_cut, mut is_filling_in) = (false, false);
    while let grid = coarse.as_ref().map_or(fine, Coarse::grid)
        && ranks::total(grid.a.rows()) > COARSEST
    {
        let (graph, is_first) = (Graph::new(grid.a), levels.is_empty());
        let thresholds = graph.thresholds(STRONG_SHARE, |i| grid.needs_coarse_level(i));
        let is_plain =
            is_filling_in || (is_first && !careful && aggregates_well(graph, &thresholds, finest.profile));
        let classical = if is_plain { None } else { interpolate(graph, &thresholds, grid.survey) };
        let step = classical.unwrap_or_else(|| aggregate(graph, &thresholds));
        took_short_cut |= is_first && is_plain;
        is_filling_in =
            2 * ranks::total(step.coarse.view().entries()) > 3 * ranks::total(grid.a.entries()).max(20_000);

        let layout = if is_first { finest.fast.layout().clone() } else { Layout::new(grid.a).into() };
        // Plain aggregation, not the smoother, limits its level.
        let (level, next) = finish_level(grid, layout, step, if is_plain { 1 } else { 2 });
        levels.push(level);
        coarse = Some(next);
    }
    let last = coarse.as_ref().map_or(fine, Coarse::grid);
    let coarsest = Coarsest::new(last.a, &last.survey.excess, last.scales, 1e-14);
    let mut multigrid = Multigrid::from_levels(fine.scales.inverse(), levels, coarsest);
    (multigrid.mode, multigrid.took_short_cut) = (mode, took_short_cut);
    multigrid
}

/// Many strong edges make large aggregates. Positive entries beside few of them are the mark of a
/// rotated anisotropy.
fn aggregates_well(graph: Graph<'_>, thresholds: &[f32], profile: &Profile) -> bool {
    let degree = graph.strong_degree(thresholds);
    degree >= 3.5 && profile.positive_share < 0.03 * degree
}

fn finish_level(grid: Grid<'_>, layout: Arc<Layout>, step: Step, degree: usize) -> (Level, Coarse) {
    let (r, prolong) = (step.r.view(), Map::Scalars(step.prolong));
    let coarse = Coarse::new(step.coarse, r, grid.scales);
    let m = r.extended(grid.scales.m);
    let (weights, below) = (r.map_entries(|_, i, weight| weight * m[i]), coarse.grid().scales.inverse());
    let restrict = Map::Scalars(Sliced::new(r.with_values(&weights), |c| below[c]));
    drop((m, weights, below, step.r));
    let inverse = grid.scales.inverse();
    let smoother = Smoother::new(Map::Scalars(Sliced::with_layout(grid.a, layout, |i| inverse[i])), degree);
    (Level { smoother, prolong, restrict }, coarse)
}

/// Classical coarsening, unless it would barely shrink the level.
fn interpolate(graph: Graph<'_>, thresholds: &[f32], survey: &Survey) -> Option<Step> {
    let interpolation = Interpolation::new(graph, thresholds, survey);
    let (a, names) = (graph.a, &interpolation.names);
    if 4 * ranks::total(names.own) > 3 * ranks::total(a.rows()) {
        return None;
    }
    let p = interpolation.to_csr(a.rows());
    let r = p.view().transposed();
    let coarse = interpolation.galerkin(a, r.view()).gathered(names, names);
    Some(Step::new(p, r, names, 1.0, coarse))
}

/// Plain aggregation, repeated until the entries thin out. In a well-knit graph they do so only
/// once whole communities have merged, and the levels between would add cost but nothing else.
fn aggregate(graph: Graph<'_>, thresholds: &[f32]) -> Step {
    let transfers = |aggregates: &Aggregates| {
        let p = aggregates.indicator();
        let r = p.view().transposed();
        (p, r)
    };
    let sum = |a: CsrRef<'_>, Aggregates { of, names, .. }: &Aggregates, r: &Csr<'_>| {
        summed(a, r.view(), of).gathered(names, names)
    };
    let mut aggregates = Aggregates::new(graph, thresholds, 1, false);
    let (mut p, mut r) = transfers(&aggregates);
    let mut coarse = sum(graph.a, &aggregates, &r);
    let entries = |a: CsrRef<'_>| ranks::total(a.entries()) as f64;
    if entries(coarse.view()) > 0.55 * entries(graph.a) {
        let mut count = usize::MAX;
        while let now = ranks::total(aggregates.names.own)
            && entries(coarse.view()) > 0.3 * entries(graph.a)
            && now < count - count / 8
        {
            let next = Graph::new(coarse.view());
            let coarser = Aggregates::new(next, &next.thresholds(STRONG_SHARE, |_| true), 1, true);
            (count, aggregates) = (now, aggregates.then(&coarser));
            coarse = sum(next.a, &coarser, &transfers(&coarser).1);
        }
        (p, r) = transfers(&aggregates);
    }
    Step::new(p, r, &aggregates.names, OVERCORRECTION, coarse)
}
