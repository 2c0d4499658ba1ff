"""Save and open results as versioned trees that xarray alone can read."""

import json
import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, ClassVar

import xarray as xr

from xpcf.errors import InputError
from xpcf.inputs.time.dims import holds_dates
from xpcf.results.files import PathLike, read_tree, write_netcdf, write_zarr

FORMAT = 1
_LIBRARIES = ("xpcf", "numpy", "scipy", "scikit-learn", "xarray", "dask")
_PORTABLE_NAME = re.compile(r"[A-Za-z_][\w.+-]*", re.ASCII)


@dataclass(frozen=True, eq=False, repr=False)
class Saved:
    """Named Datasets, and metadata that JSON can hold."""

    kind: ClassVar[str]
    _groups: Mapping[str, xr.Dataset]
    _meta: Mapping[str, dict[str, Any]]

    def _group(self, name: str) -> xr.Dataset:
        # A copy, so that arithmetic in place on a member cannot alter the result.
        return self._groups[name].copy(deep=True)

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords of the call."""
        return deepcopy(self._meta["settings"])

    @property
    def report(self) -> dict[str, Any]:
        """What the summary is made from: samples and cells dropped, choices made, and notes."""
        return deepcopy(self._meta["report"])

    @property
    def versions(self) -> dict[str, str]:
        """The versions of xpcf and its main libraries that made this."""
        return dict(self._meta["versions"])

    def to_datatree(self) -> xr.DataTree:
        """Return the tree that is saved.

        Returns
        -------
        xarray.DataTree
            A group for each member, with the metadata as JSON in the root's attributes.
        """
        attrs = {"xpcf_format": FORMAT, "xpcf_kind": self.kind}
        root = xr.Dataset(attrs=attrs | {key: json.dumps(v) for key, v in self._meta.items()})
        groups = {name: _portable(group) for name, group in self._groups.items()}
        return xr.DataTree.from_dict({"/": root, **groups})

    def to_netcdf(self, path: PathLike) -> None:
        """Save as netCDF. An earlier file is replaced only once the new one is whole.

        Parameters
        ----------
        path : str or path
            Read it back with `xpcf.open_result`.
        """
        write_netcdf(self.to_datatree(), path)

    def to_zarr(self, path: PathLike) -> None:
        """Save as Zarr. An earlier result is replaced only once the new one is whole.

        Parameters
        ----------
        path : str or path
            A new or empty folder, or that of an earlier result; no other is overwritten.
        """
        write_zarr(self.to_datatree(), path)


def metadata(settings: dict[str, Any], report: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the metadata of a new result, just as it will be after saving."""
    versions = {name: version(name) for name in _LIBRARIES}
    meta = {"settings": settings, "report": report, "versions": versions}
    return json.loads(json.dumps(meta, default=lambda number: number.item()))


def _portable(group: xr.Dataset) -> xr.Dataset:
    """Replace what netCDF, Zarr or xarray's decoding would trip over, and note how to undo that."""
    names = [name for name in {**group.variables, **group.sizes} if not _is_portable(name)]
    renamed = {name: f"xpcf_name_{i}" for i, name in enumerate(names)}
    group = group.rename(renamed).drop_encoding()
    for variable in group.variables.values():
        if " since " in str(variable.attrs.get("units", "")):
            variable.attrs["xpcf_units"] = variable.attrs.pop("units")
    if renamed:
        group.attrs["xpcf_names"] = json.dumps({new: old for old, new in renamed.items()})
    if any(group[name].dtype == object and holds_dates(group[name]) for name in group.variables):
        group.attrs["xpcf_cftime"] = 1
    return group


def _is_portable(name: Any) -> bool:
    return isinstance(name, str) and _PORTABLE_NAME.fullmatch(name) is not None


def _restored(group: xr.Dataset) -> xr.Dataset:
    use_cftime = bool(group.attrs.pop("xpcf_cftime", 0))
    group = xr.decode_cf(
        group,
        mask_and_scale=False,
        decode_times=xr.coders.CFDatetimeCoder(use_cftime=use_cftime, time_unit="s"),
        decode_timedelta=xr.coders.CFTimedeltaCoder(decode_via_units=False),
    )
    group = group.load().drop_encoding()
    for variable in group.variables.values():
        if "xpcf_units" in variable.attrs:
            variable.attrs["units"] = variable.attrs.pop("xpcf_units")
    return group.rename(json.loads(group.attrs.pop("xpcf_names", "{}")))


def read(path: PathLike) -> tuple[str, dict[str, xr.Dataset], dict[str, dict[str, Any]]]:
    """Load the kind, groups and metadata of a saved result, and close its file."""
    tree = read_tree(path)
    attrs = dict(tree.attrs)
    _check_format(path, attrs)
    try:
        groups = {str(name): _restored(node.to_dataset()) for name, node in tree.children.items()}
        meta = {key: json.loads(attrs[key]) for key in ("settings", "report", "versions")}
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} cannot be read as an xpcf result: {error}") from error
    return attrs["xpcf_kind"], groups, meta


def _check_format(path: PathLike, attrs: dict[Any, Any]) -> None:
    if attrs["xpcf_format"] > FORMAT:
        raise InputError(
            f"{path} is in format {attrs['xpcf_format']}, and this xpcf reads up to {FORMAT}; "
            "upgrade xpcf."
        )
