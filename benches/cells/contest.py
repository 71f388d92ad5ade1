"""One problem, the sides that solve it, and the check on their answers."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp
from families import graph, lattice_edges

LARGE = 100_000
RTOL = 1e-8

Side = Callable[[], tuple[float, float, Any]]
"""Solves at least once, and returns the least time of a solve, the total time and the answer."""


@dataclass
class Contest:
    ours: dict[str, Side]
    peers: dict[str, Side]
    score: Callable[[Any], float]
    goal: float | None = None
    """The highest score that passes. Without it, a score must be within 0.01% of the lowest."""


Makers = dict[tuple[tuple[str, ...], str], Callable[[int, list[str]], Contest | None]]
"""For some rows and their peer, what makes the contest of a given size among the chosen rows."""


def timed(call: Callable[[], Any]) -> Side:
    def side() -> tuple[float, float, Any]:
        start = time.perf_counter()
        answer = call()
        seconds = time.perf_counter() - start
        return seconds, seconds, answer

    return side


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape)


@cache
def heat_step(n: int) -> tuple[sp.csr_array, np.ndarray]:
    """An implicit step of heat flow in a plate of random conductivity. A large plate takes a short step."""
    side = max(k for k in range(1, int(n**0.5) + 1) if n % k == 0)
    i, j, _ = lattice_edges(side, n // side)
    a = graph(n, i, j, np.exp(0.5 * noise(len(i)))).a + (0.01 if n < LARGE else 1) * sp.eye_array(n)
    a = sp.csr_array((a.data, a.indices.astype(np.int32), a.indptr.astype(np.int32)))
    a.sort_indices()
    return a, noise(n)


def residual(a: Any, b: np.ndarray) -> Callable[[np.ndarray], float]:
    """The largest relative residual of any column, less a margin for rounding."""
    return lambda x: 0.99 * np.max(np.linalg.norm(b - a @ x, axis=0) / np.linalg.norm(b, axis=0))


class Springs:
    """A chain of springs that stiffen, with each joint pulled towards its own place."""

    def __init__(self, n: int) -> None:
        self.places, self.start, self.gtol = 2 * noise(n), np.zeros(n), 1e-5 if n < LARGE else 1e-2

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        g, d = x - self.places, x[1:] - x[:-1]
        square = d * d
        f, tension = (g * g).sum() / 2 + (square * (1 + square / 4)).sum(), d * (2 + square)
        g[1:] += tension
        g[:-1] -= tension
        return f, g

    def stiffness(self, x: np.ndarray) -> np.ndarray:
        return 2 + 3 * (x[1:] - x[:-1]) ** 2

    def hessp(self, x: np.ndarray, v: np.ndarray) -> np.ndarray:
        image, tension = v.copy(), self.stiffness(x) * (v[1:] - v[:-1])
        image[1:] += tension
        image[:-1] -= tension
        return image

    def hess(self, x: np.ndarray) -> np.ndarray:
        d = np.diff(np.eye(len(x)), axis=0)
        return np.eye(len(x)) + d.T @ (self.stiffness(x)[:, None] * d)

    def slope(self, x: np.ndarray, limit: float = np.inf) -> float:
        """The largest entry of the gradient, projected on the box of this half-width."""
        return np.abs(x - np.clip(x - self(x)[1], -limit, limit)).max()
