"""Files are closed again, and never have two handles, on which the netCDF library can crash."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from xarray.backends import NetCDF4DataStore

import xpcf
from xpcf.cli import main

ROLES = "--treatment f.nc:treatment --outcome f.nc:outcome"


@pytest.fixture(params=["days", "months"])
def file(request, tmp_path, monkeypatch):
    """A field, two series and a mask, with time bounds and a coordinate of strings."""
    monkeypatch.chdir(tmp_path)
    ds = xpcf.datasets.simulate_grid(120, shape=(4, 6)).reset_coords(drop=True)
    edges = np.arange(121)
    if request.param == "days":
        edges = (pd.date_range("1980", periods=121, freq="MS") - pd.Timestamp("1980")).days.values
    attrs = {"units": f"{request.param} since 1980-01-01", "bounds": "edges"}
    ds = ds.assign_coords(time=("time", edges[:-1], attrs), basin=["Atlantic", "Pacific"])
    ds["edges"] = ("time", "nv"), np.column_stack([edges[:-1], edges[1:]])
    ds.assign(land=ds.field[0].drop_vars("time") > 280).to_netcdf("f.nc")
    return Path("f.nc")


@pytest.fixture
def handles(monkeypatch):
    """Every handle that xarray opens, kept from the garbage collector."""
    opened, original = [], NetCDF4DataStore._acquire

    def acquire(store, *args, **kwargs):
        opened.append(handle := original(store, *args, **kwargs))
        return handle

    monkeypatch.setattr(NetCDF4DataStore, "_acquire", acquire)
    return lambda: [handle.isopen() for handle in opened]


@pytest.mark.parametrize(
    "command",
    [
        f"fit f.nc {ROLES} --output r.nc",
        f"fit f.nc {ROLES} --variable absent",
        "response f.nc --treatment treatment --outcome f.nc:field --outcome-mask f.nc:land",
    ],
)
def test_the_command_line_closes_its_files(command, file, handles):
    with suppress(SystemExit):
        main(command.split())
    assert set(handles()) == {False}


@pytest.mark.parametrize("column", ["outcome", "field"])
def test_the_reader_closes_its_file(column, file, handles):
    with suppress(xpcf.InputError):
        xpcf.read_series(file, column)
    assert set(handles()) == {False}


def test_half_a_file_is_refused(file):
    file.write_bytes(file.read_bytes()[:9000])
    with pytest.raises(xpcf.InputError, match="cannot be read as netCDF"):
        xpcf.read_series(file, "outcome")


@pytest.mark.parametrize("file", ["days"], indirect=True)
def test_a_file_of_strings_may_be_named_often_and_be_open_already(file):
    program = f"""
import xarray as xr, xpcf, xpcf.cli
for _ in range(2):
    xpcf.cli.main("fit f.nc {ROLES}".split())
ds = xr.open_dataset("f.nc")
series = [xpcf.read_series("f.nc", name) for name in ["treatment", "outcome"] * 2]
xpcf.fit(ds.field, ds.treatment, ds.outcome)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_the_reader_refuses_a_url_as_such():
    with pytest.raises(xpcf.InputError, match=r"memory://nao\.txt is not a local path"):
        xpcf.read_series("memory://nao.txt")
