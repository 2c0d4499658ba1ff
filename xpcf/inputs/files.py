"""Open and close netCDF files and Zarr stores, and refuse a file that is cut short."""

import mmap
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path

import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.dates import decode_times

# The netCDF library can crash on a file with strings once the second of two handles on it has been
# closed. So a file gets one handle by its path, and any other look at it goes through `mapped`.
_HANDLES: ContextVar[dict[Path, xr.Dataset]] = ContextVar("handles")
# A Path keeps one of a URL's two slashes. A single letter is a Windows drive.
_URL = re.compile(r"(\w+::)*[A-Za-z][A-Za-z0-9+.-]+:/")


def local(path: str | os.PathLike[str]) -> Path:
    """Return a path with its ``~`` expanded, and refuse a URL."""
    if not isinstance(path, str | os.PathLike) or _URL.match(os.fspath(path)):
        raise InputError(
            f"{path} is not a local path. xpcf does not read or write URLs and remote stores; "
            "use a file or folder on this machine, and copy it from or to there."
        )
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def closing_files() -> Iterator[None]:
    """Let `open_dataset` keep one handle for each file, and close them all at the end."""
    token = _HANDLES.set({})
    try:
        yield
    finally:
        for handle in _HANDLES.get().values():
            handle.close()
        _HANDLES.reset(token)


def open_dataset(
    path: str | os.PathLike[str], use_cftime: bool | None = None, view: memoryview | None = None
) -> xr.Dataset:
    """Open one netCDF file, or a ``view`` of it, or a Zarr store, without reading its data."""
    handles, file = _HANDLES.get({}), Path(path).resolve()
    if not file.exists():
        raise InputError(f"{path} does not exist; check the path.")
    require_whole_file(path)
    engine = "zarr" if file.is_dir() else "netcdf4"
    try:
        if file not in handles:
            handles[file] = xr.open_dataset(view or path, engine=engine, decode_times=False)
        return decode_times(handles[file], use_cftime)
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path} cannot be read as netCDF or Zarr: {error}") from error


@contextmanager
def peek(file: Path) -> Iterator[xr.Dataset]:
    """Open a netCDF file that the user may have open too. Load what is to outlast the block."""
    with file.open("rb") as stream:
        netcdf4 = stream.read(4) == b"\x89HDF"  # netCDF-3 has no strings, only characters.
    with mapped(file) if netcdf4 else nullcontext() as view, closing_files():
        yield open_dataset(file, view=view)


@contextmanager
def mapped(file: Path) -> Iterator[memoryview]:
    """Map a file into memory, which reads only the parts that are used."""
    with file.open("rb") as stream:
        view = memoryview(image := mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    try:
        yield view
    finally:
        with suppress(BufferError):  # netCDF4 keeps its hold on a map that it could not open.
            view.release()
            image.close()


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
