//! Least squares, through the public interface.

mod blocks;
mod family;
mod functions;
mod linear;
mod measurements;
mod random;

#[track_caller]
fn assert_near(found: &[f64], right: &[f64], tolerance: f64) {
    assert_eq!(found.len(), right.len());
    assert!(found.iter().zip(right).all(|(a, b)| (a - b).abs() <= tolerance), "{found:?} is not {right:?}");
}
