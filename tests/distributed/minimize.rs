//! The minimisers on distributed vectors.

use std::ops::{ControlFlow, Range};
use std::sync::atomic::Ordering::Relaxed;

use conjugo::minimize::{
    Failure, Features, Hessian, Logistic, Minimizer, Objective, Problem, Report, Sum, ValueOnly, minimize,
    minimize_sum, stop,
};
use conjugo::{Error, Method, Options, Progress, Result, Status};

use crate::world::{Rank, on_ranks};

/// A chain of stiffening springs, each pulled towards its own place. Every callback communicates.
struct Springs<'a> {
    rank: &'a Rank,
    part: Range<usize>,
    has_products: bool,
    has_preconditioner: bool,
    calls: usize,
    /// The call that fails on this rank, and how.
    fault: Option<(usize, fn() -> Error)>,
}

impl<'a> Springs<'a> {
    fn new(rank: &'a Rank, part: Range<usize>, (has_products, has_preconditioner): (bool, bool)) -> Self {
        Self { rank, part, has_products, has_preconditioner, calls: 0, fault: None }
    }

    fn start(&self) -> Vec<f64> {
        vec![0.0; self.part.len()]
    }

    fn called(&mut self) -> Result<()> {
        self.calls += 1;
        self.fault.filter(|fault| fault.0 == self.calls).map_or(Ok(()), |fault| Err(fault.1()))
    }
}

/// How far the spring that ends at node `i` is stretched.
fn stretch(x: &[f64], i: usize) -> f64 {
    if i == 0 || i == x.len() { 0.0 } else { x[i] - x[i - 1] }
}

fn weight(i: usize) -> f64 {
    (1 + i % 7) as f64
}

fn energy(x: &[f64], part: Range<usize>, gradient: &mut [f64]) -> f64 {
    let tension = |i| stretch(x, i) + stretch(x, i).powi(3);
    let term = |(i, g): (usize, &mut f64)| {
        let (off, d) = (x[i] - 3.0 * (i as f64).sin(), stretch(x, i));
        *g = weight(i) * off + tension(i) - tension(i + 1);
        0.5 * weight(i) * off * off + 0.5 * d * d + 0.25 * d.powi(4)
    };
    part.zip(gradient).map(term).sum()
}

impl Objective for Springs<'_> {
    fn evaluate(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let share = energy(&self.rank.gather(x), self.part.clone(), gradient);
        self.called().map(|()| share)
    }

    fn hessian(&mut self, x: &[f64]) -> Result<Hessian<'_>> {
        self.rank.gather(x);
        self.called().map(|()| if self.has_products { Hessian::Products } else { Hessian::Unknown })
    }

    fn hessian_product(&mut self, x: &[f64], p: &[f64], product: &mut [f64]) -> Result<()> {
        let (x, p) = (self.rank.gather(x), self.rank.gather(p));
        let tension = |i| (1.0 + 3.0 * stretch(&x, i).powi(2)) * stretch(&p, i);
        self.part.clone().zip(product).for_each(|(i, q)| *q = weight(i) * p[i] + tension(i) - tension(i + 1));
        self.called()
    }

    fn has_preconditioner(&self) -> bool {
        self.has_preconditioner
    }

    fn precondition(&mut self, _: &[f64], r: &[f64], z: &mut [f64]) -> Result<()> {
        let r = self.rank.gather(r);
        self.part.clone().zip(z).for_each(|(i, z)| *z = r[i] / (weight(i) + 4.0));
        self.called()
    }
}

/// Each method, and whether it has Hessian products and a preconditioner.
const RUNS: [(Method, (bool, bool)); 9] = [
    (Method::Lbfgs, (false, false)),
    (Method::Lbfgs, (false, true)),
    (Method::Cg, (false, false)),
    (Method::Cg, (false, true)),
    (Method::Steepest, (false, false)),
    (Method::GradientDescent, (false, true)),
    (Method::NewtonCg, (false, false)),
    (Method::NewtonCg, (true, false)),
    (Method::NewtonCg, (true, true)),
];

fn with(method: Method, options: &Options) -> Options {
    Options { method: Some(method), ..options.clone() }
}

/// The whole x, and the report, which must be every rank's.
fn joined(parts: Vec<(Vec<f64>, Report)>) -> (Vec<f64>, Report) {
    let report = parts[0].1;
    assert!(parts.iter().all(|part| format!("{:?}", part.1) == format!("{report:?}")), "{parts:?}");
    (parts.into_iter().flat_map(|part| part.0).collect(), report)
}

#[test]
fn any_split_of_the_unknowns_gives_the_same_answer() {
    let cases = RUNS.iter().flat_map(|&run| [(run, 60, false), (run, 60, true)]);
    for ((method, gives), n, has_edges) in cases.chain([(RUNS[0], 2500, false), (RUNS[0], 5, false)]) {
        let solve = |size, is_even| {
            joined(on_ranks(size, |rank, options| {
                let part = if is_even { rank.even(n, 1) } else { rank.uneven(n, 1) };
                let mut f = Springs::new(rank, part.clone(), gives);
                // Only the first rank has bounds, and the penalty's range is in global numbers.
                let bound = |i| if i < 2 { 0.1 } else { f64::INFINITY };
                let upper: Vec<f64> =
                    part.clone().map(bound).filter(|_| has_edges && part.start < 2).collect();
                let l1 = if has_edges { 2.0 } else { 0.0 };
                let (options, mut x) = (Options { l1, l1_start: n / 2, ..with(method, &options) }, f.start());
                let report = minimize(Problem::new(&mut f).bounds(&[], &upper), &mut x, &options).unwrap();
                (x, report)
            }))
        };
        let (answer, alone) = solve(1, true);
        assert_eq!(has_edges, answer[1] == 0.1 && answer[n / 2..].contains(&0.0));
        for (size, is_even) in [(2, true), (3, false), (8, false)] {
            let (x, report) = solve(size, is_even);
            let case = format!("{method:?} {gives:?} on {size}: {report}; alone, {alone}");
            assert!(x.iter().zip(&answer).all(|(x, answer)| (x - answer).abs() < 1e-4), "{case}");
            assert!((report.value / alone.value - 1.0).abs() < 1e-10, "{case}");
            assert!(n < 30 || report.iterations as f64 <= 1.3 * alone.iterations as f64 + 3.0, "{case}");
        }
    }
}

#[test]
fn a_step_takes_two_reductions_and_one_for_each_evaluation() {
    for method in [Method::Lbfgs, Method::Cg] {
        let [short, long] = [5, 15].map(|steps| {
            on_ranks(2, |rank, options| {
                let mut f = Springs::new(rank, rank.even(60, 1), (false, false));
                let (options, mut x) =
                    (Options { max_iterations: Some(steps), ..with(method, &options) }, f.start());
                let report = minimize(&mut f, &mut x, &options).or_else(Failure::into_report).unwrap();
                (rank.messages.load(Relaxed), report.evaluations)
            })[0]
        });
        assert_eq!(long.0 - short.0, 2 * 10 + (long.1 - short.1), "{method:?}");
    }
}

#[test]
fn a_callback_that_stops_or_fails_on_one_rank_ends_all_alike() {
    let errors: [fn() -> Error; 2] = [stop, || Error::Callback("no licence".into())];
    for ((method, gives), call) in RUNS.into_iter().flat_map(|run| (1..=12).map(move |call| (run, call))) {
        let [stopped, failed] = errors.map(|error| {
            on_ranks(3, |rank, options| {
                let mut f = Springs::new(rank, rank.uneven(12, 1), gives);
                f.fault = (rank.rank == call % 3).then_some((call, error));
                let mut x = f.start();
                let outcome = minimize(&mut f, &mut x, &with(method, &options)).or_else(Failure::into_report);
                assert_eq!(f.calls, call, "{method:?} {gives:?}");
                (x, outcome.map_err(|error| error.to_string()))
            })
        });
        for (stopped, failed) in stopped.iter().zip(failed) {
            assert!(failed.0 == stopped.0 && failed.1.unwrap_err().contains("no licence"));
        }
        let (x, report) = joined(stopped.into_iter().map(|(x, report)| (x, report.unwrap())).collect());
        assert_eq!(report.status, Status::Stopped);
        assert!(call == 1 || (report.value / energy(&x, 0..12, &mut [0.0; 12]) - 1.0).abs() < 1e-14);
    }
}

#[test]
fn a_monitor_on_one_rank_or_a_time_limit_ends_all_alike() {
    for (method, gives) in RUNS {
        for is_late in [false, true] {
            let (_, report) = joined(on_ranks(3, |rank, options| {
                let mut f = Springs::new(rank, rank.even(12, 1), gives);
                let max_seconds = is_late.then_some(0.0);
                let (options, mut x) = (Options { max_seconds, ..with(method, &options) }, f.start());
                let mut monitor = |p: &Progress<'_>| {
                    if p.iteration == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                };
                let problem = Problem::new(&mut f);
                let problem = if rank.rank == 1 { problem.monitor(&mut monitor) } else { problem };
                let report = minimize(problem, &mut x, &options).or_else(Failure::into_report).unwrap();
                (x, report)
            }));
            let expected = if is_late { (Status::TimeLimit, 0) } else { (Status::Stopped, 2) };
            assert_eq!((report.status, report.iterations), expected, "{method:?}");
        }
    }
}

#[test]
fn ask_and_tell_visit_the_same_points_as_the_callback() {
    on_ranks(3, |rank, options| {
        let mut f = Springs::new(rank, rank.uneven(40, 1), (false, false));
        let (mut x, mut g, mut told) = (f.start(), f.start(), f.start());
        let mut minimizer = Minimizer::new(&x, &options).unwrap();
        let refusal = minimizer.tell(0.0, if rank.rank == 1 { &[0.0; 99] } else { &g }).unwrap_err();
        assert!(refusal.to_string().contains("99 entries"));
        while let Some(x) = minimizer.ask() {
            let share = f.evaluate(x, &mut g).unwrap();
            minimizer.tell(share, &g).unwrap();
        }
        assert_eq!(minimizer.finish(&mut told).unwrap(), minimize(&mut f, &mut x, &options).unwrap());
        assert_eq!(told, x);
    });
}

#[test]
fn bad_input_on_one_rank_and_what_cannot_span_ranks_are_refused_on_all() {
    on_ranks(2, |rank, options| {
        let refuses = |cause: &str, outcome: Result<Report, Failure>| {
            let message = outcome.unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        };
        let mut f = Springs::new(rank, rank.even(2, 1), (false, false));
        refuses("is NaN", minimize(&mut f, &mut [[0.0, f64::NAN][rank.rank]], &options));
        refuses(
            "crossed",
            minimize(Problem::new(&mut f).bounds(&[rank.rank as f64], &[0.5]), &mut [0.0], &options),
        );
        refuses("no unknowns", minimize(&mut f, &mut [], &options));
        refuses("use lbfgs", minimize(&mut f, &mut [0.0], &with(Method::Bfgs, &options)));
        refuses("use newton-cg", minimize(&mut f, &mut [0.0], &with(Method::Newton, &options)));
        f.has_products = rank.rank == 0;
        refuses("give Hessian products", minimize(&mut f, &mut [0.0], &with(Method::NewtonCg, &options)));
        f.has_preconditioner = rank.rank == 0;
        refuses("give a preconditioner", minimize(&mut f, &mut [0.0], &options));
        refuses("difference gradients", minimize(&mut ValueOnly(|x: &[f64]| x[0]), &mut [0.0], &options));
        let mut term = |x: &[f64], _: &[usize], _: &mut [f64]| x[0];
        refuses("sum of terms", minimize_sum(Sum::new(3, &mut term), &mut [0.0], &options));
        let model = Logistic::new(Features::Dense(1, &[0.0, 1.0]), &[0.0, 1.0]);
        refuses("logistic", model.fit(&mut [0.0; 2], &options));
    });
}
