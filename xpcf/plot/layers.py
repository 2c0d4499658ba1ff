"""Choose the part of an array that a figure shows, and name that part."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.conventions import LATITUDE, LONGITUDE, ROTATED_LATITUDE, ROTATED_LONGITUDE, find
from xpcf.inputs.space.geometry import centres, degrees, eastward, on_sphere
from xpcf.plot.colours import HINT

# A place that lies further than this outside the cells, in degrees, is not among them.
_NEAR = 5
# An error message lists this many labels.
_LISTED = 15


def positions(field: xr.DataArray) -> tuple[Any, Any, dict[Any, Any] | None]:
    """Return latitude and longitude in degrees, or None; and the pole if they are rotated."""
    try:
        lat, lon = centres(field)
    except InputError:  # Named like positions, but not in degrees: draw them as plain axes.
        lat = lon = None
    if lat is not None and lon is not None and lat.ndim and lon.ndim:
        return lat, lon, None
    poles = [c.attrs for c in field.coords.values() if "grid_north_pole_latitude" in c.attrs]
    y, x = find(field, ROTATED_LATITUDE), find(field, ROTATED_LONGITUDE)
    if poles and y is not None and x is not None and y.ndim and x.ndim:
        return degrees(y), degrees(x), poles[0]
    return None, None, None


def is_numeric(field: xr.DataArray, dim: Hashable) -> bool:
    """Tell whether a dimension has numbers for labels."""
    return dim in field.coords and field[dim].dtype.kind in "fiu"


def as_text(labels: np.ndarray) -> np.ndarray:
    """Return labels as strings. NumPy's strings of variable length take no ``astype(str)``."""
    return (labels.astype(object) if labels.dtype.kind == "T" else labels).astype(str)


def names(field: xr.DataArray, dim: Hashable) -> np.ndarray | None:
    """Return the names of the places along a dimension, if they have any."""
    found = [
        coord
        for name, coord in field.coords.items()
        if coord.dims == (dim,)
        and coord.dtype.kind in "SUOT"
        and (name == dim or len(set(coord.values)) == coord.size)
    ]
    # A station's name says more than its code.
    found.sort(key=lambda coord: ("name" not in str(coord.name).lower(), coord.name != dim))
    return as_text(found[0].values) if found else None


def locate(field: xr.DataArray, at: Mapping[str, Any], exact: Collection[str]) -> dict[Any, Any]:
    """Return the indices of the labels in ``at``: the nearest numbers, except along ``exact``."""
    lat, lon = find(field, LATITUDE), find(field, LONGITUDE)
    place = {k: c.name for k, c in (("lat", lat), ("lon", lon)) if c is not None}
    short = {key: name for key, name in place.items() if key not in field.coords}
    wanted, found = {short.get(key, key): value for key, value in at.items()}, {}
    paired = lat is not None and lon is not None and lat.ndim and set(lat.dims) == set(lon.dims)
    if paired and set(place.values()) <= set(wanted):
        found = _nearest_cell(field, wanted.pop(place["lat"]), wanted.pop(place["lon"]))
    for key, value in wanted.items():
        if key not in field.dims and key not in field.coords:
            raise InputError(f"There is no {key!r} to select; there are {list(field.dims)}. {HINT}")
        coord = field[key]
        if coord.ndim != 1 or (paired and key in place.values()):
            raise InputError(
                f"{key!r} alone cannot be selected on this grid; give lat= and lon= together, "
                f"or labels of {list(field.dims)}."
            )
        found[coord.dims[0]] = _indices(coord, value, key not in exact, key == place.get("lon"))
    return found


def _indices(coord: xr.DataArray, value: Any, nearest: bool, turns: bool) -> list[int]:
    labels = coord.values
    if isinstance(value, slice):
        counter = xr.DataArray(np.arange(coord.size), {"label": labels})
        found = list(counter.sel(label=value).values)
    else:
        found = [_index(labels, each, nearest, turns) for each in np.ravel(value)]
    if not found or None in found:
        listed = ", ".join(map(_word, labels[:_LISTED]))
        more = f", ..., {_word(labels[-1])}" if coord.size > _LISTED else ""
        raise InputError(f"There is no {coord.name} = {value!r}; choose from {listed}{more}.")
    return list(dict.fromkeys(found))


def _index(labels: np.ndarray, value: Any, nearest: bool, turns: bool) -> int | None:
    if labels.dtype.kind not in "fiu" or not isinstance(value, np.number):
        nearest, labels, value = False, as_text(labels), str(value)
    if not nearest:
        return next(map(int, np.flatnonzero(labels == value)), None)
    numbers = eastward(labels) if turns else labels.astype(float)
    distance = abs((numbers - value + 180) % 360 - 180 if turns else numbers - value)
    ordered = np.unique(numbers)
    step = np.diff(ordered).max(initial=1e-6 * abs(ordered).max())
    return int(distance.argmin()) if distance.min() <= step else None


def _nearest_cell(field: xr.DataArray, north: Any, east: Any) -> dict[Any, Any]:
    """Find a place among stations, or on a grid whose rows are not parallels."""
    lat, lon, _ = positions(field)
    if lat is None or not all(np.isscalar(v) and not isinstance(v, str) for v in (north, east)):
        raise InputError("On this grid, lat= and lon= take one number each, in degrees.")
    chords = np.linalg.norm(on_sphere(lat.values, lon.values) - on_sphere(north, east), axis=-1)
    cell = np.unravel_index(np.nanargmin(chords), chords.shape)
    if chords[cell] > np.radians(_NEAR):
        raise InputError(
            f"No cell is near lat = {north}, lon = {east}; the nearest is at "
            f"lat = {lat.values[cell]:.4g}, lon = {lon.values[cell]:.4g}."
        )
    return {dim: [int(i)] for dim, i in zip(lat.dims, cell, strict=True)}


def strongest(field: xr.DataArray, apart: Collection[str] = ()) -> dict[Hashable, int]:
    """Return the index of the strongest layer along each dimension that a map cannot show."""
    lat, lon, _ = positions(field)
    own = [dim for dim in field.dims if dim not in apart]
    kept = [d for d in own if field.sizes[d] > 1][-2:] if lat is None else {*lat.dims, *lon.dims}
    chosen: dict[Hashable, int] = {}
    for dim in [d for d in own if d not in kept]:
        rest = field.isel(chosen)
        chosen[dim] = int((rest**2).sum([d for d in rest.dims if d != dim]).values.argmax())
    return chosen


def clearest(table: xr.Dataset, dim: Hashable) -> np.ndarray:
    """Order the places along ``dim`` by their largest estimate, in widths of its interval."""
    sizes = (abs(table.estimate) / (table.upper - table.lower)).fillna(-1)
    return np.argsort(-sizes.max([d for d in sizes.dims if d != dim]).values, kind="stable")


def describe(field: xr.DataArray, chosen: Mapping[Hashable, int]) -> list[str]:
    """Name one label along each of some dimensions."""
    part = field.isel(chosen)
    place = [c for rule in (LATITUDE, LONGITUDE) if (c := find(field, rule)) is not None]
    words = {}
    for dim, index in chosen.items():
        named = names(field, dim)
        there = [c.name for c in place if dim in c.dims and part[c.name].ndim == 0]
        if named is not None:
            words[dim] = named[index]
        elif there:
            words |= {name: f"{float(degrees(part[name])):.5g}" for name in there}
        else:
            words[dim] = _word(field[dim].values[index])
    return [f"{key} = {word}" for key, word in words.items()]


def _word(label: Any) -> str:
    return f"{label:g}" if isinstance(label, float | np.floating) else str(label)
