"""Unpack values, and leave out those that are damaged."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from xpcf.core.arrays import Floats
from xpcf.core.fill_values import mask_codes
from xpcf.errors import InputError
from xpcf.field.graph import scheduler
from xpcf.inputs.axes import Data

_PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset")


def unpacked(data: Data) -> Data:
    """Apply the packing and fill values that are still in the attributes, lazily."""
    if isinstance(data, xr.Dataset):
        return data.assign({name: unpacked(v) for name, v in data.data_vars.items() if _packing(v)})
    if not _packing(data):
        return data
    attrs = {k: v for k, v in data.attrs.items() if k not in _PACKING} | _packing(data)
    raw = data.variable.to_base_variable().copy(deep=False)
    raw.attrs, raw.encoding = attrs, {}
    decoded = xr.decode_cf(xr.Dataset({"v": raw}), decode_times=False, decode_timedelta=False).v
    return xr.DataArray(decoded.variable, data.coords, name=data.name)


def _packing(variable: xr.DataArray) -> dict[str, Any]:
    # Floats that keep a scale_factor have been unpacked by hand.
    keys = {"i": _PACKING, "u": _PACKING, "f": _PACKING[:2]}.get(variable.dtype.kind, ())
    return {key: variable.attrs[key] for key in keys if key in variable.attrs}


def without_damage(field: xr.DataArray) -> xr.DataArray:
    """Mask undeclared missing-value codes, block by block."""
    return xr.apply_ufunc(
        mask_codes, field, dask="parallelized", output_dtypes=[float], keep_attrs=True
    )


def series_values(
    series: xr.DataArray, owner: str, label: Callable[[int], str]
) -> tuple[Floats, list[str]]:
    """Load a series with its damage left out, and notes on that. ``label`` spells a place."""
    given = np.asarray(series.variable.to_base_variable().compute(scheduler=scheduler()), float)
    if np.isinf(given).any():
        raise InputError(
            f"There are infinite values in {owner}, the first at "
            f"{label(int(np.isinf(given).argmax()))}; mend them, or mark them as missing "
            "with .where(numpy.isfinite)."
        )
    values, notes = mask_codes(given), []
    if codes := sorted(set(given[np.isnan(values) & ~np.isnan(given)])):
        notes.append(f"In {owner}, {' and '.join(f'{c:g}' for c in codes)} was read as missing.")
    return values, notes
