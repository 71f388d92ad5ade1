//! The C ABI. It only translates; its conventions head `include/conjugo.h`.

#![allow(non_camel_case_types, reason = "items have the names that C sees")]
#![allow(unsafe_op_in_unsafe_fn, reason = "one invariant covers all: C keeps the header's rules")]

mod callback;
mod guard;
mod matrix;
mod options;
mod pointer;
mod status;

mod communicator;
mod problem;
mod report;
mod solver;

mod least_squares;
mod minimize;
