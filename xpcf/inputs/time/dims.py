"""Recognise the dimension that holds time."""

from collections.abc import Hashable, Iterable

import cftime
import numpy as np
import xarray as xr

TIME_NAMES = ("time", "valid_time", "date", "year", "years", "timestep", "time_counter", "t")


def holds_dates(variable: xr.DataArray) -> bool:
    """Tell whether a variable holds NumPy or cftime dates."""
    if variable.dtype == object and variable.size:
        return isinstance(np.asarray(variable).flat[0], cftime.datetime)
    return variable.dtype.kind == "M"


def is_encoded(variable: xr.DataArray) -> bool:
    """Tell whether a variable holds numbers whose units make them dates."""
    units = str(variable.attrs.get("units", ""))
    return variable.dtype.kind in "fiu" and (" since " in units or " as %Y" in units)


def time_dims(obj: xr.Dataset | xr.DataArray, among: Iterable[Hashable] | None = None) -> list[str]:
    """List the dimensions that look like time: those with dates or, failing that, by name."""
    dims = [str(dim) for dim in (obj.dims if among is None else among) if obj.sizes[dim] > 1]
    dims = dims or [str(dim) for dim in (obj.dims if among is None else among)]
    return [dim for dim in dims if holds_dates(obj[dim])] or [
        dim
        for dim in dims
        if dim.lower() in TIME_NAMES
        or obj[dim].attrs.get("axis") == "T"
        or obj[dim].attrs.get("standard_name") == "time"
        or is_encoded(obj[dim])
    ]
