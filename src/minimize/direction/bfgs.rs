//! BFGS on a dense inverse Hessian, with Al-Baali's self-scaling (1998).
//!
//! The update soon shrinks an inverse that is too large, but is slow to enlarge one that is too
//! small. So the inverse is scaled up, and never down, to fit each step.
//!
//! In a narrow valley that curves, a straight step soon runs up the side. The gradient there points
//! across the valley, so one more step along it regains the floor, much further on than a shorter
//! straight step could reach. Both steps then teach the inverse.

use super::panels::{Block, Panels};
use super::{Aim, Direction, Past, Place};
use crate::error::Result;
use crate::minimize::kernels::{Heading, heading_terms, totals};
use crate::minimize::objective::Objective;
use crate::minimize::points::Point;
use crate::runtime::Buffer;
use crate::runtime::simd::{LANES, lanes, vectorized};
use crate::space::Host;

pub(super) struct Bfgs {
    /// Three vectors padded to whole blocks, then the inverse Hessian.
    storage: Buffer<Block>,
    has_inverse: bool,
    /// The latest point that was corrected, then its gradient.
    detour: Buffer<f64>,
}

/// The inverse Hessian H, and the secant pair that it is to learn.
struct Secant<'a> {
    n: usize,
    h: Panels<'a>,
    s: &'a mut [Block],
    y: &'a mut [Block],
    work: &'a mut [Block],
}

impl<'a> Secant<'a> {
    #[inline(always)]
    fn new(n: usize, storage: &'a mut [Block]) -> Self {
        let blocks = n.div_ceil(LANES);
        let (s, rest) = storage.split_at_mut(blocks);
        let (y, rest) = rest.split_at_mut(blocks);
        let (work, h) = rest.split_at_mut(blocks);
        Self { n, h: Panels { n, blocks: &mut h[..n * blocks] }, s, y, work }
    }

    /// s ← x − x₀ and y ← g − g₀. Returns sᵀy and yᵀy.
    #[inline(always)]
    fn load(&mut self, [x, x0]: [&[f64]; 2], [g, g0]: [&[f64]; 2]) -> [f64; 2] {
        let (s, y) = (&mut self.s.as_flattened_mut()[..self.n], &mut self.y.as_flattened_mut()[..self.n]);
        totals([x, x0], s, |[x, x0], s| {
            *s = x - x0;
            ([], 0.0)
        });
        let term = |[g, g0, s]: [f64; 3], y: &mut f64| {
            *y = g - g0;
            ([s * *y, *y * *y], 0.0)
        };
        totals([g, g0, s], y, term).0
    }

    /// H ← γ I.
    #[inline(always)]
    fn reset(&mut self, gamma: f64) {
        self.h.blocks.fill([0.0; LANES]);
        (0..self.n).for_each(|i| *self.h.at(i, i) = gamma);
    }

    /// H ← τ H + s wᵀ + w sᵀ, so that H y = stretch s. τ is from 1 to `most`.
    #[inline(always)]
    fn update(&mut self, sy: f64, stretch: f64, most: f64) {
        let Self { n, ref mut h, ref s, ref y, work: ref mut w } = *self;
        let y = &y.as_flattened()[..n];
        h.combine_rows(y.iter().copied(), w);
        let ([yhy], _) = totals([y], &mut w.as_flattened_mut()[..n], |[y], hy| ([y * *hy], 0.0));
        let (rho, tau) = (sy.recip(), (sy / yhy).max(1.0).min(most));
        let along_s = 0.5 * rho * (stretch + tau * yhy * rho);
        for (w, s) in w.iter_mut().zip(s.iter()) {
            *w = lanes(|l| along_s * s[l] - tau * rho * w[l]);
        }
        for (p, (&s_j, &w_j)) in s.iter().zip(w.iter()).enumerate() {
            for ((h, s_i), w_i) in
                h.blocks[p * n..][..n].iter_mut().zip(s.as_flattened()).zip(w.as_flattened())
            {
                *h = lanes(|l| tau * h[l] + (s_i * w_j[l] + w_i * s_j[l]));
            }
        }
    }
}

impl Bfgs {
    pub(super) fn new(n: usize) -> Self {
        let blocks = n.div_ceil(LANES);
        let mut storage = Buffer::scratch(blocks * (n + 3));
        storage[..3 * blocks].fill([0.0; LANES]);
        Self { storage, has_inverse: false, detour: Buffer::default() }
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
        let mut secant = Secant::new(n, &mut self.storage);
        let [sy, yy] = secant.load([here.x, past.x], [here.g, past.g]);
        if past.is_convex() && sy > 0.0 {
            if !std::mem::replace(&mut self.has_inverse, true) {
                secant.reset(sy / yy);
            }
            secant.update(sy, past.flattening(here.level), f64::INFINITY);
        }
        if past.was_corrected {
            let (x, g) = self.detour.split_at(n);
            let [sy, _] = secant.load([here.x, x], [here.g, g]);
            if sy > 0.0 {
                secant.update(sy, 1.0, 1.0);
            }
        }
        if !self.has_inverse {
            return None;
        }
        secant.h.combine_rows(here.v[..n].iter().copied(), secant.work);
        let term = |[v, hv]: [f64; 2], d: &mut f64| {
            *d = -hv;
            heading_terms(v, *d)
        };
        Some(totals([here.v, secant.work.as_flattened()], &mut d[..n], term).into())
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
        let heading = past.and_then(|past| {
            vectorized(
                #[inline(always)]
                // Loops of a known length unroll, which matters when they are this short.
                || match d.len() {
                    2 => self.step(2, here, past, d),
                    3 => self.step(3, here, past, d),
                    4 => self.step(4, here, past, d),
                    n => self.step(n, here, past, d),
                },
            )
        });
        if let Some(heading) = heading {
            return Ok(Aim::new(heading, Some(1.0)));
        }
        let heading = here.downhill(objective, &mut None, d)?;
        Ok(Aim::new(heading, past.map(|past| past.step_for(heading))))
    }

    /// The model's gradient at the trial is (1 − t) g. What it misses, r, is taken to come from one
    /// stiff direction, along which the floor then lies 2 excess / ‖r‖ away.
    fn correct(&mut self, g: &[f64], trial: &mut Point<Host>, excess: f64) -> bool {
        let (n, kept) = (g.len(), 1.0 - trial.sample.step);
        let missed = || trial.g.iter().zip(g).map(|(there, here)| there - kept * here);
        let (squares, size) = missed().fold((0.0, 0.0), |(sum, size), r| (sum + r * r, r.abs().max(size)));
        let length = 2.0 * excess / squares;
        let moves = missed().zip(&*trial.x).any(|(r, &x)| x - length * r != x);
        // A correction is of second order, so one longer than the step means that there is no valley.
        if !(self.has_inverse && moves && length * size < trial.distance) {
            return false;
        }
        let (left, slope) = self.detour.at_least(2 * n).split_at_mut(n);
        left.copy_from_slice(&trial.x);
        slope.copy_from_slice(&trial.g);
        trial.x.iter_mut().zip(missed()).for_each(|(x, r)| *x -= length * r);
        true
    }
}
