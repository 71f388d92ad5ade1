//! Nonlinear least squares.
