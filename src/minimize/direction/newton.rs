//! Newton's method and Newton-CG: the choice of solver for each form of Hessian.

use super::factored::{DenseFactor, SparseSolver};
use super::truncated::{Product, Truncated, differenced_product};
use super::{Aim, Direction, Past, Place};
use crate::error::{Error, Result, require};
use crate::minimize::kernels::{Kernels, Share};
use crate::minimize::objective::{Hessian, Objective};
use crate::minimize::outcome::halt;
use crate::options::{Options, Preconditioner};
use crate::report::Status;
use crate::runtime::Buffer;
use crate::runtime::simd::dot;
use crate::space::Host;
use crate::sparse::Sliced;

/// The range of the forcing term, which says how roughly Newton's equation is solved.
const FORCING: [f64; 2] = [1e-4, 0.1];
/// With products alone the term bounds the model's gain, which goes as the residual's square.
const LEAST_PRODUCT_FORCING: f64 = 0.03;
/// The residual of a solve that counts as exact.
const EXACT: f64 = 1e-10;
/// A Hessian that needed a larger shift τ is not a true one.
const SLIGHT_SHIFT: f64 = 1e-6;

pub(super) struct Newton {
    /// Whether to solve fully, by a factor.
    is_exact: bool,
    share: Share,
    dense: DenseFactor,
    sparse: SparseSolver,
    truncated: Option<Truncated<Host>>,
    first_gradient: Option<f64>,
    longest_step: f64,
    work: Option<Buffer<f64>>,
}

/// A Hessian that no longer borrows the objective.
enum Curvature {
    Differences,
    Products,
    Dense(Buffer<f64>),
    Sparse(Sliced),
}

impl Curvature {
    fn new(hessian: Hessian<'_>) -> Result<Self> {
        Ok(match hessian {
            Hessian::Unknown => Self::Differences,
            Hessian::Products => Self::Products,
            Hessian::Dense(h) => Self::Dense(Buffer::copy_of(h)),
            Hessian::Sparse(h) => Self::Sparse(Sliced::new(h.to_square_csr()?.view(), |_| 1.0)),
        })
    }
}

fn checked_hessian<'a>(objective: &'a mut dyn Objective, x: &[f64]) -> Result<Hessian<'a>> {
    let (hessian, n) = (objective.hessian(x)?, x.len());
    match hessian {
        Hessian::Dense(h) => {
            require!(
                Some(h.len()) == n.checked_mul(n),
                "the Hessian has {} entries, not {n} by {n}",
                h.len()
            );
            if !h.iter().all(|entry| entry.is_finite()) {
                return Err(halt(Status::NotFinite));
            }
        }
        Hessian::Sparse(h) => {
            let (rows, columns) = h.shape();
            require!((rows, columns) == (n, n), "the Hessian is {rows} by {columns}, not {n} by {n}");
        }
        Hessian::Unknown | Hessian::Products => {}
    }
    Ok(hessian)
}

impl Newton {
    pub(super) fn new(options: &Options, share: Share, is_exact: bool) -> Self {
        let Options { preconditioner, block_size, .. } = *options;
        let preconditioner = if is_exact && preconditioner == Preconditioner::Auto {
            Preconditioner::Cholesky
        } else {
            preconditioner
        };
        Self {
            is_exact,
            share,
            dense: DenseFactor::default(),
            sparse: SparseSolver::new(Options { preconditioner, block_size, ..Options::default() }),
            truncated: None,
            first_gradient: None,
            longest_step: 0.0,
            work: None,
        }
    }

    /// Lends the inner CG and the Hessian's action to `work`.
    fn with_products<T>(
        &mut self,
        here: &Place<'_, Host>,
        curvature: &Curvature,
        work: impl FnOnce(&mut Truncated<Host>, &mut Product<'_, Host>) -> Result<T>,
    ) -> Result<T> {
        let length =
            [here.space.norm(here.x).max(self.longest_step), 1.0].into_iter().find(|&length| length > 0.0);
        let probe = self.work.get_or_insert_with(|| here.space.scratch());
        work(
            self.truncated.get_or_insert_with(|| Truncated::new(here.space, self.share)),
            &mut |objective, p, q| {
                match curvature {
                    Curvature::Differences => {
                        return differenced_product(here, objective, length.unwrap_or(1.0), probe, (p, q));
                    }
                    Curvature::Products => objective.hessian_product(here.x, p, q)?,
                    Curvature::Dense(h) => {
                        h.chunks_exact(p.len()).zip(&mut *q).for_each(|(row, q)| *q = dot::<1>(row, p)[0])
                    }
                    Curvature::Sparse(h) => h.apply::<1>(p, q),
                }
                if here.scale != 1.0 {
                    here.space.scale(here.scale, q);
                }
                Ok(())
            },
        )
    }

    /// How roughly to solve: ever less so as the gradient falls, which gives superlinear convergence.
    fn forcing(&mut self, gradient: f64) -> f64 {
        (gradient / *self.first_gradient.get_or_insert(gradient)).sqrt().clamp(FORCING[0], FORCING[1])
    }
}

impl Direction<Host> for Newton {
    fn aim(
        &mut self,
        here: &Place<'_, Host>,
        past: Option<&Past<'_, Host>>,
        objective: &mut dyn Objective,
        d: &mut [f64],
    ) -> Result<Aim> {
        // Newton's direction has no memory to lose, so a restart must be a step of another kind.
        if past.is_none() && self.first_gradient.is_some() {
            return Ok(Aim::new(here.downhill(objective, &mut self.work, d)?, None));
        }
        self.longest_step = self.longest_step.max(past.map_or(0.0, |past| past.distance));
        let (forcing, is_preconditioned) =
            (self.forcing(here.level.gradient), objective.has_preconditioner());
        let free = here.region.map(|region| {
            let mut free = Buffer::filled(d.len(), 1.0);
            region.mask(&mut free);
            free
        });
        // A matrix is solved with as the caller gave it, and the solution scaled back.
        let mut unscale = here.scale.recip();
        let is_trusted = match checked_hessian(objective, here.x)? {
            Hessian::Dense(h) if self.is_exact => {
                d.copy_from_slice(here.v);
                let tau =
                    self.dense.factorize(h, d.len(), |i| free.as_ref().is_none_or(|free| free[i] != 0.0));
                tau.inspect(|_| self.dense.solve(d)).map(|tau| tau < SLIGHT_SHIFT)
            }
            Hessian::Sparse(h) if self.is_exact || !is_preconditioned => {
                let rtol = if self.is_exact { EXACT } else { forcing };
                self.sparse.solve(h, free.as_deref(), rtol, here.v, d)?.map(|tau| tau < SLIGHT_SHIFT)
            }
            _ if self.is_exact => {
                return Err(Error::Invalid(
                    "newton needs the Hessian as a matrix; newton-cg does not".into(),
                ));
            }
            hessian => {
                unscale = 1.0;
                let curvature = Curvature::new(hessian)?;
                let solve = |cg: &mut Truncated<Host>, product: &mut Product<'_, Host>| {
                    cg.solve(here, objective, product, forcing.max(LEAST_PRODUCT_FORCING), d)
                };
                Some(self.with_products(here, &curvature, solve)? && is_preconditioned)
            }
        };
        let heading = here.space.turn(0.0, here.v, -unscale, d, here.v);
        match is_trusted {
            Some(is_trusted) if heading.slope < 0.0 && heading.size.is_finite() => {
                Ok(Aim { heading, step: Some(1.0), is_trusted })
            }
            _ => Ok(Aim::new(here.downhill(objective, &mut self.work, d)?, None)),
        }
    }

    fn is_saddle(&mut self, here: &Place<'_, Host>, objective: &mut dyn Objective) -> Result<bool> {
        let curvature = Curvature::new(checked_hessian(objective, here.x)?)?;
        // With gradients alone, a start that is flat already costs one call, as by any other method.
        if matches!(curvature, Curvature::Differences) && self.first_gradient.is_none() {
            return Ok(false);
        }
        self.with_products(here, &curvature, |cg, product| {
            cg.finds_negative_curvature(here, objective, product)
        })
    }
}
