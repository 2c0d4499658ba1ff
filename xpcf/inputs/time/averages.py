"""Average an array over each year's season, without the bias that gaps in it would bring."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import compress, groupby
from typing import Any

import dask.array as da
import numpy as np

from xpcf.core.arrays import Bools, Ints

# A season is nearly complete without two weeks of three months, or one month of a year.
MAX_SEASON_GAPS = 0.16
# The seasonal cycle is known at so many points: at each day of one month, or every third of three.
CYCLE_POINTS = 31
# Every note on seasons with gaps has some of these words.
FILLED, TOO_GAPPY = "filled from the seasonal cycle", "left out as incomplete"


@dataclass(frozen=True)
class SeasonSteps:
    """The steps of each year's season, in order, whether or not a record has them.

    Attributes
    ----------
    years : ndarray of int
    rows : list of ndarray
        Where each step lies in the record, or -1.
    quarters : list of ndarray
        The quarter of the day that each falls in; 0 unless steps are shorter than a day.
    """

    years: Ints
    rows: list[Ints]
    quarters: list[Ints]

    @property
    def absent(self) -> np.ndarray:
        """The share of each season that has no time stamp."""
        return np.array([np.mean(rows < 0) for rows in self.rows])

    def take(self, wanted: Bools) -> "SeasonSteps":
        """Keep some of the years."""
        parts = (list(compress(each, wanted)) for each in (self.rows, self.quarters))
        return SeasonSteps(self.years[wanted], *parts)

    def cycles(self) -> list[list[Ints]]:
        """Return each step's place in the seasonal cycle, and in any daily one."""
        points = min(CYCLE_POINTS, *map(len, self.rows))
        places = [np.arange(len(rows)) * points // len(rows) for rows in self.rows]
        return [places, self.quarters] if np.ptp(self.quarters[0]) else [places]


def season_means(
    values: Any, steps: SeasonSteps, most: float = MAX_SEASON_GAPS, gaps: bool = True
) -> tuple[Any, Any]:
    """Return each season's mean, and the share of its steps that is missing, cell by cell.

    ``values`` are a NumPy or dask array with time first, which is read once. The mean is that of
    the anomalies from the cell's own cycle, plus that of the cycle; NaN if more than the share
    ``most`` is missing. It saves work to know that no cell has ``gaps`` at the record's stamps.
    """
    fillable = most * max(map(len, steps.rows)) >= 1 and (gaps or steps.absent.any())
    shift = 0
    for places in steps.cycles() if fillable else [[0 * rows for rows in steps.rows]]:
        sums, counts, lengths = _by_place(values, steps.rows, places)
        seen, length = counts.sum(axis=1, dtype=int), lengths.sum(axis=1)
        means, missing = _ratio(sums.sum(axis=1), seen), 1 - seen / length
        if fillable:
            totals, numbers = sums.sum(axis=0), counts.sum(axis=0, dtype=int)
            level = _ratio(totals.sum(axis=0), numbers.sum(axis=0))
            cycle = _ratio(totals - numbers * level, numbers)
            # This is exactly 0 for a complete season.
            shift += ((lengths / length[:, None] - _ratio(counts, seen[:, None])) * cycle).sum(1)
    return np.where((missing <= most) & (seen > 0), means + shift, np.nan), missing


def gap_notes(filled: int, lost: int = 0) -> list[str]:
    """Say how many seasonal means had gaps, and what became of them."""
    fates = {f"had gaps {FILLED}": filled, f"had to be {TOO_GAPPY}": lost}
    return [f"{n:,} seasonal mean{'s' * (n != 1)} {fate}" for fate, n in fates.items() if n]


def _ratio(total: Any, count: Any) -> Any:
    return total / np.maximum(count, 1)


def _by_place(values: Any, rows: list[Ints], places: list[Ints]) -> tuple[Any, Any, Ints]:
    """Return the sums, the counts and the counts when complete, by year and place in a cycle."""
    points = max(each.max() for each in places) + 1
    groups = [r[p == point] for r, p in zip(rows, places, strict=True) for point in range(points)]
    lengths = np.array([len(each) for each in groups]).reshape(-1, points, *[1] * (values.ndim - 1))
    found = []
    # Counts wait in memory until the cycle is known, so they are kept small.
    for reduce in (_sum, partial(_count, dtype=np.min_scalar_type(lengths.max()))):
        flat = _by_group(values, [each[each >= 0] for each in groups], reduce)
        if isinstance(flat, da.Array) and points > 1:
            flat = flat.rechunk({0: points * max(flat.chunksize[0] // points, 1)}, method="tasks")
        found.append(flat.reshape(-1, points, *values.shape[1:]) if points > 1 else flat[:, None])
    return found[0], found[1], lengths


def _sum(values: Any) -> Any:
    return np.where(np.isfinite(values), values, 0).sum(axis=0, dtype=float)


def _count(values: Any, dtype: np.dtype) -> Any:
    return np.isfinite(values).sum(axis=0, dtype=dtype)


def _by_group(values: Any, groups: list[Ints], reduce: Callable[[Any], Any]) -> Any:
    """Reduce in one task all the groups that lie within one chunk, to keep the graph small."""
    if not isinstance(values, da.Array):
        return np.stack([reduce(values[each]) for each in groups])
    edges, parts = np.cumsum([0, *values.chunks[0]]), []
    meta = np.empty((0,) * values.ndim, reduce(np.empty(0)).dtype)
    # An empty group goes with the chunk of the one before it.
    homes = [np.unique(np.searchsorted(edges, each, "right") - 1).tolist() for each in groups]
    for i, home in enumerate(homes):
        homes[i] = home or (homes[i - 1][-1:] if i else [0])
    for (chunk, *others), run in groupby(range(len(groups)), homes.__getitem__):
        if others:
            parts += [reduce(values[groups[i]])[None] for i in run]
        else:
            within = [groups[i] - edges[chunk] for i in run]
            call = partial(_by_group, groups=within, reduce=reduce)
            chunks = (len(within),), *values.chunks[1:]
            parts.append(values.blocks[chunk].map_blocks(call, chunks=chunks, meta=meta))
    return da.concatenate(parts)
