//! [`Blocks`] at its current values, as the driver sees it.

use std::ops::Range;

use super::plan::{Plan, plan};
use super::{Blocks, Jacobians, ParameterId};
use crate::error::{Result, require};
use crate::least_squares::Statistics;
use crate::least_squares::inner::Normal;
use crate::least_squares::local::{Bounds, Subproblem};
use crate::least_squares::model::{Habits, Model, Step};
use crate::least_squares::statistics::selected_inverse;
use crate::least_squares::system::System;
use crate::runtime::simd::vectorized;
use crate::runtime::threads::{self, chunk_len, ranges};
use crate::runtime::{Buffer, List, copied};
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

/// Adds up `f` over the items, on the calling thread if the callbacks need that.
fn total<I: Send>(
    is_serial: bool,
    items: impl ExactSizeIterator<Item = I>,
    f: impl Fn(I) -> Result<f64> + Sync,
) -> Result<f64> {
    if is_serial { items.map(f).sum() } else { threads::map(items, f).into_iter().sum() }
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
        let (trial, system) = (copied(&blocks.values)?, System::new(layout));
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
        self.system.forgo_multigrid();
        let inverse = selected_inverse(&mut self.system, &squares, &chosen)?;
        Ok(Statistics::new(inverse, cost, (self.residuals.len(), n)))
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
        Habits {
            is_wide: self.residuals.len() < self.plan.unknowns,
            first_damping,
            jacobian_error: f64::EPSILON,
            precision: f64::EPSILON,
            ..Habits::default()
        }
    }

    fn cost(&mut self, step: Option<&[f64]>) -> Result<f64> {
        self.is_evaluated = step.is_none();
        let Some(step) = step else { return self.evaluate() };
        self.advance(step)?;
        let (blocks, sources, trial) = (&*self.blocks, &*self.plan.sources, &*self.trial);
        total(blocks.is_serial, self.term_chunks(), |terms| {
            let (mut cost, mut r) = (0.0, List::new());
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
