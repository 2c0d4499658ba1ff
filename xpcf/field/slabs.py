"""The arithmetic of the passes on one task's blocks, in slabs that fit the processor's cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from xpcf.core.arrays import SLAB, Bools, Floats, Ints

Matrices = Sequence[np.ndarray]


@dataclass(frozen=True)
class Ranges:
    """Each cell's least and greatest value, and how often it is missing."""

    low: np.ndarray
    high: np.ndarray
    missing: np.ndarray

    def merge(self, other: "Ranges") -> "Ranges":
        """Combine the ranges of two stretches of time."""
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return Ranges(low, high, self.missing + other.missing)


@dataclass(frozen=True)
class Watch:
    """What to keep of each step in one strip.

    Attributes
    ----------
    cells, columns : ndarray of int
        The watched cells, and their places among those of the whole grid.
    width : int
        The number of watched cells in the whole grid.
    """

    cells: Ints
    columns: Ints
    width: int


def scan(
    matrices: Matrices, watch: Watch, hashing: sparse.csc_array | None
) -> tuple[Floats | None, Ranges, np.ndarray]:
    """Return the sketch, if there is a ``hashing``, each cell's range, and a row for each step.

    The row holds the watched cells, then the number of gaps. The rows of two strips add up.
    """
    steps, cells, dtype = sum(map(len, matrices)), matrices[0].shape[1], matrices[0].dtype
    low, high = np.full((2, cells), np.nan, dtype)
    missing = np.zeros(cells, np.int32)
    by_step = np.zeros((steps, watch.width + 1), dtype)
    sketch = None if hashing is None else np.zeros((steps, hashing.shape[0] + 1))
    for rows, slab in _row_slabs(matrices):
        if (absent := _absent(slab)) is not None:
            missing += absent.sum(axis=0, dtype=np.int32)
            by_step[rows, -1] = np.count_nonzero(absent, axis=1)
            slab = np.where(absent, np.nan, slab)
        np.fmin(low, slab[0] if len(slab) == 1 else np.fmin.reduce(slab), out=low)
        np.fmax(high, slab[0] if len(slab) == 1 else np.fmax.reduce(slab), out=high)
        by_step[rows, watch.columns] = slab[:, watch.cells]
        if hashing is not None and sketch is not None:
            if absent is not None:
                slab[absent] = 0
            _sketch_into(sketch[rows], slab, absent, hashing)
    return sketch, Ranges(low, high, missing), by_step


def _sketch_into(
    sketch: Floats, slab: np.ndarray, absent: Bools | None, hashing: sparse.csc_array
) -> None:
    """Sketch a slab whose gaps are 0, and count those with any weight in the last column."""
    # The product is in float64, so a mean of 5500 costs the anomalies nothing.
    sketch[:, :-1] = (hashing @ slab.T).T
    if absent is not None:
        sketch[:, -1] = np.count_nonzero(absent & (hashing.data != 0), axis=1)


def sketch_with_gaps(
    matrices: Matrices, hashing: sparse.csc_array, season: Ints, seasons: int
) -> tuple[Floats, Floats, np.ndarray]:
    """Return the sketch, sums and counts by season, and where the gaps are."""
    sketch = np.zeros((len(season), hashing.shape[0] + 1))
    totals = np.zeros((2, seasons, hashing.shape[1]))
    gaps = np.zeros((len(season), -(-hashing.shape[1] // 8)), np.uint8)
    for rows, slab in _row_slabs(matrices):
        absent = ~np.isfinite(slab)
        slab = np.where(absent, 0, slab)
        present = np.unique(season[rows])
        totals[:, present] += (present[:, None] == season[rows]) @ np.array([slab, ~absent], float)
        gaps[rows] = np.packbits(absent, axis=1)
        _sketch_into(sketch[rows], slab, absent, hashing)
    return sketch, totals, gaps


def seasonal_means(totals: Floats) -> Floats:
    """Divide sums by counts. A season that a cell never saw takes its overall mean."""
    sums, counts = totals
    with np.errstate(invalid="ignore"):
        return np.where(counts > 0, sums / counts, sums.sum(axis=0) / counts.sum(axis=0))


def patch(
    sketch: Floats, gaps: np.ndarray, hashing: sparse.csc_array, means: Floats, season: Ints
) -> Floats:
    """Add to a sketch the seasonal means that fill its gaps."""
    patched = sketch.copy()
    for rows, packed in _row_slabs([gaps], SLAB // 8):
        absent = np.unpackbits(packed, axis=1, count=hashing.shape[1])
        patched[rows, :-1] += (hashing @ np.nan_to_num(absent * means[season[rows]]).T).T
    return patched


def project(
    matrices: Matrices,
    series: np.ndarray,
    season: Ints,
    reference: np.ndarray,
    means: Floats | None,
) -> np.ndarray:
    """Return ``series.T @ (field - reference)``, with gaps filled from ``means`` if given."""
    maps = np.empty((series.shape[1], len(reference)), series.dtype)
    width = max(SLAB // len(series), 64)
    for start in range(0, len(reference), width):
        cells = slice(start, start + width)
        slab = np.concatenate([matrix[:, cells] for matrix in matrices])
        absent = _absent(slab)
        slab = slab.astype(series.dtype, copy=False)
        if absent is not None:
            fill = reference[cells] if means is None else means[season, cells]
            np.copyto(slab, fill, where=absent, casting="same_kind")
        slab -= reference[cells]
        np.matmul(series.T, slab, out=maps[:, cells])
    return maps


def contract(matrices: Matrices, patterns: Floats, season: Ints, means: Floats | None) -> Floats:
    """Return ``field @ patterns.T``, and in a last column how many of their cells were missing."""
    used = (patterns != 0).any(axis=0)
    scores = np.zeros((len(season), len(patterns) + 1))
    for rows, slab in _row_slabs(matrices):
        absent = _absent(slab)
        if absent is not None:
            scores[rows, -1] = np.count_nonzero(absent & used, axis=1)
            slab = np.where(absent, np.nan if means is None else means[season[rows]], slab)
        scores[rows, :-1] = np.where(used, slab, 0) @ patterns.T
    return scores


def _row_slabs(matrices: Matrices, size: int = SLAB) -> Iterator[tuple[slice, np.ndarray]]:
    done = 0
    for matrix in matrices:
        height = max(size // matrix.shape[1], 1)
        for start in range(0, len(matrix), height):
            slab = matrix[start : start + height]
            yield slice(done, done + len(slab)), slab
            done += len(slab)


def as_floats(block: np.ndarray, least: type = np.float32, copy: bool = False) -> np.ndarray:
    """Return a block in at least the precision ``least``, with NaN where it is masked."""
    return np.ma.filled(block.astype(np.result_type(block.dtype, least), copy=copy), np.nan)


def _absent(slab: np.ndarray) -> Bools | None:
    present = np.isfinite(slab)
    return None if present.all() else ~present
