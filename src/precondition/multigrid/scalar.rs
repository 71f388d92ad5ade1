//! The hierarchy for one unknown per node.
//!
//! Plain aggregation is the cheapest way to shrink a matrix, but its error grows with each level
//! and it cannot follow a rotated anisotropy. So it takes the first and dearest step where that is
//! safe, and any step after the matrix has begun to fill in. Classical interpolation does the rest.

use super::aggregate::Aggregates;
use super::classical::Interpolation;
use super::cycle::Multigrid;
use super::galerkin::{galerkin, summed};
use super::level::{Coarse, Coarsest, Grid, Level, Smoother};
use super::modes::scalar_mode;
use super::strength::Graph;
use super::{COARSEST, Finest, knob};
use crate::runtime::Buffer;
use crate::sparse::{Csr, Profile, Sliced, Survey};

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
    is_plain: bool,
}

pub(super) fn hierarchy(finest: Finest<'_>, careful: bool) -> Multigrid {
    // In terms of x / mode, the constant is the mode.
    let mode = scalar_mode(finest);
    let values = mode.as_ref().map(|v| finest.a.map_entries(|i, j, value| v[i] * value * v[j]));
    let a = values.as_ref().map_or(finest.a, |values| finest.a.with_values(values));
    let rescaled = values.as_ref().map(|_| Survey::new(a));
    let survey = rescaled.as_ref().unwrap_or(finest.survey);
    let fine = Grid { a, survey, noise: &survey.magnitude, m: &survey.magnitude };

    let (mut levels, mut coarse) = (Vec::new(), None::<Coarse>);
    let (mut took_short_cut, mut is_filling_in) = (false, false);
    while let grid = coarse.as_ref().map_or(fine, Coarse::grid)
        && grid.a.rows() > COARSEST
    {
        let (graph, is_first) = (Graph::new(grid.a), levels.is_empty());
        let thresholds = thresholds(graph, grid);
        let is_short_cut = is_first && !careful && aggregates_well(graph, &thresholds, finest.profile);
        let classical =
            if is_short_cut || is_filling_in { None } else { interpolate(graph, &thresholds, grid.survey) };
        let Step { prolong, r, coarse: next, is_plain } =
            classical.unwrap_or_else(|| aggregate(graph, &thresholds));
        took_short_cut |= is_short_cut;
        is_filling_in = 2 * next.view().entries() > 3 * grid.a.entries().max(20_000);

        let r = r.view();
        let next =
            Coarse::new(next, r.map_rows(|c| r.row(c).map(|(i, weight)| weight * grid.noise[i]).sum()));
        let restrict = next.grid().restriction(r, grid.m);
        // Plain aggregation, not the smoother, limits its level.
        let degree =
            knob(if is_plain { "PDEG" } else { "DEG" }, levels.len(), if is_plain { "1" } else { "2" })
                as usize;
        let smoother = Smoother::new(grid, is_first.then(|| finest.fast.layout()), degree);
        if knob("V", 0, "0") > 0.0 {
            eprintln!(
                "  n {} nnz {} plain {is_plain} pos {:.2}",
                grid.a.rows(),
                grid.a.entries(),
                finest.profile.positive_share
            );
        }
        levels.push(Level { smoother, prolong, restrict });
        coarse = Some(next);
    }
    let mut multigrid = Multigrid::from_levels(
        fine,
        levels,
        Coarsest::new(coarse.as_ref().map_or(fine, Coarse::grid), 1e-14),
    );
    (multigrid.mode, multigrid.took_short_cut) = (mode, took_short_cut);
    multigrid
}

/// Whether the matrix is close to a graph's Laplacian, with enough strong edges for large aggregates.
fn aggregates_well(graph: Graph<'_>, thresholds: &[f32], profile: &Profile) -> bool {
    profile.positive_share < knob("POS", 0, "0.12") && graph.strong_degree(thresholds) >= knob("SD", 0, "3.5")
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
    let (prolong, r) = transfers(&interpolation.to_csr(), 1.0);
    let p_row = |j: usize| interpolation.rows[j].entries().map(|(c, weight)| (c, [[weight]]));
    let coarse = galerkin::<1, 1, _>(graph.a.cast(), r.view().cast(), p_row).cast();
    Some(Step { prolong, r, coarse, is_plain: false })
}

/// Plain aggregation, repeated until the entries thin out. In a well-knit graph they do so only
/// once whole communities have merged, and the levels between would add cost but nothing else.
fn aggregate(graph: Graph<'_>, thresholds: &[f32]) -> Step {
    let mut aggregates = Aggregates::new(graph, thresholds);
    let (mut prolong, mut r) = transfers(&aggregates.indicator(), OVERCORRECTION);
    let mut coarse = summed(graph.a, r.view(), &aggregates.of);
    let is_thicker =
        |coarse: &Csr<'_>, share: f64| coarse.view().entries() as f64 > share * graph.a.entries() as f64;
    if is_thicker(&coarse, knob("THIN", 0, "0.55")) {
        let mut count = usize::MAX;
        while is_thicker(&coarse, knob("THIN2", 0, "0.3")) && aggregates.count < count - count / 8 {
            let next = Graph::new(coarse.view());
            let coarser = Aggregates::new(next, &next.thresholds(STRONG_SHARE, |_| true)).with_singletons();
            (count, aggregates) = (aggregates.count, aggregates.then(&coarser));
            coarse = summed(next.a, coarser.indicator().view().transposed().view(), &coarser.of);
        }
        (prolong, r) = transfers(&aggregates.indicator(), OVERCORRECTION);
    }
    Step { prolong, r, coarse, is_plain: true }
}

fn transfers(p: &Csr<'_>, boost: f64) -> (Sliced<f32>, Csr<'static>) {
    (Sliced::new(p.view(), |_| boost), p.view().transposed())
}
