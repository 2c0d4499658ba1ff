import errno
import os
import tempfile
import threading
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from distributed import Client
from helpers import Counted
from hypothesis import given
from hypothesis import strategies as st

import xpcf
from xpcf.field import transposing
from xpcf.field.passes import Reader
from xpcf.field.screening import screen
from xpcf.field.transposing import over_cells
from xpcf.inputs.sources import as_source

BY_TIME, BY_SPACE, BY_BOTH = (30, 12, 24), (240, 2, 6), (50, 5, 7)


def reader_of(field, rows=None, progress=False):
    rows = np.arange(field.sizes["time"]) if rows is None else rows
    return Reader(as_source(field, "time", np.ones(1)), rows, 0 * rows, progress)


def flat(field):
    return field.transpose("time", ...).values.reshape(field.sizes["time"], -1)


def stored(field, chunks):
    store = Counted(field.values)
    meta = np.empty((0,) * field.ndim, field.dtype)
    return field.copy(data=da.from_array(store, chunks, name=False, meta=meta)), store


def shrink(patch, small=50_000):
    patch.setattr(transposing, "SMALL_BYTES", small)
    patch.setattr(transposing, "TASK_BYTES", small)
    patch.setattr(transposing, "SLAB_VALUES", 2**12)
    patch.setattr(transposing, "SLAB_CELLS", 2)


@pytest.fixture
def scratch(monkeypatch, tmp_path):
    """Make the test grid count as large, and give the folder that it would be spilled to."""
    shrink(monkeypatch)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.fixture(scope="module")
def damaged(grid):
    """A field with a code, an infinity and a masked cell, and what is sound of it."""
    field = grid.field.copy()
    field[:, 0, 0] = np.nan
    sound = field.copy()
    field[100:103, 5, 7], field[7, 2, 3] = -9999, np.inf
    sound[100:103, 5, 7] = sound[7, 2, 3] = np.nan
    return field, flat(sound)


@given(st.data(), st.sampled_from([1, 600, 10**6]), st.sampled_from(["numpy", "blocks", "lazy"]))
def test_the_kernel_sees_every_record_whatever_the_chunks(data, small, kind):
    sizes = dict(zip("abc", data.draw(st.lists(st.integers(1, 6), max_size=3)), strict=False))
    sizes["time"] = data.draw(st.integers(2, 50))
    dims = data.draw(st.permutations(list(sizes)))
    values = np.random.default_rng(0).uniform(-99, 99, [sizes[d] for d in dims])
    field = xr.DataArray(values.astype(data.draw(st.sampled_from(["f4", "f8", "i2"]))), dims=dims)
    chunks = {d: data.draw(st.integers(max(n // 4, 1), n)) for d, n in field.sizes.items()}
    rows = np.array(data.draw(st.lists(st.integers(0, sizes["time"] - 1), min_size=1, unique=True)))
    lazy, store = stored(field, tuple(chunks.values()))
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch, small)
        given = {"numpy": field, "blocks": field.chunk(chunks), "lazy": lazy}[kind]
        found, notes = over_cells(reader_of(given, rows), np.copy)
    np.testing.assert_array_equal(found, flat(field)[rows].astype(float), strict=True)
    assert not notes
    assert store.reads <= 1


@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
@pytest.mark.parametrize(("chunks", "reads"), [(BY_TIME, 1), (BY_SPACE, 2), (BY_BOTH, 2)])
def test_damage_is_left_out_in_two_reads_at_most(damaged, scratch, scheduler, chunks, reads):
    (field, store), rows = stored(damaged[0], chunks), np.arange(239, 4, -1)
    with dask.config.set(scheduler=scheduler):
        found, notes = over_cells(reader_of(field, rows), np.copy)
    np.testing.assert_array_equal(found, damaged[1][rows])
    assert store.reads <= reads
    expected = screen(reader_of(damaged[0], rows), lambda each: (None, each.scan()))[1].notes
    assert notes == expected
    assert "-9999 was read as missing (3 values" in notes[0]
    assert not list(scratch.iterdir())


def test_each_level_is_judged_on_its_own(grid, scratch):
    field = xr.concat([grid.field, grid.field * 1e4 + 1e6], "level").transpose(..., "level")
    sound = flat(field).copy()
    field[9, 0, 0, 0], sound[9, 0] = 99999, np.nan
    found, _ = over_cells(reader_of(stored(field, (30, 12, 13, 2))[0]), np.copy)
    np.testing.assert_array_equal(found, sound)


@pytest.mark.parametrize("kind", ["numpy", "blocks", "space", "small", "time", "netcdf"])
def test_only_large_data_on_disk_and_chunked_in_time_are_spilled(
    grid, scratch, monkeypatch, tmp_path_factory, kind
):
    field, spilled = grid.field, set()
    if kind == "netcdf":
        monkeypatch.setattr("xpcf.inputs.sources.BLOCK_BYTES", 40_000)
        field.to_netcdf(path := tmp_path_factory.mktemp("field") / "field.nc")
        field = xr.open_dataset(path).field
    elif kind == "blocks":
        field = field.chunk(time=30)
    elif kind != "numpy":
        field = stored(field, BY_SPACE if kind == "space" else BY_TIME)[0]
    if kind == "small":
        shrink(monkeypatch, 10**7)

    def kernel(values):
        spilled.update(scratch.iterdir())
        assert 2 <= values.shape[1] <= 2**12 // 240 + 1
        return values

    np.testing.assert_array_equal(over_cells(reader_of(field), kernel)[0], flat(grid.field))
    assert bool(spilled) == (kind in ("time", "netcdf"))
    field.close()


@pytest.mark.parametrize("chunks", [(4, 20_000), (200, 400), None])
def test_memory_follows_the_chunk(scratch, monkeypatch, chunks):
    shrink(monkeypatch, 2**20)
    monkeypatch.setattr(transposing, "SLAB_VALUES", 2**16)
    monkeypatch.setattr("xpcf.field.passes.MAX_WATCHED", 16)
    values = da.random.default_rng(0).random((200, 20_000), chunks=chunks or -1)
    reader = reader_of(xr.DataArray(values if chunks else values.compute(), dims=("time", "cell")))
    tracemalloc.start()
    with dask.config.set(num_workers=2):
        over_cells(reader, lambda values: values[:1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 3


def test_one_chunk_is_shared_between_threads(grid, scratch, capsys):
    meeting, met = threading.Barrier(2, timeout=20), threading.Event()

    def kernel(values):
        if not met.is_set():
            meeting.wait()
            met.set()
        return values

    with dask.config.set(num_workers=2):
        over_cells(reader_of(stored(grid.field, -1)[0], progress=True), kernel)
    assert "analysing: 100%" in capsys.readouterr().err


@pytest.mark.parametrize("fault", ["no room", "fills up", "kernel"])
def test_a_failure_leaves_no_file(grid, scratch, monkeypatch, fault):
    def fail(*_):
        raise ZeroDivisionError if fault == "kernel" else OSError(errno.ENOSPC, "No space left")

    if fault == "no room":
        monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    elif fault == "fills up":
        monkeypatch.setattr(Path, "open", fail)
    full = pytest.raises(xpcf.InputError, match="TMPDIR")
    with pytest.raises(ZeroDivisionError) if fault == "kernel" else full:
        over_cells(reader_of(stored(grid.field, BY_TIME)[0]), fail)
    assert not list(scratch.iterdir())


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with Client(**options, dashboard_address="127.0.0.1:0", set_as_default=False) as client:
        yield client


@pytest.mark.xdist_group("cluster")
@pytest.mark.parametrize(
    ("chunks", "large"), [(BY_TIME, True), (BY_SPACE, True), (BY_BOTH, False), (None, True)]
)
def test_on_a_cluster(cluster, damaged, monkeypatch, tmp_path, chunks, large):
    here, log = os.getpid(), tmp_path / "reads"

    def logged(block):
        with log.open("a") as file:
            file.write(".")
        return block

    def kernel(values):
        assert (os.getpid() == here) == (chunks is None)
        return values

    shrink(monkeypatch, 50_000 if large else 10**7)
    monkeypatch.setattr(transposing, "_spilled", None)
    field, rows = damaged[0], np.delete(np.arange(240), 33)[::-1]
    if chunks:
        lazy = da.from_array(field.values, chunks).map_blocks(logged, meta=field.values[:0])
        field = field.copy(data=lazy)
    with cluster.as_current():
        found, notes = over_cells(reader_of(field, rows), kernel)
    np.testing.assert_array_equal(found, damaged[1][rows])
    assert "-9999 was read as missing (3 values" in notes[0]
    if chunks:
        assert len(log.read_text()) == lazy.npartitions * (1 + (chunks == BY_SPACE))
