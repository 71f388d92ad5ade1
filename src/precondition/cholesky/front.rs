//! One dense frontal matrix.

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par};

use crate::runtime::simd::vectorized;
use crate::runtime::{Buffer, threads};

/// Columns that are factorised by plain loops.
const NARROW: usize = 16;

/// The lower triangle of a front, by columns: the panel that becomes part of L, and the square
/// update below and to the right of it, which goes to the parent.
pub(super) struct Front<'a> {
    panel: &'a mut [f64],
    update: Buffer<f64>,
    width: usize,
    height: usize,
}

impl<'a> Front<'a> {
    pub(super) fn new(panel: &'a mut [f64], width: usize) -> Self {
        let height = panel.len() / width;
        threads::for_chunks(panel, |_, chunk| chunk.fill(0.0));
        Self { panel, update: Buffer::zeros((height - width) * (height - width)), width, height }
    }

    pub(super) fn column(&mut self, k: usize) -> &mut [f64] {
        &mut self.panel[k * self.height..][..self.height]
    }

    /// Adds a child's update, whose rows are this front's rows `places`, in increasing order.
    pub(super) fn extend_add(&mut self, places: &[u32], child: &[f64]) {
        let rest = self.height - self.width;
        for (k, (&place, source)) in places.iter().zip(child.chunks_exact(places.len())).enumerate() {
            let (target, first) = match (place as usize).checked_sub(self.width) {
                None => (self.column(place as usize), 0),
                Some(column) => (&mut self.update[column * rest..][..rest], self.width),
            };
            places[k..].iter().zip(&source[k..]).for_each(|(&i, value)| target[i as usize - first] += value);
        }
    }

    /// Factorises the panel and returns the update. A pivot of at most `least_pivot` times its
    /// `stiffness` is replaced by that stiffness.
    pub(super) fn eliminate(mut self, stiffness: &[f64], least_pivot: f64) -> Buffer<f64> {
        let (width, height, rest) = (self.width, self.height, self.height - self.width);
        let mut panel = MatMut::from_column_major_slice_mut(self.panel, height, width);
        factorize(panel.rb_mut(), stiffness, least_pivot);
        subtract_square(
            MatMut::from_column_major_slice_mut(&mut self.update, rest, rest),
            panel.rb().subrows(width, rest),
        );
        self.panel.iter_mut().step_by(height + 1).for_each(|pivot| *pivot = pivot.recip());
        self.update
    }
}

/// Recursive Cholesky of a tall panel.
fn factorize(panel: MatMut<'_, f64>, stiffness: &[f64], least_pivot: f64) {
    let (height, width) = panel.shape();
    if width > NARROW {
        let half = (width / 2).next_multiple_of(NARROW / 2);
        let (mut left, right) = panel.split_at_col_mut(half);
        factorize(left.rb_mut(), &stiffness[..half], least_pivot);
        let mut right = right.subrows_mut(half, height - half);
        subtract_square(right.rb_mut(), left.rb().subrows(half, height - half));
        factorize(right, &stiffness[half..], least_pivot);
    } else {
        factorize_narrow(panel, stiffness, least_pivot);
    }
}

fn factorize_narrow(mut panel: MatMut<'_, f64>, stiffness: &[f64], least_pivot: f64) {
    vectorized(
        #[inline(always)]
        || {
            for (j, &stiffness) in stiffness.iter().enumerate() {
                let (done, rest) = panel.rb_mut().get_mut(j.., ..).split_at_col_mut(j);
                let column = column_mut(rest, 0);
                subtract_combination(column, done.rb());
                let is_sound = column[0] > least_pivot * stiffness && stiffness > 0.0;
                let pivot = if is_sound {
                    column[0]
                } else if stiffness > 0.0 {
                    stiffness
                } else {
                    1.0
                }
                .sqrt();
                // A null pivot's column is null too. Dropping it keeps an indefinite matrix finite.
                let inverse = if is_sound { pivot.recip() } else { 0.0 };
                column.iter_mut().for_each(|l| *l *= inverse);
                column[0] = pivot;
            }
        },
    );
}

#[inline(always)]
fn column_mut(matrix: MatMut<'_, f64>, j: usize) -> &mut [f64] {
    matrix.col_mut(j).try_as_col_major_mut().expect("fronts are stored by columns").as_slice_mut()
}

/// target −= L (L's first row)ᵀ.
#[inline(always)]
fn subtract_combination(target: &mut [f64], l: MatRef<'_, f64>) {
    let column = |j| l.col(j).try_as_col_major().expect("fronts are stored by columns").as_slice();
    for j in 0..l.ncols() / 4 {
        let [a, b, c, d] = [column(4 * j), column(4 * j + 1), column(4 * j + 2), column(4 * j + 3)];
        let (wa, wb, wc, wd) = (a[0], b[0], c[0], d[0]);
        for ((((t, a), b), c), d) in target.iter_mut().zip(a).zip(b).zip(c).zip(d) {
            *t -= (wa * a + wb * b) + (wc * c + wd * d);
        }
    }
    for a in (l.ncols() / 4 * 4..l.ncols()).map(column) {
        let wa = a[0];
        target.iter_mut().zip(a).for_each(|(t, a)| *t -= wa * a);
    }
}

/// Subtracts L Lᵀ from `target`, on and below its diagonal. `target` may have fewer columns.
fn subtract_square(mut target: MatMut<'_, f64>, l: MatRef<'_, f64>) {
    let (height, width) = target.shape();
    let work = height * width * l.ncols();
    if work < 1500 {
        return (0..width)
            .for_each(|j| subtract_combination(&mut column_mut(target.rb_mut(), j)[j..], l.get(j.., ..)));
    }
    // The strips depend only on the sizes, so the sums do not depend on the threads.
    let strip = if work < 1 << 20 { width } else { (width / 16).next_multiple_of(8).max(48) };
    let mut strips = Vec::new();
    for first in (0..width).step_by(strip) {
        let (own, rest) = target.split_at_col_mut(strip.min(width - first));
        strips.push((own.get_mut(first.., ..), l.get(first.., ..)));
        target = rest;
    }
    threads::for_each(strips.into_iter(), |(target, l)| {
        let width = target.ncols();
        let ((square, below), (top, bottom)) = (target.split_at_row_mut(width), l.split_at_row(width));
        let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
        triangular::matmul(square, lower, Accum::Add, top, full, top.transpose(), full, -1.0, Par::Seq);
        matmul(below, Accum::Add, bottom, top.transpose(), -1.0, Par::Seq);
    });
}
