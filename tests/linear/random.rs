//! Seeded random systems: singular, indefinite, badly scaled and oddly shaped.

use conjugo::{Options, Preconditioner, Solver};

use crate::matrices::*;

#[test]
fn sweep_finds_no_false_claim_and_no_needless_failure() {
    for system in RandomSystem::sweep(150, 900.0) {
        for options in every_preconditioner() {
            let (x, report) =
                attempt(system.a.problem(), &system.b, &Options { max_iterations: Some(3000), ..options });
            system.judge(&x, &report);
        }
    }
}

#[test]
fn the_fast_product_matches_the_plain_one() {
    let mut rng = fastrand::Rng::with_seed(1);
    let sizes =
        [1, 7, 255, 256, 257, 3000, 70_000].map(|n| random_matrix(&mut rng, n, true, 1.0).shifted(1.0));
    for a in sizes.into_iter().chain([grid(&[97, 61, 13]), grid(&[300, 300]).shuffled(1)]) {
        let (x, mut y) = (noise(a.n, 2), vec![0.0; a.n]);
        Solver::new(a.problem(), &using(Preconditioner::None)).unwrap().multiply(&x, &mut y).unwrap();
        assert_close(&y, &a.times(&x), 1e-9);
    }
}

#[test]
fn cholesky_needs_one_step() {
    let mut rng = fastrand::Rng::with_seed(2);
    let random = [2, 40, 1500].map(|n| random_matrix(&mut rng, n, true, 1.0).shifted(1.0));
    for a in
        random.into_iter().chain([truss(&[12, 9, 9], 1).0, grid(&[20, 20, 20]), grid(&[90, 90]).shuffled(1)])
    {
        let (_, report) = solved(
            a.problem(),
            &a.times(&noise(a.n, 3)),
            &Options { rtol: 1e-11, ..using(Preconditioner::Cholesky) },
        );
        assert_eq!(report.iterations, 1);
    }
}
