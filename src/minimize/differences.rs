//! Gradients from values alone, and a check of the caller's gradient against them.

use std::fmt;

use super::objective::Objective;
use super::region::{self, Bounds, interval};
use crate::error::{Result, require, require_finite};
use crate::runtime::{self, Buffer};

/// The step, as a share of an unknown's scale, that balances a three-point formula's two errors.
const STEP: f64 = 6e-6;

/// The slope and curvature of the parabola through f at x and at two points near it on one axis.
#[derive(Clone, Copy, Default)]
struct Parabola {
    slope: f64,
    curvature: f64,
    /// The step used, and the largest change in f.
    step: f64,
    change: f64,
}

/// Probes axis `i` of `x`, where f is `value`. No probe leaves the bounds, and one that finds f
/// not finite is replaced by one on the other side.
fn parabola(
    f: &mut impl FnMut(&[f64]) -> Result<f64>,
    (x, value): (&mut [f64], f64),
    (i, bounds): (usize, Bounds<'_>),
    step: f64,
) -> Result<Parabola> {
    let (centre, (lower, upper)) = (x[i], interval(bounds, i));
    let room = (upper - centre).max(centre - lower);
    let h = step.min(0.5 * room) * if upper - centre == room { 1.0 } else { -1.0 };
    let mut found = [(0.0, 0.0); 2];
    let mut count = 0;
    for offset in [h, -h, 2.0 * h, -2.0 * h] {
        let probe = centre + offset;
        if count < 2 && probe != centre && probe.is_finite() && (lower..=upper).contains(&probe) {
            x[i] = probe;
            let change = f(x).map(|there| there - value);
            x[i] = centre;
            found[count] = (probe - centre, change?);
            count += usize::from(found[count].1.is_finite());
        }
    }
    let [(a, fa), (b, fb)] = found;
    if count < 2 || a == b {
        // Either the bounds leave no room, or f is not finite on both sides.
        return Ok(Parabola {
            slope: if fa.is_finite() && fb.is_finite() { 0.0 } else { f64::NAN },
            ..Parabola::default()
        });
    }
    let half_curvature = (fa / a - fb / b) / (a - b);
    let change = fa.abs().max(fb.abs());
    Ok(Parabola {
        slope: fa / a - half_curvature * a,
        curvature: 2.0 * half_curvature,
        step: h.abs(),
        change,
    })
}

/// Each unknown's first scale: its own size, or else the largest one's.
fn first_scales(x: &[f64]) -> Buffer<f64> {
    let largest = x.iter().fold(0.0, |largest: f64, x| largest.max(x.abs()));
    Buffer::map_of(x, |x| [x.abs(), largest].into_iter().find(|&size| size > 0.0).unwrap_or(1.0))
}

/// Three-point differences, whose steps follow each unknown's scale as the curvature reveals it.
pub(super) struct Differences {
    scales: Buffer<f64>,
    probe: Buffer<f64>,
}

impl Differences {
    pub(super) fn new(start: &[f64]) -> Self {
        Self { scales: first_scales(start), probe: Buffer::scratch(start.len()) }
    }

    pub(super) fn gradient(
        &mut self,
        mut f: impl FnMut(&[f64]) -> Result<f64>,
        (x, value): (&[f64], f64),
        bounds: Bounds<'_>,
        gradient: &mut [f64],
    ) -> Result<()> {
        self.probe.copy_from_slice(x);
        for (i, (slope, scale)) in gradient.iter_mut().zip(self.scales.iter_mut()).enumerate() {
            let mut fit = Parabola::default();
            // A step that f does not notice says nothing, so it is lengthened.
            for growth in [1.0, 1e3, 1e6, 1e12] {
                let step = growth * STEP * scale.max(1e-3 * x[i].abs());
                let longer = parabola(&mut f, (&mut self.probe, value), (i, bounds), step)?;
                if growth > 1.0 && longer.slope.is_nan() {
                    break;
                }
                fit = longer;
                if fit.change > 8.0 * f64::EPSILON * value.abs() || fit.step < step {
                    break;
                }
            }
            *slope = fit.slope;
            // The distance over which the curvature changes f by its own size.
            let natural = (value / fit.curvature).abs().sqrt();
            if natural.is_finite() {
                *scale = natural.clamp(0.1 * *scale, (10.0 * *scale).min(scale.max(x[i].abs())));
            }
        }
        Ok(())
    }
}

/// A component of a gradient that differences contradict.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mismatch {
    /// Which component, counted from zero.
    pub index: usize,
    /// What the objective gave.
    pub given: f64,
    /// What differences give.
    pub estimate: f64,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "gradient[{}] is {:.6e}, but differences give {:.6e}",
            self.index, self.given, self.estimate
        )
    }
}

/// The components of the gradient at `x` that differences contradict, in order; none if it is right.
///
/// A component is reported if steps of several lengths all disagree with it by more than their own
/// error. Probes stay within `lower` and `upper`, either of which may be empty.
///
/// ```
/// let mut f = |x: &[f64], g: &mut [f64]| {
///     g.copy_from_slice(&[2.0 * x[0], x[1]]);
///     x[0] * x[0] + x[1] * x[1]
/// };
/// let wrong = conjugo::minimize::check_gradient(&mut f, &[1.0, 2.0], &[], &[])?;
/// assert_eq!((wrong.len(), wrong[0].index), (1, 1));
/// # Ok::<(), conjugo::Error>(())
/// ```
pub fn check_gradient(
    objective: &mut dyn Objective,
    x: &[f64],
    lower: &[f64],
    upper: &[f64],
) -> Result<Vec<Mismatch>> {
    let (n, bounds) = (x.len(), [lower, upper]);
    require_finite("x", x, n)?;
    region::check(bounds, n)?;
    require!(objective.has_gradient(), "there is no gradient to check");
    for (i, x) in x.iter().enumerate() {
        let (lower, upper) = interval(bounds, i);
        require!((lower..=upper).contains(x), "x[{i}] is outside its bounds");
    }
    runtime::run(0, || {
        let (mut gradient, mut unused, mut probe) = (Buffer::zeros(n), Buffer::zeros(n), Buffer::copy_of(x));
        let value = objective.evaluate(x, &mut gradient)?;
        require!(value.is_finite(), "f is {value} at x");
        let (mut f, mut mismatches) = (|x: &[f64]| objective.evaluate(x, &mut unused), Vec::new());
        'components: for (index, (&given, scale)) in gradient.iter().zip(&*first_scales(x)).enumerate() {
            // The estimate whose error seems least, and that error.
            let mut best = (f64::NAN, f64::INFINITY);
            for share in [1.0, 1e-3, 1e3, 1e-6, 1e6] {
                let mut fit = |step| parabola(&mut f, (&mut probe, value), (index, bounds), step);
                let coarse = fit(share * STEP * scale)?;
                let fine = fit(0.5 * coarse.step)?;
                let rounding = 16.0 * f64::EPSILON * (value.abs() + fine.change) / fine.step;
                let error = 2.0 * (coarse.slope - fine.slope).abs() + rounding;
                if (given - fine.slope).abs() <= 1e-6 * fine.slope.abs() {
                    continue 'components;
                }
                best = if error < best.1 { (fine.slope, error) } else { best };
            }
            if !given.is_finite() || (given - best.0).abs() > 10.0 * best.1 + 1e-6 * best.0.abs() {
                mismatches.push(Mismatch { index, given, estimate: best.0 });
            }
        }
        Ok(mismatches)
    })
}
