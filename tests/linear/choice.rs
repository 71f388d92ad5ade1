//! The automatic choice.

use conjugo::{Options, Preconditioner, Solver};

use crate::matrices::*;

#[test]
fn each_kind_of_matrix_gets_its_method() {
    for (a, expected) in [
        (grid(&[30, 30, 30]).shifted(1.1), Preconditioner::Jacobi),
        (grid(&[400, 200]).shifted(1e-6), Preconditioner::Multigrid),
        (grid(&[400, 200]).shifted(1e-6).shuffled(1), Preconditioner::Multigrid),
        (truss(&[100, 10], 1).0, Preconditioner::Cholesky),
        (tridiagonal(500), Preconditioner::Cholesky),
    ] {
        let b = noise(a.n, 1);
        let (x, report) = solved(a.problem(), &b, &Options::default());
        assert_eq!(report.preconditioner, Some(expected), "{}", report.reason);
        assert!(report.iterations < 60 && report.history.len() == report.iterations + 1, "{report}");
        assert!(a.residual(&x, &b) <= 1.001e-8);
    }
}

#[test]
fn a_matrix_that_only_looks_easy_is_solved_in_full_precision() {
    // Row sums are positive, but the alternating vector is nearly null.
    let a = weighted_grid(&[250, 250], |_, _| 0.7)
        .shifted(1e-7)
        .scaled(|i| if (i + i / 250) % 2 == 0 { 1.0 } else { -1.0 });
    let b = noise(a.n, 1);
    for preconditioner in [Preconditioner::Auto, Preconditioner::Jacobi] {
        assert!(a.residual(&solved(a.problem(), &b, &using(preconditioner)).0, &b) <= 1.001e-8);
    }
}

#[test]
fn many_solves_earn_a_stronger_method() {
    let a = grid(&[60, 60]).shifted(0.3);
    let (mut solver, mut x) = (Solver::new(a.problem(), &Options::default()).unwrap(), vec![0.0; a.n]);
    let chosen: Vec<_> =
        (0..40).map(|k| solver.solve(&noise(a.n, k), &mut x).unwrap().preconditioner).collect();
    assert_eq!((chosen[0], chosen[39]), (Some(Preconditioner::Jacobi), Some(Preconditioner::Cholesky)));
}
