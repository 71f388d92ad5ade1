//! The one descent loop, turned inside out: it names a point, and is told f and the gradient there.
//!
//! The callback interface and ask/tell both drive it. Vectors are swapped, never copied.

use std::mem::swap;

use super::direction::{Aim, Direction, Past, Place};
use super::kernels::{Heading, Kernels};
use super::line_search::{LineSearch, Obstacle, Sample, Verdict};
use super::objective::Objective;
use super::outcome::Report;
use super::region::Region;
use super::stopping::{Gain, Level, Next, Stopping};
use crate::error::Result;
use crate::options::{Method, Options};
use crate::report::Status;

const MAX_ITERATIONS: usize = 100_000;
/// The share of f that is put down to rounding.
const NOISE: f64 = 1e-12;
/// No entry of a trial point changes by more than this, so none overflows.
const LONGEST_MOVE: f64 = 1e290;

struct Point<S: Kernels> {
    x: S::Owned,
    g: S::Owned,
    level: Level,
    /// Where it lies on the latest line.
    sample: Sample,
    /// Its distance from that line's origin.
    distance: f64,
}

impl<S: Kernels> Point<S> {
    fn new(space: &S, x: S::Owned) -> Self {
        Self { x, g: space.scratch(), level: Level::UNKNOWN, sample: Sample::default(), distance: 0.0 }
    }
}

/// What bounds or a penalty add.
struct Confined<S: Kernels> {
    region: Box<dyn Region<S> + Send>,
    /// The free unknowns' gradient, here and at the previous iterate.
    v: [S::Owned; 2],
}

/// What happens before the next evaluation.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Start,
    /// A new direction is chosen, with or without the method's memory.
    Turn {
        afresh: bool,
    },
    /// This step is tried.
    Search(f64),
    Ended(Status),
}

pub(super) struct Descent<S: Kernels> {
    space: S,
    options: Options,
    rule: Box<dyn Direction<S> + Send>,
    confined: Option<Confined<S>>,
    here: Point<S>,
    /// The point to evaluate. Just after a step, the previous iterate.
    trial: Point<S>,
    /// The lowest point that is not the iterate, if there is one.
    spare: Point<S>,
    d: S::Owned,
    /// The gradient at the start, kept if convergence will need confirming.
    first_gradient: Option<S::Owned>,
    heading: Heading,
    is_trusted: bool,
    search: LineSearch,
    stopping: Stopping,
    phase: Phase,
    /// Whether `spare` lies on the current line.
    spare_is_on_line: bool,
    iterations: usize,
}

impl<S: Kernels> Descent<S> {
    pub(super) fn new(
        space: S,
        start: S::Owned,
        rule: Box<dyn Direction<S> + Send>,
        region: Option<Box<dyn Region<S> + Send>>,
        options: &Options,
    ) -> Self {
        Self {
            options: options.clone(),
            rule,
            confined: region.map(|region| Confined { region, v: [space.scratch(), space.scratch()] }),
            here: Point::new(&space, space.scratch()),
            trial: Point::new(&space, start),
            spare: Point::new(&space, space.scratch()),
            d: space.scratch(),
            first_gradient: None,
            heading: Heading::default(),
            is_trusted: false,
            search: LineSearch::default(),
            stopping: Stopping::new(options),
            phase: Phase::Start,
            spare_is_on_line: false,
            iterations: 0,
            space,
        }
    }

    /// Prepares the next point to evaluate, or returns why there is none.
    #[inline]
    pub(super) fn plan(&mut self, objective: &mut dyn Objective<S>) -> Result<Option<Status>> {
        loop {
            match self.phase {
                Phase::Start => return Ok(None),
                Phase::Turn { afresh } => self.turn(afresh, objective)?,
                Phase::Search(step) if step * self.heading.size > LONGEST_MOVE => {
                    self.phase = Phase::Ended(if self.has_fixed_step() {
                        Status::Diverged
                    } else {
                        Status::Unbounded
                    });
                }
                Phase::Search(step) => {
                    if self.step_to(step) {
                        return Ok(None);
                    }
                    self.fail(Obstacle::Resolution);
                }
                Phase::Ended(Status::Converged) if !objective.is_convex() => {
                    if let Some(Confined { region, v }) = &mut self.confined {
                        region.hold(&self.here.x, &self.here.g, 0.0, &mut v[0]);
                    }
                    let place = place(&self.space, &self.here, self.confined.as_ref());
                    let is_saddle = self.rule.is_saddle(&place, objective)?;
                    return Ok(Some(if is_saddle { Status::Stationary } else { Status::Converged }));
                }
                Phase::Ended(status) => return Ok(Some(status)),
            }
        }
    }

    /// The planned point, and where its gradient goes.
    #[inline]
    pub(super) fn request(&mut self) -> (&S::Vector, &mut S::Vector) {
        (&self.trial.x, &mut self.trial.g)
    }

    /// Takes f at the planned point. Returns whether that completed an iteration.
    #[inline]
    pub(super) fn tell(&mut self, value: f64) -> bool {
        let Phase::Search(step) = self.phase else {
            self.start(value);
            return false;
        };
        let (before, sample) = (self.iterations, self.measure(step, value));
        if self.has_fixed_step() {
            self.take_fixed_step(sample);
        } else {
            let (space, x, d) = (&self.space, &self.trial.x, &self.d);
            match self.search.judge(sample, || space.resolution(x, d)) {
                _ if self.stopping.is_unbounded(sample.value) => {
                    self.keep_if_lowest();
                    self.phase = Phase::Ended(Status::Unbounded);
                }
                Verdict::Accept => self.accept(),
                Verdict::Try(next) => {
                    self.keep_if_lowest();
                    self.phase = Phase::Search(next);
                }
                Verdict::Fail(obstacle) => {
                    self.keep_if_lowest();
                    self.fail(obstacle);
                }
            }
        }
        self.iterations > before
    }

    /// Takes f at the planned point, where the run ends before the gradient is known.
    pub(super) fn tell_value_only(&mut self, value: f64) {
        self.trial.level = Level { gradient: f64::NAN, ..self.level_and_slope(value, &self.trial.g).0 };
        if self.phase != Phase::Start {
            self.keep_if_lowest();
        }
    }

    fn start(&mut self, value: f64) {
        let is_finite = value.is_finite() && self.space.norm(&self.trial.g).is_finite();
        self.trial.level = self.level_and_slope(value, &self.trial.g).0;
        swap(&mut self.here, &mut self.trial);
        self.stopping.start(self.here.level);
        if !self.stopping.tests_gradient() && !self.has_fixed_step() {
            self.space.copy(&self.here.g, self.first_gradient.insert(self.space.scratch()));
        }
        self.proceed(Next::Restart);
        if !is_finite {
            self.here.level.gradient = f64::NAN;
            self.phase = Phase::Ended(Status::NotFiniteAtStart);
        }
    }

    /// Asks the method for a direction, and begins the search along it.
    #[inline]
    fn turn(&mut self, afresh: bool, objective: &mut dyn Objective<S>) -> Result<()> {
        let has_fixed_step = self.has_fixed_step();
        let (here, old) = (&self.here, &mut self.trial);
        if let Some(Confined { region, v }) = &mut self.confined {
            let reach = if afresh || has_fixed_step {
                0.0
            } else {
                region.restrict([&here.x, &old.x], &here.g, &mut old.g)
            };
            v.swap(0, 1);
            region.hold(&here.x, &here.g, if reach.is_finite() { reach.max(0.0) } else { 0.0 }, &mut v[0]);
        }
        let past = (!afresh).then(|| Past {
            x: &*old.x,
            g: &*old.g,
            v: self.confined.as_ref().map_or(&*old.g, |confined| &confined.v[1]),
            level: old.level,
            distance: here.distance,
            step: here.sample.step,
            slopes: [self.search.first_slope(), here.sample.slope],
            squares: self.heading.squares,
        });
        let place = place(&self.space, here, self.confined.as_ref());
        let mut aim = self.rule.aim(&place, past.as_ref(), objective, &mut self.d)?;
        // In bad units the gradient sees only the stiffest unknowns, so a restart looks past them.
        if let Some(first) =
            self.first_gradient.as_ref().filter(|_| afresh && self.iterations > 0 && aim.step.is_none())
        {
            aim.heading = self.space.equilibrate(place.v, first, &mut self.d);
        }
        let Aim { heading, step, is_trusted } = aim;
        let step =
            step.filter(|step| step.is_finite() && *step > 0.0).unwrap_or_else(|| self.guess_step(heading));
        let (heading, longest) = match &self.confined {
            Some(confined) => confined.region.confine(&self.here.x, &self.here.g, step, &mut self.d),
            None => (heading, f64::INFINITY),
        };
        (self.heading, self.is_trusted, self.spare_is_on_line) = (heading, is_trusted, false);
        if (heading.slope < 0.0 && heading.slope.is_finite()) || has_fixed_step {
            let (value, flatness) =
                (self.here.level.value, self.options.wolfe.unwrap_or(self.rule.flatness()));
            self.search = LineSearch::new(value, heading.slope, flatness, longest, NOISE * value.abs());
            self.stopping.expect(-step * heading.slope);
            self.phase = Phase::Search(if has_fixed_step { step } else { step.min(longest) });
        } else if afresh {
            self.fail(if heading.slope.is_finite() { Obstacle::Noise } else { Obstacle::Wall });
        } else {
            self.phase = Phase::Turn { afresh: true };
        }
        Ok(())
    }

    /// A first step in the problem's own units: it changes x by its size, or less if that takes a
    /// quadratic to zero.
    fn guess_step(&self, heading: Heading) -> f64 {
        let by_size = self.space.norm(&self.here.x) / heading.size;
        let by_value = 2.0 * self.here.level.value.abs() / -heading.slope;
        let by_value = if by_value < 1e-3 * by_size { 1e-3 * by_size } else { by_value };
        let guesses = [by_size, by_value].into_iter().filter(|step| step.is_normal() && *step > 0.0);
        guesses.reduce(f64::min).unwrap_or(heading.size.recip().min(f64::MAX))
    }

    /// Forms the trial point, and says whether it is worth evaluating.
    #[inline]
    fn step_to(&mut self, step: f64) -> bool {
        self.trial.distance = match &self.confined {
            Some(confined) => confined.region.step(&self.here.x, step, &self.d, &mut self.trial.x),
            None => self.space.step(&self.here.x, step, &self.d, &mut self.trial.x),
        };
        self.trial.distance > 0.0 || self.options.stochastic
    }

    #[inline]
    fn measure(&mut self, step: f64, value: f64) -> Sample {
        let (level, slope) = self.level_and_slope(value, &self.d);
        (self.trial.level, self.trial.sample) = (level, Sample { step, value: level.value, slope });
        self.trial.sample
    }

    #[inline]
    fn level_and_slope(&self, value: f64, d: &S::Vector) -> (Level, f64) {
        let [penalty, slope, gradient] = match &self.confined {
            Some(confined) => confined.region.measure(&self.trial.x, &self.trial.g, d),
            None => {
                let (slope, gradient) = self.space.slope(&self.trial.g, d);
                [0.0, slope, gradient]
            }
        };
        (Level { value: value + penalty, gradient }, slope)
    }

    /// Saves the trial point from being overwritten, if no point seen is lower.
    #[inline]
    fn keep_if_lowest(&mut self) {
        let value = self.trial.level.value;
        if value.is_finite() && value < self.here.level.value.min(self.spare.level.value) {
            swap(&mut self.trial, &mut self.spare);
            self.spare_is_on_line = self.spare.sample.is_finite();
        }
    }

    #[inline]
    fn accept(&mut self) {
        let margin = NOISE * self.trial.level.value.abs();
        if self.spare_is_on_line && self.spare.level.value < self.trial.level.value - margin {
            swap(&mut self.trial, &mut self.spare);
        }
        let gain = self.advance();
        let next = self.stopping.after_step(self.here.level, gain);
        self.proceed(next);
    }

    /// Ends a search that found no acceptable step at its lowest point.
    #[cold]
    fn fail(&mut self, obstacle: Obstacle) {
        let mut gain = Gain { decrease: 0.0, length: 0.0, is_trusted: false };
        if std::mem::take(&mut self.spare_is_on_line) {
            swap(&mut self.trial, &mut self.spare);
            self.spare.level = Level::UNKNOWN;
            gain = Gain { decrease: self.here.level.value - self.trial.level.value, ..self.advance() };
        }
        let next = self.stopping.after_failure(self.here.level, gain, obstacle);
        self.proceed(next);
    }

    fn take_fixed_step(&mut self, sample: Sample) {
        if !sample.is_finite() || self.stopping.has_diverged(self.trial.level) {
            let has_risen =
                self.here.level.value > self.stopping.lowest() || sample.value > self.here.level.value;
            self.phase = Phase::Ended(if has_risen { Status::Diverged } else { Status::NotFinite });
            return;
        }
        let gain = self.advance();
        // A short step gains little anywhere, so it is judged by what an exact search would gain.
        let slope = self.search.first_slope();
        let stretch = (slope / (slope - sample.slope)).abs().max(1.0);
        let gain = Gain { decrease: -slope * sample.step * stretch, length: gain.length * stretch, ..gain };
        let next = match self.stopping.after_step(self.here.level, gain) {
            // A rise may be the start of divergence, which has its own test.
            Next::End(Status::AccuracyLimit) if self.here.level.gradient > self.trial.level.gradient => {
                Next::Continue
            }
            _ if self.options.stochastic => Next::Continue,
            next => next,
        };
        self.proceed(next);
    }

    /// Makes the trial point the iterate.
    #[inline]
    fn advance(&mut self) -> Gain {
        swap(&mut self.here, &mut self.trial);
        self.iterations += 1;
        let left = self.trial.level;
        if left.value < self.here.level.value.min(self.spare.level.value) && !self.options.stochastic {
            self.space.copy(&self.trial.x, &mut self.spare.x);
            self.spare.level = left;
        }
        let decrease = self.search.decrease(self.here.sample);
        Gain { decrease, length: self.here.distance, is_trusted: self.is_trusted }
    }

    #[inline]
    fn proceed(&mut self, next: Next) {
        let is_exact = !self.options.stochastic;
        let limit = self.options.max_iterations.unwrap_or(if is_exact { MAX_ITERATIONS } else { usize::MAX });
        self.phase = match next {
            _ if is_exact && self.stopping.is_flat(self.here.level) => Phase::Ended(Status::Converged),
            Next::End(Status::Converged) if self.is_adrift() => Phase::Ended(Status::AccuracyLimit),
            Next::End(status) => Phase::Ended(status),
            _ if self.iterations >= limit => Phase::Ended(Status::IterationLimit),
            next => Phase::Turn { afresh: next == Next::Restart },
        };
    }

    fn is_adrift(&self) -> bool {
        let Point { x, g, level, .. } = &self.here;
        self.confined.is_none()
            && self.stopping.is_adrift(*level, || [self.space.slope(g, x).0, self.space.norm(x)])
    }

    fn has_fixed_step(&self) -> bool {
        self.options.step.is_some() && self.options.method == Some(Method::GradientDescent)
    }

    pub(super) fn iterations(&self) -> usize {
        self.iterations
    }

    /// The iterate.
    pub(super) fn current(&self) -> (&S::Vector, Level) {
        (&self.here.x, self.here.level)
    }

    /// The point to return, and the report on it.
    pub(super) fn conclude(&self, mut status: Status, evaluations: usize) -> (&S::Vector, Report) {
        let (here, spare) = (&self.here, &self.spare);
        let excess = here.level.value - spare.level.value;
        let is_rounding = excess <= 100.0 * NOISE * here.level.value.abs();
        let (x, level) = match self.phase {
            Phase::Start => (&self.trial.x, self.trial.level),
            // The last batch's step has been taken, though no batch is left to evaluate it.
            Phase::Search(_) if self.options.stochastic => (&self.trial.x, here.level),
            _ if status == Status::Converged && is_rounding && self.stopping.tests_gradient() => {
                (&here.x, here.level)
            }
            _ if excess > 0.0 => {
                // Fixed steps can climb out of one valley and settle in a higher one.
                if status == Status::Converged
                    && !is_rounding
                    && self.has_fixed_step()
                    && excess > NOISE * self.stopping.descent()
                {
                    status = Status::Stationary;
                }
                (&spare.x, spare.level)
            }
            _ => (&here.x, here.level),
        };
        let pending = usize::from(self.options.stochastic && matches!(self.phase, Phase::Search(_)));
        let iterations = self.iterations + pending;
        (x, Report { status, value: level.value, gradient_norm: level.gradient, iterations, evaluations })
    }
}

#[inline]
fn place<'a, S: Kernels>(
    space: &'a S,
    here: &'a Point<S>,
    confined: Option<&'a Confined<S>>,
) -> Place<'a, S> {
    Place {
        space,
        x: &here.x,
        g: &here.g,
        v: confined.map_or(&*here.g, |confined| &confined.v[0]),
        level: here.level,
        region: confined.map(|confined| &*confined.region as _),
    }
}
