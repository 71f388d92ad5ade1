//! Newton's equation solved roughly by the library's CG, from Hessian products alone.

use std::cell::RefCell;

use super::Place;
use crate::cg::{Cg, Ending, Rule, Step};
use crate::error::Result;
use crate::minimize::kernels::{Kernels, Share};
use crate::minimize::objective::Objective;
use crate::operator::Operator;

/// CG steps spent looking for negative curvature at the answer.
const PROBE_STEPS: usize = 20;
/// Negative curvature counts beyond this share of the typical, which rounding in a singular Hessian
/// does not reach.
const CLEARLY_NEGATIVE: f64 = 1e-6;
/// The fall in rᵀr after which only rounding error is left.
const SOLVED: f64 = 1e-28;
/// A difference's step as a share of the length scale: the square root of the precision, or the cube
/// root if the gradient is itself a difference.
const DIFFERENCE_STEPS: [f64; 2] = [1.5e-8, 6e-6];

/// The Hessian's action: the objective, p, and where H p goes.
pub(super) type Product<'a, S> = dyn FnMut(&mut dyn Objective<S>, &<S as crate::Space>::Vector, &mut <S as crate::Space>::Vector) -> Result<()>
    + 'a;

/// A closure as an operator on any space.
struct Map<F>(F);

impl<S: Kernels, F: FnMut(&S::Vector, &mut S::Vector) -> Result<()>> Operator<S> for Map<F> {
    fn apply(&mut self, x: &S::Vector, y: &mut S::Vector) -> Result<()> {
        self.0(x, y)
    }
}

/// Stops when steps no longer add much to the model's decrease (Nash and Sofer, 1990).
struct Diminishing {
    forcing: f64,
    most_steps: usize,
    steps: usize,
    decrease: f64,
    /// The rᵀr at which only rounding error is left.
    solved: f64,
}

impl<S: Kernels> Rule<S> for Diminishing {
    fn finished(&mut self, _: &S, [step]: [Option<Step>; 1], _: &S::Vector, _: &S::Vector) -> [bool; 1] {
        [step.is_none_or(|step| {
            let gain = step.alpha * step.rho;
            self.steps += 1;
            self.decrease += gain;
            self.steps as f64 * gain <= self.forcing * self.decrease
                || step.residual_squared <= self.solved
                || self.steps >= self.most_steps
        })]
    }
}

pub(super) struct Truncated<S: Kernels> {
    cg: Cg<S>,
    share: Share,
}

impl<S: Kernels> Truncated<S> {
    pub(super) fn new(space: &S, share: Share) -> Self {
        Self { cg: Cg::new(space), share }
    }

    /// Solves H d = v roughly, and says whether H looked positive definite. If not, d is the part
    /// found before that showed, which still points uphill; it may be zero.
    pub(super) fn solve(
        &mut self,
        here: &Place<'_, S>,
        objective: &mut dyn Objective<S>,
        product: &mut Product<'_, S>,
        forcing: f64,
        d: &mut S::Vector,
    ) -> Result<bool> {
        here.space.copy(here.v, &mut self.cg.r);
        let most_steps = 2 * self.share.total + 10;
        let ending = self.iterate(here, objective, product, (forcing, most_steps), d)?;
        Ok(ending == Ending::Satisfied)
    }

    /// Whether CG, from an arbitrary vector, soon meets clearly negative curvature.
    pub(super) fn finds_negative_curvature(
        &mut self,
        here: &Place<'_, S>,
        objective: &mut dyn Objective<S>,
        product: &mut Product<'_, S>,
    ) -> Result<bool> {
        let (space, mut x) = (here.space, here.space.scratch());
        space.scramble(self.share, &mut self.cg.r);
        here.mask(&mut self.cg.r);
        product(objective, &self.cg.r, &mut x)?;
        let shift = CLEARLY_NEGATIVE * space.norm(&x) / space.norm(&self.cg.r);
        // Differences would otherwise evaluate the same point again.
        space.turn(0.0, &x, -1.0, &mut self.cg.r, here.v);
        let steps = PROBE_STEPS.min(self.share.total);
        let shifted: &mut Product<'_, S> = &mut |objective, p, q| {
            product(objective, p, q)?;
            space.axpby([shift], p, [1.0], q);
            Ok(())
        };
        Ok(shift > 0.0
            && self.iterate(here, objective, shifted, (0.0, steps), &mut x)? == Ending::NegativeCurvature)
    }

    fn iterate(
        &mut self,
        here: &Place<'_, S>,
        objective: &mut dyn Objective<S>,
        product: &mut Product<'_, S>,
        (forcing, most_steps): (f64, usize),
        x: &mut S::Vector,
    ) -> Result<Ending> {
        here.space.turn(0.0, &self.cg.r, 0.0, x, &self.cg.r);
        let solved = SOLVED * here.space.inner(&self.cg.r, &self.cg.r);
        let is_preconditioned = objective.has_preconditioner();
        let objective = RefCell::new(objective);
        let mut hessian = Map(|p: &S::Vector, q: &mut S::Vector| {
            product(*objective.borrow_mut(), p, q)?;
            here.mask(q);
            Ok(())
        });
        let mut preconditioner = Map(|r: &S::Vector, z: &mut S::Vector| {
            if is_preconditioned {
                return here.precondition(*objective.borrow_mut(), r, z);
            }
            here.space.copy(r, z);
            Ok(())
        });
        let mut rule = Diminishing { forcing, most_steps, steps: 0, decrease: 0.0, solved };
        Ok(self.cg.iterate(here.space, &mut hessian, &mut preconditioner, x, [true], &mut rule)?[0])
    }
}

/// q ← H p, from the gradient at a nearby point, which is formed in `probe`. `length` is a
/// distance over which f changes character.
pub(super) fn differenced_product<S: Kernels>(
    here: &Place<'_, S>,
    objective: &mut dyn Objective<S>,
    length: f64,
    probe: &mut S::Vector,
    (p, q): (&S::Vector, &mut S::Vector),
) -> Result<()> {
    let share = DIFFERENCE_STEPS[usize::from(!objective.has_gradient())];
    let h = (share * length / here.space.norm(p)).min(f64::MAX);
    match here.region {
        Some(region) => region.own_step(here.x, h, p, probe),
        None => here.space.own_step(here.x, h, p, probe),
    };
    objective.evaluate(probe, q)?;
    here.space.axpby([-1.0], here.g, [here.scale], q);
    here.space.scale(h.recip(), q);
    Ok(())
}
