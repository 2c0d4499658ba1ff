"""Pose the response to an event: where its pushes, its samples and the outcome lie in time."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xpcf.analyses.alignment import design_report
from xpcf.analyses.seasons import Steps
from xpcf.core.arrays import Bools, Floats, Ints, standardize
from xpcf.core.regression.admission import Suspects
from xpcf.core.regression.candidates import KEPT_SAMPLES
from xpcf.core.regression.cells import Record, Responses
from xpcf.core.regression.design import Adjustment, Design
from xpcf.core.regression.events import CLEAR, Event, Line
from xpcf.core.regression.local import Horizon, LocalProjection
from xpcf.core.regression.pathways import Mediators
from xpcf.core.regression.pushes import Pushing
from xpcf.core.regression.regimes import designs_for_response, own_steps
from xpcf.core.regression.solver import Estimate
from xpcf.errors import InputError
from xpcf.inputs.time.axis import YEARLY, Pairing, TimeAxis
from xpcf.inputs.time.matching import match
from xpcf.inputs.time.seasons import Averaging
from xpcf.inputs.time.years import steps_between
from xpcf.options import Question
from xpcf.proxy.components import Components
from xpcf.study.past import field_past, past_of
from xpcf.study.report import study_report
from xpcf.study.seasons import Seasons
from xpcf.study.study import Study

# A course is followed for at most so many steps, or months if those are more; and for no more
# than one in so many of a record's steps.
LONGEST, STEPS_PER_FOLLOWED = 24, 8


@dataclass(frozen=True)
class Pushed:
    """The treatments at the data's own step, and the ``samples``: those, or ``seasons``."""

    steps: Study
    components: Components
    samples: Study
    seasons: Seasons | None

    @classmethod
    def in_seasons(cls, steps: Steps, years: Study, reason: str) -> "Pushed":
        """Keep the ``years`` whose season has some of the steps."""
        years = years.keep(steps.seasons.ends(steps.study, years) >= 0, reason)
        return cls(steps.study, steps.components, years, steps.seasons)

    @property
    def per_month(self) -> float:
        """The steps in a month."""
        frequency = self.steps.axis.frequency
        return (30 if frequency.unit == "month" else 365.25 / 12) / frequency.days

    def has_steps(self, outcome: Pairing) -> bool:
        """Tell whether an outcome is paired with the steps, and not only with their seasons."""
        return self.seasons is None or outcome.series.frequency != YEARLY

    def ahead(self, shift: int, horizon: int) -> int:
        """Count the steps from the treatment's last to the first of an outcome at ``shift``."""
        if self.seasons is None:
            return horizon
        years = shift - self.samples.treatment.shift
        months = self.seasons.outcome.months.start + 12 * years - self.seasons.treatment.months.stop
        # Months differ by a few days, and it is safe to take the outcome for earlier than it is.
        return math.floor(months * self.per_month) + (1 if self.per_month == 1 else -1)


@dataclass(frozen=True)
class Posed:
    """A ``model`` for the outcome's samples at some ``positions``.

    Attributes
    ----------
    model : Responses
    positions : ndarray of int
    pairing : Pairing
        Of the field with the outcome, or with its seasonal means.
    design : Design
        With all that foretells the treatments.
    """

    model: Responses
    positions: Ints
    pairing: Pairing
    design: Design

    def report(self, pushed: Pushed, shares: Iterable[float]) -> dict[str, Any]:
        """Describe the adjustment, and the event with the ``shares`` of the treatments in it."""
        effect, design, steps = self.model.effect, self.design, pushed.steps
        report = replace(pushed.components, rank=design.components.shape[1]).report()
        report |= design_report(design) | {"corrected": design.adjustment is Adjustment.CORRECTED}
        report["dynamics"]["own"] = len(effect.local.earlier)
        if pushed.seasons:
            report["dynamics"]["samples"] = len(pushed.samples.rows)
            # No mean is taken of the field, so the seasons are the treatment's.
            report["span"] = study_report(pushed.samples)["periods"][steps.treatment.name]
            report["steps"] = {"unit": steps.axis.frequency.steps, "samples": len(steps.rows)}
        names = [term.name for term in steps.playing("treatment")]
        event = {
            "share": dict(zip(names, shares, strict=True)),
            "steps": effect.event.course.shape[1],
            "unit": steps.axis.frequency.steps,
            "stepwise": effect.now is not None,
        }
        if effect.suspects:
            event["rank"] = effect.local.design.components.shape[1]
        return report | {"event": event}


def pose(
    pushed: Pushed,
    own: Pairing,
    shift: int,
    lags: list[int],
    question: Question,
    groups: Bools | None = None,
    jointly: bool = False,
) -> Posed:
    """Ask for an outcome that lies ``shift`` samples after the field at lag 0.

    Its ``own`` record is paired with the steps, or else holds one value for each season. Any
    ``groups`` have shape (groups, samples). The plain regression may take all treatments
    ``jointly``.
    """
    steps, samples, x = pushed.steps, pushed.samples, pushed.steps.columns("treatment")
    full, lean, parts = _designs(steps, pushed.components, question)
    yearly = steps.baseline.unit == YEARLY.unit
    depth = max(
        [own_steps(len(x), question.history, yearly), *full.terms.series, *lean.terms.series]
    )
    record, positions, pairing, (now, *before) = _record(pushed, own, shift, lags, depth)
    # A record of one season may lack some of the earlier steps altogether.
    kept = [places for places in before if np.mean(places[now >= 0] >= 0) >= KEPT_SAMPLES]
    earlier = np.array(kept, np.int64).reshape(-1, len(x))
    local = LocalProjection(full, x, earlier, len(earlier) if question.history else 1)

    groups = np.ones((1, len(samples.rows)), bool) if groups is None else groups
    event = _event(pushed, [each.ahead for each in record.horizons.values()], groups)
    controls, mediators = _controls(pushed, groups), _mediators(pushed, local, question)
    effect, stepwise = Pushing.of(event, replace(local, design=lean)), pushed.has_steps(own)
    effect = replace(effect, now=now if stepwise else None)
    if parts.size and stepwise:
        tested = event.steps, now, full.terms.steps_tried, lean.adding(x[lean.rows])
        effect = replace(effect, suspects=Suspects.of(parts, event.steps, *tested))
    elif parts.size:
        reach, given = effect.event.course.shape[1], controls.adding(samples.columns("treatment"))
        tested = event.ends, record.horizons[0].places, reach, given
        effect = replace(effect, suspects=Suspects.of(parts, event.steps, *tested))
    impulse: LocalProjection | Pushing = local
    if pushed.seasons or len(groups) > 1:
        impulse = Pushing.of(replace(event, bound=event.length), local)
    record = _within(record, event, mediators)
    plain = _plain(samples, groups, jointly)
    model = Responses(record, effect, impulse, plain, controls, samples.axis.time, mediators)
    return Posed(model, positions, pairing, full)


def _designs(
    steps: Study, components: Components, question: Question
) -> tuple[Design, Design, Floats]:
    past, x = past_of(steps, field_past(steps, components)), steps.columns("treatment")
    field = components.spectrum, components.rank, question.rank is not None
    return designs_for_response(steps.design, x, *field, past, question.history)


def _mediators(pushed: Pushed, local: LocalProjection, question: Question) -> Mediators | None:
    """Find the design that leaves the mediators' pushes, given the treatments at the same time."""
    steps, roles = pushed.steps, {"mediator": "treatment", "treatment": "covariate"}
    if not steps.playing("mediator"):
        return None
    terms = tuple(replace(term, role=roles.get(term.role, term.role)) for term in steps.terms)
    study = replace(steps, terms=terms)
    series = standardize(_treatments(study, 0).T)
    try:
        local = replace(local, design=_designs(study, pushed.components, question)[0])
    except InputError as error:
        raise InputError(
            "The treatments, the covariates and the past leave too little of the mediators "
            f"{[term.name for term in steps.playing('mediator')]} to tell their paths from the "
            "direct one. Pass mediators with variation of their own, or lower history=."
        ) from error
    length = round(pushed.seasons.outcome.length * pushed.per_month) if pushed.seasons else 1
    return Mediators(replace(local, treatments=series), series.T, length)


def _within(record: Record, event: Event, mediators: Mediators | None) -> Record:
    """Leave out the outcome where a sample is in no group, or lacks the mediators at its time."""
    horizons, stepped = {}, event.steps.lay(np.ones(len(event.steps.places))) > 0
    for number, each in record.horizons.items():
        kept = event.groups.any(axis=0)
        kept &= stepped[mediators.ends(event, each.ahead).places] if mediators else True
        horizons[number] = replace(each, places=np.where(kept, each.places, -1))
    return replace(record, horizons=horizons)


def _plain(samples: Study, groups: Bools, jointly: bool) -> list[LocalProjection]:
    """Pose the plain regressions, with a mean and a slope for each group."""
    x, design, found = samples.columns("treatment"), samples.plain_design, []
    for part in [x] if jointly else np.split(x, x.shape[1], axis=1):
        own = design.adding(*groups[1:]).with_persistence_of(part)
        # Members may follow the forced signal with their own slopes too.
        part = samples.anomalies(part) + design.fixed_effects.forced_part(part)
        slopes = (part[:, :, None] * groups.T[:, None]).reshape(len(x), -1)
        found.append(LocalProjection(own, slopes, np.empty((0, len(x)), np.int64)))
    return found


def _record(
    pushed: Pushed, own: Pairing, shift: int, lags: list[int], depth: int
) -> tuple[Record, Ints, Pairing, Ints]:
    """Choose which of the outcome's samples to read, and find each lag among them.

    Also return their positions, the `Posed.pairing`, and the places of `_before`.
    """
    steps, samples, seasons = pushed.steps, pushed.samples, pushed.seasons
    average, pairing, lead = None, own, samples.treatment.shift
    if seasons and pushed.has_steps(own):
        positions = _around(steps, own.series, lags)
        average = Averaging.of(own.series.take(positions), seasons.outcome)
        pairing = match(samples.whole, average.axis, shift + min(lags, key=abs))
    # Seasons may carry other years than their order in time suggests.
    offset = steps_between(samples.treatment.pairing, pairing, lead, shift - lead)
    wanted, start = [offset + lag for lag in lags], shift - offset
    numbers = sorted({*wanted, *range(max(wanted[-1], 0) + 1)})
    later = np.array([pairing.rows(start + h)[samples.rows] for h in numbers])
    before = _before(pushed, own, steps.treatment.shift if seasons else start, depth)
    if average:
        later = np.where(later >= 0, later + len(positions), -1)
        lines = [(steps, own.series.take(positions)), (samples, average.axis)]
    else:
        positions = np.setdiff1d(np.concatenate([later, before], axis=None), -1)
        later, lines = _places(positions, later), [(samples, own.series.take(positions))]
    backgrounds = [study.baseline.background(axis) for study, axis in lines]
    baselines = [Design.of(b.basis, np.arange(len(b.basis)), b.fixed_effects) for b in backgrounds]
    read = lines[0][1]
    horizons = {
        h: Horizon(
            pushed.ahead(start + h, h),
            places,
            np.append(read.find(read, -h), -1),
            _treatments(samples, h - offset),
        )
        for h, places in zip(numbers, later, strict=True)
    }
    record = Record(average, baselines, horizons, wanted, max(offset, 0))
    return record, positions, pairing, _places(positions, before)


def _around(steps: Study, record: TimeAxis, lags: list[int]) -> Ints:
    """List the samples of a record that seasons can reach from the steps, at lags of years."""
    months, own = steps.axis.months(0), record.months(0)
    first, last = months.min() + 12 * (min(lags[0], 0) - 2), months.max() + 12 * (lags[-1] + 3)
    return np.flatnonzero((first <= own) & (own <= max(last, months.max() + 1)))


def _before(pushed: Pushed, record: Pairing, shift: int, count: int) -> Ints:
    """Find the outcome at each step and ``count`` earlier ones, or else its last whole season."""
    steps, seasons = pushed.steps, pushed.seasons
    if seasons is None or pushed.has_steps(record):
        return np.array([record.rows(shift - back)[steps.rows] for back in range(count + 1)])
    years = (steps.axis.months(shift) - seasons.outcome.months.stop) // 12
    last = record.series.find(replace(steps.axis, frequency=YEARLY, count=years, dates=None), 0)
    return np.array([last, last])


def _places(positions: Ints, rows: Ints) -> Ints:
    return np.where(rows >= 0, positions.searchsorted(rows), -1)


def _treatments(samples: Study, later: int) -> Floats:
    return samples.anomalies(samples.columns("treatment", later)).T


def _controls(pushed: Pushed, groups: Bools) -> Design:
    """Adjust the samples for their baseline, their group and any covariate that the steps lack."""
    samples, known = pushed.samples, [term.name for term in pushed.steps.playing("covariate")]
    lacking = [term.name not in known for term in samples.playing("covariate")]
    # A study's own design refuses too few samples.
    design = (
        samples.design
        if all(lacking)
        else samples.plain_design.adding(samples.covariates[:, lacking])
    )
    return design.adding(*groups[1:])


def _event(pushed: Pushed, ahead: list[int], groups: Bools) -> Event:
    """Lay out the steps and the samples, for outcomes so many steps ``ahead``."""
    steps, seasons, axis = pushed.steps, pushed.seasons, pushed.steps.axis
    longest = LONGEST if axis.frequency.unit == "count" else LONGEST * max(pushed.per_month, 1)
    longest = int(min(longest, np.bincount(axis.runs).max() // STEPS_PER_FOLLOWED))
    ends, length, phase = np.arange(len(axis)), 1, None
    if seasons:
        ends, phase = seasons.ends(steps, pushed.samples), axis.time % 1
        length = round(seasons.treatment.length * pushed.per_month)
    outcome = round(seasons.outcome.length * pushed.per_month) if seasons else 1
    # No sum over lags, nor its error, may pass from one stretch of the record to another.
    bound = 2 * (longest + length + outcome + CLEAR) + max(ahead[-1], 0) - min(ahead[0], 0)
    line, span = Line.of(steps.index.steps, bound), range(ahead[0], ahead[-1] + 1)
    if seasons and seasons.chosen and seasons.lead >= 0:
        bound = length + round(seasons.lead * pushed.per_month)
    return Event(
        line, line.take(ends), length, _treatments(steps, 0), phase, longest, bound, span, groups
    )


@dataclass(frozen=True)
class EventEffect:
    """The response of a study's own outcome.

    Attributes
    ----------
    estimate : Estimate
    rest : ndarray
        What the instrument leaves of the treatment at the study's samples.
    report : dict
    """

    estimate: Estimate
    rest: Floats
    report: dict[str, Any]


def event_effect(
    study: Study, components: Components, steps: Steps | None, question: Question
) -> EventEffect:
    """Answer for two series as `xpcf.response` would. The field must lead."""
    pushed = (
        Pushed.in_seasons(steps, study, "") if steps else Pushed(study, components, study, None)
    )
    outcome, causes = pushed.steps.outcome, pushed.steps.playing("treatment", "covariate")
    pushed = replace(pushed, steps=replace(pushed.steps, terms=tuple(causes)))
    posed = pose(pushed, outcome.pairing, study.outcome.shift, [0], question)
    estimate, found, guarded = posed.model.alone(outcome.record[posed.positions])
    instrument, x = np.zeros(len(study.rows)), study.pair[0]
    instrument[np.isin(study.rows, pushed.samples.rows)] = found
    rest = study.design.adding(instrument).residuals(x)
    report = posed.report(pushed, [1 - np.var(rest) / np.var(study.design.residuals(x))])
    report["event"]["guarded"] = guarded
    return EventEffect(estimate, rest, report)
