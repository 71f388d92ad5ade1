//! What the iterative solvers of one step share.

use super::local::Subproblem;
use super::model::Step;
use super::trust::LEAST_DAMPING;
use crate::cg::{self, Cg, Ending, Rule};
use crate::error::Result;
use crate::operator::Operator;
use crate::runtime::{Buffer, ranks, threads};
use crate::space::{Host, Space};

/// Damping that keeps a parameter where it is, to rounding.
const RIGID: f64 = 1e30;

/// Stops once the latest step, times the number of steps, is a small share of the model's decrease
/// (Nash and Sofer, 1990).
pub(super) struct Decrease {
    pub total: f64,
    pub iterations: usize,
    pub is_satisfied: bool,
    slack: f64,
    limit: usize,
}

impl Rule<Host> for Decrease {
    fn finished(&mut self, _: &Host, [step]: [Option<cg::Step>; 1], _: &[f64], _: &[f64]) -> [bool; 1] {
        let Some(step) = step else { return [true] };
        let gain = 0.5 * step.alpha * step.rho;
        (self.total, self.iterations) = (self.total + gain, self.iterations + 1);
        // rᵀr has no say, since one parameter's units can make it all.
        self.is_satisfied = self.iterations as f64 * gain <= self.slack * self.total;
        [self.is_satisfied || self.iterations >= self.limit]
    }
}

/// Improves `x` by at most `limit` CG steps, from the residual in `cg.r`.
pub(super) fn descend(
    cg: &mut Cg<Host>,
    (a, m): (&mut dyn Operator, &mut dyn Operator),
    x: &mut [f64],
    slack: f64,
    limit: usize,
) -> Result<Decrease> {
    let space = Host::new(x.len());
    let [largest] = ranks::max(space.largest(&cg.r));
    let mut rule = Decrease { total: 0.0, iterations: 0, is_satisfied: true, slack, limit };
    match cg.iterate(&space, a, m, x, [largest != 0.0], &mut rule)? {
        // The little that was gained before must not pass for all that there is.
        [Ending::NotFinite] => rule.total = f64::NAN,
        // rᵀz is zero too when nothing is left to solve.
        [Ending::IndefinitePreconditioner] => rule.is_satisfied |= ranks::max(space.largest(&cg.r)) == [0.0],
        _ => {}
    }
    Ok(rule)
}

/// A way to solve (JᵀJ + Λ) p = b, for diagonal Λ.
pub(super) trait Normal {
    /// y ← JᵀJ x.
    fn multiply(&mut self, x: &[f64], y: &mut [f64]) -> Result<()>;
    /// Returns the decrease ½bᵀp, with how CG fared.
    fn solve(&mut self, damping: &[f64], b: &[f64], slack: f64, p: &mut [f64]) -> Result<Decrease>;

    fn step(&mut self, problem: &Subproblem<'_>, step: &mut [f64]) -> Result<Step> {
        let Subproblem { gradient, scale, held, trust } = *problem;
        let mut damping = Buffer::map_of(scale, |&d| if d > 0.0 { trust.damping * d * d } else { 1.0 });
        let mut b = Buffer::map_of(gradient, |g| -g);
        let is_held = |j: usize| held.get(j) == Some(&true);
        let pinned = ranks::any(held.contains(&true))
            .then(|| Buffer::from_fn(b.len(), |j| if is_held(j) { step[j] } else { 0.0 }));
        if let Some(pinned) = &pinned {
            self.multiply(pinned, step)?;
            for (j, held) in (0..b.len()).map(|j| (j, is_held(j))) {
                b[j] = if held { 0.0 } else { b[j] - step[j] };
                damping[j] *= if held { RIGID / trust.damping } else { 1.0 };
            }
        }
        let decrease = self.solve(&damping, &b, trust.slack, step)?;
        if let Some(pinned) = &pinned {
            (0..held.len()).filter(|&j| held[j]).for_each(|j| step[j] = pinned[j]);
        }
        let [penalty] = ranks::sum(threads::sum(Host::<1>::new(step.len()).chunks(), |range| {
            [range.map(|j| trust.damping * (scale[j] * step[j]).powi(2)).sum()]
        }));
        Ok(Step {
            predicted: decrease.total + 0.5 * penalty,
            is_full: trust.damping <= LEAST_DAMPING && trust.slack < 0.1,
            inner_iterations: decrease.iterations,
        })
    }

    /// −gᵀp − ½‖Jp‖².
    fn decrease(&mut self, gradient: &[f64], step: &[f64]) -> Result<f64> {
        let (space, mut product) = (Host::<1>::new(step.len()), Buffer::scratch(step.len()));
        self.multiply(step, &mut product)?;
        let [[slope], [bend]] = space.reduce([space.dot(gradient, step), space.dot(step, &product)]);
        Ok(-slope - 0.5 * bend)
    }
}
