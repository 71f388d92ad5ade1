//! A sparse row being summed (Gustavson, 1978).

use super::csr::Entry;
use crate::runtime::{Buffer, List};

/// Marks a column as untouched. Adding anything to it gives what adding to zero would.
const UNTOUCHED: f64 = -0.0;

/// Sums of `f64`s, or of blocks of them.
pub(crate) struct Accumulator<V> {
    /// One for every column.
    sums: Buffer<V>,
    /// The first `len` are the touched columns, in order of first appearance.
    touched: List<u32>,
    len: usize,
}

#[inline(always)]
fn marker<V: Entry>(sum: &mut V) -> &mut f64 {
    &mut bytemuck::cast_slice_mut(std::slice::from_mut(sum))[0]
}

#[inline(always)]
fn untouched<V: Entry>() -> V {
    let mut sum = V::zeroed();
    *marker(&mut sum) = UNTOUCHED;
    sum
}

impl<V: Entry> Accumulator<V> {
    pub(crate) fn new(columns: usize) -> Self {
        Self { sums: Buffer::filled(columns, untouched()), touched: List::new(), len: 0 }
    }

    /// For each term, calls `add` on the sum in its column, which starts at zero.
    #[inline(always)]
    pub(crate) fn add<T>(
        &mut self,
        terms: impl ExactSizeIterator<Item = (usize, T)>,
        add: impl Fn(&mut V, T),
    ) {
        if self.touched.len() < self.len + terms.len() {
            self.grow(terms.len());
        }
        let (sums, touched, mut len) = (&mut *self.sums, &mut self.touched[..], self.len);
        for (j, term) in terms {
            // Whether a column is new cannot be predicted, so there is no branch on it.
            let mut sum = sums[j];
            touched[len] = j as u32;
            len += usize::from(marker(&mut sum).to_bits() == UNTOUCHED.to_bits());
            *marker(&mut sum) += 0.0;
            add(&mut sum, term);
            sums[j] = sum;
        }
        self.len = len;
    }

    #[cold]
    fn grow(&mut self, more: usize) {
        self.touched.resize(2 * (self.len + more), 0);
    }

    /// Hands over each column with its sum, and starts a new row.
    #[inline(always)]
    pub(crate) fn drain(&mut self, mut take: impl FnMut(usize, V)) {
        let sums = &mut *self.sums;
        for &j in &self.touched[..std::mem::take(&mut self.len)] {
            take(j as usize, std::mem::replace(&mut sums[j as usize], untouched()));
        }
    }
}
