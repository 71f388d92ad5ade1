//! The caller's operators and monitors.

use std::ffi::c_void;
use std::fmt;
use std::ops::ControlFlow;
use std::time::Instant;

use super::guard::guard;
use super::pointer::{object, output};
use super::status::conjugo_status;
use crate::{Error, Monitor, Operator, Progress, Result};

/// The error inside [`Error::Callback`] when a C function returns this code instead of zero.
#[derive(Debug)]
pub(super) struct StopCode(i32);

impl fmt::Display for StopCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it returned {}", self.0)
    }
}

impl std::error::Error for StopCode {}

/// The result that a callback's return value stands for.
pub(super) fn returned(code: i32) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(Error::Callback(Box::new(StopCode(code)))) }
}

/// Writes the image of `x` into `y`. Both have `n` entries, and they do not overlap.
pub type conjugo_apply_fn =
    Option<unsafe extern "C" fn(user: *mut c_void, n: usize, x: *const f64, y: *mut f64) -> i32>;

/// A linear map with no matrix. It is absent if `apply` is NULL.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct conjugo_operator {
    pub apply: conjugo_apply_fn,
    /// Passed to `apply`.
    pub user: *mut c_void,
}

// SAFETY: it is only ever called on the thread that called the library.
unsafe impl Send for conjugo_operator {}

impl Operator for conjugo_operator {
    fn apply(&mut self, x: &[f64], y: &mut [f64]) -> Result<()> {
        let apply = self.apply.ok_or_else(|| Error::Invalid("the operator's apply is null".into()))?;
        // SAFETY: the caller keeps the callback valid, and both vectors have `n` entries.
        returned(unsafe { apply(self.user, x.len(), x.as_ptr(), y.as_mut_ptr()) })
    }
}

/// The state of a run after one iteration. Valid only during the monitor's call.
#[repr(C)]
pub struct conjugo_progress {
    /// Iterations finished so far.
    pub iteration: usize,
    /// The relative residual that CG tracks; for an optimiser, the largest entry of the gradient.
    pub residual: f64,
    /// An optimiser's objective or cost; NaN in a linear solve.
    pub value: f64,
    /// The length of the iterate.
    pub unknowns: usize,
    /// For conjugo_progress_x.
    pub internal: *const c_void,
}

/// Copies the current iterate into `x`, which has `progress->unknowns` entries.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_progress_x(
    progress: *const conjugo_progress,
    x: *mut f64,
) -> conjugo_status {
    guard(|| {
        let progress = object("progress", progress)?;
        let source = object("progress->internal", progress.internal.cast::<Progress<'_>>())?;
        source.write_x(output("x", x, progress.unknowns)?);
        Ok(())
    })
}

/// Sees a run's progress. Anything but zero ends the run with CONJUGO_STOPPED.
pub type conjugo_observe_fn =
    Option<unsafe extern "C" fn(user: *mut c_void, progress: *const conjugo_progress) -> i32>;

/// Watches a run, and may stop it.
#[repr(C)]
pub struct conjugo_monitor {
    pub observe: conjugo_observe_fn,
    /// Passed to `observe`.
    pub user: *mut c_void,
    /// The least time before and between calls. Zero shows every iteration.
    pub interval_seconds: f64,
}

/// The monitor behind a pointer, for a run on `unknowns` unknowns. A null one never stops the run.
pub(super) unsafe fn watcher(monitor: *const conjugo_monitor, unknowns: usize) -> impl Monitor {
    let given = monitor.as_ref().and_then(|m| Some((m.observe?, m.user, m.interval_seconds)));
    let mut last_call = Instant::now();
    move |progress: &Progress<'_>| {
        let Some((observe, user, interval)) = given else { return ControlFlow::Continue(()) };
        if last_call.elapsed().as_secs_f64() < interval {
            return ControlFlow::Continue(());
        }
        let &Progress { iteration, residual, value, .. } = progress;
        let internal = std::ptr::from_ref(progress).cast();
        let code = observe(user, &conjugo_progress { iteration, residual, value, unknowns, internal });
        last_call = Instant::now();
        if code == 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}
