"""Sparse symmetric solves, minimisation and least squares on one conjugate gradient core."""

from . import _least_squares, _minimize
from ._cg import cg
from ._core import lib as _lib
from ._core import text as _text
from ._least_squares import *  # noqa: F403
from ._linear import Solver, solve
from ._minimize import *  # noqa: F403
from ._result import Description, NotConverged, SolveResult

__version__ = _text(_lib.conjugo_version())
__all__ = ["Description", "NotConverged", "SolveResult", "Solver", "cg", "solve"]
__all__ += _least_squares.__all__
__all__ += _minimize.__all__
