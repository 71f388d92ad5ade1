//! Parameter blocks that do not live in a flat space.

use std::f64::consts::TAU;

use crate::error::Result;

/// How a block moves. Costs give derivatives by its stored values; the solver applies the chain rule.
pub trait Manifold: Send + Sync {
    /// The numbers that are stored, and the dimension of a step.
    fn sizes(&self) -> (usize, usize);
    /// Writes x ⊞ δ.
    fn plus(&self, x: &[f64], delta: &[f64], out: &mut [f64]) -> Result<()>;
    /// Writes the derivative of x ⊞ δ by δ at zero, by rows. `out` arrives as zeros.
    fn plus_jacobian(&self, x: &[f64], out: &mut [f64]) -> Result<()>;
}

/// An angle in radians, kept within ±π.
pub struct Angle;
/// A unit quaternion (x, y, z, w). A step is a rotation vector, applied on the left.
pub struct Quaternion;
/// x, y and an [`Angle`].
pub struct Pose2;
/// x, y, z and a [`Quaternion`].
pub struct Pose3;

/// Declares a manifold of `$flat` plain numbers followed by a rotation.
macro_rules! rotations {
    ($($name:ident: $flat:literal, $sizes:expr, $turn:ident, $slope:ident;)+) => {$(
        impl Manifold for $name {
            fn sizes(&self) -> (usize, usize) {
                $sizes
            }

            fn plus(&self, x: &[f64], delta: &[f64], out: &mut [f64]) -> Result<()> {
                out[..$flat].iter_mut().enumerate().for_each(|(k, out)| *out = x[k] + delta[k]);
                $turn(&x[$flat..], &delta[$flat..], &mut out[$flat..]);
                Ok(())
            }

            fn plus_jacobian(&self, x: &[f64], out: &mut [f64]) -> Result<()> {
                let width = self.sizes().1;
                out.iter_mut().step_by(width + 1).take($flat).for_each(|one| *one = 1.0);
                for (row, slope) in out.chunks_mut(width).skip($flat).zip($slope(&x[$flat..])) {
                    row[$flat..].copy_from_slice(&slope);
                }
                Ok(())
            }
        }
    )+};
}

rotations! {
    Angle: 0, (1, 1), turn_angle, angle_slope;
    Pose2: 2, (3, 3), turn_angle, angle_slope;
    Quaternion: 0, (4, 3), turn_quaternion, quaternion_slope;
    Pose3: 3, (7, 6), turn_quaternion, quaternion_slope;
}

fn turn_angle(x: &[f64], delta: &[f64], out: &mut [f64]) {
    let angle = x[0] + delta[0];
    out[0] = if angle.abs() <= 0.5 * TAU { angle } else { angle - TAU * (angle / TAU).round() };
}

fn angle_slope(_: &[f64]) -> [[f64; 1]; 1] {
    [[1.0]]
}

fn turn_quaternion(q: &[f64], delta: &[f64], out: &mut [f64]) {
    let angle = delta.iter().map(|d| d * d).sum::<f64>().sqrt();
    let (sin, cos) = (0.5 * angle).sin_cos();
    let along = if angle > 0.0 { 2.0 * sin / angle } else { 1.0 };
    for ((out, q), slope) in out.iter_mut().zip(q).zip(quaternion_slope(q)) {
        *out = cos * q + along * slope.iter().zip(delta).map(|(s, d)| s * d).sum::<f64>();
    }
}

fn quaternion_slope(q: &[f64]) -> [[f64; 3]; 4] {
    let [x, y, z, w] = [0, 1, 2, 3].map(|k| 0.5 * q[k]);
    [[w, z, -y], [-z, w, x], [y, -x, w], [-x, -y, -z]]
}
