"""Latitude-longitude boxes, and means over them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xpcf.core.fill_values import mask_codes
from xpcf.errors import InputError
from xpcf.inputs.axes import LATITUDE, LONGITUDE, Data, data_names, find, time_dims, with_positions
from xpcf.inputs.bounds import with_periods
from xpcf.inputs.files import unpacked
from xpcf.inputs.weights import cell_areas

Range = tuple[float, float] | slice | None

# The attribute in which an area mean remembers its box, to be recognised in a field.
PROVENANCE = "area_mean_box"
_EDGE = 1e-4


@dataclass(frozen=True)
class Outside:
    """As a region to exclude: all that is not in a box."""

    box: Mapping[str, Any]


def box_mask(field: xr.DataArray, box: Mapping[str, Any]) -> xr.Variable:
    """Mark the cells whose centres lie in a box, edges included."""
    spelt = {{"latitude": "lat", "longitude": "lon"}.get(key, key): box[key] for key in box}
    if not set(spelt) <= {"lat", "lon"}:
        raise InputError(
            f"A box is written {{'lat': (south, north), 'lon': (west, east)}}, not {box}."
        )
    inside = xr.Variable((), True)
    for key, rule in (("lat", LATITUDE), ("lon", LONGITUDE)):
        if spelt.get(key) is None:
            continue
        coord = find(field, rule)
        if coord is None:
            raise InputError(
                f"{field.name!r} has no {rule.standard_name} among its coordinates "
                f"{list(field.coords)}; rename the right one to {key!r}, or add it."
            )
        first, second = _ends(spelt[key], key)
        degrees = coord.variable.astype(float).compute()
        if key == "lat":
            inside = inside & (
                abs(degrees - (first + second) / 2) <= abs(second - first) / 2 + _EDGE
            )
        else:
            inside = inside & ((degrees - first + _EDGE) % 360 <= _width(first, second) + 2 * _EDGE)
    return inside


def box_window(field: xr.DataArray, box: Mapping[str, Any]) -> dict[Any, np.ndarray]:
    """Return the rows and columns that touch a box, for ``isel``."""
    inside = box_mask(field, box)
    if not inside.any():
        raise InputError(
            f"The box {dict(box)} holds no cell centre of {field.name!r}; widen it, or take one "
            'point with .sel(..., method="nearest").'
        )
    return {d: np.flatnonzero(inside.any([e for e in inside.dims if e != d])) for d in inside.dims}


def _ends(given: Any, key: str) -> tuple[float, float]:
    try:
        first, second = map(float, (given.start, given.stop) if isinstance(given, slice) else given)
    except (TypeError, ValueError) as error:
        raise InputError(f"{key}={given!r} is not a range; pass two numbers in degrees.") from error
    if key == "lat" and max(abs(first), abs(second)) > 90:
        raise InputError(f"lat={given!r} goes past a pole; check that lat and lon are not swapped.")
    return first, second


def _width(west: float, east: float) -> float:
    if west <= east:
        return east - west
    if (east - west) % 360 > 270:
        raise InputError(
            f"lon=({west:g}, {east:g}) runs eastward almost round the globe. Pass ({east:g}, "
            f"{west:g}) for the short way, or ({west:g}, {east + 360:g}) if the long way is meant."
        )
    return (east - west) % 360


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
    data = unpacked(data)
    if isinstance(data, xr.DataArray):
        return _area_mean(data.coords.to_dataset(), data, lat, lon)
    ds = with_periods(with_positions(data))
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
    box = without_codes(field.isel(window))
    mean = box.weighted(weights.isel(window)).mean(dims, keep_attrs=False)
    edges = [*_ends((-90, 90) if lat is None else lat, "lat")]
    edges += _ends((0, 360) if lon is None else lon, "lon")
    mean.attrs = describing(field) | {PROVENANCE: " ".join(map(str, edges))}
    return mean


def source_box(series: xr.DataArray) -> dict[str, Range] | None:
    """Return the box that `area_mean` made a series from."""
    if PROVENANCE not in series.attrs:
        return None
    south, north, west, east = map(float, series.attrs[PROVENANCE].split())
    return {"lat": (south, north), "lon": (west, east)}


def without_codes(field: xr.DataArray) -> xr.DataArray:
    """Mask undeclared missing-value codes, block by block."""
    return xr.apply_ufunc(
        mask_codes, field, dask="parallelized", output_dtypes=[float], keep_attrs=True
    )


def describing(variable: xr.DataArray) -> dict[str, str]:
    """Return the attributes that still hold for an average of a variable."""
    keys = ("units", "long_name", "standard_name", PROVENANCE)
    return {key: str(variable.attrs[key]) for key in keys if key in variable.attrs}
