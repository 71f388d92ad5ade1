//! Matrices whose rows are spread over ranks.
//!
//! A rank numbers its own unknowns from zero, and after them its *ghosts*: other ranks' unknowns that
//! its rows name. So set-up code reads an ordinary matrix with a few more columns than rows, and asks
//! for the ghosts' entries of any vector that it indexes by column. On one process there are no
//! ghosts, and everything here returns at once.

mod border;
mod halo;
mod input;
mod names;
mod pieces;
mod rows;

pub(super) use border::Border;
pub(crate) use halo::Halo;
pub(crate) use names::Names;
pub(super) use pieces::join_pieces;
