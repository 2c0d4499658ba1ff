"""Each sample's value is the number of its step, so a pairing shows what a lag counted."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import fit
from time_records import paired, read

import xpcf
from xpcf.inputs.time.axis import read_axis
from xpcf.inputs.time.matching import match

DAYS = pd.date_range("1999", "2010-12-31")
COMMON_DAY = DAYS.day_of_year - (DAYS.is_leap_year & (DAYS.month > 2))
STARTS = {
    "dekadal": DAYS.day.isin([1, 11, 21]),
    "half-monthly": DAYS.day.isin([1, 16]),
    "5-daily (72 a year)": DAYS.day.isin([1, 6, 11, 16, 21, 26]),
    "5-daily (73 a year)": COMMON_DAY % 5 == 1,
    "7-daily (52 a year)": (DAYS.day_of_year % 7 == 1) & (DAYS.day_of_year < 365),
    "7-daily (48 a year)": DAYS.day.isin([1, 8, 15, 22]),
    "8-daily (46 a year)": DAYS.day_of_year % 8 == 1,
    "16-daily (23 a year)": DAYS.day_of_year % 16 == 1,
    "7-daily": DAYS.day_of_week == 2,
    "seasonal (4 a year)": (DAYS.day == 1) & DAYS.month.isin([1, 3, 6, 10]),
    "seasonal (3 a year)": (DAYS.day == 1) & DAYS.month.isin([3, 6, 11]),
    "seasonal (2 a year)": (DAYS.day == 1) & DAYS.month.isin([6, 10]),
}
UNEVEN = [name for name in STARTS if name != "7-daily"]


def steps(name, stamp="start"):
    edges = DAYS[STARTS[name]]
    start, end = edges[:-1], edges[1:]
    stamps = {"middle": start + (end - start) / 2, "last day": end - pd.Timedelta("1D")}
    series = xr.DataArray(np.arange(len(start), dtype=float), {"time": stamps.get(stamp, start)})
    if stamp == "bounds":
        return series.assign_coords(period_start=("time", start), period_end=("time", end))
    return series


@pytest.mark.parametrize("name", STARTS)
@pytest.mark.parametrize("stamp", ["start", "middle", "last day", "bounds"])
def test_a_lag_is_so_many_steps_of_the_record(name, stamp):
    axis = read(steps(name, stamp))[1]
    if stamp != "middle" or "seasonal" not in name:
        assert str(axis.frequency) == name
    assert set(np.diff(axis.steps)) == {1}
    assert list(match(axis, axis).rows(3)) == [*range(3, len(axis)), -1, -1, -1]


@pytest.mark.parametrize("name", UNEVEN)
@pytest.mark.parametrize("stamp", ["middle", "last day", "bounds"])
def test_steps_pair_wherever_they_are_stamped(name, stamp):
    assert paired(steps(name)[5:], steps(name, stamp), -2) == {-2}
    assert paired(steps(name, stamp)[:-5], steps(name)[7:], 3) == {3}


@pytest.mark.parametrize("name", STARTS)
def test_gaps_stay_gaps(name):
    whole = steps(name)
    holed = whole.drop_isel(time=[4, 9, 10, 17])
    assert paired(holed, holed, 1) == paired(whole, holed, 1) == {1}
    np.testing.assert_array_equal(np.diff(read(holed)[1].steps), np.diff(holed))


@pytest.mark.parametrize("name", [name for name in STARTS if "seasonal" not in name])
def test_one_summer_is_not_the_past_of_the_next(name):
    whole = steps(name)
    summers = whole[whole.time.dt.season == "JJA"]
    assert paired(summers, summers, 2) == paired(summers, whole, 2) == {2}
    assert paired(whole.sel(time="2001"), whole, 2) == paired(whole, summers, 2) == {2}


@pytest.mark.parametrize(
    ("months", "frequency"),
    [([12, 1, 2], "monthly"), ([1, 2, 7, 8], "monthly"), ([3, 6, 9], "3-monthly")],
)
def test_some_months_or_quarters_of_each_year_count_on_the_calendar(months, frequency):
    stamps = DAYS[(DAYS.day == 1) & DAYS.month.isin(months)]
    assert str(read(pd.Series(0.0, stamps))[1].frequency) == frequency


@pytest.mark.parametrize("name", UNEVEN)
@pytest.mark.parametrize("count", [1, 3])
def test_a_few_steps_are_read_as_those_that_are_expected(name, count):
    whole = read(steps(name))[1]
    few = read_axis(steps(name)[:count], "time", "the new data", whole.frequency)
    assert (few.frequency, list(few.steps)) == (whole.frequency, list(whole.steps[:count]))


def test_dekads_pair_across_calendars():
    stamps = xr.date_range("1999", periods=300, freq="10D", calendar="360_day")
    model = xr.DataArray(np.arange(300.0), {"time": stamps})
    assert paired(model, steps("dekadal"), 3) == paired(steps("dekadal"), model, 3) == {3}


@pytest.mark.parametrize(
    "names",
    [
        ("5-daily (72 a year)", "5-daily (73 a year)"),
        ("7-daily", "7-daily (52 a year)"),
        ("half-monthly", "16-daily (23 a year)"),
        ("seasonal (4 a year)", "seasonal (3 a year)"),
        ("dekadal", "seasonal (4 a year)"),
    ],
)
def test_other_periods_are_refused(names):
    with pytest.raises(xpcf.InputError, match="frequencies differ"):
        paired(*map(steps, names))


@pytest.mark.parametrize("suffix", ["nc", "zarr"])
def test_dekads_keep_their_samples_and_their_steps_when_saved(grid, tmp_path, suffix):
    ds = grid.assign_coords(time=steps("dekadal").time[:240].values)
    assert fit(ds, lag=3, history=0).report["samples"] == 237
    proxies, path = ds[["field"]].pcf.proxies(), tmp_path / f"proxies.{suffix}"
    (proxies.to_netcdf if suffix == "nc" else proxies.to_zarr)(path)
    again = xpcf.open_result(path).fit(ds.treatment, ds.outcome, lag=3, history=0, method="pca")
    assert (again.report["samples"], again.report["frequency"]) == (237, "dekadal")
