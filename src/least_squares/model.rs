//! What the driver asks of a problem.

use super::local::{Bounds, Subproblem};
use crate::error::Result;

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
    /// Whether most of the work is CG's, and grows with the digits that are asked of it.
    pub is_iterative: bool,
    pub is_linear: bool,
    /// Whether there are fewer residuals than unknowns.
    pub is_wide: bool,
    /// Whether the last step was so ill-conditioned that the Jacobian's error shows in it.
    pub is_blurred: bool,
    pub first_damping: f64,
    /// Evaluations of the residuals that the next linearisation will take.
    pub probes: usize,
    /// The relative error of the Jacobian.
    pub jacobian_error: f64,
    /// The relative error of the residuals' terms.
    pub precision: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    /// How far the undamped model falls.
    pub predicted: f64,
    /// Whether more trust would have given the same step.
    pub is_full: bool,
    pub inner_iterations: usize,
}
