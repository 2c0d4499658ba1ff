"""Labels, bounds and areas that ``concat`` or ``where`` repeated along an ensemble's members."""

from collections.abc import Hashable
from functools import reduce

import numpy as np
import xarray as xr

from xpcf.inputs.axes import bounds_of, data_names, is_ensemble, is_position, sample_dims
from xpcf.inputs.doubled import undoubled
from xpcf.inputs.space.weights import area_names

# In degrees: a few times the rounding of a longitude in float32.
_ROUNDING = 1e-4


def unrepeated(ds: xr.Dataset) -> xr.Dataset:
    """Keep one copy of each, though some members are blank or padded."""
    ds = _one_grid(undoubled(ds))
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
