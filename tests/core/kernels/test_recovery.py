"""Automatically tuned curves and their bands against planted truth."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special

from xpcf.core.kernels import METHODS, Tuning, estimate_curve

GRID = np.linspace(-1, 1, 21)
POSTER = GRID**2 - 0.3
SINGLE, DOUBLE = ("skpv", "spmmr"), ("kpv", "pmmr")


def error(method, data, truth, at=GRID):
    return np.mean((estimate_curve(method, data, confidence=None).predict(at) - truth) ** 2)


def poster_error(draw, method, **options):
    return np.median([error(method, draw.poster(seed, **options), POSTER) for seed in range(3)])


@pytest.mark.parametrize("method", SINGLE + DOUBLE)
def test_bridges_remove_the_bias_of_a_noisy_proxy(draw, method):
    assert poster_error(draw, method) < 0.01


@pytest.mark.parametrize("method", SINGLE)
def test_a_deterministic_outcome_makes_up_for_a_poor_proxy(draw, method):
    assert poster_error(draw, method, proxy_noise=0.3) < 0.15


@pytest.mark.parametrize("noise", [0.1, 0.5, 2, 30])
def test_outcome_noise_never_makes_skpv_worse_than_no_adjustment(draw, noise):
    unadjusted = poster_error(draw, "unadjusted", outcome_noise=noise)
    assert poster_error(draw, "skpv", outcome_noise=noise) <= unadjusted * (1 + 1e-6)


def test_the_safeguard_says_when_it_holds_an_overshooting_bridge_back(draw):
    data = draw.gaussian(0, 1000, outcome_noise=1.0)
    held = estimate_curve("skpv", data, confidence=None)
    exact = estimate_curve("skpv", data, tuning=Tuning(regularization={"anchor": 0}))
    held_error, exact_error = (
        np.mean((c.predict(GRID) - np.sin(GRID)) ** 2) for c in (held, exact)
    )
    assert held_error < error("unadjusted", data, np.sin(GRID)) < exact_error
    assert "anchor" in held.note
    assert not estimate_curve("skpv", draw.poster(0), confidence=None).note


@pytest.mark.parametrize("method", DOUBLE)
def test_two_proxies_allow_for_noise_in_everything(draw, method):
    data, truth = draw.gaussian(0, 5000, proxy_noise=0.7), np.sin(GRID)
    assert error(method, data, truth) < 0.003 < 0.01 < error("backdoor", data, truth)


@pytest.mark.parametrize("method", ["backdoor", *SINGLE])
def test_a_confounder_may_change_the_size_of_the_effect(draw, method):
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, 1000)
    a, w = special.erf(u) + rng.normal(0, 0.3, 1000), np.exp(u) + rng.normal(0, 0.05, 1000)
    data = draw.data(a, (1 + a / 2) * (u + 1) + np.sin(2 * a), w)
    assert error(method, data, 1 + GRID / 2 + np.sin(2 * GRID)) < 0.008


def test_one_extreme_treatment_does_not_flatten_the_curve(draw):
    data = draw.gaussian(0, 400, effect=lambda a: np.sin(2 * a), outcome_noise=0.2)
    data = replace(data, treatment=np.append(1e3, data.treatment[1:]))
    assert error("backdoor", data, np.sin(2 * GRID)) < 0.02


def test_a_proxy_of_many_noisy_dimensions(draw):
    data, rng = draw.poster(0, n=500), np.random.default_rng(1)
    pixels = np.exp(-((data.second_proxy - np.linspace(-1, 1, 30)) ** 2) / 0.3)
    data = replace(data, proxy=pixels + 0.2 * rng.standard_normal(pixels.shape))
    assert error("skpv", data, POSTER) < 0.1 < 0.4 < error("unadjusted", data, POSTER)


def test_the_back_door_finds_a_nonlinear_confounder_spread_over_a_field(draw):
    rng = np.random.default_rng(0)
    amplitudes = 1 / np.arange(1, 61)
    scores = rng.standard_normal((480, 60)) * amplitudes
    z = scores @ rng.standard_normal(60)
    z = (z - z.mean()) / z.std()
    a = z + rng.standard_normal(480)
    y = a**2 / 2 + z + (z**2 - 1) / 2 + 0.5 * rng.standard_normal(480)
    data = draw.data(a, y, scores, linear=scores, leading=scores[:, :1])
    at = 2.5 * GRID
    assert (
        error("backdoor", data, at**2 / 2, at)
        < 0.03
        < 0.5
        < error("unadjusted", data, at**2 / 2, at)
    )


@pytest.mark.parametrize("method", METHODS)
def test_controls_are_adjusted_for(draw, method):
    rng = np.random.default_rng(0)
    season, covariate = np.sin(np.arange(600) * np.pi / 6), rng.standard_normal(600)
    a = season + covariate + rng.standard_normal(600)
    y = a + 5 * season + covariate + 0.1 * rng.standard_normal(600)
    controls = np.column_stack([season, covariate])
    data = draw.data(a, y, *rng.standard_normal((2, 600)), controls=controls, nuisance=1)
    low, high = estimate_curve(method, data, confidence=None).predict([-1, 1])
    assert (high - low) / 2 == pytest.approx(1.5 if method == "unadjusted" else 1, abs=0.08)


@pytest.mark.parametrize("method", SINGLE)
def test_single_proxy_control_of_a_binary_treatment(draw, method):
    """The setting of Park et al.: the untreated outcome itself is the confounder."""
    rng = np.random.default_rng(0)
    untreated = rng.standard_normal(6000)
    a = 1.0 * (rng.uniform(size=6000) < special.expit(1.5 * untreated))
    y = untreated + 2 * a
    data = draw.data(a, y, untreated + 0.6 * rng.standard_normal(6000))
    truth = untreated.mean() + np.array([0, 2])
    np.testing.assert_allclose(estimate_curve(method, data).predict([0, 1]), truth, atol=0.06)
    assert error("backdoor", data, truth, [0, 1]) > 0.15**2


def test_discrete_levels_match_a_regression_on_indicators(draw):
    rng = np.random.default_rng(0)
    a = rng.choice([0.0, 1.0, 5.0], 300)
    y = np.cos(a) + (1 + a) * rng.standard_normal(300)
    curve = estimate_curve("unadjusted", draw.data(a, y, a, steps=np.arange(300) * 10_000))
    expected = sm.OLS(y, 1.0 * (a[:, None] == [0, 1, 5])).fit(cov_type="HC2", use_t=True)
    np.testing.assert_array_equal(curve.levels, [0, 1, 5])
    np.testing.assert_allclose(curve.predict(curve.levels), expected.params)
    np.testing.assert_allclose(
        np.transpose(curve.band(curve.levels)), expected.conf_int(), atol=2e-3
    )
    assert curve.predict(3) == pytest.approx(expected.params[1:].mean())
    assert np.isnan(curve.predict([-1, 6])).all()


def test_distance_from_a_deterministic_outcome_ignores_the_season(draw):
    data = draw.gaussian(0, 1000, effect=np.negative, outcome_noise=0.0)
    noise = np.random.default_rng(1).uniform(-0.5, 0.5, 1000)
    season = np.sin(np.arange(1000) * np.pi / 6)
    noisy = replace(data, outcome=data.outcome + noise + 20 * season, controls=season[:, None])
    curve = estimate_curve("skpv", noisy, confidence=None)
    assert curve.residual_share == pytest.approx(
        noise.var() / (data.outcome + noise).var(), rel=0.1
    )
    assert curve.noise_bound == pytest.approx(0.5, abs=0.1)
    assert estimate_curve("skpv", data, confidence=None).noise_bound < 1e-3


@pytest.mark.parametrize(("persistence", "gaps"), [(0.0, False), (0.8, True)])
def test_back_door_bands_cover_without_being_idle(draw, persistence, gaps):
    scores = []
    for seed in range(25):
        data = draw.gaussian(seed, 400, persistence=persistence)
        kept = data.steps % 12 < (6 if gaps else 12)
        series = (values[kept] for values in (data.treatment, data.outcome, data.proxy))
        curve = estimate_curve("backdoor", draw.data(*series, steps=data.steps[kept]))
        lower, upper = curve.band(2 * GRID)
        scores.append((2 * np.sin(2 * GRID) - lower - upper) / (upper - lower))
    assert np.mean(np.abs(scores) <= 1) >= 0.88
    # An exact 95% band is 1.96 standard errors wide on each side.
    assert 0.35 < np.std(scores) < 0.65
