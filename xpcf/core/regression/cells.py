"""Each cell's response to some treatments: to an event, to one push, summed up, and plain."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import sub
from typing import NamedTuple

import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints, gap_patterns
from xpcf.core.regression.design import Design
from xpcf.core.regression.events import Event
from xpcf.core.regression.groups import equality_pvalue
from xpcf.core.regression.local import Horizon, LocalProjection, left_of
from xpcf.core.regression.pathways import Mediators
from xpcf.core.regression.pushes import Pushing, Sample, two_stage
from xpcf.core.regression.solver import Estimate, Solution
from xpcf.core.spectrum import MIN_DOF

KINDS = ("effect", "impulse", "cumulative", "unadjusted")
# The samples behind an effect; the outcome's spread; the treatment's own course; the share of its
# variance that the instrument has; whether the cell seems to act on it; whether more of the field
# was admitted; the p-value of equal effects in all groups; and the first and last sample's time.
FACTS = (
    "counts",
    "spread",
    "event",
    "share",
    "guarded",
    "admitted",
    "homogeneity",
    "first",
    "last",
)
# The spread of fewer events says too little of a composite's error.
FEWEST_EVENTS = 5
# Cells that share their gaps are solved together, if there are this many.
TOGETHER = 8
# In an ensemble, a cell's own gaps are filled if their share, times that of the samples which the
# fixed effects take, is under this. Its leverage is then nearly that of a cell without gaps. A few
# such cells are still solved exactly, one by one.
FEW_GAPS = 0.004
# Values in one group of cells, so that the work stays in the processor's cache; and fewest cells.
GROUP_VALUES, GROUP_CELLS = 2**17, 32
# A cell whose anomalies are under this share of its size holds only rounding.
ROUNDING = 1e-7
# Welch's test takes the groups' errors for independent. Where they share their pushes, dividing the
# degrees of freedom by this times the overlap gives the level of Hotelling's test.
SHARED_ERRORS = 0.7


@dataclass(frozen=True)
class Record:
    """Where the outcome lies in the values that are read of each cell.

    Attributes
    ----------
    average : callable or None
        Makes the seasonal means of those values, which then follow them.
    baselines : list of Design
        Along the values, and along any such means.
    horizons : dict of Horizon
        By the samples from treatment to outcome: the ``wanted`` ones, and all from 0 up to them.
    wanted : list of int
    first : int
        The horizon from which the sums run.
    """

    average: Callable[[Floats], Floats] | None
    baselines: list[Design]
    horizons: dict[int, Horizon]
    wanted: list[int]
    first: int

    def of(self, values: Floats) -> Floats:
        """Return a row for each column of ``values``, with any seasonal means."""
        whole = np.vstack([values, self.average(values)]) if self.average else values
        return np.ascontiguousarray(whole.T)


@dataclass(frozen=True)
class Responses:
    """A function from the records of some cells to their responses, for `over_cells`.

    Attributes
    ----------
    record : Record
    effect : Pushing
    impulse : LocalProjection or Pushing
        That of a season is an event that starts with it.
    plain : list of LocalProjection
        Between them they hold each treatment once for each of the event's groups.
    samples : Design
        The controls of the samples, beyond those of the pushes.
    times : ndarray
        Those of the samples.
    mediators : Mediators or None
    starts : ndarray of bool, shape (slopes, k, samples), or None
        Where the events start that each slope compares. A cell needs `FEWEST_EVENTS` of each.
    """

    record: Record
    effect: Pushing
    impulse: LocalProjection | Pushing
    plain: list[LocalProjection]
    samples: Design
    times: Floats
    mediators: Mediators | None
    starts: Bools | None = None

    @cached_property
    def treatments(self) -> Floats:
        """Their values at the samples, of shape (treatments times groups, samples)."""
        return np.hstack([each.treatments for each in self.plain]).T

    @property
    def paths(self) -> int:
        """How many there are: a direct one and one for each mediator, or none."""
        return len(self.mediators.series) + 1 if self.mediators else 0

    def __call__(self, values: Floats) -> Floats:
        """Return a column of numbers for each column of ``values``; `unpack` names them."""
        records, slopes = self.record.of(values), len(self.treatments)
        numbers = 3 * (len(KINDS) + self.paths) + len(FACTS) + 2 * max(self.paths - 1, 0)
        found = np.full((len(records), len(self.record.wanted), numbers, slopes), np.nan)
        local = self.impulse.local if isinstance(self.impulse, Pushing) else self.impulse
        for cells, present in _groups(~np.isnan(records), local.design, slopes):
            found[cells] = _Cells(self, records[cells], present).numbers()
        return found.reshape(len(records), -1).T

    def unpack(self, found: Floats) -> "Findings":
        """Name what a call returned."""
        rows = found.reshape(len(self.record.wanted), -1, len(self.treatments), found.shape[-1])
        rows, count = rows.transpose(1, 2, 0, 3), len(KINDS) + self.paths
        estimates = [Estimate(*rows[3 * i : 3 * i + 3]) for i in range(count)]
        facts, links = np.split(rows[3 * count :], [len(FACTS)])
        kinds, named = (
            dict(zip(KINDS, estimates, strict=False)),
            dict(zip(FACTS, facts, strict=True)),
        )
        return Findings(kinds, named, estimates[len(KINDS) :], links)

    def alone(self, values: Floats) -> tuple[Estimate, Floats, bool]:
        """Return one series' effect at the last horizon, its instrument, and if it is guarded."""
        records, horizon = self.record.of(values[:, None]), self.record.wanted[-1]
        cells = _Cells(self, records, ~np.isnan(records))
        *_, impulse = cells.impulses()
        (effect, *_), instruments, _ = cells.effect(cells.sample(horizon), horizon, impulse)
        guarded = bool(cells.pushes and cells.pushes.guarded.any())
        return effect[0, 0].estimate, instruments[0, 0], guarded


class Findings(NamedTuple):
    """Arrays of shape (treatments times groups, lags, cells).

    They are the `KINDS`, the `FACTS`, the direct path and then each mediator's, and the links to
    and from each mediator.
    """

    estimates: dict[str, Estimate]
    facts: dict[str, Floats]
    paths: list[Estimate]
    links: Floats


class _Cells:
    """Some cells that are solved together. If they share their gaps, ``present`` has one row."""

    def __init__(self, model: Responses, records: Floats, present: Bools) -> None:
        self.model, self.shape = model, (len(records), len(model.treatments))
        self.records = _anomalies(model.record.baselines, records, present)
        self.present = np.pad(present, ((0, 0), (0, 1)))
        self.later = {number: each.places for number, each in model.record.horizons.items()}
        self.pushes, self.mediated = model.effect.of_cells(self.records, self.present), None
        if model.mediators and (usable := model.mediators.local.usable(self.present)).any():
            self.mediated = model.mediators.local.solver(self.records, usable)

    def numbers(self) -> Floats:
        """Return all that `Responses.unpack` names, at each wanted horizon."""
        record = self.model.record
        wanted = {number: record.horizons[number] for number in record.wanted}
        plain = [each.at(self.records, self.present, wanted) for each in self.model.plain]
        total, found = Solution.unknown(*self.shape), []
        for horizon, impulse in zip(self.later, self.impulses(), strict=True):
            if horizon >= record.first:
                total = impulse if horizon == record.first else total + impulse
            if horizon in record.wanted:
                sample = self.sample(horizon)
                (effect, *paths), instruments, links = self.effect(sample, horizon, impulse)
                impulse = impulse if horizon >= 0 else Solution.unknown(*self.shape)
                alone = np.concatenate([_numbers(next(each)) for each in plain], axis=2)
                parts = [*map(_numbers, (effect, impulse, total)), alone, *map(_numbers, paths)]
                known = self._enough(horizon)
                effect = replace(effect, value=effect.value * known)
                facts = self._facts(sample, horizon, effect, instruments)
                found.append(np.hstack([np.hstack(parts) * known[:, None], facts, links]))
        return np.stack(found, axis=1)

    def _enough(self, horizon: int) -> Floats:
        """Return 1 for the slopes that have events enough, and NaN for the others."""
        if (starts := self.model.starts) is None:
            return np.ones((1, 1))
        events = np.tensordot(self.present[:, self.later[horizon]] * 1.0, starts, (1, 2))
        return np.where(events.min(axis=-1) >= FEWEST_EVENTS, 1, np.nan)

    def sample(self, horizon: int) -> Sample | None:
        """Return the samples at a horizon, if any cell has some."""
        model, places = self.model, self.later[horizon]
        if not (known := self.present[:, places]).any():
            return None
        outcome = self.records.take(places, axis=1)[:, None]
        x, y = left_of(model.samples, known, model.treatments[None], outcome)
        return Sample(x, y[:, 0], known, model.record.horizons[horizon].ahead, model.samples)

    def impulses(self) -> Iterator[Solution]:
        """Yield each horizon's response to what is new in one sample."""
        impulse, given = self.model.impulse, (self.records, self.present)
        if isinstance(impulse, LocalProjection):
            alike = impulse.design is self.model.effect.local.design
            solver = self.pushes.solver if self.pushes and alike else None
            yield from impulse.at(*given, self.model.record.horizons, solver)
            return
        pushes = impulse.of_cells(*given)
        for sample in map(self.sample, self.later):
            if pushes and sample:
                found = pushes.response(sample, pushes.instrument(sample.ahead))
                yield _finished(found, sample, impulse.event)
            else:
                yield Solution.unknown(*self.shape)

    def effect(
        self, sample: Sample | None, horizon: int, impulse: Solution
    ) -> tuple[list[Solution], Floats, Floats]:
        """Return the response to an event and then its paths; the instruments; and the links."""
        model, unknown = self.model, [Solution.unknown(*self.shape)] * self.model.paths
        links = np.full((self.shape[0], 2 * len(unknown[1:]), self.shape[1]), np.nan)
        if not (self.pushes and sample):
            nothing = np.zeros((*self.shape, len(self.later[horizon])))
            return [Solution.unknown(*self.shape), *unknown], nothing, links
        # A push that is gone by the next step is the whole event. The static model has no other.
        event, design = model.effect.event, model.effect.local.design
        same = event.course.shape[1] == 1 and design is getattr(model.impulse, "design", None)
        instrument = self.pushes.instrument(sample.ahead)
        whole, instruments = impulse, instrument.values
        if not (same and (horizon >= 0 or not design.holds_past)):
            whole = self.pushes.response(sample, instrument)
        if not (model.mediators and self.mediated):
            return [_finished(whole, sample, event), *unknown], instruments, links
        paths, links = model.mediators.paths(self.pushes, self.mediated, sample, instrument)
        found = [whole, reduce(sub, paths, whole), *paths]
        return [_finished(each, sample, event) for each in found], instruments, links

    def _facts(
        self, sample: Sample | None, horizon: int, effect: Solution, instruments: Floats
    ) -> Floats:
        if not ((pushes := self.pushes) and sample):
            return np.zeros((self.shape[0], len(FACTS), self.shape[1]))
        model, event, groups = self.model, pushes.event, len(pushes.event.groups)
        counts = pushes.met(sample.known)[..., : event.length].max(axis=-1)
        spread = np.vecdot(sample.outcome, sample.outcome) / sample.known.sum(axis=1).clip(1)
        x, later = (
            model.samples.residuals(model.treatments.T).T,
            model.record.horizons[horizon].treatments,
        )
        known = ~np.isnan(later).any(axis=0)
        slopes = [two_stage(instruments, x * known, a[None])[1] for a in np.where(known, later, 0)]
        course = np.einsum("icig->cig", np.reshape(slopes, (len(later), -1, len(later), groups)))
        sizes = (np.vecdot(instruments, instruments) * np.vecdot(x, x)).clip(np.finfo(float).tiny)
        used = sample.known & pushes.reached
        facts = [
            np.tile(counts, len(later)),
            np.sqrt(spread)[:, None],
            course.reshape(self.shape),
            np.vecdot(instruments, x) ** 2 / sizes,
            np.broadcast_to(pushes.guarded, course.shape[:2]).repeat(groups, axis=1),
            pushes.admitted,
            _homogeneity(effect, event) if groups > 1 else np.nan,
            np.where(used, model.times, np.inf).min(axis=1, keepdims=True),
            np.where(used, model.times, -np.inf).max(axis=1, keepdims=True),
        ]
        return np.stack([np.broadcast_to(each, self.shape) for each in facts], axis=1)


def _finished(found: Solution, sample: Sample, event: Event) -> Solution:
    """Allow for dependent pushes, and leave out outcomes that are constant or too short."""
    found, slopes = event.with_memory(found), sample.treatments.shape[1]
    spare = sample.design.dof - (~sample.known).sum(axis=1, keepdims=True)
    valid = (spare >= MIN_DOF) & sample.outcome.any(axis=1, keepdims=True)
    dof = np.minimum(found.dof, np.maximum(spare - slopes, 1))
    return Solution(np.where(valid, found.value, np.nan), dof, found.influence)


def _homogeneity(effect: Solution, event: Event) -> Floats:
    """Test each treatment's slopes, and repeat the p-value for each of its groups."""
    groups = len(event.groups)
    shape = len(effect.value), -1, groups
    dof = effect.dof.reshape(shape) / max(SHARED_ERRORS * event.overlap, 1)
    influence = effect.influence.reshape(*shape, effect.influence.shape[-1])
    slopes = Solution(effect.value.reshape(shape), dof, influence)
    return equality_pvalue(slopes.estimate, influence @ influence.mT).repeat(groups, axis=1)


def _anomalies(baselines: list[Design], records: Floats, present: Bools) -> Floats:
    """Remove each cell's baseline. Gaps are 0, as is a last column for the place -1."""
    anomalies, start = np.zeros((len(records), records.shape[1] + 1)), 0
    for baseline in baselines:
        part = slice(start, start := start + len(baseline.steps))
        values = np.where(known := present[:, part], records[:, part], 0)
        size = np.vecdot(values, values)
        values -= known * (values.sum(axis=1) / known.sum(axis=1).clip(1))[:, None]
        if known.any():
            left = anomalies[:, part] = left_of(baseline, known, values[:, None])[0][:, 0]
            anomalies[np.vecdot(left, left) <= ROUNDING**2 * size, part] = 0
    return anomalies


def _numbers(solution: Solution) -> Floats:
    found = solution.estimate
    return np.stack([found.value, found.stderr, found.dof], axis=1)


def _groups(present: Bools, design: Design, slopes: int) -> Iterator[tuple[Ints, Bools]]:
    """Yield cells with their gaps, in one row if they share them. Empty cells are left out."""
    _, pattern, counts = gap_patterns(present)
    seen, size = present.any(axis=1), max(GROUP_VALUES // present.shape[1], GROUP_CELLS)
    size, apart = -(-size // slopes), counts[pattern] < TOGETHER
    gaps, fixed = present.any(axis=0).sum() - present.sum(axis=1), design.fixed_effects
    if fixed:
        apart &= gaps * fixed.share <= FEW_GAPS * present.shape[1]
        apart &= len(np.unique(pattern[apart])) >= TOGETHER
    for each in np.unique(pattern[seen & ~apart]):
        cells = np.flatnonzero(pattern == each)
        for start in range(0, len(cells), size):
            yield cells[start : start + size], present[cells[:1]]
    # The others come in order of their gaps, each of which may take a row as long as the record.
    cells = np.flatnonzero(seen & apart)
    rows = 1 if fixed else min(gaps[cells].max(initial=0) + 1, design.basis.shape[1])
    cells, size = cells[np.argsort(gaps[cells], kind="stable")], min(max(8 * size // rows, 1), size)
    for start in range(0, len(cells), size):
        yield cells[start : start + size], present[cells[start : start + size]]


def discoveries(pvalues: Floats, rate: float) -> Bools:
    """Mark the cells, along the last axis, that pass Benjamini and Hochberg's rule."""
    ordered = np.sort(pvalues, axis=-1)
    tested = np.maximum(np.count_nonzero(~np.isnan(pvalues), axis=-1, keepdims=True), 1)
    under = ordered <= rate * np.arange(1, pvalues.shape[-1] + 1) / tested
    return pvalues <= np.max(ordered, axis=-1, keepdims=True, where=under, initial=-1)
