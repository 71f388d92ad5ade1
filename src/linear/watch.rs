//! The linear solver's stopping rule: the tolerance, the limits, the monitor and the pace.

use std::array::from_fn;

use super::cost::Patience;
use super::fixed::Fixed;
use crate::cg::{Rule, Step};
use crate::lanczos::Lanczos;
use crate::precondition::Diagonal;
use crate::report::{Monitor, Progress, Status};
use crate::runtime::ranks;
use crate::space::Host;

/// ‖r‖ and ‖D⁻¹r‖.
#[derive(Clone, Copy, Default)]
pub(super) struct Norms {
    pub plain: f64,
    pub scaled: f64,
}

/// The convergence test.
#[derive(Clone, Copy, Default)]
pub(super) struct Goal {
    /// Both must be met...
    pub relative: Norms,
    /// ...or else ‖r‖ must be within this.
    pub absolute: f64,
}

impl Goal {
    /// By what factor `r` misses the goal; at most one if it meets it, and NaN never does.
    pub(super) fn miss(&self, r: Norms) -> f64 {
        // A tolerance of −0 must not turn a miss into −∞.
        let ratio = |size: f64, bound: f64| if size == 0.0 { 0.0 } else { size / bound.abs() };
        let (plain, scaled) = (ratio(r.plain, self.relative.plain), ratio(r.scaled, self.relative.scaled));
        if (plain + scaled).is_nan() {
            f64::NAN
        } else {
            plain.max(scaled).min(ratio(r.plain, self.absolute))
        }
    }

    /// The largest ‖r‖ that can meet the goal.
    pub(super) fn plain(&self) -> f64 {
        self.relative.plain.max(self.absolute)
    }
}

/// One right-hand side's progress. Norms are those of the scaled system.
#[derive(Default)]
pub(super) struct Column {
    /// What x must be multiplied by, for the caller.
    pub x_scale: f64,
    pub b_norm: f64,
    /// For the recomputed residual.
    pub goal: Goal,
    /// For the recurrence, in this pass of CG.
    pub aim: Goal,
    /// The norm of the part of b that no x can match, once it is to be left out of the test.
    pub outside: Option<f64>,
    /// The latest recomputed norms, less any part left out.
    pub checked: Norms,
    /// The latest recomputed ‖b − Ax‖.
    pub residual: f64,
    /// Passes in a row that gained little.
    pub stalls: usize,
    pub iterations: usize,
    pub history: Vec<f64>,
    pub lanczos: Lanczos,
    pub status: Option<Status>,
}

impl Column {
    /// The least ‖r‖ that CG has tracked.
    pub(super) fn least_residual(&self) -> f64 {
        self.history.iter().copied().fold(f64::INFINITY, f64::min) * self.b_norm
    }

    pub(super) fn relative(&self, norm: f64) -> f64 {
        if self.b_norm == 0.0 { 0.0 } else { norm / self.b_norm }
    }
}

/// The rule for one pass of CG.
pub(super) struct Watch<'w, 'm, const K: usize> {
    pub columns: &'w mut [Column; K],
    pub inverse_diagonal: Option<&'w Diagonal>,
    pub fixed: &'w Fixed,
    pub max_iterations: usize,
    pub monitor: Option<&'w mut (dyn Monitor + 'm)>,
    pub patience: Option<Patience>,
    /// Steps taken in this pass.
    pub steps: usize,
    pub max_steps: usize,
    pub interruption: Option<Interruption>,
    /// Whether ‖r‖ has met its aim, so that ‖D⁻¹r‖ is wanted at every step.
    pub is_near: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Interruption {
    Monitor,
    /// A stronger preconditioner may finish sooner than this many more steps would.
    Slow(f64),
}

impl<const K: usize> Rule<Host<K>, K> for Watch<'_, '_, K> {
    fn finished(&mut self, space: &Host<K>, steps: [Option<Step>; K], x: &[f64], r: &[f64]) -> [bool; K] {
        self.steps += 1;
        // ‖D⁻¹r‖ takes a pass over r, so it is first found when all else says that we are done.
        let mut scaled = self.is_near.then(|| steps.map(|step| step.map_or(0.0, |step| step.extra)));
        let norms = || ranks::sum(self.inverse_diagonal.map_or([0.0; K], |d| d.scaled_squares(space, r)));
        let finished = from_fn(|k| {
            let (column, Some(step)) = (&mut self.columns[k], steps[k]) else { return true };
            let plain = step.residual_squared.sqrt();
            column.iterations += 1;
            column.history.push(column.relative(plain));
            column.lanczos.push(&step);
            let met = plain <= column.aim.plain()
                && column.aim.miss(Norms { plain, scaled: scaled.get_or_insert_with(norms)[k].sqrt() })
                    <= 1.0;
            if let Some(patience) = self.patience.filter(|_| !met) {
                let pass = &column.history[column.history.len() - 1 - self.steps..];
                let slow = patience.exhausted(pass, column.relative(column.aim.plain()));
                self.interruption = self.interruption.or(slow.map(Interruption::Slow));
            }
            met || column.iterations >= self.max_iterations || !plain.is_finite()
        });
        self.is_near = scaled.is_some();
        if ranks::any_soon(self.is_stopped(x)) {
            self.interruption = Some(Interruption::Monitor);
        }
        finished.map(|finished| finished || self.interruption.is_some() || self.steps >= self.max_steps)
    }

    fn extra_sum(&mut self, space: &Host<K>, r: &[f64]) -> [f64; K] {
        self.inverse_diagonal.filter(|_| self.is_near).map_or([0.0; K], |d| d.scaled_squares(space, r))
    }
}

impl<const K: usize> Watch<'_, '_, K> {
    /// Shows the monitor the column that has gone furthest.
    fn is_stopped(&mut self, x: &[f64]) -> bool {
        let Some(monitor) = &mut self.monitor else { return false };
        let k = (0..K).rev().max_by_key(|&k| self.columns[k].iterations).unwrap_or_default();
        let Column { iterations, history, x_scale, .. } = &self.columns[k];
        let write_x = |out: &mut [f64]| {
            out.iter_mut().zip(x.as_chunks::<K>().0).for_each(|(out, x)| *out = x[k] * x_scale);
            self.fixed.write(out);
        };
        let progress = Progress {
            iteration: *iterations,
            residual: history[*iterations],
            value: f64::NAN,
            write_x: &write_x,
        };
        monitor.observe(&progress).is_break()
    }
}
