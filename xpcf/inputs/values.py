"""Unpack values, and leave out those that are damaged."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xpcf.core.arrays import Floats
from xpcf.core.damage import judge
from xpcf.core.fill_values import Evidence
from xpcf.errors import InputError
from xpcf.field.graph import scheduler
from xpcf.field.screening import sound_values
from xpcf.inputs.axes import Data
from xpcf.inputs.declared import declared
from xpcf.inputs.sources import as_source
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
    dim: Hashable | None = None,
    window: Mapping[Any, np.ndarray] | None = None,
) -> xr.DataArray:
    """Return ``field.isel(window)`` in float64, with NaN for damage. Dask arrays stay lazy.

    The whole variable is judged, so the verdict does not depend on the window. ``dim`` is its time.
    """
    dim, window = dim or next(iter(time_dims(field)), None), window or {}
    if dim is None:
        return without_damage(field.expand_dims("_step"), "_step", window).squeeze("_step")
    if not field.size:
        return field.isel(window).astype(float)
    dims = [dim, *(d for d in field.dims if d != dim)]
    part = field.isel(window).transpose(*dims)
    values = sound_values(
        as_source(field, str(dim), np.ones(1)), part.data, [window.get(d) for d in dims[1:]]
    )
    return part.copy(data=values).transpose(*field.dims)


def series_values(
    series: xr.DataArray, owner: str, label: Callable[[int], str]
) -> tuple[Floats, list[str]]:
    """Load a series with its damage left out, and notes on that. ``label`` spells a place.

    Time is its last dimension; the records of any members are returned end to end.
    """
    given = np.asarray(series.variable.to_base_variable().compute(scheduler=scheduler()), float)
    steps, given = given.shape[-1], given.ravel()
    if np.isinf(given).any():
        raise InputError(
            f"There are infinite values in {owner}, the first at "
            f"{label(int(np.isinf(given).argmax()))}; mend them, or mark them as missing "
            "with .where(numpy.isfinite)."
        )
    damaged, codes = np.zeros(len(given), bool), set[float]()
    # Each member has its own mean, so each is judged alone.
    for rows in np.arange(len(given)).reshape(-1, steps):
        evidence, spell = Evidence.of_series(given[rows]), partial(_later, label, int(rows[0]))
        damage = judge([evidence], declared(series), owner, spell)
        damaged[rows] = damage.covers(given[rows], np.arange(steps), 0)
        codes.update(damage.values)
    if not damaged.any():
        return given, []
    listed = sorted(codes) if len(codes) <= 2 else ()
    what = " and ".join(f"{value:g}" for value in listed) or "what lies far from the rest"
    count, first = damaged.sum(), label(int(damaged.argmax()))
    where = f"at {first}" if count == 1 else f"{count:,} values, the first at {first}"
    return np.where(damaged, np.nan, given), [f"In {owner}, {what} was read as missing ({where})."]


def _later(label: Callable[[int], str], start: int, step: int) -> str:
    return label(start + step)
