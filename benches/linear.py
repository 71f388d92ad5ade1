"""Time the linear solver on the matrices of families.py.

    python benches/linear.py [NAME ...]            # each way of calling it
    python benches/linear.py --save DIR [NAME ...] # write each system as .npz, to race other solvers

Columns: a fresh solve with default settings; the same over the best of the named preconditioners;
16 right-hand sides in one call over 16 solves; and 50 steps with drifting values, by `update` and
warm starts, over 50 fresh solves. The last lines cover cheap time steps and idle threads.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from families import FAMILIES, Family, graph, lattice_edges

import conjugo


def seconds(work: Callable[[], object], repeat: int = 3) -> float:
    def once() -> float:
        start = time.perf_counter()
        try:
            work()
        except conjugo.NotConverged:
            return np.inf
        return time.perf_counter() - start

    return min(once() for _ in range(repeat))


def drift_ratio(family: Family, b: np.ndarray, steps: int = 50) -> float:
    """A graph's weights drift unevenly, by up to 0.2% a step; any other matrix stiffens by 0.2%."""
    a, x = family.a, None
    rate = sp.diags_array(np.cos(np.arange(len(b)) / len(b) * 20) / 1000)
    change = rate @ a + a @ rate
    change -= sp.diags_array(change.sum(axis=1))
    if family.coordinates is not None or (a.data > 0).sum() > len(b):
        change = a / 500
    solver, fresh, reused = conjugo.Solver(a, coordinates=family.coordinates), 0.0, 0.0
    for step in range(steps):
        now = sp.csr_array(a + step * change)
        fresh += seconds(partial(conjugo.solve, now, b, coordinates=family.coordinates), 1)
        start = time.perf_counter()
        solver.update(now)
        x = solver.solve(b, x0=x).x
        reused += time.perf_counter() - start
    return reused / fresh


def many_ratio(family: Family, rng: np.random.Generator) -> float:
    loads = np.array([family.load(rng) for _ in range(16)])
    solver = conjugo.Solver(family.a, coordinates=family.coordinates)
    for _ in range(3):  # Many solves may earn another method, and both sides must have the same one.
        solver.solve(loads.T)
    return seconds(lambda: solver.solve(loads.T), 2) / seconds(lambda: [solver.solve(b) for b in loads], 2)


def time_steps(preconditioner: str) -> None:
    laplacian, u = graph(10_000, *lattice_edges(100, 100)[:2], 1.0).a, np.eye(1, 10_000)[0]
    solver = conjugo.Solver(sp.eye_array(10_000) + laplacian, rtol=1e-10, preconditioner=preconditioner)
    for step in range(50):
        if step == 25:
            solver.update(sp.eye_array(10_000) + 2 * laplacian)
        u = solver.solve(u, x0=u).x


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def save(path: Path, family: Family, b: np.ndarray) -> None:
    a = family.a.sorted_indices()
    extra = {} if family.coordinates is None else {"coordinates": family.coordinates}
    pattern = {"indptr": a.indptr.astype(np.int32), "indices": a.indices.astype(np.int32)}
    np.savez(path, data=a.data, b=b, singular=family.singular, **pattern, **extra)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(FAMILIES))
    parser.add_argument("--save", type=Path)
    args = parser.parse_args()
    for name in args.names:
        rng = np.random.default_rng(0)
        family = FAMILIES[name](rng)
        family.a.sort_indices()
        b = family.load(rng)
        if args.save:
            save(args.save / f"{name}.npz", family, b)
            continue
        solve = partial(conjugo.solve, family.a, b, coordinates=family.coordinates, maxiter=300)
        result, auto = solve(), seconds(solve)
        named = min(
            seconds(partial(solve, preconditioner=p), 2) for p in {"multigrid", result.preconditioner}
        )
        print(
            f"{name:21} {len(b):7} unknowns {auto:6.3f} s {result.preconditioner:9} {result.iterations:3}",
            f"auto {auto / named:.2f} many {many_ratio(family, rng):.2f} drift {drift_ratio(family, b):.2f}",
            flush=True,
        )
    if not args.save:
        auto, ic = (seconds(partial(time_steps, name)) for name in ("auto", "ic"))
        print(f"time steps, auto over ic: {auto / ic:.2f}")
        print(f"CPU used while idle for 1 s: {1e3 * cpu_seconds(lambda: time.sleep(1)):.1f} ms")
        line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(100, 100), format="csr")
        start, used = (
            time.perf_counter(),
            cpu_seconds(lambda: [conjugo.solve(line, np.ones(100)) for _ in range(1000)]),
        )
        print(f"1000 small solves, CPU over wall time: {used / (time.perf_counter() - start):.2f}")


if __name__ == "__main__":
    main()
