"""Seasonal means, one to a year."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from xpcf.core.arrays import Ints
from xpcf.core.damage import Screening
from xpcf.errors import InputError
from xpcf.inputs.axes import Data, bounds_of, data_names, grid_links
from xpcf.inputs.space.regions import describing
from xpcf.inputs.tidy import tidied
from xpcf.inputs.time.averages import MAX_SEASON_GAPS, SeasonSteps, season_means
from xpcf.inputs.time.axis import MONTHLY, TimeAxis, read_axis
from xpcf.inputs.time.bounds import with_periods
from xpcf.inputs.time.calendars import DAY, Dates, locate
from xpcf.inputs.time.dims import time_dims
from xpcf.inputs.time.months import Season
from xpcf.inputs.time.stamps import require_known_periods
from xpcf.inputs.values import unpacked, without_damage


def seasonal_mean(data: Data, season: str, *, dim: str | None = None, screen: bool = True) -> Data:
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
    screen : bool
        As in `fit`.

    Returns
    -------
    xarray.Dataset or xarray.DataArray
        Along ``year``; a winter carries January's year. Each step counts equally. A season may
        lack 16% of its steps: it is then the mean of its anomalies, plus the climatology. Others
        are dropped, as is one that the record begins or ends in. Where only some cells or
        variables lack too many steps, those are NaN.
    """
    wanted, screening = Season.parse(season), Screening.of(screen)
    whole, axis = with_axis(data, dim, "the data")
    dim, steps = str(axis.coord.dims[0]), season_steps(axis, wanted)
    steps, means = steps.take(steps.absent <= MAX_SEASON_GAPS), {}
    for name, variable in along(whole, dim).items():
        values = without_damage(variable, screening, dim).transpose(dim, ...).data
        gaps = variable.chunks is not None or np.isnan(values).any()
        means[name] = season_means(values, steps, gaps=gaps)[0]
    found = by_year(whole, dim, means, steps.years, wanted)
    single = isinstance(found, xr.DataArray) and found.ndim == 1
    return found.compute().dropna("year") if single else found


def with_axis(data: Data, dim: str | None, owner: str) -> tuple[Data, TimeAxis]:
    """Return data that are unpacked and carry their periods, and their time axis."""
    data = tidied(unpacked(data))
    whole = with_periods(data) if isinstance(data, xr.Dataset) else data
    found = time_dims(data) if dim is None else [dim] * (dim in data.dims)
    if len(found) != 1:
        raise InputError(f"Cannot tell which of {list(data.dims)} is time; pass one as dim=.")
    return whole, read_axis(whole, str(found[0]), owner)


def along(whole: Data, dim: str) -> dict[Hashable, xr.DataArray]:
    """Return the variables that are to be averaged."""
    if isinstance(whole, xr.DataArray):
        return {whole.name: whole}
    return {name: whole[name] for name in data_names(whole) if dim in whole[name].dims}


def by_year(
    whole: Data, dim: str, means: Mapping[Hashable, Any], years: Ints, season: Season
) -> Data:
    """Put in place of the variables `along` time their ``means``, which have the years first."""
    if isinstance(whole, xr.DataArray):
        coords = {name: coord for name, coord in whole.coords.items() if dim not in coord.dims}
        dims: list[Hashable] = ["year", *(d for d in whole.dims if d != dim)]
        attrs = describing(whole) | grid_links(whole)
        mean = xr.DataArray(means[whole.name], coords, dims, whole.name, attrs)
        mean = mean.transpose(*("year" if d == dim else d for d in whole.dims))
        return mean.assign_coords(year=year_labels(years, season))
    static = whole.drop_dims(dim)
    for name in static.coords:
        # open_mfdataset repeats the bounds of the grid along time.
        if (bounds := bounds_of(whole, name)) is not None and dim in bounds.dims:
            static[bounds.name] = bounds.isel({dim: 0}, drop=True)
    return static.assign({name: by_year(whole[name], dim, means, years, season) for name in means})


def year_labels(years: Ints, season: Season) -> xr.Variable:
    """Return the coordinate of seasonal means."""
    return xr.Variable("year", years, {"long_name": "year", "season": season.name.upper()})


def labelled_as(axis: TimeAxis, season: Season) -> xr.Variable:
    """Return the labels of a yearly record with ``season`` named, unless it covers other months."""
    if axis.season not in (None, season):
        raise InputError(
            f"season= asks for {season} of {axis.owner}, which holds yearly values of "
            f"{axis.season}. Pass monthly data, or name each season, as in season={{'field': "
            "'MAM', 'treatment': 'OND', 'outcome': 'JFM'}."
        )
    return axis.coord.assign_attrs(season=season.name).variable


def season_steps(axis: TimeAxis, season: Season, cut_ends: bool = False) -> SeasonSteps:
    """Return the steps of each year's season, from the first that is nearly complete to the last.

    One that the record begins or ends in has no steps. With ``cut_ends`` it is listed all the same.
    """
    require_known_periods(axis)
    rows, months, quarters = _every_step(axis)
    years, place = np.divmod(months - season.months.start, 12)
    inside = place < season.length
    listed = years[inside & (rows >= 0)]
    rows[np.isin(years, years[[0, -1]][(inside & (rows < 0))[[0, -1]]])] = -1
    years, starts = np.unique(years[inside], return_index=True)
    steps = SeasonSteps(years, *(np.split(each[inside], starts[1:]) for each in (rows, quarters)))
    if not (listed.size and (enough := steps.absent <= MAX_SEASON_GAPS).any()):
        raise InputError(
            f"There is no complete {season} in {axis.owner} ({axis.span}); use a longer record."
        )
    ends = listed if cut_ends else years[enough]
    return steps.take((ends[0] <= years) & (years <= ends[-1]))


def _every_step(axis: TimeAxis) -> tuple[Ints, Ints, Ints]:
    """List the steps from just before a record to just after it.

    Return each one's row in the record or -1, its month, and its quarter of the day.
    """
    frequency = axis.frequency
    if axis.dates is None or not (frequency == MONTHLY or frequency.unit == "second"):
        raise InputError(
            f"A seasonal mean needs monthly or finer dates, but those of {axis.owner} are "
            f"{frequency}. If they are seasonal means already, use them as they are."
        )
    own = axis.count if frequency == MONTHLY else axis.steps
    every = np.arange(own.min() - 1, own.max() + 2)
    rows = locate(every, own)
    if frequency == MONTHLY:
        return rows, every, 0 * every
    if frequency.starts:
        # An uneven step lies in the month of its middle, wherever its stamp is.
        months, within = np.divmod(frequency.start(np.append(every, every[-1] + 1)), 31 * DAY)
        edges = Dates.month_starts(months).plus(within).seconds
        return rows, Dates((edges[:-1] + edges[1:]) // 2).parts()[0], 0 * every
    even, known = np.maximum(every, every[1]) * frequency.stride, rows >= 0
    drift = np.interp(every, every[known], axis.dates.seconds[rows[known]] - even[known])
    dates = Dates(even + drift.astype(np.int64), axis.dates.calendar)
    (months, day), clock = dates.parts(), dates.seconds % DAY
    # The step before the first has no date in a calendar that starts there.
    months[0] -= day[0] * DAY + clock[0] < frequency.stride
    # Records in the standard calendar often leave out 29 February.
    leap = ~known & (every > every[0]) & (months % 12 == 1) & (day == 28) & (frequency.days <= 1)
    kept = ~leap | (dates.calendar == "360_day")
    return rows[kept], months[kept], clock[kept] * 4 // DAY * (frequency.days < 1)
