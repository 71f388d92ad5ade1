//! BFGS on a dense inverse Hessian, with Al-Baali's self-scaling (1998).
//!
//! The update soon shrinks an inverse that is too large, but is slow to enlarge one that is too
//! small. So the inverse is scaled up, and never down, to fit each step.

use super::{Aim, Direction, Past, Place};
use crate::error::Result;
use crate::minimize::kernels::{Heading, heading_terms, totals};
use crate::minimize::objective::Objective;
use crate::runtime::Buffer;
use crate::runtime::simd::vectorized;
use crate::space::Host;

pub(super) struct Bfgs {
    /// The inverse Hessian H, then s, y and H y.
    storage: Buffer<f64>,
    has_inverse: bool,
}

impl Bfgs {
    pub(super) fn new(n: usize) -> Self {
        Self { storage: Buffer::scratch(n * (n + 3)), has_inverse: false }
    }

    /// Updates H and writes d ← −H v, unless there is still no H.
    #[inline(always)]
    fn step(
        &mut self,
        n: usize,
        here: &Place<'_, Host>,
        past: &Past<'_, Host>,
        d: &mut [f64],
    ) -> Option<Heading> {
        let (h, rest) = self.storage.split_at_mut(n * n);
        let (s, rest) = rest.split_at_mut(n);
        let (y, hy) = rest.split_at_mut(n);
        let (hy, d, v) = (&mut hy[..n], &mut d[..n], &here.v[..n]);
        let inputs = [&here.x[..n], &past.x[..n], &here.g[..n], &past.g[..n]];
        y.iter_mut().zip(inputs[2].iter().zip(inputs[3])).for_each(|(y, (g, old))| *y = g - old);
        let ([sy, yy], _) = totals(inputs, s, |[x, old_x, g, old_g], s| {
            *s = x - old_x;
            ([*s * (g - old_g), (g - old_g) * (g - old_g)], 0.0)
        });
        if past.is_convex() && sy > 0.0 {
            if !std::mem::replace(&mut self.has_inverse, true) {
                h.fill(0.0);
                h.iter_mut().step_by(n + 1).for_each(|diagonal| *diagonal = sy / yy);
            }
            multiply(h, 1.0, y, hy);
            let yhy: f64 = totals([y], hy, |[y], hy| ([y * *hy], 0.0)).0[0];
            // H ← τ H + s wᵀ + w sᵀ.
            let (rho, stretch) = (sy.recip(), past.flattening(here.level));
            let tau = (sy / yhy).max(1.0);
            let along_s = 0.5 * rho * (stretch + tau * yhy * rho);
            hy.iter_mut().zip(&*s).for_each(|(w, s)| *w = along_s * s - tau * rho * *w);
            for (i, (&s_i, &w_i)) in s.iter().zip(&*hy).enumerate() {
                for ((h, s), w) in h[i * n..][..n].iter_mut().zip(&*s).zip(&*hy) {
                    *h = tau * *h + (s_i * w + w_i * s);
                }
            }
        }
        if !self.has_inverse {
            return None;
        }
        multiply(h, -1.0, v, d);
        Some(totals([v], d, |[v], d| heading_terms(v, *d)).into())
    }
}

/// y ← sign H x, for symmetric H.
#[inline(always)]
fn multiply(h: &[f64], sign: f64, x: &[f64], y: &mut [f64]) {
    let n = x.len();
    y.iter_mut().zip(h).for_each(|(y, h)| *y = h * (sign * x[0]));
    for (i, x) in x.iter().enumerate().skip(1) {
        y.iter_mut().zip(&h[i * n..][..n]).for_each(|(y, h)| *y += h * (sign * x));
    }
}

impl Direction<Host> for Bfgs {
    fn aim(
        &mut self,
        here: &Place<'_, Host>,
        past: Option<&Past<'_, Host>>,
        objective: &mut dyn Objective,
        d: &mut [f64],
    ) -> Result<Aim> {
        self.has_inverse &= past.is_some();
        // Loops of a known length unroll, which matters when they are this short.
        let heading = past.and_then(|past| match d.len() {
            2 => self.step(2, here, past, d),
            3 => self.step(3, here, past, d),
            4 => self.step(4, here, past, d),
            n => vectorized(
                #[inline(always)]
                || self.step(n, here, past, d),
            ),
        });
        if let Some(heading) = heading {
            return Ok(Aim::new(heading, Some(1.0)));
        }
        let heading = here.downhill(objective, &mut None, d)?;
        Ok(Aim::new(heading, past.map(|past| past.step_for(heading))))
    }
}
