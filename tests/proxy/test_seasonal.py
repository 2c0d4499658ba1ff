from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import correlation, shift

import xpcf
from xpcf.inputs.calendars import Season
from xpcf.proxy.seasonal import averaged

DJF = Season.parse("DJF")


def field_of(cells, steps=480, freq="MS", decay=0.8):
    rng, time = np.random.default_rng(0), pd.date_range("1960", periods=steps, freq=freq)
    values = (
        rng.standard_normal((steps, 60)) * decay ** np.arange(60) @ rng.normal(size=(60, cells))
    )
    values += np.outer(np.linspace(0, 3, steps), rng.normal(size=cells)) + 280
    if freq == "MS":
        values += rng.normal(size=(12, cells))[time.month - 1]
    values += 0.05 * rng.standard_normal(values.shape)
    values[:, 0] = np.nan
    return xr.DataArray(values, {"time": time}, ("time", "cell"), name="f")


def reduced(field, **options):
    return field.pcf.proxies(**options)._field


def scores_from(field, means):
    """Apply the patterns and offsets to seasonal means, as transform does."""
    reduction = field.reduction
    patterns = reduction.variables[0].patterns(np.eye(reduction.offsets.shape[1]))
    baseline = field.baseline.columns(field.axis) @ reduction.offsets
    return np.nan_to_num(means.values) @ patterns.T - baseline


def pair(means):
    noise = np.random.default_rng(2).standard_normal((2, len(means)))
    return [(means[:, i] + noise[i - 1]).rename(name) for i, name in ((1, "x"), (2, "y"))]


@pytest.mark.parametrize(
    ("cells", "season", "options"),
    [(15, "DJF", {}), (600, "JJA", {}), (100, "ANN", {"detrend": False, "deseason": False})],
)
def test_its_components_are_those_of_the_means(cells, season, options):
    field = field_of(cells, 720)
    ours = field.pcf.proxies(season=season, **options).scores
    direct = field.pcf.seasonal_mean(season).pcf.proxies(**options).scores
    np.testing.assert_array_equal(ours.year, direct.year)
    np.testing.assert_allclose(ours[:, :5], direct[:, :5], atol=0.02)
    np.testing.assert_allclose(ours.variance_share, direct.variance_share, atol=1e-3)


@pytest.mark.parametrize(("steps", "freq"), [(720, "MS"), (5500, "D")])
def test_with_few_maps_the_effect_is_still_exact(monkeypatch, steps, freq):
    field = field_of(200, steps, freq)
    means = field.pcf.seasonal_mean("JJA")
    options = {"method": "pca", "n_confounders": 1, "season": "JJA", "history": 0}
    direct = means.pcf.fit(*pair(means), **options)
    monkeypatch.setattr("xpcf.field.reduction._mapped_modes", lambda *_: 20)
    ours = field.pcf.proxies().fit(*pair(means), **options)
    assert shift(ours, direct) < 0.02
    assert correlation(ours.loadings.f[0, 1:], direct.loadings.f[0, 1:]) > 0.99
    np.testing.assert_allclose(ours.transform(means), ours.confounders, atol=2e-3)


def test_components_that_were_not_kept_count_in_the_total(monkeypatch):
    field = field_of(300, decay=1) + np.random.default_rng(1).normal(0, 6, (480, 300))
    direct = field.pcf.seasonal_mean("DJF").pcf.proxies().scores.variance_share[:5]
    monkeypatch.setattr("xpcf.core.spectrum.KEEP_ALL_UP_TO", 100)
    monkeypatch.setattr("xpcf.core.spectrum.KEEP_OF_LARGE", 100)
    ours = field.pcf.proxies(season="DJF").scores.variance_share[:5]
    np.testing.assert_allclose(ours, direct, rtol=0.1)


def test_a_season_with_an_empty_month_is_dropped():
    field = field_of(15)
    field[120] = np.nan
    ours = averaged(reduced(field), DJF)
    assert 1970 not in ours.axis.count
    assert ours.dropped == {"incomplete in the field": 1}
    expected = field.pcf.seasonal_mean("DJF").mean("year")
    np.testing.assert_allclose(ours.reduction.variables[0].means[0], expected, atol=0.2)


def test_what_cannot_be_right_is_refused():
    field = field_of(100, decay=0.5)
    with pytest.raises(xpcf.InputError, match="Too few samples: 4 complete DJF"):
        averaged(reduced(field[:60]), DJF)
    summer = field.time.dt.season == "JJA"
    with pytest.raises(xpcf.InputError, match="does not vary from one DJF"):
        averaged(reduced(field.where(summer, 280), detrend=False), DJF)


def test_a_yearly_field_only_takes_the_name():
    means = field_of(15).pcf.seasonal_mean("DJF")
    named = reduced(means)
    assert averaged(named, DJF) is named
    with pytest.raises(xpcf.InputError, match="yearly values of DJF"):
        averaged(named, Season.parse("JJA"))
    stamps = pd.date_range("1960-12", periods=len(means), freq="YS-DEC")
    ours = averaged(reduced(means.rename(year="time").assign_coords(time=stamps)), DJF)
    assert ours.axis.season == DJF
    np.testing.assert_array_equal(ours.axis.count, named.axis.count)
    np.testing.assert_allclose(
        scores_from(ours, means), named.reduction.spectrum.vectors, atol=1e-7
    )


@pytest.mark.parametrize("first", [0, 8])
def test_a_fit_and_its_transform_are_those_of_the_means(first):
    field = field_of(15)
    means, monthly = field.pcf.seasonal_mean("DJF"), field.pcf.proxies()
    x, y = (each[first:] for each in pair(means))
    ours, direct = (
        proxies.fit(x, y, method="pca", n_confounders=2)
        for proxies in (replace(monthly, _field=averaged(monthly._field, DJF)), means.pcf.proxies())
    )
    xr.testing.assert_allclose(ours.effect, direct.effect)
    xr.testing.assert_allclose(ours.loadings, direct.loadings)
    xr.testing.assert_allclose(ours.transform(means), direct.transform(means))
