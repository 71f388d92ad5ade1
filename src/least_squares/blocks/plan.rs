//! Which parameter blocks to eliminate, and the order of everything.

use super::{Blocks, Parameter};
use crate::error::{Result, require};
use crate::least_squares::system::{Layout, TALLEST_TERM, Term, WIDEST_POINT};
use crate::runtime::{Buffer, List};
use crate::sparse::NONE;

pub(super) struct Plan {
    /// Each parameter block's first unknown, unless it does not move.
    pub columns: Buffer<u32>,
    /// Each term's residual block.
    pub sources: Buffer<u32>,
    pub unknowns: usize,
}

fn moves(parameter: &Parameter) -> bool {
    !parameter.is_fixed && parameter.uses > 0
}

/// Marks the points: blocks of the commonest small size, of which no two share a residual block. Of
/// two that do, the one with more uses gives way. There are none unless they are most of the unknowns.
fn find_points(blocks: &Blocks) -> (List<bool>, usize) {
    let (mut by_size, mut unknowns) = ([0; WIDEST_POINT + 1], 0);
    for size in blocks.parameters.iter().filter(|p| moves(p)).map(|p| p.tangent as usize) {
        unknowns += size;
        by_size.get_mut(size).into_iter().for_each(|total| *total += size);
    }
    let size = (1..=WIDEST_POINT).max_by_key(|&size| by_size[size]).unwrap_or(0);
    let mut is_point: List<bool> =
        blocks.parameters.iter().map(|p| moves(p) && p.tangent as usize == size).collect();
    for residual in blocks.residuals.iter().filter(|residual| residual.rows > 0) {
        let mut holder: Option<usize> = None;
        for id in blocks.links_of(residual).iter().map(|&id| id as usize) {
            is_point[id] &= residual.rows as usize <= TALLEST_TERM;
            match holder {
                _ if !is_point[id] => {}
                Some(other) if blocks.parameters[other].uses <= blocks.parameters[id].uses => {
                    is_point[id] = false
                }
                _ => holder.replace(id).into_iter().for_each(|other| is_point[other] = false),
            }
        }
    }
    if 3 * size * is_point.iter().filter(|&&is_point| is_point).count() < 2 * unknowns.max(1) {
        is_point.fill(false);
        return (is_point, 0);
    }
    (is_point, size)
}

/// The value that all share, or zero.
fn common(mut sizes: impl Iterator<Item = u32>) -> usize {
    sizes.next().filter(|&first| sizes.all(|size| size == first)).unwrap_or(0) as usize
}

pub(super) fn plan(blocks: &Blocks) -> Result<(Plan, Layout)> {
    let ((is_point, point_size), parameters) = (find_points(blocks), &blocks.parameters);
    // Each moving block's number among the nodes, or among the points.
    let (mut number, mut columns) =
        (Buffer::filled(parameters.len(), NONE), Buffer::filled(parameters.len(), NONE));
    let (mut nodes, mut first_terms) = (List::filled(1, 0), List::filled(1, 0));
    for (id, parameter) in parameters.iter().enumerate().filter(|&(id, p)| moves(p) && !is_point[id]) {
        (number[id], columns[id]) = (nodes.len() as u32 - 1, nodes[nodes.len() - 1]);
        nodes.push(columns[id] + parameter.tangent);
    }
    let mut unknowns = nodes[nodes.len() - 1] as usize;
    for (id, parameter) in parameters.iter().enumerate().filter(|&(id, _)| is_point[id]) {
        (number[id], columns[id]) = (first_terms.len() as u32 - 1, unknowns as u32);
        let end = first_terms[first_terms.len() - 1] + parameter.uses;
        first_terms.push(end);
        unknowns += point_size;
    }

    let live = || blocks.residuals.iter().enumerate().filter(|(_, residual)| residual.rows > 0);
    let (points, mut sources) = (Buffer::copy_of(&first_terms), Buffer::scratch(live().count()));
    for (id, residual) in live() {
        let point = blocks.links_of(residual).iter().find(|&&p| is_point[p as usize]);
        let group = point.map_or(points.len() - 1, |&p| number[p as usize] as usize);
        sources[first_terms[group] as usize] = id as u32;
        first_terms[group] += 1;
    }

    let (mut terms, mut cells) = (Buffer::scratch(sources.len() + 1), Buffer::scratch(blocks.links.len()));
    let (mut row, mut cell, mut at) = (0, 0, 0);
    for (term, residual) in terms.iter_mut().zip(sources.iter().map(|&id| &blocks.residuals[id as usize])) {
        *term = Term { row: row as u32, cell: cell as u32, at: at as u32, point: NONE };
        for id in blocks.links_of(residual).iter().map(|&id| id as usize).filter(|&id| number[id] != NONE) {
            if is_point[id] {
                term.point = number[id];
            } else {
                cells[cell] = number[id];
                cell += 1;
            }
            at += residual.rows as usize * parameters[id].tangent as usize;
        }
        row += residual.rows as usize;
    }
    require!(row.max(at) < NONE as usize, "the Jacobian may have at most {} rows and entries", NONE - 1);
    terms[sources.len()] = Term { row: row as u32, cell: cell as u32, at: at as u32, point: NONE };

    let uniform =
        (common(live().map(|(_, residual)| residual.rows)), common(nodes.windows(2).map(|n| n[1] - n[0])));
    let (cells, nodes) = (Buffer::copy_of(&cells[..cell]), Buffer::copy_of(&nodes));
    let is_paired = terms.windows(2).all(|t| t[0].point != NONE && t[1].cell == t[0].cell + 1);
    Ok((
        Plan { columns, sources, unknowns },
        Layout { terms, cells, nodes, points, point_size, uniform, is_paired },
    ))
}
