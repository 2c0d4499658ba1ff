"""What the kernel estimators take as their proxy: series, or a field's components."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xpcf.analysis import Analysis
from xpcf.core.arrays import Floats, Ints, orthonormal, residual, standardize
from xpcf.core.reductions import shared
from xpcf.inputs.axes import data_names
from xpcf.inputs.fields import as_dataset
from xpcf.inputs.series import as_many
from xpcf.inputs.study import Aligned, align
from xpcf.inputs.time.axis import TimeAxis
from xpcf.inputs.time.matching import match
from xpcf.options import FieldOptions
from xpcf.reduced import Field

# A kernel copes with this many dimensions of a proxy.
FEW = 3


@dataclass(frozen=True)
class ProxySet:
    """One proxy in the three forms of `CurveData`: ``proxy``, ``linear`` and ``leading``."""

    proxy: Floats
    linear: Floats
    leading: Floats

    @classmethod
    def of_series(cls, values: Floats) -> "ProxySet":
        """Use measured series. One keeps its units; several are standardised."""
        values = values if values.shape[1] == 1 else standardize(values)
        return cls(values, values, values)

    @classmethod
    def of_field(cls, analysis: Analysis, seed: int) -> "ProxySet":
        """Use the components, with the shared mode as the confounder that acts nonlinearly."""
        spectrum, rank = analysis.spectrum, analysis.rank
        kept = max(rank, 1)
        scores = spectrum.vectors[:, :kept] * np.sqrt(spectrum.energy[:kept])
        leading = scores[:, :rank]
        if rank > FEW:
            candidates = min(spectrum.default_candidates(), len(analysis.modes))
            problem = analysis.problem(candidates, seed)
            leading = _within(problem.scores @ shared(problem)[:, :1], scores)
        return cls(scores, scores[:, :rank], leading)

    @classmethod
    def of_confounders(cls, found: Floats, components: Floats, fitted: bool) -> "ProxySet":
        """Use a fit's confounders, beside the components that it adjusted for."""
        if fitted:
            found = _within(found, components) if components.size else components
        return cls(found, components, found)

    def take(self, rows: Ints) -> "ProxySet":
        """Keep some samples."""
        return ProxySet(self.proxy[rows], self.linear[rows], self.leading[rows])


def _within(modes: Floats, components: Floats) -> Floats:
    """Keep the part of modes fitted to the two series that lies among the adjusted components.

    The rest is the series' own noise, and adjusting for it would bias the curve.
    """
    return standardize(modes - residual(modes, orthonormal(components)))


def second_proxy(
    given: Any, ds: xr.Dataset, axis: TimeAxis, options: FieldOptions | None = None
) -> Aligned | None:
    """Put a second proxy on the field's axis, as columns: series, or another field's components."""
    if given is None:
        return None
    data = ds[given] if isinstance(given, str) and given in ds else given
    variables = [data[n] for n in data_names(data)] if isinstance(data, xr.Dataset) else [data]
    if not any(isinstance(v, xr.DataArray) and v.squeeze().ndim > 1 for v in variables):
        parts = [align(each, axis, "second proxy") for each in as_many(given, ds, "second proxy")]
        values = np.column_stack([part.values for part in parts])
        if len(parts) > 1:
            values = values / np.nanstd(values, axis=0).clip(np.finfo(float).tiny)
        notes = [note for part in parts for note in part.notes]
        covered = np.logical_and.reduce([part.covered for part in parts])
        return Aligned(", ".join(part.name for part in parts), "", values, covered, notes)
    reduced = Field.of(as_dataset(data), options or FieldOptions()).reduce()
    spectrum = reduced.reduction.spectrum
    rank = spectrum.default_rank()
    pairing = match(axis, reduced.axis)
    index, notes = pairing.rows(0), pairing.notes
    values = (spectrum.vectors[:, :rank] * np.sqrt(spectrum.energy[:rank]))[index]
    return Aligned(", ".join(reduced.report), "", values, index >= 0, notes)
