"""What all results share: their metadata, their summary, and being saved."""

import json
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import cache
from importlib.metadata import version
from typing import Any, ClassVar, Self

import xarray as xr

from xpcf.results import storage
from xpcf.results.files import PathLike, write_netcdf, write_zarr
from xpcf.results.summaries.facts import seasons
from xpcf.results.summaries.layout import Summary
from xpcf.results.summaries.methods import methods_text

_LIBRARIES = ("xpcf", "numpy", "scipy", "xarray", "dask")


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


def metadata(settings: dict[str, Any], report: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the metadata of a new result, in plain Python types."""
    meta = {"settings": settings, "report": report, "versions": _versions()}
    return json.loads(json.dumps(meta, default=lambda number: number.item()))


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Metadata that JSON can hold, and the Datasets that a user sees."""

    kind: ClassVar[str]
    _meta: Mapping[str, dict[str, Any]]
    _datasets: Mapping[str, xr.Dataset]

    def _dataset(self, name: str) -> xr.Dataset:
        # A copy, so that arithmetic in place on it cannot alter the result.
        return self._datasets[name].copy(deep=True)

    def _noting(self, notes: list[str]) -> Self:
        """Add to the notes what was done to put the fields together."""
        if not notes:
            return self
        report = self.report | {"notes": [*notes, *self.report.get("notes", [])]}
        return replace(self, _meta={**self._meta, "report": report})

    def _with_seasons(self, table: xr.Dataset) -> xr.Dataset:
        """Tell a figure the seasons of treatment and outcome, and any lag between them."""
        names = " on ".join(dict.fromkeys(filter(None, seasons(self._meta["report"]))))
        lag = self._meta["settings"].get("lag")
        return table.assign_attrs(when=", ".join(filter(None, [names, lag and f"lag {lag}"])))

    def _summary(self) -> Summary:
        raise NotImplementedError

    def _whole_summary(self) -> Summary:
        summary, dominant = self._summary(), self._meta["report"].get("dominant", [])
        return replace(summary, body=[*dominant, *summary.body])

    def __repr__(self) -> str:
        return self._whole_summary().text()

    def _repr_html_(self) -> str:
        return self._whole_summary().html()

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

    def methods_text(self) -> str:
        """Return a paragraph for a paper's methods section, and its references.

        Returns
        -------
        str
            What was done to make this result, from its `settings` and `report`.
        """
        return methods_text(self.kind, self._datasets, self._meta)

    def to_datatree(self) -> xr.DataTree:
        """Return the tree that is saved.

        Returns
        -------
        xarray.DataTree
            A group for each of its Datasets, with the metadata as JSON in the root's attributes.
        """
        return storage.to_tree(self.kind, *(getattr(self, each.name) for each in fields(self)))

    def to_netcdf(self, path: PathLike) -> None:
        """Save as netCDF. An earlier file is replaced only once the new one is whole.

        Parameters
        ----------
        path : str or path
            A new file, or that of an earlier result; no other is replaced. Read it back with
            `xpcf.open_result`.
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
