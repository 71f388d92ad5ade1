"""A user's residuals and Jacobian, as the C library calls them."""

from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from ._arrays import Array, Lender, MatrixView, pointer, real_array, vector
from ._core import Monitor, c_callback, check, ffi, lib
from ._objective import limits

REPORT = ffi.typeof("conjugo_fit_report *")
_PROBLEM = ffi.typeof("conjugo_fit_problem *")
_STATISTICS = ffi.typeof("conjugo_statistics *")
_REPORT_SIZE = ffi.sizeof("conjugo_fit_report")
_SCHEMES = (None, "2-point", "3-point", "cs")
_LOSSES = {
    "linear": lib.CONJUGO_LOSS_SQUARED,
    "huber": lib.CONJUGO_LOSS_HUBER,
    "soft_l1": lib.CONJUGO_LOSS_SOFT_L1,
    "cauchy": lib.CONJUGO_LOSS_CAUCHY,
}


class _PatternGrew(Exception):
    """A sparse Jacobian has entries that the earlier ones lacked, so the fit must be set up again."""


def _tidy(matrix: Any) -> Any:
    tidy = scipy.sparse.csr_array(matrix, copy=True)
    tidy.sum_duplicates()
    return tidy


def _keys(a: Any) -> Any:
    """Each entry's place in the dense matrix."""
    return np.repeat(np.arange(a.shape[0], dtype=np.int64), np.diff(a.indptr)) * a.shape[1] + a.indices


def box(bounds: Any, n: int) -> tuple[Array, Array] | None:
    """The lower and upper bounds, from that pair or a `scipy.optimize.Bounds`."""
    if bounds is not None and not hasattr(bounds, "lb"):
        if len(bounds) != 2:
            raise ValueError(f"bounds must be a pair (lower, upper), each one number or {n}")
        bounds = SimpleNamespace(lb=bounds[0], ub=bounds[1])
    return limits(bounds, n)


def is_finite(values: Array) -> bool:
    # On a short array, counting takes a third of the time of `all`.
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)


class InStep:
    """Surrounds work after which the user's code may communicate, and so would wait for ever for a
    rank on which that work had failed."""

    def __init__(self, comm: Any) -> None:
        self.comm = comm

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if self.comm is not None:
            for rank, cause in enumerate(self.comm.allgather(None if error is None else repr(error))):
                if error is None and cause is not None:
                    raise RuntimeError(f"rank {rank} failed: {cause}")


class Residuals:
    """Evaluates at the start to learn the sizes and the Jacobian's form, and serves that call again."""

    pattern: Any = None
    latest: Any = None
    has_moved = False

    def __init__(
        self, fun: Callable[[Array], Any], jac: Any, x: Array, bounds: Any, sparsity: Any, comm: Any = None
    ) -> None:
        self.fun, self.jac, self.in_step = fun, jac if callable(jac) else None, InStep(comm)
        with self.in_step:
            self.bounds = self._checked_bounds(jac, x, bounds)
        with self.in_step:
            self.first: Array | None = self.at(x)
            if self.first.ndim != 1:
                raise ValueError(f"the residuals must be a vector, not of shape {self.first.shape}")
        self.shape = self.first.size, x.size
        if self.jac:
            with self.in_step:
                self.latest_x, self.latest = x.tobytes(), self.jac(x.copy())
            self.pattern = _tidy(self.latest) if scipy.sparse.issparse(self.latest) else None
        elif sparsity is not None:
            self.pattern = _tidy(sparsity)

    @staticmethod
    def _checked_bounds(jac: Any, x: Array, bounds: Any) -> tuple[Array, Array] | None:
        if x.ndim != 1 or not is_finite(x):
            raise ValueError("the starting point must be a vector of finite numbers")
        if not callable(jac) and jac not in _SCHEMES:
            raise ValueError(f"jac must be a function, '2-point', '3-point', 'cs' or None, not {jac!r}")
        sides = box(bounds, x.size)
        if sides is not None and not ((sides[0] <= x) & (x <= sides[1])).all():
            raise ValueError(
                "Initial guess is outside of provided bounds, or a lower bound is above its upper"
            )
        return sides

    @cached_property
    def lend_x(self) -> Lender:
        return Lender(self.shape[1])

    @cached_property
    def lend_r(self) -> Lender:
        return Lender(self.shape[0])

    def at(self, x: Array) -> Array:
        return np.array(real_array("the residuals", self.fun(x.copy())), ndmin=1)

    def write(self, x: Any, out: Any) -> None:
        """Writes the residuals at the library's `x` to its `out`."""
        self.deliver(self.fun(self.lend_x(x)), out)

    def deliver(self, residuals: ArrayLike, out: Any) -> None:
        r, m = real_array("the residuals", residuals), self.shape[0]
        if r.size != m:
            raise ValueError(f"the function returned {r.size} residuals, but {m} at the start")
        lib.conjugo_copy(m, pointer(r), out)

    def jacobian(self, x: Any) -> Any:
        """The user's Jacobian at the library's `x`, found once per point."""
        if self.has_moved and self.jac:
            self.has_moved, point = False, ffi.buffer(x, 8 * self.shape[1])
            # One rank's part cannot tell whether the whole point has moved.
            if self.in_step.comm is not None or point != self.latest_x:
                self.latest_x, self.latest = point[:], None
                with self.in_step:
                    self.latest = self.jac(self.lend_x(x))
        return self.latest

    def entries(self, jacobian: Any) -> Array:
        """A Jacobian's values, as the library wants them."""
        a: Any = real_array("the Jacobian", jacobian) if self.pattern is None else _tidy(jacobian)
        if a.ndim < 2:
            a = a.reshape(1, -1)
        if a.shape != self.shape:
            raise ValueError(f"the Jacobian has shape {a.shape}, but must have {self.shape}")
        if isinstance(a, np.ndarray):
            return a
        if np.array_equal(a.indptr, self.pattern.indptr) and np.array_equal(a.indices, self.pattern.indices):
            return real_array("the Jacobian", a.data)
        known, keys = _keys(self.pattern), _keys(a)
        if not np.isin(keys, known).all():
            union = np.union1d(known, keys)
            self.pattern = _tidy(
                scipy.sparse.coo_array((np.ones(union.size), divmod(union, a.shape[1])), a.shape)
            )
            raise _PatternGrew
        values = np.zeros(known.size)
        values[np.searchsorted(known, keys)] = real_array("the Jacobian", a.data)
        return values


@c_callback("conjugo_residuals_fn")
def _residuals(user: Any, _n: int, x: Any, _m: int, out: Any) -> int:
    own = ffi.from_handle(user)
    if own.first is None:
        own.has_moved = True
        own.write(x, out)
    else:
        own.deliver(own.first, out)
        own.first = None
    return 0


@c_callback("conjugo_residuals_fn")
def _jacobian(user: Any, _n: int, x: Any, count: int, out: Any) -> int:
    own = ffi.from_handle(user)
    lib.conjugo_copy(count, pointer(own.entries(own.jacobian(x))), out)
    return 0


@c_callback("conjugo_jacobian_product_fn")
def _product(user: Any, x: Any, transposed: int, v: Any, out: Any) -> int:
    own = ffi.from_handle(user)
    operator, m = own.jacobian(x), own.shape[1 if transposed else 0]
    image = operator.rmatvec(own.lend_r(v)) if transposed else operator.matvec(own.lend_x(v))
    lib.conjugo_copy(m, pointer(vector("the Jacobian's product", image, m)), out)
    return 0


class Statistics(NamedTuple):
    unit: Array
    variance: float
    rank: int | None

    def covariance(self) -> Array:
        if 0 < self.variance < np.inf:
            return self.unit * self.variance
        return np.where(np.isinf(self.unit), np.inf, self.variance)


def solve(
    residuals: Residuals,
    x: Array,
    weighing: tuple[str, float, ArrayLike | None],
    options: Any,
    monitor: Monitor,
    wants_statistics: bool,
) -> tuple[Any, Statistics | None]:
    """Moves `x` to the answer, and returns the `conjugo_fit_report` and any statistics."""
    (m, n), (loss, scale, weights), user = residuals.shape, weighing, ffi.new_handle(residuals)
    with residuals.in_step:
        if loss not in _LOSSES:
            raise ValueError(f"loss must be one of {', '.join(_LOSSES)}, not {loss!r}")
        weights = None if weights is None else vector("weights", weights, m)
    problem, report = ffi.new(_PROBLEM, (m, n, _residuals, user)), ffi.new(REPORT, (_REPORT_SIZE,))
    problem.loss, problem.loss_scale = _LOSSES[loss], scale
    if hasattr(residuals.latest, "rmatvec"):
        problem.product = _product
    elif residuals.jac:
        problem.jacobian = _jacobian
    if residuals.bounds is not None:
        problem.lower, problem.upper = map(pointer, residuals.bounds)
    if weights is not None:
        problem.weights = pointer(weights)
    unit = np.empty((n, n) if wants_statistics else 0)
    found = ffi.new(_STATISTICS, (pointer(unit),)) if wants_statistics else ffi.NULL
    while True:
        if residuals.pattern is not None:
            problem.pattern = (_view := MatrixView("the Jacobian", residuals.pattern)).pointer
        try:
            status = check(
                lib.conjugo_least_squares(problem, pointer(x), options, monitor.pointer, found, report)
            )
        except _PatternGrew:
            continue
        if status != 0 or not wants_statistics:
            return report, None
        return report, Statistics(unit, found.residual_variance, found.rank if found.rank >= 0 else None)
