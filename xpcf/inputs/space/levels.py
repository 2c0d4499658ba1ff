"""Recognise vertical coordinates, and tell whether two fields lie at the same level."""

import re
from collections.abc import Hashable

import numpy as np
import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.conventions import (
    LATITUDE,
    LONGITUDE,
    ROTATED_LATITUDE,
    ROTATED_LONGITUDE,
    find,
    given_name,
    units_of,
)
from xpcf.inputs.space.grids import MARKS

_PASCALS = {"pa": 1, "kpa": 1000} | dict.fromkeys(
    ("hpa", "mb", "mbar", "millibar", "millibars"), 100
)
_METRES = {"cm": 0.01, "centimeters": 0.01, "km": 1000} | dict.fromkeys(
    ("m", "meters", "metres"), 1
)
_NAMES = re.compile(
    r"(\w*_|[pzm])?(lev|level|lvl|layer)s?\d*|(isobaric|depth|height|pres|sigma|theta)\w*"
    r"|p|z|z_\w|olevel|hybrid|altitude"
)
# Without attributes, these may as well count the rows of an image or the columns of a table.
_ALSO_INDICES = ("height", "p", "z")


def is_vertical(coord: xr.DataArray) -> bool:
    """Tell whether a coordinate, or a dimension without one, is marked or named as vertical."""
    if coord.size > 1 and given_name(coord) in _ALSO_INDICES and set(coord.attrs) <= set(MARKS):
        return False
    names = given_name(coord), coord.attrs.get("standard_name")
    return (
        coord.attrs.get("axis") == "Z"
        or "positive" in coord.attrs
        or units_of(coord) in _PASCALS
        or any(_NAMES.fullmatch(str(name).lower()) for name in names)
    )


def level_dims(field: xr.DataArray, dim: str) -> list[Hashable]:
    """List the dimensions that a map does not span or, without a map, that are vertical."""
    dims = [d for d in field.dims if d != dim]
    for rules in ((LATITUDE, LONGITUDE), (ROTATED_LATITUDE, ROTATED_LONGITUDE)):
        spans = [set(getattr(find(field, rule), "dims", ())) - {dim} for rule in rules]
        if all(spans):
            return [d for d in dims if d not in spans[0] | spans[1]]
    return [d for d in dims if is_vertical(field[d])]


def _levels(field: xr.DataArray) -> dict[Hashable, xr.DataArray]:
    """Return the vertical coordinates that have one value."""
    return {
        name: coord
        for name, coord in field.coords.items()
        if coord.size == 1 and coord.dtype.kind in "fiu" and is_vertical(coord)
    }


def _same(a: xr.DataArray, b: xr.DataArray) -> bool:
    units = units_of(a), units_of(b)
    # Where units are not given, a level beyond any in hPa may be the same one in Pa.
    in_doubt = not all(units) and "".join(units) in ("", *_PASCALS)
    ratios = [1.0, 100.0, 0.01] if in_doubt and max(a.max(), b.max()) > 1100 else [1.0]
    for scale in (_PASCALS, _METRES):
        if units[0] in scale and units[1] in scale:
            ratios = [scale[units[0]] / scale[units[1]]]
    return bool(np.isclose(a.values.item() * np.array(ratios), b.values.item(), 1e-4, 0).any())


def check_level(fitted: xr.DataArray, new: xr.DataArray) -> None:
    """Refuse new data that say they are from another level than the fit."""
    ours, theirs = _levels(fitted), _levels(new)
    pairs = [(ours[name], theirs[name]) for name in ours if name in theirs]
    # Archives differ in the name. A Dataset hands one variable's level to all, so any may be meant.
    if not pairs and not any(_same(a, b) for a in ours.values() for b in theirs.values()):
        pairs = list(zip(ours.values(), theirs.values(), strict=False))
    for a, b in pairs:
        if not _same(a, b):
            raise InputError(
                f"{new.name!r} was fitted at {_words(a)}, but the new data are at {_words(b)}; "
                f"select the same level or, if this is meant, .drop_vars({b.name!r})."
            )


def _words(level: xr.DataArray) -> str:
    return f"{level.name} = {level.values.item():g} {level.attrs.get('units', '')}".strip()
