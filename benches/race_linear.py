"""Race the linear solver against hypre, PETSc and CHOLMOD, in the environment of environment.yml.

    python benches/race_linear.py [NAME ...] [--peers PEER ...] [--scale S] [--repeat N]

A name is one of the six generated systems, which are the default, or a family of families.py, whose size is
fixed. Each run is a fresh process on every core; PETSc and hypre get an MPI rank for each. The clock covers
set-up and solve to |b - Ax| <= 1e-8 |b|, which is recomputed here; a peer may miss that by a factor of two.
A peer gets the matrix in its own format before its clock starts, and conjugo gets SciPy's.
"""

import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import skfem
from families import FAMILIES, Family, Rng, graph, lattice_edges, solid
from racing import CORES, Table, parser
from scipy.sparse.csgraph import connected_components

RTOL = 1e-8
SPARING = ["coarsen_type HMIS", "interp_type ext+i", "P_max 4"]
ONE_SWEEP = ["no_CF", "relax_type_down l1-Gauss-Seidel", "relax_type_up backward-l1-Gauss-Seidel"]


def boomeramg(*settings: str) -> str:
    return " -pc_hypre_boomeramg_".join(["-pc_type hypre", *SPARING, *ONE_SWEEP, *settings])


PETSC = {
    "hypre": boomeramg(),
    "hypre-3d": boomeramg("agg_nl 1", "strong_threshold 0.5"),
    "hypre-aggressive": boomeramg("agg_nl 1"),
    "gamg": "-pc_type gamg",
    "gamg-threshold": "-pc_type gamg -pc_gamg_threshold 0.01",
    "icc": "-pc_type bjacobi -sub_pc_type icc -sub_pc_factor_shift_type positive_definite",
    "jacobi": "-pc_type jacobi",
}


def poisson(dimension: int, unknowns: float) -> Family:
    side = round(unknowns ** (1 / dimension))
    a = graph(side**dimension, *lattice_edges(*[side] * dimension)[:2], 1.0).a
    return Family(sp.csr_array(a + sp.diags_array(2 * dimension - a.diagonal())))


def heat_step(scale: float, rng: Rng) -> Family:
    a = poisson(3, 1e6 * scale).a
    return Family(sp.csr_array(a + sp.diags_array(rng.uniform(0.5, 1.5, a.shape[0]))))


def elasticity(scale: float, _: Rng) -> Family:
    axis = np.linspace(0, 1, round((8e4 * scale) ** (1 / 3)))
    return solid(skfem.MeshTet.init_tensor(axis, axis, axis), skfem.ElementTetP1())


def weighted_grid(scale: float, rng: Rng) -> Family:
    side = round(80 * scale ** (1 / 3))
    i, j, _ = lattice_edges(side, side, side)
    return graph(side**3, i, j, 10 ** rng.uniform(-4, 4, len(i)))


def streets(scale: float, rng: Rng) -> Family:
    side = round(1000 * scale**0.5)
    i, j, _ = lattice_edges(side, side)
    is_built = rng.random(len(i)) < 0.7
    return graph(side**2, i[is_built], j[is_built], rng.lognormal(0, 1, is_built.sum()))


GENERATED: dict[str, Callable[[float, Rng], Family]] = {
    "poisson3d": lambda scale, _: poisson(3, 1e6 * scale),
    "poisson2d": lambda scale, _: poisson(2, 1e6 * scale),
    **{make.__name__: make for make in (heat_step, elasticity, weighted_grid, streets)},
}


def grounded(family: Family) -> sp.csr_array:
    """Ties one node of each component to the ground. With a consistent b, the answer still solves Ax = b."""
    if not family.singular:
        return family.a
    first = np.unique(connected_components(family.a, directed=False)[1], return_index=True)[1]
    ties = np.zeros(family.a.shape[0])
    ties[first] = np.maximum(family.a.diagonal()[first], 1)
    return sp.csr_array(family.a + sp.diags_array(ties))


def by_conjugo(family: Family, b: np.ndarray) -> tuple[float, np.ndarray]:
    import conjugo

    start = time.perf_counter()
    x = conjugo.solve(family.a, b, rtol=RTOL, coordinates=family.coordinates).x
    return time.perf_counter() - start, x


def by_cholmod(family: Family, b: np.ndarray) -> tuple[float, np.ndarray]:
    from sksparse.cholmod import cholesky

    a = sp.csc_matrix(grounded(family))
    start = time.perf_counter()
    x = cholesky(a)(b)
    return time.perf_counter() - start, x


def by_petsc(family: Family, b: np.ndarray, options: str) -> tuple[float, np.ndarray | None]:
    """Only rank 0 gets the answer."""
    from mpi4py import MPI
    from petsc4py import PETSc

    world, nodes = MPI.COMM_WORLD, family.coordinates
    width = 1 if nodes is None else nodes.shape[1]
    first, last = (len(b) // width * rank // world.size * width for rank in (world.rank, world.rank + 1))
    # Grounding slows Jacobi and does not help it. The others need a matrix that is not singular.
    rows = (family.a if options == PETSC["jacobi"] else grounded(family))[first:last]
    sizes = (last - first, len(b))
    a = PETSc.Mat().createAIJ((sizes, sizes), bsize=width, csr=(rows.indptr, rows.indices, rows.data))
    a.setOption(PETSc.Mat.Option.SPD, True)
    if nodes is not None:
        positions = PETSc.Vec().createWithArray(nodes.ravel()[first:last], sizes, width)
        a.setNearNullSpace(PETSc.NullSpace().createRigidBody(positions))
    x, rhs = a.createVecs()
    rhs.array[:] = b[first:last]
    PETSc.Options().insertString(f"-ksp_type cg -ksp_norm_type unpreconditioned -ksp_rtol {RTOL} {options}")
    ksp = PETSc.KSP().create()
    ksp.setOperators(a)
    ksp.setFromOptions()
    world.barrier()
    start = time.perf_counter()
    ksp.solve(rhs, x)
    seconds, parts = time.perf_counter() - start, world.gather(x.array)
    return seconds, np.concatenate(parts) if parts else None


def run_here(solver: str, path: str) -> None:
    """Prints the seconds taken, or inf if the answer is not good enough."""
    family, b = pickle.loads(Path(path).read_bytes())
    if solver in PETSC:
        seconds, x = by_petsc(family, b, PETSC[solver])
    else:
        seconds, x = {"conjugo": by_conjugo, "cholmod": by_cholmod}[solver](family, b)
    if x is not None:
        allowed = RTOL * np.linalg.norm(b) * (1 if solver == "conjugo" else 2)
        print(seconds if np.linalg.norm(b - family.a @ x) <= allowed else np.inf)


def run_apart(solver: str, path: Path, patience: float) -> float:
    launch = ["env", "OMP_NUM_THREADS=1", "mpiexec", "-n", str(CORES)] if solver in PETSC else []
    command = ["timeout", str(patience), *launch, sys.executable, __file__, "--run", solver, str(path)]
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode not in (0, 124):
        print(f"{solver} failed: {run.stderr[-300:]}", file=sys.stderr)
    return float(run.stdout) if run.returncode == 0 else np.inf


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("names", nargs="*", default=list(GENERATED))
    flags.add_argument("--peers", nargs="+", choices=[*PETSC, "cholmod"], default=[*PETSC, "cholmod"])
    args, table = flags.parse_args(), Table()
    for name in args.names:
        rng = np.random.default_rng(0)
        family = GENERATED[name](args.scale, rng) if name in GENERATED else FAMILIES[name](rng)
        a = family.a.sorted_indices()
        family.a = sp.csr_array((a.data, a.indices.astype(np.int32), a.indptr.astype(np.int32)), a.shape)
        with tempfile.TemporaryDirectory() as folder:
            path, times = Path(folder, "system"), dict[str, float]()
            path.write_bytes(pickle.dumps((family, family.load(rng))))
            # A peer is dropped once it is well behind the best so far, allowing for Python's start.
            for peer in args.peers:
                times[peer] = run_apart(peer, path, 5 + min([55, *times.values()]) * 1.5)
            best = min(times, key=times.__getitem__)
            pairs = [[run_apart(one, path, 90) for one in ("conjugo", best)] for _ in range(args.repeat)]
        ours, theirs = np.min(pairs, axis=0)
        table.add(name, ours, {best: theirs})
    table.close()


if __name__ == "__main__":
    run_here(*sys.argv[2:]) if sys.argv[1:2] == ["--run"] else main()
