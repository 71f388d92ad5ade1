//! Matrix-free least squares with parameters and residuals spread over ranks.

use std::cell::Cell;
use std::ops::{ControlFlow, Range};

use conjugo::least_squares::{Blocks, Fit, FitError, Loss, Problem, Residuals, linear};
use conjugo::{Error, Matrix, Options, Progress, Result, Status};

use crate::world::{Rank, on_ranks};

const N: usize = 48;
/// A smoothed curve: residual j compares xⱼ + xⱼ³ with data, and residual N + j is xⱼ₊₁ − xⱼ.
const M: usize = 2 * N - 1;

fn residual(i: usize, x: &[f64]) -> f64 {
    if i < N { x[i] + x[i].powi(3) - 2.0 * (i as f64 / 3.0).sin() } else { x[i - N + 1] - x[i - N] }
}

fn slope(i: usize, j: usize, x: &[f64]) -> f64 {
    if i < N {
        f64::from(i == j) * (1.0 + 3.0 * x[j] * x[j])
    } else {
        f64::from(j + N == i + 1) - f64::from(j + N == i)
    }
}

/// One rank's share of the problem.
struct Part<'a> {
    rank: &'a Rank,
    rows: Range<usize>,
    columns: Range<usize>,
    calls: Cell<usize>,
    /// The call of any callback that goes wrong, and whether it fails or gives NaN.
    fault: Option<(usize, bool)>,
}

impl<'a> Part<'a> {
    fn new(rank: &'a Rank, is_even: bool) -> Self {
        let columns = if is_even { rank.even(N, 1) } else { rank.uneven(N, 1) };
        // Uneven parts leave some ranks with residuals alone, or with nothing.
        let rows = if is_even || rank.size == 3 { rank.even(M, 1) } else { rank.uneven(M, 1) };
        Self { rank, rows, columns, calls: 0.into(), fault: None }
    }

    fn write(&self, out: &mut [f64], places: &Range<usize>, entry: impl Fn(usize) -> f64) -> Result<()> {
        out.iter_mut().zip(places.clone()).for_each(|(out, k)| *out = entry(k));
        match (self.calls.replace(self.calls.get() + 1), self.fault) {
            (call, Some((bad, true))) if call == bad => return Err(Error::Callback("broken".into())),
            (call, Some((bad, false))) if call == bad => out.fill(f64::NAN),
            _ => {}
        }
        Ok(())
    }

    fn problem(&self) -> Problem<'_> {
        let forward = |x: &[f64], v: &[f64], out: &mut [f64]| {
            let (x, v) = (self.rank.gather(x), self.rank.gather(v));
            self.write(out, &self.rows, |i| (0..N).map(|j| slope(i, j, &x) * v[j]).sum())
        };
        let transposed = |x: &[f64], v: &[f64], out: &mut [f64]| {
            let (x, v) = (self.rank.gather(x), self.rank.gather(v));
            self.write(out, &self.columns, |j| (0..M).map(|i| slope(i, j, &x) * v[i]).sum())
        };
        Problem::new(self.rows.len(), self).products(forward, transposed)
    }

    fn solve(&self, mut problem: Problem<'_>, options: &Options) -> Result<(Vec<f64>, Fit)> {
        let mut x = vec![0.0; self.columns.len()];
        let fit = problem.solve(&mut x, options).or_else(FitError::into_fit)?;
        Ok((self.rank.gather(&x), fit))
    }
}

impl Residuals for &Part<'_> {
    fn evaluate(&mut self, x: &[f64], r: &mut [f64]) -> Result<()> {
        let x = self.rank.gather(x);
        self.write(r, &self.rows, |i| residual(i, &x))
    }
}

#[test]
fn any_split_gives_the_same_answer() {
    for is_adorned in [false, true] {
        let solve = |size: usize, is_even: bool| {
            on_ranks(size, |rank, options| {
                let part = Part::new(rank, is_even);
                let [lower, upper] = [-0.5, 0.8].map(|limit| vec![limit; part.columns.len()]);
                let weights = Vec::from_iter(part.rows.clone().map(|i| 1.0 + (i % 3) as f64));
                let mut problem = part.problem();
                if is_adorned {
                    problem = problem.weights(&weights).loss(Loss::SoftL1(2.0));
                    // A rank with no parameters need give no bounds.
                    problem = if lower.is_empty() { problem } else { problem.bounds(&lower, &upper) };
                }
                part.solve(problem, &options).unwrap()
            })
        };
        let (right, alone) = solve(1, true).remove(0);
        assert_eq!(right.contains(&0.8), is_adorned);
        for (size, is_even) in [(1, true), (2, true), (2, false), (3, false), (8, true), (8, false)] {
            let answers = solve(size, is_even);
            for (x, fit) in &answers {
                assert_eq!((fit.status, &fit.history), (Status::Converged, &answers[0].1.history));
                assert!(x.iter().zip(&right).all(|(x, right)| (x - right).abs() < 1e-5), "{size} ranks");
                assert!(
                    fit.inner_iterations * 10 <= alone.inner_iterations * 13,
                    "{fit:?} against {alone:?}"
                );
            }
        }
    }
}

#[test]
fn a_fault_at_any_call_on_one_rank_ends_every_rank_alike() {
    for fault in (0..40).flat_map(|call| [(call, true), (call, false)]) {
        let endings = on_ranks(3, |rank, options| {
            let part = Part { fault: (rank.rank == 1).then_some(fault), ..Part::new(rank, false) };
            match part.solve(part.problem(), &options) {
                Ok((_, fit)) => Some((fit.status, fit.iterations)),
                Err(Error::Callback(cause)) if cause.to_string().contains("broken") => None,
                Err(error) => panic!("{error}"),
            }
        });
        assert!(
            endings.iter().all(|&ending| ending == endings[0] && ending.is_none() == fault.1),
            "{endings:?}"
        );
    }
}

#[test]
fn one_ranks_monitor_stops_them_all() {
    on_ranks(3, |rank, options| {
        let part = Part::new(rank, true);
        let mut x = vec![0.0; part.columns.len()];
        let outcome = match rank.rank {
            2 => {
                part.problem().solve_watched(&mut x, &options, &mut |_: &Progress<'_>| ControlFlow::Break(()))
            }
            _ => part.problem().solve(&mut x, &options),
        };
        let fit = outcome.or_else(FitError::into_fit).unwrap();
        assert_eq!((fit.status, fit.iterations), (Status::Stopped, 1));
    });
}

#[test]
fn bad_input_and_other_forms_are_refused_on_every_rank() {
    on_ranks(2, |rank, options| {
        let refused = |outcome: Result<Fit, FitError>, words: &str| match outcome {
            Err(FitError::Failed(Error::Invalid(cause))) => assert!(cause.contains(words), "{cause}"),
            other => panic!("{other:?}"),
        };
        let (part, x) = (Part::new(rank, true), &mut [0.0; N / 2]);
        refused(Problem::new(part.rows.len(), &part).solve(x, &options), "communicator");
        refused(part.problem().statistics(None).solve(x, &options), "communicator");
        refused(Blocks::new().solve(&options), "communicator");
        let a = Matrix::triplets((1, 1), &[0], &[0], &[1.0]);
        refused(linear(a, &[1.0], 0.0, &mut [0.0], &options), "communicator");
        x[3] = if rank.rank == 1 { f64::NAN } else { 0.0 };
        refused(part.problem().solve(x, &options), "x[3] is NaN");
    });
}
