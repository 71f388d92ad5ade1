"""What the caller knows about a linear system, as a `conjugo_problem`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray

from ._arrays import Array, Lender, MatrixView, columns, pointer, real_array, unmasked, vector
from ._core import c_callback, ffi, lib

Fixed = tuple[ArrayLike, ArrayLike] | Mapping[int, float]

_PROBLEM = ffi.typeof("conjugo_problem *")
_INT64S = ffi.typeof("int64_t[]")


@c_callback("conjugo_apply_fn")
def _apply(user: Any, n: int, x: Any, y: Any) -> int:
    name, function, lend = ffi.from_handle(user)
    lib.conjugo_copy(n, pointer(vector(name, function(lend(x)), n)), y)
    return 0


def _size(name: str, shape: tuple[int, ...]) -> int:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"{name} must be square, but has shape {shape}")
    return int(shape[0])


def _as_function(m: Any, n: int) -> Callable[[Array], Any]:
    """The caller's preconditioner: an operator, a matrix that stands for A's inverse, or a function."""
    if hasattr(m, "shape") and tuple(m.shape) != (n, n):
        raise ValueError(f"the preconditioner has shape {m.shape}, but ({n}, {n}) is needed")
    if hasattr(m, "matvec"):
        return lambda r: m.matvec(r)
    if scipy.sparse.issparse(m):
        return lambda r: m @ r
    if isinstance(m, np.ndarray):
        return real_array("the preconditioner", m).dot
    if callable(m):
        return lambda r: m(r)
    raise TypeError(f"the preconditioner must be a name, an operator, a matrix or a function, not {m!r}")


def fixed_values(values: ArrayLike, count: int) -> Array:
    """One value for each fixed unknown; a single number serves for all."""
    array = real_array("the fixed values", values)
    return np.full(count, array) if array.ndim == 0 else vector("the array of fixed values", array, count)


def _fixed(fixed: Fixed, n: int) -> tuple[NDArray[np.int64], Array]:
    if isinstance(fixed, Mapping):
        fixed = list(fixed.keys()), list(fixed.values())
    if not isinstance(fixed, tuple) or len(fixed) != 2:
        raise TypeError("fixed must be a tuple (unknowns, values), or a dict from unknowns to values")
    unknowns = unmasked("the fixed unknowns", fixed[0])
    if unknowns.dtype.kind == "b" and unknowns.shape == (n,):
        unknowns = np.flatnonzero(unknowns)
    if unknowns.ndim != 1 or (unknowns.size and unknowns.dtype.kind not in "iu"):
        raise TypeError(f"the fixed unknowns must be a vector of integers, or a mask of length {n}")
    return unknowns.astype(np.int64), fixed_values(fixed[1], unknowns.size)


class ProblemView:
    """Holds a `conjugo_problem *`, and everything that it points to."""

    def __init__(
        self,
        a: Any,
        preconditioner: Any,
        laplacian: bool,
        stored: str,
        diagonal: ArrayLike | None,
        fixed: Fixed | None,
        null_space: ArrayLike | None,
        near_null_space: ArrayLike | None,
        coordinates: ArrayLike | None,
        is_band: bool,
    ) -> None:
        self.pointer = problem = ffi.new(_PROBLEM)
        self.callbacks: list[Any] = []
        self._data: list[Any] = []
        if hasattr(a, "matvec"):
            self.n = problem.unknowns = n = _size("A", a.shape)
            problem.matrix_free = self._operator("the operator's result", a.matvec)
        else:
            self._matrix = MatrixView("A", a, stored, is_band)
            self.n = n = self._matrix.shape[0] if is_band else _size("A", self._matrix.shape)
            problem.matrix = self._matrix.pointer[0]
        problem.laplacian = bool(laplacian)
        if preconditioner is not None and not isinstance(preconditioner, str):
            problem.preconditioner = self._operator(
                "the preconditioner's result", _as_function(preconditioner, n)
            )
        if diagonal is not None:
            problem.diagonal = self._keep(vector("diagonal", diagonal, n))
        if fixed is not None:
            unknowns, values = _fixed(fixed, n)
            self._data.append(unknowns)
            problem.fixed_unknowns = ffi.from_buffer(_INT64S, unknowns)
            problem.fixed_count, problem.fixed_values = values.size, self._keep(values)
        if null_space is not None:
            vectors = columns("null_space", null_space, n)
            problem.null_count, problem.null_space = len(vectors), self._keep(vectors)
        if near_null_space is not None:
            vectors = columns("near_null_space", near_null_space, n)
            problem.near_null_count, problem.near_null_space = len(vectors), self._keep(vectors)
        if coordinates is not None:
            positions = real_array("coordinates", coordinates)
            if positions.ndim != 2 or positions.shape[1] not in (2, 3):
                raise ValueError(f"coordinates has shape {positions.shape}, not (nodes, 2) or (nodes, 3)")
            (problem.nodes, problem.dimension), problem.coordinates = positions.shape, self._keep(positions)

    def _keep(self, array: Array) -> Any:
        self._data.append(array)
        return pointer(array)

    def _operator(self, name: str, function: Callable[[Array], Any]) -> tuple[Any, Any]:
        self.callbacks.append(ffi.new_handle((name, function, Lender(self.n))))
        return _apply, self.callbacks[-1]
