//! What ranks call each other's unknowns.

use std::collections::HashMap;

use crate::runtime::ranks;
use crate::sparse::NONE;

/// An unknown's owner in the high half, and its number there in the low half.
pub(super) type Name = u64;

pub(super) const NAMELESS: Name = Name::MAX;

pub(super) fn name(rank: usize, index: u32) -> Name {
    (rank as u64) << 32 | u64::from(index)
}

pub(super) fn owner(name: Name) -> usize {
    (name >> 32) as usize
}

/// A rank's numbering of one level: its own unknowns, then ghosts in the order that it heard of them.
#[derive(Clone)]
pub(crate) struct Names {
    rank: usize,
    pub own: usize,
    pub(super) ghosts: Vec<Name>,
    places: HashMap<Name, u32>,
}

impl Names {
    pub(crate) fn new(own: usize) -> Self {
        Self { rank: ranks::own(), own, ghosts: Vec::new(), places: HashMap::new() }
    }

    pub(super) fn with_ghosts(own: usize, ghosts: impl IntoIterator<Item = Name>) -> Self {
        let mut names = Self::new(own);
        ghosts.into_iter().for_each(|ghost| _ = names.place_of(ghost));
        names
    }

    /// Own unknowns and ghosts.
    pub(crate) fn len(&self) -> usize {
        self.own + self.ghosts.len()
    }

    /// Makes this the numbering of a new level, to which this rank has given `count` unknowns, and
    /// rewrites `places` to match. Consecutive ranks pool theirs until one has `least`: a rank with fewer
    /// would spend more on messages than on work, and would have ever more neighbours.
    pub(crate) fn settle(&mut self, count: usize, least: usize, places: &mut [u32]) {
        if ranks::count() == 1 {
            self.own = count;
            return;
        }
        let (mut firsts, mut own, mut pool) = (Vec::new(), 0, (0, 0));
        for (rank, count) in ranks::gather(&[count]).into_iter().enumerate() {
            if pool.1 == 0 || pool.1 >= least || count >= least {
                pool = (rank, 0);
            }
            firsts.push(name(pool.0, pool.1 as u32));
            pool.1 += count;
            own += if pool.0 == self.rank { count } else { 0 };
        }
        let old = std::mem::replace(self, Self::new(own));
        let stays = if firsts[self.rank] == name(self.rank, 0) { count as u32 } else { 0 };
        for place in places.iter_mut().filter(|place| (stays..NONE).contains(place)) {
            let name = old.name_of(*place);
            *place = self.place_of(firsts[owner(name)] + u64::from(name as u32));
        }
    }

    /// The numbering of nodes of `size` unknowns, and where each ghost lies among those nodes' unknowns.
    pub(crate) fn joined(&self, size: usize) -> (Self, Vec<u32>) {
        let (mut nodes, size) = (Self::new(self.own / size), size as u32);
        let place = |&ghost: &Name| {
            nodes.place_of(name(owner(ghost), ghost as u32 / size)) * size + ghost as u32 % size
        };
        let places = self.ghosts.iter().map(place).collect();
        (nodes, places)
    }

    /// The numbering of the unknowns of these nodes, `size` each.
    pub(crate) fn split(&self, size: usize) -> Self {
        let unknowns =
            |&node: &Name| (0..size as u32).map(move |k| name(owner(node), node as u32 * size as u32 + k));
        Self::with_ghosts(self.own * size, self.ghosts.iter().flat_map(unknowns))
    }

    pub(super) fn name_of(&self, place: u32) -> Name {
        match (place as usize).checked_sub(self.own) {
            None => name(self.rank, place),
            Some(_) if place == NONE => NAMELESS,
            Some(ghost) => self.ghosts[ghost],
        }
    }

    /// The number of a name, which becomes a ghost if it is new.
    pub(super) fn place_of(&mut self, name: Name) -> u32 {
        if name == NAMELESS || owner(name) == self.rank {
            return name as u32;
        }
        let ghost = self.places.entry(name).or_insert_with(|| {
            self.ghosts.push(name);
            self.ghosts.len() as u32 - 1
        });
        self.own as u32 + *ghost
    }
}
