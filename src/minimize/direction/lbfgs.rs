//! L-BFGS in the compact form of Byrd, Nocedal and Schnabel (1994).
//!
//! With R the upper triangle of SᵀY and D its diagonal, H v = r + S b, where
//! a = R⁻¹Sᵀv, r = γ M⁻¹(v − Y a) and b = R⁻ᵀ(D a − Yᵀr).
//! Without a preconditioner YᵀY gives Yᵀr, so a step needs just two sweeps over the pairs.

use super::compact::Compact;
use super::{Aim, Direction, Past, Place};
use crate::error::Result;
use crate::minimize::history::{History, NewPair, Scaled};
use crate::minimize::kernels::{Heading, Kernels, Share, whole};
use crate::minimize::objective::Objective;
use crate::runtime::ranks;

pub(super) struct Lbfgs<S: Kernels> {
    history: Box<dyn History<S> + Send>,
    memory: usize,
    /// Pairs stored since the last restart. They take the slots in turn.
    stored: usize,
    compact: Compact,
    /// A row for each slot in use, as is `weights`.
    products: Vec<[f64; 4]>,
    weights: Vec<[f64; 2]>,
    gamma: f64,
    work: [Option<S::Owned>; 2],
}

impl<S: Kernels> Lbfgs<S> {
    pub(super) fn new(space: &S, share: Share, memory: usize) -> Self {
        Self {
            history: space.history(share, memory),
            memory,
            stored: 0,
            compact: Compact::new(memory),
            products: Vec::with_capacity(memory),
            weights: Vec::with_capacity(memory),
            gamma: 0.0,
            work: [None, None],
        }
    }

    fn forget(&mut self) {
        self.stored = 0;
        self.compact.clear();
        self.products.clear();
        self.weights.clear();
    }

    /// The first sweep: stores the latest step, if it is of use, and projects v / ‖v‖ on all.
    fn learn(&mut self, here: &Place<'_, S>, past: &Past<'_, S>) {
        let v = (here.v, here.level.gradient.recip());
        if !past.is_convex() {
            return project(&mut *self.history, None, v, &mut self.products);
        }
        if self.stored < self.memory {
            self.products.push([0.0; 4]);
            self.weights.push([0.0; 2]);
        }
        let slot = self.stored % self.memory;
        let scales = [past.distance.recip(), (here.level.gradient + past.level.gradient).recip()];
        let pair = NewPair { slot, x: [here.x, past.x], g: [here.g, past.g], scales };
        project(&mut *self.history, Some(pair), v, &mut self.products);
        let ([_, _, sy, yy], ratio) = (self.products[slot], scales[1] / scales[0]);
        self.compact.insert(slot, &self.products, ratio);
        (self.stored, self.gamma) = (self.stored + 1, ratio * sy / yy);
        if !(self.gamma > 0.0 && self.gamma.is_finite()) {
            self.forget();
        }
    }

    /// The second sweep: d ← −H v.
    fn plain(&mut self, here: &Place<'_, S>, d: &mut S::Vector) -> Heading {
        let (size, gamma) = (here.level.gradient, self.gamma);
        self.compact.backward(self.products.iter().map(|products| size * products[0]));
        let [a, b] =
            self.compact.forward(self.products.iter().map(|products| gamma * size * products[1]), gamma);
        self.weights.iter_mut().zip(a.iter().zip(b)).for_each(|(weights, (a, b))| *weights = [-b, gamma * a]);
        whole(self.history.combine(-gamma, here.v, &self.weights, d, here.v)).into()
    }

    /// sᵀy / yᵀM⁻¹y.
    fn preconditioned_gamma(
        &mut self,
        here: &Place<'_, S>,
        past: &Past<'_, S>,
        objective: &mut dyn Objective<S>,
    ) -> Result<f64> {
        let [y, z] = self.work.each_mut().map(|work| work.get_or_insert_with(|| here.space.scratch()));
        here.space.copy(here.g, y);
        here.space.axpby([-1.0], past.g, [1.0], y);
        objective.precondition(here.x, y, z)?;
        Ok(past.step * past.slope_change() / here.space.inner(y, z))
    }

    fn preconditioned(
        &mut self,
        here: &Place<'_, S>,
        objective: &mut dyn Objective<S>,
        d: &mut S::Vector,
    ) -> Result<Heading> {
        let (size, gamma) = (here.level.gradient, self.gamma);
        let [q, z] = self.work.each_mut().map(|work| work.get_or_insert_with(|| here.space.scratch()));
        let a = self.compact.backward(self.products.iter().map(|products| size * products[0]));
        self.weights.iter_mut().zip(a).for_each(|(weights, &a)| *weights = [0.0, a]);
        self.history.combine(-1.0, here.v, &self.weights, q, here.v);
        objective.precondition(here.x, q, z)?;
        // Now r = −γ z.
        let size = here.space.norm(z).max(f64::MIN_POSITIVE);
        project(&mut *self.history, None, (z, size.recip()), &mut self.products);
        let [_, b] =
            self.compact.forward(self.products.iter().map(|products| -gamma * size * products[1]), 0.0);
        self.weights.iter_mut().zip(b).for_each(|(weights, b)| *weights = [-b, 0.0]);
        Ok(whole(self.history.combine(gamma, z, &self.weights, d, here.v)).into())
    }
}

/// [`History::project`] over all ranks, in one reduction.
#[inline]
fn project<S: Kernels>(
    history: &mut dyn History<S>,
    pair: Option<NewPair<'_, S>>,
    v: Scaled<'_, S>,
    products: &mut [[f64; 4]],
) {
    if !products.is_empty() {
        history.project(pair, v, products);
        ranks::sum_each(products.as_flattened_mut());
    }
}

impl<S: Kernels> Direction<S> for Lbfgs<S> {
    fn aim(
        &mut self,
        here: &Place<'_, S>,
        past: Option<&Past<'_, S>>,
        objective: &mut dyn Objective<S>,
        d: &mut S::Vector,
    ) -> Result<Aim> {
        match past {
            None => self.forget(),
            Some(past) => {
                self.learn(here, past);
                if past.is_convex() && objective.has_preconditioner() {
                    self.gamma = self.preconditioned_gamma(here, past, objective)?;
                }
            }
        }
        if self.stored == 0 {
            let heading = here.downhill(objective, &mut self.work[1], d)?;
            return Ok(Aim::new(heading, past.map(|past| past.step_for(heading))));
        }
        let heading = if objective.has_preconditioner() {
            self.preconditioned(here, objective, d)?
        } else {
            self.plain(here, d)
        };
        Ok(Aim::new(heading, Some(1.0)))
    }
}
