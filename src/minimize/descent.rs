//! The one descent loop, turned inside out: it names a point, and is told f and the gradient there.
//!
//! Each iteration turns to a direction, searches along it, and steps (Nocedal and Wright, chapter 3).
//! The callback interface and ask/tell both drive it.

use super::course::{Course, Memory};
use super::direction::Direction;
use super::domain::Domain;
use super::doubt::Doubt;
use super::kernels::Kernels;
use super::line_search::{NOISE, Obstacle, Sample, Verdict};
use super::objective::Objective;
use super::outcome::Report;
use super::points::{Point, Points};
use super::stopping::{Gain, Level, Next, Stopping};
use crate::error::Result;
use crate::options::Options;
use crate::report::Status;
use crate::runtime::ranks;

const MAX_ITERATIONS: usize = 100_000;
/// No entry of a trial point changes by more than this, so none overflows.
const LONGEST_MOVE: f64 = 1e290;
/// Where no step can be found, a gradient may be this much rougher than f, as differences make it.
const ROUGH: f64 = 100.0;

/// What happens next.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Start,
    /// A new direction is chosen.
    Turn(Memory),
    /// The course's next step is tried.
    Search,
    /// The last trial has been corrected. If that does not help, the search goes on.
    Correct,
    Ended(Status),
}

pub(super) struct Descent<S: Kernels> {
    domain: Domain<S>,
    points: Points<S>,
    course: Course<S>,
    stopping: Stopping,
    doubt: Doubt<S>,
    phase: Phase,
    /// An upper bound on ‖x‖∞.
    extent: f64,
    iterations: usize,
    most_iterations: usize,
    has_fixed_step: bool,
    is_stochastic: bool,
}

impl<S: Kernels> Descent<S> {
    pub(super) fn new(
        domain: Domain<S>,
        start: S::Owned,
        unknowns: usize,
        rule: Box<dyn Direction<S> + Send>,
        options: &Options,
    ) -> Self {
        let usual_limit = if options.stochastic { usize::MAX } else { MAX_ITERATIONS };
        Self {
            extent: domain.space.norm(&start),
            points: Points::new(&domain.space, start),
            course: Course::new(&domain.space, rule, options),
            domain,
            stopping: Stopping::new(options),
            doubt: Doubt::new(unknowns),
            phase: Phase::Start,
            iterations: 0,
            most_iterations: options.max_iterations.unwrap_or(usual_limit),
            has_fixed_step: options.step.is_some(),
            is_stochastic: options.stochastic,
        }
    }

    /// Prepares the next point to evaluate, or returns why there is none.
    #[inline]
    pub(super) fn plan(&mut self, objective: &mut dyn Objective<S>) -> Result<Option<Status>> {
        loop {
            let phase = self.phase;
            self.phase = match phase {
                Phase::Start | Phase::Correct => return Ok(None),
                Phase::Turn(memory) => self.turn(memory, objective)?,
                Phase::Search if self.course.length() > LONGEST_MOVE => {
                    Phase::Ended(if self.has_fixed_step { Status::Diverged } else { Status::Unbounded })
                }
                Phase::Search if self.step_to() => return Ok(None),
                Phase::Search => self.fail(Obstacle::Resolution),
                Phase::Ended(Status::Converged) if self.is_saddle(objective)? => {
                    return Ok(Some(Status::Stationary));
                }
                Phase::Ended(status) => return Ok(Some(status)),
            }
        }
    }

    /// The planned point, and where its gradient goes.
    #[inline]
    pub(super) fn request(&mut self) -> (&S::Vector, &mut S::Vector) {
        (&self.points.trial.x, &mut self.points.trial.g)
    }

    /// Takes this rank's share of f at the planned point. Returns whether that completed an iteration.
    #[inline]
    pub(super) fn tell(&mut self, share: f64) -> bool {
        let (before, Points { trial, .. }) = (self.iterations, &mut self.points);
        self.phase = if self.phase == Phase::Start {
            self.start(share)
        } else {
            let step = if self.phase == Phase::Correct { trial.sample.step } else { self.course.step };
            let sample = self.domain.measure(share, trial, step, &self.course.d);
            self.judge(sample)
        };
        self.iterations > before
    }

    /// Takes f at the planned point, where the run ends before the gradient is known.
    pub(super) fn tell_value_only(&mut self, value: f64) {
        self.domain.measure(value, &mut self.points.trial, 0.0, &self.course.d);
        self.points.trial.level.gradient = f64::NAN;
        if self.phase != Phase::Start {
            self.points.keep_if_lowest(false);
        }
    }

    fn start(&mut self, share: f64) -> Phase {
        self.points.advance();
        let start = &mut self.points.here;
        self.domain.measure_start(share, start);
        if start.level.gradient.is_nan() {
            return Phase::Ended(Status::NotFiniteAtStart);
        }
        self.stopping.start(start.level, self.domain.scale);
        if !self.stopping.tests_gradient() && !self.is_stochastic {
            let space = &self.domain.space;
            space.copy(&start.g, self.course.first_gradient.insert(space.scratch()));
        }
        self.proceed(Next::Restart)
    }

    #[inline]
    fn turn(&mut self, memory: Memory, objective: &mut dyn Objective<S>) -> Result<Phase> {
        let looks_ahead = memory == Memory::Keep && !self.has_fixed_step;
        self.domain.hold(&self.points.here, looks_ahead.then_some(&mut *self.points.trial));
        self.points.spare_is_on_line = false;
        let [step, longest] = self.course.turn(&self.domain, &self.points, memory, objective)?;
        let slope = self.course.heading.slope;
        Ok(if self.has_fixed_step {
            self.course.step = step;
            Phase::Search
        } else if slope < 0.0 && slope.is_finite() {
            self.stopping.expect(-step * slope);
            self.course.step = step.min(longest);
            Phase::Search
        } else if memory == Memory::Keep {
            Phase::Turn(Memory::Forget)
        } else {
            self.fail(if slope.is_finite() { Obstacle::Noise } else { Obstacle::Wall })
        })
    }

    /// Forms the trial point, and says whether it is worth evaluating.
    #[inline]
    fn step_to(&mut self) -> bool {
        let Points { here, trial, .. } = &mut self.points;
        self.domain.step(&here.x, self.course.step, &self.course.d, trial);
        // Only a step that rounding might swallow costs a reduction.
        let surely_moves = self.course.length() > 2.0 * f64::EPSILON * self.extent;
        surely_moves || ranks::any(trial.distance > 0.0) || self.is_stochastic
    }

    #[inline]
    fn judge(&mut self, trial: Sample) -> Phase {
        let Self { domain, points, course, .. } = self;
        if self.has_fixed_step {
            return self.take_fixed_step(trial);
        }
        if self.stopping.is_unbounded(trial.value) {
            points.keep_if_lowest(false);
            return Phase::Ended(Status::Unbounded);
        }
        if self.phase == Phase::Correct {
            if course.search.clearly_falls(trial) {
                course.take_chord(&domain.space, points);
                return self.accept();
            }
            points.keep_if_lowest(false);
            return Phase::Search;
        }
        match course.search.judge(trial, || domain.space.resolution(&points.trial.x, &course.d)) {
            Verdict::Accept => self.accept(),
            Verdict::Try(next) => {
                points.keep_if_lowest(true);
                course.step = next;
                if course.correct(domain, points, trial) { Phase::Correct } else { Phase::Search }
            }
            Verdict::Fail(obstacle) => {
                points.keep_if_lowest(true);
                self.fail(obstacle)
            }
        }
    }

    #[inline]
    fn accept(&mut self) -> Phase {
        self.points.prefer_lowest();
        let gain = self.advance();
        let next = self.stopping.after_step(self.points.here.level, gain);
        let next = self.review(next);
        self.proceed(next)
    }

    /// Lets a hard run converge only once its gradient rules out a hidden decrease.
    #[inline]
    fn review(&mut self, next: Next) -> Next {
        let is_resting = self.stopping.is_resting();
        self.doubt.observe(&self.domain.place(&self.points.here), self.iterations, is_resting);
        let claims = next == Next::End(Status::Converged);
        if !(claims || self.doubt.is_raised() && is_resting) {
            next
        } else if !self.is_doubtful(1.0) {
            Next::End(Status::Converged)
        } else if claims {
            let patience = self.doubt.raise(self.iterations);
            patience.map_or(Next::End(Status::AccuracyLimit), |patience| self.stopping.persist(patience))
        } else {
            next
        }
    }

    fn is_doubtful(&self, slack: f64) -> bool {
        let here = self.domain.place(&self.points.here);
        self.course.first_gradient.as_ref().filter(|_| !self.course.is_trusted).is_some_and(|first| {
            let left = self.doubt.left(&here, self.iterations, first, self.stopping.descent());
            self.stopping.is_open(here.level, left, slack)
        })
    }

    /// Ends a search that found no acceptable step at its lowest point.
    #[cold]
    fn fail(&mut self, obstacle: Obstacle) -> Phase {
        let mut gain = Gain { decrease: 0.0, length: 0.0, is_trusted: false };
        if self.points.recall_lowest() {
            gain = Gain {
                decrease: self.points.here.level.value - self.points.trial.level.value,
                ..self.advance()
            };
        }
        // An f that is a small difference of large terms is noisier than it looks, but slopes still lead on.
        let level = self.points.here.level;
        let noise = self.stopping.cancellation(level).filter(|_| obstacle == Obstacle::Noise);
        let learns = noise.is_some() && self.course.noise == 0.0;
        self.course.noise = self.course.noise.max(noise.unwrap_or(0.0));
        let next = match self.stopping.after_failure(level, gain, obstacle) {
            Next::End(Status::Converged) if learns => Next::Restart,
            Next::End(Status::Converged) if self.is_doubtful(ROUGH) => Next::End(Status::AccuracyLimit),
            next => next,
        };
        self.proceed(next)
    }

    fn take_fixed_step(&mut self, trial: Sample) -> Phase {
        let (before, after) = (self.points.here.level, self.points.trial.level);
        if !trial.is_finite() || self.stopping.has_diverged(after) {
            let has_risen = before.value > self.stopping.lowest() || after.value > before.value;
            return Phase::Ended(if has_risen { Status::Diverged } else { Status::NotFinite });
        }
        let gain = self.advance();
        // A short step gains little anywhere, so it is judged by what an exact search would gain.
        let slope = self.course.search.first_slope();
        let stretch = (slope / (slope - trial.slope)).abs().max(1.0);
        let gain = Gain { decrease: -slope * trial.step * stretch, length: gain.length * stretch, ..gain };
        let next = match self.stopping.after_step(after, gain) {
            // A rise may be the start of divergence, which has its own test.
            Next::End(Status::AccuracyLimit) if after.gradient > before.gradient => Next::Continue,
            _ if self.is_stochastic => Next::Continue,
            next => self.review(next),
        };
        self.proceed(next)
    }

    /// Makes the trial point the iterate.
    #[inline]
    fn advance(&mut self) -> Gain {
        self.points.advance();
        if !self.is_stochastic {
            self.points.keep_previous_if_lowest(&self.domain.space);
        }
        let Point { sample, distance, .. } = *self.points.here;
        self.iterations += 1;
        self.extent += distance;
        Gain {
            decrease: self.course.search.decrease(sample),
            length: distance,
            is_trusted: self.course.is_trusted,
        }
    }

    #[inline]
    fn proceed(&self, next: Next) -> Phase {
        match next {
            _ if !self.is_stochastic && self.stopping.is_flat(self.points.here.level) => {
                Phase::Ended(Status::Converged)
            }
            Next::End(Status::Converged) if self.is_adrift() => Phase::Ended(Status::AccuracyLimit),
            Next::End(status) => Phase::Ended(status),
            _ if self.iterations >= self.most_iterations => Phase::Ended(Status::IterationLimit),
            Next::Continue => Phase::Turn(Memory::Keep),
            Next::Restart => Phase::Turn(if self.iterations == 0 { Memory::Empty } else { Memory::Forget }),
        }
    }

    fn is_adrift(&self) -> bool {
        let (space, Point { x, g, level, .. }) = (&self.domain.space, &*self.points.here);
        !self.domain.has_edges() && self.stopping.is_adrift(*level, || [space.inner(g, x), space.norm(x)])
    }

    fn is_saddle(&mut self, objective: &mut dyn Objective<S>) -> Result<bool> {
        if objective.is_convex() {
            return Ok(false);
        }
        self.domain.hold(&self.points.here, None);
        self.course.rule.is_saddle(&self.domain.place(&self.points.here), objective)
    }

    pub(super) fn iterations(&self) -> usize {
        self.iterations
    }

    /// The iterate, and its level in the caller's units.
    pub(super) fn current(&self) -> (&S::Vector, Level) {
        (&self.points.here.x, self.domain.unscaled(self.points.here.level))
    }

    /// The point to return, and the report on it.
    pub(super) fn conclude(&self, status: Status, evaluations: usize) -> (&S::Vector, Report) {
        let (best, status) = self.best(status);
        // The last batch's step has been taken, though no batch is left to evaluate it.
        let is_pending = self.is_stochastic && self.phase == Phase::Search;
        let (Level { value, gradient }, iterations) =
            (self.domain.unscaled(best.level), self.iterations + usize::from(is_pending));
        let x = if is_pending { &self.points.trial.x } else { &best.x };
        (x, Report { status, value, gradient_norm: gradient, iterations, evaluations })
    }

    /// Writes the gradient that goes with the report's value; NaN if it is not known.
    pub(super) fn write_gradient(&self, status: Status, gradient: &mut S::Vector) {
        let (best, space) = (self.best(status).0, &self.domain.space);
        space.copy(&best.g, gradient);
        space
            .scale(if best.level.gradient.is_nan() { f64::NAN } else { self.domain.scale.recip() }, gradient);
    }

    /// The lowest point seen, or the one that met `gtol` if only rounding parts them.
    fn best(&self, status: Status) -> (&Point<S>, Status) {
        let Points { here, trial, spare, .. } = &self.points;
        let excess = here.level.value - spare.level.value;
        let is_rounding = excess <= 100.0 * NOISE * here.level.value.abs();
        // Fixed steps can climb out of one valley and settle in a higher one.
        let has_climbed = self.has_fixed_step && !is_rounding && excess > NOISE * self.stopping.descent();
        match status {
            _ if self.phase == Phase::Start => (trial, status),
            Status::Converged if is_rounding && self.stopping.tests_gradient() => (here, status),
            Status::Converged if has_climbed => (spare, Status::Stationary),
            _ => (if excess > 0.0 { spare } else { here }, status),
        }
    }
}
