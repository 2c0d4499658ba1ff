import numpy as np
import pytest
import statsmodels.api as sm

from xpcf.core.regression.design import Design
from xpcf.core.regression.effect import Regression
from xpcf.core.separation import roles


@pytest.fixture(scope="module")
def world():
    """An instrument, a confounder, a cause of the outcome and an idle source."""
    z, noise = np.split(np.random.default_rng(1).standard_normal((600, 6)), [4], axis=1)
    x = z[:, 0] + z[:, 1] + noise[:, 0]
    y = 0.5 * x + z[:, 1] + z[:, 2] + noise[:, 1]
    return z, Regression(Design.of(np.ones((600, 1)), 5000 * np.arange(600)), x, y)


def judged(world, rule, confounding=0.0):
    logs = roles.Tester(world[1], 0.5, rule)(world[0])
    return logs, roles.passing(logs, np.ones(4, bool), np.ones(4), confounding, 0.05, rule)


def test_each_source_gets_its_role(world):
    logs, passed = judged(world, "calibrated")
    found = roles.roles(logs, passed, 0.05)
    assert found == ["instrument", "confounder", "outcome only", "neither"]


def test_the_papers_rule_takes_an_instrument_for_a_confounder(world):
    z, samples = world
    logs, passed = judged(world, "paper")
    model = sm.OLS(samples.outcome, sm.add_constant(np.c_[z[:, 0], samples.treatment])).fit()
    assert np.exp(logs.outcome[0]) == pytest.approx(model.pvalues[1])
    assert list(passed) == [True, True, False, False]


@pytest.mark.parametrize(("confounding", "count"), [(0.01, 1), (0.5, 0)])
def test_modest_evidence_counts_only_if_there_is_confounding(confounding, count):
    logs = roles.LogPvalues(*np.log([[0.01, 0.02, 0.6], [0.01, 0.02, 0.6]]))
    shares = np.array([0.1, 0.3, 0.6])
    passed = roles.passing(logs, np.ones(3, bool), shares, confounding, 0.05, "calibrated")
    assert list(np.flatnonzero(passed)) == [1] * count
