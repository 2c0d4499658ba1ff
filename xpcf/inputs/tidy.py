"""Undo what archives and joins do to data, without reading their values.

Whatever a user passes goes through `tidied` as it comes in, and later steps rely on that.
"""

from collections.abc import Hashable
from functools import reduce
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.conventions import (
    Data,
    bounds_name,
    bounds_of,
    holds_dates,
    is_dated,
    is_position,
    sample_dims,
    time_dims,
    with_positions,
)
from xpcf.inputs.dates import decoded, time_coordinate
from xpcf.inputs.files import files_of, require_whole_file
from xpcf.inputs.joins import undoubled, unrepeated
from xpcf.inputs.sources import chunked
from xpcf.inputs.space.geometry import steady

# ERA5's streams, the more final first: ERA5.1, ERA5, and the preliminary ERA5T.
_STREAMS = (51, 1, 5)
_PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset")
START, END = "period_start", "period_end"
_USUAL_NAMES = ("time_bnds", "time_bounds", "time_bound")


def tidied(data: Data) -> Data:
    """Return data as plain numbers, with one ``expver``, fixed positions, and their periods."""
    if isinstance(data, xr.DataArray):
        # Under its own name, an array may clash with one of its coordinates.
        array = tidied(data.to_dataset(name="xpcf_array"))["xpcf_array"]
        return array.drop_vars("xpcf_array", errors="ignore").rename(data.name)
    for file in sorted({file for variable in data.values() for file in files_of(variable)}):
        require_whole_file(file)
    ds = data.assign({name: _unpacked(v) for name, v in data.items() if _packing(v)})
    ds = unrepeated(undoubled(_magnitudes(ds)))
    ds = ds.assign({name: _numbers(v) for name, v in ds.items() if _holds_numbers(v)})
    ds = ds.assign({name: _durations(v) for name, v in ds.items() if v.dtype.kind == "m"})
    ds = with_positions(_one_stream(ds))
    repeated = [c for c in ds.coords.values() if c.ndim > 1 and is_position(c) and sample_dims(c)]
    ds = ds.assign_coords({c.name: v for c in repeated if (v := steady(c)) is not None})
    return _with_periods(ds)


def first_values(variable: xr.DataArray) -> pd.Series:
    """Return those values of a variable's first step that are not missing."""
    first = variable.variable.isel(dict.fromkeys(sample_dims(variable)[: variable.ndim - 1], 0))
    return pd.Series(first.values.ravel(), dtype=object).dropna()


def _magnitudes(ds: xr.Dataset) -> xr.Dataset:
    """Replace quantities, such as pint's, by their magnitudes and the attribute ``units``."""
    plain = {}
    for name, variable in ds.variables.items():
        # An empty slice shows the type of an array without reading a file.
        sample = variable if variable.chunks else variable[(slice(0),) * variable.ndim]
        if variable.dtype.kind in "fiu" and hasattr(sample.data, "magnitude"):
            attrs = variable.attrs | {"units": f"{variable.data.units:~}"}
            plain[name] = xr.Variable(variable.dims, variable.data.magnitude, attrs)
    coords = {name: plain.pop(name) for name in ds.coords if name in plain}
    return ds.assign_coords(coords).assign(plain)


def _durations(variable: xr.DataArray) -> xr.Variable:
    """Count in the units in which they were stored, or else in days."""
    units = variable.encoding.get("units")
    units = units if units in ("hours", "minutes", "seconds") else "days"
    values = chunked(variable) if "source" in variable.encoding else variable
    counts = values.data / pd.Timedelta(1, units).to_timedelta64()
    return xr.Variable(variable.dims, counts, variable.attrs | {"units": units})


def _holds_numbers(variable: xr.DataArray) -> bool:
    if variable.dtype != object or not variable.size:
        return False
    values = first_values(variable)
    return values.empty or any(isinstance(value, Number) for value in values)


def _numbers(variable: xr.DataArray) -> xr.Variable:
    # Lazily, so that text in a variable that is not used stops nothing.
    blocks = chunked(variable).data
    floats = blocks.map_blocks(_floats, variable.name, meta=np.empty((0,) * variable.ndim))
    return xr.Variable(variable.dims, floats, variable.attrs, variable.encoding)


def _floats(block: np.ndarray, name: Hashable) -> np.ndarray:
    try:
        return np.where(pd.isna(block), np.nan, block).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name!r} holds values that are not numbers ({error}); replace them with NaN."
        ) from error


def _one_stream(ds: xr.Dataset) -> xr.Dataset:
    """Merge the slices along ``expver``, each of which is blank where the other has values."""
    if "expver" not in ds.dims or "expver" not in ds.coords:
        return ds
    labels: list[Any] = list(pd.to_numeric(list(map(str, ds["expver"].values)), errors="coerce"))
    if not set(labels) <= set(_STREAMS):
        return ds
    order = [labels.index(stream) for stream in _STREAMS if stream in labels]
    merged = {}
    for name, variable in ds.data_vars.items():
        if "expver" in variable.dims:
            whole = chunked(variable)
            values = reduce(xr.Variable.fillna, (whole.isel(expver=i) for i in order))
            merged[name] = xr.Variable(values.dims, values.data, whole.attrs, variable.encoding)
    return ds.isel(expver=order[0], drop=True).assign(merged)


def _unpacked(array: xr.DataArray) -> xr.Variable:
    """Apply the packing and fill values that are still in the attributes, lazily."""
    raw = array.variable.to_base_variable().copy(deep=False)
    raw.attrs = {k: v for k, v in array.attrs.items() if k not in _PACKING} | _packing(array)
    raw.encoding = {}
    ds = xr.decode_cf(xr.Dataset({"v": raw}), decode_times=False, decode_timedelta=False)
    ds.v.encoding = array.encoding | ds.v.encoding
    return ds.v.variable


def _packing(variable: xr.DataArray) -> dict[str, Any]:
    # Floats that keep a scale_factor have been unpacked by hand.
    keys = {"i": _PACKING, "u": _PACKING, "f": _PACKING[:2]}.get(variable.dtype.kind, ())
    return {key: variable.attrs[key] for key in keys if key in variable.attrs}


def _with_periods(ds: xr.Dataset) -> xr.Dataset:
    """Attach time bounds as ``period_start`` and ``period_end``, which a DataArray keeps."""
    for dim in ds.dims:
        coord = time_coordinate(ds, dim)
        bounds = bounds_of(ds, coord.name) if is_dated(coord) else None
        if dim == "year" and not holds_dates(coord):
            # groupby("time.year") averages the bounds, and drops the time that named them.
            bounds = next((ds[name] for name in _USUAL_NAMES if name in ds.variables), None)
        source = ds.encoding.get("source")
        if source and bounds is None and not bounds_name(coord) and time_dims(ds, [dim]):
            # Resampling leaves the name of the file on the Dataset alone.
            ds = ds.copy()
            ds[dim].encoding.setdefault("source", source)
        if bounds is None or bounds.ndim != 2 or dim not in bounds.dims or not bounds.size:
            continue
        bounds = bounds.transpose(dim, ...).compute()
        if bounds.isnull().any():
            continue
        if bounds.dtype.kind in "fiu":
            try:
                bounds = decoded(bounds, {**coord.encoding, **coord.attrs, **bounds.attrs})
            except (ValueError, OverflowError):
                continue  # Reading the stamps will say what is wrong with their units.
        if holds_dates(bounds):
            edges = np.sort(bounds.values, axis=1)
            ds = ds.assign_coords({START: (dim, edges[:, 0]), END: (dim, edges[:, -1])}).copy()
            if name := ds[coord.name].encoding.pop("bounds", None):
                ds[coord.name].attrs["bounds"] = name  # Resampling keeps no encoding.
            return ds
    return ds
