"""What a linear solve returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arrays import Array, borrowed
from ._core import STATUS_NAMES, text


@dataclass(repr=False, eq=False)
class SolveResult:
    """The answer to a linear solve, and how it went.

    With several right-hand sides `columns` has a result for each. The other fields then describe the
    first that fell short, or else the one that took longest, except that `residual` and `iterations`
    are the largest and the times are totals.
    """

    x: Array
    success: bool
    status: str
    """Why the solve stopped, such as "converged" or "iteration limit"."""
    message: str
    iterations: int
    residual: float
    """‖b − Ax‖ / ‖b‖, recomputed from `x`."""
    history: Array
    """The relative residual that CG tracked: at the start, then after each step."""
    condition_estimate: float
    """A lower estimate of the preconditioned operator's condition number; NaN if no step was taken."""
    preconditioner: str
    reason: str
    """Why that preconditioner was in use."""
    setup_seconds: float
    solve_seconds: float
    columns: tuple["SolveResult", ...] = ()

    def __repr__(self) -> str:
        x = np.array2string(self.x, precision=6, threshold=6, prefix=" " * 16)
        return (
            f"       message: {self.message}\n"
            f"preconditioner: {self.preconditioner} ({self.reason})\n"
            f"       seconds: {self.setup_seconds:.3g} to set up, {self.solve_seconds:.3g} to solve\n"
            f"             x: {x}"
        )

    def plot(self, ax: Any = None) -> Any:
        """Draws the residual history on Matplotlib axes, by default the current ones, and returns them."""
        if ax is None:
            import matplotlib.pyplot as plt

            ax = plt.gca()
        for column in self.columns or (self,):
            ax.semilogy(column.history, label=column.preconditioner)
        ax.set(xlabel="iteration", ylabel="relative residual")
        return ax


def from_report(x: Array, report: Any) -> SolveResult:
    """Copies a `conjugo_report`, whose history lasts only until the next solve."""
    status = report.status
    return SolveResult(
        x,
        status == 0,
        STATUS_NAMES[status],
        text(report.message),
        report.iterations,
        report.residual,
        borrowed(report.history, report.history_length).copy(),
        report.condition_estimate,
        text(report.preconditioner),
        text(report.reason),
        report.setup_seconds,
        report.solve_seconds,
    )


def combined(x: Array, columns: list[SolveResult]) -> SolveResult:
    """One result for several right-hand sides."""
    longest = max(range(len(columns)), key=lambda k: columns[k].iterations)
    k = next((k for k, column in enumerate(columns) if not column.success), longest)
    totals: dict[str, Any] = {
        "x": x,
        "message": f"right-hand side {k}: {columns[k].message}",
        "iterations": columns[longest].iterations,
        "residual": max(column.residual for column in columns),
        "setup_seconds": sum(column.setup_seconds for column in columns),
        "solve_seconds": sum(column.solve_seconds for column in columns),
        "columns": tuple(columns),
    }
    return SolveResult(**(vars(columns[k]) | totals))


class NotConverged(RuntimeError):
    """A linear solve stopped short. `result` says why, and holds the best answer so far."""

    def __init__(self, result: SolveResult) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return self.result.message


@dataclass(frozen=True)
class Description:
    """What set-up found out about a system."""

    unknowns: int
    entries: int
    """Entries in both triangles, repeats summed; zero for an operator."""
    null_dimension: int
    unequal_edges: int
    """For a Laplacian, the edges that were given both ways with different weights."""
    preconditioner: str
    reason: str
