//! The caller's arrays of indices, of any width.

use super::csr::Held;
use crate::runtime::Buffer;
use crate::runtime::threads::{self, chunk_len};

/// An integer type that can index a [`Matrix`](super::Matrix): `i32`, `u32`, `i64`, `u64`, `isize` or `usize`.
pub trait Index: bytemuck::Pod + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
}

macro_rules! index {
    ($($type:ty),+) => {$(
        impl sealed::Sealed for $type {}
        impl Index for $type {}
    )+};
}
index!(i32, u32, i64, u64, isize, usize);

/// Indices by width alone. A negative one reads as a huge one, and is refused as such.
#[derive(Clone, Copy, Debug)]
pub(super) enum Indices<'a> {
    Narrow(&'a [u32]),
    Wide(&'a [u64]),
}

impl<'a> Indices<'a> {
    pub(super) fn new<I: Index>(indices: &'a [I]) -> Self {
        match size_of::<I>() {
            4 => Self::Narrow(bytemuck::cast_slice(indices)),
            _ => Self::Wide(bytemuck::cast_slice(indices)),
        }
    }

    pub(super) fn len(self) -> usize {
        match self {
            Self::Narrow(indices) => indices.len(),
            Self::Wide(indices) => indices.len(),
        }
    }

    /// Index `k` as the caller is likely to have written it.
    pub(super) fn shown(self, k: usize) -> i64 {
        match self {
            Self::Narrow(indices) => indices[k].cast_signed().into(),
            Self::Wide(indices) => indices[k].cast_signed(),
        }
    }

    /// The first `len` indices counted from zero, or the place of the first that exceeds `largest`.
    pub(super) fn checked(self, len: usize, base: u32, largest: Option<u32>) -> Result<Held<'a, u32>, usize> {
        let narrow = |&i: &u64| u32::try_from(i.wrapping_sub(base.into())).unwrap_or(u32::MAX);
        let indices = match self {
            Self::Narrow(indices) if base == 0 => Held::Borrowed(&indices[..len]),
            Self::Narrow(indices) => Held::Owned(Buffer::map_of(&indices[..len], |i| i.wrapping_sub(base))),
            Self::Wide(indices) => Held::Owned(Buffer::map_of(&indices[..len], narrow)),
        };
        let Some(largest) = largest else { return if len == 0 { Ok(indices) } else { Err(0) } };
        let any_beyond = |chunk: &[u32]| chunk.iter().fold(false, |any, &i| any | (i > largest));
        if threads::fold(indices.chunks(chunk_len(len, len)), false, any_beyond, |a, b| a || b) {
            return Err(indices.iter().position(|&i| i > largest).unwrap_or_default());
        }
        Ok(indices)
    }
}
