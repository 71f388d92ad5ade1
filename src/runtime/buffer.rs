//! The array type for everything that grows with the problem.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use super::arena::{Block, out_of_memory};
use super::{session, threads};

/// Smaller buffers come from the ordinary heap.
const LEAST_ARENA_BYTES: usize = 32 << 10;

/// A fixed-length array of plain data. If memory is refused, the enclosing [`super::run`] fails.
pub struct Buffer<T> {
    start: *mut T,
    len: usize,
    _owner: Owner<T>,
}

enum Owner<T> {
    Heap(Vec<T>),
    Arena(Block),
}

// SAFETY: a buffer owns its elements, as a `Vec` does.
unsafe impl<T: Send> Send for Buffer<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Buffer<T> {}

impl<T: Pod + Send + Sync> Buffer<T> {
    /// `len` elements with arbitrary values, for the caller to overwrite.
    pub(crate) fn scratch(len: usize) -> Self {
        const { assert!(align_of::<T>() <= 64) };
        let bytes = len.saturating_mul(size_of::<T>());
        if let Some(session) = (bytes >= LEAST_ARENA_BYTES).then(session).flatten() {
            let block = session.arena.take(bytes);
            return Self { start: block.start().cast(), len, _owner: Owner::Arena(block) };
        }
        let mut heap = bytemuck::try_zeroed_vec(len).unwrap_or_else(|()| out_of_memory(bytes));
        Self { start: heap.as_mut_ptr(), len, _owner: Owner::Heap(heap) }
    }

    pub(crate) fn filled(len: usize, value: T) -> Self {
        let mut buffer = Self::scratch(len);
        threads::for_chunks(&mut buffer, |_, chunk| chunk.fill(value));
        buffer
    }

    pub(crate) fn zeros(len: usize) -> Self {
        Self::filled(len, T::zeroed())
    }

    /// `f` of each index, found in parallel.
    pub(crate) fn from_fn(len: usize, f: impl Fn(usize) -> T + Sync) -> Self {
        let mut buffer = Self::scratch(len);
        threads::for_chunks(&mut buffer, |range, chunk| {
            range.zip(chunk).for_each(|(i, element)| *element = f(i));
        });
        buffer
    }

    pub(crate) fn copy_of(values: &[T]) -> Self {
        let mut buffer = Self::scratch(values.len());
        threads::for_chunks(&mut buffer, |range, chunk| chunk.copy_from_slice(&values[range]));
        buffer
    }

    /// `f` of each value, found in parallel.
    pub(crate) fn map_of<U: Sync>(values: &[U], f: impl Fn(&U) -> T + Sync) -> Self {
        let mut buffer = Self::scratch(values.len());
        threads::for_chunks(&mut buffer, |range, chunk| {
            values[range].iter().zip(chunk).for_each(|(value, element)| *element = f(value));
        });
        buffer
    }

    /// The first `len` elements as scratch space, growing the buffer if it is shorter.
    pub(crate) fn at_least(&mut self, len: usize) -> &mut [T] {
        if self.len < len {
            *self = Self::scratch(len);
        }
        &mut self[..len]
    }
}

impl<T, const N: usize> Buffer<[T; N]> {
    /// The arrays' elements, one after another.
    pub(crate) fn flattened(self) -> Buffer<T> {
        let owner = match self._owner {
            Owner::Heap(heap) => Owner::Heap(heap.into_flattened()),
            Owner::Arena(block) => Owner::Arena(block),
        };
        Buffer { start: self.start.cast(), len: self.len * N, _owner: owner }
    }
}

impl<T: Pod + Send + Sync> Default for Buffer<T> {
    fn default() -> Self {
        Self::scratch(0)
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the owner holds `len` aligned, initialised elements; any bytes are a valid `Pod`.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and nothing else refers to them.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

/// A slice that several threads write at scattered places.
pub(crate) struct Scatter<'a, T> {
    start: *mut T,
    len: usize,
    _borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: the callers of `write` keep to disjoint places.
unsafe impl<T: Send> Sync for Scatter<'_, T> {}

impl<'a, T: Copy> Scatter<'a, T> {
    pub(crate) fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), _borrow: PhantomData }
    }

    /// # Safety
    /// No other thread may write place `k` while this `Scatter` lives.
    #[inline(always)]
    pub(crate) unsafe fn write(&self, k: usize, value: T) {
        assert!(k < self.len);
        // SAFETY: in bounds, and ours alone by the caller's promise.
        unsafe { self.start.add(k).write(value) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;
    use crate::runtime::run;

    #[test]
    fn recycled_buffers_never_overlap_and_outlive_their_call() {
        let churn = || {
            let mut live: Vec<Buffer<usize>> = Vec::new();
            for round in 0..200 {
                let len = 5_000 + round * 7919 % 90_000;
                live.push(Buffer::filled(len, len));
                if round % 3 > 0 {
                    live.swap_remove(round * 31 % live.len());
                }
            }
            Ok(live)
        };
        let mut live = run(2, churn).unwrap();
        while let Some(buffer) = live.pop() {
            assert!(buffer.iter().all(|&value| value == buffer.len()));
        }
    }

    #[test]
    fn an_absurd_size_is_an_error() {
        for len in [1 << 56, usize::MAX] {
            let outcome = run(1, || Ok(Buffer::<f64>::scratch(len).len()));
            assert!(matches!(outcome, Err(Error::OutOfMemory { .. })));
        }
    }
}
