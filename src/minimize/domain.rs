//! Where a descent moves: a space, with or without edges, and the unit in which f is counted.

use super::direction::Place;
use super::kernels::{Heading, Kernels, over_ranks};
use super::line_search::Sample;
use super::points::Point;
use super::region::Region;
use super::stopping::Level;
use crate::runtime::simd::normalizer;

/// The methods multiply up to three gradients together, so a larger one is scaled down to this.
const STEEPEST: f64 = 1e50;

pub(super) struct Domain<S: Kernels> {
    pub space: S,
    confined: Option<Confined<S>>,
    /// The power of two by which the caller's f is multiplied. It is one, unless f is huge or tiny.
    pub scale: f64,
}

/// What bounds or a penalty add.
struct Confined<S: Kernels> {
    region: Box<dyn Region<S> + Send>,
    /// The free unknowns' gradient, here and at the previous iterate.
    v: [S::Owned; 2],
}

impl<S: Kernels> Domain<S> {
    pub(super) fn new(space: S, region: Option<Box<dyn Region<S> + Send>>) -> Self {
        let confined = region.map(|region| Confined { region, v: [space.scratch(), space.scratch()] });
        Self { space, confined, scale: 1.0 }
    }

    pub(super) fn has_edges(&self) -> bool {
        self.confined.is_some()
    }

    /// Completes the starting point, given this rank's share of f there, and chooses the scale.
    pub(super) fn measure_start(&mut self, share: f64, start: &mut Point<S>) {
        // The sum of gᵢ xᵢ would overflow for some finite gradients, so the norm looks for NaN.
        let is_finite = self.space.norm(&start.g).is_finite();
        let gradient = self.totals(share, start, &start.x).0.gradient;
        self.scale = normalizer(gradient.min(1.0).max(gradient / STEEPEST));
        if let Some(confined) = self.confined.as_mut().filter(|_| self.scale != 1.0) {
            confined.region.rescale(self.scale);
        }
        self.rescale(&mut start.g);
        start.level = self.totals(share, start, &start.x).0;
        if !(is_finite && start.level.value.is_finite()) {
            start.level.gradient = f64::NAN;
        }
    }

    /// Completes a point that lies `step` along `d`, given this rank's share of f there.
    #[inline]
    pub(super) fn measure(&self, share: f64, point: &mut Point<S>, step: f64, d: &S::Vector) -> Sample {
        self.rescale(&mut point.g);
        let (level, slope, distance) = self.totals(share, point, d);
        let sample = Sample { step, value: level.value, slope };
        (point.level, point.sample, point.distance) = (level, sample, distance);
        sample
    }

    #[inline]
    fn rescale(&self, g: &mut S::Vector) {
        if self.scale != 1.0 {
            self.space.scale(self.scale, g);
        }
    }

    /// The level, the slope along `d` and the distance, in one reduction.
    #[inline(always)]
    fn totals(&self, share: f64, point: &Point<S>, d: &S::Vector) -> (Level, f64, f64) {
        let [penalty, slope, gradient] = match &self.confined {
            Some(confined) => confined.region.own_measure(&point.x, &point.g, d),
            None => {
                let (slope, gradient) = self.space.own_slope(&point.g, d);
                [0.0, slope, gradient]
            }
        };
        let ([value, slope], [gradient, distance]) =
            over_ranks([self.scale * share + penalty, slope], [gradient, point.distance]);
        (Level { value, gradient }, slope, distance)
    }

    /// In the caller's units.
    pub(super) fn unscaled(&self, level: Level) -> Level {
        Level { value: level.value / self.scale, gradient: level.gradient / self.scale }
    }

    /// Forms the trial point. Until it is measured, its distance is that of this rank's part.
    #[inline]
    pub(super) fn step(&self, x: &S::Vector, step: f64, d: &S::Vector, trial: &mut Point<S>) {
        trial.distance = match &self.confined {
            Some(confined) => confined.region.own_step(x, step, d, &mut trial.x),
            None => self.space.own_step(x, step, d, &mut trial.x),
        };
    }

    /// Decides which unknowns stay on their edges. Given the `previous` iterate, it also holds those
    /// that are about to reach one.
    #[inline]
    pub(super) fn hold(&mut self, here: &Point<S>, previous: Option<&mut Point<S>>) {
        if let Some(Confined { region, v }) = &mut self.confined {
            let reach = previous.map_or(0.0, |old| region.restrict([&here.x, &old.x], &here.g, &mut old.g));
            v.swap(0, 1);
            region.hold(&here.x, &here.g, if reach.is_finite() { reach.max(0.0) } else { 0.0 }, &mut v[0]);
        }
    }

    /// Bends `d` so that `step` along it crosses no edge. Returns it with the longest such step.
    #[inline]
    pub(super) fn confine(&self, here: &Point<S>, step: f64, d: &mut S::Vector) -> Option<(Heading, f64)> {
        Some(self.confined.as_ref()?.region.confine(&here.x, &here.g, step, d))
    }

    /// The iterate, as a method sees it.
    #[inline]
    pub(super) fn place<'a>(&'a self, here: &'a Point<S>) -> Place<'a, S> {
        let confined = self.confined.as_ref();
        Place {
            space: &self.space,
            x: &here.x,
            g: &here.g,
            v: confined.map_or(&*here.g, |confined| &confined.v[0]),
            level: here.level,
            scale: self.scale,
            region: confined.map(|confined| &*confined.region as _),
        }
    }

    /// The gradient that was descended from the `previous` iterate.
    #[inline]
    pub(super) fn descended<'a>(&'a self, previous: &'a Point<S>) -> &'a S::Vector {
        self.confined.as_ref().map_or(&*previous.g, |confined| &confined.v[1])
    }
}
