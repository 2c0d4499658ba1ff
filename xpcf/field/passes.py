"""The reads of one variable: scan it, sketch it with gaps filled, map it, apply patterns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add, getitem
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.task_spec import TaskRef

from xpcf.core.arrays import Floats, Ints
from xpcf.field import slabs
from xpcf.field.hashing import Hashing
from xpcf.field.layout import Batch, Source, Strip, assemble
from xpcf.field.scheduling import Pass
from xpcf.field.slabs import Ranges, Watch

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
    """What one read shows of a variable's values. See `slabs.scan` for ``by_step``."""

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


@dataclass(frozen=True)
class Rows:
    """A row of ``values`` for each sample, and how many of the cells behind it were ``missing``."""

    values: Floats
    missing: Floats


@dataclass(frozen=True)
class Reader:
    """The samples of a variable that are wanted.

    Attributes
    ----------
    source : Source
    positions : ndarray of int
        Where each sample lies on the source's first axis.
    season : ndarray of int
        The season of each sample, from 0; gaps are filled with a cell's mean in that season.
    progress : bool or None
        Show a bar always, never, or on long work.
    """

    source: Source
    positions: Ints
    season: Ints
    progress: bool | None

    def reading(self, data: da.Array) -> "Reader":
        """Read the same samples and cells from another array."""
        return replace(self, source=replace(self.source, data=data))

    def scan_graph(self, hashing: Hashing | None) -> tuple[Pass, list[TaskRef]]:
        """Build the first pass. Its outputs are any sketches, then the parts of a `Scan`."""
        source = self.source
        work = Pass(source, self.positions, "checking" if hashing is None else "sketching")
        watched = watched_cells(source, len(self.positions))
        numbering = work.share((source.order, watched))
        shared = work.share(hashing)
        by_strip = [
            (
                work.task(watch, numbering, strip),
                None if hashing is None else work.task(Hashing.matrix, shared, strip),
            )
            for strip in work.strips
        ]
        reads = [
            [work.read(slabs.scan, b, s, *arguments) for s, arguments in enumerate(by_strip)]
            for b in range(len(work.batches))
        ]
        sketches = [work.tree(add, _pick(work, batch, 0)) for batch in reads if hashing is not None]
        steps = [work.tree(add, _pick(work, batch, 2)) for batch in reads]
        ranges = [work.tree(Ranges.merge, _pick(work, s, 1)) for s in zip(*reads, strict=True)]
        return work, sketches + steps + ranges

    def sketch(self, hashing: Hashing) -> tuple[Rows, Scan]:
        """Return the sketch, with gaps as 0, and what the same read shows of the values."""
        work, outputs = self.scan_graph(hashing)
        results = work.run(outputs, self.progress)
        return _stack(work, results), Scan.collect(work.batches, work.strips, *results)

    def scan(self) -> Scan:
        """Return what one read shows of the values."""
        work, outputs = self.scan_graph(None)
        return Scan.collect(work.batches, work.strips, *work.run(outputs, self.progress))

    def lazy_scan(self) -> Delayed:
        """Return `scan` as a dask object, without reading anything."""
        work, outputs = self.scan_graph(None)
        return work.delayed(work.task(partial(Scan.collect, work.batches, work.strips), *outputs))

    def sketch_filled(self, hashing: Hashing, seasons: int) -> tuple[Rows, Floats]:
        """Return the sketch with gaps filled, and the seasonal means that fill them.

        The means are known only at the end, so each task leaves a bit mask of its gaps behind.
        """
        work = Pass(self.source, self.positions, "filling gaps")
        shared = work.share(hashing)
        patched: list[list[TaskRef]] = [[] for _ in work.batches]
        means = []
        for s, strip in enumerate(work.strips):
            matrix = work.task(Hashing.matrix, shared, strip)
            reads = [
                work.read(slabs.sketch_with_gaps, b, s, matrix, self.season[batch.samples], seasons)
                for b, batch in enumerate(work.batches)
            ]
            means.append(work.task(slabs.seasonal_means, work.tree(add, _pick(work, reads, 1))))
            pieces = zip(_pick(work, reads, 0), _pick(work, reads, 2), strict=True)
            for parts, batch, (sketch, gaps) in zip(patched, work.batches, pieces, strict=True):
                season = self.season[batch.samples]
                parts.append(work.task(slabs.patch, sketch, gaps, matrix, means[-1], season))
        results = work.run([work.tree(add, parts) for parts in patched] + means, self.progress)
        return _stack(work, results), assemble(work.strips, results)

    def maps_graph(
        self, series: np.ndarray, reference: np.ndarray, means: Floats | None
    ) -> tuple[Pass, list[TaskRef]]:
        """Build the second pass. Its outputs are the maps of each strip."""
        work = Pass(self.source, self.positions, "mapping")
        by_batch = [
            (work.share(series[batch.samples]), self.season[batch.samples])
            for batch in work.batches
        ]
        outputs = []
        for s, strip in enumerate(work.strips):
            base = work.share(strip.take_rows(reference[None])[0])
            fill = None if means is None else work.share(strip.take_rows(np.nan_to_num(means)))
            reads = [
                work.read(slabs.project, b, s, *arguments, base, fill)
                for b, arguments in enumerate(by_batch)
            ]
            outputs.append(work.tree(add, reads))
        return work, outputs

    def maps(self, series: np.ndarray, reference: np.ndarray, means: Floats | None) -> np.ndarray:
        """Return ``series.T @ (field - reference)``, in the precision of ``series``."""
        work, outputs = self.maps_graph(series, reference, means)
        return assemble(work.strips, work.run(outputs, self.progress))

    def scores(self, patterns: Floats, means: Floats | None) -> Rows:
        """Return ``field @ patterns.T``."""
        work = Pass(self.source, self.positions, "projecting")
        by_strip = [
            (
                work.share(strip.take_rows(patterns)),
                None if means is None else work.share(strip.take_rows(means)),
            )
            for strip in work.strips
        ]
        outputs = []
        for b, batch in enumerate(work.batches):
            season = self.season[batch.samples]
            reads = [
                work.read(slabs.contract, b, s, part, season, fill)
                for s, (part, fill) in enumerate(by_strip)
            ]
            outputs.append(work.tree(add, reads))
        return _stack(work, work.run(outputs, self.progress))


def _pick(work: Pass, reads: Sequence[TaskRef], item: int) -> list[TaskRef]:
    return [work.task(getitem, read, item) for read in reads]


def _stack(work: Pass, results: list[Floats]) -> Rows:
    """Move the leading results, one for each batch, into the order of the samples."""
    samples = sum(len(batch.samples) for batch in work.batches)
    rows = Rows(np.empty((samples, results[0].shape[1] - 1)), np.empty(samples))
    for batch in work.batches:
        part = results.pop(0)
        rows.values[batch.samples], rows.missing[batch.samples] = part[:, :-1], part[:, -1]
    return rows
