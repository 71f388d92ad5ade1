//! Problems made of many small residual blocks over blocks of parameters.

mod cost;
mod evaluate;
mod manifold;
mod model;
mod plan;

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub use cost::{Cost, Jacobians, Parameters};
pub use manifold::{Angle, Manifold, Pose2, Pose3, Quaternion};

use self::cost::{Family, Members};
use self::model::BlockModel;
use super::local::Bounds;
use super::problem::ONE_PROCESS;
use super::{Fit, FitError, Loss, Statistics, driver};
use crate::error::{Result, require, require_finite};
use crate::options::Options;
use crate::report::Monitor;
use crate::runtime::{copied, reserve};
use crate::sparse::{MAX_DIMENSION, NONE};

/// Names a parameter block. Ids count from zero and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct ParameterId(pub usize);

/// Names a residual block. Ids count from zero and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ResidualId(pub usize);

struct Parameter {
    at: u32,
    size: u32,
    /// The dimension of a step.
    tangent: u32,
    manifold: u32,
    /// The residual blocks that use it.
    uses: u32,
    is_fixed: bool,
    is_removed: bool,
}

impl Parameter {
    #[inline(always)]
    fn span(&self) -> Range<usize> {
        self.at as usize..self.at as usize + self.size as usize
    }
}

struct Residual {
    /// Where its parameter blocks are in `Blocks::links`.
    link: u32,
    arity: u16,
    family: u16,
    member: u32,
    /// Zero once it is removed.
    rows: u32,
    loss: u32,
    /// Where the root of its information matrix is in `Blocks::roots`.
    root: u32,
}

/// A problem such as a bundle adjustment or a pose graph. It owns the parameters' values, and may
/// be changed between solves. The solver finds for itself which blocks to eliminate.
#[derive(Default)]
pub struct Blocks {
    values: Vec<f64>,
    parameters: Vec<Parameter>,
    residuals: Vec<Residual>,
    links: Vec<u32>,
    families: Vec<(TypeId, Box<dyn Family>)>,
    manifolds: Vec<Arc<dyn Manifold>>,
    losses: Vec<Loss>,
    /// Upper triangular, by rows.
    roots: Vec<f64>,
    bounds: BTreeMap<usize, [Vec<f64>; 2]>,
    is_serial: bool,
}

impl Blocks {
    /// An empty problem.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls costs and manifolds on the calling thread only. The linear algebra is still threaded.
    pub fn set_serial_callbacks(&mut self, is_serial: bool) {
        self.is_serial = is_serial;
    }

    /// Adds a parameter block with these starting values.
    pub fn add_parameters(&mut self, values: &[f64]) -> Result<ParameterId> {
        require!(!values.is_empty(), "a parameter block needs at least one value");
        require!(
            self.values.len() + values.len() <= MAX_DIMENSION,
            "there may be at most {MAX_DIMENSION} parameters"
        );
        require_finite("values", values, values.len())?;
        let (at, size) = (self.values.len() as u32, values.len() as u32);
        reserve(&mut self.values, values.len())?;
        reserve(&mut self.parameters, 1)?;
        self.values.extend_from_slice(values);
        self.parameters.push(Parameter {
            at,
            size,
            tangent: size,
            manifold: NONE,
            uses: 0,
            is_fixed: false,
            is_removed: false,
        });
        Ok(ParameterId(self.parameters.len() - 1))
    }

    #[inline]
    fn parameter(&self, ParameterId(id): ParameterId) -> Result<&Parameter> {
        require!(self.parameters.get(id).is_some_and(|p| !p.is_removed), "there is no parameter block {id}");
        Ok(&self.parameters[id])
    }

    fn residual(&mut self, ResidualId(id): ResidualId) -> Result<&mut Residual> {
        require!(self.residuals.get(id).is_some_and(|r| r.rows > 0), "there is no residual block {id}");
        Ok(&mut self.residuals[id])
    }

    #[inline(always)]
    fn links_of(&self, residual: &Residual) -> &[u32] {
        &self.links[residual.link as usize..][..residual.arity.into()]
    }

    /// A block's current values.
    pub fn values(&self, id: ParameterId) -> Result<&[f64]> {
        Ok(&self.values[self.parameter(id)?.span()])
    }

    /// Gives a block new values.
    pub fn set_values(&mut self, id: ParameterId, values: &[f64]) -> Result<()> {
        let span = self.parameter(id)?.span();
        require_finite("values", values, span.len())?;
        self.values[span].copy_from_slice(values);
        Ok(())
    }

    /// Holds a block at its values, or lets it go.
    pub fn set_fixed(&mut self, id: ParameterId, is_fixed: bool) -> Result<()> {
        self.parameter(id)?;
        self.parameters[id.0].is_fixed = is_fixed;
        Ok(())
    }

    /// Makes these blocks move on `manifold`.
    pub fn set_manifold(&mut self, ids: &[ParameterId], manifold: impl Manifold + 'static) -> Result<()> {
        let (size, tangent) = manifold.sizes();
        require!((1..=size).contains(&tangent), "a manifold of size {size} cannot have {tangent} dimensions");
        for &id in ids {
            let has = self.parameter(id)?.size as usize;
            require!(has == size, "parameter block {} has size {has}, but the manifold has {size}", id.0);
            require!(
                !self.bounds.contains_key(&id.0),
                "parameter block {} has bounds, so it cannot have a manifold",
                id.0
            );
        }
        reserve(&mut self.manifolds, 1)?;
        for id in ids {
            let parameter = &mut self.parameters[id.0];
            (parameter.manifold, parameter.tangent) = (self.manifolds.len() as u32, tangent as u32);
        }
        self.manifolds.push(Arc::new(manifold));
        Ok(())
    }

    /// Bounds a block that has no manifold.
    pub fn set_bounds(&mut self, id: ParameterId, lower: &[f64], upper: &[f64]) -> Result<()> {
        require!(
            self.parameter(id)?.manifold == NONE,
            "parameter block {} has a manifold, so it cannot have bounds",
            id.0
        );
        Bounds { lower, upper }.check(self.values(id)?)?;
        self.bounds.insert(id.0, [copied(lower)?, copied(upper)?]);
        Ok(())
    }

    /// Removes a block that no residual block uses.
    pub fn remove_parameters(&mut self, id: ParameterId) -> Result<()> {
        let uses = self.parameter(id)?.uses;
        require!(uses == 0, "parameter block {} is still used by {uses} residual blocks", id.0);
        self.parameters[id.0].is_removed = true;
        self.bounds.remove(&id.0);
        Ok(())
    }

    /// Adds the residuals of `cost` over these parameter blocks.
    pub fn add_residuals<C: Cost>(&mut self, cost: C, ids: &[ParameterId]) -> Result<ResidualId> {
        let (rows, sizes) = (cost.residuals(), cost.sizes());
        require!((1..=MAX_DIMENSION).contains(&rows), "a residual block cannot have {rows} residuals");
        require!(
            ids.len() == sizes.len(),
            "the cost takes {} parameter blocks, not {}",
            sizes.len(),
            ids.len()
        );
        require!(
            (1..=0xffff).contains(&ids.len()),
            "a residual block takes from 1 to 65535 parameter blocks"
        );
        require!(self.links.len() + ids.len() <= MAX_DIMENSION, "there are too many residual blocks");
        for (k, (&id, &size)) in ids.iter().zip(sizes).enumerate() {
            let has = self.parameter(id)?.size as usize;
            require!(has == size, "parameter block {} has size {has}, but the cost takes {size}", id.0);
            require!(!ids[..k].contains(&id), "parameter block {} is given to one cost twice", id.0);
        }
        let family = self.families.iter().position(|(of, _)| *of == TypeId::of::<C>()).unwrap_or_else(|| {
            self.families
                .push((TypeId::of::<C>(), Box::new(Members::<C> { costs: Vec::new(), vacant: Vec::new() })));
            self.families.len() - 1
        });
        let members: &mut dyn Any = &mut *self.families[family].1;
        let Members { costs, vacant } = members.downcast_mut::<Members<C>>().expect("found by its type");
        reserve(&mut self.residuals, 1)?;
        reserve(&mut self.links, ids.len())?;
        reserve(costs, 1)?;
        // Removal, which undoes a failed call, must not need memory.
        reserve(vacant, costs.len() + 1 - vacant.len())?;
        let member = vacant.pop().unwrap_or_else(|| {
            costs.push(None);
            costs.len() as u32 - 1
        });
        costs[member as usize] = Some(cost);
        let (link, arity, family) = (self.links.len() as u32, ids.len() as u16, family as u16);
        self.residuals.push(Residual {
            link,
            arity,
            family,
            member,
            rows: rows as u32,
            loss: NONE,
            root: NONE,
        });
        for id in ids {
            self.parameters[id.0].uses += 1;
            self.links.push(id.0 as u32);
        }
        Ok(ResidualId(self.residuals.len() - 1))
    }

    /// Applies a loss to the block's squared norm.
    pub fn set_loss(&mut self, id: ResidualId, loss: Loss) -> Result<()> {
        loss.check()?;
        self.residual(id)?;
        if self.losses.last() != Some(&loss) {
            reserve(&mut self.losses, 1)?;
            self.losses.push(loss);
        }
        self.residuals[id.0].loss = self.losses.len() as u32 - 1;
        Ok(())
    }

    /// Makes the block's squared norm rᵀΩr, for a symmetric positive semidefinite Ω.
    pub fn set_information(&mut self, id: ResidualId, information: &[f64]) -> Result<()> {
        let (n, at) = (self.residual(id)?.rows as usize, self.roots.len());
        require_finite("the information matrix", information, n * n)?;
        require!(at + n * n < NONE as usize, "there are too many information matrices");
        reserve(&mut self.roots, n * n)?;
        self.roots.resize(at + n * n, 0.0);
        upper_root(information, n, &mut self.roots[at..]).inspect_err(|_| self.roots.truncate(at))?;
        self.residuals[id.0].root = at as u32;
        Ok(())
    }

    /// Removes a residual block, and drops its cost.
    pub fn remove_residuals(&mut self, id: ResidualId) -> Result<()> {
        self.residual(id)?.rows = 0;
        let Residual { link, arity, family, member, .. } = self.residuals[id.0];
        self.families[usize::from(family)].1.remove(member);
        self.links[link as usize..][..arity.into()]
            .iter()
            .for_each(|&p| self.parameters[p as usize].uses -= 1);
        Ok(())
    }

    /// Moves the parameters to the minimum, or as near as it gets.
    pub fn solve(&mut self, options: &Options) -> Result<Fit, FitError> {
        self.with_model(options, |model| driver::minimize(model, options, None))?.checked()
    }

    /// As [`Blocks::solve`], showing each iteration to `monitor`. Its iterate is the values of every
    /// block that was ever added, in order.
    pub fn solve_watched(&mut self, options: &Options, monitor: &mut dyn Monitor) -> Result<Fit, FitError> {
        self.with_model(options, |model| driver::minimize(model, options, Some(monitor)))?.checked()
    }

    /// The joint statistics of these blocks at the current values, in the coordinates of their
    /// steps. Each coordinate costs one sparse solve.
    pub fn statistics(&mut self, ids: &[ParameterId], options: &Options) -> Result<Statistics> {
        for &id in ids {
            let Parameter { is_fixed, uses, .. } = *self.parameter(id)?;
            require!(
                !is_fixed && uses > 0,
                "parameter block {} is fixed or unused, so it has no covariance",
                id.0
            );
        }
        self.with_model(options, |model| model.statistics(ids))
    }

    fn with_model<T>(
        &mut self,
        options: &Options,
        work: impl FnOnce(&mut BlockModel<'_>) -> Result<T>,
    ) -> Result<T> {
        require!(!options.is_distributed(), "{ONE_PROCESS}");
        for (&id, [lower, upper]) in &self.bounds {
            Bounds { lower, upper }.check(self.values(ParameterId(id))?)?;
        }
        options.run(|| work(&mut BlockModel::new(self)?))
    }
}

/// Writes the upper triangular U with UᵀU = `a`. A null pivot gives a zero row.
fn upper_root(a: &[f64], n: usize, u: &mut [f64]) -> Result<()> {
    for i in 0..n {
        let mut inverse = 0.0;
        for j in i..n {
            let rest = (0..i).fold(a[i * n + j], |rest, k| rest - u[k * n + i] * u[k * n + j]);
            let size = a[i * n + i] * a[j * n + j];
            let skew = a[i * n + j] - a[j * n + i];
            require!(
                skew * skew <= 1e-16 * size.abs(),
                "the information matrix is not symmetric at ({i}, {j})"
            );
            if j == i && rest > 1e-14 * a[i * n + i] {
                inverse = rest.sqrt().recip();
            }
            require!(
                inverse > 0.0 || rest * rest <= 1e-14 * size,
                "the information matrix is not positive semidefinite"
            );
            u[i * n + j] = rest * inverse;
        }
    }
    Ok(())
}
