//! The pattern of a [`super::Sliced`] matrix (after SELL-C-σ: Kreutzer and others, 2014).
//!
//! A CSR product is limited by mispredicted row lengths. Here each window of 256 rows is sorted by
//! length and cut into slices of eight rows, which advance together, one entry of each per step.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::csr::{CsrRef, Entry};
use super::spread::Border;
use crate::runtime::simd::{LANES, Real, accumulate, lanes, vectorized};
use crate::runtime::threads::{self, chunk_len, ranges};
use crate::runtime::{Buffer, List};

pub(super) const WINDOW: usize = 256;
const SLICES: usize = WINDOW / LANES;

/// How a slice names its columns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// The rows are consecutive, and so are each step's columns, as on a structured grid. One word
    /// names the first column.
    Run,
    /// Each step has 16-bit offsets from the window's least column.
    Near,
    /// Each step has whole indices.
    Far,
    /// The rows differ too much in length, so each in turn is spread across the lanes. Eight words
    /// give the steps of each row; then come whole indices.
    Across,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Slice {
    /// Each lane's row, within the window.
    pub rows: [u8; LANES],
    pub steps: u32,
    kind: u32,
}

impl Slice {
    #[inline(always)]
    pub(super) fn kind(&self) -> Kind {
        match self.kind {
            0 => Kind::Run,
            1 => Kind::Near,
            2 => Kind::Far,
            _ => Kind::Across,
        }
    }

    /// The 32-bit words that name its columns.
    #[inline(always)]
    pub(super) fn words(&self) -> usize {
        let steps = self.steps as usize;
        match self.kind() {
            Kind::Run => steps,
            Kind::Near => steps * LANES / 2,
            Kind::Far => steps * LANES,
            Kind::Across => (steps + 1) * LANES,
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Window {
    slices: [Slice; SLICES],
    /// The slices that have rows of the matrix. Rows past its end are empty.
    used: usize,
    pub least_column: usize,
    /// Every column that the window names, padding included, is below this. The product relies on that.
    pub end_column: usize,
    pub first_step: usize,
    pub first_word: usize,
}

impl Window {
    #[inline(always)]
    pub(super) fn slices(&self) -> &[Slice] {
        &self.slices[..self.used]
    }
}

pub(crate) struct Layout {
    pub(super) rows: usize,
    /// Own columns.
    columns: usize,
    border: Option<Border>,
    /// One more than there are windows: the last marks the end.
    pub(super) windows: Buffer<Window>,
    pub(super) words: Buffer<u32>,
    /// Windows in each parallel chunk.
    chunk_len: usize,
}

impl Layout {
    pub(crate) fn new(a: CsrRef<'_>) -> Self {
        Self::of_blocks(a, 1)
    }

    /// For entries that each stand for `size` numbers. Above one, every slice is [`Kind::Far`].
    pub(super) fn of_blocks<V: Entry>(a: CsrRef<'_, V>, size: usize) -> Self {
        let (count, chunk_len) =
            (a.rows().div_ceil(WINDOW), chunk_len(a.rows(), a.entries() * size).div_ceil(WINDOW));
        let mut windows = Buffer::<Window>::scratch(count + 1);
        windows[count] = Window::zeroed();
        threads::for_each(
            ranges(count, chunk_len).zip(windows.chunks_mut(chunk_len)),
            |(numbers, windows)| {
                vectorized(
                    #[inline(always)]
                    || {
                        for (w, window) in numbers.zip(windows) {
                            *window = plan_window(a, w * WINDOW, size == 1);
                        }
                    },
                );
            },
        );
        let (mut steps, mut words) = (0, 0);
        for window in windows.iter_mut() {
            (window.first_step, steps) = (steps, steps + window.first_step);
            (window.first_word, words) = (words, words + window.first_word);
        }

        let columns = a.halo.map_or(a.columns, |halo| halo.names.own);
        let waiting = (0..count).filter(|&w| windows[w].end_column > columns);
        let start = |w: usize| a.start[a.rows().min(w * WINDOW)] as usize;
        let border =
            a.halo.map(|halo| Border::new(halo.clone(), waiting.map(|w| &a.index[start(w)..start(w + 1)])));
        let mut layout =
            Self { rows: a.rows(), columns, border, windows, words: Buffer::default(), chunk_len };
        let mut words = Buffer::scratch(words);
        layout.fill(
            &mut words,
            |window| window.first_word,
            Slice::words,
            |first_row, window, slice, words| {
                write_columns(a, spans(a, first_row, slice), window.least_column as u32, slice, words);
            },
        );
        layout.words = words;
        layout
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    /// Steps in all the slices.
    pub(super) fn steps(&self) -> usize {
        self.windows.last().map_or(0, |end| end.first_step)
    }

    /// The loop of a product whose entries are blocks of `height` by `width`: `multiply` finds a window's
    /// results, and `finish` uses them. Windows without ghosts go first, while those are on their way.
    pub(super) fn by_windows<const K: usize, T: Real, U: Send>(
        &self,
        (height, width): (usize, usize),
        (x, y): (&[T], &mut [U]),
        multiply: impl Fn(&Window, &[[T; K]], &mut [[T; K]]) + Sync,
        finish: impl Fn(Range<usize>, &[T], &mut [U]) -> [f64; K] + Sync,
    ) -> [f64; K] {
        assert_eq!((x.len(), y.len()), (self.columns * width * K, self.rows * height * K));
        let (x, len) = (x.as_chunks::<K>().0, WINDOW * height * K);
        let mut pass = |x: &[[T; K]], with_ghosts: bool| {
            threads::sum(self.chunks().zip(y.chunks_mut(self.chunk_len * len)), |(windows, y)| {
                let (mut products, mut total) = (List::new(), [0.0; K]);
                vectorized(
                    #[inline(always)]
                    || {
                        for (w, y) in windows.zip(y.chunks_mut(len)) {
                            if (self.windows[w].end_column > self.columns) == with_ghosts {
                                let rows = self.windows[w].used * LANES;
                                products.resize(rows * height, [T::ZERO; K]);
                                multiply(&self.windows[w], x, &mut products);
                                let products = &products.as_flattened()[..y.len()];
                                accumulate(&mut total, finish(w * len..w * len + y.len(), products, y));
                            }
                        }
                    },
                );
                total
            })
        };
        self.border.iter().for_each(|border| border.halo.lend(x, width));
        let mut total = pass(x, false);
        self.border
            .iter()
            .for_each(|border| accumulate(&mut total, border.complete(x, width, |x| pass(x, true))));
        total
    }

    /// The parallel chunks of windows.
    fn chunks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        ranges(self.windows.len() - 1, self.chunk_len)
    }

    /// Hands `write` each slice's stretch of `array`, with the first row of its window.
    pub(super) fn fill<T: Send>(
        &self,
        array: &mut [T],
        first: impl Fn(&Window) -> usize,
        len: impl Fn(&Slice) -> usize + Sync,
        write: impl Fn(usize, &Window, &Slice, &mut [T]) + Sync,
    ) {
        let lengths =
            self.chunks().map(|chunk| first(&self.windows[chunk.end]) - first(&self.windows[chunk.start]));
        threads::for_each(self.chunks().zip(threads::split(array, lengths)), |(chunk, mut rest)| {
            for w in chunk {
                let window = &self.windows[w];
                for slice in window.slices().iter().filter(|slice| slice.steps > 0) {
                    write(w * WINDOW, window, slice, rest.split_off_mut(..len(slice)).unwrap_or_default());
                }
            }
        });
    }
}

/// Where each lane's row lies in the CSR arrays, as (start, length).
#[inline(always)]
pub(super) fn spans<V: Entry>(a: CsrRef<'_, V>, first_row: usize, slice: &Slice) -> [[u32; 2]; LANES] {
    lanes(|l| match a.start.get(first_row + slice.rows[l] as usize..) {
        Some(&[start, end, ..]) => [start, end - start],
        _ => [0, 0],
    })
}

/// Lays out a window. Its `first_step` and `first_word` hold its sizes, to be summed later.
#[inline(always)]
fn plan_window<V: Entry>(a: CsrRef<'_, V>, first_row: usize, compress: bool) -> Window {
    let start = &a.start[first_row..=a.rows().min(first_row + WINDOW)];
    let mut lengths = [0; WINDOW];
    for (length, (start, end)) in lengths.iter_mut().zip(start.iter().zip(&start[1..])) {
        *length = end - start;
    }
    let (mut least, mut most) = (u32::MAX, 0);
    for &j in &a.index[start[0] as usize..start[start.len() - 1] as usize] {
        (least, most) = (least.min(j), most.max(j));
    }
    let (least_column, end_column) = if least > most { (0, 0) } else { (least as usize, most as usize + 1) };
    let used = (start.len() - 1).div_ceil(LANES);
    let mut window = Window { used, least_column, end_column, ..Window::zeroed() };
    let order = longest_first(&lengths[..used * LANES]);
    for (slice, &rows) in window.slices[..used].iter_mut().zip(order.as_chunks::<LANES>().0) {
        let lengths: [u32; LANES] = lanes(|l| lengths[rows[l] as usize]);
        let longest = lengths.into_iter().fold(0, u32::max);
        let across = lengths.iter().map(|length| length.div_ceil(LANES as u32)).sum::<u32>();
        let (kind, steps) = if !compress {
            (Kind::Far, longest)
        } else if longest / 3 * 2 > across + 8 {
            (Kind::Across, across)
        } else if longest > 0
            && lengths == [longest; LANES]
            && rows[LANES - 1].wrapping_sub(rows[0]) as usize == LANES - 1
            && is_run(&a.index[start[rows[0] as usize] as usize..][..LANES * longest as usize])
        {
            (Kind::Run, longest)
        } else {
            (if longest == 0 || most - least <= u16::MAX.into() { Kind::Near } else { Kind::Far }, longest)
        };
        *slice = Slice { rows, steps, kind: kind as u32 };
        window.first_step += steps as usize;
        window.first_word += slice.words();
    }
    window
}

/// Whether each of eight rows, stored one after another, is the one before moved right by one.
#[inline(always)]
fn is_run(columns: &[u32]) -> bool {
    let shifted = &columns[columns.len() / LANES..];
    columns[0] + 1 == shifted[0] && columns.iter().zip(shifted).fold(true, |all, (a, b)| all & (a + 1 == *b))
}

/// A stable counting sort. Long rows share buckets, eight to an octave.
#[inline(always)]
fn longest_first(lengths: &[u32]) -> [u8; WINDOW] {
    if lengths.iter().fold(true, |all, &length| all & (length == lengths[0])) {
        return lanes(|row| row as u8);
    }
    let bucket = |length: u32| if length < 64 { length } else { ((length as f32).to_bits() >> 20) - 1000 };
    let buckets = &mut [0u8; WINDOW][..lengths.len()];
    buckets.iter_mut().zip(lengths).for_each(|(slot, &length)| *slot = bucket(length).min(255) as u8);
    let mut next = [0u8; 256];
    buckets.iter().for_each(|&bucket| next[bucket as usize] = next[bucket as usize].wrapping_add(1));
    let mut placed = 0u8;
    for next in next[..=buckets.iter().copied().fold(0, u8::max) as usize].iter_mut().rev() {
        (*next, placed) = (placed, placed.wrapping_add(*next));
    }
    let mut order = [0; WINDOW];
    for (row, &bucket) in buckets.iter().enumerate() {
        let next = &mut next[bucket as usize];
        order[*next as usize] = row as u8;
        *next = next.wrapping_add(1);
    }
    order
}

fn write_columns<V>(
    a: CsrRef<'_, V>,
    spans: [[u32; 2]; LANES],
    least: u32,
    slice: &Slice,
    words: &mut [u32],
) {
    match slice.kind() {
        Kind::Run => words.copy_from_slice(&a.index[spans[0][0] as usize..][..words.len()]),
        Kind::Near => {
            interleave(a.index, spans, slice, bytemuck::cast_slice_mut(words), 0, |_, j| (j - least) as u16);
        }
        Kind::Far => interleave(a.index, spans, slice, bytemuck::cast_slice_mut(words), least, |_, j| j),
        Kind::Across => {
            let (steps, words) = words.split_at_mut(LANES);
            steps.copy_from_slice(&spans.map(|[_, length]| length.div_ceil(LANES as u32)));
            interleave(a.index, spans, slice, bytemuck::cast_slice_mut(words), least, |_, j| j);
        }
    }
}

/// Writes `convert(lane, item)` for each row's items in the slice's order, padding with `padding`.
#[inline(always)]
pub(super) fn interleave<S: Copy, T: Copy>(
    source: &[S],
    spans: [[u32; 2]; LANES],
    slice: &Slice,
    mut steps: &mut [[T; LANES]],
    padding: T,
    convert: impl Fn(usize, S) -> T,
) {
    let row = |l: usize| &source[spans[l][0] as usize..][..spans[l][1] as usize];
    if slice.kind() == Kind::Across {
        steps.fill([padding; LANES]);
        for l in 0..LANES {
            let own = steps.split_off_mut(..row(l).len().div_ceil(LANES)).unwrap_or_default();
            own.as_flattened_mut().iter_mut().zip(row(l)).for_each(|(slot, &item)| *slot = convert(l, item));
        }
        return;
    }
    // The steps that every row reaches need no tests.
    let shortest = spans.iter().fold(u32::MAX, |shortest, span| shortest.min(span[1])) as usize;
    let (whole, ragged) = steps.split_at_mut(shortest);
    let heads: [&[S]; LANES] = std::array::from_fn(|l| &row(l)[..shortest]);
    for (k, step) in whole.iter_mut().enumerate() {
        *step = std::array::from_fn(|l| convert(l, heads[l][k]));
    }
    for (k, step) in (shortest..).zip(ragged) {
        *step = std::array::from_fn(|l| row(l).get(k).map_or(padding, |&item| convert(l, item)));
    }
}
