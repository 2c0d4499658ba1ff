"""Each sample's value is the number of its true period, so a pairing shows whether it is right."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import shift
from hypothesis import given, settings
from hypothesis import strategies as st
from time_records import (
    ROUTES,
    SPELLINGS,
    WITH_BOUNDS,
    paired,
    read,
    record,
    remedy,
    saved,
    undecoded,
)

import xpcf
from xpcf.inputs.time.labels import axis_dataset, read_axis_dataset
from xpcf.inputs.time.matching import require_known_periods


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


@pytest.mark.parametrize("data", [record("YS-OCT", "end"), record("MS", "end").x])
def test_a_stored_axis_keeps_what_was_known_and_what_was_not(tmp_path, data):
    axis = read(data)[1]
    axis_dataset(axis).to_netcdf(tmp_path / "axis.nc")
    again = read_axis_dataset(xr.load_dataset(tmp_path / "axis.nc"))
    assert axis.season or axis.doubt
    assert (again.season, again.doubt, again.origin) == (axis.season, axis.doubt, axis.origin)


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
