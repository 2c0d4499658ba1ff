"""The area of each cell, and users' own arrays laid on a grid."""

from collections.abc import Hashable

import numpy as np
import xarray as xr
from scipy import ndimage

from xpcf.core.arrays import Floats
from xpcf.errors import InputError
from xpcf.inputs.axes import (
    LATITUDE,
    LONGITUDE,
    ROTATED_LATITUDE,
    bounds_of,
    find,
    is_stacked,
    link,
)

_UNKNOWN = xr.Variable((), 1.0), "equal (cell areas are not known)"


def cell_areas(ds: xr.Dataset, field: xr.DataArray, dim: str | None) -> tuple[xr.Variable, str]:
    """Return relative cell areas from the best evidence at hand, and that evidence in words."""
    words = link(field, "cell_measures").replace(":", " ").split()
    measure = words[1] if words[:1] == ["area"] and len(words) > 1 else "cell_area"
    if measure in ds.variables and set(ds[measure].dims) <= set(field.dims):
        return _static(ds[measure], dim).fillna(0).variable, f"the cell areas in {measure!r}"
    lat, lon = find(field, LATITUDE), find(field, LONGITUDE)
    if lat is not None and lon is not None and set(lat.dims) == set(lon.dims):
        corners = [bounds_of(ds, coord.name) for coord in (lat, lon)]
        if corners[0] is not None and corners[1] is not None and corners[0].shape[-1] > 2:
            return _polygons(_static(corners[0], dim), _static(corners[1], dim)), "cell corners"
    rotated = find(field, ROTATED_LATITUDE)
    if rotated is not None and rotated.ndim == 1:
        return _band_areas(ds, rotated, dim), "the rotated latitude"
    if lat is not None and lat.ndim == 1 and is_stacked(field, lat.dims[0]):
        return _band_areas(ds, lat, dim), "area"
    if lat is None or lat.ndim == 0 or (lon is not None and lat.ndim == 1 and lat.dims == lon.dims):
        return _UNKNOWN
    lat = _static(lat, dim)
    if np.abs(lat).max() > 90.001:
        raise InputError(
            f"The latitude {lat.name!r} reaches {float(np.abs(lat).max()):g}, so it is not in "
            "degrees; mend it, or pass weights=None."
        )
    if lat.ndim == 1:
        areas = _band_areas(ds, lat, dim)
        return areas * _widths(ds, lon, dim) if lon is not None and lon.ndim == 1 else areas, "area"
    if lon is not None and lat.ndim == 2 and min(lat.shape) > 1:
        return _jacobian(lat, _static(lon, dim)), "area"
    return _UNKNOWN


def _static(variable: xr.DataArray, dim: str | None) -> xr.DataArray:
    # open_mfdataset repeats the description of the grid along time.
    return variable.isel({dim: 0}, drop=True, missing_dims="ignore").astype(float).compute()


def _band_areas(ds: xr.Dataset, lat: xr.DataArray, dim: str | None) -> xr.Variable:
    bounds = bounds_of(ds, lat.name)
    if bounds is not None:
        edges = np.sin(np.radians(_static(bounds, dim).transpose(*lat.dims, ...).values))
        return xr.Variable(lat.dims, np.ptp(edges, axis=1))
    degrees = lat.values.astype(float)
    return xr.Variable(lat.dims, np.cos(np.radians(degrees)).clip(0) * _spacing(degrees))


def _widths(ds: xr.Dataset, lon: xr.DataArray, dim: str | None) -> xr.Variable:
    bounds = bounds_of(ds, lon.name)
    if bounds is None or lon.size == 1:
        return xr.Variable(lon.dims, _spacing(eastward(lon.values)))
    widths = np.ptp(_static(bounds, dim).transpose(*lon.dims, ...).values, axis=1)
    return xr.Variable(lon.dims, np.minimum(widths, 360 - widths))


def eastward(lon: np.ndarray) -> Floats:
    """Shift longitudes by whole turns, so that the region they cover has no jump in it."""
    degrees = np.asarray(lon, dtype=float)
    distinct = np.unique(degrees[np.isfinite(degrees)] % 360)
    gaps = np.diff(distinct, prepend=distinct[-1] - 360)
    west = distinct[np.argmax(gaps >= 0.99 * gaps.max())]
    return west + (degrees - west + 1e-6) % 360 - 1e-6


def _spacing(degrees: Floats) -> Floats:
    """Return the distance to the nearer neighbour, which ignores a hole between two regions."""
    distinct, inverse = np.unique(degrees.round(5), return_inverse=True)
    steps = np.diff(distinct)
    if steps.size == 0 or np.ptp(steps) < 1e-2 * steps.min():
        return np.ones(len(degrees))
    nearer = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps))
    # A lone row far from the rest does not stand for all the space between.
    return np.minimum(nearer, 2 * ndimage.minimum_filter1d(nearer, 3))[inverse]


def _on_sphere(lat: np.ndarray, lon: np.ndarray) -> Floats:
    phi, lam = np.radians(lat), np.radians(lon)
    return np.stack([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)], axis=-1)


def _polygons(lat: xr.DataArray, lon: xr.DataArray) -> xr.Variable:
    corners = _on_sphere(lat.values, lon.transpose(*lat.dims).values)
    normal = np.cross(corners, np.roll(corners, 1, axis=-2)).sum(axis=-2)
    return xr.Variable(lat.dims[:-1], np.nan_to_num(np.linalg.norm(normal, axis=-1)))


def _jacobian(lat: xr.DataArray, lon: xr.DataArray) -> xr.Variable:
    points = _on_sphere(lat.values, lon.transpose(*lat.dims).values)
    areas = np.linalg.norm(np.cross(*np.gradient(points, axis=(0, 1))), axis=-1)
    # Some ocean models give no position to land, which leaves the coast without a neighbour.
    return xr.Variable(lat.dims, np.where(np.isnan(areas), np.nanmedian(areas), areas))


def on_grid(given: xr.DataArray, field: xr.DataArray, what: str) -> xr.Variable | None:
    """Lay an array on a field's cells, matching coordinates to within rounding.

    Return None if the field lacks the array's dimensions.
    """
    for rule in (LATITUDE, LONGITUDE):
        theirs, ours = find(given, rule), find(field, rule)
        if theirs is not None and ours is not None and theirs.name in given.dims:
            given = given.rename({theirs.name: ours.name} if theirs.name != ours.name else {})
    given = given.squeeze(
        [dim for dim in given.dims if dim not in field.dims and given[dim].size == 1]
    )
    if not set(given.dims) <= set(field.dims):
        return None
    longitude = find(field, LONGITUDE)
    for dim in given.dims:
        if dim in given.coords and dim in field.coords:
            circular = longitude is not None and longitude.name == dim
            given = given.isel({dim: _nearest(given[dim], field[dim], circular, what)})
        elif given.sizes[dim] != field.sizes[dim]:
            raise InputError(
                f"{what} has {given.sizes[dim]} cells along {dim!r}, but the field {field.name!r} "
                f"has {field.sizes[dim]}; put it on the field's grid."
            )
    for rule in (LATITUDE, LONGITUDE):
        theirs, ours = find(given, rule), find(field, rule)
        if theirs is None or ours is None or theirs.ndim == 0 or set(theirs.dims) != set(ours.dims):
            continue
        if (abs((theirs.variable - ours.variable + 180) % 360 - 180) > 1e-3).any():
            raise InputError(
                f"{what} has its cells at other {rule.standard_name}s than the field "
                f"{field.name!r}; put it on the field's grid, in the same order."
            )
    return given.variable.compute()


def _nearest(have: xr.DataArray, want: xr.DataArray, circular: bool, what: str) -> np.ndarray:
    if have.dtype.kind in "fiu" and want.dtype.kind in "fiu":
        source, target = have.values.astype(float), want.values.astype(float)
        tolerance = 1e-6 * (360 if circular else np.abs(target).max()) * (have.dtype.kind == "f")
        if circular:
            source, target = (source + 0.01) % 360, (target + 0.01) % 360
        order = np.argsort(source)
        index = order[np.searchsorted(source[order], target - tolerance).clip(max=len(order) - 1)]
        lost = np.abs(source[index] - target) > max(tolerance, 1e-9)
    else:
        index = have.to_index().astype(str).get_indexer(want.to_index().astype(str))
        lost = index < 0
    if lost.any():
        raise InputError(
            f"{what} has no value at {want.name}={want.values[lost][0]}, nor at {lost.sum() - 1} "
            'more of the field\'s points; regrid it with .reindex_like(field, method="nearest").'
        )
    return index


def on_same_cells(stack: xr.DataArray, field: xr.DataArray, dim: Hashable) -> Floats:
    """Lay each fitted map on the new field's cells, in their stored order."""
    grid = field.isel({dim: 0}, drop=True)
    what = f"The fitted grid of {field.name!r}"
    laid = [on_grid(layer, grid, what) for layer in stack]
    if laid[0] is None or grid.size != stack[0].size:
        raise InputError(
            f"{what} is {dict(stack[0].sizes)}, but the new data have {dict(grid.sizes)}; select "
            "or regrid to the same cells."
        )
    return np.array([each.set_dims(grid.sizes).values.ravel() for each in laid if each is not None])
