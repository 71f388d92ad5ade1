"""NumPy's and SciPy's arrays as the C library takes them. What already fits is not copied."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray

from ._core import check, ffi, lib

Array = NDArray[np.float64]

_DOUBLES = ffi.typeof("double[]")
_BYTES = ffi.typeof("char[]")
_MATRIX = ffi.typeof("conjugo_matrix *")
_FLOAT64 = np.dtype(np.float64)
_INDEX_TYPES = {np.dtype(np.int32): lib.CONJUGO_INT32, np.dtype(np.int64): lib.CONJUGO_INT64}
_FORMATS = {"csr": lib.CONJUGO_CSR, "csc": lib.CONJUGO_CSC, "coo": lib.CONJUGO_TRIPLETS}
_STORED = {"full": lib.CONJUGO_FULL, "lower": lib.CONJUGO_LOWER, "upper": lib.CONJUGO_UPPER}


def unmasked(name: str, values: ArrayLike) -> NDArray[Any]:
    """`np.asarray`, except that it refuses to drop a mask."""
    if type(values) is np.ndarray:
        return values
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; fill or remove them first")
    if scipy.sparse.issparse(values):
        raise TypeError(f"{name} must be dense; use its toarray()")
    return np.asarray(values)


def real_array(name: str, values: ArrayLike) -> Array:
    """`values` as C-ordered float64, in the same shape. It may be the caller's own array."""
    array = values if type(values) is np.ndarray else unmasked(name, values)
    if array.dtype is _FLOAT64 and (flags := array.flags).c_contiguous and flags.aligned:
        return array
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return np.array(array, dtype=np.float64, order="C")


def vector(name: str, values: ArrayLike, n: int) -> Array:
    """`values` as `n` numbers, from a vector or a single column."""
    array = real_array(name, values)
    if array.shape == (n,):
        return array
    if array.shape != (n, 1):
        raise ValueError(f"{name} has shape {array.shape}, but ({n},) is needed")
    return array.reshape(n)


def columns(name: str, values: ArrayLike, n: int) -> Array:
    """The columns of an n-by-k array, or one vector, as the rows of a k-by-n array."""
    array = unmasked(name, values)
    if array.ndim not in (1, 2) or len(array) != n:
        raise ValueError(f"{name} has shape {array.shape}, but ({n},) or ({n}, k) is needed")
    return real_array(name, array[None] if array.ndim == 1 else array.T)


pointer: Callable[[Array], Any] = partial(ffi.from_buffer, _DOUBLES)
"""A `double *` into a C-ordered array. It keeps the array alive, but a struct's field does not."""


def borrowed(start: Any, n: int) -> Array:
    """The library's `n` numbers at `start`. Copy them before any user's code can keep them."""
    return np.frombuffer(ffi.buffer(start, 8 * n), _FLOAT64)


class Lender:
    """Copies the library's vectors for a user's function, which may keep or change them. Fresh memory
    is slow, so the last copy's is reused unless the function kept it."""

    def __init__(self, n: int) -> None:
        self._n = n
        self._renew()
        self._unshared = sys.getrefcount(self._array)

    def _renew(self) -> None:
        self._array = np.empty(self._n)
        self._start = pointer(self._array)

    def __call__(self, start: Any) -> Array:
        if sys.getrefcount(self._array) > self._unshared:
            self._renew()
        lib.conjugo_copy(self._n, start, self._start)
        return self._array.view()


def iterate(progress: Any) -> Array:
    """A copy of the current iterate, from inside a monitor."""
    x = np.empty(progress.unknowns)
    check(lib.conjugo_progress_x(progress, pointer(x)))
    return x


def _indices(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype in _INDEX_TYPES and (flags := array.flags).c_contiguous and flags.aligned:
        return array
    return array.astype(np.int64, order="C", casting="same_kind")


class MatrixView:
    """Holds a `conjugo_matrix *` for any SciPy sparse matrix or dense array, and the arrays behind it."""

    def __init__(self, name: str, a: Any, stored: str = "full", by_rows: bool = False) -> None:
        if stored not in _STORED:
            raise ValueError(f"stored must be one of {', '.join(_STORED)}, not {stored!r}")
        is_sparse = scipy.sparse.issparse(a)
        if not is_sparse:
            a = real_array(name, a)
        self.shape: tuple[int, int] = a.shape
        if len(self.shape) != 2:
            raise ValueError(f"{name} must be a matrix, but has shape {a.shape}")
        layout = a.format if is_sparse else "dense"
        if layout not in _FORMATS or (by_rows and layout == "csc"):
            a, layout = scipy.sparse.csr_array(a), "csr"
        value = real_array(name, a.data)
        if layout == "coo":
            outer, inner = _indices(a.row), _indices(a.col)
            is_whole = outer.size == inner.size == value.size
        else:
            outer, inner = _indices(a.indptr), _indices(a.indices)
            is_whole = outer.size == self.shape[layout == "csc"] + 1 and inner.size == value.size
        if not is_whole:
            raise ValueError(f"the lengths of {name}'s index and data arrays do not fit together")
        self._arrays = ffi.from_buffer(_BYTES, outer), ffi.from_buffer(_BYTES, inner), pointer(value)
        types = _INDEX_TYPES[outer.dtype], _INDEX_TYPES[inner.dtype]
        fields = (*self.shape, value.size, *self._arrays, _FORMATS[layout], *types, 0, _STORED[stored])
        self.pointer = ffi.new(_MATRIX, fields)
