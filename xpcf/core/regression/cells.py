"""Each cell's response to some treatments: adjusted, summed over the lags, and plain.

These are local projections: one regression for each lag, with each cell's own past as controls.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints
from xpcf.core.regression.design import Design
from xpcf.core.regression.projection import Projection
from xpcf.core.regression.solver import Estimate, Solution, solve
from xpcf.core.spectrum import MIN_DOF

KINDS = ("effect", "cumulative", "unadjusted")
# Cells that share their gaps are solved together, if there are this many; in an ensemble, always.
TOGETHER = 8
# Values in one group of cells, so that the work stays in the processor's cache; and fewest cells.
GROUP_VALUES, GROUP_CELLS = 2**16, 32
# A cell whose anomalies are under this share of its size holds only rounding.
ROUNDING = 1e-7


@dataclass(frozen=True)
class LocalProjection:
    """The regression of every cell on some treatments, at each horizon from 0.

    Attributes
    ----------
    design : Design
    treatments : ndarray, shape (n, p)
    later, earlier : ndarray of int, shape (steps, n)
        Where the outcome lies in a cell's record, 0, 1, ... steps after each sample and 1, 2, ...
        steps before it; -1 if nowhere.
    required : int
        A sample needs so many of the earlier values. Its other gaps count as ordinary weather.
    """

    design: Design
    treatments: Floats
    later: Ints
    earlier: Ints
    required: int = 0

    def at(
        self, records: Floats, present: Bools, horizons: Sequence[int]
    ) -> Iterator[tuple[Solution, Ints]]:
        """Yield each horizon's solution and samples. ``records`` are 0 in gaps, and at place -1."""
        has_past = np.logical_and.reduce(present[:, self.earlier[: self.required]], axis=1)
        weights = np.ones((1, 1))
        if self.earlier.size and max(horizons) and has_past.any():
            design, rows, gaps = _on(self.design, has_past)
            own = records.take(self.earlier[:, rows], axis=1)
            weights = Projection.of(design, gaps).lag_weights(max(horizons), own)
        for horizon in horizons:
            usable = has_past & present[:, self.later[horizon]]
            yield self._solve(records, usable, horizon, weights), usable.sum(axis=1)

    def _solve(self, records: Floats, usable: Bools, horizon: int, weights: Floats) -> Solution:
        shape = len(records), self.treatments.shape[1]
        if not usable.any():
            return Solution(np.full(shape, np.nan), np.ones(shape), np.zeros((*shape, 1)))
        design, rows, gaps = _on(self.design, usable)
        # Unlike an index, take keeps each cell's samples together in memory.
        outcome, own = (
            records.take(t[..., rows], axis=1) for t in (self.later[horizon], self.earlier)
        )
        for back, weight in enumerate(weights[1 : horizon + 1], 1):
            outcome += weight[:, None] * records.take(self.later[horizon - back, rows], axis=1)
        present = None if gaps is None else gaps.T
        found = solve(design, self.treatments[rows], outcome.T, own=own.T, present=present)
        spare = design.dof - len(self.earlier) - shape[1] - (~usable[:, rows]).sum(axis=1)
        found = replace(found, value=np.where(spare[:, None] >= MIN_DOF, found.value, np.nan))
        return found.among(rows)


def _on(design: Design, present: Bools) -> tuple[Design, Bools, Bools | None]:
    """Drop the samples that no cell has. Also return those that stay, and any gaps among them."""
    rows = np.logical_or.reduce(present)
    return design.take(rows), rows, present[:, rows] if len(present) > 1 else None


@dataclass(frozen=True)
class Responses:
    """A function from the records of some cells to their responses, for `over_cells`.

    Attributes
    ----------
    baseline : Design
        Along the record.
    adjusted : LocalProjection
    plain : list of LocalProjection
        One for each treatment alone.
    horizons : list of int
        Those that are wanted, in increasing order.
    first : int
        The horizon from which the sums run.
    """

    baseline: Design
    adjusted: LocalProjection
    plain: list[LocalProjection]
    horizons: list[int]
    first: int

    def __call__(self, values: Floats) -> Floats:
        """Return a column of numbers for each column of ``values``; `unpack` names them."""
        records = np.ascontiguousarray(values.T)
        present = ~np.isnan(records)
        found = np.full((len(records), len(self.horizons), 9 * len(self.plain) + 1), np.nan)
        found[..., -1] = 0
        together = 1 if self.baseline.fixed_effects else TOGETHER
        for cells, pattern in _groups(present, self.adjusted.design.basis.shape[1], together):
            found[cells] = self._solve(records[cells], pattern)
        return found.reshape(len(records), -1).T

    def unpack(self, found: Floats) -> tuple[dict[str, Estimate], Ints]:
        """Return estimates of shape (treatments, horizons, cells), and the samples behind them."""
        found = found.reshape(len(self.horizons), -1, found.shape[-1])
        parts = found[:, :-1].reshape(len(found), len(KINDS), 3, len(self.plain), -1)
        parts = parts.transpose(1, 2, 3, 0, 4)
        estimates = {kind: Estimate(*part) for kind, part in zip(KINDS, parts, strict=True)}
        return estimates, found[:, -1].astype(np.int64)

    def _solve(self, records: Floats, present: Bools) -> Floats:
        records = self._anomalies(records, present)
        present = np.pad(present, ((0, 0), (0, 1)))
        plain = [each.at(records, present, self.horizons) for each in self.plain]
        every, total, found = range(self.first, self.horizons[-1] + 1), None, []
        fits = self.adjusted.at(records, present, every)
        for horizon, (fit, count) in zip(every, fits, strict=True):
            total = fit if total is None else total + fit
            if horizon in self.horizons:
                alone = np.concatenate([_numbers(next(each)[0]) for each in plain], axis=2)
                parts = np.hstack([_numbers(fit), _numbers(total), alone]).reshape(len(records), -1)
                found.append(np.column_stack([parts, np.broadcast_to(count, len(records))]))
        return np.stack(found, axis=1)

    def _anomalies(self, records: Floats, present: Bools) -> Floats:
        """Remove each cell's baseline. Gaps are 0, as is a last column for the place -1."""
        records = np.where(present, records, 0)
        size = np.vecdot(records, records)
        records -= present * (records.sum(axis=1) / present.sum(axis=1))[:, None]
        design, rows, gaps = _on(self.baseline, present)
        left = Projection.of(design, gaps).split(records.compress(rows, axis=1)[:, None]).left[:, 0]
        left[np.vecdot(left, left) <= ROUNDING**2 * size] = 0
        anomalies = np.zeros((len(records), len(rows) + 1))
        anomalies[:, np.append(rows, False)] = left
        return anomalies


def _numbers(solution: Solution) -> Floats:
    found = solution.estimate
    return np.stack([found.value, found.stderr, found.dof], axis=1)


def _groups(present: Bools, controls: int, together: int) -> Iterator[tuple[Ints, Bools]]:
    """Yield cells with their gaps, in one row if they share them. Empty cells are left out."""
    packed = np.packbits(present, axis=1)
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, pattern, counts = np.unique(keys, return_inverse=True, return_counts=True)
    seen, size = present.any(axis=1), max(GROUP_VALUES // present.shape[1], GROUP_CELLS)
    for each in np.flatnonzero(counts >= together):
        cells = np.flatnonzero((pattern == each) & seen)
        for start in range(0, len(cells), size):
            yield cells[start : start + size], present[cells[:1]]
    # Each of the others needs a copy of the controls.
    cells, size = np.flatnonzero((counts[pattern] < together) & seen), max(8 * size // controls, 1)
    for start in range(0, len(cells), size):
        yield cells[start : start + size], present[cells[start : start + size]]


def discoveries(pvalues: Floats, rate: float) -> Bools:
    """Mark the cells, along the last axis, that pass Benjamini and Hochberg's rule."""
    ordered = np.sort(pvalues, axis=-1)
    tested = np.maximum(np.count_nonzero(~np.isnan(pvalues), axis=-1, keepdims=True), 1)
    under = ordered <= rate * np.arange(1, pvalues.shape[-1] + 1) / tested
    return pvalues <= np.max(ordered, axis=-1, keepdims=True, where=under, initial=-1)
