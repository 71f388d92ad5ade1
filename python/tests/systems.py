"""Small systems with known answers."""

import numpy as np
import scipy.sparse as sp


def tridiagonal(n):
    return sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(n, n), format="csr")


def parabola(n):
    """The answer for tridiagonal(n) and a right-hand side of ones."""
    i = np.arange(1, n + 1)
    return i * (n + 1 - i) / 2


def path_weights(n):
    return sp.diags([np.ones(n - 1)], [1], format="csr")


def path(n):
    weights = path_weights(n) + path_weights(n).T
    return sp.csr_array(sp.diags(weights @ np.ones(n)) - weights)


def heat_step(side):
    """The identity plus a square grid's Laplacian, and a right-hand side."""
    n = side * side
    return sp.csr_array(sp.identity(n) + sp.kronsum(path(side), path(side))), np.sin(np.arange(1, n + 1))
