//! The same jobs on poorer machines: short of memory, or without AVX2.

mod jobs;
#[path = "../linear/matrices.rs"]
#[allow(dead_code, reason = "the linear tests use the rest")]
mod matrices;
mod memory;
mod simd;
