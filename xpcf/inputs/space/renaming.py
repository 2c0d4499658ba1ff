"""Rename the coordinates of a grid so that it can share a Dataset with others, and back."""

import json
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
import xarray as xr

from xpcf.inputs.axes import GIVEN_NAME, OWNERS, POSITIONS, Data, is_foreign

# Marks an index that was added only to hold the name of its dimension.
_ADDED = "xpcf_added"
MARKS = (GIVEN_NAME, OWNERS, _ADDED)
_LINKS = ("bounds", "climatology", "coordinates", "cell_measures", "grid_mapping", POSITIONS)
# In "area: cell_area" the first word is a role, even if a variable has that name too.
_LINKED_NAME = re.compile(r"\b(?:area|volume)\s*:|[^\s:]+")


def set_apart(
    ds: xr.Dataset, names: Mapping[Hashable, str], fields: Sequence[Hashable]
) -> xr.Dataset:
    """Rename what describes the grid of ``fields``, and remember the old names."""
    bare = {n: (n, np.arange(ds.sizes[n]), {_ADDED: 1}) for n in names if n not in ds.variables}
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
    added = [name for name, coord in array.coords.items() if _ADDED in coord.attrs]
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
