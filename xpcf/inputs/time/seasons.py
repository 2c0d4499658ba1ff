"""Seasonal means, one to a year."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xpcf.core.arrays import Ints
from xpcf.errors import InputError
from xpcf.inputs.axes import Data, bounds_of, data_names, grid_links
from xpcf.inputs.space.regions import describing
from xpcf.inputs.tidy import tidied
from xpcf.inputs.time.averages import Average, strict
from xpcf.inputs.time.axis import MONTHLY, TimeAxis, read_axis
from xpcf.inputs.time.bounds import with_periods
from xpcf.inputs.time.calendars import DAY
from xpcf.inputs.time.dims import time_dims
from xpcf.inputs.time.months import Season
from xpcf.inputs.time.stamps import require_known_periods
from xpcf.inputs.values import unpacked, without_damage

# Records in the standard calendar often leave out 29 February.
_DAYS = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


def seasonal_mean(data: Data, season: str, *, dim: str | None = None) -> Data:
    """Average each year's season.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        Monthly or finer. Dask arrays stay lazy, except for a single series.
    season : str
        The initials of consecutive months (``"JJA"``, ``"NDJFM"``), one month (``"Jan"``), or
        ``"ANN"`` for the calendar year.
    dim : str, optional
        The time dimension, if it cannot be found.

    Returns
    -------
    xarray.Dataset or xarray.DataArray
        Along ``year``; a winter carries January's year. Each step counts equally. Incomplete
        seasons are dropped; where only some cells or variables lack a value, those are NaN.
    """
    wanted = Season.parse(season)
    return means_over(*with_axis(data, dim, "the data"), wanted)


def with_axis(data: Data, dim: str | None, owner: str) -> tuple[Data, TimeAxis]:
    """Return data that are unpacked and carry their periods, and their time axis."""
    data = tidied(unpacked(data))
    whole = with_periods(data) if isinstance(data, xr.Dataset) else data
    found = time_dims(data) if dim is None else [dim] * (dim in data.dims)
    if len(found) != 1:
        raise InputError(f"Cannot tell which of {list(data.dims)} is time; pass one as dim=.")
    return whole, read_axis(whole, str(found[0]), owner)


def means_over(whole: Data, axis: TimeAxis, season: Season, average: Average = strict) -> Data:
    """Return the `seasonal_mean` of what `with_axis` gives."""
    dim, (coord, rows) = str(axis.coord.dims[0]), complete_seasons(axis, season)
    over = partial(_average, dim=dim, average=lambda values: average(values, rows, axis.month))
    if isinstance(whole, xr.DataArray):
        mean = over(whole).assign_coords(year=coord)
        return mean.compute().dropna("year") if mean.ndim == 1 else mean
    names = [name for name in data_names(whole) if dim in whole[name].dims]
    means = {name: over(whole[name]) for name in names}
    static = whole.drop_dims(dim)
    for name in static.coords:
        # open_mfdataset repeats the bounds of the grid along time.
        if (bounds := bounds_of(whole, name)) is not None and dim in bounds.dims:
            static[bounds.name] = bounds.isel({dim: 0}, drop=True)
    return static.assign(means).assign_coords(year=coord)


def labelled_as(axis: TimeAxis, season: Season) -> xr.Variable:
    """Return the labels of a yearly record with ``season`` named, unless it covers other months."""
    if axis.season not in (None, season):
        raise InputError(
            f"season= asks for {season} of {axis.owner}, which holds yearly values of "
            f"{axis.season}. Pass monthly data, or name each season, as in season={{'field': "
            "'MAM', 'treatment': 'OND', 'outcome': 'JFM'}."
        )
    return axis.coord.assign_attrs(season=season.name).variable


def complete_seasons(axis: TimeAxis, season: Season) -> tuple[xr.Variable, list[Ints]]:
    """Return the years whose season is complete, as a coordinate, and the samples of each."""
    require_known_periods(axis)
    if axis.dates is None or not (axis.frequency == MONTHLY or axis.frequency.days <= 1):
        raise InputError(
            f"A seasonal mean needs monthly or daily dates, but those of {axis.owner} are "
            f"{axis.frequency}. If they are seasonal means already, use them as they are."
        )
    months = axis.count if axis.frequency == MONTHLY else axis.dates.parts()[0]
    years, place = np.divmod(months - season.months.start, 12)
    expected = season.length
    if axis.frequency != MONTHLY:
        lengths = np.full(12, 30) if axis.dates.calendar == "360_day" else _DAYS
        expected = int(lengths[season.months].sum()) * DAY // axis.frequency.stride
    inside = place < season.length
    groups = {year: np.flatnonzero(inside & (years == year)) for year in np.unique(years[inside])}
    groups = {year: rows for year, rows in groups.items() if len(rows) >= expected}
    if not groups:
        raise InputError(
            f"There is no complete {season} in {axis.owner} ({axis.span}); use a longer record."
        )
    attrs = {"long_name": "year", "season": season.name.upper()}
    return xr.Variable("year", list(groups), attrs), list(groups.values())


def _average(variable: xr.DataArray, dim: str, average: Callable[[Any], Any]) -> xr.DataArray:
    timed = [name for name, coord in variable.coords.items() if dim in coord.dims]
    sound = without_damage(variable, dim).drop_vars(timed).transpose(dim, ...)
    means = average(sound.data)
    attrs = describing(variable) | grid_links(variable)
    mean = xr.DataArray(means, sound.coords, ("year", *sound.dims[1:]), variable.name, attrs)
    return mean.transpose(*("year" if d == dim else d for d in variable.dims))
