//! Logistic regression with an L2 penalty.

use super::callback::{Problem, minimize};
use super::direction::MAX_DENSE;
use super::features::{Dense, Features, Rows};
use super::loss::{CHEAP_PASS, Loss};
use super::outcome::{Failure, Report};
use crate::error::{Error, Result, require, require_finite};
use crate::options::{Method, Options};
use crate::report::Monitor;
use crate::runtime::Buffer;

/// The share of the loss that a fit by Newton's methods may leave, which is far below its sampling error.
const NEWTON_FTOL: f64 = 1e-6;
/// The share where another step costs next to nothing. It is still clear of the rounding in the loss
/// of badly centred features.
const CHEAP_FTOL: f64 = 3e-8;

/// The problem of minimising Σ log(1 + exp(−yᵢ (xᵢᵀw + b))) + l2 ‖w‖² / 2.
///
/// ```
/// use conjugo::Options;
/// use conjugo::minimize::{Features, Logistic};
///
/// let hours = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0];
/// let passed = [0.0, 0.0, 1.0, 0.0, 1.0, 0.0, 1.0, 1.0];
/// let mut w = [0.0; 2];
/// Logistic::new(Features::Dense(1, &hours), &passed).l2(0.0).fit(&mut w, &Options::default())?;
/// assert!((w[0] - 0.5940844).abs() < 1e-5 && (w[1] + 2.6733796).abs() < 1e-5);
/// # Ok::<(), conjugo::minimize::Failure>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Logistic<'a> {
    features: Features<'a>,
    labels: &'a [f64],
    l2: f64,
    intercept: bool,
}

impl<'a> Logistic<'a> {
    /// A model with an intercept and l2 = 1. The labels take two values; the larger is positive.
    pub fn new(features: impl Into<Features<'a>>, labels: &'a [f64]) -> Self {
        Self { features: features.into(), labels, l2: 1.0, intercept: true }
    }

    /// Sets the weight of the penalty.
    pub fn l2(self, l2: f64) -> Self {
        Self { l2, ..self }
    }

    /// Says whether there is an intercept b. No penalty applies to it.
    pub fn intercept(self, intercept: bool) -> Self {
        Self { intercept, ..self }
    }

    /// Writes a weight for each feature, then any intercept, into `w`. It starts from zero, or from
    /// `w` for a warm start. With `batch_size`, it runs gradient descent on the mean loss.
    pub fn fit(self, w: &mut [f64], options: &Options) -> Result<Report, Failure> {
        self.fit_watched(w, options, &mut |_: &crate::Progress<'_>| std::ops::ControlFlow::Continue(()))
    }

    /// As [`Logistic::fit`], showing each iteration to `monitor`.
    pub fn fit_watched(
        self,
        w: &mut [f64],
        options: &Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Report, Failure> {
        let fit = || match self.features {
            _ if options.is_distributed() => {
                Err(Error::Invalid("logistic regression cannot run across ranks".into()))
            }
            Features::Dense(columns, values) => {
                let (rows, given) = (self.labels.len(), values.len());
                require!(
                    rows.checked_mul(columns) == Some(given),
                    "{rows} labels need {rows} rows of {columns} features, but there are {given} values"
                );
                self.fit_rows(Dense { shape: (rows, columns), values }, w, options, monitor)
            }
            Features::Sparse(matrix) => self.fit_rows(matrix.to_csr()?.view(), w, options, monitor),
        };
        options.run(fit)?.checked()
    }

    fn fit_rows(
        self,
        x: impl Rows,
        w: &mut [f64],
        options: &Options,
        monitor: &mut dyn Monitor,
    ) -> Result<Report> {
        let ((rows, columns), l2) = (x.shape(), self.l2);
        let unknowns = columns + usize::from(self.intercept);
        require!(l2 >= 0.0 && l2.is_finite(), "l2 must be a finite number, zero or more, not {l2}");
        require!(self.labels.len() == rows, "there are {} labels, but {rows} samples", self.labels.len());
        require!(w.len() == unknowns, "the weights have {} entries, but {unknowns} are needed", w.len());
        let is_batched = options.batch_size.is_some_and(|size| size < rows);
        let method =
            options.method.unwrap_or(if is_batched { Method::GradientDescent } else { Method::NewtonCg });
        require!(
            method != Method::Newton || unknowns <= MAX_DENSE,
            "newton takes at most {MAX_DENSE} features"
        );
        let penalty = options.l1;
        let is_newton = matches!(method, Method::Newton | Method::NewtonCg) && options.l1 == 0.0;
        let ftol = if x.entries() > CHEAP_PASS { NEWTON_FTOL } else { CHEAP_FTOL };
        let options = Options {
            method: Some(method),
            ftol: options.ftol.or(is_newton.then_some(ftol)),
            l1_end: options.l1_end.or(Some(columns)),
            ..options.clone()
        };
        let mut loss = Loss::new(x, signs(self.labels)?, l2, method);
        let mut start = if options.warm_start { Buffer::copy_of(w) } else { Buffer::zeros(unknowns) };
        let outcome = if is_batched {
            loss.descend_in_batches(&mut start, options, monitor)
        } else {
            minimize(Problem::new(&mut loss).monitor(monitor), &mut start, &options)
        };
        let mut report = outcome.or_else(Failure::into_report)?;
        // One misplaced sample alone costs ln 2. With none, doubling the weights always gains.
        let is_separated =
            l2 == 0.0 && penalty == 0.0 && !is_batched && report.value < 0.5 * std::f64::consts::LN_2;
        if is_separated && report.status == crate::Status::Converged {
            report.status = crate::Status::Unbounded;
        }
        // A feature that is not finite spoils the first pass, so it is looked for only now.
        if !(report.value + report.gradient_norm).is_finite() || is_batched {
            for i in 0..rows {
                if let Some((j, value)) = x.row(i).find(|entry| !entry.1.is_finite()) {
                    return Err(Error::Invalid(format!("feature {j} of sample {i} is {value}")));
                }
            }
        }
        w.copy_from_slice(&start);
        Ok(report)
    }
}

/// The labels as ±1.
fn signs(labels: &[f64]) -> Result<Buffer<f64>> {
    require_finite("y", labels, labels.len())?;
    let first = labels.first().copied().unwrap_or_default();
    let Some(&second) = labels.iter().find(|&&label| label != first) else {
        return Err(Error::Invalid("the labels must take two values, but they are all the same".into()));
    };
    if labels.iter().fold(false, |any, &label| any | ((label != first) & (label != second))) {
        let third = labels.iter().find(|&&label| label != first && label != second).unwrap_or(&first);
        return Err(Error::Invalid(format!(
            "the labels must take two values, not {first}, {second} and {third}"
        )));
    }
    let positive = first.max(second);
    Ok(Buffer::map_of(labels, |&label| if label == positive { 1.0 } else { -1.0 }))
}
