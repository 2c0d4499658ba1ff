"""The means that ``season=`` takes of series, outcomes and fields, and what they leave out."""

from collections.abc import Hashable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr

from xpcf.core.damage import Screening
from xpcf.field.coverage import max_step_gaps
from xpcf.field.passes import Reader
from xpcf.field.scheduling import cluster
from xpcf.field.screening import scanned
from xpcf.inputs.calendars import Season
from xpcf.inputs.conventions import Data, data_names
from xpcf.inputs.fields import as_dataset
from xpcf.inputs.sources import as_source, sound_series
from xpcf.inputs.time.axis import YEARLY, TimeAxis, read_axis
from xpcf.inputs.time.seasons import (
    MAX_SEASON_GAPS,
    SeasonSteps,
    along,
    by_year,
    find_axis,
    gap_notes,
    labelled_as,
    season_means,
    season_steps,
)
from xpcf.proxy.transform import Fitted, as_new_data

# Seasonal means up to this size are kept, so that the passes need not average again.
KEPT_BYTES = 2**30

Notes = dict[Hashable, list[str]]


def series_in_season(
    series: xr.DataArray, season: Season, screening: Screening, owner: str
) -> tuple[xr.DataArray, list[str]]:
    """Load the sound values of a series, one a year; NaN where a season is incomplete."""
    axis = find_axis(series, None, owner)
    dim = str(axis.coord.dims[0])
    series, notes = sound_series(series, dim, screening, owner, axis.label)
    if axis.frequency == YEARLY:
        return _named(series, axis, season), notes
    steps, values = season_steps(axis, season, True), series.transpose(dim, ...).values
    means, missing = season_means(values, steps, gaps=bool(np.isnan(values).any()))
    filled = int(np.count_nonzero((missing > 0) & ~np.isnan(means)))
    notes += [f"In {owner}, {note}." for note in gap_notes(filled)]
    return by_year(series, dim, {series.name: means}, steps.years, season), notes


def in_season(
    ds: xr.Dataset,
    names: Sequence[Hashable],
    season: Season,
    screening: Screening,
    owner: str,
    dim: str | None = None,
    most: float = MAX_SEASON_GAPS,
    members: Sequence[Hashable] = (),
) -> tuple[xr.Dataset, Notes]:
    """Return one sample a year of the variables ``names``, and notes on each that was averaged.

    The means lie along ``year``. Yearly data stay as they are, and are refused if they name another
    season. A cell may miss the share ``most`` of a season, if each member's field as a whole is
    nearly complete.
    """
    others = [n for n in data_names(ds) if dim in ds[n].dims and n not in names]
    whole = ds.drop_vars(others)
    axis = find_axis(whole, dim, owner)
    if axis.frequency == YEARLY:
        return _named(whole, axis, season), {}
    dim, steps, means, notes = str(axis.coord.dims[0]), season_steps(axis, season), {}, {}
    for name, variable in along(whole, dim).items():
        means[name], notes[name] = _means(variable, dim, steps, screening, most, members)
    return as_dataset(by_year(whole, dim, means, steps.years, season)), notes


def _named(data: Data, axis: TimeAxis, season: Season) -> Data:
    labels = labelled_as(axis, season)
    return data if axis.season else data.assign_coords({axis.coord.name: labels})


def _means(
    variable: xr.DataArray,
    dim: str,
    steps: SeasonSteps,
    screening: Screening,
    most: float,
    members: Sequence[Hashable],
) -> tuple[Any, list[str]]:
    source, rows = as_source(variable, dim, np.ones(1), screening), np.arange(variable.sizes[dim])
    found = scanned(Reader(source, rows, 0 * rows, False))
    values = found.reader.source.data.reshape(variable.transpose(dim, ...).shape)
    values = da.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan)
    gaps = bool((found.ranges.missing % len(rows)).any() or steps.absent.any())
    means, missing = season_means(values, steps, most, gaps)
    counts = []
    if gaps:
        if most > MAX_SEASON_GAPS:
            others = [d for d in variable.dims if d != dim]
            cells = tuple(axis for axis, d in enumerate(others, 1) if d not in members)
            anywhere = np.where(np.isfinite(values).any(axis=cells, keepdims=True), 0.0, np.nan)
            means += season_means(anywhere, steps)[0]
        partly, lost = (missing > 0) & (missing < 1), np.isnan(means)
        counts = [(partly & ~lost).sum(), (partly & lost).sum()]
    # A cluster's workers may not see a file that was opened without chunks.
    where = "threads" if source.local else None
    if means.nbytes <= KEPT_BYTES or (source.local and cluster()):
        means, *counts = dask.compute(means, *counts, scheduler=where)
    counts = dask.compute(*counts, scheduler=where)
    return means, found.notes + (gap_notes(*map(int, counts)) if gaps else [])


def in_fitted_season(data: xr.Dataset | xr.DataArray, fitted: Fitted) -> xr.Dataset:
    """Average new data as a fit's field was. Yearly data stay as they are."""
    ds, dim = as_new_data(data, fitted)
    weights, season = fitted.patterns.weights, fitted.axis.season
    if season is None or read_axis(ds, dim, "the new data", YEARLY).frequency == YEARLY:
        return ds
    names = list(weights)
    members = [d for name in names for d in ds[name].dims if d not in weights[name].dims]
    most = max_step_gaps(fitted.max_gaps)
    return in_season(ds, names, season, fitted.screening, "the new data", dim, most, members)[0]
