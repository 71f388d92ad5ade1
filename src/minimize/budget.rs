//! The limits on evaluations and time, and the objective that keeps to them.

use std::time::Instant;

use super::differences::Differences;
use super::objective::{Hessian, Objective};
use super::outcome::halt;
use super::region::Bounds;
use crate::error::Result;
use crate::options::Options;
use crate::report::Status;

pub(super) struct Budget {
    pub evaluations: usize,
    most: usize,
    /// The start and the seconds allowed. With no limit the clock is never read.
    time: Option<(Instant, f64)>,
}

impl Budget {
    pub(super) fn new(options: &Options) -> Self {
        let time = options.max_seconds.map(|seconds| (Instant::now(), seconds));
        Self { evaluations: 0, most: options.max_evaluations.unwrap_or(usize::MAX), time }
    }

    /// The limit that forbids another evaluation. There is always time for the first.
    #[inline]
    pub(super) fn exhausted(&self) -> Option<Status> {
        if self.evaluations >= self.most {
            return Some(Status::EvaluationLimit);
        }
        self.is_late().then_some(Status::TimeLimit)
    }

    #[inline]
    fn is_late(&self) -> bool {
        self.time
            .is_some_and(|(start, seconds)| self.evaluations > 0 && start.elapsed().as_secs_f64() >= seconds)
    }

    #[inline]
    fn spend(&mut self) -> Result<()> {
        if let Some(status) = self.exhausted() {
            return Err(halt(status));
        }
        self.evaluations += 1;
        Ok(())
    }
}

/// The caller's objective with its calls counted, and a gradient whether it has one or not.
pub(super) struct Metered<'a> {
    pub objective: &'a mut dyn Objective,
    pub budget: Budget,
    pub differences: Option<Differences>,
    pub bounds: Bounds<'a>,
    /// f at a point whose difference gradient was cut short.
    pub unfinished: Option<f64>,
}

impl Objective for Metered<'_> {
    #[inline]
    fn evaluate(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.budget.spend()?;
        let value = self.objective.evaluate(x, gradient)?;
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
        self.objective.hessian(x)
    }

    fn hessian_product(&mut self, x: &[f64], p: &[f64], product: &mut [f64]) -> Result<()> {
        if self.budget.is_late() {
            return Err(halt(Status::TimeLimit));
        }
        self.objective.hessian_product(x, p, product)
    }

    fn has_preconditioner(&self) -> bool {
        self.objective.has_preconditioner()
    }

    fn precondition(&mut self, x: &[f64], r: &[f64], z: &mut [f64]) -> Result<()> {
        self.objective.precondition(x, r, z)
    }

    fn is_convex(&self) -> bool {
        self.objective.is_convex()
    }
}
