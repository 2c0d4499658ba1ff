"""Gather, during a read, the little that a variable's values are judged by."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xpcf.core.arrays import Ints
from xpcf.core.damage import Evidence
from xpcf.field.blocks import Ranges, Watch
from xpcf.field.layout import Batch, Source, Strip, assemble

# Cells whose whole series are kept: enough to meet a tile of a fiftieth of the grid, fewer in a
# long record, and some on every level.
MAX_WATCHED, MAX_WATCHED_VALUES, MIN_WATCHED = 256, 2**20, 16


def watched_cells(source: Source, steps: int) -> Ints:
    """Return the numbers of the cells to keep whole, which are the same on each level."""
    size = source.cells // source.levels
    count = max(min(MAX_WATCHED, MAX_WATCHED_VALUES // steps) // source.levels, MIN_WATCHED)
    # Multiples of the golden ratio spread evenly, and never line up with the rows of a grid.
    spread = np.arange(count) * (1 + math.sqrt(5)) / 2 % 1
    within = np.arange(size) if size <= count else np.unique((spread * size).astype(np.int64))
    return (size * np.arange(source.levels)[:, None] + within).ravel()


def watch(numbering: tuple[tuple[Ints, ...], Ints], strip: Strip) -> Watch:
    """Find the watched cells in one strip."""
    order, watched = numbering
    index = np.sum([strip.take(axis) for axis in order], axis=0)
    cells = np.flatnonzero(np.isin(index, watched))
    return Watch(cells, np.searchsorted(watched, index[cells]), len(watched))


@dataclass(frozen=True)
class Scan:
    """What one read shows of a variable's values. See `blocks.scan` for ``by_step``."""

    ranges: Ranges
    by_step: np.ndarray

    @classmethod
    def collect(cls, batches: Sequence[Batch], strips: Sequence[Strip], *parts: Any) -> "Scan":
        """Join the rows of each batch and the ranges of each strip, which come in that order."""
        samples = np.concatenate([batch.samples for batch in batches])
        by_step = np.concatenate(parts[: len(batches)])[np.argsort(samples)]
        low, high, missing = (
            assemble(strips, [getattr(ranges, name) for ranges in parts[len(batches) :]])
            for name in ("low", "high", "missing")
        )
        return cls(Ranges(low, high, missing), by_step)

    def evidence(self, level: Ints) -> list[Evidence]:
        """Split by level, given that of each cell."""
        count = int(level.max()) + 1
        samples = np.split(self.by_step[:, :-1], count, axis=1)
        by_cell = np.stack([self.ranges.low, self.ranges.high])
        by_level = np.split(by_cell[:, np.argsort(level, axis=None, kind="stable")], count, axis=1)
        return [Evidence(*parts) for parts in zip(samples, by_level, strict=True)]
