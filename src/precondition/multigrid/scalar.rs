//! The hierarchy for one unknown per node.
//!
//! Plain aggregation is the cheapest way to shrink a matrix, but its error grows with each level
//! and it cannot follow a rotated anisotropy. So it takes the first and dearest step where that is
//! safe, and any step after the matrix has begun to fill in. Classical interpolation does the rest.

use super::aggregate::Aggregates;
use super::classical::Interpolation;
use super::cycle::Multigrid;
use super::galerkin::{galerkin, summed};
use super::level::{Coarsest, Grid, Level, Smoother};
use super::modes::scalar_mode;
use super::strength::Graph;
use super::{COARSEST, Finest, knob};
use crate::runtime::Buffer;
use crate::sparse::{Csr, CsrRef, Survey, anchors, floating_components};

/// An edge is strong if it has this share of the weight of its row's heaviest.
const STRONG_SHARE: f32 = 0.25;
/// A piecewise constant function has too much energy, so its correction comes out too small.
const OVERCORRECTION: f64 = 1.5;

/// One step of coarsening.
struct Step {
    p: Csr<'static>,
    r: Csr<'static>,
    coarse: Csr<'static>,
}

pub(super) fn hierarchy(finest: Finest<'_>, careful: bool) -> Multigrid {
    // In terms of x / mode, the constant is the mode.
    let mode = scalar_mode(finest);
    let rescaled = mode.as_ref().map(|v| finest.a.map_entries(|i, j, value| v[i] * value * v[j]));
    let rescaled = rescaled.as_ref().map(|values| finest.a.with_values(values)).map(|a| (a, Survey::new(a)));
    let (fine, fine_survey) = rescaled.as_ref().map_or((finest.a, finest.survey), |(a, survey)| (*a, survey));

    let (mut levels, mut took_short_cut, mut is_filling_in) = (Vec::new(), false, false);
    let mut coarse: Option<(Csr<'static>, Survey, Buffer<f64>)> = None;
    loop {
        let grid = match &coarse {
            None => Grid {
                a: fine,
                survey: fine_survey,
                noise: &fine_survey.magnitude,
                m: &fine_survey.magnitude,
            },
            Some((a, survey, noise)) => Grid { a: a.view(), survey, noise, m: &survey.magnitude },
        };
        if grid.a.rows() <= COARSEST {
            return Multigrid::from_levels(levels, coarsest(grid), mode, took_short_cut);
        }
        let clock = std::time::Instant::now();
        let graph = Graph::new(grid.a);
        let thresholds = thresholds(graph, grid);
        let is_short_cut = levels.is_empty()
            && !careful
            && finest.profile.positive_share < knob("POS", 0, "0.12")
            && graph.strong_degree(&thresholds) >= knob("SD", 0, "3.5");
        let is_plain = is_short_cut || is_filling_in;
        let step = if is_plain { None } else { interpolate(graph, &thresholds, grid.survey) };
        let (is_plain, Step { p, r, coarse: next }) =
            (step.is_none(), step.unwrap_or_else(|| aggregate(graph, &thresholds)));
        drop(thresholds);
        took_short_cut |= is_short_cut;
        is_filling_in = 2 * next.view().entries() > 3 * grid.a.entries().max(20_000);
        let t1 = clock.elapsed();

        let (r, mut survey) = (r.view(), Survey::new(next.view()));
        let noise = r.map_rows(|c| r.row(c).map(|(i, weight)| weight * grid.noise[i]).sum());
        let sums = survey.excess.iter_mut().zip(noise.iter());
        sums.for_each(|(sum, &noise)| *sum = if Grid::is_significant(sum.abs(), noise) { *sum } else { 0.0 });
        let below = Grid { a: next.view(), survey: &survey, noise: &noise, m: &survey.magnitude };
        let twin = levels.is_empty().then_some(finest.fast.layout());
        let smoother = Smoother::new(
            knob(if is_plain { "PDEG" } else { "DEG" }, levels.len(), if is_plain { "1" } else { "2" })
                as usize,
            1.0,
        );
        let matrix = grid.smoothing_matrix(twin);
        levels.push(Level::new(
            (grid, matrix),
            smoother,
            (p, r),
            below,
            if is_plain { OVERCORRECTION } else { 1.0 },
        ));
        if knob("V", 0, "0") > 0.0 {
            eprintln!(
                "  n {} nnz {} plain {is_plain} pos {:.2} {t1:?} {:?}",
                grid.a.rows(),
                grid.a.entries(),
                finest.profile.positive_share,
                clock.elapsed()
            );
        }
        coarse = Some((next, survey, noise));
    }
}

/// A row that its diagonal dominates needs only smoothing.
fn thresholds(graph: Graph<'_>, grid: Grid<'_>) -> Buffer<f32> {
    graph.thresholds(STRONG_SHARE, |i| {
        grid.is_live(i) && grid.survey.excess[i] < 0.8 * grid.survey.diagonal[i]
    })
}

/// Classical coarsening, unless it would barely shrink the level.
fn interpolate(graph: Graph<'_>, thresholds: &[f32], survey: &Survey) -> Option<Step> {
    let interpolation = Interpolation::new(graph, thresholds, survey);
    if 4 * interpolation.count > 3 * graph.a.rows() {
        return None;
    }
    let p = interpolation.to_csr();
    let r = p.view().transposed();
    let p_row = |j: usize| interpolation.rows[j].entries().map(|(c, weight)| (c, [[weight]]));
    let coarse = galerkin::<1, 1, _>(graph.a.cast(), r.view().cast(), p_row).cast();
    Some(Step { p, r, coarse })
}

/// Plain aggregation, repeated until the entries thin out. In a well-knit graph they do so only
/// once whole communities have merged, and the levels between would add cost but nothing else.
fn aggregate(graph: Graph<'_>, thresholds: &[f32]) -> Step {
    let contract = |a: CsrRef<'_>, aggregates: &Aggregates| {
        let p = aggregates.indicator();
        let r = p.view().transposed();
        Step { coarse: summed(a, r.view(), &aggregates.of), p, r }
    };
    let mut aggregates = Aggregates::new(graph, thresholds);
    let mut step = contract(graph.a, &aggregates);
    while step.coarse.view().entries() as f64 > knob("THIN", 0, "0.4") * graph.a.entries() as f64
        && aggregates.count > COARSEST
    {
        let next = Graph::new(step.coarse.view());
        let coarser = Aggregates::new(next, &next.thresholds(STRONG_SHARE, |_| true));
        aggregates = aggregates.then(&coarser);
        let (coarse, p) = (contract(next.a, &coarser).coarse, aggregates.indicator());
        step = Step { r: p.view().transposed(), p, coarse };
    }
    step
}

fn coarsest(grid: Grid<'_>) -> Coarsest {
    let sorted = grid.a.transposed();
    let floating = floating_components(sorted.view(), &grid.survey.excess);
    Coarsest::new(Grid { a: sorted.view(), ..grid }, &anchors(&floating, grid.noise), 1e-14)
}
