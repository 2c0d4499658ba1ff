"""Contrasts and the test of a straight line, against least squares and planted curves."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from xpcf.core.kernels import estimate_curve

DIFFERENCE, ASYMMETRY = np.array([1.0, -1.0]), np.array([1.0, 1.0, -2.0])


def spline_of(data, method="backdoor"):
    return estimate_curve(method, data, confidence=None).spline


def test_a_contrast_of_levels_is_welchs_test(draw):
    rng = np.random.default_rng(0)
    treated = rng.random(400) < 0.3
    outcome = 0.4 * treated + rng.standard_normal(400) * (1 + treated)
    spline = spline_of(draw.data(1.0 * treated, outcome, outcome), "unadjusted")
    found = spline.contrast(np.array([[1.0], [0.0]]), DIFFERENCE)
    welch = stats.ttest_ind(outcome[treated], outcome[~treated], equal_var=False)
    assert found.value == pytest.approx(outcome[treated].mean() - outcome[~treated].mean())
    assert found.value / found.stderr == pytest.approx(welch.statistic, rel=0.01)
    assert np.isnan(spline.linearity)


def test_the_test_of_three_levels_is_a_robust_score_test(draw):
    rng = np.random.default_rng(1)
    x = rng.integers(-1, 2, 2000).astype(float)
    y = x + 0.1 * x**2 + rng.standard_normal(2000) * (2 + x)
    bend, left = (v - np.polyval(np.polyfit(x, v, 1), x) for v in (x**2, y))
    expected = stats.chi2.sf((bend @ left) ** 2 / np.sum((bend * left) ** 2), 1)
    found = spline_of(draw.data(x, y, y), "unadjusted").linearity
    assert found == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("effect", [np.abs, np.tanh, lambda a: np.cos(4 * a)])
def test_a_kink_a_saturation_and_many_turns_are_found(draw, effect):
    assert spline_of(draw.gaussian(0, 500, effect, persistence=0.7)).linearity < 1e-3


def test_a_confounder_that_bends_is_not_taken_for_a_bend(draw):
    draws = [draw.gaussian(seed, 400, lambda a: a, persistence=0.7) for seed in range(7)]
    draws = [replace(data, outcome=data.outcome + data.proxy[:, 0] ** 2) for data in draws]
    assert np.median([spline_of(data, "unadjusted").linearity for data in draws]) < 0.01
    assert np.median([spline_of(data).linearity for data in draws]) > 0.05


def test_intervals_cover_a_kink_in_persistent_noise(draw):
    values, scores = np.array([[1.5], [-1.5], [0.0]]), []
    for seed in range(16):
        data = draw.gaussian(seed, 300, lambda a: np.maximum(a, 0) / 2, 0.8, outcome_noise=1)
        found = spline_of(data).contrast(values, ASYMMETRY)
        scores.append((found.value - 0.75) / found.stderr)
    assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.4


def test_an_exact_line_is_straight(draw):
    data = draw.gaussian(0, 60)
    assert spline_of(replace(data, outcome=3 * data.treatment)).linearity == 1


def test_a_treatment_that_is_mostly_zero_has_a_spline(draw):
    data = draw.gaussian(0, 400, np.zeros_like)
    rain = np.maximum(data.treatment - 1, 0) ** 2
    spline = spline_of(replace(data, treatment=rain, outcome=data.outcome + np.sqrt(rain)))
    found = spline.contrast(np.array([[4.0], [0.0]]), DIFFERENCE)
    assert abs(found.value - 2) < 3 * found.stderr < 1
    assert spline.linearity < 0.01
