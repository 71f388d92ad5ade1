//! The Schur complement as a sparse matrix, and the preconditioners that are built from that.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use super::kernels::with_sizes;
use super::layout::{Layout, TALLEST_TERM, WIDEST_POINT};
use crate::precondition::{Cholesky, Grounding, Ordering, Symbolic};
use crate::runtime::threads::{self, Scratch, chunk_len, ranges};
use crate::runtime::{Buffer, List};
use crate::sparse::{Csr, CsrRef, Matrix, NONE};
use crate::{Operator, Options, Preconditioner, Result, Solver};

pub(super) struct Formed {
    /// Each node's terms.
    terms: Csr<'static, ()>,
    /// Each node's neighbours and itself, in order.
    graph: Csr<'static, ()>,
    start: Buffer<u32>,
    index: Buffer<u32>,
    values: Buffer<f64>,
    ordering: OnceCell<Ordering>,
    symbolic: Option<Arc<Symbolic>>,
}

/// A solver, as its preconditioner alone.
struct Cycle(Solver<'static>);

impl Operator for Cycle {
    fn apply(&mut self, r: &[f64], z: &mut [f64]) -> Result<()> {
        self.0.precondition(r, z)
    }
}

/// The terms that term `t` is coupled to by the elimination, itself included.
#[inline(always)]
fn partners(layout: &Layout, t: usize) -> Range<usize> {
    match layout.terms[t].point {
        NONE => t..t + 1,
        point => layout.terms_of(point as usize),
    }
}

impl Formed {
    pub(super) fn new(layout: &Layout) -> Self {
        let (nodes, n) = (layout.nodes.len() - 1, layout.kept());
        let first_cells = Buffer::map_of(&layout.terms, |term| term.cell);
        let nothing = vec![(); layout.cells.len()];
        let cells = CsrRef::new(nodes, &first_cells, &layout.cells, &nothing);
        let terms = cells.transposed();
        let scratch = || (Buffer::filled(nodes, NONE), List::new());
        let graph =
            Csr::from_rows((nodes, nodes), 8 * cells.entries(), scratch, |(seen_by, row), i, sink| {
                row.clear();
                row.push(i as u32);
                seen_by[i] = i as u32;
                for &t in terms.view().columns_of(i) {
                    let Range { start, end } = partners(layout, t as usize);
                    let near = &layout.cells[first_cells[start] as usize..first_cells[end] as usize];
                    row.extend(
                        near.iter()
                            .copied()
                            .filter(|&j| std::mem::replace(&mut seen_by[j as usize], i as u32) != i as u32),
                    );
                }
                row.sort_unstable();
                row.iter().for_each(|&j| sink.push(j as usize, ()));
            });

        let neighbours = |i: usize| graph.view().columns_of(i).iter().map(|&j| layout.columns(j as usize));
        let (mut start, mut entries) = (Buffer::zeros(n + 1), 0);
        for i in 0..nodes {
            let width: usize = neighbours(i).map(|columns| columns.len()).sum();
            for row in layout.columns(i) {
                entries += width;
                start[row + 1] =
                    u32::try_from(entries).unwrap_or_else(|_| crate::runtime::out_of_memory(12 * entries));
            }
        }
        let (mut index, values) = (Buffer::scratch(entries), Buffer::scratch(entries));
        for_nodes(layout, &start, &mut index, |i, rows, width| {
            rows.iter_mut().zip(neighbours(i).flatten()).for_each(|(slot, j)| *slot = j as u32);
            (width..rows.len()).step_by(width).for_each(|at| rows.copy_within(..width, at));
        });
        Self { terms, graph, start, index, values, ordering: OnceCell::new(), symbolic: None }
    }

    fn matrix(&self) -> CsrRef<'_> {
        CsrRef::new(self.start.len() - 1, &self.start, &self.index, &self.values)
    }

    pub(super) fn ordering(&self) -> &Ordering {
        self.ordering.get_or_init(|| Ordering::new(self.matrix()))
    }

    pub(super) fn factorize(&mut self) -> Cholesky {
        let symbolic = self.symbolic.take().unwrap_or_else(|| Arc::new(Symbolic::new(self.ordering())));
        self.symbolic = Some(symbolic.clone());
        let a = self.matrix();
        let stiffness = a.map_rows(|i| a.get(i, i).unwrap_or(0.0));
        Cholesky::new(a, symbolic, &Grounding { stiffness: &stiffness, unknowns: &[], least_pivot: 1e-15 })
    }

    pub(super) fn multigrid(&self) -> Result<impl Operator + use<>> {
        let CsrRef { columns: n, start, index, value, .. } = self.matrix();
        let options = Options { preconditioner: Preconditioner::Multigrid, ..Options::default() };
        Solver::new(Matrix::csr((n, n), start, index, value), &options).map(Cycle)
    }

    /// Forms Fᵀ(I − E V⁻¹ Eᵀ)F + Λ, each thread its own rows.
    pub(super) fn fill(&mut self, layout: &Layout, jacobian: &[f64], inverses: &[f64], damping: &[f64]) {
        let (terms, graph) = (self.terms.view(), self.graph.view());
        // Pairs of terms are dear, so with points only the lower blocks are summed.
        let is_mirrored = layout.point_size > 0;
        let places = Scratch::new(|| Buffer::<u32>::scratch(graph.rows()));
        for_chunks(layout, &self.start, &mut self.values, |nodes, mut values| {
            values.fill(0.0);
            places.with(|place| {
                with_sizes!(layout, jacobian, |j| {
                    let (mut z, place) = ([0.0; TALLEST_TERM * WIDEST_POINT], &mut **place);
                    for i in nodes {
                        let (mut width, own) = (0, layout.columns(i));
                        for &k in graph.columns_of(i) {
                            place[k as usize] = width as u32;
                            width += layout.columns(k as usize).len();
                        }
                        let rows = values.split_off_mut(..own.len() * width).unwrap_or_default();
                        own.enumerate()
                            .for_each(|(c, row)| rows[c * width + place[i] as usize + c] = damping[row]);
                        for &t in terms.columns_of(i) {
                            let a = j.term(t as usize);
                            j.lever(a, inverses, &mut z);
                            j.cells(
                                a,
                                #[inline(always)]
                                |left| {
                                    for u in if left.node == i { partners(layout, t as usize) } else { 0..0 }
                                    {
                                        let b = j.term(u);
                                        j.cells(
                                            b,
                                            #[inline(always)]
                                            |right| {
                                                if right.node <= i || !is_mirrored {
                                                    let block = &mut rows[place[right.node] as usize..];
                                                    j.couple(
                                                        (a, left, &z),
                                                        (b, right),
                                                        u == t as usize,
                                                        block,
                                                        width,
                                                    );
                                                }
                                            },
                                        );
                                    }
                                },
                            );
                        }
                    }
                })
            });
        });
        if is_mirrored {
            self.mirror();
        }
    }

    /// Copies the lower triangle to the upper, filling each row from its end.
    fn mirror(&mut self) {
        let (mut ends, values, index) = (Buffer::copy_of(&self.start[1..]), &mut *self.values, &*self.index);
        for i in (0..ends.len()).rev() {
            for k in (self.start[i] as usize..).take_while(|&k| (index[k] as usize) < i) {
                let end = &mut ends[index[k] as usize];
                *end -= 1;
                values[*end as usize] = values[k];
            }
        }
    }
}

/// Calls `f` in parallel with runs of nodes and the entries of their rows.
fn for_chunks<T: Send>(
    layout: &Layout,
    start: &[u32],
    entries: &mut [T],
    f: impl Fn(Range<usize>, &mut [T]) + Sync,
) {
    let nodes = layout.nodes.len() - 1;
    // Rows differ widely in work, so whatever is worth sharing out is cut finer than usual.
    let len = chunk_len(nodes, entries.len() + layout.end().at as usize);
    let chunks = ranges(nodes, if len < nodes { len.div_ceil(4) } else { len });
    let first = |node: usize| start[layout.nodes[node] as usize] as usize;
    let lengths = chunks.clone().map(|nodes| first(nodes.end) - first(nodes.start));
    threads::for_each(chunks.zip(threads::split(entries, lengths)), |(nodes, entries)| f(nodes, entries));
}

/// Calls `f` in parallel with each node, the entries of its rows, and their width.
fn for_nodes<T: Send>(
    layout: &Layout,
    start: &[u32],
    entries: &mut [T],
    f: impl Fn(usize, &mut [T], usize) + Sync,
) {
    for_chunks(layout, start, entries, |nodes, mut entries| {
        for (node, rows) in nodes.map(|node| (node, layout.columns(node))) {
            let width = (start[rows.start + 1] - start[rows.start]) as usize;
            f(node, entries.split_off_mut(..rows.len() * width).unwrap_or_default(), width);
        }
    });
}
