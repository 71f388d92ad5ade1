//! Options, set by name.

use std::ffi::c_char;

use super::guard::guard;
use super::pointer::{output, text};
use super::status::conjugo_status;
use crate::Options;

/// Settings for a run. The manual lists their names; NULL stands for the defaults.
pub struct conjugo_options(pub(super) Options);

/// The options behind a pointer that may be null.
pub(super) unsafe fn options_or_default(options: *const conjugo_options) -> Options {
    options_or(options, &Options::default())
}

pub(super) unsafe fn options_or(options: *const conjugo_options, fallback: &Options) -> Options {
    options.as_ref().map_or(fallback, |options| &options.0).clone()
}

/// New options, each at its default.
#[unsafe(no_mangle)]
pub extern "C" fn conjugo_options_new() -> *mut conjugo_options {
    Box::into_raw(Box::new(conjugo_options(Options::default())))
}

/// Frees options. A solver that was set up with them keeps its own copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_options_free(options: *mut conjugo_options) {
    if !options.is_null() {
        drop(Box::from_raw(options));
    }
}

/// Sets an option from text, such as "preconditioner" to "jacobi" or "rtol" to "1e-10".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_options_set(
    options: *mut conjugo_options,
    name: *const c_char,
    value: *const c_char,
) -> conjugo_status {
    guard(|| Ok(output("options", options, 1)?[0].0.set(&text("name", name)?, &text("value", value)?)?))
}

/// Sets an option that is a number, a count or a flag (0 or 1).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_options_set_number(
    options: *mut conjugo_options,
    name: *const c_char,
    value: f64,
) -> conjugo_status {
    guard(|| Ok(output("options", options, 1)?[0].0.set(&text("name", name)?, &value.to_string())?))
}
