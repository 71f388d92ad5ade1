//! Null spaces, Laplacians and fixed unknowns.

use conjugo::{Matrix, Options, Problem, Solver, Status};

use crate::matrices::*;

/// A path of three, a path of two and an empty row.
fn three_components() -> Triplets {
    let mut a = Triplets::new(6);
    [(0, 1), (1, 2), (3, 4)].into_iter().for_each(|(i, j)| a.edge(i, j, 1.0));
    a
}

#[test]
fn a_path_needs_no_pinning() {
    for (n, options) in [5, 5001].into_iter().flat_map(|n| every_preconditioner().map(move |o| (n, o))) {
        let mut b = vec![0.0; n];
        (b[0], b[n - 1]) = (1.0, -1.0);
        let expected: Vec<f64> = (0..n).map(|i| (n / 2) as f64 - i as f64).collect();
        assert_close(&solved(grid(&[n]).problem(), &b, &options).0, &expected, 1e-6 * n as f64);
    }
}

#[test]
fn each_component_has_zero_mean() {
    let mut a = three_components();
    // A stored zero joins nothing, and need not have a mirror image.
    a.add(2, 3, 0.0);
    for options in every_preconditioner() {
        let (x, _) = solved(a.problem(), &[1.0, 0.0, -1.0, 2.0, -2.0, 0.0], &options);
        assert_close(&x, &[1.0, 0.0, -1.0, 1.0, -1.0, 0.0], 1e-7);
    }
}

#[test]
fn a_load_outside_the_range_is_inconsistent() {
    for options in every_preconditioner() {
        for project_rhs in [false, true] {
            let (x, report) = attempt(
                grid(&[5]).problem(),
                &[1.0, 0.0, 0.0, 0.0, 0.0],
                &Options { project_rhs, ..options.clone() },
            );
            assert_eq!(report.status, if project_rhs { Status::Converged } else { Status::Inconsistent });
            assert_close(&x, &[1.2, 0.4, -0.2, -0.6, -0.8], 1e-7);
            assert_close(&[report.residual], &[0.447_213_6], 1e-7);
        }
        let (_, report) = attempt(three_components().problem(), &[1.0, 0.0, 0.0, -1.0, 0.0, 0.0], &options);
        assert_eq!(report.status, Status::Inconsistent);
    }
}

#[test]
fn rounding_is_not_inconsistency() {
    let mut b = [0.1; 100];
    b[99] = -9.9;
    for options in every_preconditioner() {
        solved(grid(&[100]).problem(), &b, &options);
        let (x, _) = solved(
            grid(&[5]).shifted(1e-10).problem(),
            &[1.0; 5],
            &Options { rtol: 1e-5, ..options.clone() },
        );
        assert_close(&x, &[1e10; 5], 1e6);
    }
}

#[test]
fn a_free_body_is_solved_with_or_without_its_null_space() {
    for sides in [[12, 3], [40, 20]] {
        let (a, positions) = truss(&sides, 0);
        let (motions, balanced, unbalanced) =
            (plane_motions(&positions), a.times(&noise(a.n, 1)), noise(a.n, 2));
        for options in every_preconditioner() {
            let (x, _) = solved(a.problem().null_space(&motions), &balanced, &options);
            assert!(motions.chunks(a.n).all(|motion| dot(motion, &x).abs() < 1e-9));
            assert!(a.residual(&solved(a.problem(), &balanced, &options).0, &balanced) <= 1.001e-8);
            for problem in [a.problem().null_space(&motions), a.problem()] {
                let (_, report) = attempt(problem, &unbalanced, &options);
                assert_eq!(report.status, Status::Inconsistent, "{:?}: {report}", options.preconditioner);
            }
        }
        let wrong = Solver::new(a.problem().null_space(&unbalanced), &Options::default());
        assert!(wrong.err().unwrap().to_string().contains("vector 0 is not null"));
    }
}

#[test]
fn fixed_unknowns_keep_their_values_and_can_change() {
    let a = grid(&[5]);
    let operator = || Problem::operator(5, |x: &[f64], y: &mut [f64]| y.copy_from_slice(&a.times(x)));
    let with_matrix = every_preconditioner().map(|options| (a.problem(), options));
    for (problem, options) in with_matrix.chain([(operator(), Options::default())]) {
        let (mut solver, mut x) =
            (Solver::new(problem.fixed(&[4, 0, 4], &[3.0, 1.0, 3.0]), &options).unwrap(), [0.0; 5]);
        solver.solve(&[9.0, 0.0, 0.0, 0.0, 9.0], &mut x).unwrap();
        assert_close(&x, &[1.0, 1.5, 2.0, 2.5, 3.0], 1e-7);
        solver.set_fixed_values(&[0.0, 4.0, 0.0]).unwrap();
        solver.options_mut().warm_start = true;
        assert_eq!(solver.solve(&[0.0; 5], &mut x).unwrap().setup_seconds, 0.0);
        assert_close(&x, &[4.0, 3.0, 2.0, 1.0, 0.0], 1e-7);
        assert!(
            solver
                .set_fixed_values(&[0.0, 4.0, 1.0])
                .unwrap_err()
                .to_string()
                .contains("unknown 4 is fixed at both")
        );
    }
}

#[test]
fn a_laplacian_follows_the_rules_for_weights() {
    // A self-loop, an edge given one way, and one whose two ways differ.
    let weights = Matrix::triplets((3, 3), &[0, 0, 1, 2], &[0, 1, 2, 1], &[-7.0, 2.0, 1.0, 4.0]);
    let (mut solver, mut y) =
        (Solver::new(Problem::laplacian(weights), &Options::default()).unwrap(), [0.0; 3]);
    solver.multiply(&[1.0, 10.0, 100.0], &mut y).unwrap();
    assert_eq!(y, [-18.0, -342.0, 360.0]);
    assert_eq!((solver.describe().unequal_edges, solver.describe().null_dimension), (1, 1));
    let negative = solver.update(Matrix::triplets((3, 3), &[0], &[2], &[-1.0]));
    assert_eq!(negative.unwrap_err().to_string(), "edge (0, 2) has the negative weight -1");
}
