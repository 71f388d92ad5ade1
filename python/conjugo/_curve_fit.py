"""A replacement for `scipy.optimize.curve_fit`."""

import inspect
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, borrowed, real_array
from ._core import Monitor, make_options, text
from ._residuals import Residuals, box, is_finite, solve

_INTERRUPTIBLE = Monitor()
_METHODS = {None: "lm", "lm": "lm", "trf": "lm", "dogbox": "lm", "gauss-newton": "gauss-newton"}
# SciPy's settings for choices that are automatic here.
_AUTOMATIC = {
    "gtol",
    "epsfcn",
    "factor",
    "diag",
    "x_scale",
    "diff_step",
    "tr_solver",
    "tr_options",
    "verbose",
}


class _Curve(Residuals):
    """The gaps between a model and data. A small model takes a microsecond, so little may surround it."""

    def __init__(self, f: Callable[..., Any], x: Any, y: Array, jac: Any, p: Array, bounds: Any) -> None:
        super().__init__(lambda p: f(x, *p.flat) - y, jac, p, bounds, None)
        self.f, self.x, self.y = f, x, y
        # The library uses the same few arrays again and again. The model never sees these views.
        self.points: dict[Any, Array] = {}
        self.places: dict[Any, Array] = {}

    def write(self, x: Any, out: Any) -> None:
        try:
            p, r = self.points[x], self.places[out]
        except KeyError:
            p = self.points[x] = borrowed(x, self.shape[1])
            r = self.places[out] = borrowed(out, self.shape[0])
        values = self.f(self.x, *p.flat)
        if type(values) is np.ndarray:
            np.subtract(values, self.y, r)
        else:
            self.deliver(values - self.y, out)


def _count_parameters(f: Callable[..., Any]) -> int:
    # `inspect` takes as long as a small fit's numerics, so a plain function is asked directly.
    if type(f) is FunctionType and not f.__dict__:
        return f.__code__.co_argcount - 1
    return sum(p.kind <= p.POSITIONAL_OR_KEYWORD for p in inspect.signature(f).parameters.values()) - 1


def _start(f: Callable[..., Any], bounds: Any) -> Array:
    """One for each of the model's parameters, moved inside any bounds."""
    if (n := _count_parameters(f)) < 1:
        raise ValueError("Unable to determine number of fit parameters.")
    if (sides := box(bounds, n)) is None:
        return np.ones(n)
    lower, upper = sides
    with np.errstate(invalid="ignore"):
        has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
        return np.select(
            [has_lower & has_upper, has_lower, has_upper], [(lower + upper) / 2, lower + 1, upper - 1], 1.0
        )


def _without_nan(x: Any, y: Array, sigma: Array | None, policy: str) -> tuple[Any, Array, Array | None]:
    if policy == "propagate":
        raise ValueError("`nan_policy='propagate'` is not supported by this function.")
    if policy not in ("raise", "omit"):
        raise ValueError("nan_policy must be one of {None, 'raise', 'omit'}")
    good = ~(np.isnan(x).any(axis=tuple(range(np.ndim(x) - 1))) | np.isnan(y))
    if good.all():
        return x, y, sigma
    if policy == "raise":
        raise ValueError("The input contains nan values")
    if sigma is not None and sigma.size > 1:
        if sigma.shape not in (y.shape, 2 * y.shape):
            raise ValueError("`sigma` has incorrect shape.")
        sigma = sigma[np.ix_(*[good] * sigma.ndim)]
    return np.asarray(x)[..., good], y[good], sigma


def _whitener(covariance: Array, m: int) -> Callable[[Any], Any]:
    """The map that makes correlated residuals, or a Jacobian's columns, independent with variance one."""
    from scipy.linalg import cholesky, solve_triangular

    if covariance.shape != (m, m):
        raise ValueError("`sigma` has incorrect shape.")
    try:
        root = cholesky(covariance, lower=True)
    except np.linalg.LinAlgError as error:
        raise ValueError("`sigma` must be positive definite.") from error
    return lambda r: solve_triangular(root, r, lower=True, check_finite=False)


def _gaps(
    f: Callable[..., Any], jac: Any, data: tuple[Any, Array, Array | None], p: Array, bounds: Any
) -> tuple[Residuals, Array | None]:
    """The residuals, and their weights."""
    x, y, sigma = data
    if sigma is None or sigma.size == 1 or sigma.shape == (y.size,):
        curve = _Curve(f, x, y, (lambda p: jac(x, *p.flat)) if callable(jac) else jac, p, bounds)
        return curve, None if sigma is None else np.ones(curve.shape[0]) / sigma.ravel()
    whiten = _whitener(sigma, y.size)
    derivative = (lambda p: whiten(jac(x, *p.flat))) if callable(jac) else jac
    return Residuals(lambda p: whiten(f(x, *p.flat) - y), derivative, p, bounds, None), None


def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: ArrayLike,
    p0: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = None,
    method: str | None = None,
    jac: Callable[..., Any] | str | None = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Fits `f(xdata, *p)` to `ydata`, and returns `p` and its covariance, as SciPy's does."""
    if method not in _METHODS:
        raise ValueError(f"`method` must be one of lm, trf, dogbox or gauss-newton, not {method!r}")
    if "args" in kwargs:
        raise ValueError("'args' is not a supported keyword argument.")
    p = _start(f, bounds) if p0 is None else np.array(real_array("p0", p0)).ravel()
    y, noise = real_array("ydata", ydata), None if sigma is None else real_array("sigma", sigma)
    is_array = isinstance(xdata, (np.ndarray, list, tuple))
    x = np.asarray(xdata, float) if is_array else xdata
    is_checked = nan_policy is None if check_finite is None else check_finite
    if is_checked and not (is_finite(y) and (not is_array or is_finite(x))):
        raise ValueError("xdata and ydata must not contain infs or NaNs")
    if nan_policy is not None:
        x, y, noise = _without_nan(x, y, noise, nan_policy)
    if y.size == 0:
        raise ValueError("`ydata` must not be empty!")
    derivative = given = kwargs.pop("Dfun", jac)
    if kwargs.pop("col_deriv", False) and callable(given):
        derivative = lambda x, *p: np.transpose(given(x, *p))  # noqa: E731
    most = kwargs.pop("max_nfev", None) or kwargs.pop("maxfev", None) or None
    ftol, xtol, threads = kwargs.pop("ftol", 1e-8), kwargs.pop("xtol", 1e-10), kwargs.pop("threads", None)
    options = make_options(
        {
            "fit_method": _METHODS[method],
            "ftol": ftol,
            "xtol": xtol,
            "max_evaluations": most,
            "threads": threads,
        }
    )
    loss = kwargs.pop("loss", "linear"), kwargs.pop("f_scale", 1.0)
    if unknown := kwargs.keys() - _AUTOMATIC:
        raise TypeError(f"curve_fit() got an unexpected keyword argument {min(unknown)!r}")

    residuals, weights = _gaps(f, derivative, (x, y, noise), p, bounds)
    m, n = residuals.shape
    if method in (None, "lm") and bounds is None and n > m:
        raise TypeError(f"The number of func parameters={n} must not exceed the number of data points={m}")
    report, found = solve(residuals, p, (*loss, weights), options, _INTERRUPTIBLE, True)
    if found is None:
        raise RuntimeError(f"Optimal parameters not found: {text(report.message)}")
    covariance = found.unit if absolute_sigma else found.covariance()
    if not is_finite(covariance):
        from scipy.optimize import OptimizeWarning

        warnings.warn("Covariance of the parameters could not be estimated", OptimizeWarning, stacklevel=2)
    if full_output:
        gaps = residuals.at(p) * (1.0 if weights is None else weights)
        return p, covariance, {"nfev": report.evaluations, "fvec": gaps}, text(report.message), 1
    return p, covariance
