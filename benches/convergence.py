"""Draws docs/minimize.svg: each minimiser's progress on one ill-conditioned convex energy."""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse

import conjugo

SIDE = 24
STEP = scipy.sparse.eye(SIDE + 1, SIDE) - scipy.sparse.eye(SIDE + 1, SIDE, k=-1)
ROWS = scipy.sparse.eye(SIDE)
EDGES = scipy.sparse.vstack([scipy.sparse.kron(STEP, ROWS), scipy.sparse.kron(ROWS, STEP)]).tocsr()


def energy(u: Any) -> tuple[float, Any]:
    """A loaded net of springs that stiffen."""
    d = EDGES @ u
    return float(np.sum(d**2 / 2 + d**4 / 4) - 0.2 * u.sum()), EDGES.T @ (d + d**3) - 0.2


def hessian(u: Any) -> Any:
    return EDGES.T @ scipy.sparse.diags(1 + 3 * (EDGES @ u) ** 2) @ EDGES


def gradient_norms(**options: Any) -> Any:
    """The least gradient so far, after each call."""
    norms = []

    def recorded(u: Any) -> tuple[float, Any]:
        value, gradient = energy(u)
        norms.append(abs(gradient).max())
        return value, gradient

    conjugo.minimize(recorded, np.zeros(SIDE**2), jac=True, gtol=2e-9, max_evaluations=10_000, **options)
    return np.minimum.accumulate(norms) / norms[0]


def main() -> None:
    runs: dict[str, dict[str, Any]] = {
        "newton": {"method": "newton", "hess": hessian},
        "newton-cg, differenced": {"method": "newton-cg"},
        **{name: {"method": name} for name in ("lbfgs", "bfgs", "cg", "steepest")},
        "gradient-descent, step 0.05": {"method": "gradient-descent", "step": 0.05},
    }
    plt.rcParams["svg.fonttype"] = "none"
    figure, ax = plt.subplots(figsize=(8, 4), layout="constrained")
    for label, options in runs.items():
        norms = gradient_norms(**options)
        ax.loglog(np.arange(1, len(norms) + 1), norms, label=label)
        print(f"{label}: {len(norms)} calls to {norms[-1]:.0e}")
    ax.set(xlabel="calls of the function", ylabel="gradient, relative to the start", ylim=(1e-8, 2))
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs/minimize.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
