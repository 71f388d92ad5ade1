//! The forms that a matrix can take, and the errors for bad ones.

use conjugo::{Error, Matrix, Options, Preconditioner, Problem, Stored};
use faer::sparse::{SparseColMat, SparseRowMat, Triplet};

use crate::matrices::*;

const B: [f64; 3] = [1.0, 0.0, 1.0];
const START: [i32; 4] = [0, 2, 5, 7];
const COLUMN: [i32; 7] = [0, 1, 0, 1, 2, 1, 2];
const VALUE: [f64; 7] = [2.0, -1.0, -1.0, 2.0, -1.0, -1.0, 2.0];

#[track_caller]
fn assert_is_tridiagonal(a: Matrix) {
    every_preconditioner()
        .for_each(|options| assert_close(&solved(a.into(), &B, &options).0, &[1.0; 3], 1e-7));
}

#[track_caller]
fn assert_refused<'a>(problem: impl Into<Problem<'a, 'a>>, b: &[f64], cause: &str) {
    let mut x = vec![7.0; b.len()];
    match conjugo::solve(problem, b, &mut x, &Options::default()) {
        Err(Error::Invalid(message)) => assert!(message.contains(cause), "{message}"),
        other => panic!("{other:?}"),
    }
    assert!(x.iter().all(|&x| x == 7.0));
}

#[test]
fn every_index_type_base_and_triangle() {
    assert_is_tridiagonal(Matrix::csr((3, 3), &START, &COLUMN, &VALUE));
    assert_is_tridiagonal(Matrix::csc((3, 3), &START.map(i64::from), &COLUMN.map(|j| j as usize), &VALUE));
    assert_is_tridiagonal(
        Matrix::csr((3, 3), &START.map(|k| k + 1), &COLUMN.map(|j| j + 1), &VALUE).one_based(),
    );

    let (start, index, value) = ([0, 1, 3, 5], [0, 0, 1, 1, 2], [2.0, -1.0, 2.0, -1.0, 2.0]);
    let (lower, upper) =
        (Matrix::csr((3, 3), &start, &index, &value), Matrix::csc((3, 3), &start, &index, &value));
    assert_is_tridiagonal(lower.stored(Stored::Lower));
    assert_is_tridiagonal(upper.stored(Stored::Upper));
    assert_refused(
        lower,
        &B,
        "not symmetric: entry (1, 0) is -1.0 but entry (0, 1) is 0.0; if only one triangle",
    );
    assert_refused(upper, &B, "not symmetric: entry (0, 1)");
    assert_refused(upper.stored(Stored::Lower), &B, "entry (0, 1) is outside the lower triangle");
}

#[test]
fn untidy_rows_are_sorted_and_summed() {
    let column = [2, 1, 0, 0, 2, 1, 1, 0, 2, 2, 1, 0];
    let value = [0.0, -1.0, 1.0, 1.0, -1.0, 1.0, 1.0, -1.0, 1.0, 1.0, -1.0, 0.0];
    assert_is_tridiagonal(Matrix::csr((3, 3), &[0, 4, 8, 12], &column, &value));
}

#[test]
fn sprs_and_faer_matrices() {
    let a = tridiagonal(3);
    let triplets = sprs::TriMat::from_triplets((3, 3), a.row.clone(), a.column.clone(), a.value.clone());
    assert_is_tridiagonal((&triplets).into());
    assert_is_tridiagonal((&triplets.to_csr::<usize>()).into());
    assert_is_tridiagonal((&triplets.to_csc::<u32>()).into());

    let entries: Vec<_> =
        (0..a.value.len()).map(|k| Triplet::new(a.row[k], a.column[k], a.value[k])).collect();
    assert_is_tridiagonal((&SparseColMat::try_new_from_triplets(3, 3, &entries).unwrap()).into());
    assert_is_tridiagonal((&SparseRowMat::try_new_from_triplets(3, 3, &entries).unwrap()).into());
    let (start, used, row) = ([0u32, 3, 6, 8], [2, 3, 2], [0, 1, 0, 0, 1, 2, 1, 2]);
    let gapped = faer::sparse::SymbolicSparseColMatRef::new_checked(3, 3, &start, Some(&used), &row);
    let value = [2.0, -1.0, f64::NAN, -1.0, 2.0, -1.0, -1.0, 2.0];
    assert_is_tridiagonal(faer::sparse::SparseColMatRef::new(gapped, &value).into());
}

#[test]
fn errors_name_the_cause() {
    let csr = |start, column, value| Matrix::csr::<i32, i32>((3, 3), start, column, value);
    let good = csr(&START, &COLUMN, &VALUE);
    assert_refused(csr(&START, &[0, 1, 0, 3, 2, 1, 2], &VALUE), &B, "entry 3 has column 3");
    assert_refused(csr(&START, &[0, 1, 0, 1, 2, -1, 2], &VALUE), &B, "entry 5 has column -1");
    assert_refused(csr(&[0, 5, 2, 7], &COLUMN, &VALUE), &B, "starts must not decrease");
    assert_refused(csr(&[0, 2, 5, 8], &COLUMN, &VALUE), &B, "row start 3 is 8");
    assert_refused(csr(&[0, 2, 7], &COLUMN, &VALUE), &B, "3 rows need 4 starts");
    assert_refused(good.one_based(), &B, "row start 1 is 0");
    assert_refused(
        csr(&START, &COLUMN, &[2.0, -1.0, -1.0, 2.0, f64::NAN, -1.0, 2.0]),
        &B,
        "(1, 2) of the matrix is NaN",
    );
    assert_refused(Matrix::csr((3, 4), &START, &COLUMN, &VALUE), &B, "3 by 4");
    assert_refused(Matrix::triplets((3, 3), &[1i64 << 32], &[0], &[1.0]), &B, "row 4294967296");
    assert_refused(Matrix::triplets((1 << 40, 1 << 40), &[0], &[0], &[1.0]), &B, "at most");
    assert_refused(good, &[1.0, 0.0], "b has 2 entries");
    assert_refused(good, &[1.0, f64::INFINITY, 0.0], "b[1] is inf");
    assert_refused(Problem::matrix(good).fixed(&[3], &[0.0]), &B, "fixed unknown 3");
    assert_refused(Problem::matrix(good).near_null_space(&[1.0; 4]), &B, "no multiple of 3");
    assert_refused(Problem::matrix(good).coordinates(2, &[1.0; 4]), &B, "2 nodes in 2 dimensions");

    let operator = Problem::operator(3, |x: &[f64], y: &mut [f64]| y.copy_from_slice(x));
    let error = conjugo::solve(operator, &B, &mut [0.0; 3], &using(Preconditioner::Multigrid)).unwrap_err();
    assert!(error.to_string().contains("needs a matrix"));
}

#[test]
fn asymmetry_is_refused_unless_it_is_rounding() {
    for (sides, error) in [([100, 1], 1e-15), ([100, 1], 1e-3), ([300, 300], 1e-15), ([300, 300], 1e-3)] {
        let mut a = grid(&sides).shifted(0.3);
        a.add(1, 0, -error);
        if error < 1e-12 {
            solved(a.problem(), &noise(a.n, 1), &Options::default());
        } else {
            assert_refused(a.problem(), &noise(a.n, 1), "entry (0, 1) is -1.0 but entry (1, 0) is -1.001");
        }
    }
    let edited =
        Triplets::dense([[1., 0., 0., 0.], [-1., 2., -1., 0.], [0., -1., 2., -1.], [0., 0., -1., 2.]]);
    assert_refused(edited.problem(), &[1.0, 0.0, 0.0, 0.0], "entry (1, 0)");
}
