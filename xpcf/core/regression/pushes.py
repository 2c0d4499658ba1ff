"""The pushes of a treatment as each cell sees them, and the cell's response to their event."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints
from xpcf.core.regression.admission import Suspects
from xpcf.core.regression.design import Design
from xpcf.core.regression.events import CLEAR, Event
from xpcf.core.regression.local import LocalProjection, left_of
from xpcf.core.regression.projection import combined
from xpcf.core.regression.solver import Solution, Solver
from xpcf.core.spectrum import MIN_DOF

# An outcome seems to act on the treatment if it jumps with a push by so many standard errors, and
# then falls back by so many. Where nothing acts, about 1% of outcomes do both.
JUMP, FALL = 2.5, 2.0
# It is tested only if a push leaves this much in the treatment, clear of it. Less would leave an
# interval twenty times too wide to be of use, as with the monthly NAO.
STAYS = 0.1
# Controls follow the season if more than this share of an instrument is made within it.
WITHIN = 0.5


@dataclass(frozen=True)
class Pushing:
    """How the pushes are found, for any cells.

    Attributes
    ----------
    event : Event
    local : LocalProjection
        At the event's steps.
    inside : ndarray, shape (0 or 1, steps)
        The steps of a season, if the coefficients of the past are their own there.
    now : ndarray of int, or None
        Where the outcome lies in a cell's record at each step, if it is to be tested there.
    suspects : Suspects or None
    """

    event: Event
    local: LocalProjection
    inside: Floats
    now: Ints | None = None
    suspects: Suspects | None = None

    @classmethod
    def of(cls, event: Event, local: LocalProjection) -> "Pushing":
        """Measure the event that a regression leaves."""
        design, x = local.design, local.treatments[local.design.rows]
        event = event.measured(design, Solver.of(design, x).weights[0])
        sizes, line = np.sum(event.course**2, axis=0), event.steps
        if event.phase is None or sizes[: event.length].sum() <= WITHIN * sizes.sum():
            return cls(event, local, np.empty((0, len(line.places))))
        # Pushes are unrelated to the past over the whole year, but by chance less so in a season.
        ends = event.ends.waves(np.ones(len(event.ends.places)))
        inside = line.values(ends * line.weighing(np.ones(event.length)).conj()).round()
        foretold = np.c_[np.ones(len(x)), event.series.T[design.rows] - design.residuals(x)]
        design = design.adding(inside[design.rows, None] * foretold)
        return cls(event, replace(local, design=design), inside[None])

    def of_cells(self, records: Floats, present: Bools) -> "Pushes | None":
        """Return the pushes given each cell's past, and as much of the field as it needs."""
        local, now, suspects = self.local, self.now, self.suspects
        if not (usable := local.usable(present)).any():
            return None
        own = [records.take(local.earlier[:1], axis=1) * each for each in self.inside]
        solver, further = local.solver(records, usable, *own), np.empty((len(records), 0, 0))
        if suspects:
            rest, rows = records[:, suspects.places], solver.projection.design.rows
            if now is not None:
                rest[:, rows], rest[:, ~rows] = solver.residuals(rest[:, rows]), 0
            further = suspects.admitted(rest * present[:, suspects.places])
            solver = local.solver(records, usable, *own, further) if further.size else solver
        pushes = Pushes(self.event, solver, np.count_nonzero(further, axis=(1, 2))[:, None] > 0)
        if now is not None:
            pushes.guard(records[:, now], present[:, now])
        return pushes


@dataclass(frozen=True)
class Sample:
    """The samples of an event at one lag, for some cells.

    Attributes
    ----------
    treatments, outcome : ndarray, shape (cells, p, samples) and (cells, samples)
        What is `left` of them. There is a treatment for each group.
    known : ndarray of bool
        Where the outcome has values.
    ahead : int
        Steps from the treatment's last to the outcome's first.
    design : Design
        The controls of the samples.
    """

    treatments: Floats
    outcome: Floats
    known: Bools
    ahead: int
    design: Design

    def left(self, values: Floats) -> Floats:
        """Return what the controls leave of series like the treatments, and 0 in the gaps."""
        return left_of(self.design, self.known, values)[0]


class Instrument(NamedTuple):
    """Which pushes are ``followed``, their `Line.weighing`, and their sums at the samples."""

    followed: Bools
    weighing: Any
    values: Floats


class Pushes:
    """The pushes of each treatment for some cells, which are the weights of their ``solver``.

    Attributes
    ----------
    course : ndarray, shape (cells, p, reach)
        What a push adds to the sample that ends 0, 1, ... steps later.
    lasts : ndarray of int, shape (cells, p)
        The steps after a push through which the treatment has not faded.
    admitted, guarded : ndarray of bool
        Whether a cell is adjusted for more of the field, and seems to act on each treatment.
    """

    def __init__(self, event: Event, solver: Solver, admitted: Bools) -> None:
        self.event, self.solver, self.rows = event, solver, solver.projection.design.rows
        self.line = event.steps.take(self.rows)
        self.waves = self.line.waves(solver.weights)
        self.course, self.lasts = event.follow(self.waves)
        self.admitted, self.guarded = admitted, np.zeros_like(admitted)

    def guard(self, outcome: Floats, present: Bools) -> None:
        """Test whether an outcome, at the event's steps, acts on each treatment within a step.

        The sign is that it jumps with a push, and does not stay with the treatment.
        """
        event, weights = self.event, self.solver.weights
        series, places = event.series * present[:, None], self.line.places
        inverse, jump = two_stage(weights, series[..., self.rows], outcome[:, self.rows])
        rest = event.steps.lay(outcome - combined(jump[:, None], series)[:, 0])
        now, after = (self.solver(rest[:, places + step]) for step in (0, 1))
        errors = combined(inverse, now.influence)
        stays = weights @ event.steps.lay(series)[..., places + 1].mT
        fall = replace(after, influence=after.influence - combined(stays, errors)).estimate
        jumps = np.abs(jump) > JUMP * np.linalg.norm(errors, axis=-1)
        falls = -np.sign(jump) * fall.value > FALL * fall.stderr
        clear = np.vecdot(weights, event.steps.lay(event.series)[:, places + CLEAR])
        self.guarded = jumps & falls & (self.lasts > 0) & (clear >= STAYS)

    def followed(self, ahead: int) -> Bools:
        """Say which pushes count, if the outcome starts ``ahead`` steps after a sample's end.

        An outcome that comes first is reached by as many pushes as any other. One that is
        `guarded` keeps clear of the latest (Frankignoul et al. 1998).
        """
        event, back = self.event, np.arange(self.event.reach)
        nearest = np.where(self.guarded, CLEAR - ahead, 0)[..., None]
        earliest = self.lasts[..., None] + max(event.length - 1, -ahead)
        return (nearest <= back) & (back <= np.maximum(earliest, nearest))

    @cached_property
    def reached(self) -> Bools:
        """Which samples have a push within them, for each cell or for all."""
        event, pushed = self.event, self.line.waves(self.solver.projection.present)
        return event.ends.values(pushed * self.line.weighing(np.ones(event.length))) > 0.5

    def met(self, known: Bools) -> Floats:
        """Count, by group, the ``known`` samples with a push 0, 1, ... steps before their end."""
        event, pushed = self.event, self.line.waves(self.solver.projection.present[:, None])
        return self.line.lagged(
            pushed, event.ends.waves(known[:, None] & event.groups), event.reach
        ).round()

    def instrument(self, ahead: int) -> Instrument:
        """Return what the pushes make of the treatments, for an outcome so far ``ahead``."""
        event, followed = self.event, self.followed(ahead)
        weighing = event.unbiased(self.course * followed, ahead)
        return Instrument(
            followed, weighing, event.by_group(event.ends.values(self.waves * weighing))
        )

    def response(self, sample: Sample, instrument: Instrument) -> Solution:
        """Regress an outcome on the treatments, in two stages.

        The influence is that of each push; see `Event.with_memory`.
        """
        event, line, (followed, weighing, instruments) = self.event, self.line, instrument
        inverse, value = two_stage(instruments, sample.treatments, sample.outcome)
        rest = sample.outcome[:, None] - combined(value[:, None], sample.treatments)
        rest, moments = event.ends.waves(event.by_group(rest)), []
        for i, group in np.ndindex(followed.shape[1], len(event.groups)):
            # Each push meets the later residuals, and also sways the course that weighs the others.
            swayed = line.lagged(self.waves[:, i], rest[:, group], event.reach) * followed[:, i]
            later = weighing[:, i].conj() * rest[:, group]
            later += line.weighing(swayed).conj() * event.target[i]
            moments.append(self.solver(line.values(later))[:, i])
        influence = combined(inverse, np.stack([each.influence for each in moments], axis=1))
        dof = np.stack([each.dof for each in moments], axis=1)
        met = np.max(self.met(sample.known)[:, None] * followed[:, :, None], axis=-1)
        valid = (self.solver.valid[..., None] & (met >= MIN_DOF)).reshape(len(value), -1)
        return Solution(np.where(valid, value, np.nan), dof, influence).among(self.rows)


def two_stage(instruments: Floats, treatments: Floats, outcome: Floats) -> tuple[Floats, Floats]:
    """Return the inverse of the instruments' products with the treatments, and the slopes.

    There is one instrument to each treatment, and one that is empty gives 0.
    """
    products = instruments @ treatments.mT
    sizes = np.abs(np.einsum("gii->gi", products))[..., None] ** 0.5
    scale = np.divide(1, sizes * sizes.mT, out=np.zeros_like(products), where=sizes * sizes.mT > 0)
    inverse = np.linalg.inv(products * scale + 1e-12 * np.eye(products.shape[1])) * scale
    return inverse, np.vecdot(inverse, np.vecdot(instruments, outcome[:, None])[:, None])
