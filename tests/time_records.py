"""Records whose values give their periods away, and the routes by which they reach xpcf."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import strategies as st

import xpcf
from xpcf.inputs.series import as_series
from xpcf.inputs.time.axis import read_axis
from xpcf.inputs.time.matching import match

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
