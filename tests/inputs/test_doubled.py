"""Members whose labels an outer join doubled, against the same members joined cleanly."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import counted, fit, shift

import xpcf
from xpcf.datasets import simulate_ensemble
from xpcf.inputs.tidy import tidied


@pytest.fixture(scope="module")
def ds():
    return simulate_ensemble(4, 120, shape=(4, 6), random_state=1).reset_coords(drop=True)


def joined(ds, dim, labels, **options):
    """Join the members, which take turns at the ``labels``."""
    runs = [ds.isel(member=i).assign_coords({dim: labels[i % len(labels)]}) for i in range(4)]
    return xr.concat(runs, "member", join="outer", **options)


def stamps(freq, *offsets, start="1980"):
    dates = pd.date_range(start, periods=120, freq=freq)
    return [dates + pd.Timedelta(offset) for offset in offsets]


STAMPS = {
    "a day": stamps("MS", "14D", "15D"),
    "a hair": stamps("MS", "0s", "-1us", "1us"),
    "start, middle and end": [*stamps("MS", "0D", "15D"), *stamps("ME", "0D")],
    "years": stamps("YS", "0D", "181D", "182D"),
    "days": stamps("D", "0h", "12h"),
    "hours": stamps("6h", "0s", "-1ms"),
}


@pytest.mark.parametrize("chunks", [None, 25])
@pytest.mark.parametrize("labels", STAMPS.values(), ids=STAMPS)
def test_stamps(ds, labels, chunks):
    doubled = joined(ds, "time", labels).rename(member="draw")
    found = tidied(doubled.chunk(time=chunks, draw=3) if chunks else doubled)
    assert (found.field.chunks is None) == (chunks is None)
    np.testing.assert_array_equal(found.field, ds.field)
    assert abs(found.indexes["time"] - labels[0]).max() < pd.Timedelta("1s")


@pytest.mark.parametrize("kind", ["a day", "days"])
def test_every_door(ds, kind):
    clean, doubled = ds.assign_coords(time=STAMPS[kind][0]), joined(ds, "time", STAMPS[kind])
    options = {"deseason": kind == "a day"}
    expected = fit(clean, **options)
    assert shift(fit(doubled, **options), expected) < 1e-9
    for field, series in ((clean, doubled), (doubled, clean)):
        found = field.field.pcf.fit(series.treatment, series.outcome, method="pca", **options)
        assert shift(found, expected) < 1e-9
    for ask in (
        expected.transform,
        lambda d: d.field.pcf.area_mean(),
        lambda d: d.pcf.seasonal_mean("Feb"),
        lambda d: d.pcf.response("treatment", d.field[..., :2] ** 2, **options).effect,
    ):
        xr.testing.assert_allclose(ask(doubled), ask(clean))


def test_one_member_of_a_join_and_members_of_other_lengths(ds):
    ds = ds.where((ds.member % 2 == 1) | (ds.time > ds.time[30]))
    clean, doubled = ds.assign_coords(time=STAMPS["days"][0]), joined(ds, "time", STAMPS["days"])
    xr.testing.assert_equal(tidied(doubled.dropna("time", how="all")), clean)
    xr.testing.assert_equal(tidied(doubled.isel(member=1)), clean.isel(member=1))


def in_calendar(run, calendar, at_end=False):
    edges = xr.date_range("1980", periods=121, freq="MS", calendar=calendar).values
    time = edges[1:] if at_end else edges[:-1] + (edges[1:] - edges[:-1]) / 2
    run = run.assign_coords(time=("time", time, {"bounds": "time_bnds"}))
    return run.assign(time_bnds=(("time", "bnds"), np.c_[edges[:-1], edges[1:]]))


@pytest.mark.parametrize("bounds", ["all", "none"])
@pytest.mark.parametrize("target", ["noleap", "standard"])
@pytest.mark.parametrize("calendars", [("noleap", "360_day"), ("standard", "noleap")])
def test_runs_in_two_calendars(ds, calendars, target, bounds):
    ds = ds.where((ds.member % 2 == 1) | (ds.time < ds.time[100]))
    runs = [in_calendar(ds.isel(member=i), calendars[i % 2]) for i in range(4)]
    runs = [run.dropna("time").convert_calendar(target, align_on="date") for run in runs]
    runs = [run.drop_vars("time_bnds") if bounds == "none" else run for run in runs]
    doubled = xr.concat(runs, "member", data_vars="all", join="outer")
    assert shift(fit(doubled), fit(ds)) < 1e-6
    assert shift(fit(doubled, season="Feb"), fit(ds, season="Feb")) < 1e-6


def test_bounds_place_a_member_that_is_stamped_at_the_end(ds):
    runs = [in_calendar(ds.isel(member=i), "noleap", at_end=i % 2) for i in range(4)]
    doubled = xr.concat(runs, "member", data_vars="all", join="outer")
    assert shift(fit(doubled), fit(ds)) < 1e-6
    with pytest.raises(xpcf.InputError, match="Cannot tell which periods"):
        doubled.pcf.fit(doubled.treatment, doubled.outcome)


def test_stamps_of_one_month_whose_bounds_are_of_two_stay_apart(ds):
    early = in_calendar(ds.isel(member=0), "noleap", at_end=True)
    late = in_calendar(ds.isel(member=1), "noleap")
    late["time"] = "time", early.indexes["time"].shift(-1, "MS").shift(12, "h"), late.time.attrs
    runs = [early.isel(time=slice(60)), late.isel(time=slice(60, None))]
    assert tidied(xr.concat(runs, "member", data_vars="all", join="outer")).sizes["time"] == 120


@pytest.mark.parametrize("rounded", [lambda x: x + 1e-13, lambda x: x.astype("f4").astype("f8")])
@pytest.mark.parametrize("dim", ["lat", "lon"])
def test_positions(ds, dim, rounded):
    clean = ds.assign_coords({dim: ds[dim] + 0.1})
    doubled = joined(ds, dim, [clean[dim].values, rounded(clean[dim].values)], data_vars="all")
    assert doubled.sizes[dim] > ds.sizes[dim]
    lazy, store = counted(doubled, (2, 50, 3, 5))
    assert shift(fit(lazy), fit(clean)) < 1e-4
    assert store.reads == 2
    xr.testing.assert_allclose(doubled.pcf.area_mean(), clean.pcf.area_mean())
    xr.testing.assert_allclose(*(fit(clean).transform(d) for d in (doubled, clean)), atol=1e-6)


def test_levels_that_are_small_but_distinct(ds):
    levels = np.array([0.0006, 0.001, 850.1, 1e5])
    found = tidied(joined(ds.rename(lat="plev"), "plev", [levels, levels.astype("f4")]))
    np.testing.assert_array_equal(found.field, ds.field)


def test_a_curved_grid(ds):
    lat, lon = xr.broadcast(ds.lat + ds.lon / 100, ds.lon)
    clean = ds.rename(lat="y", lon="x").drop_vars(["y", "x"])
    clean = clean.assign_coords(lat=(("y", "x"), lat.values), lon=(("y", "x"), lon.values))
    runs = [clean.isel(member=i) for i in range(4)]
    runs[1] = runs[1].assign_coords(lat=runs[1].lat + 1e-13, lon=runs[1].lon + 1e-13)
    assert shift(fit(xr.concat(runs, "member", coords="all")), fit(clean)) < 1e-6


@pytest.mark.parametrize("freq", ["12h", "SMS", "2QS", "D"])
def test_true_steps_stay(ds, freq):
    gaps = np.random.default_rng(0).random((4, 120, 1, 1)) < 0.3
    ds = ds.assign(field=ds.field.where(~gaps)).assign_coords(time=stamps(freq, "0D")[0])
    blank_ends = ds.rolling(time=41, center=True).mean()
    for each in (ds, ds.field, ds.isel(member=0), ds.isel(time=slice(3)), blank_ends):
        xr.testing.assert_identical(tidied(each), each)


def test_close_stations_and_lagged_starts_stay(ds):
    stations = ds.assign_coords(lat=[50, 50.00001, 50.0001, 60])
    xr.testing.assert_identical(tidied(stations), stations)
    starts = ds.rename(member="init").assign_coords(init=pd.date_range("1960", periods=4))
    xr.testing.assert_identical(tidied(starts), starts)


@pytest.mark.parametrize("kind", STAMPS)
def test_series_spare_the_field_a_read(ds, kind):
    for each in (joined(ds, "time", STAMPS[kind]), ds.assign_coords(time=stamps("12h", "0D")[0])):
        lazy, store = counted(each, (2, 50, 4, 6))
        found = tidied(lazy)
        assert store.reads == 0
        found.field.compute()
        assert store.reads == 1


@pytest.mark.parametrize("chunks", [False, True])
def test_copies_that_disagree_are_refused(ds, chunks):
    doubled = joined(ds, "time", STAMPS["a day"])
    doubled = doubled.chunk(time=50) if chunks else doubled
    for each in (doubled.mean("member"), doubled.assign(field=doubled.field.fillna(0))):
        with pytest.raises(xpcf.InputError, match=r"different values at 19..-..-15 .* a join"):
            fit(each)


def test_a_joined_file_stays_on_disk(ds, tmp_path):
    joined(ds, "time", STAMPS["a day"]).to_netcdf(tmp_path / "joined.nc")
    for decode in (True, False):
        with xr.open_dataset(tmp_path / "joined.nc", decode_times=decode) as opened:
            assert tidied(opened).field.chunks
            assert shift(fit(opened), fit(ds)) < 1e-6
