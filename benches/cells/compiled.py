"""The rows for C, C++, Fortran and Rust. Each side is a function of a `task`, in a shared library."""

import ctypes
from functools import cache
from pathlib import Path

import numpy as np
from racing import BENCHES, CORES, RELEASE, build, output

from .contest import LARGE, RTOL, Contest, Makers, Side, Springs, heat_step, noise, residual

HERE, BUILT = Path(__file__).parent, RELEASE / "cells"
SOURCES = {"C": "from_c.c", "C++": "from_cpp.cpp", "Fortran": "from_fortran.f90", "Rust": "from_rust.rs"}


class Task(ctypes.Structure):
    """See task.h."""

    _fields_ = [
        *((name, ctypes.c_int) for name in ("n", "threads")),
        ("tolerance", ctypes.c_double),
        *((name, ctypes.c_void_p) for name in ("row_start", "column", "value", "data", "x")),
    ]


@cache
def library(name: str) -> ctypes.CDLL:
    """Loads a source file, compiling it first unless that was done since the last change."""
    source, built = HERE / name, BUILT / Path(name).stem
    inputs, include = [source, HERE / "task.h", HERE / "eigen.hpp"], BENCHES.parent / "include"
    if name == "from_rust.rs":
        inputs.append(RELEASE / "libconjugo.rlib")
    elif name in SOURCES.values():
        inputs += include.rglob("*")
    if not built.exists() or any(path.stat().st_mtime > built.stat().st_mtime for path in inputs):
        BUILT.mkdir(exist_ok=True)
        shared = ["-shared", "-fPIC", "-Wl,-Bsymbolic"]
        if source.suffix == ".rs":
            crates = "--extern", f"conjugo={inputs[-1]}", "-L", f"dependency={RELEASE / 'deps'}"
            output("rustc", "--edition=2024", "--crate-type=cdylib", "-O", *crates, source, "-o", built)
        elif name == "peers.cpp":
            build(source, BUILT, "lbfgs", "ceres", "glog", flags=[*shared, "-fopenmp"])
        else:
            build(source, BUILT, "conjugo", flags=shared)
    # The other libraries take the functions to be minimised from task.c.
    return ctypes.CDLL(str(built), ctypes.RTLD_GLOBAL if name == "task.c" else ctypes.RTLD_LOCAL)


def side(source: str, function: str, start: np.ndarray, tolerance: float, **arrays: np.ndarray) -> Side:
    repeat, call = library("task.c").repeat, getattr(library(source), function)

    def run() -> tuple[float, float, np.ndarray]:
        x, times = start.copy(), (ctypes.c_double * 2)()
        addresses = {name: array.ctypes.data for name, array in (arrays | {"x": x}).items()}
        repeat(call, ctypes.byref(Task(len(x), CORES, tolerance, **addresses)), start.ctypes, times)
        return times[0], times[1], x

    return run


def language(row: str) -> str:
    return SOURCES[row.split()[0]]


def solve(n: int, rows: list[str]) -> Contest:
    a, b = heat_step(n)

    def solver(source: str, function: str) -> Side:
        base = int(source == SOURCES["Fortran"])
        pattern = {"row_start": a.indptr + base, "column": a.indices + base}
        return side(source, function, np.zeros(n), RTOL, value=a.data, data=b, **pattern)

    ours = {row: solver(language(row), "as_eigen" if "Eigen" in row else "solve") for row in rows}
    peers = ["eigen_cg", "eigen_ldlt"][: 2 if n < LARGE else 1]
    return Contest(ours, {peer: solver("peers.cpp", peer) for peer in peers}, residual(a, b), RTOL)


def minimize(n: int, rows: list[str]) -> Contest:
    f = Springs(n)
    ours = {row: side(language(row), "minimize", f.start, f.gtol, data=f.places) for row in rows}
    peers = {"liblbfgs": side("peers.cpp", "liblbfgs", f.start, f.gtol, data=f.places)}
    return Contest(ours, peers, f.slope, f.gtol)


def fit(n: int, rows: list[str]) -> Contest:
    """A walk in the plane. Each leg has a rough fix of both ends, and a better measure of its length."""

    def measure(x: np.ndarray) -> np.ndarray:
        points = x.reshape(-1, 2)
        return np.column_stack([points[:-1], points[1:], 3 * np.hypot(*np.diff(points, axis=0).T)])

    walk = np.exp(1j * noise(n // 2).cumsum()).cumsum().view(float)
    legs, start = measure(walk) + 0.05 * noise(n // 2 - 1, 5), walk + 0.1 * noise(len(walk))
    # Fortran has no blocks, so it gets the Jacobian's pattern, counted from one.
    column = np.repeat(2 * np.arange(len(legs)), 20) + np.tile([1, 2, 3, 4], legs.size)
    pattern = {"row_start": np.arange(1, len(column) + 2, 4, np.int32), "column": column.astype(np.int32)}
    ours = {row: side(language(row), "fit", start, 1e-5, data=legs, **pattern) for row in rows}
    solvers = ["ceres_sparse", *(["ceres_dense"] if n < 1000 else ["ceres_cg"] if n < LARGE else [])]
    peers = {solver: side("peers.cpp", solver, start, 1e-5, data=legs) for solver in solvers}
    return Contest(ours, peers, lambda x: np.sum((measure(x) - legs) ** 2))


MAKERS: Makers = {
    ((*(f"{name} solve" for name in SOURCES), "C++ solve, Eigen's interface"), "Eigen's CG, LDLT"): solve,
    (tuple(f"{name} minimise" for name in SOURCES), "liblbfgs"): minimize,
    (tuple(f"{name} least squares" for name in SOURCES), "Ceres"): fit,
}
