//! The list type for everything that grows with the problem, when its length is not known ahead.

use std::ops::{Deref, DerefMut};

use faer::dyn_stack::{MemStack, StackReq};

use super::arena::out_of_memory;
use crate::error::{Error, Result};

/// Makes room for `more` elements. Outside [`super::run`], this is the way to grow a `Vec`.
#[inline]
pub(crate) fn reserve<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    values.try_reserve(more).map_err(|_| Error::OutOfMemory { bytes: bytes_with(values, more) })
}

/// `to_vec`, for use outside [`super::run`].
pub(crate) fn copied<T: Copy>(values: &[T]) -> Result<Vec<T>> {
    let mut copy = Vec::new();
    reserve(&mut copy, values.len())?;
    copy.extend_from_slice(values);
    Ok(copy)
}

/// Lends `work` the space that a routine of faer needs. Those that find their own abort if refused.
pub(crate) fn with_stack<T>(needed: StackReq, work: impl FnOnce(&mut MemStack) -> T) -> T {
    let mut bytes = List::<u8>::new();
    bytes.reserve(needed.unaligned_bytes_required());
    work(MemStack::new(bytes.spare_capacity_mut()))
}

fn bytes_with<T>(values: &[T], more: usize) -> usize {
    values.len().saturating_add(more).saturating_mul(size_of::<T>())
}

/// A `Vec` whose `push`, `extend`, `resize` and `collect` do not abort the process. If memory is
/// refused, the enclosing [`super::run`] fails.
pub(crate) struct List<T>(Vec<T>);

impl<T> List<T> {
    pub(crate) const fn new() -> Self {
        Self(Vec::new())
    }

    pub(crate) fn filled(len: usize, value: T) -> Self
    where
        T: Clone,
    {
        let mut list = Self::new();
        list.resize(len, value);
        list
    }

    #[inline(always)]
    pub(crate) fn reserve(&mut self, more: usize) {
        if more > self.0.capacity() - self.0.len() {
            self.grow(more);
        }
    }

    #[cold]
    fn grow(&mut self, more: usize) {
        self.0.try_reserve(more).unwrap_or_else(|_| out_of_memory(bytes_with(&self.0, more)));
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, value: T) {
        self.reserve(1);
        self.0.push(value);
    }

    #[inline(always)]
    pub(crate) fn extend(&mut self, values: impl IntoIterator<Item = T>) {
        let values = values.into_iter();
        let (least, most) = values.size_hint();
        self.reserve(least);
        if most.is_some_and(|most| most <= self.0.capacity() - self.0.len()) {
            self.0.extend(values);
        } else {
            values.for_each(|value| self.push(value));
        }
    }

    #[inline(always)]
    pub(crate) fn resize(&mut self, len: usize, value: T)
    where
        T: Clone,
    {
        self.reserve(len.saturating_sub(self.0.len()));
        self.0.resize(len, value);
    }

    pub(crate) fn into_vec(self) -> Vec<T> {
        self.0
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Deref for List<T> {
    type Target = Vec<T>;

    #[inline(always)]
    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for List<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

impl<T> FromIterator<T> for List<T> {
    #[inline(always)]
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut list = Self::new();
        list.extend(values);
        list
    }
}

impl<T> IntoIterator for List<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a List<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}
