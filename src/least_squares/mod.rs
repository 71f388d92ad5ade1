//! Nonlinear least squares: the x that minimises ½ Σ rᵢ(x)².
//!
//! A [`Problem`] has one function for all its residuals, with a dense, sparse or matrix-free
//! Jacobian, or none. [`Blocks`] has many small functions over blocks of parameters.
//!
//! ```
//! use conjugo::{Options, least_squares::curve_fit};
//!
//! let (t, y) = ([0.0, 1.0, 2.0, 3.0], [1.0, 3.0, 2.0, 5.0]);
//! let mut p = [0.0, 0.0];
//! let statistics = curve_fit(|t: &f64, p| p[0] + p[1] * t, &t, &y, &mut p, &Options::default())?;
//! assert!((p[1] - 1.1).abs() < 1e-9 && (statistics.standard_errors[1] - 0.519615).abs() < 1e-6);
//! # Ok::<(), conjugo::least_squares::FitError>(())
//! ```

mod blocks;
mod dense;
mod difference;
mod driver;
mod fit;
mod function;
mod inner;
mod linear;
mod local;
mod loss;
mod model;
mod problem;
mod products;
mod sparse;
mod statistics;
mod system;
mod trust;

pub use blocks::{
    Angle, Blocks, Cost, Jacobians, Manifold, ParameterId, Parameters, Pose2, Pose3, Quaternion, ResidualId,
};
pub use fit::{Fit, FitError};
pub use linear::linear;
pub use loss::Loss;
pub use problem::{Problem, Residuals, curve_fit};
pub use statistics::Statistics;
