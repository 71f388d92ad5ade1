//! [`Blocks`] at its current values: evaluation, and steps on manifolds.

use std::ops::Range;

use super::plan::{Plan, plan};
use super::{Blocks, Jacobians, ParameterId, Parameters, Residual};
use crate::error::{Result, require};
use crate::least_squares::Statistics;
use crate::least_squares::driver::{Habits, Model, Step};
use crate::least_squares::inner::Normal;
use crate::least_squares::local::{Bounds, Subproblem};
use crate::least_squares::statistics::selected_inverse;
use crate::least_squares::system::{Layout, System};
use crate::runtime::Buffer;
use crate::runtime::simd::vectorized;
use crate::runtime::threads::{self, chunk_len, ranges};
use crate::sparse::NONE;

pub(super) struct BlockModel<'a> {
    blocks: &'a mut Blocks,
    plan: Plan,
    system: System,
    trial: Vec<f64>,
    residuals: Buffer<f64>,
    position: Buffer<f64>,
    bounds: Option<[Buffer<f64>; 2]>,
    /// Whether the Jacobian was found together with the last cost.
    is_evaluated: bool,
}

/// Each manifold block's `plus_jacobian`.
#[derive(Default)]
struct Charts {
    values: Buffer<f64>,
    /// Where each block's is, unless it is the identity. Empty if there are no manifolds.
    starts: Vec<Option<usize>>,
}

/// Adds up `f` over the items, on the calling thread if the callbacks need that.
fn total<I: Send>(
    is_serial: bool,
    items: impl ExactSizeIterator<Item = I>,
    f: impl Fn(I) -> Result<f64> + Sync,
) -> Result<f64> {
    if is_serial { items.map(f).sum() } else { threads::map(items, f).into_iter().sum() }
}

/// a ← U a, for upper triangular U and `a` with `width` columns.
#[inline(always)]
fn whiten(u: &[f64], rows: usize, a: &mut [f64], width: usize) {
    #[inline(always)]
    fn sized(u: &[f64], rows: usize, a: &mut [f64], width: usize) {
        let (u, a) = (&u[..rows * rows], &mut a[..rows * width]);
        for i in 0..rows {
            for j in 0..width {
                a[i * width + j] = (i..rows).map(|k| u[i * rows + k] * a[k * width + j]).sum();
            }
        }
    }
    match (rows, width) {
        (3, 1) => sized(u, 3, a, 1),
        (3, 3) => sized(u, 3, a, 3),
        (6, 1) => sized(u, 6, a, 1),
        (6, 6) => sized(u, 6, a, 6),
        _ => sized(u, rows, a, width),
    }
}

/// out ← a · chart, where the chart is `size` by `tangent`.
#[inline(always)]
fn chain(a: &[f64], chart: &[f64], (size, tangent): (usize, usize), out: &mut [f64]) {
    #[inline(always)]
    fn sized(a: &[f64], chart: &[f64], size: usize, tangent: usize, out: &mut [f64]) {
        for (a, out) in a.chunks_exact(size).zip(out.chunks_exact_mut(tangent)) {
            out.fill(0.0);
            for (a, row) in a.iter().zip(chart[..size * tangent].chunks_exact(tangent)) {
                for (out, c) in out.iter_mut().zip(row) {
                    *out += a * c;
                }
            }
        }
    }
    match (size, tangent) {
        (7, 6) => sized(a, chart, 7, 6, out),
        _ => sized(a, chart, size, tangent, out),
    }
}

impl Blocks {
    #[inline(always)]
    fn call(
        &self,
        residual: &Residual,
        values: &[f64],
        r: &mut [f64],
        jacobians: &mut Jacobians<'_>,
    ) -> Result<()> {
        let x = Parameters { values, blocks: &self.parameters, ids: self.links_of(residual) };
        self.families[usize::from(residual.family)].1.evaluate(residual.member, &x, r, jacobians)?;
        if residual.root != NONE {
            whiten(&self.roots[residual.root as usize..], r.len(), r, 1);
        }
        Ok(())
    }

    /// The block's cost, and the weight that its loss gives to its squared residuals.
    #[inline(always)]
    fn weigh(&self, residual: &Residual, r: &[f64]) -> (f64, f64) {
        let squares = r.iter().map(|r| r * r).sum();
        let (rho, weight) =
            self.losses.get(residual.loss as usize).map_or((squares, 1.0), |loss| loss.at(squares));
        (0.5 * rho, weight)
    }

    fn charts(&self, plan: &Plan) -> Result<Charts> {
        if self.manifolds.is_empty() {
            return Ok(Charts::default());
        }
        let curved = |id: &usize| self.parameters[*id].manifold != NONE && plan.columns[*id] != NONE;
        let len = |id: usize| self.parameters[id].size as usize * self.parameters[id].tangent as usize;
        let ids = || (0..self.parameters.len()).filter(curved);
        let (mut values, mut starts) =
            (Buffer::scratch(ids().map(len).sum()), vec![None; self.parameters.len()]);
        let mut at = 0;
        for id in ids() {
            let (parameter, chart) = (&self.parameters[id], &mut values[at..at + len(id)]);
            chart.fill(0.0);
            self.manifolds[parameter.manifold as usize]
                .plus_jacobian(&self.values[parameter.span()], chart)?;
            let is_unit =
                |(i, row): (usize, &[f64])| row.iter().enumerate().all(|(j, &c)| c == f64::from(i == j));
            if parameter.size != parameter.tangent
                || !chart.chunks(parameter.size as usize).enumerate().all(is_unit)
            {
                (starts[id], at) = (Some(at), at + len(id));
            }
        }
        Ok(Charts { values, starts: if at == 0 { Vec::new() } else { starts } })
    }

    /// Writes the weighted residuals and Jacobian of some terms, and returns their cost.
    #[inline(always)]
    fn linearize(
        &self,
        (plan, layout, charts): (&Plan, &Layout, &Charts),
        terms: Range<usize>,
        [mut all_r, mut all_values]: [&mut [f64]; 2],
    ) -> Result<f64> {
        let (mut cost, kept) = (0.0, layout.kept() as u32);
        let (mut spans, mut stored_spans, mut stored) = (Vec::new(), Vec::new(), Vec::new());
        for t in terms {
            let (residual, term) = (&self.residuals[plan.sources[t] as usize], layout.terms[t]);
            let (rows, ids) = (residual.rows as usize, self.links_of(residual));
            let r = all_r.split_off_mut(..rows).unwrap_or_default();
            let values =
                all_values.split_off_mut(..(layout.terms[t + 1].at - term.at) as usize).unwrap_or_default();
            let mut at = if term.point == NONE { 0 } else { rows * layout.point_size };
            spans.resize(ids.len(), 0..0);
            for (span, &id) in spans.iter_mut().zip(ids) {
                *span = match plan.columns[id as usize] {
                    NONE => 0..0,
                    column if column >= kept => 0..rows * layout.point_size,
                    _ => {
                        let len = rows * self.parameters[id as usize].tangent as usize;
                        at += len;
                        at - len..at
                    }
                };
            }
            if charts.starts.is_empty() {
                self.call(residual, &self.values, r, &mut Jacobians { values, spans: &spans })?;
            } else {
                let (blocks, mut end) =
                    (|| ids.iter().map(|&id| (id as usize, &self.parameters[id as usize])), 0);
                stored_spans.clear();
                stored_spans.extend(blocks().zip(&spans).map(|((_, parameter), span)| {
                    let len = if span.is_empty() { 0 } else { rows * parameter.size as usize };
                    end += len;
                    end - len..end
                }));
                stored.resize(end, 0.0);
                self.call(
                    residual,
                    &self.values,
                    r,
                    &mut Jacobians { values: &mut stored, spans: &stored_spans },
                )?;
                for ((id, parameter), (from, to)) in blocks().zip(stored_spans.iter().zip(&spans)) {
                    let (from, to) = (&stored[from.clone()], &mut values[to.clone()]);
                    match charts.starts[id] {
                        Some(at) => chain(
                            from,
                            &charts.values[at..],
                            (parameter.size as usize, parameter.tangent as usize),
                            to,
                        ),
                        None => to.copy_from_slice(from),
                    }
                }
            }
            if residual.root != NONE {
                for span in &spans {
                    whiten(
                        &self.roots[residual.root as usize..],
                        rows,
                        &mut values[span.clone()],
                        span.len() / rows,
                    );
                }
            }
            let (own_cost, weight) = self.weigh(residual, r);
            if weight != 1.0 {
                let root = weight.sqrt();
                for value in r.iter_mut().chain(values) {
                    *value *= root;
                }
            }
            cost += own_cost;
        }
        Ok(cost)
    }
}

impl<'a> BlockModel<'a> {
    pub(super) fn new(blocks: &'a mut Blocks) -> Result<Self> {
        let (plan, layout) = plan(blocks)?;
        let bounds = (!blocks.bounds.is_empty()).then(|| {
            [(0, f64::NEG_INFINITY), (1, f64::INFINITY)].map(|(side, none)| {
                let mut all = Buffer::filled(plan.unknowns, none);
                for (&id, given) in blocks.bounds.iter().filter(|(id, _)| plan.columns[**id] != NONE) {
                    all[plan.columns[id] as usize..][..given[side].len()].copy_from_slice(&given[side]);
                }
                all
            })
        });
        let (residuals, position) =
            (Buffer::scratch(layout.end().row as usize), Buffer::scratch(plan.unknowns));
        let (trial, system) = (blocks.values.clone(), System::new(layout));
        Ok(Self { blocks, plan, system, trial, residuals, position, bounds, is_evaluated: false })
    }

    fn term_chunks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone + use<> {
        let terms = self.plan.sources.len();
        ranges(terms, chunk_len(terms, 4 * self.system.values.len()))
    }

    /// Finds the residuals and the Jacobian at the current values, and returns the cost.
    fn evaluate(&mut self) -> Result<f64> {
        let (chunks, blocks, plan, layout) =
            (self.term_chunks(), &*self.blocks, &self.plan, &self.system.layout);
        let charts = blocks.charts(plan)?;
        let ends = || chunks.clone().map(|terms| (layout.terms[terms.start], layout.terms[terms.end]));
        let r = threads::split(&mut self.residuals, ends().map(|(a, b)| (b.row - a.row) as usize));
        let values = threads::split(&mut self.system.values, ends().map(|(a, b)| (b.at - a.at) as usize));
        total(blocks.is_serial, chunks.clone().zip(r.zip(values)), |(terms, (r, values))| {
            vectorized(
                #[inline(always)]
                || blocks.linearize((plan, layout, &charts), terms, [r, values]),
            )
        })
    }

    /// Writes the values after `step` into `trial`.
    fn advance(&mut self, step: &[f64]) -> Result<()> {
        let (blocks, columns, count) = (&*self.blocks, &*self.plan.columns, self.blocks.parameters.len());
        let bounds = self.bounds.as_ref().map(|[lower, upper]| Bounds { lower, upper });
        let chunks = ranges(count, chunk_len(count, 4 * blocks.values.len()));
        let covered = |ids: Range<usize>| {
            blocks.parameters[ids.end - 1].span().end - blocks.parameters[ids.start].span().start
        };
        let trials = threads::split(&mut self.trial, chunks.clone().map(covered));
        total(blocks.is_serial, chunks.zip(trials), |(ids, mut trial)| {
            for (parameter, &column) in blocks.parameters[ids.clone()].iter().zip(&columns[ids]) {
                let (x, j) = (&blocks.values[parameter.span()], column as usize);
                let out = trial.split_off_mut(..x.len()).unwrap_or_default();
                if column == NONE {
                    continue;
                }
                let delta = &step[j..j + parameter.tangent as usize];
                match (blocks.manifolds.get(parameter.manifold as usize), bounds) {
                    (Some(manifold), _) => manifold.plus(x, delta, out)?,
                    (None, None) => out.iter_mut().zip(x).zip(delta).for_each(|((out, x), d)| *out = x + d),
                    (None, Some(bounds)) => {
                        (0..x.len()).for_each(|k| out[k] = bounds.moved(j + k, x[k], delta[k]))
                    }
                }
            }
            Ok(0.0)
        })
        .map(drop)
    }

    pub(super) fn statistics(&mut self, ids: &[ParameterId]) -> Result<Statistics> {
        let (cost, n) = (self.cost(None)?, self.plan.unknowns);
        let (mut gradient, mut squares) = (Buffer::scratch(n), Buffer::scratch(n));
        self.linearize(&mut gradient, &mut squares)?;
        require!(
            cost.is_finite() && squares.iter().all(|s| s.is_finite()),
            "a residual or derivative is NaN or infinite"
        );
        let unknowns = |id: &ParameterId| {
            (self.plan.columns[id.0] as usize..).take(self.blocks.parameters[id.0].tangent as usize)
        };
        let chosen: Vec<usize> = ids.iter().flat_map(unknowns).collect();
        let (inverse, undetermined) = selected_inverse(&mut self.system, &squares, &chosen)?;
        Ok(Statistics::new(inverse, undetermined, None, (cost, self.residuals.len().saturating_sub(n))))
    }
}

impl Model for BlockModel<'_> {
    fn position(&self) -> &[f64] {
        &self.position
    }

    fn parameters(&self) -> &[f64] {
        &self.blocks.values
    }

    fn bounds(&self) -> Option<Bounds<'_>> {
        self.bounds.as_ref().map(|[lower, upper]| Bounds { lower, upper })
    }

    fn habits(&self) -> Habits {
        // Graphs have soft modes that any damping holds back, while points need some from the start.
        let first_damping = if self.system.layout.point_size > 0 { 3e-5 } else { 1e-12 };
        Habits { first_damping, jacobian_error: f64::EPSILON, precision: f64::EPSILON, ..Habits::default() }
    }

    fn cost(&mut self, step: Option<&[f64]>) -> Result<f64> {
        self.is_evaluated = step.is_none();
        let Some(step) = step else { return self.evaluate() };
        self.advance(step)?;
        let (blocks, sources, trial) = (&*self.blocks, &*self.plan.sources, &*self.trial);
        total(blocks.is_serial, self.term_chunks(), |terms| {
            let (mut cost, mut r) = (0.0, Vec::new());
            for residual in sources[terms].iter().map(|&id| &blocks.residuals[id as usize]) {
                r.resize(residual.rows as usize, 0.0);
                blocks.call(residual, trial, &mut r, &mut Jacobians { values: &mut [], spans: &[] })?;
                cost += blocks.weigh(residual, &r).0;
            }
            Ok(cost)
        })
    }

    fn accept(&mut self) {
        std::mem::swap(&mut self.blocks.values, &mut self.trial);
    }

    fn linearize(&mut self, gradient: &mut [f64], squares: &mut [f64]) -> Result<()> {
        if !std::mem::take(&mut self.is_evaluated) {
            self.evaluate()?;
        }
        self.system.linearize(&self.residuals, gradient, squares);
        // On a manifold the stored values still tell how finely a step can be resolved.
        for (parameter, &column) in self.blocks.parameters.iter().zip(self.plan.columns.iter()) {
            if column != NONE {
                let position = &mut self.position[column as usize..][..parameter.tangent as usize];
                for (position, &x) in position.iter_mut().zip(&self.blocks.values[parameter.span()]) {
                    *position = if parameter.manifold == NONE { x } else { x.abs().max(1.0) };
                }
            }
        }
        Ok(())
    }

    fn solve(&mut self, problem: &Subproblem<'_>, step: &mut [f64]) -> Result<Step> {
        self.system.step(problem, step)
    }

    fn decrease(&mut self, gradient: &[f64], step: &[f64]) -> Result<f64> {
        self.system.decrease(gradient, step)
    }
}
