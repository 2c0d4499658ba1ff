"""Open netCDF files and Zarr stores lazily, including those with "months since" times."""

import glob
import os
import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import cftime
import numpy as np
import xarray as xr
from dask.array.core import normalize_chunks

from xpcf.errors import InputError
from xpcf.inputs.axes import Data, link

_PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset")
BLOCK_BYTES = 48 * 2**20
_CALENDAR_UNITS = re.compile(r"\s*(month|year)s? since\s+(\d+)(?:-(\d+))?", re.IGNORECASE)


def open_dataset(path: str | os.PathLike[str]) -> xr.Dataset:
    """Open one netCDF file or Zarr store, without reading its data."""
    if not Path(path).exists():
        raise InputError(f"{path} does not exist; check the path.")
    engine = "zarr" if Path(path).is_dir() else "netcdf4"
    try:
        return decode_times(xr.open_dataset(path, engine=engine, decode_times=False))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as netCDF or Zarr: {error}") from error


def open_fields(patterns: Iterable[str]) -> xr.Dataset:
    """Open files, stores and glob patterns as one Dataset of dask arrays."""
    paths: list[str] = []
    for pattern in patterns:
        found = [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern))  # noqa: PTH207
        if not found:
            raise InputError(f"No file matches {pattern}; check the path.")
        paths += found
    parts = [_chunked(open_dataset(path)) for path in dict.fromkeys(paths)]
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


def _chunked(ds: xr.Dataset) -> xr.Dataset:
    numeric = {name: v for name, v in ds.data_vars.items() if v.dtype.kind in "fiu" and v.size > 1}
    chunks = {
        n: dict(zip(v.dims, blocks_for(v, v.dims[0]), strict=True)) for n, v in numeric.items()
    }
    return ds.assign({name: variable.chunk(chunks[name]) for name, variable in numeric.items()})


def blocks_for(variable: xr.DataArray, dim: Hashable) -> tuple[tuple[int, ...], ...]:
    """Choose blocks of whole stored chunks or, if there are none, of whole steps of ``dim``."""
    stored = variable.encoding.get("preferred_chunks", {})
    step_bytes = variable.nbytes // variable.sizes[dim]
    whole_steps = not stored and step_bytes <= BLOCK_BYTES
    return normalize_chunks(
        tuple(-1 if whole_steps and d != dim else "auto" for d in variable.dims),
        variable.shape,
        limit=BLOCK_BYTES,
        dtype=variable.dtype,
        previous_chunks=tuple(min(stored.get(d, 1), n) for d, n in variable.sizes.items())
        if stored
        else None,
    )


def unpacked(data: Data) -> Data:
    """Apply the packing and fill values that are still in the attributes, lazily."""
    if isinstance(data, xr.Dataset):
        return data.assign({name: unpacked(v) for name, v in data.data_vars.items() if _packing(v)})
    if not _packing(data):
        return data
    attrs = {k: v for k, v in data.attrs.items() if k not in _PACKING} | _packing(data)
    raw = data.variable.to_base_variable().copy(deep=False)
    raw.attrs, raw.encoding = attrs, {}
    decoded = xr.decode_cf(xr.Dataset({"v": raw}), decode_times=False, decode_timedelta=False).v
    return xr.DataArray(decoded.variable, data.coords, name=data.name)


def _packing(variable: xr.DataArray) -> dict[str, Any]:
    # Floats that keep a scale_factor have been unpacked by hand.
    keys = {"i": _PACKING, "u": _PACKING, "f": _PACKING[:2]}.get(variable.dtype.kind, ())
    return {key: variable.attrs[key] for key in keys if key in variable.attrs}


def decode_times(ds: xr.Dataset) -> xr.Dataset:
    """Decode CF times. xarray refuses months and years, whose length varies; count them here."""
    for name, coord in list(ds.coords.items()):
        match = _CALENDAR_UNITS.match(str(coord.attrs.get("units", "")))
        if not match or coord.dtype.kind not in "fiu":
            continue
        bounds = link(coord, "bounds")
        for target in [name, bounds] if bounds in ds.variables else [name]:
            variable = ds.variables[target]
            calendar = coord.attrs.get("calendar", "standard")
            dates = _count_months(variable.values, match, str(calendar).removesuffix("_day"))
            attrs = {k: v for k, v in variable.attrs.items() if k not in ("units", "calendar")}
            ds = ds.assign_coords({target: (variable.dims, dates, attrs)})
    return xr.decode_cf(ds, mask_and_scale=False, decode_timedelta=False)


def _count_months(values: np.ndarray, units: re.Match[str], calendar: str) -> np.ndarray:
    elapsed = values * (12 if units[1].lower() == "year" else 1)
    months = 12 * int(units[2]) + int(units[3] or 1) - 1 + np.floor(elapsed + 1e-2).astype(int)
    if calendar not in ("360", "365", "noleap"):
        return (months - 1970 * 12).astype("datetime64[M]").astype("datetime64[s]")
    name = "360_day" if calendar == "360" else "noleap"
    return np.vectorize(lambda m: cftime.datetime(m // 12, m % 12 + 1, 1, calendar=name))(months)
