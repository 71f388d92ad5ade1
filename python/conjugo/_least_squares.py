"""Least squares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, MatrixView, iterate, pointer, real_array, vector
from ._core import STATUS_NAMES, Monitor, check, ffi, lib, make_options, text
from ._curve_fit import curve_fit
from ._residuals import REPORT, InStep, Residuals, solve

__all__ = ["FitResult", "curve_fit", "least_squares", "linear_least_squares"]


@dataclass(repr=False, eq=False)
class FitResult:
    """The fitted parameters, and how the fit went. The statistics are None unless they were found."""

    x: Array
    success: bool
    status: str
    message: str
    iterations: int
    cost: float
    """Half the sum of the squares, or of the losses."""
    optimality: float
    """The largest entry of the gradient, leaving out active bounds."""
    nfev: int
    njev: int
    inner_iterations: int
    fun: Array | None = None
    """The residuals at `x`."""
    covariance: Array | None = None
    standard_errors: Array | None = None
    """Infinite for a parameter that the data do not determine."""
    undetermined: Any = None
    residual_variance: float | None = None
    rank: int | None = None

    def __repr__(self) -> str:
        lines = [f"        message: {self.message}"]
        for name, array in ("x", self.x), ("standard errors", self.standard_errors):
            if array is not None:
                lines.append(
                    f"{name:>15}: {np.array2string(array, precision=6, threshold=8, prefix=' ' * 17)}"
                )
        return "\n".join(lines)


def _result(x: Array, report: Any) -> FitResult:
    outcome = report.status == 0, STATUS_NAMES[report.status], text(report.message), report.iterations
    counts = report.evaluations, report.jacobians, report.inner_iterations
    return FitResult(x, *outcome, report.cost, report.gradient, *counts)


def least_squares(
    fun: Callable[..., ArrayLike],
    x0: ArrayLike,
    jac: Callable[..., Any] | str | None = None,
    bounds: Any = None,
    method: str = "lm",
    *,
    loss: str = "linear",
    f_scale: float = 1.0,
    weights: ArrayLike | None = None,
    jac_sparsity: Any = None,
    ftol: float | None = None,
    xtol: float | None = None,
    maxiter: int | None = None,
    max_nfev: int | None = None,
    statistics: bool | None = None,
    args: tuple[Any, ...] = (),
    kwargs: Mapping[str, Any] | None = None,
    threads: int | None = None,
    callback: Callable[[Array], object] | None = None,
    comm: Any = None,
) -> FitResult:
    """Minimises half the sum of the squares of `fun(x)`.

    `jac(x)` may return an array, a sparse matrix or a LinearOperator. Without it the Jacobian is
    found by differences, using `jac_sparsity` if given. `statistics` are found by default for up to
    100 parameters. `callback(x)` sees each iterate, and may raise StopIteration.

    With an mpi4py communicator `comm`, each rank has its own part of `x0` and of the residuals, and
    `jac` must return a LinearOperator between those parts. The functions may communicate.
    """
    with InStep(comm):
        x, named = np.array(real_array("x0", x0), ndmin=1), kwargs or {}
    derivative = (lambda x: jac(x, *args, **named)) if callable(jac) else jac
    residuals = Residuals(lambda x: fun(x, *args, **named), derivative, x, bounds, jac_sparsity, comm)
    limits = {"max_iterations": maxiter, "max_evaluations": max_nfev, "threads": threads}
    options = make_options({"fit_method": method, "ftol": ftol, "xtol": xtol, "comm": comm} | limits)
    monitor = Monitor(callback and (lambda progress: callback(iterate(progress))))
    wanted = x.size <= 100 and comm is None if statistics is None else statistics
    report, found = solve(residuals, x, (loss, f_scale, weights), options, monitor, wanted)
    result = _result(x, report)
    result.fun = residuals.at(x)
    if found is not None:
        result.residual_variance, result.rank = found.variance, found.rank
        result.covariance, result.undetermined = found.covariance(), np.isinf(found.unit.diagonal())
        result.standard_errors = np.sqrt(result.covariance.diagonal())
    return result


def linear_least_squares(
    A: Any,
    b: ArrayLike,
    damp: float = 0.0,
    *,
    x0: ArrayLike | None = None,
    rtol: float | None = None,
    threads: int | None = None,
) -> FitResult:
    """Minimises ‖Ax − b‖² + ‖damp · x‖² for a sparse A of any shape."""
    a, report = MatrixView("A", A), ffi.new(REPORT, [ffi.sizeof("conjugo_fit_report")])
    rhs, options = vector("b", b, a.shape[0]), make_options({"rtol": rtol, "threads": threads})
    x = np.zeros(a.shape[1]) if x0 is None else vector("x0", x0, a.shape[1]).copy()
    check(lib.conjugo_linear_least_squares(a.pointer, pointer(rhs), damp, pointer(x), options, report))
    return _result(x, report)
