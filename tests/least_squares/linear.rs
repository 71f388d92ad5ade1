//! Linear least squares, and differences over a graph.

use conjugo::least_squares::{Problem, linear};
use conjugo::{Matrix, Options};

use crate::assert_near;

const SIDE: usize = 60;
const N: usize = SIDE * SIDE;

/// The rows, columns and values of the differences between neighbours on a grid.
fn gradients() -> (Vec<usize>, Vec<usize>, Vec<f64>) {
    let across = (0..N).filter(|k| k % SIDE > 0).map(|k| [k - 1, k]);
    let columns: Vec<_> = across.chain((SIDE..N).map(|k| [k - SIDE, k])).flatten().collect();
    let places = 0..columns.len();
    (places.clone().map(|k| k / 2).collect(), columns, places.map(|k| [-1.0, 1.0][k % 2]).collect())
}

#[test]
fn a_surface_is_recovered_from_its_slopes_in_few_steps() {
    let ((rows, columns, values), mut x) = (gradients(), vec![0.0; N]);
    let heights = Vec::from_iter((0..N).map(|k| (k as f64 / 900.0).sin() + (k as f64).cos()));
    let slopes = Vec::from_iter(columns.chunks(2).map(|ends| heights[ends[1]] - heights[ends[0]]));
    let a = Matrix::triplets((slopes.len(), N), &rows, &columns, &values);
    let fit = linear(a, &slopes, 0.0, &mut x, &Options::default()).unwrap();
    assert_near(&Vec::from_iter(x.iter().map(|height| height - x[0] + heights[0])), &heights, 1e-7);
    // Jacobi alone takes 300.
    assert!(fit.inner_iterations < 100, "{fit:?}");
}

#[test]
fn a_graph_without_an_anchor_is_undetermined() {
    let (rows, columns, values) = gradients();
    let residuals = |x: &[f64], r: &mut [f64]| {
        (0..r.len()).for_each(|i| r[i] = x[columns[2 * i + 1]] - x[columns[2 * i]] - (i as f64).sin());
    };
    let mut problem = Problem::new(rows.len() / 2, residuals)
        .pattern(Matrix::triplets((rows.len() / 2, N), &rows, &columns, &values))
        .jacobian(|_: &[f64], out: &mut [f64]| out.copy_from_slice(&values))
        .statistics(Some(&[7]));
    let fit = problem.solve(&mut vec![0.0; N], &Options::default()).unwrap();
    assert_eq!(fit.statistics.unwrap().undetermined, [true]);
}

#[test]
fn damping_shrinks_the_answer() {
    let (a, mut x) = (Matrix::triplets((2, 1), &[0, 1], &[0, 0], &[1.0, 2.0]), [0.0]);
    linear(a, &[3.0, 3.0], 2.0, &mut x, &Options::default()).unwrap();
    assert_near(&x, &[1.0], 1e-12);
}
