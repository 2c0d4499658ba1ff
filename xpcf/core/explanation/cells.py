"""Each cell's explained part, the skill of that, and the trends of the parts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from xpcf.core.arrays import SLAB, Bools, Floats, Ints, gap_patterns
from xpcf.core.explanation.ridge import Fold, HeldOutRidge
from xpcf.core.explanation.trends import trends
from xpcf.core.fixed_effects import Background
from xpcf.core.regression.cells import ROUNDING
from xpcf.core.regression.solver import Estimate
from xpcf.core.spectrum import MIN_DOF

PARTS = ("total", "explained", "residual")
# The number of samples, the times of the first and the last, and the skill.
FACTS = ("counts", "first", "last", "skill")
# A cell with up to this share of gaps takes them for ordinary weather. Others are learnt from their
# own samples, which takes far longer.
FEW_GAPS = 0.1


@dataclass(frozen=True)
class Samples:
    """The steps or seasons on which skill and trends are judged.

    Attributes
    ----------
    background, level : Background
        With the smooth trend, and without any.
    time : ndarray
    years : ndarray of int
    average : callable or None
        What makes them of the steps.
    """

    background: Background
    level: Background
    time: Floats
    years: Ints
    average: Callable[[Floats], Floats] | None

    def trends_of(self, columns: Floats) -> Floats:
        """Return the trends of columns along the steps, which share their gaps."""
        columns = self.average(columns) if self.average else columns
        if (rows := ~np.isnan(columns[:, 0])).sum() < MIN_DOF:
            return np.zeros(columns.shape[1])
        time = self.level.take(rows).remove(self.time[rows])
        return time @ columns[rows] / (time @ time).clip(np.finfo(float).tiny)

    def judge(self, outcomes: Floats, explained: Floats, link: Floats) -> Floats:
        """Return rows of the `FACTS`, and then the three numbers of each part's trend.

        ``link`` is the variance that errors in the slopes add to the trends of the two parts.
        """
        if self.average:
            outcomes, explained = self.average(outcomes), self.average(explained)
        found = np.full((len(FACTS) + 3 * len(PARTS), outcomes.shape[1]), np.nan)
        for rows, cells in _by_gaps(~np.isnan(explained), self.background):
            y, fitted = (each[np.ix_(rows, cells)] for each in (outcomes, explained))
            background, level = self.background.take(rows), self.level.take(rows)
            whole, left = (np.sum(background.remove(each) ** 2, axis=0) for each in (y, y - fitted))
            constant = cells[whole <= ROUNDING**2 * np.sum(y**2, axis=0)]
            found[:3, cells] = np.c_[[rows.sum(), self.time[rows].min(), self.time[rows].max()]]
            found[3, cells] = 1 - left / whole.clip(np.finfo(float).tiny)
            time, y, fitted = (level.remove(each) for each in (self.time[rows], y, fitted))
            for i, part in enumerate((y, fitted, y - fitted)):
                trend = trends(time, part, self.years[rows])
                stderr = np.sqrt(trend.stderr**2 + link[cells] * (PARTS[i] != "total"))
                start = len(FACTS) + 3 * i
                found[start : start + 3, cells] = trend.value, stderr, trend.dof
            found[3:, constant] = np.nan
        return found


@dataclass(frozen=True)
class Explanation:
    """A function from the records of some cells to their `Samples.judge`, for `over_cells`.

    Attributes
    ----------
    ridge : HeldOutRidge
    folds : list of Fold
        For cells that have few gaps.
    trends : ndarray
        Those of the predictors.
    background, level : Background
        Of the steps, as in `Samples`.
    samples : Samples
    whole : bool
        Whether the explained values follow.
    """

    ridge: HeldOutRidge
    folds: list[Fold]
    trends: Floats
    background: Background
    level: Background
    samples: Samples
    whole: bool

    def __call__(self, values: Floats) -> Floats:
        """Return a column of numbers for each column of ``values``; `unpack` names them."""
        explained, link = self._fit(values)
        return np.vstack([self.samples.judge(values, explained, link), *[explained] * self.whole])

    @staticmethod
    def unpack(found: Floats) -> tuple[dict[str, Floats], Estimate, Floats]:
        """Return the `FACTS`, the trends of the `PARTS`, and any explained values."""
        facts, parts, explained = np.split(found, np.cumsum([len(FACTS), 3 * len(PARTS)]))
        trends = Estimate(*(parts[i::3] for i in range(3)))
        return dict(zip(FACTS, facts, strict=True)), trends, explained

    def explained(self, values: Floats) -> Floats:
        """Return the explained part of each column; NaN where it is missing, or too short."""
        width = max(SLAB // len(values), 1)
        starts = range(0, values.shape[1], width)
        return np.hstack([self._fit(values[:, i : i + width])[0] for i in starts])

    def _fit(self, values: Floats) -> tuple[Floats, Floats]:
        present, anomalies = np.isfinite(values), np.full(values.shape, np.nan)
        found, link = np.full(values.shape, np.nan), np.zeros(values.shape[1])
        few = present.mean(axis=0) >= 1 - FEW_GAPS
        for rows, cells in _by_gaps(present, self.background):
            part = values[np.ix_(rows, cells)]
            left = self.background.take(rows).remove(part)
            left *= np.sum(left**2, axis=0) > ROUNDING**2 * np.sum(part**2, axis=0)
            anomalies[:, cells] = 0
            anomalies[np.ix_(rows, cells)] = left
            if not few[cells[0]]:
                # Anomalies are from the mean of the cell's own period.
                own = np.full(self.ridge.predictors.shape, np.nan)
                own[rows] = self.level.take(rows).remove(self.ridge.predictors[rows])
                ridge = replace(self.ridge, predictors=own)
                given = anomalies[:, cells], ridge.folds(rows), self.samples.trends_of(own)
                found[:, cells], link[cells] = ridge.predict(*given)
        few &= ~np.isnan(anomalies[0])
        # Zeros in the gaps would shrink the slopes by their share.
        restored = anomalies[:, few] / present[:, few].mean(axis=0)
        found[:, few], link[few] = self.ridge.predict(restored, self.folds, self.trends)
        return np.where(present, found, np.nan), link


def _by_gaps(present: Bools, background: Background) -> Iterator[tuple[Bools, Ints]]:
    """Yield the samples and the cells of each pattern of gaps that leaves samples enough."""
    first, pattern, _ = gap_patterns(present.T)
    for i, rows in enumerate(present.T[first]):
        if rows.sum() > MIN_DOF and rows.sum() - background.take(rows).rank >= MIN_DOF:
            yield rows, np.flatnonzero(pattern == i)
