"""Apply a function to the whole record of every cell, however the variable is chunked."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from dask.task_spec import TaskRef

from xpcf.core.arrays import Floats, Ints
from xpcf.field import records
from xpcf.field.blocks import Matrices
from xpcf.field.evidence import Scan
from xpcf.field.graph import Pass, cluster
from xpcf.field.layout import assemble
from xpcf.field.passes import Reader
from xpcf.field.screening import scanned, screen

Kernel = Callable[[Floats], Floats]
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
    reader = replace(reader, source=replace(reader.source, task_bytes=records.TASK_BYTES))
    if records.streams(reader):
        values, screened = screen(records.joined(reader), partial(_apply_and_scan, kernel))
    elif not reader.source.local and (client := cluster()):
        with records.on_workers(reader, client) as held:
            screened = scanned(held)
            values = _apply(kernel, records.shuffled(screened.reader))
    else:
        with records.transposed(reader) as (held, cells):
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
        for cells in records.spans(strip.cells, len(batch.samples)):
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
