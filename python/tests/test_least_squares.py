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


def test_a_model_may_return_any_array_and_keep_its_parameters():
    t, seen = np.arange(5.0), []

    def line(t, a, b):
        seen.append((a, float(a)))
        return list(a + b * t)

    assert conjugo.curve_fit(line, t, 1 + 2 * t + 0.1 * (-1) ** t)[0] == pytest.approx([1.02, 2])
    assert all(type(a) is np.float64 and a == copy for a, copy in seen)


def test_a_model_that_changes_shape_or_turns_complex_is_refused():
    t = np.arange(5.0)
    with pytest.raises(ValueError, match="shape"):
        conjugo.curve_fit(lambda t, a: a * t[: 5 if a == 1 else 4], t, 2 * t)
    with pytest.raises(TypeError, match="complex"):
        conjugo.curve_fit(lambda t, a: a * t if a == 1 else 1j * t, t, 2 * t)


def test_an_ill_conditioned_fit_has_the_right_covariance():
    t = np.linspace(1, 2, 40)
    powers, y = np.vander(t, 6), np.sin(9 * t)
    _, covariance = conjugo.curve_fit(lambda t, *p: np.polyval(p, t), t, y, np.ones(6), absolute_sigma=True)
    assert covariance == pytest.approx(np.linalg.pinv(powers) @ np.linalg.pinv(powers).T, rel=1e-4)


@pytest.mark.parametrize("shape", [(6, 12), (4003, 12), (9001, 30), (900_000, 5)])
def test_a_dense_fit_of_any_height_agrees_with_lapack(shape):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal(shape), rng.standard_normal(shape[0])
    a[: shape[0] // 2, 1] = 0
    fit = conjugo.least_squares(lambda x: a @ x - b, np.zeros(shape[1]), lambda x: a)
    assert fit.success and fit.rank == min(shape)
    np.testing.assert_allclose(a @ fit.x, a @ np.linalg.lstsq(a, b, rcond=None)[0], atol=1e-10)
    if shape[0] > shape[1]:
        np.testing.assert_allclose(
            a.T @ a @ fit.covariance, fit.residual_variance * np.eye(shape[1]), atol=1e-10
        )
