"""Remember a field's grid, and rename it so that it can share a Dataset with others."""

import json
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
import xarray as xr

from xpcf.inputs.conventions import (
    ADDED,
    GIVEN_NAME,
    GRID_LINKS,
    MARKS,
    OWNERS,
    POSITIONS,
    Data,
    Labelled,
    is_foreign,
    is_position,
    is_stacked,
    lat_lon,
    link,
)

# These point to variables that results do not carry, or describe how a file was packed.
_STALE = ("bounds", "climatology", "actual_range", "valid_range", "missing_value", "formula_terms")
# The attribute in which an area mean remembers its box, to be recognised in a field.
PROVENANCE = "area_mean_box"
_LINKS = ("bounds", "climatology", "coordinates", "cell_measures", "grid_mapping", POSITIONS)
# In "area: cell_area" the first word is a role, even if a variable has that name too.
_LINKED_NAME = re.compile(r"\b(?:area|volume)\s*:|[^\s:]+")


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


def labels_of(obj: Labelled, dims: Sequence[Hashable]) -> xr.DataArray:
    """Return an array that holds no data, with the coordinates that lie along ``dims`` alone."""
    # A MultiIndex cannot be saved, and its levels are coordinates too.
    names = [name for name in obj.coords if not (name in dims and is_stacked(obj, name))]
    coords = {name: clean(obj[name]) for name in names if set(obj[name].dims) <= set(dims)}
    return xr.DataArray(np.broadcast_to(np.int8(0), [obj.sizes[d] for d in dims]), coords, dims)


def grid_of(field: xr.DataArray, dim: str) -> xr.DataArray:
    """Return a field's dimensions, coordinates and units without time, holding no data."""
    grid = labels_of(field, [d for d in field.dims if d != dim]).rename(field.name)
    grid.attrs = describing(field) | _own_positions(field)
    if link(field, "grid_mapping") in grid.coords:
        grid.attrs["grid_mapping"] = link(field, "grid_mapping")
    return grid


def restore(flat: np.ndarray, grid: xr.DataArray, *leading: Hashable) -> xr.DataArray:
    """Give the last axis of ``flat`` the shape and labels of ``grid``."""
    coords = {name: coord for name, coord in grid.coords.items() if name not in leading}
    values = flat.reshape(flat.shape[:-1] + grid.shape)
    attrs = {key: grid.attrs[key] for key in (POSITIONS,) if key in grid.attrs}
    return xr.DataArray(values, coords, (*leading, *grid.dims), grid.name, attrs)


def describing(variable: xr.DataArray) -> dict[str, str]:
    """Return the attributes that still hold for an average of a variable."""
    keys = ("units", "long_name", "standard_name", PROVENANCE)
    return {key: str(variable.attrs[key]) for key in keys if key in variable.attrs}


def grid_links(field: xr.DataArray) -> dict[str, str]:
    """Return the attributes that tie a field to its grid, for a variable on the same cells."""
    return {key: link(field, key) for key in GRID_LINKS if link(field, key)} | _own_positions(field)


def _own_positions(field: xr.DataArray) -> dict[str, str]:
    """Return the attribute that names a field's positions, if it carries others as well."""
    own = [c.name for c in lat_lon(field) if c is not None]
    rivals = [c for name, c in field.coords.items() if name not in own and is_position(c)]
    return {POSITIONS: " ".join(map(str, own))} if own and rivals else {}


def set_apart(
    ds: xr.Dataset, names: Mapping[Hashable, str], fields: Sequence[Hashable]
) -> xr.Dataset:
    """Rename what describes the grid of ``fields``, and remember the old names."""
    bare = {n: (n, np.arange(ds.sizes[n]), {ADDED: 1}) for n in names if n not in ds.variables}
    ds = _renamed(ds.assign_coords(bare), names)
    for old, new in names.items():
        variable = ds.variables[new]
        variable.attrs = {GIVEN_NAME: str(old)} | variable.attrs
        if variable.ndim == 0:
            variable.attrs[OWNERS] = json.dumps(list(fields))
    return ds


def as_given(array: xr.DataArray) -> xr.DataArray:
    """Undo `set_apart` for one field or a map of it, and drop the scalars of other fields."""
    array = array.drop_vars([n for n, coord in array.coords.items() if is_foreign(coord, array)])
    names = {n: c.attrs[GIVEN_NAME] for n, c in array.coords.items() if GIVEN_NAME in c.attrs}
    if not names:
        return array
    array = _renamed(array, names)
    added = [name for name, coord in array.coords.items() if ADDED in coord.attrs]
    for name in names.values():
        for mark in MARKS:
            array.coords.variables[name].attrs.pop(mark, None)
    return array.drop_vars(added)


def _renamed(data: Data, names: Mapping[Hashable, str]) -> Data:
    """Return a renamed copy, in which the CF attributes still point to the right variables."""
    data = data.rename(names).copy(deep=False)
    arrays: Iterable[xr.DataArray] = data.values() if isinstance(data, xr.Dataset) else [data]
    for variable in (*(array.variable for array in arrays), *data.coords.variables.values()):
        for links in (variable.attrs, variable.encoding):
            for key in (key for key in _LINKS if isinstance(links.get(key), str)):
                links[key] = _LINKED_NAME.sub(lambda word: names.get(word[0], word[0]), links[key])
        if chunks := variable.encoding.get("preferred_chunks"):
            variable.encoding["preferred_chunks"] = {names.get(d, d): n for d, n in chunks.items()}
    return data
