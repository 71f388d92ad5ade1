//! Measured motions between poses in the plane and in space.

use std::f64::consts::TAU;

use conjugo::least_squares::{Cost, Jacobians, Manifold, Parameters, Pose2, Pose3};

use crate::support::{cross, twist};

/// A pose of `N` numbers, as the measured motion from one block to another.
pub trait Motion<const N: usize>: Cost {
    const TAGS: [&str; 2];
    const IDENTITY: [f64; N];
    fn new(measured: [f64; N]) -> Self;
    fn manifold() -> impl Manifold + 'static;
    fn normalized(pose: [f64; N]) -> [f64; N];
    fn inverse(pose: [f64; N]) -> [f64; N];
    fn compose(a: [f64; N], b: [f64; N]) -> [f64; N];
    /// The residuals between two poses; any past [`Cost::residuals`] are zero.
    fn error(&self, a: &[f64], b: &[f64]) -> [f64; N];
}

/// x, y and the angle.
pub struct Planar([f64; 3]);

impl Planar {
    /// The residuals, with b's position in a's frame and a's sine and cosine.
    #[inline(always)]
    fn parts(&self, a: &[f64], b: &[f64]) -> ([f64; 3], [f64; 4]) {
        let ((s, c), x, y, turn) = (a[2].sin_cos(), b[0] - a[0], b[1] - a[1], b[2] - a[2] - self.0[2]);
        let (x, y) = (c * x + s * y, c * y - s * x);
        ([x - self.0[0], y - self.0[1], turn - TAU * (turn / TAU).round_ties_even()], [x, y, s, c])
    }
}

impl Motion<3> for Planar {
    const TAGS: [&str; 2] = ["VERTEX_SE2", "EDGE_SE2"];
    const IDENTITY: [f64; 3] = [0.0; 3];

    fn new(measured: [f64; 3]) -> Self {
        Self(measured)
    }

    fn manifold() -> impl Manifold + 'static {
        Pose2
    }

    fn normalized(pose: [f64; 3]) -> [f64; 3] {
        pose
    }

    fn inverse([x, y, angle]: [f64; 3]) -> [f64; 3] {
        Self::compose([0.0, 0.0, -angle], [-x, -y, 0.0])
    }

    fn compose(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
        let (s, c) = a[2].sin_cos();
        [a[0] + c * b[0] - s * b[1], a[1] + s * b[0] + c * b[1], a[2] + b[2]]
    }

    fn error(&self, a: &[f64], b: &[f64]) -> [f64; 3] {
        self.parts(a, b).0
    }
}

impl Cost for Planar {
    fn residuals(&self) -> usize {
        3
    }

    fn sizes(&self) -> &[usize] {
        &[3, 3]
    }

    #[inline(always)]
    fn evaluate(
        &self,
        x: &Parameters<'_>,
        r: &mut [f64],
        jacobians: &mut Jacobians<'_>,
    ) -> conjugo::Result<()> {
        let (error, [x, y, s, c]) = self.parts(&x[0], &x[1]);
        r.copy_from_slice(&error);
        if let Some(by_a) = jacobians.get(0) {
            by_a.copy_from_slice(&[-c, -s, y, s, -c, -x, 0.0, 0.0, -1.0]);
        }
        if let Some(by_b) = jacobians.get(1) {
            by_b.copy_from_slice(&[c, s, 0.0, -s, c, 0.0, 0.0, 0.0, 1.0]);
        }
        Ok(())
    }
}

/// x, y, z and a unit quaternion with its real part last.
pub struct Spatial([f64; 7]);

type Quaternion = ([f64; 3], f64);

#[inline(always)]
fn split(pose: &[f64]) -> ([f64; 3], Quaternion) {
    ([pose[0], pose[1], pose[2]], ([pose[3], pose[4], pose[5]], pose[6]))
}

#[inline(always)]
fn joined(t: [f64; 3], (v, w): Quaternion) -> [f64; 7] {
    [t[0], t[1], t[2], v[0], v[1], v[2], w]
}

#[inline(always)]
fn conjugate((v, w): Quaternion) -> Quaternion {
    ([-v[0], -v[1], -v[2]], w)
}

#[inline(always)]
fn product((a, s): Quaternion, (b, t): Quaternion) -> Quaternion {
    let c = cross(a, b);
    let part = |k: usize| s * b[k] + t * a[k] + c[k];
    ([part(0), part(1), part(2)], s * t - a[0] * b[0] - a[1] * b[1] - a[2] * b[2])
}

#[inline(always)]
fn rotate((v, w): Quaternion, u: [f64; 3]) -> [f64; 3] {
    twist(v, 2.0 * w, 2.0, u)
}

impl Motion<7> for Spatial {
    const TAGS: [&str; 2] = ["VERTEX_SE3:QUAT", "EDGE_SE3:QUAT"];
    const IDENTITY: [f64; 7] = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0];

    fn new(measured: [f64; 7]) -> Self {
        Self(measured)
    }

    fn manifold() -> impl Manifold + 'static {
        Pose3
    }

    fn normalized(mut pose: [f64; 7]) -> [f64; 7] {
        let norm = pose[3..].iter().map(|q| q * q).sum::<f64>().sqrt();
        pose[3..].iter_mut().for_each(|q| *q /= norm);
        pose
    }

    fn inverse(pose: [f64; 7]) -> [f64; 7] {
        let (t, q) = split(&pose);
        joined(rotate(conjugate(q), t.map(|t| -t)), conjugate(q))
    }

    fn compose(a: [f64; 7], b: [f64; 7]) -> [f64; 7] {
        let ((s, p), (t, q)) = (split(&a), split(&b));
        let t = rotate(p, t);
        joined([s[0] + t[0], s[1] + t[1], s[2] + t[2]], product(p, q))
    }

    #[inline(always)]
    fn error(&self, a: &[f64], b: &[f64]) -> [f64; 7] {
        let ((s, p), (t, q), (z, turn)) = (split(a), split(b), split(&self.0));
        let step = rotate(conjugate(p), [t[0] - s[0], t[1] - s[1], t[2] - s[2]]);
        let (v, _) = product(turn, product(conjugate(q), p));
        [step[0] - z[0], step[1] - z[1], step[2] - z[2], 2.0 * v[0], 2.0 * v[1], 2.0 * v[2], 0.0]
    }
}

impl Cost for Spatial {
    fn residuals(&self) -> usize {
        6
    }

    fn sizes(&self) -> &[usize] {
        &[7, 7]
    }

    #[inline(always)]
    fn evaluate(
        &self,
        x: &Parameters<'_>,
        r: &mut [f64],
        jacobians: &mut Jacobians<'_>,
    ) -> conjugo::Result<()> {
        r.copy_from_slice(&self.error(&x[0], &x[1])[..6]);
        if !jacobians.wanted() {
            return Ok(());
        }
        let ((s, p), (t, q), turn) = (split(&x[0]), split(&x[1]), split(&self.0).1);
        let (gap, back) = ([t[0] - s[0], t[1] - s[1], t[2] - s[2]], product(turn, conjugate(q)));
        let [mut by_a, mut by_b] = [[[0.0; 7]; 6]; 2];
        // Only turns of a unit quaternion matter, so a derivative u by the rotation vector is 2 u q.
        let lifted = |u: [f64; 3], q| product(([2.0 * u[0], 2.0 * u[1], 2.0 * u[2]], 0.0), q);
        for (i, unit) in [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]].into_iter().enumerate() {
            let axis = rotate(p, unit);
            by_a[i] = joined([-axis[0], -axis[1], -axis[2]], lifted(cross(axis, gap), p));
            by_b[i] = joined(axis, ([0.0; 3], 0.0));
            let (u, _) = product(product(conjugate(back), (unit, 0.0)), conjugate(p));
            by_a[3 + i] = joined([0.0; 3], lifted(u, p));
            by_b[3 + i] = joined([0.0; 3], lifted([-u[0], -u[1], -u[2]], q));
        }
        for (k, rows) in [by_a, by_b].iter().enumerate() {
            jacobians.get(k).into_iter().for_each(|jacobian| jacobian.copy_from_slice(rows.as_flattened()));
        }
        Ok(())
    }
}
