//! The one line search: a scalar state machine that seeks the strong Wolfe conditions.
//!
//! Where values differ only by rounding, slopes alone decide, as in Hager and Zhang's approximate
//! conditions (2005). A value that is not finite means "too far". No threshold is absolute.

/// The share of the linear model's decrease that a step must achieve.
const ARMIJO: f64 = 1e-4;
const MOST_TRIALS: usize = 40;
/// The share of f that is put down to rounding.
pub(super) const NOISE: f64 = 1e-12;
/// A cubic needs a change in f of this many times the noise.
pub(super) const CUBIC_NOISE: f64 = 1e3;
/// A bracket that two trials have not shrunk to this share is bisected (Moré and Thuente, 1994).
const SHRINKAGE: f64 = 0.66;
/// An interpolated step keeps this share of the bracket from its near end.
const CLEARANCE: f64 = 1e-8;
/// A model's least point may lie this many times further than a blind step would go.
const MODEL_REACH: f64 = 25.0;
/// A rise of this many times the promised fall, which the far slope does not explain, is a cliff.
const CLIFF: f64 = 10.0;
/// What a quadratic misses grows as t² if only its curvature is wrong, and as t³ or t⁴ up the side of
/// a curved valley. This power parts the two.
const VALLEY_POWER: f64 = 2.5;

/// φ(step) = f(x + step d), and its derivative.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sample {
    pub step: f64,
    pub value: f64,
    pub slope: f64,
}

impl Sample {
    pub(super) fn is_finite(&self) -> bool {
        self.value.is_finite() && self.slope.is_finite()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Accept,
    Try(f64),
    Fail(Obstacle),
}

/// Why no step was acceptable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Obstacle {
    /// The slope changes sign between points that rounding cannot part.
    Resolution,
    /// Values and slopes disagree erratically.
    Noise,
    /// Values and slopes disagree steadily.
    WrongSlope,
    /// φ falls until it stops being finite.
    Wall,
}

#[derive(Default)]
pub(super) struct LineSearch {
    origin: Sample,
    /// The share of the first slope that may remain.
    flatness: f64,
    longest: f64,
    /// Values closer than this are taken to be equal.
    noise: f64,
    /// The lowest acceptable sample. φ falls from it towards `far`.
    near: Sample,
    far: Option<Sample>,
    /// The bracket's width after each of the last two trials.
    widths: [f64; 2],
    trials: usize,
    /// The latest secant slope that contradicts the derivative, and how often it has recurred.
    contradiction: (f64, usize),
}

impl LineSearch {
    /// A search from `value` and a negative `slope`, over steps up to `longest`.
    pub(super) fn new(value: f64, slope: f64, flatness: f64, longest: f64) -> Self {
        let (origin, noise) = (Sample { step: 0.0, value, slope }, NOISE * value.abs());
        Self { origin, flatness, longest, noise, near: origin, widths: [f64::INFINITY; 2], ..Self::default() }
    }

    /// Leaves changes of up to `noise` to the slopes too.
    pub(super) fn with_noise(self, noise: f64) -> Self {
        Self { noise: self.noise.max(noise), ..self }
    }

    /// Judges the latest trial. `resolution` gives the least change of step that moves x.
    #[inline]
    pub(super) fn judge(&mut self, trial: Sample, resolution: impl FnOnce() -> f64) -> Verdict {
        let is_low =
            trial.is_finite() && self.falls_enough(trial) && trial.value <= self.near.value + self.noise;
        let is_flat = trial.slope.abs() <= -self.flatness * self.origin.slope;
        if is_low && (is_flat || (trial.step >= self.longest && trial.slope < 0.0)) {
            return Verdict::Accept;
        }
        self.trials += 1;
        let previous = self.near;
        if !is_low {
            self.far = Some(trial);
        } else {
            if trial.slope * (trial.step - previous.step) > 0.0 {
                self.far = Some(previous);
            }
            self.near = trial;
        }
        let Some(far) = self.far else {
            let next = self.extrapolate(previous).min(self.longest);
            return if self.trials < MOST_TRIALS {
                Verdict::Try(next)
            } else {
                Verdict::Fail(Obstacle::Noise)
            };
        };
        if self.contradicts_slope(trial) {
            return Verdict::Fail(Obstacle::WrongSlope);
        }
        let next = self.interpolate(far);
        // Finding the resolution costs a pass over x, which a healthy search need not pay.
        let room = (next - self.near.step).abs().min((next - far.step).abs());
        let is_suspect = self.trials > 2 || room < 1e-3 * next;
        let is_cramped = room == 0.0 || (is_suspect && room < resolution());
        if is_cramped || self.trials >= MOST_TRIALS {
            Verdict::Fail(self.obstacle(far))
        } else {
            Verdict::Try(next)
        }
    }

    /// The decrease up to `end`. Below the noise, it is found from the slopes.
    pub(super) fn decrease(&self, end: Sample) -> f64 {
        let measured = self.origin.value - end.value;
        if measured.abs() > self.noise { measured } else { -0.5 * end.step * (self.origin.slope + end.slope) }
    }

    pub(super) fn first_slope(&self) -> f64 {
        self.origin.slope
    }

    /// Whether a point that need not be on the line is low enough to stand for the step.
    pub(super) fn clearly_falls(&self, trial: Sample) -> bool {
        trial.is_finite() && trial.value < self.origin.value - self.noise && self.falls_enough(trial)
    }

    /// If the first trial has run up the side of a curved valley: its height above the quadratic
    /// that is least at a step of one.
    #[inline]
    pub(super) fn valley_side(&self, trial: Sample) -> Option<f64> {
        let (Sample { value, slope, .. }, t) = (self.origin, trial.step);
        let excess = trial.value - value - slope * t * (1.0 - 0.5 * t);
        let has_risen = self.trials == 1 && trial.is_finite() && trial.value > value + self.noise;
        (has_risen && t * (trial.slope - (1.0 - t) * slope) > VALLEY_POWER * excess).then_some(excess)
    }

    fn falls_enough(&self, trial: Sample) -> bool {
        self.decrease(trial) >= -ARMIJO * trial.step * self.origin.slope
    }

    /// The next step while φ is still falling. The allowed growth squares, so any scale is soon met.
    fn extrapolate(&self, previous: Sample) -> f64 {
        let step = self.near.step;
        let growth = f64::from(1 << (1 << self.trials.min(4)));
        match self.minimizer(previous, self.near) {
            Some(next) if next > step => next.min(MODEL_REACH * growth * step),
            _ => growth * step,
        }
    }

    fn interpolate(&mut self, far: Sample) -> f64 {
        let (near, width) = (self.near, far.step - self.near.step);
        let is_slow = width.abs() > SHRINKAGE * self.widths[0];
        self.widths = [self.widths[1], width.abs()];
        let modelled = (far.is_finite() && !is_slow).then(|| self.minimizer(near, far)).flatten();
        match modelled.map(|next| (next - near.step) / width) {
            Some(share) if (0.0..1.0).contains(&share) => near.step + share.max(CLEARANCE) * width,
            // With no model, cut back by 4, 16, 64 and so on, or bisect the logarithm.
            _ if near.step == 0.0 => far.step / f64::from(1 << (2 * self.trials).min(20)),
            _ => near.step.sqrt() * far.step.sqrt(),
        }
    }

    /// Where a model through `a` and `b` is least. Each model is exact for a quadratic.
    fn minimizer(&self, a: Sample, b: Sample) -> Option<f64> {
        // On the unit interval, with the first slope as -1: φ(1) = rise and φ'(1) = slope.
        let (width, change) = (b.step - a.step, b.value - a.value);
        let (rise, slope) = (change / -(a.slope * width), b.slope / -a.slope);
        let power = (slope + 1.0) / (rise + 1.0);
        let share = if change.abs() <= CUBIC_NOISE * self.noise && slope > -1.0 {
            1.0 / (slope + 1.0)
        } else if rise > CLIFF && power < 1.0 {
            return None;
        } else if rise > 0.0 && power > 3.0 {
            // A cubic would creep down a steep wall; -t + c tᵖ does not.
            (slope + 1.0).powf(-1.0 / (power - 1.0))
        } else {
            let (square, cube) = (3.0 * rise + 2.0 - slope, slope - 1.0 - 2.0 * rise);
            1.0 / (square + (square * square + 3.0 * cube).sqrt())
        };
        (share >= 0.0 && share.is_finite()).then_some(a.step + share * width)
    }

    /// Whether shorter and shorter steps keep showing one secant slope, far from the derivative.
    fn contradicts_slope(&mut self, trial: Sample) -> bool {
        let (origin, (earlier, count)) = (self.origin, self.contradiction);
        let secant = (trial.value - origin.value) / trial.step;
        let is_clear = self.near.step == 0.0
            && (trial.slope / origin.slope - 1.0).abs() < 0.1
            && (trial.value - origin.value).abs() > 100.0 * self.noise;
        let recurs = is_clear && (secant / earlier - 1.0).abs() < 0.1;
        self.contradiction = (secant, if recurs { count + 1 } else { 0 });
        self.contradiction.1 >= 3
    }

    fn obstacle(&self, far: Sample) -> Obstacle {
        match far {
            _ if !far.is_finite() => Obstacle::Wall,
            _ if far.slope * self.near.slope <= 0.0 => Obstacle::Resolution,
            _ => Obstacle::Noise,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last verdict and sample, and the trials made.
    fn search(phi: impl Fn(f64) -> (f64, f64), mut step: f64, flatness: f64) -> (Verdict, Sample, usize) {
        let (value, slope) = phi(0.0);
        let mut search = LineSearch::new(value, slope, flatness, f64::INFINITY);
        for trials in 1.. {
            let sample = Sample { step, value: phi(step).0, slope: phi(step).1 };
            match search.judge(sample, || 1e-16) {
                Verdict::Try(next) => step = next,
                verdict => return (verdict, sample, trials),
            }
        }
        unreachable!()
    }

    #[test]
    fn a_quadratic_takes_one_interpolation() {
        for first in [0.1, 0.9, 7.0, 1e4] {
            let (verdict, end, trials) = search(|t| ((t - 3.0).powi(2), 2.0 * (t - 3.0)), first, 1e-9);
            assert_eq!((verdict, trials), (Verdict::Accept, 2), "{first}");
            assert!((end.step - 3.0).abs() < 1e-9);
        }
    }

    #[test]
    fn the_wolfe_conditions_hold_from_any_first_step() {
        let hump = |t: f64| (-t / (t * t + 2.0), (t * t - 2.0) / (t * t + 2.0).powi(2));
        let flat = |t: f64| (t + 0.004).powi(4) * (t - 1.996);
        let quintic = |t: f64| (flat(t), (t + 0.004).powi(3) * (5.0 * t - 7.98));
        let wall = |t: f64| (t.exp() - 5.0 * t, t.exp() - 5.0);
        for phi in [&hump as &dyn Fn(f64) -> (f64, f64), &quintic, &wall] {
            for first in [1e-12, 1e-3, 0.1, 10.0, 1e3, 1e12] {
                let ((verdict, end, _), (value, slope)) = (search(phi, first, 0.1), phi(0.0));
                assert_eq!(verdict, Verdict::Accept, "{first}");
                assert!(end.value <= value + ARMIJO * end.step * slope && end.slope.abs() <= -0.1 * slope);
            }
        }
    }

    #[test]
    fn slopes_decide_when_values_round_to_the_same() {
        let (verdict, end, _) = search(|t| (1e20 + (t - 3.0).powi(2), 2.0 * (t - 3.0)), 1.0, 0.01);
        assert!(verdict == Verdict::Accept && (end.step - 3.0).abs() < 0.03);
    }

    #[test]
    fn failures_name_their_cause() {
        assert_eq!(search(|t| (1.0 + t, -1.0), 1.0, 0.9).0, Verdict::Fail(Obstacle::WrongSlope));
        let cliff = |t: f64| (if t < 1.0 { -t } else { f64::NAN }, -1.0);
        assert_eq!(search(cliff, 3.0, 0.9).0, Verdict::Fail(Obstacle::Wall));
    }
}
