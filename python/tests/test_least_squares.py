import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator, lsmr

import conjugo

N = 60
A = sp.vstack([sp.diags([-1.0, 1.0], [0, 1], (N - 1, N)), sp.eye(N)]).tocsr()
B = np.sin(np.arange(2 * N - 1.0))


def chain(x):
    return A @ (x + 0.1 * x**3) - B


def slopes(x):
    return A @ sp.diags(1 + 0.3 * x**2)


@pytest.mark.parametrize(
    "form", [{}, {"jac_sparsity": A}, {"jac": slopes}, {"jac": lambda x: aslinearoperator(slopes(x))}]
)
@pytest.mark.parametrize("extra", [{}, {"bounds": (-0.2, 0.3)}, {"loss": "soft_l1", "f_scale": 0.3}])
def test_every_form_of_jacobian_agrees_with_scipy(form, extra):
    right = scipy.optimize.least_squares(chain, np.zeros(N), ftol=1e-15, xtol=1e-15, gtol=1e-13, **extra)
    found = conjugo.least_squares(chain, np.zeros(N), **form, **extra)
    assert found.success, found.message
    assert found.cost == pytest.approx(right.cost, rel=1e-9)


def test_linear_least_squares_with_damping():
    right = lsmr(A, B, 0.5, atol=1e-14, btol=1e-14)[0]
    assert conjugo.linear_least_squares(A, B, 0.5).x == pytest.approx(right, abs=1e-7)


def test_curve_fit_agrees_with_scipy():
    t = np.linspace(0, 4, 50)
    call = (lambda t, a, b: a * np.exp(-b * t)), t, 2 * np.exp(-t) + 0.05 * np.sin(40 * t), None, 1 + t
    for found, right in zip(conjugo.curve_fit(*call), scipy.optimize.curve_fit(*call), strict=True):
        assert found == pytest.approx(right, rel=1e-4)


def test_wrong_sizes_and_exceptions_reach_the_caller():
    with pytest.raises(ValueError, match="shape"):
        conjugo.least_squares(chain, np.zeros(N), lambda x: np.eye(2))
    with pytest.raises(ZeroDivisionError):
        conjugo.least_squares(lambda x: [1 / int(x[0] == 1)], [1.0])
