//! Manifolds, information matrices, losses, bounds and failures, on blocks that are measured directly.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use conjugo::least_squares::{
    Angle, Blocks, Cost, FitError, Jacobians, Loss, Manifold, ParameterId, Parameters, Pose2, Pose3,
    Quaternion, ResidualId,
};
use conjugo::{Error, Options, Result};

use crate::assert_near;

/// The residual x − z, which fails after a number of calls.
struct Measured<const N: usize>([f64; N], AtomicUsize);

impl<const N: usize> Cost for Measured<N> {
    fn residuals(&self) -> usize {
        N
    }

    fn sizes(&self) -> &[usize] {
        &[N]
    }

    fn evaluate(&self, x: &Parameters<'_>, r: &mut [f64], jacobians: &mut Jacobians<'_>) -> Result<()> {
        self.1
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
            .map_err(|_| Error::Callback("broken".into()))?;
        (0..N).for_each(|k| r[k] = x[0][k] - self.0[k]);
        if let Some(jacobian) = jacobians.get(0) {
            (0..N * N).for_each(|k| jacobian[k] = f64::from(k / N == k % N));
        }
        Ok(())
    }
}

const X: ParameterId = ParameterId(0);

fn measured<const N: usize>(start: [f64; N], measurements: &[[f64; N]]) -> Blocks {
    let mut blocks = Blocks::new();
    blocks.add_parameters(&start).unwrap();
    for &z in measurements {
        blocks.add_residuals(Measured(z, usize::MAX.into()), &[X]).unwrap();
    }
    blocks
}

fn solved(mut blocks: Blocks) -> Vec<f64> {
    blocks.solve(&Options::default()).unwrap();
    blocks.values(X).unwrap().to_vec()
}

#[test]
fn a_quaternion_stays_on_its_sphere() {
    let mut blocks = measured([0.0, 0.0, 0.0, 1.0], &[[0.6, 0.0, 0.9, 0.6], [0.6, 0.0, 0.7, 0.6]]);
    blocks.set_manifold(&[X], Quaternion).unwrap();
    assert_near(&solved(blocks), &[0.6, 0.0, 0.8, 0.6].map(|v| v / 1.36f64.sqrt()), 1e-6);
}

#[test]
fn each_manifold_has_the_derivative_of_its_own_step() {
    let x = [0.3, -0.2, 0.9, 0.1, 0.7, -0.5, 0.5];
    let cases: [(&dyn Manifold, &[f64]); 4] =
        [(&Angle, &x[..1]), (&Pose2, &x[..3]), (&Quaternion, &x[3..]), (&Pose3, &x)];
    for (manifold, x) in cases {
        let (stored, free) = manifold.sizes();
        let (mut jacobian, mut moved) = (vec![0.0; stored * free], vec![0.0; stored]);
        manifold.plus_jacobian(x, &mut jacobian).unwrap();
        for j in 0..free {
            manifold
                .plus(x, &Vec::from_iter((0..free).map(|k| 1e-7 * f64::from(k == j))), &mut moved)
                .unwrap();
            let slopes = Vec::from_iter(moved.iter().zip(x).map(|(moved, x)| (moved - x) / 1e-7));
            assert_near(&slopes, &Vec::from_iter(jacobian[j..].iter().step_by(free).copied()), 1e-6);
        }
    }
}

#[test]
fn information_weighs_each_direction() {
    let mut blocks = measured([0.0; 2], &[[0.0, 0.0], [8.0, 0.0]]);
    blocks.set_information(ResidualId(1), &[2.0, 1.0, 1.0, 2.0]).unwrap();
    assert!(blocks.set_information(ResidualId(0), &[1.0, 2.0, 2.0, 1.0]).is_err());
    // (I + Ω) x = Ω z.
    assert_near(&solved(blocks), &[5.0, 1.0], 1e-6);
}

#[test]
fn a_loss_limits_an_outlier_and_a_bound_holds() {
    let outlier = || measured([0.0], &[[0.0], [0.0], [100.0]]);
    let mut robust = outlier();
    robust.set_loss(ResidualId(2), Loss::Huber(1.0)).unwrap();
    assert_near(&solved(robust), &[0.5], 1e-5);
    let mut bounded = outlier();
    bounded.set_bounds(X, &[-1.0], &[7.0]).unwrap();
    assert_eq!(solved(bounded), [7.0]);
}

#[test]
fn a_failing_cost_leaves_the_best_values() {
    for calls in 0..2 {
        let mut blocks = measured([1.0], &[[0.0]]);
        blocks.add_residuals(Measured([4.0], calls.into()), &[X]).unwrap();
        let outcome = blocks.solve(&Options::default());
        assert!(matches!(outcome, Err(FitError::Failed(Error::Callback(_)))), "{outcome:?}");
        assert!((1.0..=2.0).contains(&blocks.values(X).unwrap()[0]));
    }
}
