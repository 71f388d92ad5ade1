//! A quadratic model along orthogonal directions, where each damping costs one division per direction.

use super::columns::{Columns, dot};
use crate::error::Result;

/// Σ ½ curvatureₖ qₖ² − pullₖ qₖ. A direction that is left out has infinite curvature.
pub(super) struct Spectrum {
    pub directions: Columns,
    pub curvatures: Vec<f64>,
    pulls: Vec<f64>,
}

impl Spectrum {
    /// The model ½‖R q + rest‖², without the directions that are null to within R's relative `error`.
    pub(super) fn of_factor(r: Columns, rest: &[f64], error: f64) -> Result<Self> {
        let [images, directions] = r.singular()?;
        let mut curvatures: Vec<f64> = images.iter().map(|image| dot(image, image)).collect();
        let share = (16.0 * error * error * directions.rows() as f64).min(1e-6);
        let floor = curvatures.iter().fold(1e-280, |floor, c| (share * c).max(floor));
        curvatures.iter_mut().filter(|c| **c <= floor).for_each(|c| *c = f64::INFINITY);
        Ok(Self { directions, curvatures, pulls: images.iter().map(|image| -dot(image, rest)).collect() })
    }

    /// The model gᵀq + ½qᵀHq, if H is positive definite.
    pub(super) fn of_hessian(hessian: Columns, gradient: &[f64]) -> Option<Self> {
        let [images, directions] = hessian.singular().ok()?;
        let curvatures: Vec<f64> = images.iter().zip(directions.iter()).map(|(u, v)| dot(u, v)).collect();
        let pulls = directions.iter().map(|v| -dot(v, gradient)).collect();
        // Singular vectors may mix eigenvalues that differ only in sign.
        let is_positive = images.iter().zip(&curvatures).all(|(u, &c)| c > 0.99 * dot(u, u).sqrt());
        Some(Self { directions, curvatures, pulls }).filter(|model| is_positive && model.condition() < 1e6)
    }

    /// The ratio of the factor's extreme singular values; infinite if a direction is left out.
    pub(super) fn condition(&self) -> f64 {
        let extremes = |(least, most): (f64, f64), &c: &f64| (least.min(c), most.max(c));
        let (least, most) = self.curvatures.iter().fold((f64::MAX, 0.0), extremes);
        (most / least).sqrt()
    }

    /// The least λ that brings the step within the radius, by Newton's method on 1/‖q‖, and that step.
    pub(super) fn within(&self, radius: f64) -> (f64, Vec<f64>) {
        let (mut damping, mut q) = (0.0, self.pulls.clone());
        for _ in 0..50 {
            let stiffness = |k: usize| self.curvatures[k] + damping;
            (0..q.len()).for_each(|k| q[k] = self.pulls[k] / stiffness(k));
            let length = q.iter().fold(0.0, |length: f64, &q| length.hypot(q));
            if length <= 1.1 * radius {
                break;
            }
            let rate: f64 = (0..q.len()).map(|k| (q[k] / length).powi(2) / stiffness(k)).sum();
            damping += (length / radius - 1.0) / rate;
        }
        (damping, self.directions.times(&q))
    }
}
