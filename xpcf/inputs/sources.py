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
from xpcf.inputs.conventions import LATITUDE, LONGITUDE, find, level_dims, time_dims
from xpcf.inputs.members import Members

BLOCK_BYTES = 48 * 2**20


def blocks_for(variable: xr.DataArray, *dims: Hashable) -> tuple[tuple[int, ...], ...]:
    """Choose blocks of whole stored chunks or, if there are none, of whole steps of ``dims``."""
    stored = variable.encoding.get("preferred_chunks", {})
    step_bytes = variable.nbytes // math.prod(variable.sizes[d] for d in dims)
    whole_steps = not stored and step_bytes <= BLOCK_BYTES
    return normalize_chunks(
        tuple(-1 if whole_steps and d not in dims else "auto" for d in variable.dims),
        variable.shape,
        limit=BLOCK_BYTES,
        dtype=variable.dtype,
        previous_chunks=tuple(min(stored.get(d, 1), n) for d, n in variable.sizes.items())
        if stored
        else None,
    )


def as_source(
    field: xr.DataArray, dim: str, weights: Floats, screening: Screening = Screening.CODES
) -> Source:
    """Wrap a variable for the passes, without reading or copying it."""
    return replace(_source(field, dim, _samples_first(field, dim), weights), screening=screening)


def pooled_source(
    field: xr.DataArray, dim: str, members: Members | None, weights: Floats, screening: Screening
) -> tuple[Source, Ints]:
    """Do the same with any members as further samples, and return where each lies in the source.

    They are numbered member by member, as they are stored.
    """
    if members is None:
        return as_source(field, dim, weights, screening), np.arange(field.sizes[dim])
    lead = *members.dims, dim
    data, places = end_to_end(_samples_first(field, *lead), len(lead))
    source, own = _source(members.first(field), dim, data, weights), members.labelled_by(field)
    member, step = np.divmod(np.argsort(places), field.sizes[dim])
    label = partial(_member_label, own, source.label, member, step)
    source = replace(source, in_memory=in_memory(field), screening=screening)
    return replace(source, label=label, member=member), places


def _member_label(
    members: Members, label: Callable[[int], str], member: Ints, step: Ints, position: int
) -> str:
    return f"{label(step[position])} of {members.label(member[position])}"


def _samples_first(field: xr.DataArray, *dims: Hashable) -> da.Array:
    data = field.data if field.chunks else _streamed(field, *dims)
    return da.moveaxis(data, field.get_axis_num(dims), range(len(dims)))


def _source(field: xr.DataArray, dim: str, data: da.Array, weights: Floats) -> Source:
    levels = level_dims(field, dim)
    return Source(
        "field" if field.name is None else str(field.name),
        data[:, None] if data.ndim == 1 else data,
        weights,
        _cell_order(field, dim, levels) or (np.zeros(1, np.int64),),
        field.chunks is None,
        math.prod(field.sizes[d] for d in levels),
        declared(field),
        partial(_label, dim, field[dim].values),
        in_memory(field),
    )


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


def _streamed(field: xr.DataArray, *dims: Hashable) -> da.Array:
    meta = np.empty((0,) * field.ndim, field.dtype)
    return da.from_array(_Window(field.variable), blocks_for(field, *dims), name=False, meta=meta)


def _cell_order(field: xr.DataArray, dim: str, levels: list[Hashable]) -> tuple[Ints, ...]:
    """Count the cells by their coordinates, so that flipping or transposing changes nothing."""
    dims = [d for d in field.dims if d != dim]
    lat, lon = (getattr(find(field, rule), "name", None) for rule in (LATITUDE, LONGITUDE))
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
        return without_damage(field.expand_dims("_step"), screening, "_step", window).squeeze(
            "_step"
        )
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
