"""Remember a field's grid, to put flat arrays of cells back on it."""

from collections.abc import Hashable
from copy import copy
from typing import Any

import numpy as np
import xarray as xr

from xpcf.inputs.axes import POSITIONS, chosen, is_stacked, link
from xpcf.inputs.space.regions import describing

# These point to variables that results do not carry, or describe how a file was packed.
_STALE = ("bounds", "climatology", "actual_range", "valid_range", "missing_value", "formula_terms")


def clean(coord: xr.DataArray) -> xr.Variable:
    """Copy a coordinate into memory, without its encoding or attributes that cannot be saved."""
    attrs = {
        key: copy(value)
        for key, value in coord.attrs.items()
        if _is_plain(value) and key not in _STALE and not str(key).startswith("_")
    }
    values = np.array(coord.values)
    if values.dtype.kind == "S" or (
        values.dtype == object and not all(map(_storable, values.flat))
    ):
        values = np.vectorize(lambda v: v.decode() if isinstance(v, bytes) else str(v))(values)
    return xr.Variable(coord.dims, values, attrs)


def _is_plain(value: Any) -> bool:
    """Tell text, a number, or a row of numbers such as a projection's two standard parallels."""
    row = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    numbers = (
        np.isscalar(v) and np.asarray(v).dtype.kind in "fiu" for v in (value if row else [value])
    )
    return isinstance(value, str) or all(numbers)


def _storable(value: Any) -> bool:
    return isinstance(value, str) or hasattr(value, "calendar")


def grid_of(field: xr.DataArray, dim: str) -> xr.DataArray:
    """Return a field's dimensions, coordinates and units without time, holding no data."""
    sizes = {d: size for d, size in field.sizes.items() if d != dim}
    # A MultiIndex cannot be saved, and its levels are coordinates too.
    stacked = [d for d in sizes if is_stacked(field, d)]
    coords = {
        n: clean(c) for n, c in field.coords.items() if dim not in c.dims and n not in stacked
    }
    attrs = describing(field) | chosen(field)
    if link(field, "grid_mapping") in coords:
        attrs["grid_mapping"] = link(field, "grid_mapping")
    nothing = np.broadcast_to(np.int8(0), tuple(sizes.values()))
    return xr.DataArray(nothing, coords, tuple(sizes), name=field.name, attrs=attrs)


def restore(flat: np.ndarray, grid: xr.DataArray, *leading: Hashable) -> xr.DataArray:
    """Give the last axis of ``flat`` the shape and labels of ``grid``."""
    coords = {name: coord for name, coord in grid.coords.items() if name not in leading}
    values = flat.reshape(flat.shape[:-1] + grid.shape)
    attrs = {key: grid.attrs[key] for key in (POSITIONS,) if key in grid.attrs}
    return xr.DataArray(values, coords, (*leading, *grid.dims), grid.name, attrs)
