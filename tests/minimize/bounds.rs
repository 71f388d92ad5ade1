//! Box bounds and the L1 penalty.

use conjugo::minimize::{Problem, ValueOnly, minimize};
use conjugo::{Method, Options};

use crate::functions::*;

const INF: f64 = f64::INFINITY;

#[test]
fn difference_probes_stay_inside_the_bounds() {
    for options in searches() {
        let mut f = ValueOnly(|x: &[f64]| {
            assert!((0.0..=1.0).contains(&x[0]));
            (1.0 - x[0]).powf(1.5) - x[0]
        });
        for start in [0.5, 1.0, 7.0] {
            assert_reaches(
                run(Problem::new(&mut f).bounds(&[0.0], &[1.0]), &[start], &options),
                &[1.0],
                0.0,
                &options,
            );
        }
        let mut f = ValueOnly(|x: &[f64]| rosenbrock(x, &mut [0.0; 2]));
        let pinned = Problem::new(&mut f).bounds(&[0.5, -INF], &[0.5, INF]);
        assert_reaches(run(pinned, &[0.5, 1.0], &options), &[0.5, 0.25], 1e-7, &options);
    }
    for (mut f, options) in Twice::forms(rosenbrock, rosenbrock_hessian) {
        let capped = Problem::new(&mut f).bounds(&[], &[0.6, 0.6]);
        assert_reaches(run(capped, &[0.0; 2], &options), &[0.6, 0.36], 1e-8, &options);
    }
}

#[test]
fn random_boxes_and_penalties_end_at_the_optimality_conditions() {
    let mut random = fastrand::Rng::with_seed(4);
    for case in 0..24 {
        let (n, l1) = (2 + random.usize(..60), [0.0, 0.7, 3.0][case % 3]);
        let lower: Vec<f64> =
            (0..n).map(|_| if random.bool() { -INF } else { 4.0 * random.f64() - 3.0 }).collect();
        let upper: Vec<f64> =
            (0..n).map(|_| if random.bool() { INF } else { 1.0 + 4.0 * random.f64() }).collect();
        let start: Vec<f64> = (0..n).map(|_| 10.0 * random.f64() - 5.0).collect();
        for options in searches() {
            let (options, mut g) = (Options { l1, l1_start: 1, ..options }, vec![0.0; n]);
            let (x, report) = run(Problem::new(&mut chain).bounds(&lower, &upper), &start, &options);
            assert!(report.converged(), "case {case}, {:?}: {report}", options.method);
            chain(&x, &mut g);
            for i in 0..n {
                let (moved, weight) = (x[i] - g[i], if i == 0 { 0.0 } else { l1 });
                let proximal = (moved - moved.clamp(-weight, weight)).clamp(lower[i], upper[i]);
                assert!((proximal - x[i]).abs() < 1e-4, "case {case}, {:?}: {report}", options.method);
            }
        }
    }
}

#[test]
fn bad_input_is_named_and_leaves_x_alone() {
    let refusal = |lower: &[f64], upper: &[f64], options: &Options| {
        let mut x = [3.0, 4.0];
        let failure =
            minimize(Problem::new(&mut rosenbrock).bounds(lower, upper), &mut x, options).unwrap_err();
        assert_eq!(x, [3.0, 4.0]);
        failure.to_string()
    };
    let plain = Options::default;
    assert!(refusal(&[0.0, 2.0], &[1.0, 1.0], &plain()).contains("x[1] are crossed"));
    assert!(refusal(&[0.0], &[], &plain()).contains("1 lower bounds"));
    assert!(refusal(&[0.0, f64::NAN], &[], &plain()).contains("NaN"));
    assert!(refusal(&[], &[], &Options { memory: Some(0), ..plain() }).contains("memory"));
    assert!(refusal(&[], &[], &Options { l1_end: Some(3), ..plain() }).contains("l1_end"));
    assert!(refusal(&[], &[], &using(Method::Newton)).contains("needs the Hessian"));
}

#[test]
fn a_slope_into_a_corner_ends_there() {
    let mut random = fastrand::Rng::with_seed(5);
    for options in searches().iter().cycle().take(300) {
        let [pull, start] = [(); 2].map(|()| [random.f64() + 0.1, random.f64() + 0.1]);
        let mut f = |x: &[f64], g: &mut [f64]| {
            (0..2).for_each(|i| g[i] = pull[i] + 4.0 * x[i].powi(3));
            (0..2).map(|i| pull[i] * x[i] + x[i].powi(4)).sum()
        };
        let outcome = run(Problem::new(&mut f).bounds(&[-0.2; 2], &[]), &start, options);
        assert_reaches(outcome, &[-0.2; 2], 0.0, options);
    }
}
