//! Problems whose least cost is known, in every form that the library takes.
//!
//! The residuals are A φ(Sx) − b, for diagonal S and a φ that takes every value once. So their least
//! cost is that of the linear problem A v − b, which a dense decomposition gives.

use std::sync::Arc;

use conjugo::least_squares::{Blocks, Cost, Fit, FitError, Jacobians, Parameters, Problem, Residuals};
use conjugo::{Matrix, Options, Result};
use faer::{Col, Mat};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Differences,
    Dense,
    Pattern,
    Sparse,
    Products,
    Blocks,
}

pub const FORMS: [Form; 6] =
    [Form::Differences, Form::Dense, Form::Pattern, Form::Sparse, Form::Products, Form::Blocks];

/// Sees what each callback wrote, and may spoil it or fail.
pub type Tamper = Arc<dyn Fn(&mut [f64]) -> Result<()> + Send + Sync>;

#[derive(Clone)]
pub struct Row {
    /// Columns, in order, with their entries of A.
    pub entries: Vec<(usize, f64)>,
    pub target: f64,
}

#[derive(Clone)]
pub struct Family {
    pub rows: Vec<Row>,
    pub scales: Vec<f64>,
    /// On each entry of Sx.
    pub bounds: Option<(f64, f64)>,
    pub tamper: Tamper,
}

fn bent(u: f64) -> (f64, f64) {
    (u + 0.3 * u.atan(), 1.0 + 0.3 / (1.0 + u * u))
}

impl Family {
    /// With at least `n` rows, A has full rank.
    pub fn random(rng: &mut fastrand::Rng, m: usize, n: usize) -> Self {
        let row = |i: usize| {
            let mut entries = vec![(i % n, 4.0)];
            entries.extend((0..rng.usize(..4)).map(|_| (rng.usize(..n), 2.0 * rng.f64() - 1.0)));
            entries.sort_by_key(|entry| entry.0);
            entries.dedup_by_key(|entry| entry.0);
            Row { entries, target: 10.0 * rng.f64() - 5.0 }
        };
        Self {
            rows: (0..m).map(row).collect(),
            scales: vec![1.0; n],
            bounds: None,
            tamper: Arc::new(|_| Ok(())),
        }
    }

    fn residual(&self, row: &Row, x: impl Fn(usize, usize) -> f64) -> f64 {
        let term = |(k, &(j, a)): (usize, &(usize, f64))| a * bent(self.scales[j] * x(k, j)).0;
        row.entries.iter().enumerate().map(term).sum::<f64>() - row.target
    }

    fn slope(&self, (j, a): (usize, f64), x: f64) -> f64 {
        a * self.scales[j] * bent(self.scales[j] * x).1
    }

    /// The Jacobian's entries, row by row.
    fn slopes(&self, x: &[f64]) -> impl Iterator<Item = (usize, usize, f64)> {
        let rows = self.rows.iter().enumerate();
        rows.flat_map(move |(i, row)| row.entries.iter().map(move |&e| (i, e.0, self.slope(e, x[e.0]))))
    }

    pub fn cost(&self, x: &[f64]) -> f64 {
        self.rows.iter().map(|row| 0.5 * self.residual(row, |_, j| x[j]).powi(2)).sum()
    }

    /// Without bounds.
    pub fn least_cost(&self) -> f64 {
        let mut a = Mat::<f64>::zeros(self.rows.len(), self.scales.len());
        for (i, row) in self.rows.iter().enumerate() {
            row.entries.iter().for_each(|&(j, value)| a[(i, j)] = value);
        }
        let (svd, b) = (a.thin_svd().unwrap(), Col::from_iter(self.rows.iter().map(|row| row.target)));
        let rank = svd.S().column_vector().iter().filter(|&&s| s > 1e-12 * svd.S()[0]).count();
        let range = svd.U().subcols(0, rank);
        0.5 * (&b - range * (range.transpose() * &b)).squared_norm_l2()
    }

    pub fn start(&self) -> Vec<f64> {
        self.scales.iter().map(|scale| 0.25 / scale).collect()
    }

    fn limits(&self) -> Option<[Vec<f64>; 2]> {
        self.bounds.map(|(low, high)| [low, high].map(|u| self.scales.iter().map(|s| u / s).collect()))
    }

    pub fn solve(&self, form: Form, options: &Options) -> (Vec<f64>, Result<Fit>) {
        let mut x = self.start();
        let outcome = match form {
            Form::Blocks => self.solve_blocks(&mut x, options),
            _ => self.solve_function(form, &mut x, options),
        };
        (x, outcome.or_else(FitError::into_fit))
    }

    fn solve_function(&self, form: Form, x: &mut [f64], options: &Options) -> Result<Fit, FitError> {
        let (m, n, limits) = (self.rows.len(), x.len(), self.limits());
        let (rows, columns): (Vec<_>, Vec<_>) = self.slopes(x).map(|(i, j, _)| (i, j)).unzip();
        let ones = vec![1.0; rows.len()];
        let pattern = Matrix::triplets((m, n), &rows, &columns, &ones);
        let residuals = |x: &[f64], r: &mut [f64]| {
            r.iter_mut().zip(&self.rows).for_each(|(r, row)| *r = self.residual(row, |_, j| x[j]));
        };
        let dense = |x: &[f64], out: &mut [f64]| {
            out.fill(0.0);
            self.slopes(x).for_each(|(i, j, slope)| out[i * n + j] = slope);
        };
        let sparse =
            |x: &[f64], out: &mut [f64]| out.iter_mut().zip(self.slopes(x)).for_each(|(o, e)| *o = e.2);
        let product = |is_transposed: bool| {
            move |x: &[f64], v: &[f64], out: &mut [f64]| {
                out.fill(0.0);
                for (i, j, slope) in self.slopes(x) {
                    let (to, from) = if is_transposed { (j, i) } else { (i, j) };
                    out[to] += slope * v[from];
                }
                (self.tamper)(out)
            }
        };
        let problem = Problem::new(m, Tampered(residuals, &self.tamper));
        let problem = match form {
            Form::Dense => problem.jacobian(Tampered(dense, &self.tamper)),
            Form::Pattern => problem.pattern(pattern),
            Form::Sparse => problem.pattern(pattern).jacobian(Tampered(sparse, &self.tamper)),
            Form::Products => problem.products(product(false), product(true)),
            Form::Differences | Form::Blocks => problem,
        };
        limits.iter().fold(problem, |problem, [lower, upper]| problem.bounds(lower, upper)).solve(x, options)
    }

    fn solve_blocks(&self, x: &mut [f64], options: &Options) -> Result<Fit, FitError> {
        let (mut blocks, family) = (Blocks::new(), Arc::new(self.clone()));
        let ids: Vec<_> = x.iter().map(|&x| blocks.add_parameters(&[x]).unwrap()).collect();
        for [lower, upper] in self.limits().iter() {
            (0..x.len()).try_for_each(|j| blocks.set_bounds(ids[j], &[lower[j]], &[upper[j]]))?;
        }
        for (i, row) in self.rows.iter().enumerate() {
            let cost = RowCost { family: family.clone(), i, sizes: vec![1; row.entries.len()] };
            blocks.add_residuals(cost, &Vec::from_iter(row.entries.iter().map(|&(j, _)| ids[j])))?;
        }
        let outcome = blocks.solve(options);
        x.iter_mut().zip(ids).for_each(|(x, id)| *x = blocks.values(id).unwrap()[0]);
        outcome
    }
}

struct Tampered<'a, F>(F, &'a Tamper);

impl<F: Fn(&[f64], &mut [f64])> Residuals for Tampered<'_, F> {
    fn evaluate(&mut self, x: &[f64], out: &mut [f64]) -> Result<()> {
        assert!(x.iter().all(|x| x.is_finite()));
        self.0(x, out);
        self.1(out)
    }
}

struct RowCost {
    family: Arc<Family>,
    i: usize,
    sizes: Vec<usize>,
}

impl Cost for RowCost {
    fn residuals(&self) -> usize {
        1
    }

    fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    fn evaluate(&self, x: &Parameters<'_>, r: &mut [f64], jacobians: &mut Jacobians<'_>) -> Result<()> {
        let row = &self.family.rows[self.i];
        r[0] = self.family.residual(row, |k, _| x[k][0]);
        for (k, &entry) in row.entries.iter().enumerate() {
            if let Some(jacobian) = jacobians.get(k) {
                jacobian[0] = self.family.slope(entry, x[k][0]);
            }
        }
        (self.family.tamper)(r)
    }
}
