//! Gradient descent with a given step.

use conjugo::minimize::{Failure, Report, Sum, minimize_sum};
use conjugo::{Method, Options, Status};

use crate::functions::*;

/// Descends the mean of (x − i)² / 2 for i from 1 to 10. Returns the terms used too.
fn descend(options: &Options) -> (f64, Report, Vec<usize>) {
    let (mut used, mut x) = (Vec::new(), [0.0]);
    let mut mean = |x: &[f64], batch: &[usize], g: &mut [f64]| {
        used.extend_from_slice(batch);
        let errors = batch.iter().map(|&i| x[0] - (i + 1) as f64);
        g[0] = errors.clone().sum::<f64>() / batch.len() as f64;
        errors.map(|error| error * error / 2.0).sum::<f64>() / batch.len() as f64
    };
    let report =
        minimize_sum(Sum::new(10, &mut mean), &mut x, options).or_else(Failure::into_report).unwrap();
    (x[0], report, used)
}

fn batches(size: usize, passes: usize, step: f64) -> Options {
    Options { batch_size: Some(size), passes: Some(passes), step: Some(step), ..Options::default() }
}

#[test]
fn one_shuffled_pass_with_a_harmonic_step_gives_the_mean() {
    let run = |seed| descend(&Options { step_decay: 1.0, seed, ..batches(1, 1, 1.0) });
    for seed in 0..20 {
        let (x, report, used) = run(seed);
        assert!((x - 5.5).abs() < 1e-12, "{x}");
        assert_eq!((report.status, report.iterations, report.evaluations), (Status::IterationLimit, 10, 10));
        assert!(run(seed) == (x, report, used.clone()) && run(seed + 1).2 != used);
    }
}

#[test]
fn each_term_is_used_once_per_pass() {
    for size in [3, 50] {
        let mut used = descend(&batches(size, 4, 0.1)).2;
        assert_eq!(used.len(), 40);
        for pass in used.chunks_mut(10) {
            pass.sort_unstable();
            assert!(pass.iter().copied().eq(0..10));
        }
    }
}

#[test]
fn a_long_step_diverges_and_a_short_one_converges() {
    for size in [10, 3] {
        let (x, report, _) = descend(&batches(size, 2000, 3.0));
        assert!(report.status == Status::Diverged && x.is_finite(), "{report}");
    }
    let (x, report, _) = descend(&batches(10, 2000, 0.1));
    assert!(report.converged() && (x - 5.5).abs() < 1e-5, "{x} {report}");
    let tiny = Options { step: Some(1e-15), max_iterations: Some(100), ..using(Method::GradientDescent) };
    assert!(!run(&mut rosenbrock, &[-1.2, 1.0], &tiny).1.converged());
}
