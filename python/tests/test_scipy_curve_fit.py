"""SciPy's own tests of curve_fit, which its wheel ships, with ours in its place."""

import pytest
import scipy.optimize

import conjugo

theirs = pytest.importorskip("scipy.optimize.tests.test_minpack")

# docs/least-squares.md gives the reasons.
DIFFERENT = ["test_bounds", "test_full_output", "test_gh4555", "test_pcov"]


@pytest.fixture(autouse=True)
def substitute(monkeypatch, request):
    monkeypatch.setattr(theirs, "curve_fit", conjugo.curve_fit)
    monkeypatch.setattr(scipy.optimize, "curve_fit", conjugo.curve_fit)
    if request.node.originalname in DIFFERENT:
        request.applymarker(pytest.mark.xfail(reason="differs on purpose"))


class TestCurveFit(theirs.TestCurveFit):
    pass
