//! Steepest descent and gradient descent, which differ only in the length of the step.

use super::{Aim, Direction, Past, Place};
use crate::error::Result;
use crate::minimize::kernels::Kernels;
use crate::minimize::objective::Objective;
use crate::options::{Method, Options};

/// A restart's step is in other units, so one below this share of the exact step is not kept.
const LEAST_KEPT: f64 = 1e-3;

pub(super) struct Gradient<S: Kernels> {
    is_steepest: bool,
    step: Option<f64>,
    decay: f64,
    power: f64,
    updates: usize,
    z: Option<S::Owned>,
}

impl<S: Kernels> Gradient<S> {
    pub(super) fn new(options: &Options) -> Self {
        let Options { step, step_decay: decay, step_power: power, .. } = *options;
        Self {
            is_steepest: options.method == Some(Method::Steepest),
            step,
            decay,
            power,
            updates: 0,
            z: None,
        }
    }
}

impl<S: Kernels> Direction<S> for Gradient<S> {
    fn aim(
        &mut self,
        here: &Place<'_, S>,
        past: Option<&Past<'_, S>>,
        objective: &mut dyn Objective<S>,
        d: &mut S::Vector,
    ) -> Result<Aim> {
        let heading = here.downhill(objective, &mut self.z, d)?;
        let scheduled = self
            .step
            .map(|step| step / here.scale / (1.0 + self.decay * self.updates as f64).powf(self.power));
        self.updates += 1;
        // With no step given, gradient descent keeps the last one for as long as it is acceptable.
        let inherited = past.map(|past| {
            let exact = past.step_for(heading);
            if self.is_steepest { exact } else { past.step.max(LEAST_KEPT * exact) }
        });
        Ok(Aim::new(heading, scheduled.or(inherited)))
    }

    fn flatness(&self) -> f64 {
        if self.is_steepest { 0.5 } else { 0.9 }
    }
}
