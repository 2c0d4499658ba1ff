"""Where the cells are, in degrees and NaN where a file gives no position, and how large."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from xpcf.core.arrays import Bools, Floats
from xpcf.errors import InputError
from xpcf.inputs.conventions import (
    ROTATED_LATITUDE,
    bounds_of,
    find,
    given_name,
    in_radians,
    is_stacked,
    lat_lon,
    link,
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
_UNKNOWN = xr.Variable((), 1.0), "equal (cell areas are not known)"
# The areas that MPAS, POP and CAM-SE write but do not declare, by the latitude or its dimension.
_MODEL_AREAS = {
    "latCell": "areaCell",
    "latVertex": "areaTriangle",
    "TLAT": "TAREA",
    "ULAT": "UAREA",
    "ncol": "area",
}
# More than the Earth's surface in cm², and less than the usual fill value of 1e20.
_LARGEST_AREA = 1e19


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
    lat, lon = (
        None if coord is None else _without_fill(coord, limit)
        for coord, limit in zip(lat_lon(field), _LIMITS, strict=True)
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
        near, far = (_shifted(known, axis, steps * (2 * side - 1)) for steps in (1, 2))
        error = np.linalg.norm(2 * near - far - points, axis=-1)
        judged |= np.isfinite(error)
        # A true cell lies where its row or column leads, to within half a step.
        fits |= error < np.linalg.norm(near - far, axis=-1) / 2
    alone = np.isin(lat, [code for code in _PLACEHOLDERS if (lat[suspect] == code).sum() == 1])
    return suspect & ~fits & (judged | ~alone)


def _edges(ds: xr.Dataset, position: xr.DataArray) -> Floats | None:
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


def _corners(ds: xr.Dataset, lat: xr.DataArray, lon: xr.DataArray) -> Floats | None:
    """Return the corners of each cell as unit vectors, NaN where a polygon is only padded."""
    y, x = _edges(ds, lat), _edges(ds, lon.transpose(*lat.dims))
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


def _shifted(points: Floats, axis: int, steps: int) -> Floats:
    """Return each cell's neighbour ``steps`` back along an axis, NaN beyond the grid."""
    return xr.Variable(("0", "1", "xyz"), points).shift({str(axis): steps}).values


def eastward(lon: np.ndarray) -> Floats:
    """Shift longitudes by whole turns, so that the region they cover has no jump in it."""
    degrees = np.asarray(lon, dtype=float)
    distinct = np.unique(degrees[np.isfinite(degrees)] % 360)
    steps = np.diff(distinct, prepend=distinct[-1] - 360)
    west = distinct[np.argmax(steps >= 0.99 * steps.max())]
    return west + (degrees - west + 1e-6) % 360 - 1e-6


def product(a: xr.Variable, b: xr.Variable | float) -> xr.Variable:
    """Multiply weights or masks, as ``*`` does unless a user has set ``arithmetic_broadcast``."""
    return xr.apply_ufunc(np.multiply, a, b)


def cell_areas(ds: xr.Dataset, field: xr.DataArray, dim: str | None) -> tuple[xr.Variable, str]:
    """Return relative cell areas from the best evidence at hand, and that evidence in words."""
    areas, evidence = _areas(ds, field, dim)
    return product(areas, _first_copies(ds, field)), evidence


def _first_copies(ds: xr.Dataset, field: xr.DataArray) -> xr.Variable:
    """Mark all columns of a global grid but those that repeat one, as 360° repeats 0°."""
    lat, lon = lat_lon(field)
    first = xr.Variable((), True)
    if lat is None or lon is None or sample_dims(lat) or sample_dims(lon) or not lon.ndim:
        return first
    # Two stations may share a place, and bounds may give each copy half of a column.
    if lon.ndim == 1 and lat.dims == lon.dims and not is_stacked(field, lon.dims[0]):
        return first
    if lon.ndim == 1 and _edges(ds, lon) is not None and _widths(ds, lon).sum() < 360.01:
        return first
    y, x = degrees(lat), degrees(lon)
    for dim in x.dims if x.max() - x.min() > 180 else ():
        places = [each.transpose(dim, ...).values for each in (y, x) if dim in each.dims]
        # To about 10 m, which is more than float32 rounds away.
        keys = (np.column_stack(places).round(4) % 360).round(4)
        repeats = pd.Index([key.tobytes() for key in keys]).duplicated()
        first = product(first, xr.Variable(dim, ~repeats))
    return first


def _areas(ds: xr.Dataset, field: xr.DataArray, dim: str | None) -> tuple[xr.Variable, str]:
    if stored := _stored(ds, field, dim, _declared(field) or ["cell_area"]):
        return stored
    lat, lon = lat_lon(field)
    if lat is not None and lon is not None and set(lat.dims) == set(lon.dims):
        cells = [d for d in lat.dims if d != dim]
        if (points := _corners(ds, lat, lon)) is not None and (areas := _polygons(points)).any():
            return xr.Variable(cells, areas), "cell corners"
        keys = [given_name(field[name]) for name in (lat.name, *cells)]
        names = [_MODEL_AREAS[key] for key in keys if key in _MODEL_AREAS]
        marked = ds.filter_by_attrs(standard_name="cell_area")
        names += [str(n) for n, v in marked.items() if set(v.dims) - {dim} == set(cells)]
        if stored := _stored(ds, field, dim, names):
            return stored
    rotated = find(field, ROTATED_LATITUDE)
    if rotated is not None and rotated.ndim == 1:
        return _band_areas(ds, rotated), "the rotated latitude"
    return _from_centres(ds, field, dim)


def area_names(ds: xr.Dataset) -> list[Hashable]:
    """List the variables that `cell_areas` may use. A series of areas is not one."""
    known = {"cell_area", *_MODEL_AREAS.values()}.union(*map(_declared, ds.values()))
    return [
        name
        for name, variable in ds.items()
        if name in known or variable.attrs.get("standard_name") == "cell_area"
        if variable.ndim > len(sample_dims(variable))
    ]


def _declared(field: xr.DataArray) -> list[str]:
    return re.findall(r"\barea\s*:\s*(\S+)", link(field, "cell_measures"))


def _stored(
    ds: xr.Dataset, field: xr.DataArray, dim: str | None, names: list[str]
) -> tuple[xr.Variable, str] | None:
    for name in (n for each in names for n in ds.variables if each in (n, given_name(ds[n]))):
        if set(ds[name].dims) <= set(field.dims):
            # open_mfdataset repeats the description of the grid along time.
            first = ds.variables[name].isel({dim: 0}, missing_dims="ignore")
            areas = first.to_base_variable().astype(float).compute()
            known = (areas > 0) & (areas < _LARGEST_AREA)
            return areas.where(known, 0), f"the cell areas in {name!r}"
    return None


def _from_centres(ds: xr.Dataset, field: xr.DataArray, dim: str | None) -> tuple[xr.Variable, str]:
    lat, lon = lat_lon(field)
    rows, columns = ([] if c is None else [d for d in c.dims if d != dim] for c in (lat, lon))
    if lat is None or not rows:
        return _UNKNOWN
    if len(rows) == 1 and rows == columns:
        return (_band_areas(ds, lat), "area") if is_stacked(field, rows[0]) else _UNKNOWN
    y, x = centres(field)
    if len(rows) == 1:
        widths = _widths(ds, lon) if lon is not None and len(columns) == 1 else 1
        return product(_band_areas(ds, lat), widths), "area"
    if y is not None and x is not None and y.ndim == 2 and x.dims == y.dims:
        areas = _jacobian(on_sphere(y.values, x.values))
        if areas is not None:
            return xr.Variable(y.dims, areas), "area"
    return _UNKNOWN


def _band_areas(ds: xr.Dataset, lat: xr.DataArray) -> xr.Variable:
    centre, bounds = degrees(lat), _edges(ds, lat)
    if bounds is not None:
        return centre.copy(data=np.ptp(np.sin(np.radians(bounds)), axis=1))
    return centre.copy(data=np.cos(np.radians(centre.values)).clip(0) * _spacing(centre.values))


def _widths(ds: xr.Dataset, lon: xr.DataArray) -> xr.Variable:
    centre, bounds = degrees(lon), _edges(ds, lon)
    if bounds is None or centre.size == 1:
        return centre.copy(data=_spacing(eastward(centre.values)))
    widths = np.ptp(bounds, axis=1)
    return centre.copy(data=np.minimum(widths, 360 - widths))


def _spacing(angles: Floats) -> Floats:
    """Return the distance to the nearer neighbour, which ignores a hole between two regions."""
    distinct, inverse = np.unique(angles.round(5), return_inverse=True)
    steps = np.diff(distinct)
    if steps.size == 0 or np.ptp(steps) < 1e-2 * steps.min():
        return np.ones(len(angles))
    nearer = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps))
    # A lone row far from the rest does not stand for all the space between.
    return np.minimum(nearer, 2 * scipy.ndimage.minimum_filter1d(nearer, 3))[inverse]


def _polygons(points: Floats) -> Floats:
    """Return the areas of spherical polygons, as fans of triangles round their first corners."""
    present = np.isfinite(points).all(axis=-1)
    # A corner that is absent repeats the one before it, which adds no area.
    slots = np.where(present, np.arange(present.shape[-1]), present.argmax(axis=-1, keepdims=True))
    points = np.take_along_axis(points, np.maximum.accumulate(slots, axis=-1)[..., None], axis=-2)
    a, b, c = points[..., :1, :], points[..., 1:-1, :], points[..., 2:, :]
    volume = np.vecdot(a, np.cross(b - a, c - a))
    excess = 2 * np.arctan2(volume, 1 + np.vecdot(a, b) + np.vecdot(b, c) + np.vecdot(c, a))
    return np.nan_to_num(abs(excess.sum(axis=-1)))


def _jacobian(points: Floats) -> Floats | None:
    areas = np.linalg.norm(np.cross(_steps(points, 0), _steps(points, 1)), axis=-1)
    unknown = np.isnan(areas)
    if not (areas > 0).any():
        return None
    # A cell with no position, or in a strait between two such, is as large as the nearest one.
    nearest = scipy.ndimage.distance_transform_edt(
        unknown, return_distances=False, return_indices=True
    )
    return areas[tuple(nearest)]


def _steps(points: Floats, axis: int) -> Floats:
    """Return each cell's extent along an axis: one-sided at a coast, an edge or a cut."""
    back, ahead = points - _shifted(points, axis, 1), _shifted(points, axis, -1) - points
    a, b = (np.linalg.norm(step, axis=-1, keepdims=True) for step in (back, ahead))
    # No grid doubles its spacing from one cell to the next; a repeated column has no spacing.
    only_back = np.isnan(b) | (b == 0) | ((b > 2 * a) & (a > 0))
    only_ahead = np.isnan(a) | (a == 0) | ((a > 2 * b) & (b > 0))
    # The two steps meet at an angle, so their sum is short of the distance that they cover.
    both = back + ahead
    both *= (a + b) / 2 / np.linalg.norm(both, axis=-1, keepdims=True).clip(1e-30)
    return np.where(only_back, back, np.where(only_ahead, ahead, both))
