//! When a descent has converged, and when it never will.
//!
//! With `gtol` the test is the caller's. Without it, the test compares f only with f and x only
//! with x: steps must stop gaining, and go on gaining nothing after the method has been restarted,
//! since a poor model also takes idle steps.

use super::line_search::{NOISE, Obstacle};
use crate::options::Options;
use crate::report::Status;

const FTOL: f64 = 1e-12;
/// Idle steps in a row that call for a restart. After it, one more than this ends the run.
const PATIENCE: usize = 2;
/// Steps in a row that lower neither f nor its gradient, before a `gtol` is given up.
const STAGNATION: usize = 50;
/// Short steps, with f next to zero, that end a run.
const CREEPING: usize = 30;
/// A ratio that no problem with a minimum is expected to show.
const ENORMOUS: f64 = 1e50;
/// The fall in the gradient after which a run that rounding stops has converged.
const FLATTENED: f64 = 1e-6;
/// A start from which f falls by less than this share was the minimum already.
const ALREADY_THERE: f64 = 1e-9;

/// The error allowed to a value that is a small difference of large terms, as a share of the descent.
const CANCELLATION: f64 = 1e-9;

/// Newton's equation is solved only roughly, so at least this share of a step's gain may be left.
const LEAST_RATE: f64 = 0.03;
/// A gain below this share of |f| is idle whatever `ftol` is. Slopes can show one so far below rounding.
const IMPERCEPTIBLE: f64 = 1e-4 * f64::EPSILON;

/// Limits on a step near a minimum of zero.
struct Vanishing {
    /// As a share of `ftol` times the whole descent.
    value: f64,
    /// As a share of the longest step.
    length: f64,
}

/// On f itself, for a step that creeps.
const CREEP: Vanishing = Vanishing { value: 1e-2, length: 1e-4 };
/// On the step's gain, for one that is idle.
const REST: Vanishing = Vanishing { value: 1e-8, length: 1e-9 };

/// What to do after a step, or after a failure to find one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Next {
    Continue,
    Restart,
    End(Status),
}

/// f and ‖g‖∞ at a point.
#[derive(Clone, Copy)]
pub(super) struct Level {
    pub value: f64,
    pub gradient: f64,
}

impl Level {
    pub(super) const UNKNOWN: Self = Self { value: f64::NAN, gradient: f64::NAN };
}

/// A step that the line search accepted.
#[derive(Clone, Copy)]
pub(super) struct Gain {
    pub decrease: f64,
    /// ‖step‖∞.
    pub length: f64,
    /// Whether the direction came from a true Hessian, which needs no restart to be believed.
    pub is_trusted: bool,
}

pub(super) struct Stopping {
    gtol: Option<f64>,
    ftol: f64,
    first: Level,
    /// The least value and the least gradient so far.
    least: Level,
    first_decrease: f64,
    /// The last step's gain, and the gradient after it, if it was Newton's.
    trusted: Option<[f64; 2]>,
    longest_step: f64,
    idle_steps: usize,
    patience: usize,
    stagnant_steps: usize,
    creeping_steps: usize,
    /// Whether nothing has been gained since the last restart.
    is_confirming: bool,
}

impl Stopping {
    pub(super) fn new(options: &Options) -> Self {
        Self {
            gtol: options.gtol,
            ftol: options.ftol.unwrap_or(FTOL),
            first: Level::UNKNOWN,
            least: Level::UNKNOWN,
            first_decrease: 0.0,
            trusted: None,
            longest_step: 0.0,
            idle_steps: 0,
            patience: PATIENCE,
            stagnant_steps: 0,
            creeping_steps: 0,
            is_confirming: false,
        }
    }

    /// Every level will be the caller's times `scale`.
    pub(super) fn start(&mut self, level: Level, scale: f64) {
        (self.first, self.least) = (level, level);
        self.gtol = self.gtol.map(|gtol| gtol * scale);
    }

    /// Whether the gradient alone shows convergence.
    pub(super) fn is_flat(&self, level: Level) -> bool {
        level.gradient <= self.gtol.unwrap_or(0.0)
    }

    /// Whether convergence is a claim about one point's gradient.
    pub(super) fn tests_gradient(&self) -> bool {
        self.gtol.is_some()
    }

    pub(super) fn is_unbounded(&self, value: f64) -> bool {
        let scale = self.first.value.abs().max(self.first_decrease);
        value == f64::NEG_INFINITY || (scale > 0.0 && value < -ENORMOUS * scale)
    }

    /// Whether the steps went idle only through rounding, far down a valley that may have no end:
    /// f is well below zero, and stretching x would still change it in proportion. `ray` gives gᵀx
    /// and ‖x‖∞.
    pub(super) fn is_adrift(&self, level: Level, ray: impl FnOnce() -> [f64; 2]) -> bool {
        /// f is below zero by this share of the descent, and so not by rounding.
        const DEPTH: f64 = 1e-6;
        /// Doubling x would change f by this share.
        const PULL: f64 = 0.01;
        /// The run has taken a step of this share of x, so it did not just start far out.
        const STRIDE: f64 = 1e-3;
        self.gtol.is_none() && level.value < -DEPTH * self.descent().abs() && {
            let [slope, size] = ray();
            slope.abs() > PULL * -level.value && self.longest_step > STRIDE * size
        }
    }

    pub(super) fn has_diverged(&mut self, level: Level) -> bool {
        if self.first.gradient == 0.0 {
            self.first = level;
        }
        level.gradient > ENORMOUS * self.first.gradient
    }

    /// The least value of any iterate.
    pub(super) fn lowest(&self) -> f64 {
        self.least.value
    }

    /// How far f has fallen.
    pub(super) fn descent(&self) -> f64 {
        self.first.value - self.least.value
    }

    /// The error to allow in f once values and slopes have disagreed, if the slopes are worth following.
    pub(super) fn cancellation(&self, level: Level) -> Option<f64> {
        let (error, is_steep) =
            (CANCELLATION * self.descent(), level.gradient > CANCELLATION * self.first.gradient);
        (is_steep && error > NOISE * level.value.abs()).then_some(error)
    }

    /// Whether a bound on the decrease that is `left` leaves convergence open. The bound is linear in
    /// the gradient, so it is held to the root of `ftol`; or to `slack` times `ftol` of f itself.
    pub(super) fn is_open(&self, level: Level, left: f64, slack: f64) -> bool {
        let ftol = self.ftol.max(FTOL);
        let allowed = 0.1 * ftol.sqrt() * self.descent() + slack * ftol * level.value.abs();
        left > allowed && !self.has_vanished(level)
    }

    /// Whether the last step was idle.
    pub(super) fn is_resting(&self) -> bool {
        self.idle_steps > 0 || self.is_confirming
    }

    /// Withdraws a verdict, and waits for so many idle steps before the next restart.
    pub(super) fn persist(&mut self, patience: usize) -> Next {
        (self.patience, self.idle_steps, self.stagnant_steps, self.is_confirming) = (patience, 0, 0, false);
        Next::Continue
    }

    /// Notes the first decrease that the gradient promised, as a scale for f.
    pub(super) fn expect(&mut self, decrease: f64) {
        if self.first_decrease == 0.0 {
            self.first_decrease = decrease;
        }
    }

    #[inline]
    pub(super) fn after_step(&mut self, level: Level, gain: Gain) -> Next {
        self.longest_step = self.longest_step.max(gain.length);
        let is_stagnant = self.is_stagnant(level);
        if self.gtol.is_some() {
            self.is_confirming &= is_stagnant;
            return if self.stagnant_steps < STAGNATION {
                Next::Continue
            } else {
                Next::End(Status::AccuracyLimit)
            };
        }
        if self.has_crept_to_zero(level, gain) {
            return Next::End(Status::Converged);
        }
        let decrease = gain.decrease * self.share_left(level, gain);
        if !self.is_idle(level, Gain { decrease, ..gain }) {
            (self.idle_steps, self.is_confirming) = (0, false);
            return if self.stagnant_steps < STAGNATION {
                Next::Continue
            } else {
                Next::End(self.verdict(level))
            };
        }
        self.idle_steps += 1;
        match self.idle_steps >= self.patience + usize::from(self.is_confirming) {
            enough if gain.is_trusted || (enough && self.is_confirming) => Next::End(Status::Converged),
            true => self.restart(),
            false => Next::Continue,
        }
    }

    /// `level` is that of the lowest point that the failed search saw, and `gain` the way to it.
    pub(super) fn after_failure(&mut self, level: Level, gain: Gain, obstacle: Obstacle) -> Next {
        self.longest_step = self.longest_step.max(gain.length);
        self.is_stagnant(level);
        if !self.is_confirming || !self.is_idle(level, gain) {
            return self.restart();
        }
        let was_there =
            self.first.value - level.value <= ALREADY_THERE * level.value.abs() || self.longest_step == 0.0;
        Next::End(match obstacle {
            Obstacle::Wall => Status::NotFinite,
            Obstacle::WrongSlope if !self.has_flattened(level) => Status::WrongDerivative,
            Obstacle::Resolution if was_there && self.gtol.is_none() => Status::Converged,
            _ => self.verdict(level),
        })
    }

    /// The status where rounding prevents any further decrease.
    fn verdict(&self, level: Level) -> Status {
        if self.gtol.is_none() && self.has_flattened(level) {
            Status::Converged
        } else {
            Status::AccuracyLimit
        }
    }

    fn has_flattened(&self, level: Level) -> bool {
        level.gradient <= FLATTENED * self.first.gradient
    }

    fn restart(&mut self) -> Next {
        (self.idle_steps, self.is_confirming) = (0, true);
        Next::Restart
    }

    fn is_stagnant(&mut self, level: Level) -> bool {
        let is_stagnant = level.value >= self.least.value && level.gradient >= self.least.gradient;
        self.stagnant_steps = if is_stagnant { self.stagnant_steps + 1 } else { 0 };
        self.least.value = self.least.value.min(level.value);
        self.least.gradient = self.least.gradient.min(level.gradient);
        is_stagnant
    }

    fn has_vanished(&self, level: Level) -> bool {
        level.value.abs() <= CREEP.value * self.ftol * (self.first.value - level.value)
    }

    /// Towards a singular minimum of zero, steps can stay useful for ever and yet change nothing.
    fn has_crept_to_zero(&mut self, level: Level, gain: Gain) -> bool {
        let is_short = gain.length <= CREEP.length * self.longest_step;
        self.creeping_steps =
            if self.has_vanished(level) { self.creeping_steps + usize::from(is_short) } else { 0 };
        self.creeping_steps >= CREEPING
    }

    /// What is left to gain, as a share of this step's gain. After two of Newton's steps it is the rest
    /// of a geometric series, at the slower of the rates that the gains and the gradients show.
    #[inline]
    fn share_left(&mut self, level: Level, gain: Gain) -> f64 {
        let now = gain.is_trusted.then_some([gain.decrease, level.gradient]);
        let (Some([decrease, gradient]), Some(_)) = (std::mem::replace(&mut self.trusted, now), now) else {
            return 1.0;
        };
        let rate = (gain.decrease / decrease).max((level.gradient / gradient).powi(2)).max(LEAST_RATE);
        if rate < 0.5 { rate / (1.0 - rate) } else { 1.0 }
    }

    fn is_idle(&self, level: Level, gain: Gain) -> bool {
        let (size, total) = (level.value.abs(), self.first.value - level.value);
        // Where the minimum is zero, each step gains a good share of f to the very end.
        let has_vanished =
            gain.decrease <= REST.value * self.ftol * total && gain.length <= REST.length * self.longest_step;
        has_vanished || gain.decrease <= (self.ftol * size.min(total)).max(IMPERCEPTIBLE * size)
    }
}
