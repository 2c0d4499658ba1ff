"""Recognise time, positions, levels, ensembles and the variables that only describe a grid.

What a file declares under CF comes first. Names decide only where it declares nothing.
"""

import json
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import cftime
import numpy as np
import xarray as xr

Labelled = xr.Dataset | xr.DataArray
Data = TypeVar("Data", xr.Dataset, xr.DataArray)
# The coordinate that names each of several outcomes with its units, if those differ.
NAME_AND_UNITS = "name_and_units"


@dataclass(frozen=True)
class Rule:
    """The marks of one geographic coordinate. Names match whole, and the earlier is preferred."""

    standard_name: str
    units: tuple[str, ...]
    names: tuple[str, ...]


# ICON and MPAS, whose positions are in radians even where no units say so.
_MESH_LATITUDES = ("clat", "latcell", "latvertex", "latedge")
_MESH_LONGITUDES = ("clon", "loncell", "lonvertex", "lonedge")
LATITUDE = Rule(
    "latitude",
    ("degrees_north", "degree_north", "degrees_n", "degree_n", "degreesn", "degreen"),
    ("lat", "latitude", "lats", "nav_lat", "xlat", "xlat_m", "tlat", *_MESH_LATITUDES),
)
LONGITUDE = Rule(
    "longitude",
    ("degrees_east", "degree_east", "degrees_e", "degree_e", "degreese", "degreee"),
    ("lon", "longitude", "lons", "long", "nav_lon", "xlong", "xlong_m", "tlong", *_MESH_LONGITUDES),
)
ROTATED_LATITUDE = Rule("grid_latitude", (), ("rlat", "grid_latitude"))
ROTATED_LONGITUDE = Rule("grid_longitude", (), ("rlon", "grid_longitude"))

PASCALS = dict.fromkeys(("hpa", "mb", "mbar", "millibar", "millibars"), 100)
PASCALS |= {"pa": 1, "kpa": 1000}
_LEVEL_NAMES = re.compile(
    r"(\w*_|[pzm])?(lev|level|lvl|layer)s?\d*|(isobaric|depth|height|pres|sigma|theta)\w*"
    r"|p|z|z_\w|olevel|hybrid|altitude"
)
# Without attributes, these may as well count the rows of an image or the columns of a table.
_ALSO_INDICES = ("height", "p", "z")

# Each also matches in the plural.
ENSEMBLE_NAMES = (
    *("number", "variant_label", "run", "run_id", "simulation", "gcm", "rcm", "esm"),
    *("model", "model_id", "source_id", "experiment", "experiment_id", "scenario", "expver"),
)
# These also match as a word of a name, such as "member_id".
_ENSEMBLE_WORDS = re.compile(r"(^|_)(mem|member|ens|ensemble|reali[sz]ation)s?(_|$)")
SAMPLE_NAMES = ("sample", "samples")
TIME_NAMES = ("time", "valid_time", "date", "year", "years", "timestep", "time_counter", "t")
# Stands in for `coordinates` on results, because saving a result rewrites that attribute.
POSITIONS = "xpcf_positions"
# A coordinate that was renamed to share a Dataset with other grids keeps its name in GIVEN_NAME.
# If it is a scalar, which xarray hands to every variable, OWNERS lists the fields that it is about.
GIVEN_NAME, OWNERS = "xpcf_name", "xpcf_fields"
# Marks an index that was added only to hold the name of its dimension.
ADDED = "xpcf_added"
MARKS = (GIVEN_NAME, OWNERS, ADDED)

GRID_LINKS = ("cell_measures", "grid_mapping")
_BOUNDS_SUFFIXES = ("_bnds", "_bound", "_bounds")
_LENGTH = re.compile(r"k?m|(kilo)?met(er|re)s?")


def link(variable: xr.DataArray | xr.Variable, key: str) -> str:
    """Return a CF attribute such as ``bounds``, which xarray may have moved to the encoding."""
    return str(variable.attrs.get(key) or variable.encoding.get(key) or "")


def given_name(variable: xr.DataArray) -> str:
    """Return the name under which the user passed a variable."""
    return str(variable.attrs.get(GIVEN_NAME, variable.name))


def is_foreign(coord: xr.DataArray, obj: Labelled) -> bool:
    """Tell whether a scalar coordinate of an array came with another field."""
    if OWNERS not in coord.attrs or not isinstance(obj, xr.DataArray):
        return False
    return obj.name not in json.loads(coord.attrs[OWNERS])


def units_of(variable: xr.DataArray) -> str:
    """Return a variable's units in lower case, or an empty string."""
    return str(variable.attrs.get("units", "")).strip().lower()


def in_radians(position: xr.DataArray) -> bool:
    """Tell whether a latitude or longitude is in radians."""
    units = units_of(position)
    if not units and given_name(position).lower() in _MESH_LATITUDES + _MESH_LONGITUDES:
        return bool(abs(position.variable).max() < 6.3)  # One turn, and some rounding.
    return units.startswith("rad")


def holds_dates(variable: xr.DataArray) -> bool:
    """Tell whether a variable holds NumPy or cftime dates."""
    if variable.dtype == object and variable.size:
        return isinstance(np.asarray(variable).flat[0], cftime.datetime)
    return variable.dtype.kind == "M"


def is_encoded(variable: xr.DataArray) -> bool:
    """Tell whether a variable holds numbers whose units make them dates."""
    units = str(variable.attrs.get("units", ""))
    return variable.dtype.kind in "fiu" and (" since " in units or " as %Y" in units)


def is_dated(variable: xr.DataArray) -> bool:
    """Tell whether a variable holds dates, decoded or not."""
    return holds_dates(variable) or is_encoded(variable)


def time_dims(obj: xr.Dataset | xr.DataArray, among: Iterable[Hashable] | None = None) -> list[str]:
    """List the dimensions that look like time: those with dates or, failing that, by name."""
    dims = [str(dim) for dim in (obj.dims if among is None else among) if obj.sizes[dim] > 1]
    dims = dims or [str(dim) for dim in (obj.dims if among is None else among)]
    return [dim for dim in dims if holds_dates(obj[dim])] or [
        dim
        for dim in dims
        if dim.lower() in TIME_NAMES
        or obj[dim].attrs.get("axis") == "T"
        or obj[dim].attrs.get("standard_name") == "time"
        or is_encoded(obj[dim])
    ]


def sample_dims(variable: xr.DataArray) -> list[str]:
    """List the dimensions of a variable that count time or samples."""
    return [str(d) for d in variable.dims if d in SAMPLE_NAMES or time_dims(variable, [d])]


def find(obj: Labelled, rule: Rule) -> xr.DataArray | None:
    """Return the coordinate that gives the cells their ``rule``, as it is stored."""
    bounds = {link(coord, "bounds") for coord in obj.coords.values()}
    found = [c for name, c in obj.coords.items() if name not in bounds and _matches(c, rule)]
    found = [c for c in found if not is_foreign(c, obj)]
    # A latitude along time alone is a series. So is one that does not span the latitude axis.
    found = [c for c in found if c.ndim == 0 or c.ndim > len(sample_dims(c))]
    axes = {c.name for c in found if c.dims == (c.name,)}
    found = [c for c in found if not axes or axes.intersection(c.dims)]
    listed = link(obj, "coordinates") if isinstance(obj, xr.DataArray) else ""
    declared = (obj.attrs.get(POSITIONS) or listed).split()

    def evidence(coord: xr.DataArray) -> tuple[int, ...]:
        name = given_name(coord).lower()
        return (
            coord.ndim > 0,
            coord.name in declared,
            not sample_dims(coord),
            coord.attrs.get("standard_name") == rule.standard_name,
            units_of(coord) in rule.units,
            -(*rule.names, name).index(name),
            coord.ndim,
        )

    return max(found, key=evidence, default=None)


def lat_lon(obj: Labelled) -> tuple[xr.DataArray | None, xr.DataArray | None]:
    """Return the latitude and the longitude as `find` does."""
    return find(obj, LATITUDE), find(obj, LONGITUDE)


def _matches(variable: xr.DataArray, rule: Rule) -> bool:
    if variable.dtype.kind not in "fiu":
        return False
    standard_name, units = str(variable.attrs.get("standard_name")), units_of(variable)
    if standard_name in ("grid_latitude", "grid_longitude"):
        # ICON's grid files give these names to true positions, in radians.
        true = units.startswith("rad")
        return rule.standard_name == (standard_name[5:] if true else standard_name)
    if standard_name == rule.standard_name or units in rule.units:
        return True
    projected = standard_name.startswith("projection_") or _LENGTH.fullmatch(units)
    return given_name(variable).lower() in rule.names and not projected


def is_position(variable: xr.DataArray) -> bool:
    """Tell whether a variable is marked as a latitude or a longitude."""
    return _matches(variable, LATITUDE) or _matches(variable, LONGITUDE)


def is_vertical(coord: xr.DataArray) -> bool:
    """Tell whether a coordinate, or a dimension without one, is marked or named as vertical."""
    if coord.size > 1 and given_name(coord) in _ALSO_INDICES and set(coord.attrs) <= set(MARKS):
        return False
    names = given_name(coord), coord.attrs.get("standard_name")
    return (
        coord.attrs.get("axis") == "Z"
        or "positive" in coord.attrs
        or units_of(coord) in PASCALS
        or any(_LEVEL_NAMES.fullmatch(str(name).lower()) for name in names)
    )


def spanned_by(obj: Labelled, *rules: Rule) -> set[Hashable]:
    """Return the dimensions of some positions."""
    return {dim for rule in rules for dim in getattr(find(obj, rule), "dims", ())}


def spatial_dims(variable: xr.DataArray, dim: Hashable) -> list[Hashable]:
    """List the dimensions along which position or level changes, time being ``dim``."""
    found = spanned_by(variable, LATITUDE, LONGITUDE, ROTATED_LATITUDE, ROTATED_LONGITUDE)
    found |= {d for d in variable.dims if is_vertical(variable[d])}
    return [d for d in variable.dims if d in found and d != dim and not is_ensemble(variable, d)]


def level_dims(field: xr.DataArray, dim: str) -> list[Hashable]:
    """List the dimensions that a map does not span or, without a map, that are vertical."""
    dims = [d for d in field.dims if d != dim]
    for rules in ((LATITUDE, LONGITUDE), (ROTATED_LATITUDE, ROTATED_LONGITUDE)):
        spans = [spanned_by(field, rule) - {dim} for rule in rules]
        if all(spans):
            return [d for d in dims if d not in spans[0] | spans[1]]
    return [d for d in dims if is_vertical(field[d])]


def _places_cells(variable: xr.DataArray) -> bool:
    """Tell a data variable that holds positions from one such as the latitude of a jet."""
    if not is_position(variable):
        return False
    times = sample_dims(variable)
    if not times:
        return True
    steps = some_steps(variable, times[0]).variable
    return not (steps.max(times[0]) > steps.min(times[0])).any()


def some_steps(variable: xr.DataArray, dim: Hashable) -> xr.DataArray:
    """Load enough steps to see whether positions move: all of a small variable, else three."""
    size = variable.sizes[dim]
    steps = slice(None) if variable.size <= 10**6 else [0, size // 2, size - 1]
    return variable.isel({dim: steps}).reset_coords(drop=True).compute()


def is_ensemble(obj: Labelled, dim: Hashable) -> bool:
    """Tell whether a dimension counts members, runs or models."""
    name = given_name(obj[dim]).lower()
    return (
        bool({name, name.removesuffix("s")} & set(ENSEMBLE_NAMES))
        or bool(_ENSEMBLE_WORDS.search(name))
        or obj[dim].attrs.get("standard_name") == "realization"
    )


def is_stacked(obj: Labelled, dim: Hashable) -> bool:
    """Tell whether a dimension was made by ``stack``."""
    return dim in obj.indexes and obj.indexes[dim].nlevels > 1


def _linked(ds: xr.Dataset, *keys: str) -> set[str]:
    """Return the names that some variable gives under one of ``keys``."""
    texts = [link(variable, key) for variable in ds.variables.values() for key in keys]
    # In "area: cell_area" the first word is a role; in "crs: x y" it is a variable.
    return {word for text in texts for word in re.sub(r"(area|volume)\s*:|:", " ", text).split()}


def _is_bounds(name: Hashable, declared: set[str]) -> bool:
    return (
        name in declared or str(name).endswith(_BOUNDS_SUFFIXES) or str(name).startswith("bounds_")
    )


def quantities(ds: xr.Dataset) -> list[Hashable]:
    """List the data variables, of any type, that describe neither the grid nor another one."""
    linked = _linked(ds, "bounds", "climatology", *GRID_LINKS)
    lists = {name: link(v, "ancillary_variables").split() for name, v in ds.variables.items()}
    # Where two variables name each other, neither is the lesser.
    linked |= {b for a, names in lists.items() for b in names if a not in lists.get(b, ())}
    return [
        name
        for name, variable in ds.data_vars.items()
        if not _is_bounds(name, linked)
        and "grid_mapping_name" not in variable.attrs
        and not _places_cells(variable)
    ]


def data_names(ds: xr.Dataset) -> list[Hashable]:
    """List the `quantities` that hold numbers or durations."""
    return [name for name in quantities(ds) if ds.variables[name].dtype.kind in "fiubm"]


def with_positions(ds: xr.Dataset) -> xr.Dataset:
    """Make coordinates of positions, station names and grid mappings that are stored as data."""
    bounds = _linked(ds, "bounds")
    # xarray has applied this attribute already, unless it is still among the attributes.
    declared = " ".join(str(v.attrs.get("coordinates", "")) for v in ds.variables.values()).split()
    return ds.set_coords(
        [
            name
            for name, variable in ds.data_vars.items()
            if not _is_bounds(name, bounds)
            and (
                name in declared
                or "grid_mapping_name" in variable.attrs
                or _names_cells(variable)
                or _places_cells(variable)
            )
        ]
    )


def _names_cells(variable: xr.DataArray) -> bool:
    named = variable.dtype.kind in "SUO" or variable.attrs.get("cf_role") == "timeseries_id"
    return named and variable.ndim == 1 and not sample_dims(variable)


def bounds_name(coord: xr.DataArray) -> str:
    """Return the name that a coordinate gives for its bounds, if any."""
    return link(coord, "bounds") or link(coord, "climatology")


def bounds_of(ds: xr.Dataset, name: Hashable) -> xr.DataArray | None:
    """Return the bounds of a coordinate, if the Dataset holds them."""
    usual, named = [f"{name}{suffix}" for suffix in _BOUNDS_SUFFIXES], bounds_name(ds[name])
    # A file's own bounds come before those that cf_xarray guessed, and named in their place.
    candidates = usual if named == usual[-1] else [named, *usual]
    return next((ds[each] for each in candidates if each in ds.variables), None)
