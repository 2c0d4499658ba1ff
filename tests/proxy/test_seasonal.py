from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import anomalies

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


@pytest.mark.parametrize(
    ("cells", "season", "options"),
    [(15, "DJF", {}), (600, "JJA", {}), (100, "ANN", {"detrend": False, "deseason": False})],
)
def test_with_every_map_it_is_the_reduction_of_the_means(cells, season, options):
    field = field_of(cells)
    means = field.pcf.seasonal_mean(season)
    ours = averaged(reduced(field, **options), Season.parse(season))
    direct = reduced(means, **options)
    assert ours.baseline == direct.baseline
    assert ours.axis.season == direct.axis.season
    np.testing.assert_array_equal(ours.axis.count, direct.axis.count)
    a, b = ours.reduction, direct.reduction
    for name in ("vectors", "energy", "total", "dof", "columns"):
        np.testing.assert_allclose(getattr(a.spectrum, name), getattr(b.spectrum, name), atol=1e-7)
    for name in ("maps", "gain"):
        found, expected = (getattr(each.variables[0], name) for each in (a, b))
        np.testing.assert_allclose(found, expected, atol=1e-7)
    np.testing.assert_allclose(scores_from(ours, means), b.spectrum.vectors, atol=1e-7)
    assert not a.variables[0].counts["notes"]


@pytest.mark.parametrize(("steps", "freq"), [(480, "MS"), (5500, "D")])
def test_with_few_maps_the_mapped_modes_lead(monkeypatch, steps, freq):
    field = field_of(200, steps, freq)
    means = field.pcf.seasonal_mean("JJA")
    direct = reduced(means).reduction.spectrum
    monkeypatch.setattr("xpcf.field.reduction.MAP_VALUES", 0)
    monkeypatch.setattr("xpcf.field.reduction._mapped_modes", lambda *_: 10)
    ours = averaged(reduced(field), Season.parse("JJA"))
    spectrum, (cells,) = ours.reduction.spectrum, ours.reduction.variables
    vectors, k = spectrum.vectors, len(cells.maps)
    assert 3 <= k <= 10 < len(spectrum) == len(direct)
    assert (np.diff(spectrum.energy) <= 0).all()
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(len(direct)), atol=1e-9)
    np.testing.assert_allclose(spectrum.energy[:3], direct.energy[:3], rtol=0.01)
    np.testing.assert_allclose(spectrum.total, direct.total)
    np.testing.assert_allclose(scores_from(ours, means), vectors[:, :k], atol=1e-3)
    true = vectors[:, 0] @ anomalies(means[:, 1:], monthly=False)
    assert np.corrcoef(cells.maps[0, 1:], true)[0, 1] > 0.99
    assert "season=" in cells.counts["notes"][0]


def test_components_that_were_not_kept_count_in_the_total(monkeypatch):
    field = field_of(300, decay=1) + np.random.default_rng(1).normal(0, 6, (480, 300))
    direct = reduced(field.pcf.seasonal_mean("DJF")).reduction
    monkeypatch.setattr("xpcf.core.spectrum.KEEP_ALL_UP_TO", 100)
    monkeypatch.setattr("xpcf.core.spectrum.KEEP_OF_LARGE", 100)
    ours = averaged(reduced(field), DJF).reduction
    np.testing.assert_allclose(ours.variables[0].gain, direct.variables[0].gain, rtol=0.02)


def test_a_season_with_an_empty_month_is_dropped():
    field = field_of(15)
    field[120] = np.nan
    ours = averaged(reduced(field), DJF)
    assert 1970 not in ours.axis.count
    assert ours.dropped == {"incomplete in the field": 1}
    expected = field.pcf.seasonal_mean("DJF").mean("year")
    np.testing.assert_allclose(ours.reduction.variables[0].means[0], expected, atol=0.2)


def test_what_cannot_be_right_is_refused(monkeypatch):
    field = field_of(100, decay=0.5)
    with pytest.raises(xpcf.InputError, match="Too few samples: 4 complete DJF"):
        averaged(reduced(field[:60]), DJF)
    summer = field.time.dt.season == "JJA"
    with pytest.raises(xpcf.InputError, match="does not vary from one DJF"):
        averaged(reduced(field.where(summer, 280), detrend=False), DJF)
    # Summer's patterns are the strongest, and winter's lie elsewhere.
    monkeypatch.setattr("xpcf.field.reduction._mapped_modes", lambda *_: 3)
    field = xr.where(summer, 4 * field, field.roll(cell=50)).fillna(0).rename("f")
    with pytest.raises(xpcf.InputError, match=r"proxies\(season='DJF'\)"):
        averaged(reduced(field), DJF)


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
    noise = np.random.default_rng(2).standard_normal((2, len(means)))
    x, y = ((means[:, i] + noise[i - 1])[first:] for i in (1, 2))
    ours, direct = (
        proxies.fit(x.rename("x"), y.rename("y"), method="pca", n_confounders=2)
        for proxies in (replace(monthly, _field=averaged(monthly._field, DJF)), means.pcf.proxies())
    )
    xr.testing.assert_allclose(ours.effect, direct.effect)
    xr.testing.assert_allclose(ours.loadings, direct.loadings)
    xr.testing.assert_allclose(ours.transform(means), direct.transform(means))
