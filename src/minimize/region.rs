//! Box bounds and the L1 penalty.
//!
//! Both put edges on each axis: the bounds, and a kink at zero. Between its edges f is smooth. An
//! unknown that presses on an edge is held there, the method works on the others, and its step is
//! projected back between the edges, so the line search sees one smooth, straight piece.

use super::kernels::{Heading, Share, heading_terms, pass, scan, whole};
use crate::error::{Result, require};
use crate::options::Options;
use crate::runtime::{Buffer, ranks};
use crate::space::{Host, Space};

/// The part of the descent that knows about edges. Each result is reduced over the ranks, except from
/// the methods named `own`.
pub(super) trait Region<S: Space> {
    /// trial ← x + step d, stopping exactly on edges. Returns ‖trial − x‖∞.
    fn own_step(&self, x: &S::Vector, step: f64, d: &S::Vector, trial: &mut S::Vector) -> f64;

    /// At an x that was reached along d: the penalty, the slope, and the size of the steepest slope.
    fn own_measure(&self, x: &S::Vector, g: &S::Vector, d: &S::Vector) -> [f64; 3];

    /// Makes the old gradient equal the new one where x did not move, so that their difference y
    /// describes the free unknowns alone. Returns sᵀy / yᵀy.
    fn restrict(&self, x: [&S::Vector; 2], g: &S::Vector, old_g: &mut S::Vector) -> f64;

    /// Holds the unknowns that a gradient step of length `reach` would leave on an edge, and writes
    /// the steepest slope of the others into `v`.
    fn hold(&mut self, x: &S::Vector, g: &S::Vector, reach: f64, v: &mut S::Vector);

    /// Multiplies the penalty by `scale`.
    fn rescale(&mut self, scale: f64);

    /// Zeroes the held entries.
    fn mask(&self, v: &mut S::Vector);

    /// Bends d so that `step` along it crosses no edge, and takes held unknowns to theirs. Returns
    /// it with the longest step that crosses none.
    fn confine(&self, x: &S::Vector, g: &S::Vector, step: f64, d: &mut S::Vector) -> (Heading, f64);
}

/// Each unknown's bounds and penalty weight.
pub(super) struct Edges {
    lower: Buffer<f64>,
    upper: Buffer<f64>,
    weight: Buffer<f64>,
    /// One for a free unknown, zero for a held one.
    free: Buffer<f64>,
}

/// The lower and upper bounds; an empty slice stands for none.
pub(super) type Bounds<'a> = [&'a [f64]; 2];

/// The bounds of unknown `i`.
pub(super) fn interval([lower, upper]: Bounds<'_>, i: usize) -> (f64, f64) {
    (lower.get(i).copied().unwrap_or(f64::NEG_INFINITY), upper.get(i).copied().unwrap_or(f64::INFINITY))
}

/// Refuses bounds of the wrong size, and those that no number satisfies.
pub(super) fn check(bounds: Bounds<'_>, n: usize) -> Result<()> {
    for (name, given) in [("lower", bounds[0].len()), ("upper", bounds[1].len())] {
        require!(given == 0 || given == n, "there are {given} {name} bounds, but {n} unknowns");
    }
    for i in 0..bounds[0].len().max(bounds[1].len()) {
        let (lower, upper) = interval(bounds, i);
        require!(!lower.is_nan() && !upper.is_nan(), "a bound on x[{i}] is NaN");
        require!(lower <= upper, "the bounds on x[{i}] are crossed: lower {lower} is above upper {upper}");
        require!(lower < f64::INFINITY && upper > f64::NEG_INFINITY, "the bounds on x[{i}] are both {lower}");
    }
    Ok(())
}

impl Edges {
    /// Checks the bounds and the penalty, and moves `x` inside. None if there are no edges.
    pub(super) fn new(
        bounds: Bounds<'_>,
        options: &Options,
        share: Share,
        x: &mut [f64],
    ) -> Result<Option<Self>> {
        let Share { first, len: n, total } = share;
        check(bounds, n)?;
        let penalised = options.l1_start..options.l1_end.unwrap_or(total);
        require!(
            penalised.start <= penalised.end && penalised.end <= total,
            "l1_start and l1_end give {penalised:?}, which is not a range of the {total} unknowns"
        );
        if options.l1 == 0.0
            && !ranks::any(bounds.iter().any(|side| side.iter().any(|bound| bound.is_finite())))
        {
            return Ok(None);
        }
        let (lower, upper) =
            (Buffer::from_fn(n, |i| interval(bounds, i).0), Buffer::from_fn(n, |i| interval(bounds, i).1));
        x.iter_mut()
            .zip(lower.iter().zip(&*upper))
            .for_each(|(x, (&lower, &upper))| *x = x.clamp(lower, upper));
        let weight = Buffer::from_fn(n, |i| if penalised.contains(&(first + i)) { options.l1 } else { 0.0 });
        Ok(Some(Self { lower, upper, weight, free: Buffer::scratch(n) }))
    }
}

/// One unknown: its value, bounds and penalty weight.
#[derive(Clone, Copy)]
struct Axis(f64, f64, f64, f64);

impl Axis {
    /// The first edge met when moving with the sign of `d`.
    #[inline(always)]
    fn edge(self, d: f64) -> f64 {
        let Self(x, lower, upper, weight) = self;
        let bound = if d > 0.0 { upper } else { lower };
        let crosses_zero = (weight > 0.0) & (((x > 0.0) & (bound < 0.0)) | ((x < 0.0) & (bound > 0.0)));
        if crosses_zero { 0.0 } else { bound }
    }

    /// The one-sided derivative along which f falls, or zero if it falls in neither direction.
    #[inline(always)]
    fn steepest(self, g: f64) -> f64 {
        let Self(x, lower, upper, weight) = self;
        let right = g + if x >= 0.0 { weight } else { -weight };
        let left = g + if x > 0.0 { weight } else { -weight };
        let otherwise = if (left > 0.0) & (x > lower) { left } else { 0.0 };
        if (right < 0.0) & (x < upper) { right } else { otherwise }
    }

    #[inline(always)]
    fn is_on_edge(self) -> bool {
        let Self(x, lower, upper, weight) = self;
        (x <= lower) | (x >= upper) | ((x == 0.0) & (weight > 0.0))
    }

    /// `d`, or less if `step` along it would cross an edge.
    #[inline(always)]
    fn shortened(self, d: f64, step: f64) -> f64 {
        let room = (self.edge(d) - self.0) / step;
        if room.abs() < d.abs() { room } else { d }
    }
}

impl Region<Host> for Edges {
    fn own_step(&self, x: &[f64], step: f64, d: &[f64], trial: &mut [f64]) -> f64 {
        let term = move |[x, l, u, w, d]: [f64; 5], trial: &mut f64| {
            let edge = Axis(x, l, u, w).edge(d);
            let arrives = (d != 0.0) & ((step * d).abs() >= (1.0 - 8.0 * f64::EPSILON) * (edge - x).abs());
            *trial = if arrives { edge } else { x + step * d };
            ([], (*trial - x).abs())
        };
        pass([x, &self.lower, &self.upper, &self.weight, d], trial, term).1
    }

    fn own_measure(&self, x: &[f64], g: &[f64], d: &[f64]) -> [f64; 3] {
        let term = |[x, l, u, w, g, d]: [f64; 6]| {
            let side = if x == 0.0 { -d } else { x };
            ([w * x.abs(), (g + w.copysign(side)) * d], Axis(x, l, u, w).steepest(g).abs())
        };
        let ([penalty, slope], norm) = scan([x, &self.lower, &self.upper, &self.weight, g, d], term);
        [penalty, slope, norm]
    }

    fn restrict(&self, [x, old_x]: [&[f64]; 2], g: &[f64], old_g: &mut [f64]) -> f64 {
        let term = |[x, old_x, g]: [f64; 3], old_g: &mut f64| {
            *old_g = if x == old_x { g } else { *old_g };
            let y = g - *old_g;
            ([(x - old_x) * y, y * y], 0.0)
        };
        let [sy, yy] = ranks::sum(pass([x, old_x, g], old_g, term).0);
        sy / yy
    }

    fn hold(&mut self, x: &[f64], g: &[f64], reach: f64, v: &mut [f64]) {
        let term = move |[x, l, u, w, g]: [f64; 5], free: &mut f64| {
            let axis = Axis(x, l, u, w);
            let v = axis.steepest(g);
            let is_held =
                if v == 0.0 { axis.is_on_edge() } else { (reach * v).abs() > (axis.edge(-v) - x).abs() };
            *free = if is_held { 0.0 } else { 1.0 };
            ([], 0.0)
        };
        pass([x, &self.lower, &self.upper, &self.weight, g], &mut self.free, term);
        pass([x, &self.lower, &self.upper, &self.weight, g, &self.free], v, |[x, l, u, w, g, free], v| {
            *v = free * Axis(x, l, u, w).steepest(g);
            ([], 0.0)
        });
    }

    fn rescale(&mut self, scale: f64) {
        self.weight.iter_mut().for_each(|weight| *weight *= scale);
    }

    fn mask(&self, v: &mut [f64]) {
        pass([&self.free], v, |[free], v| {
            *v *= free;
            ([], 0.0)
        });
    }

    fn confine(&self, x: &[f64], g: &[f64], step: f64, d: &mut [f64]) -> (Heading, f64) {
        let inputs = [x, &self.lower, &self.upper, &self.weight, g, &self.free];
        let (projected_slope, _) = pass(inputs, d, move |[x, l, u, w, g, free], d| {
            let axis = Axis(x, l, u, w);
            let v = axis.steepest(g);
            let wanted = if free == 0.0 { (axis.edge(-v) - x) / step } else { *d };
            // An unknown leaves an edge only downhill.
            *d = if axis.is_on_edge() & ((v == 0.0) | (wanted * v >= 0.0)) { 0.0 } else { wanted };
            ([v * axis.shortened(*d, step)], 0.0)
        });
        // Where projection would turn d uphill, the step ends at the first edge instead.
        let projects = ranks::sum(projected_slope)[0] < 0.0;
        let heading = pass(inputs, d, move |[x, l, u, w, g, _], d| {
            let axis = Axis(x, l, u, w);
            *d = if projects { axis.shortened(*d, step) } else { *d };
            heading_terms(axis.steepest(g), *d)
        });
        let haste = |[x, l, u, w, d]: [f64; 5]| ([], (d / (Axis(x, l, u, w).edge(d) - x)).abs());
        let [haste] = ranks::max([scan([x, &self.lower, &self.upper, &self.weight, d], haste).1]);
        (whole(heading).into(), haste.recip())
    }
}
