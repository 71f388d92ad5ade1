import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from scipy.optimize import rosen, rosen_der, rosen_hess, rosen_hess_prod
from scipy.sparse.linalg import aslinearoperator

import conjugo

START = [-1.2, 1.0]


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"jac": rosen_der, "method": "L-BFGS-B", "options": {"maxcor": 5}},
        {"jac": rosen_der, "method": "cg", "preconditioner": np.diag([1.0, 4.0])},
        {"jac": rosen_der, "method": "newton", "hess": rosen_hess},
        {"jac": rosen_der, "method": "newton", "hess": lambda x: scipy.sparse.csr_array(rosen_hess(x))},
        {"jac": rosen_der, "method": "Newton-CG", "hess": lambda x: aslinearoperator(rosen_hess(x))},
        {"jac": rosen_der, "method": "newton-cg", "hessp": rosen_hess_prod},
    ],
)
def test_each_form_of_derivative(arguments):
    result = conjugo.minimize(rosen, START, **arguments)
    assert result.success and result.fun == rosen(result.x) and type(result.fun) is float
    np.testing.assert_allclose(result.x, 1, atol=1e-5)


@pytest.mark.parametrize("bounds", [[(None, 0.6), (None, None)], scipy.optimize.Bounds(-np.inf, 0.6)])
def test_bounds_as_scipy_takes_them(bounds):
    np.testing.assert_allclose(conjugo.minimize(rosen, [0, 0], jac=rosen_der, bounds=bounds).x, [0.6, 0.36])


def test_a_function_may_keep_or_change_its_argument():
    kept, copies, gradient = [], [], np.empty(2)

    def untidy(x):
        value, gradient[:] = rosen(x), rosen_der(x)
        if len(copies) < 9:
            kept.append(x[:1])
            copies.append(x[:1].copy())
        else:
            x[:] = np.nan
        return value, gradient

    result = conjugo.minimize(untidy, START, jac=True)
    np.testing.assert_array_equal(kept, copies)
    np.testing.assert_array_equal(result.x, conjugo.minimize(rosen, START, jac=rosen_der).x)


@pytest.mark.parametrize("error", [ValueError("mine"), KeyboardInterrupt()])
def test_an_exception_ends_the_run_and_reaches_the_caller(error):
    calls = []

    def failing(x):
        calls.append(x)
        if len(calls) == 5:
            raise error
        return rosen(x), rosen_der(x)

    with pytest.raises(type(error)) as caught:
        conjugo.minimize(failing, START, jac=True)
    assert caught.value is error and len(calls) == 5
    assert conjugo.minimize(failing, START, jac=True).success


def test_a_callback_sees_iterates_and_may_stop():
    def stop_at_three(intermediate_result):
        assert intermediate_result.fun == rosen(intermediate_result.x)
        if intermediate_result.nit == 3:
            raise StopIteration

    result = conjugo.minimize(rosen, START, jac=rosen_der, callback=stop_at_three)
    assert (result.success, result.status, result.iterations) == (False, "stopped", 3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"jac": lambda x: np.zeros(3)}, "gradient has shape"),
        ({"bounds": [(0, 1), (2, 1)]}, "crossed"),
        ({"bounds": [(0, 1)] * 3}, "pairs"),
        ({"method": "simplex"}, "method"),
        ({"method": "newton", "hess": lambda x: np.eye(3)}, "Hessian has shape"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        conjugo.minimize(rosen, START, **arguments)


def test_terms_and_streams_give_the_running_mean():
    def loss(x, batch):
        return float(np.mean((x - batch) ** 2)) / 2, x - np.mean(batch)

    schedule = {"jac": True, "step": 1, "step_decay": 1}
    shuffled = conjugo.minimize(loss, [0], terms=10, batch_size=1, passes=1, seed=3, **schedule)
    streamed = conjugo.minimize(loss, [0], batches=(np.array([i]) for i in range(10)), **schedule)
    for result in shuffled, streamed:
        assert result.x == pytest.approx([4.5]) and result.nfev == result.iterations == 10


def test_ask_and_tell_match_the_callback():
    minimizer = conjugo.Minimizer(START, method="cg")
    while (x := minimizer.ask()) is not None:
        minimizer.tell(rosen(x), rosen_der(x))
    np.testing.assert_array_equal(
        minimizer.result().x, conjugo.minimize(rosen, START, jac=rosen_der, method="cg").x
    )


def test_the_checker_names_the_wrong_component():
    assert conjugo.check_gradient(rosen, START, jac=rosen_der).success
    verdict = conjugo.check_gradient(rosen, START, jac=lambda x: rosen_der(x) * [1, 2])
    assert verdict.wrong == [1] and "gradient[1]" in verdict.message


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_array])
def test_logistic_regression_takes_any_two_labels(form):
    hours, passed = form(np.arange(1, 9)[:, None]), np.array([0, 0, 1, 0, 1, 0, 1, 1])
    for labels in passed, 5 * passed - 9, np.array(["no", "yes"])[passed]:
        result = conjugo.logistic_regression(hours, labels, l2=0)
        np.testing.assert_allclose([*result.x, result.fun], [0.5940844, -2.6733796, 4.2247905], atol=1e-6)


def test_a_valley_with_no_end_is_not_a_minimum():
    def valley(x):
        across = x[0] - x[1]
        return 1e8 * across**4 + x[0], np.array([4e8 * across**3 + 1, -4e8 * across**3])

    assert not conjugo.minimize(valley, [10.0, 0.0], jac=True).success


def test_separable_classes_need_a_penalty():
    x, y = np.arange(4.0)[:, None], [0, 0, 1, 1]
    assert conjugo.logistic_regression(x, y, l2=0).status == "unbounded"
    assert conjugo.logistic_regression(x, y, l2=1e-3).success


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"jac": rosen_der, "tol": 1e-9, "bounds": [(-2, 2)] * 2, "options": {"maxiter": 500, "disp": False}},
        {"jac": rosen_der, "hess": rosen_hess, "options": {"method": "newton"}},
        {"jac": rosen_der, "hessp": rosen_hess_prod, "options": {"method": "newton-cg"}},
    ],
)
def test_it_serves_as_a_method_of_scipy(arguments):
    seen = []
    result = scipy.optimize.minimize(rosen, START, method=conjugo.minimize, callback=seen.append, **arguments)
    assert result.success and len(seen) == result.nit
    np.testing.assert_allclose(result.x, 1, atol=1e-5)


def test_scipy_may_pass_it_arguments_and_drive_it():
    def shifted(x, shift):
        return rosen(x - shift), rosen_der(x - shift)

    local = {"args": (2.0,), "jac": True, "method": conjugo.minimize}
    np.testing.assert_allclose(scipy.optimize.minimize(shifted, START, **local).x, 3)
    np.testing.assert_allclose(scipy.optimize.basinhopping(shifted, START, 2, minimizer_kwargs=local).x, 3)


def test_results_hold_the_gradient_at_their_point():
    minimizer = conjugo.Minimizer(START)
    assert np.isnan(minimizer.result().jac).all()
    for _ in range(7):
        x = minimizer.ask()
        minimizer.tell(rosen(x), rosen_der(x))
    for result in minimizer.result(), conjugo.minimize(rosen, START, jac=rosen_der, maxiter=4):
        np.testing.assert_array_equal(result.jac, rosen_der(result.x))
