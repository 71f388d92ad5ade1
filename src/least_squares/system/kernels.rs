//! Passes over the blocks of a Jacobian [F E], where E holds the points' columns.
//!
//! They are compiled for common sizes: `R` rows per term, `K` columns per node and `E` per point.
//! Zero stands for a size that is read at run time.

use std::ops::Range;

use super::layout::{Layout, Part, WIDEST_POINT};
use super::small::{add_once, add_rows, dot, invert};
use crate::runtime::List;
use crate::runtime::simd::lanes;
use crate::runtime::threads::ranges;
use crate::sparse::NONE;

/// Runs `$body` with `$j` bound to the Jacobian at the sizes that suit it.
macro_rules! with_sizes {
    ($layout:expr, $values:expr, |$j:ident| $body:expr) => {
        with_sizes!($layout, $values, $j, $body, (2 9 3) (2 6 3) (3 3 0) (6 6 0) (1 1 0))
    };
    ($layout:expr, $values:expr, $j:ident, $body:expr, $(($r:literal $k:literal $e:literal))+) => {
        match ($layout.uniform, $layout.point_size) {
            $((($r, $k), $e) => {
                let $j = $crate::least_squares::system::kernels::Jacobian::<$r, $k, $e> { layout: $layout, values: $values };
                $crate::runtime::simd::vectorized(#[inline(always)] || $body)
            })+
            _ => {
                let $j = $crate::least_squares::system::kernels::Jacobian::<0, 0, 0> { layout: $layout, values: $values };
                $crate::runtime::simd::vectorized(#[inline(always)] || $body)
            }
        }
    };
}
pub(super) use with_sizes;

/// Terms that stay in the first-level cache between passes.
const TILE: usize = 96;

#[derive(Clone, Copy)]
pub(super) struct Jacobian<'a, const R: usize, const K: usize, const E: usize> {
    pub layout: &'a Layout,
    pub values: &'a [f64],
}

/// One term's blocks.
#[derive(Clone, Copy)]
pub(super) struct Blocks<'a> {
    row: usize,
    pub rows: usize,
    pub point: Option<usize>,
    pub e: &'a [f64],
    nodes: &'a [u32],
    f: &'a [f64],
}

/// One cell.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub node: usize,
    pub column: usize,
    pub size: usize,
    pub f: &'a [f64],
}

impl<'a, const R: usize, const K: usize, const E: usize> Jacobian<'a, R, K, E> {
    #[inline(always)]
    pub(super) fn point_size(self) -> usize {
        if K > 0 { E } else { self.layout.point_size }
    }

    #[inline(always)]
    pub(super) fn term(self, t: usize) -> Blocks<'a> {
        let pair = &self.layout.terms[t..t + 2];
        let rows = if R > 0 { R } else { (pair[1].row - pair[0].row) as usize };
        let point = (self.point_size() > 0 && pair[0].point != NONE).then_some(pair[0].point as usize);
        let values = &self.values[pair[0].at as usize..];
        let (e, f) = values.split_at(if point.is_some() { rows * self.point_size() } else { 0 });
        let nodes = &self.layout.cells[pair[0].cell as usize..pair[1].cell as usize];
        Blocks { row: pair[0].row as usize, rows, point, e, nodes, f }
    }

    #[inline(always)]
    pub(super) fn cells(self, term: Blocks<'a>, mut visit: impl FnMut(Cell<'a>)) {
        let mut rest = term.f;
        for &node in term.nodes {
            let node = node as usize;
            let Range { start: column, end } =
                if K > 0 { node * K..node * K + K } else { self.layout.columns(node) };
            let size = if K > 0 { K } else { end - column };
            let f;
            (f, rest) = rest.split_at(term.rows * size);
            visit(Cell { node, column, size, f });
        }
    }

    /// Adds Fᵀr and F's squared column norms to `sums`. Writes Eᵀr and EᵀE for the part's points.
    #[inline(always)]
    pub(super) fn gradient(self, part: &Part, r: &[f64], sums: &mut [f64], [g, gram]: [&mut [f64]; 2]) {
        let (e, (kept, squares)) = (self.point_size(), sums.split_at_mut(self.layout.kept()));
        g.fill(0.0);
        gram.fill(0.0);
        for t in part.terms.clone() {
            let term = self.term(t);
            let r = &r[term.row..][..term.rows];
            self.cells(
                term,
                #[inline(always)]
                |cell| {
                    add_rows(&mut kept[cell.column..][..cell.size], cell.f, term.rows, |i| r[i]);
                    let squares = &mut squares[cell.column..][..cell.size];
                    for row in cell.f.chunks_exact(cell.size) {
                        for (square, f) in squares.iter_mut().zip(row) {
                            *square += f * f;
                        }
                    }
                },
            );
            if let Some(p) = term.point.map(|point| point - part.points.start) {
                add_rows(&mut g[p * e..][..e], term.e, term.rows, |i| r[i]);
                let gram = &mut gram[p * e * e..][..e * e];
                for a in 0..e {
                    add_rows(&mut gram[a * e..][..e], term.e, term.rows, |i| term.e[i * e + a]);
                }
            }
        }
    }

    /// Writes V⁻¹ = (EᵀE + Λ)⁻¹ for some points.
    #[inline(always)]
    pub(super) fn invert_points(self, gram: &[f64], damping: &[f64], inverses: &mut [f64]) {
        let e = self.point_size();
        for p in 0..damping.len().checked_div(e).unwrap_or(0) {
            let (mut v, damping) = ([0.0; WIDEST_POINT * WIDEST_POINT], &damping[p * e..][..e]);
            v[..e * e].copy_from_slice(&gram[p * e * e..][..e * e]);
            for k in 0..e {
                v[k * e + k] += damping[k];
            }
            invert(&mut v, e, &mut [0.0; 2 * WIDEST_POINT]);
            inverses[p * e * e..][..e * e].copy_from_slice(&v[..e * e]);
        }
    }

    /// The pass behind every product. With `t = F x`, it takes `w` to `V⁻¹(w − Eᵀt)` for the part's
    /// points and adds `Fᵀ(t + E w)` to `y`. With no `x`, t is zero. With no `w`, that starts at zero.
    #[inline(always)]
    pub(super) fn sweep(
        self,
        part: &Part,
        inverses: &[f64],
        x: Option<&[f64]>,
        mut w: Option<&mut [f64]>,
        mut y: Option<&mut [f64]>,
    ) {
        let (e, layout) = (self.point_size(), self.layout);
        if let ((1, 1, 0), Some(x), Some(y)) = ((R, K, E), x, &mut y) {
            return self.sweep_scalars(part, x, y);
        }
        let (mut image, mut own) = (List::new(), List::new());
        for tile in ranges(part.terms.len(), TILE) {
            let Part { terms, points } =
                layout.part(part.terms.start + tile.start..part.terms.start + tile.end);
            let first_row = layout.terms[terms.start].row as usize;
            image.clear();
            image.resize(layout.terms[terms.end].row as usize - first_row, 0.0);
            let image = &mut image[..];
            let w = match &mut w {
                Some(w) => &mut w[(points.start - part.points.start) * e..][..points.len() * e],
                None => {
                    own.clear();
                    own.resize(points.len() * e, 0.0);
                    &mut own[..]
                }
            };
            let is_paired = E > 0 && layout.is_paired;
            if let Some(x) = x.filter(|_| is_paired) {
                for ((node, point, e, f), image) in self.pairs(terms.clone()).zip(image.chunks_exact_mut(R)) {
                    let x = &x[node * K..][..K];
                    let t: [f64; R] = lanes(
                        #[inline(always)]
                        |i| dot(x, &f[i * K..]),
                    );
                    image.copy_from_slice(&t);
                    add_once::<E, R>(&mut w[(point - points.start) * E..], e, lanes(|i| -t[i]));
                }
            } else if let Some(x) = x {
                for t in terms.clone() {
                    let term = self.term(t);
                    let image = &mut image[term.row - first_row..][..term.rows];
                    self.push(term, x, image);
                    if let Some(point) = term.point {
                        add_rows(&mut w[(point - points.start) * e..][..e], term.e, term.rows, |i| -image[i]);
                    }
                }
            }
            for (k, point) in points.clone().enumerate() {
                let (w, mut solved) = (&mut w[k * e..][..e], [0.0; WIDEST_POINT]);
                add_rows(&mut solved[..e], &inverses[point * e * e..][..e * e], e, |i| w[i]);
                w.copy_from_slice(&solved[..e]);
            }
            if let Some(y) = y.as_mut().filter(|_| is_paired) {
                for ((node, point, e, f), t) in self.pairs(terms).zip(image.chunks_exact(R)) {
                    let w = &w[(point - points.start) * E..][..E];
                    let t = lanes(
                        #[inline(always)]
                        |i| t[i] + dot(w, &e[i * E..]),
                    );
                    add_once::<K, R>(&mut y[node * K..], f, t);
                }
            } else if let Some(y) = &mut y {
                for t in terms {
                    let term = self.term(t);
                    let image = &mut image[term.row - first_row..][..term.rows];
                    if let Some(point) = term.point {
                        self.push_point(term, &w[(point - points.start) * e..], image);
                    }
                    self.pull(term, image, y);
                }
            }
        }
    }

    /// y += FᵀF x, where each block is one number.
    #[inline(always)]
    fn sweep_scalars(self, part: &Part, x: &[f64], y: &mut [f64]) {
        let (cells, y) = (&*self.layout.cells, &mut y[..x.len()]);
        for ends in self.layout.terms[part.terms.start..=part.terms.end].windows(2) {
            let span = ends[0].cell as usize..ends[1].cell as usize;
            let row = cells[span.clone()].iter().zip(&self.values[span]);
            let image: f64 = row.clone().map(|(&j, f)| f * x[j as usize]).sum();
            row.for_each(|(&j, f)| y[j as usize] += f * image);
        }
    }

    /// Each term's node, point and two blocks, where the layout is paired.
    #[inline(always)]
    fn pairs(self, terms: Range<usize>) -> impl Iterator<Item = (usize, usize, &'a [f64], &'a [f64])> {
        let values = self.values[terms.start * R * (E + K)..].chunks_exact(R * (E + K));
        let places = self.layout.cells[terms.clone()].iter().zip(&self.layout.terms[terms]);
        places
            .zip(values)
            .map(|((&node, term), v)| (node as usize, term.point as usize, &v[..R * E], &v[R * E..]))
    }

    /// image += F x.
    #[inline(always)]
    fn push(self, term: Blocks<'a>, x: &[f64], image: &mut [f64]) {
        self.cells(
            term,
            #[inline(always)]
            |cell| {
                let x = &x[cell.column..][..cell.size];
                for (i, image) in image[..term.rows].iter_mut().enumerate() {
                    *image += dot(x, &cell.f[i * cell.size..]);
                }
            },
        );
    }

    /// image += E w.
    #[inline(always)]
    fn push_point(self, term: Blocks<'a>, w: &[f64], image: &mut [f64]) {
        let e = self.point_size();
        for (i, image) in image[..term.rows].iter_mut().enumerate() {
            *image += dot(&w[..e], &term.e[i * e..]);
        }
    }

    /// y += Fᵀ image.
    #[inline(always)]
    fn pull(self, term: Blocks<'a>, image: &[f64], y: &mut [f64]) {
        self.cells(
            term,
            #[inline(always)]
            |cell| {
                add_rows(&mut y[cell.column..][..cell.size], cell.f, term.rows, |i| image[i]);
            },
        );
    }

    /// Adds the part's share of JᵀJ x to `y`, for the nodes, and writes it to `w`, for its points.
    #[inline(always)]
    pub(super) fn multiply(self, part: &Part, x: &[f64], y: &mut [f64], w: &mut [f64]) {
        let (e, mut image) = (self.point_size(), List::new());
        w.fill(0.0);
        for t in part.terms.clone() {
            let term = self.term(t);
            image.clear();
            image.resize(term.rows, 0.0);
            self.push(term, x, &mut image);
            if let Some(point) = term.point {
                self.push_point(term, &x[self.layout.kept() + point * e..], &mut image);
                add_rows(&mut w[(point - part.points.start) * e..][..e], term.e, term.rows, |i| image[i]);
            }
            self.pull(term, &image, y);
        }
    }
}
