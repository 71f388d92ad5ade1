//! Tells a minimum from the floor of a valley that is too flat for the normal equations to follow.
//!
//! They cannot do without some damping, which hides whatever lies along a singular value below its root.
//! J is just as singular at many true minima, but there the cost curves upwards along that direction.

use std::ops::ControlFlow::Break;

use super::{Driver, Verdict};
use crate::error::Result;
use crate::least_squares::local::Slope;
use crate::least_squares::model::Step;
use crate::least_squares::trust::{LEAST_DAMPING, Trust};
use crate::report::Status;
use crate::runtime::{Buffer, ranks};

/// A change of cost is clear of its rounding error or tolerance at this many times that.
const CLEAR: f64 = 30.0;
/// A singular value is real at this many times the Jacobian's error.
const ABOVE_ERROR: f64 = 10.0;
/// The least singular value that CG is made to look for, where one is likely.
const FAINTEST: f64 = 1e-11;
/// A share of the cost that no tolerance explains.
const MUCH: f64 = 0.01;
/// Probes start at this share of ‖r‖, where none can show, and lengthen by `STRIDE`.
const FIRST_PROBE: f64 = 1e-6;
const STRIDE: f64 = 8.0;
const MOST_PROBES: usize = 20;
/// Doubling a step multiplies the model's error by 4 at a minimum, and by 8 or 16 in a curved valley.
const QUADRATIC: f64 = 6.0;

const VALLEY: Verdict =
    (Status::AccuracyLimit, "the Jacobian is too nearly singular for the normal equations; give it as dense");

impl Driver<'_> {
    /// Whether the least damping decides a step, against a slope that a relative `error` in J does not explain.
    pub(super) fn is_held_back(&self, step: Step, length: f64, error: f64) -> bool {
        let pull = LEAST_DAMPING * length;
        pull * length >= 0.5 * step.predicted && pull > ABOVE_ERROR * error * (2.0 * self.fit.cost).sqrt()
    }

    /// With unknowns to spare no residual should be left, unless rows are dependent or nearly so.
    fn should_be_exact(&self) -> bool {
        self.model.habits().is_wide && !ranks::any(self.model.bounds().is_some())
    }

    pub(super) fn may_hide_valley(&self, slope: Slope) -> bool {
        (self.was_held_back || self.should_be_exact())
            && !self.model.habits().is_dense
            && self.fit.cost > CLEAR * self.noise(slope)
    }

    /// A fit that should be exact may instead have gone so far down a valley that rounding hides the rest.
    pub(super) fn lost_in_valley(&self, slope: Slope) -> Option<Verdict> {
        let unresolved = f64::EPSILON * self.fit.history[0]..CLEAR * self.noise(slope);
        let is_lost =
            self.was_held_back && unresolved.contains(&self.fit.cost) && self.fit.cost > self.noise(slope);
        (is_lost && !self.model.habits().is_dense && self.should_be_exact()).then_some(VALLEY)
    }

    /// The verdict that must replace convergence, if there is one. The last step is left as it was.
    pub(super) fn look_for_valley(&mut self, slope: Slope) -> Result<Option<Verdict>> {
        let (last, mut trust) = (Buffer::copy_of(&self.local.step), Trust::FULL);
        if self.should_be_exact() {
            trust.slack = (FAINTEST * FAINTEST / self.ftol).clamp(1e-10, trust.slack);
        }
        let step = self.solve(trust)?;
        let (length, _) = self.local.measure(self.model.position(), self.xtol);
        let is_flat = self.is_held_back(step, length, self.model.habits().jacobian_error);
        // The fit's own looser solves may have stopped before they came upon a direction that gains much.
        let was_missed = step.predicted > MUCH * self.fit.cost;
        let verdict = if is_flat || was_missed { self.probe(slope, length)? } else { None };
        self.local.step = last;
        Ok(verdict)
    }

    /// Evaluates ever further along the step, until the cost clearly falls or clearly leaves the model.
    fn probe(&mut self, slope: Slope, mut length: f64) -> Result<Option<Verdict>> {
        let (cost, noise) = (self.fit.cost, CLEAR * self.noise(slope));
        let (mut factor, mut first_excess) = (FIRST_PROBE * (2.0 * cost).sqrt() / length, None);
        for _ in 0..MOST_PROBES {
            if let Break(status) = self.spend(1) {
                return Ok(Some((status, "")));
            }
            let predicted = self.local.stretch(self.model, factor)?;
            let fall = cost - self.model.cost(Some(&self.local.step))?;
            length *= factor;
            // Further out the residuals' terms are larger, and so is their rounding error.
            let (excess, blur) = (predicted - fall, noise + self.noise(Slope { terms: length, ..slope }));
            match first_excess {
                _ if fall > noise + CLEAR * self.ftol * cost => return Ok(Some(VALLEY)),
                _ if !excess.is_finite() => break,
                Some(first) => return Ok((excess > QUADRATIC * first).then_some(VALLEY)),
                None if excess > blur => (first_excess, factor) = (Some(excess), 2.0),
                None => factor = STRIDE,
            }
        }
        Ok(None)
    }
}
