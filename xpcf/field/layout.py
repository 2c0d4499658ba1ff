"""Group a field's blocks into tasks, as they lie: nothing is rechunked."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import dask.array as da
import numpy as np
from dask.array.core import slices_from_chunks
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from xpcf.core.arrays import Floats, Ints
from xpcf.core.damage import Declared, Screening

# A task returns about twenty maps or one sketch, so it should read at least that much.
BATCH_STEPS, STRIP_CELLS = 20, 16384
TASK_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Source:
    """One variable of the field.

    Attributes
    ----------
    name : str
        For messages.
    data : dask array
        Samples first, then at least one more axis.
    weights : ndarray
        What each cell is multiplied by, NaN to leave it out; broadcasts against the cells.
    order : tuple of ndarray
        One array for each axis of cells. Their broadcast sum numbers the cells in a way that does
        not depend on how the grid happens to be stored, one level after another.
    local : bool
        Whether the data live in this process, and should not be sent to a cluster.
    levels : int
        How many levels the cells make up, all of one size.
    declared : Declared
    label : callable
        Spells a position on the first axis.
    in_memory : bool
        Whether the blocks are views of arrays in this process, and so cost nothing to hold.
    task_bytes : int
        The size at which a task takes no further chunks.
    member : ndarray of int, or None
        In an ensemble, the member at each position on the first axis.
    screening : Screening
    """

    name: str
    data: da.Array
    weights: Floats
    order: tuple[Ints, ...]
    local: bool = False
    levels: int = 1
    declared: Declared = field(default_factory=Declared)
    label: Callable[[int], str] = str
    in_memory: bool = False
    task_bytes: int = TASK_BYTES
    member: Ints | None = None
    screening: Screening = Screening.CODES

    @property
    def cells(self) -> int:
        """The number of cells."""
        return math.prod(self.data.shape[1:])

    @property
    def level(self) -> Ints:
        """The level of each cell; broadcasts against the cells."""
        parts = [axis // (self.cells // self.levels) for axis in self.order]
        return sum((part for part in parts if part.any()), np.zeros((1,) * len(parts), np.int64))


@dataclass(frozen=True)
class Batch:
    """Chunks of time that one task reads, the ``rows`` wanted of each, and their ``samples``."""

    chunks: list[int]
    rows: list[Ints]
    samples: Ints


@dataclass(frozen=True)
class Strip:
    """Tiles of the grid that one task reads, with their cells laid end to end."""

    blocks: list[tuple[int, ...]]
    windows: list[tuple[slice, ...]]
    shape: tuple[int, ...]

    @property
    def cells(self) -> int:
        """The number of cells."""
        return sum(math.prod(span.stop - span.start for span in window) for window in self.windows)

    def take(self, grid: np.ndarray) -> np.ndarray:
        """Pick this strip's cells from an array that broadcasts against the grid."""
        whole = np.broadcast_to(grid, self.shape)
        return np.concatenate([whole[window].ravel() for window in self.windows])

    def take_rows(self, rows: np.ndarray) -> np.ndarray:
        """Pick this strip's cells from an array of shape (rows, cells)."""
        return np.stack([self.take(row.reshape(self.shape)) for row in rows])


def end_to_end(data: da.Array, lead: int) -> tuple[da.Array, Ints]:
    """Merge the first ``lead`` axes within each block, and line the blocks up along one axis.

    Also return where each sample, in the flat order of those axes, then lies. A plain reshape
    would move data between chunks.
    """
    name, graph = f"xpcf-members-{data.name}", {}
    for i, head in enumerate(np.ndindex(data.numblocks[:lead])):
        for tile in np.ndindex(data.numblocks[lead:]):
            block = TaskRef((data.name, *head, *tile))
            graph[name, i, *tile] = Task((name, i, *tile), _merged, block, lead)
    flat = np.arange(math.prod(data.shape[:lead])).reshape(data.shape[:lead])
    parts = [flat[window].ravel() for window in slices_from_chunks(data.chunks[:lead])]
    chunks = tuple(map(len, parts)), *data.chunks[lead:]
    layers = HighLevelGraph.from_collections(name, graph, [data])
    merged = da.Array(layers, name, chunks, meta=np.empty((0,) * len(chunks), data.dtype))
    return merged, np.argsort(np.concatenate(parts))


def _merged(block: np.ndarray, lead: int) -> np.ndarray:
    return block.reshape(-1, *block.shape[lead:])


def batches(source: Source, positions: Ints) -> list[Batch]:
    """Group the chunks that hold ``positions``; other chunks are never read."""
    edges = np.cumsum([0, *source.data.chunks[0]])
    samples = np.argsort(positions)
    cuts = np.searchsorted(positions[samples], edges)
    step_bytes = source.data.dtype.itemsize * math.prod(source.data.chunksize[1:])
    wanted = [chunk for chunk, (a, b) in enumerate(pairwise(cuts)) if b > a]
    sizes = [source.data.chunks[0][chunk] for chunk in wanted]
    grouped = []
    for group in _runs(sizes, min(BATCH_STEPS, source.task_bytes // step_bytes)):
        chunks = [wanted[i] for i in group]
        parts = [samples[cuts[chunk] : cuts[chunk + 1]] for chunk in chunks]
        rows = [positions[part] - edges[chunk] for part, chunk in zip(parts, chunks, strict=True)]
        grouped.append(Batch(chunks, rows, np.concatenate(parts)))
    return grouped


def strips(source: Source) -> list[Strip]:
    """Group small tiles, so that a task does not return more than it reads."""
    blocks = list(np.ndindex(source.data.numblocks[1:]))
    windows = slices_from_chunks(source.data.chunks[1:])
    sizes = [math.prod(span.stop - span.start for span in window) for window in windows]
    cell_bytes = source.data.dtype.itemsize * max(source.data.chunksize[0], BATCH_STEPS)
    return [
        Strip([blocks[i] for i in group], [windows[i] for i in group], source.data.shape[1:])
        for group in _runs(sizes, min(STRIP_CELLS, source.task_bytes // 2 // cell_bytes))
    ]


def assemble(layout: Sequence[Strip], parts: Sequence[np.ndarray]) -> np.ndarray:
    """Undo `Strip.take` on the last axis: put every strip's cells back in the grid's flat order."""
    if len(layout) == 1 and len(layout[0].windows) == 1:
        return parts[0]
    shape = layout[0].shape
    index = np.arange(math.prod(shape)).reshape(shape)
    whole = np.empty((*parts[0].shape[:-1], index.size), parts[0].dtype)
    for strip, part in zip(layout, parts, strict=True):
        whole[..., strip.take(index)] = part
    return whole


def _runs(sizes: Sequence[int], enough: int) -> list[list[int]]:
    """Split consecutive items into runs whose sizes add up to ``enough``, but for the last."""
    runs: list[list[int]] = []
    total = math.inf
    for i, size in enumerate(sizes):
        if total >= enough:
            runs.append([])
            total = 0
        runs[-1].append(i)
        total += size
    return runs
