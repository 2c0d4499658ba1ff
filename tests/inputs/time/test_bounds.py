"""Bounds that other tools have converted, guessed, renamed or dropped."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import shift
from time_records import paired, read, record, remedy, saved

import xpcf
from xpcf.inputs.time.axis import read_axis
from xpcf.inputs.time.matching import require_known_periods


@pytest.mark.parametrize("freq", ["D", "MS"])
@pytest.mark.parametrize("stamp", ["start", "end"])
@pytest.mark.parametrize("name", ["time_bnds", "time_bound"])
def test_bounds_count_in_their_own_calendar(freq, stamp, name):
    # The days reach 29 February 1984.
    first = 1140 if freq == "D" else 0
    model, truth = (record(freq, s, "noleap", first, bounds=s == stamp) for s in (stamp, "middle"))
    model = model.rename(time_bnds=name)
    converted = model.assign_coords(time=model.indexes["time"].to_datetimeindex(True, "s"))
    assert paired(converted, truth, 1) == paired(truth, converted.pcf.area_mean().x, 1) == {1}
    assert paired(model.drop_attrs().convert_calendar("standard"), truth) == {0}


def test_a_field_with_converted_stamps_can_be_saved(grid, result, tmp_path):
    edges = xr.date_range(str(grid.time.values[0])[:7], periods=241, freq="MS", calendar="noleap")
    field = grid[["field"]].assign_coords(time=edges[1:].to_datetimeindex(True, "s"))
    field["time_bnds"] = ("time", "nv"), np.column_stack([edges[:-1], edges[1:]])
    field.pcf.proxies().to_netcdf(tmp_path / "proxies.nc")
    proxies = xpcf.open_result(tmp_path / "proxies.nc")
    assert shift(proxies.fit(grid.treatment, grid.outcome, n_confounders=1), result) < 1e-3


def with_guessed_bounds(ds):
    """Put the edges halfway between the stamps, as cf_xarray's add_bounds does."""
    stamps = ds.time.values
    half = np.pad(np.diff(stamps), 1, "edge") / 2
    edges = np.column_stack([stamps - half[:-1], stamps + half[1:]])
    time = ds.time.assign_attrs(bounds="time_bounds")
    return ds.assign_coords(time=time, time_bounds=(("time", "bounds"), edges))


@pytest.mark.parametrize("freq", ["D", "MS", "QS-DEC", "YS"])
@pytest.mark.parametrize("stamp", ["start", "middle", "last day"])
def test_guessed_bounds_move_nothing(freq, stamp):
    plain = record(freq, stamp, n=40, bounds=False)
    holed = plain.drop_isel(time=range(10, 19))
    for guessed in map(with_guessed_bounds, (plain, holed)):
        assert paired(guessed, plain) == paired(guessed.pcf.area_mean().x, plain) == {0}
        assert paired(guessed, guessed.x) == {0}


def test_guessed_bounds_after_a_selection_or_beside_true_ones():
    plain = record("MS", n=60, bounds=False)
    assert paired(with_guessed_bounds(plain).isel(time=[1, 2, 13, 14, 25, 26]), plain) == {0}
    assert paired(with_guessed_bounds(record("MS", "end")), plain) == {0}


@pytest.mark.parametrize("units", [True, False])
def test_climatology_names_bounds(tmp_path, units):
    ds, truth = record("MS", "end").rename(time_bnds="edges"), record("MS", bounds=False)
    ds.time.attrs = {"climatology": "edges"}
    if not units:
        ds["edges"] = (ds.edges - np.datetime64("1900")) / np.timedelta64(1, "h")
    stored = saved(ds, tmp_path / "means.nc")
    assert paired(stored, truth) == paired(stored.x, truth) == {0}
    with pytest.raises(xpcf.InputError, match="whole Dataset"):
        paired(ds.x, truth)


def test_a_climatology_of_many_years_keeps_its_months():
    ds = record("MS", n=12).rename(time_bnds="edges")
    ds.time.attrs = {"climatology": "edges"}
    ds["edges"][:, 1] = pd.DatetimeIndex(ds.edges[:, 1]) + pd.DateOffset(years=29)
    assert read(ds)[1].span == "1981-01 to 1981-12"


AVERAGES = {
    "resampled": lambda ds: ds.resample(time="YS").mean(),
    "cut and resampled": lambda ds: ds.sel(time=slice(None, "1985")).resample(time="YE").mean(),
    "grouped": lambda ds: ds.groupby("time.year").mean(),
}


@pytest.mark.parametrize("how", AVERAGES)
@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_end_stamps_are_refused_though_their_bounds_were_coordinates(tmp_path, calendar, how):
    def opened(stamp):
        ds = record("MS", stamp, calendar, n=72)
        ds.time.attrs["long_name"] = "time"
        saved(ds, tmp_path / f"{stamp}.nc")
        return xr.load_dataset(tmp_path / f"{stamp}.nc", decode_coords="all")

    average, late = AVERAGES[how], opened("end")
    truth = average(record("MS", n=72, bounds=False))
    assert (
        paired(average(opened("middle")), truth) == paired(average(opened("start")), truth) == {0}
    )
    assert paired(average(remedy(average(late), truth)(late)), truth) == {0}
    assert paired(late.pcf.seasonal_mean("ANN"), truth) == {0}
    with pytest.raises(xpcf.InputError, match="before resampling"):
        paired(late.pcf.area_mean().resample(time="YS").mean(), truth)
    with pytest.raises(xpcf.InputError, match="resampled while"):
        require_known_periods(read_axis(field := average(late.x), field.dims[0], "the field"))
    assert "bounds" not in late.time.attrs


def test_a_clock_is_told_from_a_series_that_rises():
    time = record("D", n=3000).time
    axis, days = read(time.copy(data=np.zeros(3000)).rename("x"))[1], np.arange(3000.0)
    for clock in (days, time.dt.year, time.dt.decimal_year.astype("f4"), time.astype("i8")):
        assert axis.is_clock(np.asarray(clock, float))
    assert not axis.is_clock(days + 10 * np.sin(days / 58))
