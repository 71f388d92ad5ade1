//! Parallel loops that give the same bits on any number of threads.
//!
//! Work is cut into chunks that depend only on the problem, and results are combined in order.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::{Session, lock, session, team};

/// Below this many entries, a second thread costs more than it saves.
const SERIAL_BELOW: usize = 16_384;
/// Handing a chunk to another core can cost as much as a thousand entries.
const USUAL_CHUNK: usize = 32_768;
const MOST_CHUNKS: usize = 128;

/// Items per chunk, for `items` items that together touch `entries` entries. A multiple of 8.
pub(crate) fn chunk_len(items: usize, entries: usize) -> usize {
    let chunks = (entries / USUAL_CHUNK).clamp(2, MOST_CHUNKS).next_power_of_two();
    let chunks = if entries < SERIAL_BELOW { 1 } else { chunks };
    items.div_ceil(chunks).max(1).next_multiple_of(8)
}

/// `0..items` in pieces of `len`.
pub(crate) fn ranges(items: usize, len: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    (0..items).step_by(len).map(move |start| start..items.min(start + len))
}

/// Cuts `slice` into consecutive pieces of the given lengths.
pub(crate) fn split<T>(
    mut slice: &mut [T],
    lengths: impl ExactSizeIterator<Item = usize>,
) -> impl ExactSizeIterator<Item = &mut [T]> {
    lengths.map(move |len| slice.split_off_mut(..len).expect("the lengths fit the slice"))
}

/// How many threads a loop started here would use. Results must not depend on it.
pub(crate) fn count() -> usize {
    parallel_session().map_or(1, |session| session.team.size())
}

fn parallel_session() -> Option<Arc<Session>> {
    session().filter(|session| !team::is_busy() && session.team.size() > 1)
}

/// Applies `f` to each item in parallel, and passes the results to `sink` in order.
fn map_into<I: Send, T: Send>(
    items: impl ExactSizeIterator<Item = I>,
    f: impl Fn(I) -> T + Sync,
    sink: impl FnMut(T),
) {
    let Some(session) = (items.len() > 1).then(parallel_session).flatten() else {
        return items.map(f).for_each(sink);
    };
    let slots: Vec<_> = items.map(|item| Mutex::new((Some(item), None))).collect();
    share_out(&session, slots.len(), &|k| {
        let item = lock(&slots[k]).0.take();
        let result = item.map(&f);
        lock(&slots[k]).1 = result;
    });
    slots.iter().filter_map(|slot| lock(slot).1.take()).for_each(sink);
}

/// Runs each of `tasks` tasks once. A thread starts on its own share, which is likely to be in its
/// cache from the last loop, and then takes what is left of the others'.
fn share_out(session: &Arc<Session>, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
    #[repr(align(128))]
    struct Cursor(AtomicUsize);

    let seats = session.team.size();
    let first = |seat: usize| (tasks * seat).div_ceil(seats);
    let cursors: Vec<_> = (0..seats).map(|seat| Cursor(first(seat).into())).collect();
    team::share(session, &|seat| {
        for owner in (seat..seats).chain(0..seat) {
            let claims = std::iter::repeat_with(|| cursors[owner].0.fetch_add(1, Relaxed));
            claims.take_while(|&k| k < first(owner + 1)).for_each(task);
        }
    });
}

/// Calls `f` on each item, in parallel.
pub(crate) fn for_each<I: Send>(items: impl ExactSizeIterator<Item = I>, f: impl Fn(I) + Sync) {
    map_into(items, f, |()| ());
}

/// The results of `f` on each item, found in parallel.
pub(crate) fn map<I: Send, T: Send>(
    items: impl ExactSizeIterator<Item = I>,
    f: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    let mut results = Vec::with_capacity(items.len());
    map_into(items, f, |result| results.push(result));
    results
}

/// Combines the results of `f` on each item, in order.
pub(crate) fn fold<I: Send, T: Send + Copy>(
    items: impl ExactSizeIterator<Item = I>,
    mut total: T,
    f: impl Fn(I) -> T + Sync,
    combine: impl Fn(T, T) -> T,
) -> T {
    map_into(items, f, |result| total = combine(total, result));
    total
}

/// Adds up the results of `f` on each item, in order.
pub(crate) fn sum<I: Send, const K: usize>(
    items: impl ExactSizeIterator<Item = I>,
    f: impl Fn(I) -> [f64; K] + Sync,
) -> [f64; K] {
    fold(items, [0.0; K], f, |a, b| std::array::from_fn(|k| a[k] + b[k]))
}

/// Calls `f` with each chunk of `values` and the range that it covers, in parallel.
pub(crate) fn for_chunks<T: Send>(values: &mut [T], f: impl Fn(Range<usize>, &mut [T]) + Sync) {
    let len = chunk_len(values.len(), values.len());
    for_each(ranges(values.len(), len).zip(values.chunks_mut(len)), |(range, chunk)| f(range, chunk));
}

/// Work space that the tasks of a loop borrow in turn, so that there is one per thread at most.
pub(crate) struct Scratch<S, F>(Mutex<Vec<S>>, F);

impl<S, F: Fn() -> S> Scratch<S, F> {
    pub(crate) fn new(make: F) -> Self {
        Self(Mutex::default(), make)
    }

    pub(crate) fn with<T>(&self, f: impl FnOnce(&mut S) -> T) -> T {
        let spare = lock(&self.0).pop();
        let mut scratch = spare.unwrap_or_else(&self.1);
        let result = f(&mut scratch);
        lock(&self.0).push(scratch);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::run;

    #[test]
    fn results_come_in_order_on_any_team() {
        for threads in [1, 2, 7] {
            let squares = run(threads, || Ok(map(0..500usize, |k| sum(0..k, |_| [k as f64])[0]))).unwrap();
            assert!(squares.iter().enumerate().all(|(k, &square)| square == (k * k) as f64));
        }
    }

    #[test]
    fn a_panic_in_a_task_reaches_the_caller() {
        let failing = || run(3, || Ok(map(0..100, |k| assert_ne!(k, 77))));
        assert!(std::panic::catch_unwind(failing).is_err());
    }
}
