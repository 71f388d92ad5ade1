//! Calls the costs, and folds information matrices, losses and manifolds into what they return.

use std::ops::Range;

use super::plan::Plan;
use super::{Blocks, Jacobians, Parameters, Residual};
use crate::error::Result;
use crate::least_squares::system::Layout;
use crate::runtime::{Buffer, List};
use crate::sparse::NONE;

/// Each manifold block's `plus_jacobian`.
#[derive(Default)]
pub(super) struct Charts {
    values: Buffer<f64>,
    /// Where each block's is, unless it is the identity. Empty if there are no manifolds.
    starts: List<Option<usize>>,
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
    pub(super) fn call(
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
    pub(super) fn weigh(&self, residual: &Residual, r: &[f64]) -> (f64, f64) {
        let squares = r.iter().map(|r| r * r).sum();
        let (rho, weight) =
            self.losses.get(residual.loss as usize).map_or((squares, 1.0), |loss| loss.at(squares));
        (0.5 * rho, weight)
    }

    pub(super) fn charts(&self, plan: &Plan) -> Result<Charts> {
        if self.manifolds.is_empty() {
            return Ok(Charts::default());
        }
        let curved = |id: &usize| self.parameters[*id].manifold != NONE && plan.columns[*id] != NONE;
        let len = |id: usize| self.parameters[id].size as usize * self.parameters[id].tangent as usize;
        let ids = || (0..self.parameters.len()).filter(curved);
        let (mut values, mut starts) =
            (Buffer::scratch(ids().map(len).sum()), List::filled(self.parameters.len(), None));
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
        Ok(Charts { values, starts: if at == 0 { List::new() } else { starts } })
    }

    /// Writes the weighted residuals and Jacobian of some terms, and returns their cost.
    #[inline(always)]
    pub(super) fn linearize(
        &self,
        (plan, layout, charts): (&Plan, &Layout, &Charts),
        terms: Range<usize>,
        [mut all_r, mut all_values]: [&mut [f64]; 2],
    ) -> Result<f64> {
        let (mut cost, kept) = (0.0, layout.kept() as u32);
        let (mut spans, mut stored_spans, mut stored) = (List::new(), List::new(), List::new());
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
