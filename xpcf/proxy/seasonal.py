"""Turn a monthly or daily reduction into that of its seasonal means, without the field."""

from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from xpcf.core.arrays import Floats, Ints, residual
from xpcf.core.spectrum import RESOLVED, Spectrum, decompose, fix_signs, require_samples
from xpcf.errors import InputError
from xpcf.field.reduction import Cells, Reduction
from xpcf.inputs.calendars import Season
from xpcf.inputs.time.axis import YEARLY, TimeAxis, read_axis
from xpcf.inputs.time.baseline import Baseline
from xpcf.inputs.time.seasons import (
    MAX_SEASON_GAPS,
    SeasonSteps,
    gap_notes,
    labelled_as,
    season_means,
    season_steps,
    year_labels,
)
from xpcf.proxy.fields import INCOMPLETE
from xpcf.proxy.reduced import ReducedField

# A seasonal mode gets a map only if the known maps hold this share of its variance.
FAITHFUL = 0.8
# If they hold less than this of all the variance, a loading may be off by a tenth, which is noted.
COMPLETE = 0.99
# The last components that were kept stand for those that were not.
TAIL = 50


def averaged(field: ReducedField, season: Season) -> ReducedField:
    """Return the reduction of a field's seasonal means. A yearly field only has its season named.

    Variables and levels keep the relative weights that their monthly or daily variance gave them.
    """
    if field.axis.frequency == YEARLY:
        return _named(field, season)
    axis, members, lost = _seasons(field.axis, season)
    baseline, old = Baseline.of(axis, field.baseline.trend, False), field.reduction
    baseline = replace(baseline, forced=field.baseline.forced, groups=field.baseline.groups)
    background, average = baseline.background(axis), partial(_average, members)
    design, k = background.columns, old.offsets.shape[1]
    require_samples(len(axis), background.rank, f"complete {season} seasons are in the field")

    means, amplitude = average(old.spectrum.vectors), np.sqrt(old.spectrum.energy)
    anomalies = background.remove(means)
    total = _total(old.spectrum, anomalies)
    if total <= RESOLVED * old.spectrum.total:
        raise InputError(f"The field does not vary from one {season} to the next; pick another.")
    # The reduction scales a field to a fixed variance per sample.
    scale = np.sqrt(old.spectrum.total / len(field.axis) * len(axis) / total)
    scores, dof = anomalies * amplitude * scale, len(axis) - background.rank
    vectors, energy, mapped = _modes(scores, k, dof)
    spectrum = Spectrum(vectors, energy, total * scale**2, dof, old.spectrum.columns)
    if mapped == 0:
        raise InputError(
            f"The maps of this reduction miss the leading pattern of its {season} means. Reduce "
            f"the field again with proxies(season={season.name!r})."
        )

    modes = vectors[:, :mapped]
    mixing = scale * amplitude[:k, None] * np.linalg.lstsq(scores[:, :k], modes, 1e-10)[0]
    fitted = average(field.baseline.background(field.axis).columns @ old.offsets)
    removed = (fitted + means[:, :k]) @ mixing
    offsets = np.linalg.lstsq(design, removed - modes, 1e-10)[0].astype(float)
    rows = np.concatenate([each for steps in members for each in steps.rows])
    shares, months = modes.T @ means[:, :k], field.axis.month[rows[rows >= 0]]
    variables = [_cells(cells, shares, mixing, scale, months) for cells in old.variables]
    notes = gap_notes(sum(int(np.count_nonzero(steps.absent)) for steps in members))
    if k < len(old.spectrum) and np.sum(scores[:, :k] ** 2) < COMPLETE * spectrum.total:
        notes += [f"loadings rest on {k} maps of the whole year; proxies(season=) gives exact ones"]
    variables = [
        replace(cells, counts=cells.counts | {"notes": cells.counts.get("notes", []) + notes})
        for cells in variables
    ]
    return replace(
        field,
        axis=axis,
        baseline=baseline,
        reduction=Reduction(np.ones(len(axis), bool), spectrum, variables, offsets),
        settings=field.settings | {"dim": "year"},
        dropped={INCOMPLETE: lost} if lost else {},
    )


def _seasons(axis: TimeAxis, season: Season) -> tuple[TimeAxis, list[SeasonSteps], int]:
    """Return the axis of the nearly complete seasons, and each member's steps in them.

    Also count the other seasons that lie between those.
    """
    periods = axis.periods[0]
    steps, members = season_steps(periods, season), []
    labels = xr.Dataset(coords={"year": year_labels(steps.years, season)})["year"]
    for own in axis.find(periods.pooled(axis.members), 0).reshape(-1, len(periods)):
        members.append(replace(steps, rows=[np.where(r >= 0, own[r], -1) for r in steps.rows]))
    enough = [each.absent <= MAX_SEASON_GAPS for each in members]
    lost = sum(int((np.diff(np.flatnonzero(each)) - 1).sum()) for each in enough)
    kept = [each.take(own) for each, own in zip(members, enough, strict=True) if own.any()]
    return _read(labels, axis).pooled(axis.members).take(np.concatenate(enough)), kept, lost


def _average(members: list[SeasonSteps], values: Floats) -> Floats:
    means = [season_means(values, steps, gaps=False)[0] for steps in members]
    return np.concatenate(means)


def _read(coord: xr.DataArray, like: TimeAxis) -> TimeAxis:
    return read_axis(coord, str(coord.dims[0]), like.owner, YEARLY)


def _named(field: ReducedField, season: Season) -> ReducedField:
    old = field.axis.periods[0]
    labels = labelled_as(old, season)
    if old.season:
        return field
    axis = _read(old.coord.assign_coords({old.coord.name: labels})[old.coord.name], old)
    # A winter that is stamped in December now carries the next year.
    origin = field.baseline.origin + float(np.mean(axis.time - old.time))
    return replace(
        field, axis=field.axis.with_periods(axis), baseline=replace(field.baseline, origin=origin)
    )


def _total(spectrum: Spectrum, anomalies: Floats) -> float:
    """Return the seasonal means' sum of squares, given the averaged components."""
    surviving = np.sum(anomalies**2, axis=0)
    beyond = max(spectrum.total - spectrum.energy.sum(), 0)
    return float(surviving @ spectrum.energy + beyond * surviving[-TAIL:].mean())


def _modes(scores: Floats, k: int, dof: int) -> tuple[Floats, Floats, int]:
    """Decompose ``scores`` so that the leading modes combine the first ``k`` columns alone.

    Return the vectors, their energy, and the number of those modes. It is as large as it can be
    while the maps are faithful and no later mode is stronger.
    """
    known = decompose(scores[:, :k], dof)
    if k == scores.shape[1]:
        return known.vectors, known.energy, len(known)
    whole = decompose(scores, dof)
    scores, along = whole.scores(len(whole)), np.sum((scores.T @ known.vectors) ** 2, axis=0)
    faithful = int(np.cumprod(known.energy >= FAITHFUL * along).sum())
    for mapped in range(min(faithful, len(whole)), 0, -1):
        span = known.vectors[:, :mapped]
        # The principal axes of all the scores within that span, and outside it.
        rotation, inside, _ = np.linalg.svd(span.T @ scores, full_matrices=False)
        rest, outside, _ = np.linalg.svd(residual(scores, span), full_matrices=False)
        others = len(whole) - mapped
        if not others or inside[-1] >= outside[0]:
            vectors = fix_signs(np.hstack([span @ rotation, rest[:, :others]]))
            return vectors, np.append(inside, outside[:others]) ** 2, mapped
    return whole.vectors, whole.energy, 0


def _cells(cells: Cells, shares: Floats, mixing: Floats, scale: float, months: Ints) -> Cells:
    """Carry over one variable's maps. ``months`` are those of the samples that were averaged."""
    means = cells.means
    if means is not None:
        seen, counts = np.unique(months, return_counts=True)
        means = np.average(means[seen], axis=0, weights=counts)[None]
    return replace(
        cells,
        maps=shares.astype(cells.maps.dtype) @ cells.maps,
        gain=cells.gain * scale,
        projection=cells.projection @ mixing / scale,
        means=means,
    )
