//! Objectives and helpers that the tests share.

use conjugo::minimize::{Failure, Hessian, Objective, Problem, Report, minimize};
use conjugo::{Matrix, Method, Options, Result};

/// Every method with a line search that needs no Hessian, and L-BFGS in its compact form too.
pub fn searches() -> Vec<Options> {
    let methods = [Method::Lbfgs, Method::Bfgs, Method::Cg, Method::NewtonCg, Method::Steepest];
    let compact = Options { memory: Some(6), ..Options::default() };
    methods.into_iter().map(using).chain([compact]).collect()
}

pub fn using(method: Method) -> Options {
    Options { method: Some(method), ..Options::default() }
}

/// The returned point and the report, converged or not.
pub fn run<'a>(problem: impl Into<Problem<'a>>, start: &[f64], options: &Options) -> (Vec<f64>, Report) {
    let mut x = start.to_vec();
    let report = minimize(problem, &mut x, options).or_else(Failure::into_report).unwrap();
    (x, report)
}

#[track_caller]
pub fn assert_reaches((x, report): (Vec<f64>, Report), answer: &[f64], tolerance: f64, options: &Options) {
    let error = x.iter().zip(answer).map(|(x, answer)| (x - answer).abs()).fold(0.0, f64::max);
    assert!(report.converged() && error <= tolerance, "{:?}: error {error:e}, {report}", options.method);
}

pub fn rosenbrock(x: &[f64], g: &mut [f64]) -> f64 {
    let pair = |(x, g): (&[f64], &mut [f64])| {
        let (a, b) = (1.0 - x[0], x[1] - x[0] * x[0]);
        g.copy_from_slice(&[-2.0 * a - 400.0 * x[0] * b, 200.0 * b]);
        a * a + 100.0 * b * b
    };
    x.chunks(2).zip(g.chunks_mut(2)).map(pair).sum()
}

/// xᵀTx / 2 − Σ x, for T tridiagonal with 2 and −1.
pub fn chain(x: &[f64], g: &mut [f64]) -> f64 {
    for i in 0..x.len() {
        g[i] = 2.0 * x[i] - x.get(i.wrapping_sub(1)).unwrap_or(&0.0) - x.get(i + 1).unwrap_or(&0.0) - 1.0;
    }
    x.iter().zip(g).map(|(x, g)| 0.5 * x * (*g - 1.0)).sum()
}

/// An objective with a Hessian, given densely or as triplets.
pub struct Twice<F, H> {
    f: F,
    h: H,
    is_sparse: bool,
    entries: (Vec<usize>, Vec<usize>, Vec<f64>),
}

impl<F, H> Twice<F, H> {
    /// Every way to run Newton's two methods on `f`, whose dense Hessian `h` gives.
    pub fn forms(f: F, h: H) -> impl Iterator<Item = (Self, Options)>
    where
        (F, H): Copy,
    {
        let both = (f, h);
        [Method::Newton, Method::NewtonCg].into_iter().flat_map(move |method| {
            [false, true].map(|is_sparse| {
                let (f, h) = { both };
                (Self { f, h, is_sparse, entries: Default::default() }, using(method))
            })
        })
    }
}

impl<F: Fn(&[f64], &mut [f64]) -> f64, H: Fn(&[f64]) -> Vec<f64>> Objective for Twice<F, H> {
    fn evaluate(&mut self, x: &[f64], g: &mut [f64]) -> Result<f64> {
        Ok((self.f)(x, g))
    }

    fn hessian(&mut self, x: &[f64]) -> Result<Hessian<'_>> {
        let n = x.len();
        self.entries =
            ((0..n * n).map(|k| k / n).collect(), (0..n * n).map(|k| k % n).collect(), (self.h)(x));
        let (i, j, value) = &self.entries;
        Ok(if self.is_sparse {
            Hessian::Sparse(Matrix::triplets((n, n), i, j, value))
        } else {
            Hessian::Dense(value)
        })
    }
}

pub fn rosenbrock_hessian(x: &[f64]) -> Vec<f64> {
    vec![2.0 - 400.0 * x[1] + 1200.0 * x[0] * x[0], -400.0 * x[0], -400.0 * x[0], 200.0]
}
