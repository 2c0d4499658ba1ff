"""Tell whether two fields lie at the same single level."""

import re
from collections.abc import Hashable

import numpy as np
import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.axes import units_of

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


def _levels(field: xr.DataArray) -> dict[Hashable, xr.DataArray]:
    """Return the vertical coordinates that have one value."""
    return {
        name: coord
        for name, coord in field.coords.items()
        if coord.size == 1 and coord.dtype.kind in "fiu"
        if coord.attrs.get("axis") == "Z"
        or "positive" in coord.attrs
        or units_of(coord) in _PASCALS
        or any(_NAMES.fullmatch(str(n).lower()) for n in (name, coord.attrs.get("standard_name")))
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
