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


class TestNamedOutcomes:
    def test_one_of_another_run_is_refused(self):
        runs = xpcf.datasets.simulate_ensemble(2, 120, shape=(4, 6)).rename(member="member_id")
        runs = runs.reset_coords(drop=True)
        first, second = runs.isel(member_id=0), runs.isel(member_id=1)
        with pytest.raises(xpcf.InputError, match="The runs differ"):
            first.field.pcf.response(first.treatment, {"a": first.outcome, "b": second.outcome})

    def test_members_in_two_orders_are_refused(self):
        runs = xpcf.datasets.simulate_ensemble(3, 120, shape=(4, 6)).drop_vars("member")
        runs = runs.assign_coords(member_id=("member", list("abc")))
        outcomes = {"a": runs.outcome, "b": runs.outcome[::-1]}
        with pytest.raises(xpcf.InputError, match="coordinates that disagree"):
            runs.field.pcf.response(runs.treatment, outcomes)

    def test_floods_that_carry_one_are_named(self, grid):
        river = grid.outcome + 900 * np.isin(np.arange(grid.sizes["time"]), [20, 90, 150])
        result = grid.field.pcf.response(grid.treatment, {"river": river, "rain": grid.outcome})
        (said,) = result.report["dominant"]
        assert "3 extreme samples" in said
        assert "river" in said


def test_the_outcomes_labels_may_name_who_shares_a_forced_signal():
    runs = xpcf.datasets.simulate_ensemble(4, 120, shape=(4, 6))
    outcome = runs.outcome.assign_coords(model=("member", list("AABB")))
    result = runs.field.pcf.response(runs.treatment, outcome, forced="model")
    assert result.report["ensemble"]["forced"] == 2
