"""Times least squares beside SciPy, each with its default tolerances.

python benches/least_squares.py [small] [products] [sparse] [linear] [--unknowns N] [--repeat R]
"""

import argparse
import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, lsmr

import conjugo

Runs = Iterator[tuple[str, Callable[[], Any], Callable[[], Any]]]
"""A name, SciPy's run and ours. Each run returns its cost."""

# The model, its usual parameters, the start, and the number of points.
CURVES: dict[str, tuple[Callable[..., Any], list[float], list[float] | None, int]] = {
    "line": (lambda t, a, b: a + b * t, [0.7, 2], None, 20),
    "decay": (lambda t, a, b, c: a * np.exp(-b * t) + c, [2.5, 1.3, 0.5], None, 50),
    "saturation": (lambda t, v, k: v * t / (k + t), [3, 0.6], None, 12),
    "peak": (
        lambda t, a, m, s, c: a * np.exp(-(((t - m) / s) ** 2)) + c,
        [2, 2, 0.5, 0.2],
        [1, 1.8, 1, 0],
        200,
    ),
    "sigmoid": (lambda t, a, k, m: a / (1 + np.exp(k * (m - t))), [4, 3, 2], None, 40),
    "ringing": (
        lambda t, a, d, w, p: a * np.exp(-d * t) * np.sin(w * t + p),
        [2, 0.5, 6, 1],
        [1, 1, 5.8, 1],
        1000,
    ),
}


def small(_: int) -> Runs:
    """Each model is fitted to 100 sets of data, whose true parameters differ by about a tenth."""

    def fit(library: Any, f: Callable[..., Any], t: Any, data: list[Any], start: Any) -> float:
        answers = [library.curve_fit(f, t, y, start)[0] for y in data]
        return float(0.5 * np.sum((f(t, *answers[-1]) - data[-1]) ** 2))

    rng = np.random.default_rng(0)
    for name, (f, usual, start, m) in CURVES.items():
        t = np.linspace(0, 4, m)
        data = [f(t, *rng.normal(1, 0.1, len(usual)) * usual) + rng.normal(0, 0.05, m) for _ in range(100)]
        case = f, t, data, start
        yield f"100 fits of a {name}", partial(fit, scipy.optimize, *case), partial(fit, conjugo, *case)


def stencil(diagonal: Any, v: Any, before: float, after: float) -> Any:
    image = diagonal * v
    image[1:] -= before * v[:-1]
    image[:-1] -= after * v[1:]
    return image


def differences(n: int) -> Any:
    """The differences between neighbours on a square grid of about n points."""
    side = math.isqrt(n)
    along = sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(side - 1, side))
    return sp.vstack([sp.kron(along, sp.eye_array(side)), sp.kron(sp.eye_array(side), along)], format="csr")


def race(fun: Any, start: Any, jac: Any) -> tuple[Callable[[], Any], Callable[[], Any]]:
    return (
        lambda: scipy.optimize.least_squares(fun, start, jac, tr_solver="lsmr").cost,
        lambda: conjugo.least_squares(fun, start, jac).cost,
    )


def products(n: int) -> Runs:
    def operator(shape: tuple[int, int], forward: Any, transposed: Any) -> Any:
        return LinearOperator(
            shape, lambda v: forward(v.ravel()), lambda v: transposed(v.ravel()), dtype=float
        )

    def broyden(x: Any) -> Any:
        d = 3 - 4 * x
        return operator((n, n), lambda v: stencil(d, v, 1, 2), lambda v: stencil(d, v, 2, 1))

    yield "Broyden's tridiagonal", *race(lambda x: stencil(3 - 2 * x, x, 1, 2) + 1, -np.ones(n), broyden)

    g, rng = differences(n), np.random.default_rng(0)
    k, stiffness = g.shape[1], (g.T @ g).tocsr()
    load = rng.uniform(0, 4, k)

    def reaction(u: Any) -> Any:
        d = 1 + 3 * u * u
        return operator((k, k), *[lambda v: stiffness @ v + d * v] * 2)

    yield (
        "reaction and diffusion",
        *race(lambda u: stiffness @ u + u + u * u * u - load, np.zeros(k), reaction),
    )

    seen, smooth, back = np.exp(np.sin(np.arange(k) / 50)) + rng.normal(0, 0.1, k), 2 * g, (2 * g.T).tocsr()

    def denoising(u: Any) -> Any:
        d = np.exp(u)
        return operator(
            (k + g.shape[0], k),
            lambda v: np.concatenate([d * v, smooth @ v]),
            lambda v: d * v[:k] + back @ v[k:],
        )

    yield "denoising", *race(lambda u: np.concatenate([np.exp(u) - seen, smooth @ u]), np.zeros(k), denoising)


def sparse(n: int) -> Runs:
    g = differences(n)
    k, stiffness = g.shape[1], (g.T @ g).tocsr()
    load = np.random.default_rng(0).uniform(0, 4, k)
    for name, rate in ("fast", 1.0), ("slow", 0.01):
        yield (
            f"{name} reaction, sparse",
            *race(
                lambda u, rate=rate: stiffness @ u + rate * (u + u * u * u - load),
                np.zeros(k),
                lambda u, rate=rate: stiffness + sp.diags_array(rate * (1 + 3 * u * u)),
            ),
        )


def linear(n: int) -> Runs:
    def cost(a: Any, b: Any, damp: float, x: Any) -> Any:
        return 0.5 * (np.sum((a @ x - b) ** 2) + damp**2 * np.sum(x**2))

    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(2 * n), 4)
    scattered = sp.csr_array((rng.normal(size=8 * n), (rows, rng.integers(n, size=8 * n))), (2 * n, n))
    for name, a, damp in ("gradients", differences(n), 0.0), ("scattered", scattered, 0.5):
        case = a, rng.normal(size=a.shape[0]), damp
        yield (
            f"linear, {name}",
            lambda case=case: cost(*case, lsmr(*case)[0]),
            lambda case=case: cost(*case, conjugo.linear_least_squares(*case).x),
        )


def main() -> None:
    kinds = {kind.__name__: kind for kind in (small, products, sparse, linear)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["small", "products"])
    parser.add_argument("--unknowns", type=int, default=1_000_000)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    args = parser.parse_args()
    clock = time.process_time if args.cpu else time.perf_counter
    print(f"{'':28}{'SciPy s':>9}{'ours s':>9}{'ratio':>7}{'SciPy cost':>18}{'our cost':>18}")
    for name, *runs in (run for kind in args.kinds for run in kinds[kind](args.unknowns)):
        seconds, costs = [math.inf, math.inf], [math.nan, math.nan]
        for _ in range(args.repeat):
            for side, run in enumerate(runs):
                started = clock()
                costs[side] = run()
                seconds[side] = min(seconds[side], clock() - started)
        times = f"{seconds[0]:9.4f}{seconds[1]:9.4f}{seconds[0] / seconds[1]:7.2f}"
        print(f"{name:28}{times}{costs[0]:18.9e}{costs[1]:18.9e}", flush=True)


if __name__ == "__main__":
    main()
