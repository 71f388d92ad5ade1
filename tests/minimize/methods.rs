//! Each method does what its theory says.

use std::ops::ControlFlow;

use conjugo::minimize::{Minimizer, Objective, Problem, ValueOnly, check_gradient};
use conjugo::{CgFormula, Method, Options, Progress, Result, Status};

use crate::functions::*;

#[test]
fn every_method_solves_rosenbrock_in_any_units() {
    for options in searches().into_iter().chain([using(Method::GradientDescent)]) {
        for (f_unit, x_unit) in
            [(1.0, 1.0), (1e-30, 1.0), (1e30, 1e-9), (1e-6, 1e12), (1e200, 1.0), (1e-200, 1.0)]
        {
            let mut scaled = |x: &[f64], g: &mut [f64]| {
                let value = rosenbrock(&[x[0] / x_unit, x[1] / x_unit], g);
                g.iter_mut().for_each(|g| *g *= f_unit / x_unit);
                f_unit * value
            };
            let outcome = run(&mut scaled, &[-1.2 * x_unit, x_unit], &options);
            assert_reaches(outcome, &[x_unit; 2], 1e-6 * x_unit, &options);
        }
    }
}

#[test]
fn differences_stand_in_for_the_gradient() {
    for options in &searches()[..4] {
        let mut value = ValueOnly(|x: &[f64]| rosenbrock(x, &mut [0.0; 2]));
        assert_reaches(run(&mut value, &[-1.2, 1.0], options), &[1.0; 2], 1e-5, options);
    }
}

#[test]
fn each_cg_formula_repeats_linear_cg_on_a_quadratic() {
    let (n, mut expected) = (20, Vec::new());
    let record = |iterates: &mut Vec<Vec<f64>>, progress: &Progress<'_>| {
        iterates.push(vec![0.0; n]);
        progress.write_x(iterates.last_mut().unwrap());
        ControlFlow::Continue(())
    };
    let stencil = |x: &[f64], y: &mut [f64]| {
        chain(x, y);
        y.iter_mut().for_each(|y| *y += 1.0);
    };
    let mut solver =
        conjugo::Solver::new(conjugo::Problem::operator(n, stencil), &Options::default()).unwrap();
    solver
        .solve_watched(&[1.0; 20], &mut [0.0; 20], &mut |p: &Progress<'_>| record(&mut expected, p))
        .unwrap();
    for &cg_formula in CgFormula::ALL {
        let options = Options { cg_formula, wolfe: Some(1e-10), gtol: Some(1e-7), ..using(Method::Cg) };
        let mut iterates = Vec::new();
        run(
            Problem::new(&mut chain).monitor(&mut |p: &Progress<'_>| record(&mut iterates, p)),
            &[0.0; 20],
            &options,
        );
        assert_eq!((iterates.len(), expected.len()), (10, 10), "{cg_formula:?}");
        assert!(iterates.concat().iter().zip(expected.concat()).all(|(a, b)| (a - b).abs() < 1e-7));
        let options = Options { cg_formula, cg_restart: Some(5), ..using(Method::Cg) };
        assert_reaches(run(&mut rosenbrock, &[-1.2, 1.0], &options), &[1.0; 2], 1e-6, &options);
    }
}

#[test]
fn newton_leaves_negative_curvature_and_never_accepts_a_saddle() {
    let wells = |x: &[f64], g: &mut [f64]| {
        g.copy_from_slice(&[2.0 * x[0], 4.0 * x[1] * (x[1] * x[1] - 1.0)]);
        x[0] * x[0] + (x[1] * x[1] - 1.0).powi(2)
    };
    for (mut f, options) in Twice::forms(wells, |x: &[f64]| vec![2.0, 0.0, 0.0, 12.0 * x[1] * x[1] - 4.0]) {
        let (x, report) = run(&mut f, &[1.0, 0.1], &options);
        assert_reaches((vec![x[0], x[1].abs()], report), &[0.0, 1.0], 1e-7, &options);
        assert_eq!(run(&mut f, &[0.0, 0.0], &options).1.status, Status::Stationary);
    }
    for (mut f, options) in Twice::forms(rosenbrock, rosenbrock_hessian) {
        assert_reaches(run(&mut f, &[-1.2, 1.0], &options), &[1.0; 2], 1e-8, &options);
    }
}

/// Σ cᵢ (xᵢ − 1)² / 2, with a preconditioner that is right to a factor of three.
struct Spread;

impl Objective for Spread {
    fn evaluate(&mut self, x: &[f64], g: &mut [f64]) -> Result<f64> {
        (0..x.len()).for_each(|i| g[i] = ((i + 1).pow(2) * (1 + i % 3)) as f64 * (x[i] - 1.0));
        Ok(x.iter().zip(g).map(|(x, g)| 0.5 * (x - 1.0) * *g).sum())
    }

    fn has_preconditioner(&self) -> bool {
        true
    }

    fn precondition(&mut self, _: &[f64], r: &[f64], z: &mut [f64]) -> Result<()> {
        (0..r.len()).for_each(|i| z[i] = r[i] / (i + 1).pow(2) as f64);
        Ok(())
    }
}

#[test]
fn a_preconditioner_removes_ill_conditioning() {
    for options in [Method::Lbfgs, Method::Cg, Method::NewtonCg, Method::Steepest].map(using) {
        for n in [30, 3000] {
            let outcome = run(&mut Spread, &vec![0.0; n], &options);
            assert!(outcome.1.iterations < 80, "{}", outcome.1);
            assert_reaches(outcome, &vec![1.0; n], 1e-6, &options);
        }
    }
}

#[test]
fn large_runs_give_the_same_bits_on_any_number_of_threads() {
    let start: Vec<f64> = (0..40_002).map(|i| 0.5 + 0.1 * f64::from(i % 4)).collect();
    for method in [Method::Lbfgs, Method::Cg] {
        let [one, three] =
            [1, 3].map(|threads| run(&mut rosenbrock, &start, &Options { threads, ..using(method) }));
        assert!(one == three);
        assert_reaches(one, &vec![1.0; start.len()], 1e-6, &using(method));
    }
}

#[test]
fn ask_and_tell_visit_the_same_points_as_the_callback() {
    for options in searches().iter().filter(|options| options.method != Some(Method::NewtonCg)) {
        let (mut minimizer, mut g) = (Minimizer::new(&[-1.2, 1.0], options).unwrap(), [0.0; 2]);
        assert!(minimizer.tell(0.0, &[0.0; 3]).unwrap_err().to_string().contains("3 entries"));
        while let Some(x) = minimizer.ask() {
            let value = rosenbrock(x, &mut g);
            minimizer.tell(value, &g).unwrap();
        }
        let mut x = vec![0.0; 2];
        let report = minimizer.finish(&mut x).unwrap();
        assert_eq!((x, report), run(&mut rosenbrock, &[-1.2, 1.0], options));
    }
}

#[test]
fn the_checker_names_the_wrong_component_and_no_other() {
    for x in [[-1.2, 1.0, 0.3, 2.0], [1.0, 1.0, 0.0, 1e-9], [1e4, 1e8, 3.0, 0.0]] {
        assert_eq!(check_gradient(&mut rosenbrock, &x, &[], &[]).unwrap(), []);
        let mut flawed = |x: &[f64], g: &mut [f64]| {
            let value = rosenbrock(x, g);
            g[2] *= 1.01;
            value
        };
        let wrong = check_gradient(&mut flawed, &x, &[], &[]).unwrap();
        assert_eq!(wrong.iter().map(|mismatch| mismatch.index).collect::<Vec<_>>(), [2]);
    }
}

#[test]
fn bfgs_follows_a_narrow_curved_valley_in_long_steps() {
    let mut ring = |x: &[f64], g: &mut [f64]| {
        let off = x[0] * x[0] + x[1] * x[1] - 1.0;
        g.copy_from_slice(&[1.0 + 4e5 * off * x[0], 4e5 * off * x[1]]);
        x[0] + 1e5 * off * off
    };
    // Bounds, however wide, leave only straight steps.
    let options = Options::default();
    let straight = run(Problem::new(&mut ring).bounds(&[-1e3; 2], &[]), &[0.6, 0.8], &options).1;
    let (x, report) = run(&mut ring, &[0.6, 0.8], &options);
    assert!(3 * report.evaluations < 2 * straight.evaluations, "{report:?}, {straight:?}");
    assert_reaches((x, report), &[-1.0, 0.0], 1e-5, &options);
}

#[test]
fn a_given_tolerance_step_and_penalty_are_in_the_units_of_f() {
    for scale in [1.0, 1e200, 1e-200] {
        let mut f = |x: &[f64], g: &mut [f64]| {
            g[0] = scale * (x[0] - 3.0);
            0.5 * g[0] * (x[0] - 3.0)
        };
        let (step, gtol) = (Some(0.5 / scale), Some(1e-3 * scale));
        let options = Options { step, gtol, l1: scale, ..using(Method::GradientDescent) };
        let (x, report) = run(&mut f, &[1.0], &options);
        assert_eq!(report.iterations, 10);
        assert_reaches((x, report), &[2.0], 1e-3, &options);
    }
}
