"""Open one netCDF file or Zarr store lazily, and refuse a file that is cut short."""

import os
from functools import lru_cache
from pathlib import Path

import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.dates import decode_times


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


def files_of(variable: xr.DataArray) -> set[str]:
    """Return the files that a variable was opened from, as far as it remembers them."""
    files = {variable.encoding.get("source")}
    # The encoding names only the first file of open_mfdataset, and xarray has no public list.
    for name, layer in getattr(variable.__dask_graph__(), "layers", {}).items():
        for outer in layer.values() if str(name).startswith("original-") else ():
            array = outer
            while hasattr(array, "array"):
                array = array.array
            files.add(getattr(getattr(array, "datastore", None), "_filename", None))
    return {file for file in files if isinstance(file, str)}


def require_whole_file(path: str | os.PathLike[str]) -> None:
    """Refuse a netCDF-3 file that is smaller than the values that its header lists.

    The library reads past its end without an error, and returns zeros or earlier values.
    """
    try:
        status = Path(path).stat()
        share = _share_present(Path(path).resolve(), status.st_size, status.st_mtime_ns)
    except (OSError, ValueError):
        return  # The data may have been loaded from a file that is gone.
    if share < 1:
        raise InputError(
            f"{path} is cut short: the last {100 * (1 - share):.2g}% of its values are absent, and "
            "would read as zeros. Fetch it again, or select the sound steps and "
            ".load().drop_encoding()."
        )


@lru_cache(maxsize=4096)
def _share_present(path: Path, size: int, _modified: int) -> float:
    with path.open("rb") as file:
        if file.read(3) != b"CDF":
            return 1
    with xr.open_dataset(path, decode_cf=False) as stored:
        return size / max(stored.nbytes, 1)
