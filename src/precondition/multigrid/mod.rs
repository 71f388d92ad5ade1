//! Algebraic multigrid: one symmetric V-cycle with polynomial smoothing.
//!
//! Levels are built in double precision, by [`scalar`] for one unknown per node and by [`nodal`]
//! for systems such as elasticity, and are then stored in single precision for [`cycle`].

mod aggregate;
mod classical;
mod coarsest;
mod cycle;
mod galerkin;
mod greedy;
mod level;
mod modes;
mod nodal;
mod scalar;
mod strength;

pub(crate) use cycle::Multigrid;
pub(crate) use modes::Modes;

use crate::sparse::{CsrRef, FastMatrix, Profile, Survey};

/// A level with at most this many unknowns is factorised.
const COARSEST: usize = 200;

/// A rank that shares in a coarse level has about this many of its unknowns, or more.
const LEAST_PER_RANK: usize = 1000;

/// The matrix to precondition, and what is known about it.
#[derive(Clone, Copy)]
pub(crate) struct Finest<'a> {
    pub a: CsrRef<'a>,
    pub fast: &'a FastMatrix,
    pub survey: &'a Survey,
    pub profile: &'a Profile,
    pub modes: &'a Modes,
}

impl Multigrid {
    /// With `careful`, the set-up takes no short cut that a difficult matrix could punish.
    pub(crate) fn new(finest: Finest<'_>, careful: bool) -> Self {
        match finest.modes.shape(finest.profile) {
            (1, 1) => scalar::hierarchy(finest, careful),
            shape => nodal::hierarchy(finest, shape),
        }
    }
}
