"""Join files that continue each other, hold different variables, or are an ensemble's members."""

import glob
import os
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any

import xarray as xr
from dask.base import tokenize

from xpcf.errors import InputError
from xpcf.inputs.conventions import data_names, holds_dates, is_ensemble, sample_dims
from xpcf.inputs.files import open_dataset
from xpcf.inputs.joins import undoubled
from xpcf.inputs.members import run_labels
from xpcf.inputs.sources import chunked

Files = dict[str, xr.Dataset]
# CMIP's files name their run in these attributes alone; CMIP5 spells two of them otherwise.
_ATTRIBUTES = {
    "model_id": "source_id",
    "source_id": "source_id",
    "experiment_id": "experiment_id",
    "realization": "member",
    "variant_label": "member",
}
_HISTORIES = ("historical", "esm-hist", "esmHistorical")
Run = tuple[tuple[str, Any], ...]


def open_fields(patterns: Iterable[str]) -> xr.Dataset:
    """Open files, stores and glob patterns as one Dataset of dask arrays."""
    return _joined(_open_all(patterns))


def open_records(patterns: Iterable[str]) -> list[xr.Dataset]:
    """Open files as one Dataset for each set of variables, with a grid and stamps of its own.

    A file without time, such as one of cell areas, joins each Dataset on whose grid it lies.
    """
    files = _open_all(patterns)
    static = {path: ds for path, ds in files.items() if not _timed(ds)}
    groups = _grouped({path: ds for path, ds in files.items() if path not in static}, _timed)
    if not groups:
        return [_joined(files)]
    records = [record for group in groups for record in _joined_by_grid(group)]
    for path, grid in static.items():
        if not any(fits := [_lies_on(grid, record) for record in records]):
            raise InputError(f"{path} has no time axis, and lies on the grid of no other file.")
        records = [
            record.merge(_chunked(grid), compat="override", join="exact") if fit else record
            for record, fit in zip(records, fits, strict=True)
        ]
    return records


def _timed(ds: xr.Dataset) -> frozenset[Hashable]:
    return frozenset(name for name in data_names(ds) if sample_dims(ds[name]))


def _grid(ds: xr.Dataset) -> str:
    """Return a token of a file's cells and level."""
    times = _times(ds)
    fixed = {str(n): c.values for n, c in ds.coords.items() if not times.intersection(c.dims)}
    return tokenize(fixed, {str(d): n for d, n in ds.sizes.items() if d not in times})


def _grouped(files: Files, key: Callable[[xr.Dataset], Hashable]) -> list[Files]:
    groups: dict[Hashable, Files] = {}
    for path, ds in files.items():
        groups.setdefault(key(ds), {})[path] = ds
    return list(groups.values())


def _joined_by_grid(files: Files) -> list[xr.Dataset]:
    """Join files of the same variables. They may be two data sets, if their grids differ."""
    try:
        return [_joined(files)]
    except InputError:
        if len(groups := _grouped(files, _grid)) == 1:
            raise
        # Neither members nor the pieces of a record whose grid changes half-way are data sets.
        records = [_joined(group) for group in groups]
        runs = {tuple(run_labels(ds).items()) for ds in records} - {()}
        if len(runs) > 1 or not _overlap(records):
            raise
        return records


def _overlap(records: list[xr.Dataset]) -> bool:
    """Tell whether the years of some records meet."""
    times = [ds[sample_dims(ds[min(_timed(ds), key=str)])[0]] for ds in records]
    years = [time.dt.year if holds_dates(time) else time for time in times]
    return bool(max(each.min() for each in years) < min(each.max() for each in years))


def _lies_on(grid: xr.Dataset, record: xr.Dataset) -> bool:
    try:
        xr.align(grid, record, join="exact", copy=False)
    except ValueError:
        return False
    return True


def matches(pattern: str) -> list[str]:
    """List the files that a path or glob names. A quoted ``~`` is the home folder too."""
    pattern = os.path.expanduser(pattern)  # noqa: PTH111
    return [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern))  # noqa: PTH110, PTH207


def _open_all(patterns: Iterable[str]) -> Files:
    paths: list[str] = []
    for pattern in patterns:
        if not (found := matches(pattern)):
            raise InputError(f"No file matches {pattern}; check the path.")
        paths += found
    return {path: open_dataset(path) for path in dict.fromkeys(paths)}


def _joined(files: Files) -> xr.Dataset:
    parts = [_chunked(with_labels(ds) if _timed(ds) else ds) for ds in _in_one_calendar(files)]
    if len(parts) == 1:
        return parts[0]
    for name in {name for part in parts for name in part.data_vars}:
        units = {str(part[name].attrs.get("units")) for part in parts if name in part} - {"None"}
        if len(units) > 1:
            raise InputError(
                f"The files give {name!r} in {sorted(units)}; convert them to one unit."
            )
    try:
        runs = {run: _combined(own) for run, own in _by_run(parts).items()}
        return _as_ensemble(runs) if len(runs) > 1 else runs.popitem()[1]
    except ValueError as error:
        raise InputError(
            f"The {len(parts)} field files do not join into one Dataset ({error}). They must "
            "continue each other in time, hold different variables, or be members on one grid "
            "that a coordinate such as 'member' tells apart."
        ) from error


def _combined(parts: list[xr.Dataset]) -> xr.Dataset:
    combined = xr.combine_by_coords(
        parts,
        data_vars="minimal",
        coords="minimal",
        compat="override",
        join="exact",
        combine_attrs="override",
    )
    assert isinstance(combined, xr.Dataset)
    # Of files that start at the same time, xarray silently keeps one.
    for names in filter(None, set(map(_timed, parts))):
        name = next(iter(names))
        if sum(part[name].size for part in parts if _timed(part) == names) > combined[name].size:
            raise ValueError("some of them cover the same times")
    return combined


def _in_one_calendar(files: Files) -> list[xr.Dataset]:
    """Return files with dates of one type. xarray turns to cftime for those that pass 2262."""
    for use_cftime in (None, True):
        parts = [open_dataset(path, True) if use_cftime else ds for path, ds in files.items()]
        calendars = {
            getattr(index, "calendar", "standard" if use_cftime else None): path
            for path, part in zip(files, parts, strict=True)
            for name, index in part.indexes.items()
            if holds_dates(part[name])
        }
        if len(calendars) < 2 or len(parts) == 1:
            return parts
    found = " and ".join(f"{calendar} ({path})" for calendar, path in calendars.items())
    raise InputError(
        f"The field files use different calendars: {found}. Convert them to one, as with "
        'xarray\'s .convert_calendar("noleap") or cdo setcalendar.'
    )


def _chunked(ds: xr.Dataset) -> xr.Dataset:
    return ds.assign({n: chunked(v) for n, v in ds.items() if v.dtype.kind in "fiu" and v.size > 1})


def with_labels(ds: xr.Dataset) -> xr.Dataset:
    """Make coordinates of the attributes that name a file's run."""
    # Observations and forcings have a source_id too, and go with any run.
    if str(ds.attrs.get("activity_id")).endswith("4MIPs"):
        return ds
    stated = {name: str(ds.attrs[key]) for key, name in _ATTRIBUTES.items() if key in ds.attrs}
    if any(size > 1 and is_ensemble(ds, dim) for dim, size in ds.sizes.items()):
        stated.pop("member", None)  # concat keeps the attributes of the first.
    return ds.assign_coords({name: label for name, label in stated.items() if name not in ds})


def _by_run(parts: list[xr.Dataset]) -> dict[Run, list[xr.Dataset]]:
    """Sort files by the labels that all have. A run's history goes before each of its scenarios."""
    labels = [run_labels(part) for part in parts]
    names = [name for name in labels[0] if all(name in each for each in labels)]
    runs: dict[Run, list[xr.Dataset]] = {}
    for part, each in zip(parts, labels, strict=True):
        runs.setdefault(tuple((name, each[name]) for name in names), []).append(part)
    for history in [run for run in runs if any(label in _HISTORIES for _, label in run)]:
        kept = {pair for pair in history if pair[1] not in _HISTORIES}
        later = [run for run in runs if kept <= set(run) and _follows(runs[run], runs[history])]
        earlier = runs.pop(history) if later else []
        for run in later:
            both = {n: f"{a}+{b}" for (n, a), (_, b) in zip(history, run, strict=True) if a != b}
            runs[run] = [_without(part, both).assign_coords(both) for part in earlier + runs[run]]
    return runs


def _follows(later: list[xr.Dataset], earlier: list[xr.Dataset]) -> bool:
    a, b = (
        [part.get_index(dim) for part in parts for dim in _times(part)]
        for parts in (earlier, later)
    )
    return bool(a and b) and min(each.min() for each in b) > max(each.min() for each in a)


def _without(ds: xr.Dataset, labels: Collection[str]) -> xr.Dataset:
    return ds.squeeze([name for name in labels if name in ds.dims]).drop_vars(labels)


def _times(ds: xr.Dataset) -> set[str]:
    return {dim for name in data_names(ds) for dim in sample_dims(ds[name])}


def _as_ensemble(runs: dict[Run, xr.Dataset]) -> xr.Dataset:
    """Join members on one grid, padding the shorter. A ValueError says that they do not fit."""
    labels, records = [dict(run) for run in runs], list(runs.values())
    names = [name for name in labels[0] if len({each[name] for each in labels}) > 1]
    records = [_without(ds, names) for ds in records]
    first, dim, times = records[0], "simulation" if names[1:] else names[0], _times(records[0])
    timed = [name for name in first.data_vars if times.intersection(first[name].dims)]
    whole = xr.concat(records, dim, timed, coords="minimal", compat="override", join="outer")
    whole = undoubled(whole)
    if any(whole.sizes[d] != n for ds in records for d, n in ds.sizes.items() if d not in times):
        raise ValueError("the grids of the members differ")
    coords = {name: [each[name] for each in labels] for name in names}
    if names[1:]:
        coords[dim] = [" ".join(str(each[name]) for name in names) for each in labels]
    return whole.assign_coords({name: (dim, values) for name, values in coords.items()})
