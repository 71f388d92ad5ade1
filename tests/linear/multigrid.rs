//! Multigrid's iteration counts stay low on each kind of difficulty.

use conjugo::{Options, Preconditioner, Problem, Solver};

use crate::matrices::*;

#[track_caller]
fn assert_converges_within(limit: usize, a: &Triplets, problem: Problem) {
    let b = a
        .times(&noise(a.n, 1).iter().zip(0..).map(|(x, i)| x + f64::from(i / 100).sin()).collect::<Vec<_>>());
    let (x, report) = solved(problem, &b, &using(Preconditioner::Multigrid));
    assert!(report.iterations <= limit, "{} unknowns, {} entries: {report}", a.n, a.value.len());
    assert!(a.residual(&x, &b) <= 1.001e-8);
}

fn anchored(mut a: Triplets) -> Triplets {
    a.add(0, 0, 1.0);
    a
}

#[test]
fn diffusion() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut penalised = grid(&[150, 150]);
    (0..150).for_each(|i| penalised.add(i, i, 1e30));
    let mut rotated = weighted_grid(&[120, 120], |_, _| 1e-3);
    for i in (0..120 * 119).filter(|i| i % 120 < 119) {
        rotated.outer(&[(i, -1.5), (i + 1, 1.0), (i + 120, 0.5)], 1.0);
    }
    for a in [
        anchored(grid(&[150, 150])),
        grid(&[28, 28, 28]).shuffled(1),
        weighted_grid(&[28, 28, 28], |_, axis| [1.0, 1e-2, 1e-4][axis]),
        weighted_grid(&[28, 28, 28], |_, _| 10f64.powf(8.0 * rng.f64())),
        anchored(weighted_grid(&[150, 150], |i, _| if i % 30 < 15 && i / 150 % 30 < 15 { 1e6 } else { 1.0 })),
    ] {
        assert_converges_within(30, &a, a.problem());
    }
    // No edge follows this anisotropy, which is the worst case for coarsening along strong edges.
    assert_converges_within(80, &rotated, rotated.problem());
    assert!(
        solved(penalised.problem(), &noise(22_500, 1), &using(Preconditioner::Multigrid)).1.iterations <= 30
    );
}

#[test]
fn rescaled_unknowns() {
    let s: Vec<f64> = noise(22_500, 2).iter().map(|v| 100f64.powf(*v)).collect();
    let (a, mode) =
        (anchored(grid(&[150, 150])).scaled(|i| s[i]), Vec::from_iter(s.iter().map(|s| s.recip())));
    assert_converges_within(40, &a, a.problem());
    assert_converges_within(25, &a, a.problem().near_null_space(&mode));
}

#[test]
fn graphs() {
    let (n, mut rng) = (20_000, fastrand::Rng::with_seed(2));
    let [mut tree, mut power_law, mut star, mut pairs] = [(); 4].map(|()| Triplets::new(n));
    for i in 1..n {
        tree.edge(i, i - rng.usize(1..=i.min(30)), 0.1 + rng.f64());
        (0..3).for_each(|_| power_law.edge(i, (i as f64 * rng.f64().powi(3)) as usize, 1.0));
        star.edge(i, 0, 1.0 + rng.f64());
        pairs.edge(i, i & !1, 1.0);
    }
    let fragments = weighted_grid(&[150, 150], |_, _| f64::from(rng.f64() < 0.5));
    for a in [tree, power_law, star, pairs, fragments] {
        assert_converges_within(30, &a, a.problem());
    }
}

#[test]
fn a_small_truss() {
    let (a, positions) = truss(&[12, 3], 1);
    for (options, motions) in
        every_preconditioner().flat_map(|o| [(o.clone(), plane_motions(&positions)), (o, vec![])])
    {
        let (x, _) = solved(
            a.problem().near_null_space(&motions),
            &a.times(&[1.0; 66]),
            &Options { rtol: 1e-11, ..options },
        );
        assert_close(&x, &[1.0; 66], 1e-6);
    }
}

#[test]
fn elasticity() {
    let (plane, positions) = truss(&[120, 30], 1);
    assert_converges_within(20, &plane, plane.problem().near_null_space(&plane_motions(&positions)));
    assert_converges_within(20, &plane, plane.problem().coordinates(2, &positions));
    assert_converges_within(80, &plane, plane.problem());
    let (solid, positions) = truss(&[40, 8, 8], 1);
    assert_converges_within(20, &solid, solid.problem().coordinates(3, &positions));
    assert_converges_within(80, &solid, solid.problem());
}

#[test]
fn on_its_own_it_is_fixed_symmetric_and_strong() {
    for a in [grid(&[30, 30, 30]), grid(&[30, 30, 30]).shuffled(1), truss(&[30, 8, 8], 1).0] {
        let mut solver = Solver::new(a.problem(), &Options::default()).unwrap();
        let mut apply = |r: &[f64]| {
            let mut z = vec![0.0; a.n];
            solver.precondition(r, &mut z).unwrap();
            z
        };
        let (u, v) = (noise(a.n, 1), noise(a.n, 2));
        let (mu, mv) = (apply(&u), apply(&v));
        assert!((dot(&v, &mu) - dot(&u, &mv)).abs() <= 1e-5 * (dot(&u, &mu) * dot(&v, &mv)).sqrt());
        let tiny = 0.5f64.powi(300);
        let of_tiny = apply(&Vec::from_iter(u.iter().map(|u| u * tiny)));
        assert_eq!(Vec::from_iter(of_tiny.iter().map(|z| z / tiny)), mu);
        let outside =
            a.problem().preconditioner(|r: &[f64], z: &mut [f64]| solver.precondition(r, z).unwrap());
        assert!(solved(outside, &a.times(&u), &Options::default()).1.iterations <= 60);
    }
}
