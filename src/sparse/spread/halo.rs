//! Who needs which of a rank's unknowns, and the exchanges that follow from that.

use std::collections::BTreeMap;

use bytemuck::{Pod, cast_slice, cast_slice_mut, pod_collect_to_vec};

use super::names::{Name, Names, owner};
use crate::runtime::ranks;

/// The unknowns that travel between this rank and one other, in the order that both expect.
#[derive(PartialEq)]
pub(super) struct Line {
    pub rank: usize,
    pub places: Vec<u32>,
}

pub(crate) struct Halo {
    pub names: Names,
    /// Own unknowns that are ghosts elsewhere.
    pub(super) lent: Vec<Line>,
    /// Ghosts, by owner.
    pub(super) borrowed: Vec<Line>,
    /// The unknowns that lower ranks own, for each rank.
    firsts: Vec<usize>,
    /// A round in which no neighbour has its turn, and the number of rounds.
    turn: (usize, usize),
}

impl Halo {
    /// Tells the ghosts' owners about them.
    pub(crate) fn new(names: Names) -> Self {
        let mut by_owner = BTreeMap::<usize, Vec<u32>>::new();
        for (place, &ghost) in (names.own as u32..).zip(&names.ghosts) {
            by_owner.entry(owner(ghost)).or_default().push(place);
        }
        let borrowed: Vec<_> = by_owner.into_iter().map(|(rank, places)| Line { rank, places }).collect();

        // Each rank lists its size and its ghosts' owners. That is a few words for each neighbour.
        let owners = borrowed.iter().map(|line| line.rank as u32);
        let lists = ranks::gather(&[vec![names.own as u32, owners.len() as u32], owners.collect()].concat());
        let (mut rest, mut firsts, mut neighbours) = (&*lists, vec![0], Vec::new());
        while let [own, count, tail @ ..] = rest {
            firsts.push(firsts[neighbours.len()] + *own as usize);
            neighbours.push(&tail[..*count as usize]);
            rest = &tail[*count as usize..];
        }
        send(&borrowed, |place| names.name_of(place) as u32);
        let own = ranks::own();
        let borrowers = (0..neighbours.len()).filter(|&rank| neighbours[rank].contains(&(own as u32)));
        let lent = borrowers.map(|rank| Line { rank, places: pod_collect_to_vec(&ranks::receive(rank)) });
        let turns = turns(&neighbours);
        let rounds = turns.iter().max().map_or(1, |last| last + 1);
        Self { names, lent: lent.collect(), borrowed, firsts, turn: (turns[own], rounds) }
    }

    /// An unknown's number among those of all ranks.
    pub(crate) fn global(&self, place: usize) -> usize {
        let name = self.names.name_of(place as u32);
        self.firsts[owner(name)] + name as u32 as usize
    }

    /// For each of several rounds, whether it is this rank's turn. Neighbours never share a turn.
    pub(crate) fn rounds(&self) -> impl Iterator<Item = bool> + use<> {
        let (turn, rounds) = self.turn;
        (0..rounds).map(move |round| round == turn)
    }

    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.lent == other.lent && self.names.ghosts == other.names.ghosts
    }

    /// Starts sending other ranks their ghosts' entries of `x`, `width` for each unknown.
    pub(crate) fn lend<T: Pod>(&self, x: &[T], width: usize) {
        if width == 1 {
            return send(&self.lent, |place| x[place as usize]);
        }
        for Line { rank, places } in &self.lent {
            let entries = places.iter().map(|&place| cast_slice(&x[place as usize * width..][..width]));
            ranks::send(*rank, entries.collect::<Vec<_>>().concat());
        }
    }

    /// Waits for what [`Self::lend`] sent, and writes it in the ghosts' places.
    pub(crate) fn borrow<T: Pod>(&self, x: &mut [T], width: usize) {
        if width == 1 {
            return receive(&self.borrowed, |place, value| x[place as usize] = value);
        }
        for Line { rank, places } in &self.borrowed {
            for (&place, entries) in places.iter().zip(ranks::receive(*rank).chunks(width * size_of::<T>())) {
                cast_slice_mut(&mut x[place as usize * width..][..width]).copy_from_slice(entries);
            }
        }
    }

    /// Sets the ghosts' values to their owners'.
    pub(crate) fn share<T: Pod>(&self, values: &mut [T]) {
        self.lend(values, 1);
        self.borrow(values, 1);
    }

    /// The same, for values that are numbers in `names`, or `NONE`.
    pub(crate) fn share_places(&self, places: &mut [u32], names: &mut Names) {
        self.share_holding(places, names, |place| std::slice::from_mut(place));
    }

    /// The same, for values that hold several such numbers.
    pub(crate) fn share_holding<T: Pod>(
        &self,
        values: &mut [T],
        names: &mut Names,
        held: impl Fn(&mut T) -> &mut [u32],
    ) {
        self.share(values);
        for Line { rank, places } in &self.lent {
            let mut list: Vec<Name> = Vec::new();
            for &place in places {
                list.extend(held(&mut values[place as usize]).iter().map(|&held| names.name_of(held)));
            }
            ranks::send(*rank, cast_slice(&list).to_vec());
        }
        for Line { rank, places } in &self.borrowed {
            let mut list = pod_collect_to_vec::<u8, Name>(&ranks::receive(*rank)).into_iter();
            for &place in places {
                let held = held(&mut values[place as usize]).iter_mut();
                held.zip(&mut list).for_each(|(held, name)| *held = names.place_of(name));
            }
        }
    }

    /// Sends each ghost's value to its owner, who merges it into their own.
    pub(crate) fn give_back<T: Pod>(&self, values: &mut [T], merge: impl Fn(T, T) -> T) {
        send(&self.borrowed, |place| values[place as usize]);
        receive(&self.lent, |place, theirs| values[place as usize] = merge(values[place as usize], theirs));
    }
}

fn send<T: Pod>(lines: &[Line], value: impl Fn(u32) -> T) {
    for Line { rank, places } in lines {
        // There is room for the message's tag.
        let mut message = vec![0; places.len() * size_of::<T>() + 1];
        message.pop();
        let slots = message.chunks_exact_mut(size_of::<T>());
        slots.zip(places).for_each(|(slot, &place)| slot.copy_from_slice(bytemuck::bytes_of(&value(place))));
        ranks::send(*rank, message);
    }
}

fn receive<T: Pod>(lines: &[Line], mut take: impl FnMut(u32, T)) {
    for Line { rank, places } in lines {
        let message = ranks::receive(*rank);
        let values = message.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned);
        places.iter().zip(values).for_each(|(&place, value)| take(place, value));
    }
}

/// A greedy colouring of the ranks.
fn turns(neighbours: &[&[u32]]) -> Vec<usize> {
    let mut turns: Vec<usize> = Vec::new();
    for neighbours in neighbours {
        let is_free = |turn: &usize| neighbours.iter().all(|&other| turns.get(other as usize) != Some(turn));
        turns.extend((0..).find(is_free));
    }
    turns
}
