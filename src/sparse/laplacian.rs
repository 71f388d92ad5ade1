//! The Laplacian of a weighted graph.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::csr::Csr;
use super::matrix::{MAX_ENTRIES, Matrix};
use crate::error::{Error, Result, require};
use crate::runtime::List;
use crate::runtime::ranks;

/// D − W, where W holds the larger of each edge's two weights and no self-loops. Also counts the
/// edges that were given both ways with weights that differ by more than rounding.
pub(crate) fn laplacian(weights: Matrix<'_>) -> Result<(Csr<'static>, usize)> {
    let (given, naming) = (weights.to_square_csr()?.squared_off(), weights.naming());
    let w = given.view();
    naming.require_finite(w)?;
    if let Some((i, j, weight)) = w.find(|i, j, weight| i != j && weight < 0.0) {
        return Err(Error::Invalid(format!(
            "edge {} has the negative weight {weight}",
            naming.entry(w, i, j)
        )));
    }
    require!(2 * w.entries() + w.rows() <= MAX_ENTRIES, "a matrix may have at most {MAX_ENTRIES} entries");
    let reversed = w.transposed();
    let (back, unequal) = (reversed.view(), AtomicUsize::new(0));
    let (shape, own) = ((w.rows(), w.rows()), weights.shape().0);
    let laplacian = Csr::from_rows(shape, 2 * w.entries(), List::new, |edges, i, sink| {
        edges.clear();
        let (mut out, mut into) = (w.row(i).peekable(), back.row(i).peekable());
        while let Some(j) = out.peek().into_iter().chain(into.peek()).map(|edge| edge.0).min() {
            let [a, b] =
                [&mut out, &mut into].map(|way| way.next_if(|edge| edge.0 == j).map_or(0.0, |edge| edge.1));
            if a.min(b) > 0.0 && (a - b).abs() > 1e-12 * a && i < own && w.global(i) < w.global(j) {
                unequal.fetch_add(1, Relaxed);
            }
            if i != j {
                edges.push((j, a.max(b)));
            }
        }
        let (before, after) = edges.split_at(edges.partition_point(|edge| edge.0 < i));
        before.iter().for_each(|&(j, weight)| sink.push(j, -weight));
        sink.push(i, edges.iter().fold(0.0, |degree, edge| degree + edge.1));
        after.iter().for_each(|&(j, weight)| sink.push(j, -weight));
    });
    Ok((laplacian.own_rows(w), ranks::total(unequal.into_inner())))
}
