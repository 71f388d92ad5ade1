//! The line along which a descent searches, and the first step to try on it.

use super::direction::{Aim, Direction, Past, Place};
use super::domain::Domain;
use super::kernels::{Heading, Kernels};
use super::line_search::{LineSearch, Sample};
use super::objective::Objective;
use super::points::Points;
use crate::error::Result;
use crate::options::Options;

/// A guessed step changes x by at least this share of its size, since f may be zero by chance.
const LEAST_GUESS: f64 = 1e-3;

pub(super) struct Course<S: Kernels> {
    pub rule: Box<dyn Direction<S> + Send>,
    pub d: S::Owned,
    pub heading: Heading,
    pub search: LineSearch,
    /// The step to try next.
    pub step: f64,
    /// Whether d came from a true Hessian.
    pub is_trusted: bool,
    /// The gradient at the start, kept if convergence will need confirming.
    pub first_gradient: Option<S::Owned>,
    /// The rounding error of f, if it has been found to be more than f's own size explains.
    pub noise: f64,
    /// Whether d is the chord to a corrected point.
    is_chord: bool,
    flatness: f64,
}

impl<S: Kernels> Course<S> {
    pub(super) fn new(space: &S, rule: Box<dyn Direction<S> + Send>, options: &Options) -> Self {
        Self {
            flatness: options.wolfe.unwrap_or(rule.flatness()),
            rule,
            d: space.scratch(),
            heading: Heading::default(),
            search: LineSearch::default(),
            step: 0.0,
            is_trusted: false,
            first_gradient: None,
            noise: 0.0,
            is_chord: false,
        }
    }

    /// Asks the method for a direction, and prepares the search along it. Returns the step that the
    /// method wants, and the longest that the edges allow.
    #[inline]
    pub(super) fn turn(
        &mut self,
        domain: &Domain<S>,
        Points { here, trial: old, .. }: &Points<S>,
        memory: Memory,
        objective: &mut dyn Objective<S>,
    ) -> Result<[f64; 2]> {
        let past = (memory == Memory::Keep).then(|| Past {
            x: &*old.x,
            g: &*old.g,
            v: domain.descended(old),
            level: old.level,
            distance: here.distance,
            step: here.sample.step,
            slopes: [self.search.first_slope(), here.sample.slope],
            squares: self.heading.squares,
            was_corrected: self.is_chord,
        });
        let place = domain.place(here);
        let Aim { mut heading, step, is_trusted } =
            self.rule.aim(&place, past.as_ref(), objective, &mut self.d)?;
        // In bad units the gradient sees only the stiffest unknowns, so a restart looks past them.
        if let (Memory::Forget, None, Some(first)) = (memory, step, &self.first_gradient) {
            heading = domain.space.equilibrate(place.v, first, &mut self.d);
        }
        let step =
            step.filter(|step| step.is_finite() && *step > 0.0).unwrap_or_else(|| guess(&place, heading));
        let promised = step * heading.slope;
        let (heading, longest) = domain.confine(here, step, &mut self.d).unwrap_or((heading, f64::INFINITY));
        self.search =
            LineSearch::new(here.level.value, heading.slope, self.flatness, longest).with_noise(self.noise);
        // A step that was bent to end on an edge is the longest, whatever rounding says.
        let longest = if longest <= step * (1.0 + 4.0 * f64::EPSILON) { longest.min(step) } else { longest };
        // A step that an edge has cut short says nothing of what is left to gain.
        let is_trusted = is_trusted && step.min(longest) * heading.slope <= 0.5 * promised;
        (self.heading, self.is_trusted, self.is_chord) = (heading, is_trusted, false);
        Ok([step, longest])
    }

    /// How far the next step would change x.
    #[inline]
    pub(super) fn length(&self) -> f64 {
        self.step * self.heading.size
    }

    /// If the first trial has left a curved valley and the method can, moves it back to the floor.
    #[inline]
    pub(super) fn correct(&mut self, domain: &Domain<S>, points: &mut Points<S>, miss: Sample) -> bool {
        let Points { here, trial, .. } = points;
        let excess = self.search.valley_side(miss).filter(|_| !domain.has_edges());
        excess.is_some_and(|excess| self.rule.correct(&here.g, trial, excess))
    }

    /// Turns the line through the corrected trial point.
    pub(super) fn take_chord(&mut self, space: &S, Points { here, trial, .. }: &mut Points<S>) {
        space.copy(&trial.x, &mut self.d);
        space.axpby([-1.0], &here.x, [1.0], &mut self.d);
        self.heading = space.turn(0.0, &here.g, trial.sample.step.recip(), &mut self.d, &here.g);
        self.search = LineSearch::new(here.level.value, self.heading.slope, self.flatness, f64::INFINITY);
        (trial.sample.slope, trial.distance) =
            (space.inner(&trial.g, &self.d), trial.sample.step * self.heading.size);
        self.is_chord = true;
    }
}

/// What the method may know of earlier steps.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Memory {
    /// There were none.
    Empty,
    Keep,
    Forget,
}

/// A first step in the problem's own units: it changes x by its size, or less if that takes a
/// quadratic to zero.
fn guess<S: Kernels>(here: &Place<'_, S>, heading: Heading) -> f64 {
    // Every unknown is held. Some may still have to reach their edges, which any one step does.
    if heading.size == 0.0 {
        return 1.0;
    }
    let by_size = here.space.norm(here.x) / heading.size;
    let by_value = (2.0 * here.level.value.abs() / -heading.slope).max(LEAST_GUESS * by_size);
    let guesses = [by_size, by_value].into_iter().filter(|step| step.is_normal() && *step > 0.0);
    guesses.reduce(f64::min).unwrap_or(heading.size.recip().min(f64::MAX))
}
