"""The linear effect: choose the controls, then adjust for the field in full or in part."""

from dataclasses import replace
from functools import partial

import numpy as np

from xpcf.core.arrays import Floats
from xpcf.core.regression.blocks import Past
from xpcf.core.regression.dynamics import choose_dynamics
from xpcf.core.regression.effect import Adjustment, adjust
from xpcf.core.regression.samples import Samples
from xpcf.core.regression.short_records import adjust_in_part, leading_count
from xpcf.core.regression.solver import Estimate
from xpcf.core.spectrum import MAX_RANK, MIN_DOF, SPARE_DOF, Spectrum, restrict
from xpcf.options import Question
from xpcf.proxy.components import Components
from xpcf.study.past import earlier_rows, past_of
from xpcf.study.study import Study


def field_past(study: Study, components: Components, step: int, count: int) -> Floats:
    """Return the leading components so many steps before each sample, or NaN."""
    return components.at(earlier_rows(study, step), count)


def estimate_effect(
    study: Study, components: Components, question: Question, path: bool = True
) -> Adjustment:
    """Estimate the effect at the chosen rank, with a ``path`` from 0 to about as far again."""
    spectrum, rank = components.spectrum, components.rank
    past = past_of(study, partial(field_past, study, components))
    last = min(2 * rank + 5, study.dof // 2, MAX_RANK, len(spectrum)) if path else None
    return _estimate(study.samples, spectrum, rank, last, past, question)


def effect_given_past(study: Study, components: Components, question: Question) -> Estimate | None:
    """Estimate the effect with the field one step earlier, if enough samples have that step."""
    whole = components.spectrum
    count = len(whole) if whole.too_short else min(2 * components.rank + 5, len(whole))
    earlier = partial(field_past, study, components)
    scores = earlier(1, count)
    rows = ~np.isnan(scores[:, 0])
    if study.dof - (~rows).sum() < MIN_DOF:
        return None
    samples = study.samples.given(scores[:, :0], rows)
    spectrum, mixing = restrict(
        replace(whole, vectors=scores, energy=whole.energy[:count]),
        np.flatnonzero(rows),
        study.background.take(rows),
    )
    del scores
    past = past_of(study, lambda step, size: earlier(step + 1, count) @ mixing[:, :size])
    past = replace(past, field_leads=True).take(rows)
    rank = spectrum.default_rank() if question.rank is None else question.rank
    rank = min(rank, len(spectrum), samples.dof - SPARE_DOF)
    return _estimate(samples, spectrum, rank, None, past, question).effect


def _estimate(
    samples: Samples,
    spectrum: Spectrum,
    rank: int,
    last: int | None,
    past: Past,
    question: Question,
) -> Adjustment:
    if question.rank is None and spectrum.too_short:
        few = leading_count(samples, spectrum)
        dynamics = choose_dynamics(samples, spectrum, few, past, question.history)
        return adjust_in_part(samples, spectrum, dynamics, past)
    dynamics = choose_dynamics(samples, spectrum, rank, past, question.history)
    return adjust(samples, spectrum, rank, last, dynamics, past)
