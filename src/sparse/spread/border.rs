//! The part of a product that waits for other ranks.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytemuck::Pod;

use super::Halo;
use crate::runtime::{Buffer, lock};

/// Own columns are copied in groups of this many.
const GROUP: usize = 64;

/// The vector that rows with ghosts read. Callers' vectors have no room for ghosts, so these rows get
/// a longer one, into which only the own entries that they name are copied.
pub(in crate::sparse) struct Border {
    pub halo: Arc<Halo>,
    copied: Vec<Range<usize>>,
    vector: Mutex<Buffer<u64>>,
}

impl Border {
    /// `columns` are those of the rows that will read the vector.
    pub(in crate::sparse) fn new<'a>(halo: Arc<Halo>, columns: impl Iterator<Item = &'a [u32]>) -> Self {
        let mut is_named = vec![false; halo.names.len().div_ceil(GROUP)];
        columns.for_each(|columns| columns.iter().for_each(|&j| is_named[j as usize / GROUP] = true));
        let (mut copied, mut start) = (Vec::new(), 0);
        for run in is_named.chunk_by(|a, b| a == b) {
            let end = (start + run.len() * GROUP).min(halo.names.own);
            copied.extend(run[0].then_some(start..end));
            start = end;
        }
        Self { halo, copied, vector: Mutex::default() }
    }

    /// Waits for the ghosts' entries of `x`, `width` each, and lends the longer vector to `rows`.
    pub(in crate::sparse) fn complete<T: Pod, R>(
        &self,
        x: &[T],
        width: usize,
        rows: impl FnOnce(&[T]) -> R,
    ) -> R {
        let (mut words, bytes) = (lock(&self.vector), self.halo.names.len() * width * size_of::<T>());
        let room = bytemuck::cast_slice_mut::<u64, u8>(words.at_least(bytes.div_ceil(8)));
        let longer = bytemuck::cast_slice_mut::<u8, T>(&mut room[..bytes]);
        for own in self.copied.iter().map(|own| own.start * width..own.end * width) {
            longer[own.clone()].copy_from_slice(&x[own]);
        }
        self.halo.borrow(longer, width);
        rows(longer)
    }
}
