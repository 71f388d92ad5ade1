//! The uncertainty of fitted parameters.

use super::inner::Normal;
use super::trust::LEAST_DAMPING;
use crate::error::Result;
use crate::runtime::{Buffer, List};
use crate::space::{Host, Space};

/// The maximum-likelihood view of a fit, for all its parameters or for chosen ones.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Statistics {
    /// (JᵀJ)⁻¹ by rows: the covariance if the weighted residuals have variance one. An undetermined
    /// parameter's row and column are infinite.
    pub unit_covariance: Vec<f64>,
    /// Twice the cost per degree of freedom; infinite if there is none.
    pub residual_variance: f64,
    /// The square roots of the diagonal of [`Statistics::covariance`].
    pub standard_errors: Vec<f64>,
    /// Whether each parameter can change, with others, at no cost.
    pub undetermined: Vec<bool>,
    /// The Jacobian's rank, which is found for dense problems only.
    pub rank: Option<usize>,
    /// Residuals less the rank, or else less the parameters.
    pub degrees_of_freedom: usize,
}

/// Chosen rows and columns of (JᵀJ)⁻¹.
pub(super) struct Inverse {
    pub entries: Vec<f64>,
    pub undetermined: Vec<bool>,
    pub rank: Option<usize>,
}

impl Statistics {
    /// For a Jacobian with this many rows and columns.
    pub(super) fn new(inverse: Inverse, cost: f64, (rows, columns): (usize, usize)) -> Self {
        let Inverse { entries: mut unit_covariance, undetermined, rank } = inverse;
        let degrees_of_freedom = rows.saturating_sub(rank.unwrap_or(columns));
        let n = undetermined.len();
        for (k, entry) in unit_covariance.iter_mut().enumerate() {
            if undetermined[k / n] || undetermined[k % n] {
                *entry = f64::INFINITY;
            }
        }
        let residual_variance =
            if degrees_of_freedom > 0 { 2.0 * cost / degrees_of_freedom as f64 } else { f64::INFINITY };
        let variances = unit_covariance.iter().step_by(n + 1);
        let standard_errors = variances.map(|&unit| scaled(unit, residual_variance).sqrt()).collect();
        Self { unit_covariance, residual_variance, standard_errors, undetermined, rank, degrees_of_freedom }
    }

    /// The covariance by rows, with the residuals' variance estimated from the fit.
    pub fn covariance(&self) -> Vec<f64> {
        self.unit_covariance.iter().map(|&unit| scaled(unit, self.residual_variance)).collect()
    }
}

fn scaled(unit: f64, variance: f64) -> f64 {
    if unit.is_finite() && variance.is_finite() { unit * variance } else { f64::INFINITY }
}

/// The `chosen` rows and columns of (JᵀJ)⁻¹, one solve each, and which of them are undetermined:
/// those whose variance comes from the slight damping Λ and not from J.
pub(super) fn selected_inverse(
    normal: &mut dyn Normal,
    squares: &[f64],
    chosen: &[usize],
) -> Result<Inverse> {
    const SLACK: f64 = 1e-14;
    let (n, space) = (squares.len(), Host::<1>::new(squares.len()));
    let damping = Buffer::map_of(squares, |&s| if s > 0.0 { LEAST_DAMPING * s } else { 1.0 });
    let (mut entries, mut undetermined, mut column) = (List::new(), List::new(), Buffer::scratch(n));
    for &j in chosen {
        let mut b = Buffer::from_fn(n, |i| f64::from(i == j));
        let mut is_solved = normal.solve(&damping, &b, SLACK, &mut column)?.is_satisfied;
        b = Buffer::from_fn(n, |i| damping[i] * column[i]);
        let share = space.dot(&b, &column)[0] / column[j];
        if (1e-7..0.25).contains(&share) {
            // One step of refinement takes out the damping's effect to first order.
            b[j] += 1.0;
            is_solved &= normal.solve(&damping, &b, SLACK, &mut column)?.is_satisfied;
        }
        undetermined.push(!(is_solved && (0.0..0.25).contains(&share)));
        entries.extend(chosen.iter().map(|&i| column[i]));
    }
    Ok(Inverse { entries: entries.into_vec(), undetermined: undetermined.into_vec(), rank: None })
}
