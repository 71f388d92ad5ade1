//! What tells the methods apart: the rule that turns a gradient into a direction.

mod bfgs;
mod compact;
mod conjugate;
mod factored;
mod gradient;
mod lbfgs;
mod newton;
mod panels;
mod truncated;

pub(super) use self::factored::DenseFactor;
use super::kernels::{Heading, Kernels, Share};
use super::line_search::{CUBIC_NOISE, NOISE};
use super::objective::Objective;
use super::outcome::halt;
use super::points::Point;
use super::region::Region;
use super::stopping::Level;
use crate::error::{Result, require};
use crate::options::{Method, Options};
use crate::report::Status;
use crate::runtime::ranks;
use crate::space::Host;

/// Up to this many unknowns, one matrix holds every pair for less work than a few pairs take.
const KEEPS_EVERY_PAIR: usize = 30;
/// A smaller change of slope, as a share of the first, is put down to rounding.
const LEAST_CURVATURE: f64 = 1e-8;
const MAX_MEMORY: usize = 1000;
/// The most unknowns for a method that stores n² numbers.
pub(super) const MAX_DENSE: usize = 20_000;

/// The iterate.
pub(super) struct Place<'a, S: Kernels> {
    pub space: &'a S,
    pub x: &'a S::Vector,
    pub g: &'a S::Vector,
    /// The gradient to descend: g itself, or the part of it that a region leaves free.
    pub v: &'a S::Vector,
    pub level: Level,
    /// What g and the level have been multiplied by. The objective's own results have not.
    pub scale: f64,
    pub region: Option<&'a dyn Region<S>>,
}

impl<S: Kernels> Place<'_, S> {
    /// Zeroes the entries of held unknowns.
    fn mask(&self, vector: &mut S::Vector) {
        if let Some(region) = self.region {
            region.mask(vector);
        }
    }

    /// z ← M⁻¹r, on the free unknowns.
    fn precondition(&self, objective: &mut dyn Objective<S>, r: &S::Vector, z: &mut S::Vector) -> Result<()> {
        objective.precondition(self.x, r, z)?;
        self.mask(z);
        Ok(())
    }

    /// d ← −M⁻¹v, or −v with no preconditioner.
    fn downhill(
        &self,
        objective: &mut dyn Objective<S>,
        z: &mut Option<S::Owned>,
        d: &mut S::Vector,
    ) -> Result<Heading> {
        if !objective.has_preconditioner() {
            return Ok(self.space.turn(-1.0, self.v, 0.0, d, self.v));
        }
        let z = z.get_or_insert_with(|| self.space.scratch());
        self.precondition(objective, self.v, z)?;
        let heading = self.space.turn(-1.0, z, 0.0, d, self.v);
        if heading.slope > 0.0 {
            return Err(halt(Status::PreconditionerNotPositiveDefinite));
        }
        Ok(heading)
    }
}

/// The previous iterate, and the step from it.
pub(super) struct Past<'a, S: Kernels> {
    pub x: &'a S::Vector,
    pub g: &'a S::Vector,
    pub v: &'a S::Vector,
    pub level: Level,
    /// ‖s‖∞.
    pub distance: f64,
    /// s = step d.
    pub step: f64,
    /// The slope along d, before and after.
    pub slopes: [f64; 2],
    /// dᵀd.
    pub squares: f64,
    /// Whether the step ended with the rule's own correction.
    pub was_corrected: bool,
}

impl<S: Kernels> Past<'_, S> {
    /// dᵀy.
    fn slope_change(&self) -> f64 {
        self.slopes[1] - self.slopes[0]
    }

    /// Whether the step met positive curvature, so that a secant update stays positive definite.
    fn is_convex(&self) -> bool {
        self.slope_change() > -LEAST_CURVATURE * self.slopes[0]
    }

    /// The mean curvature along the step over that at its end, from a cubic (Biggs, 1971).
    /// As with self-scaling, it may lengthen the next step much more than it may shorten it.
    fn flattening(&self, here: Level) -> f64 {
        let ([before, after], change) = (self.slopes, here.value - self.level.value);
        if change.abs() <= CUBIC_NOISE * NOISE * here.value.abs() {
            return 1.0;
        }
        let at_end = 4.0 * after + 2.0 * before - 6.0 * change / self.step;
        (at_end / (after - before)).clamp(0.25, 1.25).recip()
    }

    /// The step along `heading` that is exact if the curvature is the last step's.
    fn step_for(&self, heading: Heading) -> f64 {
        let modelled = -heading.slope / self.slope_change() * (self.squares / heading.squares) * self.step;
        if self.is_convex() { modelled } else { 2.0 * self.distance / heading.size }
    }
}

/// A direction, as its rule sees it.
pub(super) struct Aim {
    pub heading: Heading,
    /// The first step to try, if the rule knows the scale.
    pub step: Option<f64>,
    /// Whether the direction came from a true Hessian.
    pub is_trusted: bool,
}

impl Aim {
    fn new(heading: Heading, step: Option<f64>) -> Self {
        Self { heading, step, is_trusted: false }
    }
}

pub(super) trait Direction<S: Kernels> {
    /// Writes the next direction over the last one, in `d`. With no `past`, it starts afresh.
    fn aim(
        &mut self,
        here: &Place<'_, S>,
        past: Option<&Past<'_, S>>,
        objective: &mut dyn Objective<S>,
        d: &mut S::Vector,
    ) -> Result<Aim>;

    /// The share of the slope that may remain after a line search.
    fn flatness(&self) -> f64 {
        0.9
    }

    /// Moves a trial point that lies `excess` above the rule's model back towards the floor of a curved
    /// valley, if the rule can. `g` is the gradient at the iterate.
    fn correct(&mut self, _g: &S::Vector, _trial: &mut Point<S>, _excess: f64) -> bool {
        false
    }

    /// Whether f is found to curve downwards at a point where the gradient vanishes.
    fn is_saddle(&mut self, _here: &Place<'_, S>, _objective: &mut dyn Objective<S>) -> Result<bool> {
        Ok(false)
    }
}

/// The rule that `options` ask for.
pub(super) fn choose(
    options: &Options,
    share: Share,
    is_preconditioned: bool,
) -> Result<Box<dyn Direction<Host> + Send>> {
    let (method, space) = (options.method.unwrap_or(Method::Lbfgs), Host::new(share.len));
    let (n, is_alone) = (share.total, ranks::count() == 1);
    let is_gradient_descent = method == Method::GradientDescent;
    require!(options.step != Some(0.0), "option step must be above zero");
    require!(options.step.is_none() || is_gradient_descent, "option step is for the method gradient-descent");
    require!(
        !options.stochastic || options.step.is_some(),
        "a stochastic run needs the method gradient-descent and the option step"
    );
    require!(is_alone || !options.stochastic, "a stochastic run cannot span ranks");
    require!(is_alone || method != Method::Bfgs, "bfgs cannot run across ranks; use lbfgs");
    require!(is_alone || method != Method::Newton, "newton cannot run across ranks; use newton-cg");
    require!(options.wolfe.is_none_or(|share| share < 1.0), "option wolfe must be below 1");
    // On few unknowns, the work on the pairs' m × m products rivals that on the vectors.
    let memory = options.memory.unwrap_or((n / 16).clamp(6, 10));
    require!(
        (1..=MAX_MEMORY).contains(&memory),
        "option memory must be from 1 to {MAX_MEMORY}, not {memory}"
    );
    Ok(match method {
        Method::Lbfgs
            if options.memory.is_none() && n <= KEEPS_EVERY_PAIR && !is_preconditioned && is_alone =>
        {
            Box::new(bfgs::Bfgs::new(n))
        }
        Method::Lbfgs => Box::new(lbfgs::Lbfgs::new(&space, share, memory)),
        Method::Bfgs => {
            require!(n <= MAX_DENSE, "bfgs takes at most {MAX_DENSE} unknowns, not {n}; use lbfgs");
            require!(!is_preconditioned, "bfgs takes no preconditioner; use lbfgs");
            Box::new(bfgs::Bfgs::new(n))
        }
        Method::Cg => Box::new(conjugate::Conjugate::new(options)),
        Method::Newton | Method::NewtonCg => {
            Box::new(newton::Newton::new(options, share, method == Method::Newton))
        }
        Method::Steepest | Method::GradientDescent => Box::new(gradient::Gradient::new(options)),
    })
}
