//! Connected components that span ranks.

use std::ops::Range;

use super::halo::Halo;
use super::names::{NAMELESS, Name, Names, name};
use crate::runtime::{Buffer, ranks};
use crate::sparse::csr::{CsrRef, NONE};

/// The label of whatever is held down. It wins, because the largest label does.
const GROUND: Name = NAMELESS;

/// Joins the `pieces` that float within each rank into whole components, and drops those that another
/// rank holds down. A component is numbered as an unknown of the returned halo.
///
/// Each round, a piece and the piece that it follows take the largest label nearby, and then every piece
/// follows its leader's leader. That takes about log n rounds (Zhang, Azad and Hu, 2020).
pub(in crate::sparse) fn join_pieces(a: CsrRef<'_>, pieces: &mut Vec<(Range<u32>, u32)>) -> Halo {
    let (mut piece_of, rank) = (Buffer::filled(a.rows(), NONE), ranks::own());
    pieces.iter().for_each(|(rows, piece)| piece_of[rows.start as usize..rows.end as usize].fill(*piece));
    let count = pieces.iter().map(|run| run.1 + 1).max().unwrap_or(0);
    let rows = pieces.iter().flat_map(|(rows, piece)| rows.clone().map(|i| (i as usize, *piece)));
    let crossing = |(i, piece): (usize, u32)| {
        a.row(i)
            .filter(move |&(j, value)| j >= a.rows() && value != 0.0)
            .map(move |(j, _)| (piece as usize, j))
    };
    let crossings: Vec<_> = rows.flat_map(crossing).collect();

    let mut labels: Vec<Name> = (0..count).map(|piece| name(rank, piece)).collect();
    loop {
        let by_row =
            Buffer::map_of(&piece_of, |&piece| labels.get(piece as usize).copied().unwrap_or(GROUND));
        let (by_column, mut best) = (a.extend(by_row), labels.clone());
        crossings.iter().for_each(|&(piece, j)| best[piece] = best[piece].max(by_column[j]));

        let (halo, leaders) = link(&labels);
        let mut next = best.clone();
        next.resize(halo.names.len(), 0);
        for (&leader, &label) in leaders.iter().zip(&best).filter(|(leader, _)| **leader != NONE) {
            next[leader as usize] = next[leader as usize].max(label);
        }
        halo.give_back(&mut next, Name::max);
        halo.share(&mut next);
        let followed = |(own, &leader): (&Name, &u32)| *next.get(leader as usize).unwrap_or(&GROUND).max(own);
        let next: Vec<Name> = next.iter().zip(&leaders).map(followed).collect();
        if !ranks::any(next != labels) {
            break;
        }
        labels = next;
    }

    // Only the pieces that lead keep a number.
    let (halo, leaders) = link(&labels);
    let (mut numbers, mut names) = (vec![NONE; halo.names.len()], Names::new(0));
    for piece in (0..count as usize).filter(|&piece| leaders[piece] as usize == piece) {
        numbers[piece] = names.own as u32;
        names.own += 1;
    }
    halo.share_places(&mut numbers, &mut names);
    pieces.retain(|run| leaders[run.1 as usize] != NONE);
    pieces.iter_mut().for_each(|run| run.1 = numbers[leaders[run.1 as usize] as usize]);
    Halo::new(names)
}

/// A halo in which the pieces that `labels` name are unknowns, and each label's number in it.
fn link(labels: &[Name]) -> (Halo, Vec<u32>) {
    let mut names = Names::new(labels.len());
    let leaders = labels.iter().map(|&label| names.place_of(label)).collect();
    (Halo::new(names), leaders)
}
