"""Ways to average an array over each year's season, and what each does about gaps.

An `Average` takes NumPy or dask values with time first, the samples of each season, and the month
of every sample. It returns a row for each season.
"""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any

import dask
import dask.array as da
import numpy as np

from xpcf.core.arrays import Ints

Average = Callable[[Any, list[Ints], Ints], Any]


def strict(values: Any, rows: list[Ints], months: Ints) -> Any:
    """Give NaN to a cell's season with any gap."""
    return _by_season(values, rows, _mean)


def marking(values: Any, rows: list[Ints], months: Ints, *, most: float) -> Any:
    """Do as `strict`, but give infinity where the gaps take no more than the share ``most``."""
    return _by_season(values, rows, partial(_marked_mean, most=most))


def across_gaps(
    values: Any,
    rows: list[Ints],
    months: Ints,
    *,
    most: float,
    cells: tuple[int, ...],
    scheduler: Any,
) -> Any:
    """Where `marking` gives infinity, fill each gap with its cell's mean for that calendar month.

    A season stays incomplete if one of its steps is empty along all the axes of ``cells``. Lazy
    values are read once at the call, by dask's ``scheduler``.
    """
    present = np.isfinite(values)
    known = np.where(present, values, 0)
    parts = [[each[months[each] == m] for each in rows] for m in np.unique(months[rows[0]])]
    lengths = np.array([[len(each) for each in part] for part in parts])
    sums, counts = (
        np.stack([_by_season(v, part, _sum) for part in parts]) for v in (known, present)
    )
    cycle = sums.sum(axis=1, keepdims=True) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    whole = _by_season(present.any(axis=cells, keepdims=True), rows, _mean) == 1
    # Reading again once the climatology is known spares holding every month until then.
    (cycle,) = dask.compute(cycle, scheduler=scheduler)
    steps = lengths.reshape(*lengths.shape, *[1] * (values.ndim - 1))
    total, missing = (sums + (steps - counts) * cycle).sum(axis=0), (steps - counts).sum(axis=0)
    steps = steps.sum(axis=0)
    return np.where(whole & _bridged(missing / steps, most), total / steps, np.nan)


def _bridged(missing: Any, most: float) -> Any:
    return (missing <= most) & (missing < 1)


def _mean(values: Any) -> Any:
    return values.mean(axis=0)


def _sum(values: Any) -> Any:
    return values.sum(axis=0, dtype=float)


def _marked_mean(values: Any, most: float) -> Any:
    missing = (~np.isfinite(values)).mean(axis=0)
    return np.where((missing > 0) & _bridged(missing, most), np.inf, _mean(values))


def _by_season(values: Any, rows: list[Ints], reduce: Callable[[Any], Any]) -> Any:
    """Reduce in one task all the seasons that lie within one chunk, to keep the graph small."""
    if not isinstance(values, da.Array):
        return np.stack([reduce(values[each]) for each in rows])
    edges, parts = np.cumsum([0, *values.chunks[0]]), []
    meta = np.empty((0,) * values.ndim)

    def chunks_of(each: Ints) -> list[int]:
        return np.unique(np.searchsorted(edges, each, "right") - 1).tolist()

    for (chunk, *others), seasons in groupby(rows, chunks_of):
        if others:
            parts += [reduce(values[each])[None] for each in seasons]
        else:
            within = [each - edges[chunk] for each in seasons]
            chunks = (len(within),), *values.chunks[1:]
            call = partial(_by_season, rows=within, reduce=reduce)
            parts.append(values.blocks[chunk].map_blocks(call, chunks=chunks, meta=meta))
    return da.concatenate(parts)
