"""The short-record estimator, against dense formulas and planted effects."""

from dataclasses import astuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from xpcf.core.regression import shrinkage
from xpcf.core.regression.shrinkage import weigh

NU = 40
ENERGY = np.arange(1.0, NU + 1) ** -2


def local_driver(seed, energy=ENERGY):
    """An effect of 0.5 under a strong driver that is a random pattern of the field."""
    driver, first, second = np.random.default_rng(seed).standard_normal((3, len(energy)))
    driver *= np.sqrt(energy / energy.mean())
    x = driver + 0.7 * first
    return x, 0.5 * x - 1.5 * driver + 0.5 * second


def textbook(x, y):
    slope = x @ y / (x @ x)
    return slope, np.sqrt(np.sum((y - slope * x) ** 2) / (len(x) - 1) / (x @ x)), len(x) - 1


def entry(result, rank=-1):
    return result.value[rank], result.stderr[rank], result.dof[rank]


@pytest.mark.parametrize("k", [0, 3, NU])
def test_the_path_starts_at_least_squares(k):
    x, y = local_driver(0)
    result = weigh(x, y, ENERGY * (np.arange(NU) < k))
    assert len(result.value) == len(result.stderr) == len(result.dof) == k + 1
    assert_allclose(entry(result, 0), textbook(x, y))
    assert_allclose(result.treatment_kept[k:], 1)


@pytest.mark.parametrize("rank", [4, NU])
def test_the_path_matches_integration_of_the_dense_likelihood(monkeypatch, rank):
    ratios, correlations = np.array([1.0, 5.0]), np.array([-0.9, 0.0])
    small = {"RATIOS": ratios, "CORRELATIONS": correlations, "POWERS": np.ones(1)}
    small |= {f"{name[:-1]}_PRIOR": np.ones(len(values)) for name, values in small.items()}
    for name, value in (small | {"SLACK": 0, "STANDOUTS": 0}).items():
        monkeypatch.setattr(shrinkage, name, value)
    x, y = local_driver(1)
    shape = np.diag(ENERGY / ENERGY.mean() * (np.arange(NU) < rank))
    effects, sx, sy = np.meshgrid(
        np.linspace(-1.5, 2, 100), *[np.geomspace(0.25, 2.5, 50)] * 2, indexing="ij"
    )
    # The stacked pair (x / sx, (y - effect * x) / sy) is a combination of three fixed vectors.
    basis = np.array([[x, 0 * x], [0 * x, y], [0 * x, x]]).reshape(3, -1)
    mix, log = np.stack([1 / sx, 1 / sy, -effects / sy], axis=-1), []
    for a, b, rho in np.broadcast(*np.ix_(ratios, ratios, correlations)):
        shared = rho * np.sqrt(a * b)
        covariance = np.kron([[a, shared], [shared, b]], shape) + np.eye(2 * NU)
        squares = np.sum(mix @ (basis @ np.linalg.solve(covariance, basis.T)) * mix, axis=-1)
        log.append(-(squares + np.linalg.slogdet(covariance)[1]) / 2 - NU * np.log(sx * sy))
    posterior = np.exp(log - np.max(log)).sum(axis=0)
    mean = np.average(effects, weights=posterior)
    spread = np.sqrt(np.average((effects - mean) ** 2, weights=posterior))
    value, stderr, dof = entry(weigh(x, y, ENERGY), rank)
    assert value == pytest.approx(mean, abs=0.1 * spread)
    assert stderr * stats.t.std(dof) == pytest.approx(spread, rel=0.1)


def test_scales_signs_and_added_effects_carry_through():
    x, y = local_driver(2)
    signs = np.random.default_rng(0).choice([-1, 1], NU)
    old, new = weigh(x, y, ENERGY), weigh(1e-9 * signs * x, -1e6 * signs * (y + 3 * x), 7 * ENERGY)
    assert_allclose(new.value, -1e15 * (old.value + 3))
    assert_allclose(new.stderr, 1e15 * old.stderr)
    assert_allclose(new.outcome_kept, old.outcome_kept)
    assert_allclose([old.weights @ y, old.weights @ x], [old.value[-1], 1])


def test_a_strong_local_driver_is_covered():
    results = [weigh(*local_driver(seed), ENERGY) for seed in range(30)]
    value, stderr, dof = np.transpose([entry(result) for result in results])
    assert np.mean([result.value[0] for result in results]) < 0
    assert value.mean() == pytest.approx(0.5, abs=0.12)
    assert np.mean(abs(value - 0.5) < stats.t.ppf(0.975, dof) * stderr) >= 0.9


def test_an_unrelated_field_costs_little():
    pairs = np.random.default_rng(3).standard_normal((10, 2, 70))
    stderr = np.mean([weigh(x, y, np.arange(1.0, 71) ** -2).stderr for x, y in pairs], axis=0)
    assert stderr[-1] < 1.15 * stderr[0]


@pytest.mark.parametrize("modes", [[0], [11], [4, 17]])
def test_single_modes_are_adjusted_for_as_if_known(modes):
    x, noise = np.random.default_rng(4).standard_normal((2, NU))
    x[modes], noise[modes] = 8, -8
    y = 0.5 * x + noise
    result = weigh(x, y, ENERGY)
    slope, stderr, _ = textbook(np.delete(x, modes), np.delete(y, modes))
    assert result.value[-1] == pytest.approx(slope, abs=0.5 * stderr)
    assert result.stderr[-1] == pytest.approx(stderr, rel=0.25)
    assert result.treatment_kept[modes].max() < 0.05 < np.delete(result.treatment_kept, modes).min()


def test_a_mode_fades_out_without_a_jump():
    x, y = np.random.default_rng(5).standard_normal((2, NU))
    mode = np.eye(NU)[11]
    values = [weigh(x + s * mode, y - s * mode, ENERGY).value[-1] for s in np.linspace(1, 6, 21)]
    assert np.abs(np.diff(values)).max() < 0.05


def test_a_flat_spectrum_cannot_rule_out_confounding():
    x, y = np.random.default_rng(6).standard_normal((2, NU))
    result = weigh(x, y, np.ones(NU))
    assert result.value[-1] == pytest.approx(result.value[0], abs=0.1 * result.stderr[0])
    assert result.stderr[-1] > 2 * result.stderr[0]


@pytest.mark.parametrize("case", ["exact", "constant", "within the field", "eight coordinates"])
def test_extreme_series_give_finite_answers(case):
    energy = ENERGY[:8] if case == "eight coordinates" else ENERGY * (np.arange(NU) < 3)
    x, y = local_driver(7, energy)
    x = x * (energy > 0) if case == "within the field" else x
    result = weigh(x, {"exact": 2 * x, "constant": 0 * x}.get(case, y), energy)
    assert all(np.isfinite(part).all() for part in astuple(result))
    truth = {"exact": 2, "constant": 0}.get(case, 0.5)
    assert abs(result.value[-1] - truth) <= 3 * result.stderr[-1] + 1e-12
