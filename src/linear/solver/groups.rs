//! Right-hand sides in groups that share each pass over the matrix, and the report on each.

use std::ops::ControlFlow;
use std::time::Instant;

use super::{BATCH, Solver};
use crate::error::{Result, require_finite};
use crate::linear::run::{Run, Work};
use crate::linear::watch::Column;
use crate::report::{Monitor, Progress, Report, Status};
use crate::runtime::ranks;

impl Solver<'_> {
    pub(super) fn run_many(
        &mut self,
        count: usize,
        b: &[f64],
        x: &mut [f64],
        monitor: &mut dyn Monitor,
    ) -> Result<Vec<Report>> {
        self.require_sizes(("b", b), ("x", x), count)?;
        require_finite("b", b, b.len())?;
        if self.options.warm_start {
            require_finite("the starting x", x, x.len())?;
        }
        ranks::require_same("the number of right-hand sides", Some(count))?;
        let (n, mut reports) = (self.system.n, Vec::<Report>::new());
        let can_batch = self.system.matrix().is_some() && self.choice.method.kind().is_some();
        while reports.len() < count {
            // A batch costs about as much as three single solves, however full it is.
            let left = count - reports.len();
            let width = if can_batch && left > 3 { left.min(BATCH) } else { 1 };
            let part = reports.len() * n..(reports.len() + width) * n;
            let (b, x) = (&b[part.clone()], &mut x[part]);
            let was_stopped = reports.iter().rev().take(BATCH).any(|report| report.status == Status::Stopped);
            let monitor =
                if was_stopped { &mut |_: &Progress<'_>| ControlFlow::Break(()) } else { &mut *monitor };
            if width == 1 {
                reports.push(self.run_single(b, x, Some(monitor))?)
            } else {
                reports.extend(self.run_batch(width, b, x, monitor)?)
            }
        }
        Ok(reports)
    }

    pub(super) fn run_single(
        &mut self,
        b: &[f64],
        x: &mut [f64],
        monitor: Option<&mut dyn Monitor>,
    ) -> Result<Report> {
        let (clock, Self { options, system, choice, single, .. }) = (Instant::now(), &mut *self);
        let work = single.get_or_insert_with(|| Work::new(system.n));
        let [column] = Run { system, choice, options, work, monitor }.solve(1, b, x)?;
        let seconds = self.take_seconds(clock, 1);
        Ok(self.report(column, seconds))
    }

    fn run_batch(
        &mut self,
        width: usize,
        b: &[f64],
        x: &mut [f64],
        monitor: &mut dyn Monitor,
    ) -> Result<Vec<Report>> {
        let (clock, Self { options, system, choice, batch, .. }) = (Instant::now(), &mut *self);
        let work = batch.get_or_insert_with(|| Work::new(system.n));
        let columns = Run { system, choice, options, work, monitor: Some(monitor) }.solve(width, b, x)?;
        let seconds = self.take_seconds(clock, width);
        Ok(columns.into_iter().take(width).map(|column| self.report(column, seconds)).collect())
    }

    /// Set-up and solve times for each of `columns` columns.
    fn take_seconds(&mut self, clock: Instant, columns: usize) -> [f64; 2] {
        let rebuilding = std::mem::take(&mut self.choice.seconds);
        let setup = std::mem::take(&mut self.setup_seconds) + rebuilding;
        [setup, clock.elapsed().as_secs_f64() - rebuilding].map(|seconds| seconds / columns as f64)
    }

    fn report(&self, column: Column, [setup_seconds, solve_seconds]: [f64; 2]) -> Report {
        let status = column.status.unwrap_or(Status::Stopped);
        let cause = match (status, column.outside) {
            (Status::MatrixNotPositiveDefinite, _) => self.system.flaw.clone().unwrap_or_default(),
            (Status::Inconsistent, Some(outside)) => format!(
                "{:.1e} of b lies in the matrix's null space (for a Laplacian, b must sum to zero on each \
                 connected component); x is the least-squares answer, which the option project_rhs accepts",
                column.relative(outside)
            ),
            (Status::Inconsistent, None) => {
                "the matrix is singular, and b seems to lie outside its range".into()
            }
            (Status::AccuracyLimit, _) => "rounding error is larger than the tolerance".into(),
            (Status::NotFinite, _) => "a callback gave NaN or infinity, or x is out of range".into(),
            _ => String::new(),
        };
        Report {
            status,
            cause,
            iterations: column.iterations,
            residual: column.relative(column.residual),
            condition_estimate: column.lanczos.condition(),
            history: column.history,
            preconditioner: self.choice.method.kind(),
            reason: self.choice.reason,
            setup_seconds,
            solve_seconds,
        }
    }
}
