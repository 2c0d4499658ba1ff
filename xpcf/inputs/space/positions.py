"""Where the cells are: in degrees, without time, and NaN where a file gives no position."""

import numpy as np
import xarray as xr

from xpcf.core.arrays import Bools, Floats
from xpcf.errors import InputError
from xpcf.inputs.conventions import (
    LATITUDE,
    LONGITUDE,
    bounds_of,
    find,
    in_radians,
    sample_dims,
    some_steps,
    units_of,
)

# Ocean models give one of these as both latitude and longitude of the land that they leave out.
_PLACEHOLDERS = (0, -1)
# Beyond these, in degrees, a value is a fill value. Some grids run past 360 degrees east.
_LIMITS = (90.001, 720)
# If more polygons than this end at 0N 0E, they are padded with zeros.
_CELLS_AT_A_CORNER = 6
# A station that is moved by less, in degrees, is still the same station.
_SAME_PLACE = 0.1


def steady(position: xr.DataArray) -> xr.Variable | None:
    """Return a position without the time that WRF and ``open_mfdataset`` add; None if it moves."""
    variable = position.variable.to_base_variable()
    for dim in sample_dims(position)[:1]:
        steps = some_steps(position, dim).variable
        spread = steps.max(dim) - steps.min(dim)
        if (spread * (180 / np.pi if in_radians(position) else 1) > _SAME_PLACE).any():
            return None
        variable = steps.isel({dim: -1}).fillna(steps.max(dim))
        variable.attrs, variable.encoding = dict(position.attrs), dict(position.encoding)
    return variable


def degrees(position: xr.DataArray) -> xr.Variable:
    """Load one latitude or longitude in degrees, with its fill values still in it."""
    variable = steady(position)
    if variable is None:
        raise InputError(
            f"The positions in {position.name!r} change with time; put the data on a fixed grid."
        )
    values = np.asarray(variable.values, float)
    return xr.Variable(variable.dims, np.degrees(values) if in_radians(position) else values)


def centres(field: xr.DataArray) -> tuple[xr.Variable | None, xr.Variable | None]:
    """Return the latitude and the longitude of a field's cells, each None if it has none."""
    found = find(field, LATITUDE), find(field, LONGITUDE)
    lat, lon = (
        None if coord is None else _without_fill(coord, limit)
        for coord, limit in zip(found, _LIMITS, strict=True)
    )
    if lat is None or lon is None or set(lat.dims) != set(lon.dims):
        return lat, lon
    lon = lon.transpose(*lat.dims)
    placed = np.isfinite(lat.values + lon.values)
    if lat.ndim == 2:
        placed &= ~_misplaced(lat.values, lon.values)
    return lat.where(placed), lon.where(placed)


def _without_fill(coord: xr.DataArray, limit: float) -> xr.Variable:
    variable = degrees(coord)
    beyond = abs(variable.values) > limit
    # Fill values are one or two numbers, and never stand on an axis.
    if len(np.unique(variable.values[beyond])) > (0 if coord.name in coord.dims else 2):
        raise InputError(
            f"The position {coord.name!r} reaches {float(abs(variable).max()):g}, so it is not in "
            "degrees; mend it, or pass weights=None."
        )
    return variable.where(~beyond)


def _is_placeholder(lat: Floats, lon: Floats) -> Bools:
    return (lat == lon) & np.isin(lat, _PLACEHOLDERS)


def _misplaced(lat: Floats, lon: Floats) -> Bools:
    """Mark the placeholders of a 2-D grid, but not a cell that truly lies at 0N 0E."""
    suspect = _is_placeholder(lat, lon)
    if not suspect.any():
        return suspect
    points = on_sphere(lat, lon)
    known = np.where(suspect[..., None], np.nan, points)
    judged, fits = np.zeros((2, *lat.shape), bool)
    for axis, side in np.ndindex(2, 2):
        near, far = (shifted(known, axis, steps * (2 * side - 1)) for steps in (1, 2))
        error = np.linalg.norm(2 * near - far - points, axis=-1)
        judged |= np.isfinite(error)
        # A true cell lies where its row or column leads, to within half a step.
        fits |= error < np.linalg.norm(near - far, axis=-1) / 2
    alone = np.isin(lat, [code for code in _PLACEHOLDERS if (lat[suspect] == code).sum() == 1])
    return suspect & ~fits & (judged | ~alone)


def edges(ds: xr.Dataset, position: xr.DataArray) -> Floats | None:
    """Return a position's bounds in degrees, with its own dimensions first; None without any."""
    bounds = bounds_of(ds, position.name)
    own = [dim for dim in position.dims if dim not in sample_dims(position)]
    if bounds is None or not set(own) < set(bounds.dims):
        return None
    # open_mfdataset repeats the description of the grid along the dimension that it joins.
    others = [dim for dim in bounds.dims if dim not in own]
    first = bounds.variable.isel(dict.fromkeys(sample_dims(bounds) or others[:-1], 0))
    values = np.asarray(first.transpose(*own, ...).values, float)
    # Under CF, bounds without units have those of their coordinate.
    return np.degrees(values) if in_radians(bounds if units_of(bounds) else position) else values


def corners(ds: xr.Dataset, lat: xr.DataArray, lon: xr.DataArray) -> Floats | None:
    """Return the corners of each cell as unit vectors, NaN where a polygon is only padded."""
    y, x = edges(ds, lat), edges(ds, lon.transpose(*lat.dims))
    if y is None or x is None or y.shape != x.shape or y.shape[-1] < 3:
        return None
    points = on_sphere(np.where((abs(y) <= _LIMITS[0]) & (abs(x) <= _LIMITS[1]), y, np.nan), x)
    trailing = np.logical_and.accumulate(_is_placeholder(y, x)[..., ::-1], axis=-1)[..., ::-1]
    if trailing[..., -1].sum() > _CELLS_AT_A_CORNER:
        points[trailing] = np.nan
    return points


def on_sphere(lat: Floats, lon: Floats) -> Floats:
    """Return unit vectors, along a new last axis."""
    phi, lam = np.radians(lat), np.radians(lon)
    return np.stack([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)], axis=-1)


def shifted(points: Floats, axis: int, steps: int) -> Floats:
    """Return each cell's neighbour ``steps`` back along an axis, NaN beyond the grid."""
    return xr.Variable(("0", "1", "xyz"), points).shift({str(axis): steps}).values


def eastward(lon: np.ndarray) -> Floats:
    """Shift longitudes by whole turns, so that the region they cover has no jump in it."""
    degrees = np.asarray(lon, dtype=float)
    distinct = np.unique(degrees[np.isfinite(degrees)] % 360)
    gaps = np.diff(distinct, prepend=distinct[-1] - 360)
    west = distinct[np.argmax(gaps >= 0.99 * gaps.max())]
    return west + (degrees - west + 1e-6) % 360 - 1e-6
