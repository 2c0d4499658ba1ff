"""Seasonal means keep a season that is nearly complete, without bias, on every path."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client
from helpers import counted, fit, shift

import xpcf
from xpcf.core.damage import Screening
from xpcf.inputs.calendars import Season
from xpcf.inputs.sources import in_memory
from xpcf.inputs.time.axis import read_axis
from xpcf.study.season_means import in_season, series_in_season

DJF, MAM = Season.parse("DJF"), Season.parse("MAM")


def clouded(field, share):
    return field.where(np.random.default_rng(0).random(field.shape) >= share)


def by_hand(field, months=(3, 4, 5), by="time.month", most=0.5):
    """Average the anomalies, and add the climatology."""
    part = field.astype(float).sel(time=field.time.dt.month.isin(months))
    climatology = part.groupby(by).mean()
    means = (part.groupby(by) - climatology).groupby("time.year").mean()
    means += climatology.mean(by.removeprefix("time."))
    return means.where(part.isnull().groupby("time.year").mean() <= most)


def means_of(field, members=()):
    ds = field.to_dataset()
    return in_season(ds, ["field"], MAM, Screening.WILD, "it", "time", 0.5, members)


def record(freq, values, years=20, **options):
    time = xr.date_range("1980", str(1980 + years), freq=freq, inclusive="left", **options)
    time = xr.DataArray(time, {"time": time})
    return values(time).astype(float).rename("x")


@pytest.mark.parametrize("chunks", [None, 1, 7, 50, -1])
def test_a_cell_keeps_a_season_with_half_of_its_steps(grid, chunks):
    field = clouded(grid.field[:72], 0.25).transpose("lat", "time", "lon")
    found, notes = means_of(field if chunks is None else field.chunk(time=chunks, lon=10))
    np.testing.assert_allclose(found.field, by_hand(field).transpose(*found.field.dims))
    assert "filled from the seasonal cycle" in notes["field"][0]


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize("absent", [False, True])
def test_missing_early_days_do_not_warm_april(calendar, absent):
    whole = record("D", lambda t: t.dt.day / 2 + t.dt.month, calendar=calendar)
    days, years = whole.time.dt.day, whole.time.dt.year
    gaps = ((years % 3 == 0) & (days <= 4)) | ((years == 1990) & (days <= 5))
    gappy, expected = whole.where(~gaps, drop=absent), whole.pcf.seasonal_mean("Apr")
    grid = gappy.expand_dims(cell=2).chunk(time=400).pcf.seasonal_mean("Apr")
    for found in (gappy.pcf.seasonal_mean("Apr"), grid[1].compute().dropna("year")):
        xr.testing.assert_allclose(found, expected.drop_sel(year=1990))


def test_a_mean_is_that_of_the_anomalies_plus_the_climatology():
    noise = record("D", lambda t: t.dt.day + np.random.default_rng(0).normal(size=len(t)))
    gappy = clouded(noise, 0.1)
    expected = by_hand(gappy, [7], "time.day", 0.16).dropna("year")
    assert 5 < len(expected) < 20
    np.testing.assert_allclose(gappy.pcf.seasonal_mean("Jul"), expected)


def test_missing_nights_do_not_warm_a_month():
    whole = record("6h", lambda t: 10 * (t.dt.hour == 12) - 10 * (t.dt.hour == 0), years=3)
    time = whole.time.dt
    gappy = whole.where((time.year != 1981) | (time.hour != 0) | (time.day % 2 == 0))
    np.testing.assert_allclose(gappy.pcf.seasonal_mean("Jun"), [0, 0, 0], atol=0.1)


def test_one_month_may_be_missing_from_a_year_but_not_from_three():
    whole = record("MS", lambda t: t.dt.month**2)
    for gappy in (whole.drop_isel(time=30), whole.where(whole.time != whole.time[30])):
        xr.testing.assert_allclose(gappy.pcf.seasonal_mean("ANN"), whole.pcf.seasonal_mean("ANN"))
        assert set(range(1980, 2000)) - set(gappy.pcf.seasonal_mean("JJA").year.values) == {1982}


STEPS = {
    "dekads": lambda t: t.day.isin([1, 11, 21]),
    "dekads by their end": lambda t: t.day.isin([10, 20]) | t.is_month_end,
    "half-months": lambda t: t.day.isin([1, 16]),
    "pentads": lambda t: (t.day_of_year - (t.is_leap_year & (t.month > 2))) % 5 == 3,
    "8 days": lambda t: t.day_of_year % 8 == 5,
    "weeks": lambda t: t.day_of_week == 2,
}


@pytest.mark.parametrize("kind", STEPS)
@pytest.mark.parametrize("season", ["JJA", "Aug"])
def test_steps_between_a_day_and_a_month(kind, season):
    days = record("D", lambda t: t.dt.year + t.dt.dayofyear / 100)
    series = days[STEPS[kind](days.time.to_index())]
    inside = series[series.time.dt.month.isin(np.array(Season.parse(season).months) + 1)]
    expected = inside.groupby("time.year").mean()
    np.testing.assert_allclose(series.pcf.seasonal_mean(season), expected, atol=0.05)
    alone = series[series.time.dt.season == "JJA"].pcf.seasonal_mean(season)
    np.testing.assert_allclose(alone, expected, atol=0.05)
    cut = series.drop_sel(time=series.time.sel(time="1990-08"))
    assert 1990 not in cut.pcf.seasonal_mean(season).year


def test_a_month_that_a_member_lacks_is_not_made_up(grid):
    field = xr.concat([grid.field[:72], grid.field[:72] + 5], "member")
    field[1, 14] = np.nan
    found = means_of(field, ["member"])[0].field
    assert found[1, 1].isnull().all()
    np.testing.assert_allclose(found[0], by_hand(field[0]))


def test_a_mask_costs_no_further_read(grid):
    ds, store = counted(grid.assign(field=grid.field.where(grid.lat > -30)))
    fit(ds, season="MAM")
    assert store.reads <= 2


def test_a_lazy_mean_fills_its_gaps_in_the_same_read(grid):
    ds, store = counted(grid.assign(field=clouded(grid.field, 0.02)))
    means = ds.field.pcf.seasonal_mean("ANN", screen=False)
    assert store.reads == 0
    expected = by_hand(clouded(grid.field, 0.02), range(1, 13), most=0.1)
    np.testing.assert_allclose(means, expected.transpose(*means.dims))
    assert store.reads == 1


def test_the_graph_does_not_grow_with_the_years():
    time = pd.date_range("1870", periods=1800, freq="MS")
    field = xr.DataArray(da.zeros((1800, 200), chunks=(-1, 10)), {"time": time}, ("time", "cell"))
    assert len(field.pcf.seasonal_mean("ANN").data.dask) < 80 * field.data.npartitions


def test_the_effect_survives_cloud():
    ds = xpcf.datasets.simulate_grid(960, shape=(12, 24))
    result = fit(ds.assign(field=clouded(ds.field, 0.12)), season="MAM")
    assert result.report["fields"]["field"]["gappy"] == 0
    assert "gaps filled" in " ".join(repr(result).split())
    assert shift(result, fit(ds, season="MAM")) < 0.7


def test_a_day_without_a_field_costs_no_season():
    time, rng = pd.date_range("1980", "1999-12-31"), np.random.default_rng(0)
    x, y, *cells = (xr.DataArray(v, {"time": time}) for v in rng.normal(size=(7, len(time))))
    field, x = xr.concat(cells, "cell").drop_isel(time=range(0, len(time), 50)), clouded(x, 0.02)
    for interface in (field.pcf, field.pcf.proxies()):
        result = interface.fit(x, y, season="JJA", method="pca")
        assert result.report["samples"] == 20
        assert "In the treatment, 1" in result.methods_text()
        assert "filled from the seasonal cycle" in result.report["fields"]["field"]["notes"][0]


def test_a_file_opened_without_chunks_is_neither_loaded_nor_sent_away(grid, tmp_path, monkeypatch):
    monkeypatch.setattr("xpcf.study.season_means.KEPT_BYTES", 0)
    field = clouded(grid.field[:72], 0.25)
    field.to_netcdf(tmp_path / "field.nc")
    with xr.open_dataarray(tmp_path / "field.nc") as opened:
        assert means_of(opened)[0].field.chunks
        with Client(processes=False, n_workers=0, dashboard_address=None):
            np.testing.assert_allclose(means_of(opened)[0].field, by_hand(field))
        assert not in_memory(opened)


@pytest.mark.parametrize(
    ("field_lag", "history", "cloud"), [(0, 0, 0.05), (1, None, 0), (0, None, 0)]
)
def test_transform_averages_as_the_fit_did(grid, field_lag, history, cloud):
    ds = grid.assign(field=clouded(grid.field, cloud))
    result = fit(ds, season="JJA", field_lag=field_lag, history=history, n_confounders=1)
    found = result.transform(ds).sel(year=result.confounders.year)
    np.testing.assert_allclose(found, result.confounders, atol=1e-4)


def test_yearly_data_keep_their_values_and_take_the_name(grid):
    def yearly(series, season=DJF):
        return series_in_season(series, season, Screening.CODES, "the outcome")[0]

    named = grid.outcome.pcf.seasonal_mean("DJF")
    bare = named.assign_coords(year=named.year.values)
    stamped = named.rename(year="time").assign_coords(time=grid.time[11:-1:12].values)
    for data in (named, bare, stamped):
        xr.testing.assert_equal(yearly(data), data)
        axis = read_axis(yearly(data), data.dims[0], "it")
        assert axis.season == DJF
        np.testing.assert_array_equal(axis.count, named.year)
    assert "season" not in bare.year.attrs
    with pytest.raises(xpcf.InputError, match=r"JJA of the outcome, which holds .* DJF"):
        yearly(named, Season.parse("JJA"))
    with pytest.raises(xpcf.InputError, match="no complete DJF in the outcome"):
        yearly(grid.outcome[:10])


def test_a_season_that_the_record_begins_or_ends_in_is_dropped():
    days = record("D", lambda t: t.dt.month, years=5)
    assert days[1:-1].pcf.seasonal_mean("ANN").year.values.tolist() == [1981, 1982, 1983]
    assert days.sel(time=slice("1984-02-28")).pcf.seasonal_mean("DJF").year[-1] == 1984


@pytest.mark.parametrize("screen", [True, False])
def test_masked_blocks_are_gaps(grid, screen):
    sound = clouded(grid.field, 0.02)
    blocks = da.ma.masked_equal(da.from_array(sound.fillna(5000).values, 100), 5000)
    ours, expected = (
        fit(grid.assign(field=field), season="MAM", screen=screen)
        for field in (sound.copy(data=blocks), sound)
    )
    assert shift(ours, expected) < 1e-6
