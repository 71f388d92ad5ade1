//! Threads, ranks, memory and SIMD.
//!
//! Every public entry point wraps its work in [`run`], which gives the code below it a team of
//! threads and an arena of large buffers through a thread-local. Outside `run` the same code
//! works, serially and on ordinary memory.

mod arena;
mod buffer;
mod group;
mod list;
mod machine;
pub(crate) mod ranks;
pub(crate) mod simd;
mod team;
pub(crate) mod threads;

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

pub(crate) use arena::{available_bytes, out_of_memory};
pub(crate) use buffer::{Buffer, Scatter};
pub use group::Communicator;
pub(crate) use list::{List, copied, reserve, with_stack};

use crate::error::{Error, Result};

/// More threads than this is taken for a mistake.
pub(crate) const MAX_THREADS: usize = 1024;

/// What one call into the library shares among its threads.
struct Session {
    team: team::Team,
    arena: arena::Arena,
}

thread_local! {
    static SESSION: RefCell<Option<Arc<Session>>> = const { RefCell::new(None) };
}

fn session() -> Option<Arc<Session>> {
    SESSION.with_borrow(Clone::clone)
}

/// Makes a session current on this thread until dropped.
struct Entered(Option<Arc<Session>>);

impl Entered {
    fn new(session: Arc<Session>) -> Self {
        Self(SESSION.replace(Some(session)))
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        SESSION.set(self.0.take());
    }
}

/// Runs `work` on the calling thread, with `threads` threads (zero for the default) behind its
/// parallel loops. A refused [`Buffer`] inside it becomes [`Error::OutOfMemory`].
pub(crate) fn run<T>(threads: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
    run_among(threads, 1, work)
}

/// [`run`], on each rank. By default, ranks that may use the same CPUs divide them.
pub(crate) fn run_on_rank<T>(threads: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let is_undecided = ranks::count() > 1 && ranks::any(threads == 0 && session().is_none());
    run_among(threads, if is_undecided { machine::ranks_on_these_cpus() } else { 1 }, work)
}

fn run_among<T>(threads: usize, sharers: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = session().filter(|outer| threads == 0 || outer.team.size() == threads);
    let outcome = if outer.is_some() {
        panic::catch_unwind(AssertUnwindSafe(work))
    } else {
        let session =
            Arc::new(Session { team: team::Team::new(threads, sharers)?, arena: arena::Arena::default() });
        let _entered = Entered::new(session.clone());
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));
        session.team.dismiss();
        session.arena.close();
        outcome
    };
    outcome.unwrap_or_else(|payload| match payload.downcast::<arena::Refused>() {
        Ok(refused) => Err(Error::OutOfMemory { bytes: refused.0 }),
        Err(other) => panic::resume_unwind(other),
    })
}

/// Locks a mutex whose contents stay valid even if a holder panicked.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
