"""A question about seasons, put to the months or days that they are made of."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from xpcf.analyses.alignment import decompose, study_of
from xpcf.analyses.timing import Field, Timing
from xpcf.core.arrays import standardize
from xpcf.core.regression.candidates import SEASON, Modifier
from xpcf.core.regression.effect import Effect, Regression
from xpcf.core.regression.events import seasonal_effect
from xpcf.core.regression.regimes import design_for_effect, own_steps
from xpcf.errors import InputError
from xpcf.inputs.calendars import Season
from xpcf.inputs.time.axis import MONTHLY
from xpcf.inputs.time.seasons import find_axis
from xpcf.options import Question
from xpcf.proxy.components import Components
from xpcf.proxy.fields import UnreadField
from xpcf.study.past import field_past, past_of
from xpcf.study.seasons import Seasons
from xpcf.study.study import Study
from xpcf.study.terms import Term, owner_of

# A season's error is larger than a step's, so it can bear a larger leak, and takes one PC to so
# many steps at most. With 10 its interval in real SST is a fifth wider than that of the means.
STEPS_PER_COMPONENT = 15
# The steps are used if this share of a season's have the step before them.
WITH_PAST = 0.8


@dataclass(frozen=True)
class Steps:
    """The samples at the data's own step, all year round, behind a study of ``seasons``."""

    study: Study
    components: Components
    seasons: Seasons

    def effect(self, years: Study, question: Question, path: bool = False) -> Effect:
        """Estimate the effect between the seasonal means."""
        study, event = self.study, self.seasons.event(self.study, years)
        inside, spectrum, rank = event.sample >= 0, self.components.spectrum, self.components.rank
        if question.rank is None and not spectrum.eigengap:
            rank = min(rank, len(inside) // STEPS_PER_COMPONENT)
        past = past_of(study, field_past(study, self.components))
        if not inside.all():
            # The other months help to pay for the coefficients, unless they have other ones.
            own = Modifier(SEASON, 1, standardize(inside[:, None].astype(float)))
            past = replace(past, modifiers=[own, *past.modifiers])
        x, y = study.anomalies(np.column_stack(study.pair)).T
        given, untested = (spectrum, rank, past, question.history), own_steps(len(x), None)
        design = design_for_effect(study.design, x[:, None], y, *given, untested=untested)
        means, last = Regression(years.design, *years.pair), self.components.last(rank)
        steps = Regression.of(design, x, y, past)
        return seasonal_effect(means, steps, event, spectrum, last if path else None)

    def report(self, years: Study, effect: Effect) -> dict[str, Any]:
        """Describe the steps, the PCs adjusted for, and what is left of the treatment."""
        report = replace(self.components, rank=effect.rank).report()
        del report["fields"]
        left = effect.regression.design.variance(effect.regression.treatment)
        report["overlap"] = min(float(left / years.plain_design.variance(years.pair[0])), 1.0)
        steps = {"unit": self.study.axis.frequency.steps, "samples": len(self.study.rows)}
        return report | {"steps": steps}


def has_steps(field: Field) -> bool:
    """Tell whether a field is monthly or finer, and can be reduced at that step."""
    try:
        if isinstance(field, UnreadField):
            field.buckets(len(field.axis))
    except InputError:
        return False
    return field.axis.frequency == MONTHLY or field.axis.frequency.unit == "second"


def in_steps(
    field: Field, series: list[xr.DataArray], timing: Timing, question: Question
) -> tuple[Field, Steps | None]:
    """Return the field in any season and, if the data allow it, the steps behind that."""
    seasons = timing.seasons
    if not (seasons and seasons.by_step and question.history != 0 and has_steps(field)):
        return timing.field(field), None
    terms = _terms(field, series, timing, seasons)
    if not _can_serve(field, terms, seasons.treatment):
        return timing.field(field), None
    if isinstance(field, UnreadField):
        field = field.reduce(baseline=study_of(field, terms).baseline, season=seasons.field)
        terms = _terms(field, series, timing, seasons)
    study, components = decompose(field, study_of(field, terms), question)
    return timing.field(field), Steps(study, components, seasons)


def _terms(
    field: Field, series: list[xr.DataArray], timing: Timing, seasons: Seasons
) -> list[Term]:
    """Pair with the field those of the series that are at its step."""
    roles = ["treatment", "outcome", *["covariate"] * (len(series) - 2)]
    return [
        Term.of(each, field.axis, role, int(seasons.lead >= 0), timing.screening)
        for each, role in zip(series, roles, strict=True)
        if find_axis(each, None, owner_of(each, role)).frequency == field.axis.frequency
    ]


def _can_serve(field: Field, terms: list[Term], season: Season) -> bool:
    """Tell whether the season's steps have a past, and something new beside it."""
    if [term.role for term in terms[:2]] != ["treatment", "outcome"]:
        return False
    try:
        # One series may play two parts in different seasons, but not in one step.
        _ = Study.of(field.axis, field.baseline, terms, {}).design
    except InputError:
        return False
    treatment, months = terms[0], field.axis.months(terms[0].shift) % 12
    now, before = (np.isfinite(sum(term.at(later) for term in terms)) for later in (0, -1))
    now &= season.holds(months)
    # A yearly value may have been repeated for every month.
    changing = months[now & before & (treatment.values != treatment.at(-1))]
    return bool((now & before).sum() > WITH_PAST * now.sum() and set(changing) == set(months[now]))
