"""Means over a box."""

from typing import Any

import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.axes import LATITUDE, LONGITUDE, Data, data_names, find
from xpcf.inputs.space.regions import PROVENANCE, Range, _ends, box_mask, box_window, describing
from xpcf.inputs.space.weights import cell_areas
from xpcf.inputs.tidy import tidied
from xpcf.inputs.time.bounds import with_periods
from xpcf.inputs.time.dims import time_dims
from xpcf.inputs.values import unpacked, without_damage


def area_mean(data: Data, *, lat: Range = None, lon: Range = None) -> Data:
    """Average over a box, weighting by area and skipping missing cells.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        On any grid with latitudes and longitudes. Dask arrays stay lazy.
    lat : tuple or slice, optional
        The two edges, in either order. By default every latitude.
    lon : tuple or slice, optional
        The western edge, then the eastern, in either convention: ``(-10, 30)``, ``(350, 30)`` and
        ``(170, -170)`` all work. By default every longitude.

    Returns
    -------
    xarray.Dataset or xarray.DataArray
        The mean of the cells whose centres lie in the box, edges included. Variables of a Dataset
        that are not on a grid are left out.
    """
    data = tidied(unpacked(data))
    if isinstance(data, xr.DataArray):
        return _area_mean(data.coords.to_dataset(), data, lat, lon)
    ds = with_periods(data)
    names = [name for name in data_names(ds) if _horizontal(ds[name])]
    if not names:
        raise InputError(
            f"None of {list(data.data_vars)} has latitudes or longitudes; name them lat and lon."
        )
    return xr.Dataset({name: _area_mean(ds, ds[name], lat, lon) for name in names}, attrs=ds.attrs)


def _horizontal(field: xr.DataArray) -> list[Any]:
    coords = [find(field, rule) for rule in (LATITUDE, LONGITUDE)]
    spanned = {dim for coord in coords if coord is not None for dim in coord.dims}
    return [dim for dim in field.dims if dim in spanned and dim not in time_dims(field)]


def _area_mean(ds: xr.Dataset, field: xr.DataArray, lat: Range, lon: Range) -> xr.DataArray:
    inside, dims = box_mask(field, {"lat": lat, "lon": lon}), _horizontal(field)
    if not dims:
        raise InputError(
            f"{field.name!r} has no latitudes or longitudes; name them 'lat' and 'lon'."
        )
    areas = cell_areas(ds, field, next(iter(time_dims(field)), None))[0]
    weights = xr.DataArray(areas.set_dims({d: field.sizes[d] for d in dims}) * inside)
    window = box_window(field, {"lat": lat, "lon": lon})
    box = without_damage(field, window=window)
    mean = box.weighted(weights.isel(window)).mean(dims, keep_attrs=False)
    # The mean keeps the attributes of no coordinate, and those of time say what its labels mean.
    mean = mean.assign_coords({name: box[name].variable for name in mean.coords})
    edges = [*_ends((-90, 90) if lat is None else lat, "lat")]
    edges += _ends((0, 360) if lon is None else lon, "lon")
    mean.attrs = describing(field) | {PROVENANCE: " ".join(map(str, edges))}
    return mean
