"""Bounds and cell areas that ``concat`` or ``where`` repeated along an ensemble's members."""

from collections.abc import Hashable
from functools import reduce

import numpy as np
import xarray as xr

from xpcf.inputs.axes import bounds_of, data_names, is_ensemble, sample_dims
from xpcf.inputs.space.weights import area_names


def unrepeated(ds: xr.Dataset) -> xr.Dataset:
    """Keep one copy of each, though some members are blank or padded."""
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
    return ds.assign(single) if single else ds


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
