"""A clamped beam sags under its own weight. Prints the seconds of the solve, then some displacements."""

import sys
import time

import numpy as np
import skfem
from skfem.models.elasticity import lame_parameters, linear_elasticity

across = np.linspace(0, 1, int(sys.argv[1]))
mesh = skfem.MeshTet.init_tensor(np.linspace(0, 3, 3 * len(across)), across, across)
basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementTetP1()), intorder=1)
K = linear_elasticity(*lame_parameters(2e5, 0.3)).assemble(basis)
f = skfem.LinearForm(lambda v, _: -v[2]).assemble(basis)
clamped = basis.get_dofs(lambda x: x[0] == 0)

start = time.perf_counter()
u = skfem.solve(*skfem.condense(K, f, D=clamped))
print(time.perf_counter() - start, *u[::97])
