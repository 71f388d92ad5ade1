//! The minimisers, through the public interface.

mod batches;
mod bounds;
mod endings;
mod faults;
mod functions;
mod logistic;
mod methods;
mod random;
