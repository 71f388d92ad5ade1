//! A dense Jacobian: QR once per point, then a singular value decomposition of the small factor.
//!
//! Where residuals stay large, the term Σ rᵢ∇²rᵢ that Gauss-Newton drops matters. A secant estimate
//! of it joins the model whenever it would have predicted the last step better (Dennis, Gay and
//! Welsch, 1981).

use faer::{Col, ColRef, Mat, MatRef, Side};

use super::driver::Step;
use super::function::{Backend, Function, Inverse};
use super::local::Subproblem;
use crate::error::{Error, Result, require};
use crate::options::FitMethod;
use crate::runtime::{Buffer, available_bytes};

pub(super) struct Dense {
    /// By rows.
    jacobian: Buffer<f64>,
    /// R and Qᵀr, from J = QR.
    factor: Mat<f64>,
    projected: Col<f64>,
    secant: Mat<f64>,
    may_use_secant: bool,
    uses_secant: bool,
    /// x, the gradient and the cost at the last linearisation.
    last: Option<(Col<f64>, Col<f64>, f64)>,
}

/// The model along orthogonal directions: Σ ½ curvatureₖ qₖ² − pullₖ qₖ.
struct Spectrum {
    directions: Mat<f64>,
    curvatures: Vec<f64>,
    pulls: Vec<f64>,
}

impl Spectrum {
    /// The least λ that brings the step within the radius, by Newton's method on 1/‖q‖, and that step.
    fn within(&self, radius: f64) -> (f64, Col<f64>) {
        let (mut damping, n) = (0.0, self.pulls.len());
        let step = |damping: f64| Col::from_fn(n, |k| self.pulls[k] / (self.curvatures[k] + damping));
        for _ in 0..50 {
            let q = step(damping);
            let length = q.norm_l2();
            if length <= 1.1 * radius {
                break;
            }
            let rate: f64 = (0..n).map(|k| (q[k] / length).powi(2) / (self.curvatures[k] + damping)).sum();
            damping += (length / radius - 1.0) / rate;
        }
        (damping, self.directions.subcols(0, n) * step(damping))
    }
}

fn undecomposed(_: impl Sized) -> Error {
    Error::Invalid("the Jacobian's entries span too wide a range to decompose".into())
}

impl Dense {
    pub(super) fn new(m: usize, n: usize, method: FitMethod) -> Result<Self> {
        // faer aborts when it is refused memory, so ask first.
        let bytes = (4 * m + 10 * n).saturating_mul(n).saturating_mul(8);
        if bytes > 1 << 28 && available_bytes().is_some_and(|available| bytes > available) {
            return Err(Error::OutOfMemory { bytes });
        }
        Ok(Self {
            jacobian: Buffer::scratch(m * n),
            factor: Mat::new(),
            projected: Col::zeros(0),
            secant: Mat::zeros(n, n),
            may_use_secant: method == FitMethod::LevenbergMarquardt,
            uses_secant: false,
            last: None,
        })
    }

    /// Updates S so that S s = y♯, the change in the gradient that is due to the change in J.
    fn learn(&mut self, s: &Col<f64>, y: &Col<f64>, sharp: &Col<f64>) {
        let (ys, along) = (y.transpose() * s, s.transpose() * (&self.secant * s));
        let sizing = ((s.transpose() * sharp) / along).abs().min(1.0);
        self.secant *= faer::Scale(sizing);
        if ys > 0.0 {
            let (w, y) = (sharp - &self.secant * s, y * faer::Scale(ys.recip()));
            let ws = w.transpose() * s;
            let change = |i: usize, j: usize| w[i] * y[j] + y[i] * w[j] - ws * y[i] * y[j];
            self.secant += Mat::from_fn(s.nrows(), s.nrows(), change);
        }
        if !self.secant.is_all_finite() {
            self.secant.fill(0.0);
        }
    }

    /// What the Gauss-Newton model gains along `p`, and what the secant term takes off that.
    fn gains(&self, gradient: ColRef<'_, f64>, p: ColRef<'_, f64>) -> (f64, f64) {
        let plain = -(gradient.transpose() * p) - 0.5 * (&self.factor * p).squared_norm_l2();
        (plain, 0.5 * (p.transpose() * (&self.secant * p)))
    }

    /// The model with the secant term, if that is positive definite.
    fn augmented(&self, r: &Mat<f64>, rest: &Col<f64>, free: &[usize], scale: &[f64]) -> Option<Spectrum> {
        let n = free.len();
        let secant =
            Mat::from_fn(n, n, |a, b| self.secant[(free[a], free[b])] / scale[free[a]] / scale[free[b]]);
        let hessian = Some(r.transpose() * r + secant).filter(|hessian| hessian.is_all_finite())?;
        let eigen = hessian.self_adjoint_eigen(Side::Lower).ok()?;
        let curvatures: Vec<f64> = eigen.S().column_vector().iter().copied().collect();
        let pulls = (eigen.U().transpose() * (r.transpose() * rest)).iter().map(|g| -g).collect();
        let is_definite = curvatures[0] > 1e-12 * curvatures[n - 1];
        is_definite.then(|| Spectrum { directions: eigen.U().to_owned(), curvatures, pulls })
    }
}

impl Backend for Dense {
    fn is_dense(&self) -> bool {
        true
    }

    fn linearize(
        &mut self,
        f: &mut Function<'_, '_>,
        gradient: &mut [f64],
        squares: &mut [f64],
    ) -> Result<()> {
        let (m, n) = (f.residuals().len(), f.x.len());
        let pull = |values: &[f64], r: &[f64]| {
            MatRef::from_row_major_slice(values, m, n).transpose() * ColRef::from_slice(r)
        };
        let last = self.last.take().map(|last| (last, pull(&self.jacobian, f.residuals())));
        if let Some(entries) = f.pattern.as_ref().map(|pattern| pattern.view().entries()) {
            let mut values = Buffer::scratch(entries);
            f.jacobian(&mut values)?;
            self.jacobian.fill(0.0);
            for pattern in f.pattern.iter().map(|pattern| pattern.view().with_values(&values)) {
                (0..m).for_each(|i| pattern.row(i).for_each(|(j, value)| self.jacobian[i * n + j] = value));
            }
        } else {
            f.jacobian(&mut self.jacobian)?;
        }
        let (r, x) = (f.residuals(), ColRef::from_slice(f.x).to_owned());
        let (g, cost) = (pull(&self.jacobian, r), 0.5 * ColRef::from_slice(r).squared_norm_l2());

        if let Some(((last_x, last_g, last_cost), stale_g)) = last.filter(|_| self.may_use_secant) {
            let (s, gained) = (&x - last_x, last_cost - cost);
            // Shorter steps show only the Jacobian's error.
            if gained > 1e3 * f.jacobian_error().max(1e-15) * cost {
                let (plain, extra) = self.gains(last_g.as_ref(), s.as_ref());
                let is_better = (plain - extra - gained).abs() < 0.5 * (plain - gained).abs();
                self.uses_secant = gained < 0.2 * last_cost
                    && (is_better
                        || self.uses_secant && { (plain - extra - gained).abs() < (plain - gained).abs() });
                self.learn(&s, &(&g - last_g), &(&g - stale_g));
            }
        }

        let both = Mat::from_fn(m, n + 1, |i, j| if j < n { self.jacobian[i * n + j] } else { r[i] });
        for j in 0..n {
            (gradient[j], squares[j]) = (g[j], both.col(j).squared_norm_l2());
        }
        if both.is_all_finite() {
            let qr = both.qr();
            let top = qr.thin_R().subrows(0, m.min(n));
            (self.factor, self.projected) = (top.subcols(0, n).to_owned(), top.col(n).to_owned());
        }
        self.last = Some((x, g, cost));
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
            let rest = &self.projected + &self.factor * ColRef::from_slice(step);
            let r = Mat::from_fn(rest.nrows(), free.len(), |i, k| self.factor[(i, free[k])] / scale[free[k]]);
            require!(r.is_all_finite(), "{}", undecomposed(()));
            let augmented = self.uses_secant.then(|| self.augmented(&r, &rest, &free, scale)).flatten();
            self.uses_secant = augmented.is_some();
            let spectrum = augmented.map_or_else(|| gauss_newton(&r, &rest, f.jacobian_error()), Ok)?;
            let (damping, q) = spectrum.within(trust.radius);
            free.iter().zip(q.iter()).for_each(|(&j, q)| step[j] = q / scale[j]);
            is_full = damping == 0.0;
        }
        Ok(Step { predicted: self.decrease(f, gradient, step)?, is_full, inner_iterations: 0 })
    }

    fn decrease(&mut self, _: &mut Function<'_, '_>, gradient: &[f64], step: &[f64]) -> Result<f64> {
        let (plain, extra) = self.gains(ColRef::from_slice(gradient), ColRef::from_slice(step));
        Ok(if self.uses_secant { plain - extra } else { plain })
    }

    fn inverse(&mut self, f: &mut Function<'_, '_>, squares: &[f64], chosen: &[usize]) -> Result<Inverse> {
        require!(squares.iter().all(|s| s.is_finite()), "the Jacobian is NaN or infinite at the answer");
        let scale: Vec<f64> = squares.iter().map(|&s| if s > 0.0 { s.sqrt() } else { 1.0 }).collect();
        let r = Mat::from_fn(self.factor.nrows(), scale.len(), |i, j| self.factor[(i, j)] / scale[j]);
        let Spectrum { directions: v, curvatures, .. } =
            gauss_newton(&r, &self.projected, 10.0 * f.jacobian_error())?;
        let rank = curvatures.len();
        let entry = |i: usize, j: usize| {
            (0..rank).map(|k| v[(i, k)] * v[(j, k)] / curvatures[k]).sum::<f64>() / (scale[i] * scale[j])
        };
        let inverse = chosen.iter().flat_map(|&i| chosen.iter().map(move |&j| entry(i, j))).collect();
        let is_loose = |&j: &usize| 1.0 - v.row(j).subcols(0, rank).squared_norm_l2() > 1e-10;
        Ok(((inverse, chosen.iter().map(is_loose).collect()), Some(rank)))
    }
}

/// The model ½‖R q + rest‖², without the directions that are null to within the Jacobian's error.
fn gauss_newton(r: &Mat<f64>, rest: &Col<f64>, error: f64) -> Result<Spectrum> {
    let svd = r.thin_svd().map_err(undecomposed)?;
    let (sigma, along) = (svd.S().column_vector(), svd.U().transpose() * rest);
    let floor = (error * 4.0 * (r.ncols() as f64).sqrt()).min(1e-3) * sigma[0];
    let kept = || sigma.iter().take_while(|&&s| s > floor && s > 1e-140);
    Ok(Spectrum {
        directions: svd.V().to_owned(),
        curvatures: kept().map(|s| s * s).collect(),
        pulls: kept().zip(along.iter()).map(|(s, b)| -s * b).collect(),
    })
}
