import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import xpcf
from xpcf import datasets, metrics


@pytest.mark.parametrize(
    ("name", "skew"), [("uniform", 0), ("gamma", 2**0.5), ("exponential", 2), ("gaussian", 0)]
)
def test_the_papers_model_holds_its_truth(name, skew):
    ds = datasets.simulate_paper(20_000, distribution=name, n_proxies=2)
    np.testing.assert_allclose(ds.latents.std("sample"), 1, atol=0.04)
    assert stats.skew(ds.latents.values.ravel()) == pytest.approx(skew, abs=0.05)
    slopes = sm.OLS(ds.outcome.values, np.column_stack([ds.treatment, ds.latents])).fit().params
    assert slopes[0] == pytest.approx(ds.effect, abs=0.03)
    assert list(slopes[1:] > 0.3) == list(ds.role.isin(["confounder", "outcome only"]).values)


def test_the_gridded_model_persists():
    ds = datasets.simulate_grid(3000, shape=(2, 4), persistence=0.8)
    assert np.corrcoef(ds.confounder[1:], ds.confounder[:-1])[0, 1] == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("interaction", [False, True])
def test_the_posters_curve_is_the_mean_over_the_confounder(interaction):
    ds = datasets.simulate_poster(50_000, interaction=interaction)
    a, u = ds.treatment.values, ds.confounder.values
    formula = (
        (lambda a: (1 + a / 2) * (u + 1) + np.sin(2 * a))
        if interaction
        else (lambda a: np.sin(np.pi * u / 2) + a**2 - 0.3)
    )
    np.testing.assert_allclose(ds.outcome, formula(a), atol=1e-12)
    assert formula(0.7).mean() == pytest.approx(datasets.poster_curve(0.7, interaction), abs=0.01)


@pytest.mark.filterwarnings("error::xarray.SerializationWarning")
def test_the_height_loads_quietly_and_holds_the_examples_series():
    height, ds = datasets.load_height(), datasets.load_enso()
    assert height.year.values.tolist() == list(range(1948, 2013))
    box = height.sel(year=ds.year, latitude=slice(20, 25), longitude=slice(0, 20))
    mean = box.weighted(np.cos(np.radians(box.latitude))).mean(["latitude", "longitude"])
    np.testing.assert_allclose(ds.sahara, mean, atol=0.05)


def test_metrics(grid):
    assert metrics.absolute_correlation(
        -2 * grid.confounder[::-1], grid.confounder[5:]
    ) == pytest.approx(1)
    assert metrics.absolute_error(0.25, 0.5) == 0.25
    assert metrics.error_ratio(0.25, 1.0, 0.5) == 0.5
    with pytest.raises(xpcf.InputError, match="one length"):
        metrics.absolute_correlation([1, 2, 3], [1, 2])
