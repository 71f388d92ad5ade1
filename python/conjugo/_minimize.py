"""Minimisation."""

import inspect
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from ._arrays import Array, MatrixView, iterate, pointer, real_array, unmasked, vector
from ._core import STATUS_NAMES, Monitor, Preparing, check, ffi, lib, make_options, text
from ._objective import Function, ObjectiveView, copy_of, entries, limits, number, start_point

__all__ = [
    "GradientCheck",
    "MinimizeResult",
    "Minimizer",
    "check_gradient",
    "logistic_regression",
    "minimize",
]

_MINIMUM = ffi.typeof("conjugo_minimum *")
_MINIMUM_SIZE = ffi.sizeof("conjugo_minimum")
_LOGISTIC = ffi.typeof("conjugo_logistic *")
# SciPy's names for our options.
_SYNONYMS = {"maxiter": "max_iterations", "maxfun": "max_evaluations", "maxcor": "memory", "tol": "gtol"}


@dataclass(repr=False, eq=False)
class MinimizeResult:
    """The best point that a minimisation saw, and how it went."""

    x: Array
    success: bool
    status: str
    """Why the run stopped, such as "converged" or "iteration limit"."""
    message: str
    fun: float
    """f at `x`, with any L1 penalty. After a stochastic run, f on the last batch."""
    gradient_norm: float
    """The largest entry of the projected gradient."""
    iterations: int
    nfev: int
    """Calls of the function, those for differences included."""
    jac: Array | None = None
    """The gradient at `x`, without any L1 penalty. None after batches or a logistic regression."""

    @property
    def nit(self) -> int:
        """SciPy's name for `iterations`."""
        return self.iterations

    def __repr__(self) -> str:
        x = np.array2string(self.x, precision=6, threshold=6, prefix=" " * 9)
        return f"message: {self.message}\n    fun: {self.fun!r}\n   nfev: {self.nfev}\n      x: {x}"


@dataclass(frozen=True)
class Iterate:
    """What a callback whose one parameter is named `intermediate_result` gets."""

    x: Array
    fun: float
    gradient_norm: float
    nit: int


def _options(*groups: Mapping[str, Any]) -> Any:
    values = {_SYNONYMS.get(k, k): v for group in groups for k, v in group.items() if v is not None}
    if str(values.get("method")).lower() == "l-bfgs-b":
        values["method"] = "lbfgs"
    if not values.get("disp"):
        values.pop("disp", None)
    return make_options(values)


def _monitor(callback: Function | None) -> Monitor:
    if callback is None:
        return Monitor()
    try:
        takes_result = list(inspect.signature(callback).parameters) == ["intermediate_result"]
    except ValueError:
        takes_result = False
    if takes_result:
        return Monitor(
            lambda p: callback(intermediate_result=Iterate(iterate(p), p.value, p.residual, p.iteration))
        )
    return Monitor(lambda p: callback(iterate(p)))


def _result(x: Array, status: int, report: Any, jac: Array | None = None) -> MinimizeResult:
    name, counts = STATUS_NAMES[check(status)], (report.iterations, report.evaluations)
    message = text(lib.conjugo_last_error()) if status else f"{name} at iteration {report.iterations}"
    return MinimizeResult(x, status == 0, name, message, report.value, report.gradient_norm, *counts, jac)


def _report() -> Any:
    return ffi.new(_MINIMUM, [_MINIMUM_SIZE])


def minimize(
    fun: Function,
    x0: ArrayLike,
    args: Any = (),
    *,
    jac: Function | bool | str | None = None,
    hess: Function | str | None = None,
    hessp: Function | None = None,
    bounds: Any = None,
    method: str | None = None,
    gtol: float | None = None,
    memory: int | None = None,
    maxiter: int | None = None,
    threads: int | None = None,
    callback: Function | None = None,
    preconditioner: Any = None,
    terms: int | None = None,
    batches: Iterable[Any] | None = None,
    constraints: Any = (),
    options: Mapping[str, Any] | None = None,
    comm: Any = None,
    **more: Any,
) -> MinimizeResult:
    """Minimises `fun(x, *args)` from `x0`. The arguments are those of `scipy.optimize.minimize`.

    `method` is "lbfgs" (the default), "bfgs", "cg", "newton", "newton-cg", "steepest" or
    "gradient-descent". `jac` is a function, True if `fun` returns the value and the gradient, or None
    for differences. `hess` returns a dense or sparse matrix, or an operator. `preconditioner` is an
    approximate inverse Hessian, or the name of a built-in one for a sparse Hessian. `callback` sees
    each iterate, and may raise StopIteration. Any other keyword is an option from the manual.

    For gradient descent in batches, `fun(x, batch, *args)` is the mean over a batch. With `terms`
    that is an array of `batch_size` term numbers, shuffled for each of `passes` passes; with
    `batches` it is each item of that iterable in turn.

    With an mpi4py communicator `comm`, every vector is this rank's part, and `fun` returns this rank's
    share of f. The library adds the shares.

    A run that stops short returns its best point, with `success` false. This function can itself be
    the `method` of `scipy.optimize.minimize`.
    """
    with Preparing(comm):
        if constraints:
            raise ValueError("constraints other than bounds are not supported")
        x = start_point(x0)
        view = ObjectiveView(x.size, fun, args, jac, bounds)
        is_named = isinstance(preconditioner, str)
        view.set_curvature(hess, hessp, None if is_named else preconditioner)
        defaults = {"preconditioner": preconditioner if is_named else None}
        if terms is not None or batches is not None:
            if view.jac is None or (terms is not None and batches is not None):
                raise ValueError("gradient descent in batches needs jac, and either terms or batches")
            terms = None if terms is None else max(operator.index(terms), 0)
        if batches is not None:
            view.stream = iter(batches)
            defaults |= {"method": "gradient-descent", "stochastic": "true"}
        named = {"method": method, "gtol": gtol, "memory": memory, "maxiter": maxiter, "threads": threads}
        settings = _options(defaults, more, options or {}, named, {"comm": comm})
        report, monitor = _report(), _monitor(callback)
        gradient = np.empty(x.size) if terms is None and batches is None else None
    outputs = pointer(x), ffi.NULL if gradient is None else pointer(gradient)
    status = view.call(
        lib.conjugo_minimize_with_gradient, *outputs, settings, monitor.pointer, report, terms=terms
    )
    result = _result(x, status, report, gradient)
    if batches is not None and view.stream is None:
        result.nfev -= 1
        result.message += ": the stream of batches has ended"
    return result


class Minimizer:
    """A minimisation whose caller owns the loop, by any method but Newton's two.

    >>> minimizer = Minimizer([-20.0])
    >>> while (x := minimizer.ask()) is not None:
    ...     minimizer.tell((x[0] - 3) ** 2, 2 * (x - 3))
    >>> minimizer.result().x
    array([3.])

    `bounds`, `comm` and the options are those of `minimize`.
    """

    def __init__(self, x0: ArrayLike, *, bounds: Any = None, comm: Any = None, **options: Any) -> None:
        self._preparing = Preparing(comm)
        with self._preparing:
            x, handle = start_point(x0), ffi.new("conjugo_minimizer **")
            sides, self._settings = limits(bounds, x.size), _options(options, {"comm": comm})
        lower, upper = (ffi.NULL, ffi.NULL) if sides is None else map(pointer, sides)
        check(lib.conjugo_minimizer_new(x.size, pointer(x), lower, upper, self._settings, handle))
        self._n, self._handle = x.size, ffi.gc(handle[0], lib.conjugo_minimizer_free)

    def ask(self) -> Array | None:
        """The point to evaluate next, or None once the run has ended."""
        point = lib.conjugo_minimizer_ask(self._handle)
        return copy_of(point, self._n) if point else None

    def tell(self, value: float, gradient: ArrayLike) -> None:
        """Gives f and its gradient at the point asked for. NaN means that it is out of range."""
        with self._preparing:
            value, given = number(value), entries("the gradient", gradient, self._n)
        check(lib.conjugo_minimizer_tell(self._handle, value, pointer(given)))

    def result(self) -> MinimizeResult:
        """The best point so far. Before the run has ended its status is "stopped", and the run can go on."""
        x, gradient, report = np.empty(self._n), np.empty(self._n), _report()
        check(lib.conjugo_minimizer_gradient(self._handle, pointer(gradient)))
        return _result(x, lib.conjugo_minimizer_result(self._handle, pointer(x), report), report, gradient)


@dataclass(frozen=True)
class GradientCheck:
    """The verdict on a gradient."""

    success: bool
    wrong: list[int]
    """The components that differences contradict."""
    message: str


def check_gradient(
    fun: Function, x: ArrayLike, args: Any = (), *, jac: Function | bool = True, bounds: Any = None
) -> GradientCheck:
    """Compares the gradient at `x` with differences, which stay within `bounds`."""
    point = start_point(x)
    view, wrong = ObjectiveView(point.size, fun, args, jac, bounds), np.zeros(point.size, np.uint8)
    status = check(view.call(lib.conjugo_check_gradient, pointer(point), ffi.from_buffer("uint8_t[]", wrong)))
    message = text(lib.conjugo_last_error()) if status else "the gradient agrees with differences"
    return GradientCheck(status == 0, np.flatnonzero(wrong).tolist(), message)


def _labels(y: ArrayLike, count: int) -> Array:
    labels = unmasked("y", y)
    if labels.dtype.kind in "OSU":
        values, ranks = np.unique(labels, return_inverse=True)
        if values.size != 2 or any(value != value for value in values):
            raise ValueError(f"the labels must take two values, not {values[:3].tolist()}")
        labels = ranks
    return vector("y", labels, count)


def logistic_regression(
    X: Any,
    y: ArrayLike,
    *,
    l2: float = 1.0,
    intercept: bool = True,
    method: str | None = None,
    threads: int | None = None,
    x0: ArrayLike | None = None,
    callback: Function | None = None,
    **options: Any,
) -> MinimizeResult:
    """Minimises the summed logistic loss plus `l2` ‖w‖² / 2, by Newton-CG unless `method` says otherwise.

    `X` is dense or sparse, with a row for each sample. `y` takes any two values, the larger being
    positive. The intercept has no penalty, and comes last in `x`. Any other keyword is an option of
    `minimize`, such as `l1`, or `batch_size` for stochastic gradient descent.
    """
    problem = ffi.new(_LOGISTIC, {"l2": float(l2), "intercept": bool(intercept)})
    features: MatrixView | Array
    if scipy.sparse.issparse(X):
        features = MatrixView("X", X)
        problem.features = features.pointer[0]
    else:
        features = real_array("X", X)
        if features.ndim != 2:
            raise ValueError(f"X must be a matrix, but has shape {features.shape}")
        (problem.features.rows, problem.features.columns), problem.dense = features.shape, pointer(features)
    labels, n = _labels(y, features.shape[0]), features.shape[1] + bool(intercept)
    problem.labels = pointer(labels)
    w = np.zeros(n) if x0 is None else vector("x0", x0, n).copy()
    settings = _options(options, {"method": method, "threads": threads, "warm_start": x0 is not None})
    report, monitor = _report(), _monitor(callback)
    return _result(
        w, lib.conjugo_logistic_regression(problem, pointer(w), settings, monitor.pointer, report), report
    )
