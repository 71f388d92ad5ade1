//! Fork and join in about a microsecond, on rayon's threads.
//!
//! Handing a loop to rayon and sleeping until it ends costs tens of microseconds, more than most
//! coarse-level sweeps take. So the caller works too, and the helpers, once called, watch for the
//! next loop for a moment before they go back to the pool. The caller never waits for a helper
//! that has not started, so a busy or missing pool costs speed only.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{Entered, MAX_THREADS, Session, lock};
use crate::error::{Result, require};

/// How long a helper watches for the next loop.
const LINGER: Duration = Duration::from_micros(300);

/// One loop. It is called with the seat of each thread that joins; the caller's is zero.
type Job<'a> = &'a (dyn Fn(usize) + Sync);

thread_local! {
    /// Set while this thread runs a job, so that loops inside it stay serial.
    static BUSY: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub(super) struct Team {
    /// The size asked for, or zero for one seat per CPU.
    requested: usize,
    /// Whether each helper's seat is taken. Made by the first parallel loop.
    seats: OnceLock<Box<[AtomicBool]>>,
    job: AtomicPtr<Job<'static>>,
    jobs_posted: AtomicUsize,
    helpers_in_job: AtomicUsize,
    dismissed: AtomicBool,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Team {
    /// `sharers` processes divide the CPUs, unless a size is asked for.
    pub(super) fn new(mut requested: usize, sharers: usize) -> Result<Self> {
        if requested == 0
            && let Some(text) = std::env::var_os("CONJUGO_NUM_THREADS").filter(|text| !text.is_empty())
        {
            let count = text.to_str().and_then(|text| text.trim().parse().ok());
            requested = count.unwrap_or(usize::MAX);
            require!(
                requested <= MAX_THREADS,
                "CONJUGO_NUM_THREADS must be a whole number up to {MAX_THREADS}, not {text:?}"
            );
        }
        if requested == 0 && sharers > 1 {
            requested = (Self::default().size() / sharers).max(1);
        }
        Ok(Self { requested, ..Self::default() })
    }

    pub(super) fn size(&self) -> usize {
        // Asking costs several system calls, which a small solve should not pay.
        static CPUS: AtomicUsize = AtomicUsize::new(0);
        if self.requested == 0 && CPUS.load(Relaxed) == 0 {
            CPUS.store(std::thread::available_parallelism().map_or(1, usize::from), Relaxed);
        }
        if self.requested == 0 { CPUS.load(Relaxed) } else { self.requested }
    }

    pub(super) fn dismiss(&self) {
        self.dismissed.store(true, Relaxed);
    }

    fn work(&self, job: Job<'_>, seat: usize) {
        BUSY.set(true);
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| job(seat))) {
            *lock(&self.panic) = Some(payload);
        }
        BUSY.set(false);
    }

    fn help(&self, seat: usize) {
        let (mut seen, mut idle_since) = (0, Instant::now());
        // A helper that lost its CPU for a while looks for work once more before it leaves.
        let is_wanted = |seen| self.jobs_posted.load(SeqCst) != seen;
        while !self.dismissed.load(Relaxed) && (idle_since.elapsed() < LINGER || is_wanted(seen)) {
            if !spin_until(|| is_wanted(seen)) {
                continue;
            }
            seen = self.jobs_posted.load(SeqCst);
            self.helpers_in_job.fetch_add(1, SeqCst);
            // SAFETY: `share` clears the pointer and then waits for `helpers_in_job` to be zero
            // before the job's borrow ends. We counted ourselves in before reading the pointer.
            if let Some(job) = unsafe { self.job.load(SeqCst).as_ref() } {
                self.work(*job, seat);
            }
            self.helpers_in_job.fetch_sub(1, SeqCst);
            idle_since = Instant::now();
        }
    }
}

pub(super) fn is_busy() -> bool {
    BUSY.get()
}

/// Runs `job` here and on any helper that arrives in time, and returns when all have left it.
pub(super) fn share(session: &Arc<Session>, job: Job<'_>) {
    let team = &session.team;
    team.job.store((&raw const job).cast_mut().cast(), SeqCst);
    team.jobs_posted.fetch_add(1, SeqCst);
    call_helpers(session);
    team.work(job, 0);
    team.job.store(null_mut(), SeqCst);
    while !spin_until(|| team.helpers_in_job.load(SeqCst) == 0) {}
    if let Some(payload) = lock(&team.panic).take() {
        panic::resume_unwind(payload);
    }
}

fn call_helpers(session: &Arc<Session>) {
    let team = &session.team;
    let seats = team.seats.get_or_init(|| (1..team.size()).map(|_| AtomicBool::new(false)).collect());
    for (k, taken) in seats.iter().enumerate().filter(|(_, taken)| !taken.load(Relaxed)) {
        let Some(pool) = pool(seats.len()) else { return };
        taken.store(true, Relaxed);
        let session = session.clone();
        pool.spawn(move || {
            let _entered = Entered::new(session.clone());
            session.team.help(k + 1);
            session.team.seats.wait()[k].store(false, Relaxed);
        });
    }
}

/// Spins briefly, and gives up the CPU if `done` still fails: there may be more threads than CPUs.
fn spin_until(done: impl Fn() -> bool) -> bool {
    for _ in 0..200 {
        if done() {
            return true;
        }
        std::hint::spin_loop();
    }
    std::thread::yield_now();
    false
}

/// The library's own pool, with at least `size` threads.
fn pool(size: usize) -> Option<Arc<ThreadPool>> {
    static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    // Never block: after a fork, the thread that holds the lock may not exist.
    let mut slot = POOL.try_lock().ok()?;
    let process = std::process::id();
    // A forked child has none of the pool's threads, so it must not touch the pool, even to drop it.
    std::mem::forget(slot.take_if(|(owner, _)| *owner != process));
    if slot.as_ref().is_none_or(|(_, pool)| pool.current_num_threads() < size) {
        let builder = ThreadPoolBuilder::new().num_threads(size).thread_name(|k| format!("conjugo-{k}"));
        *slot = Some((process, Arc::new(builder.build().ok()?)));
    }
    slot.as_ref().map(|(_, pool)| pool.clone())
}
