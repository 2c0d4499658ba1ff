"""Real worker processes on loopback."""

import os
import time
from pathlib import Path

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Client
from helpers import fit, shift

import xpcf
from xpcf.cli import main

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with Client(**options, dashboard_address="127.0.0.1:0", set_as_default=False) as client:
        yield client


@pytest.fixture
def client(cluster):
    with cluster.as_current():
        yield cluster


@pytest.fixture(scope="module")
def folder(grid, tmp_path_factory):
    folder, ds = tmp_path_factory.mktemp("fields"), grid.reset_coords(drop=True)
    for i in range(4):
        packing = {"field": {"zlib": True, "chunksizes": (1, 12, 24)}}
        ds.isel(time=slice(60 * i, 60 * i + 60)).to_netcdf(folder / f"part{i}.nc", encoding=packing)
    ds.chunk(time=-1, lat=4, lon=8).to_zarr(folder / "space.zarr", zarr_format=2)
    ds.chunk(time=50, lat=6, lon=12).to_zarr(folder / "both.zarr", zarr_format=2)
    return folder


@pytest.mark.parametrize("name", ["part*.nc", "space.zarr", "both.zarr"])
def test_the_answer_is_that_in_memory(client, grid, folder, name, capsys):
    path = str(folder / name)
    with xr.open_zarr(path) if "zarr" in name else xr.open_mfdataset(path) as ds:
        remote = fit(ds, buckets=128, n_confounders=1, progress=True)
    local = fit(grid, buckets=128, n_confounders=1)
    assert shift(remote, local) < 1e-6
    xr.testing.assert_allclose(remote.loadings, local.loadings)
    assert "sketching: 100%" in capsys.readouterr().err


def hooked(grid, hook):
    field = grid.field.chunk(time=20)
    return grid.assign(field=field.copy(data=field.data.map_blocks(hook, meta=np.empty((0, 0, 0)))))


def test_the_workers_do_the_reading_and_persisted_data_work(client, grid, result):
    here = os.getpid()

    def elsewhere(block):
        assert os.getpid() != here
        return block

    ds = hooked(grid, elsewhere)
    assert shift(fit(ds), result) < 1e-6
    assert (
        shift(fit(ds.assign(field=ds.field.copy(data=client.persist(ds.field.data)))), result)
        < 1e-6
    )


def test_the_workers_leave_damage_out_of_a_mean(client, grid, folder):
    sound = grid.field.where(grid.field < grid.field.max())
    persisted = client.persist(sound.fillna(-999).chunk(time=60))
    xr.testing.assert_allclose(persisted.pcf.area_mean().compute(), sound.pcf.area_mean())
    with xr.open_mfdataset(str(folder / "part*.nc")) as ds:
        np.testing.assert_allclose(ds.field.pcf.area_mean(), grid.field.pcf.area_mean())


def test_a_killed_worker_changes_nothing(client, grid, result, tmp_path):
    flag = str(tmp_path / "died")

    def die_once(block, block_id=None):
        if block_id[0] == 6 and not Path(flag).exists():
            Path(flag).touch()
            os._exit(1)
        return block

    assert shift(fit(hooked(grid, die_once)), result) < 1e-6
    assert Path(flag).exists()
    client.wait_for_workers(2, timeout=120)


def tasks_left(client, before):
    """Wait for the scheduler to forget all but the keys ``before``."""
    for _ in range(200):
        keys = client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.tasks))
        if keys <= before:
            break
        time.sleep(0.05)
    return keys - before


@pytest.mark.parametrize("verb", ["fit", "response"])
def test_an_interrupt_stops_the_reading(client, grid, result, monkeypatch, verb):
    def interrupt(bar, *_):
        if verb == "fit" or bar.desc.startswith("slow"):
            raise KeyboardInterrupt

    def slow(block):
        time.sleep(0.2)
        return block

    ds = hooked(grid, slow)
    before = client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.tasks))
    calls = {
        "fit": lambda: fit(ds, progress=True),
        "response": lambda: grid.pcf.response("treatment", ds.field.rename("slow"), progress=True),
    }
    with monkeypatch.context() as patch:
        patch.setattr("xpcf.field.scheduling.tqdm.update", interrupt)
        # The traceback stays alive, as it does in a notebook.
        with pytest.raises(KeyboardInterrupt) as kept:
            calls[verb]()
    assert not tasks_left(client, before), kept
    assert shift(fit(grid.chunk(time=60)), result) < 1e-6


def test_a_response_leaves_what_the_user_persisted(client, grid):
    held = client.persist(grid.field.chunk(time=60).rename("held"))
    for _ in range(2):
        grid.pcf.response("treatment", held, history=0)
    assert {future.status for future in client.futures_of(held.data)} == {"finished"}
    xr.testing.assert_equal(held.compute(), grid.field)


def test_fits_that_fill_the_threads_as_tasks_finish(client, grid, result):
    def task(ds):
        lazy = ds.assign(field=ds.field.chunk(time=60))
        lazy.pcf.response("treatment", lazy.field.rename("map"))
        return float(lazy.pcf.fit("treatment", "outcome").effect.estimate)

    futures = [client.submit(task, grid, pure=False) for _ in range(3)]
    found = [future.result(timeout=300) for future in futures]
    np.testing.assert_allclose(found, float(result.effect.estimate))


@pytest.mark.parametrize(
    "call",
    [
        lambda ds: ds.field.pcf.area_mean(),
        lambda ds: (ds.field.T - 1).pcf.area_mean(lat=(0, 30), lon=(0, 90)),
        lambda ds: ds.field.pcf.seasonal_mean("DJF"),
        lambda ds: fit(ds, season="JJA").effect,
        lambda ds: ds.pcf.response("treatment", ds.field.rename("map")).effect,
    ],
)
def test_a_field_that_dask_shuffles(client, grid, folder, call):
    with xr.open_mfdataset(str(folder / "part*.nc")) as ds:
        field = grid.field.copy(data=ds.field.data.rechunk((-1, 6, 8), method="p2p"))
        xr.testing.assert_allclose(call(grid.assign(field=field)).compute(), call(grid), atol=1e-6)


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_a_corrupt_file_gives_an_error(cluster, grid, tmp_path, where):
    path = tmp_path / "field.nc"
    grid[["field"]].reset_coords(drop=True).to_netcdf(
        path, encoding={"field": {"zlib": True, "chunksizes": (10, 12, 24)}}
    )
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 500] = bytes(500)
    path.write_bytes(content)
    with (
        cluster.as_current() if where == "cluster" else dask.config.set(scheduler=where),
        xr.open_dataset(path, chunks={"time": 40}) as ds,
        pytest.raises(xpcf.InputError, match="Reading 'field' failed"),
    ):
        ds.pcf.fit(grid.treatment, grid.outcome)


def test_the_command_line_uses_a_scheduler(cluster, folder, result, tmp_path):
    names = ["--treatment", "treatment", "--outcome", "outcome", "--output", str(tmp_path / "r.nc")]
    main(["fit", str(folder / "part*.nc"), *names, "--scheduler", cluster.scheduler.address])
    assert shift(xpcf.open_result(tmp_path / "r.nc"), result) < 1e-6
