//! A second test of convergence, for a run that shows its problem to be ill-conditioned.
//!
//! There steps can be idle for a long time while a flat direction still holds a real decrease. A convex
//! f has at most Σ |gᵢ| |xᵢ − xᵢ*| left to give, and the run goes on until that is small. An unknown's
//! distance from the minimum is taken to be how far it has travelled or, in case its units have kept it
//! still, the lesser of its size and the move that its first slope needed to give the whole descent.

use super::direction::Place;
use super::kernels::Kernels;

/// A run is long after this many steps per unknown, and `GRACE` more.
const LONG: usize = 4;
const GRACE: usize = 20;
/// A gradient that swings by this factor while f stands still shows a condition number of its square.
const SWING: f64 = 100.0;

pub(super) struct Doubt<S: Kernels> {
    /// Over all ranks.
    unknowns: usize,
    /// An early iterate. Most large runs end before they need one.
    anchor: Option<S::Owned>,
    /// The least and the largest gradient since the last step that was not idle.
    gradients: [f64; 2],
    /// The iteration at which a doubt that has been raised is given up.
    deadline: Option<usize>,
}

impl<S: Kernels> Doubt<S> {
    pub(super) fn new(unknowns: usize) -> Self {
        Self { unknowns, anchor: None, gradients: [0.0; 2], deadline: None }
    }

    #[inline]
    pub(super) fn observe(&mut self, here: &Place<'_, S>, iteration: usize, was_idle: bool) {
        if self.anchor.is_none() && iteration >= self.unknowns {
            here.space.copy(here.x, self.anchor.insert(here.space.scratch()));
        }
        let ([least, most], now) = (self.gradients, here.level.gradient);
        self.gradients = if was_idle { [least.min(now), most.max(now)] } else { [now; 2] };
    }

    /// The bound on what is left, given the first gradient and the descent; zero if nothing raises a doubt.
    pub(super) fn left(&self, here: &Place<'_, S>, iteration: usize, first: &S::Vector, descent: f64) -> f64 {
        let [least, most] = self.gradients;
        let is_hard = self.is_raised() || iteration > self.long() || most > SWING * least;
        let anchor = self.anchor.as_ref().filter(|_| is_hard);
        anchor.map_or(0.0, |anchor| here.space.leverage([here.v, first], [here.x, anchor], descent))
    }

    fn long(&self) -> usize {
        LONG * self.unknowns + GRACE
    }

    #[inline]
    pub(super) fn is_raised(&self) -> bool {
        self.deadline.is_some()
    }

    /// The idle steps to wait through from now on, unless the run has doubled since the first doubt.
    pub(super) fn raise(&mut self, iteration: usize) -> Option<usize> {
        (iteration < *self.deadline.get_or_insert(2 * iteration)).then_some(self.long())
    }
}
