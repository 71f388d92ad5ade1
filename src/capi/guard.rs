//! The one way into the library: errors and panics become a status and a message.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, Once, TryLockError};

use super::pointer::text;
use super::status::conjugo_status::{self, *};
use crate::runtime::ranks;
use crate::{Error, Options};

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// A status other than success, with its explanation.
pub(super) struct Failure(pub conjugo_status, pub String);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self((&error).into(), error.to_string())
    }
}

/// Runs the body of an entry point.
pub(super) fn guard(body: impl FnOnce() -> Result<(), Failure>) -> conjugo_status {
    silence_panics();
    let was_inside = IS_INSIDE.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        let cause = payload.downcast_ref::<String>().map(String::as_str);
        let cause = cause.or(payload.downcast_ref::<&str>().copied()).unwrap_or("unknown");
        Err(Failure(CONJUGO_ERROR_INTERNAL, format!("internal error: {cause}")))
    });
    IS_INSIDE.set(was_inside);
    let Err(Failure(status, message)) = outcome else { return CONJUGO_OK };
    // The slot is gone if the thread is already ending.
    let _ = LAST_ERROR.try_with(|last| last.replace(CString::new(message).unwrap_or_default()));
    status
}

/// [`guard`], for an entry point that all ranks of the options' communicator call: an error that only
/// one of them finds, such as a null pointer, reaches the rest.
pub(super) fn guard_ranks(options: &Options, body: impl FnOnce() -> Result<(), Failure>) -> conjugo_status {
    if !options.is_distributed() {
        return guard(body);
    }
    guard(|| {
        ranks::together(options.communicator.as_ref(), || match body() {
            Err(Failure(status, cause)) if (status as i32) < 0 => Err(Error::Invalid(cause)),
            outcome => Ok(outcome),
        })?
    })
}

/// A Rust program that links this library still sees its own panics.
fn silence_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let is_helper = || std::thread::current().name().is_some_and(|name| name.starts_with("conjugo-"));
            if !IS_INSIDE.get() && !is_helper() {
                print(info);
            }
        }));
    });
}

/// Takes a handle's contents for one call. Waiting instead would hang a call made from a callback.
pub(super) fn claim<T>(contents: &Mutex<T>) -> Result<MutexGuard<'_, T>, Failure> {
    contents.try_lock().map_err(|refusal| match refusal {
        TryLockError::WouldBlock => Failure(
            CONJUGO_ERROR_BUSY,
            "busy: the solver is in use by another thread, or by the call that made this callback".into(),
        ),
        TryLockError::Poisoned(_) => {
            Failure(CONJUGO_ERROR_INTERNAL, "an earlier internal error left this handle unusable".into())
        }
    })
}

/// Explains this thread's latest status other than zero, in UTF-8. Valid until the next such status.
#[unsafe(no_mangle)]
pub extern "C" fn conjugo_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// For wrappers in other languages that check input themselves: makes `cause` this thread's last
/// error, and returns CONJUGO_ERROR_INVALID.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_refuse(cause: *const c_char) -> conjugo_status {
    guard(|| Err(Error::Invalid(text("cause", cause)?.into()).into()))
}

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn conjugo_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        assert_eq!(guard(|| panic!("cause {}", 7)), CONJUGO_ERROR_INTERNAL);
        LAST_ERROR.with_borrow(|last| assert_eq!(last.to_str(), Ok("internal error: cause 7")));
    }
}
