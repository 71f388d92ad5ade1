//! One solve: passes of CG, each followed by a check on the recomputed residual.

use std::array::from_fn;

use super::choice::Choice;
use super::system::System;
use super::watch::{Column, Goal, Interruption, Norms, Watch};
use crate::cg::{Cg, Ending};
use crate::error::{Result, require, require_finite};
use crate::operator::Operator;
use crate::options::Options;
use crate::report::{Monitor, Status};
use crate::runtime::simd::{lanes, normalizer};
use crate::runtime::{Buffer, ranks, threads};
use crate::space::{Host, Space};

/// A pass ends once it has cut the residual by this much. Beyond that the recurrence is fiction.
const DEEPEST_PASS: f64 = 1e-15;
/// The same, on a matrix that is rounded to single precision.
const DEEPEST_ROUNDED_PASS: f64 = 1e-6;
/// A pass that needs more steps than this shows a matrix too ill conditioned to be rounded.
const LONGEST_ROUNDED_PASS: usize = 150;

/// The vectors of a solve with `K` columns, kept for the next.
pub(super) struct Work<const K: usize> {
    space: Host<K>,
    b: Buffer<f64>,
    x: Buffer<f64>,
    pub cg: Cg<Host<K>, K>,
}

impl<const K: usize> Work<K> {
    pub(super) fn new(n: usize) -> Self {
        let space = Host::new(n);
        let [b, x, r, p, q] = from_fn(|_| Buffer::scratch(n * K));
        Self { space, b, x, cg: Cg::from_vectors([r, p, q]) }
    }
}

pub(super) struct Run<'r, 'a, 'm, const K: usize> {
    pub system: &'r mut System<'a>,
    pub choice: &'r mut Choice<'a>,
    pub options: &'r Options,
    pub work: &'r mut Work<K>,
    pub monitor: Option<&'r mut (dyn Monitor + 'm)>,
}

impl<const K: usize> Run<'_, '_, '_, K> {
    /// Solves for `width` right-hand sides, at most `K`, stored one after another. `x` is written only at the
    /// end, so an error leaves it as it was.
    pub(super) fn solve(mut self, width: usize, b: &[f64], x: &mut [f64]) -> Result<[Column; K]> {
        let mut columns = self.load_rhs(width, b)?;
        self.start(&mut columns, x)?;
        if columns.iter().any(|column| column.status.is_none()) {
            self.choice.review(self.system);
        }
        while columns.iter().any(|column| column.status.is_none()) {
            let before = columns.each_ref().map(|column| column.checked);
            let (endings, interruption) = self.pass(&mut columns)?;
            self.check(&mut columns)?;
            let endings =
                if self.blames_rounding(&columns, endings) { [Ending::Satisfied; K] } else { endings };
            let trouble: [Option<Status>; K] = from_fn(|k| trouble(&mut columns[k], before[k], endings[k]));

            let is_open =
                |column: &Column| column.status.is_none() && column.iterations < self.max_iterations();
            let wanted = match interruption {
                Some(Interruption::Monitor) => None,
                Some(Interruption::Slow(steps)) => Some(steps),
                None => trouble.iter().flatten().any(|&status| is_curable(status)).then_some(f64::INFINITY),
            };
            let wanted = wanted.filter(|_| columns.iter().any(is_open));
            let changed = wanted.is_some_and(|steps| self.choice.strengthen(self.system, steps));
            for (column, trouble) in
                columns.iter_mut().zip(trouble).filter(|(column, _)| column.status.is_none())
            {
                if changed {
                    column.stalls = 0;
                    column.lanczos.clear();
                }
                let stopped = (interruption == Some(Interruption::Monitor)).then_some(Status::Stopped);
                let limit = (column.iterations >= self.max_iterations()).then_some(Status::IterationLimit);
                column.status =
                    stopped.or(trouble.filter(|&status| !(changed && is_curable(status)))).or(limit);
            }
        }
        self.store(&mut columns[..width], x);
        Ok(columns)
    }

    /// Gives up the rounded matrix if the last pass on it did not get where it aimed.
    fn blames_rounding(&mut self, columns: &[Column; K], endings: [Ending; K]) -> bool {
        let arrived =
            |k: usize| endings[k] == Ending::Satisfied && columns[k].aim.miss(columns[k].checked) <= 10.0;
        let is_blamed =
            self.system.is_rounded() && !(0..K).all(|k| columns[k].status.is_some() || arrived(k));
        if is_blamed {
            self.system.stop_rounding();
        }
        is_blamed
    }

    fn max_iterations(&self) -> usize {
        self.options.max_iterations.unwrap_or(self.system.total.saturating_mul(10).max(1000))
    }

    /// Brings in b, less the fixed unknowns' part and scaled to a safe size, and sets the goals.
    fn load_rhs(&mut self, width: usize, given: &[f64]) -> Result<[Column; K]> {
        let (Work { space, b, cg, .. }, n) = (&mut *self.work, self.system.n);
        interleave::<K>(given, n, b);
        let mut largest = space.largest(b);
        if largest.iter().any(|size| !size.is_finite()) {
            given.chunks(n).try_for_each(|b| require_finite("b", b, n))?;
        }
        if self.system.fixed.exist {
            let (held, lift) = (&mut cg.p[..n], &mut cg.q[..n]);
            held.fill(0.0);
            self.system.fixed.write(held);
            self.system.multiply(held, lift)?;
            let rows = b.as_chunks_mut::<K>().0.iter_mut().zip(lift);
            rows.for_each(|(b, lift)| b[..width].iter_mut().for_each(|b| *b -= *lift));
            self.system.fixed.clear::<K>(b);
            largest = space.largest(b);
            require!(largest.iter().all(|size| size.is_finite()), "A times the fixed values is not finite");
        }
        let scales = ranks::max(largest).map(normalizer);
        scale(b, scales);

        let (norms, Options { rtol, atol, .. }) = (norms(self.system, space, b), self.options);
        let outside = self.system.null_space.measure::<K>(b);
        Ok(from_fn(|k| {
            let relative = Norms { plain: rtol * norms[k].plain, scaled: rtol * norms[k].scaled };
            let goal = Goal { relative, absolute: atol * scales[k] };
            // Rounding alone leaves a little of b outside the range, whatever the tolerance.
            let is_outside = outside[k] > goal.plain().max(1e-14 * norms[k].plain);
            Column {
                x_scale: self.system.scale() / scales[k],
                b_norm: norms[k].plain,
                goal,
                outside: (is_outside || self.options.project_rhs).then_some(outside[k]),
                ..Column::default()
            }
        }))
    }

    /// Sets x and r to their starting values, and settles the columns that need no iteration.
    fn start(&mut self, columns: &mut [Column; K], given: &[f64]) -> Result<()> {
        let (Work { space, b, x, cg }, n) = (&mut *self.work, self.system.n);
        if self.options.warm_start {
            given.chunks(n.max(1)).try_for_each(|x| require_finite("the starting x", x, n))?;
            interleave::<K>(given, n, x);
            scale(
                x,
                columns
                    .each_ref()
                    .map(|column| if column.b_norm == 0.0 { 0.0 } else { 1.0 / column.x_scale }),
            );
            self.check(columns)?;
            // A start this much worse than zero would drown the answer in its rounding error.
            let is_usable = |column: &Column| column.residual <= 1e8 * column.b_norm;
            if !columns.iter().all(is_usable) {
                let keep = columns.each_ref().map(is_usable);
                for x in self.work.x.as_chunks_mut::<K>().0 {
                    *x = lanes(|k| if keep[k] { x[k] } else { 0.0 });
                }
                self.check(columns)?;
            }
        } else {
            threads::for_chunks(x, |_, x| x.fill(0.0));
            space.copy(b, &mut cg.r);
            self.judge(columns);
        }
        for column in columns {
            column.history.push(column.relative(column.residual));
            let flaw = self.system.flaw.as_ref().map(|_| Status::MatrixNotPositiveDefinite);
            column.status =
                column.status.or(flaw).or((self.max_iterations() == 0).then_some(Status::IterationLimit));
        }
        Ok(())
    }

    fn pass(&mut self, columns: &mut [Column; K]) -> Result<([Ending; K], Option<Interruption>)> {
        if self.choice.work > 0 || self.choice.method.kind().is_none() {
            // A strong preconditioner would make each restart dear.
            self.system.stop_rounding();
        }
        let (depth, max_steps) = if self.system.is_rounded() {
            (DEEPEST_ROUNDED_PASS, LONGEST_ROUNDED_PASS)
        } else {
            (DEEPEST_PASS, usize::MAX)
        };
        for column in columns.iter_mut() {
            // After a near miss, aim lower, so that the next check does not miss narrowly again.
            let margin =
                if column.iterations > 0 && column.goal.miss(column.checked) < 10.0 { 0.3 } else { 1.0 };
            let Goal { relative: Norms { plain, scaled }, absolute } = column.goal;
            let plain = (margin * plain).max(depth * column.checked.plain);
            let scaled = (margin * scaled).max(depth * column.checked.scaled);
            column.aim = Goal { relative: Norms { plain, scaled }, absolute: margin * absolute };
        }
        let starts = columns.each_ref().map(|column| column.iterations);
        let active = columns.each_ref().map(|column| column.status.is_none());
        let mut watch = Watch {
            max_iterations: self.max_iterations(),
            columns,
            inverse_diagonal: self.system.inverse_diagonal.as_ref(),
            fixed: &self.system.fixed,
            monitor: self.monitor.as_deref_mut(),
            patience: self.choice.patience(),
            steps: 0,
            max_steps,
            interruption: None,
            is_near: false,
        };
        let Work { space, x, cg, .. } = &mut *self.work;
        let endings = cg.iterate(
            space,
            &mut self.system.map,
            self.choice.method.operator::<K>(),
            x,
            active,
            &mut watch,
        )?;
        if watch.interruption.is_none() {
            for (column, start) in watch.columns.iter().zip(starts) {
                let pass = &column.history[start..];
                self.choice.record(pass.len() - 1, (pass[0] / pass[pass.len() - 1]).log10().clamp(0.0, 8.0));
            }
        }
        Ok((endings, watch.interruption))
    }

    /// Recomputes r = b − Ax from the x that would be returned, and judges it.
    fn check(&mut self, columns: &mut [Column; K]) -> Result<()> {
        let Work { space, b, x, cg } = &mut *self.work;
        self.system.null_space.remove::<K>(x);
        self.system.fixed.clear::<K>(x);
        Operator::<Host<K>, K>::apply(&mut self.system.map, x, &mut cg.r)?;
        space.axpby([1.0; K], b, [-1.0; K], &mut cg.r);
        self.judge(columns);
        Ok(())
    }

    /// Tests the residual, and leaves it ready for CG: without any null part that could matter.
    fn judge(&mut self, columns: &mut [Column; K]) {
        let (space, r) = (&self.work.space, &mut *self.work.cg.r);
        let whole = norms(self.system, space, r);
        let null = self.system.null_space.measure::<K>(r);
        // CG may pile the null part onto one unknown, where its norm is √n times as large. Spreading
        // a harmless one over all unknowns could instead upset the rows with small diagonals.
        let matters =
            from_fn(|k| null[k] * (self.system.total as f64).sqrt() > 0.1 * columns[k].goal.plain());
        self.system.null_space.remove_measured::<K>(r, matters);
        let inside = if matters.contains(&true) { norms(self.system, space, r) } else { whole };
        for (k, column) in columns.iter_mut().enumerate().filter(|(_, column)| column.status.is_none()) {
            column.residual = whole[k].plain;
            column.checked = if column.outside.is_some() { inside[k] } else { whole[k] };
            if column.goal.miss(column.checked) <= 1.0 {
                let consistent = column.outside.is_none() || self.options.project_rhs;
                column.status = Some(if consistent { Status::Converged } else { Status::Inconsistent });
            } else if inside[k].plain == 0.0 {
                column.status = Some(Status::AccuracyLimit);
            }
        }
    }

    /// Writes out x, or zero if x is out of range or a breakdown has left it worse than that.
    fn store(&mut self, columns: &mut [Column], out: &mut [f64]) {
        let (x, largest) =
            (self.work.x.as_chunks::<K>().0, ranks::max(self.work.space.largest(&self.work.x)));
        for (k, column) in columns.iter_mut().enumerate() {
            let out = &mut out[k * x.len()..][..x.len()];
            let size = largest[k] * column.x_scale;
            if !(size.is_finite() && (size >= 1e-300 || largest[k] == 0.0) && column.residual.is_finite()) {
                (column.status, column.residual) = (Some(Status::NotFinite), f64::INFINITY);
            }
            // Short of a breakdown, the last iterate has the least energy even if its residual is large.
            let broke_down = matches!(
                column.status,
                Some(Status::NotFinite | Status::Inconsistent | Status::MatrixNotPositiveDefinite)
            );
            if !(broke_down && column.residual > column.b_norm) {
                threads::for_chunks(out, |rows, out| {
                    out.iter_mut().zip(&x[rows]).for_each(|(out, x)| *out = x[k] * column.x_scale);
                });
            } else {
                out.fill(0.0);
                column.residual = column.b_norm;
            }
            let is_inconsistent = column.outside.is_some() && !self.options.project_rhs;
            if is_inconsistent && column.status == Some(Status::AccuracyLimit) {
                column.status = Some(Status::Inconsistent);
            }
            self.system.fixed.write(out);
        }
    }
}

/// Why an unconverged column cannot go on as it is, if that is so.
fn trouble(column: &mut Column, before: Norms, ending: Ending) -> Option<Status> {
    if column.status.is_some() {
        return None;
    }
    let gained = column.checked.plain < 0.7 * before.plain || column.checked.scaled < 0.7 * before.scaled;
    column.stalls += usize::from(!gained);
    match ending {
        Ending::NotFinite => Some(Status::NotFinite),
        _ if !column.residual.is_finite() => Some(Status::NotFinite),
        // Such growth takes a direction that is null to rounding, and the sign there means nothing.
        Ending::NegativeCurvature if column.checked.plain > 1e4 * column.least_residual() => {
            Some(Status::Inconsistent)
        }
        Ending::NegativeCurvature => Some(Status::MatrixNotPositiveDefinite),
        Ending::IndefinitePreconditioner => Some(Status::PreconditionerNotPositiveDefinite),
        Ending::NoCurvature if !gained => Some(Status::Inconsistent),
        _ if column.stalls >= 3 => Some(Status::AccuracyLimit),
        _ => None,
    }
}

/// Whether the preconditioner may be to blame.
fn is_curable(status: Status) -> bool {
    matches!(status, Status::PreconditionerNotPositiveDefinite | Status::NotFinite)
}

fn norms<const K: usize>(system: &System<'_>, space: &Host<K>, v: &[f64]) -> [Norms; K] {
    let scaled = system.inverse_diagonal.as_ref().map_or([0.0; K], |d| d.scaled_squares(space, v));
    let [plain, scaled] = space.reduce([space.dot(v, v), scaled]);
    from_fn(|k| Norms { plain: plain[k].sqrt(), scaled: scaled[k].sqrt() })
}

/// Interleaves vectors of `n` entries, padding with zero columns.
fn interleave<const K: usize>(vectors: &[f64], n: usize, out: &mut [f64]) {
    threads::for_chunks(out.as_chunks_mut::<K>().0, |rows, out| {
        for k in 0..K {
            match vectors.get(k * n + rows.start..k * n + rows.end) {
                Some(column) => out.iter_mut().zip(column).for_each(|(out, &value)| out[k] = value),
                None => out.iter_mut().for_each(|out| out[k] = 0.0),
            }
        }
    });
}

fn scale<const K: usize>(v: &mut [f64], factors: [f64; K]) {
    if factors != [1.0; K] {
        v.as_chunks_mut::<K>().0.iter_mut().for_each(|v| *v = lanes(|k| v[k] * factors[k]));
    }
}
