"""Symmetric positive (semi)definite systems."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from ._arrays import Array, MatrixView, columns, iterate, pointer, unmasked, vector
from ._core import Monitor, Preparing, channel_of, check, ffi, lib, make_options, text
from ._problem import Fixed, ProblemView, fixed_values
from ._result import Description, NotConverged, SolveResult, combined, from_report

Callback = Callable[[Array], object]

_REPORTS = ffi.typeof("conjugo_report[]")
_REPORT_SIZE = ffi.sizeof("conjugo_report")
_UNWATCHED = Monitor()


def solve(
    A: Any,
    b: ArrayLike,
    *,
    x0: ArrayLike | None = None,
    rtol: float = 1e-8,
    atol: float = 0.0,
    maxiter: int | None = None,
    preconditioner: Any = "auto",
    laplacian: bool = False,
    stored: str = "full",
    diagonal: ArrayLike | None = None,
    fixed: Fixed | None = None,
    null_space: ArrayLike | None = None,
    near_null_space: ArrayLike | None = None,
    coordinates: ArrayLike | None = None,
    project_rhs: bool = False,
    block_size: int | None = None,
    threads: int | None = None,
    callback: Callback | None = None,
    comm: Any = None,
) -> SolveResult:
    """Solves A x = b for symmetric positive (semi)definite A. The arguments are never changed.

    Parameters
    ----------
    A : sparse matrix, array or LinearOperator
    b : (n,) or (n, k) array
        Each column is solved to its own tolerance.
    x0 : array like b
        Where to start; zero by default.
    rtol, atol : float
        Converged means ‖b − Ax‖ ≤ max(rtol ‖b‖, atol), recomputed. Unless atol decided, the same
        must hold with each row divided by its diagonal entry.
    maxiter : int
        By default 10 per unknown, and at least 1000.
    preconditioner : str, LinearOperator, matrix or function
        "auto", "none", "jacobi", "ic", "cholesky", "multigrid", or an approximate inverse of A.
    laplacian : bool
        A holds a graph's edge weights, and the system is that graph's Laplacian.
    stored : "full", "lower" or "upper"
        Which entries A holds.
    diagonal : (n,) array
        A LinearOperator's diagonal, which allows Jacobi and the row-scaled test.
    fixed : (unknowns, values) or dict
        Unknowns held at given values, as indices or a mask. Their equations are left out.
    null_space : (n, k) array
        Vectors that A maps to zero. A Laplacian's are found without help.
    near_null_space : (n, k) array
        Vectors of low energy, such as rigid-body modes, for multigrid.
    coordinates : (nodes, 2 or 3) array
        An elastic body's nodes, from which multigrid makes the rigid-body modes.
    project_rhs : bool
        For singular A, drop the part of b that no x can match.
    block_size : int
        Unknowns per mesh node; by default found from the matrix.
    threads : int
        By default CONJUGO_NUM_THREADS, or else every CPU that the process may use.
    callback : function
        Gets a copy of x after each iteration, and may raise StopIteration to stop.
    comm : mpi4py communicator
        Every rank calls this with its own band of A's rows, and its part of each vector.

    Raises
    ------
    NotConverged
        The solve stopped short; the exception's `result` holds the best answer.
    ValueError, TypeError
        The input cannot be used.
    """
    hints = diagonal, fixed, null_space, near_null_space, coordinates
    settings = _settings(rtol, atol, maxiter, preconditioner, project_rhs, block_size, threads, comm)
    with Preparing(comm):
        problem = ProblemView(A, preconditioner, laplacian, stored, *hints, comm is not None)
        b = unmasked("b", b)
    if b.ndim == 1 or callback is None:
        return _run(lib.conjugo_solve, problem.pointer, problem.n, b, x0, settings, callback)
    return _run(lib.conjugo_solver_solve, _set_up(problem, settings), problem.n, b, x0, settings, callback)


class Solver:
    """A system that has been set up, for any number of solves. The arguments are those of `solve`.

    The solver keeps its own copy of the arrays. It serves one call at a time: a second one, from
    another thread or from a callback, raises RuntimeError.
    """

    def __init__(
        self,
        A: Any,
        *,
        rtol: float = 1e-8,
        atol: float = 0.0,
        maxiter: int | None = None,
        preconditioner: Any = "auto",
        laplacian: bool = False,
        stored: str = "full",
        diagonal: ArrayLike | None = None,
        fixed: Fixed | None = None,
        null_space: ArrayLike | None = None,
        near_null_space: ArrayLike | None = None,
        coordinates: ArrayLike | None = None,
        project_rhs: bool = False,
        block_size: int | None = None,
        threads: int | None = None,
        comm: Any = None,
    ) -> None:
        hints = diagonal, fixed, null_space, near_null_space, coordinates
        self._settings = _settings(
            rtol, atol, maxiter, preconditioner, project_rhs, block_size, threads, comm
        )
        self._preparing = Preparing(comm)
        with self._preparing:
            problem = ProblemView(A, preconditioner, laplacian, stored, *hints, comm is not None)
        self._handle = _set_up(problem, self._settings)
        self._callbacks = problem.callbacks
        self._n, self._stored, self._fixed_count = problem.n, stored, int(problem.pointer.fixed_count)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of A."""
        return self._n, self._n

    def solve(
        self,
        b: ArrayLike,
        *,
        x0: ArrayLike | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        maxiter: int | None = None,
        callback: Callback | None = None,
    ) -> SolveResult:
        """Solves A x = b, as `solve` does. Tolerances given here hold for this call alone."""
        settings = self._settings
        if not (rtol is atol is maxiter is None):
            changes = {"rtol": rtol, "atol": atol, "max_iterations": maxiter}
            settings = settings | {name: value for name, value in changes.items() if value is not None}
        return _run(lib.conjugo_solver_solve, self._handle, self._n, b, x0, settings, callback)

    def update(self, A: Any) -> None:
        """Takes a new matrix of the same size, or a Laplacian's new weights. With the same pattern
        the analysis is reused. After an error the solver still holds the old matrix."""
        with self._preparing:
            matrix = MatrixView("A", A, self._stored, self._settings["comm"] is not None)
        check(lib.conjugo_solver_update(self._handle, matrix.pointer))

    def set_fixed_values(self, values: ArrayLike) -> None:
        """Gives the fixed unknowns new values, in their original order. The set-up is kept."""
        with self._preparing:
            values = fixed_values(values, self._fixed_count)
        check(lib.conjugo_solver_set_fixed_values(self._handle, pointer(values)))

    def as_preconditioner(self) -> LinearOperator:
        """The preconditioner alone, a fixed symmetric operator, for `M=` in SciPy's solvers."""
        return self._operator(lib.conjugo_solver_precondition)

    def as_operator(self) -> LinearOperator:
        """A itself, multiplied in the solver's threaded layout."""
        return self._operator(lib.conjugo_solver_multiply)

    def describe(self) -> Description:
        """What set-up found out."""
        found = ffi.new("conjugo_description *", {"size": ffi.sizeof("conjugo_description")})
        check(lib.conjugo_solver_describe(self._handle, found))
        counts = found.unknowns, found.entries, found.null_dimension, found.unequal_edges
        return Description(*counts, text(found.preconditioner), text(found.reason))

    def __reduce__(self) -> str:
        raise TypeError("a Solver cannot be copied or pickled; make a new one from the matrix")

    def _operator(self, function: Any) -> LinearOperator:
        def apply(x: ArrayLike) -> Array:
            with self._preparing:
                x, y = vector("the vector", x, self._n), np.empty(self._n)
            check(function(self._handle, pointer(x), pointer(y)))
            return y

        return LinearOperator(self.shape, matvec=apply, rmatvec=apply, dtype=np.float64)


def _settings(
    rtol: float,
    atol: float,
    maxiter: int | None,
    preconditioner: Any,
    project_rhs: bool,
    block_size: int | None,
    threads: int | None,
    comm: Any,
) -> dict[str, object]:
    name = preconditioner if isinstance(preconditioner, str) else None
    return {
        "rtol": rtol,
        "atol": atol,
        "max_iterations": maxiter,
        "preconditioner": "none" if preconditioner is None else name,
        "project_rhs": project_rhs or None,
        "block_size": block_size,
        "threads": threads,
        "comm": channel_of(comm),
    }


def _set_up(problem: ProblemView, settings: dict[str, object]) -> Any:
    with Preparing(settings["comm"]):
        options, out = make_options(settings), ffi.new("conjugo_solver **")
    try:
        check(lib.conjugo_solver_new(problem.pointer, options, out))
    finally:
        # Ctrl-C during set-up is raised just after it, and must not leak the solver.
        handle = ffi.gc(out[0], lib.conjugo_solver_free)
    return handle


def _run(
    function: Any,
    system: Any,
    n: int,
    b: ArrayLike,
    x0: ArrayLike | None,
    settings: dict[str, object],
    callback: Callback | None,
) -> SolveResult:
    """Calls `conjugo_solve` or `conjugo_solver_solve`, which differ only in what `system` is."""
    with Preparing(settings["comm"]):
        b = unmasked("b", b)
        rhs = columns("b", b, n)
        x = np.empty(rhs.shape) if x0 is None else columns("x0", x0, n).copy()
        if x.shape != rhs.shape:
            raise ValueError(f"x0 has {len(x)} columns, but b has {len(rhs)}")
        if len(rhs) == 0:
            raise ValueError("b has no columns")
        options = make_options(settings if x0 is None else settings | {"warm_start": True})
    monitor = _UNWATCHED if callback is None else Monitor(lambda progress: callback(iterate(progress)))
    results: list[SolveResult] = []
    # A callback follows one column at a time.
    for given, found in [(rhs, x)] if callback is None else zip(rhs[:, None], x[:, None], strict=True):
        reports = ffi.new(_REPORTS, len(given))
        reports[0].size = _REPORT_SIZE
        check(function(system, len(given), pointer(given), pointer(found), options, monitor.pointer, reports))
        for k in range(len(given)):
            results.append(from_report(found[k], reports[k]))
    result = results[0] if b.ndim == 1 else combined(x.T, results)
    if not result.success:
        raise NotConverged(result)
    return result
