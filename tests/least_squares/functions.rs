use conjugo::least_squares::{Fit, FitError, Loss, Problem};
use conjugo::{FitMethod, Matrix, Options, Status};

use crate::assert_near;

fn line(p: &[f64], r: &mut [f64]) {
    [1.0, 3.0, 2.0, 5.0].iter().enumerate().for_each(|(t, y)| r[t] = p[0] + p[1] * t as f64 - y);
}

/// Runs each method from `start`, and checks that it converges to `right`.
#[track_caller]
fn solved(mut problem: Problem<'_>, start: &[f64], right: &[f64], tolerance: f64) -> Vec<Fit> {
    let run = |&fit_method| {
        let mut x = start.to_vec();
        let fit = problem.solve(&mut x, &Options { fit_method, ..Options::default() }).unwrap();
        assert_near(&x, right, tolerance);
        fit
    };
    FitMethod::ALL.iter().map(run).collect()
}

fn status(mut problem: Problem<'_>, x: &mut [f64]) -> Status {
    problem.solve(x, &Options::default()).or_else(FitError::into_fit).unwrap().status
}

#[test]
fn an_unused_parameter_stays_and_is_marked() {
    for fit in solved(Problem::new(4, line).statistics(None), &[0.0, 0.0, 4.0], &[1.1, 1.1, 4.0], 1e-9) {
        let statistics = fit.statistics.unwrap();
        assert_near(&statistics.standard_errors[..2], &[0.972111, 0.519615], 1e-6);
        assert_eq!((statistics.rank, statistics.undetermined), (Some(2), vec![false, false, true]));
    }
}

#[test]
fn bounds_hold_at_every_call() {
    for start in [[0.0; 2], [0.6; 2]] {
        let valley = |p: &[f64], r: &mut [f64]| {
            assert!(p[0] <= 0.6 && p[1] <= 0.6);
            r.copy_from_slice(&[10.0 * (p[1] - p[0] * p[0]), 1.0 - p[0]]);
        };
        solved(
            Problem::new(2, valley).bounds(&[f64::NEG_INFINITY; 2], &[0.6; 2]),
            &start,
            &[0.6, 0.36],
            1e-9,
        );
    }
}

#[test]
fn a_single_precision_model_is_fitted() {
    let rounded = |p: &[f64], r: &mut [f64]| {
        line(&[p[0] as f32 as f64, p[1] as f32 as f64], r);
        r.iter_mut().for_each(|r| *r = *r as f32 as f64);
    };
    solved(Problem::new(4, rounded), &[1.0, 1.0], &[1.1, 1.1], 1e-3);
}

#[test]
fn nan_rejects_a_step_and_is_named_at_the_start() {
    solved(Problem::new(1, |p: &[f64], r: &mut [f64]| r[0] = p[0].sqrt() - 0.1), &[4.0], &[0.01], 1e-12);
    let never = |_: &[f64], r: &mut [f64]| r.fill(f64::NAN);
    assert_eq!(status(Problem::new(4, never), &mut [0.0]), Status::NotFiniteAtStart);
}

#[test]
fn the_answer_is_recognised() {
    let identity = Problem::new(3, |p: &[f64], r: &mut [f64]| r.copy_from_slice(p));
    assert!(solved(identity, &[0.0; 3], &[0.0; 3], 0.0).iter().all(|fit| fit.iterations == 0));
    for start in [[0.0; 2], [1.1; 2]] {
        solved(Problem::new(4, line), &start, &[1.1; 2], 1e-9);
    }
}

#[test]
fn a_wrong_jacobian_is_named() {
    let flipped =
        |_: &[f64], j: &mut [f64]| j.copy_from_slice(&[-1.0, 0.0, -1.0, -1.0, -1.0, -2.0, -1.0, -3.0]);
    assert_eq!(status(Problem::new(4, line).jacobian(flipped), &mut [0.0; 2]), Status::WrongDerivative);
}

#[test]
fn a_robust_loss_caps_an_outliers_pull() {
    let gaps = |p: &[f64], r: &mut [f64]| r.copy_from_slice(&[p[0], p[0], p[0] - 100.0]);
    solved(Problem::new(3, gaps).loss(Loss::Huber(1.0)), &[3.0], &[0.5], 1e-7);
}

#[test]
fn large_residuals_converge_quickly() {
    let brown_dennis = |x: &[f64], r: &mut [f64]| {
        for (t, r) in (1..).map(|i| f64::from(i) / 5.0).zip(r) {
            *r = (x[0] + t * x[1] - t.exp()).powi(2) + (x[2] + x[3] * t.sin() - t.cos()).powi(2);
        }
    };
    let jennrich_sampson = |x: &[f64], r: &mut [f64]| {
        (1..)
            .map(f64::from)
            .zip(r)
            .for_each(|(i, r)| *r = 2.0 + 2.0 * i - (i * x[0]).exp() - (i * x[1]).exp());
    };
    let first =
        Problem::new(20, brown_dennis).solve(&mut [25.0, 5.0, -5.0, -1.0], &Options::default()).unwrap();
    let second = Problem::new(10, jennrich_sampson).solve(&mut [0.3, 0.4], &Options::default()).unwrap();
    assert_near(&[2.0 * first.cost, 2.0 * second.cost], &[85822.2016, 124.3622], 1e-3);
    assert!(first.iterations <= 40 && second.iterations <= 40, "{first}; {second}");
}

/// Fits 20 parameters through a sparse Jacobian. `pair` gives two residuals of the first two parameters and
/// their derivatives, and the last parameter is unused.
fn fit_with_pair(pair: impl Fn(f64, f64) -> ([f64; 2], [f64; 4]) + Sync) -> Fit {
    let rows = Vec::from_iter([0, 0, 1, 1].into_iter().chain(2..19));
    let (columns, ones) = (Vec::from_iter([0, 1, 0, 1].into_iter().chain(2..19)), [1.0; 21]);
    let residuals = |x: &[f64], r: &mut [f64]| {
        r.copy_from_slice(&x[..19]);
        r[..2].copy_from_slice(&pair(x[0], x[1]).0);
    };
    let jacobian = |x: &[f64], values: &mut [f64]| {
        values.fill(1.0);
        values[..4].copy_from_slice(&pair(x[0], x[1]).1);
    };
    let pattern = Matrix::triplets((19, 20), &rows, &columns, &ones);
    let mut problem = Problem::new(19, residuals).pattern(pattern).jacobian(jacobian);
    let mut x: [f64; 20] = std::array::from_fn(|j| 1.0 / (1 + j) as f64);
    problem.solve(&mut x, &Options::default()).or_else(FitError::into_fit).unwrap()
}

#[test]
fn a_valley_too_flat_for_cg_is_not_a_minimum() {
    let lines = |a: f64| fit_with_pair(|x, y| ([x + y, x + a * y - 1.0], [1.0, 1.0, 1.0, a])).status;
    assert_eq!([lines(1.0), lines(1.0 + 4e-13)], [Status::Converged, Status::AccuracyLimit]);
}

#[test]
fn a_minimum_with_a_singular_jacobian_is_one() {
    // A line that misses a parabola.
    let fit = fit_with_pair(|x, y| ([x + y, x + y + y * y + 1.0], [1.0, 1.0, 1.0, 1.0 + 2.0 * y]));
    assert_eq!(fit.status, Status::Converged);
    assert_near(&[fit.cost], &[0.25], 1e-9);
}
