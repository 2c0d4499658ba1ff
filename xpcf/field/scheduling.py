"""Build one pass over a variable as a dask graph, and run it with a progress bar."""

import sys
import traceback
import uuid
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial, reduce
from typing import Any

import dask
import dask.system
import dask.threaded
import numpy as np
from dask.callbacks import Callback, normalize_callback
from dask.delayed import Delayed
from dask.optimization import cull
from dask.task_spec import Alias, DataNode, List, Task, TaskRef
from tqdm import tqdm

from xpcf.core.arrays import Ints, as_index
from xpcf.core.threads import Threads, blas_threads, limit_blas
from xpcf.errors import InputError
from xpcf.field import layout
from xpcf.field.layout import Source
from xpcf.field.slabs import as_floats

# Seconds of work after which a bar appears by itself.
PATIENCE = 2.0
BRANCHES = 8
# The packages whose stderr is shown in a notebook's cell.
_NOTEBOOKS = ("ipykernel", "marimo", "pyodide_kernel")
# The libraries that report a damaged file as a RuntimeError.
_FILE_READERS = ("xarray.backends", "netCDF4", "h5netcdf", "h5py", "zarr", "numcodecs")


class Pass:
    """One read of the samples at ``positions``: a grid of tasks, batches by strips."""

    def __init__(self, source: Source, positions: Ints, title: str) -> None:
        self.source, self.title = source, title
        self.batches = layout.batches(source, positions)
        self.strips = layout.strips(source)
        self._blocks = source.data.to_delayed()
        self._token = uuid.uuid4().hex
        self.graph: dict[Hashable, Any] = dict(self._blocks.flat[0].dask)
        self.reads: list[Hashable] = []

    def _key(self, name: str) -> tuple[str, int]:
        return f"xpcf-{name.strip('_')}-{self._token}", len(self.graph)

    def task(self, function: Callable[..., Any], *args: Any) -> TaskRef:
        """Add a call, whose arguments may be other tasks."""
        key = self._key(getattr(function, "func", function).__name__)
        self.graph[key] = Task(key, function, *args)
        return TaskRef(key)

    def share(self, value: Any) -> TaskRef:
        """Add a value that many tasks need, so that it is sent once."""
        key = self._key("data")
        self.graph[key] = DataNode(key, value)
        return TaskRef(key)

    def read(self, kernel: Callable[..., Any], batch: int, strip: int, *args: Any) -> TaskRef:
        """Add ``kernel(matrices, *args)``, with a samples-by-cells matrix for each chunk."""
        chunks, tiles = self.batches[batch].chunks, self.strips[strip].blocks
        blocks = List(*(TaskRef(self._blocks[c, *tile].key) for c in chunks for tile in tiles))
        call = partial(_read, kernel, self.batches[batch].rows)
        reference = self.task(call, blocks, *args)
        self.reads.append(reference.key)
        return reference

    def tree(self, merge: Callable[[Any, Any], Any], parts: Sequence[TaskRef]) -> TaskRef:
        """Merge ``parts`` in pairs, through a wide tree.

        Each node adds its branches one at a time, so it holds only one partial result.
        """
        size = -(-len(parts) // BRANCHES)
        if size > 1:
            parts = [self.tree(merge, parts[i : i + size]) for i in range(0, len(parts), size)]
        return reduce(partial(self.task, merge), parts)

    def delayed(self, output: TaskRef) -> Delayed:
        """Return ``output`` as a dask object that reads the variable for itself.

        If it shared its reads with what waits for it, dask would keep every chunk in memory.
        """
        graph = cull(self.graph, [output.key])[0]
        if any(isinstance(node, Task) and node.block_fusion for node in graph.values()):
            # A P2P shuffle is known by its keys and hands out each chunk once, so it is shared.
            return Delayed(output.key, cull(graph | dict(self.source.data.dask), [output.key])[0])
        # Data that are in memory, here or on a cluster, have no task and keep their keys.
        computed = [key for key, node in graph.items() if _computes(node, graph)]
        names = {key: (f"xpcf-scan-{self._token}", i) for i, key in enumerate(computed)}
        own = {name: graph.pop(key).substitute(names, name) for key, name in names.items()}
        return Delayed(names[output.key], graph | own)

    def run(self, outputs: Sequence[TaskRef], progress: bool | None) -> list[Any]:
        """Compute ``outputs`` on whatever scheduler the user has set."""
        keys = [output.key for output in outputs]
        client = cluster()
        bar = tqdm(
            total=len(self.reads),
            desc=f"{self.source.name}: {self.title}",
            unit="block",
            disable=not (_watched(sys.stderr) if progress is None else progress),
            delay=0 if progress else PATIENCE,
            leave=bool(progress),
        )
        try:
            with bar:
                if client and not self.source.local:
                    return self._run_on_cluster(client, keys, bar)
                return self._run_here(dask.threaded.get if client else scheduler(), keys, bar)
        except (OSError, RuntimeError) as error:
            if not _from_a_file(error):
                raise
            raise InputError(
                f"Reading {self.source.name!r} failed ({error}). If a file is damaged or has "
                "moved, fetch it again and reopen it."
            ) from error

    def _run_here(self, get: Callable[..., Any], keys: list[Hashable], bar: tqdm) -> list[Any]:
        reads = set(self.reads)
        counter = Callback(posttask=lambda key, *_: bar.update() if key in reads else None)
        options: dict[str, Any] = {"callbacks": [normalize_callback(counter), *Callback.active]}
        with ExitStack() as stack:
            stack.enter_context(blas_threads(Threads.NEITHER))
            if get is dask.threaded.get and not dask.config.get("pool", None):
                # After an error dask's own pool reads on, and closing the file then crashes HDF5.
                threads = dask.config.get("num_workers", None) or dask.system.CPU_COUNT
                pool = ThreadPoolExecutor(threads, initializer=partial(limit_blas, Threads.NEITHER))
                options["pool"] = stack.enter_context(pool)
            return list(get(cull(self.graph, keys)[0], keys, **options))

    def _run_on_cluster(self, client: Any, keys: list[Hashable], bar: tqdm) -> list[Any]:
        from distributed import as_completed  # Slow to import, and loaded by now.

        # Futures of the reads themselves would pin every partial result in memory.
        marks = [self.task(_done, TaskRef(key)).key for key in self.reads]
        futures = client.get(cull(self.graph, keys + marks)[0], keys + marks, sync=False)
        try:
            with _seceded():
                for mark in as_completed(futures[len(keys) :], loop=client.loop):
                    if mark.status != "finished":
                        mark.result()
                    mark.release()
                    bar.update()
                return list(client.gather(futures[: len(keys)]))
        finally:
            client.cancel(futures)


def scheduler() -> Callable[..., Any]:
    """Return the ``get`` function of the user's Client or configured scheduler, else of threads."""
    # Asking dask imports distributed, which takes longer than a small fit.
    asked = "distributed" in sys.modules or dask.config.get("scheduler", None)
    return (asked and dask.base.get_scheduler()) or dask.threaded.get


def cluster() -> Any:
    """Return the user's Client, or None."""
    client = getattr(scheduler(), "__self__", None)
    return client if hasattr(client, "scheduler_info") else None


def _seceded() -> AbstractContextManager[Any]:
    """If the fit is itself a task, free its worker's thread for the reads that it waits for."""
    from distributed import get_worker, worker_client

    try:
        get_worker()
    except ValueError:
        return nullcontext()
    return worker_client()


def _watched(stream: Any) -> bool:
    """Tell a terminal or a notebook from a log, which a bar would flood."""
    in_notebook = type(stream).__module__.partition(".")[0] in _NOTEBOOKS
    return in_notebook or (hasattr(stream, "isatty") and stream.isatty())


def _computes(node: Any, graph: dict[Hashable, Any]) -> bool:
    if isinstance(node, Alias):
        return node.target != node.key and _computes(graph.get(node.target), graph)
    return isinstance(node, Task)


def _from_a_file(error: Exception) -> bool:
    """Tell a failure to read from an error in the user's own computation."""
    frames = traceback.walk_tb(error.__traceback__)
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    return isinstance(error, OSError) or any(name.startswith(_FILE_READERS) for name in modules)


def _done(_: Any) -> None:
    """Stand for a finished read."""


def _read(kernel: Callable[..., Any], rows: list[Ints], blocks: list[Any], *args: Any) -> Any:
    tiles = len(blocks) // len(rows)
    matrices = []
    for i, wanted in enumerate(rows):
        own = blocks[i * tiles : (i + 1) * tiles]
        parts = [as_floats(block[as_index(wanted)]).reshape(len(wanted), -1) for block in own]
        matrices.append(parts[0] if tiles == 1 else np.hstack(parts))
    return kernel(matrices, *args)
