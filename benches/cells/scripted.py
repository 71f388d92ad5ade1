"""The rows for Python and the command."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp
from families import graph
from racing import RELEASE, output
from scipy import optimize
from scipy.sparse import csgraph
from scipy.sparse.linalg import LinearOperator, aslinearoperator, cg, lsmr, lsqr, splu, spsolve
from sklearn.linear_model import LogisticRegression

import conjugo

from .contest import LARGE, RTOL, Contest, Makers, Springs, heat_step, noise, residual, timed

Calls = dict[str, Callable[[], Any]]
Entry = tuple[Callable[[], Any], Calls, Callable[[Any], float], float | None] | None
"""conjugo's call, the peers' calls, the score and the goal; or None, if the size makes no sense."""

MAKERS: Makers = {}


def row(name: str, peer: str) -> Callable[[Callable[[int], Entry]], Callable[[int], Entry]]:
    def register(make: Callable[[int], Entry]) -> Callable[[int], Entry]:
        def contest(n: int, _rows: list[str]) -> Contest | None:
            if (entry := make(n)) is None:
                return None
            ours, peers, score, goal = entry
            return Contest({name: timed(ours)}, {k: timed(call) for k, call in peers.items()}, score, goal)

        MAKERS[(name,), peer] = contest
        return make

    return register


def jacobi_cg(a: Any, b: np.ndarray) -> np.ndarray:
    inverse = 1 / a.diagonal()
    return cg(a, b, rtol=RTOL, M=LinearOperator(a.shape, lambda r: inverse * r, dtype=float))[0]


def lu(a: sp.csr_array) -> Any:
    """SuperLU, told that the matrix is symmetric."""
    return splu(a.T, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


@row("Python `solve`", "`spsolve`, `cg`")
def solve(n: int) -> Entry:
    a, b = heat_step(n)
    peers: Calls = {"cg": lambda: jacobi_cg(a, b)}
    if n < LARGE:
        peers["spsolve"] = lambda: spsolve(a, b, "MMD_AT_PLUS_A")
    return lambda: conjugo.solve(a, b).x, peers, residual(a, b), RTOL


@row("Python `cg`", "`cg`")
def stand_in(n: int) -> Entry:
    a, b = heat_step(n)
    peers: Calls = {"cg": lambda: cg(a, b, rtol=RTOL)[0]}
    return lambda: conjugo.cg(a, b, rtol=RTOL)[0], peers, residual(a, b), RTOL


@row("Python `solve`, matrix-free", "`cg`")
def matrix_free(n: int) -> Entry:
    a, b = heat_step(n)
    operator = LinearOperator(a.shape, a.dot, dtype=float)
    peers: Calls = {"cg": lambda: cg(operator, b, rtol=RTOL)[0]}
    return lambda: conjugo.solve(operator, b).x, peers, residual(a, b), RTOL


@row("Python `Solver`, one more solve", "`splu`, `cg`")
def reused(n: int) -> Entry:
    a, b = heat_step(n)
    solver = conjugo.Solver(a)
    peers: Calls = {"splu": partial(lu(a).solve, b)} if n < LARGE else {"cg": lambda: jacobi_cg(a, b)}
    return lambda: solver.solve(b).x, peers, residual(a, b), RTOL


@row("Python `solve`, 8 columns", "`splu`, `cg`")
def many(n: int) -> Entry:
    a, b = heat_step(n)[0], noise(n, 8)
    by_cg: Calls = {"cg": lambda: np.transpose([jacobi_cg(a, column) for column in b.T])}
    peers: Calls = {"splu": lambda: lu(a).solve(b)} if n < LARGE else by_cg
    return lambda: conjugo.solve(a, b).x, peers, residual(a, b), RTOL


@row("Python `solve`, graph", "`csgraph.laplacian`, then `spsolve`, `cg`")
def laplacian(n: int) -> Entry:
    rng, i = np.random.default_rng(n), np.repeat(np.arange(1, n), 3)
    family = graph(n, i, (i * rng.random(len(i))).astype(int), rng.uniform(0.5, 2, len(i)))
    weights, b = sp.csr_array(sp.diags_array(family.a.diagonal()) - family.a), family.load(rng)
    peers: Calls = {"cg": lambda: jacobi_cg(csgraph.laplacian(weights).tocsr(), b)}
    if n < 1000:
        peers["spsolve"] = lambda: np.append(spsolve(csgraph.laplacian(weights).tocsr()[:-1, :-1], b[:-1]), 0)
    return lambda: conjugo.solve(weights, b, laplacian=True).x, peers, residual(family.a, b), RTOL


def minimum(ours: str, theirs: str, n: int, limit: float = np.inf, most: float = np.inf) -> Entry:
    if n > most:
        return None
    f = Springs(n)
    given: dict[str, Any] = {"fun": f, "x0": f.start, "jac": True}
    given |= {"newton-cg": {"hessp": f.hessp}, "newton": {"hess": f.hess}}.get(ours, {})
    if limit < np.inf:
        given["bounds"] = optimize.Bounds(-limit, limit)

    def by_scipy() -> np.ndarray:
        options = {"gtol": f.gtol} | ({"ftol": 0} if theirs == "L-BFGS-B" else {})
        return optimize.minimize(**given, method=theirs, options=options).x

    def by_newton_cg() -> np.ndarray:
        """It has no test on the gradient, so a callback makes one."""
        latest = []

        def remembered(x: np.ndarray) -> tuple[float, np.ndarray]:
            latest[:] = f(x)
            return latest[0], latest[1]

        def stop(_: np.ndarray) -> None:
            if np.abs(latest[1]).max() <= f.gtol:
                raise StopIteration

        return optimize.minimize(**given | {"fun": remembered}, method=theirs, callback=stop, tol=0).x

    peers: Calls = {theirs: by_newton_cg if theirs == "Newton-CG" else by_scipy}
    score = partial(f.slope, limit=limit)
    return lambda: conjugo.minimize(**given, method=ours, gtol=f.gtol).x, peers, score, f.gtol


row("Python `minimize`, lbfgs", "L-BFGS-B")(partial(minimum, "lbfgs", "L-BFGS-B"))
row("Python `minimize`, lbfgs in bounds", "L-BFGS-B")(partial(minimum, "lbfgs", "L-BFGS-B", limit=1))
row("Python `minimize`, cg", "CG")(partial(minimum, "cg", "CG"))
row("Python `minimize`, bfgs", "BFGS")(partial(minimum, "bfgs", "BFGS", most=1000))
row("Python `minimize`, newton-cg", "Newton-CG")(partial(minimum, "newton-cg", "Newton-CG"))
row("Python `minimize`, newton", "trust-exact")(partial(minimum, "newton", "trust-exact", most=1000))


def scattered(m: int, n: int, per_row: int) -> sp.csr_array:
    columns = np.random.default_rng(m).integers(n, size=m * per_row, dtype=np.int32)
    starts = np.arange(0, m * per_row + 1, per_row, dtype=np.int32)
    a = sp.csr_array((noise(m * per_row), columns, starts), (m, n))
    a.sum_duplicates()
    return a


@row("Python `logistic_regression`", "scikit-learn")
def logistic(n: int) -> Entry:
    m = min(max(200, 2 * n), 200_000)
    x = noise(m, n) if n < 1000 else scattered(m, n, 10)
    y = np.sign(x @ noise(n) + 2 * noise(m))

    def by_sklearn(solver: str) -> np.ndarray:
        # Its tolerance is on the mean gradient.
        model = LogisticRegression(solver=solver, tol=0.03 / m, max_iter=1000).fit(x, y)
        return np.append(model.coef_, model.intercept_)

    def loss(w: np.ndarray) -> float:
        return np.logaddexp(0, -y * (x @ w[:-1] + w[-1])).sum() + w[:-1] @ w[:-1] / 2

    solvers = ["newton-cg", "lbfgs", "newton-cholesky"][: 3 if n < 1000 else 2 if n < LARGE else 1]
    return (
        lambda: conjugo.logistic_regression(x, y).x,
        {s: partial(by_sklearn, s) for s in solvers},
        loss,
        None,
    )


def fit(a: Any, form: Callable[[np.ndarray], Any], methods: tuple[str, ...]) -> Entry:
    """Fits z + tanh z to noisy data, where z = A x. `form` makes A with its rows times a vector."""
    z, start = a @ noise(a.shape[1]), np.zeros(a.shape[1])
    y = z + np.tanh(z) + 0.1 * noise(len(z))

    def gaps(x: np.ndarray) -> np.ndarray:
        z = a @ x
        return z + np.tanh(z) - y

    def jacobian(x: np.ndarray) -> Any:
        return form(2 - np.tanh(a @ x) ** 2)

    def by_scipy(method: str) -> np.ndarray:
        return optimize.least_squares(gaps, start, jacobian, method=method, ftol=1e-5).x

    def ours() -> np.ndarray:
        return conjugo.least_squares(gaps, start, jacobian, ftol=1e-5).x

    return ours, {method: partial(by_scipy, method) for method in methods}, lambda x: sum(gaps(x) ** 2), None


def tall(n: int) -> sp.csr_array:
    """Each unknown is measured alone, and about once with its neighbours."""
    band = sp.diags_array(list(0.3 * noise(3, n)), offsets=[0, 1, 2], shape=(n, n + 2)).tocsr()[:, :n]
    return sp.vstack([sp.eye_array(n), band], format="csr")


@row("Python `least_squares`, dense: 10 unknowns, n + 10 residuals", "`least_squares`")
def dense_fit(n: int) -> Entry:
    a = noise(n + 10, 10) / 3
    return fit(a, lambda slope: slope[:, None] * a, ("lm", "trf") if n < LARGE else ("lm",))


@row("Python `least_squares`, sparse", "`least_squares`")
def sparse_fit(n: int) -> Entry:
    a = tall(n)
    lengths = np.diff(a.indptr)
    return fit(
        a, lambda s: sp.csr_array((a.data * s.repeat(lengths), a.indices, a.indptr), a.shape), ("trf",)
    )


@row("Python `least_squares`, matrix-free", "`least_squares`")
def operator_fit(n: int) -> Entry:
    a = tall(n)
    t = a.T

    def form(s: np.ndarray) -> LinearOperator:
        return LinearOperator(a.shape, lambda v: s * (a @ v.ravel()), lambda r: t @ (s * r), dtype=float)

    return fit(a, form, ("trf",))


@row("Python `linear_least_squares`", "`lsqr`, `lsmr`")
def linear_fit(n: int) -> Entry:
    a, b = tall(n), noise(2 * n)
    solvers = (lsqr, lsmr) if n < LARGE else (lsqr,)
    peers: Calls = {f.__name__: lambda f=f: f(a, b, atol=RTOL / 10, btol=0)[0] for f in solvers}
    score = residual(aslinearoperator(a.T) @ aslinearoperator(a), a.T @ b)
    return lambda: conjugo.linear_least_squares(a, b).x, peers, score, RTOL


@row("Python `curve_fit`: 3 unknowns, n points", "`curve_fit`")
def curve(n: int) -> Entry:
    def model(t: np.ndarray, height: float, half: float, rate: float) -> np.ndarray:
        return height / (1 + np.exp(rate * (half - t)))

    t = np.linspace(0.2, 6, n)
    y = model(t, 2.5, 1.7, 2.2) + 0.03 * noise(n)
    peers: Calls = {"curve_fit": lambda: optimize.curve_fit(model, t, y)[0]}
    return lambda: conjugo.curve_fit(model, t, y)[0], peers, lambda p: np.sum((model(t, *p) - y) ** 2), None


SCRIPT = f"""
import sys, scipy.io as io, scipy.sparse as sp, scipy.sparse.linalg as la
a, b = io.mmread(sys.argv[1]).tocsr(), io.mmread(sys.argv[2])
io.mmwrite(sys.argv[3], la.cg(a, b, rtol={RTOL}, M=sp.diags(1 / a.diagonal()))[0][:, None])
"""


@row("Command `solve`", "a script: `mmread`, `cg`, `mmwrite`")
def command(n: int) -> Entry:
    (a, b), folder = heat_step(n), tempfile.TemporaryDirectory()
    matrix, rhs = Path(folder.name, "a.mtx"), Path(folder.name, "b.mtx")
    scipy.io.mmwrite(matrix, a, symmetry="symmetric")
    scipy.io.mmwrite(rhs, b[:, None])

    def run(name: str, *words: object) -> Path:
        output(*words, answer := Path(folder.name, name))
        return answer

    ours = partial(run, "ours.mtx", RELEASE / "conjugo", "solve", matrix, "--rhs", rhs, "--output")
    peers: Calls = {"script": partial(run, "theirs.mtx", sys.executable, "-c", SCRIPT, matrix, rhs)}
    return ours, peers, lambda file: residual(a, b)(scipy.io.mmread(file).ravel()), RTOL
