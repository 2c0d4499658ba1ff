"""Unpack values, and leave out those that are damaged."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xpcf.core.damage import Screening, described, judge
from xpcf.errors import InputError
from xpcf.field.scheduling import scheduler
from xpcf.field.screening import sound_values
from xpcf.inputs.axes import Data
from xpcf.inputs.sources import as_source, declared
from xpcf.inputs.time.dims import time_dims
from xpcf.inputs.truncation import files_of, require_whole_file

_PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset")


def unpacked(data: Data) -> Data:
    """Apply the packing and fill values that are still in the attributes, lazily."""
    variables = data.data_vars.values() if isinstance(data, xr.Dataset) else [data]
    for source in sorted({file for variable in variables for file in files_of(variable)}):
        require_whole_file(source)
    if isinstance(data, xr.Dataset):
        return data.assign({name: unpacked(v) for name, v in data.data_vars.items() if _packing(v)})
    if not _packing(data):
        return data
    attrs = {k: v for k, v in data.attrs.items() if k not in _PACKING} | _packing(data)
    raw = data.variable.to_base_variable().copy(deep=False)
    raw.attrs, raw.encoding = attrs, {}
    decoded = xr.decode_cf(xr.Dataset({"v": raw}), decode_times=False, decode_timedelta=False).v
    result = xr.DataArray(decoded.variable, data.coords, name=data.name)
    result.encoding = data.encoding | decoded.encoding
    return result


def _packing(variable: xr.DataArray) -> dict[str, Any]:
    # Floats that keep a scale_factor have been unpacked by hand.
    keys = {"i": _PACKING, "u": _PACKING, "f": _PACKING[:2]}.get(variable.dtype.kind, ())
    return {key: variable.attrs[key] for key in keys if key in variable.attrs}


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
