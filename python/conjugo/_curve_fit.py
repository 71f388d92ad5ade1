"""A replacement for `scipy.optimize.curve_fit`."""

import inspect
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, real_array
from ._core import Monitor, make_options, text
from ._residuals import Residuals, limits, solve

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


@lru_cache(maxsize=16)
def _options(
    method: str, ftol: float | None, xtol: float | None, most: int | None, threads: int | None
) -> Any:
    return make_options(
        {"fit_method": method, "ftol": ftol, "xtol": xtol, "max_evaluations": most, "threads": threads}
    )


def _start(f: Callable[..., Any], bounds: Any) -> Array:
    """One for each of the model's parameters, moved inside any bounds."""
    n = (
        sum(
            p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
            for p in inspect.signature(f).parameters.values()
        )
        - 1
    )
    if n < 1:
        raise ValueError("Unable to determine number of fit parameters.")
    if bounds is None:
        return np.ones(n)
    lower, upper = limits(bounds, n)
    with np.errstate(invalid="ignore"):
        has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
        return np.select(
            [has_lower & has_upper, has_lower, has_upper], [(lower + upper) / 2, lower + 1, upper - 1], 1.0
        )


def _whitener(sigma: Array, m: int) -> Callable[[Any], Any]:
    """The map that gives residuals, or a Jacobian's columns, unit variance."""
    if sigma.size == 1 or sigma.shape == (m,):
        return lambda r: (np.transpose(r) / sigma.ravel()).T
    if sigma.shape != (m, m):
        raise ValueError("`sigma` has incorrect shape.")
    from scipy.linalg import cholesky, solve_triangular

    try:
        root = cholesky(sigma, lower=True)
    except np.linalg.LinAlgError as error:
        raise ValueError("`sigma` must be positive definite.") from error
    return lambda r: solve_triangular(root, r, lower=True, check_finite=False)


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
    if nan_policy not in (None, "raise", "omit"):
        raise ValueError("nan_policy must be one of {None, 'raise', 'omit'}")
    p = _start(f, bounds) if p0 is None else np.array(real_array("p0", p0)).ravel()
    is_checked = nan_policy is None if check_finite is None else check_finite
    convert: Callable[..., Array] = np.asarray_chkfinite if is_checked else np.asarray
    y, noise = convert(real_array("ydata", ydata)), None if sigma is None else real_array("sigma", sigma)
    x = convert(xdata, float) if isinstance(xdata, list | tuple | np.ndarray) else xdata
    if y.size == 0:
        raise ValueError("`ydata` must not be empty!")
    if (
        nan_policy is not None
        and (bad := np.isnan(x).any(axis=tuple(range(np.ndim(x) - 1))) | np.isnan(y)).any()
    ):
        if nan_policy == "raise":
            raise ValueError("The input contains nan values")
        x, y = np.asarray(x)[..., ~bad], y[~bad]
        if noise is not None and noise.size > 1:
            noise = noise[np.ix_(*[~bad] * noise.ndim)]
    whiten: Callable[[Any], Any] = (lambda r: r) if noise is None else _whitener(noise, y.size)
    is_by_columns = kwargs.pop("col_deriv", False)
    given = kwargs.pop("Dfun", jac)
    derivative = given
    if callable(given):
        derivative = lambda p: whiten(np.transpose(given(x, *p)) if is_by_columns else given(x, *p))  # noqa: E731
    most = kwargs.pop("max_nfev", None) or kwargs.pop("maxfev", None) or None
    tolerances = kwargs.pop("ftol", 1e-12), kwargs.pop("xtol", 1e-10)
    options = _options(_METHODS[method], *tolerances, most, kwargs.pop("threads", None))
    weighing = kwargs.pop("loss", "linear"), kwargs.pop("f_scale", 1.0), None
    if unknown := kwargs.keys() - _AUTOMATIC:
        raise TypeError(f"curve_fit() got an unexpected keyword argument {min(unknown)!r}")

    residuals = Residuals(lambda p: whiten(f(x, *p) - y), derivative, p, bounds, None)
    if method in (None, "lm") and bounds is None and p.size > y.size:
        raise TypeError(
            f"The number of func parameters={p.size} must not exceed the number of data points={y.size}"
        )
    report, found = solve(residuals, p, weighing, options, Monitor(), True)
    if found is None:
        raise RuntimeError(f"Optimal parameters not found: {text(report.message)}")
    covariance = found.unit if absolute_sigma else found.covariance()
    if np.isinf(covariance).any():
        from scipy.optimize import OptimizeWarning

        warnings.warn("Covariance of the parameters could not be estimated", OptimizeWarning, stacklevel=2)
    if full_output:
        return p, covariance, {"nfev": report.evaluations, "fvec": residuals.at(p)}, text(report.message), 1
    return p, covariance
