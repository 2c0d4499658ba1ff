"""Local projections: one regression for each lag, with each cell's own past among the controls.

A cell's record is a row that is 0 in its gaps, and in a last place, -1, that stands for nowhere.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints, Subsets, as_index, picked, placed
from xpcf.core.regression.design import Design
from xpcf.core.regression.projection import Projection
from xpcf.core.regression.solver import Solution, Solver
from xpcf.core.spectrum import MIN_DOF


@dataclass(frozen=True)
class Horizon:
    """One lag, at the samples of an event.

    Attributes
    ----------
    ahead : int
        Steps from the treatment's last to the outcome's first.
    places : ndarray of int
        Where the outcome lies in a cell's record.
    back : ndarray of int
        For each place in the record, the one that lies this lag before it.
    treatments : ndarray, shape (p, samples)
        Their own anomalies so much later, or NaN.
    """

    ahead: int
    places: Ints
    back: Ints
    treatments: Floats


@dataclass(frozen=True)
class LocalProjection:
    """The regression of every cell on some treatments.

    Attributes
    ----------
    design : Design
    treatments : ndarray, shape (n, p)
        At all of a study's samples, as are the places below.
    earlier : ndarray of int, shape (steps, n)
        Where the outcome lies in a cell's record, 1, 2, ... steps before each sample.
    required : int
        A sample needs so many of the earlier values. Its other gaps count as ordinary weather.
    """

    design: Design
    treatments: Floats
    earlier: Ints
    required: int = 0
    _shared: Subsets = field(default_factory=Subsets, init=False, repr=False, compare=False)

    def usable(self, present: Bools) -> Bools:
        """Say which samples the design has, and each cell's past."""
        has_past = np.logical_and.reduce(present[:, self.earlier[: self.required]], axis=1)
        return has_past & self.design.rows

    def solver(self, records: Floats, usable: Bools, *further: Floats) -> Solver:
        """Factor the regression on the ``usable`` samples, with any ``further`` own controls."""
        if self.earlier.size or further or len(usable) > 1:
            return self._solver(records, usable, *further)
        return self._shared.made(
            usable, 8 * self.treatments.size, lambda: self._solver(records, usable)
        )

    def _solver(self, records: Floats, usable: Bools, *further: Floats) -> Solver:
        design, gaps = on(self.design, usable[:, self.design.rows])
        # Unlike an index, take keeps each cell's samples together in memory.
        own = records.take(self.earlier[:, design.rows], axis=1)
        if further:
            own = np.hstack([own, *(each.compress(design.rows, -1) for each in further)])
        solver = Solver.of(design, self.treatments[design.rows], own=own, present=gaps)
        spare = design.dof - own.shape[1] - (~usable[:, design.rows]).sum(axis=1, keepdims=True)
        solver.valid = solver.valid & (spare - self.treatments.shape[1] >= MIN_DOF)
        return solver

    def at(
        self,
        records: Floats,
        present: Bools,
        horizons: Mapping[int, Horizon],
        solver: Solver | None = None,
    ) -> Iterator[Solution]:
        """Yield each horizon's solution. Any ``solver`` is that of all the `usable` samples.

        With a past among the controls, the ``horizons`` must include all from 0 up.
        """
        held = has_past = self.usable(present)
        weights, corrected = np.ones((1, 1)), records
        if self.earlier.size and has_past.any():
            solver = solver or self.solver(records, has_past)
            own = solver.x.left[:, self.treatments.shape[1] :]
            weights = solver.projection.lag_weights(max(horizons), own)
        for number, horizon in horizons.items():
            if 0 < number < len(weights):
                before = records.take(horizon.back, axis=1)
                corrected = corrected + weights[number, :, None] * before
            if not (usable := has_past & present[:, horizon.places]).any():
                yield Solution.unknown(len(records), self.treatments.shape[1])
                continue
            if solver is None or (usable != held).any():
                solver = self._fewer(solver, held, usable) or self.solver(records, usable)
                held = usable
            rows = solver.projection.design.rows
            yield solver(corrected.take(horizon.places[rows], axis=1)).among(rows)

    def _fewer(self, solver: Solver | None, held: Bools, usable: Bools) -> Solver | None:
        """Go on from the last horizon's solver, if all cells have lost one more sample."""
        (changed,) = np.nonzero((usable != held).ravel())
        if not (solver and self.earlier.size and len(usable) == len(changed) == 1):
            return None
        if usable[0, changed[0]] or (solver.samples - solver.used <= MIN_DOF + 1).any():
            return None
        return solver.without(int(solver.projection.design.rows[: changed[0]].sum()))


def on(design: Design, present: Bools) -> tuple[Design, Bools | None]:
    """Drop the samples that no cell has. Also return any gaps among those that stay."""
    rows = np.logical_or.reduce(present)
    return design.take(rows), present[:, rows] if len(present) > 1 else None


def left_of(design: Design, present: Bools, *groups: Floats) -> list[Floats]:
    """Return what a design leaves of groups of shape (series, k, samples), with 0 in the gaps."""
    projection = Projection.of(*on(design, present))
    rows = as_index(np.flatnonzero(present.any(axis=0)))
    lefts = (projection.split(picked(group, rows)).left for group in groups)
    return [placed(left, rows, present.shape[1]) for left in lefts]
