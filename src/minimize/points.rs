//! The three points that a descent holds. They trade places, so no step copies a vector.

use std::mem::{swap, take};

use super::kernels::Kernels;
use super::line_search::{NOISE, Sample};
use super::stopping::Level;

pub(super) struct Point<S: Kernels> {
    pub x: S::Owned,
    pub g: S::Owned,
    pub level: Level,
    /// Where it lies on the latest line.
    pub sample: Sample,
    /// Its distance from that line's origin.
    pub distance: f64,
}

pub(super) struct Points<S: Kernels> {
    /// The iterate.
    pub here: Box<Point<S>>,
    /// The point to evaluate. Just after a step, the previous iterate.
    pub trial: Box<Point<S>>,
    /// The lowest point that is not the iterate, if there is one.
    pub spare: Box<Point<S>>,
    /// Whether `spare` lies on the current line, and so could end its search.
    pub spare_is_on_line: bool,
}

impl<S: Kernels> Points<S> {
    pub(super) fn new(space: &S, start: S::Owned) -> Self {
        let point = |x| {
            Box::new(Point {
                x,
                g: space.scratch(),
                level: Level::UNKNOWN,
                sample: Sample::default(),
                distance: 0.0,
            })
        };
        let (here, spare) = (point(space.scratch()), point(space.scratch()));
        Self { here, trial: point(start), spare, spare_is_on_line: false }
    }

    /// Saves the trial point from being overwritten, if no point seen is lower.
    #[inline]
    pub(super) fn keep_if_lowest(&mut self, is_on_line: bool) {
        let value = self.trial.level.value;
        if value.is_finite() && value < self.here.level.value.min(self.spare.level.value) {
            swap(&mut self.trial, &mut self.spare);
            self.spare_is_on_line = is_on_line && self.spare.sample.is_finite();
        }
    }

    /// Takes an earlier trial on this line in place of the last, if it is clearly lower.
    #[inline]
    pub(super) fn prefer_lowest(&mut self) {
        let last = self.trial.level.value;
        if self.spare_is_on_line && self.spare.level.value < last - NOISE * last.abs() {
            swap(&mut self.trial, &mut self.spare);
        }
    }

    /// Makes the lowest point on this line the trial point, and says whether there is one.
    pub(super) fn recall_lowest(&mut self) -> bool {
        if self.spare_is_on_line {
            swap(&mut self.trial, &mut self.spare);
            self.spare.level = Level::UNKNOWN;
        }
        take(&mut self.spare_is_on_line)
    }

    /// Makes the trial point the iterate.
    #[inline]
    pub(super) fn advance(&mut self) {
        swap(&mut self.here, &mut self.trial);
    }

    /// After a step uphill, saves the previous iterate if no point seen is lower.
    #[inline]
    pub(super) fn keep_previous_if_lowest(&mut self, space: &S) {
        if self.trial.level.value < self.here.level.value.min(self.spare.level.value) {
            space.copy(&self.trial.x, &mut self.spare.x);
            space.copy(&self.trial.g, &mut self.spare.g);
            self.spare.level = self.trial.level;
        }
    }
}
