//! A dense Jacobian: QR once per point, then a singular value decomposition of the small factor.
//!
//! Where residuals stay large, the term Σ rᵢ∇²rᵢ that Gauss-Newton drops matters. A secant estimate
//! of it joins the model whenever it would have predicted the last step better (Dennis, Gay and
//! Welsch, 1981).

mod columns;
mod spectrum;

use std::ops::Range;

use self::columns::{Columns, dot};
use self::spectrum::Spectrum;
use super::function::{Backend, Function};
use super::local::Subproblem;
use super::model::Step;
use super::statistics::Inverse;
use crate::error::{Error, Result, require};
use crate::options::FitMethod;
use crate::runtime::threads::{self, ranges};
use crate::runtime::{Buffer, List, available_bytes};

pub(super) struct Dense {
    /// By columns.
    jacobian: Buffer<f64>,
    /// [R Qᵀr], from J = QR.
    factor: Columns,
    secant: Columns,
    may_use_secant: bool,
    uses_secant: bool,
    condition: f64,
    last: Option<Point>,
}

/// Where a linearisation was made.
struct Point {
    x: Vec<f64>,
    gradient: Vec<f64>,
    cost: f64,
}

fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// [R Qᵀr], from J = QR. A tall J is cut into strips that stay in the cache, and the stack of their
/// factors has the same factor as J.
fn factorize(jacobian: &[f64], r: &[f64]) -> Columns {
    let (m, n) = (r.len(), jacobian.len() / r.len());
    let of_strip = |rows: Range<usize>| {
        let mut both = Buffer::scratch(rows.len() * (n + 1));
        for (to, from) in both.chunks_exact_mut(rows.len()).zip(jacobian.chunks_exact(m).chain([r])) {
            to.copy_from_slice(&from[rows.clone()]);
        }
        Columns::triangular(&mut both, rows.len())
    };
    let height = (32 * n).max(1000);
    if m < 4 * height {
        return of_strip(0..m);
    }
    let factors = threads::map(ranges(m, height), of_strip);
    let rows = factors.iter().map(Columns::rows).sum::<usize>();
    let mut stack = Buffer::scratch(rows * (n + 1));
    let entries = (0..=n).flat_map(|j| factors.iter().flat_map(move |factor| factor.column(j)));
    stack.iter_mut().zip(entries).for_each(|(to, &entry)| *to = entry);
    factorize(&stack[..rows * n], &stack[rows * n..])
}

impl Dense {
    pub(super) fn new(m: usize, n: usize, method: FitMethod) -> Result<Self> {
        // The system may grant more memory than it has, so ask first.
        let bytes = (5 * m + 10 * n).saturating_mul(n).saturating_mul(8);
        if bytes > 1 << 28 && available_bytes().is_some_and(|available| bytes > available) {
            return Err(Error::OutOfMemory { bytes });
        }
        Ok(Self {
            jacobian: Buffer::scratch(m * n),
            factor: Columns::from_fn(1, 0, |_, _| 0.0),
            secant: Columns::from_fn(n, n, |_, _| 0.0),
            may_use_secant: method == FitMethod::LevenbergMarquardt,
            uses_secant: false,
            condition: 1.0,
            last: None,
        })
    }

    /// Jᵀr.
    fn pull(&self, r: &[f64]) -> Vec<f64> {
        self.jacobian.chunks_exact(r.len()).map(|column| dot(column, r)).collect()
    }

    /// Chooses the model that predicted the step between two points better, and learns from it.
    /// `stale` is the gradient at the new point with the old Jacobian.
    fn review(&mut self, old: &Point, new: &Point, stale: &[f64]) {
        let (s, gained) = (difference(&new.x, &old.x), old.cost - new.cost);
        let (plain, extra) = self.gains(&old.gradient, &s);
        let margin = if self.uses_secant { 1.0 } else { 0.5 };
        self.uses_secant =
            gained < 0.2 * old.cost && (plain - extra - gained).abs() < margin * (plain - gained).abs();
        self.learn(&s, &difference(&new.gradient, &old.gradient), &difference(&new.gradient, stale));
    }

    /// Updates S so that S s = y♯, the change in the gradient that is due to the change in J.
    fn learn(&mut self, s: &[f64], y: &[f64], sharp: &[f64]) {
        let (n, ys, mut w) = (s.len(), dot(y, s), self.secant.times(s));
        let sizing = (dot(s, sharp) / dot(s, &w)).abs().min(1.0);
        w.iter_mut().zip(sharp).for_each(|(w, sharp)| *w = sharp - sizing * *w);
        let (ws, share) = (dot(&w, s), if ys > 0.0 { ys.recip() } else { 0.0 });
        for (j, column) in self.secant.values.chunks_exact_mut(n).enumerate() {
            for (i, entry) in column.iter_mut().enumerate() {
                let (yi, yj) = (share * y[i], share * y[j]);
                *entry = sizing * *entry + w[i] * yj + yi * w[j] - ws * yi * yj;
            }
        }
        if !self.secant.values.iter().all(|entry| entry.is_finite()) {
            self.secant.values.fill(0.0);
        }
    }

    /// What the Gauss-Newton model gains along `p`, and what the secant term takes off that.
    fn gains(&self, gradient: &[f64], p: &[f64]) -> (f64, f64) {
        let image = self.factor.times(p);
        let bend: f64 = self.secant.iter().zip(p).map(|(column, along)| along * dot(column, p)).sum();
        (-dot(gradient, p) - 0.5 * dot(&image, &image), 0.5 * bend)
    }

    /// The model with the secant term, if that is positive definite.
    fn augmented(&self, r: &Columns, rest: &[f64], free: &[usize], scale: &[f64]) -> Option<Spectrum> {
        let hessian = Columns::from_fn(free.len(), free.len(), |a, b| {
            let (i, j) = (free[a], free[b]);
            dot(r.column(a), r.column(b)) + self.secant.column(j)[i] / scale[i] / scale[j]
        });
        Spectrum::of_hessian(hessian, &Vec::from_iter(r.iter().map(|column| dot(column, rest))))
    }
}

impl Backend for Dense {
    fn condition(&self) -> Option<f64> {
        Some(self.condition)
    }

    fn linearize(
        &mut self,
        f: &mut Function<'_, '_>,
        gradient: &mut [f64],
        squares: &mut [f64],
    ) -> Result<()> {
        let last = self.last.take().filter(|_| self.may_use_secant);
        let last = last.map(|last| (last, self.pull(f.residuals())));
        f.dense_jacobian(&mut self.jacobian)?;
        let r = f.residuals();
        let here = Point { x: f.x.to_vec(), gradient: self.pull(r), cost: 0.5 * dot(r, r) };
        // Shorter steps show only the Jacobian's error.
        let least_gain = (1e3 * f.jacobian_error()).powi(2).max(1e-12) * here.cost;
        if let Some((last, stale)) = last.filter(|(last, _)| last.cost - here.cost > least_gain) {
            self.review(&last, &here, &stale);
        }

        gradient.copy_from_slice(&here.gradient);
        for (square, column) in squares.iter_mut().zip(self.jacobian.chunks_exact(r.len())) {
            *square = dot(column, column);
        }
        if squares.iter().all(|square| square.is_finite()) {
            self.factor = factorize(&self.jacobian, r);
        }
        self.last = Some(here);
        Ok(())
    }

    fn solve(
        &mut self,
        f: &mut Function<'_, '_>,
        problem: &Subproblem<'_>,
        step: &mut [f64],
    ) -> Result<Step> {
        let Subproblem { gradient, scale, held, trust } = *problem;
        let is_held = |j: usize| held.get(j) == Some(&true);
        (0..step.len()).filter(|&j| !is_held(j)).for_each(|j| step[j] = 0.0);
        let free: Vec<usize> = (0..step.len()).filter(|&j| !is_held(j) && scale[j] > 0.0).collect();
        let mut is_full = true;
        if !free.is_empty() {
            let mut rest = self.factor.times(step);
            rest.iter_mut().zip(self.factor.column(step.len())).for_each(|(rest, r)| *rest += r);
            let scaled = |i: usize, k: usize| self.factor.column(free[k])[i] / scale[free[k]];
            let r = Columns::from_fn(rest.len(), free.len(), scaled);
            let augmented = self.uses_secant.then(|| self.augmented(&r, &rest, &free, scale)).flatten();
            self.uses_secant = augmented.is_some();
            let spectrum = augmented.map_or_else(|| Spectrum::of_factor(r, &rest, f.jacobian_error()), Ok)?;
            let (damping, q) = spectrum.within(trust.radius);
            free.iter().zip(q).for_each(|(&j, q)| step[j] = q / scale[j]);
            (is_full, self.condition) = (damping == 0.0, spectrum.condition());
        }
        Ok(Step { predicted: self.decrease(f, gradient, step)?, is_full, inner_iterations: 0 })
    }

    fn decrease(&mut self, _: &mut Function<'_, '_>, gradient: &[f64], step: &[f64]) -> Result<f64> {
        let (plain, extra) = self.gains(gradient, step);
        Ok(if self.uses_secant { plain - extra } else { plain })
    }

    fn inverse(&mut self, f: &mut Function<'_, '_>, squares: &[f64], chosen: &[usize]) -> Result<Inverse> {
        require!(squares.iter().all(|s| s.is_finite()), "the Jacobian is NaN or infinite at the answer");
        let scale: Vec<f64> = squares.iter().map(|&s| if s > 0.0 { s.sqrt() } else { 1.0 }).collect();
        let rest = self.factor.column(scale.len());
        let r = Columns::from_fn(rest.len(), scale.len(), |i, j| self.factor.column(j)[i] / scale[j]);
        let Spectrum { directions, curvatures, .. } =
            Spectrum::of_factor(r, rest, 10.0 * f.jacobian_error())?;
        let kept = || directions.iter().zip(&curvatures).filter(|(_, c)| c.is_finite());
        let entry =
            |i: usize, j: usize| kept().map(|(v, c)| v[i] * v[j] / c).sum::<f64>() / (scale[i] * scale[j]);
        let is_loose = |&j: &usize| 1.0 - kept().map(|(v, _)| v[j] * v[j]).sum::<f64>() > 1e-10;
        Ok(Inverse {
            entries: List::from_iter(chosen.iter().flat_map(|&i| chosen.iter().map(move |&j| entry(i, j))))
                .into_vec(),
            undetermined: chosen.iter().map(is_loose).collect(),
            rank: Some(kept().count()),
        })
    }
}
