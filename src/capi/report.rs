//! What a linear solve and its set-up tell the caller.

use std::cell::RefCell;
use std::ffi::c_char;

use super::guard::Failure;
use super::pointer::{Reports, fixed_text};
use super::status::conjugo_status;
use crate::{Description, Error, Preconditioner, Report, Result};

thread_local! {
    /// The reports of this thread's last solve, which own the histories that C sees.
    static KEPT: RefCell<Vec<Report>> = const { RefCell::new(Vec::new()) };
}

/// How a linear solve went. It is written unless the call's status is negative.
#[repr(C)]
pub struct conjugo_report {
    /// Set this to sizeof(conjugo_report) before the call; in an array, in the first element.
    pub size: usize,
    pub status: conjugo_status,
    pub iterations: usize,
    /// |b - A x| / |b|, recomputed from the returned x.
    pub residual: f64,
    /// A lower estimate of the preconditioned operator's condition number; NaN if no step was taken.
    pub condition_estimate: f64,
    pub setup_seconds: f64,
    pub solve_seconds: f64,
    /// The relative residual that CG tracked: at the start, then after each step. The library owns
    /// it, until this thread's next linear solve.
    pub history: *const f64,
    pub history_length: usize,
    /// The preconditioner in use at the end; "user" for the caller's own.
    pub preconditioner: [c_char; 16],
    /// Why it was in use.
    pub reason: [c_char; 160],
    /// The outcome, in one line.
    pub message: [c_char; 320],
}

impl From<&Report> for conjugo_report {
    fn from(report: &Report) -> Self {
        Self {
            size: size_of::<Self>(),
            status: report.status.into(),
            iterations: report.iterations,
            residual: report.residual,
            condition_estimate: report.condition_estimate,
            setup_seconds: report.setup_seconds,
            solve_seconds: report.solve_seconds,
            history: report.history.as_ptr(),
            history_length: report.history.len(),
            preconditioner: fixed_text(report.preconditioner_name()),
            reason: fixed_text(report.reason),
            message: fixed_text(&report.to_string()),
        }
    }
}

/// Writes out the reports that a solve made, whether or not it converged.
pub(super) unsafe fn deliver(
    outcome: Result<Vec<Report>>,
    out: &Reports<conjugo_report>,
) -> Result<(), Failure> {
    let verdict = outcome.as_ref().map(drop).map_err(|error| Failure(error.into(), error.to_string()));
    let reports = match outcome {
        Ok(reports) | Err(Error::NotAllConverged(reports)) => reports,
        Err(Error::NotConverged(report)) => vec![*report],
        Err(_) => return verdict,
    };
    reports.iter().enumerate().for_each(|(k, report)| out.write(k, report.into()));
    // The slot is gone if the thread is already ending.
    let _ = KEPT.try_with(|kept| kept.replace(reports));
    verdict
}

/// What set-up found out about a system.
#[repr(C)]
pub struct conjugo_description {
    /// Set this to sizeof(conjugo_description) before the call.
    pub size: usize,
    /// Unknowns, fixed ones included.
    pub unknowns: usize,
    /// Entries in both triangles, repeats summed; zero for an operator.
    pub entries: usize,
    /// Bytes of the matrix that one product reads; zero for an operator.
    pub product_bytes: usize,
    /// The dimension of the known null space.
    pub null_dimension: usize,
    /// For a Laplacian, the edges that were given both ways with different weights.
    pub unequal_edges: usize,
    /// The preconditioner now in use; "user" for the caller's own.
    pub preconditioner: [c_char; 16],
    /// Why it is in use.
    pub reason: [c_char; 160],
}

impl From<Description> for conjugo_description {
    fn from(found: Description) -> Self {
        Self {
            size: size_of::<Self>(),
            unknowns: found.unknowns,
            entries: found.entries,
            product_bytes: found.product_bytes,
            null_dimension: found.null_dimension,
            unequal_edges: found.unequal_edges,
            preconditioner: fixed_text(found.preconditioner.map_or("user", Preconditioner::name)),
            reason: fixed_text(found.reason),
        }
    }
}
