"""Seasonal means, one to a year."""

import numpy as np
import xarray as xr

from xpcf.core.arrays import Ints
from xpcf.errors import InputError
from xpcf.inputs.axes import Data, bounds_of, data_names, grid_links
from xpcf.inputs.space.regions import describing
from xpcf.inputs.tidy import tidied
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
    data = tidied(unpacked(data))
    whole = with_periods(data) if isinstance(data, xr.Dataset) else data
    found = time_dims(data) if dim is None else [dim] * (dim in data.dims)
    if len(found) != 1:
        raise InputError(f"Cannot tell which of {list(data.dims)} is time; pass one as dim=.")
    axis = read_axis(whole, str(found[0]), "the data")
    require_known_periods(axis)
    years, rows = _complete_seasons(axis, wanted)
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


def _complete_seasons(axis: TimeAxis, season: Season) -> tuple[Ints, list[Ints]]:
    if axis.dates is None or not (axis.frequency == MONTHLY or axis.frequency.days <= 1):
        raise InputError(
            f"A seasonal mean needs monthly or daily dates, but the data are {axis.frequency}. "
            "If they are seasonal means already, use them as they are."
        )
    months = axis.count if axis.frequency == MONTHLY else axis.dates.parts()[0]
    years, place = np.divmod(months - season.months.start, 12)
    expected = season.length
    if axis.frequency != MONTHLY:
        days = (
            30 * season.length if axis.dates.calendar == "360_day" else _DAYS[season.months].sum()
        )
        expected = int(days) * DAY // axis.frequency.stride
    inside = place < season.length
    groups = {year: np.flatnonzero(inside & (years == year)) for year in np.unique(years[inside])}
    groups = {year: rows for year, rows in groups.items() if len(rows) >= expected}
    if not groups:
        raise InputError(f"The data ({axis.span}) hold no complete {season}; use a longer record.")
    return np.array(list(groups)), list(groups.values())


def _average(variable: xr.DataArray, dim: str, rows: list[Ints]) -> xr.DataArray:
    timed = [name for name, coord in variable.coords.items() if dim in coord.dims]
    sound = without_damage(variable, dim).drop_vars(timed)
    means = [sound.isel({dim: r}).mean(dim, skipna=False) for r in rows]
    mean = xr.concat(means, "year", coords="minimal", compat="override", join="override")
    mean.attrs = describing(variable) | grid_links(variable)
    return mean.transpose(*("year" if d == dim else d for d in variable.dims))
