//! The one Gauss-Newton and Levenberg-Marquardt iteration.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Instant;

use super::Fit;
use super::local::{Bounds, Local, Slope, Subproblem};
use crate::error::Result;
use crate::options::{FitMethod, Options};
use crate::report::{Monitor, Progress, Status};

/// Damping that only guards against a singular Jacobian.
pub(super) const LEAST_DAMPING: f64 = 1e-13;

/// A problem at its current point, and its linearisation there.
pub(super) trait Model {
    /// The current point, with one entry per entry of a step.
    fn position(&self) -> &[f64];
    /// The current point as the caller knows it.
    fn parameters(&self) -> &[f64] {
        self.position()
    }
    fn bounds(&self) -> Option<Bounds<'_>>;
    fn habits(&self) -> Habits;
    /// The cost after `step`, or at the current point.
    fn cost(&mut self, step: Option<&[f64]>) -> Result<f64>;
    /// Moves to where the cost was last found.
    fn accept(&mut self);
    /// Writes Jᵀr and the squared norm of each column of J.
    fn linearize(&mut self, gradient: &mut [f64], squares: &mut [f64]) -> Result<()>;
    fn solve(&mut self, problem: &Subproblem<'_>, step: &mut [f64]) -> Result<Step>;
    /// How far the undamped model falls along `step`.
    fn decrease(&mut self, gradient: &[f64], step: &[f64]) -> Result<f64>;
    /// Makes later Jacobians more accurate, if it can. `stuck` if the last one led nowhere.
    fn sharpen(&mut self, _stuck: bool) -> bool {
        false
    }
}

/// What the driver needs to know of a model's costs and accuracy.
#[derive(Clone, Copy, Default)]
pub(super) struct Habits {
    pub is_dense: bool,
    pub first_damping: f64,
    /// Evaluations of the residuals that the next linearisation will take.
    pub probes: usize,
    /// The relative error of the Jacobian.
    pub jacobian_error: f64,
    /// The relative error of the residuals' terms.
    pub precision: f64,
}

/// How far the model is believed. A solver for which each λ is cheap keeps ‖Dp‖ within the radius
/// (Moré, 1978). The others take λ as given (Nielsen, 1999).
#[derive(Clone, Copy)]
pub(super) struct Trust {
    pub radius: f64,
    pub damping: f64,
    /// The share of the model's decrease that an inner iteration may leave behind.
    pub slack: f64,
    growth: f64,
}

impl Trust {
    const FULL: Self = Self { radius: f64::INFINITY, damping: LEAST_DAMPING, slack: 1e-2, growth: 2.0 };

    /// After a step of this length gained `ratio` of what was predicted.
    fn update(&mut self, ratio: f64, length: f64) {
        if ratio > 0.75 {
            self.radius = self.radius.max(3.0 * length);
        } else if ratio <= 0.25 {
            self.radius = length * if ratio > 0.0 { 0.5 } else { 0.25 };
        }
        if ratio > 0.0 {
            let factor = (1.0 - (2.0 * ratio - 1.0).powi(3)).max(1.0 / 3.0);
            (self.damping, self.growth) = ((self.damping * factor).max(LEAST_DAMPING), 2.0);
        } else {
            self.growth *= 2.0;
            self.damping = (self.damping * self.growth).max(1e-9 * self.growth);
        }
        self.slack = if (ratio - 1.0).abs() < 1e-3 { 1e-2 } else { 0.1 };
    }
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    /// How far the undamped model falls.
    pub predicted: f64,
    /// Whether more trust would have given the same step.
    pub is_full: bool,
    pub inner_iterations: usize,
}

/// How the search from one point ended.
enum Search {
    Moved,
    /// The step was within the tolerances.
    Settled,
    /// No step lowered the cost.
    Stuck,
}

struct Driver<'a> {
    model: &'a mut dyn Model,
    options: &'a Options,
    local: Local,
    trust: Trust,
    fit: Fit,
    started: Instant,
    ftol: f64,
    xtol: f64,
    /// The predicted decrease of the last step that was taken.
    last_predicted: f64,
}

/// Minimises the model's cost, leaving it at the best point found.
pub(super) fn minimize(
    model: &mut dyn Model,
    options: &Options,
    monitor: Option<&mut (dyn Monitor + '_)>,
) -> Result<Fit> {
    let (habits, n) = (model.habits(), model.position().len());
    let by_size = if habits.is_dense { 0.0 } else { (1e-15 * (n as f64).powi(2)).min(1e-6) };
    let fit = Fit {
        status: Status::Converged,
        cause: "",
        cost: f64::NAN,
        gradient: f64::NAN,
        iterations: 0,
        evaluations: 0,
        jacobians: 0,
        inner_iterations: 0,
        history: Vec::new(),
        seconds: 0.0,
        statistics: None,
    };
    let mut driver = Driver {
        model,
        options,
        local: Local::new(n),
        trust: Trust { damping: habits.first_damping, slack: 0.1, ..Trust::FULL },
        fit,
        started: Instant::now(),
        ftol: options.ftol.unwrap_or(by_size),
        xtol: options.xtol.unwrap_or(1e-13),
        last_predicted: f64::INFINITY,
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
        while self.fit.cost > 0.0 && !self.local.step.is_empty() {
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
                    let verdict = self.judge(slope, ending);
                    let stuck = verdict.0 != Status::Converged;
                    restarted =
                        (stuck || self.ftol < 1e-13) && self.model.sharpen(stuck) || self.local.forget();
                    if !restarted {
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
        self.trust.damping = self.model.habits().first_damping;
    }

    /// A bound on the cost's rounding error.
    fn noise(&self, slope: Slope) -> f64 {
        let (cost, precision) = (self.fit.cost, self.model.habits().precision);
        8.0 * precision * (cost + (2.0 * cost).sqrt() * slope.terms)
    }

    /// Tries steps from the current point until one is taken or none is worth trying.
    fn search(&mut self, slope: Slope) -> Result<ControlFlow<Status, Search>> {
        let (cost, noise) = (self.fit.cost, self.noise(slope));
        let is_newton = self.options.fit_method == FitMethod::GaussNewton;
        let (mut rejected, mut bold) = (None, is_newton);
        for _ in 0..200 {
            let step = match rejected {
                // Bounds can turn a full step uphill; a shorter one must then be solved for.
                Some(step @ Step { predicted, .. }) if is_newton && predicted > 0.0 => {
                    self.local.halve(self.model, step)?
                }
                _ => self.solve(if bold && rejected.is_none() { Trust::FULL } else { self.trust })?,
            };
            let (length, is_short) = self.local.measure(self.model.position(), self.xtol);
            let is_noise = step.predicted.abs() <= noise;
            let is_slight = is_short || step.predicted.abs() <= self.ftol * cost;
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
                return Ok(Continue(Search::Settled));
            }
            if self.fit.iterations >= self.options.max_iterations.unwrap_or(self.usual_limit()) {
                return Ok(Break(Status::IterationLimit));
            }
            if let Break(status) = self.spend(1) {
                return Ok(Break(status));
            }
            let is_sound = step.predicted > 0.0 && length.is_finite();
            let trial = if is_sound { self.model.cost(Some(&self.local.step))? } else { f64::NAN };
            let is_level = is_noise && trial <= (cost + noise).min(self.fit.history[0]);
            let ratio = if is_level { 1.0 } else { ((cost - trial) / step.predicted).max(-1.0) };
            let is_probe = bold && rejected.is_none();
            if !is_probe || ratio > 0.75 {
                self.trust.update(ratio, length);
            }
            if ratio > 0.0 {
                self.model.accept();
                (self.fit.cost, self.last_predicted) = (trial, step.predicted);
                self.fit.iterations += 1;
                self.fit.history.push(trial);
                return Ok(Continue(Search::Moved));
            }
            rejected = Some(step);
        }
        Ok(Continue(Search::Stuck))
    }

    fn solve(&mut self, trust: Trust) -> Result<Step> {
        let step = self.local.solve(self.model, trust)?;
        self.fit.inner_iterations += step.inner_iterations;
        Ok(step)
    }

    fn usual_limit(&self) -> usize {
        if self.local.step.len() <= 100 { 10_000 } else { 1000 }
    }

    /// When no step helps, the gradient says whether that is because this is the answer.
    fn judge(&self, slope: Slope, ending: Search) -> Verdict {
        let (cost, habits) = (self.fit.cost, self.model.habits());
        let blur = (self.ftol + habits.jacobian_error.powi(2)) * cost + self.noise(slope);
        if slope.sensitivity == 0.0 {
            (Status::Stationary, "the Jacobian is zero")
        } else if matches!(ending, Search::Settled) || 0.5 * slope.steepest.powi(2) <= 100.0 * blur {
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
        let is_late = |most| self.fit.evaluations > 0 && self.started.elapsed().as_secs_f64() >= most;
        if self.options.max_seconds.is_some_and(is_late) {
            return Break(Status::TimeLimit);
        }
        self.fit.evaluations += evaluations;
        Continue(())
    }

    fn show(&self, monitor: Option<&mut (dyn Monitor + '_)>) -> ControlFlow<()> {
        let Fit { iterations: iteration, gradient: residual, cost: value, .. } = self.fit;
        let write_x = &|x: &mut [f64]| x.copy_from_slice(self.model.parameters());
        monitor.map_or(Continue(()), |monitor| {
            monitor.observe(&Progress { iteration, residual, value, write_x })
        })
    }
}
