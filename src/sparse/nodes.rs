//! A matrix with several unknowns per node, as a matrix of small blocks.

use std::array::from_fn;
use std::collections::BTreeMap;

use super::csr::{Csr, CsrRef, NONE};

/// `a` is a caller's matrix, whose unknowns go node by node.
pub(crate) fn to_blocks<const B: usize>(a: CsrRef<'_>) -> Csr<'static, [[f64; B]; B]> {
    // A rank may name only some unknowns of another's node, so ghosts are placed by their names.
    let (names, ghost_places) = a.names().joined(B);
    let blocks =
        Csr::from_rows((names.own, names.len()), a.entries(), BTreeMap::new, |ghosts, node, sink| {
            // A merge of the node's rows. Their ghosts may come first or last, so those are left for a search.
            let own = |i: usize| {
                let (span, is_ghost) = (a.span(i), |j: &&u32| **j as usize >= a.rows());
                let start = span.start + a.columns_of(i).iter().take_while(is_ghost).count();
                start..span.end - a.index[start..span.end].iter().rev().take_while(is_ghost).count()
            };
            let mut spans: [_; B] = from_fn(|b| own(node * B + b));
            for (b, own) in spans.iter().enumerate() {
                let all = a.span(node * B + b);
                for k in (all.start..own.start).chain(own.end..all.end) {
                    let place = ghost_places[a.index[k] as usize - a.rows()] as usize;
                    ghosts.entry(place / B).or_insert([[0.0; B]; B])[b][place % B] = a.value[k];
                }
            }
            let next_node = |span: &std::ops::Range<usize>| {
                if span.is_empty() { NONE } else { a.index[span.start] / B as u32 }
            };
            while let Some(other) = spans.iter().map(next_node).min().filter(|&other| other != NONE) {
                let mut block = [[0.0; B]; B];
                for (span, row) in spans.iter_mut().zip(&mut block) {
                    while next_node(span) == other {
                        row[a.index[span.start] as usize % B] = a.value[span.start];
                        span.start += 1;
                    }
                }
                sink.push(other as usize, block);
            }
            std::mem::take(ghosts).into_iter().for_each(|(other, block)| sink.push(other, block));
        });
    blocks.linked(&names)
}
