"""Distributed solves through mpi4py. `tests/mpi/run` starts these under mpiexec."""

import numpy as np
import pytest
import scipy.sparse as sp

import conjugo

comm = pytest.importorskip("mpi4py.MPI").COMM_WORLD

SIDE = 40
LINE = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(SIDE, SIDE))
A = sp.csr_array(sp.kronsum(LINE, LINE))
B = np.sin(np.arange(SIDE**2))
OWN = slice(SIDE**2 * comm.rank // comm.size, SIDE**2 * (comm.rank + 1) // comm.size)
IS_LAST = comm.rank == comm.size - 1


def whole(part):
    return np.concatenate(comm.allgather(part))


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_bands_of_rows_solve_the_whole_system(layout):
    result = conjugo.solve(A[OWN].asformat(layout), B[OWN], preconditioner="multigrid", comm=comm)
    assert np.linalg.norm(B - A @ whole(result.x)) <= 1e-8 * np.linalg.norm(B)


def test_a_solver_outlives_the_communicator_that_it_was_given():
    private = comm.Dup()
    solver = conjugo.Solver(A[OWN], comm=private)
    private.Free()
    solver.update(2 * A[OWN])
    assert np.allclose(2 * A @ whole(solver.solve(B[OWN]).x), B, atol=1e-6)


@pytest.mark.parametrize("bad", [B[:3], np.full_like(B[OWN], np.nan)])
def test_bad_input_on_one_rank_is_raised_on_all(bad):
    with pytest.raises(ValueError, match="b has shape|is NaN"):
        conjugo.solve(A[OWN], bad if IS_LAST else B[OWN], comm=comm)
    assert conjugo.solve(A[OWN], B[OWN], comm=comm).success


def test_an_exception_in_one_ranks_callback_ends_them_all():
    def precondition(r):
        if IS_LAST:
            raise KeyError("mine")
        return r

    with pytest.raises(KeyError if IS_LAST else RuntimeError):
        conjugo.solve(A[OWN], B[OWN], preconditioner=precondition, comm=comm)


def bowl(x):
    image = A[OWN] @ whole(x) + x
    return x @ (image / 2 - B[OWN]), image - B[OWN]


@pytest.mark.parametrize("method", ["lbfgs", "cg", "newton-cg"])
def test_a_minimiser_adds_the_shares(method):
    result = conjugo.minimize(bowl, 0 * B[OWN], jac=True, method=method, gtol=1e-7, comm=comm)
    assert result.success and abs(result.jac).max() <= 1e-7
    assert result.fun == pytest.approx(-B @ whole(result.x) / 2)


def test_a_bad_start_on_one_rank_is_raised_on_all():
    with pytest.raises(ValueError, match="x0 must be a vector"):
        conjugo.minimize(bowl, np.eye(2) if IS_LAST else B[OWN], jac=True, comm=comm)
