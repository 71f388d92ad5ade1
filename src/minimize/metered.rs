//! The caller's objective as the methods see it: counted, with a gradient whether it has one or not,
//! and ending on every rank together.

use super::budget::Budget;
use super::differences::Differences;
use super::kernels::Kernels;
use super::objective::{Hessian, Objective};
use super::outcome::{halt, stop};
use super::region::Bounds;
use crate::error::{Error, Result, require};
use crate::options::Options;
use crate::report::Status;
use crate::runtime::ranks;
use crate::runtime::simd::normalizer;
use crate::space::Host;

pub(super) struct Metered<'a> {
    objective: &'a mut dyn Objective,
    pub budget: Budget,
    differences: Option<Differences>,
    bounds: Bounds<'a>,
    is_convex: bool,
    /// The power of two that brings the preconditioner's size near one, once it is known.
    preconditioner_scale: Option<f64>,
    /// f at a point whose difference gradient was cut short.
    pub unfinished: Option<f64>,
    interruption: Interruption,
}

/// A callback's failure or request to stop, held back until all ranks have heard of it. So they all
/// leave at the same point, with their parts of the same best x.
#[derive(Default)]
struct Interruption(Option<Error>);

impl Interruption {
    /// On several ranks, notes a callback's error and lets the run go on to the next [`Self::check`].
    /// The news travels with a reduction that is needed anyway.
    #[inline]
    fn defer<T>(&mut self, outcome: Result<T>, instead: T) -> Result<T> {
        match outcome {
            Err(error @ Error::Callback(_)) if ranks::count() > 1 => {
                self.0 = Some(error);
                ranks::any_soon(true);
                Ok(instead)
            }
            outcome => outcome,
        }
    }

    #[inline]
    fn check(&mut self) -> Result<()> {
        ranks::before_callback();
        if ranks::any_soon(false) { Err(self.0.take().unwrap_or_else(stop)) } else { Ok(()) }
    }
}

/// Refuses a trait of the objective that only some ranks have.
fn require_alike(name: &str, has: bool) -> Result<()> {
    let (having, all) = (ranks::total(has.into()), ranks::count());
    require!(having == 0 || having == all, "only {having} of the {all} ranks give {name}");
    Ok(())
}

impl<'a> Metered<'a> {
    pub(super) fn new(
        objective: &'a mut dyn Objective,
        start: &[f64],
        bounds: Bounds<'a>,
        (options, budget): (&Options, Budget),
    ) -> Result<Self> {
        let has_gradient = objective.has_gradient();
        require!(has_gradient || !options.stochastic, "a stream of batches must give its gradients");
        require!(
            has_gradient || ranks::count() == 1,
            "difference gradients cannot run across ranks; give the gradient"
        );
        require_alike("a preconditioner", objective.has_preconditioner())?;
        Ok(Self {
            is_convex: !ranks::any(!objective.is_convex()),
            objective,
            budget,
            differences: (!has_gradient).then(|| Differences::new(start)),
            bounds,
            // A given step is in the preconditioner's own units.
            preconditioner_scale: options.step.map(|_| 1.0),
            unfinished: None,
            interruption: Interruption::default(),
        })
    }

    /// Runs some other code of the caller's, such as a monitor. All ranks call this together.
    pub(super) fn call(&mut self, callback: impl FnOnce() -> Result<()>) -> Result<()> {
        self.interruption.check()?;
        self.interruption.defer(callback(), ())
    }

    /// The run's `ending`, unless an interruption came before it.
    pub(super) fn settle(&mut self, ending: Result<Status>) -> Result<Status> {
        match ending {
            Ok(_) | Err(Error::Callback(_)) => self.interruption.check().and(ending),
            error => error,
        }
    }
}

impl Objective for Metered<'_> {
    #[inline]
    fn evaluate(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.interruption.check()?;
        self.budget.spend()?;
        let value = self.interruption.defer(self.objective.evaluate(x, gradient), f64::NAN)?;
        match &mut self.differences {
            Some(differences) if value.is_finite() => {
                let f = |x: &[f64]| self.budget.spend().and_then(|()| self.objective.evaluate(x, &mut []));
                differences
                    .gradient(f, (x, value), self.bounds, gradient)
                    .inspect_err(|_| self.unfinished = Some(value))?;
            }
            Some(_) => gradient.fill(f64::NAN),
            None => {}
        }
        Ok(value)
    }

    fn has_gradient(&self) -> bool {
        self.differences.is_none()
    }

    fn hessian(&mut self, x: &[f64]) -> Result<Hessian<'_>> {
        self.interruption.check()?;
        let hessian = self.interruption.defer(self.objective.hessian(x), Hessian::Unknown)?;
        // The form decides which reductions follow, so the ranks must agree on it at once.
        self.interruption.check()?;
        let is_matrix = matches!(hessian, Hessian::Dense(_) | Hessian::Sparse(_));
        require!(
            !is_matrix || ranks::count() == 1,
            "across ranks, give the Hessian's products and not its matrix"
        );
        require_alike("Hessian products", matches!(hessian, Hessian::Products))?;
        Ok(hessian)
    }

    fn hessian_product(&mut self, x: &[f64], p: &[f64], product: &mut [f64]) -> Result<()> {
        self.interruption.check()?;
        if self.budget.is_late() {
            return Err(halt(Status::TimeLimit));
        }
        self.interruption.defer(self.objective.hessian_product(x, p, product), ())
    }

    fn has_preconditioner(&self) -> bool {
        self.objective.has_preconditioner()
    }

    fn precondition(&mut self, x: &[f64], r: &[f64], z: &mut [f64]) -> Result<()> {
        self.interruption.check()?;
        self.interruption.defer(self.objective.precondition(x, r, z), ())?;
        let space = Host::new(r.len());
        let scale =
            *self.preconditioner_scale.get_or_insert_with(|| normalizer(space.norm(z) / space.norm(r)));
        if scale != 1.0 {
            space.scale(scale, z);
        }
        Ok(())
    }

    fn is_convex(&self) -> bool {
        self.is_convex
    }
}
