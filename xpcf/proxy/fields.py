"""The fields of a Dataset, found and checked but not yet read."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xpcf.core.arrays import Ints, orthonormal
from xpcf.core.spectrum import check_components, require_samples
from xpcf.field.hashing import allot
from xpcf.field.passes import Reader
from xpcf.field.reduction import reduce_field
from xpcf.inputs.fields import cell_weights, field_names, sample_dim, series_names
from xpcf.inputs.sources import as_source
from xpcf.inputs.space.grids import grid_of
from xpcf.inputs.time.axis import TimeAxis, read_axis
from xpcf.inputs.time.baseline import Baseline
from xpcf.options import FieldOptions, record
from xpcf.proxy.reduced import ReducedField

EMPTY = "empty in the field"


@dataclass(frozen=True)
class UnreadField:
    """The variables to reduce. Making one reads coordinates, but no data."""

    ds: xr.Dataset
    dim: str
    names: list[Hashable]
    axis: TimeAxis
    buckets: list[int]
    options: FieldOptions

    @classmethod
    def of(
        cls, ds: xr.Dataset, options: FieldOptions, series: Sequence[xr.DataArray] = ()
    ) -> "UnreadField":
        """Find the fields and their time axis. ``series`` are never taken for fields."""
        dim = sample_dim(ds, options.dim, series)
        names = field_names(ds, dim, options.variables, series_names(ds, series))
        axis = read_axis(ds[names[0]], dim, "the field")
        cells = [ds[name].size // len(axis) for name in names]
        return cls(ds, dim, names, axis, allot(len(axis), cells, options.buckets), options)

    @property
    def baseline(self) -> Baseline:
        """The trend and season to remove."""
        return Baseline.of(self.axis, self.options.detrend, self.options.deseason)

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords, with what they left open filled in."""
        return record(self.options) | {"dim": self.dim, "variables": [str(n) for n in self.names]}

    @property
    def grids(self) -> list[xr.DataArray]:
        """The grid of each variable."""
        return [grid_of(self.ds[name], self.dim) for name in self.names]

    def readers(self, rows: Ints) -> tuple[list[Reader], list[str]]:
        """Return what the passes need of each variable, and the origin of its weights."""
        options, month = self.options, self.axis.take(rows).month
        weights, origins = cell_weights(
            self.ds, self.names, self.dim, options.weights, options.exclude
        )
        sources = [
            as_source(self.ds[n], self.dim, w) for n, w in zip(self.names, weights, strict=True)
        ]
        return [Reader(source, rows, month, options.progress) for source in sources], origins

    def reduce(self, rows: Ints | None = None, earlier: Ints | None = None) -> ReducedField:
        """Read the samples at ``rows``, which are in order of time; by default all of them.

        The ``earlier`` samples get scores too, in the same reads.
        """
        rows = np.argsort(self.axis.count) if rows is None else rows
        axis, baseline, wanted = self.axis.take(rows), self.baseline, self.options.n_components
        fitted = orthonormal(baseline.design(axis)).shape[1]
        require_samples(len(rows), fitted, "are in the field")
        check_components("n_components", wanted, len(rows) - fitted, sum(self.buckets))
        read = rows if earlier is None else np.append(rows, earlier)
        read = read[np.argsort(self.axis.count[read])]
        (readers, origins), design = self.readers(read), baseline.design(self.axis.take(read))
        seed, aside = self.options.random_state, ~np.isin(read, rows)
        found = reduce_field(readers, self.buckets, design, baseline.seasons, wanted, seed, aside)
        dropped = {} if found.kept.all() else {EMPTY: int((~found.kept).sum())}
        return ReducedField(
            axis.take(found.kept), baseline, self.grids, found, origins, self.settings, dropped
        )
