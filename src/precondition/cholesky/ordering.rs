//! A fill-reducing order, and what factorising in it would cost.

use faer::sparse::SymbolicSparseColMatRef;
use faer::sparse::linalg::amd;

use crate::runtime::{Buffer, List, out_of_memory, with_stack};
use crate::sparse::{Csr, CsrRef};

/// Approximate minimum degree (Amestoy, Davis and Duff, 1996) on the graph of nodes. A node is a
/// run of consecutive rows with the same pattern, such as the unknowns of a mesh point.
pub(crate) struct Ordering {
    /// Each node's first row, and then the number of rows.
    pub(super) first_rows: List<u32>,
    /// Symmetric, with sorted rows.
    pub(super) graph: Csr<'static, ()>,
    /// The nodes in the order of elimination, and the inverse of that.
    pub(super) order: Buffer<u32>,
    pub(super) position: Buffer<u32>,
    /// Estimated entries of the factor.
    pub entries: f64,
    /// Estimated multiplications to find it.
    pub multiplications: f64,
}

impl Ordering {
    /// `a` has sorted rows.
    pub(crate) fn new(a: CsrRef<'_>) -> Self {
        let starts_node = |&i: &usize| i == 0 || i == a.rows() || a.columns_of(i) != a.columns_of(i - 1);
        let first_rows: List<u32> = (0..=a.rows()).filter(starts_node).map(|i| i as u32).collect();
        let nodes = first_rows.len() - 1;
        let mut node_of = Buffer::<u32>::scratch(a.rows());
        for (node, rows) in first_rows.windows(2).enumerate() {
            node_of[rows[0] as usize..rows[1] as usize].fill(node as u32);
        }
        let graph = Csr::from_rows(
            (nodes, nodes),
            a.entries() * nodes / a.rows().max(1),
            <()>::default,
            |(), node, sink| {
                let neighbours = a
                    .columns_of(first_rows[node] as usize)
                    .chunk_by(|&i, &j| node_of[i as usize] == node_of[j as usize]);
                neighbours.for_each(|rows| sink.push(node_of[rows[0] as usize] as usize, ()));
            },
        )
        .with_symmetric_pattern();

        let (g, [mut order, mut position]) = (graph.view(), [(); 2].map(|()| Buffer::scratch(nodes)));
        let needed = amd::order_scratch::<u32>(nodes, g.entries());
        let bytes = needed.unaligned_bytes_required();
        // AMD indexes its work space with `i32`, and checks only part of that. No such factor would fit.
        if g.entries() + g.entries() / 5 + nodes >= i32::MAX as usize {
            out_of_memory(bytes);
        }
        let pattern = SymbolicSparseColMatRef::new_checked(nodes, nodes, g.start, None, g.index);
        let count = with_stack(needed, |stack| {
            amd::order(&mut order, &mut position, pattern, amd::Control::default(), stack)
        })
        .unwrap_or_else(|_| out_of_memory(bytes));

        let size = a.rows() as f64 / nodes.max(1) as f64;
        let entries = (count.n_div + nodes as f64) * size * size;
        Self {
            first_rows,
            graph,
            order,
            position,
            entries,
            multiplications: (count.n_mult_subs_ldl + count.n_div) * size.powi(3),
        }
    }

    /// A generous estimate of the memory that factorising needs, fronts included.
    pub(crate) fn bytes(&self) -> usize {
        (self.entries * 20.0) as usize
    }

    /// The rows of the node that is eliminated `k`th.
    pub(super) fn rows(&self, k: usize) -> std::ops::Range<u32> {
        let node = self.order[k] as usize;
        self.first_rows[node]..self.first_rows[node + 1]
    }
}
