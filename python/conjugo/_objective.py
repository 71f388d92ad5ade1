"""The caller's function and its derivatives, as a `conjugo_objective`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from ._arrays import Array, Lender, MatrixView, pointer, real_array, vector
from ._core import c_callback, ffi, lib
from ._problem import _as_function

Function = Callable[..., Any]

_OBJECTIVE = ffi.typeof("conjugo_objective *")
_SCHEMES = ("2-point", "3-point")


def start_point(x0: ArrayLike) -> Array:
    """A copy of `x0`, as a vector."""
    x = np.array(real_array("x0", x0), ndmin=1)
    if x.ndim != 1:
        raise ValueError(f"x0 must be a vector, but has shape {x.shape}")
    return x


def limits(bounds: Any, n: int) -> tuple[Array, Array] | None:
    """Lower and upper bounds, from SciPy's `Bounds` or from a (lower, upper) pair for each unknown."""
    if bounds is None or n == 0:
        return None
    if hasattr(bounds, "lb"):
        sides = real_array("the lower bounds", bounds.lb), real_array("the upper bounds", bounds.ub)
    else:
        pairs = np.array(bounds if hasattr(bounds, "__len__") else list(bounds))
        if pairs.shape not in ((n, 2), (1, 2)):
            raise ValueError(f"bounds must be {n} (lower, upper) pairs, but has shape {pairs.shape}")
        if pairs.dtype == object:
            pairs = np.array(np.where(np.equal(pairs, np.array(None)), (-np.inf, np.inf), pairs).tolist())
        sides = real_array("bounds", pairs[:, 0]), real_array("bounds", pairs[:, 1])
    lower, upper = (np.full(n, s.item()) if s.size == 1 else vector("bounds", s, n).copy() for s in sides)
    return lower, upper


def number(value: Any) -> float:
    """The objective's value."""
    if isinstance(value, float):
        return value
    if isinstance(value, tuple):
        raise TypeError("fun returned a tuple; if that is the value and the gradient, pass jac=True")
    array = real_array("the function's value", value)
    if array.size != 1:
        raise ValueError(f"the function's value must be one number, but has shape {array.shape}")
    return float(array.item())


def entries(name: str, values: Any, n: int) -> Array:
    """`n` numbers that a callback returned, as a vector, a row or a column."""
    array = real_array(name, values)
    return array if array.shape in ((n,), (1, n)) or array.size == n == 1 else vector(name, array, n)


def copy_of(start: Any, n: int) -> Array:
    """The library's `n` numbers at `start`, in an array of the caller's own."""
    array = np.empty(n)
    lib.conjugo_copy(n, start, pointer(array))
    return array


def _deliver(name: str, values: Any, n: int, place: Any) -> None:
    lib.conjugo_copy(n, pointer(entries(name, values, n)), place)


def _deliver_pair(result: Any, n: int, value: Any, gradient: Any) -> None:
    try:
        f, g = result
    except (TypeError, ValueError):
        raise TypeError("fun must return the value and the gradient") from None
    value[0] = number(f)
    _deliver("the gradient", g, n, gradient)


@c_callback("conjugo_evaluate_fn")
def _evaluate(user: Any, n: int, x: Any, value: Any, gradient: Any) -> int:
    view: ObjectiveView = ffi.from_handle(user)
    args = view.args
    if view.stream is not None:
        try:
            args = (next(view.stream), *args)
        except StopIteration:
            view.stream = None
            return 1
    result = view.fun(view.lend(x), *args)
    if view.jac is True:
        _deliver_pair(result, n, value, gradient)
        return 0
    value[0] = number(result)
    if gradient:
        is_in_range = abs(value[0]) < np.inf
        _deliver(
            "the gradient", view.jac(view.lend(x), *args) if is_in_range else np.full(n, np.nan), n, gradient
        )
    return 0


@c_callback("conjugo_batch_fn")
def _evaluate_batch(user: Any, n: int, x: Any, count: int, batch: Any, value: Any, gradient: Any) -> int:
    view: ObjectiveView = ffi.from_handle(user)
    terms = np.frombuffer(ffi.buffer(batch, count * ffi.sizeof("size_t")), np.intp)
    result = view.fun(view.lend(x), terms.copy(), *view.args)
    if view.jac is not True:
        result = result, view.jac(view.lend(x), terms.copy(), *view.args)
    _deliver_pair(result, n, value, gradient)
    return 0


@c_callback("conjugo_hessian_fn")
def _hessian(user: Any, n: int, x: Any, hessian: Any) -> int:
    view: ObjectiveView = ffi.from_handle(user)
    h = view.hess(view.lend(x), *view.args)
    if hasattr(h, "matvec"):
        view.hessian = h
    elif scipy.sparse.issparse(h):
        view.hessian = MatrixView("the Hessian", h)
        hessian.sparse = view.hessian.pointer[0]
    else:
        view.hessian = real_array("the Hessian", h)
        if view.hessian.shape != (n, n) and not view.hessian.size == n == 1:
            raise ValueError(f"the Hessian has shape {view.hessian.shape}, but ({n}, {n}) is needed")
        hessian.dense = pointer(view.hessian)
    return 0


@c_callback("conjugo_apply_at_fn")
def _hessian_product(user: Any, n: int, x: Any, v: Any, image: Any) -> int:
    view: ObjectiveView = ffi.from_handle(user)
    p = copy_of(v, n)
    product = view.hessp(view.lend(x), p, *view.args) if view.hess is None else view.hessian.matvec(p)
    _deliver("the Hessian's product", product, n, image)
    return 0


@c_callback("conjugo_apply_at_fn")
def _precondition(user: Any, n: int, _x: Any, v: Any, image: Any) -> int:
    _deliver("the preconditioner's result", ffi.from_handle(user).preconditioner(copy_of(v, n)), n, image)
    return 0


class ObjectiveView:
    """Calls the caller's functions for the library, each with arrays that it may keep or change."""

    def __init__(self, n: int, fun: Function, args: Any, jac: Any, bounds: Any) -> None:
        if not callable(fun):
            raise TypeError(f"fun must be a function, not {fun!r}")
        if not (
            callable(jac)
            or jac is None
            or isinstance(jac, bool)
            or (isinstance(jac, str) and jac in _SCHEMES)
        ):
            raise ValueError(f"jac must be a function, True, or None for differences, not {jac!r}")
        self.n, self.fun, self.args = n, fun, args if isinstance(args, tuple) else (args,)
        self.jac: Any = jac if callable(jac) or jac is True else None
        self.hess: Any = None
        self.hessp: Any = None
        self.hessian: Any = None
        self.preconditioner: Any = None
        self.stream: Any = None
        self._bounds = limits(bounds, n)
        self.lend = Lender(n)

    def set_curvature(self, hess: Any, hessp: Any, preconditioner: Any) -> None:
        """Adds the Hessian, its products and the caller's own preconditioner; each may be None."""
        self.hess, self.hessp = None if isinstance(hess, str) and hess in _SCHEMES else hess, hessp
        for name, function in (("hess", self.hess), ("hessp", hessp)):
            if function is not None and not callable(function):
                raise TypeError(f"{name} must be a function, not {function!r}")
        if preconditioner is not None:
            self.preconditioner = _as_function(preconditioner, self.n)

    def call(self, function: Function, *arguments: Any, terms: int | None = None) -> int:
        """Calls a function of the library whose first argument is the `conjugo_objective *`."""
        handle, objective = ffi.new_handle(self), ffi.new(_OBJECTIVE)
        objective.unknowns, objective.user, objective.evaluate = self.n, handle, _evaluate
        objective.value_only = self.jac is None
        if self._bounds is not None:
            objective.lower, objective.upper = map(pointer, self._bounds)
        if self.hess is not None:
            objective.hessian = _hessian
        if self.hess is not None or self.hessp is not None:
            objective.hessian_product = _hessian_product
        if self.preconditioner is not None:
            objective.precondition = _precondition
        if terms is not None:
            objective.evaluate_batch, objective.terms = _evaluate_batch, terms
        return int(function(objective, *arguments))
