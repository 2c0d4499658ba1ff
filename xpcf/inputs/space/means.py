"""Means over a box or a mask."""

from typing import Any

import xarray as xr

from xpcf.core.damage import Screening
from xpcf.errors import InputError
from xpcf.inputs.axes import LATITUDE, LONGITUDE, Data, data_names, find
from xpcf.inputs.space.masks import mask_on, shares
from xpcf.inputs.space.regions import (
    PROVENANCE,
    Range,
    _ends,
    box_mask,
    box_window,
    describing,
    window_of,
)
from xpcf.inputs.space.weights import cell_areas
from xpcf.inputs.tidy import tidied
from xpcf.inputs.time.bounds import with_periods
from xpcf.inputs.time.dims import time_dims
from xpcf.inputs.values import unpacked, without_damage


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
    box, mask = {"lat": lat, "lon": lon}, mask if mask is None else shares(mask)
    data, screening = tidied(unpacked(data)), Screening.of(screen)
    if isinstance(data, xr.DataArray):
        return _area_mean(data.coords.to_dataset(), data, box, mask, screening)
    ds = with_periods(data)
    names = [name for name in data_names(ds) if _horizontal(ds[name])]
    if not names:
        raise InputError(
            f"None of {list(data.data_vars)} has latitudes or longitudes; name them lat and lon."
        )
    means = {name: _area_mean(ds, ds[name], box, mask, screening) for name in names}
    return xr.Dataset(means, attrs=ds.attrs)


def _horizontal(field: xr.DataArray) -> list[Any]:
    coords = [find(field, rule) for rule in (LATITUDE, LONGITUDE)]
    spanned = {dim for coord in coords if coord is not None for dim in coord.dims}
    return [dim for dim in field.dims if dim in spanned and dim not in time_dims(field)]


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
    weights = areas.set_dims({d: field.sizes[d] for d in dims}) * inside
    window = box_window(field, box)
    if mask is not None:
        laid, regions = mask_on(mask, field, dims)
        covered = (laid > 0) & inside
        if not covered.any():
            raise InputError(
                f"The mask holds no cell of {field.name!r}{' in the box' * bool(inside.ndim)}. For "
                "a small region, use the shares of cells, as from regionmask's mask_3D_frac_approx."
            )
        window = {d: rows for d, rows in window_of(covered).items() if d in dims}
        weights = weights * laid
    part = without_damage(field, screening, window=window)
    mean = part.weighted(xr.DataArray(weights.isel(window))).mean(dims, keep_attrs=False)
    # The mean keeps the attributes of no coordinate, and those of time say what its labels mean.
    mean = mean.assign_coords({name: part[name].variable for name in mean.coords})
    mean.attrs = {key: value for key, value in describing(field).items() if key != PROVENANCE}
    if mask is not None:
        return mean.assign_coords(regions)
    edges = [*_ends((-90, 90) if box["lat"] is None else box["lat"], "lat")]
    edges += _ends((0, 360) if box["lon"] is None else box["lon"], "lon")
    return mean.assign_attrs({PROVENANCE: " ".join(map(str, edges))})
