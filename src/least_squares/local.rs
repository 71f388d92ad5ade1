//! What is known about the cost near the current point, and steps that keep to the bounds.

use super::model::{Model, Step};
use super::trust::Trust;
use crate::error::{Result, require};
use crate::runtime::{Buffer, List, ranks, threads};
use crate::space::Host;

/// Times that a step is solved again after pinning the parameters that it took out of bounds.
const PINNING_ROUNDS: usize = 4;

/// A lower and an upper bound for each parameter.
#[derive(Clone, Copy)]
pub(super) struct Bounds<'a> {
    pub lower: &'a [f64],
    pub upper: &'a [f64],
}

impl Bounds<'_> {
    pub(super) fn check(self, x: &[f64]) -> Result<()> {
        let (lower, upper, n) = (self.lower.len(), self.upper.len(), x.len());
        require!(lower == n && upper == n, "{n} parameters have {lower} lower and {upper} upper bounds");
        for (j, ((x, lower), upper)) in x.iter().zip(self.lower).zip(self.upper).enumerate() {
            require!(lower <= upper, "parameter {j} has lower bound {lower} and upper bound {upper}");
            require!(lower <= x && x <= upper, "parameter {j} starts at {x}, outside [{lower}, {upper}]");
        }
        Ok(())
    }

    /// Parameter `j` after a step from `x`. A step to a bound lands on it exactly.
    pub(super) fn moved(self, j: usize, x: f64, step: f64) -> f64 {
        let (lower, upper) = (self.lower[j], self.upper[j]);
        if step <= lower - x {
            lower
        } else if step >= upper - x {
            upper
        } else {
            (x + step).clamp(lower, upper)
        }
    }
}

/// The problem for one step: minimise gᵀp + ½‖Jp‖² + ½λ‖Dp‖².
pub(super) struct Subproblem<'a> {
    pub gradient: &'a [f64],
    /// D.
    pub scale: &'a [f64],
    /// The entries of p that keep the values they arrive with. Empty if there are no bounds.
    pub held: &'a [bool],
    pub trust: Trust,
}

/// Summaries of one linearisation.
#[derive(Clone, Copy)]
pub(super) struct Slope {
    /// The largest entry of the gradient, over the free parameters; not finite if J is not.
    pub gradient: f64,
    /// The largest gⱼ/Dⱼ. Moving that parameter alone should gain half its square.
    pub steepest: f64,
    /// ‖x‖ with each entry times its column's norm: the size of the terms that make up r.
    pub terms: f64,
    /// The same if all terms had their geometric mean, which a few huge ones do not sway.
    pub typical: f64,
    /// ‖Dx‖.
    pub extent: f64,
    /// The largest norm of a column.
    pub sensitivity: f64,
}

pub(super) struct Local {
    space: Host,
    gradient: Buffer<f64>,
    squares: Buffer<f64>,
    /// Each column's largest norm so far (Moré, 1978), so that a parameter cannot run off to where
    /// it has no effect. In a large problem it fades, since there some must travel far.
    scale: Buffer<f64>,
    held: List<bool>,
    pub step: Buffer<f64>,
}

impl Local {
    pub(super) fn new(n: usize) -> Self {
        let [gradient, squares, step] = [(); 3].map(|()| Buffer::scratch(n));
        Self { space: Host::new(n), gradient, squares, scale: Buffer::zeros(n), held: List::new(), step }
    }

    /// Drops the memory of earlier scales. Returns whether it was hiding a parameter.
    pub(super) fn forget(&mut self) -> bool {
        let hidden = |(d, s): (&f64, &f64)| *s > 0.0 && d * d > 1e8 * s;
        let stale = ranks::any(self.scale.iter().zip(self.squares.iter()).any(hidden));
        if stale {
            self.scale.fill(0.0);
        }
        stale
    }

    pub(super) fn linearize(&mut self, model: &mut dyn Model) -> Result<Slope> {
        model.linearize(&mut self.gradient, &mut self.squares)?;
        self.hold_active(model);
        let memory = if model.habits().is_dense { 1.0 } else { 0.5 };
        let (x, gradient, squares, held) = (model.position(), &*self.gradient, &*self.squares, &self.held);
        let chunks = self.space.chunks().zip(self.scale.chunks_mut(self.space.chunk_len()));
        let summarize = |(range, scale): (std::ops::Range<usize>, &mut [f64])| {
            let [mut most, mut steepest, mut sensitivity, mut terms, mut extent, mut probe] = [0.0f64; 6];
            // A float's bits are nearly its logarithm.
            let (mut bits, mut count) = (0, 0u64);
            for (j, d) in range.zip(scale) {
                let norm = squares[j].sqrt();
                *d = norm.max(memory * *d);
                if held.get(j) != Some(&true) {
                    most = most.max(gradient[j].abs());
                    steepest = steepest.max(gradient[j].abs() / *d);
                }
                sensitivity = sensitivity.max(norm);
                let term = (norm * x[j]).abs();
                terms += term * term;
                (bits, count) = (bits + (term.to_bits() >> 32), count + u64::from(term != 0.0));
                extent += (*d * x[j]).powi(2);
                probe += 0.0 * gradient[j] + 0.0 * norm;
            }
            [most, steepest, sensitivity, terms, extent, probe, bits as f64, count as f64]
        };
        let combine = |a: [f64; 8], b: [f64; 8]| {
            std::array::from_fn(|k| if k < 3 { a[k].max(b[k]) } else { a[k] + b[k] })
        };
        let [most, steepest, sensitivity, terms, extent, probe, bits, count] =
            ranks::fold(threads::fold(chunks, [0.0; 8], summarize, combine), combine);
        Ok(Slope {
            gradient: most + probe,
            steepest,
            terms: terms.sqrt(),
            typical: count.sqrt() * f64::from_bits(((bits / count) as u64) << 32),
            extent: extent.sqrt(),
            sensitivity,
        })
    }

    /// Holds the parameters that the gradient presses against a bound.
    fn hold_active(&mut self, model: &dyn Model) {
        let Some(Bounds { lower, upper }) = model.bounds() else { return };
        let pressed = |(j, (&x, &g))| (x <= lower[j] && g >= 0.0) || (x >= upper[j] && g <= 0.0);
        let points = model.position().iter().zip(self.gradient.iter()).enumerate();
        self.held = points.map(|point: (usize, (&f64, &f64))| pressed(point)).collect();
    }

    /// Finds the next step, within the bounds.
    pub(super) fn solve(&mut self, model: &mut dyn Model, trust: Trust) -> Result<Step> {
        self.hold_active(model);
        if !self.held.is_empty() {
            self.step.fill(0.0);
        }
        let mut round = 0;
        loop {
            let problem =
                Subproblem { gradient: &self.gradient, scale: &self.scale, held: &self.held, trust };
            let step = model.solve(&problem, &mut self.step)?;
            let pinned = ranks::any(self.pin(model));
            if round == 0 && !pinned {
                return Ok(step);
            }
            round += 1;
            if !pinned || round == PINNING_ROUNDS {
                return Ok(Step { predicted: model.decrease(&self.gradient, &self.step)?, ..step });
            }
        }
    }

    /// Cuts the step off at the bounds, and holds those parameters there.
    fn pin(&mut self, model: &dyn Model) -> bool {
        let Some(Bounds { lower, upper }) = model.bounds() else { return false };
        let mut pinned = false;
        for (j, (p, x)) in self.step.iter_mut().zip(model.position()).enumerate() {
            let inside = p.clamp(lower[j] - x, upper[j] - x);
            if inside != *p {
                (*p, self.held[j], pinned) = (inside, true, true);
            }
        }
        pinned
    }

    pub(super) fn halve(&mut self, model: &mut dyn Model, step: Step) -> Result<Step> {
        Ok(Step { predicted: self.stretch(model, 0.5)?, ..step })
    }

    /// Multiplies the step by `factor`. Returns how far the model then falls.
    pub(super) fn stretch(&mut self, model: &mut dyn Model, factor: f64) -> Result<f64> {
        threads::for_chunks(&mut self.step, |_, step| step.iter_mut().for_each(|p| *p *= factor));
        model.decrease(&self.gradient, &self.step)
    }

    /// ‖Dp‖, and whether the step changes no parameter by more than `share` of it.
    pub(super) fn measure(&self, x: &[f64], share: f64) -> (f64, bool) {
        let (step, scale) = (&*self.step, &*self.scale);
        let [squares, moved] = ranks::sum(threads::sum(self.space.chunks(), |range| {
            range.fold([0.0; 2], |[squares, moved], j| {
                let is_small = step[j].abs() <= share * x[j].abs();
                [squares + (scale[j] * step[j]).powi(2), moved + f64::from(!is_small)]
            })
        }));
        (squares.sqrt(), moved == 0.0)
    }
}
