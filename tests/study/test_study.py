import numpy as np
import pytest
import xarray as xr

import xpcf
from xpcf.core.regression.autoregression import Autoregression
from xpcf.study.index import SampleIndex


def test_no_memory_crosses_from_one_member_to_the_next():
    index = SampleIndex(np.array([0, 0, 0, 1, 1, 1]), np.array([0, 1, 3, 0, 1, 2]))
    white = Autoregression.at(np.array([0.95]), index.steps).filter.toarray()
    assert not white[3:, :3].any()
    assert white[4, 3] < 0
    assert index.breaks == 1


@pytest.fixture(scope="module")
def seasons():
    ds = xpcf.datasets.simulate_grid(720, shape=(6, 12))
    return {name: ds.pcf.seasonal_mean(name) for name in ("SON", "OND", "DJF")}


def test_seasons_must_come_in_causal_order(seasons):
    field, treatment, outcome = (
        seasons["SON"].field,
        seasons["OND"].treatment,
        seasons["DJF"].outcome,
    )
    with pytest.raises(xpcf.InputError, match=r"\blag=1"):
        field.pcf.fit(treatment, outcome)
    with pytest.raises(xpcf.InputError, match="field_lag=1"):
        field.pcf.fit(seasons["DJF"].treatment, outcome)
    summary = " ".join(repr(field.pcf.fit(treatment, outcome, lag=1, rank=6)).split())
    assert "to 2038; outcome: DJF" in summary
    assert "treatment: OND" in summary


@pytest.mark.parametrize("role", ["treatment", "outcome"])
def test_a_second_proxy_is_never_one_of_the_two_series(grid, role):
    for data in (grid, grid.confounder.rename("z")):
        with pytest.raises(xpcf.InputError, match=f"second proxy 'w' is a copy of the {role}"):
            data.pcf.dose_response(
                grid.treatment, grid.outcome, method="kpv", second_proxy=2 * grid[role].rename("w")
            )


def test_each_reason_for_dropping_samples_is_counted(grid):
    outcome = xr.where(grid.time.dt.year == 1990, np.nan, grid.outcome).rename("rain")
    result = grid.pcf.fit(grid.treatment[12:], outcome, rank=0, method="pca")
    assert result.report["dropped"]["outside the record of treatment"] == 12
    assert result.report["dropped"]["missing in rain"] == 12


@pytest.mark.parametrize("verb", ["fit", "dose_response", "response"])
def test_a_few_samples_that_carry_the_estimate_are_named_first(grid, verb):
    flow = grid.outcome.rename("flow").copy()
    flow[[17, 100, 201]] += [400, 900, 600]
    result = getattr(grid.pcf, verb)("treatment", flow)
    for text in (repr(result).split("\n\n")[1], result.methods_text()):
        assert "rests on 3 extreme samples" in " ".join(text.split())
        assert "flow: 1981-06; 1988-05; 1996-10" in " ".join(text.split())
    assert "extreme" not in repr(getattr(grid.pcf, verb)("treatment", "outcome"))


@pytest.mark.parametrize("detrend", [True, False])
def test_time_itself_is_no_treatment(grid, detrend):
    days = (grid.time - grid.time[0]).dt.days.astype(float)
    for clock in (days, grid.time.dt.year, grid.time.dt.year + (grid.time.dt.month - 1) / 12):
        with pytest.raises(xpcf.InputError, match="time itself"):
            grid.pcf.fit(clock.rename("t"), "outcome", detrend=detrend)


def test_a_treatment_that_its_past_determines_is_refused(grid):
    squared = grid.treatment.copy(data=np.arange(240.0) ** 2)
    with pytest.raises(xpcf.InputError, match="determine the treatment"):
        grid.pcf.fit(squared, "outcome")


def test_a_coordinate_named_like_a_result_is_refused_by_name(grid):
    with pytest.raises(xpcf.InputError, match="the name 'counts'"):
        grid.pcf.response("treatment", grid.field.assign_coords(counts=grid.lat))
