"""A user's setting of xarray's ``arithmetic_broadcast`` changes no result."""

import numpy as np
import pytest
import xarray as xr
from helpers import fit
from matplotlib.text import Text

import xpcf

BOX = {"lat": (-40, 40), "lon": (300, 100)}


@pytest.fixture(scope="module", params=["regular", "cyclic", "curved"])
def ds(request):
    ds = xpcf.datasets.simulate_grid(120, shape=(6, 8), random_state=1)
    if request.param == "cyclic":
        first = ds.isel(lon=[0]).assign_coords(lon=ds.lon[:1] + 360)
        return xr.concat([ds, first], "lon", data_vars="minimal")
    if request.param == "curved":
        lat, lon = xr.broadcast(ds.lat + ds.lon / 100, ds.lon)
        bare = ds.rename(lat="y", lon="x").drop_vars(["y", "x"])
        return bare.assign_coords(lat=(("y", "x"), lat.values), lon=(("y", "x"), lon.values))
    return ds


def mask(ds):
    """Half of the cells, stored the other way round."""
    first = ds.field.isel(time=0, drop=True)
    return (first > float(first.median())).T


CALLS = {
    "fit": lambda ds: fit(ds).effect.estimate,
    "exclude": lambda ds: fit(ds, exclude=[BOX, mask(ds)]).effect.estimate,
    "weights": lambda ds: fit(ds, weights=1.0 + mask(ds)).effect.estimate,
    "season": lambda ds: fit(ds, season="JJA", n_confounders=1).confounders,
    "flip": lambda ds: fit(ds, n_confounders=1).flip(0).loadings.field,
    "transform": lambda ds: fit(ds).transform(ds.transpose()),
    "proxies": lambda ds: ds.pcf.proxies().fit(ds.treatment, ds.outcome, method="pca").confounders,
    "response": lambda ds: ds.pcf.response("treatment", ds.field**2).effect.estimate,
    "box": lambda ds: ds.field.pcf.area_mean(**BOX),
    "mask": lambda ds: ds.chunk().pcf.area_mean(mask=mask(ds), **BOX).field,
    "seasonal mean": lambda ds: ds.pcf.seasonal_mean("DJF").field,
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_results_do_not_need_automatic_broadcasting(ds, call):
    with xr.set_options(arithmetic_broadcast=False):
        found = call(ds).compute()
    assert np.isfinite(found).all()
    xr.testing.assert_allclose(found, call(ds))


def test_an_ensemble_is_drawn_the_same():
    with xr.set_options(arithmetic_broadcast=False):
        found = xpcf.datasets.simulate_ensemble(3, 24, shape=(4, 6), effect=[0, 1, 2])
    expected = xpcf.datasets.simulate_ensemble(3, 24, shape=(4, 6), effect=[0, 1, 2])
    xr.testing.assert_equal(found, expected)


def test_figures_choose_members_and_layers():
    runs = xpcf.datasets.simulate_ensemble(4, 120, shape=(4, 6))
    runs = runs.coarsen(member=2).construct(member=("model", "run")).drop_vars("member")
    levels = xr.concat([runs.field, 2 * runs.field], "level").assign_coords(level=[850, 500])
    with xr.set_options(arithmetic_broadcast=False):
        series = fit(runs, n_confounders=1).plot_confounders(model=1, run=0)
        maps = runs.pcf.response("treatment", levels, lags=[0, 1]).plot()
    assert any("model 1, run 0" in text for text in texts(series))
    assert any("500" in text for text in texts(maps))


def texts(figure):
    return [each.get_text() for each in figure.findobj(Text)]
