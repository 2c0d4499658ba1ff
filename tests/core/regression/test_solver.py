import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from xpcf.core.arrays import orthonormal
from xpcf.core.regression.solver import Estimate, solve


@pytest.fixture(scope="module")
def problem():
    rng = np.random.default_rng(0)
    controls = sm.add_constant(rng.standard_normal((300, 6)))
    x = controls[:, 1:4] + rng.standard_normal((300, 3)) @ rng.standard_normal((3, 3))
    y = x @ rng.standard_normal((3, 5)) + (1 + abs(x[:, :1])) * rng.standard_normal((300, 5))
    return x, y, controls


def test_several_treatments_and_many_outcomes_agree_with_statsmodels(problem):
    x, y, controls = problem
    found = solve(x, y, orthonormal(controls, 2 * controls[:, :2]))
    estimate = found.estimate()
    for j, outcome in enumerate(y.T):
        model = sm.OLS(outcome, np.hstack([x, controls])).fit(cov_type="HC2")
        np.testing.assert_allclose(found.value[:, j], model.params[:3])
        np.testing.assert_allclose(found.covariance()[..., j], model.cov_params()[:3, :3])
        np.testing.assert_allclose(found.residuals[:, j], model.resid, atol=1e-10)
        np.testing.assert_allclose(estimate.stderr[:, j], model.bse[:3], rtol=0.02)
    np.testing.assert_allclose(found.leverage, model.get_influence().hat_matrix_diag)


def test_axes_that_are_absent_stay_absent(problem):
    x, y, controls = problem
    whole = solve(x[:, :1], y, orthonormal(controls)).estimate()
    for treatment, outcome, index in [
        (x[:, 0], y[:, 2], (0, 2)),
        (x[:, 0], y, 0),
        (x[:, :1], y[:, 2], (slice(None), 2)),
    ]:
        found = solve(treatment, outcome, orthonormal(controls)).estimate()
        for name, values in vars(whole[index]).items():
            np.testing.assert_allclose(getattr(found, name), values, strict=True)


def test_p_values_are_students_and_keep_their_order_after_they_underflow():
    t = np.array([0, 1.5, -4, 30, 45, 60, 200])
    logs = Estimate(t, 1, 5000).log_pvalue
    np.testing.assert_allclose(logs[:4], np.log(2) + stats.t.logsf(abs(t[:4]), 5000), atol=1e-12)
    assert np.isfinite(logs).all()
    assert (np.diff(logs) < 0).all()
