//! The linear solver, through its Rust interface.

mod choice;
mod input;
mod matrices;
mod multigrid;
mod random;
mod reuse;
mod semidefinite;
mod stopping;
