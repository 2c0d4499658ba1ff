"""Several named outcomes, against each one asked for alone."""

import numpy as np
import pytest

import xpcf
from xpcf.datasets import simulate_grid


@pytest.fixture(scope="module")
def ds():
    return simulate_grid(120, shape=(4, 6)).reset_coords(drop=True)


@pytest.mark.parametrize(
    "change",
    [
        lambda y: y,
        lambda y: y.assign_coords(time=y.time + np.timedelta64(14, "D")),
        lambda y: y.convert_calendar("noleap").rename(time="date"),
    ],
)
def test_places_may_differ_in_position_stamps_and_calendar(ds, change):
    places = {"a": ds.field[:, 0, 0], "b": change(ds.field[:, 2, 3])}
    together = ds.field.pcf.response(ds.treatment, places).effect.estimate
    for name, series in places.items():
        alone = ds.field.pcf.response(ds.treatment, series).effect.estimate
        np.testing.assert_allclose(together.sel(outcome=name), alone, rtol=1e-5)


def test_other_frequencies_are_refused(ds):
    outcomes = {"a": ds.outcome, "b": ds.outcome.pcf.seasonal_mean("JJA")}
    with pytest.raises(xpcf.InputError, match="differ in their frequency or time stamps"):
        ds.field.pcf.response(ds.treatment, outcomes)
