import numpy as np
import pandas as pd
import pytest
import xarray as xr


@pytest.fixture(scope="session")
def sst(grid):
    return grid.field.reset_coords(drop=True).rename("sst")


@pytest.fixture(scope="session")
def plain_wind(sst):
    """A coarser field, with the stamps of ``sst`` from its second year on."""
    wind = sst[12:].coarsen(lat=2, lon=3).mean().rename("wind")
    return wind + np.random.default_rng(0).normal(0, float(wind.std("time").mean()), wind.shape)


@pytest.fixture(scope="session")
def wind(plain_wind):
    """The same as CESM writes it: without leap days, and stamped at the end of each month."""
    start = pd.Timestamp(plain_wind.time.values[0]).strftime("%Y-%m-01")
    edges = xr.date_range(start, periods=229, freq="MS", calendar="noleap").values
    ds = plain_wind.to_dataset().assign_coords(time=("time", edges[1:], {"bounds": "time_bnds"}))
    return ds.assign(time_bnds=(("time", "nv"), np.c_[edges[:-1], edges[1:]]))


@pytest.fixture(scope="session")
def by_hand(sst, plain_wind):
    wind = plain_wind.rename(lat="latitude", lon="longitude")
    return xr.Dataset({"sst": sst[12:], "wind": wind})
