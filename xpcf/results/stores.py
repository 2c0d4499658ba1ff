"""Know which files make up a Zarr result.

Zarr reads an absent chunk as blank, so each result carries a list of its files. Those of release
0.1.0 have none.
"""

from pathlib import Path

LISTING = ".xpcf_files"
_METADATA = (".zarray", ".zattrs", ".zgroup", ".zmetadata")
# Left by file managers in any folder that was looked at.
_THUMBNAILS = (".DS_Store", "Thumbs.db")


def _files(store: Path) -> list[str]:
    entries = (path for path in store.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(store).as_posix() for path in entries)


def write_listing(store: Path) -> None:
    """Record the files of a store that has just been written."""
    (store / LISTING).write_text("\n".join([*_files(store), LISTING]), encoding="utf-8")


def _listed(store: Path) -> set[str] | None:
    listing = store / LISTING
    return set(listing.read_text(encoding="utf-8").split("\n")) if listing.is_file() else None


def foreign_files(store: Path) -> list[str]:
    """List the files in a result's folder that xpcf did not write."""
    listed = _listed(store)
    return [
        name
        for name in _files(store)
        if Path(name).name not in _THUMBNAILS
        and not (_fits_layout(store, name) if listed is None else name in listed)
    ]


def _fits_layout(store: Path, name: str) -> bool:
    """Tell whether a file is metadata or a chunk, of the root, a group or a group's array."""
    path, depth = store / name, name.count("/")
    if depth < 2:
        return path.name in _METADATA and (path.parent / ".zgroup").is_file()
    in_array = depth == 2 and (path.parent / ".zarray").is_file()
    return in_array and (path.name in _METADATA or path.name.replace(".", "").isdigit())


def lost_files(store: Path) -> list[str]:
    """List the files that a store has lost."""
    return sorted(name for name in _listed(store) or () if not (store / name).is_file())
