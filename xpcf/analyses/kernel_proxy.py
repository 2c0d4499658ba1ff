"""What the kernel estimators take as a proxy: series, a field's components, or confounders."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from xpcf.analyses.confounders import search_for
from xpcf.analyses.timing import Timing
from xpcf.core.arrays import Floats, Ints, orthonormal, residual, standardize
from xpcf.core.kernels.problem import FEW_DIMENSIONS
from xpcf.core.separation.methods import shared
from xpcf.inputs.conventions import data_names
from xpcf.inputs.fields import as_dataset, sample_dim, series_names
from xpcf.inputs.members import member_dims, require_members
from xpcf.inputs.series import as_many
from xpcf.inputs.space.boxes import Outside
from xpcf.inputs.time.axis import TimeAxis
from xpcf.inputs.time.matching import match
from xpcf.options import FieldOptions
from xpcf.proxy.components import Components
from xpcf.proxy.fields import UnreadField
from xpcf.study.study import Study
from xpcf.study.terms import Term

SECOND = "second proxy"


@dataclass(frozen=True)
class KernelProxy:
    """One proxy in the three forms of `CurveData`: ``proxy``, ``linear`` and ``leading``."""

    proxy: Floats
    linear: Floats
    leading: Floats

    @classmethod
    def of_series(cls, values: Floats) -> "KernelProxy":
        """Use measured series. One keeps its units; several are standardised."""
        values = values if values.shape[1] == 1 else standardize(values)
        return cls(values, values, values)

    @classmethod
    def of_field(
        cls, study: Study, components: Components, effect: float, seed: int
    ) -> "KernelProxy":
        """Use the components, with the shared mode as the confounder that acts nonlinearly."""
        spectrum, rank = components.spectrum, components.rank
        scores = spectrum.scores(max(rank, 1))
        leading = scores[:, :rank]
        if rank > FEW_DIMENSIONS:
            count = min(spectrum.default_candidates(), len(components.modes))
            search = search_for(study, components, effect, count, seed, with_maps=False)
            leading = _within(search.scores @ shared(search)[:, :1], scores)
        return cls(scores, scores[:, :rank], leading)

    @classmethod
    def of_confounders(cls, found: Floats, components: Floats, fitted: bool) -> "KernelProxy":
        """Use a fit's confounders, beside the components that it adjusted for."""
        if fitted:
            found = _within(found, components) if components.size else components
        return cls(found, components, found)


def _within(modes: Floats, components: Floats) -> Floats:
    """Keep the part of modes fitted to the two series that lies among the adjusted components.

    The rest is the series' own noise, and adjusting for it would bias the curve.
    """
    return standardize(modes - residual(modes, orthonormal(components)))


def find_proxies(
    ds: xr.Dataset, reading: FieldOptions, series: list[xr.DataArray], second: Any
) -> tuple[UnreadField, Any]:
    """Choose the fields or, if there are none, the series that have no other part to play.

    Also return the second proxy, a box of the field having been cut out of the first.
    """
    dim = sample_dim(ds, reading.dim, series)
    if reading.variables is None:
        seconds = second if isinstance(second, list | tuple) else [second]
        taken: list[Hashable] = series_names(ds, series)
        taken += [s if isinstance(s, str) else getattr(s, "name", None) for s in seconds]
        free = [name for name in data_names(ds) if dim in ds[name].dims and name not in taken]
        of_series = {dim, *member_dims(ds, dim, series[0])}
        fields = [
            name for name in data_names(ds) if ds[name].ndim > 1 and set(ds[name].dims) - of_series
        ]
        if not (free or isinstance(second, str)):
            # A second proxy of the same name may be another region or data set.
            free = fields
        names = [name for name in free if name in fields] or free
        reading = replace(reading, variables=[str(name) for name in names] or None)
    if isinstance(second, Mapping):
        inside, reading = reading.excluding(Outside(second)), reading.excluding(second)
        second = UnreadField.of(ds, inside, series)
    return UnreadField.of(ds, reading, series), second


def second_proxy(
    given: Any, ds: xr.Dataset, axis: TimeAxis, first: dict[str, Any], timing: Timing
) -> list[Term]:
    """Pair a second proxy with the field: series, or the components of another field.

    That is reduced with the settings of the ``first``, as far as they bear on it.
    """
    if given is None:
        return []
    data = ds[given] if isinstance(given, str) and given in ds else given
    variables = [data[n] for n in data_names(data)] if isinstance(data, xr.Dataset) else [data]
    pooled = [str(dim) for dim in axis.members.dims] if axis.members else []
    arrays = [v for v in variables if isinstance(v, xr.DataArray)]
    if fields := [v for v in arrays if len(set(v.squeeze().dims) - {*pooled}) > 1]:
        for each in fields:
            require_members(each, axis.members, f"the {SECOND}")
        alike = {key: first[key] for key in ("detrend", "deseason", "buckets", "random_state")}
        alike["screen"] = bool(timing.screening)
        data = UnreadField.of(as_dataset(data), FieldOptions(**alike, members=pooled))
    if isinstance(data, UnreadField):
        field = timing.reduced(data)
        spectrum, (own, rows) = field.reduction.spectrum, _in_members_of(axis, field.axis)
        pairing = match(axis, own)
        scores, name = spectrum.scores(spectrum.default_rank()), ", ".join(field.report())
        notes = pairing.notes + [
            f"In the {SECOND} {variable!r}, {note}."
            for variable, cells in field.report().items()
            for note in cells["notes"]
        ]
        return [Term(SECOND, name, "", scores[rows], pairing, notes=notes)]
    terms = [timing.term(each, axis, SECOND) for each in as_many(given, ds, SECOND)]
    if len(terms) == 1:
        return terms
    return [replace(t, record=t.record / (np.nanstd(t.values) or 1.0)) for t in terms]


def _in_members_of(first: TimeAxis, second: TimeAxis) -> tuple[TimeAxis, Ints]:
    """Give a second field's members the first's numbers, and list the samples that remain."""
    if first.members is None or second.members is None:
        return second, np.arange(len(second))
    grid = second.members.grid
    theirs = grid.copy(data=np.arange(grid.size).reshape(grid.shape)).transpose(*first.members.dims)
    places, ours = first.members.among(theirs, f"the {SECOND}"), np.full(grid.size, -1)
    ours[theirs.values.ravel()[places[places >= 0]]] = np.flatnonzero(places >= 0)
    rows = np.flatnonzero(ours[second.runs] >= 0)
    return replace(second.take(rows), members=first.members, member=ours[second.runs[rows]]), rows
