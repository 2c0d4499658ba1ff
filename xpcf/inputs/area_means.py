"""Means over a box or a mask."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from xpcf.core.damage import Screening
from xpcf.errors import InputError
from xpcf.inputs.conventions import (
    LATITUDE,
    LONGITUDE,
    Data,
    data_names,
    sample_dims,
    spanned_by,
    time_dims,
)
from xpcf.inputs.sources import without_damage
from xpcf.inputs.space.boxes import Range, box_attrs, box_mask, box_window, window_of
from xpcf.inputs.space.geometry import cell_areas, product
from xpcf.inputs.space.grids import PROVENANCE, as_given, describing
from xpcf.inputs.space.matching import on_grid
from xpcf.inputs.tidy import tidied

# Regridding leaves a share this far outside 0 to 1.
_ROUNDING = 1e-4
_PICK_ONE = (
    "Pick one region with mask == number, or give each its own layer, as regionmask's mask_3D does."
)


def area_mean(
    data: Data,
    *,
    lat: Range = None,
    lon: Range = None,
    mask: xr.DataArray | None = None,
    screen: bool = True,
) -> Data:
    """Average over a box or a mask, weighting by area and skipping missing cells.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        On any grid with latitudes and longitudes. Dask arrays stay lazy.
    lat : tuple or slice, optional
        The two edges, in either order. By default every latitude.
    lon : tuple or slice, optional
        The western edge, then the eastern, in either convention: ``(-10, 30)``, ``(350, 30)`` and
        ``(170, -170)`` all work. By default every longitude.
    mask : xarray.DataArray, optional
        True in the region, or the share of each cell that lies in it, as from regionmask's
        ``mask_3D``. Each of its further dimensions, such as ``region``, gives one mean per label.
        With a box as well, only what lies in both counts.
    screen : bool
        As in `fit`.

    Returns
    -------
    xarray.Dataset or xarray.DataArray
        The mean of the cells whose centres lie in the box, edges included. Variables of a Dataset
        that are not on a grid are left out. One of several regions that holds no cell is NaN.
    """
    if not isinstance(data, xr.Dataset | xr.DataArray):
        raise InputError(f"area_mean takes one Dataset or DataArray, not a {type(data).__name__}.")
    box, mask = {"lat": lat, "lon": lon}, mask if mask is None else _shares(mask)
    data, screening = tidied(data), Screening.of(screen)
    if isinstance(data, xr.DataArray):
        return _area_mean(data.coords.to_dataset(), data, box, mask, screening)
    names = [name for name in data_names(data) if _horizontal(data[name])]
    if not names:
        raise InputError(
            f"None of {list(data.data_vars)} has latitudes or longitudes; name them lat and lon."
        )
    means = {name: _area_mean(data, data[name], box, mask, screening) for name in names}
    return xr.Dataset(means, attrs=data.attrs)


def _horizontal(field: xr.DataArray) -> list[Any]:
    spanned = spanned_by(field, LATITUDE, LONGITUDE).difference(time_dims(field))
    return [dim for dim in field.dims if dim in spanned]


def _area_mean(
    ds: xr.Dataset,
    field: xr.DataArray,
    box: dict[str, Range],
    mask: xr.DataArray | None,
    screening: Screening,
) -> xr.DataArray:
    inside, dims = box_mask(field, box), _horizontal(field)
    if not dims:
        raise InputError(
            f"{field.name!r} has no latitudes or longitudes; name them 'lat' and 'lon'."
        )
    areas = cell_areas(ds, field, next(iter(time_dims(field)), None))[0]
    weights = product(areas.set_dims({d: field.sizes[d] for d in dims}), inside)
    window = box_window(field, box)
    if mask is not None:
        laid, regions = _mask_on(mask, field, dims)
        covered = product(laid > 0, inside)
        if not covered.any():
            raise InputError(
                f"The mask holds no cell of {field.name!r}{' in the box' * bool(inside.ndim)}. For "
                "a small region, use the shares of cells, as from regionmask's mask_3D_frac_approx."
            )
        window = {d: rows for d, rows in window_of(covered).items() if d in dims}
        weights = product(weights, laid)
    part = without_damage(field, screening, window=window)
    mean = part.weighted(xr.DataArray(weights.isel(window))).mean(dims, keep_attrs=False)
    # The mean keeps the attributes of no coordinate, and those of time say what its labels mean.
    mean = mean.assign_coords({name: part[name].variable for name in mean.coords})
    mean.attrs = {key: value for key, value in describing(field).items() if key != PROVENANCE}
    return mean.assign_attrs(box_attrs(box)) if mask is None else mean.assign_coords(regions)


def _shares(mask: Any) -> xr.DataArray:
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


def _mask_on(
    mask: xr.DataArray, field: xr.DataArray, cells: list[Hashable]
) -> tuple[xr.Variable, dict[Hashable, xr.Variable]]:
    """Lay a mask on a field, whose map spans ``cells``; also return the labels of its regions."""
    placed = spanned_by(mask, LATITUDE, LONGITUDE)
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
