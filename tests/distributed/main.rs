//! Runs on several ranks, which here are threads of one process. `tests/mpi` repeats some under MPI.

mod least_squares;
mod linear;
mod minimize;
mod world;

#[allow(dead_code, reason = "the linear tests use the rest")]
#[path = "../linear/matrices.rs"]
mod matrices;
