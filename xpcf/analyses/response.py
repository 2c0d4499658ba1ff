"""The response to a push: local projections of every cell on the treatments, given the past."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xpcf.analyses.effect import field_past
from xpcf.analyses.posing import decompose, study_of
from xpcf.analyses.timing import Field, Timing
from xpcf.core.arrays import Floats, Ints, orthonormal, residual
from xpcf.core.regression.blocks import KEPT_SAMPLES, SERIES, depth
from xpcf.core.regression.dynamics import Dynamics
from xpcf.core.regression.noisy_components import NoisyComponents
from xpcf.core.regression.projections import Projection, memories
from xpcf.core.regression.pushes import choose_for_treatments, own_steps
from xpcf.core.regression.responses import Responses
from xpcf.core.regression.samples import Samples
from xpcf.errors import InputError
from xpcf.inputs.series import as_many
from xpcf.inputs.space.renaming import as_given
from xpcf.inputs.time.order import describe, require_causal_order, steps_between
from xpcf.options import ResponseOptions, record
from xpcf.proxy.components import Components
from xpcf.results import tables
from xpcf.results.base import metadata
from xpcf.results.response import ResponseResult
from xpcf.study.outcomes import Outcome, as_outcome
from xpcf.study.overlap import check_overlap
from xpcf.study.past import past_of
from xpcf.study.report import study_report
from xpcf.study.study import NOTHING_LEFT, Study

# A running mean of monthly values leaves less than this to each step; a plain index leaves more.
SMOOTH = 0.02


@dataclass(frozen=True)
class Given:
    """The series of a call, not yet loaded. ``several`` treatments get a dimension, if only one."""

    treatments: list[xr.DataArray]
    covariates: list[xr.DataArray]
    ds: xr.Dataset
    outcome: str
    several: bool

    @classmethod
    def of(cls, ds: xr.Dataset, treatment: Any, outcome: Any, covariates: Any) -> "Given":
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


def response(field: Field, given: Given, options: ResponseOptions) -> ResponseResult:
    """Estimate the response of every cell of the outcome, at every lag."""
    timing = Timing.of(field.axis, options)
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

    study = study_of(field, terms)
    study = _within_record(study, outcome, start + max(offset, 0), lags[0])
    study, components = decompose(field, study, options)
    notes = [*study.notes, *outcome.pairing.notes]
    if not options.field_lag:
        notes += _check_same_time(study, components, outcome)
    dynamics, rank, adjusted, noise = _adjust(study, components, options)
    left = _variance_left(study, adjusted)
    notes += [
        f"The past leaves only {share:.1%} of {name}. If it is a running mean, its pushes lie in "
        "later months than their labels; pass the unsmoothed index."
        for name, share in left.items()
        if share < SMOOTH
    ]

    own = max([own_steps(len(study.rows), options.history), *dynamics.report()[SERIES]])
    table = np.array(
        [outcome.pairing.rows(start + h)[study.rows] for h in range(-own, offset + lags[-1] + 1)]
    )
    model, positions = _model(
        study,
        adjusted,
        noise,
        dynamics,
        outcome,
        table,
        own,
        [offset + lag for lag in lags],
        max(offset, 0),
        options,
    )
    found, left_out = outcome.over_cells(model, positions, options.progress)
    members = tables.responses(*model.unpack(found), study, outcome, options, given.several)
    if members["effect"].estimate.isnull().all():
        raise InputError(
            f"No cell of the outcome {outcome.name!r} has a response: each is empty or constant, "
            f"or has too few samples for {adjusted.controls.shape[1] + own} controls. Check its "
            "mask and period, or lower lags=, history= or rank=."
        )

    report = study_report(study) | replace(components, rank=rank).report()
    report["periods"][outcome.name] = describe(
        outcome.pairing.series, table[own + offset + lags[0] :].ravel()
    )
    report |= {
        "dynamics": dynamics.report()
        | {"samples": len(adjusted.steps), "own": len(model.adjusted.earlier)},
        "corrected": noise is not None,
        "variance_left": left,
        "notes": [*dict.fromkeys(notes), *left_out],
    }
    settings = components.field.settings | record(options)
    return ResponseResult(metadata(settings, report), members)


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
        term = outcome.as_term(study.whole, study.treatment.shift)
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


def _adjust(
    study: Study, components: Components, options: ResponseOptions
) -> tuple[Dynamics, int, Samples, Floats | None]:
    """Choose the controls that all cells share; return them with their rank and noise."""
    samples = study.regressing(study.columns("treatment"))
    past = replace(
        past_of(study, partial(field_past, study, components)), field_leads=options.field_lag > 0
    )
    spectrum, exact = components.spectrum, options.rank is not None
    dynamics, rank = choose_for_treatments(
        samples, spectrum, components.rank, past, options.history, exact
    )
    n = len(study.rows)
    more = np.hstack([dynamics.columns(n), spectrum.vectors[:, :rank]])
    rows = dynamics.complete(n)
    adjusted = samples.given(more, rows)
    noise = NoisyComponents.of(spectrum, dynamics).within(adjusted.controls, samples, rows, rank)
    return dynamics, rank, adjusted, noise


def _variance_left(study: Study, adjusted: Samples) -> dict[str, float]:
    """Return the share of each treatment that the controls and the other treatments leave."""
    left, x = {}, adjusted.treatment
    for i, term in enumerate(study.playing("treatment")):
        basis = orthonormal(adjusted.controls, np.delete(x, i, axis=1))
        rest, whole = residual(x[:, i], basis), study.anomalies(term.values[study.rows])
        variance = whole @ whole / (len(whole) - study.background.rank)
        left[term.name] = min(float(rest @ rest / max(adjusted.spare(basis), 1) / variance), 1.0)
        if left[term.name] < NOTHING_LEFT:
            raise InputError(
                f"The past and any other treatments determine {term.name!r}, so it has no pushes "
                "of its own. Pass an unsmoothed index, and none that is made from the others."
            )
    return left


def _model(
    study: Study,
    adjusted: Samples,
    noise: Floats | None,
    dynamics: Dynamics,
    outcome: Outcome,
    table: Ints,
    own: int,
    horizons: list[int],
    first: int,
    options: ResponseOptions,
) -> tuple[Responses, Ints]:
    """Pose the regressions. ``table`` has the outcome's samples from ``own`` steps before each."""
    axis = outcome.pairing.series
    positions = np.unique(table[table >= 0])
    table = np.where(table >= 0, positions.searchsorted(table), -1)
    earlier, later = table[:own][::-1], table[own:]
    # A record of one season may lack some of the earlier steps altogether.
    earlier = earlier[(earlier >= 0).mean(axis=1) >= KEPT_SAMPLES]
    rows = dynamics.complete(len(study.rows))
    required = len(earlier) if options.history else 1
    alone = [study.regressing(x[:, None]) for x in study.columns("treatment").T]
    alone = [replace(each, controls=study.calendar) for each in alone]
    plain = [Projection(each, later, earlier[:0], 0, memories(each)) for each in alone]
    baseline = study.baseline.background(axis.take(positions))
    memory = [] if dynamics.report()[SERIES] else memories(adjusted)
    model = Projection(adjusted, later[:, rows], earlier[:, rows], required, memory, noise)
    return Responses(baseline, model, plain, horizons, first), positions
