"""Which controls enter, in records so short that the second tests and the widening matter."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from worlds import remembered

from xpcf.core.arrays import orthonormal
from xpcf.core.regression import regimes
from xpcf.core.regression.candidates import Candidate, Past, modifiers
from xpcf.core.regression.design import Design
from xpcf.core.regression.effect import Regression
from xpcf.core.regression.selection import LEVEL, select
from xpcf.core.spectrum import Spectrum


def constant(n):
    return Design.of(np.ones((n, 1)), np.arange(n))


def test_a_candidate_enters_when_its_f_test_passes():
    rng, entered = np.random.default_rng(0), []
    for _ in range(40):
        first, second = rng.standard_normal((2, 200, 3))
        x = 2 * first[:, 0] + 0.2 * second[:, 0] + rng.standard_normal(200)
        offered = [Candidate.of("series", 1, first), Candidate.of("series", 2, second + first)]
        entered.append(len(select(constant(200), x[:, None], 1, False, offered)) == 2)
        full, less = (sm.OLS(x, sm.add_constant(c)).fit() for c in (np.c_[first, second], first))
        assert entered[-1] == (full.compare_f_test(less)[1] < LEVEL / 2)
    assert 5 < sum(entered) < 35


@pytest.mark.parametrize(("n", "size"), [(150, 10), (450, 40)])
def test_a_driver_in_five_pcs_brings_in_more(n, size):
    columns = np.random.default_rng(1).standard_normal((n, 81))
    offered = [Candidate.of("field", 1, columns[:, :80], 5, 10, 20, 40)]
    x = columns[:, :5].sum(axis=1) + columns[:, 80]
    assert select(constant(n), x[:, None], 1, False, offered)[0].size == size


def test_persistent_noise_passes_for_no_season_or_bend():
    shapes = 0
    for seed in range(20):
        noise = remembered(np.random.default_rng(seed).standard_normal((340, 12)), 0.95)[100:]
        x, y, vectors = noise[:, 0], noise[:, 1], orthonormal(noise[:, 2:] - noise[:, 2:].mean(0))
        spectrum = Spectrum(vectors, np.linspace(2, 1, 10), 15.0, 239, 10)
        none, waves = np.empty((240, 0)), modifiers(np.arange(240) / 12 % 1, None, [])
        past = Past(lambda _, n=none: n, lambda _, n=none: n, lambda *_, v=vectors: v, waves)
        found = regimes._select_for_effect(
            constant(240).given(vectors), x[:, None], y, spectrum, past, [], 1, True
        )
        shapes += bool(found)
    assert shapes <= 2


def test_at_a_lag_the_outcome_gains_its_earlier_values_and_loses_most_of_its_bias():
    """An outcome that keeps every push shows the bias most."""
    rng, plain, restored = np.random.default_rng(2), [], []
    for _ in range(150):
        x = rng.standard_normal(64)
        y, controls = remembered(x, 0.9), sm.add_constant(remembered(rng.normal(size=(60, 8)), 0.9))
        design = Design.of(np.c_[controls, y[:60]], np.arange(60))
        past = Past(lambda step, y=y: y[1 - step :][:60, None], None, None, None, 3)
        for found, holds_past in ((plain, False), (restored, True)):
            posed = replace(design, holds_past=holds_past)
            found.append(Regression.of(posed, x[1:61], y[4:], past).solve().value)
    before, after = (np.mean(found) - 0.9**3 for found in (plain, restored))
    assert before < -0.3
    assert abs(after) < 0.5 * abs(before)
