import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import LinearOperator, aslinearoperator, minres
from systems import heat_step, parabola, path, path_weights, tridiagonal

import conjugo

T, ONES = tridiagonal(30), np.ones(30)


def with_wide_indices(a):
    a = a.copy()
    a.indptr, a.indices = a.indptr.astype(np.int64), a.indices.astype(np.int64)
    return a


@pytest.mark.parametrize(
    "a",
    [
        *(T.asformat(name) for name in ("csr", "csc", "coo", "bsr", "dia", "dok", "lil")),
        *(T.astype(dtype) for dtype in (np.int8, np.float32, np.longdouble)),
        sp.csr_array(T),
        with_wide_indices(T),
        T.toarray(),
        T.toarray().astype(">f8"),
        T.toarray().tolist(),
        aslinearoperator(T),
    ],
)
def test_any_form_of_matrix_is_solved(a):
    result = conjugo.solve(a, ONES)
    assert_allclose(result.x, parabola(30), rtol=1e-7)
    assert result.success is True and result.status == "converged" and result.message in repr(result)
    assert type(result.iterations) is int and type(result.residual) is float
    assert len(result.history) == result.iterations + 1


@pytest.mark.parametrize("b", [[1] * 30, np.ones(60)[::2], ONES.astype(">f8"), np.ma.ones(30), ONES[:, None]])
def test_any_form_of_right_hand_side_keeps_its_shape(b):
    assert_allclose(conjugo.solve(T, b).x, parabola(30).reshape(np.shape(b)), rtol=1e-7)


@pytest.mark.parametrize(
    "m", [None, "jacobi", "ic", "cholesky", "multigrid", sp.identity(30), np.eye(30), np.copy]
)
def test_any_form_of_preconditioner_is_used(m):
    result = conjugo.solve(T, ONES, preconditioner=m, near_null_space=ONES)
    assert_allclose(result.x, parabola(30), rtol=1e-6)
    assert result.preconditioner == (m if isinstance(m, str) else "none" if m is None else "user")


def test_untidy_arrays_are_left_as_they_are():
    parts = [-1, 1, 1, -1, 1, 1, -1, 1, 1, -1.0], [1, 0, 0, 2, 1, 1, 0, 2, 2, 1], [0, 3, 7, 10]
    a, start = sp.csr_array(parts), np.full(3, 5.0)
    assert_allclose(conjugo.solve(a, [1, 0, 1], x0=start).x, 1, rtol=1e-7)
    assert (a.data.tolist(), a.indices.tolist(), a.indptr.tolist()) == parts
    assert_array_equal(start, 5)


def test_a_triangle_must_be_declared():
    assert_allclose(conjugo.solve(sp.triu(T), ONES, stored="upper").x, parabola(30), rtol=1e-7)
    with pytest.raises(ValueError, match="symmetric"):
        conjugo.solve(sp.triu(T), ONES)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"A": T * 1j}, TypeError, "real numbers"),
        ({"A": aslinearoperator(T * 1j)}, TypeError, "real numbers"),
        ({"A": np.ma.masked_equal(T.toarray(), -1)}, ValueError, "masked"),
        ({"A": T[:, :29]}, ValueError, "square"),
        ({"A": "A.mtx"}, TypeError, "real numbers"),
        ({"b": ONES + 0j}, TypeError, "real numbers"),
        ({"b": ONES.astype(object)}, TypeError, "real numbers"),
        ({"b": np.ma.masked_equal(np.arange(30), 3)}, ValueError, "masked"),
        ({"b": ONES[1:]}, ValueError, "shape"),
        ({"b": ONES * np.nan}, ValueError, r"b\[0\]"),
        ({"x0": np.ones((30, 2))}, ValueError, "columns"),
        ({"rtol": -1}, ValueError, "rtol"),
        ({"preconditioner": "best"}, ValueError, "jacobi"),
        ({"preconditioner": 3}, TypeError, "preconditioner"),
        ({"near_null_space": np.ones((2, 30))}, ValueError, "shape"),
        ({"fixed": ([-1], [0])}, ValueError, "unknown -1"),
        ({"fixed": ([0.5], [0])}, TypeError, "integers"),
        ({"coordinates": np.ones((15, 4))}, ValueError, "coordinates"),
    ],
)
def test_bad_input_is_named(changes, error, words):
    with pytest.raises(error, match=words):
        conjugo.solve(**({"A": T, "b": ONES} | changes))


def test_a_corrupt_matrix_is_refused():
    a = T.copy()
    a.indptr = a.indptr[:-1]
    with pytest.raises(ValueError, match="do not fit"):
        conjugo.solve(a, ONES)


def test_falling_short_raises_with_the_best_answer():
    with pytest.raises(conjugo.NotConverged, match="iteration limit") as caught:
        conjugo.solve(T, ONES, maxiter=3, preconditioner="none")
    result = pickle.loads(pickle.dumps(caught.value)).result
    assert not result.success and result.iterations == 3
    assert_allclose(result.residual, np.linalg.norm(ONES - T @ result.x) / np.linalg.norm(ONES))


def test_graphs_need_no_pinning():
    assert_allclose(
        conjugo.solve(path_weights(5), [1, 0, 0, 0, -1], laplacian=True).x, [2, 1, 0, -1, -2], atol=1e-7
    )
    with pytest.raises(conjugo.NotConverged, match="inconsistent"):
        conjugo.solve(path(5), [1, 0, 0, 0, 0])
    known = {"null_space": np.ones(5), "diagonal": path(5).diagonal(), "project_rhs": True}
    result = conjugo.solve(aslinearoperator(path(5)), [1, 0, 0, 0, 0], **known)
    assert_allclose(result.x, [1.2, 0.4, -0.2, -0.6, -0.8], atol=1e-7)


@pytest.mark.parametrize("fixed", [{0: 1, 4: 3}, ([0, 4], [1, 3]), (np.arange(5) % 4 == 0, [1, 3])])
def test_fixed_unknowns_take_new_values(fixed):
    solver = conjugo.Solver(path(5), fixed=fixed)
    assert_allclose(solver.solve(np.zeros(5)).x, [1, 1.5, 2, 2.5, 3], rtol=1e-7)
    solver.set_fixed_values(7)
    assert_allclose(solver.solve(np.zeros(5)).x, 7, rtol=1e-7)


def test_each_column_has_its_own_result():
    scales = 10.0 ** np.arange(-10, 10)
    result = conjugo.solve(T, np.outer(ONES, scales))
    assert_allclose(result.x, np.outer(parabola(30), scales), rtol=1e-6)
    assert len(result.columns) == 20
    with pytest.raises(conjugo.NotConverged, match="right-hand side 1") as caught:
        conjugo.solve(path(3), [[1, 1], [0, 0], [-1, 0]])
    assert [column.success for column in caught.value.result.columns] == [True, False]


def test_a_solver_keeps_its_own_matrix():
    a = T.copy()
    solver = conjugo.Solver(a)
    a.data *= 2
    assert_allclose(solver.solve(ONES).x, parabola(30), rtol=1e-7)
    solver.update(a)
    with pytest.raises(ValueError, match="NaN"):
        solver.update(a * np.nan)
    assert_allclose(solver.solve(ONES).x, parabola(30) / 2, rtol=1e-7)
    assert_allclose(solver.as_operator() @ ONES, a @ ONES)
    assert solver.solve(ONES, x0=parabola(30) / 2).iterations == 0
    assert solver.describe().entries == T.nnz
    with pytest.raises(TypeError):
        copy.copy(solver)


def test_the_preconditioner_serves_scipy():
    (a, b), plain, helped = heat_step(60), [], []
    m = conjugo.Solver(a, preconditioner="multigrid").as_preconditioner()
    minres(a, b, rtol=1e-8, callback=plain.append)
    x, info = minres(a, b, rtol=1e-8, M=m, callback=helped.append)
    assert info == 0 and len(helped) < len(plain)
    assert_allclose(a @ x, b, atol=1e-4)


def test_a_callback_sees_each_iterate_and_may_stop():
    seen = []
    result = conjugo.solve(T, ONES, preconditioner="none", callback=seen.append)
    assert len(seen) == result.iterations and seen[0][15] != seen[1][15]
    assert_allclose(seen[-1], result.x)
    with pytest.raises(conjugo.NotConverged, match="stopped after 1 "):
        conjugo.solve(T, ONES, preconditioner="none", callback=lambda x: next(iter(())))


@pytest.mark.parametrize("error", [ValueError("mine"), KeyboardInterrupt()])
@pytest.mark.parametrize("place", ["A", "preconditioner", "callback"])
def test_an_exception_in_a_callback_reaches_the_caller(place, error, capfd):
    calls = []

    def fail_on_fifth(x):
        calls.append(x)
        if len(calls) == 5:
            raise error
        return T @ x if place == "A" else x

    function = LinearOperator(T.shape, fail_on_fifth, dtype=float) if place == "A" else fail_on_fifth
    with pytest.raises(type(error)) as caught:
        conjugo.solve(**({"A": T, "b": ONES, "preconditioner": "none"} | {place: function}))
    assert caught.value is error and len(calls) == 5 and capfd.readouterr().err == ""
    assert conjugo.solve(T, ONES).success


def test_options_are_shared_only_between_equal_calls():
    a, b = tridiagonal(40), np.ones(40)
    for limit in 3, np.array(4), 3:
        with pytest.raises(conjugo.NotConverged) as short:
            conjugo.solve(a, b, preconditioner=None, maxiter=limit)
        assert short.value.result.iterations == limit
    conjugo.solve(a, b, threads=1)
    with pytest.raises(ValueError, match="threads"):
        conjugo.solve(a, b, threads=True)


def test_an_operator_may_keep_its_arguments():
    a, seen = tridiagonal(40), []

    def apply(x):
        seen.append((x, x.copy()))
        return a @ x

    conjugo.solve(LinearOperator(a.shape, apply, dtype=float), np.ones(40))
    assert len(seen) > 2 and all(np.array_equal(*pair) for pair in seen)


def test_a_small_system_that_is_solved_often_gets_a_factor():
    a, b = tridiagonal(10), np.sin(np.arange(10))
    solver = conjugo.Solver(a)
    results = [solver.solve(b) for _ in range(10)]
    assert [results[k].preconditioner for k in (0, -1)] == ["jacobi", "cholesky"]
    assert_allclose(a @ results[-1].x, b, atol=1e-12)
