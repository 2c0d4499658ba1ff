"""Open netCDF files and Zarr stores lazily, including those with "months since" times."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.sources import blocks_for
from xpcf.inputs.time.decoding import decode_times
from xpcf.inputs.time.dims import holds_dates
from xpcf.inputs.truncation import require_whole_file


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
    paths: list[str] = []
    for pattern in patterns:
        found = [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern))  # noqa: PTH207
        if not found:
            raise InputError(f"No file matches {pattern}; check the path.")
        paths += found
    parts = [_chunked(part) for part in _in_one_calendar(list(dict.fromkeys(paths)))]
    if len(parts) == 1:
        return parts[0]
    for name in {name for part in parts for name in part.data_vars}:
        units = {str(part[name].attrs.get("units")) for part in parts if name in part} - {"None"}
        if len(units) > 1:
            raise InputError(
                f"The files give {name!r} in {sorted(units)}; convert them to one unit."
            )
    try:
        combined = xr.combine_by_coords(
            parts,
            data_vars="minimal",
            coords="minimal",
            compat="override",
            join="exact",
            combine_attrs="override",
        )
    except ValueError as error:
        raise InputError(
            f"The {len(parts)} field files do not join into one Dataset ({error}). They must "
            "continue each other in time, or hold different variables at the same coordinates."
        ) from error
    assert isinstance(combined, xr.Dataset)
    return combined


def _in_one_calendar(paths: list[str]) -> list[xr.Dataset]:
    """Open files with dates of one type. xarray turns to cftime for those that pass 2262."""
    for use_cftime in (None, True):
        parts = [open_dataset(path, use_cftime) for path in paths]
        calendars = {
            getattr(index, "calendar", "standard" if use_cftime else None): path
            for path, part in zip(paths, parts, strict=True)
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
