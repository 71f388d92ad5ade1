//! The table of callbacks that carries a distributed run's messages.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::guard::{guard, guard_ranks};
use super::options::{conjugo_options, options_or_default};
use super::pointer::{input, output, text};
use super::status::conjugo_status;
use crate::error::{Error, Result, require};
use crate::runtime::Communicator;

/// Starts sending a copy of the bytes to another rank, without waiting for it to receive them.
pub type conjugo_send_fn =
    Option<unsafe extern "C" fn(user: *mut c_void, to: i32, bytes: *const c_void, count: usize) -> i32>;

/// Waits for another rank's next message, and lends its bytes until the next call of any callback.
pub type conjugo_receive_fn = Option<
    unsafe extern "C" fn(user: *mut c_void, from: i32, bytes: *mut *const c_void, count: *mut usize) -> i32,
>;

/// Waits until every message has left.
pub type conjugo_flush_fn = Option<unsafe extern "C" fn(user: *mut c_void) -> i32>;

/// Frees `user`.
pub type conjugo_release_fn = Option<unsafe extern "C" fn(user: *mut c_void)>;

/// Messages among the processes of a distributed run; conjugo_mpi.h fills this in for MPI. Messages from
/// one rank to another must arrive in the order sent, on a channel that nothing else uses.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct conjugo_communicator {
    /// This process's number, from zero.
    pub rank: i32,
    /// How many processes there are.
    pub ranks: i32,
    pub send: conjugo_send_fn,
    pub receive: conjugo_receive_fn,
    /// Optional. Called at the end of each call into the library.
    pub flush: conjugo_flush_fn,
    /// Optional. Called once the options, and every handle made with them, have been freed.
    pub release: conjugo_release_fn,
    /// Passed to the callbacks.
    pub user: *mut c_void,
}

struct Table(conjugo_communicator);

// SAFETY: the callbacks only ever run on the thread that called the library.
unsafe impl Send for Table {}
// SAFETY: as above.
unsafe impl Sync for Table {}

fn carried(step: &str, code: Option<i32>) -> Result<()> {
    match code {
        None | Some(0) => Ok(()),
        Some(code) => Err(Error::Callback(format!("the communicator's {step} returned {code}").into())),
    }
}

impl Communicator for Table {
    fn rank(&self) -> usize {
        self.0.rank as usize
    }

    fn size(&self) -> usize {
        self.0.ranks as usize
    }

    fn send(&self, to: usize, message: Vec<u8>) -> Result<()> {
        let (user, bytes) = (self.0.user, message.as_ptr().cast());
        // SAFETY: the caller keeps the callback valid.
        carried("send", self.0.send.map(|send| unsafe { send(user, to as i32, bytes, message.len()) }))
    }

    fn receive(&self, from: usize) -> Result<Vec<u8>> {
        let (user, mut bytes, mut count) = (self.0.user, std::ptr::null(), 0);
        // SAFETY: the caller keeps the callback valid, and it lends `count` bytes.
        unsafe {
            carried(
                "receive",
                self.0.receive.map(|receive| receive(user, from as i32, &mut bytes, &mut count)),
            )?;
            Ok(input("the message received", bytes.cast::<u8>(), count)?.to_vec())
        }
    }

    fn flush(&self) -> Result<()> {
        // SAFETY: the caller keeps the callback valid.
        carried("flush", self.0.flush.map(|flush| unsafe { flush(self.0.user) }))
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        if let Some(release) = self.0.release {
            // SAFETY: this was the last use of `user`.
            unsafe { release(self.0.user) };
        }
    }
}

/// Makes every run with these options a distributed one, or with NULL, a local one again. The table
/// is copied, and its `release` is called even if this fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_options_set_communicator(
    options: *mut conjugo_options,
    communicator: *const conjugo_communicator,
) -> conjugo_status {
    let check = |table: Table| -> Result<Arc<dyn Communicator>> {
        let conjugo_communicator { rank, ranks, send, receive, .. } = table.0;
        require!((0..ranks).contains(&rank), "the communicator says that this is rank {rank} of {ranks}");
        require!(send.is_some() && receive.is_some(), "the communicator needs both send and receive");
        Ok(Arc::new(table))
    };
    guard(|| {
        let communicator = communicator.as_ref().copied().map(Table).map(check).transpose()?;
        output("options", options, 1)?[0].0.communicator = communicator;
        Ok(())
    })
}

/// For wrappers in other languages, in a distributed run: stands in for a call that this rank cannot
/// make, so that the other ranks' calls fail too. Otherwise it is conjugo_refuse.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn conjugo_refuse_together(
    options: *const conjugo_options,
    cause: *const c_char,
) -> conjugo_status {
    guard_ranks(&options_or_default(options), || Err(Error::Invalid(text("cause", cause)?.into()).into()))
}
