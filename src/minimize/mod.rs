//! Minimisation of smooth functions: gradient descent, nonlinear CG, BFGS, L-BFGS and Newton.
//!
//! ```
//! use conjugo::{Options, minimize::minimize};
//!
//! let mut rosenbrock = |x: &[f64], gradient: &mut [f64]| {
//!     let (a, b) = (1.0 - x[0], x[1] - x[0] * x[0]);
//!     gradient.copy_from_slice(&[-2.0 * a - 400.0 * x[0] * b, 200.0 * b]);
//!     a * a + 100.0 * b * b
//! };
//! let mut x = [-1.2, 1.0];
//! let report = minimize(&mut rosenbrock, &mut x, &Options::default())?;
//! assert!(report.value < 1e-16 && (x[0] - 1.0).abs() < 1e-8);
//! # Ok::<(), conjugo::minimize::Failure>(())
//! ```
//!
//! A run that stops short is a [`Failure`], so `?` never lets an unchecked answer through; `x` then
//! holds the best point seen. [`Problem`] adds bounds and a monitor, [`Minimizer`] leaves the loop
//! to the caller, and [`Options::method`](crate::Options::method) chooses the method.

// Each layer uses only those above it.
mod objective;
mod outcome;

mod history;
mod kernels;
mod line_search;
mod region;
mod stopping;

mod points;

mod direction;

mod course;
mod descent;
mod domain;
mod doubt;

mod budget;
mod differences;
mod metered;
mod setup;

mod ask_tell;
mod callback;
mod terms;

mod features;
mod logistic;
mod loss;

pub use ask_tell::Minimizer;
pub use callback::{Problem, minimize};
pub use differences::{Mismatch, check_gradient};
pub use features::Features;
pub use logistic::Logistic;
pub use objective::{Hessian, Objective, ValueOnly};
pub use outcome::{Failure, Report, stop};
pub use terms::{Sum, Terms, minimize_sum};
