"""The solver, against statsmodels and dense formulas."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg, stats
from statsmodels.sandbox.regression.gmm import IV2SLS
from worlds import remembered

from xpcf.core.fixed_effects import FixedEffects
from xpcf.core.regression.autoregression import Autoregression
from xpcf.core.regression.design import Design
from xpcf.core.regression.projection import Projection
from xpcf.core.regression.solver import Estimate, Solver, by_rank, one_by_one, solve

N = 300


@pytest.fixture(scope="module")
def problem():
    rng = np.random.default_rng(0)
    controls = sm.add_constant(rng.standard_normal((N, 6)))
    x = controls[:, 1:4] + rng.standard_normal((N, 3)) @ rng.standard_normal((3, 3))
    y = x @ rng.standard_normal((3, 5)) + (1 + abs(x[:, :1])) * rng.standard_normal((N, 5))
    return x, y, controls


def design_of(controls, **more):
    return replace(Design.of(controls, np.arange(len(controls))), **more)


def correlation(covariance):
    sizes = np.sqrt(covariance.diagonal())
    return covariance / np.outer(sizes, sizes)


def dense_variance(regressors, y):
    """HC2 for the first coefficient, and what uneven noise hides from it."""
    weights = np.linalg.pinv(regressors)
    hat = regressors @ weights
    h, residuals = hat.diagonal(), y - hat @ y
    noise, even = residuals**2 / (1 - h), residuals @ residuals / (len(y) - h.sum())
    return weights[0] ** 2 @ noise, max(weights[0] ** 2 * h / (1 - h) @ (noise - even), 0)


def test_several_treatments_and_many_outcomes_agree_with_statsmodels(problem):
    x, y, controls = problem
    found = solve(design_of(np.c_[controls, 2 * controls[:, :2]]), x, y)
    for j, outcome in enumerate(y.T):
        model, each = sm.OLS(outcome, np.c_[x, controls]).fit(cov_type="HC2"), found[j]
        assert_allclose(each.value, model.params[:3])
        assert_allclose(each.estimate.stderr, model.bse[:3], rtol=0.02)
        covariance = each.influence @ each.influence.T
        assert_allclose(correlation(covariance), correlation(model.cov_params()[:3, :3]))


def test_axes_that_are_absent_stay_absent(problem):
    x, y, controls = problem
    whole = solve(design_of(controls), x[:, :1], y).estimate
    for treatment, outcome, index in [
        (x[:, 0], y[:, 2], (2, 0)),
        (x[:, 0], y, (slice(None), 0)),
        (x[:, :1], y[:, 2], 2),
    ]:
        found = solve(design_of(controls), treatment, outcome).estimate
        for name, values in vars(whole[index]).items():
            assert_allclose(getattr(found, name), values, strict=True)


def test_a_contrast_across_outcomes_is_the_regression_of_their_difference(problem):
    x, y, controls = problem
    both = solve(design_of(controls), x[:, 0], y[:, :2])
    model = sm.OLS(y[:, 0] - y[:, 1], np.c_[x[:, 0], controls]).fit(cov_type="HC2")
    contrast = (both[0] - both[1]).estimate
    assert contrast.value == pytest.approx(model.params[0])
    assert contrast.stderr == pytest.approx(model.bse[0], rel=0.02)


@pytest.mark.parametrize("count", [2, 4])
def test_instruments_give_two_stage_least_squares(problem, count):
    rng, controls = np.random.default_rng(1), problem[2]
    z, (hidden, own, noise) = rng.standard_normal((N, count)), rng.standard_normal((3, N))
    x = z @ rng.uniform(-1, 1, (count, 2)) + (hidden + own)[:, None] + rng.standard_normal((N, 2))
    y = x @ [0.5, -1] + 3 * hidden + own + noise
    found = solve(design_of(controls), x, y, z, own=own[:, None, None]).estimate
    regressors, instruments = np.c_[x, own, controls], np.c_[z, own, controls]
    assert_allclose(found.value, IV2SLS(y, regressors, instruments).fit().params[:2])
    predicted = instruments @ np.linalg.lstsq(instruments, regressors)[0]
    weights = np.linalg.pinv(predicted)
    noise = (y - regressors @ weights @ y) ** 2 / (1 - np.diag(predicted @ weights))
    assert_allclose(found.stderr, np.sqrt(weights[:2] ** 2 @ noise), rtol=0.01)
    assert (abs(found.value - [0.5, -1]) < 2.5 * found.stderr).all()


@pytest.mark.parametrize("gaps", [0.01, 0.2], ids=["fewer than controls", "more"])
def test_each_outcome_has_its_own_controls_and_samples(problem, gaps):
    x, y, controls = problem
    rng = np.random.default_rng(2)
    own, present = y[:, None] + rng.standard_normal((N, 2, 5)), rng.random((N, 5)) > gaps
    found = solve(design_of(controls), x[:, 0], y, own=own, present=present).estimate
    for j, rows in enumerate(present.T):
        regressors = np.c_[x[:, 0], own[..., j], controls][rows]
        assert found.value[j] == pytest.approx(np.linalg.lstsq(regressors, y[rows, j])[0][0])
        assert found.stderr[j] ** 2 == pytest.approx(sum(dense_variance(regressors, y[rows, j])))


def test_samples_can_be_dropped_without_a_new_factoring(problem):
    x, y, controls = problem
    own, kept = y[::-1, None].T, np.ones(N, bool)
    solver = Solver.of(design_of(controls), x, own=own)
    for sample in (N - 1, N - 2, 17):
        solver, kept[sample] = solver.without(sample), False
        found = solver(y.T).estimate
        fresh = solve(design_of(controls[kept]), x[kept], y[kept], own=own.T[kept]).estimate
        for name in ("value", "stderr", "dof"):
            assert_allclose(getattr(found, name), getattr(fresh, name), rtol=1e-8)


def test_a_sample_that_a_control_rests_on_is_not_dropped_so(problem):
    x, _, controls = problem
    assert Solver.of(design_of(np.c_[controls, np.arange(N) == 5]), x).without(5) is None


def test_treatments_one_by_one(problem):
    x, y, controls = problem
    found = one_by_one(design_of(controls), x, y[:, 0])
    for i, each in enumerate(x.T):
        alone = solve(design_of(controls), each, y[:, 0]).estimate
        assert_allclose([found.value[i], found.stderr[i]], [alone.value, alone.stderr])


def test_an_ensembles_gaps_are_as_good_as_left_out():
    rng, (member, period) = np.random.default_rng(4), np.divmod(np.arange(20 * 240), 240)
    columns = np.c_[np.eye(12)[period % 12], period]
    x, *y = remembered(rng.standard_normal((4800, 9))).T + np.sin(period / 30) + member
    y, present = np.transpose(y) + x[:, None], rng.random((4800, 8)) > 0.03
    design = Design.of(
        np.ones((4800, 1)), period + 5000 * member, FixedEffects(columns, member, period, period)
    )
    found = solve(design, x, y, present=present).estimate
    for j, rows in enumerate(present.T):
        exact = solve(design.take(rows), x[rows], y[rows, j]).estimate
        assert found.value[j] == pytest.approx(exact.value, abs=0.02 * exact.stderr)
        assert found.stderr[j] == pytest.approx(exact.stderr, rel=0.01)


def test_the_variance_that_many_controls_hide_is_restored():
    rng = np.random.default_rng(3)
    controls, x = sm.add_constant(rng.standard_normal((80, 30))), rng.standard_normal(80)
    y = x**2 * rng.standard_normal(80)
    plain, hidden = dense_variance(np.c_[x, controls], y)
    assert hidden > 0.1 * plain
    assert solve(design_of(controls), x, y).estimate.stderr ** 2 == pytest.approx(plain + hidden)


def test_whitening_is_generalised_least_squares_and_pays_for_its_lags(problem):
    x, y, controls = (each[:60] for each in problem)
    design = design_of(controls, whitening=Autoregression.at(np.array([0.6, 0.0]), np.arange(60)))
    found = solve(design, x[:, 0], y[:, 0]).estimate
    model = sm.GLS(y[:, 0], np.c_[x[:, 0], controls], linalg.toeplitz(0.6 ** np.arange(60)))
    assert found.value == pytest.approx(model.fit().params[0])
    variance = sum(dense_variance(model.wexog, model.wendog))
    assert found.stderr**2 == pytest.approx(variance * (1 + 4 * 2 / (60 - 8)))


def test_noisy_components_solve_the_corrected_normal_equations_at_every_rank(problem):
    x, y, controls = problem
    components, noise = controls[:, 2:], np.array([40.0, 60, 30, 50])
    design = design_of(controls[:, :1], earlier=controls[:, 1:2], noise=noise)
    path = list(by_rank(replace(design, components=components), x[:, 0], y[:, 0]))
    assert len(path) == 6
    for rank, found in enumerate(path):
        regressors = np.c_[x[:, 0], controls[:, : 2 + rank]]
        errors = np.diag(np.r_[0, 0, noise, 0, 0][: 3 + rank])
        weights = np.linalg.solve(regressors.T @ regressors - errors, regressors.T)
        assert found.value == pytest.approx(weights[0] @ y[:, 0])
        residuals = y[:, 0] - regressors @ weights @ y[:, 0]
        assert found.stderr == pytest.approx(np.linalg.norm(weights[0] * residuals), rel=0.04)
        alone = solve(replace(design, components=components[:, :rank]), x[:, 0], y[:, 0]).estimate
        assert_allclose([found.stderr, found.dof], [alone.stderr, alone.dof])


def test_an_ensemble_has_fixed_effects_and_errors_clustered_by_time_step():
    rng, (member, period) = np.random.default_rng(4), np.divmod(np.arange(6 * 200), 200)
    x, y = remembered(rng.standard_normal((6, 2, 200)), 0.9).transpose(1, 0, 2).reshape(2, -1)
    fixed = FixedEffects(np.ones((1200, 1)), member, period, period)
    found = solve(Design.of(np.ones((1200, 1)), period + 5000 * member, fixed), x, y).estimate
    model = sm.OLS(y, np.c_[x, np.eye(6)[member, 1:], np.eye(200)[period]])
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": period, "use_correction": False})
    assert found.value == pytest.approx(clustered.params[0])
    assert found.stderr == pytest.approx(clustered.bse[0], rel=0.02)
    assert found.stderr > 1.1 * model.fit(cov_type="HC2").bse[0]


@pytest.mark.parametrize(("in_x", "in_y"), [(0.8, 0.8), (0.8, 0), (0, 0.8)])
def test_errors_allow_for_persistence_without_whitening(in_x, in_y):
    rng, ratios = np.random.default_rng(5), []
    for _ in range(10):
        x = remembered(rng.standard_normal(N), in_x)
        y = remembered(rng.standard_normal((N, 50)), in_y)
        found = solve(design_of(np.ones((N, 1))).with_persistence_of(x), x, y).estimate
        weights = (x - x.mean()) / x.var() / N
        exact = weights @ linalg.toeplitz(in_y ** np.arange(N)) @ weights / (1 - in_y**2)
        ratios.append(np.mean(found.stderr**2) / exact)
    assert 0.9 < np.mean(ratios) < 1.3


def test_the_bias_over_lags_follows_the_hat_matrix():
    controls = sm.add_constant(remembered(np.random.default_rng(6).standard_normal((60, 5))))
    hat = controls @ np.linalg.pinv(controls)
    first, second = (np.trace(hat, lag) / (60 - 6) for lag in (1, 2))
    weights = Projection.of(design_of(controls)).lag_weights(2)[:, 0]
    assert_allclose(weights, [1, first, second + first**2])
    assert first > 0.05


def test_p_values_are_students_and_keep_their_order_after_they_underflow():
    t = np.array([0, 1.5, -4, 30, 45, 60, 200])
    logs = Estimate(t, 1, 5000).log_pvalue
    np.testing.assert_allclose(logs[:4], np.log(2) + stats.t.logsf(abs(t[:4]), 5000), atol=1e-12)
    assert np.isfinite(logs).all()
    assert (np.diff(logs) < 0).all()


def test_controls_that_are_empty_or_of_any_size_change_nothing():
    x, y, c = np.random.default_rng(0).standard_normal((3, 200))
    design = Design.of(np.ones((200, 1)), np.arange(200))
    odd = np.c_[0 * c, np.full(200, 1e-17), 1e12 * c, np.full(200, 3e-16)]
    plain, found = (solve(design, x, y, own=each[..., None]).estimate for each in (c[:, None], odd))
    assert (found.value, found.stderr) == pytest.approx((plain.value, plain.stderr))
