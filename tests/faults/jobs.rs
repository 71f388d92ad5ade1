//! A run of every kind. Each makes its data first, so that the run allocates only in the library.

use conjugo::least_squares::{self, Angle, Blocks, Cost, FitError, Jacobians, Loss, ParameterId, Parameters};
use conjugo::minimize::{self, Failure, Hessian, Logistic, Minimizer, Objective};
use conjugo::{Error, Matrix, Method, Options, Problem, Result, Solver};

use crate::matrices::{Triplets, dot, every_preconditioner, grid, noise, truss, weighted_grid};

type Run = dyn Fn(&mut [f64], &Options) -> Result<()>;

pub struct Job {
    pub name: String,
    pub unknowns: usize,
    pub options: Options,
    /// Moves x from zero. Stopping short counts as success.
    pub run: Box<Run>,
}

/// Nodes along a grid's side.
const SIDE: usize = 60;
const N: usize = SIDE * SIDE;

fn job(
    name: &str,
    unknowns: usize,
    options: Options,
    run: impl Fn(&mut [f64], &Options) -> Result<()> + 'static,
) -> Job {
    let name = format!("{name}, {:?}, {:?}", options.preconditioner, options.method);
    let max_iterations = options.max_iterations.or(Some(2));
    Job { name, unknowns, options: Options { threads: 1, max_iterations, ..options }, run: Box::new(run) }
}

fn ended<T>(outcome: Result<T>) -> Result<()> {
    match outcome {
        Err(Error::NotConverged(_) | Error::NotAllConverged(_)) => Ok(()),
        other => other.map(drop),
    }
}

pub fn linear() -> Vec<Job> {
    let mut jobs = Vec::new();
    for options in every_preconditioner() {
        for count in [1, 8] {
            let (a, b) = (grid(&[SIDE, SIDE]).shifted(1e-3), noise(N * count, 1));
            jobs.push(job(&format!("{count} columns"), N * count, options.clone(), move |x, options| {
                ended(Solver::new(a.matrix(), options)?.solve_many(count, &b, x))
            }));
        }

        let (a, positions) = truss(&[8, 7, 7], 1);
        let b = noise(a.n, 2);
        jobs.push(job("elasticity", a.n, options.clone(), move |x, options| {
            ended(conjugo::solve(a.problem().coordinates(3, &positions), &b, x, options))
        }));

        // Many components, in no order, some of them held.
        let mut random = fastrand::Rng::with_seed(3);
        let mut a = weighted_grid(&[SIDE, SIDE], |_, _| f64::from(random.bool()) * random.f64()).shuffled(4);
        a.value.iter_mut().for_each(|value| *value = value.abs());
        let (held, b) = (Vec::from_iter((0..N).step_by(5)), noise(N, 5));
        jobs.push(job("a graph, updated", N, Options { project_rhs: true, ..options }, move |x, options| {
            let problem = Problem::laplacian(a.matrix()).fixed(&held, &b[..held.len()]);
            let mut solver = Solver::new(problem, options)?;
            solver.update(a.matrix())?;
            ended(solver.solve(&b, x))
        }));
    }
    jobs
}

/// xᵀA x / 2 − bᵀx + Σ x⁴ / 4, whose Hessian is given as A.
#[derive(Clone, Copy)]
struct Energy<'a>(&'a Triplets, &'a [f64]);

impl Objective for Energy<'_> {
    fn evaluate(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let Self(a, b) = *self;
        gradient.fill(0.0);
        (0..a.value.len()).for_each(|k| gradient[a.row[k]] += a.value[k] * x[a.column[k]]);
        let value = dot(gradient, x) / 2.0 - dot(b, x) + x.iter().map(|x| x.powi(4) / 4.0).sum::<f64>();
        (0..x.len()).for_each(|i| gradient[i] += x[i].powi(3) - b[i]);
        Ok(value)
    }

    fn hessian(&mut self, _: &[f64]) -> Result<Hessian<'_>> {
        Ok(Hessian::Sparse(self.0.matrix()))
    }
}

pub fn minimizers() -> Vec<Job> {
    let ended = |outcome: Result<_, Failure>| outcome.or_else(Failure::into_report).map(drop);
    let mut jobs = Vec::new();
    for &method in Method::ALL {
        let side = if method == Method::Bfgs { 22 } else { SIDE };
        for is_bounded in [false, true] {
            let options = Options { method: Some(method), ..Options::default() };
            let (a, b) = (grid(&[side, side]).shifted(1.0), noise(side * side, 6));
            let [lower, upper] = [-0.1, 0.1].map(|bound| vec![bound; if is_bounded { a.n } else { 0 }]);
            jobs.push(job(&format!("bounded: {is_bounded}"), a.n, options, move |x, options| {
                let energy = &mut Energy(&a, &b);
                ended(minimize::minimize(minimize::Problem::new(energy).bounds(&lower, &upper), x, options))
            }));
        }
    }

    let (a, b) = (grid(&[SIDE, SIDE]), noise(N, 7));
    let options = Options { l1: 0.1, memory: Some(20), ..Options::default() };
    jobs.push(job("ask and tell", N, options, move |x, options| {
        let (mut minimizer, mut gradient) = (Minimizer::new(x, options)?, [0.0; N]);
        while let Some(point) = minimizer.ask() {
            let value = Energy(&a, &b).evaluate(point, &mut gradient)?;
            minimizer.tell(value, &gradient)?;
        }
        ended(minimizer.finish(x))
    }));

    let (a, labels) = (grid(&[SIDE, SIDE]), Vec::from_iter(noise(N, 8).iter().map(|v| v.signum())));
    jobs.push(job("logistic", N, Options::default(), move |w, options| {
        ended(Logistic::new(a.matrix(), &labels).l2(1.0).intercept(false).fit(w, options))
    }));
    jobs
}

/// Two residuals that tie a block of `size` values to a block of one.
struct Tie([usize; 2], f64);

impl Cost for Tie {
    fn residuals(&self) -> usize {
        2
    }

    fn sizes(&self) -> &[usize] {
        &self.0
    }

    fn evaluate(&self, x: &Parameters<'_>, r: &mut [f64], jacobians: &mut Jacobians<'_>) -> Result<()> {
        let (sum, other) = (x[0].iter().sum::<f64>(), x[1][0]);
        r.copy_from_slice(&[sum - other - self.1, other * (1.0 + other * other) - self.1]);
        if let Some(jacobian) = jacobians.get(0) {
            (0..jacobian.len()).for_each(|k| jacobian[k] = f64::from(k < self.0[0]));
        }
        if let Some(jacobian) = jacobians.get(1) {
            jacobian.copy_from_slice(&[-1.0, 1.0 + 3.0 * other * other]);
        }
        Ok(())
    }
}

pub fn fits() -> Vec<Job> {
    let ended = |outcome: Result<_, FitError>| outcome.or_else(FitError::into_fit).map(drop);
    let mut jobs = Vec::new();
    for n in [3, 9] {
        let y = noise(N, 9);
        jobs.push(job(&format!("{n} dense columns"), n, Options::default(), move |x, options| {
            let residuals = |x: &[f64], r: &mut [f64]| {
                let model = |t: usize| (0..n).map(|j| x[j] * ((t * j) as f64).cos()).sum::<f64>();
                (0..N).for_each(|t| r[t] = model(t) - y[t]);
            };
            ended(least_squares::Problem::new(N, residuals).loss(Loss::Huber(0.5)).solve(x, options))
        }));
    }

    let (a, b, [lower, upper]) = (grid(&[SIDE, SIDE]).shifted(1.0), noise(N, 10), [[-0.2; N], [0.2; N]]);
    jobs.push(job("a pattern", N, Options::default(), move |x, options| {
        let residuals = |x: &[f64], r: &mut [f64]| _ = Energy(&a, &b).evaluate(x, r);
        ended(
            least_squares::Problem::new(N, residuals)
                .pattern(a.matrix())
                .bounds(&lower, &upper)
                .solve(x, options),
        )
    }));

    let (a, b) = (grid(&[SIDE, SIDE]), noise(N, 11));
    jobs.push(job("linear", N, Options::default(), move |x, options| {
        let a = Matrix::triplets((N, N), &a.row, &a.column, &a.value);
        ended(least_squares::linear(a, &b, 0.5, x, options))
    }));

    // With few hubs the other blocks are eliminated, and with many they are not.
    for (hubs, size) in [(4, 2), (N / 2, 1)] {
        let targets = noise(2 * N, 12);
        jobs.push(job(&format!("{hubs} hubs"), N, Options::default(), move |x, options| {
            let mut blocks = Blocks::new();
            for k in 0..hubs + N {
                blocks.add_parameters(&[0.0; 2][..if k < hubs { size } else { 1 }])?;
            }
            blocks.set_manifold(&[ParameterId(hubs)], Angle)?;
            for (k, &target) in targets.iter().enumerate() {
                let ids = [k * 7 % hubs, hubs + k / 2].map(ParameterId);
                let id = blocks.add_residuals(Tie([size, 1], target), &ids)?;
                blocks.set_loss(id, Loss::Cauchy(2.0 + target))?;
                blocks.set_information(id, &[2.0, 0.5, 0.5, 1.0])?;
            }
            ended(blocks.solve(options))?;
            (0..N).try_for_each(|k| blocks.values(ParameterId(hubs + k)).map(|value| x[k] = value[0]))
        }));
    }
    jobs
}
