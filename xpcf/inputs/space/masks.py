"""Masks of regions: which cells count in a mean, and how much."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.axes import LATITUDE, LONGITUDE, find, sample_dims
from xpcf.inputs.space.matching import on_grid
from xpcf.inputs.space.renaming import as_given
from xpcf.inputs.tidy import tidied

# Regridding leaves a share this far outside 0 to 1.
_ROUNDING = 1e-4
_PICK_ONE = (
    "Pick one region with mask == number, or give each its own layer, as regionmask's mask_3D does."
)


def shares(mask: Any) -> xr.DataArray:
    """Return a mask as the share of each cell that lies in the region, or refuse it."""
    if not isinstance(mask, xr.DataArray) or mask.dtype.kind not in "bfiu":
        raise InputError(
            f"The mask is {getattr(mask, 'dtype', '')} {type(mask).__name__}; pass one DataArray "
            "that is True in the region, or holds the share of each cell that lies in it."
        )
    mask = tidied(as_given(mask)).compute()
    if moving := [dim for dim in sample_dims(mask) if mask.sizes[dim] > 1]:
        raise InputError(
            f"The mask changes along {moving[0]!r}. Take one step of it, or apply it to the data "
            "with .where(mask) and average that."
        )
    mask = mask.squeeze(sample_dims(mask), drop=True)
    if mask.dtype.kind == "b":
        return mask
    if mask.attrs.get("standard_name") == "region" and "flag_values" in mask.attrs:
        raise InputError(f"The mask holds the numbers of regions. {_PICK_ONE}")
    values = mask.values[~np.isnan(mask.values)]
    if (abs(values - 0.5) > 0.5 + _ROUNDING).any():
        raise InputError(
            f"The mask runs from {values.min():g} to {values.max():g}, but shares lie between 0 "
            f"and 1. Divide percentages by 100. Does it number regions? {_PICK_ONE}"
        )
    if values.size < mask.size and np.isin(values, (0, 1)).all() and (values == 0).any():
        raise InputError(
            "The mask holds 0 beside NaN, so 0 may be the number of a region. If both mean "
            f"outside, pass mask == 1. {_PICK_ONE}"
        )
    return mask.fillna(0).clip(0, 1)


def as_one_region(mask: Any, grids: list[xr.DataArray]) -> Any:
    """Join the layers of a mask of several regions. Refuse one in which 0 is a region."""
    if not isinstance(mask, xr.DataArray):
        return mask
    if mask.attrs.get("standard_name") == "region" and mask.isnull().any() and (mask == 0).any():
        raise InputError(
            "The mask in exclude= holds the numbers of regions, so 0 may be one of them. Pass "
            "mask.notnull() for all of them, or mask == number for one."
        )
    if "region" in mask.dims and not any("region" in grid.dims for grid in grids):
        return (mask.fillna(0) != 0).any("region")
    return mask


def mask_on(
    mask: xr.DataArray, field: xr.DataArray, cells: list[Hashable]
) -> tuple[xr.Variable, dict[Hashable, xr.Variable]]:
    """Lay `shares` on a field, whose map spans ``cells``; also return the labels of its regions."""
    positions = [find(mask, rule) for rule in (LATITUDE, LONGITUDE)]
    placed = {dim for position in positions if position is not None for dim in position.dims}
    regions = [dim for dim in mask.dims if dim not in {*placed, *as_given(field).dims}]
    laid = on_grid(mask, field, "The mask", keep=regions)
    # Without positions, a dimension of the map under another name would pass for regions.
    spanned = set() if laid is None else set(cells) & set(laid.dims)
    if laid is None or not spanned or (regions and len(spanned) < len(cells)):
        raise InputError(
            f"The mask lies on {dict(mask.sizes)}, but {field.name!r} on "
            f"{ {dim: field.sizes[dim] for dim in cells} }; make it from the field's own "
            "latitudes and longitudes."
        )
    labels = {
        name: coord.variable
        for name, coord in mask.coords.items()
        if set(coord.dims) <= set(regions) and name not in field.coords and name != field.name
        # Of one region picked with .sel(), its name stays; a level or a date does not.
        if coord.ndim or isinstance(coord.item(), str)
    }
    return laid, labels
