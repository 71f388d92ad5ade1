"""Seeded test matrices of many kinds, for benches/linear.py. Needs SciPy and scikit-fem."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import skfem
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay, KDTree
from skfem.models.elasticity import lame_parameters, linear_elasticity
from skfem.models.poisson import laplace, mass

Rng = np.random.Generator


@dataclass
class Family:
    a: sp.csr_array
    coordinates: np.ndarray | None = None
    singular: bool = False

    def load(self, rng: Rng) -> np.ndarray:
        """A random right-hand side in the matrix's range."""
        b = rng.standard_normal(self.a.shape[0])
        if self.singular:
            part = connected_components(self.a, directed=False)[1]
            b -= (np.bincount(part, b) / np.bincount(part))[part]
        return b


def graph(n: int, i: np.ndarray, j: np.ndarray, weight: np.ndarray | float) -> Family:
    """The Laplacian Bᵀ W B, from the incidence matrix B."""
    i, j, weight = (np.broadcast_to(v, i.shape)[i != j] for v in (i, j, weight))
    identity = sp.eye_array(n, format="csr")
    incidence = identity[i] - identity[j]
    return Family(sp.csr_array(incidence.T @ sp.diags_array(weight) @ incidence), singular=True)


def lattice_edges(*sides: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Both ends and the axis of each edge of a grid."""
    nodes = np.arange(np.prod(sides)).reshape(sides)
    ends = [(np.delete(nodes, -1, k).ravel(), np.delete(nodes, 0, k).ravel()) for k in range(len(sides))]
    i, j = np.concatenate(ends, axis=1)
    return i, j, np.repeat(np.arange(len(sides)), [len(pair[0]) for pair in ends])


def jittered(side: int, rng: Rng) -> skfem.MeshTri:
    points = np.mgrid[0 : 1 : side * 1j, 0 : 1 : side * 1j].reshape(2, -1)
    inside = ((points > 0) & (points < 1)).all(axis=0)
    points[:, inside] += rng.uniform(-0.45, 0.45, (2, inside.sum())) / side
    return skfem.MeshTri(points, Delaunay(points.T).simplices.T.copy())


def clamped(form: skfem.BilinearForm, basis: skfem.Basis) -> sp.csr_array:
    free = basis.complement_dofs(basis.get_dofs(lambda x: x[0] == 0))
    return sp.csr_array(form.assemble(basis))[free][:, free]


def solid(mesh: skfem.Mesh, element: skfem.Element) -> Family:
    basis = skfem.Basis(mesh, skfem.ElementVector(element), intorder=2)
    return Family(clamped(linear_elasticity(*lame_parameters(1, 0.3)), basis), mesh.p.T[mesh.p[0] != 0])


def trilinear(*axes: np.ndarray) -> Family:
    bases = [skfem.Basis(skfem.MeshLine(x), skfem.ElementLineP1()) for x in axes]
    (kx, mx), (ky, my), (kz, mz) = ((clamped(laplace, b), clamped(mass, b)) for b in bases)
    return Family(sp.csr_array(sp.kron(sp.kron(kx, my) + sp.kron(mx, ky), mz) + sp.kron(sp.kron(mx, my), kz)))


def quadratic_triangles(rng: Rng) -> Family:
    return Family(clamped(laplace, skfem.Basis(jittered(280, rng), skfem.ElementTriP2())))


def cubic_triangles(rng: Rng) -> Family:
    return Family(clamped(laplace, skfem.Basis(jittered(150, rng), skfem.ElementTriP3())))


def quadratic_tetrahedra(_: Rng) -> Family:
    mesh = skfem.MeshTet.init_tensor(*[np.linspace(0, 1, 28)] * 3)
    return Family(clamped(laplace, skfem.Basis(mesh, skfem.ElementTetP2())))


def hexahedra(_: Rng) -> Family:
    return trilinear(*[np.linspace(0, 1, 65)] * 3)


def boundary_layer(_: Rng) -> Family:
    return trilinear(np.linspace(0, 1, 57), np.linspace(0, 1, 57), (np.geomspace(1, 1000, 57) - 1) / 3000)


def shuffled(rng: Rng) -> Family:
    i, j, _ = lattice_edges(80, 80, 80)
    name = rng.permutation(80**3)
    return graph(80**3, name[i], name[j], 1.0)


def rescaled(rng: Rng) -> Family:
    a = clamped(laplace, skfem.Basis(jittered(450, rng), skfem.ElementTriP1()))
    s = sp.diags_array(10 ** rng.uniform(-1, 1, a.shape[0]))
    return Family(sp.csr_array(s @ a @ s))


def inclusions(rng: Rng) -> Family:
    i, j, _ = lattice_edges(70, 70, 70)
    k = np.kron(np.where(rng.random((10, 10, 10)) < 0.2, 1e6, 1), np.ones((7, 7, 7))).ravel()
    return graph(70**3, i, j, 2 / (1 / k[i] + 1 / k[j]))


def strata(_: Rng) -> Family:
    i, j, axis = lattice_edges(75, 75, 75)
    return graph(75**3, i, j, 100.0**-axis)


def elastic_beam(_: Rng) -> Family:
    mesh = skfem.MeshHex.init_tensor(np.linspace(0, 4, 65), *[np.linspace(0, 1, 21)] * 2)
    return solid(mesh, skfem.ElementHex1())


def elastic_sheet(rng: Rng) -> Family:
    return Family(solid(jittered(300, rng), skfem.ElementTriP1()).a)


def thin_shell(_: Rng) -> Family:
    flat = skfem.MeshHex.init_tensor(np.linspace(0, 2, 81), np.linspace(0, 2, 81), np.array([1, 1.01]))
    x, angle, radius = flat.p
    curved = skfem.MeshHex(np.array([x, radius * np.cos(angle), radius * np.sin(angle)]), flat.t)
    return solid(curved, skfem.ElementHex1())


def attachment(rng: Rng) -> Family:
    i = np.repeat(np.arange(1, 300_000), 3)
    return graph(300_000, i, (i * rng.random(len(i)) ** 2).astype(int), 1.0)


def tree(rng: Rng) -> Family:
    i = np.arange(1, 500_000)
    return graph(500_000, i, np.maximum(0, i - rng.geometric(0.02, len(i))), rng.lognormal(0, 1, len(i)))


def nearest_neighbours(rng: Rng) -> Family:
    points = rng.random((200_000, 3))
    distance, j = KDTree(points).query(points, 7)
    weight = np.exp(-((distance / distance.mean()) ** 2))
    return graph(200_000, np.repeat(np.arange(200_000), 7), j.ravel(), weight.ravel())


def percolation(rng: Rng) -> Family:
    i, j, _ = lattice_edges(700, 700)
    is_open = rng.random(len(i)) < 0.53
    return graph(700**2, i[is_open], j[is_open], 1.0)


FAMILIES: dict[str, Callable[[Rng], Family]] = {
    make.__name__: make
    for make in (
        *(quadratic_triangles, cubic_triangles, quadratic_tetrahedra, hexahedra, boundary_layer),
        *(shuffled, rescaled, inclusions, strata, elastic_beam, elastic_sheet, thin_shell),
        *(attachment, tree, nearest_neighbours, percolation),
    )
}
