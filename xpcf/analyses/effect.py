"""The linear effect on a study: choose the design, then estimate."""

from dataclasses import replace
from functools import partial

import numpy as np

from xpcf.core.arrays import Floats
from xpcf.core.regression.effect import Effect, Regression, estimate_effect
from xpcf.core.regression.regimes import design_for_effect
from xpcf.core.spectrum import MAX_RANK, MIN_DOF, SPARE_DOF, restrict
from xpcf.options import Question
from xpcf.proxy.components import Components
from xpcf.study.past import earlier_rows, past_of
from xpcf.study.study import Study


def field_past(study: Study, components: Components, step: int, count: int) -> Floats:
    """Return the leading components so many steps before each sample, or NaN."""
    return components.at(earlier_rows(study, step), count)


def rank_of(components: Components, question: Question) -> int | None:
    """Return how many PCs to adjust for in full; None if the record is too short for that."""
    return None if question.rank is None and components.spectrum.too_short else components.rank


def effect_of(
    study: Study, components: Components, question: Question, path: bool = False
) -> Effect:
    """Estimate the effect at the chosen rank, with a ``path`` from 0 to about as far again."""
    spectrum, (x, y), rank = components.spectrum, study.pair, rank_of(components, question)
    past = past_of(study, partial(field_past, study, components))
    design = design_for_effect(study.design, x[:, None], y, spectrum, rank, past, question.history)
    last = min(2 * components.rank + 5, study.dof // 2, MAX_RANK) if path else None
    return estimate_effect(Regression.of(design, x, y, past), spectrum, last)


def effect_given_past(study: Study, components: Components, question: Question) -> Effect | None:
    """Ask the same with ``field_lag=1``, if enough samples have the step before."""
    rows, whole = earlier_rows(study, 1), components.spectrum
    rows = rows[~np.isnan(components.at(rows, 1)[:, 0])]
    if study.dof - (len(study.rows) - len(rows)) < MIN_DOF:
        return None
    study = study.with_field_earlier(rows)
    count = len(whole) if whole.too_short else 2 * components.rank + 5
    known = replace(whole, vectors=components.record[:, :count], energy=whole.energy[:count])
    spectrum, mixing = restrict(known, components.places[rows], study.background)
    rank = spectrum.default_rank() if question.rank is None else question.rank
    rank = min(rank, len(spectrum), study.dof - SPARE_DOF)
    earlier = replace(components, spectrum=spectrum, rank=rank, record=known.vectors @ mixing)
    return effect_of(study, earlier, question)
