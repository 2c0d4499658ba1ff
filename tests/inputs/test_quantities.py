"""Values that carry their units: quantities such as pint's, and durations."""

import numpy as np
import pytest
import xarray as xr
from helpers import counted, fit, shift

import xpcf


class Quantity:
    """As much of pint's as xarray needs to hold one."""

    def __init__(self, magnitude):
        self.magnitude, self.units = magnitude, Kelvin()
        self.shape, self.ndim, self.dtype = magnitude.shape, magnitude.ndim, magnitude.dtype

    def __getitem__(self, key):
        return Quantity(self.magnitude[key])

    def __array_function__(self, *args, **kwargs):
        return NotImplemented

    __array_ufunc__ = __array_function__


class Kelvin:
    def __format__(self, spec):
        return "K" if spec == "~" else "kelvin"


def test_quantities_count_by_their_magnitudes(grid):
    ds = grid[["field", "treatment", "outcome"]]
    quantities = ds.assign({name: (v.dims, Quantity(v.data)) for name, v in ds.items()})
    assert shift(fit(quantities), fit(ds)) < 1e-9
    mean = quantities.field.pcf.area_mean()
    xr.testing.assert_allclose(mean, ds.field.pcf.area_mean())
    assert mean.units == "K"


def as_durations(ds):
    ds = ds[["field", "treatment", "outcome"]]
    return ds.map(lambda days: (days.astype(float) * 86400e6).astype("i8").astype("m8[us]"))


def test_durations_count_in_days(grid):
    durations = as_durations(grid)
    assert shift(fit(durations), fit(grid)) < 1e-3
    mixed = grid.field.pcf.fit(
        durations.treatment.to_series(), durations[["outcome"]], method="pca"
    )
    assert shift(mixed, fit(grid)) < 1e-3
    summers = durations.field.pcf.seasonal_mean("JJA")
    np.testing.assert_allclose(summers, grid.field.pcf.seasonal_mean("JJA"), atol=1e-6)
    assert summers.units == "days"


def test_durations_stay_lazy(grid):
    ds, store = counted(as_durations(grid))
    assert ds.field.pcf.area_mean().chunks
    assert store.reads == 0


def test_dates_are_no_series(grid):
    for dates in ("time", grid.time, grid.time.to_series()):
        with pytest.raises(xpcf.InputError, match="Time itself"):
            grid.pcf.fit(dates, "outcome")
