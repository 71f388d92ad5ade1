//! The logistic loss, with its derivatives and preconditioner.

use super::callback::minimize;
use super::direction::DenseFactor;
use super::features::{Gather, Rows};
use super::objective::{Hessian, Objective};
use super::outcome::{Failure, Report};
use super::terms::{Sum, minimize_sum};
use crate::error::Result;
use crate::options::{Method, Options};
use crate::report::Monitor;
use crate::runtime::{Buffer, threads};

/// Rows taken through each stage of a pass together, so that the stages do not wait for each other.
const TILE: usize = 64;
/// Rows this long keep the processor busy alone, and are best read again at once.
const LONG_ROW: usize = 32;
/// A pass over this many entries costs too little to be worth saving.
pub(super) const CHEAP_PASS: usize = 1 << 16;
/// The preconditioner is kept until the loss has fallen by this share.
const STALE_AFTER: f64 = 0.05;
/// The least and the most rows to sample for each unknown.
const SAMPLES: [f64; 2] = [4.0, 40.0];
/// The diagonal preconditioner takes this share of the data's diagonal. All of it would scatter the
/// eigenvalues that cluster at l2 (Hsia, Chiang and Lin, 2018).
const DIAGONAL_SHARE: f64 = 0.01;

/// What stands in for the Hessian in CG and L-BFGS.
enum Approximation {
    Stale,
    /// The reciprocal of a diagonal.
    Diagonal(Buffer<f64>),
    Factored,
}

pub(super) struct Loss<R> {
    x: R,
    signs: Buffer<f64>,
    l2: f64,
    method: Method,
    gather: Gather,
    /// Each sample's second derivative, at the point `weighed_at`.
    curvatures: Buffer<f64>,
    weighed_at: Buffer<f64>,
    /// The loss there, and where the approximation was made.
    values: [f64; 2],
    approximation: Approximation,
    gram: Buffer<f64>,
    factor: DenseFactor,
}

/// For a margin m: exp(−|m|), the chance of the other label, and the loss's curvature.
#[inline(always)]
fn sigmoid(margin: f64) -> [f64; 3] {
    let tail = (-margin.abs()).exp();
    let larger = 1.0 / (1.0 + tail);
    [tail, if margin < 0.0 { larger } else { tail * larger }, tail * larger * larger]
}

impl<R: Rows> Loss<R> {
    pub(super) fn new(x: R, signs: Buffer<f64>, l2: f64, method: Method) -> Self {
        let (curvatures, approximation) = (Buffer::scratch(signs.len()), Approximation::Stale);
        let (weighed_at, gram, factor) = Default::default();
        Self {
            x,
            signs,
            l2,
            method,
            gather: Gather::new(x),
            curvatures,
            weighed_at,
            values: [f64::NAN; 2],
            approximation,
            gram,
            factor,
        }
    }

    /// total ← Xᵀc + l2 w, where `stage` turns each tile of X w into c, given the tile's first row
    /// and its curvatures. Returns the sum of `stage`'s results.
    fn pass(
        &mut self,
        w: &[f64],
        total: &mut [f64],
        tile_len: usize,
        stage: impl Fn(usize, &mut [f64], &mut [f64]) -> f64 + Sync,
    ) -> f64 {
        let (x, columns) = (self.x, self.x.shape().1);
        let intercept = w.get(columns).copied().unwrap_or(0.0);
        let result = self.gather.sum(
            &mut self.curvatures,
            total,
            #[inline(always)]
            |rows, curvatures, sum| {
                let (mut result, mut tile) = (0.0, [0.0; TILE]);
                for (first, curvatures) in rows.step_by(tile_len).zip(curvatures.chunks_mut(tile_len)) {
                    let tile = &mut tile[..curvatures.len()];
                    for (i, product) in (first..).zip(&mut *tile) {
                        *product = x.dot(i, w) + intercept;
                    }
                    result += stage(first, tile, curvatures);
                    for (i, &c) in (first..).zip(&*tile) {
                        x.add(i, c, sum);
                    }
                    sum[columns..].iter_mut().for_each(|sum| *sum += tile.iter().sum::<f64>());
                }
                result
            },
        );
        total.iter_mut().zip(&w[..columns]).for_each(|(total, w)| *total += self.l2 * w);
        result
    }

    /// Makes the curvatures those at `w`.
    fn weigh(&mut self, w: &[f64]) -> Result<()> {
        if *self.weighed_at != *w {
            self.evaluate(w, &mut Buffer::scratch(w.len()))?;
        }
        Ok(())
    }

    /// The lower triangle of the Hessian, from about `samples` rows taken in proportion to their
    /// curvature. Rows above the average are all taken, so with enough samples it is exact.
    fn form_gram(&mut self, n: usize, samples: f64) {
        let (x, columns) = (self.x, self.x.shape().1);
        let spacing = self.curvatures.iter().sum::<f64>() / samples;
        let mut halves = Gather::with_chunks(x.shape().0, if n <= 2000 && samples > 200.0 { 2 } else { 1 });
        halves.sum(
            &mut self.curvatures,
            self.gram.at_least(n * n),
            #[inline(always)]
            |rows, curvatures, gram| {
                let mut owed = 0.5 * spacing;
                for (i, &curvature) in rows.zip(&*curvatures) {
                    if curvature < spacing {
                        owed += curvature;
                        if owed < spacing {
                            continue;
                        }
                        owed -= spacing;
                    }
                    let weight = curvature.max(spacing);
                    for (k, (j, value)) in x.row(i).enumerate() {
                        x.add_first(i, k + 1, weight * value, &mut gram[j * n..][..n]);
                    }
                    if n > columns {
                        x.add(i, weight, &mut gram[columns * n..]);
                        gram[n * n - 1] += weight;
                    }
                }
                0.0
            },
        );
        self.gram.iter_mut().step_by(n + 1).take(columns).for_each(|diagonal| *diagonal += self.l2);
    }

    /// A factor of a sampled Hessian where that costs a few passes, and otherwise the diagonal.
    fn approximate(&mut self, n: usize) -> Approximation {
        let (x, (rows, columns)) = (self.x, self.x.shape());
        let budget = (2 * x.entries() + rows).max(CHEAP_PASS) as f64;
        let per_row = (x.entries() as f64 / rows as f64 + 1.0).powi(2) / 2.0;
        let samples = (budget / per_row).max(SAMPLES[0] * n as f64);
        // Work is counted in sparse entries, each of which costs about four dense multiplications.
        if (n as f64).powi(3) / 24.0 + samples * per_row / 4.0 < 4.0 * budget {
            self.form_gram(
                n,
                if samples < rows as f64 { samples.min(SAMPLES[1] * n as f64) } else { f64::INFINITY },
            );
            if self.factor.factorize(&self.gram, n, |_| true).is_some() {
                return Approximation::Factored;
            }
        }
        let mut diagonal = Buffer::scratch(n);
        self.gather.sum(&mut self.curvatures, &mut diagonal, |rows, curvatures, sum| {
            for (i, &curvature) in rows.zip(&*curvatures) {
                x.row(i).for_each(|(j, value)| sum[j] += curvature * value * value);
                sum[columns..].iter_mut().for_each(|sum| *sum += curvature);
            }
            0.0
        });
        for (j, entry) in diagonal.iter_mut().enumerate() {
            let stiffness = if j < columns { DIAGONAL_SHARE * *entry + self.l2 } else { *entry };
            *entry = if stiffness.is_normal() { stiffness.recip() } else { 0.0 };
        }
        Approximation::Diagonal(diagonal)
    }

    /// Stochastic gradient descent. With no step given, it takes the longest that is stable for
    /// every sample. The report is of the whole loss.
    pub(super) fn descend_in_batches(
        &mut self,
        w: &mut [f64],
        options: Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Report, Failure> {
        let (x, (rows, columns)) = (self.x, self.x.shape());
        let (l2, l1) = (self.l2 / rows as f64, options.l1 / rows as f64);
        let squares = |i| x.row(i).map(|(_, value)| value * value).sum::<f64>() + (w.len() - columns) as f64;
        let steepest = (0..rows).map(squares).fold(f64::MIN_POSITIVE, f64::max) / 4.0 + l2;
        let batched =
            Options { step: options.step.or(Some(steepest.min(f64::MAX).recip())), l1, ..options.clone() };
        let mut mean = |w: &[f64], batch: &[usize], gradient: &mut [f64]| {
            gradient.fill(0.0);
            let (share, mut value) = (1.0 / batch.len() as f64, 0.0);
            for &i in batch {
                let margin = self.signs[i] * (x.dot(i, w) + w.get(columns).unwrap_or(&0.0));
                let [tail, miss, _] = sigmoid(margin);
                value += share * (tail.ln_1p() - margin.min(0.0));
                x.add(i, -share * self.signs[i] * miss, gradient);
                gradient[columns..].iter_mut().for_each(|g| *g -= share * self.signs[i] * miss);
            }
            gradient.iter_mut().zip(&w[..columns]).for_each(|(g, w)| *g += l2 * w);
            value + 0.5 * l2 * w[..columns].iter().map(|w| w * w).sum::<f64>()
        };
        let run = minimize_sum(Sum::new(rows, &mut mean).monitor(monitor), w, &batched)
            .or_else(Failure::into_report)?;
        let whole = minimize(self, w, &Options { max_iterations: Some(0), max_evaluations: None, ..options });
        let whole = whole.or_else(Failure::into_report)?;
        let status = if whole.converged() { whole.status } else { run.status };
        Report { status, value: whole.value, gradient_norm: whole.gradient_norm, ..run }.checked()
    }
}

impl<R: Rows> Objective for Loss<R> {
    fn evaluate(&mut self, w: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.weighed_at.at_least(w.len()).copy_from_slice(w);
        let signs = std::mem::take(&mut self.signs);
        let loss = self.pass(w, gradient, TILE, |first, products, curvatures| {
            // One logarithm serves the tile: `excess` is Π (1 + tail) − 1.
            let (mut linear, mut excess) = (0.0, 0.0);
            for ((product, curvature), sign) in products.iter_mut().zip(curvatures).zip(&signs[first..]) {
                let margin = sign * *product;
                let [tail, miss, second] = sigmoid(margin);
                linear += 0.5 * (margin.abs() - margin);
                excess += tail + excess * tail;
                (*product, *curvature) = (-sign * miss, second);
            }
            linear + f64::ln_1p(excess)
        });
        self.signs = signs;
        self.values[0] = loss + 0.5 * self.l2 * w[..self.x.shape().1].iter().map(|w| w * w).sum::<f64>();
        Ok(self.values[0])
    }

    fn hessian(&mut self, w: &[f64]) -> Result<Hessian<'_>> {
        self.weigh(w)?;
        if self.values[0] < (1.0 - STALE_AFTER) * self.values[1] {
            self.approximation = Approximation::Stale;
        }
        if self.method != Method::Newton {
            return Ok(Hessian::Products);
        }
        self.form_gram(w.len(), f64::INFINITY);
        Ok(Hessian::Dense(&self.gram))
    }

    fn hessian_product(&mut self, _: &[f64], p: &[f64], product: &mut [f64]) -> Result<()> {
        let tile_len = if self.x.entries() >= LONG_ROW * self.x.shape().0 { 1 } else { TILE };
        self.pass(p, product, tile_len, |_, products, curvatures| {
            products.iter_mut().zip(&*curvatures).for_each(|(product, curvature)| *product *= curvature);
            0.0
        });
        Ok(())
    }

    fn has_preconditioner(&self) -> bool {
        matches!(self.method, Method::NewtonCg | Method::Lbfgs | Method::Cg)
    }

    fn precondition(&mut self, w: &[f64], r: &[f64], z: &mut [f64]) -> Result<()> {
        if matches!(self.approximation, Approximation::Stale) {
            self.weigh(w)?;
            (self.approximation, self.values[1]) = (self.approximate(w.len()), self.values[0]);
        }
        if let Approximation::Diagonal(inverse) = &self.approximation {
            threads::for_chunks(z, |range, z| range.zip(z).for_each(|(j, z)| *z = inverse[j] * r[j]));
        } else {
            z.copy_from_slice(r);
            self.factor.solve(z);
        }
        Ok(())
    }

    fn is_convex(&self) -> bool {
        true
    }
}
