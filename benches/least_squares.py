"""Times a small curve fit and a matrix-free problem of a million unknowns beside SciPy."""

import sys
import timeit
from typing import Any

import numpy as np
import scipy.optimize
from scipy.sparse.linalg import LinearOperator

import conjugo

n = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
t = np.linspace(0, 4, 50)
y = 2.5 * np.exp(-1.3 * t) + 0.5 + np.random.default_rng(0).normal(0, 0.05, t.size)


def stencil(diagonal: Any, v: Any, before: float, after: float) -> Any:
    image = diagonal * v
    image[1:] -= before * v[:-1]
    image[:-1] -= after * v[1:]
    return image


def broyden(x: Any) -> Any:
    return stencil(3 - 2 * x, x, 1, 2) + 1


def products(x: Any) -> Any:
    d = 3 - 4 * x
    return LinearOperator(
        (n, n), lambda v: stencil(d, v.ravel(), 1, 2), lambda v: stencil(d, v.ravel(), 2, 1), dtype=float
    )


def race(library: Any, **settings: str) -> None:
    small = timeit.repeat(
        lambda: library.curve_fit(lambda t, a, b, c: a * np.exp(-b * t) + c, t, y), number=100
    )
    started = timeit.default_timer()
    fit = library.least_squares(broyden, -np.ones(n), products, **settings)
    large = timeit.default_timer() - started
    print(f"{library.__name__} curve_fit {1e4 * min(small):.0f} us; large {large:.3f} s, cost {fit.cost:.1e}")


race(scipy.optimize, tr_solver="lsmr")
race(conjugo)
