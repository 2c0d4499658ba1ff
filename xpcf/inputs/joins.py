"""Undo what joins do: they double labels that differ by a hair, and repeat bounds and areas."""

from collections.abc import Hashable
from datetime import timedelta
from functools import partial, reduce
from itertools import product
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from xpcf.core.arrays import Bools, Ints
from xpcf.errors import InputError
from xpcf.inputs.calendars import DAY, Dates
from xpcf.inputs.conventions import (
    TIME_NAMES,
    bounds_of,
    data_names,
    holds_dates,
    is_dated,
    is_ensemble,
    is_position,
    is_vertical,
    sample_dims,
    spatial_dims,
    time_dims,
)
from xpcf.inputs.dates import interpret
from xpcf.inputs.members import run_labels
from xpcf.inputs.sources import chunked, in_memory
from xpcf.inputs.space.geometry import area_names

# In degrees: a few times the rounding of a longitude in float32.
_ROUNDING = 1e-4
_MONTH, _YEAR = 30 * DAY, 360 * DAY
# Not 12 hours, which is what days at 00:00 and at 12:00 make together.
_STEPS = [timedelta(hours=hours) for hours in (1, 3, 6, 24)]
# In parts of a period: stamps mark its start, middle or end, and calendars blur each mark a little.
_APART, _BLUR = 0.35, 0.15
# So many doubled labels, from the two ends of an axis, show who holds values at them.
_PROBED = 16


def unrepeated(ds: xr.Dataset) -> xr.Dataset:
    """Keep one copy of the positions, bounds and areas that were repeated along members."""
    ds = _one_grid(ds)
    cells = {dim for name in data_names(ds) for dim in ds[name].dims}
    repeats = {
        name: [dim for dim in ds[name].dims if is_ensemble(ds, dim) or dim in sample_dims(ds[name])]
        for name in area_names(ds)
    }
    for name, coord in ds.coords.items():
        if (bounds := bounds_of(ds, name)) is not None and bounds.ndim > coord.ndim + 1:
            repeats[bounds.name] = [d for d in bounds.dims if d in cells and d not in coord.dims]
    single = {
        name: _one_copy(ds[name], dims)
        for name, dims in repeats.items()
        if set(dims) - set(sample_dims(ds[name]))
    }
    # convert_calendar leaves bounds as they are, and concat makes numbers of NumPy's dates.
    mixed = [n for n, v in single.items() if v.dtype == object and not _one_calendar(v.values)]
    return ds.assign(single).drop_vars(mixed) if single else ds


def _one_calendar(dates: np.ndarray) -> bool:
    calendars = {getattr(date, "calendar", None) for date in dates.flat}
    return len(calendars) == 1 and None not in calendars


def _one_grid(ds: xr.Dataset) -> xr.Dataset:
    """Keep one copy of positions that lie along members only because of their rounding."""
    for dim in ds.dims:
        places = [c for c in ds.coords.values() if dim in c.dims and is_position(c)]
        places = [c for c in places if not sample_dims(c) and c.name != dim]
        if places and (is_ensemble(ds, dim) or (places[1:] and places[0].ndim > 2)):
            spreads = (c.variable.max(dim) - c.variable.min(dim) for c in places)
            if not any((spread > _ROUNDING).any() for spread in spreads):
                ds = ds.assign_coords({c.name: _one_copy(c, [dim]) for c in places})
    return ds


def _one_copy(repeated: xr.DataArray, dims: list[Hashable]) -> xr.Variable:
    copies = repeated.variable.transpose(*dims, ...)
    if set(sample_dims(repeated)) - set(dims):
        # Each member has the bounds of its own periods alone.
        copies = copies.compute()
        parts = (copies[index] for index in np.ndindex(copies.shape[: len(dims)]))
        return reduce(lambda a, b: a.copy(data=np.where(a.isnull(), b, a)), parts)
    if (first := copies[(0,) * len(dims)]).notnull().any():
        return first
    known = copies.notnull().any(first.dims).values
    return copies[np.unravel_index(known.argmax(), known.shape)]


def undoubled(ds: xr.Dataset) -> xr.Dataset:
    """Merge the labels that stand for one period or place. Only doubtful labels cost a read."""
    for dim, index in ds.indexes.items():
        if dim not in ds.dims or index.nlevels > 1 or len(index) < 2 or not index.is_unique:
            continue
        if dim in _times(ds) and is_dated(ds[dim]):
            ds = ds if _unbroken(index) or index.hasnans else _one_stamp_each(ds, dim)
        elif index.dtype.kind == "f":
            ds = _one_place_each(ds, dim)
    return ds


def _unbroken(index: pd.Index) -> bool:
    """Know a daily or finer record without gaps by its ends, since cftime is slow to convert."""
    step = index[1] - index[0]
    return step in _STEPS and index[-1] - index[0] == (len(index) - 1) * step


def _times(ds: xr.Dataset) -> list[str]:
    """List the time axes. Dates may label members too, as the starts of hindcasts do."""
    found = time_dims(ds)
    return [dim for dim in found if dim in TIME_NAMES or len(found) == 1]


def _members(ds: xr.Dataset, name: Hashable, dim: Hashable) -> list[Hashable]:
    known = dim, *_times(ds), *spatial_dims(ds[name], dim)
    return [d for d in ds[name].dims if d not in known]


def _one_place_each(ds: xr.Dataset, dim: Hashable) -> xr.Dataset:
    order = np.argsort(ds[dim].values)
    values = ds[dim].values[order].astype(float)
    # Levels span many orders of magnitude.
    size = abs(values[1:]) if is_vertical(ds[dim]) else abs(values).max()
    close = np.diff(values) <= 1e-6 * size + 1e-9
    if not close.any():
        return ds
    rounded = (np.diff(values.astype(np.float32)) == 0) | (np.diff(values) <= 1e-9)
    group = np.append(0, np.cumsum(~close))[np.argsort(order)]
    return _merged(ds, dim, group) if rounded[close].all() or _take_turns(ds, dim, group) else ds


def _one_stamp_each(ds: xr.Dataset, dim: Hashable) -> xr.Dataset:
    stamps = _stamps(ds, dim)
    for length in (60, DAY, _MONTH, _YEAR):
        period = _periods(stamps, length)
        if not _may_be_doubled(stamps, period, length):
            continue
        # No record has a step or two at the same time of every month, and nothing in between.
        sizes = np.unique(period, return_counts=True)[1]
        sure = length == _MONTH and len(sizes) >= 12 and np.median(sizes) <= 2
        sure = sure and np.ptp(stamps.parts()[1]) < _BLUR * 30
        bounds = bounds_of(ds, dim) if length >= DAY else None
        if bounds is not None and dim in bounds.dims:
            period = _periods(stamps.plus(-60 * _ends_period(ds[dim], bounds)), length)
        if not (sure or _take_turns(ds, dim, period)):
            continue
        ds = _merged(ds, dim, period)
        if bounds is None and not sure and holds_dates(ds[dim]):
            ds = _stamped_alike(ds, dim, stamps, length)
        stamps = _stamps(ds, dim)
    return ds


def _stamps(ds: xr.Dataset, dim: Hashable) -> Dates:
    return cast(Dates, interpret(ds[dim], "the data"))


def _periods(stamps: Dates, length: int) -> Ints:
    """Return the start of each stamp's minute, day, month or year, in seconds."""
    if length <= DAY:
        return (stamps.seconds + 30) // length * length
    months = stamps.parts()[0] // (length // _MONTH) * (length // _MONTH)
    return Dates.month_starts(months, stamps.calendar).seconds


def _may_be_doubled(stamps: Dates, period: Ints, length: int) -> bool:
    """Tell whether some periods have several stamps, which do not step through them."""
    seconds, period = np.sort(stamps.seconds), np.sort(period)
    marks = np.append(0, np.cumsum((np.diff(period) > 0) | (np.diff(seconds) > _APART * length)))
    blur = seconds - seconds[np.searchsorted(marks, marks)]
    most = np.unique(period, return_counts=True)[1].max()
    return bool(most == 2 or (most > 2 and blur.max() < _BLUR * length))


def _ends_period(coord: xr.DataArray, bounds: xr.DataArray) -> Bools:
    """Mark the stamps that are their own upper bound. As text, any two calendars compare."""
    ends = bounds.transpose(coord.name, ...).values[..., -1].reshape(coord.size, -1)
    spelt = pd.DataFrame(ends).astype(object).map(str).to_numpy()
    return (spelt == np.array(list(map(str, coord.to_index())))[:, None]).any(axis=1)


def _stamped_alike(ds: xr.Dataset, dim: Hashable, stamps: Dates, length: int) -> xr.Dataset:
    """Stamp each period as early as any member does, so that a doubt about its bounds remains."""
    starts = _periods(stamps, length)
    seconds = np.unique(starts) + max((stamps.seconds - starts).min(), 0)
    encoding = {key: value for key, value in ds[dim].encoding.items() if key != "source"}
    values = Dates(seconds, stamps.calendar).values.astype(ds[dim].dtype)
    return ds.assign_coords({dim: xr.Variable(dim, values, ds[dim].attrs, encoding)})


def _take_turns(ds: xr.Dataset, dim: Hashable, group: Ints) -> bool:
    """Tell whether each member holds one label of a group at most.

    A glance at the smallest variable mostly settles it, which spares a field the read.
    """
    names = sorted((n for n in _quantities(ds) if dim in ds[n].dims), key=lambda n: ds[n].size)
    names = [n for n in names if _members(ds, n, dim)] or (names if run_labels(ds) else [])
    distinct, sizes = np.unique(group, return_counts=True)
    if not (names and (doubled := distinct[sizes > 1]).size):
        return False
    ends = np.roll(doubled, _PROBED // 2)[:_PROBED], {d: [0, -1] for d in _times(ds)}
    for (probed, steps), name in product([ends, (doubled, {})], names):
        rows = np.flatnonzero(np.isin(group, probed))
        some = _streamed(ds[name], dim).isel(steps | {dim: rows}, missing_dims="ignore")
        cells = set(some.dims) - {dim, *_members(ds, name, dim)}
        held = some.notnull().any(list(cells)).transpose(dim, ...).values.reshape(len(rows), -1)
        if (pd.DataFrame(held).groupby(group[rows]).sum() > 1).any(axis=None):
            return False
        if held.any(axis=1).sum() > len(probed):  # Two members hold two labels of one group.
            break
    return True


def _streamed(array: xr.DataArray, dim: Hashable) -> xr.Variable:
    """Chunk numbers that were opened without chunks, so that they are never loaded whole."""
    if array.dtype.kind not in "fiub":
        return array.variable.compute()
    return array.variable if in_memory(array) else chunked(array, dim)


def _quantities(ds: xr.Dataset) -> list[Hashable]:
    return [name for name in data_names(ds) if name not in area_names(ds)]


def _merged(ds: xr.Dataset, dim: Hashable, group: Ints) -> xr.Dataset:
    """Give each group its lowest label, and the values that any of its copies has."""
    order = np.lexsort((ds.indexes[dim].argsort().argsort(), group))
    ds = ds if (np.diff(order) == 1).all() else ds.isel({dim: order})
    first, checked = np.unique(group[order], return_index=True)[1], _quantities(ds)
    merged = {}
    for name, variable in ds.variables.items():
        if dim in variable.dims and name != dim:
            labels = ds.indexes[dim] if name in checked else None
            values = _by_blocks(ds[name], dim, first, labels)
            merged[name] = xr.Variable(variable.dims, values, variable.attrs, variable.encoding)
    return ds.drop_vars(merged).isel({dim: first}).assign(merged).set_coords(list(ds.coords))


def _by_blocks(array: xr.DataArray, dim: Hashable, first: Ints, labels: pd.Index | None) -> Any:
    axis, data = array.get_axis_num(dim), _streamed(array, dim).data
    merge = partial(_first_held, name=array.name, axis=axis, first=first, labels=labels)
    if (chunks := getattr(data, "chunks", None)) is None:
        return merge(np.asarray(data))
    # Blocks end where groups do.
    cuts = np.unique(np.searchsorted(first, np.cumsum((0, *chunks[axis]))))
    edges = np.append(first, array.shape[axis])[cuts]
    data = data.rechunk({axis: tuple(np.diff(edges).tolist())}, method="tasks")
    chunks = (*chunks[:axis], tuple(np.diff(cuts).tolist()), *chunks[axis + 1 :])
    return data.map_blocks(merge, chunks=chunks, meta=np.empty((0,) * data.ndim, data.dtype))


def _first_held(
    block: np.ndarray,
    name: Hashable,
    axis: int,
    first: Ints,
    labels: pd.Index | None,
    block_info: dict | None = None,
) -> np.ndarray:
    """Merge the groups that start at ``first``. With ``labels``, their copies must agree."""
    start, stop = block_info[0]["array-location"][axis] if block_info else (0, block.shape[axis])
    first = first[(first >= start) & (first < stop)]
    sizes, merged = np.diff(first, append=stop), block.take(first - start, axis)
    for copy in range(1, sizes.max()):
        rows = first + np.minimum(copy, sizes - 1)
        other, blank = block.take(rows - start, axis), pd.isna(merged)
        if labels is not None and (clash := ~blank & ~pd.isna(other) & (merged != other)).any():
            at = np.nonzero(clash)[axis][0]
            raise InputError(
                f"{name!r} has different values at {labels[first[at]]} and {labels[rows[at]]}, "
                f"which seem to be one {labels.name!r} that a join doubled. Give the parts the "
                "same labels with .assign_coords() before you join or average them."
            )
        merged = np.where(blank, other, merged)
    return merged
