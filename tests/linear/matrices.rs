//! Test matrices, and checks that do not rely on the library.

use conjugo::{Error, Matrix, Options, Preconditioner, Problem, Report, Result};

#[derive(Clone)]
pub struct Triplets {
    pub n: usize,
    pub row: Vec<usize>,
    pub column: Vec<usize>,
    pub value: Vec<f64>,
}

impl Triplets {
    pub fn new(n: usize) -> Self {
        Self { n, row: Vec::new(), column: Vec::new(), value: Vec::new() }
    }

    pub fn dense<const N: usize>(rows: [[f64; N]; N]) -> Self {
        let mut a = Self::new(N);
        (0..N * N)
            .filter(|k| rows[k / N][k % N] != 0.0)
            .for_each(|k| a.add(k / N, k % N, rows[k / N][k % N]));
        a
    }

    pub fn add(&mut self, i: usize, j: usize, value: f64) {
        self.row.push(i);
        self.column.push(j);
        self.value.push(value);
    }

    pub fn edge(&mut self, i: usize, j: usize, weight: f64) {
        self.outer(&[(i, 1.0), (j, -1.0)], weight);
    }

    /// Adds weight · v vᵀ.
    pub fn outer(&mut self, v: &[(usize, f64)], weight: f64) {
        for &(i, a) in v {
            v.iter().for_each(|&(j, b)| self.add(i, j, weight * (a * b)));
        }
    }

    pub fn shifted(mut self, shift: f64) -> Self {
        (0..self.n).for_each(|i| self.add(i, i, shift));
        self
    }

    /// S A S.
    pub fn scaled(mut self, s: impl Fn(usize) -> f64) -> Self {
        (0..self.value.len()).for_each(|k| self.value[k] *= s(self.row[k]) * s(self.column[k]));
        self
    }

    pub fn shuffled(mut self, seed: u64) -> Self {
        let mut name: Vec<usize> = (0..self.n).collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut name);
        self.row.iter_mut().chain(&mut self.column).for_each(|i| *i = name[*i]);
        self
    }

    pub fn matrix(&self) -> Matrix<'_> {
        Matrix::triplets((self.n, self.n), &self.row, &self.column, &self.value)
    }

    pub fn problem(&self) -> Problem<'_, '_> {
        self.matrix().into()
    }

    pub fn times(&self, x: &[f64]) -> Vec<f64> {
        let mut y = vec![0.0; self.n];
        (0..self.value.len()).for_each(|k| y[self.row[k]] += self.value[k] * x[self.column[k]]);
        y
    }

    pub fn residual(&self, x: &[f64], b: &[f64]) -> f64 {
        let r: Vec<f64> = self.times(x).iter().zip(b).map(|(ax, b)| b - ax).collect();
        (dot(&r, &r) / dot(b, b)).sqrt()
    }
}

/// The Laplacian of a grid, with each edge's weight given by its lower end and its axis.
pub fn weighted_grid(sides: &[usize], mut weight: impl FnMut(usize, usize) -> f64) -> Triplets {
    let mut a = Triplets::new(sides.iter().product());
    let mut stride = 1;
    for (axis, &side) in sides.iter().enumerate() {
        (0..a.n)
            .filter(|i| i / stride % side + 1 < side)
            .for_each(|i| a.edge(i, i + stride, weight(i, axis)));
        stride *= side;
    }
    a
}

pub fn grid(sides: &[usize]) -> Triplets {
    weighted_grid(sides, |_, _| 1.0)
}

/// 2 on the diagonal and −1 beside it.
pub fn tridiagonal(n: usize) -> Triplets {
    let mut a = grid(&[n]);
    a.add(0, 0, 1.0);
    a.add(n - 1, n - 1, 1.0);
    a
}

/// A box of nodes, each joined by bars to all around it, less the first `clamped` layers along the
/// first axis. Also returns the nodes' positions.
pub fn truss(sides: &[usize], clamped: usize) -> (Triplets, Vec<f64>) {
    let (d, layer): (usize, usize) = (sides.len(), sides[1..].iter().product());
    let position = |node: usize| -> Vec<f64> {
        (0..d).map(|axis| (node / sides[axis + 1..].iter().product::<usize>() % sides[axis]) as f64).collect()
    };
    let (points, first): (Vec<_>, _) = ((0..sides[0] * layer).map(position).collect(), clamped * layer);
    let mut a = Triplets::new(d * (points.len() - first));
    for p in 0..points.len() {
        for q in p + 1..points.len().min(p + 2 * layer) {
            if (0..d).all(|axis| (points[q][axis] - points[p][axis]).abs() <= 1.0) {
                let along: Vec<f64> = (0..d).map(|axis| points[q][axis] - points[p][axis]).collect();
                let ends = [(p, -1.0), (q, 1.0)].into_iter().filter(|end| end.0 >= first);
                let v = ends.flat_map(|(node, sign)| (0..d).map(move |axis| (node, sign, axis)));
                let v: Vec<_> =
                    v.map(|(node, sign, axis)| (d * (node - first) + axis, sign * along[axis])).collect();
                a.outer(&v, 1.0 / dot(&along, &along));
            }
        }
    }
    (a, points[first..].concat())
}

/// The two shifts and the turn of a plane body.
pub fn plane_motions(positions: &[f64]) -> Vec<f64> {
    let mode = |at: fn(&[f64]) -> [f64; 2]| positions.chunks(2).flat_map(at);
    mode(|_| [1.0, 0.0]).chain(mode(|_| [0.0, 1.0])).chain(mode(|p| [-p[1], p[0]])).collect()
}

pub fn noise(n: usize, seed: u64) -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..n).map(|_| 2.0 * rng.f64() - 1.0).collect()
}

pub fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

pub fn using(preconditioner: Preconditioner) -> Options {
    Options { preconditioner, ..Options::default() }
}

pub fn every_preconditioner() -> impl Iterator<Item = Options> {
    Preconditioner::ALL.iter().copied().map(using)
}

/// The report, whether or not the solve converged.
pub fn report_of(outcome: Result<Report>) -> Report {
    match outcome {
        Ok(report) => report,
        Err(Error::NotConverged(report)) => *report,
        Err(error) => panic!("{error}"),
    }
}

pub fn attempt<'a>(problem: Problem<'a, 'a>, b: &[f64], options: &Options) -> (Vec<f64>, Report) {
    let mut x = vec![f64::NAN; b.len()];
    let report = report_of(conjugo::solve(problem, b, &mut x, options));
    assert!(x.iter().all(|x| x.is_finite()), "{report}");
    (x, report)
}

#[track_caller]
pub fn solved<'a>(problem: Problem<'a, 'a>, b: &[f64], options: &Options) -> (Vec<f64>, Report) {
    let (x, report) = attempt(problem, b, options);
    assert!(report.converged(), "{:?}: {report}", options.preconditioner);
    (x, report)
}

#[track_caller]
pub fn assert_close(x: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(x.len(), expected.len());
    for (i, (x, expected)) in x.iter().zip(expected).enumerate() {
        assert!((x - expected).abs() <= tolerance, "entry {i} is {x}, not {expected}");
    }
}

/// A sum of small outer products; a Laplacian if `signs` is false.
pub fn random_matrix(rng: &mut fastrand::Rng, n: usize, signs: bool, orders: f64) -> Triplets {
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

/// A seeded system that may be singular, indefinite, badly scaled or inconsistent.
pub struct RandomSystem {
    pub a: Triplets,
    pub b: Vec<f64>,
    /// Whether every method should solve it.
    pub is_fair: bool,
    name: String,
}

impl RandomSystem {
    /// `CONJUGO_SWEEP=100000 cargo test --release sweep` takes that many instead of `cases`, from the seed
    /// `CONJUGO_FIRST_SEED`.
    pub fn sweep(cases: u64, largest: f64) -> impl Iterator<Item = Self> {
        let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
        let first = number("CONJUGO_FIRST_SEED", 0);
        (first..first + number("CONJUGO_SWEEP", cases)).map(move |seed| Self::new(seed, largest))
    }

    fn new(seed: u64, largest: f64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (n, signs, orders) =
            (1 + (largest * rng.f64().powi(3)) as usize, rng.bool(), [0.0, 3.0, 14.0][rng.usize(..3)]);
        let shift = [0.0, 1.0, 1e-3, 1e-12, -0.1][rng.usize(..5)];
        let a = random_matrix(&mut rng, n, signs, orders).shifted(shift);
        let is_consistent = rng.bool();
        let b = if is_consistent { a.times(&noise(n, seed)) } else { noise(n, seed) };
        let is_fair = orders < 10.0 && (shift == 1.0 || (shift == 0.0 && !signs && is_consistent));
        Self { a, b, is_fair, name: format!("seed {seed} ({n}, {signs}, {orders}, {shift})") }
    }

    /// Fails on a false claim, or a needless failure.
    pub fn judge(&self, x: &[f64], report: &Report) {
        let Self { a, b, is_fair, name } = self;
        assert!(report.converged() || !is_fair, "{name}, {:?}: {report}", report.preconditioner);
        if report.converged() && dot(b, b) > 0.0 {
            // The two products round differently, by up to about ε |A| |x|.
            let magnitudes = Triplets { value: a.value.iter().map(|v| v.abs()).collect(), ..a.clone() };
            let bound = magnitudes.times(&Vec::from_iter(x.iter().map(|x| x.abs())));
            let rounding = 1e-15 * (dot(&bound, &bound) / dot(b, b)).sqrt();
            assert!(a.residual(x, b) <= 1e-8 + rounding, "{name}, {:?}: {report}", report.preconditioner);
        }
    }
}
