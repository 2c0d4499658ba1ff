"""Time zones, forecasts, calendars and units that xarray does not decode."""

import numpy as np
import pytest
import xarray as xr
from time_records import (
    paired,
    point,
    read,
    record,
    remedy,
    through_read_series,
)

import xpcf
from xpcf.inputs.fields import as_dataset
from xpcf.inputs.file_sets import open_fields
from xpcf.inputs.time.axis import read_axis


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
