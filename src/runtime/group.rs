//! The processes that share one call, and how a failure on one of them reaches the rest.
//!
//! Every message, reductions included, goes from one rank to another and ends in a tag. A rank that
//! fails sends each of the others a notice instead of whatever they expect next. A rank that reads a
//! notice leaves its work and sends notices too. So nobody waits for a rank that has given up,
//! wherever it did so, and the algorithms need no code for that.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::Arc;

use crate::error::{Error, Result, require};

/// Carries messages among the processes, or ranks, of a distributed run.
///
/// Messages from one rank to another arrive in the order sent, and nothing else may send or receive
/// on the same channel. Every method is called on the thread that called the library. If one fails,
/// the call ends on that rank, and the others may be left waiting.
pub trait Communicator: Send + Sync {
    /// This process's number, from zero.
    fn rank(&self) -> usize;

    /// How many processes there are.
    fn size(&self) -> usize;

    /// Starts sending to another rank, and returns without waiting for it to receive.
    fn send(&self, to: usize, message: Vec<u8>) -> Result<()>;

    /// Waits for the next message from another rank.
    fn receive(&self, from: usize) -> Result<Vec<u8>>;

    /// Waits until every message has left. Called last, when all of them are sure to be received.
    fn flush(&self) -> Result<()> {
        Ok(())
    }
}

impl fmt::Debug for dyn Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {}", self.rank(), self.size())
    }
}

impl PartialEq for dyn Communicator {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::addr_eq(self, other)
    }
}

/// A message's last byte.
mod tag {
    pub(super) const DATA: u8 = 0;
    /// Data, from a rank that knows of a request to stop.
    pub(super) const DATA_AND_STOP: u8 = 1;
    /// The notice of a rank that only read another's. All later tags are notices, with a cause.
    pub(super) const BYSTANDER: u8 = 2;
    pub(super) const INVALID: u8 = 3;
    pub(super) const OUT_OF_MEMORY: u8 = 4;
    pub(super) const CALLBACK: u8 = 5;
}

pub(super) struct Group {
    communicator: Arc<dyn Communicator>,
    pub rank: usize,
    pub size: usize,
    /// Whether this rank knows of a request to stop, and whether all do.
    pub stop_is_heard: Cell<bool>,
    pub stop_is_agreed: Cell<bool>,
    /// Whether the caller's code has run since the last reduction.
    pub is_unconfirmed: Cell<bool>,
    /// The notice of each rank that is known to have given up, this one included.
    notices: RefCell<Vec<(usize, Vec<u8>)>>,
    /// The communicator's own failure.
    fault: RefCell<Option<Error>>,
}

thread_local! {
    static GROUP: RefCell<Option<Rc<Group>>> = const { RefCell::new(None) };
    /// The group's size. It spares a run on one process any other look-up.
    static SIZE: Cell<usize> = const { Cell::new(1) };
}

/// What unwinds a rank's work once the call has failed elsewhere.
struct Abandoned;

#[inline]
pub(super) fn size() -> usize {
    SIZE.get()
}

#[inline]
pub(super) fn current() -> Option<Rc<Group>> {
    if size() == 1 { None } else { GROUP.with_borrow(Clone::clone) }
}

/// Runs `work` with `group` as this thread's.
pub(super) fn within<T>(group: Option<Rc<Group>>, work: impl FnOnce() -> T) -> T {
    struct Outer(Option<Rc<Group>>, usize);
    impl Drop for Outer {
        fn drop(&mut self) {
            GROUP.set(self.0.take());
            SIZE.set(self.1);
        }
    }
    if group.is_none() && size() == 1 {
        return work();
    }
    let size = group.as_ref().map_or(1, |group| group.size);
    let _outer = Outer(GROUP.replace(group), SIZE.replace(size));
    work()
}

/// Runs `work` on every rank of `communicator`, or on this process alone. If it fails or panics on
/// any rank, all return the error of the lowest such rank. Stopping short is no failure: the ranks
/// decide that together.
pub(crate) fn together<T>(
    communicator: Option<&Arc<dyn Communicator>>,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let Some(communicator) = communicator.filter(|c| (c.rank(), c.size()) != (0, 1)) else {
        return within(None, work);
    };
    let (rank, size) = (communicator.rank(), communicator.size());
    require!(rank < size, "the communicator says that this is rank {rank} of {size}");
    let outer = current().filter(|group| Arc::ptr_eq(&group.communicator, communicator));
    let group = outer.clone().unwrap_or_else(|| Rc::new(Group::new(communicator.clone())));

    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        within(Some(group.clone()), || {
            let outcome = work();
            // Once this reduction ends on any rank, all have finished without failing.
            if outer.is_none() && outcome.as_ref().err().and_then(notice).is_none() {
                super::ranks::any(false);
            }
            outcome
        })
    }));
    group.give_up(match &outcome {
        Ok(outcome) => outcome.as_ref().err().and_then(notice),
        Err(payload) if payload.is::<Abandoned>() => None,
        Err(_) => Some([b"it panicked".as_slice(), &[tag::CALLBACK]].concat()),
    });
    let agreed = if outer.is_none() { group.close() } else { Ok(None) };
    match (outcome, agreed) {
        (Err(payload), _) if !payload.is::<Abandoned>() => panic::resume_unwind(payload),
        (_, Err(fault)) => Err(fault),
        // The caller may want their own error back as they made it.
        (Ok(Err(own @ Error::Callback(_))), Ok(Some(agreed))) if own.to_string() == agreed.to_string() => {
            Err(own)
        }
        (_, Ok(Some(agreed))) => Err(agreed),
        (Ok(outcome), Ok(None)) => outcome,
        (Err(_), Ok(None)) => Err(Error::Callback("another rank has failed".into())),
    }
}

fn notice(error: &Error) -> Option<Vec<u8>> {
    let (cause, tag) = match error {
        Error::Invalid(cause) => (cause.clone(), tag::INVALID),
        Error::OutOfMemory { bytes } => (bytes.to_string(), tag::OUT_OF_MEMORY),
        Error::Callback(cause) => (cause.to_string(), tag::CALLBACK),
        Error::NotConverged(_) | Error::NotAllConverged(_) => return None,
    };
    Some([cause.as_bytes(), &[tag]].concat())
}

impl Group {
    fn new(communicator: Arc<dyn Communicator>) -> Self {
        let (rank, size) = (communicator.rank(), communicator.size());
        let [stop_is_heard, stop_is_agreed, is_unconfirmed] = Default::default();
        let (notices, fault) = Default::default();
        Self { communicator, rank, size, stop_is_heard, stop_is_agreed, is_unconfirmed, notices, fault }
    }

    /// Only reductions carry a request to stop, so that all ranks hear it at the same point.
    pub(super) fn send(&self, to: usize, mut message: Vec<u8>, is_reduction: bool) {
        message.push(if is_reduction && self.stop_is_heard.get() { tag::DATA_AND_STOP } else { tag::DATA });
        self.attempt(|| self.communicator.send(to, message));
    }

    pub(super) fn receive(&self, from: usize) -> Vec<u8> {
        let mut message = self.attempt(|| self.communicator.receive(from));
        if is_notice(&message) {
            self.notices.borrow_mut().push((from, message));
            panic::resume_unwind(Box::new(Abandoned));
        }
        self.stop_is_heard.set(message.pop() == Some(tag::DATA_AND_STOP) || self.stop_is_heard.get());
        message
    }

    fn attempt<T>(&self, step: impl FnOnce() -> Result<T>) -> T {
        if self.notices.borrow().is_empty() && self.fault.borrow().is_none() {
            match step() {
                Ok(result) => return result,
                Err(fault) => self.fault.replace(Some(fault)),
            };
        }
        panic::resume_unwind(Box::new(Abandoned))
    }

    /// Records this rank's failure, unless it follows from an earlier one.
    fn give_up(&self, notice: Option<Vec<u8>>) {
        let mut notices = self.notices.borrow_mut();
        if notices.is_empty() {
            notices.extend(notice.map(|notice| (self.rank, notice)));
        }
    }

    /// Leaves the channel empty for the next call, and returns the error that all ranks agree on.
    fn close(&self) -> Result<Option<Error>> {
        self.fault.take().map_or(Ok(()), Err)?;
        let mut notices = self.notices.take();
        if let Some((first, notice)) = notices.first().cloned() {
            let own = if first == self.rank { notice } else { vec![tag::BYSTANDER] };
            let mut others = (0..self.size).filter(|&other| other != self.rank);
            others.try_for_each(|other| self.communicator.send(other, own.clone()))?;
            notices.extend((first != self.rank).then_some((self.rank, own)));
            for other in 0..self.size {
                while notices.iter().all(|notice| notice.0 != other) {
                    let message = self.communicator.receive(other)?;
                    notices.extend(is_notice(&message).then_some((other, message)));
                }
            }
        }
        self.communicator.flush()?;
        let is_unanimous = notices.iter().all(|notice| notice.1 == notices[0].1);
        let causes = notices.into_iter().filter(|notice| notice.1 != [tag::BYSTANDER]);
        Ok(causes.min().map(|(rank, mut notice)| {
            let (tag, cause) = (notice.pop(), String::from_utf8_lossy(&notice));
            let named = if is_unanimous { cause.to_string() } else { format!("rank {rank}: {cause}") };
            match tag {
                Some(tag::INVALID) => Error::Invalid(named),
                Some(tag::OUT_OF_MEMORY) => Error::OutOfMemory { bytes: cause.parse().unwrap_or_default() },
                _ => Error::Callback(cause.into()),
            }
        }))
    }
}

fn is_notice(message: &[u8]) -> bool {
    message.last().is_some_and(|&tag| tag >= tag::BYSTANDER)
}
