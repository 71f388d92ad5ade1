//! A Jacobian that is known only by its products.

use super::function::{Backend, Function};
use super::inner::{Decrease, Normal, descend};
use super::local::Subproblem;
use super::model::Step;
use super::statistics::{Inverse, selected_inverse};
use crate::cg::Cg;
use crate::error::Result;
use crate::operator::Operator;
use crate::precondition::Diagonal;
use crate::runtime::{Buffer, ranks, threads};
use crate::space::{Host, Space};

/// Random products that tell whether the columns differ much in norm, and that measure them if so.
const FEW_PROBES: usize = 4;
const MANY_PROBES: usize = 32;

pub(super) struct Products {
    cg: Cg<Host>,
    /// One entry per residual.
    image: Buffer<f64>,
    /// An estimate of each column's squared norm.
    squares: Buffer<f64>,
    /// Over all ranks.
    unknowns: usize,
    linearizations: usize,
}

/// The products at the current point.
struct AtPoint<'s, 'p, 'a> {
    f: &'s mut Function<'p, 'a>,
    image: &'s mut [f64],
}

impl AtPoint<'_, '_, '_> {
    fn weigh(&mut self) {
        if let Some(factors) = self.f.row_factors() {
            threads::for_chunks(self.image, |rows, v| {
                v.iter_mut().zip(&factors[rows]).for_each(|(v, w)| *v *= w)
            });
        }
    }

    /// y ← Jᵀ image.
    fn pull(&mut self, y: &mut [f64]) -> Result<()> {
        self.weigh();
        ranks::before_callback();
        self.f.problem.products.as_mut().map_or(Ok(()), |[_, transposed]| transposed(self.f.x, self.image, y))
    }

    /// y ← JᵀJ v.
    fn multiply(&mut self, v: &[f64], y: &mut [f64]) -> Result<()> {
        ranks::before_callback();
        self.f.problem.products.as_mut().map_or(Ok(()), |[forward, _]| forward(self.f.x, v, self.image))?;
        self.weigh();
        self.pull(y)
    }
}

/// JᵀJ + Λ.
struct Damped<'s, 'p, 'a>(AtPoint<'s, 'p, 'a>, &'s [f64]);

impl Operator for Damped<'_, '_, '_> {
    fn apply(&mut self, x: &[f64], y: &mut [f64]) -> Result<()> {
        self.apply_dot(&Host::new(x.len()), x, y).map(drop)
    }

    fn apply_dot(&mut self, space: &Host, x: &[f64], y: &mut [f64]) -> Result<[f64; 1]> {
        self.0.multiply(x, y)?;
        let damping = self.1;
        Ok(threads::sum(space.chunks().zip(y.chunks_mut(space.chunk_len())), |(range, y)| {
            let (x, damping) = (&x[range.clone()], &damping[range]);
            y.iter_mut().zip(x).zip(damping).for_each(|((y, x), d)| *y += d * x);
            crate::runtime::simd::dot(x, y)
        }))
    }
}

impl Normal for (&mut Products, &mut Function<'_, '_>) {
    fn multiply(&mut self, x: &[f64], y: &mut [f64]) -> Result<()> {
        AtPoint { f: self.1, image: &mut self.0.image }.multiply(x, y)
    }

    fn solve(&mut self, damping: &[f64], b: &[f64], slack: f64, p: &mut [f64]) -> Result<Decrease> {
        let Products { cg, image, squares, unknowns, .. } = &mut *self.0;
        let mut jacobi = Diagonal::inverse_of(&Buffer::from_fn(b.len(), |j| squares[j] + damping[j]));
        Host::<1>::new(b.len()).copy(b, &mut cg.r);
        threads::for_chunks(p, |_, p| p.fill(0.0));
        let mut a = Damped(AtPoint { f: self.1, image }, damping);
        descend(cg, (&mut a, &mut jacobi), p, slack, 1000 + 2 * *unknowns)
    }
}

impl Products {
    pub(super) fn new(m: usize, n: usize) -> Self {
        Self {
            cg: Cg::new(&Host::new(n)),
            image: Buffer::scratch(m),
            squares: Buffer::scratch(n),
            unknowns: ranks::total(n),
            linearizations: 0,
        }
    }

    /// The mean of (Jᵀz)², for random z of unit variance. Noise in it would spoil a problem that is
    /// already well scaled, so columns that may all be alike get their common mean.
    fn estimate_squares(&mut self, f: &mut Function<'_, '_>) -> Result<()> {
        let (sums, y, space) = (&mut *self.squares, &mut *self.cg.q, Host::<1>::new(f.x.len()));
        let first_seed = (ranks::own() as u64) << 40;
        sums.fill(0.0);
        for probe in 1..=MANY_PROBES {
            threads::for_chunks(&mut self.image, |rows, z| {
                let mut random =
                    fastrand::Rng::with_seed(first_seed + (rows.start * MANY_PROBES + probe) as u64);
                z.fill_with(|| f64::from(random.i32(..)) * (3f64.sqrt() / f64::from(i32::MAX)));
            });
            AtPoint { f, image: &mut self.image }.pull(y)?;
            threads::for_chunks(sums, |range, sums| {
                sums.iter_mut().zip(&y[range]).for_each(|(s, y)| *s += y * y)
            });
            if probe == FEW_PROBES {
                let totals = threads::sum(space.chunks(), |range| {
                    sums[range].iter().filter(|&&s| s != 0.0).fold([0.0; 2], |[a, b], s| [a + s, b + 1.0 / s])
                });
                let [mean, inverse] = ranks::sum(totals).map(|total| total / self.unknowns as f64);
                // For equal columns this product is near two.
                if mean * inverse < 6.0 {
                    sums.iter_mut().filter(|s| **s != 0.0).for_each(|s| *s = mean / FEW_PROBES as f64);
                    return Ok(());
                }
            }
        }
        sums.iter_mut().for_each(|sum| *sum /= MANY_PROBES as f64);
        Ok(())
    }
}

impl Backend for Products {
    fn linearize(
        &mut self,
        f: &mut Function<'_, '_>,
        gradient: &mut [f64],
        squares: &mut [f64],
    ) -> Result<()> {
        if self.linearizations.is_multiple_of(8) || ranks::any(self.squares.contains(&0.0)) {
            self.estimate_squares(f)?;
        }
        self.linearizations += 1;
        Host::<1>::new(squares.len()).copy(&self.squares, squares);
        Host::<1>::new(self.image.len()).copy(f.residuals(), &mut self.image);
        AtPoint { f, image: &mut self.image }.pull(gradient)
    }

    fn solve(
        &mut self,
        f: &mut Function<'_, '_>,
        problem: &Subproblem<'_>,
        step: &mut [f64],
    ) -> Result<Step> {
        (self, f).step(problem, step)
    }

    fn decrease(&mut self, f: &mut Function<'_, '_>, gradient: &[f64], step: &[f64]) -> Result<f64> {
        (self, f).decrease(gradient, step)
    }

    fn inverse(&mut self, f: &mut Function<'_, '_>, squares: &[f64], chosen: &[usize]) -> Result<Inverse> {
        selected_inverse(&mut (self, f), squares, chosen)
    }
}
