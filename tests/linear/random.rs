//! Seeded random systems: singular, indefinite, badly scaled and oddly shaped.

use conjugo::{Options, Preconditioner, Solver};

use crate::matrices::*;

/// A sum of small outer products; a Laplacian if `signs` is false.
fn random_matrix(rng: &mut fastrand::Rng, n: usize, signs: bool, orders: f64) -> Triplets {
    let (mut a, reach, hubs) = (Triplets::new(n), rng.usize(1..=n), rng.bool());
    for _ in 0..rng.usize(0..=4 * n) {
        let i = rng.usize(..n);
        let j = if hubs && rng.u8(..4) == 0 { rng.usize(..n.min(3)) } else { (i + rng.usize(..=reach)) % n };
        if i != j {
            a.outer(
                &[(i, 1.0), (j, if signs { 4.0 * rng.f64() - 2.0 } else { -1.0 })],
                10f64.powf(orders * rng.f64()),
            );
        }
    }
    a
}

/// `CONJUGO_SWEEP=100000 cargo test --release sweep` makes a long run of this.
#[test]
fn sweep_finds_no_false_claim_and_no_needless_failure() {
    let cases = std::env::var("CONJUGO_SWEEP").map_or(150, |cases| cases.parse().unwrap());
    for seed in 0..cases {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (n, signs, orders) =
            (1 + (900.0 * rng.f64().powi(3)) as usize, rng.bool(), [0.0, 3.0, 14.0][rng.usize(..3)]);
        let shift = [0.0, 1.0, 1e-3, 1e-12, -0.1][rng.usize(..5)];
        let a = random_matrix(&mut rng, n, signs, orders).shifted(shift);
        let is_consistent = rng.bool();
        let b = if is_consistent { a.times(&noise(n, seed)) } else { noise(n, seed) };
        let is_fair = orders < 10.0 && (shift == 1.0 || (shift == 0.0 && !signs && is_consistent));
        for options in every_preconditioner() {
            let (x, report) = attempt(a.problem(), &b, &Options { max_iterations: Some(3000), ..options });
            let case = format!(
                "seed {seed} ({n}, {signs}, {orders}, {shift}), {:?}: {report}",
                options.preconditioner
            );
            assert!(report.converged() || !is_fair, "{case}");
            if report.converged() && dot(&b, &b) > 0.0 {
                // The two products round differently, by up to about ε |A| |x|.
                let magnitudes = Triplets { value: a.value.iter().map(|v| v.abs()).collect(), ..a.clone() };
                let bound = magnitudes.times(&Vec::from_iter(x.iter().map(|x| x.abs())));
                let rounding = 1e-15 * (dot(&bound, &bound) / dot(&b, &b)).sqrt();
                assert!(a.residual(&x, &b) <= 1e-8 + rounding, "{case}");
            }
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
