"""Write and open the files of results, without harm to any other file."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xarray as xr

from xpcf.errors import InputError

PathLike = str | os.PathLike[str]


def _replaceable(folder: Path) -> bool:
    attributes = folder / ".zattrs"
    return not any(folder.iterdir()) or (
        attributes.is_file() and "xpcf_format" in attributes.read_text(encoding="utf-8")
    )


def write_safely(path: PathLike, write: Callable[[Path], Any]) -> None:
    """Have ``write`` make a file or folder beside ``path``, then move it into place."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise InputError(f"The folder {target.parent} does not exist; create it first.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as scratch:
        draft, earlier = Path(scratch, target.name), Path(scratch, f"{target.name}.earlier")
        write(draft)
        # A folder cannot be replaced in one step.
        if target.is_dir():
            target.rename(earlier)
        try:
            draft.replace(target)
        except BaseException:
            if earlier.exists():
                shutil.move(earlier, target)
            raise


def write_netcdf(tree: xr.DataTree, path: PathLike) -> None:
    """Save a result's tree as netCDF."""
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder; pass the name of a file.")
    write_safely(path, lambda draft: tree.to_netcdf(draft, engine="netcdf4"))


def write_zarr(tree: xr.DataTree, path: PathLike) -> None:
    """Save a result's tree as Zarr."""
    target = Path(path).expanduser()
    if target.exists() and not (target.is_dir() and _replaceable(target)):
        raise InputError(f"{path} exists and is not an xpcf result; pass another name.")
    write_safely(path, lambda draft: tree.to_zarr(draft, zarr_format=2))


def read_tree(path: PathLike) -> xr.DataTree:
    """Load a result's tree with its times undecoded, and close its file."""
    source = Path(path).expanduser()
    if not source.exists():
        raise InputError(f"{path} does not exist; check the path.")
    engine = "zarr" if source.is_dir() else "netcdf4"
    try:
        with xr.open_datatree(source, engine=engine, decode_times=False) as tree:
            if "xpcf_format" in tree.attrs:
                return tree.load()
    except (OSError, RuntimeError, KeyError, ValueError) as error:
        raise InputError(f"{path} cannot be read as an xpcf result: {error}") from error
    raise InputError(f"{path} is not an xpcf result; open it with xarray.open_dataset.")
