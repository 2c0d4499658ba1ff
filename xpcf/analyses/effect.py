"""The linear effect on a study: choose the design, then estimate."""

from dataclasses import replace

import numpy as np
import xarray as xr

from xpcf.analyses.alignment import decompose, line_up, loaded
from xpcf.analyses.events import EventEffect, event_effect
from xpcf.analyses.seasons import Steps, in_steps
from xpcf.analyses.timing import Field, Timing
from xpcf.core.regression.effect import Effect, Regression, estimate_effect
from xpcf.core.regression.regimes import design_for_effect
from xpcf.core.spectrum import SPARE_DOF, require_samples, restrict
from xpcf.errors import InputError
from xpcf.options import PairQuestion, Question
from xpcf.proxy.components import Components
from xpcf.study.past import earlier_rows, field_past, past_of
from xpcf.study.study import Study


def align(
    field: Field, series: list[xr.DataArray], question: PairQuestion
) -> tuple[Study, Components, Steps | None]:
    """Return the study of two series, the field's components on it, and any steps of a season."""
    timing, series = Timing.for_field(field, question), loaded(series)
    field, steps = in_steps(field, series, timing, question)
    study = line_up(field, series, timing, question.lag)
    return *decompose(field, study, replace(question, rank=None) if steps else question), steps


def rank_of(components: Components, question: Question) -> int | None:
    """Return how many PCs to adjust for in full; None if the record is too short for that."""
    return None if question.rank is None and components.spectrum.too_short else components.rank


def effect_of(
    study: Study,
    components: Components,
    steps: Steps | None,
    question: Question,
    path: bool = False,
) -> Effect:
    """Estimate the effect at the chosen rank, with a ``path`` from 0 to about as far again."""
    if steps:
        return steps.effect(study, question, path)
    spectrum, (x, y), rank = components.spectrum, study.pair, rank_of(components, question)
    past = past_of(study, field_past(study, components))
    design = design_for_effect(study.design, x[:, None], y, spectrum, rank, past, question.history)
    last = components.last(components.rank) if path else None
    return estimate_effect(Regression.of(design, x, y, past), spectrum, last)


def effect_given_past(
    study: Study, components: Components, steps: Steps | None, question: Question
) -> EventEffect | None:
    """Return the response to an event, if enough samples have the field one step earlier."""
    given = (steps.study, steps.components) if steps else (study, components)
    try:
        earlier = _field_earlier(*given, question)
        if steps:
            found = event_effect(study, components, Steps(*earlier, steps.seasons), question)
        else:
            found = event_effect(*earlier, None, question)
    except InputError:  # Nobody asked for it, so it must not cost them the fit.
        return None
    return None if np.isnan(found.estimate.value) else found


def _field_earlier(
    study: Study, components: Components, question: Question
) -> tuple[Study, Components]:
    rows, whole = earlier_rows(study, 1), components.spectrum
    rows = rows[~np.isnan(components.at(rows, 1)[:, 0])]
    require_samples(len(rows), len(study.rows) - study.dof, "have the field a step earlier")
    study = study.with_field_earlier(rows)
    count = len(whole) if whole.too_short else 2 * components.rank + 5
    known = replace(whole, vectors=components.record[:, :count], energy=whole.energy[:count])
    spectrum, mixing = restrict(known, components.places[rows], study.background)
    rank = spectrum.default_rank() if question.rank is None else question.rank
    rank = min(rank, len(spectrum), study.dof - SPARE_DOF)
    return study, replace(components, spectrum=spectrum, rank=rank, record=known.vectors @ mixing)
