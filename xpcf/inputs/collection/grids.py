"""Merge records that share a time axis, keeping apart the grids that differ."""

import re
from collections.abc import Hashable
from dataclasses import replace
from itertools import combinations

import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.axes import is_ensemble, is_position, units_of
from xpcf.inputs.collection.records import Record
from xpcf.inputs.members import Members
from xpcf.inputs.space.renaming import set_apart


def merged(records: list[Record], reserved: set[str]) -> xr.Dataset:
    """Return one Dataset, in which ``lat`` is ``sst_lat`` wherever two grids differ in it.

    ``reserved`` are the names of all fields and series.
    """
    dim = records[0].dim
    records = [_same_members(record, records) for record in records]
    labels = {n for r in records for n, c in r.ds.coords.items() if c.dims == (dim,)}
    clashes = reserved | labels
    for a, b in combinations(records, 2):
        clashes |= _clashes(a, b)
    # xarray hands a scalar to every variable, so its name must say whose it is.
    clashes |= {
        name
        for record in records
        for name, coord in record.ds.coords.items()
        if coord.ndim == 0 and any(name not in other.ds.coords for other in records)
    }
    taken = reserved | {name for record in records for name in _grid(record)}
    parts = []
    for record in records:
        grid, names = _grid(record), {}
        dims = clashes & set(record.ds.dims) - {dim}
        for name in (n for n in grid if n in clashes or dims & set(grid[n].dims)):
            names[name] = re.sub(r"\W+", "_", f"{record.label}_{name}")
            while names[name] in taken:
                names[name] += "_"
            taken.add(names[name])
        parts.append(set_apart(record.ds, names, record.names))
    return xr.merge(parts, compat="override", join="exact", combine_attrs=_first_attrs)


def _first_attrs(attrs: list[dict], context: object) -> dict:
    """Keep what any record says of a shared coordinate."""
    return {key: value for each in reversed(attrs) for key, value in each.items()}


def _grid(record: Record) -> dict[Hashable, xr.DataArray]:
    """Return the dimensions and variables that describe a record's cells."""
    ds = record.ds
    names = [name for name in dict.fromkeys([*ds.dims, *ds.variables]) if name not in record.names]
    return {name: ds[name] for name in names if ds[name].dims != (record.dim,)}


def _clashes(a: Record, b: Record) -> set[Hashable]:
    """List the names that two records use for different things, with the dimensions of those."""
    ours, theirs = _grid(a), _grid(b)
    differing = [
        each
        for name in ours.keys() & theirs.keys()
        if (name in a.ds.variables) != (name in b.ds.variables)
        or not _same(ours[name], theirs[name])
        for each in (ours[name], theirs[name])
    ]
    # Rows and columns of the same number need not lie in the same place.
    for one, other in ((ours, theirs), (theirs, ours)):
        differing += [
            coord
            for name, coord in one.items()
            if name not in other and is_position(coord) and set(coord.dims) & other.keys()
        ]
    return {name for each in differing for name in (each.name, *each.dims)} - {a.dim}


def _same(a: xr.DataArray, b: xr.DataArray) -> bool:
    # Degrees are spelt in many ways.
    units = {units_of(each)[:3] if is_position(each) else units_of(each) for each in (a, b)} - {""}
    # The scalar of a grid mapping says everything in its attributes.
    if "grid_mapping_name" in a.attrs:
        return a.variable.identical(b.variable)
    return len(units) < 2 and a.variable.equals(b.variable)


def _same_members(record: Record, records: list[Record]) -> Record:
    """Put the members of an ensemble in the order of the first record that has them."""
    ds = record.ds
    for dim in [d for d in ds.dims if d != record.dim and ds.sizes[d] > 1]:
        if not any(is_ensemble(ds, name) for name in (dim, *ds[dim].coords) if ds[name].ndim):
            continue
        first = next(other for other in records if other.ds.sizes.get(dim, 0) > 1)
        members = Members.of(first.ds, [dim])
        assert members is not None
        places = members.among(ds[dim], repr(record.label))
        if places.min() < 0 or len(places) != ds.sizes[dim]:
            raise InputError(
                f"{first.label!r} and {record.label!r} have different members along {dim!r}; "
                "select the same ones from both."
            )
        ds = ds.isel({dim: places}) if (places[1:] < places[:-1]).any() else ds
    return replace(record, ds=ds)
