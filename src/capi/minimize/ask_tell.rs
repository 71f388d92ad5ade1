//! Minimisation whose caller owns the loop.

use std::ptr::{null, null_mut};
use std::sync::Mutex;

use super::{conjugo_minimum, deliver, optional};
use crate::Options;
use crate::capi::guard::{claim, guard, guard_ranks};
use crate::capi::options::{conjugo_options, options_or_default};
use crate::capi::pointer::{Reports, input, object, output};
use crate::capi::status::conjugo_status;
use crate::minimize::Minimizer;

/// A minimisation whose caller owns the loop, by any method but Newton's two.
pub struct conjugo_minimizer {
    unknowns: usize,
    options: Options,
    minimizer: Mutex<Minimizer>,
}

/// Starts from `x`. Either bound may be NULL. After an error `*minimizer` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_minimizer_new(
    n: usize,
    x: *const f64,
    lower: *const f64,
    upper: *const f64,
    options: *const conjugo_options,
    minimizer: *mut *mut conjugo_minimizer,
) -> conjugo_status {
    let options = options_or_default(options);
    guard_ranks(&options, || {
        let handle = &mut output("minimizer", minimizer, 1)?[0];
        *handle = null_mut();
        let (lower, upper) = (optional("lower", lower, n)?, optional("upper", upper, n)?);
        let minimizer = Minimizer::with_bounds(input("x", x, n)?, lower, upper, &options)?.into();
        let options = Options::clone(&options);
        *handle = Box::into_raw(Box::new(conjugo_minimizer { unknowns: n, options, minimizer }));
        Ok(())
    })
}

/// The point to evaluate next, valid until the next tell; NULL once the run has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_minimizer_ask(minimizer: *mut conjugo_minimizer) -> *const f64 {
    let mut point = null();
    guard(|| {
        point = claim(&object("minimizer", minimizer)?.minimizer)?.ask().map_or(null(), <[f64]>::as_ptr);
        Ok(())
    });
    point
}

/// Gives f and its gradient at the point asked for. NaN means that it is out of range.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_minimizer_tell(
    minimizer: *mut conjugo_minimizer,
    value: f64,
    gradient: *const f64,
) -> conjugo_status {
    match object("minimizer", minimizer) {
        Ok(handle) => guard_ranks(&handle.options, || {
            Ok(claim(&handle.minimizer)?.tell(value, input("gradient", gradient, handle.unknowns)?)?)
        }),
        Err(error) => guard(|| Err(error.into())),
    }
}

/// Writes the best point so far into `x`, and returns the run's status. Before the run has ended
/// that is CONJUGO_STOPPED, and the run can go on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_minimizer_result(
    minimizer: *mut conjugo_minimizer,
    x: *mut f64,
    report: *mut conjugo_minimum,
) -> conjugo_status {
    guard(|| {
        let (handle, out) = (object("minimizer", minimizer)?, Reports::new(report)?);
        deliver(claim(&handle.minimizer)?.finish(output("x", x, handle.unknowns)?), &out)
    })
}

/// Writes the gradient at the point that conjugo_minimizer_result gives; NaN if it is not known.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_minimizer_gradient(
    minimizer: *mut conjugo_minimizer,
    gradient: *mut f64,
) -> conjugo_status {
    guard(|| {
        let handle = object("minimizer", minimizer)?;
        Ok(claim(&handle.minimizer)?.gradient(output("gradient", gradient, handle.unknowns)?)?)
    })
}

/// Frees a minimizer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_minimizer_free(minimizer: *mut conjugo_minimizer) {
    if !minimizer.is_null() {
        drop(Box::from_raw(minimizer));
    }
}
