"""Know which files make up a Zarr result.

Zarr reads a chunk that is absent as blank, and writes no chunk that is blank, so a store alone does
not show what it has lost. Each result therefore carries a list of its files.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xarray as xr

from xpcf.inputs.axes import is_position

LISTING = ".xpcf_files"
_METADATA = (".zarray", ".zattrs", ".zgroup", ".zmetadata")
# Left by file managers in any folder that was looked at.
_THUMBNAILS = (".DS_Store", "Thumbs.db")

# For stores that have no list, such as those of 0.1.0: the arrays in which no chunk is ever blank,
_NEVER_BLANK = re.compile(
    r"(effects|effect_by_rank|confounders|offsets|spectrum|patterns|samples)/.*"
    r"|components/(scores|role|pvalue|stability|\w+_coefficient|\w+_share)"
    r"|curve/(estimate|unadjusted)"
    r"|model/(centres|coefficients|bandwidth|band_kind|settings_json)|field_\d+/(gain|projection)"
)
# and those that are blank together or not at all.
_PAIRS = (
    ("curve/lower", "curve/upper"),
    ("components/treatment_pvalue", "components/outcome_pvalue"),
)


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


def lost_parts(store: Path, tree: xr.DataTree) -> list[str]:
    """List the files or arrays that a store has lost. ``tree`` is what was read from it."""
    if (listed := _listed(store)) is not None:
        return sorted(name for name in listed if not (store / name).is_file())
    import zarr

    arrays: dict[str, Any] = dict(zarr.open_group(store, mode="r").members(max_depth=None))
    gapped = {
        name
        for name, array in arrays.items()
        if isinstance(array, zarr.Array)
        and array.size
        and array.nchunks_initialized < array.nchunks
    }
    return sorted(name for name in gapped if any(_signs_of_loss(name, gapped, tree)))


def _signs_of_loss(name: str, gapped: set[str], tree: xr.DataTree) -> Iterator[bool]:
    """Give the reasons why an array with absent chunks cannot have been blank there."""
    group, _, key = name.rpartition("/")
    node = tree[group].to_dataset()
    array = node[key]
    if key in node.coords:
        # A single label may be 0, and other coordinates may hold anything.
        yield key in node.indexes and (array.size > 1 or array.dtype.kind == "f")
        yield is_position(array) and bool(array.isnull().all())
        return
    yield bool(_NEVER_BLANK.fullmatch(name))
    yield any(name in pair and not gapped.issuperset(pair) for pair in _PAIRS)
    # A map is blank over land, but has a value wherever a cell carries weight.
    if group in ("loadings", "climatology"):
        yield _blank_where_used(array, tree["patterns"][key])
    elif group.startswith("field_") and key in ("maps", "means"):
        yield _blank_where_used(array, node["gain"])
    elif name == "model/margin":
        yield "curve/lower" not in gapped
    elif name == "components/selected":
        yield int(array.sum()) != tree["confounders"].sizes["confounder"]


def _blank_where_used(values: Any, weights: Any) -> bool:
    return bool((values.variable.isnull() & (weights.variable.fillna(0) != 0)).any())
