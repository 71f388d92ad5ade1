//! The minimisers, through the public interface.

mod batches;
mod bounds;
mod endings;
mod functions;
mod logistic;
mod methods;
