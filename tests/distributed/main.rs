//! Runs on several ranks, which here are threads of one process. `tests/mpi` repeats some under MPI.

mod world;
