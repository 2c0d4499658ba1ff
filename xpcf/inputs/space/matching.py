"""Lay weights, masks and fitted patterns on a field's cells and level, by their labels."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from xpcf.core.arrays import Floats
from xpcf.errors import InputError
from xpcf.inputs.conventions import (
    LONGITUDE,
    PASCALS,
    find,
    in_radians,
    is_position,
    is_stacked,
    is_vertical,
    lat_lon,
    units_of,
)
from xpcf.inputs.space.geometry import degrees
from xpcf.inputs.space.grids import as_given, clean

# In degrees: above the rounding of float32, and below the spacing of any grid.
_SAME_POSITION = 1e-3
_METRES = {"cm": 0.01, "centimeters": 0.01, "m": 1, "meters": 1, "metres": 1, "km": 1000}


def on_grids(
    given: xr.DataArray, grids: Sequence[xr.DataArray], what: str
) -> list[xr.Variable | None]:
    """Lay an array on each of the grids that it is meant for, and give None for the others."""
    # Grids whose dimensions have the same names are meant, if there are any.
    named = [set(as_given(given).dims) <= set(as_given(grid).dims) for grid in grids]
    laid: list[xr.Variable | None] = [None] * len(grids)
    misfits = []
    for i, grid in enumerate(grids):
        try:
            laid[i] = on_grid(given, grid, what) if named[i] or not any(named) else None
        except InputError as error:
            # Where several grids came with these names, only the coordinates tell which is meant.
            if as_given(grid).dims == grid.dims:
                raise
            misfits.append(f"For {grid.name!r}: {error}")
    if misfits and all(each is None for each in laid):
        raise InputError(f"{what} lies on the grid of no field. {' '.join(misfits)}")
    return laid


def on_grid(
    given: xr.DataArray, field: xr.DataArray, what: str, keep: Sequence[Hashable] = ()
) -> xr.Variable | None:
    """Lay an array on a field's cells, matching coordinates to within rounding.

    Return None if the field lacks any of the array's dimensions besides those to ``keep``.
    """
    dims, given, field = field.dims, as_given(given), as_given(field)
    for theirs, ours in _both_positions(given, field).values():
        if theirs.name in given.dims and theirs.name != ours.name:
            given = given.rename({theirs.name: ours.name})
    others = [dim for dim in given.dims if dim not in (*field.dims, *keep)]
    if any(given.sizes[dim] != 1 for dim in others):
        return None
    given, longitude = given.squeeze(others), find(field, LONGITUDE)
    for dim in (dim for dim in given.dims if dim in field.dims):
        if (label := _label(given, field, dim)) is not None:
            circular = longitude is not None and longitude.name == label
            circular = circular and not in_radians(field[label])
            given = given.isel({dim: _nearest(given[label], field[label], circular, what)})
        elif given.sizes[dim] != field.sizes[dim]:
            raise InputError(
                f"{what} has {given.sizes[dim]} cells along {dim!r}, but the field {field.name!r} "
                f"has {field.sizes[dim]}; put it on the field's grid."
            )
    _check_positions(given, field, what)
    _check_order(given, field, what)
    names = dict(zip(field.dims, dims, strict=True))
    return xr.Variable([names.get(dim, dim) for dim in given.dims], given.values)


def _both_positions(a: xr.DataArray, b: xr.DataArray) -> dict[str, tuple[xr.DataArray, ...]]:
    """Pair the latitudes of two arrays, and their longitudes, as far as both have them."""
    pairs = zip(("latitude", "longitude"), lat_lon(a), lat_lon(b), strict=True)
    return {name: (x, y) for name, x, y in pairs if x is not None and y is not None}


def _shared(given: xr.DataArray, field: xr.DataArray, dim: Hashable) -> list[Hashable]:
    """List the coordinates that both have along ``dim`` alone."""
    return [
        name
        for name, coord in given.coords.items()
        if name in field.coords and coord.dims == field[name].dims == (dim,)
        if not (is_stacked(given, name) or is_stacked(field, name))
    ]


def _labels(coord: xr.DataArray) -> pd.Index:
    labels = pd.Index(clean(coord).values)
    return labels if coord.dtype.kind in "fiu" else labels.astype(str).str.strip()


def _label(given: xr.DataArray, field: xr.DataArray, dim: Hashable) -> Hashable | None:
    """Choose the coordinate that tells the cells along ``dim`` apart."""
    shared = _shared(given, field, dim)
    index = dim if dim in shared else None
    # An index that only counts says less than the names of stations do.
    if index is not None and not all(_counts(each[dim]) for each in (given, field)):
        return index
    for name in shared:
        coord = given[name]
        names_cells = coord.dtype.kind in "SUO" or coord.attrs.get("cf_role") == "timeseries_id"
        if names_cells and _labels(coord).is_unique and _labels(field[name]).is_unique:
            return name
    return index


def _counts(index: xr.DataArray) -> bool:
    return index.dtype.kind in "iu" and index[0] in (0, 1) and (np.diff(index) == 1).all().item()


def _check_positions(given: xr.DataArray, field: xr.DataArray, what: str) -> None:
    for name, (theirs, ours) in _both_positions(given, field).items():
        # On a staggered grid both may carry several latitudes; compare like with like.
        ours = field[theirs.name] if theirs.name in field.coords else ours
        if theirs.ndim and set(theirs.dims) == set(ours.dims) and _apart(theirs, ours):
            raise InputError(
                f"{what} has its cells at other {name}s than the field {field.name!r}; put it on "
                "the field's grid, in the same order."
            )


def _apart(a: xr.DataArray, b: xr.DataArray) -> bool:
    difference = xr.apply_ufunc(np.subtract, degrees(a), degrees(b))
    return bool((abs((difference + 180) % 360 - 180) > _SAME_POSITION).any())


def _check_order(given: xr.DataArray, field: xr.DataArray, what: str) -> None:
    for name in (name for dim in given.dims for name in _shared(given, field, dim)):
        if name in given.dims or is_position(given[name]):
            continue
        theirs, ours = _labels(given[name]), _labels(field[name])
        if not theirs.equals(ours) and theirs.sort_values().equals(ours.sort_values()):
            raise InputError(
                f"{what} has {name!r} in another order than the field {field.name!r}; put the "
                "cells in the same order."
            )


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
        index = _labels(have).astype(str).get_indexer(_labels(want).astype(str))
        lost = index < 0
    if lost.any():
        raise InputError(
            f"{what} has no value at {want.name}={want.values[lost][0]}, nor at {lost.sum() - 1} "
            'more of the field\'s points; regrid it with .reindex_like(field, method="nearest").'
        )
    return index


def on_same_cells(stack: xr.DataArray, field: xr.DataArray, dim: Hashable) -> Floats:
    """Lay each fitted map on the new field's cells, in their stored order."""
    grid, fitted = as_given(field.isel({dim: 0}, drop=True)), as_given(stack[0])
    what = f"The fitted grid of {field.name!r}"
    _check_level(fitted, grid)
    for name, (theirs, ours) in _both_positions(fitted, grid).items():
        if theirs.size == ours.size == 1 and _apart(theirs, ours):
            raise InputError(
                f"{what} lies at the {name} {theirs.values.item():g}, but the new "
                f"data at {ours.values.item():g}; select the same section."
            )
    cells = on_grid(fitted.copy(data=np.arange(fitted.size).reshape(fitted.shape)), grid, what)
    if cells is None or grid.size != fitted.size:
        raise InputError(
            f"{what} is {dict(fitted.sizes)}, but the new data have {dict(grid.sizes)}; select "
            "or regrid to the same cells."
        )
    return stack.values.reshape(len(stack), -1)[:, cells.set_dims(grid.sizes).values.ravel()]


def _levels(field: xr.DataArray) -> dict[Hashable, xr.DataArray]:
    """Return the vertical coordinates that have one value."""
    return {
        name: coord
        for name, coord in field.coords.items()
        if coord.size == 1 and coord.dtype.kind in "fiu" and is_vertical(coord)
    }


def _same_level(a: xr.DataArray, b: xr.DataArray) -> bool:
    units = units_of(a), units_of(b)
    # Where units are not given, a level beyond any in hPa may be the same one in Pa.
    in_doubt = not all(units) and "".join(units) in ("", *PASCALS)
    ratios = [1.0, 100.0, 0.01] if in_doubt and max(a.max(), b.max()) > 1100 else [1.0]
    for scale in (PASCALS, _METRES):
        if units[0] in scale and units[1] in scale:
            ratios = [scale[units[0]] / scale[units[1]]]
    return bool(np.isclose(a.values.item() * np.array(ratios), b.values.item(), 1e-4, 0).any())


def _check_level(fitted: xr.DataArray, new: xr.DataArray) -> None:
    """Refuse new data that say they are from another level than the fit."""
    ours, theirs = _levels(fitted), _levels(new)
    pairs = [(ours[name], theirs[name]) for name in ours if name in theirs]
    # Archives differ in the name. A Dataset hands one variable's level to all, so any may be meant.
    if not pairs and not any(_same_level(a, b) for a in ours.values() for b in theirs.values()):
        pairs = list(zip(ours.values(), theirs.values(), strict=False))
    for a, b in pairs:
        if not _same_level(a, b):
            raise InputError(
                f"{new.name!r} was fitted at {_words(a)}, but the new data are at {_words(b)}; "
                f"select the same level or, if this is meant, .drop_vars({b.name!r})."
            )


def _words(level: xr.DataArray) -> str:
    return f"{level.name} = {level.values.item():g} {level.attrs.get('units', '')}".strip()
