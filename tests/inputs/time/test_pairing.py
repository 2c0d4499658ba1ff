import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import fit, shift
from hypothesis import given
from hypothesis import strategies as st

import xpcf
from xpcf.inputs.tidy import tidied
from xpcf.inputs.time import matching
from xpcf.inputs.time.axis import read_axis


def match(field, series, shift=0):
    pairing = matching.match(field, series, shift)
    return pairing.rows(shift), pairing.notes


def axis(labels, dim="time", **attrs):
    ds = (
        labels if isinstance(labels, xr.Dataset) else xr.Dataset(coords={dim: (dim, labels, attrs)})
    )
    return read_axis(tidied(ds), dim, "it")


def dates(start, n, freq, calendar="standard"):
    return xr.date_range(
        start, periods=n, freq=freq, calendar=calendar, use_cftime=calendar != "standard"
    )


def bounded(stamps, starts, ends):
    coords = {"time": ("time", stamps, {"bounds": "time_bnds"})}
    return xr.Dataset({"time_bnds": (("time", "nv"), np.column_stack([starts, ends]))}, coords)


def months(first, n):
    return dates(f"{1950 + first // 12}-{first % 12 + 1:02d}-01", n, "MS")


SPELLINGS = {
    "first": lambda t: axis(t),
    "middle": lambda t: axis(t + pd.Timedelta("14.5D")),
    "end": lambda t: axis(t + pd.offsets.MonthEnd()),
    "06:00": lambda t: axis(t + pd.Timedelta("6h"), "valid_time"),
    "YYYYMMDD": lambda t: axis(t.strftime("%Y%m%d").astype(int), "date"),
    "YYYYMM": lambda t: axis(t.strftime("%Y%m").astype(int)),
    "text": lambda t: axis(np.array(t.strftime("%Y-%m-%d"), str)),
    "decimal": lambda t: axis(np.round(t.year + (t.month - 1) / 12, 4)),
    "decimal middle": lambda t: axis(np.round(t.year + (t.month - 0.5) / 12, 3)),
    "months since": lambda t: axis(
        12 * (t.year - 1940) + t.month - 0.5, units="months since 1940-1-1"
    ),
    "days since": lambda t: axis((t - pd.Timestamp("1900")).days, units="days since 1900-01-01"),
    "noleap": lambda t: axis(dates(f"{t[0]:%Y-%m}", len(t), "ME", "noleap")),
    "360_day": lambda t: axis(dates(f"{t[0]:%Y-%m}", len(t), "ME", "360_day")),
    "next month": lambda t: axis(
        bounded(t + pd.offsets.MonthBegin(), t, t + pd.offsets.MonthBegin())
    ),
}
spellings = st.sampled_from(list(SPELLINGS))


@pytest.mark.parametrize("name", SPELLINGS)
@given(other=spellings, start=st.integers(0, 20), lag=st.integers(0, 5), seed=st.integers(0, 99))
def test_months_match_however_they_are_spelt(name, other, start, lag, seed):
    order = np.random.default_rng(seed).permutation(31)
    found, _ = match(
        SPELLINGS[name](months(10, 40)), SPELLINGS[other](months(start, 31)).take(order), lag
    )
    wanted = np.arange(10, 50) + lag - start
    present = (wanted >= 0) & (wanted < 31)
    np.testing.assert_array_equal(found >= 0, present)
    np.testing.assert_array_equal(order[found[present]], wanted[present])


@given(
    st.sampled_from(["standard", "noleap", "360_day"]),
    st.sampled_from(["standard", "noleap", "360_day"]),
    st.integers(0, 3),
)
def test_days_match_by_date_across_calendars(first, second, lag):
    field, series = dates("2000-02-20", 50, "D", first), dates("2000-02-01T12:00", 90, "D", second)
    found, _ = match(axis(field[:-3]), axis(series), lag)
    labels = list(series.strftime("%m-%d"))
    expected = [
        labels.index(day) + lag if day in labels else -1 for day in field[:-3].strftime("%m-%d")
    ]
    assert list(found) == expected


def test_hours_and_counters():
    found, _ = match(axis(dates("2000", 8, "6h")), axis(dates("2000-01-01T06:00", 8, "6h")))
    assert list(found) == list(range(-1, 7))
    assert list(match(axis([0, 6, 12, 24]), axis([24, 18, 12, 6]), 1)[0]) == [3, 2, 1, -1]


YEARS = np.arange(1951, 1971)
WINTERS = {
    "bare": lambda: axis(YEARS, "year"),
    "mid-January": lambda: axis(pd.to_datetime([f"{y}-01-15" for y in YEARS])),
    "New Year": lambda: axis(dates("1951", 20, "YS")),
    "February": lambda: axis(dates("1951", 20, "YE-FEB")),
    "December": lambda: axis(dates("1950-12", 20, "YS-DEC")),
    "mid-December": lambda: axis(dates("1950-12", 20, "YS-DEC") + pd.Timedelta("15D")),
    "bounds": lambda: axis(
        bounded(
            *2 * [dates("1950-12", 20, "YS-DEC") + pd.Timedelta("1h")],
            dates("1951-03", 20, "YS-MAR"),
        )
    ),
}


@pytest.mark.parametrize("first", WINTERS)
@pytest.mark.parametrize("second", WINTERS)
def test_winters_pair_rightly_or_not_at_all(first, second):
    pair = WINTERS[first](), WINTERS[second]()
    if ("December" in first) != ("December" in second):
        with pytest.raises(xpcf.InputError, match=r"off by one.*assign_coords"):
            match(*pair)
    else:
        found, notes = match(*pair)
        assert list(found) == list(range(20))
        assert bool(notes) == ((first == "bare") != (second == "bare"))


@pytest.mark.parametrize("freq", ["YS", "YE", "YS-JUN", "YS-SEP", "YE-NOV"])
@pytest.mark.parametrize("other", ["bare", "New Year"])
def test_other_yearly_means_pair_by_calendar_year(freq, other):
    assert list(match(axis(dates("1951", 20, freq)), WINTERS[other]())[0]) == list(range(20))


@pytest.mark.parametrize(
    ("field", "series", "call"),
    [
        ("D", "MS", r'resample\(time="MS"\).mean\(\)'),
        ("MS", "YS", r'seasonal_mean\("JJA"\).*resample\(time="YS"\)'),
        ("D", "6h", r'resample\(time="1D"\)'),
        ("QS-DEC", "MS", r'resample\(time="QS-DEC"\)'),
    ],
)
def test_different_frequencies_show_the_resampling_call(field, series, call):
    with pytest.raises(xpcf.InputError, match=call):
        match(axis(dates("2000", 30, field)), axis(dates("2000", 30, series)))


def test_nothing_is_matched_by_position(grid):
    with pytest.raises(xpcf.InputError, match="dates"):
        grid.pcf.fit(pd.Series(grid.treatment.values, np.arange(1, 241)), "outcome")
    with pytest.raises(xpcf.InputError, match="no coordinate"):
        grid.pcf.fit(grid.treatment.drop_vars("time"), "outcome")
    with pytest.raises(xpcf.InputError, match="no coordinate"):
        grid.drop_vars("time").pcf.fit(grid.treatment.drop_vars("time")[5:], "outcome")


def test_pandas_periods_and_time_zones(grid, result):
    treatment, outcome = (
        grid.treatment.to_series().to_period("M"),
        grid.outcome.to_series().tz_localize("CET"),
    )
    assert shift(grid.field.pcf.fit(treatment, outcome), result) < 1e-6


class TestMonthsStampedAtTheirEnd:
    @pytest.fixture
    def model(self, grid):
        late = grid.indexes["time"] + pd.offsets.MonthBegin()
        return grid.assign_coords(time=late).merge(
            bounded(late, grid.time, late), combine_attrs="no_conflicts"
        )

    def test_bounds_decide(self, model, grid, result):
        assert shift(model.pcf.fit(grid.treatment, grid.outcome), result) < 1e-6
        assert shift(model.pcf.fit(model.treatment, grid.outcome), result) < 1e-6
        assert shift(fit(model), result) < 1e-6

    def test_bounds_outlive_an_area_mean(self, model, grid):
        mean = model.pcf.area_mean((0, 30)).field
        np.testing.assert_allclose(
            mean.pcf.seasonal_mean("JJA"),
            grid.field.pcf.area_mean((0, 30)).pcf.seasonal_mean("JJA"),
        )

    def test_lost_bounds_are_asked_for(self, model, grid):
        with pytest.raises(xpcf.InputError, match="whole Dataset"):
            model.field.pcf.fit(grid.treatment, grid.outcome)
        with pytest.raises(xpcf.InputError, match="whole Dataset"):
            model.field.pcf.seasonal_mean("JJA")


@pytest.mark.parametrize("stamps", ["late", "early"])
def test_a_record_cut_from_a_file_is_judged_by_that_files_bounds(grid, result, tmp_path, stamps):
    starts = grid.indexes["time"]
    ends = starts + pd.offsets.MonthBegin()
    labels = ends if stamps == "late" else starts
    ds = grid.assign_coords(time=labels).merge(
        bounded(labels, starts, ends), combine_attrs="no_conflicts"
    )
    ds.time.encoding["units"] = "days since 1980-01-01"
    ds.to_netcdf(tmp_path / "model.nc")
    ds = xr.load_dataset(tmp_path / "model.nc").sel(time=slice("1982", "1997"))
    fitted = ds.pcf.fit(grid.treatment, grid.outcome, n_confounders=1)
    np.testing.assert_allclose(fitted.transform(ds.isel(time=5)), fitted.confounders[[5]])
    alone = ds.field.pcf.fit(grid.treatment, grid.outcome, n_confounders=1)
    assert shift(alone, fitted) < 1e-6
    assert alone.report["notes"] == []
    np.testing.assert_allclose(fitted.transform(ds.field), fitted.confounders)
    if stamps == "early":
        return
    with pytest.raises(xpcf.InputError, match="same stamps"):
        ds.pcf.fit(grid.treatment.sel(time=slice("1982", "1997")), grid.outcome)


def test_bounds_that_relabelling_or_resampling_left_behind_are_ignored():
    starts = months(0, 60)
    ds = bounded(starts, starts, starts + pd.offsets.MonthBegin())
    assert axis(ds.assign_coords(time=months(12, 60))).span == "1951-01 to 1955-12"
    assert str(axis(ds.resample(time="QS-DEC").mean()).frequency) == "3-monthly"


def test_quarters_pair_only_with_the_same_months():
    opening = axis(dates("1999-12", 20, "QS-DEC"))
    assert list(match(opening, axis(dates("2000-02", 20, "QE-FEB")))[0]) == list(range(20))
    with pytest.raises(xpcf.InputError, match="no shared period"):
        match(opening, axis(dates("1999-12", 20, "QE-DEC")))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (1951 + np.arange(900) / 52, "decimal years"),
        (np.arange(0, 4000, 0.5), "frequencies differ"),
        (dates("1950-10", 20, "YS-OCT"), "off by one"),
    ],
)
def test_labels_that_are_not_plainly_years_are_refused(labels, message):
    with pytest.raises(xpcf.InputError, match=message):
        match(axis(YEARS, "year"), axis(labels))


def test_model_years(grid):
    assert axis(851 + np.arange(36) / 12).span == "0851-01 to 0853-12"
    with pytest.raises(xpcf.InputError, match="no coordinate"):
        grid.assign_coords(time=np.arange(1, 241)).pcf.fit(
            pd.Series(grid.treatment.values), "outcome"
        )


def test_a_field_on_another_time_axis_is_not_passed_over(grid):
    with pytest.raises(xpcf.InputError, match="'sst' looks like a field"):
        fit(grid.assign(sst=grid.field.rename(time="valid_time")))


def test_a_time_zone_on_the_field(grid, result):
    assert (
        shift(fit(grid.assign_coords(time=grid.indexes["time"].tz_localize("CET"))), result) < 1e-6
    )


@pytest.mark.parametrize("freq", ["D", "6h"])
def test_daily_cycles_are_removed_from_field_and_series(freq):
    ds = xpcf.datasets.simulate_paper(1500, n_proxies=60, roles=(1, 1, 1, 1))
    ds = ds.rename(sample="time").assign_coords(time=dates("2001", 1500, freq))
    cycle = 9 * np.cos(2 * np.pi * ds.time.dt.dayofyear / 365.25) + 4 * (ds.time.dt.hour == 12)
    assert shift(fit(ds + cycle), fit(ds)) < 0.1
