//! L-BFGS in the compact form of Byrd, Nocedal and Schnabel (1994).
//!
//! With R the upper triangle of SᵀY and D its diagonal, H v = r + S b, where
//! a = R⁻¹Sᵀv, r = γ M⁻¹(v − Y a) and b = R⁻ᵀ(D a − Yᵀr).
//! Without a preconditioner YᵀY gives Yᵀr, so a step needs just two sweeps over the pairs.

use super::{Aim, Direction, Past, Place};
use crate::error::Result;
use crate::minimize::history::{History, NewPair};
use crate::minimize::kernels::{Heading, Kernels};
use crate::minimize::objective::Objective;

pub(super) struct Lbfgs<S: Kernels> {
    history: Box<dyn History<S> + Send>,
    memory: usize,
    /// The slots in use, oldest first. The tables below are indexed by slot.
    order: Vec<usize>,
    /// [sᵢᵀyⱼ, yᵢᵀyⱼ] at i * memory + j, for the stored pairs, whose s and y are scaled apart.
    gram: Vec<[f64; 2]>,
    /// Each pair's true ‖s‖ / ‖y‖ over its stored one.
    ratio: Vec<f64>,
    products: Vec<[f64; 4]>,
    /// [b, a].
    weights: Vec<[f64; 2]>,
    gamma: f64,
    work: [Option<S::Owned>; 2],
}

impl<S: Kernels> Lbfgs<S> {
    pub(super) fn new(space: &S, memory: usize) -> Self {
        Self {
            history: space.history(),
            memory,
            order: Vec::with_capacity(memory),
            gram: vec![[0.0; 2]; memory * memory],
            ratio: vec![0.0; memory],
            products: vec![[0.0; 4]; memory],
            weights: vec![[0.0; 2]; memory],
            gamma: 0.0,
            work: [None, None],
        }
    }

    /// The first sweep: stores the latest step, if it is of use, and projects `size`⁻¹ v on all.
    fn learn(&mut self, here: &Place<'_, S>, past: &Past<'_, S>, size: f64) -> Option<usize> {
        let scales = [past.distance.recip(), (here.level.gradient + past.level.gradient).recip()];
        let pair = past.is_convex().then(|| {
            let slot = if self.order.len() < self.memory { self.order.len() } else { self.order.remove(0) };
            self.order.push(slot);
            NewPair { slot, x: [here.x, past.x], g: [here.g, past.g], scales }
        });
        let (slot, count) = (pair.as_ref().map(|pair| pair.slot), self.order.len());
        if count > 0 {
            self.history.project(pair, (here.v, size.recip()), &mut self.products[..count]);
        }
        let j = slot?;
        for (i, &[_, sy, _, yy]) in self.products[..count].iter().enumerate() {
            self.gram[j * self.memory + i][1] = yy;
            self.gram[i * self.memory + j] = [sy, yy];
        }
        let [sy, yy] = self.gram[j * self.memory + j];
        self.ratio[j] = scales[1] / scales[0];
        self.gamma = self.ratio[j] * sy / yy;
        if !(self.gamma > 0.0 && self.gamma.is_finite()) {
            self.order.clear();
        }
        slot
    }

    /// a ← R⁻¹Sᵀv.
    fn backward(&mut self, size: f64) {
        for (k, &i) in self.order.iter().enumerate().rev() {
            let row = &self.gram[i * self.memory..][..self.memory];
            let known: f64 = self.order[k + 1..].iter().rev().map(|&j| row[j][0] * self.weights[j][1]).sum();
            self.weights[i] = [0.0, (size * self.products[i][0] - known) * row[i][0].recip()];
        }
    }

    /// b ← R⁻ᵀ(D a − Yᵀr), given each slot's yᵀr.
    fn forward(&mut self, yr: impl Fn(&Self, usize) -> f64) {
        for (k, &j) in self.order.iter().enumerate() {
            let sy = |i: usize| self.gram[i * self.memory + j][0];
            let known: f64 = self.order[..k].iter().map(|&i| sy(i) * self.weights[i][0]).sum();
            self.weights[j][0] = self.ratio[j] * self.weights[j][1] - (yr(self, j) + known) * sy(j).recip();
        }
    }

    fn plain(&mut self, here: &Place<'_, S>, size: f64, d: &mut S::Vector) -> Heading {
        let (count, gamma) = (self.order.len(), self.gamma);
        self.forward(|this, j| {
            let row = this.gram[j * this.memory..][..count].iter().zip(&this.weights);
            gamma * (size * this.products[j][2] - row.map(|(gram, w)| gram[1] * w[1]).sum::<f64>())
        });
        self.weights[..count].iter_mut().for_each(|w| *w = [-w[0], gamma * w[1]]);
        self.history.combine(-gamma, here.v, &self.weights[..count], d, here.v)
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
        Ok(past.step * past.slope_change() / here.dot(y, z))
    }

    fn preconditioned(
        &mut self,
        here: &Place<'_, S>,
        objective: &mut dyn Objective<S>,
        d: &mut S::Vector,
    ) -> Result<Heading> {
        let (count, gamma) = (self.order.len(), self.gamma);
        let [q, z] = self.work.each_mut().map(|work| work.get_or_insert_with(|| here.space.scratch()));
        self.history.combine(-1.0, here.v, &self.weights[..count], q, here.v);
        objective.precondition(here.x, q, z)?;
        // Now r = −γ z.
        let size = here.space.norm(z).max(f64::MIN_POSITIVE);
        self.history.project(None, (z, size.recip()), &mut self.products[..count]);
        self.forward(|this, j| -gamma * size * this.products[j][2]);
        self.weights[..count].iter_mut().for_each(|w| *w = [-w[0], 0.0]);
        let z = self.work[1].as_deref().unwrap_or(here.v);
        Ok(self.history.combine(gamma, z, &self.weights[..count], d, here.v))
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
        let size = here.level.gradient;
        match past {
            None => self.order.clear(),
            Some(past) => {
                if self.learn(here, past, size).is_some() && objective.has_preconditioner() {
                    self.gamma = self.preconditioned_gamma(here, past, objective)?;
                }
            }
        }
        if self.order.is_empty() {
            let heading = here.downhill(objective, &mut self.work[1], d)?;
            return Ok(Aim::new(heading, past.map(|past| past.step_for(heading))));
        }
        self.backward(size);
        let heading = if objective.has_preconditioner() {
            self.preconditioned(here, objective, d)?
        } else {
            self.plain(here, size, d)
        };
        Ok(Aim::new(heading, Some(1.0)))
    }
}
