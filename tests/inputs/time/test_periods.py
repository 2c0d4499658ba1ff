"""Each sample's value is the number of its true period, so a pairing shows whether it is right."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import shift
from hypothesis import given, settings
from hypothesis import strategies as st

import xpcf
from xpcf.inputs.fields import as_dataset
from xpcf.inputs.files import open_fields
from xpcf.inputs.series import as_series
from xpcf.inputs.time.axis import read_axis
from xpcf.inputs.time.labels import axis_dataset, read_axis_dataset
from xpcf.inputs.time.matching import match
from xpcf.inputs.time.months import Season
from xpcf.inputs.time.order import describe, require_causal_order
from xpcf.inputs.time.stamps import require_known_periods

GRID = {"lat": [0.0, 10.0], "lon": [0.0, 10.0]}


def record(freq, stamp="start", calendar="standard", first=0, n=24, bounds=True):
    """Periods ``first`` to ``first + n`` of those that start in 1981, on a small grid."""
    cftime = calendar != "standard"
    edges = xr.date_range(
        "1981", periods=first + n + 1, freq=freq, calendar=calendar, use_cftime=cftime
    ).values[first:]
    start, end = edges[:-1], edges[1:]
    day = pd.Timedelta("1D").to_pytimedelta() if cftime else np.timedelta64(1, "D")
    stamps = {
        "start": start,
        "middle": start + (end - start) / 2,
        "last day": np.maximum(start, end - day),
        "end": end,
    }[stamp]
    values = np.arange(first, first + n, dtype=float)[:, None, None] * np.ones((2, 2))
    ds = xr.Dataset({"x": (("time", "lat", "lon"), values)}, {"time": stamps, **GRID})
    if bounds:
        ds["time_bnds"] = (("time", "nv"), np.column_stack([start, end]))
        ds.time.attrs["bounds"] = "time_bnds"
    return ds


def point(data):
    return data.isel(lat=0, lon=0, drop=True) if "lat" in getattr(data, "dims", ()) else data


def read(data, owner="it"):
    series = as_series(point(data), xr.Dataset(), "series")
    return series.values, read_axis(series, series.dims[0], owner)


def paired(field, series, lag=0):
    """Return by how many periods each value of the series lies after its partner in the field."""
    (own, axis), (values, other) = read(field, "the field"), read(series, "the series")
    rows = match(axis, other, lag).rows(lag)
    return set((values[rows] - own)[rows >= 0].round(6))


def remedy(field, series, pattern=r'\.assign_coords\(.*?"\)\)\)'):
    """Return the call that the refusal of a pair names, as a function of the data."""
    with pytest.raises(xpcf.InputError) as refusal:
        paired(field, series)
    call = re.search(pattern, str(refusal.value))[0]
    return lambda data, old="", new="": eval(
        f"data{call.replace(old, new)}", {"pd": pd, "data": data}
    )


def saved(ds, path, units="hours since 1900-01-01"):
    ds = ds.copy()
    ds.time.encoding.update(units=units, dtype="float64")
    if path.suffix == ".zarr":
        ds.to_zarr(path, consolidated=False)
        return xr.open_zarr(path, consolidated=False).load()
    ds.to_netcdf(path)
    return xr.load_dataset(path)


def undecoded(ds, path, units):
    saved(ds, path.with_suffix(".nc"), units)
    return xr.load_dataset(path.with_suffix(".nc"), decode_times=False)


def through_read_series(ds, path, units):
    saved(point(ds), path.with_suffix(".nc"), units)
    return xpcf.read_series(path.with_suffix(".nc"))


def from_netcdf(ds, path, units):
    return saved(ds, path.with_suffix(".nc"), units).x


WITH_BOUNDS = {
    "Dataset": lambda ds, *_: ds,
    "area mean of a Dataset": lambda ds, *_: ds.pcf.area_mean().x,
    "DataArray from netCDF": from_netcdf,
    "area mean of a DataArray from netCDF": lambda *a: from_netcdf(*a).pcf.area_mean(),
    "undecoded": undecoded,
    "read_series": through_read_series,
}
WITHOUT_BOUNDS = {
    "DataArray": lambda ds, *_: ds.x,
    "area mean of a DataArray": lambda ds, *_: ds.x.pcf.area_mean(),
    "DataArray from Zarr": lambda ds, path, units: saved(ds, path.with_suffix(".zarr"), units).x,
    "never had bounds": lambda ds, *_: ds.x.drop_attrs(),
}
ROUTES = WITH_BOUNDS | WITHOUT_BOUNDS
SPELLINGS = st.tuples(
    st.sampled_from(list(ROUTES)),
    st.sampled_from(["start", "middle", "last day", "end"]),
    st.sampled_from(["standard", "noleap", "360_day"]),
    st.integers(0, 3),
    # With no mention of bounds, nothing can show that a stamp belongs to the period before it.
).filter(lambda spelling: spelling[:2] != ("never had bounds", "end"))


@pytest.mark.parametrize("freq", ["6h", "D", "MS", "QS-DEC", "YS", "YS-OCT", "YS-APR"])
@settings(max_examples=12)
@given(spellings=st.tuples(SPELLINGS, SPELLINGS), lag=st.integers(-2, 2))
def test_any_route_gives_the_true_pairing_or_a_refusal(tmp_path_factory, freq, spellings, lag):
    folder, pair = tmp_path_factory.mktemp("routes"), []
    for i, (route, stamp, calendar, first) in enumerate(spellings):
        ds = record(freq, stamp, calendar, first, 12 + i)
        pair.append(ROUTES[route](ds, folder / str(i), f"hours since {1900 + i}-01-01"))
    try:
        assert paired(*pair, lag) == {lag}
    except xpcf.InputError:
        known = [
            route in WITH_BOUNDS or (stamp == "middle" and not freq.startswith("YS-"))
            for route, stamp, *_ in spellings
        ]
        assert not all(known)


@pytest.mark.parametrize("freq", ["6h", "D", "MS", "QS-DEC", "YS"])
@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize(("stamp", "sign"), [("end", " - "), ("start", " + ")])
def test_lost_bounds_are_refused_with_a_call_that_works(freq, calendar, stamp, sign):
    lost, plain = record(freq, stamp, calendar).x[11:], record(freq, bounds=False)
    assert paired(remedy(lost, plain)(lost, " - ", sign), plain) == {0}


def test_two_records_of_one_model_pair_without_their_bounds(tmp_path):
    model = record("MS", "end", "noleap")
    stored = saved(model, tmp_path / "model.zarr")
    assert paired(model.x, 1 * model.x) == paired(model, model.x) == {0}
    assert paired(stored.x, stored.x[5:]) == paired(stored.isel(time=slice(5, 9)), stored.x) == {0}
    other = saved(record("MS", calendar="noleap", first=1), tmp_path / "b.zarr", "days since 1850")
    with pytest.raises(xpcf.InputError, match="whole Dataset"):
        paired(stored.x, other.x)


def test_files_joined_along_time_take_the_bounds_of_the_first(tmp_path):
    paths = [tmp_path / f"{first:02d}.nc" for first in (0, 12, 24)]
    for path in paths:
        saved(record("MS", "end", first=int(path.stem), n=12), path)
    with xr.open_mfdataset(paths, data_vars="minimal") as ds:
        assert paired(ds.x[14:], record("MS", n=36, bounds=False)) == {0}
        assert read(ds.x[14:])[1].bounds.start.values[0] == np.datetime64("1982-03-01")


@pytest.mark.parametrize("mark", ["PSL", "instants"])
def test_stamps_that_are_known_to_be_right_need_no_bounds(mark):
    lost = record("D").x
    if mark == "PSL":
        lost.time.attrs["avg_period"] = "0000-00-01 00:00:00"
    else:
        lost.attrs["cell_methods"] = "area: mean time: point"
    assert paired(lost, record("D", "middle")) == {0}


@pytest.mark.parametrize(
    ("fine", "n", "rule"),
    [("MS", 72, "YS"), ("MS", 72, "YE"), ("MS", 36, "QS"), ("D", 181, "MS"), ("12h", 20, "1D")],
)
def test_resampling_end_stamps_is_refused_and_can_be_mended(fine, n, rule):
    truth = record(fine, n=n, bounds=False).resample(time=rule).mean()
    for stamp in ("start", "middle"):
        assert paired(record(fine, stamp, n=n).resample(time=rule).mean(), truth) == {0}
    late = record(fine, "end", n=n)
    wrong = late.resample(time=rule).mean()
    assert paired(wrong, wrong.x) == {0}
    with pytest.raises(xpcf.InputError, match="before resampling"):
        paired(late.x.resample(time=rule).mean(), truth)
    assert paired(remedy(wrong, truth)(late).resample(time=rule).mean(), truth) == {0}


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize(
    ("fine", "n", "rule"), [("MS", 72, "YS"), ("MS", 72, "YE"), ("D", 181, "MS")]
)
def test_a_resampled_variable_of_cmip_needs_no_bounds(calendar, fine, n, rule):
    truth = record(fine, "start", calendar, n=n, bounds=False).resample(time=rule).mean()
    cmip, cesm = (record(fine, stamp, calendar, n=n).x for stamp in ("middle", "end"))
    for each in (cmip, cesm):
        each.time.attrs.update(standard_name="time", axis="T")  # CDO adds these to any file.
        each.attrs["cell_methods"] = "time: mean"
    cmip.attrs["standard_name"] = "air_temperature"
    for each in (cmip, cmip.pcf.area_mean()):
        assert paired(each.resample(time=rule).mean(), truth) == {0}
    with pytest.raises(xpcf.InputError, match="before resampling"):
        paired(cesm.resample(time=rule).mean(), truth)


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_grouping_end_stamps_by_year_is_refused_and_can_be_mended(calendar):
    def annual(ds):
        return ds.groupby("time.year").mean()

    truth, late = annual(record("MS", n=72, bounds=False)), record("MS", "end", calendar, n=72)
    for stamp in ("start", "middle"):
        assert paired(annual(record("MS", stamp, calendar, n=72)), truth) == {0}
    assert paired(annual(late), annual(late)) == {0}
    assert paired(annual(remedy(annual(late), truth)(late)), truth) == {0}


def test_new_data_on_edges_are_not_read_like_a_fit_stamped_inside():
    start, middle = (read(record("MS", stamp, bounds=False))[1] for stamp in ("start", "middle"))
    lost = read(record("MS", "end").x)[1]
    require_known_periods(lost, like=start)
    with pytest.raises(xpcf.InputError, match="whole Dataset"):
        require_known_periods(lost, like=middle)


@pytest.mark.parametrize("stamp", ["middle", "end"])
@pytest.mark.parametrize(
    ("fine", "n", "rule"), [("MS", 72, "YS"), ("MS", 35, "QS-DEC"), ("6h", 20, "D")]
)
def test_the_resampling_call_in_the_message_works(stamp, fine, n, rule):
    truth = record(fine, n=n, bounds=False).resample(time=rule).mean()
    data = record(fine, stamp, n=n).pcf.area_mean().x
    assert paired(remedy(data, truth, r"\.assign_coords.*?mean\(\)")(data), truth) == {0}


@pytest.mark.parametrize(
    ("freq", "months"), [("YS-OCT", "ONDJFMAMJJAS"), ("YS-JUL", "JASONDJFMAMJ")]
)
@pytest.mark.parametrize("other", [{"stamp": "last day", "bounds": False}, {"stamp": "middle"}])
def test_water_years(freq, months, other):
    opening, other = record(freq, bounds=False), record(freq, **other)
    named = remedy(opening, other, r'\.assign_coords\(.*?"\)\)')(opening, "DJF", months)
    assert paired(named, other) == {0}
    last = {"YS-OCT": "Y-SEP", "YS-JUL": "Y-JUN"}[freq]
    assert paired(point(opening).x.to_series().to_period(last), other) == {0}


class TestOrder:
    months = record("MS", n=120, bounds=False)

    def check(self, *seasons, field_lag=0, lag=0):
        field, *series = (
            read(self.months.x.pcf.seasonal_mean(s) if isinstance(s, str) else s)[1]
            for s in seasons
        )
        require_causal_order(*(match(field, each) for each in series), field_lag, lag)

    @pytest.mark.parametrize(
        ("seasons", "lags"),
        [
            (("OND", "OND", "DJF"), {"lag": 1}),
            (("SON", "DJF", "DJF"), {"field_lag": 1}),
            (("SON", "JJA", "MAM"), {"field_lag": 1, "lag": 1}),
            (("JJA", "JJA", "May"), {"lag": 1}),
        ],
    )
    def test_the_lags_that_the_refusal_gives_are_accepted(self, seasons, lags):
        call = ", ".join(f"{name}={value}" for name, value in lags.items())
        with pytest.raises(xpcf.InputError, match=f"Pass {call},"):
            self.check(*seasons)
        self.check(*seasons, **lags)

    @pytest.mark.parametrize(
        "seasons", ["NDJFM DJF DJF", "ANN DJF ANN", "DJF ANN DJF", "DJF MAM JJA", "JFM JFM DJF"]
    )
    def test_seasons_that_overlap_or_follow_are_accepted(self, seasons):
        assert self.check(*seasons.split()) is None

    def test_stamps_show_the_season_unless_they_may_label_a_year(self):
        for freq, stamp in (("YS", "start"), ("YS", "middle"), ("YS", "last day")):
            self.check(record(freq, stamp, bounds=False), "DJF", "DJF")
        with pytest.raises(xpcf.InputError, match="field_lag=1"):
            self.check(record("YS-SEP", bounds=False), "DJF", "DJF")

    def test_lags_count_one_unit(self):
        march = self.months.x.pcf.seasonal_mean("Mar")
        self.check(march, march, self.months, lag=3)
        with pytest.raises(xpcf.InputError, match="count years"):
            self.check(march, self.months, march, lag=3)

    def test_a_record_is_described_by_its_own_season_and_years(self):
        winters = read(self.months.x.pcf.seasonal_mean("DJF"))[1]
        assert describe(winters, np.array([-1, 1, 2])) == "DJF 1983 to 1984"
        assert describe(read(record("YS-OCT"))[1], np.arange(2)) == "ONDJFMAMJJAS 1982 to 1983"
        assert describe(read(self.months)[1], np.arange(2)) == "1981-01 to 1981-02"


@pytest.mark.parametrize(
    ("name", "first", "months"),
    [("JJA", 6, [5, 6, 7]), ("NDJ", 11, [-2, -1, 0]), ("Dec", 12, [11]), ("ANN", 1, range(12))],
)
def test_season_names(name, first, months):
    season = Season.parse(name.lower())
    assert (season.name, season.first, list(season.months)) == (name, first, list(months))


def test_a_december_field_pairs_with_a_march_outcome(grid):
    months = record("MS", n=120, bounds=False)
    assert paired(months.sel(time=months.time.dt.month == 12), months, 3) == {3}
    assert paired(months.pcf.seasonal_mean("Jan"), months, 2) == {2}
    for means in (months.resample(time="YS-DEC").mean(), months.pcf.seasonal_mean("DJF")):
        with pytest.raises(xpcf.InputError, match="frequencies differ"):
            paired(means, months)
    december, later = grid.field[11:-1:12], grid.outcome.shift(time=3)
    lagged = december.pcf.fit(grid.treatment, later, lag=3, history=0)
    assert shift(lagged, december.pcf.fit(grid.treatment, grid.outcome, history=0)) < 1e-6


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York", "Europe/Berlin"])
@pytest.mark.parametrize("route", ["pandas", "coordinate", "labels", "file"])
def test_time_zones(tmp_path, zone, route):
    for freq, n, clocks in (("6h", 400, ["UTC"]), ("D", 120, ["UTC", zone]), ("MS", 24, [zone])):
        field = record(freq, n=n, bounds=False)
        for clock in clocks:
            series = point(field).x.to_series().tz_localize(clock).tz_convert(zone)
            if route == "file":
                series.to_csv(tmp_path / "x.csv")
                series = xpcf.read_series(tmp_path / "x.csv")
            elif route != "pandas":
                labels = series.index if route == "coordinate" else series.index.astype(str)
                series = xr.DataArray(series.values, {"time": labels}, "time")
            assert paired(field, series) == {0}


def test_forecasts_are_dated_by_their_valid_time(tmp_path):
    truth, step = record("D", bounds=False), np.timedelta64(1, "D")
    started = ("time", truth.time.values - step, {"standard_name": "forecast_reference_time"})
    grib = truth.assign_coords(time=started, valid_time=("time", truth.time.values), step=step)
    assert paired(grib, truth) == {0}
    assert paired(through_read_series(grib, tmp_path / "x", "days since 1900"), truth) == {0}
    assert read_axis(as_dataset(grib.expand_dims("member")), "time", "it").label(0) == "1981-01-01"
    bare = grib.drop_vars("valid_time")
    assert paired(remedy(bare, truth, r"\.assign_coords.*\)")(bare), truth) == {0}


@pytest.mark.parametrize(
    ("attrs", "numbers", "dates"),
    [
        (
            {"units": "day as %Y%m%d.%f"},
            [19500131.75, 19500201],
            ["1950-01-31 18", "1950-02-01 00"],
        ),
        (
            {"units": "day as %Y%m%d.%f", "calendar": "360_day"},
            [10229.5, 10230.5],
            ["0001-02-29 12", "0001-02-30 12"],
        ),
        ({"units": "month as %Y%m.%f"}, [195012, 195101], ["1950-12-01 00", "1951-01-01 00"]),
        ({"units": "months since 1950-01-16"}, [0, 1], ["1950-01-16 00", "1950-02-16 00"]),
        ({"units": "months since 1950-01-16"}, [0.5, 1.5], ["1950-02-01 00", "1950-03-01 00"]),
        ({"units": "months since 1950-01-31"}, [0, 1], ["1950-01-31 00", "1950-02-28 00"]),
        ({"units": "years since 1950-07-02"}, [0, 1], ["1950-07-02 00", "1951-07-02 00"]),
    ],
)
def test_units_that_xarray_does_not_decode(tmp_path, attrs, numbers, dates):
    ds = xr.Dataset({"x": ("when", [1.0, 2.0])}, {"when": ("when", numbers, attrs)})
    ds.to_netcdf(tmp_path / "x.nc")
    for times in (read(ds)[1].stamps.values, xpcf.read_series(tmp_path / "x.nc").time.values):
        assert [str(time).replace("T", " ")[:13] for time in times] == dates


@pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
def test_files_either_side_of_2262_join_and_two_calendars_do_not(tmp_path):
    def write(name, year, calendar):
        attrs = {"units": f"days since {year}-01-01", "calendar": calendar}
        time = ("time", 15 + 30.0 * np.arange(12), attrs)
        xr.Dataset({"x": ("time", np.ones(12))}, {"time": time}).to_netcdf(tmp_path / name)
        return str(tmp_path / name)

    early = write("a.nc", 2261, "standard")
    with open_fields([early, write("b.nc", 2262, "standard")]) as ds:
        assert read(ds)[1].span == "2261-01 to 2262-12"
    with pytest.raises(xpcf.InputError, match="different calendars"):
        open_fields([early, write("c.nc", 2262, "noleap")])
    mixed = np.append(*(record("MS", calendar=c).time.values for c in ("noleap", "360_day")))
    with pytest.raises(xpcf.InputError, match="mix the calendars"):
        read(xr.DataArray(np.ones(48), {"stamp": ("time", mixed)}, "time"))


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
def test_daily_seasons_from_year_1(calendar):
    days = xr.date_range("0001-01-01", periods=800, calendar=calendar, use_cftime=True)
    winters = xr.DataArray(days.year + (days.month == 12.0), {"time": days}).astype(float)
    assert winters.pcf.seasonal_mean("DJF").to_series().to_dict() == {2: 2, 3: 3}


@pytest.mark.parametrize("data", [record("YS-OCT", "end"), record("MS", "end").x])
def test_a_stored_axis_keeps_what_was_known_and_what_was_not(tmp_path, data):
    axis = read(data)[1]
    axis_dataset(axis).to_netcdf(tmp_path / "axis.nc")
    again = read_axis_dataset(xr.load_dataset(tmp_path / "axis.nc"))
    assert axis.season or axis.doubt
    assert (again.season, again.doubt, again.origin) == (axis.season, axis.doubt, axis.origin)


def test_seasons_listed_in_a_file_keep_their_months(tmp_path):
    names = ["MAM", "JJA", "SON", "DJF"]
    rows = [f"{names[i % 4]} {1981 + (i + 1) // 4} {i}" for i in range(12)]
    (tmp_path / "all.txt").write_text("\n".join(rows))
    (tmp_path / "autumns.txt").write_text("\n".join(rows[2::4]))
    assert paired(record("QS-DEC", bounds=False), xpcf.read_series(tmp_path / "all.txt")) == {0}
    assert read(xpcf.read_series(tmp_path / "autumns.txt"))[1].season.name == "SON"


def test_a_fit_names_its_seasons_and_keeps_them_in_order(grid):
    autumn, winter = grid.pcf.seasonal_mean("OND"), grid.outcome.pcf.seasonal_mean("DJF")
    with pytest.raises(xpcf.InputError, match=r"outcome.*precedes.*Pass lag=1"):
        autumn.pcf.fit("treatment", winter, rank=1)
    summary = str(autumn.pcf.fit("treatment", winter, rank=1, lag=1))
    assert "OND 1980 to 1998" in summary
    assert "DJF 1981 to 1999" in summary


@pytest.mark.parametrize("route", ["forecast", "undecoded", "time zone"])
def test_a_field_gives_the_same_fit_by_any_route(grid, result, tmp_path, route):
    starts = grid.indexes["time"]
    ends = starts + pd.offsets.MonthBegin()
    field = grid[["field"]]
    if route == "forecast":
        field = field.assign_coords(time=starts - pd.Timedelta("6h"), valid_time=("time", starts))
    elif route == "time zone":
        field = field.assign_coords(time=starts.tz_localize("Asia/Tokyo"))
    else:
        field = field.assign_coords(time=("time", ends, {"bounds": "edges"}))
        field["edges"] = (("time", "nv"), np.column_stack([starts, ends]))
        field = undecoded(field, tmp_path / "field", "days since 1900-01-01")
    field.pcf.proxies().to_netcdf(tmp_path / "proxies.nc")
    proxies = xpcf.open_result(tmp_path / "proxies.nc")
    fitted = proxies.fit(grid.treatment, grid.outcome, n_confounders=1)
    assert shift(fitted, result) < 1e-3
    found = fitted.transform(field)[:, 0]
    assert paired(found.copy(data=np.arange(240)), grid.outcome.copy(data=np.arange(240))) == {0}
