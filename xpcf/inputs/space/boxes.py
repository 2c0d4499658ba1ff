"""Latitude-longitude boxes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.space.geometry import centres, product
from xpcf.inputs.space.grids import PROVENANCE

Range = tuple[float, float] | slice | None
_KEYS = {"latitude": "lat", "longitude": "lon"}
# In degrees: a centre that float32 has rounded still lies on an edge.
_EDGE = 1e-4


@dataclass(frozen=True)
class Outside:
    """As a region to exclude: all that is not in a box."""

    box: Mapping[str, Any]


def box_mask(field: xr.DataArray, box: Mapping[str, Any]) -> xr.Variable:
    """Mark the cells whose centres lie in a box, edges included."""
    spelt = {_KEYS.get(key, key): box[key] for key in box}
    if not set(spelt) <= {"lat", "lon"}:
        raise InputError(
            f"A box is written {{'lat': (south, north), 'lon': (west, east)}}, not {box}."
        )
    inside = xr.Variable((), True)
    for (name, key), position in zip(_KEYS.items(), centres(field), strict=True):
        if spelt.get(key) is None:
            continue
        if position is None:
            raise InputError(
                f"{field.name!r} has no {name} among its coordinates {list(field.coords)}; rename "
                f"the right one to {key!r}, or add it."
            )
        first, second = _ends(spelt[key], key)
        if key == "lat":
            within = abs(position - (first + second) / 2) <= abs(second - first) / 2 + _EDGE
        else:
            within = (position - first + _EDGE) % 360 <= _width(first, second) + 2 * _EDGE
        inside = product(inside, within)
    return inside


def box_window(field: xr.DataArray, box: Mapping[str, Any]) -> dict[Any, np.ndarray]:
    """Return the rows and columns that touch a box, for ``isel``."""
    inside = box_mask(field, box)
    if not inside.any():
        raise InputError(
            f"The box {dict(box)} holds no cell centre of {field.name!r}; widen it, or take one "
            'point with .sel(..., method="nearest").'
        )
    return window_of(inside)


def window_of(inside: xr.Variable) -> dict[Any, np.ndarray]:
    """Return the rows and columns that hold any of the marked cells."""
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


def box_attrs(box: Mapping[str, Range]) -> dict[str, str]:
    """Return the attribute in which a mean remembers its box."""
    whole = {"lat": (-90, 90), "lon": (0, 360)}
    ends = (_ends(whole[key] if box[key] is None else box[key], key) for key in whole)
    return {PROVENANCE: " ".join(str(end) for pair in ends for end in pair)}


def source_box(series: xr.DataArray) -> dict[str, Range] | None:
    """Return the box that `area_mean` made a series from."""
    if PROVENANCE not in series.attrs:
        return None
    south, north, west, east = map(float, series.attrs[PROVENANCE].split())
    return {"lat": (south, north), "lon": (west, east)}
