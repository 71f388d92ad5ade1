//! Several right-hand sides, new values, threads and allocation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use conjugo::{Error, Options, Preconditioner, Solver, Status};

use crate::matrices::*;

#[test]
fn each_right_hand_side_has_its_own_tolerance() {
    let b = [1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 4e-12, 0.0, 0.0];
    for (copies, options) in
        [1, 4].into_iter().flat_map(|copies| every_preconditioner().map(move |o| (copies, o)))
    {
        let mut x = vec![f64::NAN; 9 * copies];
        Solver::new(tridiagonal(3).matrix(), &options)
            .unwrap()
            .solve_many(3 * copies, &b.repeat(copies), &mut x)
            .unwrap();
        for x in x.chunks(9) {
            assert_close(&x[..3], &[1.0; 3], 1e-7);
            assert_eq!(x[3..6], [0.0; 3]);
            assert_close(&x[6..], &[3e-12, 2e-12, 1e-12], 1e-19);
        }
    }
}

#[test]
fn each_right_hand_side_has_its_own_status() {
    let a = grid(&[50, 50]);
    let column = |k: u64| if k == 2 { vec![1.0; a.n] } else { a.times(&noise(a.n, k)) };
    let b: Vec<f64> = (0..7).flat_map(column).collect();
    for options in every_preconditioner() {
        let mut x = vec![0.0; b.len()];
        let outcome = Solver::new(a.problem(), &options).unwrap().solve_many(7, &b, &mut x);
        let Err(Error::NotAllConverged(reports)) = outcome else { panic!("{outcome:?}") };
        for (k, ((x, b), report)) in x.chunks(a.n).zip(b.chunks(a.n)).zip(reports).enumerate() {
            assert_eq!(report.status, if k == 2 { Status::Inconsistent } else { Status::Converged });
            assert_close(&[report.residual], &[a.residual(x, b)], 1e-12);
        }
    }
}

#[test]
fn time_steps_conserve_heat_across_new_values() {
    let step = |dt: f64| weighted_grid(&[100, 100], |_, _| dt).shifted(1.0);
    for options in every_preconditioner() {
        let mut solver =
            Solver::new(step(1.0).matrix(), &Options { rtol: 1e-10, warm_start: true, ..options.clone() })
                .unwrap();
        let (mut u, mut setups) = (vec![0.0; 10_000], 0);
        u[0] = 1.0;
        for k in 0..50 {
            if k == 25 {
                solver.update(step(2.0).matrix()).unwrap();
            }
            let previous = u.clone();
            setups += usize::from(solver.solve(&previous, &mut u).unwrap().setup_seconds > 0.0);
            assert!(k != 25 || step(2.0).residual(&u, &previous) <= 1.001e-10);
        }
        assert_close(&[u.iter().sum()], &[1.0], 1e-6);
        assert!(setups <= 5, "{setups}");
    }
}

#[test]
fn a_preconditioner_is_kept_for_small_changes_and_rebuilt_for_large_ones() {
    let field =
        |size: f64| weighted_grid(&[120, 120], |i, _| (size * (i as f64 * 0.37).sin()).exp()).shifted(1e-4);
    let (b, mut x) = (noise(14_400, 1), vec![0.0; 14_400]);
    for preconditioner in [Preconditioner::Multigrid, Preconditioner::Cholesky] {
        let mut solver = Solver::new(field(0.0).matrix(), &using(preconditioner)).unwrap();
        solver.solve(&b, &mut x).unwrap();
        solver.update(field(0.01).matrix()).unwrap();
        let kept = solver.solve(&b, &mut x).unwrap();
        assert!(kept.iterations > 1 && kept.iterations < 25, "{kept}");
        solver.update(field(6.0).matrix()).unwrap();
        assert!(solver.solve(&b, &mut x).unwrap().iterations < 40);
        assert!(field(6.0).residual(&x, &b) <= 1.001e-8);

        let mut lopsided = field(0.0);
        lopsided.add(0, 1, 1.0);
        assert!(solver.update(lopsided.matrix()).is_err());
        solver.solve(&b, &mut x).unwrap();
        assert!(field(6.0).residual(&x, &b) <= 1.001e-8);

        let other_pattern = field(1.0).shuffled(1);
        solver.update(other_pattern.matrix()).unwrap();
        solver.solve(&b, &mut x).unwrap();
        assert!(other_pattern.residual(&x, &b) <= 1.001e-8);
    }
}

#[test]
fn the_bits_do_not_depend_on_the_threads() {
    let (solid, positions) = truss(&[16, 10, 10], 1);
    let (heat, graph) =
        (grid(&[200, 200]).shifted(1.1), weighted_grid(&[30, 30, 30], |i, _| 1.5 + (i as f64).sin()));
    for options in every_preconditioner() {
        for (a, positions) in [(&heat, None), (&graph, None), (&solid, Some(&positions))] {
            let b = a.times(&noise(a.n, 1));
            let run = |threads| {
                let problem = positions.map_or_else(|| a.problem(), |at| a.problem().coordinates(3, at));
                let (x, report) = solved(problem, &b, &Options { threads, ..options.clone() });
                (x, report.history)
            };
            let serial = run(1);
            assert!([2, 5].into_iter().all(|threads| run(threads) == serial), "{:?}", options.preconditioner);
        }
    }
}

struct Counting;

thread_local! {
    static LARGEST: Cell<usize> = const { Cell::new(0) };
}

// SAFETY: every call goes on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_repeated_solve_allocates_nothing_large() {
    let a = grid(&[35, 35, 20]);
    let (b, mut x) = (a.times(&noise(a.n, 1)), vec![0.0; a.n]);
    for options in every_preconditioner() {
        let mut solver = Solver::new(a.problem(), &options).unwrap();
        solver.solve(&b, &mut x).unwrap();
        LARGEST.set(0);
        solver.solve(&b, &mut x).unwrap();
        assert!(LARGEST.get() < a.n, "{:?} allocated {} bytes", options.preconditioner, LARGEST.get());
    }
}
