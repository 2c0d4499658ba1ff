"""Write and open the files of results. A save replaces an earlier result, and nothing else."""

import json
import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.files import local, mapped

PathLike = str | os.PathLike[str]

_MARK = "xpcf_format"
# The number of variables in a netCDF result, which shows whether any were appended later.
_COUNT = "xpcf_variables"
# Zarr reads an absent chunk as blank, so each result lists its files. Those of 0.1.0 have no list.
_LISTING = ".xpcf_files"
_METADATA = (".zarray", ".zattrs", ".zgroup", ".zmetadata")
# Left by file managers in any folder that was looked at.
_THUMBNAILS = (".DS_Store", "Thumbs.db")
# What netCDF, Zarr and their codecs raise on a file that is not what they expect.
_UNREADABLE = (OSError, RuntimeError, KeyError, ValueError, TypeError, AttributeError)


def located(path: PathLike) -> Path:
    """Return the file that a path means, after ``~`` and symbolic links."""
    return Path(os.path.realpath(local(path)))


def check_target(path: PathLike, obstacle: Callable[[Path], str | None]) -> Path:
    """Return the file to write, unless ``obstacle`` gives a reason to keep what is there."""
    target = located(path)
    if not target.parent.is_dir():
        raise InputError(f"The folder {target.parent} does not exist; create it first.")
    if target.exists() and (reason := obstacle(target) or _read_only(target)):
        raise InputError(f"{path} {reason}, so it is not replaced; pass another name.")
    return target


def _read_only(target: Path) -> str | None:
    # A rename asks nothing of the file that it replaces, and root has access to everything.
    parts = [target, *target.rglob("*")]
    writable = all(p.stat().st_mode & stat.S_IWUSR and os.access(p, os.W_OK) for p in parts)
    return None if writable else "is read-only"


def _keep_permissions(target: Path, draft: Path) -> None:
    """Give each part of ``draft`` the owner, group and mode of the part that it replaces."""
    for part in [draft, *draft.rglob("*")]:
        like = target / part.relative_to(draft)
        if not like.exists():
            like = target if part.is_dir() else target / ".zattrs"
        if not like.exists():
            continue
        old, new = like.stat(), part.stat()
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            with suppress(OSError):  # Only a member may set the group, and only root the owner.
                os.chown(part, -1, old.st_gid)
                os.chown(part, old.st_uid, -1)
        # Another group must not gain what the old one was allowed.
        mode = old.st_mode if part.stat().st_gid == old.st_gid else old.st_mode & ~stat.S_IRWXG
        if mode != new.st_mode:
            part.chmod(stat.S_IMODE(mode))


def file_obstacle(target: Path, is_own: Callable[[Path], bool], kind: str) -> str | None:
    """Say why a file may not replace ``target``: only an empty one, or one of its own kind."""
    if target.is_dir():
        return "is a folder"
    if target.is_file() and (target.stat().st_size == 0 or is_own(target)):
        return None
    return f"exists and is not {kind}"


def netcdf_obstacle(target: Path) -> str | None:
    """Say why a netCDF result may not replace ``target``."""
    return file_obstacle(target, _is_netcdf_result, "an xpcf result, or has data added")


def _is_netcdf_result(file: Path) -> bool:
    header: dict[str, Any] = {"decode_cf": False, "create_default_indexes": False}
    try:
        with mapped(file) as view, xr.open_datatree(view, engine="netcdf4", **header) as tree:
            # A result keeps all in groups. Data of the user's own may have inherited the mark.
            if _MARK not in tree.attrs or tree.variables:
                return False
            return tree.attrs.get(_COUNT, _count(tree)) == _count(tree)
    except _UNREADABLE:
        return False


def _count(tree: xr.DataTree) -> int:
    return sum(len(node.to_dataset(inherit=False).variables) for node in tree.subtree)


def zarr_obstacle(target: Path) -> str | None:
    """Say why a Zarr result may not replace ``target``."""
    if target.is_dir() and not any(target.iterdir()):
        return None
    try:
        marked = _MARK in json.loads((target / ".zattrs").read_bytes()).keys()  # noqa: SIM118
    except _UNREADABLE:
        marked = False
    if not marked:
        return "exists and is not an xpcf result in Zarr form"
    listed = _listed(target)
    for name in _files(target):
        own = name in listed if listed else _fits_layout(target, name)
        if not own and Path(name).name not in _THUMBNAILS:
            return f"holds {name}, which is no part of the result"
    return None


def _files(store: Path) -> list[str]:
    entries = (path for path in store.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(store).as_posix() for path in entries)


def _listed(store: Path) -> list[str]:
    listing = store / _LISTING
    return listing.read_text(encoding="utf-8").split("\n") if listing.is_file() else []


def _fits_layout(store: Path, name: str) -> bool:
    """Tell whether a file is metadata or a chunk, of the root, a group or a group's array."""
    path, depth = store / name, name.count("/")
    if depth < 2:
        return path.name in _METADATA and (path.parent / ".zgroup").is_file()
    in_array = depth == 2 and (path.parent / ".zarray").is_file()
    return in_array and (path.name in _METADATA or path.name.replace(".", "").isdigit())


def write_safely(
    path: PathLike, write: Callable[[Path], Any], obstacle: Callable[[Path], str | None]
) -> None:
    """Have ``write`` make a file or folder beside ``path``, then move it into place."""
    target = check_target(path, obstacle)
    # Only its owner can enter this folder, so nobody else sees the draft.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".xpcf-") as scratch:
        draft, earlier = Path(scratch, "draft"), Path(scratch, "earlier")
        try:
            write(draft)
        except (OSError, RuntimeError) as error:  # netCDF reports a full disk as a RuntimeError.
            reason = getattr(error, "strerror", None) or error
            raise OSError(
                f"{path} could not be written ({reason}); check permissions and free space."
            ) from error
        # Writing takes time, in which something else may have taken the name.
        check_target(path, obstacle)
        _keep_permissions(target, draft)
        try:
            # A folder cannot be replaced in one step.
            if target.is_dir():
                target.rename(earlier)
            draft.replace(target)
        except BaseException:
            if earlier.exists() and not target.exists():
                earlier.rename(target)
            raise


def write_netcdf(tree: xr.DataTree, path: PathLike) -> None:
    """Save a result's tree as netCDF."""
    tree = tree.copy()
    tree.attrs = tree.attrs | {_COUNT: _count(tree)}
    write_safely(path, lambda draft: tree.to_netcdf(draft, engine="netcdf4"), netcdf_obstacle)


def write_zarr(tree: xr.DataTree, path: PathLike) -> None:
    """Save a result's tree as Zarr."""

    def write(draft: Path) -> None:
        # zarr-python 2 reads an omitted chunk of integers as whatever was in memory.
        tree.to_zarr(draft, zarr_format=2, write_empty_chunks=True)
        (draft / _LISTING).write_text("\n".join([*_files(draft), _LISTING]), encoding="utf-8")

    write_safely(path, write, zarr_obstacle)


def read_tree(path: PathLike) -> xr.DataTree:
    """Load a result's tree with its times undecoded, and close its file."""
    source = located(path)
    if not source.exists():
        raise InputError(f"{path} does not exist; check the path.")
    engine = "zarr" if source.is_dir() else "netcdf4"
    try:
        with (
            nullcontext(source) if source.is_dir() else mapped(source) as stored,
            xr.open_datatree(stored, engine=engine, decode_times=False) as tree,
        ):
            marked = _MARK in tree.attrs
            # DataTree.load leaves lazy what dask does not hold, and that would reopen the file.
            for node in tree.subtree if marked else ():
                for variable in node.variables.values():
                    variable.load()
        lost = [name for name in _listed(source) if not (source / name).is_file()]
    except _UNREADABLE as error:
        raise InputError(f"{path} cannot be read as an xpcf result: {error}") from error
    if not marked:
        raise InputError(f"{path} is not an xpcf result; open it with xarray.open_dataset.")
    if lost:
        raise InputError(
            f"{path} is damaged: data are missing from {', '.join(lost[:3])}"
            f"{' and more' if lost[3:] else ''}. Copy the whole folder again, or repeat the fit."
        )
    return tree
