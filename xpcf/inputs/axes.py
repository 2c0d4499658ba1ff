"""Recognise time, latitude, longitude and the variables that only describe a grid."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TypeVar

import xarray as xr

Labelled = xr.Dataset | xr.DataArray
Data = TypeVar("Data", xr.Dataset, xr.DataArray)


@dataclass(frozen=True)
class Rule:
    """The marks of one geographic coordinate. Names match whole, never by prefix."""

    standard_name: str
    units: tuple[str, ...]
    names: tuple[str, ...]


LATITUDE = Rule(
    "latitude",
    ("degrees_north", "degree_north", "degrees_n", "degree_n", "degreesn", "degreen"),
    ("lat", "latitude", "lats", "nav_lat", "xlat", "tlat"),
)
LONGITUDE = Rule(
    "longitude",
    ("degrees_east", "degree_east", "degrees_e", "degree_e", "degreese", "degreee"),
    ("lon", "longitude", "lons", "long", "nav_lon", "xlong", "tlong"),
)
ROTATED_LATITUDE = Rule("grid_latitude", (), ("rlat", "grid_latitude"))
ROTATED_LONGITUDE = Rule("grid_longitude", (), ("rlon", "grid_longitude"))

ENSEMBLE_NAMES = ("member", "member_id", "number", "realization", "realisation", "ensemble", "ens")
_BOUNDS_SUFFIXES = ("_bnds", "_bounds", "_bound")


def link(variable: xr.DataArray | xr.Variable, key: str) -> str:
    """Return a CF attribute such as ``bounds``, which xarray may have moved to the encoding."""
    return str(variable.attrs.get(key) or variable.encoding.get(key) or "")


def find(obj: Labelled, rule: Rule) -> xr.DataArray | None:
    """Return the coordinate that ``rule`` describes, preferring one that is not a scalar."""
    bounds = {link(coord, "bounds") for coord in obj.coords.values()}
    found = [c for name, c in obj.coords.items() if name not in bounds and _matches(c, rule)]
    return max(found, key=lambda coord: coord.ndim > 0, default=None)


def _matches(variable: xr.DataArray, rule: Rule) -> bool:
    if variable.dtype.kind not in "fiu":
        return False
    standard_name = variable.attrs.get("standard_name")
    if standard_name in ("grid_latitude", "grid_longitude"):
        return standard_name == rule.standard_name
    return (
        standard_name == rule.standard_name
        or str(variable.attrs.get("units", "")).lower() in rule.units
        or str(variable.name).lower() in rule.names
    )


def is_ensemble(obj: Labelled, dim: Hashable) -> bool:
    """Tell whether a dimension counts ensemble members."""
    return (
        str(dim).lower() in ENSEMBLE_NAMES or obj[dim].attrs.get("standard_name") == "realization"
    )


def is_stacked(obj: Labelled, dim: Hashable) -> bool:
    """Tell whether a dimension was made by ``stack``."""
    return dim in obj.indexes and obj.indexes[dim].nlevels > 1


def data_names(ds: xr.Dataset) -> list[Hashable]:
    """List the numeric data variables that are not bounds, grid mappings, areas or positions."""
    linked = {
        word.rstrip(":")
        for variable in ds.variables.values()
        for key in ("bounds", "climatology", "grid_mapping", "cell_measures")
        for word in link(variable, key).split()
        if not (key == "cell_measures" and word.endswith(":"))
    }
    return [
        name
        for name, variable in ds.data_vars.items()
        if variable.dtype.kind in "fiub"
        and name not in linked
        and not str(name).endswith(_BOUNDS_SUFFIXES)
        and not str(name).startswith("bounds_")
        and "grid_mapping_name" not in variable.attrs
        and not _matches(variable, LATITUDE)
        and not _matches(variable, LONGITUDE)
    ]


def with_positions(ds: xr.Dataset) -> xr.Dataset:
    """Make coordinates of latitudes, longitudes and grid mappings that are stored as data."""
    bounds = {link(variable, "bounds") for variable in ds.variables.values()}
    return ds.set_coords(
        [
            name
            for name, variable in ds.data_vars.items()
            if name not in bounds
            and not str(name).endswith(_BOUNDS_SUFFIXES)
            and (
                _matches(variable, LATITUDE)
                or _matches(variable, LONGITUDE)
                or "grid_mapping_name" in variable.attrs
            )
        ]
    )


def bounds_of(ds: xr.Dataset, name: Hashable) -> xr.DataArray | None:
    """Return the bounds of a coordinate, if the Dataset holds them."""
    for candidate in (link(ds[name], "bounds"), f"{name}_bnds", f"{name}_bounds"):
        if candidate in ds.variables:
            return ds[candidate]
    return None
