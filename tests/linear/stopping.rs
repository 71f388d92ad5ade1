//! Each reason to stop, and that "converged" is never claimed falsely.

use std::ops::ControlFlow;

use conjugo::{Error, Operator, Options, Preconditioner, Problem, Progress, Solver, Status};

use crate::matrices::*;

#[test]
fn penalty_rows_do_not_hide_the_rest() {
    for (penalty, options) in
        [1e10, 1e30].into_iter().flat_map(|p| every_preconditioner().map(move |o| (p, o)))
    {
        let (mut a, mut b) = (grid(&[11]), [0.0; 11]);
        a.add(0, 0, penalty);
        a.add(10, 10, penalty);
        (b[0], b[10]) = (penalty, 2.0 * penalty);
        let (x, report) = attempt(a.problem(), &b, &options);
        // Plain CG cannot span thirty orders of magnitude, but must then say so.
        assert!(report.converged() || (penalty > 1e16 && options.preconditioner == Preconditioner::None));
        if report.converged() {
            assert_close(&x, &Vec::from_iter((0..11).map(|i| 1.0 + f64::from(i) / 10.0)), 1e-6);
        }
    }
}

#[test]
fn the_recurrence_is_not_believed() {
    let mut a = weighted_grid(&[50], |k, _| if k % 2 == 0 { 1e8 } else { 1.0 });
    a.add(0, 0, 1.0);
    for options in every_preconditioner() {
        let (x, report) = attempt(a.problem(), &[1.0; 50], &Options { rtol: 1e-12, ..options.clone() });
        assert_eq!(report.status, Status::AccuracyLimit, "{:?}", report.preconditioner);
        assert!((1e-8..1e-4).contains(&report.residual), "{report}");
        assert!((x[49] / 650.0 - 1.0).abs() < 1e-5);
    }
}

#[test]
fn nothing_to_do() {
    for options in every_preconditioner() {
        for warm_start in [false, true] {
            let mut x = [1.0, 2.0, 3.0];
            conjugo::solve(
                tridiagonal(3).problem(),
                &[0.0; 3],
                &mut x,
                &Options { warm_start, ..options.clone() },
            )
            .unwrap();
            assert_eq!(x, [0.0; 3]);
        }
        let (mut x, exact) = ([1.0; 3], Options { rtol: 0.0, warm_start: true, ..options.clone() });
        let report = conjugo::solve(tridiagonal(3).problem(), &[1.0, 0.0, 1.0], &mut x, &exact).unwrap();
        assert_eq!((x, report.iterations, report.residual), ([1.0; 3], 0, 0.0));
        assert_eq!(solved(Triplets::new(0).problem(), &[], &options).1.iterations, 0);
    }
}

#[test]
fn incomplete_cholesky_recovers_from_a_negative_pivot() {
    let a = Triplets::dense([[3., -2., 0., 2.], [-2., 3., -2., 0.], [0., -2., 3., -2.], [2., 0., -2., 3.]]);
    for options in every_preconditioner() {
        assert_close(&solved(a.problem(), &[3.0, -1.0, -1.0, 3.0], &options).0, &[1.0; 4], 1e-7);
    }
}

#[test]
fn what_is_not_positive_definite_is_named() {
    for options in every_preconditioner() {
        let (_, report) = attempt(Triplets::dense([[1., 2.], [2., 1.]]).problem(), &[1.0, -1.0], &options);
        assert_eq!(report.status, Status::MatrixNotPositiveDefinite, "{:?}", options.preconditioner);
        let (_, report) = attempt(Triplets::dense([[1., 0.], [0., -3.]]).problem(), &[1.0, 1.0], &options);
        assert_eq!(report.status, Status::MatrixNotPositiveDefinite);
        assert!(report.to_string().contains("(1, 1) is -3"), "{report}");
    }
    let a = tridiagonal(3);
    let negate = |r: &[f64], z: &mut [f64]| z.iter_mut().zip(r).for_each(|(z, r)| *z = -r);
    let (_, report) = attempt(a.problem().preconditioner(negate), &[1.0; 3], &Options::default());
    assert_eq!(report.status, Status::PreconditionerNotPositiveDefinite);
}

#[test]
fn a_rising_residual_is_followed_to_the_end() {
    let (a, options) = (tridiagonal(100), Options { rtol: 1e-10, ..using(Preconditioner::None) });
    let (_, report) = solved(a.problem(), &[1.0; 100], &options);
    assert_eq!((report.iterations, report.history.len()), (50, 51));
    assert_close(&report.history[..4], &[1.0, 7.0, 6.859, 6.717], 1e-3);
    // A symmetric b excites only eigenvalues 1, 3, ..., 99 of 4 sin²(kπ/202).
    let eigenvalue = |k: f64| (k * std::f64::consts::PI / 202.0).sin().powi(2);
    assert_close(&[report.condition_estimate * eigenvalue(1.0) / eigenvalue(99.0)], &[1.0], 1e-2);

    let (x, report) =
        attempt(a.problem(), &[1.0; 100], &Options { max_iterations: Some(3), ..options.clone() });
    assert_eq!((report.status, report.iterations), (Status::IterationLimit, 3));
    assert_close(&[report.residual], &[a.residual(&x, &[1.0; 100])], 1e-12);
}

#[test]
fn units_do_not_matter() {
    let (a, b) = (grid(&[30, 30]).shifted(0.01), noise(900, 1));
    for options in every_preconditioner() {
        for (root, b_unit) in [(1e140, 1e200), (1e-140, 1e-200), (1.0, 1e-290), (1.0, 1e290), (1e9, 1e-19)] {
            let scaled_b: Vec<f64> = b.iter().map(|b| b * b_unit).collect();
            let (x, _) = solved(a.clone().scaled(|_| root).problem(), &scaled_b, &options);
            let x: Vec<f64> = x.iter().map(|x| x * root * root / b_unit).collect();
            assert!(a.residual(&x, &b) <= 1.001e-8);
        }
        for (root, b_unit) in [(1e-140, 1e200), (1e140, 1e-200)] {
            let (_, report) = attempt(a.clone().scaled(|_| root).problem(), &[b_unit; 900], &options);
            assert_eq!(report.status, Status::NotFinite);
        }
    }
}

#[test]
fn the_absolute_tolerance_can_decide() {
    let (a, b) = (grid(&[30, 30]).shifted(0.01), noise(900, 1));
    let (x, report) =
        solved(a.problem(), &b, &Options { rtol: 0.0, atol: 1e-3, ..using(Preconditioner::Jacobi) });
    assert!((1e-4..=1e-3).contains(&(a.residual(&x, &b) * dot(&b, &b).sqrt())), "{report}");
}

#[test]
fn a_monitor_sees_the_iterates_and_can_stop() {
    let (a, b) = (tridiagonal(100), noise(100, 2));
    let mut solver = Solver::new(a.problem(), &using(Preconditioner::Jacobi)).unwrap();
    let (mut seen, mut x) = (vec![0.0; 100], vec![0.0; 100]);
    let mut monitor = |progress: &Progress| {
        progress.write_x(&mut seen);
        assert_close(&[progress.residual], &[a.residual(&seen, &b)], 1e-10);
        if progress.iteration == 5 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let report = report_of(solver.solve_watched(&b, &mut x, &mut monitor));
    assert_eq!((report.status, report.iterations, &x), (Status::Stopped, 5, &seen));
    solver.solve(&b, &mut x).unwrap();
}

#[test]
fn a_failing_operator_is_never_converged() {
    struct Failing(Triplets, usize, bool);
    impl Operator for Failing {
        fn apply(&mut self, x: &[f64], y: &mut [f64]) -> conjugo::Result<()> {
            y.copy_from_slice(&self.0.times(x));
            match self.1.checked_sub(1) {
                Some(left) => self.1 = left,
                None if self.2 => return Err(Error::Callback("no".into())),
                None => y[3] = f64::NAN,
            }
            Ok(())
        }
    }
    for calls in 0..=10 {
        let failing = |by_error| Problem::operator(10, Failing(tridiagonal(10), calls, by_error));
        assert_eq!(attempt(failing(false), &noise(10, 3), &Options::default()).1.status, Status::NotFinite);
        let mut x = [7.0; 10];
        let outcome = conjugo::solve(failing(true), &noise(10, 3), &mut x, &Options::default());
        assert!(matches!(outcome, Err(Error::Callback(_))) && x == [7.0; 10]);
    }
}

#[test]
fn a_preconditioner_may_vary() {
    let (a, b) = (grid(&[40, 40]).shifted(1e-3), noise(1600, 4));
    let rough = Options { rtol: 0.1, ..using(Preconditioner::Jacobi) };
    let mut inner = Solver::new(a.problem(), &rough).unwrap();
    let nested = a.problem().preconditioner(|r: &[f64], z: &mut [f64]| drop(inner.solve(r, z).unwrap()));
    assert!(solved(nested, &b, &Options::default()).1.iterations <= 9);
}

#[test]
fn a_tolerance_of_negative_zero_is_zero() {
    let a = tridiagonal(50);
    for (rtol, atol) in [(1e-8, -0.0), (-0.0, 1e-8)] {
        let (x, _) = solved(a.problem(), &[1.0; 50], &Options { rtol, atol, ..Options::default() });
        assert!(a.residual(&x, &[1.0; 50]) <= 1e-8);
    }
}
