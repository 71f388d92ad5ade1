"""Run under mpiexec, or on one rank without it."""

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator

import conjugo

COMM = pytest.importorskip("mpi4py.MPI").COMM_WORLD
N = 40
A = np.vstack([np.diff(np.eye(N), axis=0), np.eye(N)])
B = np.sin(np.arange(2 * N - 1.0))
ROWS = np.array_split(np.arange(2 * N - 1), COMM.size)[COMM.rank]


def whole(part):
    return np.concatenate(COMM.allgather(part))


def fit(columns, before_return=lambda: None):
    def fun(x):
        x = whole(x)
        before_return()
        return (A @ (x + 0.1 * x**3) - B)[ROWS]

    def jac(x):
        j = A * (1 + 0.3 * whole(x) ** 2)
        before_return()
        products = lambda v: (j @ whole(v))[ROWS], lambda v: (j.T @ whole(v))[columns]
        return LinearOperator((ROWS.size, columns.size), *products, dtype=float)

    return conjugo.least_squares(fun, np.zeros(columns.size), jac, (-0.2, 0.3), comm=COMM)


@pytest.mark.parametrize("holders", [1, COMM.size])
def test_parts_agree_with_the_whole(holders):
    right = conjugo.least_squares(lambda x: A @ (x + 0.1 * x**3) - B, np.zeros(N), bounds=(-0.2, 0.3))
    found = fit(np.flatnonzero(np.arange(N) * holders // N == COMM.rank))
    assert found.success and whole(found.x) == pytest.approx(right.x, abs=1e-5)


@pytest.mark.parametrize("call", range(6))
def test_an_exception_on_one_rank_ends_them_all(call):
    calls = iter(range(1000))
    with pytest.raises(ZeroDivisionError if COMM.rank == 0 else RuntimeError):
        fit(np.array_split(np.arange(N), COMM.size)[COMM.rank], lambda: COMM.rank or 1 / (next(calls) - call))
