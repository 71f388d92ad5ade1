//! Combining values over the ranks of a distributed run. On one process each function is trivial.
//!
//! All ranks must make the same calls in the same order, from the calling thread and never inside a
//! parallel loop. Results have the same bits on every rank, so it is safe to branch on them.

use std::array::from_fn;

use bytemuck::Pod;

pub(crate) use super::group::together;
use super::group::{self, Group};
use super::simd;
use crate::error::{Result, require};

/// How many ranks share this call.
#[inline]
pub(crate) fn count() -> usize {
    group::size()
}

/// This rank's number.
pub(crate) fn own() -> usize {
    group::current().map_or(0, |group| group.rank)
}

/// Runs `work` as if there were no other ranks.
pub(crate) fn alone<T>(work: impl FnOnce() -> T) -> T {
    group::within(None, work)
}

/// Combines every rank's `value`, in order of rank. One reduction, whatever `T` holds.
#[inline]
pub(crate) fn fold<T: Pod>(value: T, combine: impl Fn(T, T) -> T) -> T {
    let Some(group) = group::current() else { return value };
    let combine = |low: Vec<u8>, high: Vec<u8>| {
        let [low, high] = [low, high].map(|bytes| bytemuck::pod_read_unaligned(&bytes));
        bytemuck::bytes_of(&combine(low, high)).to_vec()
    };
    bytemuck::pod_read_unaligned(&reduce(&group, bytemuck::bytes_of(&value).to_vec(), &combine))
}

#[inline]
pub(crate) fn sum<const N: usize>(parts: [f64; N]) -> [f64; N] {
    fold(parts, |a, b| from_fn(|k| a[k] + b[k]))
}

/// The largest of each of several magnitudes; NaN if there is one.
#[inline]
pub(crate) fn max<const N: usize>(sizes: [f64; N]) -> [f64; N] {
    fold(sizes, simd::larger)
}

/// The sum of counts.
#[inline]
pub(crate) fn total(count: usize) -> usize {
    fold(count, usize::saturating_add)
}

#[inline]
pub(crate) fn any(flag: bool) -> bool {
    total(flag.into()) > 0
}

/// The lowest rank's `text`, if any has one.
pub(crate) fn first(text: Option<String>) -> Option<String> {
    let Some(group) = group::current() else { return text };
    let lowest = |low: Vec<u8>, high: Vec<u8>| if low.is_empty() { high } else { low };
    let text = reduce(&group, text.unwrap_or_default().into_bytes(), &lowest);
    (!text.is_empty()).then(|| String::from_utf8_lossy(&text).into_owned())
}

/// Refuses a `value` that differs between ranks, since they would go different ways. A rank with no
/// unknowns may have no opinion; it gets the others' value.
pub(crate) fn require_same(what: &str, value: Option<usize>) -> Result<usize> {
    let [least, most] =
        fold(value.map_or([usize::MAX, 0], |v| [v, v]), |a, b| [a[0].min(b[0]), a[1].max(b[1])]);
    require!(least >= most, "{what} must be the same on every rank");
    Ok(most)
}

/// Like [`any`], at no cost: the flag travels with the next reduction, and the call after that
/// returns true, once, on every rank.
#[inline]
pub(crate) fn any_soon(flag: bool) -> bool {
    let Some(group) = group::current() else { return flag };
    let is_agreed = group.stop_is_agreed.take();
    group.stop_is_heard.set(!is_agreed && (flag || group.stop_is_heard.get()));
    is_agreed
}

/// Goes before each call of the caller's code that may itself communicate, and so would wait for
/// ever for a rank on which the last such call failed. It is free if a reduction came between them.
#[inline]
pub(crate) fn before_callback() {
    if let Some(group) = group::current() {
        if group.is_unconfirmed.get() {
            any(false);
        }
        group.is_unconfirmed.set(true);
    }
}

/// Replaces each of `parts`, of which every rank has as many, by its sum over the ranks.
pub(crate) fn sum_each(parts: &mut [f64]) {
    if let Some(group) = group::current() {
        let add = |low: Vec<u8>, high: Vec<u8>| {
            let [low, high] = [low, high].map(|bytes| bytemuck::pod_collect_to_vec::<u8, f64>(&bytes));
            low.iter().zip(high).flat_map(|(low, high)| (low + high).to_ne_bytes()).collect()
        };
        let sums = reduce(&group, bytemuck::cast_slice(parts).to_vec(), &add);
        bytemuck::cast_slice_mut(parts).copy_from_slice(&sums);
    }
}

/// Every rank's `values`, one list after another.
pub(crate) fn gather<T: Pod>(values: &[T]) -> Vec<T> {
    let Some(group) = group::current() else { return values.to_vec() };
    let join = |low: Vec<u8>, high: Vec<u8>| [low, high].concat();
    bytemuck::pod_collect_to_vec(&reduce(&group, bytemuck::cast_slice(values).to_vec(), &join))
}

/// Starts sending to another rank, which must expect it.
pub(crate) fn send(to: usize, message: Vec<u8>) {
    group::current().expect("there is another rank").send(to, message, false);
}

/// Waits for another rank's next message.
pub(crate) fn receive(from: usize) -> Vec<u8> {
    group::current().expect("there is another rank").receive(from)
}

/// Recursive doubling (Thakur, Rabenseifner and Gropp, 2005). Ranks beyond a power of two pair off
/// first, and the odd one of each pair acts for both.
#[inline(never)]
fn reduce(group: &Group, mut value: Vec<u8>, combine: &dyn Fn(Vec<u8>, Vec<u8>) -> Vec<u8>) -> Vec<u8> {
    let (rank, seats) = (group.rank, 1 << group.size.ilog2());
    let pairs = group.size - seats;
    let is_paired = rank < 2 * pairs;
    if is_paired && rank % 2 == 0 {
        group.send(rank + 1, value, true);
        value = group.receive(rank + 1);
    } else {
        if is_paired {
            value = combine(group.receive(rank - 1), value);
        }
        let seat = if is_paired { rank / 2 } else { rank - pairs };
        for other in (0..seats.ilog2()).map(|bit| seat ^ (1 << bit)) {
            let partner = if other < pairs { 2 * other + 1 } else { other + pairs };
            group.send(partner, value.clone(), true);
            let theirs = group.receive(partner);
            value = if seat < other { combine(value, theirs) } else { combine(theirs, value) };
        }
        if is_paired {
            group.send(rank - 1, value.clone(), true);
        }
    }
    group.is_unconfirmed.set(false);
    group.stop_is_agreed.set(group.stop_is_heard.get());
    value
}
