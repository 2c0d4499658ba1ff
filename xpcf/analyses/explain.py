"""Dynamical adjustment: the part of an outcome that goes with a field or with some indices."""

from dataclasses import asdict, replace

import numpy as np
import xarray as xr

from xpcf.analyses.timing import Field, Timing
from xpcf.core.arrays import Bools, Floats, Ints
from xpcf.core.explanation.cells import Explanation, Samples
from xpcf.core.explanation.ridge import HeldOutRidge
from xpcf.core.fixed_effects import Background
from xpcf.core.regression.design import Design
from xpcf.core.threads import Threads, blas_threads
from xpcf.errors import InputError
from xpcf.inputs.calendars import Season
from xpcf.inputs.conventions import data_names
from xpcf.inputs.fields import sample_dim
from xpcf.inputs.members import member_dims
from xpcf.inputs.space.boxes import source_box
from xpcf.inputs.time.axis import YEARLY, TimeAxis
from xpcf.inputs.time.baseline import Baseline
from xpcf.inputs.time.seasons import Averaging, find_axis
from xpcf.inputs.time.years import describe
from xpcf.options import ExplainOptions, FieldOptions, Question, record
from xpcf.proxy.components import Components
from xpcf.proxy.fields import UnreadField
from xpcf.proxy.reduced import ReducedField
from xpcf.results import explanation_tables as tables
from xpcf.results.base import metadata
from xpcf.results.explanation import ExplainResult
from xpcf.study.outcomes import Outcome
from xpcf.study.overlap import part_of_field
from xpcf.study.report import study_report
from xpcf.study.study import Study

# The record is cut into so many blocks, each of which is predicted from the others.
BLOCKS = 10
# The PCs, over all lags, and those that may follow the season. More explain no more of real
# temperature. However many lags there are, each has the fewest.
MOST_PCS, SEASONAL_PCS, FEWEST_PCS = 300, 100, 10
# The sizes on offer for the seasonal terms. Real rain does best with the first, and European
# temperature with the second.
SEASONAL_SCALES = 0.3, 1.0


@blas_threads(Threads.NUMPY)
def explain(given: Field, ds: xr.Dataset, name: str, options: ExplainOptions) -> ExplainResult:
    """Split the variable ``name`` of ``ds`` into what the field explains, and the rest."""
    timing = Timing.for_field(given, Question(season=options.season, screen=options.screen))
    field = _reduced(given)
    season = timing.seasons.outcome if timing.seasons else None
    axis, scores = field.axis, _with_trend(field)
    scores = scores[:, : max(MOST_PCS // len(options.lags), FEWEST_PCS)]
    lagged = _lagged(scores, axis, options.lags)
    if season and YEARLY in (axis.frequency, find_axis(ds[name], None, "the outcome").frequency):
        lagged = lagged if axis.frequency == YEARLY else Averaging.of(axis, season)(lagged)
        field, season = _reduced(timing.field(field)), None
    else:
        timing = replace(timing, seasons=None)
    outcome = timing.outcome(ds, name, field.axis, 0)
    if season and not season.holds(outcome.pairing.series.months(0)).any():
        raise InputError(f"The outcome {outcome.name!r} has no values in {season.name}.")
    study = _line_up(field, outcome, ~np.isnan(lagged.sum(axis=1)), options)
    positions = outcome.pairing.rows(0)[study.rows]

    level = _level(study)
    ridge = _ridge(study, level, lagged[study.rows], season)
    samples, judged = _samples(study, season)
    folds, lazy = ridge.folds(np.ones(len(positions), bool)), bool(outcome.ds.chunks)
    shared = samples.trends_of(ridge.predictors), study.background, level
    model = Explanation(ridge, folds, *shared, samples, whole=not lazy)
    found, notes = outcome.over_cells(model, positions, options.progress)
    facts, trends, explained = model.unpack(found)
    if np.isnan(skill := facts["skill"]).all():
        raise InputError(
            f"No cell of the outcome {outcome.name!r} can be explained: each is empty or constant, "
            "or has too few samples. Check its mask and period."
        )
    record_of = tables.Record.of(outcome, positions)
    if 0 in options.lags:
        _check_apart(field, study, record_of, int(np.nanargmax(skill)))

    datasets = {
        "parts": record_of.parts(model.explained if lazy else explained, season),
        **tables.judged(facts["counts"], skill, trends, outcome, judged.axis, options),
    }
    used = (np.nanmin(facts["first"]) <= samples.time) & (samples.time <= np.nanmax(facts["last"]))
    report = study_report(judged) | {
        "used": {outcome.name: describe(judged.axis, np.flatnonzero(used))},
        "fields": field.report(),
        "span": describe(judged.axis, np.arange(len(judged.rows))),
        "baseline": asdict(study.baseline),
        "dropped": study.dropped,
        "explanation": {
            "pcs": scores.shape[1],
            "blocks": len(folds),
            "seasonal": len(ridge.scales) > 1,
            "steps": len(study.rows),
            "unit": study.axis.frequency.steps,
            "lag_unit": axis.frequency.steps,
            "dim": "year" if season else outcome.dim,
        },
        "notes": [*outcome.pairing.notes, *notes],
    }
    return ExplainResult(metadata(field.settings | record(options), report), datasets)


def predictors(ds: xr.Dataset, reading: FieldOptions, outcome: str | None) -> UnreadField:
    """Choose the fields or, if there are none, the series; but no variable named as ``outcome``."""
    if reading.variables is None:
        dim, names = sample_dim(ds, reading.dim), [n for n in data_names(ds) if n != outcome]
        names = [name for name in names if dim in ds[name].dims]
        if not names:
            raise InputError(
                f"The outcome {outcome!r} is all of the data, and would only explain itself. Call "
                ".pcf on the field or on a Dataset of indices."
            )
        members = member_dims(ds, dim, None)
        indices = not any(set(ds[name].dims) - {dim, *members} for name in names)
        reading = replace(reading, variables=[str(name) for name in names] if indices else None)
        ds = ds.drop_vars([outcome] if outcome else [], errors="ignore")
    return UnreadField.of(ds, reading)


def _reduced(field: Field) -> ReducedField:
    """Reduce a field. An ensemble keeps its forced signal, which could not be put back."""
    if isinstance(field, UnreadField):
        if field.axis.members:
            return replace(
                field, options=replace(field.options, detrend=False, forced=None)
            ).reduce()
        return field.reduce()
    if field.axis.members and field.baseline.trend:
        raise InputError(
            "These Proxies have lost the ensemble's forced signal, and with it any trend in the "
            "circulation. Make them with detrend=False, or call explain on the data."
        )
    return field


def _with_trend(field: ReducedField) -> Floats:
    """Return the leading PCs at their size in the field, with their trend put back."""
    spectrum, trend = field.reduction.spectrum, field.baseline.trend_columns(field.axis)
    assert field.reduction.removed is not None
    slopes = field.reduction.removed[1 : 1 + trend.shape[1], :MOST_PCS]
    return (spectrum.vectors[:, :MOST_PCS] + trend @ slopes) * np.sqrt(spectrum.energy[:MOST_PCS])


def _lagged(scores: Floats, axis: TimeAxis, lags: list[int]) -> Floats:
    """Return each column at every lag, with NaN where the record has no such step."""
    padded = np.vstack([scores, np.full(scores.shape[1], np.nan)])
    return np.stack([padded[axis.find(axis, -lag)] for lag in lags], axis=2).reshape(len(axis), -1)


def _line_up(field: ReducedField, outcome: Outcome, known: Bools, options: ExplainOptions) -> Study:
    """Keep the field's samples that have the outcome, and are ``known`` at every lag."""
    axis = field.axis
    baseline = Baseline.of(axis, options.detrend, field.settings["deseason"])
    if options.forced is not None:
        names = [options.forced] if isinstance(options.forced, str) else list(options.forced)
        baseline = baseline.grouped(axis, axis.members.labels if axis.members else {}, names)
    study = Study.of(axis, baseline, [], field.dropped)
    study = study.keep(
        outcome.pairing.rows(0)[study.rows] >= 0, f"outside the record of {outcome.name}"
    )
    study = study.keep(known[study.rows], "without the field at every lag")
    if not len(study.rows):
        raise InputError(f"No sample is left: {study.losses}. Use fewer lags, or a longer record.")
    study = study.under(baseline.along(study.axis))
    _ = study.design  # Refuses too few samples.
    return study


def _level(study: Study) -> Background:
    """Return the background without the trend, and so without a forced signal."""
    return replace(study, baseline=replace(study.baseline, trend=False, knots=())).background


def _years(axis: TimeAxis) -> Ints:
    """Return each sample's year or, with fewer years than `BLOCKS`, one of so many stretches."""
    whole = np.unique(axis.time // 1, return_inverse=True)[1]
    if axis.frequency.unit != "count" and whole.max() + 1 >= BLOCKS:
        return whole
    steps = np.unique(axis.steps, return_inverse=True)[1]
    return steps if axis.frequency.unit == "count" else steps * BLOCKS // (steps.max() + 1)


def _ridge(study: Study, level: Background, scores: Floats, season: Season | None) -> HeldOutRidge:
    """Learn on anomalies from the smooth trend, and apply to those from the mean."""
    axis, background = study.axis, study.background
    waves = np.empty((len(axis), 0))
    if study.baseline.seasons > 1:
        waves = np.cos(2 * np.pi * axis.time[:, None] - [0, np.pi / 2])
    # A harmonic cannot follow a link that holds in one season only, as over snow or sea ice.
    if season and not (inside := season.holds(axis.months(0))).all():
        waves = np.c_[waves, inside]

    def seasonal(columns: Floats) -> Floats:
        return (columns[:, :SEASONAL_PCS, None] * waves[:, None]).reshape(len(axis), -1)

    anomalies, predictors = (
        each.remove(np.hstack([left := each.remove(scores), seasonal(left)]))
        for each in (background, level)
    )
    # One season may warm faster than another.
    baseline = np.hstack([background.columns, seasonal(study.baseline.trend_columns(axis))])
    years, steady = _years(axis), np.arange(anomalies.shape[1]) < scores.shape[1]
    scales = np.unique([np.where(steady, 1.0, scale) for scale in SEASONAL_SCALES], axis=0)
    return HeldOutRidge(
        anomalies, predictors, baseline, scales, years * BLOCKS // (years.max() + 1)
    )


def _samples(steps: Study, season: Season | None) -> tuple[Samples, Study]:
    """Return what is judged, and its study: the ``steps``, or their means over a ``season``."""
    average, study = Averaging.of(steps.axis, season) if season else None, steps
    if average:
        axis, old = average.axis, steps.baseline
        baseline = replace(old, unit=YEARLY.unit, stride=1, season=False, knots=(), ends=())
        study = Study.of(axis, baseline.along(axis), [], {})
        _ = study.design
    given = study.background, _level(study), study.axis.time / 10, _years(study.axis)
    return Samples(*given, average), study


def _check_apart(field: ReducedField, study: Study, record_of: "tables.Record", cell: int) -> None:
    """Refuse an outcome whose best explained ``cell`` is a cell of the field, or made of some."""
    values, rows = record_of.cell(cell), study.rows
    known = np.isfinite(values)
    background = field.baseline.background(field.axis.take(rows[known]))
    design = Design.of(background.basis, study.index.steps[known], background.fixed_effects)
    components = Components.of(
        field, field.axis, field.baseline, rows[known], rows[:0], design.dof, None
    )
    if found := part_of_field(design, values[known], source_box(record_of.values), components):
        raise InputError(
            f"The outcome {record_of.values.name!r} is part of the field: {found}. It would only "
            "explain itself. Leave it out with variables= or exclude=, or pass lags= without 0."
        )
