"""Open netCDF files and Zarr stores lazily, including those with "months since" times."""

import glob
import os
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path

import xarray as xr
from dask.base import tokenize

from xpcf.errors import InputError
from xpcf.inputs.axes import data_names, sample_dims
from xpcf.inputs.member_files import as_ensemble, by_run, with_labels
from xpcf.inputs.members import run_labels
from xpcf.inputs.sources import blocks_for
from xpcf.inputs.time.decoding import decode_times
from xpcf.inputs.time.dims import holds_dates
from xpcf.inputs.truncation import require_whole_file

Files = dict[str, xr.Dataset]


def open_dataset(path: str | os.PathLike[str], use_cftime: bool | None = None) -> xr.Dataset:
    """Open one netCDF file or Zarr store, without reading its data."""
    if not Path(path).exists():
        raise InputError(f"{path} does not exist; check the path.")
    require_whole_file(path)
    engine = "zarr" if Path(path).is_dir() else "netcdf4"
    try:
        return decode_times(xr.open_dataset(path, engine=engine, decode_times=False), use_cftime)
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path} cannot be read as netCDF or Zarr: {error}") from error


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
    times = {dim for name in _timed(ds) for dim in sample_dims(ds[name])}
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
        if len({tuple(run_labels(ds).items()) for ds in records} - {()}) > 1 or not _overlap(
            records
        ):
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


def _open_all(patterns: Iterable[str]) -> Files:
    paths: list[str] = []
    for pattern in patterns:
        found = [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern))  # noqa: PTH207
        if not found:
            raise InputError(f"No file matches {pattern}; check the path.")
        paths += found
    return {path: open_dataset(path) for path in dict.fromkeys(paths)}


def _joined(files: Files) -> xr.Dataset:
    parts = [
        _chunked(with_labels(part) if _timed(part) else part) for part in _in_one_calendar(files)
    ]
    if len(parts) == 1:
        return parts[0]
    for name in {name for part in parts for name in part.data_vars}:
        units = {str(part[name].attrs.get("units")) for part in parts if name in part} - {"None"}
        if len(units) > 1:
            raise InputError(
                f"The files give {name!r} in {sorted(units)}; convert them to one unit."
            )
    try:
        runs = {run: _combined(own) for run, own in by_run(parts).items()}
        return as_ensemble(runs) if len(runs) > 1 else runs.popitem()[1]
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
        for part in parts:
            part.close()
    found = " and ".join(f"{calendar} ({path})" for calendar, path in calendars.items())
    raise InputError(
        f"The field files use different calendars: {found}. Convert them to one, as with "
        'xarray\'s .convert_calendar("noleap") or cdo setcalendar.'
    )


def _chunked(ds: xr.Dataset) -> xr.Dataset:
    numeric = {name: v for name, v in ds.data_vars.items() if v.dtype.kind in "fiu" and v.size > 1}
    chunks = {
        n: dict(zip(v.dims, blocks_for(v, v.dims[0]), strict=True)) for n, v in numeric.items()
    }
    return ds.assign({name: variable.chunk(chunks[name]) for name, variable in numeric.items()})
