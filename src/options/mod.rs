//! The one table of options, behind Rust, C, Python, the command and the manual.

mod choices;
mod value;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

pub use self::choices::*;
use self::value::Value;
use crate::error::{Error, Result, require};
use crate::runtime::{self, Communicator, MAX_THREADS, ranks};

/// One row of the table of options.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct OptionInfo {
    /// The name that [`Options::set`] takes.
    pub name: &'static str,
    /// The default, as [`Options::set`] would take it.
    pub default: &'static str,
    /// What the option does.
    pub help: &'static str,
    /// Describes the valid values.
    pub expected: fn() -> String,
}

/// Declares [`Options`] and everything that lists its fields.
macro_rules! options {
    ($($(#[doc = $help:literal])+ $name:ident: $type:ty = $default:expr, $text:literal;)+) => {
        /// Settings for a run. The defaults are meant to be kept.
        ///
        /// ```
        /// use conjugo::Options;
        ///
        /// let mut options = Options { rtol: 1e-10, ..Options::default() };
        /// options.set("preconditioner", "jacobi")?;
        /// # Ok::<(), conjugo::Error>(())
        /// ```
        #[derive(Clone, Debug, PartialEq)]
        pub struct Options {
            $($(#[doc = $help])+ pub $name: $type,)+
            /// Spreads a run over several processes, each of which makes the same calls with the same
            /// options and its own part of every vector.
            pub communicator: Option<Arc<dyn Communicator>>,
        }

        impl Default for Options {
            fn default() -> Self {
                Self { $($name: $default,)+ communicator: None }
            }
        }

        impl Options {
            /// Every option's name, default and description.
            pub const TABLE: &[OptionInfo] = &[$(OptionInfo {
                name: stringify!($name),
                default: $text,
                help: concat!($($help),+).trim_ascii(),
                expected: <$type>::expected,
            }),+];

            /// Sets one option from its name and the text of its value.
            pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
                match name {
                    $(stringify!($name) => self.$name = parse(name, value)?,)+
                    _ => return Err(unknown(name)),
                }
                Ok(())
            }

            fn check_each(&self) -> Result<()> {
                $(require!(
                    self.$name.is_valid(),
                    "option {} must be {}, not {:?}", stringify!($name), <$type>::expected(), self.$name
                );)+
                Ok(())
            }
        }
    };
}

options! {
    /// A linear solve has converged when ‖b − Ax‖ ≤ rtol ‖b‖, and the same holds with each row
    /// divided by its diagonal entry.
    rtol: f64 = 1e-8, "1e-8";
    /// A linear solve has also converged when ‖b − Ax‖ ≤ atol.
    atol: f64 = 0.0, "0";
    /// The most iterations to take. Automatic: for a linear solve, 10 per unknown and at least 1000;
    /// for a minimisation, 100,000.
    max_iterations: Option<usize> = None, "auto";
    /// The preconditioner, unless the caller gives their own.
    preconditioner: Preconditioner = Preconditioner::Auto, "auto";
    /// Start a linear solve from the given x instead of zero.
    warm_start: bool = false, "false";
    /// For a singular matrix, drop the part of b that no x can match and solve for the rest.
    project_rhs: bool = false, "false";
    /// Unknowns per mesh node, numbered node by node. Automatic: found from the matrix.
    block_size: Option<usize> = None, "auto";
    /// The most calls that an optimiser makes of the function. Automatic: no limit but the iterations'.
    max_evaluations: Option<usize> = None, "auto";
    /// The most time that an optimiser takes. Automatic: no limit.
    max_seconds: Option<f64> = None, "auto";
    /// The method of minimisation. Automatic: lbfgs; newton-cg for logistic regression, and
    /// gradient-descent for a sum of terms.
    method: Option<Method> = None, "auto";
    /// A minimisation has converged when no entry of the projected gradient exceeds this.
    /// Automatic: ftol decides instead, whatever the units of f and x.
    gtol: Option<f64> = None, "auto";
    /// The pairs that L-BFGS keeps. Automatic: all of them for up to 30 unknowns, then 6, rising to 10
    /// from 160 unknowns.
    memory: Option<usize> = None, "auto";
    /// The formula of nonlinear CG.
    cg_formula: CgFormula = CgFormula::HagerZhang, "hz";
    /// Restart nonlinear CG after this many steps. Automatic: only when conjugacy is lost.
    cg_restart: Option<usize> = None, "auto";
    /// A line search ends when at most this share of the slope remains. Automatic: 0.4 for
    /// nonlinear CG, 0.5 for steepest descent, and 0.9 for the other methods.
    wolfe: Option<f64> = None, "auto";
    /// Adds this weight times the sum of |x| to the function that is minimised.
    l1: f64 = 0.0, "0";
    /// The first unknown that l1 applies to, counted from zero.
    l1_start: usize = 0, "0";
    /// The unknown after the last that l1 applies to. Automatic: the end.
    l1_end: Option<usize> = None, "auto";
    /// Gradient descent's step. Automatic: found by the line search, and kept while it is acceptable.
    step: Option<f64> = None, "auto";
    /// After k updates the step is step / (1 + step_decay k) ^ step_power.
    step_decay: f64 = 0.0, "0";
    /// The power in the schedule of step_decay.
    step_power: f64 = 1.0, "1";
    /// Each call of the function sees a new batch of a stream, for gradient descent with a given step.
    stochastic: bool = false, "false";
    /// The terms of a sum in each batch. Automatic: all of them.
    batch_size: Option<usize> = None, "auto";
    /// The most passes over the terms of a sum. Automatic: 10, or no limit for one full batch.
    passes: Option<usize> = None, "auto";
    /// The seed for shuffling the terms of a sum.
    seed: usize = 0, "0";
    /// The method of least squares.
    fit_method: FitMethod = FitMethod::LevenbergMarquardt, "lm";
    /// Least squares has converged when no step can lower the cost by more than this share of it.
    /// Automatic: rounding error for a dense problem, and looser for a large one.
    /// A minimisation without gtol has converged when steps keep gaining less than this share of f.
    /// Automatic: 1e-12, or 1e-6 for logistic regression by Newton's methods.
    ftol: Option<f64> = None, "auto";
    /// Least squares has also converged when the next step changes no parameter by more than this
    /// share of it. Automatic: rounding error.
    xtol: Option<f64> = None, "auto";
    /// Threads to use. Zero: CONJUGO_NUM_THREADS, or else every CPU that the process may use; ranks that
    /// may use the same CPUs divide them.
    threads: usize = 0, "0";
}

impl Options {
    /// Refuses values that [`Options::set`] would have refused.
    pub(crate) fn check(&self) -> Result<()> {
        require!(self.threads <= MAX_THREADS, "option threads must be at most {MAX_THREADS}");
        require!(self.block_size != Some(0), "option block_size must be at least 1");
        self.check_each()
    }

    /// Whether there is more than one rank.
    pub(crate) fn is_distributed(&self) -> bool {
        self.communicator.as_ref().is_some_and(|communicator| communicator.size() > 1)
    }

    /// A digest of the options that decide which way a run goes.
    fn fingerprint(&self) -> usize {
        let shared = Self { threads: 0, communicator: None, ..self.clone() };
        BuildHasherDefault::<DefaultHasher>::new().hash_one(format!("{shared:?}")) as usize
    }

    /// Checks the options, and runs `work` on their ranks and threads.
    #[inline]
    pub(crate) fn run<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        ranks::together(self.communicator.as_ref(), || {
            self.check()?;
            if ranks::count() > 1 {
                ranks::require_same("the options", Some(self.fingerprint()))?;
            }
            runtime::run_on_rank(self.threads, work)
        })
    }
}

fn parse<T: Value>(name: &str, text: &str) -> Result<T> {
    let refusal = || Error::Invalid(format!("option {name} must be {}, not {text:?}", T::expected()));
    T::parse(text.trim()).filter(T::is_valid).ok_or_else(refusal)
}

fn unknown(name: &str) -> Error {
    let names: Vec<_> = Options::TABLE.iter().map(|option| option.name).collect();
    Error::Invalid(format!("there is no option {name:?}; the options are {}", names.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listed_defaults_are_the_defaults() {
        for option in Options::TABLE {
            let mut options = Options::default();
            options.set(option.name, option.default).unwrap();
            assert_eq!(options, Options::default(), "{}", option.name);
        }
    }

    #[test]
    fn bad_values_are_named() {
        for (name, value) in [("rtol", "-1"), ("rtol", "nan"), ("threads", "1.5"), ("rtoll", "1")] {
            let message = Options::default().set(name, value).unwrap_err().to_string();
            assert!(message.contains(name), "{message}");
        }
    }
}
