"""Carry time bounds as one-dimensional coordinates, so that they survive on a DataArray."""

import xarray as xr

from xpcf.inputs.axes import bounds_of
from xpcf.inputs.time.dims import holds_dates

START, END = "period_start", "period_end"


def with_periods(ds: xr.Dataset) -> xr.Dataset:
    """Attach ``period_start`` and ``period_end`` to a time axis that has bounds."""
    for dim in ds.dims:
        bounds = bounds_of(ds, dim) if dim in ds.coords and holds_dates(ds[dim]) else None
        if bounds is None or bounds.ndim != 2 or dim not in bounds.dims:
            continue
        bounds = bounds.transpose(dim, ...).compute()
        if holds_dates(bounds) and not bounds.isnull().any():
            edges = bounds.values
            return ds.assign_coords({START: (dim, edges[:, 0]), END: (dim, edges[:, -1])})
    return ds
