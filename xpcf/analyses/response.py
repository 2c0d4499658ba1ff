"""The response to a push: local projections of every cell on the treatments, given the past."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xpcf.analyses.alignment import decompose, design_report, study_of
from xpcf.analyses.timing import Field, Timing
from xpcf.core.arrays import Ints
from xpcf.core.regression.candidates import KEPT_SAMPLES, depth
from xpcf.core.regression.cells import LocalProjection, Responses
from xpcf.core.regression.design import Adjustment, Design
from xpcf.core.regression.regimes import design_for_response, own_steps
from xpcf.errors import InputError
from xpcf.inputs.series import as_many
from xpcf.inputs.space.grids import as_given
from xpcf.inputs.time.years import describe, require_causal_order, steps_between
from xpcf.options import ResponseOptions, record
from xpcf.proxy.components import Components
from xpcf.results import tables
from xpcf.results.base import metadata
from xpcf.results.response import ResponseResult
from xpcf.study.outcomes import Outcome, as_outcome
from xpcf.study.overlap import check_overlap
from xpcf.study.past import field_past, past_of
from xpcf.study.report import dominant_samples, study_report
from xpcf.study.study import NOTHING_LEFT, Study

# A running mean of monthly values leaves less than this to each step; a plain index leaves more.
SMOOTH = 0.02


@dataclass(frozen=True)
class ResponseSeries:
    """The series of a call, not yet loaded. ``several`` treatments get a dimension, if only one."""

    treatments: list[xr.DataArray]
    covariates: list[xr.DataArray]
    ds: xr.Dataset
    outcome: str
    several: bool

    @classmethod
    def of(cls, ds: xr.Dataset, treatment: Any, outcome: Any, covariates: Any) -> "ResponseSeries":
        """Look up what is given by name in ``ds``."""
        treatments = as_many(treatment, ds, "treatment")
        names = [str(each.name) for each in treatments]
        if len(set(names)) < max(len(names), 1):
            raise InputError(
                f"The treatments are named {names}; pass a dict that gives each its own name."
            )
        several = isinstance(treatment, Mapping | pd.DataFrame | list | tuple)
        return cls(
            treatments, as_many(covariates, ds, "covariate"), *as_outcome(outcome, ds), several
        )

    @property
    def series(self) -> list[xr.DataArray]:
        """All that must not be taken for a field."""
        outcome = self.ds[self.outcome]
        return [
            *self.treatments,
            *self.covariates,
            *[outcome] * (outcome.ndim <= self.treatments[0].ndim),
        ]


def response(field: Field, given: ResponseSeries, options: ResponseOptions) -> ResponseResult:
    """Estimate the response of every cell of the outcome, at every lag."""
    timing = Timing.for_field(field, options)
    field, lags = timing.field(field), options.lags
    terms = [timing.term(each, field.axis, "treatment") for each in given.treatments]
    terms += [timing.term(each, field.axis, "covariate") for each in given.covariates]
    outcome = timing.outcome(given.ds, given.outcome, field.axis, lags[0])
    pairings, lead = (terms[0].pairing, outcome.pairing), timing.shift("treatment")
    for term in terms[: len(given.treatments)]:
        require_causal_order(
            term.pairing, outcome.pairing, lead, timing.outcome_shift + lags[0], "lags"
        )
    # Seasons may carry other years than their order in time suggests.
    offset = steps_between(*pairings, lead, timing.outcome_shift)
    start = timing.shift("outcome") - offset

    if members := field.axis.members:
        labels = members.labels_in(outcome.ds[outcome.name], "the outcome")
        terms[0] = replace(terms[0], member_labels=labels | terms[0].member_labels)
    study = study_of(field, terms)
    study = _within_record(study, outcome, start + max(offset, 0), lags[0])
    study, components = decompose(field, study, options)
    notes = [*study.notes, *outcome.pairing.notes]
    if not options.field_lag:
        notes += _check_same_time(study, components, outcome)
    design = _design(study, components, options)
    left = _variance_left(study, design)
    notes += [
        f"The past leaves only {share:.1%} of {name}. If it is a running mean, its pushes lie in "
        "later months than their labels; pass the unsmoothed index."
        for name, share in left.items()
        if share < SMOOTH
    ]

    own = max([own_steps(len(study.rows), options.history), *design.terms.series])
    table = np.array(
        [outcome.pairing.rows(start + h)[study.rows] for h in range(-own, offset + lags[-1] + 1)]
    )
    positions = np.unique(table[table >= 0])
    places = np.where(table >= 0, positions.searchsorted(table), -1)
    adjusted, plain = _projections(study, design, places[own:], places[:own][::-1], options)
    record_of = study.baseline.background(outcome.pairing.series.take(positions))
    baseline = Design.of(record_of.basis, positions, record_of.fixed_effects)
    model = Responses(baseline, adjusted, plain, [offset + lag for lag in lags], max(offset, 0))
    found, left_out = outcome.over_cells(model, positions, options.progress)
    datasets = tables.responses(*model.unpack(found), study, outcome, options, given.several)
    if datasets["effect"].estimate.isnull().all():
        raise InputError(
            f"No cell of the outcome {outcome.name!r} has a response: each is empty or constant, "
            f"or has too few samples for {design.basis.shape[1] + own} controls. Check its "
            "mask and period, or lower lags=, history= or rank=."
        )

    report = study_report(study) | replace(components, rank=design.components.shape[1]).report()
    report["periods"][outcome.name] = describe(
        outcome.pairing.series, table[own + offset + lags[0] :].ravel()
    )
    for term in (
        ()
        if outcome.ds.chunks
        else outcome.as_terms(study.whole, timing.shift("outcome") + lags[0])
    ):
        report["dominant"] += dominant_samples(study, term)
    report |= design_report(design)
    report["dynamics"]["own"] = len(adjusted.earlier)
    report |= {
        "corrected": design.adjustment is Adjustment.CORRECTED,
        "variance_left": left,
        "notes": [*dict.fromkeys(notes), *left_out],
    }
    settings = components.field.settings | record(options)
    return ResponseResult(metadata(settings, report), datasets)


def _within_record(study: Study, outcome: Outcome, shift: int, first_lag: int) -> Study:
    """Keep the samples in or just before the outcome's record, whichever lags are asked for."""
    for lags in (range(depth(len(study.rows)) + 1), [first_lag]):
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


def _design(study: Study, components: Components, options: ResponseOptions) -> Design:
    """Choose the controls that all cells share."""
    past = past_of(study, field_past(study, components))
    past, x = replace(past, field_leads=options.field_lag > 0), study.columns("treatment")
    field = components.spectrum, components.rank, options.rank is not None
    return design_for_response(study.design, x, *field, past, options.history)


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


def _projections(
    study: Study, design: Design, later: Ints, earlier: Ints, options: ResponseOptions
) -> tuple[LocalProjection, list[LocalProjection]]:
    """Pose the adjusted regression, and a plain one for each treatment."""
    # A record of one season may lack some of the earlier steps altogether.
    earlier = earlier[(earlier >= 0).mean(axis=1) >= KEPT_SAMPLES]
    x, rows, required = (
        study.columns("treatment"),
        design.rows,
        len(earlier) if options.history else 1,
    )
    plain = [
        LocalProjection(
            study.plain_design.with_persistence_of(each), each[:, None], later, earlier[:0]
        )
        for each in x.T
    ]
    return LocalProjection(design, x[rows], later[:, rows], earlier[:, rows], required), plain
