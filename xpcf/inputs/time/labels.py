"""A time axis as the labels of a result, and back."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import xarray as xr

from xpcf.inputs.calendars import Dates, Season
from xpcf.inputs.members import Members, run_labels
from xpcf.inputs.space.grids import clean
from xpcf.inputs.tidy import END, START
from xpcf.inputs.time.axis import TimeAxis
from xpcf.inputs.time.frequency import YEARLY, Frequency

_ORIGIN = "origin_bounds", "origin_units"


def time_coords(axis: TimeAxis) -> dict[Any, xr.Variable]:
    """Return the coordinates that label samples."""
    if axis.members is not None:
        return time_coords(axis.periods[0]) | dict(axis.members.grid.coords.variables)
    coord = axis.coord
    names = [dim for dim in coord.dims if dim in coord.coords] + [START, END] * axis.bounded
    return {name: clean(coord[name]) for name in names} | {coord.name: clean(coord)}


def spread(axis: TimeAxis, values: np.ndarray, *dims: str, **attrs: Any) -> xr.Variable:
    """Lay rows of samples along any members and then time, with NaN where there is no sample."""
    dim = axis.coord.dims[0]
    if axis.members is None:
        return xr.Variable((dim, *dims), values, attrs)
    (periods, inverse), grid = axis.periods, axis.members.grid
    places, whole = axis.runs * len(periods) + inverse, values
    if not np.array_equal(places, np.arange(grid.size * len(periods))):
        whole = np.full((grid.size * len(periods), *values.shape[1:]), np.nan)
        whole[places] = values
    shape = *grid.shape, len(periods), *values.shape[1:]
    return xr.Variable((*grid.dims, dim, *dims), whole.reshape(shape), attrs)


def gathered(axis: TimeAxis, labelled: xr.DataArray) -> np.ndarray:
    """Undo `spread`."""
    if axis.members is None:
        return labelled.values
    (periods, inverse), further = axis.periods, labelled.shape[len(axis.members.dims) + 1 :]
    return labelled.values.reshape(len(axis.members), len(periods), *further)[axis.runs, inverse]


def axis_dataset(axis: TimeAxis) -> xr.Dataset:
    """Store a time axis with its periods as they were understood."""
    if axis.members is not None:
        in_use = spread(axis, np.ones(len(axis))).notnull().astype(np.int8)
        return axis_dataset(axis.periods[0]).assign(in_use=in_use).assign_coords(time_coords(axis))
    dim = axis.coord.dims[0]
    attrs: dict[str, Any] = {"coordinate": str(axis.coord.name)}
    attrs |= {key: value for key, value in asdict(axis.frequency).items() if value}
    attrs |= {"bounded": int(axis.bounded), "labelled": int(axis.labelled)}
    attrs |= {key: value for key, value in zip(_ORIGIN, axis.origin, strict=True) if value}
    attrs |= {key: str(value) for key in ("season", "doubt") if (value := getattr(axis, key))}
    ds = xr.Dataset({"period_number": (dim, axis.count, attrs)}, time_coords(axis))
    ds = ds.assign_coords(run_labels(axis.coord))
    if axis.dates is not None:
        calendar = {"counted_in": axis.dates.calendar or "numpy"}
        ds["period_instant"] = dim, axis.dates.seconds, calendar
    return ds


def read_axis_dataset(ds: xr.Dataset) -> TimeAxis:
    """Undo `axis_dataset`."""
    if "in_use" in ds:
        periods = read_axis_dataset(ds.drop_vars("in_use"))
        members = Members.of(ds, ds.in_use.dims[:-1])
        return periods.pooled(members).take(np.flatnonzero(ds.in_use.values))
    attrs, dates = ds.period_number.attrs, None
    if "period_instant" in ds:
        calendar = ds.period_instant.attrs["counted_in"]
        dates = Dates(ds.period_instant.values, None if calendar == "numpy" else calendar)
    starts = tuple(map(int, attrs.get("starts", ())))
    frequency = Frequency(attrs["unit"], int(attrs["stride"]), starts)
    coord = ds[attrs["coordinate"]]
    season = Season.find(attrs.get("season", coord.attrs.get("season")))
    axis = TimeAxis(
        "the field",
        coord,
        frequency,
        ds.period_number.values,
        dates,
        bool(attrs["bounded"]),
        season if frequency == YEARLY else None,
        (attrs.get("origin_bounds", ""), attrs.get("origin_units", "")),
        attrs.get("doubt", ""),
        bool(attrs["labelled"]),
    )
    # 0.1.0 saved the bounds of a season, but not its name.
    if frequency == YEARLY and not axis.season and (bounds := axis.bounds):
        return replace(axis, season=axis.with_bounds(bounds).season)
    return axis
