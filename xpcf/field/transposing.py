"""Transpose a variable, however it is chunked, to apply a function to each cell's whole record."""

import math
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import dask.system
import numpy as np
from dask.array.core import normalize_chunks
from dask.array.rechunk import old_to_new
from dask.task_spec import Task, TaskRef

from xpcf.core.arrays import Floats, Ints, as_index
from xpcf.errors import InputError
from xpcf.field.layout import assemble
from xpcf.field.passes import Reader, Scan
from xpcf.field.scheduling import Pass, cluster
from xpcf.field.screening import scanned, screen
from xpcf.field.slabs import Matrices, as_floats

Chunks = tuple[tuple[int, ...], ...]
Kernel = Callable[[Floats], Floats]

# A kernel makes some tens of temporaries of a slab's size. Narrower slabs vectorise badly.
SLAB_VALUES, SLAB_CELLS = 2**19, 64
# A few stations may be much work, so each core gets a slab if that has so many cells.
SHARED_CELLS = 32
# Tasks return little here, so they need not read much to be worth their cost.
TASK_BYTES = 16 * 2**20
# What may be held in memory at once, whatever the chunks: about one chunk of the usual size.
SMALL_BYTES = 64 * 2**20
TITLE = "analysing"


def over_cells(reader: Reader, kernel: Kernel) -> tuple[Floats, list[str]]:
    """Call ``kernel`` on slabs of cells, and join what it returns.

    The variable is read once. One that is large and chunked in space is not copied, so damage
    costs a further read, and what the kernel made of the damaged values is thrown away.

    Parameters
    ----------
    reader : Reader
    kernel : callable
        A pure, picklable function from float64 (samples, cells) to (k, cells), which treats each
        cell on its own. Samples are in the order of ``reader.positions``, and gaps, infinities and
        damage are NaN.

    Returns
    -------
    values : ndarray, shape (k, cells)
        In the grid's flat order.
    notes : list of str
        On the damage that was left out.
    """
    reader = replace(reader, source=replace(reader.source, task_bytes=TASK_BYTES))
    if _streams(reader):
        joined = _of_samples(reader, _samples(reader).rechunk({0: -1}, method="tasks"))
        values, screened = screen(joined, partial(_apply_and_scan, kernel))
    elif not reader.source.local and (client := cluster()):
        with _on_workers(reader, client) as held:
            screened = scanned(held)
            data = screened.reader.source.data
            data = data.rechunk(
                _columns(data), method="p2p" if _bytes(held) > SMALL_BYTES else "tasks"
            )
            values = _apply(kernel, held.reading(data))
    else:
        with _transposed(reader) as (held, cells):
            screened = scanned(held)
            values = _apply(kernel, screened.reader)[:, cells]
    return values, screened.notes


def _apply(kernel: Kernel, reader: Reader) -> Floats:
    work = Pass(reader.source, reader.positions, TITLE)
    return _collect(work, work.run(_slabs(work, kernel), reader.progress))


def _apply_and_scan(kernel: Kernel, reader: Reader) -> tuple[Floats, Scan]:
    work, scans = reader.scan_graph(None)
    work.title = TITLE
    results = work.run(scans + _slabs(work, kernel), reader.progress)
    scan = Scan.collect(work.batches, work.strips, *results[: len(scans)])
    return _collect(work, results[len(scans) :]), scan


def _slabs(work: Pass, kernel: Kernel) -> list[TaskRef]:
    """Add a task for each slab, so that even a single chunk keeps every core busy."""
    (batch,) = work.batches
    shared, order = work.share(kernel), work.share(np.argsort(batch.samples))
    # A strip waits for its scan, if there is one. dask would put that off, and hold the chunks.
    scans, slabs = [TaskRef(key) for key in work.reads], []
    for s, strip in enumerate(work.strips):
        matrix = work.read(_matrix, 0, s, *scans[s : s + 1])
        for cells in _spans(strip.cells, len(batch.samples)):
            slabs.append(work.task(_call, shared, matrix, order, cells))
    # The bar follows the kernel, which takes longer than the reading.
    work.reads = [slab.key for slab in slabs]
    return slabs


def _matrix(matrices: Matrices, *_: object) -> np.ndarray:
    return matrices[0]


def _call(kernel: Kernel, matrix: np.ndarray, order: Ints, cells: slice) -> Floats:
    values = np.ascontiguousarray(matrix[order, cells], float)
    values[np.isinf(values)] = np.nan
    # A copy, since a view that the kernel returns would keep its whole slab in memory.
    return np.array(kernel(values), float)


def _collect(work: Pass, slabs: list[Floats]) -> Floats:
    values = np.hstack(slabs)
    slabs.clear()
    edges = np.cumsum([strip.cells for strip in work.strips])[:-1]
    return assemble(work.strips, np.split(values, edges, axis=1))


def _spans(cells: int, samples: int) -> list[slice]:
    """Cut a run of cells into slabs of equal size."""
    count = max(min(math.ceil(cells * samples / SLAB_VALUES), cells // SLAB_CELLS), 1)
    count = max(count, min(dask.system.CPU_COUNT, cells // SHARED_CELLS))
    return [slice(a, b) for a, b in pairwise(cells * i // count for i in range(count + 1))]


def _streams(reader: Reader) -> bool:
    """Tell whether a variable is too large to hold, but the whole records of one tile are not."""
    source, data = reader.source, reader.source.data
    tile = _bytes(reader) // source.cells * math.prod(data.chunksize[1:])
    fits = tile <= SMALL_BYTES or len(reader.positions) <= data.chunksize[0]
    return fits and _bytes(reader) > SMALL_BYTES and not source.in_memory


@contextmanager
def _on_workers(reader: Reader, client: Any) -> Iterator[Reader]:
    """Have a cluster hold the samples. Its workers spill to their own disks what does not fit."""
    held = client.persist(_samples(reader))
    try:
        yield _of_samples(reader, held)
    finally:
        # A traceback would keep them reading. To cancel would also drop what the user persisted.
        for future in client.futures_of(held):
            future.release()


@contextmanager
def _transposed(reader: Reader) -> Iterator[tuple[Reader, Ints | slice]]:
    """Transpose on this machine. Also yield the place of each of the grid's cells in the result.

    dask's own rechunking would hold every chunk in memory, so large data go through a file.
    """
    if reader.source.in_memory:
        yield reader.reading(_views(reader)), slice(None)
        return
    work = Pass(reader.source, reader.positions, "reading")
    if _bytes(reader) <= SMALL_BYTES:
        yield _flattened(reader, work, _loaded(reader, work))
        return
    with tempfile.TemporaryDirectory(prefix="xpcf-") as folder:
        yield _flattened(reader, work, _spilled(reader, work, Path(folder) / "records"))


def _dtype(reader: Reader) -> np.dtype:
    return np.result_type(reader.source.data.dtype, np.float32)


def _bytes(reader: Reader) -> int:
    return len(reader.positions) * reader.source.cells * _dtype(reader).itemsize


def _samples(reader: Reader) -> da.Array:
    return reader.source.data[as_index(np.sort(reader.positions))]


def _of_samples(reader: Reader, data: da.Array, **changes: Any) -> Reader:
    """Return a reader of ``data``, which hold the samples alone and in their stored order."""
    rows, label = np.sort(reader.positions), reader.source.label
    changes["member"] = None if reader.source.member is None else reader.source.member[rows]
    source = replace(reader.source, data=data, label=lambda i: label(rows[i]), **changes)
    return replace(reader, source=source, positions=np.searchsorted(rows, reader.positions))


def _columns(data: da.Array) -> Chunks:
    """Choose chunks that span time, and cut across as few rows and tiles as they can."""
    cells, sizes = max(TASK_BYTES // 2 // (len(data) * data.dtype.itemsize), SLAB_CELLS), []
    for size, tile in zip(data.shape[:0:-1], data.chunksize[:0:-1], strict=True):
        sizes.append(min(size, cells // tile * tile or cells))
        cells //= sizes[-1]
    return normalize_chunks((-1, *sizes[::-1]), data.shape)


def _array(calls: Sequence[Callable[[], np.ndarray]], chunks: Chunks, dtype: np.dtype) -> da.Array:
    """Make an array of one call for each block. dask's own builders would hash the data."""
    name = f"xpcf-records-{uuid.uuid4().hex}"
    keys = [(name, *index) for index in np.ndindex(*map(len, chunks))]
    graph = {key: Task(key, call) for key, call in zip(keys, calls, strict=True)}
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def _views(reader: Reader) -> da.Array:
    """Gather each new chunk straight from the blocks in memory, with no copy of the whole."""
    data = reader.source.data
    blocks = dask.compute(*data.to_delayed().flat, scheduler="synchronous")
    by_index, chunks = dict(zip(np.ndindex(data.numblocks), blocks, strict=True)), _columns(data)
    overlaps = product(*old_to_new(data.chunks, chunks))
    calls = [partial(_gather, by_index, each) for each in overlaps]
    return _array(calls, chunks, _dtype(reader))


def _gather(blocks: dict[Any, np.ndarray], overlaps: Sequence[Any]) -> np.ndarray:
    parts = np.empty([len(axis) for axis in overlaps], object)
    for place, pieces in zip(np.ndindex(parts.shape), product(*overlaps), strict=True):
        index, window = zip(*pieces, strict=True)
        parts[place] = as_floats(blocks[index][window])
    return np.block(parts.tolist())


def _flattened(reader: Reader, work: Pass, data: da.Array) -> tuple[Reader, Ints]:
    """Describe ``data``, whose cells are those of the strips laid end to end."""
    source = reader.source
    grid = np.arange(source.cells).reshape(source.data.shape[1:])
    cells = np.concatenate([strip.take(grid) for strip in work.strips])
    order = sum(source.order, 0 * grid).ravel()[cells]
    return _of_samples(reader, data, order=(order,), weights=np.ones(1)), np.argsort(cells)


def _loaded(reader: Reader, work: Pass) -> da.Array:
    places = product(range(len(work.strips)), range(len(work.batches)))
    parts = iter(work.run([work.read(np.vstack, b, s) for s, b in places], reader.progress))
    strips = [np.vstack([next(parts) for _ in work.batches]) for _ in work.strips]
    chunks = (len(reader.positions),), tuple(strip.cells for strip in work.strips)
    return _array([partial(np.asarray, strip) for strip in strips], chunks, _dtype(reader))


def _spilled(reader: Reader, work: Pass, path: Path) -> da.Array:
    samples = len(reader.positions)
    file = _File(path, reader.source.name, samples, reader.source.cells, _dtype(reader))
    file.create()
    rows = np.cumsum([0, *(len(batch.samples) for batch in work.batches)]).tolist()
    first, writes, calls, widths = 0, [], [], []
    for s, strip in enumerate(work.strips):
        writes += [work.read(file.write, b, s, row, first) for b, row in enumerate(rows[:-1])]
        for span in _spans(strip.cells, samples):
            widths.append(span.stop - span.start)
            calls.append(partial(file.read, first + span.start, widths[-1]))
        first += strip.cells
    work.run(writes, reader.progress)
    return _array(calls, ((samples,), tuple(widths)), file.dtype)


@dataclass(frozen=True)
class _File:
    """One slab after another, each as samples by cells, so that a slab is one read."""

    path: Path
    name: str
    samples: int
    cells: int
    dtype: np.dtype

    @property
    def size(self) -> int:
        return self.samples * self.cells * self.dtype.itemsize

    def create(self) -> None:
        if shutil.disk_usage(self.path.parent).free < self.size:
            raise self._no_room("too little is free")
        self.path.touch()

    def write(self, matrices: Matrices, row: int, first: int) -> None:
        """Store the samples from ``row`` on, of a strip that starts at the cell ``first``."""
        try:
            with self.path.open("r+b") as file:
                for span in _spans(matrices[0].shape[1], self.samples):
                    place = (first + span.start) * self.samples + row * (span.stop - span.start)
                    file.seek(place * self.dtype.itemsize)
                    for matrix in matrices:
                        file.write(np.ascontiguousarray(matrix[:, span], self.dtype).data)
        except OSError as error:
            raise self._no_room(error.strerror or str(error)) from error

    def read(self, first: int, width: int) -> np.ndarray:
        offset = first * self.samples * self.dtype.itemsize
        values = np.fromfile(self.path, self.dtype, self.samples * width, offset=offset)
        return values.reshape(self.samples, width)

    def _no_room(self, reason: str) -> InputError:
        return InputError(
            f"{self.name!r} is chunked along time, so it needs a temporary copy of "
            f"{self.size / 1e9:.2g} GB, which cannot be written to {self.path.parents[1]} "
            f"({reason}). Start Python with TMPDIR set to a folder with room, or pass data that "
            "are chunked in space alone."
        )
