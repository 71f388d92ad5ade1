"""A stand-in for `scipy.sparse.linalg.cg`."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import ArrayLike, NDArray
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from ._arrays import Array, unmasked
from ._linear import solve
from ._result import NotConverged

_LIMITS = ("iteration limit", "accuracy limit", "stopped")


def cg(
    A: Any,
    b: ArrayLike,
    x0: ArrayLike | str | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[NDArray[Any]], object] | None = None,
) -> tuple[NDArray[Any], int]:
    """Solves A x = b with the signature and return value of `scipy.sparse.linalg.cg`.

    Returns x and `info`: zero if ‖b − Ax‖ ≤ max(rtol ‖b‖, atol), recomputed in double precision; the
    number of iterations if that was not reached; -1 if A or M is not positive definite, or there is
    no solution. Without `M` the preconditioner is chosen automatically. A complex Hermitian system is
    solved as a real one of twice the size.
    """
    if not (atol is not None and not isinstance(atol, str) and atol >= 0 and rtol >= 0):
        raise ValueError(f"rtol and atol must be real, non-negative numbers, not {rtol!r} and {atol!r}")
    if hasattr(A, "matvec"):
        A = aslinearoperator(A)
    elif not scipy.sparse.issparse(A):
        A = np.atleast_2d(unmasked("A", A))
    M = None if M is None else aslinearoperator(M)
    rhs = _flat("b", b, A.shape[0])
    if isinstance(x0, str):
        if x0 != "Mb":
            raise ValueError(f"x0 must be an array or 'Mb', not {x0!r}")
        x0 = rhs if M is None else M.matvec(rhs)
    start = None if x0 is None else _flat("x0", x0, rhs.size)

    dtype = np.result_type(*(t if t.kind in "fc" else np.float64 for t in (A.dtype, rhs.dtype)), np.float32)
    is_complex = any(part is not None and part.dtype.kind == "c" for part in (A, rhs, start, M))
    if is_complex:
        dtype = np.result_type(dtype, np.complex64)
        A, rhs = _real_form(A), _split(rhs)
        M, start = None if M is None else _real_form(M), None if start is None else _split(start)

    def restored(x: Array) -> NDArray[Any]:
        return (x.view(np.complex128) if is_complex else x).astype(dtype, copy=False)

    # An absolute tolerance alone leaves out the row-scaled test, which SciPy does not have.
    goal = min(max(float(atol), float(rtol) * float(scipy.linalg.norm(rhs))), sys.float_info.max)
    watch = None if callback is None else lambda x: callback(restored(x))
    try:
        m = "auto" if M is None else M
        result = solve(A, rhs, x0=start, rtol=0, atol=goal, maxiter=maxiter, preconditioner=m, callback=watch)
    except NotConverged as short:
        result = short.result
        return restored(result.x), max(result.iterations, 1) if result.status in _LIMITS else -1
    return restored(result.x), 0


def _flat(name: str, values: ArrayLike, n: int) -> NDArray[Any]:
    array = unmasked(name, values)
    if array.shape not in ((n,), (n, 1)):
        raise ValueError(f"{name} has shape {array.shape}, but ({n},) is needed")
    return array.reshape(n)


def _split(z: NDArray[Any]) -> Array:
    """Each entry's real and imaginary parts, side by side."""
    return np.ascontiguousarray(z, np.complex128).reshape(-1).view(np.float64)


def _real_form(a: Any) -> Any:
    """The real map that acts on `_split` vectors as `a` acts on complex ones."""
    if isinstance(a, LinearOperator):
        shape = (2 * a.shape[0], 2 * a.shape[1])
        return LinearOperator(shape, lambda x: _split(a.matvec(x.view(np.complex128))), dtype=np.float64)
    a = scipy.sparse.csr_array(a, copy=True)
    return scipy.sparse.kron(a.real, np.eye(2), "csr") + scipy.sparse.kron(a.imag, [[0, -1], [1, 0]], "csr")
