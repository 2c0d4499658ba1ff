"""A time axis as the labels of a result, and back."""

from dataclasses import asdict
from typing import Any

import xarray as xr

from xpcf.inputs.space.grids import clean
from xpcf.inputs.time.axis import Frequency, TimeAxis
from xpcf.inputs.time.bounds import END, START
from xpcf.inputs.time.dates import Dates


def time_coords(axis: TimeAxis) -> dict[Any, xr.Variable]:
    """Return the coordinates that label samples."""
    coord = axis.coord
    bounds = {name: clean(coord[name]) for name in (START, END) if axis.bounded}
    return {coord.name: clean(coord), **bounds}


def axis_dataset(axis: TimeAxis) -> xr.Dataset:
    """Store a time axis with its periods as they were understood."""
    dim = axis.coord.dims[0]
    attrs = {"coordinate": str(axis.coord.name), **asdict(axis.frequency)}
    attrs |= {"bounded": int(axis.bounded), "labelled": int(axis.labelled)}
    ds = xr.Dataset({"period_number": (dim, axis.count, attrs)}, time_coords(axis))
    if axis.dates is not None:
        ds["period_instant"] = (
            dim,
            axis.dates.seconds,
            {"counted_in": axis.dates.calendar or "numpy"},
        )
    return ds


def read_axis_dataset(ds: xr.Dataset) -> TimeAxis:
    """Undo `axis_dataset`."""
    attrs, dates = ds.period_number.attrs, None
    if "period_instant" in ds:
        calendar = ds.period_instant.attrs["counted_in"]
        dates = Dates(ds.period_instant.values, None if calendar == "numpy" else calendar)
    frequency = Frequency(attrs["unit"], int(attrs["stride"]))
    flags = bool(attrs["bounded"]), bool(attrs["labelled"])
    return TimeAxis(
        "the field", ds[attrs["coordinate"]], frequency, ds.period_number.values, dates, *flags
    )
