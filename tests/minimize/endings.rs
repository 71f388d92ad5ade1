//! Every way to stop gives the best point and says why.

use conjugo::minimize::{Problem, ValueOnly};
use conjugo::{Options, Status};

use crate::functions::*;

#[test]
fn a_start_that_is_not_finite_ends_after_one_evaluation() {
    for options in searches() {
        for (value, slope) in [(f64::NAN, 0.0), (f64::INFINITY, 0.0), (0.0, f64::NAN)] {
            let mut f = |_: &[f64], g: &mut [f64]| {
                g.fill(slope);
                value
            };
            let (x, report) = run(&mut f, &[0.0; 2], &options);
            assert_eq!((x, report.status, report.evaluations), (vec![0.0; 2], Status::NotFiniteAtStart, 1));
        }
    }
}

#[test]
fn a_step_out_of_range_is_shortened() {
    for outside in [f64::NAN, f64::INFINITY] {
        let mut f = move |x: &[f64], g: &mut [f64]| {
            g[0] = 1.0 - 1.0 / x[0];
            if x[0] < 0.0 { outside } else { x[0] - x[0].ln() }
        };
        for options in searches() {
            assert_reaches(run(&mut f, &[10.0], &options), &[1.0], 1e-7, &options);
        }
        for (mut f, options) in Twice::forms(f, |x: &[f64]| vec![x[0].powi(-2)]) {
            assert_reaches(run(&mut f, &[10.0], &options), &[1.0], 1e-7, &options);
        }
    }
}

#[test]
fn an_evaluation_limit_is_kept_and_the_best_point_returned() {
    for options in searches() {
        for limit in 1..=15 {
            let (options, mut calls) = (Options { max_evaluations: Some(limit), ..options.clone() }, 0);
            let mut counted = |x: &[f64], g: &mut [f64]| {
                calls += 1;
                rosenbrock(x, g)
            };
            let exact = run(&mut counted, &[-1.2, 1.0], &options);
            let differenced =
                run(&mut ValueOnly(|x: &[f64]| counted(x, &mut [0.0; 2])), &[-1.2, 1.0], &options);
            assert_eq!(calls, 2 * limit);
            for (x, report) in [exact, differenced] {
                assert_eq!((report.status, report.evaluations), (Status::EvaluationLimit, limit));
                assert!(report.value == rosenbrock(&x, &mut [0.0; 2]) && report.value <= 24.2);
            }
        }
    }
}

#[test]
fn limits_on_iterations_and_time_are_kept() {
    let report =
        run(&mut rosenbrock, &[-1.2, 1.0], &Options { max_iterations: Some(3), ..Options::default() }).1;
    assert_eq!((report.status, report.iterations), (Status::IterationLimit, 3));
    let report =
        run(&mut rosenbrock, &[-1.2, 1.0], &Options { max_seconds: Some(0.0), ..Options::default() }).1;
    assert_eq!((report.status, report.evaluations), (Status::TimeLimit, 1));
}

#[test]
fn a_kink_ends_at_the_least_value_evaluated() {
    for options in searches() {
        let mut least = f64::INFINITY;
        let mut f = |x: &[f64], g: &mut [f64]| {
            g[0] = if x[0] == 0.0 { 0.0 } else { x[0].signum() };
            least = least.min(x[0].abs());
            x[0].abs()
        };
        let (x, report) = run(&mut f, &[2.3], &options);
        assert_eq!((x[0].abs(), report.value), (least, least));
    }
}

#[test]
fn an_unbounded_function_sees_only_finite_points() {
    for options in searches() {
        for (power, weight) in [(1, 1), (3, 2)] {
            let mut f = |x: &[f64], g: &mut [f64]| {
                assert!(x.iter().all(|x| x.is_finite()));
                g[0] = f64::from(power) * x[0].powi(power - 1);
                g[1] = f64::from(weight) * x[1].powi(weight - 1);
                x[0].powi(power) + x[1].powi(weight)
            };
            let (x, report) = run(&mut f, &[-1.0, 1.0], &options);
            assert!(report.status == Status::Unbounded && x.iter().all(|x| x.is_finite()), "{report}");
        }
    }
}

#[test]
fn a_flipped_gradient_is_blamed_and_a_zero_tolerance_is_not_an_error() {
    for options in searches() {
        let mut flipped = |x: &[f64], g: &mut [f64]| {
            g.copy_from_slice(&[-2.0 * x[0], -2.0 * x[1]]);
            x[0] * x[0] + x[1] * x[1]
        };
        let (x, report) = run(&mut flipped, &[1.0; 2], &options);
        assert_eq!((x, report.status), (vec![1.0; 2], Status::WrongDerivative));
    }
    for memory in [None, Some(5)] {
        let options = Options { gtol: Some(0.0), ftol: Some(0.0), memory, ..Options::default() };
        let (x, report) = run(&mut rosenbrock, &[-1.2, 1.0], &options);
        assert!(matches!(report.status, Status::Converged | Status::AccuracyLimit), "{report}");
        assert!(x.iter().all(|x| (x - 1.0).abs() < 1e-6));
    }
}

#[test]
fn no_call_is_wasted() {
    for options in searches() {
        for start in [-20.0, 3.0] {
            let mut seen = Vec::new();
            let mut f = |x: &[f64], g: &mut [f64]| {
                assert!(!seen.contains(&x[0]), "{:?} {seen:?}", options.method);
                seen.push(x[0]);
                g[0] = 2.0 * (x[0] - 3.0);
                (x[0] - 3.0).powi(2)
            };
            let (x, report) = run(&mut f, &[start], &options);
            assert_eq!(report.evaluations, seen.len());
            if start == 3.0 {
                assert_eq!((report.evaluations, report.iterations), (1, 0));
            }
            assert_reaches((x, report), &[3.0], 1e-12, &options);
        }
    }
}

#[test]
fn a_valley_with_no_end_is_not_a_minimum() {
    // Far down it, rounding in the steep term hides the fall of the other, and the steps go idle.
    for (power, options) in
        [2, 4, 10].into_iter().flat_map(|power| searches().into_iter().map(move |o| (power, o)))
    {
        let mut valley = |x: &[f64], g: &mut [f64]| {
            let (across, pull) = (x[0] - 3.0 * x[1], f64::from(power));
            g.copy_from_slice(&[1.0 + pull * across.powi(power - 1), -3.0 * pull * across.powi(power - 1)]);
            across.powi(power) + x[0]
        };
        let report = run(&mut valley, &[10.0, 1.0], &Options { max_evaluations: Some(5000), ..options }).1;
        assert!(!report.converged(), "{report}");
    }
}

#[test]
fn the_gradient_returned_is_that_at_the_point_returned() {
    for options in searches() {
        for (limit, scale) in (1..12).zip([1.0, 1e200].into_iter().cycle()) {
            let mut scaled = |x: &[f64], g: &mut [f64]| {
                let value = rosenbrock(x, g);
                g.iter_mut().for_each(|g| *g *= scale);
                scale * value
            };
            let (mut given, mut expected) = ([0.0; 2], [0.0; 2]);
            let options = Options { max_evaluations: Some(limit), ..options.clone() };
            let (x, report) = run(Problem::new(&mut scaled).gradient(&mut given), &[-1.2, 1.0], &options);
            assert_eq!((scaled(&x, &mut expected), expected), (report.value, given));
        }
    }
}
