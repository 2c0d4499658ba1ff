import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event, local
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from helpers import fit
from threadpoolctl import threadpool_info

import xpcf
from xpcf.core import threads
from xpcf.field import scheduling
from xpcf.field.passes import Reader
from xpcf.inputs.files import files_of
from xpcf.inputs.sources import as_source


def through(field, function):
    lazy = field.chunk()
    return lazy.copy(data=lazy.data.map_blocks(function, dtype=float, meta=np.empty((0, 0, 0))))


def test_an_error_in_the_users_graph_is_not_blamed_on_a_file(grid):
    def regrid(block):
        raise RuntimeError("no weights")

    with pytest.raises(RuntimeError, match=r"^no weights$"):
        fit(grid.assign(field=through(grid.field, regrid)))


def test_a_corrupt_chunk_of_a_store_is_reported(grid, tmp_path):
    grid.chunk(time=60).to_zarr(tmp_path, zarr_format=2)
    (tmp_path / "field/1.0.0").write_bytes(bytes(100))
    with pytest.raises(xpcf.InputError, match="Reading 'field' failed"):
        fit(xr.open_zarr(tmp_path))


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Cell(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(
    ("stream", "progress", "shown"),
    [
        (io.StringIO, None, False),
        (io.StringIO, True, True),
        (Terminal, None, True),
        (Terminal, False, False),
        (Cell, None, True),
    ],
)
def test_a_log_gets_no_bar_unless_asked(grid, monkeypatch, stream, progress, shown):
    monkeypatch.setattr(scheduling, "PATIENCE", 0)
    monkeypatch.setattr(sys, "stderr", stream())
    grid.pcf.proxies(progress=progress)
    assert bool(sys.stderr.getvalue()) == shown


def test_each_reading_thread_limits_its_own_blas(grid, monkeypatch):
    # As in an OpenMP build, where a limit holds only for the thread that sets it.
    own, seen = local(), []

    def limit(limits):
        own.limit = limits
        return SimpleNamespace(restore_original_limits=lambda: None)

    def note(block):
        seen.append(getattr(own, "limit", None))
        return block

    monkeypatch.setattr(threads, "_limited", lambda _: SimpleNamespace(limit=limit))
    source = as_source(through(grid.field, note), "time", np.ones(1))
    Reader(source, np.arange(240), np.zeros(240, int), False).scan()
    assert seen == [1]


def test_every_file_behind_a_variable_is_found(grid, tmp_path):
    # xarray has no public list, so this fails if what stands in for one changes.
    paths = [str(tmp_path / f"{i}.nc") for i in range(3)]
    for i, path in enumerate(paths):
        grid.field[80 * i : 80 * i + 80].to_netcdf(path)
    with xr.open_mfdataset(paths) as ds:
        assert files_of((ds.field - 273.15).drop_encoding()) == set(paths)


def test_overlapping_passes_give_blas_its_threads_back():
    # In a process of its own, since the tests hold a limit that no other thread may change.
    environment = os.environ | {
        "OPENBLAS_NUM_THREADS": "2",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    subprocess.run([sys.executable, __file__], env=environment, check=True)


def overlap_two_passes(grid):
    started, released = [Event(), Event()], [Event(), Event()]

    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def scan(i):
        def wait(block):
            started[i].set()
            released[i].wait(30)
            return block

        source = as_source(through(grid.field, wait), "time", np.ones(1))
        Reader(source, np.arange(240), np.zeros(240, int), False).scan()

    with ThreadPoolExecutor(2) as pool:
        before, passes = counts(), []
        for i in range(2):
            passes.append(pool.submit(scan, i))
            assert started[i].wait(30)
        for i in range(2):
            assert counts() == {1}
            released[i].set()
            passes[i].result()
        assert counts() == before
    with threads.blas_threads(threads.Threads.NUMPY):
        scan(0)
        assert max(counts()) == max(before)
    assert counts() == before


if __name__ == "__main__":
    overlap_two_passes(xpcf.datasets.simulate_grid(240, shape=(4, 8)))
