//! The one Gauss-Newton and Levenberg-Marquardt iteration.

mod valley;

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Instant;

use super::Fit;
use super::local::{Local, Slope};
use super::model::{Model, Step};
use super::trust::{LEAST_DAMPING, Trust};
use crate::error::Result;
use crate::options::{FitMethod, Options};
use crate::report::{Monitor, Progress, Status};
use crate::runtime::ranks;

/// Residuals this small beside their terms count as zero, where each further digit is dear.
const EXACT: f64 = 1e-11;

/// How the search from one point ended.
enum Search {
    Moved,
    /// The step was within the tolerances. It may still gain `predicted`, beyond rounding error.
    Settled {
        predicted: Option<f64>,
    },
    /// No step lowered the cost.
    Stuck,
}

struct Driver<'a> {
    model: &'a mut dyn Model,
    options: &'a Options,
    local: Local,
    trust: Trust,
    fit: Fit,
    /// Over all ranks.
    unknowns: usize,
    started: Instant,
    ftol: f64,
    xtol: f64,
    /// The predicted decrease of the last step that was taken.
    last_predicted: f64,
    /// The relative error that the next model should have, and the decrease that it should find.
    outlook: Option<(f64, f64)>,
    /// Whether the least damping decided a step of the last search.
    was_held_back: bool,
}

/// Minimises the model's cost, leaving it at the best point found.
pub(super) fn minimize(
    model: &mut dyn Model,
    options: &Options,
    monitor: Option<&mut (dyn Monitor + '_)>,
) -> Result<Fit> {
    let (habits, n) = (model.habits(), ranks::total(model.position().len()));
    let by_size = if habits.is_dense { 0.0 } else { (1e-15 * (n as f64).powi(2)).min(1e-6) };
    let local = Local::new(model.position().len());
    let mut driver = Driver {
        model,
        options,
        local,
        trust: Trust::FULL,
        fit: Fit::unstarted(),
        unknowns: n,
        started: Instant::now(),
        ftol: options.ftol.unwrap_or(by_size),
        xtol: options.xtol.unwrap_or(1e-13),
        last_predicted: f64::INFINITY,
        outlook: habits.is_linear.then_some((0.0, f64::INFINITY)),
        was_held_back: false,
    };
    let (status, cause) = driver.run(monitor)?;
    Ok(Fit { status, cause, seconds: driver.started.elapsed().as_secs_f64(), ..driver.fit })
}

type Verdict = (Status, &'static str);

impl Driver<'_> {
    fn run(&mut self, mut monitor: Option<&mut (dyn Monitor + '_)>) -> Result<Verdict> {
        if let Break(status) = self.spend(1) {
            return Ok((status, ""));
        }
        self.fit.cost = self.model.cost(None)?;
        self.model.accept();
        self.fit.history.push(self.fit.cost);
        if !self.fit.cost.is_finite() {
            return Ok((Status::NotFiniteAtStart, "a residual or its square is NaN or infinite"));
        }
        let mut restarted = true;
        while self.fit.cost > 0.0 && self.unknowns > 0 {
            if let Break(status) = self.spend(self.model.habits().probes) {
                return Ok((status, ""));
            }
            let slope = self.local.linearize(self.model)?;
            (self.fit.gradient, self.fit.jacobians) = (slope.gradient, self.fit.jacobians + 1);
            if !slope.gradient.is_finite() {
                let status =
                    if self.fit.iterations == 0 { Status::NotFiniteAtStart } else { Status::NotFinite };
                return Ok((status, "the Jacobian is NaN or infinite"));
            }
            if std::mem::take(&mut restarted) {
                self.restart(slope);
            }
            if self.fit.cost <= self.negligible(slope) {
                return Ok((Status::Converged, ""));
            }
            match self.search(slope)? {
                Break(status) => return Ok((status, "")),
                Continue(Search::Moved) if self.show(monitor.as_deref_mut()).is_break() => {
                    return Ok((Status::Stopped, ""));
                }
                Continue(Search::Moved) => {
                    // Rough differences cannot find the last digits, so stop using them in time.
                    let is_near = self.ftol < 1e-13 && self.last_predicted < 1e-10 * self.fit.cost;
                    if is_near && self.model.sharpen(false) {
                        self.last_predicted = f64::INFINITY;
                    }
                }
                Continue(ending) => {
                    let verdict = self.lost_in_valley(slope).unwrap_or_else(|| self.judge(slope, &ending));
                    let stuck = verdict.0 != Status::Converged;
                    let is_suspect = !stuck && self.may_hide_valley(slope);
                    let is_rough = stuck || is_suspect || self.ftol < 1e-13 || self.model.habits().is_blurred;
                    restarted = is_rough && self.model.sharpen(stuck) || self.local.forget();
                    if !restarted {
                        if is_suspect && let Some(verdict) = self.look_for_valley(slope)? {
                            return Ok(verdict);
                        }
                        if let Search::Settled { predicted: Some(predicted) } = ending
                            && self.finish(predicted)?
                        {
                            // It is too late to be stopped.
                            let _ = self.show(monitor);
                        }
                        return Ok(verdict);
                    }
                }
            }
        }
        self.fit.gradient = 0.0;
        Ok((Status::Converged, ""))
    }

    fn restart(&mut self, slope: Slope) {
        let norm = (2.0 * self.fit.cost).sqrt();
        self.last_predicted = f64::INFINITY;
        self.trust.radius = if slope.extent > 1e-6 * norm { 2.0 * slope.extent } else { norm };
        (self.trust.damping, self.trust.slack) = (self.model.habits().first_damping, 0.1);
    }

    /// The cost at which an exact fit is taken to be reached.
    fn negligible(&self, slope: Slope) -> f64 {
        let share = self.options.xtol.map_or(EXACT, |xtol| xtol.min(EXACT));
        if self.model.habits().is_iterative { 0.5 * (share * slope.typical).powi(2) } else { 0.0 }
    }

    /// A bound on the cost's rounding error.
    fn noise(&self, slope: Slope) -> f64 {
        let (cost, precision) = (self.fit.cost, self.model.habits().precision);
        8.0 * precision * (cost + (2.0 * cost).sqrt() * slope.terms)
    }

    /// A dense fit is wanted for its parameters, which are still far off if the steps shrink slowly.
    /// So there the step after this one must be expected to gain much less again.
    fn is_within_ftol(&self, predicted: f64) -> bool {
        let rate = if self.model.habits().is_dense { predicted / self.last_predicted } else { 0.0 };
        predicted * (200.0 * rate).clamp(1.0, 200.0) <= self.ftol * self.fit.cost
    }

    /// Sets how exactly to solve for the next step. Returns whether that should be the last.
    fn prepare(&mut self, slope: Slope) -> bool {
        let Some((error, decrease)) = self.outlook.take() else { return false };
        let goal = (self.ftol * self.fit.cost).max(self.negligible(slope));
        self.trust.hasten(error, 0.3 * goal / decrease.min(self.fit.cost));
        decrease <= goal
    }

    /// Tries steps from the current point until one is taken or none is worth trying.
    fn search(&mut self, slope: Slope) -> Result<ControlFlow<Status, Search>> {
        let (cost, noise) = (self.fit.cost, self.noise(slope));
        let is_newton = self.options.fit_method == FitMethod::GaussNewton;
        let is_iterative = self.model.habits().is_iterative;
        let (mut rejected, mut bold) = (None, is_iterative && self.prepare(slope));
        self.was_held_back = false;
        for attempt in 0..200 {
            // Halving a step is far cheaper than iterating for a new one, so it is tried first.
            let halves = if is_iterative { attempt % 3 > 0 } else { is_newton };
            let step = match rejected {
                // Bounds can turn a full step uphill; a shorter one must then be solved for.
                Some(step @ Step { predicted, .. }) if halves && predicted > 0.0 => {
                    self.local.halve(self.model, step)?
                }
                None if bold => self.solve(self.trust.lifted(LEAST_DAMPING))?,
                // With no damping at all, the error of differences would pass for a slope in a flat direction.
                None if is_newton => self.solve(self.trust.lifted(self.model.habits().jacobian_error))?,
                _ => self.solve(self.trust)?,
            };
            let (length, is_short) = self.local.measure(self.model.position(), self.xtol);
            self.was_held_back |= self.is_held_back(step, length, f64::EPSILON);
            let is_noise = step.predicted.abs() <= noise;
            let is_slight = is_short || self.is_within_ftol(step.predicted.abs());
            if (is_slight || is_noise) && rejected.is_some() {
                break;
            }
            if (is_slight || is_noise) && !step.is_full && !bold {
                // Damping alone can make a step small, so ask the undamped model.
                bold = true;
                continue;
            }
            // Where the cost can no longer judge steps, they are taken for as long as they shrink.
            if is_slight || (is_noise && step.predicted >= 0.8 * self.last_predicted) {
                let predicted = (step.predicted > noise).then_some(step.predicted);
                return Ok(Continue(Search::Settled { predicted }));
            }
            if self.has_run_out() {
                return Ok(Break(Status::IterationLimit));
            }
            if let Break(status) = self.spend(1) {
                return Ok(Break(status));
            }
            let is_sound = step.predicted > 0.0 && length.is_finite();
            let trial = if is_sound { self.model.cost(Some(&self.local.step))? } else { f64::NAN };
            let is_level = is_noise && trial <= (cost + noise).min(self.fit.history[0]);
            let ratio = if is_level { 1.0 } else { ((cost - trial) / step.predicted).max(-1.0) };
            let (is_probe, slack) = ((bold || is_newton) && rejected.is_none(), self.trust.slack);
            if !is_probe || ratio > 0.75 {
                self.trust.update(ratio, length, trial / cost);
            }
            if ratio > 0.0 {
                let miss = (ratio - 1.0).abs();
                self.outlook = Some((miss * (trial / cost).sqrt(), step.predicted * miss.max(slack)));
                self.accept(trial, step.predicted);
                return Ok(Continue(Search::Moved));
            }
            rejected = Some(step);
        }
        Ok(Continue(Search::Stuck))
    }

    fn accept(&mut self, cost: f64, predicted: f64) {
        self.model.accept();
        (self.fit.cost, self.last_predicted) = (cost, predicted);
        self.fit.iterations += 1;
        self.fit.history.push(cost);
    }

    /// Takes the step that was within the tolerances, if it helps: it gains digits for one evaluation.
    fn finish(&mut self, predicted: f64) -> Result<bool> {
        if self.has_run_out() || self.spend(1).is_break() {
            return Ok(false);
        }
        let trial = self.model.cost(Some(&self.local.step))?;
        Ok((trial < self.fit.cost).then(|| self.accept(trial, predicted)).is_some())
    }

    fn solve(&mut self, trust: Trust) -> Result<Step> {
        let step = self.local.solve(self.model, trust)?;
        self.fit.inner_iterations += step.inner_iterations;
        Ok(step)
    }

    fn has_run_out(&self) -> bool {
        let usual = if self.unknowns <= 100 { 10_000 } else { 1000 };
        self.fit.iterations >= self.options.max_iterations.unwrap_or(usual)
    }

    /// When no step helps, the gradient says whether that is because this is the answer.
    fn judge(&self, slope: Slope, ending: &Search) -> Verdict {
        let (cost, habits) = (self.fit.cost, self.model.habits());
        let blur = (self.ftol + habits.jacobian_error.powi(2)) * cost + self.noise(slope);
        if slope.sensitivity == 0.0 {
            (Status::Stationary, "the Jacobian is zero")
        } else if matches!(ending, Search::Settled { .. }) || 0.5 * slope.steepest.powi(2) <= 100.0 * blur {
            (Status::Converged, "")
        } else if habits.probes > 0 {
            (Status::AccuracyLimit, "the residuals are too noisy or not smooth enough for differences")
        } else {
            (Status::WrongDerivative, "the cost does not fall where the Jacobian says that it should")
        }
    }

    /// Counts evaluations that are about to be made, unless a limit forbids them.
    fn spend(&mut self, evaluations: usize) -> ControlFlow<Status> {
        if self.options.max_evaluations.is_some_and(|most| self.fit.evaluations + evaluations > most) {
            return Break(Status::EvaluationLimit);
        }
        let is_late =
            |most| self.fit.evaluations > 0 && ranks::any(self.started.elapsed().as_secs_f64() >= most);
        if self.options.max_seconds.is_some_and(is_late) {
            return Break(Status::TimeLimit);
        }
        self.fit.evaluations += evaluations;
        Continue(())
    }

    fn show(&self, monitor: Option<&mut (dyn Monitor + '_)>) -> ControlFlow<()> {
        let Fit { iterations: iteration, gradient: residual, cost: value, .. } = self.fit;
        let write_x = &|x: &mut [f64]| x.copy_from_slice(self.model.parameters());
        let progress = Progress { iteration, residual, value, write_x };
        // Some ranks may have a monitor and others none.
        ranks::before_callback();
        let stops = monitor.is_some_and(|monitor| monitor.observe(&progress).is_break());
        if ranks::any(stops) { Break(()) } else { Continue(()) }
    }
}
