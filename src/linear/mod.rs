//! The linear solver: checked input, the choice of preconditioner, and verified answers.

mod assembled;
mod choice;
mod cost;
mod fixed;
mod method;
mod null_space;
mod problem;
mod run;
mod solver;
mod system;
mod watch;

pub use problem::Problem;
pub use solver::{Description, Solver, solve};
