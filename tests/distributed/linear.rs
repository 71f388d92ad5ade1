//! Linear solves whose rows are spread over ranks.

use std::ops::{ControlFlow, Range};
use std::sync::atomic::Ordering::Relaxed;

use conjugo::{
    Error, Matrix, Operator, Options, Preconditioner, Problem, Progress, Report, Solver, Status, Stored,
};

use crate::matrices::*;
use crate::world::{Rank, on_ranks};

/// A band of a matrix's rows.
struct Part {
    shape: (usize, usize),
    row: Vec<i64>,
    column: Vec<i64>,
    value: Vec<f64>,
}

impl Part {
    fn new(a: &Triplets, rows: &Range<usize>) -> Self {
        Self::filtered(a, rows, |_, _| true)
    }

    fn filtered(a: &Triplets, rows: &Range<usize>, keep: impl Fn(usize, usize) -> bool) -> Self {
        let own = || (0..a.row.len()).filter(|&k| rows.contains(&a.row[k]) && keep(a.row[k], a.column[k]));
        Self {
            shape: (rows.len(), a.n),
            row: own().map(|k| (a.row[k] - rows.start) as i64).collect(),
            column: own().map(|k| a.column[k] as i64).collect(),
            value: own().map(|k| a.value[k]).collect(),
        }
    }

    fn matrix(&self) -> Matrix<'_> {
        Matrix::triplets(self.shape, &self.row, &self.column, &self.value)
    }
}

/// Joins the ranks' answers, after checking that their reports agree.
fn joined(parts: Vec<(Vec<f64>, Report)>) -> (Vec<f64>, Report) {
    let first = parts[0].1.clone();
    for (_, report) in &parts {
        assert_eq!((report.to_string(), &report.history), (first.to_string(), &first.history));
    }
    (parts.into_iter().flat_map(|part| part.0).collect(), first)
}

/// The error that every rank got.
fn common<T>(outcomes: Vec<conjugo::Result<T>>) -> String {
    let errors: Vec<_> =
        outcomes.into_iter().map(|outcome| outcome.err().expect("an error").to_string()).collect();
    assert!(errors.iter().all(|error| *error == errors[0]), "{errors:?}");
    errors[0].clone()
}

fn dirichlet(sides: &[usize], weight: impl FnMut(usize, usize) -> f64) -> Triplets {
    let mut a = weighted_grid(sides, weight);
    (0..sides[0]).for_each(|i| a.add(i, i, 1.0));
    a
}

/// Each vertex joins a near predecessor, and some join a hub.
fn network(n: usize) -> Triplets {
    let (mut a, mut rng) = (Triplets::new(n), fastrand::Rng::with_seed(1));
    for i in 1..n {
        a.edge(i, rng.usize(i.saturating_sub(60)..i), 0.1 + rng.f64());
        if i > 200 && i % 3 == 0 {
            a.edge(i, (i - rng.usize(1..100)) / 100 * 100, rng.f64());
        }
    }
    a
}

#[test]
fn answers_and_iterations_hardly_depend_on_the_ranks() {
    let inclusions =
        |i: usize, _| if (i % 24 / 5 + i / 24 % 24 / 5 + i / 576 / 5).is_multiple_of(3) { 1e4 } else { 1.0 };
    let (body, positions) = truss(&[24, 6, 6], 1);
    let systems = [
        ("Poisson", dirichlet(&[24; 3], |_, _| 1.0), 1),
        ("contrast", dirichlet(&[24; 3], inclusions), 1),
        ("shuffled", dirichlet(&[90, 90], |_, _| 1.0).shuffled(1), 1),
        ("rescaled", dirichlet(&[60, 60], |_, _| 1.0).scaled(|i| 1.0 + (i % 7) as f64), 1),
        ("elasticity", body, 3),
        ("graph", network(8000), 1),
    ];
    for (name, a, unit) in &systems {
        let b = a.times(&noise(a.n, 1));
        let on = |size: usize| {
            joined(on_ranks(size, |rank, options| {
                let rows = if size == 16 { rank.even(a.n, *unit) } else { rank.uneven(a.n, *unit) };
                let part = Part::new(a, &rows);
                let problem = Problem::matrix(part.matrix());
                let problem =
                    if *unit == 3 { problem.coordinates(3, &positions[rows.clone()]) } else { problem };
                solved(
                    problem,
                    &b[rows],
                    &Options { preconditioner: Preconditioner::Multigrid, rtol: 1e-10, ..options },
                )
            }))
        };
        let (alone, single) = on(1);
        for size in [2, 3, 8, 16] {
            let (x, Report { iterations, .. }) = on(size);
            assert!(a.residual(&x, &b) <= 1e-10, "{name} on {size}");
            assert_close(&x, &alone, 1e-4);
            assert!(10 * iterations <= 13 * single.iterations, "{name} on {size}: {iterations}, {single}");
        }
    }
}

#[test]
fn every_preconditioner_but_the_factor_works_on_any_threads() {
    let a = dirichlet(&[150, 150], |i, _| 1.0 + (i % 5) as f64);
    let b = noise(a.n, 2);
    for &preconditioner in Preconditioner::ALL {
        let on = |threads| {
            on_ranks(3, |rank, options| {
                let (rows, options) =
                    (rank.uneven(a.n, 1), Options { preconditioner, threads, rtol: 1e-5, ..options });
                let mut x = vec![0.0; rows.len()];
                conjugo::solve(Part::new(&a, &rows).matrix(), &b[rows], &mut x, &options)
                    .map(|report| (x, report))
            })
        };
        if preconditioner == Preconditioner::Cholesky {
            assert!(common(on(1)).contains("whole matrix"));
            continue;
        }
        let [x, threaded] =
            [1, 2].map(|threads| joined(on(threads).into_iter().map(Result::unwrap).collect()).0);
        assert!(a.residual(&x, &b) <= 1e-5 && x == threaded, "{preconditioner:?}");
    }
}

#[test]
fn components_that_span_ranks_get_zero_mean() {
    // Interleaved paths: three float, one is held at its end, and the last vertices stand alone.
    let mut a = Triplets::new(1205);
    (0..1196).for_each(|i| a.edge(i, i + 4, 1.0));
    a.add(1199, 1199, 1.0);
    for a in [a.clone(), a.shuffled(3)] {
        let b = a.times(&noise(a.n, 3));
        let (alone, _) = solved(a.problem(), &b, &Options { rtol: 1e-12, ..Options::default() });
        for size in [2, 5, 8] {
            let on = |b: &[f64]| {
                joined(on_ranks(size, |rank, options| {
                    let (rows, mut x) = (rank.uneven(a.n, 1), vec![0.0; rank.uneven(a.n, 1).len()]);
                    let options = Options { rtol: 1e-12, ..options };
                    let mut solver = Solver::new(Part::new(&a, &rows).matrix(), &options).unwrap();
                    assert_eq!(solver.describe().null_dimension, 8);
                    let report = report_of(solver.solve(&b[rows], &mut x));
                    (x, report)
                }))
            };
            let (x, report) = on(&b);
            assert!(report.converged(), "{report}");
            assert_close(&x, &alone, 1e-6);
            assert_eq!(on(&noise(a.n, 4)).1.status, Status::Inconsistent);
        }
    }
}

#[test]
fn a_free_body_is_solved_beside_its_null_space() {
    let (a, positions) = truss(&[40, 8], 0);
    let (b, motions) = (a.times(&noise(a.n, 5)), plane_motions(&positions));
    let (alone, _) = solved(a.problem().null_space(&motions), &b, &Options::default());
    let (x, _) = joined(on_ranks(4, |rank, options| {
        let rows = rank.uneven(a.n, 2);
        let own: Vec<f64> = motions.chunks(a.n).flat_map(|motion| motion[rows.clone()].to_vec()).collect();
        let (part, preconditioner) = (Part::new(&a, &rows), Preconditioner::Multigrid);
        solved(
            Problem::matrix(part.matrix()).null_space(&own),
            &b[rows],
            &Options { preconditioner, ..options },
        )
    }));
    assert_close(&x, &alone, 1e-4);
}

#[test]
fn triangles_graphs_and_fixed_unknowns_mean_the_same_on_any_ranks() {
    let a = weighted_grid(&[20, 20], |i, axis| 1.0 + (i % 3 + axis) as f64).shuffled(6);
    let (b, fixed) = (noise(a.n, 6), [(7, 1.0), (390, -2.0)]);
    let (alone, _) = solved(a.problem().fixed(&[7, 390], &[1.0, -2.0]), &b, &Options::default());
    for form in 0..3 {
        let (x, _) = joined(on_ranks(4, |rank, options| {
            let rows = rank.uneven(a.n, 1);
            let mut part =
                Part::filtered(&a, &rows, |i, j| [i >= j, i <= j, (i < j) == ((i + j) % 2 == 0)][form]);
            part.value.iter_mut().filter(|_| form == 2).for_each(|value| *value = value.abs());
            let problem = match form {
                0 => Problem::matrix(part.matrix().stored(Stored::Lower)),
                1 => Problem::matrix(part.matrix().stored(Stored::Upper)),
                _ => Problem::laplacian(part.matrix()),
            };
            let own = fixed.iter().filter(|(i, _)| rows.contains(i));
            let (unknowns, values): (Vec<_>, Vec<_>) = own.map(|(i, value)| (i - rows.start, *value)).unzip();
            solved(problem.fixed(&unknowns, &values), &b[rows], &options)
        }));
        assert_close(&x, &alone, 1e-5);
    }
}

#[test]
fn a_solver_is_reused_for_batches_and_new_values() {
    let [a, later] =
        [1.0, 1.5].map(|stiff| dirichlet(&[50, 50], |i, _| if i % 2 == 0 { stiff } else { 1.0 }));
    let loads: Vec<_> = (0..9).map(|seed| noise(a.n, seed)).collect();
    let parts = on_ranks(3, |rank, options| {
        let rows = rank.uneven(a.n, 1);
        let b: Vec<f64> = loads.iter().flat_map(|b| b[rows.clone()].to_vec()).collect();
        let (mut x, options) = (b.clone(), Options { preconditioner: Preconditioner::Multigrid, ..options });
        let mut solver = Solver::new(Part::new(&a, &rows).matrix(), &options).unwrap();
        solver.update(Part::new(&later, &rows).matrix()).unwrap();
        assert_eq!(solver.solve_many(9, &b, &mut x).unwrap().len(), 9);
        let (mut y, n) = (vec![0.0; rows.len()], rows.len());
        solver.multiply(&x[..n], &mut y).unwrap();
        assert_close(&y, &b[..n], 1e-6);
        (0..9).map(|k| x[k * n..][..n].to_vec()).collect::<Vec<_>>()
    });
    for (k, b) in loads.iter().enumerate() {
        let x: Vec<f64> = parts.iter().flat_map(|part| part[k].clone()).collect();
        assert!(later.residual(&x, b) <= 1e-8);
    }
}

#[test]
fn bad_input_on_one_rank_is_the_same_error_on_all() {
    let a = dirichlet(&[30, 30], |_, _| 1.0);
    type Spoil = fn(&mut Part, &mut Vec<f64>, &mut Options);
    let faults: [(Spoil, &str); 7] = [
        (|part, _, _| part.value[3] = f64::NAN, "is NaN"),
        (|part, _, _| part.column[3] = -4, "has column -4, but there are 900 columns"),
        (|part, _, _| part.shape.1 += 1, "900 rows in all"),
        (
            |part, _, _| {
                (0..part.row.len()).filter(|&k| part.column[k] == 420).for_each(|k| part.value[k] *= 2.0)
            },
            "(420, 450)",
        ),
        (|_, b, _| b[0] = f64::INFINITY, "rank 2: b[0] is inf"),
        (|_, b, _| b.push(0.0), "rank 2: b has 226 entries"),
        (|_, _, options| options.rtol = 1e-3, "the options must be the same"),
    ];
    for (spoil, cause) in faults {
        let message = common(on_ranks(4, |rank, options| {
            let rows = rank.even(a.n, 1);
            let (mut part, mut b, mut spoiled) =
                (Part::new(&a, &rows), vec![1.0; rows.len()], options.clone());
            if rank.rank == 2 {
                spoil(&mut part, &mut b, &mut spoiled);
            }
            let mut x = vec![7.0; rows.len()];
            let outcome = conjugo::solve(part.matrix(), &b, &mut x, &spoiled);
            assert!(x.iter().all(|&x| x == 7.0));
            // The channel is fit for the next call.
            solved(Part::new(&a, &rows).matrix().into(), &x, &options);
            outcome
        }));
        assert!(message.contains(cause), "{message}");
    }
}

/// An operator that communicates, and that fails on one rank at a chosen call.
struct Stencil<'a> {
    rank: &'a Rank,
    a: &'a Triplets,
    calls_left: usize,
}

impl Operator for Stencil<'_> {
    fn apply(&mut self, x: &[f64], y: &mut [f64]) -> conjugo::Result<()> {
        y.copy_from_slice(&self.a.times(&self.rank.gather(x))[self.rank.even(self.a.n, 1)]);
        self.calls_left -= usize::from(self.rank.rank == 1);
        if self.calls_left == 0 { Err(Error::Callback("the mesh is tangled".into())) } else { Ok(()) }
    }
}

#[test]
fn a_callback_that_fails_on_one_rank_ends_them_all() {
    let (a, identity) = (tridiagonal(12), Triplets::new(12).shifted(1.0));
    let mut failures = 0;
    for (calls, in_operator) in (1..16).flat_map(|calls| [(calls, true), (calls, false)]) {
        let outcomes = on_ranks(3, |rank, options| {
            let stencil = |a, fails| Stencil { rank, a, calls_left: if fails { calls } else { usize::MAX } };
            let problem = Problem::operator(4, stencil(&a, in_operator))
                .preconditioner(stencil(&identity, !in_operator));
            conjugo::solve(problem, &[1.0; 4], &mut [0.0; 4], &options)
        });
        if outcomes.iter().any(Result::is_err) {
            assert_eq!(common(outcomes), "a callback failed: the mesh is tangled");
            failures += 1;
        }
    }
    assert!((12..30).contains(&failures));
}

#[test]
fn a_monitor_on_one_rank_stops_them_all() {
    let a = tridiagonal(100);
    let (_, report) = joined(on_ranks(3, |rank, options| {
        let (rows, options) =
            (rank.even(a.n, 1), Options { preconditioner: Preconditioner::Jacobi, ..options });
        let mut solver = Solver::new(Part::new(&a, &rows).matrix(), &options).unwrap();
        let (b, mut x) = (vec![1.0; rows.len()], vec![0.0; rows.len()]);
        let mut stop = |at: &Progress<'_>| {
            if at.iteration == 5 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let outcome = if rank.rank == 2 {
            solver.solve_watched(&b, &mut x, &mut stop)
        } else {
            solver.solve(&b, &mut x)
        };
        (x, report_of(outcome))
    }));
    assert_eq!((report.status, report.iterations), (Status::Stopped, 6));
}

#[test]
fn a_step_makes_two_reductions() {
    // On two ranks a reduction is one message from each, and so is the halo.
    let a = dirichlet(&[40, 40], |_, _| 1.0);
    let [fewer, more] = [10, 30].map(|steps| {
        on_ranks(2, |rank, options| {
            let rows = rank.even(a.n, 1);
            let options =
                Options { preconditioner: Preconditioner::Jacobi, max_iterations: Some(steps), ..options };
            attempt(Part::new(&a, &rows).matrix().into(), &vec![1.0; rows.len()], &options);
            rank.messages.load(Relaxed)
        })[0]
    });
    assert_eq!(more - fewer, 20 * (2 + 1));
}

#[test]
fn sweep_finds_no_false_claim_and_no_hang() {
    for (k, system) in RandomSystem::sweep(60, 5000.0).enumerate() {
        let preconditioner =
            [Preconditioner::Auto, Preconditioner::Multigrid, Preconditioner::IncompleteCholesky][k % 3];
        let (x, report) = joined(on_ranks(2 + k % 7, |rank, options| {
            let rows = rank.uneven(system.a.n, 1);
            let options = Options {
                preconditioner,
                max_iterations: Some(if system.is_fair { 3000 } else { 100 }),
                ..options
            };
            attempt(Part::new(&system.a, &rows).matrix().into(), &system.b[rows], &options)
        }));
        system.judge(&x, &report);
    }
}
