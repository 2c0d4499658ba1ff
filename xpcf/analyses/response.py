"""The response of every cell of an outcome to an event in the treatments, given the past."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xpcf.analyses.alignment import decompose, loaded, study_of
from xpcf.analyses.events import Pushed, pose
from xpcf.analyses.seasons import Roles, Steps, paired_by_step, terms_by_step
from xpcf.analyses.timing import Field, Timing
from xpcf.core.arrays import Bools, Floats, Ints, is_binary
from xpcf.core.regression.candidates import depth
from xpcf.core.regression.cells import Findings, Responses
from xpcf.core.regression.design import Design
from xpcf.core.regression.groups import FEWEST
from xpcf.core.threads import Threads, blas_threads
from xpcf.errors import InputError
from xpcf.inputs.series import as_many, holds_labels
from xpcf.inputs.space.grids import as_given
from xpcf.inputs.time.baseline import Baseline
from xpcf.inputs.time.seasons import Averaging, find_axis, gap_notes
from xpcf.inputs.time.years import describe, require_causal_order, steps_between
from xpcf.options import ResponseOptions, record
from xpcf.proxy.components import Components
from xpcf.proxy.fields import EMPTY
from xpcf.results.base import metadata
from xpcf.results.response import ResponseResult
from xpcf.results.response_tables import DIRECT, TOTAL, Labelling
from xpcf.study.groups import Grouping
from xpcf.study.outcomes import RESERVED, Outcome, as_outcome
from xpcf.study.overlap import check_overlap
from xpcf.study.phases import MOSTLY, Phases, compared
from xpcf.study.report import dominant_samples, periods, study_report
from xpcf.study.study import NOTHING_LEFT, Study
from xpcf.study.terms import Term

# A running mean of monthly values leaves less than this to each step; a plain index leaves more.
SMOOTH = 0.02


@dataclass(frozen=True)
class ResponseSeries:
    """The series of a call, by role, and the outcome, which is a variable of ``ds``.

    ``several`` treatments get a dimension, if only one. The treatment may hold codes of ``phases``.
    """

    roles: dict[str, list[xr.DataArray]]
    ds: xr.Dataset
    outcome: str
    several: bool
    phases: Phases | None

    @classmethod
    def of(
        cls, ds: xr.Dataset, treatment: Any, outcome: Any, options: ResponseOptions
    ) -> "ResponseSeries":
        """Look up what is given by name in ``ds``."""
        several = isinstance(treatment, Mapping | pd.DataFrame | list | tuple)
        found = ds[treatment] if isinstance(treatment, str) and treatment in ds else treatment
        phases = None
        if options.reference is not None or holds_labels(found):
            if not isinstance(found, xr.DataArray | pd.Series):
                raise InputError("reference= needs one treatment, which is a series of labels.")
            phases = Phases.of(found, options.reference)
        roles = {
            "treatment": as_many(phases.codes if phases else treatment, ds, "treatment"),
            "covariate": as_many(options.covariates, ds, "covariate"),
            "mediator": as_many(options.through, ds, "mediator"),
        }
        for role, taken in (("treatment", []), ("mediator", [TOTAL, DIRECT])):
            names = [*taken, *(str(each.name) for each in roles[role])]
            if len(set(names)) < max(len(names), 1):
                raise InputError(
                    f"The {role}s are named {names[len(taken) :]}; pass a dict that gives each its "
                    f"own name{f', other than {taken}' * bool(taken)}."
                )
        ds, name = as_outcome(outcome, ds)
        for word, used in (("path", roles["mediator"]), ("events", phases)):
            if used and word in (*ds[name].dims, *ds[name].coords):
                raise InputError(f"Results use the name {word!r}; .rename() it in the outcome.")
        return cls(roles, ds, name, several or bool(phases), phases)

    @property
    def series(self) -> list[xr.DataArray]:
        """All that must not be taken for a field. A treatment comes first."""
        outcome, series = self.ds[self.outcome], [s for each in self.roles.values() for s in each]
        return [*series, *[outcome] * (outcome.ndim <= series[0].ndim)]


@blas_threads(Threads.NUMPY)
def response(field: Field, given: ResponseSeries, options: ResponseOptions) -> ResponseResult:
    """Estimate the response of every cell of the outcome, at every lag."""
    timing, lags = Timing.for_field(field, options), options.lags
    pushed, outcome, phases = _line_up(field, given, timing, options)
    steps, study, shift = pushed.steps, pushed.samples, timing.shift("outcome")
    grid, estimated, groups = _groups(options.by, study, outcome, timing)
    posed = pose(pushed, outcome.pairing, shift, lags, options, groups, bool(phases))
    # Negative lags ask for an outcome that comes first, so then only the field's order counts.
    first = timing.outcome_shift + (lags[0] if lags[0] >= 0 else 1)
    for term in study.playing("treatment"):
        require_causal_order(term.pairing, posed.pairing, term.shift, first, "lags")
    left = _variance_left(steps, posed.design)
    notes = _notes(pushed, outcome, left, options)

    model = replace(posed.model, starts=compared(study, groups)) if phases else posed.model
    numbers, damage = outcome.over_cells(
        partial(_with_counts, model), posed.positions, options.progress
    )
    found, (filled, lost, others) = model.unpack(numbers[:-3]), map(int, numbers[-3:].sum(axis=1))
    notes += damage + [f"In {outcome.name}, {note}." for note in gap_notes(filled, lost)]
    if all(np.isnan(found.estimates[kind].value).all() for kind in ("effect", "impulse")):
        controls = posed.design.basis.shape[1] + len(model.effect.local.earlier)
        raise InputError(
            f"No cell of the outcome {outcome.name!r} has a response: each is empty or constant, "
            f"or has too few samples for {controls} controls. Check its mask and period, or lower "
            "lags=, history= or rank=."
        )
    mediators = [term.name for term in steps.playing("mediator")]
    labelling = Labelling(
        study, outcome, options, given.several, phases, grid, estimated, not others
    )

    shares = np.ma.masked_where(np.isnan(found.estimates["effect"].value), found.facts["share"])
    shares = np.ma.median(shares.reshape(len(left), -1), axis=1).filled(0)
    report = study_report(study) | posed.report(pushed, shares)
    reached = np.array([posed.pairing.rows(shift + lag)[study.rows] for lag in lags])
    report["periods"][outcome.name] = describe(posed.pairing.series, reached.ravel())
    if (used := _used(found, study)).any():
        report["used"] = periods(study, np.asarray(used.any(axis=0)))
        report["used"][outcome.name] = describe(posed.pairing.series, reached[used])
    if not outcome.ds.chunks:
        paired = steps if pushed.has_steps(outcome.pairing) else study
        at = shift + min(lags, key=abs) if paired is study else steps.treatment.shift
        for term in outcome.as_terms(paired.whole, at):
            report["dominant"] += dominant_samples(paired, term)
    report["event"]["admitted"] = int(np.nansum(found.facts["admitted"][0, 0]))
    report |= {"variance_left": left, "notes": notes, "binary": not others}
    report |= {"by": list(grid.dims)} | ({"phases": phases.report()} if phases else {})
    settings = pushed.components.field.settings | record(options)
    return ResponseResult(metadata(settings, report), labelling.datasets(found, mediators))


def _used(found: Findings, study: Study) -> Bools:
    """Say, for each lag, which samples lie between the first and the last that any cell used."""
    cells, time = (found.facts["counts"] > 0).any(axis=0), study.axis.time
    first = found.facts["first"][0].min(axis=1, where=cells, initial=np.inf, keepdims=True)
    last = found.facts["last"][0].max(axis=1, where=cells, initial=-np.inf, keepdims=True)
    return (first <= time) & (time <= last)


def _with_counts(model: Responses, values: Floats) -> Floats:
    """Add three rows to a model's: any `Averaging.gaps`, and if values are other than 0 and 1."""
    average, counts = model.record.average, np.zeros((3, values.shape[1]))
    counts[:2] = average.gaps(values) if isinstance(average, Averaging) else 0
    counts[2] = not (is_binary(values[:1]) and is_binary(values))
    return np.vstack([model(values), counts])


def _notes(
    pushed: Pushed, outcome: Outcome, left: dict[str, float], options: ResponseOptions
) -> list[str]:
    steps, notes = pushed.steps, [*pushed.samples.notes, *outcome.pairing.notes]
    if pushed.has_steps(outcome.pairing):
        notes += [] if options.field_lag else _check_same_time(steps, pushed.components, outcome)
        if not np.isin(steps.axis.month, outcome.pairing.series.month).all():
            notes.append(
                f"{outcome.name} lacks some months of the year, and only a push that follows one "
                "of its values counts. Pass all twelve for a sharper estimate."
            )
    notes += [
        f"The past leaves only {share:.1%} of {name}. If it is a running mean, its pushes lie in "
        "later months than their labels, so impulse and cumulative are not to be trusted."
        for name, share in left.items()
        if share < SMOOTH
    ]
    return list(dict.fromkeys(notes))


def _groups(
    by: Any, study: Study, outcome: Outcome, timing: Timing
) -> tuple[xr.DataArray, Ints, Bools | None]:
    """Return the groups' labels, the flat places of those with samples enough, and those."""
    if by is None:
        return xr.DataArray(0), np.zeros(1, np.int64), None
    grouping = Grouping.of(by, study.axis, timing.field_shift)
    grid, group = grouping.grid, grouping.group
    taken = {*RESERVED, "path", "events", "units", *outcome.grid.dims, *outcome.grid.coords}
    if clash := [name for name in (*grid.dims, *grid.coords) if name in taken]:
        raise InputError(f"The result has a {clash[0]!r} already; .rename() the labels in by=.")
    counts = np.bincount(group[group >= 0], minlength=grid.size)
    if not (estimated := np.flatnonzero(counts >= FEWEST)).size:
        raise InputError(
            f"No group has a response: each needs {FEWEST} samples, and the largest has "
            f"{counts.max(initial=0)}. Use fewer groups."
        )
    return grid, estimated, group == estimated[:, None]


def _line_up(
    field: Field, given: ResponseSeries, timing: Timing, options: ResponseOptions
) -> tuple[Pushed, Outcome, Phases | None]:
    """Pair all with the field: at the data's own step if that can be done, and in any season."""
    roles = {role: loaded(series) for role, series in given.roles.items()}
    ds, name, nearest = given.ds, given.outcome, min(options.lags, key=abs)
    seasons = timing.seasons if terms_by_step(field, roles, timing, options) else None
    at_step = seasons and find_axis(ds[name], None, "the outcome").frequency == field.axis.frequency
    if not (seasons and (at_step or not roles["mediator"])):
        seasons, field = None, timing.field(field)
    years = Averaging.of(field.axis, seasons.field).axis if seasons else field.axis
    if at_step:
        outcome = timing.by_step.outcome(ds, name, field.axis, 0)
    else:
        outcome = timing.outcome(ds, name, years, nearest)

    def studies(roles: Roles) -> tuple[Study, Study]:
        """Return that of the steps, and that of the samples."""
        terms = [timing.term(each, years, role) for role in roles for each in roles[role]]
        if seasons is None:
            study = _without_steps(field, terms, outcome, timing, nearest)
            return study, study
        steps = _study(field, paired_by_step(field, roles, timing), outcome)
        steps = _within_record(steps, outcome, steps.treatment.shift, [[0]]) if at_step else steps
        baseline = Baseline.of(years, field.settings["detrend"], False)
        baseline = replace(baseline, forced=steps.baseline.forced, groups=steps.baseline.groups)
        study = Study.of(years, baseline, [t for t in terms if t.role != "mediator"], {})
        study = study.keep(seasons.ends(steps, study) >= 0, f"outside the record of {name}")
        return steps, study.under(baseline.along(study.axis))

    if phases := given.phases:
        study = studies(roles)[1]
        shares = [
            timing.term(phases.indicator(i), years, "treatment") for i in range(len(phases.labels))
        ]
        phases = phases.counted(
            study, np.array([each.values[study.rows] > MOSTLY for each in shares])
        )
        roles["treatment"] = [phases.indicator(i) for i in phases.estimated]
    steps, study = studies(roles)
    steps, components = decompose(field, steps, options)
    if seasons is None:
        return Pushed(steps, components, steps, None), outcome, phases
    return Pushed.in_seasons(Steps(steps, components, seasons), study, EMPTY), outcome, phases


def _without_steps(
    field: Field, terms: list[Term], outcome: Outcome, timing: Timing, nearest: int
) -> Study:
    """Make the study of samples that have no finer steps. ``nearest`` is the least of the lags."""
    lead, shift = timing.shift("treatment"), timing.shift("outcome")
    offset = steps_between(terms[0].pairing, outcome.pairing, lead, shift - lead)
    terms = [replace(t, shift=shift - offset) if t.role == "mediator" else t for t in terms]
    for term in terms:
        if term.role == "mediator" and (
            steps_between(terms[0].pairing, term.pairing, lead, term.shift - lead) < 0
            or steps_between(term.pairing, outcome.pairing, term.shift, 0) < 0
        ):
            raise InputError(
                f"The mediator {term.name!r} is taken in the outcome's year, and there its months "
                "come before the treatment's or after the outcome's. Pass one that lies between."
            )
    study = _study(field, terms, outcome)
    # Those in or just before the record, so that they do not depend on the lags that are asked for.
    lags = range(depth(len(study.rows)) + 1), [nearest]
    return _within_record(study, outcome, shift - min(offset, 0), lags)


def _study(field: Field, terms: list[Term], outcome: Outcome) -> Study:
    """Make the study, in which the outcome too may label the members."""
    if members := field.axis.members:
        labels = members.labels_in(outcome.ds[outcome.name], "the outcome")
        terms = [replace(terms[0], member_labels=labels | terms[0].member_labels), *terms[1:]]
    return study_of(field, terms)


def _within_record(
    study: Study, outcome: Outcome, shift: int, tried: Iterable[Iterable[int]]
) -> Study:
    """Keep the samples that reach the outcome's record, by the first set of lags that any does."""
    for lags in tried:
        reached = np.any(
            [outcome.pairing.rows(shift + lag)[study.rows] >= 0 for lag in lags], axis=0
        )
        if reached.any():
            break
    period, seen = study.index.period, study.index.period[reached]
    inside = (period >= seen.min(initial=period.max())) & (period <= seen.max(initial=period.min()))
    return study.keep(inside, f"outside the record of {outcome.name}")


def _check_same_time(study: Study, components: Components, outcome: Outcome) -> list[str]:
    """Refuse a field that does not lead, yet holds the treatment or the outcome."""
    grid = outcome.grid
    if grid.ndim == 0:
        (term,) = outcome.as_terms(study.whole, study.treatment.shift)
        if not np.isnan(term.values[study.rows]).any():
            study = replace(study, terms=(*study.terms, term))
    elif any(
        grid.name == each.name and as_given(grid).equals(as_given(each))
        for each in components.field.grids
    ):
        raise InputError(
            f"The outcome {outcome.name!r} is the field itself, so the field must lead; leave "
            "field_lag= at 1 or more."
        )
    return check_overlap(study, components, "treatment", "outcome")


def _variance_left(study: Study, design: Design) -> dict[str, float]:
    """Return the share of each treatment that the controls and the other treatments leave."""
    left, x = {}, study.anomalies(study.columns("treatment"))
    for i, term in enumerate(study.playing("treatment")):
        rest = design.adding(np.delete(x[design.rows], i, axis=1)).variance(x[design.rows, i])
        left[term.name] = min(float(rest / study.plain_design.variance(x[:, i])), 1.0)
        if left[term.name] < NOTHING_LEFT:
            raise InputError(
                f"The past and any other treatments determine {term.name!r}, so it has no pushes "
                "of its own. Pass an unsmoothed index, and none that is made from the others."
            )
    return left
