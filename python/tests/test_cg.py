import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator
from systems import tridiagonal

import conjugo

T = tridiagonal(40)
HERMITIAN = T + sp.diags([0.5j, 1, -0.5j], [-1, 0, 1], shape=T.shape)


@pytest.mark.parametrize("form", [sp.csr_array, aslinearoperator, lambda a: a.toarray()])
@pytest.mark.parametrize("a", [T, T.astype(np.float32), HERMITIAN, HERMITIAN.astype(np.complex64)])
def test_the_answer_has_the_type_of_the_input(a, form):
    b = (a @ np.cos(np.arange(40))).astype(a.dtype)
    x, info = conjugo.cg(form(a), b[:, None], M=sp.identity(40, a.dtype))
    assert info == 0 and x.shape == (40,) and x.dtype == a.dtype
    assert np.linalg.norm(b - a @ x) <= 1e-5 * np.linalg.norm(b)


def test_info_says_why_it_stopped():
    assert conjugo.cg(T, np.ones(40), maxiter=3, M=np.eye(40))[1] == 3
    assert conjugo.cg(-T, np.ones(40))[1] == -1
    x, info = conjugo.cg(T, np.zeros(40), np.ones(40))
    assert info == 0 and not x.any()
