"""A reduced field: the one object behind a fit, `xpcf.proxies` and a saved reduction."""

from dataclasses import dataclass
from typing import Any

import xarray as xr

from xpcf.field.reduction import Reduction
from xpcf.inputs.time.axis import TimeAxis
from xpcf.inputs.time.baseline import Baseline


@dataclass(frozen=True)
class ReducedField:
    """The principal components of some fields, with the labels to make sense of them.

    Attributes
    ----------
    axis : TimeAxis
        The samples that were reduced, in order of time.
    baseline : Baseline
    grids : list of xarray.DataArray
        One for each of ``reduction.variables``; see `grid_of`.
    reduction : Reduction
    weighting : list of str
        Where each variable's weights came from.
    settings : dict
    dropped : dict
        How many samples went, by reason.
    averaged : bool
        Whether the components are means over seasons, and so no longer orthonormal.
    """

    axis: TimeAxis
    baseline: Baseline
    grids: list[xr.DataArray]
    reduction: Reduction
    weighting: list[str]
    settings: dict[str, Any]
    dropped: dict[str, int]
    averaged: bool = False

    def report(self) -> dict[str, Any]:
        """Describe what became of each variable's cells."""
        parts = zip(self.grids, self.reduction.variables, self.weighting, strict=True)
        return {
            str(grid.name): {
                **cells.counts,
                "shape": {str(dim): size for dim, size in grid.sizes.items()},
                "buckets": len(cells.projection),
                "codes": list(cells.codes),
                "screened": self.settings.get("screen", True),
                "weights": weighting,
            }
            for grid, cells, weighting in parts
        }
