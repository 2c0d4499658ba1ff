import numpy as np
import pytest
import xarray as xr
from helpers import fit

from xpcf.core import separation
from xpcf.core.arrays import orthonormal, standardize
from xpcf.core.regression.design import Design
from xpcf.core.regression.effect import Regression
from xpcf.core.separation.methods import joint_diagonalizer


@pytest.fixture(scope="module")
def mixed():
    """White mixtures of four uniform sources, of which the first is the confounder."""
    rng = np.random.default_rng(0)
    sources = standardize(rng.uniform(size=(1500, 4)))
    x = sources[:, 0] + sources[:, 1] + rng.standard_normal(1500)
    y = sources[:, 0] + sources[:, 2] + rng.standard_normal(1500)
    scores = orthonormal(sources @ rng.standard_normal((4, 4))) * np.sqrt(1500)
    pair = standardize(np.c_[x, y, y]).T
    search = separation.Search(
        scores, np.arange(4.0, 0, -1), np.eye(4), 4, True, *pair, np.arange(1500), 0
    )
    return sources, search, Regression(Design.of(np.ones((1500, 1)), search.steps), x, y)


def candidates(mixed, method, confounding=1e-9):
    tester = separation.Tester(mixed[2], 0.0, "calibrated")
    return separation.ConfounderFinder(
        mixed[1], tester, confounding, 0.05, "calibrated", None
    ).candidates(method)


def test_joint_diagonalisation_separates_what_one_matrix_cannot():
    truth = np.linalg.qr(np.random.default_rng(0).standard_normal((4, 4)))[0]
    matrices = np.array([truth * d @ truth.T for d in ([1, 1, 2, 3], [2, 1, 1, 0])])
    np.testing.assert_allclose(np.abs(truth.T @ joint_diagonalizer(matrices)).max(1), 1, atol=1e-5)


def test_auto_separates_sources_that_are_far_from_gaussian(mixed):
    found = candidates(mixed, "auto")
    best = mixed[1].scores @ found.weights[:, found.order[0]]
    assert (found.method, found.passed.sum()) == ("ica", 1)
    assert np.corrcoef(best, mixed[0][:, 0])[0, 1] > 0.99


@pytest.mark.parametrize("method", ["pls", "shared"])
@pytest.mark.parametrize(("confounding", "count"), [(0.01, 1), (0.2, 0)])
def test_a_fitted_mode_passes_on_the_test_for_confounding_alone(mixed, method, confounding, count):
    found = candidates(mixed, method, confounding)
    assert found.passed.sum() == count
    assert found.role.count("not tested") == len(found.role) - 1


def test_candidates_without_a_link_to_the_treatment_keep_their_sign(grid):
    single = grid.assign(field=grid.field.astype("float32"))
    scores = [fit(ds, method="shared").components.scores for ds in (grid, single)]
    xr.testing.assert_allclose(*scores, atol=1e-3)
