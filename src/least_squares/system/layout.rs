//! Where the blocks of a Jacobian lie.
//!
//! A *term* is a run of rows. Its columns are those of some kept *nodes*, each giving a *cell*, and
//! of at most one *point*: a node that shares no term with another point, and so can be eliminated.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::runtime::Buffer;
use crate::runtime::threads::ranges;
use crate::sparse::{CsrRef, NONE};

/// The most columns of a point, and the most rows of a term that has one.
pub(in crate::least_squares) const WIDEST_POINT: usize = 6;
pub(in crate::least_squares) const TALLEST_TERM: usize = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(in crate::least_squares) struct Term {
    pub row: u32,
    pub cell: u32,
    /// Where its values start: the point's block and then each cell's, all by rows.
    pub at: u32,
    pub point: u32,
}

/// Unknowns go node by node, and then point by point.
pub(in crate::least_squares) struct Layout {
    /// Point by point, then those with no point, and then one that marks the ends.
    pub terms: Buffer<Term>,
    /// Each cell's node.
    pub cells: Buffer<u32>,
    /// Each node's first unknown, and then their number.
    pub nodes: Buffer<u32>,
    /// Each point's first term, and then the first term with no point.
    pub points: Buffer<u32>,
    /// The columns of every point.
    pub point_size: usize,
    /// The rows of every term and the columns of every node, or zero where they vary.
    pub uniform: (usize, usize),
    /// Whether every term has one point and one cell, so that its blocks are found without a search.
    pub is_paired: bool,
}

impl Layout {
    pub(in crate::least_squares) fn scalar(pattern: CsrRef<'_>) -> Self {
        let term =
            |i: usize| Term { row: i as u32, cell: pattern.start[i], at: pattern.start[i], point: NONE };
        Self {
            terms: Buffer::from_fn(pattern.rows() + 1, term),
            cells: Buffer::copy_of(pattern.index),
            nodes: Buffer::from_fn(pattern.columns + 1, |j| j as u32),
            points: Buffer::zeros(1),
            point_size: 0,
            uniform: (1, 1),
            is_paired: false,
        }
    }

    /// Whether every block is one number.
    pub(super) fn is_scalar(&self) -> bool {
        (self.uniform, self.point_size) == ((1, 1), 0)
    }

    pub(in crate::least_squares) fn end(&self) -> Term {
        self.terms[self.terms.len() - 1]
    }

    /// The unknowns of the nodes.
    pub(in crate::least_squares) fn kept(&self) -> usize {
        self.nodes[self.nodes.len() - 1] as usize
    }

    pub(in crate::least_squares) fn point_count(&self) -> usize {
        self.points.len() - 1
    }

    #[inline(always)]
    pub(super) fn columns(&self, node: usize) -> Range<usize> {
        self.nodes[node] as usize..self.nodes[node + 1] as usize
    }

    #[inline(always)]
    pub(super) fn terms_of(&self, point: usize) -> Range<usize> {
        self.points[point] as usize..self.points[point + 1] as usize
    }

    /// The terms and points from term `start` to term `end`, both moved back to a point's first term.
    #[inline(always)]
    pub(in crate::least_squares) fn part(&self, Range { start, end }: Range<usize>) -> Part {
        let [(a, p), (b, q)] = [start, end].map(|t| match self.terms[t].point {
            NONE => (t, self.point_count()),
            point => (self.points[point as usize] as usize, point as usize),
        });
        Part { terms: a..b, points: p..q }
    }

    /// Parallel parts, few enough that each can have its own `sums` numbers to add into.
    pub(in crate::least_squares) fn parts(&self, sums: usize) -> Vec<Part> {
        let (terms, work) = (self.terms.len() - 1, self.end().at as usize);
        let count = if work < 20_000 { 1 } else { (work / (16 * sums + 30_000)).clamp(2, 64) & !1 };
        ranges(terms, terms.div_ceil(count).max(1)).map(|terms| self.part(terms)).collect()
    }
}

/// Whole points with their terms, and perhaps terms that have none.
#[derive(Clone)]
pub(in crate::least_squares) struct Part {
    pub terms: Range<usize>,
    pub points: Range<usize>,
}
