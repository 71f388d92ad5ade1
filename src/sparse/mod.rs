//! Checked sparse matrices and their fast layout.

mod accumulator;
mod assemble;
mod blocked;
mod components;
mod csr;
mod fast;
mod indices;
mod interop;
mod laplacian;
mod layout;
mod matrix;
mod naming;
mod nodes;
mod profile;
mod sliced;
mod spread;
mod survey;
mod symmetry;

pub(crate) use accumulator::Accumulator;
pub(crate) use blocked::Blocked;
pub(crate) use components::Floating;
pub(crate) use csr::{Csr, CsrRef, Entry, NONE};
pub(crate) use fast::FastMatrix;
pub use indices::Index;
pub(crate) use laplacian::laplacian;
pub(crate) use layout::Layout;
pub use matrix::{MAX_DIMENSION, MAX_ENTRIES, Matrix, Stored};
pub(crate) use naming::Naming;
pub(crate) use nodes::to_blocks;
pub(crate) use profile::{Profile, sample};
pub(crate) use sliced::Sliced;
pub(crate) use spread::{Halo, Names};
pub(crate) use survey::Survey;
pub(crate) use symmetry::{require_symmetric, scrambled};
