"""Seasonal means, one to a year."""

import cftime
import numpy as np
import xarray as xr

from xpcf.core.arrays import Ints
from xpcf.errors import InputError
from xpcf.inputs.axes import Data, bounds_of, data_names
from xpcf.inputs.space.regions import describing
from xpcf.inputs.time.axis import MONTHLY, TimeAxis, read_axis
from xpcf.inputs.time.bounds import with_periods
from xpcf.inputs.time.dates import DAY
from xpcf.inputs.time.dims import time_dims
from xpcf.inputs.time.stamps import require_known_periods
from xpcf.inputs.values import unpacked, without_damage

_INITIALS = "JFMAMJJASOND"
_NAMES = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")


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
    first, length = _parse(season)
    whole = unpacked(with_periods(data) if isinstance(data, xr.Dataset) else data)
    found = time_dims(data) if dim is None else [dim] * (dim in data.dims)
    if len(found) != 1:
        raise InputError(f"Cannot tell which of {list(data.dims)} is time; pass one as dim=.")
    axis = read_axis(whole, str(found[0]), "the data")
    require_known_periods(axis)
    years, rows = _complete_seasons(axis, first, length, season)
    coord = xr.Variable("year", years, {"long_name": "year", "season": season.upper()})
    if isinstance(whole, xr.DataArray):
        mean = _average(whole, found[0], rows).assign_coords(year=coord)
        return mean.compute().dropna("year") if mean.ndim == 1 else mean
    names = [name for name in data_names(whole) if found[0] in whole[name].dims]
    means = {name: _average(whole[name], found[0], rows) for name in names}
    static = whole.drop_dims(found[0])
    for name in static.coords:
        # open_mfdataset repeats the bounds of the grid along time.
        if (bounds := bounds_of(whole, name)) is not None and found[0] in bounds.dims:
            static[bounds.name] = bounds.isel({found[0]: 0}, drop=True)
    return static.assign(means).assign_coords(year=coord)


def _parse(season: str) -> tuple[int, int]:
    """Return the first month, from 0, and the number of months."""
    text = str(season).upper()
    if text == "ANN":
        return 0, 12
    if text in _NAMES:
        return _NAMES.index(text), 1
    if 2 <= len(text) <= 12 and text in 2 * _INITIALS:
        return (2 * _INITIALS).index(text), len(text)
    raise InputError(
        f"The season {season!r} is not known. Pass the initials of consecutive months, such as "
        "'JJA' or 'NDJFM', one month such as 'Jan', or 'ANN'."
    )


def _complete_seasons(
    axis: TimeAxis, first: int, length: int, season: str
) -> tuple[Ints, list[Ints]]:
    if axis.dates is None or not (axis.frequency == MONTHLY or axis.frequency.days <= 1):
        raise InputError(
            f"A seasonal mean needs monthly or daily dates, but the data are {axis.frequency}. "
            "If they are seasonal means already, use them as they are."
        )
    years, place = np.divmod(axis.dates.parts()[0] - first, 12)
    groups = {}
    for year in np.unique(years[place < length]).tolist():
        rows, expected = np.flatnonzero((years == year) & (place < length)), length
        if axis.frequency != MONTHLY:
            calendar = axis.dates.calendar or "proleptic_gregorian"
            start, end = (
                cftime.datetime(year + month // 12, month % 12 + 1, 1, calendar=calendar)
                for month in (first, first + length)
            )
            # Records in the standard calendar often leave out 29 February.
            february = (1 - first) % 12 < length
            leap = february and cftime.is_leap_year(year + (first > 1), calendar)
            expected = ((end - start).days - leap) * DAY // axis.frequency.stride
        if len(rows) >= expected:
            groups[year + (first + length > 12)] = rows
    if not groups:
        raise InputError(f"The data ({axis.span}) hold no complete {season}; use a longer record.")
    return np.array(list(groups)), list(groups.values())


def _average(variable: xr.DataArray, dim: str, rows: list[Ints]) -> xr.DataArray:
    timeless = variable.drop_vars([name for name, c in variable.coords.items() if dim in c.dims])
    sound = without_damage(timeless)
    means = [sound.isel({dim: r}).mean(dim, skipna=False) for r in rows]
    mean = xr.concat(means, "year", coords="minimal", compat="override", join="override")
    grid = {k: variable.attrs[k] for k in ("cell_measures", "grid_mapping") if k in variable.attrs}
    mean.attrs = describing(variable) | grid
    return mean.transpose(*("year" if d == dim else d for d in variable.dims))
