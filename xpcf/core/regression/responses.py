"""Each cell's response to some treatments: adjusted, summed over the lags, and plain."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from xpcf.core.arrays import Bools, Floats, Ints
from xpcf.core.fixed_effects import Background
from xpcf.core.regression.projections import Controls, Projected, Projection
from xpcf.core.regression.solver import Estimate

KINDS = ("effect", "cumulative", "unadjusted")
# Cells that share their gaps are solved together, if there are this many; in an ensemble, always.
TOGETHER = 8
# Values in one group of cells, so that the work stays in the processor's cache; and fewest cells.
GROUP_VALUES, GROUP_CELLS = 2**16, 32
# A cell whose anomalies are under this share of its size holds only rounding.
ROUNDING = 1e-7


@dataclass(frozen=True)
class Responses:
    """A function from the records of some cells to their responses, for `over_cells`.

    Attributes
    ----------
    baseline : Background
        Along the record.
    adjusted : Projection
    plain : list of Projection
        One for each treatment alone.
    horizons : list of int
        Those that are wanted, in increasing order.
    first : int
        The horizon from which the sums run.
    """

    baseline: Background
    adjusted: Projection
    plain: list[Projection]
    horizons: list[int]
    first: int

    def __call__(self, values: Floats) -> Floats:
        """Return a column of numbers for each column of ``values``; `unpack` names them."""
        records = np.ascontiguousarray(values.T)
        present = ~np.isnan(records)
        found = np.full((len(records), len(self.horizons), 9 * len(self.plain) + 1), np.nan)
        found[..., -1] = 0
        together = 1 if self.baseline.absorbed else TOGETHER
        for cells, pattern in _groups(present, self.adjusted.samples.controls.shape[1], together):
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
        records = np.where(present, records, 0)
        size = np.sqrt(np.vecdot(records, records))[:, None]
        records -= present * (records.sum(axis=1) / present.sum(axis=1))[:, None]
        baseline = Controls(self.baseline.basis, present, self.baseline.absorbed)
        anomalies = baseline.remove(records[:, None])[:, 0]
        scale = np.sqrt(np.vecdot(anomalies, anomalies))[:, None]
        # The last column is where a position of -1 points.
        record = np.zeros((len(records), records.shape[1] + 1))
        np.divide(anomalies, scale, out=record[:, :-1], where=scale > ROUNDING * size)
        present = np.pad(present, ((0, 0), (0, 1)))

        def numbers(model: Projection, fit: Projected) -> Floats:
            found = model.estimate(fit)
            return np.stack([scale * found.value, scale * found.stderr, found.dof], axis=1)

        plain = [map(partial(numbers, m), m.at(record, present, self.horizons)) for m in self.plain]
        found = []
        for fit, total in self._with_sums(record, present):
            parts = [numbers(self.adjusted, fit)]
            parts.append(parts[0] if total is fit else numbers(self.adjusted, total))
            parts.append(np.concatenate([next(each) for each in plain], axis=2))
            count = np.broadcast_to(fit.count, scale.shape)
            found.append(np.hstack([*(part.reshape(len(record), -1) for part in parts), count]))
        return np.stack(found, axis=1)

    def _with_sums(self, record: Floats, present: Bools) -> Iterator[tuple[Projected, Projected]]:
        """Yield each wanted fit, and its sum with those of all the horizons before it."""
        every = range(self.first, self.horizons[-1] + 1)
        fits = self.adjusted.at(record, present, every)
        total = fit = next(fits)
        influence = fit.influence if len(every) > 1 else np.empty(0)
        for horizon in every:
            if horizon > self.first:
                fit = next(fits)
                influence += fit.influence
                total = replace(
                    fit,
                    value=total.value + fit.value,
                    variance=np.vecdot(influence, influence),
                    dof=np.minimum(total.dof, fit.dof),
                    residuals=total.residuals + fit.residuals,
                )
            if horizon in self.horizons:
                yield fit, total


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
