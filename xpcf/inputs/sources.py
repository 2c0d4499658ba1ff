"""A variable's values: as a plain dask array for the passes, or without their damage."""

import math
import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.array.core import normalize_chunks

from xpcf.core.arrays import Floats, Ints
from xpcf.core.damage import Declared, Screening, described, judge
from xpcf.errors import InputError
from xpcf.field.layout import Source, end_to_end
from xpcf.field.scheduling import scheduler
from xpcf.field.screening import sound_values
from xpcf.inputs.conventions import lat_lon, level_dims, time_dims
from xpcf.inputs.members import Members

BLOCK_BYTES = 48 * 2**20


def _blocks(array: xr.DataArray, *dims: Hashable) -> tuple[tuple[int, ...], ...]:
    """Choose blocks of whole stored chunks or, if there are none, of whole steps of ``dims``."""
    stored = array.encoding.get("preferred_chunks", {})
    step_bytes = array.nbytes // math.prod(array.sizes[d] for d in dims)
    whole_steps = not stored and step_bytes <= BLOCK_BYTES
    wanted = tuple(-1 if whole_steps and d not in dims else "auto" for d in array.dims)
    previous = tuple(min(stored.get(d, 1), n) for d, n in array.sizes.items()) if stored else None
    # dask cannot size blocks of objects, so they are sized as the floats that they become.
    dtype = np.dtype(float) if array.dtype == object else array.dtype
    return normalize_chunks(wanted, array.shape, BLOCK_BYTES, dtype, previous)


def chunked(array: xr.DataArray, dim: Hashable | None = None) -> xr.Variable:
    """Give an array blocks if it has none: whole steps of ``dim``, or of its first dimension."""
    if array.chunks is not None or not array.ndim:
        return array.variable.chunk()
    blocks = _blocks(array, dim or array.dims[0])
    return array.variable.chunk(dict(zip(array.dims, blocks, strict=True)))


def as_source(
    field: xr.DataArray, dim: str, weights: Floats, screening: Screening = Screening.CODES
) -> Source:
    """Wrap a variable for the passes, without reading or copying it."""
    return pooled_source(field, dim, None, weights, screening)[0]


def pooled_source(
    field: xr.DataArray, dim: str, members: Members | None, weights: Floats, screening: Screening
) -> tuple[Source, Ints]:
    """Do the same with any members as further samples, and return where each lies in the source.

    They are numbered member by member, as they are stored.
    """
    data, places = _samples_first(field, *(members.dims if members else ()), dim)
    one, member, label = field, None, partial(_label, dim, field[dim].values)
    if members:
        one = members.first(field)
        member, step = np.divmod(np.argsort(places), field.sizes[dim])
        label = partial(_member_label, members.labelled_by(field), label, member, step)
    levels = level_dims(one, dim)
    source = Source(
        "field" if field.name is None else str(field.name),
        data[:, None] if data.ndim == 1 else data,
        weights,
        _cell_order(one, dim, levels) or (np.zeros(1, np.int64),),
        field.chunks is None,
        math.prod(field.sizes[d] for d in levels),
        declared(field),
        label,
        in_memory(field),
    )
    return replace(source, member=member, screening=screening), places


def _member_label(
    members: Members, label: Callable[[int], str], member: Ints, step: Ints, position: int
) -> str:
    return f"{label(step[position])} of {members.label(member[position])}"


def declared(variable: xr.DataArray) -> Declared:
    """Return the valid range and the units.

    CF gives the range of a packed variable in packed units, but many files give it unpacked.
    """
    attrs, packing = variable.attrs, variable.attrs | variable.encoding
    given = attrs.get("valid_range", [attrs.get("valid_min"), attrs.get("valid_max")])
    ends = np.asarray(pd.to_numeric(np.ravel(given).astype(object), errors="coerce"), float)
    ranges = []
    if len(ends) == 2 and not np.isnan(ends).all():
        ends = np.where(np.isnan(ends), [-np.inf, np.inf], ends)
        scaled = ends * packing.get("scale_factor", 1) + packing.get("add_offset", 0)
        ranges = [(float(min(each)), float(max(each))) for each in (ends, scaled)]
    return Declared(tuple(ranges), str(attrs.get("units", "")).lower().replace(" ", "_"))


def in_memory(field: xr.DataArray) -> bool:
    """Tell whether a variable's values are in this process already, whole or as dask's blocks."""
    if field.chunks is None:
        # xarray has no public way to ask without loading, so a test pins this one.
        return field.variable._in_memory
    return all(isinstance(block, np.ndarray) for block in field.data.dask.values())


def _label(dim: str, labels: np.ndarray, position: int) -> str:
    label = labels[position]
    if labels.dtype.kind in "MO":
        return re.sub(r"[T ]00:00:00.*|(?<=:\d\d):00(\.0+)?$", "", str(label))
    return f"{dim} {label}"


class _Window:
    """Indexes a variable that is in memory or on disk. dask would copy or load the thing itself."""

    def __init__(self, variable: xr.Variable) -> None:
        self.variable = variable
        self.shape, self.ndim, self.dtype = variable.shape, variable.ndim, variable.dtype

    def __getitem__(self, key: Any) -> np.ndarray:
        return self.variable[key].values


def _samples_first(field: xr.DataArray, *dims: Hashable) -> tuple[da.Array, Ints]:
    """Make one first axis of ``dims``, and return where each sample lies on it."""
    if field.chunks:
        data = field.data
    else:
        meta = np.empty((0,) * field.ndim, field.dtype)
        data = da.from_array(_Window(field.variable), _blocks(field, *dims), name=False, meta=meta)
    data = da.moveaxis(data, field.get_axis_num(dims), range(len(dims)))
    return end_to_end(data, len(dims)) if dims[1:] else (data, np.arange(len(data)))


def _cell_order(field: xr.DataArray, dim: str, levels: list[Hashable]) -> tuple[Ints, ...]:
    """Count the cells by their coordinates, so that flipping or transposing changes nothing."""
    dims = [d for d in field.dims if d != dim]
    lat, lon = (getattr(position, "name", None) for position in lat_lon(field))
    order, stride = {}, 1
    for d in sorted(dims, key=lambda d: (d in levels, d != lon, d != lat, str(d))):
        labels = field[d].values % 360 if d == lon else field[d].values
        rank = np.argsort(np.argsort(pd.factorize(labels, sort=True)[0], kind="stable"))
        order[d] = stride * rank.reshape([-1 if other == d else 1 for other in dims])
        stride *= len(rank)
    return tuple(order[d] for d in dims)


def without_damage(
    field: xr.DataArray,
    screening: Screening,
    dim: Hashable | None = None,
    window: Mapping[Any, np.ndarray] | None = None,
) -> xr.DataArray:
    """Return ``field.isel(window)`` in float64, with NaN for damage. Dask arrays stay lazy.

    The whole variable is judged, so the verdict does not depend on the window. ``dim`` is its time.
    """
    dim, window = dim or next(iter(time_dims(field)), None), window or {}
    if dim is None:
        return without_damage(field.expand_dims("_step"), screening, "_step", window)[0]
    if not field.size:
        return field.isel(window).astype(float)
    dims = [dim, *(d for d in field.dims if d != dim)]
    part = field.isel(window).transpose(*dims)
    source = as_source(field, str(dim), np.ones(1), screening)
    values = sound_values(source, part.data, [window.get(d) for d in dims[1:]])
    return part.copy(data=values).transpose(*field.dims)


def sound_series(
    series: xr.DataArray, dim: str, screening: Screening, owner: str, label: Callable[[int], str]
) -> tuple[xr.DataArray, list[str]]:
    """Load a series with NaN for damage, and a note on that. ``label`` spells a step of ``dim``.

    Any members have their own means, so each is judged alone.
    """
    last = series.transpose(..., dim)
    values = np.array(last.variable.to_base_variable().compute(scheduler=scheduler()), float)
    damages, count, first, about = [], 0, "", declared(series)
    for member in np.ndindex(values.shape[:-1]):
        record, spell = values[member], partial(_place, last, member, label)
        if np.isinf(record).any():
            raise InputError(
                f"There are infinite values in {owner}, the first at "
                f"{spell(int(np.isinf(record).argmax()))}; mend them, or mark them as missing "
                "with .where(numpy.isfinite)."
            )
        damage = judge([(record[:, None], np.empty((2, 0)))], about, screening, owner, spell)
        if (damaged := damage.covers(record, 0)).any():
            record[damaged] = np.nan
            count, first = count + int(damaged.sum()), first or spell(int(damaged.argmax()))
            damages.append(damage)
    notes = [f"In {owner}, {described(damages, count, first)}."] if damages else []
    return last.copy(data=values).transpose(*series.dims), notes


def _place(
    series: xr.DataArray, member: tuple[int, ...], label: Callable[[int], str], step: int
) -> str:
    names = [f"{dim} {series[dim].values[i]}" for dim, i in zip(series.dims, member, strict=False)]
    return label(step) + f" of {', '.join(names)}" * bool(names)
